"""Give any scikit-learn estimator the interface of an ensemble member."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from threadpoolctl import ThreadpoolController

from skdominance._indexing import MatrixLike
from skdominance._scoring.calibration import DEFAULT_SOFTNESS
from skdominance._validation import make_fit_params

# An estimator that needs dense rows gets the most frequent columns of a sparse matrix:
# at most this many, and at most this many elements.
_MAX_DENSE_COLUMNS = 300
_MAX_DENSE_ELEMENTS = 50_000_000


@cache
def _get_openmp_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


class MemberAdapter(BaseEstimator):
    """Run `estimator` on one thread, with decision values on the scale of an SVM's.

    A classifier's decision values are ``2 * probability - 1``. With `log_target`, a
    regressor is fitted to ``log(y + target_shift)``.
    """

    #: The `softness` of the calibration of its decision values.
    softness = DEFAULT_SOFTNESS

    def __init__(
        self,
        estimator: BaseEstimator,
        *,
        log_target: bool = False,
        target_shift: float = 0.0,
    ) -> None:
        self.estimator = estimator
        self.log_target = log_target
        self.target_shift = target_shift

    def fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        return self._fit_estimator(clone(self.estimator), X, y, sample_weight)

    def _fit_estimator(
        self,
        estimator: BaseEstimator,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        **params: object,
    ) -> Self:
        self.n_features_in_ = X.shape[1]
        self._fit_input(X)
        if "X_val" in params:
            params["X_val"] = self._convert_input(params["X_val"])
        params |= make_fit_params(estimator, sample_weight)
        with self._limit_threads():
            self.estimator_ = estimator.fit(
                self._convert_input(X), self._transform_target(y), **params
            )
        if is_classifier(estimator):
            self.classes_ = estimator.classes_
        return self

    def _limit_threads(self) -> AbstractContextManager[object]:
        return _get_openmp_controller().limit(limits=1)

    def _fit_input(self, X: MatrixLike) -> None:
        self._dense_columns = None
        if sparse.issparse(X) and not get_tags(self.estimator).input_tags.sparse:
            n_columns = min(_MAX_DENSE_COLUMNS, _MAX_DENSE_ELEMENTS // X.shape[0])
            counts = np.bincount(X.nonzero()[1], minlength=X.shape[1])
            self._dense_columns = np.argsort(-counts, kind="stable")[:n_columns]

    def _convert_input(self, X: MatrixLike) -> MatrixLike:
        if self._dense_columns is not None:
            return X[:, self._dense_columns].toarray()
        return X if sparse.issparse(X) else np.asarray(X)

    def _transform_target(self, y: ArrayLike) -> ArrayLike:
        return np.log(np.add(y, self.target_shift)) if self.log_target else y

    def _convert_output(self, output: np.ndarray) -> np.ndarray:
        """Map probabilities to decision values, and invert the target's transform."""
        if output.ndim == 2:
            return 2 * (output[:, 1] if output.shape[1] == 2 else output) - 1
        return np.exp(output) - self.target_shift if self.log_target else output

    def _call_estimator(self, method: str, X: MatrixLike) -> np.ndarray:
        with self._limit_threads():
            return np.asarray(getattr(self.estimator_, method)(self._convert_input(X)))

    def predict(self, X: MatrixLike) -> np.ndarray:
        return self._convert_output(self._call_estimator("predict", X).ravel())

    @available_if(is_classifier)
    def decision_function(self, X: MatrixLike) -> np.ndarray:
        if hasattr(self.estimator_, "predict_proba"):
            return self._convert_output(self._call_estimator("predict_proba", X))
        return self._call_estimator("decision_function", X)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)
