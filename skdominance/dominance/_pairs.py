"""Conversion between solutions and labelled pairs."""

from collections.abc import Iterator
from numbers import Integral
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array, check_random_state, check_scalar, gen_batches

from skdominance._directions import Directions
from skdominance._validation import Seed
from skdominance.dominance._objective_values import (
    LABELS,
    Array,
    Indices,
    ObjectiveValues,
    check_objective_values,
)

Comparisons = Literal["all", "sort"]

_BLOCK_SIZE = 100_000  # rows or pairs in memory at once
# Minimum fraction of a sample for each relation, if enough such pairs are found.
_MIN_CLASS_FRACTION = 0.1
_MAX_SCANNED_PAIRS = 20_000_000  # bounds the time of the search for a rare relation
_MAX_SORTED_SOLUTIONS = 5_000  # the sort is a Python loop over up to n^2 / 2 pairs


def find_first_occurrences(X: np.ndarray) -> Indices:
    """Return, for each row, the index of the first row that equals it."""
    seen: dict[bytes, int] = {}
    first = np.empty(len(X), dtype=np.intp)
    for rows in gen_batches(len(X), _BLOCK_SIZE):
        keys = _cast_rows_to_bytes(X[rows]).tolist()
        first[rows] = list(map(seen.setdefault, keys, range(rows.start, rows.stop)))
    return first


def _cast_rows_to_bytes(X: np.ndarray) -> NDArray[np.void]:
    X = np.add(X, 0.0, dtype=np.float64, order="C")  # this turns -0.0 into 0.0
    return X.view((np.void, X[0].nbytes)).ravel()


def find_unique_rows(X: np.ndarray) -> tuple[Array, Indices]:
    """Return the unique rows, sorted by their bytes, and the inverse indices."""
    first = find_first_occurrences(X)
    rows = np.flatnonzero(first == np.arange(len(X)))
    rows = rows[_cast_rows_to_bytes(X[rows]).argsort()]
    inverse = np.empty_like(first)
    inverse[rows] = np.arange(len(rows))
    return X[rows].astype(np.float64), inverse[first]


