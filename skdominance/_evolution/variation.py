"""Steps 7 and 8 of Algorithm 1: generate offspring and predict their objectives."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from skdominance._evolution.operators import make_offspring
from skdominance._evolution.records import History, Offspring
from skdominance._evolution.strategy import Evolution, Infill, SurrogateModel
from skdominance._search_space.dimensions import Array
from skdominance._search_space.space import Space

# Radius of the trust region around a parent, as a root mean square over genes.
_TRUST_RADIUS = 0.1
# Bounds of the log-uniform step size, from local refinement to half a gene's range.
_LOG_STEP_BOUNDS = (np.log(0.003), np.log(0.5))
# Candidates from which the surrogate selects each probe. A few exclude the clearly
# dominated ones; many would make the probe depend on the surrogate that it tests.
_CANDIDATES_PER_PROBE = 5
#: Distance in feature space within which a point nearly repeats another.
REPEAT_RADIUS = 0.01


def select_parents(history: History, size: int) -> Array:
    """Steps 3 and 11: return the genes of archive A, at most `size` rows.

    The nondominated rows are truncated by crowding distance, or extended with the
    next fronts.
    """
    rows = history.sorted_indices[:size]
    return history.genes[rows[history.succeeded[rows]]]


@dataclass
class OffspringGenerator:
    """Generates the offspring for one batch.

    `admit` maps genes to those that are feasible and have not been generated before.
    """

    space: Space
    settings: Evolution
    history: History
    model: SurrogateModel
    admit: Callable[[Array], Array]
    rng: np.random.Generator

    def generate_offspring(self, parents: Array, infill: Infill) -> Offspring:
        """Run steps 7 and 8 for `settings.n_generations`, without true evaluations.

        The paper's settings use one generation, and no immigrants or trust region.
        """
        settings = self.settings
        rng = self.rng
        is_local = settings.trust_share and rng.random() < settings.trust_share

        def predict_candidates(genes: Array) -> Offspring:
            if is_local:
                genes = self._project_to_trust_region(parents, genes)
            return self._predict_offspring(genes)

        immigrants = rng.random((settings.n_immigrants, self.space.n_genes))
        children = self._make_children(parents)  # step 7
        offspring = predict_candidates(np.concatenate([children, immigrants]))  # step 8
        for _ in range(settings.n_generations - 1 if len(offspring) else 0):
            survivors = infill.select_survivors(
                offspring, self.history, self.model, settings.population_size, rng
            )
            offspring = offspring[survivors]
            offspring += predict_candidates(self._make_children(offspring.genes))
        return offspring

    def _predict_offspring(self, genes: Array) -> Offspring:
        genes = self.admit(genes)
        features = self.space.features(genes)
        return Offspring(genes, features, *self.model.predict(features))

    def _make_children(self, parents: Array) -> Array:
        settings = self.settings
        space = self.space
        n_steps = int(settings.step_share * (settings.n_offspring - 1))
        children = make_offspring(
            space.unpin(parents, self.rng),
            settings.n_offspring - n_steps,
            self.rng,
            discrete=space.discrete if settings.reset_ordered else space.coarse,
            crossover_probability=settings.crossover_probability,
            mutation_probability=settings.mutation_probability,
            crossover_eta=settings.crossover_eta,
            mutation_eta=settings.mutation_eta,
        )
        if not n_steps:
            return children
        return np.concatenate([children, self._perturb_parents(parents, n_steps)])

    def _perturb_parents(self, parents: Array, n: int) -> Array:
        """Return `n` random parents, each moved by one step and clipped to [0, 1].

        The first third steps along the difference of two parents, the second along a
        few random axes, and the last along a descent direction of the surrogate.
        """
        rng = self.rng
        n_genes = self.space.n_genes
        n_per_method = n // 3
        start, head, tail = parents[rng.integers(len(parents), size=(3, n))]
        size = np.exp(rng.uniform(*_LOG_STEP_BOUNDS, size=(n, 1)))
        u = rng.random(start.shape)
        steps = size * rng.normal(size=start.shape) * (u < 2 / n_genes)
        # Some steps instead set one gene to a bound, where optima often lie.
        jumps = slice(n_per_method, n_per_method + n // 8)
        steps[jumps] = (
            np.sign(steps[jumps]) * (u == u.min(axis=1, keepdims=True))[jumps]
        )
        difference = (head - tail) * rng.random((n, 1)) * (u < 0.5)
        steps[:n_per_method] = difference[:n_per_method]
        steps[n - n_per_method :] = size[
            n - n_per_method :
        ] * self._sample_descent_direction(start[n - n_per_method :])
        return (start + steps).clip(0.0, 1.0)

    def _sample_descent_direction(self, genes: Array) -> Array:
        """Return minus a random positive combination of the targets' unit gradients.

        The result has the shape of `genes` and a maximum norm of 1 per row. Components
        that would cross a bound are 0.
        """
        ordered_indices = self.space.plain
        gradients = self.model.compute_gradients(self.space.features(genes))
        gradients = gradients[..., : len(ordered_indices)]
        gradients /= np.sqrt((gradients**2).sum(axis=2, keepdims=True)) + 1e-300
        weights = self.rng.exponential(size=(*gradients.shape[:2], 1))
        direction = np.zeros(genes.shape)
        direction[:, ordered_indices] = -(weights * gradients).sum(axis=0)
        direction[np.where(direction < 0, genes <= 0.0, genes >= 1.0)] = 0.0
        return direction / (np.abs(direction).max(axis=1, keepdims=True) + 1e-300)

    def _project_to_trust_region(self, parents: Array, genes: Array) -> Array:
        """Project each row of `genes` into the trust region of its nearest parent.

        Coarse genes and the gene with the largest offset are left unchanged.
        """
        is_fine = ~self.space.coarse
        fine_parents = parents * is_fine
        fine_genes = genes * is_fine
        offset = (
            fine_genes
            - fine_parents[
                (
                    (fine_parents**2).sum(axis=1) - 2.0 * fine_genes @ fine_parents.T
                ).argmin(axis=1)
            ]
        )
        offset[np.arange(len(genes)), np.abs(offset).argmax(axis=1)] = 0.0
        distance = np.sqrt((offset**2).sum(axis=1, keepdims=True)) + 1e-300
        excess = 1.0 - _TRUST_RADIUS * is_fine.sum() ** 0.5 / distance
        return genes - offset * np.maximum(excess, 0.0)

    def insert_probes(self, selected: Array) -> Array:
        """Replace the last rows of `selected` with probes, at the rate `probe_share`.

        A probe is a nondominated point with at least one active gene resampled.
        """
        history = self.history
        rng = self.rng
        fraction = self.settings.probe_share
        n_previous = len(history.F) + len(history.pending)
        n_probes = int((n_previous + len(selected)) * fraction) - int(
            n_previous * fraction
        )
        if not n_probes or self.model.is_accurate:
            return selected
        front = np.flatnonzero(history.rank == 0)
        rows = rng.choice(front, n_probes * _CANDIDATES_PER_PROBE)
        genes = self.space.snap(history.genes[rows])
        u = rng.random(genes.shape) * self.space.active(genes)
        is_resampled = (u > 1 - 0.5 / genes.shape[1]) | (
            u == u.max(axis=1, keepdims=True)
        )
        probes = self._predict_offspring(
            np.where(is_resampled, rng.random(genes.shape), genes)
        )
        known = np.vstack(
            [history.features, history.pending, self.space.features(selected)]
        )
        probes = probes[cdist(probes.features, known).min(axis=1) >= REPEAT_RADIUS]
        # Prefer probes whose bound, mean - 3 std, is least dominated by the front.
        targets = np.nan_to_num(self.model.targets[front], nan=np.inf)
        scale = np.nanstd(self.model.targets, axis=0) + 1e-100
        differences = ((probes.mean - 3.0 * probes.std)[:, None] - targets) / scale
        order = np.lexsort(
            (differences.min(axis=2).max(axis=1), probes.feasibility < 0.05)
        )
        chosen = probes.genes[order[:n_probes]]
        return np.concatenate([selected[: len(selected) - len(chosen)], chosen])
