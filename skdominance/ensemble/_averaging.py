"""The averaging classifier and regressor."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils import Tags, assert_all_finite, column_or_1d, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from skdominance._indexing import MatrixLike, take_rows
from skdominance._scoring.calibration import apply_decision_rule, expand_class_columns
from skdominance._scoring.predictions import Predictions
from skdominance._threads import limit_blas_threads, run_parallel
from skdominance._validation import (
    check_weighted_classes,
    check_weights,
    find_weighted_class_rows,
    get_final_step,
    make_fit_params,
)
from skdominance.calibration import CalibratedModel, Calibration
from skdominance.ensemble import _members
from skdominance.svm import MAX_EXACT_ROWS

_NamedEstimators = Sequence[tuple[str, BaseEstimator]]

_TIE_BREAK_WEIGHT = 1e-3  # of a member's score relative to its vote; only breaks ties


class _BaseAveraging(BaseEstimator):
    estimators: _NamedEstimators
    weights: Sequence[float] | None
    calibrations: Sequence[Any] | None
    n_jobs: int | None

    @limit_blas_threads()
    def _fit_members(
        self,
        X: MatrixLike,
        y: np.ndarray,
        sample_weight: np.ndarray | None,
        groups: ArrayLike | None,
    ) -> None:
        members = [clone(member) for _, member in self.estimators]
        weights = np.array([1] * len(members) if self.weights is None else self.weights)
        is_valid = weights.shape == (len(members),) and (weights >= 0).all()
        if not (is_valid and weights.any()):
            raise ValueError(
                "weights must have one non-negative value per estimator, and a "
                f"positive sum. Got {len(members)} estimators and "
                f"weights={self.weights}."
            )
        if self.calibrations is not None and len(self.calibrations) != len(members):
            raise ValueError(
                f"Got {len(self.calibrations)} calibrations and {len(members)} "
                "estimators. Pass one for each estimator, or calibrations=None."
            )
        self.weights_ = weights / weights.sum()
        tasks = [(member, X, y, sample_weight, groups) for member in members]
        if len(y) > MAX_EXACT_ROWS and all(map(_members.has_fast_path, members)):
            # Parallelise over partitions, which balances the load better than members.
            for member in members:
                get_final_step(member)[1].n_jobs = self.n_jobs
            self.estimators_ = [_fit_member(*task) for task in tasks]
        else:
            self.estimators_ = list(run_parallel(_fit_member, tasks, self.n_jobs))
        self._has_training_data = [
            _members.has_training_data(member, len(y)) for member in self.estimators_
        ]
        self._X_train = None
        if sum(self._has_training_data) > 1 and _is_finite_matrix(X):
            with np.errstate(over="ignore"):
                X_float32 = X.astype(np.float32)
            self._X_train = X_float32 if (X_float32 == X).all() else X.copy()

    def _check_fitted(self) -> None:
        # check_is_fitted reads every member's tags, which is slower than predict.
        if not hasattr(self, "estimators_"):
            check_is_fitted(self, "estimators_")

    def _call_members(self, X: MatrixLike, method: str) -> list[np.ndarray]:
        """Return each member's `method` of `X`, validating `X` once if possible."""
        self._check_fitted()
        is_validated = _is_finite_matrix(X) and not hasattr(self, "feature_names_in_")
        is_validated = is_validated and X.shape[1] == getattr(
            self, "n_features_in_", None
        )
        return [
            _members.predict_unchecked(member, X)
            if is_validated and _members.has_fast_path(member)
            else np.asarray(getattr(member, method)(X))
            for member in self.estimators_
        ]

    @property
    def n_features_in_(self) -> int:
        """Number of features seen in `fit`."""
        return self.estimators_[0].n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """Names of the features seen in `fit`, if `X` had string column names."""
        return self.estimators_[0].feature_names_in_

    def __getstate__(self) -> dict[str, object]:
        """Pickle the training samples once, not each member's transformed copy."""
        state = dict(super().__getstate__())
        if state.get("_X_train") is not None:
            state["estimators_"] = [
                _members.strip_training_data(member) if has_data else member
                for member, has_data in zip(
                    self.estimators_, self._has_training_data, strict=True
                )
            ]
        return state

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(state)
        if (X := getattr(self, "_X_train", None)) is not None:
            for index in np.flatnonzero(self._has_training_data):
                _members.restore_training_data(self.estimators_[index], X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = [get_tags(member).input_tags for _, member in self.estimators]
        for name in ("allow_nan", "sparse", "string", "pairwise"):
            setattr(
                tags.input_tags,
                name,
                all(getattr(member_tags, name) for member_tags in inputs),
            )
        return tags


def _is_finite_matrix(X: MatrixLike) -> bool:
    is_matrix = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2
    return is_matrix and X.size > 0 and bool(np.isfinite(X).all())


def _fit_member(
    member: BaseEstimator,
    X: MatrixLike,
    y: np.ndarray,
    sample_weight: np.ndarray | None,
    groups: ArrayLike | None,
) -> BaseEstimator:
    with config_context(enable_metadata_routing=False):
        return member.fit(X, y, **make_fit_params(member, sample_weight, groups))


def _check_fit_input(
    X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[MatrixLike, np.ndarray, np.ndarray | None]:
    targets = column_or_1d(y, warn=True)
    assert_all_finite(targets, input_name="y")
    X, targets = indexable(X, targets)
    if sample_weight is None:
        return X, targets, None
    return X, targets, check_weights(sample_weight, len(targets))


def _has_probabilities(average: "AveragingClassifier") -> bool:
    """Return whether soft voting applies.

    It does not if a member has a decision rule other than the argmax of its
    probabilities: that member must vote by label.
    """
    return average.calibrations is not None or all(
        hasattr(member, "predict_proba")
        and not (
            isinstance(member, CalibratedModel) and (member.balanced or member.scoring)
        )
        for _, member in average.estimators
    )


class AveragingClassifier(ClassifierMixin, _BaseAveraging):
    """A weighted average of classifiers' probabilities.

    Unlike :class:`~sklearn.ensemble.VotingClassifier`, this takes calibrations that
    were fitted beforehand, so SVMs give probabilities with no further fits. If some
    member has no probabilities, the members vote by their labels.

    Parameters
    ----------
    estimators : list of (str, classifier)
        The members, with a name for each.
    weights : sequence of float, default=None
        One for each member; equal by default.
    calibrations : sequence of Calibration, default=None
        For each member, how its decision values become probabilities. None takes the
        members' own probabilities.
    calibration : Calibration, default=None
        The recalibration of the averaged probabilities, and the decision rule. None
        leaves them unchanged, and predicts the most probable class.
    n_jobs : int, default=None
        The number of joblib workers for fitting.

    Attributes
    ----------
    estimators_ : list of classifier
        The fitted members.
    weights_ : ndarray of shape (n_estimators,)
        Their weights, which sum to one.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    class_shares_ : ndarray of shape (n_classes,)
        The class prior: each class's fraction of the total sample weight.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from skdominance.ensemble import AveragingClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> members = [("bayes", GaussianNB()), ("neighbours", KNeighborsClassifier())]
    >>> AveragingClassifier(members, weights=[1, 3]).fit(X, y).predict(X[::50])
    array([0, 1, 2])
    """

    def __init__(
        self,
        estimators: _NamedEstimators,
        *,
        weights: Sequence[float] | None = None,
        calibrations: Sequence[Calibration] | None = None,
        calibration: Calibration | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimators = estimators
        self.weights = weights
        self.calibrations = calibrations
        self.calibration = calibration
        self.n_jobs = n_jobs

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the members.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Anything that the members accept.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Passed to each member, and to each step of a pipeline that accepts it.
        groups : array-like of shape (n_samples,), default=None
            Group labels, passed to each member or step whose `fit` accepts them.

        Returns
        -------
        self : object
            The fitted classifier.
        """
        X, labels, weights = _check_fit_input(X, y, sample_weight)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        check_weighted_classes(codes, weights)
        class_weights = np.bincount(codes, weights)
        self.class_shares_ = class_weights / class_weights.sum()
        if weights is not None and not class_weights.all():
            indices = find_weighted_class_rows(self, codes, weights)
            X, labels, weights, groups = (
                take_rows(array, indices) for array in (X, labels, weights, groups)
            )
        self._fit_members(X, labels, weights, groups)
        return self

    def _compute_predictions(self, X: MatrixLike) -> Predictions:
        self._check_fitted()
        class_prior = self.class_shares_
        if self.calibrations is not None:
            values = self._call_members(X, "decision_function")
            fitted_classes = self.estimators_[0].classes_
            member_outputs = [
                calibration.probabilities(
                    expand_class_columns(member_values, fitted_classes, self.classes_),
                    class_prior,
                )
                for calibration, member_values in zip(
                    self.calibrations, values, strict=True
                )
            ]
        elif _has_probabilities(self):
            member_outputs = [
                self._predict_member_proba(member, X) for member in self.estimators_
            ]
        else:
            member_outputs = [
                self._compute_votes(member, X) for member in self.estimators_
            ]
        average = np.tensordot(self.weights_, member_outputs, 1)
        if self.calibration is not None:
            average = self.calibration.probabilities(2 * average - 1, class_prior)
        return apply_decision_rule(
            self.calibration or Calibration(), average, class_prior
        )

    def _predict_member_proba(self, member: BaseEstimator, X: MatrixLike) -> np.ndarray:
        return member.predict_proba(X) @ (member.classes_[:, None] == self.classes_)

    def _compute_votes(self, member: BaseEstimator, X: MatrixLike) -> np.ndarray:
        """Return one-hot votes plus a small score to rank samples and break ties."""
        votes = np.asarray(member.predict(X))[:, None] == self.classes_
        if hasattr(member, "predict_proba"):
            return votes + _TIE_BREAK_WEIGHT * self._predict_member_proba(member, X)
        shape = getattr(get_final_step(member)[1], "decision_function_shape", None)
        is_one_vs_one = shape == "ovo" and len(member.classes_) > 2
        if is_one_vs_one or not hasattr(member, "decision_function"):
            return votes + _TIE_BREAK_WEIGHT
        values = member.decision_function(X)
        values = expand_class_columns(values, member.classes_, self.classes_)
        return votes + _TIE_BREAK_WEIGHT * (1 + values / (1 + np.abs(values))) / 2

    def predict(self, X: MatrixLike) -> np.ndarray:
        """Predict class labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Samples to classify.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The predicted classes.
        """
        predictions = self._compute_predictions(X).predictions
        return self.classes_[predictions]

    def decision_function(self, X: MatrixLike) -> np.ndarray:
        """Compute decision values, whose argmax is the class that `predict` returns.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Samples to score.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, positive values favour ``classes_[1]``.
        """
        return np.asarray(self._compute_predictions(X).decisions)

    @available_if(_has_probabilities)
    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        """Estimate the probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Samples to classify.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return np.asarray(self._compute_predictions(X).probabilities)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: MatrixLike) -> np.ndarray:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Samples to classify.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return np.log(np.maximum(self.predict_proba(X), np.finfo(float).tiny))


class AveragingRegressor(RegressorMixin, _BaseAveraging):
    """A weighted average of regressors' predictions.

    Unlike :class:`~sklearn.ensemble.VotingRegressor`, this passes sample weights into
    pipelines, and pickles the training rows of its least-squares SVMs once for all.

    Parameters
    ----------
    estimators : list of (str, regressor)
        The members, with a name for each.
    weights : sequence of float, default=None
        One for each member; equal by default.
    calibrations : sequence of callable, default=None
        For each member, a function that maps its predictions before they are averaged.
    n_jobs : int, default=None
        The number of joblib workers for fitting.

    Attributes
    ----------
    estimators_ : list of regressor
        The fitted members.
    weights_ : ndarray of shape (n_estimators,)
        Their weights, which sum to one.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.linear_model import LinearRegression
    >>> from skdominance.ensemble import AveragingRegressor
    >>> members = [("mean", DummyRegressor()), ("line", LinearRegression())]
    >>> AveragingRegressor(members).fit([[0], [1]], [0, 4]).predict([[1]])
    array([3.])
    """

    def __init__(
        self,
        estimators: _NamedEstimators,
        *,
        weights: Sequence[float] | None = None,
        calibrations: Sequence[Callable[[np.ndarray], np.ndarray]] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimators = estimators
        self.weights = weights
        self.calibrations = calibrations
        self.n_jobs = n_jobs

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the members.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Anything that the members accept.
        y : array-like of shape (n_samples,)
            Targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Passed to each member, and to each step of a pipeline that accepts it.
        groups : array-like of shape (n_samples,), default=None
            Group labels, passed to each member or step whose `fit` accepts them.

        Returns
        -------
        self : object
            The fitted regressor.
        """
        self._fit_members(*_check_fit_input(X, y, sample_weight), groups)
        return self

    def predict(self, X: MatrixLike) -> np.ndarray:
        """Predict targets.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Samples to predict.

        Returns
        -------
        targets : ndarray of shape (n_samples,)
            The weighted average.
        """
        member_outputs = self._call_members(X, "predict")
        if self.calibrations is not None:
            pairs = zip(self.calibrations, member_outputs, strict=True)
            member_outputs = [calibrate(values) for calibrate, values in pairs]
        return np.tensordot(self.weights_, member_outputs, 1)
