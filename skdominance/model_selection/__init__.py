"""Surrogate-assisted model selection by bias and variance."""

from skdominance.calibration import CalibratedModel
from skdominance.model_selection._inspection._shapley import Explanation
from skdominance.model_selection._learners._full_model import FullModelSpace
from skdominance.model_selection._learners._paper import PaperSpace
from skdominance.model_selection._learners._svm import SVMSpace
from skdominance.model_selection._result import SearchResult as SearchResult
from skdominance.model_selection._search import SAMOMSSearchCV

__all__ = [
    "CalibratedModel",
    "Explanation",
    "FullModelSpace",
    "PaperSpace",
    "SAMOMSSearchCV",
    "SVMSpace",
]
