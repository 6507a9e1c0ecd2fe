"""Pair labels, comparisons with a front and rankings, from a model's probabilities."""

from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from sklearn.utils import gen_batches

from skdominance.dominance._models._pair_model import PairModel
from skdominance.dominance._models._value_model import ValueModel
from skdominance.dominance._objective_values import Array, Indices
from skdominance.dominance._pairs import find_unique_rows

# Memory bounds for one call to a model.
_MAX_SOLUTIONS = 3_000  # distinct solutions; a GP holds their covariance matrix
_TILE_SIZE = 1_000  # rows and columns of one tile of the matrix of pairs

RelationModel = ValueModel | PairModel


def select_most_probable(proba: Array) -> Indices:
    """Return the most probable of -1, 0 and 1 along the last axis; 0 on a tie."""
    p_dominated, p_neither, p_dominates = np.moveaxis(proba, -1, 0)
    dominates = p_dominates > np.maximum(p_dominated, p_neither)
    is_dominated = p_dominated > np.maximum(p_dominates, p_neither)
    return dominates.astype(np.intp) - is_dominated


def _predict_in_batches(
    model: RelationModel,
    X: Array,
    first: Indices,
    second: Indices,
    F_second: Array | None = None,
) -> Array:
    """Call `model.predict_proba` on at most _MAX_SOLUTIONS rows, by bisection."""
    if len(first) == 0:
        return np.empty((0, 3))
    is_used = np.zeros(len(X), dtype=bool)
    is_used[first] = is_used[second] = True
    new_indices = np.cumsum(is_used) - 1
    X = X[is_used]
    first = new_indices[first]
    second = new_indices[second]
    if len(X) <= _MAX_SOLUTIONS:
        return model.predict_proba(X, first, second, F_second)
    split_key = max(first, second, key=np.ptp)
    is_lower = split_key <= (split_key.min() + split_key.max()) // 2
    proba = np.empty((len(first), 3))
    for mask in (is_lower, ~is_lower):
        F_batch = None if F_second is None else F_second[mask]
        proba[mask] = _predict_in_batches(model, X, first[mask], second[mask], F_batch)
    return proba


def predict_pair_proba(
    model: RelationModel, X: Array, first: Indices, second: Indices
) -> Array:
    """Return P(-1), P(0) and P(1) for the pairs (X[first], X[second]).

    Each pair is passed to `model` in a canonical order that depends only on its values,
    so swapping `first` and `second` reverses the columns exactly.
    """
    distinct, inverse = find_unique_rows(X)
    first = inverse[first]
    second = inverse[second]
    low = np.minimum(first, second)
    high = np.maximum(first, second)
    is_distinct = low != high
    proba = np.tile([0.0, 1.0, 0.0], (len(low), 1))
    proba[is_distinct] = _predict_in_batches(
        model, distinct, low[is_distinct], high[is_distinct]
    )
    return np.where((first > second)[:, None], proba[:, ::-1], proba)


def compare_with_front(
    model: RelationModel, X: Array, front: Array, F_front: Array
) -> tuple[Array, Indices]:
    """Return each row's P(-1), P(0) and P(1) against `front`, and the deciding member.

    The label is -1 if a member dominates the row, else 1 if the row dominates a member,
    else 0. The deciding member is the most probable one (for -1 and 1), then the
    nearest. `F_front` holds the members' measured values.

    The comparisons of one row are correlated, so the union of their events has the
    probability 1 - prod((1 - p[k]) ** (1 / k)), with p in descending order from k = 1.
    That lies between the values for nested and for independent events.
    """
    front_proba = np.empty((len(X), 3))
    member_indices = np.empty(len(X), dtype=np.intp)
    exponents = 1 / np.arange(1, len(front) + 1)[:, None]
    batch_size = max(1, _TILE_SIZE**2 // max(len(front), _TILE_SIZE // 2))
    for rows in gen_batches(len(X), batch_size):
        distances = cdist(X[rows], front)
        first, second = np.indices(distances.shape).reshape(2, -1)
        solutions = np.vstack([front, X[rows]])
        proba = _predict_in_batches(
            model, solutions, len(front) + first, second, F_front[second]
        ).reshape(*distances.shape, 3)
        proba[distances == 0] = 0.0
        p_none = (np.sort(1.0 - proba[..., ::2], axis=1) ** exponents).prod(axis=1)
        p_undominated = p_none[:, 0]
        p_dominates = np.minimum(1.0 - p_none[:, 1], p_undominated)
        front_proba[rows] = np.column_stack(
            [1.0 - p_undominated, p_undominated - p_dominates, p_dominates]
        )
        labels = front_proba[rows].argmax(axis=1, keepdims=True) - 1
        # Probabilities that differ only by rounding error count as equal.
        priority = np.where(labels < 0, proba[..., 0], labels * proba[..., 2]).round(9)
        member_indices[rows] = np.lexsort((distances, -priority))[:, 0]
    return front_proba, member_indices


def _sort_nondominated(dominates: NDArray[np.bool_]) -> Indices:
    """Return each row's front index, given dominates[i, j] = "i dominates j".

    The next front is the rows with the fewest unranked dominators, so cycles terminate.
    """
    n_dominators = dominates.sum(axis=0)
    rank = np.full(len(dominates), -1)
    front_index = 0
    while (is_unranked := rank < 0).any():
        front = is_unranked & (n_dominators == n_dominators[is_unranked].min())
        rank[front] = front_index
        front_index += 1
        n_dominators -= dominates[front].sum(axis=0)
    return rank


def predict_ranks(model: RelationModel, X: Array) -> Indices:
    """Return each row's front under the model's most probable relations."""
    distinct, inverse = find_unique_rows(X)
    dominates = np.zeros((len(distinct), len(distinct)), dtype=bool)
    tiles = np.split(
        np.arange(len(distinct)), range(_TILE_SIZE, len(distinct), _TILE_SIZE)
    )
    for rows, columns in combinations_with_replacement(tiles, 2):
        first, second = np.nonzero(rows[:, None] < columns)
        first = rows[first]
        second = columns[second]
        labels = select_most_probable(
            _predict_in_batches(model, distinct, first, second)
        )
        dominates[first, second] = labels > 0
        dominates[second, first] = labels < 0
    return _sort_nondominated(dominates)[inverse]
