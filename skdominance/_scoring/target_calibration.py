"""Map a regressor's predictions to the statistic that a scorer rewards."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import minimize_scalar

# Precision of the searched quantile level. Reaching it takes about ten scorer calls.
_LEVEL_TOLERANCE = 0.005


@dataclass(frozen=True)
class TargetCalibration:
    """The map ``clip(scale * prediction + offset, minimum, maximum)``."""

    scale: float = 1.0
    offset: float = 0.0
    minimum: float = -math.inf
    maximum: float = math.inf

    def __call__(self, predictions: np.ndarray) -> np.ndarray:
        return np.clip(
            self.scale * predictions + self.offset, self.minimum, self.maximum
        )


def fit_target_calibration(
    bounds: TargetCalibration,
    predictions: np.ndarray,
    y_true: np.ndarray,
    score: Callable[[np.ndarray], float],
) -> TargetCalibration:
    """Return `bounds` with the offset or the scale that maximises `score`.

    The offset is a quantile of the residuals. For a positive target the scale is a
    quantile of their ratios, which suits errors that grow with the prediction.
    """
    samples = {"offset": y_true - predictions}
    if y_true.min() > 0 and (is_positive := predictions > 0).any():
        samples["scale"] = y_true[is_positive] / predictions[is_positive]

    def compute_loss(calibration: TargetCalibration) -> float:
        return -np.nan_to_num(score(calibration(predictions)), nan=-np.inf)

    def make_calibration(name: str, level: float) -> TargetCalibration:
        return replace(bounds, **{name: float(np.quantile(samples[name], level))})

    candidates = [bounds]
    for name in samples:
        make = partial(make_calibration, name)
        optimum = minimize_scalar(
            lambda level, make=make: compute_loss(make(level)),
            bounds=(0, 1),
            options={"xatol": _LEVEL_TOLERANCE},
        )
        candidates.append(make(optimum.x))
    return min(candidates, key=compute_loss)
