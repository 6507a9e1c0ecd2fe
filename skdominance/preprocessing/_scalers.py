"""The base class of the scalers, and the linear scalers."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from skdominance._numerics.moments import compute_column_moments, compute_total_scale
from skdominance._validation import select_weighted_rows


class ArrayScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Base class that adds input validation to `_fit_array` and `_transform_array`.

    The search calls those two methods directly, on float64 arrays. Weights are positive
    and in units of rows, or None.
    """

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn the scaling.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : array-like, default=None
            Not used.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights. An integer weight counts as that many copies of the row.

        Returns
        -------
        self : object
            The fitted scaler.
        """
        X = validate_data(self, X, dtype=np.float64)
        X_train, _, weights = select_weighted_rows(X, None, sample_weight)
        self._fit_array(X_train, weights)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Scale rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to scale.

        Returns
        -------
        X_new : ndarray of shape (n_samples, n_features)
            The scaled rows.
        """
        check_is_fitted(self)
        return self._transform_array(
            validate_data(self, X, dtype=np.float64, reset=False)
        )

    def _fit_array(self, X: np.ndarray, weights: np.ndarray | None = None) -> None:
        """Set the fitted attributes, if there are any."""

    def _transform_array(self, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class RowNormalizer(ArrayScaler):
    """Scale each row to unit L2 norm, after centering it (CLOP's ``normalize``).

    Parameters
    ----------
    center : bool, default=True
        Whether to subtract each row's mean. Without that, this equals
        :class:`~sklearn.preprocessing.Normalizer`.

    Examples
    --------
    >>> from skdominance.preprocessing import RowNormalizer
    >>> RowNormalizer().fit_transform([[1, 1, 5, 5]])
    array([[-0.5, -0.5,  0.5,  0.5]])
    """

    def __init__(self, *, center: bool = True) -> None:
        self.center = center

    def _transform_array(self, X: np.ndarray) -> np.ndarray:
        if self.center:
            X = X - X[:, :1]  # a constant row becomes exactly zero
            X -= X.mean(axis=1, keepdims=True)
        norms = np.linalg.norm(X, axis=1, keepdims=True)
        return X / np.where(norms > 0, norms, 1.0)


class ShiftScaler(ArrayScaler):
    """Map the whole matrix to [0, 1] with one shift and scale (``shift_n_scale``).

    Parameters
    ----------
    log : bool, default=False
        Whether to take ``log(1 + x)`` afterwards. New values below the training
        minimum are then clipped to that minimum.

    Attributes
    ----------
    min_ : float
        The smallest training value.
    range_ : float
        The maximum minus the minimum, or 1 if they are equal.

    Examples
    --------
    >>> from skdominance.preprocessing import ShiftScaler
    >>> ShiftScaler().fit_transform([[2, 4], [6, 10]])
    array([[0.  , 0.25],
           [0.5 , 1.  ]])
    """

    def __init__(self, *, log: bool = False) -> None:
        self.log = log

    def _fit_array(self, X: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.min_ = float(X.min())
        self.range_ = float(np.ptp(X)) or 1.0

    def _transform_array(self, X: np.ndarray) -> np.ndarray:
        scaled = (X - self.min_) / self.range_
        return np.log1p(np.maximum(scaled, 0)) if self.log else scaled


class TotalVarianceScaler(ArrayScaler):
    """Centre the columns, and divide all by one number so their variances sum to 1.

    Relative scales are preserved. Before an SVM, this makes one range of `C` and
    `gamma` valid for any number of selected columns and any column weights.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features_in_,)
        The column means.
    scale_ : float
        The divisor.

    Examples
    --------
    >>> from skdominance.preprocessing import TotalVarianceScaler
    >>> TotalVarianceScaler().fit_transform([[0, 0], [6, 8]])
    array([[-0.6, -0.8],
           [ 0.6,  0.8]])
    """

    def _fit_array(self, X: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.mean_, variances = compute_column_moments(X, weights)
        self.scale_ = compute_total_scale(variances)

    def _transform_array(self, X: np.ndarray) -> np.ndarray:
        return (X - self.mean_) / self.scale_


class DenseColumnScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Centre the mostly non-zero columns of a CSR matrix, and scale them to [-1, 1].

    Scalers of sparse input cannot subtract an offset, so they leave a column such as a
    year almost constant. Subtracting the median at most doubles the stored elements.
    NaN is preserved.
    """

    def fit(self, X: sparse.csr_array, y: ArrayLike | None = None) -> Self:
        n_rows, n_columns = X.shape
        counts = np.bincount(X.indices, np.isfinite(X.data), n_columns)
        is_dense = counts > n_rows / 2
        dense = X[:, is_dense].toarray()
        self.center_ = np.zeros(n_columns)
        self.center_[is_dense] = np.nanmedian(dense, axis=0)
        self.scale_ = np.zeros(n_columns)
        self.scale_[is_dense] = np.nanmax(abs(dense - self.center_[is_dense]), axis=0)
        self.scale_[self.scale_ == 0] = 1.0
        self.n_features_in_ = n_columns
        return self

    def transform(self, X: sparse.csr_array) -> sparse.csr_array:
        centers = sparse.kron(np.ones((X.shape[0], 1)), self.center_, "csr")
        return (X - centers) @ sparse.diags_array(1 / self.scale_)
