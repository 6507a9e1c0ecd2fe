"""Learn Pareto dominance between solutions, and compare classifiers that do."""

from skdominance.dominance._classifier import DominanceClassifier
from skdominance.dominance._latent._classifier import LatentDominanceClassifier
from skdominance.dominance._pairs import (
    find_first_occurrences as find_first_occurrences,
)
from skdominance.dominance._pairs import make_pairs
from skdominance.dominance._scorer import make_dominance_scorer
from skdominance.dominance._split import PairKFold
from skdominance.dominance._study._baselines import make_paper_classifiers
from skdominance.dominance._study._compare import compare_classifiers

__all__ = [
    "DominanceClassifier",
    "LatentDominanceClassifier",
    "PairKFold",
    "compare_classifiers",
    "make_dominance_scorer",
    "make_pairs",
    "make_paper_classifiers",
]
