"""Output warping: monotone transforms of a target, and selection among them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skdominance._gp.inputs import Array, Inputs
from skdominance._gp.kriging import (
    estimate_signal_variances,
    fit_theta,
    predict_leave_one_out,
)

# A warp is selected only if its leave-one-out error is below this fraction of the
# identity's.
_MAX_ERROR_RATIO = 0.8


def detect_penalty_values(
    y: Array, min_value: float, ratio: float
) -> NDArray[np.bool_]:
    """Return a mask of the values of `y` above a discontinuity, such as penalties.

    The discontinuity is the lowest interval between consecutive distinct values that
    starts at or above `min_value` and exceeds `ratio` times the range below it.
    """
    distinct = np.unique(y)
    lower_range = distinct[:-1] - distinct[0]
    is_jump = (
        (np.diff(distinct) / ratio > lower_range)
        & (lower_range > 0)
        & (distinct[:-1] >= min_value)
    )
    return y > distinct[:-1][is_jump].min(initial=np.inf)


def compute_robust_scale(y: Array) -> float:
    """Return the median minus the minimum of the distinct values of `y`."""
    distinct = np.unique(y)
    return float(distinct[len(distinct) // 2] - distinct[0])


@dataclass(frozen=True)
class Warp:
    """The transform (y - centre) / scale, followed by arcsinh `depth` times."""

    centre: Array | float = 0.0
    scale: Array | float = 1.0
    depth: int = 0

    def __call__(self, y: Array) -> Array:
        warped = (y - self.centre) / self.scale
        for _ in range(self.depth):
            warped = np.arcsinh(warped)
        return warped

    def compute_log_slope(self, y: Array) -> Array:
        """Return the log of the derivative of the transform at `y`."""
        warped = (y - self.centre) / self.scale
        log_slope = np.zeros(len(y))
        for _ in range(self.depth):
            log_slope -= np.log(np.hypot(1.0, warped))
            warped = np.arcsinh(warped)
        return log_slope - np.log(self.scale)

    def invert_values(self, warped: Array, training_targets: Array) -> Array:
        """Apply the inverse transform to `warped`.

        sinh amplifies extrapolation errors, so a nonlinear warp first clips to the
        range of the warped `training_targets`, extended downwards by min(range / 2, 1).
        """
        if self.depth:
            low = training_targets.min()
            high = training_targets.max()
            warped = warped.clip(low - min(0.5 * (high - low), 1.0), high)
        for _ in range(self.depth):
            warped = np.sinh(warped.clip(-300.0, 300.0))
        return self.centre + self.scale * warped


def list_candidate_warps(y: Array) -> list[Warp]:
    """List the candidate warps for `y`. Checkpoints store indices into this list.

    They are the identity, three log-like warps for a heavy upper tail, two for a heavy
    lower tail, and three symmetric ones for outliers.
    """
    distinct = np.unique(y)
    low, median, high = distinct[[0, len(distinct) // 2, -1]]
    lower_range = compute_robust_scale(y) or 1.0
    span = high - low or 1.0
    deviation = np.sort(np.abs(distinct - median))[len(distinct) // 2] or 1.0
    return [
        Warp(),
        *(Warp(low - k * lower_range, k * lower_range, 1) for k in (3.0, 1.0, 0.3)),
        *(Warp(high + k * span, k * span, 1) for k in (1.0, 0.3)),
        *(Warp(median, 3.0 * deviation, depth) for depth in (1, 2, 3)),
    ]


def list_tail_warps(y: Array) -> list[Warp]:
    """List two log-like warps that expand the lowest and the highest decile."""
    distinct = np.unique(y)
    decile_index = max(len(distinct) // 10, 1)
    low, high = distinct[[0, -1]]
    return [
        Warp(low, distinct[decile_index] - low, 1),
        Warp(high, high - distinct[~decile_index], 1),
    ]


def select_warp_by_loo(
    inputs: Inputs, y: Array, warps: list[Warp], theta: Array
) -> int:
    """Return the index of the warp with the lowest mean absolute leave-one-out error.

    The error is in the units of `y`, over the lower 75 % of its distinct values.
    `warps[0]` must be the identity.
    """
    warped = np.array([warp(y) for warp in warps])
    is_lower = y <= np.quantile(np.unique(y), 0.75, method="lower")
    loo_predictions = predict_leave_one_out(inputs, warped, theta)
    errors = [
        np.abs(warp.invert_values(predicted, targets) - y)[is_lower].mean()
        for warp, predicted, targets in zip(warps, loo_predictions, warped, strict=True)
    ]
    errors[0] *= _MAX_ERROR_RATIO
    return int(np.argmin(errors))


def select_warp_by_likelihood(
    inputs: Inputs, y: Array, warps: list[Warp], theta: Array
) -> int:
    """Return the index of the warp that maximises the marginal likelihood of `y`."""
    variances = estimate_signal_variances(
        inputs, np.array([warp(y) for warp in warps]), theta
    )
    slopes = [warp.compute_log_slope(y).mean() for warp in warps]
    return int(np.argmin(0.5 * np.log(variances) - slopes))


def fit_warped(
    inputs: Inputs,
    y: Array,
    warps: list[Warp],
    starts: list[Array],
    max_iter: int,
    select_warp: Callable[[Inputs, Array, list[Warp], Array], int] = select_warp_by_loo,
) -> tuple[Array, int]:
    """Fit theta to the warped `y`; return it and the best warp index under it."""
    if len(warps) == 1:
        return fit_theta(inputs, warps[0](y), starts, max_iter)[0], 0
    warp = warps[select_warp(inputs, y, warps, starts[0])]
    theta = fit_theta(inputs, warp(y), starts, max_iter)[0]
    return theta, select_warp(inputs, y, warps, theta)
