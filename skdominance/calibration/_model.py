"""Probabilities for a classifier that gives only decision values."""

from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.metrics import get_scorer
from sklearn.utils import Tags, assert_all_finite, column_or_1d, get_tags, indexable
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from skdominance._indexing import MatrixLike, take_input, take_params, take_rows
from skdominance._scoring.calibration import (
    Calibration,
    apply_decision_rule,
    expand_class_columns,
    tune_decision_rule,
)
from skdominance._scoring.predictions import (
    PrecomputedPredictor,
    Predictions,
    Scorer,
    get_weight_params,
)
from skdominance._splits import encode_by_appearance, make_repeated_folds
from skdominance._validation import (
    Seed,
    check_weighted_classes,
    check_weights,
    draw_seed,
    get_final_step,
    make_fit_params,
)

_N_FOLDS = 5
_MIN_PROBABILITY = 1e-4  # floor that keeps the log of `predict_proba` finite


class CalibratedModel(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Calibrate any classifier's probabilities, and tune its decision threshold.

    A :class:`Calibration` is fitted on out-of-fold decision values. Unlike
    :class:`~sklearn.calibration.CalibratedClassifierCV`, this takes groups and classes
    of a single row, and tunes the threshold in the same folds.

    Parameters
    ----------
    estimator : classifier
        A classifier or a whole pipeline. It is refitted on each fold, and on all rows.
    balanced : bool, default=False
        If True, `predict` maximises the probability divided by the class prior, which
        is optimal for balanced accuracy. Otherwise it maximises the probability.
    scoring : str or callable, default=None
        A score of labels, such as "f1", for which `predict` is tuned. It overrides
        `balanced`.
    random_state : int, RandomState or None, default=None
        Seeds the folds.

    Attributes
    ----------
    estimator_ : classifier
        The estimator, fitted on all rows.
    calibration_ : Calibration
        The slopes and the threshold.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    class_shares_ : ndarray of shape (n_classes,)
        The class priors: each class's fraction of the total training weight.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from skdominance.calibration import CalibratedModel
    >>> X, y = load_iris(return_X_y=True)
    >>> CalibratedModel(SVC(), random_state=0).fit(X, y).predict_proba(X[:1]).round(1)
    array([[1., 0., 0.]])
    """

    # The calibration always uses both, so the user need not request them.
    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}

    def __init__(
        self,
        estimator: BaseEstimator,
        *,
        balanced: bool = False,
        scoring: str | Scorer | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.balanced = balanced
        self.scoring = scoring
        self.random_state = random_state

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        **params: MatrixLike,
    ) -> Self:
        """Fit the estimator and its calibration.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Anything that the estimator accepts.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights the calibration, and each step of the estimator that accepts it.
        groups : array-like of shape (n_samples,), default=None
            Group labels. No group is in both the training and test set of a fold.
            They are also passed to each step of the estimator that accepts them.
        **params : dict
            Passed to the estimator's `fit`. Sample weights weight the calibration too.

        Returns
        -------
        self : object
            The fitted model.
        """
        X, labels, groups = indexable(X, column_or_1d(y, warn=True), groups)
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        self.classes_, target = np.unique(labels, return_inverse=True)
        n_rows = len(labels)
        if sample_weight is not None:
            sample_weight = check_weights(sample_weight, n_rows)
        if get_config()["enable_metadata_routing"]:
            params = process_routing(
                self, "fit", sample_weight=sample_weight, groups=groups, **params
            ).estimator.fit
        else:
            params = make_fit_params(self.estimator, sample_weight, groups) | params
        weight_key = f"{get_final_step(self.estimator)[0]}sample_weight"
        sample_weight = params.get(weight_key, sample_weight)
        weights = (
            np.ones(n_rows)
            if sample_weight is None
            else check_weights(sample_weight, n_rows)
        )
        check_weighted_classes(target, weights)
        class_prior = np.bincount(target, weights) / weights.sum()
        self.class_shares_ = class_prior

        def fit_clone(rows: np.ndarray) -> BaseEstimator:
            return _clone_one_vs_rest(self.estimator).fit(
                take_input(self.estimator, X, rows, rows),
                labels[rows],
                **take_params(params, rows, n_rows),
            )

        # With rows of weight zero, a class of some fold could have no weight at all.
        is_pairwise = get_tags(self.estimator).input_tags.pairwise
        used_rows = np.flatnonzero((weights > 0) | is_pairwise)
        self.estimator_ = fit_clone(used_rows)
        group_indices = (
            None
            if groups is None
            else encode_by_appearance(take_rows(groups, used_rows))
        )
        n_groups = len(used_rows) if group_indices is None else group_indices.max() + 1
        splits = make_repeated_folds(
            encode_by_appearance(target[used_rows]),
            group_indices,
            max(2, min(_N_FOLDS, n_groups)),
            1,
            np.random.default_rng(draw_seed(self.random_state)),
        )
        values = np.vstack(
            [
                self._compute_decision_values(
                    fit_clone(used_rows[train]),
                    take_input(self, X, used_rows[test], used_rows[train]),
                )
                for train, test in splits
            ]
        )
        rows = used_rows[np.concatenate([test for _, test in splits])]
        calibration = Calibration.fit(
            values, target[rows], weights[rows] / weights[rows].mean(), class_prior
        )
        self.calibration_ = replace(calibration, balance=float(self.balanced))
        if self.scoring is not None:
            scorer = get_scorer(self.scoring)
            X_test = take_rows(X, rows)
            score_params = (
                {}
                if sample_weight is None
                else get_weight_params(scorer, weights[rows])
            )

            def score_predictions(outputs: Predictions) -> float:
                model = PrecomputedPredictor(outputs, self.classes_, X_test)
                return scorer(model, X_test, labels[rows], **score_params)

            probabilities = calibration.probabilities(values, class_prior)
            self.calibration_ = tune_decision_rule(
                calibration, score_predictions, probabilities, class_prior
            )
        return self

    def _compute_decision_values(
        self, model: BaseEstimator, X: MatrixLike
    ) -> np.ndarray:
        if hasattr(model, "decision_function"):
            values = np.asarray(model.decision_function(X))
        else:
            values = np.log(np.maximum(model.predict_proba(X), _MIN_PROBABILITY))
        return expand_class_columns(values, model.classes_, self.classes_)

    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        """Estimate the probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        check_is_fitted(self)
        values = self._compute_decision_values(self.estimator_, X)
        return self.calibration_.probabilities(values, self.class_shares_)

    def predict_log_proba(self, X: MatrixLike) -> np.ndarray:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return np.log(np.maximum(self.predict_proba(X), np.finfo(float).tiny))

    def predict(self, X: MatrixLike) -> np.ndarray:
        """Predict class labels from the probabilities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The predicted classes.
        """
        probabilities = self.predict_proba(X)
        outputs = apply_decision_rule(
            self.calibration_, probabilities, self.class_shares_
        )
        return self.classes_[outputs.predictions]

    @property
    def n_features_in_(self) -> int:
        """Number of features seen in `fit`."""
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """Feature names seen in `fit`, if `X` had string column names."""
        return self.estimator_.feature_names_in_

    def get_metadata_routing(self) -> MetadataRouter:
        """Get the metadata routing of this object.

        Returns
        -------
        routing : MetadataRouter
            `fit` consumes `sample_weight` and `groups`, and routes to the estimator's
            `fit` whatever that requests.
        """
        mapping = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags


def _clone_one_vs_rest(estimator: BaseEstimator) -> BaseEstimator:
    """Clone a classifier with every `decision_function_shape` set to "ovr"."""
    names = [n for n in estimator.get_params() if n.endswith("decision_function_shape")]
    return clone(estimator).set_params(**dict.fromkeys(names, "ovr"))
