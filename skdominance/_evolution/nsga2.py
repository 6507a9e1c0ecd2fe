"""NSGA-II (Deb, Pratap, Agarwal and Meyarivan, 2002) on real variables."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_scalar

from skdominance._evolution.operators import make_offspring
from skdominance._search_space.dimensions import Array
from skdominance._search_space.pymoo import Problem, evaluate_pymoo_problem, is_pymoo
from skdominance._validation import Seed, draw_seed
from skdominance.pareto import is_nondominated, select_survivors

# Rounds of variation before duplicates are accepted. It ends the loop for settings
# that produce only copies, such as zero crossover and mutation probabilities.
_MAX_VARIATION_ROUNDS = 100


@dataclass(frozen=True, eq=False)
class Generation:
    """The parents and offspring that :func:`nsga2` sorted in one generation.

    Attributes
    ----------
    number : int
        The generation number. Number 1 is the random initial population, which has
        no offspring.
    X : ndarray of shape (n_solutions, n_var)
        The parents, then their offspring.
    F : ndarray of shape (n_solutions, n_obj)
        Their objective values.
    survivors : ndarray of shape (population_size,)
        The indices of the next parents, best first.
    G : ndarray of shape (n_solutions, n_constraints) or None
        A pymoo problem's constraint values, satisfied where at most 0.

    Examples
    --------
    >>> from skdominance.optimize import nsga2
    >>> last = nsga2(lambda x: (x[0], 1 - x[0]), [(0, 1)], n_generations=3)
    >>> last.number, last.X.shape, last.X[last.survivors].shape
    (3, (200, 1), (100, 1))
    """

    number: int
    X: Array
    F: Array
    survivors: NDArray[np.intp]
    G: Array | None = None

    @property
    def pareto_indices(self) -> NDArray[np.intp]:
        """The indices of the survivors that no solution dominates."""
        return self.survivors[is_nondominated(self.F, self.G)[self.survivors]]


def _check_bounds(bounds: ArrayLike | None) -> tuple[Array, Array]:
    box = np.asarray(bounds, dtype=np.float64)
    if box.ndim != 2 or box.shape[1] != 2 or len(box) == 0:
        raise ValueError(
            f"bounds must hold one (low, high) per variable, got shape {box.shape}."
        )
    if not np.isfinite(box).all() or (box[:, 0] > box[:, 1]).any():
        raise ValueError(
            f"bounds must be finite, with low <= high, got {box.tolist()}."
        )
    return box[:, 0], box[:, 1]


def _evaluate_solutions(
    func: Problem, X: Array, vectorized: bool
) -> tuple[Array, Array | None]:
    """Return F, shape (len(X), n_obj), and G, which is None without constraints."""
    X = X.copy()  # func may write to its argument
    if is_pymoo(func):
        F, G = evaluate_pymoo_problem(func, X)
        return F, G if G.size else None
    values = func(X) if vectorized else [np.array(func(x), dtype=float) for x in X]
    F = np.array(values, dtype=np.float64)
    if F.ndim not in (1, 2) or len(F) != len(X):
        raise ValueError(
            f"func must return one row of objectives per solution, but {len(X)} "
            f"solutions returned shape {F.shape}."
        )
    return F.reshape(len(X), -1), None


def _make_unique_offspring(
    make_children: Callable[[Array, int], Array], parents: Array
) -> Array:
    """Return `len(parents)` offspring that differ from `parents` and each other."""
    size = len(parents)
    row_dtype = np.dtype((np.void, parents[0].nbytes))
    unique_rows: dict[Any, None] = dict.fromkeys(
        parents.view(row_dtype).ravel().tolist()
    )
    n_distinct = len(unique_rows)
    for _ in range(_MAX_VARIATION_ROUNDS):
        # A surplus of one sixth usually replaces all duplicates in one round.
        children = make_children(parents, size + size // 6)
        unique_rows.update(dict.fromkeys(children.view(row_dtype).ravel().tolist()))
        if len(unique_rows) >= n_distinct + size:
            rows = list(unique_rows)[n_distinct : n_distinct + size]
            return np.frombuffer(b"".join(rows)).reshape(size, -1)
    return children[:size]  # these settings can only produce copies


def nsga2(
    func: Callable[[Array], ArrayLike] | Problem,
    bounds: ArrayLike | None = None,
    *,
    n_generations: int = 100,
    population_size: int = 100,
    crossover_probability: float = 0.9,
    crossover_eta: float = 15.0,
    mutation_probability: float | None = None,
    mutation_eta: float = 20.0,
    vectorized: bool = False,
    callback: Callable[[Generation], object] | None = None,
    random_state: Seed = None,
) -> Generation:
    """Minimise a cheap function of real variables with NSGA-II.

    The defaults are the settings of Bandaru, Ng and Deb (2014). A run evaluates
    ``n_generations * population_size`` solutions; for an expensive function, use
    :func:`minimize`. Offspring that duplicate a parent or a sibling are regenerated.

    Parameters
    ----------
    func : callable or pymoo Problem
        Maps a solution of shape (n_var,) to its objectives. A solution with a NaN
        among them ranks last. A pymoo problem supplies its bounds and constraints.
    bounds : array-like of shape (n_var, 2)
        The lowest and highest value of each variable.
    n_generations : int, default=100
        The number of generations, of which the initial population is the first.
    population_size : int, default=100
        The number of parents, and of offspring.
    crossover_probability : float, default=0.9
        The probability that two parents undergo simulated binary crossover.
    crossover_eta : float, default=15.0
        Its distribution index; a larger one keeps children near their parents.
    mutation_probability : float, default=None
        The probability of polynomial mutation per variable; None is 1 / n_var.
    mutation_eta : float, default=20.0
        Its distribution index.
    vectorized : bool, default=False
        Whether `func` maps an (n, n_var) array to an (n, n_obj) array.
    callback : callable, default=None
        Called with each :class:`Generation`.
    random_state : int, RandomState instance or None, default=None
        Seeds the run. A longer run with the same seed continues a shorter one.

    Returns
    -------
    Generation
        The last generation.

    Examples
    --------
    >>> from skdominance.optimize import nsga2
    >>> def two_targets(x):
    ...     return x[0] ** 2, (x[0] - 2) ** 2
    >>> last = nsga2(two_targets, [(-10, 10)], n_generations=30, random_state=0)
    >>> front = last.X[last.pareto_indices]
    >>> round(front.min()), round(front.max())
    (0, 2)
    """
    if is_pymoo(func) and bounds is None:
        problem: Problem = func
        if hasattr(problem, "vars") or problem.vtype in (int, bool):
            raise ValueError(
                "nsga2 takes real variables only, but the pymoo problem `func` has "
                "integer, boolean or mixed variables. Use minimize."
            )
        bounds = np.column_stack([problem.xl, problem.xu])
    low, high = _check_bounds(bounds)
    if mutation_probability is None:
        mutation_probability = 1 / len(low)
    check_scalar(n_generations, "n_generations", Integral, min_val=1)
    check_scalar(population_size, "population_size", Integral, min_val=2)
    settings: dict[str, Any] = {
        "crossover_probability": crossover_probability,
        "mutation_probability": mutation_probability,
        "crossover_eta": crossover_eta,
        "mutation_eta": mutation_eta,
    }
    for name, value in settings.items():
        upper_bound = 1 if name.endswith("probability") else None
        check_scalar(value, name, Real, min_val=0, max_val=upper_bound)
    rng = np.random.default_rng(draw_seed(random_state))
    is_free = low < high  # a fixed variable's gene stays 0, to detect duplicates

    def make_children(parents: Array, n_children: int) -> Array:
        return make_offspring(parents, n_children, rng, **settings) * is_free

    def decode_genes(genes: Array) -> Array:
        return np.minimum(low + genes * (high - low), high)

    genes = rng.random((population_size, len(low))) * is_free
    F, G = _evaluate_solutions(func, decode_genes(genes), vectorized)
    for number in range(1, n_generations + 1):
        survivors = select_survivors(F, population_size, G)
        generation = Generation(number, decode_genes(genes), F, survivors, G)
        if callback is not None:
            callback(generation)
        if number < n_generations:
            parents = genes[survivors]
            offspring = _make_unique_offspring(make_children, parents)
            genes = np.concatenate([parents, offspring])
            F_offspring, G_offspring = _evaluate_solutions(
                func, decode_genes(offspring), vectorized
            )
            F = np.concatenate([F[survivors], F_offspring])
            if G is not None and G_offspring is not None:
                G = np.concatenate([G[survivors], G_offspring])
    return generation
