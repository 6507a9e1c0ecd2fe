"""Validate a target, and infer whether it is categorical or continuous."""

from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

TargetType = Literal["auto", "classes", "continuous"]

# Up to this many distinct whole numbers are classes: a continuous target loses little.
_MAX_AUTO_CLASSES = 20
_MAX_ABSENT_FRACTION = 0.1  # of consecutive integer labels, may be absent from y
# The lower-case `str` of null and infinite objects of Python, numpy and pandas.
_INVALID_VALUES = {"none", "nan", "nat", "<na>", "inf", "-inf", "infinity", "-infinity"}


def read_target(
    y: ArrayLike, n_samples: int, target_type: TargetType = "auto"
) -> tuple[np.ndarray, bool]:
    """Return ``(float values, True)`` or ``(class indices, False)``."""
    if target_type not in get_args(TargetType):
        raise ValueError(
            "target_type must be 'auto', 'classes' or 'continuous', got "
            f"{target_type!r}."
        )
    target = np.asarray(y)
    if target.shape not in ((n_samples,), (n_samples, 1)):
        raise ValueError(
            f"y has shape {target.shape}, but there are {n_samples} rows. "
            "Pass one value for each row."
        )
    target = target.ravel()
    if _has_invalid_values(target):
        raise ValueError("y contains NaN, NaT, None or infinity. Drop those rows.")
    if target.dtype == object:
        target = np.array(target.tolist())
    if target_type != "continuous":
        values, codes = np.unique(target, return_inverse=True)
        if target_type == "classes" or not _is_continuous(values, n_samples):
            return codes, False
    return check_array(target, ensure_2d=False, dtype=np.float64, input_name="y"), True


def _has_invalid_values(target: np.ndarray) -> bool:
    if target.dtype == object:
        return any(
            not isinstance(value, str) and str(value).lower() in _INVALID_VALUES
            for value in target
        )
    return target.dtype.kind in "fmM" and not np.isfinite(target).all()


def _is_continuous(values: np.ndarray, n_samples: int) -> bool:
    """Return whether a target with the sorted unique `values` is continuous.

    A target with many values is categorical only if it has an integer dtype, its values
    are nearly consecutive, and each occurs at least twice on average.
    """
    if values.dtype.kind not in "iuf" or len(values) <= 2:
        return False
    if len(values) <= _MAX_AUTO_CLASSES:
        return bool((values % 1).any())
    span = float(values[-1]) - float(values[0])
    is_sparse_range = span > (1 + _MAX_ABSENT_FRACTION) * len(values)
    return values.dtype.kind == "f" or is_sparse_range or 2 * len(values) > n_samples
