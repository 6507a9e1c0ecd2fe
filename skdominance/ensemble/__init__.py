"""Weighted averages of models, used as the search's final model."""

from skdominance.ensemble._averaging import AveragingClassifier, AveragingRegressor

__all__ = ["AveragingClassifier", "AveragingRegressor"]
