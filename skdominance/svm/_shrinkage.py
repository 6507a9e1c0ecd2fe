"""A squared-hinge SVM with a product kernel, solved by LIBSVM."""

from collections.abc import Hashable
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.svm import SVC
from sklearn.utils import check_scalar, compute_sample_weight, gen_batches
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from skdominance._numerics.kernels import HingeKernel, compute_scale_gamma
from skdominance._numerics.one_vs_one import (
    compute_class_scores,
    compute_pair_decisions,
    predict_by_vote,
)
from skdominance._scoring.calibration import expand_class_columns
from skdominance._validation import check_real, check_weights

MAX_HINGE_ROWS = 20_000  # the float64 Gram matrix then takes 3.2 GB
UNBOUNDED_C = 1e30  # removes the upper bound on the dual variables
_BATCH_SIZE = 2**20  # kernel values per prediction batch; bounds the memory


class ShrinkageSVC(ClassifierMixin, BaseEstimator):
    """Support vector classifier with the four parameters of the CLOP toolbox.

    The kernel is ``(coef0 + x.z) ** degree * exp(-gamma * |x - z| ** 2)``. Instead
    of a bound on the dual variables, `shrinkage` is added to the kernel's diagonal,
    which gives the squared hinge loss with ``C = 1 / (2 * shrinkage)``. Multiclass
    problems are solved one-vs-one, as in :class:`~sklearn.svm.SVC`.

    `fit` stores the full kernel matrix, and raises `ValueError` above 20,000 samples.

    Parameters
    ----------
    coef0 : float, default=1.0
        Constant of the polynomial factor.
    degree : int, default=0
        Degree of the polynomial factor; 0 leaves a pure RBF kernel.
    gamma : float or "scale", default="scale"
        Inverse squared width of the RBF factor; 0 leaves a pure polynomial kernel.
        "scale" is ``1 / (n_features * X.var())``.
    shrinkage : float, default=0.5
        Regularisation strength. For each sample, it is divided by the sample's weight.
    class_weight : dict, "balanced" or None, default=None
        Weight of each class.
    tol : float, default=1e-3
        Tolerance of the solver.
    max_iter : int, default=1_000_000
        Maximum number of solver iterations per pair of classes; -1 for no limit.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    support_vectors_ : ndarray of shape (n_support, n_features)
        The training samples with non-zero dual coefficients.
    n_iter_ : ndarray of shape (n_classes * (n_classes - 1) // 2,)
        Solver iterations for each pair of classes.
    n_features_in_ : int
        Number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had string column names.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skdominance.svm import ShrinkageSVC
    >>> X, y = load_iris(return_X_y=True)
    >>> ShrinkageSVC(gamma=0.5, shrinkage=0.1).fit(X, y).score(X, y) > 0.95
    True
    """

    def __init__(
        self,
        *,
        coef0: float = 1.0,
        degree: int = 0,
        gamma: float | str = "scale",
        shrinkage: float = 0.5,
        class_weight: dict[Hashable, float] | str | None = None,
        tol: float = 1e-3,
        max_iter: int = 1_000_000,
    ) -> None:
        self.coef0 = coef0
        self.degree = degree
        self.gamma = gamma
        self.shrinkage = shrinkage
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training samples.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weight of each sample's loss.

        Returns
        -------
        self : object
            The fitted classifier.
        """
        self._check_parameters()
        X_train, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        if len(X_train) > MAX_HINGE_ROWS:
            raise ValueError(
                "ShrinkageSVC stores the full kernel matrix and takes at most "
                f"{MAX_HINGE_ROWS:,} rows, got {len(X_train):,}. Use "
                "sklearn.svm.SVC instead."
            )
        self.classes_, codes = np.unique(labels, return_inverse=True)
        weights = compute_sample_weight(self.class_weight, labels)
        if sample_weight is not None:
            weights *= check_weights(sample_weight, len(X_train))
        gamma = (
            compute_scale_gamma(X_train.shape[1], X_train.var())
            if isinstance(self.gamma, str)
            else self.gamma
        )
        self._kernel = HingeKernel(self.coef0, 1.0, self.degree, gamma)
        has_weight = weights > 0
        self._solve_dual(X_train[has_weight], codes[has_weight], weights[has_weight])
        return self

    def _check_parameters(self) -> None:
        check_real(self.coef0, "coef0", min_val=0)
        check_scalar(self.degree, "degree", Integral, min_val=0)
        if self.gamma != "scale":
            check_real(self.gamma, "gamma", min_val=0)
        check_real(self.shrinkage, "shrinkage", min_val=0, include_boundaries="neither")

    def _solve_dual(
        self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray
    ) -> None:
        gram = self._kernel.compute_matrix(X, X)
        gram[np.diag_indices_from(gram)] += self.shrinkage / weights
        solver = SVC(
            kernel="precomputed", C=UNBOUNDED_C, tol=self.tol, max_iter=self.max_iter
        ).fit(gram, codes)
        self.n_iter_ = solver.n_iter_
        self.support_vectors_ = X[solver.support_]
        self._fitted_classes = solver.classes_
        self._support_labels = np.searchsorted(solver.classes_, codes[solver.support_])
        # SVC reverses LIBSVM's signs when there are two classes.
        sign = -1 if len(solver.classes_) == 2 else 1
        self._coef = sign * solver.dual_coef_
        self._bias = sign * solver.intercept_

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Compute the decision value of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Samples to score.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, positive values favour ``classes_[1]``.
        """
        decisions = self._compute_decisions(X)
        scores = compute_class_scores(decisions, len(self._fitted_classes))
        if len(self._fitted_classes) == len(self.classes_):
            return scores
        # Classes with zero total weight were not fitted, and get the lowest score.
        classes = np.arange(len(self.classes_))
        return expand_class_columns(scores, self._fitted_classes, classes)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict class labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Samples to classify.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The class with most votes.
        """
        class_indices = predict_by_vote(
            self._compute_decisions(X), len(self._fitted_classes)
        )
        return self.classes_[self._fitted_classes[class_indices]]

    def _compute_decisions(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        X_test = validate_data(self, X, dtype=np.float64, reset=False)
        batch_size = max(256, _BATCH_SIZE // len(self.support_vectors_))
        return np.hstack(
            [
                compute_pair_decisions(
                    self._kernel.compute_matrix(X_test[batch], self.support_vectors_).T,
                    self._support_labels,
                    self._coef,
                    self._bias,
                )
                for batch in gen_batches(len(X_test), batch_size)
            ]
        )
