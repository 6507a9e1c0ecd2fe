"""Compiled inner loops of the metric kernels. Importing this module loads numba."""

import math

import numpy as np
from numpy import float32
from scipy.spatial.distance import cdist

from skdominance._numerics.jit import IS_COMPILED, jit_cached

_LOG_2 = math.log(2)
# Taylor coefficients of exp, highest power first. Error 2e-7 for |x| <= log(2) / 2.
_EXP_COEFFICIENTS = tuple(float32(1 / math.factorial(k)) for k in range(6, -1, -1))


@jit_cached
def apply_exponential(values: np.ndarray, slope: float32, maximum: float32) -> None:
    """Replace each x, clipped to `maximum`, by ``(1 + slope * x) * exp(-x)``.

    This dominates the cost of a float32 kernel, and NumPy would need three to six
    passes. The SMO solver's base-2 exponential is not accurate enough here: rounding
    its argument loses a digit for large x.
    """
    for i in range(len(values)):
        x = min(values[i], maximum)
        # Range reduction: exp(-x) = 2 ** -exponent * exp(remainder).
        exponent = np.int32(x * float32(1 / _LOG_2) + float32(0.5))
        remainder = float32(exponent) * float32(_LOG_2) - x
        series = float32(0)
        for coefficient in _EXP_COEFFICIENTS:
            series = series * remainder + coefficient
        power_of_two = np.int32((127 - exponent) << 23).view(float32)  # IEEE 754 bits
        values[i] = (float32(1) + slope * x) * series * power_of_two


@jit_cached
def fill_manhattan_distances(X: np.ndarray, Z_T: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the distances from `X` to the last ``out.shape[1]`` points.

    `Z_T` has shape (n_features, n_points). The loop is unrolled over two samples (a, b)
    and four features, so that it is bound by arithmetic and not by memory access.
    """
    n_features = len(Z_T)
    start = Z_T.shape[1] - out.shape[1]
    out[:] = 0
    for i in range(0, len(X), 2):
        j = min(i + 1, len(X) - 1)
        out_a = out[i]
        out_b = out[j] if j > i else out_a.copy()  # a scratch row
        for k in range(0, n_features - 3, 4):
            a0 = X[i, k]
            a1 = X[i, k + 1]
            a2 = X[i, k + 2]
            a3 = X[i, k + 3]
            b0 = X[j, k]
            b1 = X[j, k + 1]
            b2 = X[j, k + 2]
            b3 = X[j, k + 3]
            feature0 = Z_T[k, start:]
            feature1 = Z_T[k + 1, start:]
            feature2 = Z_T[k + 2, start:]
            feature3 = Z_T[k + 3, start:]
            for t in range(len(out_a)):
                z0 = feature0[t]
                z1 = feature1[t]
                z2 = feature2[t]
                z3 = feature3[t]
                out_a[t] += abs(z0 - a0) + abs(z1 - a1) + abs(z2 - a2) + abs(z3 - a3)
                out_b[t] += abs(z0 - b0) + abs(z1 - b1) + abs(z2 - b2) + abs(z3 - b3)
        for k in range(n_features - n_features % 4, n_features):
            a0 = X[i, k]
            b0 = X[j, k]
            feature0 = Z_T[k, start:]
            for t in range(len(out_a)):
                out_a[t] += abs(feature0[t] - a0)
                out_b[t] += abs(feature0[t] - b0)


@jit_cached
def sum_weighted_distances(X_T: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the sum of ``weights[i, j] * |X_T[k, i] - X_T[k, j]|`` for each feature k.

    `weights` is strictly upper triangular, of shape (n_samples, n_samples).
    """
    totals = np.zeros(len(X_T))
    for i in range(len(weights)):
        start = i - i % 32  # aligned for SIMD; the additional weights are zero
        row_weights = weights[i, start:]
        for k in range(len(X_T)):
            value = X_T[k, i]
            others = X_T[k, start:]
            total = float32(0)
            for t in range(len(row_weights)):
                total += row_weights[t] * abs(others[t] - value)
            totals[k] += total
    return totals


if not IS_COMPILED:  # the loops above are too slow for the interpreter

    def fill_manhattan_distances(
        X: np.ndarray, Z_T: np.ndarray, out: np.ndarray
    ) -> None:
        out[:] = cdist(X, Z_T[:, -out.shape[1] :].T, "cityblock")

    def sum_weighted_distances(X_T: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.array([np.vdot(weights, abs(x - x[:, None])) for x in X_T])
