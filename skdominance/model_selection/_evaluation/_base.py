"""Evaluate any estimator by cloning and fitting it on each split."""

import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC, NuSVC
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object

from skdominance._indexing import MatrixLike, take_input, take_params, take_rows
from skdominance._scoring.bias_variance import encode_labels
from skdominance._scoring.predictions import Predictions, format_error
from skdominance._threads import suppress_metric_warnings
from skdominance._validation import (
    check_weights,
    find_weighted_class_rows,
    get_final_step,
    make_fit_params,
)
from skdominance.calibration import CalibratedModel
from skdominance.model_selection._data import Dataset
from skdominance.model_selection._objective import ScoreObjective
from skdominance.model_selection._records import (
    CVResult,
    FoldResult,
    StoppingCriteria,
    StopReason,
)
from skdominance.model_selection._scoring import Scores

#: Fits one candidate on the split of a given index.
FoldFitter = Callable[[int], FoldResult]


@dataclass
class Evaluator:
    """Fits candidates on the splits of one objective's rung."""

    objective: ScoreObjective
    return_train_score: bool = False
    #: Whether the library built the candidates. Their numerical warnings then become
    #: statuses, whereas a user's estimator warns as it does in GridSearchCV.
    is_built_in: bool = False

    def __post_init__(self) -> None:
        self.data = self.objective.data
        self.scoring = self.objective.scoring
        self.splits = self.objective.rung.splits

    def evaluate(
        self,
        estimator: BaseEstimator,
        criteria: StoppingCriteria | None = None,
        fold_indices: range | None = None,
    ) -> CVResult:
        """Cross-validate `estimator`, by default on all splits and without limits."""
        if fold_indices is None:
            fold_indices = range(len(self.splits))
        float_errors = np.errstate(all="ignore" if self.is_built_in else None)
        with suppress_metric_warnings, float_errors:
            if self.is_built_in:
                warnings.filterwarnings("ignore", "", ConvergenceWarning, ".*svm")
            fit_fold = self._make_fold_fitter(estimator)
            criteria = criteria or StoppingCriteria()
            folds, stop_reason = self._run_folds(fit_fold, fold_indices, criteria)
            return self.objective.finalize_folds(folds, stop_reason)

    def _run_folds(
        self, fit_fold: FoldFitter, fold_indices: range, criteria: StoppingCriteria
    ) -> tuple[list[FoldResult], StopReason | None]:
        folds: list[FoldResult] = []
        total_seconds = 0.0
        for index in fold_indices:
            if time.time() > criteria.deadline or total_seconds > criteria.max_seconds:
                return folds, "timeout"
            start_time = time.perf_counter()
            try:
                fold = fit_fold(index)
            except Exception as error:
                if self.is_built_in and isinstance(error, ConvergenceWarning):
                    return folds, "unconverged"
                if self.scoring.raise_errors:
                    raise
                fit_time = time.perf_counter() - start_time
                fold = FoldResult(fit_time, error=format_error(error))
            folds.append(fold)
            total_seconds += fold.fit_time + fold.score_time
            if not fold.error and self.objective.should_prune(folds, criteria):
                return folds, "pruned"
        return folds, None

    def _make_fold_fitter(self, estimator: BaseEstimator) -> FoldFitter:
        return lambda index: self._fit_and_score(estimator, *self.splits[index])

    def _fit_and_score(
        self, estimator: BaseEstimator, train: np.ndarray, test: np.ndarray
    ) -> FoldResult:
        data = self.data
        start_time = time.perf_counter()
        model = fit_on_rows(clone(estimator), data, train)
        if self.is_built_in:
            check_convergence(get_final_step(getattr(model, "estimator_", model))[1])
        fit_time = time.perf_counter() - start_time
        X_test = take_input(estimator, data.X, test, train)
        scores, error = self._score_model(model, X_test, test)
        predictions = None
        if self.objective.has_variance and hasattr(model, "predict"):
            predictions = np.ravel(model.predict(X_test))
            if data.classes is not None:
                predictions = encode_labels(data.classes, predictions)
        score_time = time.perf_counter() - start_time - fit_time
        train_scores: dict[str, float] = {}
        if self.return_train_score:
            X_train = take_input(estimator, data.X, train, train)
            train_scores, _ = self._score_model(model, X_train, train)
        return FoldResult(
            fit_time, score_time, scores, train_scores, predictions, error
        )

    def _score_model(
        self, model: BaseEstimator, X: MatrixLike, rows: np.ndarray
    ) -> Scores:
        """Score `model`, by log loss even if a class is absent from either fold."""
        data = self.data
        scoring = self.scoring
        has_log_loss = any(
            b.name == "neg_log_loss" for b in scoring.scorer_info.values()
        )
        can_pad = hasattr(model, "predict_proba") and not scoring.has_response_method(
            "model"
        )
        if data.classes is None or not (has_log_loss and can_pad):
            return scoring.score_model(model, X, data, rows)
        n_test_classes = len(np.unique(take_rows(data.target, rows)))
        if n_test_classes == len(model.classes_) == len(data.classes):
            return scoring.score_model(model, X, data, rows)
        probabilities = np.zeros((len(rows), len(data.classes)))
        fitted_classes = encode_labels(data.classes, model.classes_)
        probabilities[:, fitted_classes] = model.predict_proba(X)
        decisions = probabilities[:, 1] if len(data.classes) == 2 else probabilities
        labels = encode_labels(data.classes, model.predict(X))
        predictions = Predictions(labels, decisions, probabilities)
        return scoring.score_predictions(predictions, data, rows)


def check_convergence(svm: BaseEstimator) -> None:
    if np.max(getattr(svm, "n_iter_", 0)) >= getattr(svm, "max_iter", math.inf):
        raise ConvergenceWarning


def _drop_zero_weight_classes(
    model: BaseEstimator, data: Dataset, rows: np.ndarray | None
) -> np.ndarray | None:
    """Return `rows` without classes of weight zero, which LIBSVM mislabels."""
    prefix, final_step = get_final_step(model)
    weights = data.metadata.fit.get(f"{prefix}sample_weight")
    if (
        weights is None
        or data.target is None
        or not isinstance(final_step, SVC | NuSVC)
    ):
        return rows
    given = np.arange(data.n_rows) if rows is None else rows
    weights = check_weights(weights, data.n_rows)[given]
    kept = find_weighted_class_rows(model, data.target[given], weights)
    return rows if len(kept) == len(given) else given[kept]


def fit_on_rows(
    model: BaseEstimator, data: Dataset, rows: np.ndarray | None = None
) -> BaseEstimator:
    """Fit `model` on `rows` of the data and the metadata, by default on all rows."""
    rows = _drop_zero_weight_classes(model, data, rows)
    X = data.get_training_input(model, rows)
    y = data.y
    params = data.metadata.fit
    if data.table is not None:
        params = make_fit_params(model, data.fit_weights, data.groups)
    is_routed = data.metadata.routed
    if isinstance(model, CalibratedModel):
        # The aliases of a plain consumer are resolved already, and cannot be again.
        is_routed &= isinstance(get_routing_for_object(model.estimator), MetadataRouter)
        X = data.X if rows is None else take_input(model, data.X, rows, rows)
        params = {**params, "groups": data.groups}
    if rows is not None:
        y = take_rows(y, rows)
        params = take_params(params, rows, data.n_rows)
    with config_context(enable_metadata_routing=is_routed):
        model.fit(X, *([] if y is None else [y]), **params)
    return model
