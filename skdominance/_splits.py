"""Stratified, group-aware folds and subsets.

Rows are drawn in *units*: whole groups where groups are given, else single rows.
scikit-learn's splitters are not used because they reject very rare classes, and
because on a dozen groups its shuffled `StratifiedGroupKFold` keeps returning the same
few partitions, from which no variance can be estimated.
"""

from collections.abc import Iterable
from numbers import Integral
from typing import TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator, check_cv

from skdominance._indexing import MatrixLike, count_rows

Split = tuple[np.ndarray, np.ndarray]
CV: TypeAlias = int | BaseCrossValidator | Iterable[Split] | None

DEFAULT_FOLD_COUNT = 3

_DRAWS_PER_REPEAT = 20  # attempts to find each distinct partition
_MIN_UNITS_PER_CLASS = 6  # units of each class in any subset, up to half of the class


def encode_by_appearance(values: ArrayLike) -> np.ndarray:
    """Encode values as integers by first appearance, independently of their labels."""
    _, first, inverse = np.unique(
        np.asarray(values).ravel(), return_index=True, return_inverse=True
    )
    return np.argsort(np.argsort(first))[inverse]


def is_fold_count(cv: CV) -> TypeGuard[int | None]:
    """Return whether `cv` is None or an integer, rather than a splitter or splits."""
    return cv is None or isinstance(cv, Integral)


def collect_splits(
    cv: CV,
    X: MatrixLike,
    y: MatrixLike,
    *,
    classifier: bool = False,
    **split_params: object,
) -> list[Split]:
    """Draw a splitter's splits once, as arrays of row indices."""
    rows = np.arange(count_rows(X))
    splitter = check_cv(cv, y, classifier=classifier)
    splits = [
        (rows[np.asarray(train)], rows[np.asarray(test)])
        for train, test in splitter.split(X, y, **split_params)
    ]
    if not splits:
        raise ValueError(
            "cv yielded no splits. If it is a generator, it is exhausted: pass a list."
        )
    return splits


def make_repeated_folds(
    strata: np.ndarray,
    groups: np.ndarray | None,
    n_folds: int,
    n_repeats: int,
    rng: np.random.Generator,
) -> list[Split]:
    """Draw up to `n_repeats` distinct partitions into `n_folds` folds.

    A class confined to one row is always trained on, and a split whose training part
    has lost all classes but one is dropped: no classifier could be fitted there.
    """
    unit_of_row, unit_strata = _assign_units(strata, groups)
    n_units = len(unit_strata)
    if n_units < n_folds:
        size = f"n_samples={n_units}" if groups is None else f"{n_units} groups"
        raise ValueError(
            f"Cannot make {n_folds} folds from {size}. Pass more data or a lower cv."
        )
    class_sizes = np.bincount(strata)
    testable = class_sizes[strata] > 1
    n_classes_needed = min(2, int(np.count_nonzero(class_sizes)))

    partitions: dict[bytes, np.ndarray] = {}
    for _ in range(_DRAWS_PER_REPEAT * n_repeats):
        fold_of_unit = np.empty(n_units, dtype=np.intp)
        fold_of_unit[_shuffle_within_strata(unit_strata, rng)] = (
            np.arange(n_units) % n_folds
        )
        partition_key = encode_by_appearance(fold_of_unit).tobytes()
        partitions.setdefault(partition_key, fold_of_unit[unit_of_row])
        if len(partitions) == n_repeats:
            break

    test_masks = [
        (fold_of_row == fold) & testable
        for fold_of_row in partitions.values()
        for fold in range(n_folds)
    ]
    splits = [
        (np.flatnonzero(~test), np.flatnonzero(test))
        for test in test_masks
        if test.any()
        and np.count_nonzero(np.bincount(strata[~test])) >= n_classes_needed
    ]
    if not splits:
        raise ValueError(
            f"None of the {n_folds} folds of cv has two classes to train on and a row "
            "to test. Pass more rows of each class, from more than one group."
        )
    return splits


def draw_stratified_subset(
    strata: np.ndarray,
    groups: np.ndarray | None,
    size: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw about `size` rows, in row order, with whole groups and every stratum.

    For equal states of `rng`, a smaller subset is contained in a larger one.
    """
    unit_of_row, unit_strata = _assign_units(strata, groups)
    order = _shuffle_within_strata(unit_strata, rng)
    counts = np.bincount(unit_strata)
    stratum = unit_strata[order]
    rank = np.arange(len(order)) - (np.cumsum(counts) - counts)[stratum]
    n_reserved = np.clip(counts // 2, 1, _MIN_UNITS_PER_CLASS)[stratum]
    # Sorting by the quantile within each stratum makes every prefix stratified.
    quantile = np.where(rank < n_reserved, 0.0, (rank + 0.5) / counts[stratum])
    sorted_units = order[np.argsort(quantile, kind="stable")]
    cumulative_rows = np.cumsum(np.bincount(unit_of_row)[sorted_units])
    n_taken = max(
        np.searchsorted(cumulative_rows, size, "right"), np.sum(quantile == 0)
    )
    return np.flatnonzero(np.isin(unit_of_row, sorted_units[:n_taken]))


def _assign_units(
    strata: np.ndarray, groups: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's unit, and each unit's stratum: the rarest class within it."""
    if groups is None:
        return np.arange(len(strata)), strata
    unit_of_row = encode_by_appearance(groups)
    rarest_first = np.argsort(np.bincount(strata)[strata], kind="stable")
    _, first = np.unique(unit_of_row[rarest_first], return_index=True)
    return unit_of_row, strata[rarest_first[first]]


def _shuffle_within_strata(strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    shuffled = rng.permutation(len(strata))
    return shuffled[np.argsort(strata[shuffled], kind="stable")]
