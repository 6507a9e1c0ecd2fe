"""Fit the final model on all rows, or on as many as `max_time` allows."""

import math
import time
from collections.abc import Sequence

import numpy as np
from sklearn.base import BaseEstimator, clone

from skdominance.model_selection._context import SearchContext
from skdominance.model_selection._evaluation._base import fit_on_rows
from skdominance.model_selection._history import RungHistory
from skdominance.model_selection._options import Options
from skdominance.model_selection._policies import MAX_MEMBERS
from skdominance.model_selection._records import Evaluation
from skdominance.model_selection._split_plan import Rung, sample_rows

# A built-in refit can take fewer rows, so it reserves at most this part of max_time.
_MAX_RESERVED_FRACTION = 0.65
# Fraction of the remaining time for a pilot fit on a sample, which measures the speed.
_PILOT_TIME_FRACTION = 0.2
# Fraction of the remaining time for the fit after a pilot.
_FINAL_TIME_FRACTION = 0.85
# Smallest ratio of row counts that justifies another fit.
_MIN_GROWTH = 1.3
# Ratio of row counts above which a pilot predicts the time too poorly.
_MAX_GROWTH = 30
# Accepted overrun: a slightly late model on all rows is better than one on a sample.
_GRACE_SECONDS = 0.5
# Cost of a `CalibratedModel` in fits: five on four fifths of the rows, and one on all.
_CALIBRATED_FIT_COUNT = 5


def _estimate_refit_time(
    context: SearchContext, rung: Rung, members: Sequence[Evaluation]
) -> float:
    """Extrapolate linearly from each member's slowest fold, which used no cache."""
    n_train = len(rung.splits[0][0])
    fold_seconds = sum(
        max((fold.fit_time for fold in member.result.folds), default=0)
        for member in members
    )
    n_fits = 1 if context.space.calibration is None else _CALIBRATED_FIT_COUNT
    return fold_seconds * len(context.data.used_rows) / n_train * n_fits


def estimate_reserved_seconds(
    context: SearchContext, options: Options, history: RungHistory
) -> float:
    """Return the time that the search must leave for the refit."""
    if not options.refit:
        return 0.0
    n_members = MAX_MEMBERS if options.selection == "ensemble" else 1
    members = history.ranked_evaluations[:n_members]
    seconds = _estimate_refit_time(context, history.objective.rung, members)
    if options.estimator is not None:
        return seconds
    return min(seconds, _MAX_RESERVED_FRACTION * (options.max_time or math.inf))


def fit_before_deadline(
    context: SearchContext,
    model: BaseEstimator,
    rung: Rung,
    members: Sequence[Evaluation],
    deadline: float,
) -> tuple[BaseEstimator, int]:
    """Return a fitted built-in model, and the number of rows that it was fitted on."""
    data = context.data
    n_rows = len(data.used_rows)
    seconds = _estimate_refit_time(context, rung, members)
    seconds_left = deadline - time.time()
    size = float(n_rows)
    if seconds and seconds >= seconds_left + _GRACE_SECONDS:
        size = max(
            n_rows * _PILOT_TIME_FRACTION * seconds_left / seconds, len(rung.rows)
        )
    while True:
        start_time = time.time()
        rows = data.used_rows
        if size < n_rows:
            rng = np.random.default_rng(context.plan.seed)
            rows = sample_rows(data, rows, None, int(size), rng)
        fitted = fit_on_rows(
            clone(model), data, None if len(rows) == data.n_rows else rows
        )
        if len(rows) == n_rows:
            return fitted, n_rows
        now = time.time()
        growth = _FINAL_TIME_FRACTION * (deadline - now) / (now - start_time)
        if growth < min(_MIN_GROWTH, n_rows / len(rows)):
            return fitted, len(rows)
        size = (
            len(rows) * growth * (1 if growth < _MAX_GROWTH else _PILOT_TIME_FRACTION)
        )
