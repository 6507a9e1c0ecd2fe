"""Evolutionary operators on genes in the unit cube, one row per individual."""

import numpy as np
from numpy.typing import NDArray

Genes = NDArray[np.float64]


def select_by_tournament(
    n_individuals: int, n_winners: int, rng: np.random.Generator
) -> NDArray[np.intp]:
    """Return the indices of `n_winners` binary tournament winners.

    The population must be sorted best first, as by `pareto.select_survivors`.
    Competitors come from permutations, so each individual competes equally often.
    """
    n_rounds = -(-2 * n_winners // n_individuals)
    competitors = rng.random((n_rounds, n_individuals)).argsort(axis=1).ravel()
    return np.minimum(competitors[:n_winners], competitors[n_winners : 2 * n_winners])


def cross_simulated_binary(
    a: Genes, b: Genes, rng: np.random.Generator, *, eta: float = 20.0
) -> tuple[Genes, Genes]:
    """Cross each row of `a` with that of `b` by Deb and Agrawal's bounded SBX.

    Each gene is crossed with probability 1/2. A larger distribution index `eta`
    keeps the children closer to their parents.
    """
    crossed = np.flatnonzero((rng.random(a.shape) < 0.5) & (np.abs(a - b) > 1e-14))
    a_values = a.take(crossed)
    b_values = b.take(crossed)
    low = np.minimum(a_values, b_values)
    high = np.maximum(a_values, b_values)
    distance = high - low
    u, swap = rng.random((2, len(crossed)))
    # Truncate the distribution of the spread factor so that children stay in [0, 1].
    bound_distance = np.array([low, 1.0 - high])
    mass = u * (2.0 - (1.0 + 2.0 * bound_distance / distance) ** -(eta + 1.0))
    spread = np.where(mass <= 1.0, mass, 1.0 / (2.0 - mass)) ** (1.0 / (eta + 1.0))
    spread[0] *= -1.0
    values = (0.5 * (low + high + spread * distance)).clip(0.0, 1.0)
    values = np.where(swap < 0.5, values[::-1], values)
    first = a.copy()
    second = b.copy()
    first.put(crossed, values[0])
    second.put(crossed, values[1])
    return first, second


def mutate_polynomial(
    genes: Genes, rng: np.random.Generator, *, probability: float, eta: float = 20.0
) -> Genes:
    """Apply Deb's bounded polynomial mutation to each gene with `probability`."""
    mutated = np.flatnonzero(rng.random(genes.shape) < probability)
    values = genes.take(mutated)
    u = rng.random(len(mutated))
    is_decrease = u < 0.5
    tail = 2.0 * np.minimum(u, 1.0 - u)
    boundary_term = np.where(is_decrease, 1.0 - values, values) ** (eta + 1.0)
    step = 1.0 - (tail + (1.0 - tail) * boundary_term) ** (1.0 / (eta + 1.0))
    result = genes.copy()
    result.put(mutated, (values + np.where(is_decrease, -step, step)).clip(0.0, 1.0))
    return result


def make_offspring(
    population: Genes,
    n_offspring: int,
    rng: np.random.Generator,
    *,
    discrete: NDArray[np.bool_] | None = None,
    crossover_probability: float = 1.0,
    mutation_probability: float | None = None,
    crossover_eta: float = 20.0,
    mutation_eta: float = 20.0,
) -> Genes:
    """Apply selection, crossover and mutation to a population sorted best first.

    Genes marked `discrete` get uniform crossover and random reset, the others SBX
    and polynomial mutation. `crossover_probability` is per pair of parents and
    `mutation_probability` per gene, by default one over the number of genes.
    """
    if mutation_probability is None:
        mutation_probability = min(0.5, 1.0 / population.shape[1])
    n_pairs = -(-n_offspring // 2)
    parents = population[select_by_tournament(len(population), 2 * n_pairs, rng)]
    a = parents[:n_pairs]
    b = parents[n_pairs:]
    is_copied = np.tile(rng.random(n_pairs) >= crossover_probability, 2)

    children = np.concatenate(cross_simulated_binary(a, b, rng, eta=crossover_eta))
    children[is_copied] = parents[is_copied]
    children = mutate_polynomial(
        children, rng, probability=mutation_probability, eta=mutation_eta
    )
    if discrete is not None and discrete.any():
        # Uniform crossover: a child takes the gene of its other parent where swapped.
        genes = parents[:, discrete]
        is_swapped = np.tile(rng.random((n_pairs, genes.shape[1])) < 0.5, (2, 1))
        is_swapped[is_copied] = False
        genes = np.where(is_swapped, np.roll(genes, n_pairs, axis=0), genes)
        u, random_genes = rng.random((2, *genes.shape))
        children[:, discrete] = np.where(u < mutation_probability, random_genes, genes)
    return children[:n_offspring]
