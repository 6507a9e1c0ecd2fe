"""Feature weighting and selection by automatic relevance determination (ARD)."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from skdominance._numerics.encoded_target import EncodedTarget
from skdominance._numerics.kernels import get_kernel
from skdominance._numerics.likelihood import maximize_marginal_likelihood
from skdominance._numerics.target import TargetType
from skdominance._validation import select_weighted_rows

# The lowest-weighted columns are dropped, up to this total fraction of the distance.
_MAX_DROPPED_FRACTION = 0.002


class RelevanceSelector(SelectorMixin, BaseEstimator):
    """Learn a kernel's weight for each column, and drop those with weights near zero.

    The weights maximise the marginal likelihood of a least-squares SVM, which is known
    as automatic relevance determination. Unlike a univariate score, this detects
    interactions, and divides a weight among redundant columns. It uses mini-batches of
    rows, so its cost is independent of the row count. Scale the columns first.

    Parameters
    ----------
    kernel : {"matern", "laplace_l1", "laplace_l2", "rbf"}, default="matern"
        A kernel of :class:`~skdominance.svm.LeastSquaresSVC`. Weights learnt for one
        Euclidean kernel suit the others too.
    target_type : {"auto", "classes", "continuous"}, default="auto"
        How to interpret `y`, as in :class:`~skdominance.preprocessing.TableEncoder`.

    Attributes
    ----------
    weights_ : ndarray of shape (n_features_in_,)
        The factor on each column, 0 if it is dropped. They are scaled to suit the
        kernel at ``gamma=1``.
    n_features_in_ : int
        Number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had string column names.

    Examples
    --------
    >>> import numpy as np
    >>> from skdominance.feature_selection import RelevanceSelector
    >>> X = np.random.default_rng(0).normal(size=(200, 6))
    >>> weights = RelevanceSelector().fit(X, X[:, 0] * X[:, 1] > 0).weights_
    >>> weights > weights.max() / 3
    array([ True,  True, False, False, False, False])
    """

    def __init__(
        self, *, kernel: str = "matern", target_type: TargetType = "auto"
    ) -> None:
        self.kernel = kernel
        self.target_type = target_type

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn the weights.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Class labels or numbers.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights. A row that is light within its class is treated as noisier.

        Returns
        -------
        self : object
            The fitted selector.
        """
        X, y = validate_data(self, X, y, dtype=np.float64)
        X_train, y_train, weights = select_weighted_rows(X, y, sample_weight)
        targets = EncodedTarget.from_target(y_train, self.target_type, weights)
        self._fit_supervised(X_train, targets)
        return self

    def _fit_supervised(self, X: np.ndarray, targets: EncodedTarget) -> None:
        kernel = get_kernel(self.kernel)
        if kernel.metric == "product":
            raise ValueError(
                f"kernel must be radial, such as 'matern', got {self.kernel!r}."
            )
        settings = maximize_marginal_likelihood(kernel, X, targets, use_ard=True)
        weights = settings.weights * kernel.to_input_scale(settings.gamma)
        # Each column's contribution to the L1 or squared L2 distance.
        contributions = (weights * X.std(axis=0)) ** (
            1 + (kernel.metric != "manhattan")
        )
        order = np.argsort(contributions, kind="stable")[:-1]
        weights[
            order[
                contributions[order].cumsum()
                <= _MAX_DROPPED_FRACTION * contributions.sum()
            ]
        ] = 0.0
        self.weights_ = weights

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Reduce `X` to the kept columns, weighted.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to transform.

        Returns
        -------
        X_new : ndarray of shape (n_samples, n_kept)
            The kept columns.
        """
        check_is_fitted(self)
        return self._transform_array(
            validate_data(self, X, dtype=np.float64, reset=False)
        )

    def _transform_array(self, X: np.ndarray) -> np.ndarray:
        kept = np.flatnonzero(self.weights_)
        return X.take(kept, axis=1) * self.weights_[kept]

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Undo the weighting, and put zeros in the dropped columns.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_kept)
            Transformed rows.

        Returns
        -------
        X_original : ndarray of shape (n_samples, n_features)
            Rows of the original width.
        """
        factors = self.weights_[self.get_support()]
        return super().inverse_transform(check_array(X) / factors)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.weights_ > 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
