"""Fit a reduced copy of the final model, to test it on rows outside its fit."""

import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from skdominance._indexing import take_rows
from skdominance._threads import suppress_metric_warnings
from skdominance.model_selection._context import SearchContext
from skdominance.model_selection._data import Dataset
from skdominance.model_selection._evaluation._base import fit_on_rows
from skdominance.model_selection._inspection._out_of_fold import get_weights
from skdominance.model_selection._records import Selection
from skdominance.model_selection._split_plan import Rung, sample_rows

# Members are taken by decreasing weight until they have this total.
_MIN_TOTAL_WEIGHT = 0.5
# A reduced model trains on this many rows, or this fraction of all if that is more.
_MIN_TRAINING_ROWS = 1000
_TRAINING_FRACTION = 0.2
# A forward-in-time score tests this latest fraction of the rows.
FORWARD_FRACTION = 0.2
_MAX_FORWARD_MEMBERS = 2
_MAX_TEST_ROWS = 2000
# The learning curve of fewer test rows is mostly noise.
_MIN_LEARNING_CURVE_ROWS = 30
# A refit's residuals are taken to be at least this fraction of the fold models'. A
# steep curve may flatten at the noise level, and undercoverage is the worse error.
_MIN_REFIT_RATIO = 0.8


def fit_reduced_model(
    context: SearchContext, selection: Selection, rows: np.ndarray, max_members: int
) -> BaseEstimator:
    """Fit the heaviest members of `selection` on a bounded sample of `rows`."""
    data = context.data
    seed = context.plan.seed
    n_members = np.searchsorted(np.cumsum(selection.weights), _MIN_TOTAL_WEIGHT) + 1
    kept = slice(min(int(n_members), max_members))
    reduced = replace(
        selection, members=selection.members[kept], weights=selection.weights[kept]
    )
    if (size := _get_max_training_rows(data)) < len(rows):
        rows = sample_rows(data, rows, None, size, np.random.default_rng(seed))
    model = context.policy.build_final_estimator(reduced, seed)
    with suppress_metric_warnings:
        warnings.filterwarnings("ignore", category=ConvergenceWarning)
        return fit_on_rows(model, data, rows)


def _get_max_training_rows(data: Dataset) -> int:
    return max(_MIN_TRAINING_ROWS, int(_TRAINING_FRACTION * len(data.used_rows)))


def estimate_refit_ratio(
    context: SearchContext, rung: Rung, selection: Selection
) -> float:
    """Return the size of a refitted regressor's residuals over its fold models'.

    The heaviest member is fitted on a training fold and on half of it. The ratio of
    their mean absolute errors is extrapolated as a power law, by at most one doubling.
    """
    data = context.data
    assert data.table is not None
    train, test = rung.splits[-1]
    if min(len(train), len(test)) < _MIN_LEARNING_CURVE_ROWS:
        return 1.0
    rng = np.random.default_rng(context.plan.seed)
    test = rng.permutation(test)[:_MAX_TEST_ROWS]
    rows = rng.permutation(train)[: _get_max_training_rows(data)]
    errors = []
    for size in (len(rows), len(rows) // 2):
        model = fit_reduced_model(context, selection, np.sort(rows[:size]), 1)
        residuals = model.predict(data.table.take_rows(test)) - data.y[test]
        errors.append(get_weights(data, test) @ np.abs(residuals))
    exponent = min(np.log2(len(data.used_rows) / len(train)), 1)
    exponent *= np.sqrt(len(rows) / len(train))  # the curve is steeper on a sample
    ratio = np.nan_to_num((errors[0] / errors[1]) ** exponent, nan=1.0)
    return float(np.clip(ratio, _MIN_REFIT_RATIO, 1))


def score_forward_in_time(
    context: SearchContext, selection: Selection
) -> tuple[str, float] | None:
    """Return the date column of most distinct values, and a score on its latest rows.

    The score is that of a reduced model, trained on all earlier dates.
    """
    data = context.data
    table = data.table
    assert table is not None
    # There may be no date, or one class in the earlier rows: fit must still succeed.
    with suppress(Exception):
        column = max(
            table.columns.find_columns("date"),
            key=lambda index: len(np.unique(table.values[:, index])),
        )
        rows = data.used_rows
        dates = table.values[rows, column]
        cutoff = np.nanquantile(dates, 1 - FORWARD_FRACTION, method="higher")
        model = fit_reduced_model(
            context, selection, rows[dates < cutoff], _MAX_FORWARD_MEMBERS
        )
        test = np.random.default_rng(0).permutation(rows[dates >= cutoff])
        test = test[:_MAX_TEST_ROWS]
        scores, _ = context.scoring.score_model(
            model, take_rows(data.X, test), data, test
        )
        if np.isfinite(score := context.scoring.get_primary_score(scores)):
            return table.columns.get_name(column), score
    return None
