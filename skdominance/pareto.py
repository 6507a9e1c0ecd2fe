"""Pareto dominance on arrays of objective values.

Every objective is minimised. A row that holds NaN is a failed evaluation: it is
worse than every other row. Where a function takes constraint values ``G``, a row
is feasible if all of them are at most 0; a feasible row dominates an infeasible one,
and of two infeasible rows the one with the smaller total violation dominates.
"""

import moocore
import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = [
    "constraint_violation",
    "crowding_distance",
    "dominance_relation",
    "is_nondominated",
    "pareto_rank",
    "select_survivors",
]


def _validate_matrix(values: ArrayLike, name: str) -> NDArray[np.float64]:
    matrix = np.asarray(values, dtype=np.float64)
    if matrix.ndim not in (1, 2):
        raise ValueError(
            f"{name} must have one row per solution, got shape {matrix.shape}."
        )
    return matrix[:, None] if matrix.ndim == 1 else matrix


def _compute_violation(
    F: NDArray[np.float64], G: ArrayLike | None
) -> NDArray[np.float64]:
    """Return each row's total violation, NaN for a failed row."""
    violation = np.zeros(len(F)) if G is None else constraint_violation(G)
    if len(violation) != len(F):
        raise ValueError(f"F has {len(F)} rows but G has {len(violation)}.")
    violation[np.isnan(F).any(axis=1)] = np.nan
    return violation


