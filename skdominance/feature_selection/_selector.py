"""Keep the best-scoring columns, and weight them by their scores."""

import math
from collections.abc import Callable
from inspect import signature
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_array, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from skdominance._indexing import MatrixLike
from skdominance._validation import check_real, select_weighted_rows
from skdominance.feature_selection._univariate import signal_to_noise

_MAX_MEAN_COPIES = 10  # copies per row in a weighted resample; bounds its memory


class ScoreSelector(SelectorMixin, BaseEstimator):
    """Select columns by a score, and optionally weight them by it.

    The best column is always kept, regardless of the limits.

    Parameters
    ----------
    score_func : callable, default=signal_to_noise
        ``score_func(X, y)`` returns a score for each column, or scores and p-values
        as :func:`~sklearn.feature_selection.f_classif` does. Higher is better.
    score_params : dict, default=None
        Keyword arguments of `score_func`. ``{"target_type": "continuous"}`` tells
        this package's scores that integers in `y` are not classes.
    max_features : int or float, default=1.0
        Maximum number of columns to keep: a count, or a fraction that is rounded up.
    min_score : float, default=None
        Minimum score of a kept column.
    min_share : float, default=0.0
        Minimum score of a kept column, as a fraction of the best score.
    power : float, default=0.0
        Each kept column is multiplied by ``(score / best score) ** power``, with
        negative scores counted as zero. 0 leaves the columns as they are.

    Attributes
    ----------
    scores_ : ndarray of shape (n_features_in_,)
        The score of each column.
    weights_ : ndarray of shape (n_kept,)
        The factor of each kept column.
    n_features_in_ : int
        Number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had string column names.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skdominance.feature_selection import ScoreSelector
    >>> X, y = load_iris(return_X_y=True)
    >>> selector = ScoreSelector(max_features=2, power=1.0).fit(X, y)
    >>> selector.get_support(indices=True), selector.weights_.round(2)
    (array([2, 3]), array([1.  , 0.78]))
    """

    def __init__(
        self,
        score_func: Callable[..., ArrayLike] = signal_to_noise,
        *,
        score_params: dict[str, object] | None = None,
        max_features: float = 1.0,
        min_score: float | None = None,
        min_share: float = 0.0,
        power: float = 0.0,
    ) -> None:
        self.score_func = score_func
        self.score_params = score_params
        self.max_features = max_features
        self.min_score = min_score
        self.min_share = min_share
        self.power = power

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Score the columns and choose among them.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Passed to `score_func` if that accepts it. Otherwise `score_func` gets the
            rows repeated in proportion to their weights.

        Returns
        -------
        self : object
            The fitted selector.
        """
        check_selector(self)
        X, y = validate_data(self, X, y, accept_sparse="csr")
        self.scores_ = score_columns(self, *select_weighted_rows(X, y, sample_weight))
        self._kept, self.weights_ = choose_columns(self, Ranking(self.scores_))
        return self

    def transform(self, X: ArrayLike) -> np.ndarray | sparse.csr_array:
        """Reduce `X` to the kept columns, weighted.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to transform.

        Returns
        -------
        X_new : {ndarray, sparse matrix} of shape (n_samples, n_kept)
            The kept columns.
        """
        check_is_fitted(self)
        X_checked = validate_data(
            self, X, accept_sparse="csr", dtype=np.float64, reset=False
        )
        kept = X_checked[:, self._kept]
        if sparse.issparse(kept):
            return kept.multiply(self.weights_).tocsr()
        return kept * self.weights_

    def inverse_transform(self, X: ArrayLike) -> np.ndarray | sparse.csr_array:
        """Undo the weighting, and put zeros in the dropped columns.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_kept)
            Transformed rows.

        Returns
        -------
        X_original : {ndarray, sparse matrix} of shape (n_samples, n_features)
            Rows of the original width.
        """
        check_is_fitted(self)
        factors = 1 / np.where(self.weights_ > 0, self.weights_, np.inf)
        inverse = sparse.csr_array(
            (factors, (np.arange(len(factors)), self._kept)),
            shape=(len(factors), self.n_features_in_),
        )
        return check_array(X, accept_sparse="csr") @ inverse

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self._kept)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = True
        return tags


class Ranking:
    """Feature scores with their sort order, cached for reuse by many selectors."""

    def __init__(self, scores: np.ndarray) -> None:
        self.scores = np.nan_to_num(scores, nan=-np.inf)
        positive = np.maximum(self.scores, 0)
        best = positive.max()
        self.relative_scores = positive / best if best > 0 else np.ones(len(scores))
        # In single precision, scores that differ only by rounding noise tie.
        with np.errstate(over="ignore"):
            self.order = np.argsort(-self.scores.astype(np.float32), kind="stable")


def check_selector(selector: ScoreSelector) -> None:
    """Raise if a selector's parameters are out of range."""
    if isinstance(selector.max_features, Integral):
        check_scalar(selector.max_features, "max_features", Integral, min_val=1)
    else:
        check_real(selector.max_features, "max_features", min_val=0, max_val=1)
    check_real(selector.min_share, "min_share", min_val=0, max_val=1)
    if selector.min_score is not None:
        check_real(selector.min_score, "min_score")
    check_real(selector.power, "power", min_val=0)


def score_columns(
    selector: ScoreSelector, X: MatrixLike, y: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    """Return ``selector.score_func(X, y)`` as floats, without any p-values."""
    params = dict(selector.score_params or {})
    if weights is not None:
        if "sample_weight" in signature(selector.score_func).parameters:
            params["sample_weight"] = weights
        else:
            # Systematic resampling, which is exact for integer weights.
            cumulative = weights.cumsum() * min(1, _MAX_MEAN_COPIES / weights.mean())
            rows = cumulative.searchsorted(np.arange(0.5, cumulative[-1]))
            X = X[rows]
            y = y[rows]
    scores = selector.score_func(X, y, **params)
    return np.asarray(scores[0] if isinstance(scores, tuple) else scores, dtype=float)


def choose_columns(
    selector: ScoreSelector, ranking: Ranking
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ascending indices of the columns to keep, and their weights."""
    n_kept = selector.max_features
    if isinstance(n_kept, float | np.floating):
        n_kept = math.ceil(round(float(n_kept) * len(ranking.order), 9))
    if selector.min_score is not None:
        n_kept = min(n_kept, (ranking.scores >= selector.min_score).sum())
    if selector.min_share:
        n_kept = min(n_kept, (ranking.relative_scores >= selector.min_share).sum())
    kept = np.sort(ranking.order[: max(1, int(n_kept))])
    return kept, ranking.relative_scores[kept] ** selector.power
