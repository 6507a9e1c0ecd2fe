"""A fold's feature matrix, and lazily scaled views of it for the SMO solver."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from skdominance._numerics.moments import compute_column_moments


class FoldMatrix:
    """`n_train` training rows followed by test rows, with the training moments."""

    def __init__(self, matrix: np.ndarray, n_train: int) -> None:
        self.matrix = matrix
        self.n_train = n_train
        self.mean, self.variance = compute_column_moments(matrix[:n_train])
        self.std = np.where(self.variance > 0, np.sqrt(self.variance), 1.0)

    @cached_property
    def standardized(self) -> np.ndarray:
        """The float32 transpose, standardised first to preserve precision."""
        standardized = (self.matrix - self.mean) / self.std
        return np.ascontiguousarray(standardized.T, dtype=np.float32)


class AffineFeatures(NamedTuple):
    """``standardized[selected].T * scales + offsets``, not yet evaluated."""

    standardized: np.ndarray
    selected: np.ndarray
    scales: np.ndarray
    offsets: np.ndarray

    def to_array(self) -> np.ndarray:
        """Return the (n_samples, n_selected) matrix in float32."""
        features = self.standardized[self.selected]
        features *= self.scales.astype(np.float32)[:, None]
        features += self.offsets.astype(np.float32)[:, None]
        return features.T


class ScaledView(NamedTuple):
    """A lazy view of ``(fold.matrix[:, selected] - shift) * weights``.

    Scaling and feature selection change only these vectors, so their cost does not
    depend on n_samples, and all candidates use the same matrix.
    """

    fold: FoldMatrix
    selected: np.ndarray
    shift: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_matrix(cls, matrix: np.ndarray, n_train: int) -> Self:
        """Return the identity view of `matrix`."""
        fold = FoldMatrix(matrix, n_train)
        n_columns = matrix.shape[1]
        return cls(fold, np.arange(n_columns), np.zeros(n_columns), np.ones(n_columns))

    def select_columns(
        self, columns: np.ndarray, factors: np.ndarray | float = 1.0
    ) -> "ScaledView":
        """Return a view of `columns`, multiplied by `factors`."""
        weights = self.weights[columns] * factors
        return ScaledView(
            self.fold, self.selected[columns], self.shift[columns], weights
        )

    def scale_columns(self, factors: np.ndarray | float) -> Self:
        """Return a view multiplied by `factors`."""
        return self._replace(weights=self.weights * factors)

    def center_columns(self, factors: np.ndarray | float) -> Self:
        """Return a view with zero training mean, multiplied by `factors`."""
        return self.scale_columns(factors)._replace(shift=self.fold.mean[self.selected])

    def compute_means(self) -> np.ndarray:
        """Return each column's mean over the training rows."""
        return (self.fold.mean[self.selected] - self.shift) * self.weights

    def compute_variances(self) -> np.ndarray:
        """Return each column's variance over the training rows."""
        return self.fold.variance[self.selected] * self.weights**2

    def to_features(self, center: bool) -> AffineFeatures:
        """Return the solver's input. `center` omits the means, to keep precision."""
        offsets = np.zeros(len(self.selected)) if center else self.compute_means()
        scales = self.fold.std[self.selected] * self.weights
        return AffineFeatures(self.fold.standardized, self.selected, scales, offsets)

    def to_array(self, n_rows: int | None = None) -> np.ndarray:
        """Return the first `n_rows` rows, by default all, in float64."""
        selected = self.fold.matrix[:n_rows].take(self.selected, axis=1)
        return (selected - self.shift) * self.weights

    def to_train_array(self) -> np.ndarray:
        """Return the training rows in float64."""
        return self.to_array(self.fold.n_train)
