"""Draw, once for each search, the rows and splits that all candidates share."""

import warnings
from dataclasses import dataclass

import numpy as np

from skdominance._splits import (
    CV,
    Split,
    collect_splits,
    draw_stratified_subset,
    make_repeated_folds,
)
from skdominance.model_selection._data import Dataset

# Fraction of the rows that selection="holdout" reserves, as in the SAMOMS paper.
HOLDOUT_FRACTION = 0.2
# Rows of the first rung, on which most candidates are ranked.
_FIRST_RUNG_ROWS = 900
# Largest ratio of the last rung's rows to the first's, so that rankings carry over.
_MAX_RUNG_RATIO = 7
# Built-in SVMs are ranked on at most this many rows, as their time is superlinear.
_MAX_FIRST_RUNG_ROWS = 1430
# Below this ratio a second rung saves no time, and one rung takes all rows.
_MIN_RUNG_RATIO = 1.6
# Groups that a subsample must hold. With fewer, it samples rows within groups.
_MIN_SAMPLED_GROUPS = 30
# Rows from which two splits test enough rows, and a ninth of the rows twice.
_TWO_SPLITS_ROWS = 6000


@dataclass(frozen=True)
class Rung:
    """One subsample of successive halving. All indices refer to the whole data."""

    rows: np.ndarray
    splits: list[Split]
    is_first: bool = True
    is_last: bool = True


@dataclass(frozen=True)
class SplitPlan:
    """The seed, rungs of increasing size, and the holdout rows, if any."""

    seed: int
    rungs: list[Rung]
    holdout: np.ndarray


@dataclass(frozen=True)
class FoldSpec:
    """Settings of the shuffled, stratified folds that the search draws itself."""

    n_folds: int
    n_repeats: int
    #: Use one partition and one more split. That tests some rows twice, which suffices
    #: to estimate the variance.
    use_reduced_splits: bool = False
    #: Reduce further to one partition whose test folds overlap, so that every row is
    #: tested, and some twice.
    overlaps_tests: bool = False


def collect_user_splits(data: Dataset, cv: CV) -> list[Split]:
    is_classifier = data.classes is not None
    return collect_splits(
        cv, data.X, data.y, classifier=is_classifier, **data.metadata.split
    )


def make_split_plan(
    data: Dataset,
    folds: FoldSpec | list[Split],
    seed: int,
    *,
    max_samples: int | None = None,
    has_holdout: bool = False,
) -> SplitPlan:
    """Draw the holdout rows, the subsamples and their splits."""
    rng = np.random.default_rng(seed)
    rows = data.used_rows
    holdout = np.arange(0)
    if has_holdout:
        size = round(len(rows) * (1 - HOLDOUT_FRACTION))
        rows = sample_rows(data, rows, data.groups, size, rng)
        holdout = np.setdiff1d(data.used_rows, rows)
        if not len(holdout):
            raise ValueError(
                f"selection='holdout' cannot reserve {HOLDOUT_FRACTION:.0%} of "
                f"n_samples={len(rows)}: there are too few rows or groups. Use "
                "selection='best'."
            )
    sizes = _get_rung_sizes(len(rows), max_samples)
    if data.table is not None and len(sizes) > 1:
        sizes[0] = min(sizes[0], _MAX_FIRST_RUNG_ROWS)
    subsamples = [_draw_subsample(data, rows, size, seed) for size in sizes]
    if isinstance(folds, FoldSpec):
        _warn_rare_classes(data, rows, folds.n_folds)
        splits = [_draw_splits(data, part, folds, rng) for part in subsamples]
    else:
        splits = [_restrict_splits(folds, part, data.n_rows) for part in subsamples]
    return SplitPlan(seed, make_rungs(subsamples, splits), holdout)


def make_rungs(subsamples: list[np.ndarray], splits: list[list[Split]]) -> list[Rung]:
    return [
        Rung(rows, splits[index], index == 0, index == len(splits) - 1)
        for index, rows in enumerate(subsamples)
    ]


def _get_rung_sizes(n_rows: int, max_samples: int | None) -> list[int]:
    if max_samples is None:
        return [n_rows]
    last_size = min(n_rows, max_samples)
    if last_size < _MIN_RUNG_RATIO * _FIRST_RUNG_ROWS:
        return [last_size]
    return [max(_FIRST_RUNG_ROWS, last_size // _MAX_RUNG_RATIO), last_size]


def _draw_subsample(
    data: Dataset, rows: np.ndarray, size: int, seed: int
) -> np.ndarray:
    if size >= len(rows):
        return rows
    groups = data.groups
    if groups is not None and (groups.max() + 1) * size < _MIN_SAMPLED_GROUPS * len(
        rows
    ):
        groups = None
    return sample_rows(data, rows, groups, size, np.random.default_rng([seed, 1]))


def sample_rows(
    data: Dataset,
    rows: np.ndarray,
    groups: np.ndarray | None,
    size: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return about `size` of `rows`, stratified by class and with `groups` whole."""
    groups = None if groups is None else groups[rows]
    return rows[draw_stratified_subset(data.strata[rows], groups, size, rng)]


def _draw_splits(
    data: Dataset, rows: np.ndarray, spec: FoldSpec, rng: np.random.Generator
) -> list[Split]:
    groups = None if data.groups is None else data.groups[rows]
    n_folds = spec.n_folds
    splits = make_repeated_folds(
        data.strata[rows], groups, n_folds, spec.n_repeats, rng
    )
    if spec.use_reduced_splits and spec.overlaps_tests and len(splits) == 3 * n_folds:
        splits = _overlap_test_folds(splits, n_folds)
    elif spec.use_reduced_splits:
        step = n_folds if len(rows) >= _TWO_SPLITS_ROWS and groups is None else 1
        splits = splits[: n_folds + 1 : step]
    return [(rows[train], rows[test]) for train, test in splits]


def _overlap_test_folds(splits: list[Split], n_folds: int) -> list[Split]:
    """Reduce three partitions to the first, with 1 / n_folds ** 2 of the rows retested.

    The retested rows are those in the first test fold of both other partitions. Each
    moves from the training rows of one split to its test rows.
    """
    retested = np.intersect1d(splits[n_folds][1], splits[2 * n_folds][1])
    overlapping = []
    for index, (train, test) in enumerate(splits[:n_folds]):
        moved = np.intersect1d(retested, splits[(index + 1) % n_folds][1])
        overlapping.append((np.setdiff1d(train, moved), np.union1d(test, moved)))
    return overlapping


def _restrict_splits(splits: list[Split], rows: np.ndarray, n_rows: int) -> list[Split]:
    if len(rows) == n_rows:
        return splits
    restricted = [
        (train[np.isin(train, rows)], test[np.isin(test, rows)])
        for train, test in splits
    ]
    if kept := [
        (train, test) for train, test in restricted if len(train) and len(test)
    ]:
        return kept
    raise ValueError(
        f"None of cv's splits has training and test rows among the {len(rows)} "
        "subsampled rows. Raise max_samples, or pass larger splits."
    )


def _warn_rare_classes(data: Dataset, rows: np.ndarray, n_folds: int) -> None:
    if data.classes is None or data.target is None:
        return
    counts = np.bincount(data.target[rows], minlength=len(data.classes))
    if len(rare := data.classes[(counts > 0) & (counts < n_folds)]):
        is_numeric = data.classes.dtype.kind in "iuf"
        hint = " For a numeric target, pass task='regression'."
        warnings.warn(
            f"The classes {rare[:10].tolist()} have fewer rows than the {n_folds} "
            f"folds, so the scores are unreliable for them.{hint * is_numeric}",
            stacklevel=2,
        )
