"""Detect periodic components along single features.

The kernel fits high frequencies as noise. A periodogram of the whitened residuals
detects them, and each becomes an additional feature, cos(frequency * x + phase).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skdominance._gp.inputs import Array
from skdominance._gp.kriging import Posterior

# Frequency grid, in cycles per feature range. The additive basis covers lower
# frequencies, and a few hundred samples cannot distinguish higher ones from noise.
_CYCLES = np.arange(3.0, 25.0, 0.2)
_MAX_SAMPLES = 400  # the time is quadratic in the sample count
_MAX_COMPONENTS = 10  # bounds the time on inputs with many features
# Family-wise probability of a detection in pure noise (Bonferroni correction).
_SIGNIFICANCE_LEVEL = 0.001


@dataclass(frozen=True)
class PeriodicFeatures:
    """The features cos(X[:, columns] * frequencies + phases)."""

    columns: list[int]
    frequencies: Array
    phases: Array

    def append_features(self, X: Array) -> Array:
        periodic = np.cos(X[:, self.columns] * self.frequencies + self.phases)
        return np.hstack([X, periodic])


class _Sinusoid(NamedTuple):
    sum_of_squares: float
    cycles: float
    phase: float
    whitened: Array


def _fit_sinusoid(x: Array, cycles: Array, whitening: Array, y: Array) -> _Sinusoid:
    """Return the least-squares sinusoid in `x` that explains most of `y`.

    `cycles` is the frequency grid, `whitening` is L^-1, and `y` is already whitened.
    """
    angles = np.outer(x, 2 * np.pi * cycles / np.ptp(x))
    C = whitening @ np.cos(angles)
    S = whitening @ np.sin(angles)
    cc = (C * C).sum(axis=0)
    ss = (S * S).sum(axis=0)
    cs = (C * S).sum(axis=0)
    cy = y @ C
    sy = y @ S
    determinant = cc * ss - cs**2 + 1e-9 * (cc + ss) ** 2
    a = (ss * cy - cs * sy) / determinant
    b = (cc * sy - cs * cy) / determinant
    k = (a * cy + b * sy).argmax()
    sinusoid = a[k] * C[:, k] + b[k] * S[:, k]
    return _Sinusoid(float(sinusoid @ y), cycles[k], np.arctan2(-b[k], a[k]), sinusoid)


def detect_periodic_features(X: Array, posterior: Posterior) -> PeriodicFeatures | None:
    """Return the significant periodic components of the residuals, or None.

    Forward selection adds at most one sinusoid per column of `X`. Two backfitting
    passes then refine each frequency on a finer grid.
    """
    # The leading block of the inverse Cholesky factor whitens the leading rows.
    X = X[:_MAX_SAMPLES]
    whitening = posterior.inverse_cholesky[:_MAX_SAMPLES, :_MAX_SAMPLES]
    y = whitening @ (posterior.y[:_MAX_SAMPLES] - posterior.mean)
    # Below the Nyquist count of distinct values, a sinusoid aliases the main effect.
    columns = [j for j, x in enumerate(X.T) if len(np.unique(x)) > 2 * _CYCLES[-1]]
    peaks = {j: _fit_sinusoid(X[:, j], _CYCLES, whitening, y) for j in columns}
    selected: dict[int, _Sinusoid] = {}
    for j in sorted(peaks, key=lambda j: -peaks[j].sum_of_squares)[:_MAX_COMPONENTS]:
        sinusoid = (
            _fit_sinusoid(X[:, j], _CYCLES, whitening, y) if selected else peaks[j]
        )
        p_value = max(1 - sinusoid.sum_of_squares / (y @ y), 0.0) ** (len(y) / 2)
        if p_value * len(columns) * len(_CYCLES) < _SIGNIFICANCE_LEVEL:
            selected[j] = sinusoid
            y = y - sinusoid.whitened
    if not selected:
        return None
    for j in [*selected] * 2:
        y = y + selected[j].whitened
        fine_grid = selected[j].cycles + np.linspace(-0.2, 0.2, 41)
        selected[j] = _fit_sinusoid(X[:, j], fine_grid, whitening, y)
        y = y - selected[j].whitened
    cycles, phases = np.transpose([(s.cycles, s.phase) for s in selected.values()])
    return PeriodicFeatures(
        [*selected], 2 * np.pi * cycles / np.ptp(X[:, [*selected]], axis=0), phases
    )