def _replace_infinities(F: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return `F`, or its ranks by column if it has infinities (moocore's sentinel)."""
    if np.isfinite(F).all():
        return F
    order = [np.unique(column, return_inverse=True)[1] for column in F.T]
    return np.column_stack(order).astype(np.float64)


def constraint_violation(G: ArrayLike) -> NDArray[np.float64]:
    """Sum the positive constraint values of each row.

    Parameters
    ----------
    G : array-like of shape (n_solutions, n_constraints) or (n_solutions,)
        Constraint values, satisfied where at most 0.

    Returns
    -------
    ndarray of shape (n_solutions,)
        0 for a feasible row, NaN for one that holds NaN.

    Examples
    --------
    >>> from skdominance.pareto import constraint_violation
    >>> constraint_violation([[-1, 0], [2, -5], [1, 3]])
    array([0., 2., 4.])
    """
    return np.maximum(_validate_matrix(G, "G"), 0.0).sum(axis=1)


def pareto_rank(F: ArrayLike, G: ArrayLike | None = None) -> NDArray[np.intp]:
    """Sort solutions into fronts.

    Parameters
    ----------
    F : array-like of shape (n_solutions, n_objectives) or (n_solutions,)
        Objective values, minimised.
    G : array-like of shape (n_solutions, n_constraints), default=None
        Constraint values, satisfied where at most 0.

    Returns
    -------
    ndarray of shape (n_solutions,)
        The front of each row, 0 first. Equal rows have the same front. Infeasible
        rows follow in order of violation, and failed rows form the last front.

    Examples
    --------
    >>> from skdominance.pareto import pareto_rank
    >>> pareto_rank([[1, 2], [2, 1], [2, 2], [0, float("nan")]])
    array([0, 0, 1, 2])
    """
    F = _validate_matrix(F, "F")
    violation = _compute_violation(F, G)
    feasible = violation == 0
    rank = np.zeros(len(F), dtype=np.intp)
    rank[feasible] = moocore.pareto_rank(_replace_infinities(F[feasible]))
    if not feasible.all():
        violation_rank = np.unique(violation[~feasible], return_inverse=True)[1]
        rank[~feasible] = rank[feasible].max(initial=-1) + 1 + violation_rank
    return rank


def is_nondominated(F: ArrayLike, G: ArrayLike | None = None) -> NDArray[np.bool_]:
    """Mark the feasible, successful rows that no other such row dominates.

    Parameters
    ----------
    F : array-like of shape (n_solutions, n_objectives) or (n_solutions,)
        Objective values, minimised.
    G : array-like of shape (n_solutions, n_constraints), default=None
        Constraint values, satisfied where at most 0.

    Returns
    -------
    ndarray of shape (n_solutions,)
        True on the front, for every copy of a repeated row.

    Examples
    --------
    >>> from skdominance.pareto import is_nondominated
    >>> is_nondominated([[1, 2], [1, 2], [2, 2], [0, 0]], G=[0, 0, 0, 1])
    array([ True,  True, False, False])
    """
    F = _validate_matrix(F, "F")
    mask = _compute_violation(F, G) == 0
    mask[mask] = moocore.is_nondominated(_replace_infinities(F[mask]), keep_weakly=True)
    return mask


def dominance_relation(
    F_a: ArrayLike,
    F_b: ArrayLike,
    G_a: ArrayLike | None = None,
    G_b: ArrayLike | None = None,
) -> NDArray[np.intp]:
    """Compare solutions pair by pair.

    The last axis holds the objectives (or constraints) and the others broadcast,
    so ``dominance_relation(F[:, None], F)`` compares all pairs.

    Parameters
    ----------
    F_a, F_b : array-like of shape (..., n_objectives)
        Objective values, minimised.
    G_a, G_b : array-like of shape (..., n_constraints), default=None
        Their constraint values, satisfied where at most 0.

    Returns
    -------
    ndarray of shape (...)
        1 where a dominates b, -1 where b dominates a, 0 where neither does.

    Examples
    --------
    >>> from skdominance.pareto import dominance_relation
    >>> dominance_relation([[0, 0], [2, 2], [0, 2]], [1, 1])
    array([ 1, -1,  0])
    """
    a = np.asarray(F_a, dtype=np.float64)
    b = np.asarray(F_b, dtype=np.float64)
    if a.shape[-1:] != b.shape[-1:] or a.ndim == 0:
        raise ValueError(
            "F_a and F_b must hold the same objectives on their last axis, got "
            f"shapes {a.shape} and {b.shape}."
        )

    # Looping over the few objectives is far faster than reducing a short last axis.
    shape = np.broadcast_shapes(a.shape, b.shape)[:-1]
    a_wins = np.zeros(shape, dtype=bool)
    b_wins = np.zeros(shape, dtype=bool)
    for column in range(a.shape[-1]):
        a_wins |= a[..., column] < b[..., column]
        b_wins |= b[..., column] < a[..., column]
    relation = a_wins.astype(np.intp) - b_wins
    if G_a is None and G_b is None and not (np.isnan(a).any() or np.isnan(b).any()):
        return relation

    def compute_penalty(
        F: NDArray[np.float64], G: ArrayLike | None
    ) -> NDArray[np.float64]:
        total = 0.0 if G is None else np.maximum(G, 0.0).sum(axis=-1)
        failed = np.isnan(F).any(axis=-1) | np.isnan(total)
        return np.where(failed, np.inf, np.minimum(total, np.finfo(float).max))

    penalty_a = compute_penalty(a, G_a)
    penalty_b = compute_penalty(b, G_b)
    by_penalty = (penalty_a < penalty_b).astype(np.intp) - (penalty_b < penalty_a)
    return np.where((penalty_a == 0) & (penalty_b == 0), relation, by_penalty)


def crowding_distance(
    F: ArrayLike, rank: ArrayLike | None = None
) -> NDArray[np.float64]:
    """Compute NSGA-II's crowding distance of each solution within its front.

    Parameters
    ----------
    F : array-like of shape (n_solutions, n_objectives) or (n_solutions,)
        Objective values.
    rank : array-like of shape (n_solutions,), default=None
        The front of each row. By default all rows form one front.

    Returns
    -------
    ndarray of shape (n_solutions,)
        The distance between a row's two neighbours divided by the front's range,
        summed over the objectives. It is infinite at the ends of a front and 0
        for a row that is not finite.

    Examples
    --------
    >>> from skdominance.pareto import crowding_distance
    >>> crowding_distance([[0, 4], [1, 2], [2, 1], [4, 0]])
    array([ inf, 1.25, 1.25,  inf])
    """
    F = _validate_matrix(F, "F")
    distance = np.zeros(len(F))
    rows = np.flatnonzero(np.isfinite(F).all(axis=1))
    if len(rows) == 0:
        return distance
    fronts = np.zeros(len(rows)) if rank is None else np.asarray(rank)[rows]
    # Sorting by (front, value) makes each front a contiguous slice for every objective.
    is_boundary = np.ones(len(rows) + 1, dtype=bool)
    sorted_fronts = np.sort(fronts)
    is_boundary[1:-1] = sorted_fronts[1:] != sorted_fronts[:-1]
    is_first = is_boundary[:-1]
    is_last = is_boundary[1:]
    front_index = np.cumsum(is_first) - 1
    for column in F[rows].T:
        order = np.lexsort((column, fronts))
        values = column[order]
        span = (values[is_last] - values[is_first])[front_index]
        neighbor_distance = np.zeros(len(rows))
        neighbor_distance[1:-1] = values[2:] - values[:-2]
        neighbor_distance[is_first | is_last] = np.inf
        normalized = np.divide(
            neighbor_distance, span, out=np.zeros(len(rows)), where=span > 0
        )
        normalized[is_first & is_last] = np.inf
        distance[rows[order]] += normalized
    return distance


def select_survivors(
    F: ArrayLike, n_survivors: int, G: ArrayLike | None = None
) -> NDArray[np.intp]:
    """Select the best rows by front and then by crowding distance, as NSGA-II does.

    Parameters
    ----------
    F : array-like of shape (n_solutions, n_objectives) or (n_solutions,)
        Objective values, minimised.
    n_survivors : int
        The maximum number of rows to keep.
    G : array-like of shape (n_solutions, n_constraints), default=None
        Constraint values, satisfied where at most 0.

    Returns
    -------
    ndarray of shape (min(n_survivors, n_solutions),)
        Row indices, best first.

    Examples
    --------
    >>> from skdominance.pareto import select_survivors
    >>> select_survivors([[3, 3], [0, 2], [1, 1], [2, 0]], 3)
    array([1, 3, 2])
    """
    rank = pareto_rank(F, G)
    return np.lexsort((-crowding_distance(F, rank), rank))[:n_survivors]
