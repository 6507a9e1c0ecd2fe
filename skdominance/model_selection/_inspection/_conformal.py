"""Conformal thresholds, calibrated on out-of-fold predictions."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from skdominance.model_selection._inspection._out_of_fold import OutOfFold

_QUANTILE_COUNT = 1000  # stored quantiles, which resolve the coverage to 0.1 %


@dataclass(frozen=True)
class ScoreDistribution:
    """The weighted quantiles of the nonconformity scores of out-of-fold rows."""

    quantiles: np.ndarray
    n_rows: int
    #: The number of independent, unweighted rows with the same sampling error.
    effective_size: float

    @classmethod
    def from_scores(cls, scores: np.ndarray, out_of_fold: OutOfFold) -> Self:
        weights = out_of_fold.weights
        quantiles = compute_quantiles(scores, weights)
        # Without groups this is Kish's formula. Correlation within groups lowers it.
        signs = np.where(scores > np.median(quantiles), 1, -1)
        totals = np.bincount(out_of_fold.units, signs * weights)
        variance = max(totals @ totals, weights @ weights)
        return cls(quantiles, len(scores), float(weights.sum() ** 2 / variance))

    def get_threshold(self, coverage: float) -> float:
        """Return the score that a new row stays within with probability `coverage`."""
        if not 0 < coverage < 1:
            raise ValueError(
                f"coverage must be a fraction between 0 and 1, such as 0.9; got "
                f"{coverage!r}."
            )
        if coverage > self.n_rows / (self.n_rows + 1):
            return math.inf
        index = math.ceil(self.get_level(coverage) * _QUANTILE_COUNT)
        return float(self.quantiles[index])

    def get_level(self, coverage: float) -> float:
        """Return the fraction of scores to cover, with the finite-sample correction."""
        return min(coverage * (1 + 1 / self.effective_size), 1)


def compute_quantiles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return weighted quantiles at equally spaced levels from 0 to 1."""
    levels = np.linspace(0, 1, _QUANTILE_COUNT + 1)
    return np.quantile(values, levels, method="inverted_cdf", weights=weights)
