"""Univariate feature scores."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.stats import rankdata
from sklearn.utils import check_array

from skdominance._numerics.target import TargetType
from skdominance.feature_selection._common import (
    check_scoring_input,
    compute_bounded_ratio,
    compute_midranks,
)


def signal_to_noise(
    X: ArrayLike,
    y: ArrayLike,
    *,
    target_type: TargetType = "auto",
    sample_weight: ArrayLike | None = None,
) -> np.ndarray:
    """Score columns by the difference of class means, in standard deviations.

    The score is ``|mean_a - mean_b| / ((sd_a + sd_b) / 2)``, at most 1e6. With many
    classes it is the largest over each class against the rest. For a continuous target
    it is ``2 |r| / sqrt(1 - r ** 2)``, the same measure in terms of Pearson's r.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,)
        Class labels, or a continuous target.
    target_type : {"auto", "classes", "continuous"}, default="auto"
        How to interpret `y`, as in :class:`~skdominance.preprocessing.TableEncoder`.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights. An integer weight counts as that many copies of the row.

    Returns
    -------
    scores : ndarray of shape (n_features,)
        Higher is better; a constant column scores 0.

    Examples
    --------
    >>> from skdominance.feature_selection import signal_to_noise
    >>> signal_to_noise([[0, 5], [2, 7], [4, 5], [6, 7]], ["a", "a", "b", "b"])
    array([4., 0.])
    """
    X, target, is_continuous, weights = check_scoring_input(
        X, y, target_type, sample_weight
    )
    if is_continuous:
        r = np.abs(_compute_correlations(X, target, weights))
        return compute_bounded_ratio(2 * r, np.sqrt(np.maximum(1 - r**2, 0)))
    X = _center_columns(X, weights)
    n = weights.sum()
    class_counts = np.bincount(target, weights)[:, None]
    means = _sum_by_class(X, target, weights) / class_counts
    within_scatter = _sum_by_class((X - means[target]) ** 2, target, weights)
    # One-vs-rest moments are derived from the totals, without a pass per class.
    mean_differences = means * n / (n - class_counts)
    scatter = within_scatter + class_counts * means**2
    rest_variances = (scatter.sum(axis=0) - scatter) / (n - class_counts) - (
        means - mean_differences
    ) ** 2
    mean_stds = (
        np.sqrt(within_scatter / class_counts) + np.sqrt(np.maximum(rest_variances, 0))
    ) / 2
    return compute_bounded_ratio(np.abs(mean_differences), mean_stds).max(axis=0)


def rank_sum(
    X: ArrayLike,
    y: ArrayLike,
    *,
    target_type: TargetType = "auto",
    sample_weight: ArrayLike | None = None,
) -> np.ndarray:
    """Score columns by ``|z|`` of the rank-sum test, which ranks as ``|AUC - 1/2|``.

    With many classes the score is the largest over each class against the rest. For a
    continuous target it is ``|z|`` of Spearman's test, ``|rho| * sqrt(n - 1)``.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,)
        Class labels, or a continuous target.
    target_type : {"auto", "classes", "continuous"}, default="auto"
        How to interpret `y`, as in :class:`~skdominance.preprocessing.TableEncoder`.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights. An integer weight counts as that many copies of the row.

    Returns
    -------
    scores : ndarray of shape (n_features,)
        Higher is better; a constant column scores 0.

    Examples
    --------
    >>> from skdominance.feature_selection import rank_sum
    >>> rank_sum([[0, 5], [2, 7], [4, 5], [6, 7]], ["a", "a", "b", "b"]).round(2)
    array([1.55, 0.  ])
    """
    X, target, is_continuous, weights = check_scoring_input(
        X, y, target_type, sample_weight
    )
    if sample_weight is None:  # vectorised over the columns
        ranks = rankdata(X, axis=0) - 0.5
    else:
        ranks = np.apply_along_axis(compute_midranks, 0, X, weights)
    n = weights.sum()
    if is_continuous:
        rho = _compute_correlations(ranks, compute_midranks(target, weights), weights)
        return np.abs(rho) * np.sqrt(n - 1)
    class_counts = np.bincount(target, weights)[:, None]
    centered_rank_sums = _sum_by_class(ranks, target, weights) - class_counts * n / 2
    return np.max(
        np.abs(centered_rank_sums)
        / np.sqrt(class_counts * (n - class_counts) / 12 * (n + 1)),
        axis=0,
    )


def nonzero_count(X: ArrayLike, y: ArrayLike | None = None) -> np.ndarray:
    """Score columns by their number of non-zero entries (CLOP's ``Zfilter``).

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,), default=None
        Not used.

    Returns
    -------
    scores : ndarray of shape (n_features,)
        The counts.

    Examples
    --------
    >>> from skdominance.feature_selection import nonzero_count
    >>> nonzero_count([[0, 5], [2, 7], [0, 5]])
    array([1., 3.])
    """
    is_nonzero = check_array(X, accept_sparse="csr") != 0
    return np.asarray(is_nonzero.sum(axis=0), dtype=np.float64).ravel()


def _center_columns(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    X = X - X[0]  # constant columns become exactly zero
    return X - weights @ X / weights.sum()


def _compute_correlations(
    X: np.ndarray, target: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return Pearson's r of each column with `target`; 0 for a constant column."""
    X = _center_columns(X, weights)
    target = _center_columns(target, weights)
    norms = np.sqrt(weights @ X**2) * np.sqrt(weights @ target**2)
    return (weights * target) @ X / np.where(norms > 0, norms, 1.0)


def _sum_by_class(X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return weighted column sums per class index, of shape (n_classes, n_features)."""
    return sparse.csc_array((weights, codes, np.arange(len(codes) + 1))) @ X
