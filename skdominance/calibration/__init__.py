"""Probabilities from decision values, and labels from probabilities."""

from skdominance._scoring.calibration import Calibration
from skdominance.calibration._model import CalibratedModel

__all__ = ["CalibratedModel", "Calibration"]
