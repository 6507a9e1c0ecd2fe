"""Least-squares SVMs, and the four-parameter SVM of the SAMOMS paper."""

from skdominance.svm._least_squares_solver import MAX_EXACT_ROWS as MAX_EXACT_ROWS
from skdominance.svm._least_squares_svm import (
    MAX_ROWS_TIMES_CLASSES as MAX_ROWS_TIMES_CLASSES,
)
from skdominance.svm._least_squares_svm import LeastSquaresSVC, LeastSquaresSVR
from skdominance.svm._least_squares_svm import LeastSquaresSVM as LeastSquaresSVM
from skdominance.svm._shrinkage import MAX_HINGE_ROWS as MAX_HINGE_ROWS
from skdominance.svm._shrinkage import UNBOUNDED_C as UNBOUNDED_C
from skdominance.svm._shrinkage import ShrinkageSVC

__all__ = ["LeastSquaresSVC", "LeastSquaresSVR", "ShrinkageSVC"]
