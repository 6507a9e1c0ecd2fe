"""Comparison of reported numbers with the exact values that were proposed."""

import math

import numpy as np
from numpy.typing import NDArray

# Largest decimal step of a reported value, as a fraction of the variable's range.
_MAX_ROUNDING = 0.01
#: A value with more decimals than this counts as not rounded.
MAX_DECIMALS = 8


def estimate_rounding_errors(
    x: NDArray[np.float64], ranges: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return just under half the last decimal place that any value of `x` has."""
    decimals = range(MAX_DECIMALS + 1)
    units = (10.0**-k for k in decimals if np.allclose(x, x.round(k), 1e-12, 0))
    return np.minimum(next(units, 0.0), _MAX_ROUNDING * ranges) / 2.001


def is_rounded(reported: float, exact: float) -> bool:
    """Return whether `reported` is `exact` in float32, or rounded to a decimal step.

    The steps are 1, 2.5 and 5 times a power of ten.
    """
    error = abs(reported - exact)
    if error <= 1e-7 * abs(exact) or not 1e-300 < error < math.inf:
        return error <= max(1e-7 * abs(exact), 1e-300)
    unit = 10.0 ** math.floor(math.log10(2 * error))
    # Test only the finest steps that can cause `error`: coarser ones are multiples.
    steps = (unit * k for k in (1, 2.5, 5, 10, 25, 50) if unit * k >= 1.999 * error)
    return any(abs(math.remainder(reported / step, 1.0)) < 1e-6 for step in steps)
