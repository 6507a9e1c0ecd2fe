"""Detect target leakage through a numeric identifier column."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import spearmanr

from skdominance._numerics.target import TargetType, read_target
from skdominance._tabular.table import Table

_MIN_ROWS = 30  # fewer rows can be sorted by coincidence
_PREFILTER_ROWS = 20  # leading rows in which a candidate must have distinct integers
# Class labels count as sorted if adjacent rows differ at less than this multiple of
# the rate that a random order would have.
_MAX_TRANSITION_RATIO = 0.25
# A continuous target counts as sorted above this |Spearman's rho|. A real trend over a
# day count stays below it.
_MIN_CORRELATION = 0.999


def warn_identifier_leakage(
    table: Table, y: ArrayLike, target_type: TargetType = "auto"
) -> None:
    """Warn once if `y` is sorted by a column that looks like a row number."""
    values = table.values
    schema = table.columns
    if not isinstance(values, np.ndarray) or len(values) < _MIN_ROWS:
        return
    head = np.sort(values[:_PREFILTER_ROWS], axis=0)
    is_integer = (head == head.round()).all(axis=0)
    is_distinct = np.diff(head, axis=0).min(axis=0) > 0
    keys = [index for index, is_text in schema.identifiers.items() if not is_text]
    candidates = np.union1d(schema.find_columns("number"), np.array(keys, dtype=int))
    target, is_continuous = read_target(y, len(values), target_type)
    leaky_columns = [
        index
        for index in candidates[(is_integer & is_distinct)[candidates]].tolist()
        if is_serial(values[:, index])
        and is_sorted(target[values[:, index].argsort()], is_continuous)
    ]
    # If no other column is used, these are features and not identifiers.
    if leaky_columns and len(np.setdiff1d(schema.used, leaky_columns)):
        names = ", ".join(repr(schema.get_name(index)) for index in leaky_columns)
        is_used = np.isin(leaky_columns, schema.used).any()
        warnings.warn(
            f"Column {names} looks like an identifier, and y is sorted by it. "
            + (
                "It inflates cross-validation scores. Drop the column, unless it also "
                "predicts y for new rows."
                if is_used
                else "It is ignored. Drop it, and any column derived from it."
            ),
            stacklevel=3,
        )


def is_serial(numbers: np.ndarray) -> bool:
    """Return whether integers are distinct, and too dense for that to be coincidence.

    n random draws with spacing s are distinct with probability about exp(-n / (2 s)).
    Mostly consecutive integers may have a few duplicates.
    """
    spacings = np.diff(np.sort(numbers[~np.isnan(numbers)]))
    if not len(spacings):
        return False
    is_distinct = spacings.min() >= 1 or np.mean(spacings == 1) > 0.5
    return bool(is_distinct and np.median(spacings) <= len(numbers) / 10)


def is_sorted(target: np.ndarray, is_continuous: bool) -> bool:
    """Return whether `target` is monotonic or, if class indices, in long runs."""
    if target.min() == target.max():
        return False
    if is_continuous:
        return (
            abs(spearmanr(target, np.arange(len(target))).statistic) > _MIN_CORRELATION
        )
    class_prior = np.bincount(target) / len(target)
    random_transition_rate = 1 - class_prior @ class_prior
    return (
        np.mean(target[1:] != target[:-1])
        < _MAX_TRANSITION_RATIO * random_transition_rate
    )
