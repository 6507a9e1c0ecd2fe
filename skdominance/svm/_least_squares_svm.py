"""The least-squares classifier and regressor."""

from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.utils import Tags, check_scalar, compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from skdominance._numerics.kernels import MetricKernel, get_kernel
from skdominance._numerics.moments import compute_column_moments
from skdominance._validation import check_real, check_weights
from skdominance.svm._least_squares_solver import solve_least_squares

#: Bounds the memory of the coefficients, of shape (n_classes, n_samples).
MAX_ROWS_TIMES_CLASSES = 100_000_000
# `log_target` shifts min(y) up to at least this fraction of mean(y) - min(y). It is
# also the lower bound of `positive` predictions if min(y) <= 0.
_MIN_TARGET_FRACTION = 0.05


class LeastSquaresSVM(BaseEstimator):
    """Base class. The search skips validation by calling the private methods."""

    kernel: str
    C: float
    gamma: float | str
    degree: int
    n_jobs: int | None
    #: Set by the search for its folds; see `Solution.predict`.
    _is_fast = False

    def _validate_fit_input(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        check_real(self.C, "C", min_val=0, include_boundaries="neither")
        check_scalar(self.degree, "degree", Integral, min_val=1)
        if self.gamma != "scale":
            check_real(self.gamma, "gamma", min_val=0, include_boundaries="neither")
        if sparse.issparse(X) and self.kernel != "linear":
            raise TypeError(
                f"Sparse input needs kernel='linear', got {self.kernel!r}. Change the "
                "kernel, or pass X.toarray()."
            )
        X_train, target = validate_data(
            self, X, y, dtype=np.float64, accept_sparse="csr"
        )
        if sample_weight is None:
            return X_train, target, np.ones(len(target))
        return X_train, target, check_weights(sample_weight, len(target))

    def _fit_outputs(self, X: np.ndarray, Y: np.ndarray, weights: np.ndarray) -> None:
        """Fit the targets `Y`, of shape (n_outputs, n_samples)."""
        kernel = get_kernel(self.kernel, self.degree)
        if self.kernel == "linear":
            ridge = Ridge(1 / self.C, solver="lsqr" if sparse.issparse(X) else "auto")
            ridge.fit(X, Y.T, weights)
            self._coef = ridge.coef_.reshape(len(Y), -1).T
            self._intercept = ridge.intercept_
            return
        if not weights.all():
            has_weight = weights > 0
            X = X[has_weight]
            Y = Y[:, has_weight]
            weights = weights[has_weight]
        gamma = self.gamma
        if isinstance(gamma, str):
            gamma = _compute_scale_gamma(kernel, X, weights)
        self._solution, self._X_train = solve_least_squares(
            kernel, gamma, X, Y, 1 / (self.C * weights), self.n_jobs
        )

    def _predict_outputs(self, X: np.ndarray) -> np.ndarray:
        if self.kernel == "linear":
            return X @ self._coef + self._intercept
        return self._solution.predict(self._X_train, X, is_fast=self._is_fast)

    def _validate_predict_input(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        formats = "csr" if self.kernel == "linear" else False
        return validate_data(
            self, X, dtype=np.float64, accept_sparse=formats, reset=False
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.kernel == "linear"
        return tags


def _compute_scale_gamma(
    kernel: MetricKernel, X: np.ndarray, weights: np.ndarray
) -> float:
    stds = np.sqrt(compute_column_moments(X, weights)[1])
    return kernel.to_gamma(1 / kernel.estimate_typical_distance(stds))


class LeastSquaresSVC(ClassifierMixin, LeastSquaresSVM):
    """Support vector classifier with a squared loss, solved in closed form.

    Each class is fitted as +1 against -1 for the rest, by kernel ridge regression with
    an intercept. One factorisation serves all classes, so hundreds cost little more
    than two. Unlike the hinge loss, the squared loss does not ignore a rare class.

    The solution is exact up to 4,500 rows, in single precision where rounding allows.
    Above that, the kernel is exact within partitions of neighbouring rows and
    approximate between them, so time and memory grow linearly.

    Parameters
    ----------
    kernel : str, default="rbf"
        With r the Euclidean distance and m the Manhattan distance between two rows:

        - "rbf": ``exp(-gamma * r**2)``, for smooth functions.
        - "matern": ``(1 + gamma * r) * exp(-gamma * r)``, the Matern 3/2 kernel.
        - "laplace_l2": ``exp(-gamma * r)``, for rough functions.
        - "laplace_l1": ``exp(-gamma * m)``, for axis-aligned discontinuities.
        - "linear": ``x.z``. Only this kernel takes sparse input.
        - "poly": ``(1 + gamma * x.z) ** degree``.
    C : float, default=1.0
        The weight of the loss; the ridge is ``1 / C``.
    gamma : float or "scale", default="scale"
        The kernel's inverse width. "scale" derives it from the features' standard
        deviations.
    degree : int, default=2
        The degree of the polynomial kernel.
    class_weight : dict, "balanced" or None, default=None
        The weight of each class. "balanced" accounts for `sample_weight`.
    n_jobs : int, default=None
        The number of joblib workers that solve the partitions, above 4,500 rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    n_features_in_ : int
        Number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had string column names.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skdominance.svm import LeastSquaresSVC
    >>> X, y = load_iris(return_X_y=True)
    >>> model = LeastSquaresSVC(kernel="matern").fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    def __init__(
        self,
        *,
        kernel: str = "rbf",
        C: float = 1.0,
        gamma: float | str = "scale",
        degree: int = 2,
        class_weight: dict[object, float] | str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.degree = degree
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training samples.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each sample's loss.

        Returns
        -------
        self : object
            The fitted classifier.
        """
        X, labels, weights = self._validate_fit_input(X, y, sample_weight)
        check_classification_targets(labels)
        return self._fit(X, labels, weights)

    def _fit(self, X: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Self:
        self.classes_, codes = np.unique(labels, return_inverse=True)
        n_classes = len(self.classes_)
        if n_classes < 2:
            raise ValueError("y has only one class. Pass samples of at least two.")
        if len(codes) * n_classes > MAX_ROWS_TIMES_CLASSES:
            raise ValueError(
                f"n_samples * n_classes = {len(codes):,} * {n_classes:,} is above the "
                f"limit of {MAX_ROWS_TIMES_CLASSES:,}. Use fewer samples or classes."
            )
        if self.class_weight is not None:
            with np.errstate(divide="ignore"):  # a class can have zero total weight
                class_weights = compute_class_weight(
                    self.class_weight,
                    classes=self.classes_,
                    y=labels,
                    sample_weight=weights,
                )
            weights = weights * np.nan_to_num(class_weights, posinf=0.0)[codes]
        positive_classes = np.arange(int(n_classes == 2), n_classes)[:, None]
        self._fit_outputs(X, np.where(codes == positive_classes, 1.0, -1.0), weights)
        return self

    def _predict_unchecked(self, X: np.ndarray) -> np.ndarray:
        values = self._predict_outputs(X)
        return values[:, 0] if len(self.classes_) == 2 else values

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Compute decision values: about +1 for a sample's class and -1 for the others.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples to score.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the score of ``classes_[1]``.
        """
        return self._predict_unchecked(self._validate_predict_input(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict class labels.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples to classify.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The class with the highest score.
        """
        values = self.decision_function(X)
        class_indices = values > 0 if values.ndim == 1 else values.argmax(axis=1)
        return self.classes_[class_indices.astype(np.intp)]


class LeastSquaresSVR(RegressorMixin, LeastSquaresSVM):
    """Support vector regressor with a squared loss, solved in closed form.

    This is kernel ridge regression with an intercept. As in :class:`LeastSquaresSVC`,
    time and memory grow linearly above 4,500 rows.

    Parameters
    ----------
    kernel : str, default="rbf"
        "rbf", "matern", "laplace_l2", "laplace_l1", "linear" or "poly", as defined
        for :class:`LeastSquaresSVC`.
    C : float, default=1.0
        The weight of the loss; the ridge is ``1 / C``. The target's unit does not
        matter.
    gamma : float or "scale", default="scale"
        The kernel's inverse width. "scale" derives it from the features' standard
        deviations.
    degree : int, default=2
        The degree of the polynomial kernel.
    log_target : bool, default=False
        Whether to fit the target's logarithm, which suits prices and counts. Targets
        near or below zero are shifted up first. Predictions are in the target's unit.
    positive : bool, default=False
        Whether predictions stay above zero, as a deviance or a logarithmic error needs.
        They are clipped at ``min(y)`` if that is positive, and otherwise at 5 % of
        ``mean(y) - min(y)``.
    n_jobs : int, default=None
        The number of joblib workers that solve the partitions, above 4,500 rows.

    Attributes
    ----------
    n_features_in_ : int
        Number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had string column names.

    Examples
    --------
    >>> import numpy as np
    >>> from skdominance.svm import LeastSquaresSVR
    >>> X = np.linspace(0, 6, 50)[:, None]
    >>> LeastSquaresSVR(C=1000).fit(X, np.sin(X[:, 0])).predict([[np.pi / 2]]).round(1)
    array([1.])
    """

    def __init__(
        self,
        *,
        kernel: str = "rbf",
        C: float = 1.0,
        gamma: float | str = "scale",
        degree: int = 2,
        log_target: bool = False,
        positive: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.degree = degree
        self.log_target = log_target
        self.positive = positive
        self.n_jobs = n_jobs

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training samples.
        y : array-like of shape (n_samples,)
            Targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each sample's loss.

        Returns
        -------
        self : object
            The fitted regressor.
        """
        X, target, weights = self._validate_fit_input(X, y, sample_weight)
        return self._fit(X, target.astype(np.float64), weights)

    def _fit(self, X: np.ndarray, target: np.ndarray, weights: np.ndarray) -> Self:
        minimum = target[weights > 0].min()
        mean_excess = np.average(target, weights=weights) - minimum
        margin = _MIN_TARGET_FRACTION * (mean_excess or 1.0)
        self._min_prediction = minimum if minimum > 0 else margin
        if self.log_target:
            self._shift = max(0.0, margin - minimum)
            target = np.log(np.maximum(target, minimum) + self._shift)
            # Extrapolation grows exponentially, so clip at e times the largest target.
            self._max_log_prediction = target[weights > 0].max() + 1
        self._fit_outputs(X, target[None], weights)
        return self

    def _predict_unchecked(self, X: np.ndarray) -> np.ndarray:
        values = self._predict_outputs(X)[:, 0]
        if self.log_target:
            values = np.exp(np.minimum(values, self._max_log_prediction)) - self._shift
        return np.maximum(values, self._min_prediction) if self.positive else values

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict targets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples to predict.

        Returns
        -------
        targets : ndarray of shape (n_samples,)
            The predictions.
        """
        return self._predict_unchecked(self._validate_predict_input(X))
