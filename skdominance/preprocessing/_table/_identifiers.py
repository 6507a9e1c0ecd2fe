"""Find the identifier columns that predict the target."""

import copy
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import chi2

from skdominance._numerics.target import TargetType, read_target
from skdominance._tabular.leaks import is_sorted
from skdominance._tabular.table import Table
from skdominance._tabular.trend import estimate_trend
from skdominance.preprocessing._table._cross_fitting import CrossFitTargets

_REASON = "used as a number: it looks like an identifier, but predicts the target"
_N_BINS = 10  # of equal size, over the sorted values of a column
_MAX_P_VALUE = 1e-3  # low, so that a random identifier is left out in every fold


def restore_predictive_identifiers(
    table: Table, y: ArrayLike, target_type: TargetType, targets: CrossFitTargets
) -> Table:
    """Return `table` with the type "number" for each identifier that predicts `y`.

    New rows continue a counter, so its signal must hold from lower values to higher
    ones, and a `y` that is sorted by it only reveals the order of the file.
    """
    schema = copy.deepcopy(table.columns)
    target, is_continuous = read_target(y, table.shape[0], target_type)
    covariates = schema.find_columns("number", "flag", "date")
    for index in schema.identifiers:
        rows = np.unique(table.values[:, index], return_index=True)[1]  # sorted by it
        rows = rows[targets.weights[rows] > 0]
        if len(rows) < _N_BINS:
            continue
        if index not in schema.counters:
            is_predictive = _has_bin_effects(targets.values[rows])
        elif is_predictive := not is_sorted(target[rows], is_continuous):
            slopes = estimate_trend(
                table.values,
                np.array([index]),
                covariates,
                targets.values,
                targets.weights,
            )
            is_predictive = slopes is not None
        if is_predictive:
            schema.set_type(index, "number", _REASON)
    return replace(table, columns=schema)


def _has_bin_effects(values: np.ndarray) -> bool:
    """Test whether some column's mean differs between bins of consecutive rows."""
    bins = np.array_split(values - values.mean(axis=0), _N_BINS)
    explained = sum(len(rows) * rows.mean(axis=0) ** 2 for rows in bins)
    critical = chi2.isf(_MAX_P_VALUE / values.shape[1], _N_BINS - 1)
    return bool(np.any(explained > critical * values.var(axis=0)))
