"""Delegate a search's methods, attributes and tags to its best estimator."""

from collections.abc import Callable
from copy import deepcopy

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import check_scoring
from sklearn.model_selection import GroupKFold
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skdominance._indexing import MatrixLike
from skdominance._scoring.predictions import Scorer
from skdominance._splits import CV, is_fold_count
from skdominance.calibration import CalibratedModel
from skdominance.ensemble import AveragingClassifier
from skdominance.model_selection._learners._paper import PaperSpace
from skdominance.model_selection._options import Refit, ScoringSpec
from skdominance.model_selection._result import SearchResult
from skdominance.model_selection._setup import get_reference_estimator

_DELEGATED_DOC = """Call `{name}` on the best estimator.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Anything that the best estimator accepts.

        Returns
        -------
        result : ndarray
            What the best estimator returns.
        """


def check_refit(search: "DelegatingSearch", name: str) -> None:
    if not search.refit:
        raise AttributeError(
            f"This search has refit=False, so `{name}` is not available. Fit "
            "make_estimator() yourself, or set refit=True."
        )


def _make_delegating_method(name: str) -> Callable[..., np.ndarray]:
    def is_available(search: "DelegatingSearch") -> bool:
        check_refit(search, name)
        model = getattr(search, "best_estimator_", None)
        return bool(
            getattr(search._make_reference_model() if model is None else model, name)
        )

    def call_best_estimator(self: "DelegatingSearch", X: MatrixLike) -> np.ndarray:
        return getattr(self._get_best_estimator(), name)(X)

    call_best_estimator.__name__ = name
    call_best_estimator.__doc__ = _DELEGATED_DOC.format(name=name)
    return available_if(is_available)(call_best_estimator)


def _make_method_mapping(**callees: str) -> MethodMapping:
    mapping = MethodMapping()
    for caller, callee in callees.items():
        mapping.add(caller=caller, callee=callee)
    return mapping


# Inherit the callback mixin here: in a subclass, it would override our routing.
class DelegatingSearch(CallbackSupportMixin, MetaEstimatorMixin, BaseEstimator):
    """Methods, attributes, tags and metadata routing of a search."""

    estimator: BaseEstimator | None
    param_distributions: object
    task: str
    scoring: ScoringSpec
    cv: CV
    refit: Refit
    probability: bool | str
    best_estimator_: BaseEstimator
    scorer_: Scorer | dict[str, Scorer]
    multimetric_: bool
    _result: SearchResult

    predict = _make_delegating_method("predict")
    predict_proba = _make_delegating_method("predict_proba")
    predict_log_proba = _make_delegating_method("predict_log_proba")
    decision_function = _make_delegating_method("decision_function")
    score_samples = _make_delegating_method("score_samples")
    transform = _make_delegating_method("transform")
    inverse_transform = _make_delegating_method("inverse_transform")

    def _make_reference_model(self) -> BaseEstimator:
        """Return a model with the methods that `best_estimator_` will have."""
        model = get_reference_estimator(self.estimator, self.task)
        is_paper = isinstance(self.param_distributions, PaperSpace)
        is_default = self.estimator is None and not is_paper
        if is_default and self.probability is not False and is_classifier(model):
            return AveragingClassifier([], calibrations=[])
        return CalibratedModel(model) if self.probability is True else model

    def _get_best_estimator(self) -> BaseEstimator:
        if not hasattr(self, "best_estimator_"):
            check_is_fitted(self)
            raise NotFittedError(
                "This search was interrupted before its refit. Call "
                "make_estimator().fit(X, y) for the best model so far."
            )
        return self.best_estimator_

    def score(
        self, X: MatrixLike, y: ArrayLike | None = None, **params: object
    ) -> float:
        """Score the best estimator by the metric that selected it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to score on.
        y : array-like of shape (n_samples,), default=None
            Their targets.
        **params : dict
            Passed to the scorer, such as `sample_weight`.

        Returns
        -------
        score : float
            Higher is better.
        """
        check_refit(self, "score")
        model = self._get_best_estimator()
        key = self._result.metric_key
        if self.estimator is not None and get_config()["enable_metadata_routing"]:
            params = process_routing(self, "score", **params).scorer.score
        scorer = self.scorer_[key] if isinstance(self.scorer_, dict) else self.scorer_
        score = scorer(model, X, y, **params)
        return score[key] if isinstance(score, dict) else score

    @property
    def classes_(self) -> np.ndarray:
        """The class labels."""
        check_refit(self, "classes_")
        return self._get_best_estimator().classes_

    @property
    def n_features_in_(self) -> int:
        """Number of features seen in `fit`."""
        return self._get_best_estimator().n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """Names of the features, if `X` had string column names."""
        return self._get_best_estimator().feature_names_in_

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the metadata routing, used when scikit-learn's routing is enabled.

        Returns
        -------
        routing : MetadataRouter
            As in GridSearchCV. The built-in space always requests `sample_weight`
            and `groups`.
        """
        router = MetadataRouter(owner=self)
        if self.estimator is None:
            request = MetadataRequest(owner=self)
            request.fit.add_request(param="sample_weight", alias=True)
            request.fit.add_request(param="groups", alias=True)
            request.score.add_request(param="sample_weight", alias=True)
            mapping = _make_method_mapping(fit="fit", score="score")
            return router.add(estimator=request, method_mapping=mapping)
        scorer = check_scoring(self.estimator, self.scoring)
        # An integer `cv` gives group-aware folds, so request groups as GroupKFold does.
        splitter = GroupKFold() if is_fold_count(self.cv) else self.cv
        return (
            router.add(
                estimator=self.estimator, method_mapping=_make_method_mapping(fit="fit")
            )
            .add(
                scorer=scorer,
                method_mapping=_make_method_mapping(fit="score", score="score"),
            )
            .add(splitter=splitter, method_mapping=_make_method_mapping(fit="split"))
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        estimator_tags = get_tags(get_reference_estimator(self.estimator, self.task))
        tags.estimator_type = estimator_tags.estimator_type
        tags.classifier_tags = deepcopy(estimator_tags.classifier_tags)
        tags.regressor_tags = deepcopy(estimator_tags.regressor_tags)
        tags.input_tags = deepcopy(estimator_tags.input_tags)
        tags.target_tags = deepcopy(estimator_tags.target_tags)
        if self.estimator is None:
            tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
