"""Displays of searches, fronts and the dominance study; needs the ``plot`` extra."""

from skdominance.plotting._bias_variance import BiasVarianceDisplay
from skdominance.plotting._contributions import ContributionDisplay
from skdominance.plotting._dominance_study import (
    ClassifierTradeoffDisplay,
    GenerationCurveDisplay,
)
from skdominance.plotting._front import ParetoFrontDisplay
from skdominance.plotting._optimisation_model import ParityDisplay, SliceDisplay
from skdominance.plotting._optimisation_progress import OptimizationProgressDisplay
from skdominance.plotting._search_importances import FeatureImportanceDisplay
from skdominance.plotting._search_progress import SearchProgressDisplay

__all__ = [
    "BiasVarianceDisplay",
    "ClassifierTradeoffDisplay",
    "ContributionDisplay",
    "FeatureImportanceDisplay",
    "GenerationCurveDisplay",
    "OptimizationProgressDisplay",
    "ParetoFrontDisplay",
    "ParityDisplay",
    "SearchProgressDisplay",
    "SliceDisplay",
]