def split_pairs(P: np.ndarray) -> tuple[Array, Indices]:
    """Return the unique solutions in `P`, and (n_pairs, 2) indices into them."""
    if P.shape[1] % 2:
        raise ValueError(
            f"Pairs need an even number of columns, got n_features={P.shape[1]}. Each "
            "row must hold two solutions side by side, as make_pairs returns them."
        )
    solutions, inverse = find_unique_rows(P.reshape(-1, P.shape[1] // 2))
    return solutions, inverse.reshape(-1, 2)


def join_pairs(X: Array, index: Indices) -> Array:
    """Concatenate the two rows of `X` that each row of `index` refers to."""
    return X.take(index, axis=0).reshape(len(index), 2 * X.shape[1])


def iter_pair_blocks(n_solutions: int) -> Iterator[Indices]:
    """Yield every unordered pair of row indices once, in blocks of shape (m, 2).

    Row i is paired with (i + k) % n_solutions for k up to n_solutions / 2. Each row is
    then first in half of its pairs, so sorted input does not leak the labels.
    """
    n_pairs = n_solutions * (n_solutions - 1) // 2
    for start in range(0, n_pairs, _BLOCK_SIZE):
        pair_indices = np.arange(start, min(start + _BLOCK_SIZE, n_pairs))
        offset, first = np.divmod(pair_indices, n_solutions)
        yield np.column_stack([first, (first + offset + 1) % n_solutions])


def _allocate_quotas(counts: Indices, total: int) -> Indices:
    """Allocate `total` in proportion to `counts`, with a minimum per class."""
    quotas = np.zeros_like(counts)
    min_quota = max(1, int(_MIN_CLASS_FRACTION * total))
    n_remaining = counts.sum()
    for label in np.argsort(counts):
        proportional = counts[label] * (total - quotas.sum()) // n_remaining
        quotas[label] = min(counts[label], max(proportional, min_quota))
        n_remaining -= counts[label]
    return quotas


def select_pairs(
    objective_values: ObjectiveValues, max_pairs: int | None, seed: Seed
) -> Indices:
    """Return all pairs of row indices, or a stratified sample of `max_pairs`."""
    n = len(objective_values)
    if max_pairs is not None:
        check_scalar(max_pairs, "max_pairs", Integral, min_val=3)
    if max_pairs is None or n * (n - 1) // 2 <= max_pairs:
        return np.concatenate([np.empty((0, 2), np.intp), *iter_pair_blocks(n)])
    rng = check_random_state(seed)
    order = rng.permutation(n)
    pairs_by_label: list[list[Indices]] = [[], [], []]
    counts = np.zeros(3, dtype=np.intp)
    for block in iter_pair_blocks(n):
        pairs = order[block]
        labels = objective_values.compute_relations(*pairs.T)
        for label in LABELS[counts < max_pairs]:
            pairs_by_label[label + 1].append(pairs[labels == label])
        counts += np.bincount(labels + 1, minlength=3)
        has_enough = counts.min() >= _MIN_CLASS_FRACTION * max_pairs
        if counts.sum() >= max_pairs and (
            has_enough or counts.sum() >= _MAX_SCANNED_PAIRS
        ):
            break
    samples = [
        rng.permutation(np.concatenate(parts))[:quota]
        for parts, quota in zip(
            pairs_by_label, _allocate_quotas(counts, max_pairs), strict=True
        )
    ]
    return rng.permutation(np.concatenate(samples))


def list_sort_comparisons(objective_values: ObjectiveValues) -> Indices:
    """Return the (candidate, member) pairs that NSGA-II's sort compares, in order.

    Each candidate is compared with the members of the current front, newest first,
    until one dominates it. Fronts are built until they contain half of the solutions.
    """
    n = len(objective_values)
    if n > _MAX_SORTED_SOLUTIONS:
        raise ValueError(
            f"comparisons='sort' takes at most {_MAX_SORTED_SOLUTIONS} solutions, "
            f"got {n}. Use comparisons='all' with max_pairs."
        )
    unranked = list(range(n))
    compared = [np.empty((0, 2), dtype=np.intp)]
    while 2 * len(unranked) > n:
        front = np.empty(0, dtype=np.intp)
        dominated = []
        for candidate in unranked:
            labels = objective_values.compute_relations(np.array([candidate]), front)
            dominators = np.flatnonzero(labels == -1)
            members = front[: dominators[0] + 1] if len(dominators) else front
            compared.append(
                np.column_stack([np.full(len(members), candidate), members])
            )
            if len(dominators):
                dominated.append(candidate)
            else:
                dominated.extend(front[labels == 1])
                front = np.append(candidate, front[labels == 0])
        unranked = dominated
    return np.concatenate(compared)


def make_pairs(
    X: ArrayLike,
    F: ArrayLike,
    *,
    comparisons: Comparisons = "all",
    max_pairs: int | None = 100_000,
    directions: Directions = None,
    n_constraints: int = 0,
    random_state: Seed = 0,
) -> tuple[Array, Indices, Indices]:
    """Turn evaluated solutions into pairs labelled by dominance.

    Parameters
    ----------
    X : array-like of shape (n_solutions, n_var)
        The solutions.
    F : array-like of shape (n_solutions, n_columns) or (n_solutions,)
        Their objective values, followed by `n_constraints` constraint values.
    comparisons : {"all", "sort"}, default="all"
        "all" is every unordered pair once, each solution coming first in half of
        its pairs. "sort" is the comparisons, repeats included, that NSGA-II makes
        to rank the better half of at most 5,000 solutions.
    max_pairs : int or None, default=100_000
        If "all" would give more pairs, a sample of this size is returned. It keeps
        the proportions of the three relations, except that a rare one gets 10 % of
        the sample, or all its occurrences in 20 million random pairs if fewer.
    directions : str or sequence of str, default=None
        "minimize" or "maximize", for all objectives or for each. None minimises.
    n_constraints : int, default=0
        How many of the last columns of `F` are constraints, satisfied if <= 0.
        A feasible solution dominates an infeasible one, and of two infeasible
        ones the smaller total violation dominates.
    random_state : int, RandomState instance or None, default=0
        Seeds the sample.

    Returns
    -------
    P : ndarray of shape (n_pairs, 2 * n_var)
        The two solutions of each pair, side by side.
    y : ndarray of shape (n_pairs,)
        1 where the first dominates, -1 where the second does, else 0.
    index : ndarray of shape (n_pairs, 2)
        The two rows of `X`. Identical solutions all get the row of the first, so
        that :class:`PairKFold` keeps them together.

    Examples
    --------
    >>> from skdominance.dominance import make_pairs
    >>> P, y, index = make_pairs([[0.1], [0.2], [0.3]], [[0, 1], [1, 2], [2, 0]])
    >>> P[0], y, index.tolist()
    (array([0.1, 0.2]), array([1, 0, 0]), [[0, 1], [1, 2], [2, 0]])
    """
    solutions = check_array(X, dtype=np.float64, ensure_min_samples=2, input_name="X")
    objective_values = check_objective_values(
        F, len(solutions), directions, n_constraints
    )
    if comparisons == "all":
        rows = select_pairs(objective_values, max_pairs, random_state)
    elif comparisons == "sort":
        rows = list_sort_comparisons(objective_values)
    else:
        raise ValueError(f"comparisons must be 'all' or 'sort', got {comparisons!r}.")
    index = find_first_occurrences(solutions)[rows]
    return (
        join_pairs(solutions, rows),
        objective_values.compute_relations(*rows.T),
        index,
    )
