"""The scorers of a search, and the primary metric that ranks its candidates."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import check_scoring

from skdominance._indexing import MatrixLike, take_params, take_rows
from skdominance._scoring.predictions import (
    CLASS_SCORES,
    SQUARED_SCORES,
    PrecomputedPredictor,
    Predictions,
    Scorer,
    ScorerInfo,
    compute_mean_f1,
    format_error,
    get_weight_params,
    inspect_scorer,
    is_metric_scorer,
    restrict_to_present_classes,
)
from skdominance._validation import get_final_step
from skdominance.model_selection._data import Dataset
from skdominance.model_selection._options import Refit, ScoringSpec

#: The metric name when `scoring` is a single scorer, as in "mean_test_score".
SINGLE_METRIC = "score"

#: The scores by metric, with NaN where a scorer raised, and the first error message.
Scores = tuple[dict[str, float], str | None]


@dataclass(frozen=True)
class Scoring:
    """The combined scorer of a search, and a scorer and `ScorerInfo` for each metric.

    A callable that returns a dict may produce metrics that are not in `scorers`.
    """

    scorer: Scorer
    scorers: dict[str, Scorer]
    #: Whether `scoring` was a list, tuple, set or dict of metrics.
    is_listed: bool
    refit: Refit
    #: Whether a scorer's exception propagates, as under `error_score="raise"`.
    raise_errors: bool
    scorer_info: dict[str, ScorerInfo]

    @classmethod
    def from_spec(
        cls,
        estimator: BaseEstimator,
        spec: ScoringSpec,
        refit: Refit,
        *,
        raise_errors: bool,
    ) -> "Scoring":
        scorer = check_scoring(estimator, spec, raise_exc=raise_errors)
        specs: Mapping[str, ScoringSpec] = {SINGLE_METRIC: spec}
        if isinstance(spec, list | tuple | set):
            names = sorted(spec) if isinstance(spec, set) else spec
            specs = {name: name for name in names}
        elif isinstance(spec, dict):
            specs = spec
        scorers = {
            key: check_scoring(estimator, metric_spec)
            for key, metric_spec in specs.items()
        }
        is_listed = isinstance(spec, list | tuple | set | dict)
        scorer_info = dict.fromkeys(scorers, ScorerInfo())
        score_method = getattr(type(get_final_step(estimator)[1]), "score", None)
        if spec is None and score_method is ClassifierMixin.score:
            scorer_info[SINGLE_METRIC] = ScorerInfo(frozenset({"predict"}), "accuracy")
        result = cls(scorer, scorers, is_listed, refit, raise_errors, scorer_info)
        result.get_primary_metric(scorers if is_listed else {})  # validates `refit`
        return result

    def inspect_scorers(self, data: Dataset, *, include_callables: bool) -> "Scoring":
        """Return a copy with each scorer inspected; plain callables only on request."""
        if data.target is None:
            return self
        scorer_info = dict(self.scorer_info)
        for key, scorer in self.scorers.items():
            if is_metric_scorer(scorer):
                scorer_info[key] = inspect_scorer(scorer, data.classes)
            elif include_callables and scorer_info[key].name is None:
                scorer_info[key] = inspect_scorer(scorer, data.classes, data.X)
        return replace(self, scorer_info=scorer_info)

    def is_multimetric(self, scores: Mapping[str, object]) -> bool:
        return self.is_listed or bool(set(scores) - {SINGLE_METRIC})

    def get_primary_metric(self, scores: Mapping[str, object]) -> str:
        """Return the metric that `refit` names, or else the first."""
        if not self.is_multimetric(scores):
            return SINGLE_METRIC
        if isinstance(self.refit, str) and self.refit in scores:
            return self.refit
        if self.refit is False or callable(self.refit):
            return next(iter(self.scorers if self.is_listed else scores))
        raise ValueError(
            "For multi-metric scoring, the parameter refit must be set to a scorer "
            f"key ({', '.join(scores)}), a callable or False, got {self.refit!r}."
        )

    def get_primary_score(self, scores: Mapping[str, float]) -> float:
        return scores[self.get_primary_metric(scores)] if scores else math.nan

    @property
    def primary(self) -> ScorerInfo:
        return self.scorer_info[self.get_primary_metric(self.scorers)]

    @property
    def needs_tuned_labels(self) -> bool:
        """Whether the primary metric uses `predict`, and is not accuracy."""
        return (
            "predict" in self.primary.response_methods
            and self.primary.name != "accuracy"
        )

    @property
    def needs_fitted_models(self) -> bool:
        """Whether some scorer needs more than an SVM's labels and decision values."""
        return self.has_response_method("model") or self.has_response_method(
            "predict_proba"
        )

    def has_response_method(self, method: str) -> bool:
        """Return whether any scorer calls `method`; "model" means the model itself."""
        return any(
            method in info.response_methods for info in self.scorer_info.values()
        )

    def score_model(
        self, model: object, X: MatrixLike, data: Dataset, rows: np.ndarray
    ) -> Scores:
        """Score a fitted model on `X`, which holds these rows of the data."""
        if self.is_listed and data.metadata.score and not data.metadata.routed:
            # scikit-learn cannot distribute weights if some scorer is a plain function.
            return self._collect_scores(
                lambda key: self._call_scorer(self.scorers[key], model, X, data, rows)
            )
        scores, error = self._call_scorer(self.scorer, model, X, data, rows)
        return scores or dict.fromkeys(self.scorers, math.nan), error

    def score_predictions(
        self, outputs: Predictions, data: Dataset, rows: np.ndarray
    ) -> Scores:
        """Score stored predictions for `rows`, on every metric."""
        if data.metadata.routed and data.metadata.score:  # metadata differs by metric
            model = PrecomputedPredictor(outputs, data.classes, None)
            return self.score_model(model, None, data, rows)
        return self._collect_scores(
            lambda key: self.score_metric(key, outputs, data, rows)
        )

    def _collect_scores(self, score: Callable[[str], Scores]) -> Scores:
        scores: dict[str, float] = {}
        first_error = None
        for key in self.scorers:
            metric_scores, error = score(key)
            scores |= (
                {key: metric_scores.get(SINGLE_METRIC, math.nan)}
                if self.is_listed
                else metric_scores
            )
            first_error = first_error or error
        return scores or {SINGLE_METRIC: math.nan}, first_error

    def score_metric(
        self, key: str, outputs: Predictions, data: Dataset, rows: np.ndarray
    ) -> Scores:
        if (score := self._score_by_formula(key, outputs, data, rows)) is not None:
            return {SINGLE_METRIC: score}, None
        scorer, classes = self.scorers[key], data.classes
        X = None if is_metric_scorer(scorer) else take_rows(data.X, rows)
        if classes is not None and self.scorer_info[key].needs_all_classes:
            y_true = take_rows(data.target, rows)
            outputs, classes = restrict_to_present_classes(outputs, classes, y_true)
        return self._call_scorer(
            scorer, PrecomputedPredictor(outputs, classes, X), X, data, rows
        )

    def _score_by_formula(
        self, key: str, outputs: Predictions, data: Dataset, rows: np.ndarray
    ) -> float | None:
        """Return a score without calling its scorer, or None if no formula applies."""
        info = self.scorer_info[key]
        formulas = SQUARED_SCORES if data.classes is None else CLASS_SCORES
        formula = formulas.get(info.name or "")
        if formula is None and not info.f1_classes:
            return None
        is_weighted = data.weights is not None and (
            not self.is_listed or get_weight_params(self.scorers[key], data.weights)
        )
        weights = take_rows(data.weights, rows) if is_weighted else np.ones(len(rows))
        y_true = take_rows(data.target, rows)
        if formula is not None:
            return formula(y_true, outputs, weights)
        score = compute_mean_f1(y_true, outputs, weights, info.f1_classes)
        return None if math.isnan(score) else score

    def _call_scorer(
        self,
        scorer: Scorer,
        model: object,
        X: MatrixLike,
        data: Dataset,
        rows: np.ndarray,
    ) -> Scores:
        params = take_params(data.metadata.score, rows, data.n_rows)
        if params and self.is_listed and not data.metadata.routed:
            params = get_weight_params(scorer, params["sample_weight"])
        y = [] if data.y is None else [take_rows(data.y, rows)]
        try:
            with config_context(enable_metadata_routing=data.metadata.routed):
                result = scorer(model, X, *y, **params)
        except Exception as error:
            if self.raise_errors:
                raise
            return {}, format_error(error)
        if not isinstance(result, dict):
            return {SINGLE_METRIC: _convert_to_float(result)}, None
        # scikit-learn returns a failed metric's traceback in place of its value.
        values: Mapping[str, object] = result
        failed = {key: text for key, text in values.items() if isinstance(text, str)}
        scores = {
            key: math.nan if key in failed else _convert_to_float(value)
            for key, value in result.items()
        }
        return scores, next((t.strip().splitlines()[-1] for t in failed.values()), None)


def _convert_to_float(score: object) -> float:
    value = score
    if hasattr(score, "item") and math.prod(getattr(score, "shape", ())) == 1:
        value = score.item()  # of numpy, torch and the like
    if not isinstance(value, Real):
        raise ValueError(f"scoring must return a number, got {score!r} instead.")
    return float(value)
