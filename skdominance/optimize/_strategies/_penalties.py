"""Detection of penalty values, such as 1e10 returned for an infeasible design.

Every test uses a ratio, so the result is independent of the objectives' units.
"""

import numpy as np
from numpy.typing import NDArray

from skdominance._evolution.records import History
from skdominance._gp.output_warping import detect_penalty_values
from skdominance._search_space.dimensions import Array

# A jump is the difference between consecutive sorted values, divided by the range of
# the values below it. Above this jump, one GP cannot resolve both groups of values.
_OUTLIER_JUMP = 1e3
# Above this jump, a value is unlikely to be a real cost.
_PENALTY_JUMP = 1e6
# Number of distinct values required to estimate the typical range.
_MIN_TYPICAL_VALUES = 3


def _detect_high_outliers(y: Array, n_design: int, ratio: float) -> NDArray[np.bool_]:
    """Return a mask of the values of `y` above a jump of more than `ratio`.

    The first `n_design` rows define the typical range, because later values may
    cluster at the optimum.
    """
    is_outlier = np.zeros(len(y), dtype=bool)
    known = np.flatnonzero(~np.isnan(y))
    distinct, first_indices = np.unique(y[known], return_index=True)
    if len(distinct) > _MIN_TYPICAL_VALUES:
        first_rows = known[first_indices]
        initial_values = distinct[
            first_rows <= max(n_design - 1, np.sort(first_rows)[_MIN_TYPICAL_VALUES])
        ]
        typical_max = initial_values[
            ~detect_penalty_values(
                initial_values, initial_values[_MIN_TYPICAL_VALUES - 1], ratio
            )
        ].max()
        is_outlier[known] = detect_penalty_values(y[known], typical_max, ratio)
    return is_outlier


def _is_sentinel_value(y: Array, is_outlier: NDArray[np.bool_]) -> bool:
    """Return whether the outliers repeat one value while most inliers are distinct."""
    inliers = y[~is_outlier & ~np.isnan(y)]
    return (
        is_outlier.sum() > 1
        and np.ptp(y[is_outlier]) == 0
        and 2 * len(set(inliers)) > len(inliers)
    )


def detect_penalty_rows(F: Array, history: History) -> NDArray[np.bool_]:
    """Return a mask of the rows of `F` that hold a penalty, to treat as failures.

    An outlier in one objective is not sufficient: a far more expensive point may be the
    best in another objective, or the only feasible one.
    """
    is_outlier = np.array(
        [_detect_high_outliers(y, history.n_design, _OUTLIER_JUMP) for y in F.T]
    )
    is_penalty = (
        is_outlier.all(axis=0) & (history.feasible & ~is_outlier.any(axis=0)).any()
    )
    for y, rows in zip(F.T, is_outlier, strict=True):
        if _is_sentinel_value(y, rows):
            is_penalty |= rows
        elif rows.any():
            is_penalty |= _detect_high_outliers(y, history.n_design, _PENALTY_JUMP)
    return is_penalty & ((history.succeeded & ~is_penalty).sum() >= _MIN_TYPICAL_VALUES)
