"""Encode a target as the output matrix that supervised steps fit by least squares."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from skdominance._numerics.moments import compute_column_moments
from skdominance._numerics.target import TargetType, read_target
from skdominance._splits import encode_by_appearance

# More classes get random codes of this length, which about preserve one-hot distances.
_MAX_OUTPUTS = 16
_TAIL_FRACTION = 0.02  # of the samples at each end, compressed by arcsinh


@dataclass(frozen=True)
class EncodedTarget:
    """Class indices in order of first appearance, or standardised target values."""

    values: np.ndarray
    are_classes: bool
    #: Positive weights in units of rows, or None for an unweighted fit.
    sample_weight: np.ndarray | None = None

    @classmethod
    def from_target(
        cls, y: np.ndarray, target_type: TargetType, weights: np.ndarray | None = None
    ) -> Self:
        values, is_continuous = read_target(y, len(y), target_type)
        if not is_continuous:
            return cls(encode_by_appearance(values), True, weights)
        mean, variance = compute_column_moments(values[:, None], weights)
        values = (values - mean) / (variance**0.5 or 1.0)
        # Otherwise a few outliers would dominate the feature weights.
        clipped = values.clip(*_compute_tail_bounds(values, weights))
        return cls(clipped + np.arcsinh(values - clipped), False, weights)

    @cached_property
    def weights(self) -> np.ndarray:
        """`sample_weight`, or ones."""
        weights = self.sample_weight
        return np.ones(len(self.values)) if weights is None else weights

    @cached_property
    def within_class_weights(self) -> np.ndarray:
        """`weights`, scaled to mean 1 within each class if there are classes.

        A class's total weight changes its prior, but not which features separate it.
        A least-squares fit would read a lightly weighted class as noise.
        """
        if not self.are_classes:
            return self.weights
        means = np.bincount(self.values, self.weights) / np.bincount(self.values)
        return self.weights / means[self.values]

    @cached_property
    def _codes(self) -> np.ndarray:
        n_classes = int(self.values.max()) + 1
        if n_classes <= _MAX_OUTPUTS:
            return np.eye(n_classes)[:, int(n_classes == 2) :]
        return np.random.default_rng(0).normal(size=(n_classes, _MAX_OUTPUTS))

    @property
    def n_outputs(self) -> int:
        return self._codes.shape[1] if self.are_classes else 1

    def encode_rows(self, indices: np.ndarray) -> np.ndarray:
        """Return the encoded targets, of shape (len(indices), n_outputs)."""
        values = self.values[indices]
        return self._codes[values] if self.are_classes else values[:, None]


def _compute_tail_bounds(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Return the quantiles at `_TAIL_FRACTION` from each end.

    Each is the mean of the sorted values over a window of weight 1. For integer weights
    that equals `np.quantile` of repeated rows, which `np.quantile(weights=)` does not.
    """
    fractions = np.array([_TAIL_FRACTION, 1 - _TAIL_FRACTION])
    if weights is None:
        return np.quantile(values, fractions)
    order = values.argsort()
    cumulative = np.r_[0, weights[order].cumsum()]
    integral = np.r_[0, (weights * values)[order].cumsum()]
    windows = fractions * (cumulative[-1] - 1) + [[0], [1]]
    start, end = np.interp(windows, cumulative, integral)
    return end - start
