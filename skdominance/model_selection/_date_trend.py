"""Continue a trend in a date past the training range."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import r2_score
from sklearn.pipeline import Pipeline

from skdominance._indexing import take_rows
from skdominance._tabular.trend import estimate_trend

_DAY = 86_400_000  # milliseconds
_PERIODS = (365.25 * _DAY, 365.25 * _DAY / 12, _DAY)  # of the calendar parts
# The latest training rows, at which the continuation joins the model: this fraction of
# the rows, within these bounds.
_RECENT_FRACTION = 0.01
_RECENT_ROW_BOUNDS = (7, 500)


class DateTrendPipeline(Pipeline):
    """A regression pipeline that starts with a `TableEncoder`, and extrapolates dates.

    Past the last training date, kernels revert to the mean and trees stay flat. If a
    linear trend is validated forward in time, such a row's timestamps are shifted back
    by whole years, to training rows of the same season, and the trend over that shift
    is added. With under a year of rows, they are shifted by months or days. Predictions
    within the training range are those of a plain `Pipeline`.
    """

    # Target units per millisecond; 0 without a validated trend.
    _slope = 0.0

    def fit(self, X: Any, y: ArrayLike | None = None, **params: Any) -> Self:
        """Fit the steps, then the trend, with the weights of any step."""
        super().fit(X, y, **params)
        self._slope = 0.0
        encoder = self[0]
        dates = encoder.columns_.find_columns("date")
        if not len(dates):
            return self
        target = np.asarray(y, dtype=np.float64).reshape(-1, 1)
        weights = np.ones(len(target))
        for name, value in params.items():
            if name.endswith("sample_weight") and value is not None:
                weights = np.asarray(value, dtype=np.float64)
        # The first output of a date column is its timestamp.
        self._is_timestamp = np.zeros(len(encoder.source_), dtype=bool)
        self._is_timestamp[(encoder.source_ == dates[:, None]).argmax(axis=1)] = True
        encoded = encoder.transform(X)
        matrix = np.asarray(encoded)
        times = matrix[:, self._is_timestamp]
        slopes = estimate_trend(
            matrix,
            np.flatnonzero(self._is_timestamp),
            np.flatnonzero(~self._is_timestamp),
            target,
            weights,
        )
        if slopes is None:
            return self
        self._slope = float(slopes.sum())
        self._ends = np.fmax.reduce(times[weights > 0])
        span = (self._ends - np.fmin.reduce(times)).min()
        self._period = next((period for period in _PERIODS if period < span), 1.0)
        self._minimum = 0.0 if target.min() >= 0 else -np.inf
        # The level may have left the trend within the last period.
        ages = np.where(weights > 0, -self._compute_excess(matrix), np.nan)
        n_recent = int(np.clip(_RECENT_FRACTION * len(ages), *_RECENT_ROW_BOUNDS))
        recent = take_rows(encoded, ages.argsort()[:n_recent])
        current = self._predict_shifted(recent, np.zeros(n_recent))
        previous = self._predict_shifted(recent, np.full(n_recent, self._period))
        self._offset = np.mean(current - previous)
        return self

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """Predict, continuing the trend for rows after the last training date."""
        if not self._slope:
            return super().predict(X, **params)
        encoded = self[0].transform(X)
        shifts = np.fmax(self._compute_excess(np.asarray(encoded)), 0)
        shifts = np.ceil(shifts / self._period) * self._period
        predictions = self._predict_shifted(encoded, shifts)
        continued = np.maximum(predictions + self._offset, self._minimum)
        return np.where(shifts > 0, continued, predictions)

    def score(
        self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the R2 of `predict`, which `Pipeline.score` would bypass."""
        return r2_score(y, self.predict(X), sample_weight=sample_weight)

    def _compute_excess(self, matrix: np.ndarray) -> np.ndarray:
        """Return each row's largest time past a date column's end, or NaN."""
        return np.fmax.reduce(matrix[:, self._is_timestamp] - self._ends, axis=1)

    def _predict_shifted(self, encoded: Any, shifts: np.ndarray) -> np.ndarray:
        """Predict `shifts` milliseconds earlier, and add the trend over that time."""
        shifted = encoded - np.outer(shifts, self._is_timestamp)
        return Pipeline(self.steps[1:]).predict(shifted) + self._slope * shifts
