"""Scale a mixture of continuous, binary and integer-coded categorical columns."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from skdominance._numerics.moments import compute_column_moments
from skdominance.preprocessing._scalers import ArrayScaler

MAX_LEVELS = 8  # distinct values; the default of `max_levels`

_RELATIVE_TOLERANCE = 1e-6  # covers float32, and text with seven significant digits


class LevelScaler(ArrayScaler):
    """Treat columns with few distinct values as categories, and scale the rest.

    Categories are often coded as small, unordered integers. A column of two values
    becomes one 0/1 indicator, and a column of up to `max_levels` values is one-hot
    encoded. Other columns are centred and divided by two standard deviations, which
    gives them the variance of a balanced indicator. Unlike standardisation, this does
    not inflate rare indicators.

    Parameters
    ----------
    max_levels : int, default=8
        Maximum number of distinct values in a categorical column.

    Attributes
    ----------
    source_ : ndarray of shape (n_features_out,)
        The index of the input column from which each output column is derived.
    level_ : ndarray of shape (n_features_out,)
        The value that each indicator represents, and NaN for a scaled column.

    Examples
    --------
    >>> from skdominance.preprocessing import LevelScaler
    >>> scaler = LevelScaler(max_levels=3).fit([[1, 0], [2, 2], [3, 5], [3, 9]])
    >>> scaler.get_feature_names_out(["code", "size"])
    array(['code=1', 'code=2', 'code=3', 'size'], dtype=object)
    >>> scaler.transform([[2, 4]])
    array([[0., 1., 0., 0.]])
    """

    def __init__(self, *, max_levels: int = MAX_LEVELS) -> None:
        self.max_levels = max_levels

    def _fit_array(self, X: np.ndarray, weights: np.ndarray | None = None) -> None:
        check_scalar(self.max_levels, "max_levels", Integral, min_val=2)
        sorted_values, is_first = _sort_columns(X)
        n_levels = is_first.sum(axis=1)
        is_scaled = (n_levels == 1) | (n_levels > self.max_levels)
        is_first[n_levels == 2, 0] = False  # a binary column needs one indicator
        is_first[is_scaled, 1:] = False
        self.source_, sorted_index = is_first.nonzero()
        self.level_ = np.where(
            is_scaled[self.source_], np.nan, sorted_values[self.source_, sorted_index]
        )
        # The tolerance absorbs rounding, but must not reach an adjacent level.
        spacings = np.diff(sorted_values, axis=1)
        min_spacing = spacings.min(axis=1, where=spacings > 0, initial=np.inf)[
            self.source_
        ]
        self._tolerance = np.minimum(
            _RELATIVE_TOLERANCE * np.abs(self.level_), min_spacing / 3
        )
        self._mean, variance = compute_column_moments(X, weights)
        self._scale = np.where(variance > 0, 2 * variance**0.5, 1.0)

    def _transform_array(self, X: np.ndarray) -> np.ndarray:
        distances = np.abs(X.take(self.source_, axis=1) - self.level_)
        result = (distances <= self._tolerance).astype(np.float64)
        is_scaled = np.isnan(self.level_)
        scaled = self.source_[is_scaled]
        result[:, is_scaled] = (X[:, scaled] - self._mean[scaled]) / self._scale[scaled]
        return result

    def get_feature_names_out(
        self, input_features: ArrayLike | None = None
    ) -> np.ndarray:
        """Name the output columns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Names of the input columns, if `fit` saw none.

        Returns
        -------
        names : ndarray of str objects
            A column that is one-hot encoded gives ``column=level``.
        """
        names = super().get_feature_names_out(input_features)[self.source_]
        is_one_hot = np.bincount(self.source_)[self.source_] > 1
        for index in np.flatnonzero(is_one_hot):
            names[index] = f"{names[index]}={self.level_[index]:.15g}"
        return names


def count_levels(X: np.ndarray) -> np.ndarray:
    """Count each column's distinct values, excluding NaN."""
    return _sort_columns(X)[1].sum(axis=1)


def _sort_columns(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted columns, and a mask of each distinct value's first occurrence.

    Both have shape (n_features, n_samples).
    """
    sorted_values = np.sort(X.T, axis=1)
    return sorted_values, np.diff(sorted_values, axis=1, prepend=-np.inf) > 0
