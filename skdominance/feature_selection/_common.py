"""Input validation and a bounded ratio, for the feature scores."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array

from skdominance._numerics.target import TargetType, read_target
from skdominance._tabular.containers import MAX_ELEMENTS
from skdominance._validation import select_weighted_rows

_MAX_RATIO = 1e6  # keeps the score of a noise-free feature finite


def check_scoring_input(
    X: ArrayLike, y: ArrayLike, target_type: TargetType, sample_weight: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, bool, np.ndarray]:
    """Return `(X, target, is_continuous, weights)` for the rows of positive weight.

    `X` is dense float64, and `target` holds class indices or real values.
    """
    # Fast path for the search's folds, where check_array costs more than the score.
    matrix = (
        X
        if _is_finite_float_matrix(X)
        else check_array(X, accept_sparse="csr", dtype=np.float64)
    )
    n_rows, n_columns = np.shape(matrix)
    target, is_continuous = read_target(y, n_rows, target_type)
    matrix, target, weights = select_weighted_rows(matrix, target, sample_weight)
    if weights is None:
        weights = np.ones(n_rows)
    elif not is_continuous:
        target = np.unique(target, return_inverse=True)[1]
    if not (is_continuous or target.any()):
        raise ValueError("y has only 1 class. Feature scores need at least 2.")
    if isinstance(matrix, np.ndarray):
        return matrix, target, is_continuous, weights
    if n_rows * n_columns > MAX_ELEMENTS:
        raise ValueError(
            f"This score needs a dense X of at most {MAX_ELEMENTS:,} "
            f"elements, got shape {n_rows, n_columns}. Drop columns first, for example "
            "with SelectKBest(chi2)."
        )
    return sparse.csr_array(matrix).toarray(), target, is_continuous, weights


def _is_finite_float_matrix(X: ArrayLike) -> bool:
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype == np.float64
        and X.size > 0
        and bool(np.isfinite(X).all())
    )


def compute_midranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weight below each of the 1-D `values`, plus half that of its ties."""
    indices = np.unique(values, return_inverse=True)[1]
    totals = np.bincount(indices, weights)
    return (totals.cumsum() - totals / 2)[indices]


def compute_bounded_ratio(signal: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return ``min(signal / noise, _MAX_RATIO)`` elementwise, with 0 for 0 / 0."""
    denominator = np.maximum(noise, signal / _MAX_RATIO)
    return np.divide(
        signal, denominator, out=np.zeros_like(signal), where=denominator > 0
    )
