"""Populations and dominance pairs from runs of NSGA-II."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from skdominance._evolution.nsga2 import Generation, nsga2
from skdominance._validation import Seed
from skdominance.datasets._problems import Array, Problem, get_problem
from skdominance.dominance import find_first_occurrences, make_pairs

ProblemLike = str | Callable[[Array], ArrayLike]


def _resolve_problem(
    problem: ProblemLike, n_var: int | None, n_obj: int | None, bounds: ArrayLike | None
) -> tuple[Callable[[Array], ArrayLike], ArrayLike]:
    """Return the function and its bounds."""
    if not callable(problem):
        problem = get_problem(problem, n_var, n_obj)
    if bounds is None:
        if not isinstance(problem, Problem):
            raise ValueError(
                "A callable problem needs bounds, one (low, high) per variable."
            )
        bounds = problem.bounds
    bounds_array = np.asarray(bounds, dtype=np.float64)
    if bounds_array.shape == (2,) and n_var is not None:
        bounds_array = np.tile(bounds_array, (n_var, 1))
    if n_var is not None and bounds_array.shape[:1] != (n_var,):
        raise ValueError(f"n_var={n_var}, but bounds has shape {bounds_array.shape}.")
    return problem, bounds_array


def make_zdt_population(
    problem: ProblemLike = "zdt1",
    *,
    n_var: int | None = None,
    n_obj: int | None = None,
    bounds: ArrayLike | None = None,
    generation: int | Sequence[int] = 20,
    return_generation: bool = False,
    random_state: Seed = None,
    **nsga2_options: Any,
) -> tuple[np.ndarray, ...]:
    """Run NSGA-II and return the parents and offspring of a generation.

    Parameters
    ----------
    problem : str or callable, default="zdt1"
        A name that :func:`get_problem` knows, a :class:`Problem`, or your own
        function from one solution to its objectives, all minimised.
    n_var : int, default=None
        The number of variables; by default the named problem's standard one.
    n_obj : int, default=None
        The number of objectives of a named DTLZ problem, by default 3.
    bounds : array-like of shape (n_var, 2) or (2,), default=None
        The (low, high) of each variable, or of all `n_var`. Your own function
        needs them.
    generation : int or sequence of int, default=20
        The generation, or several of one run, which are stacked in the given
        order. The first is the random initial population and has no offspring. A
        survivor appears in each of its generations, so drop duplicate rows before
        cross-validating on several.
    return_generation : bool, default=False
        Whether to return each row's generation too.
    random_state : int, RandomState instance or None, default=None
        Seeds the run.
    **nsga2_options : dict
        Options of :func:`~skdominance.optimize.nsga2`, such as `population_size`
        or `vectorized`.

    Returns
    -------
    X : ndarray of shape (n_solutions, n_var)
        The solutions, by default 100 parents and 100 offspring per generation.
    F : ndarray of shape (n_solutions, n_obj)
        Their objective values.
    generations : ndarray of shape (n_solutions,)
        Only if `return_generation` is true.

    Examples
    --------
    >>> from skdominance.datasets import make_zdt_population
    >>> X, F = make_zdt_population("zdt1", n_var=5, generation=20, random_state=0)
    >>> X.shape, F.shape
    ((200, 5), (200, 2))
    """
    func, bounds = _resolve_problem(problem, n_var, n_obj, bounds)
    numbers = np.ravel(generation).tolist()
    is_valid = all(isinstance(number, int) and number >= 1 for number in numbers)
    if not numbers or not is_valid or len(set(numbers)) < len(numbers):
        raise ValueError(
            "generation must be an integer from 1 up, or several different ones, "
            f"got {generation!r}."
        )
    stored: dict[int, Generation] = {}

    def store_generation(current: Generation) -> None:
        if current.number in numbers:
            stored[current.number] = current

    nsga2_options.setdefault("vectorized", isinstance(func, Problem))
    nsga2(
        func,
        bounds,
        n_generations=max(numbers),
        callback=store_generation,
        random_state=random_state,
        **nsga2_options,
    )
    X = np.concatenate([stored[number].X for number in numbers])
    F = np.concatenate([stored[number].F for number in numbers])
    generations = np.repeat(numbers, [len(stored[number].X) for number in numbers])
    return (X, F, generations) if return_generation else (X, F)


def make_dominance_pairs(
    problem: ProblemLike = "zdt1",
    *,
    generation: int | Sequence[int] = 20,
    comparisons: Literal["sort", "all"] = "sort",
    return_index: bool = False,
    return_generation: bool = False,
    random_state: Seed = None,
    **population_options: Any,
) -> tuple[np.ndarray, ...]:
    """Run NSGA-II and return pairs of a generation's solutions, with their relation.

    Parameters
    ----------
    problem : str or callable, default="zdt1"
        As in :func:`make_zdt_population`.
    generation : int or sequence of int, default=20
        The generation, or several of one run. Pairs stay within a generation.
    comparisons : {"sort", "all"}, default="sort"
        "sort" is the comparisons that the nondominated sort makes, as in Bandaru,
        Ng and Deb (2014); "all" is every unordered pair once.
    return_index : bool, default=False
        Whether to return the solutions' indices too.
    return_generation : bool, default=False
        Whether to return each pair's generation too.
    random_state : int, RandomState instance or None, default=None
        Seeds the run.
    **population_options : dict
        `n_var`, `n_obj`, `bounds` and the other options of
        :func:`make_zdt_population`.

    Returns
    -------
    P : ndarray of shape (n_pairs, 2 * n_var)
        The two solutions of each pair, side by side.
    y : ndarray of shape (n_pairs,)
        1 where the first dominates, -1 where the second does, else 0.
    index : ndarray of shape (n_pairs, 2)
        Only if `return_index` is true: the `groups` for
        :class:`~skdominance.dominance.PairKFold`. They are rows of what
        :func:`make_zdt_population` returns for the same arguments. Identical
        solutions have the same index, across generations too.
    generations : ndarray of shape (n_pairs,)
        Only if `return_generation` is true.

    Examples
    --------
    >>> from skdominance.datasets import make_dominance_pairs
    >>> P, y = make_dominance_pairs("zdt1", n_var=5, generation=40, random_state=0)
    >>> P.shape[1], bool((y == 0).mean() > 0.95)
    (10, True)
    """
    X, F, generations = make_zdt_population(
        problem,
        generation=generation,
        return_generation=True,
        random_state=random_state,
        **population_options,
    )
    first_occurrence = find_first_occurrences(X)
    parts = []
    for number in np.ravel(generation):
        rows = np.flatnonzero(generations == number)
        P, y, index = make_pairs(
            X[rows], F[rows], comparisons=comparisons, max_pairs=None
        )
        parts.append((P, y, first_occurrence[rows[index]], np.full(len(y), number)))
    is_requested = (True, True, return_index, return_generation)
    return tuple(map(np.concatenate, compress(zip(*parts, strict=True), is_requested)))
