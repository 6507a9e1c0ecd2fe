"""Estimate a linear trend, and validate it forward in time."""

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit

_MIN_ROWS = 30  # with fewer, a test fold is too small for a t statistic
_MAX_ROWS = 5000  # subsample size, which bounds the time
_MAX_COVARIATES = 200  # columns; the time is quadratic in them
_N_SPLITS = 2  # each tests on the rows that follow its training rows
_TEST_FRACTION = 0.2  # of the rows, in each split
_MIN_T_STATISTIC = 2.0  # of the error reduction; noise rarely passes in all splits


def estimate_trend(
    X: np.ndarray,
    times: np.ndarray,
    covariates: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray | None:
    """Return the slopes of `values` in `times`, of shape (n_times, n_outputs).

    They come from a ridge regression on the columns of `X` at the indices `times` and
    `covariates`, which may have NaN. The result is None unless, in each forward split
    along the first of `times`, that regression beats one on `covariates` alone.
    """
    rows = np.flatnonzero((weights > 0) & ~np.isnan(X[:, times[0]]))
    if len(rows) < _MIN_ROWS:
        return None
    rows = rows[X[rows, times[0]].argsort(kind="stable")][:: len(rows) // _MAX_ROWS + 1]
    n_times = len(times)
    design = np.ma.masked_invalid(
        X[np.ix_(rows, np.r_[times, covariates[:_MAX_COVARIATES]])]
    )
    scales = design.std(axis=0).filled(0)
    scales[scales == 0] = 1
    design = ((design - design.mean(axis=0)) / scales).filled(0)
    without_times = design * (np.arange(design.shape[1]) >= n_times)
    values = values[rows]
    weights = weights[rows] / weights[rows].mean()

    def compute_errors(features: np.ndarray) -> np.ndarray:
        model = Ridge().fit(features[train], values[train], weights[train])
        residuals = values[test] - model.predict(features[test]).reshape(len(test), -1)
        return weights[test] * (residuals**2).sum(axis=1)

    splitter = TimeSeriesSplit(_N_SPLITS, test_size=int(_TEST_FRACTION * len(rows)))
    for train, test in splitter.split(rows):  # noqa: B007
        gains = compute_errors(without_times) - compute_errors(design)
        if gains.mean() * np.sqrt(len(test)) <= _MIN_T_STATISTIC * gains.std():
            return None
    slopes = Ridge().fit(design, values, weights).coef_ / scales
    return np.atleast_2d(slopes).T[:n_times]
