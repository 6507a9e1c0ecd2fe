"""Score stored predictions, and determine what a scorer requires of a model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from inspect import signature

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import accuracy_score, get_scorer, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags, TargetTags
from sklearn.utils.metadata_routing import get_routing_for_object

from skdominance._indexing import MatrixLike, count_rows, take_rows
from skdominance._scoring.identity import Statistic, identify_metric, identify_statistic

#: Called as ``scorer(model, X, y)``, it returns a number, or a dict of them.
Scorer = Callable[..., float | dict[str, float]]

_SYNTHETIC_ROW_COUNT = 211  # minimum number of rows for `inspect_scorer`


@dataclass(frozen=True)
class Predictions:
    """Class indices or real values, with any decision values and probabilities."""

    predictions: np.ndarray
    decisions: np.ndarray | None = None
    probabilities: np.ndarray | None = None


class PrecomputedPredictor:
    """A substitute for a fitted model that returns stored `outputs` for `X`.

    `called_methods` records the methods that a scorer calls. It also gets "model" if
    the scorer passes another `X` or reads any other public attribute.
    """

    def __init__(
        self, outputs: Predictions, classes: np.ndarray | None, X: MatrixLike
    ) -> None:
        self._outputs = outputs
        self._X = X
        self.classes_ = classes
        self.called_methods: set[str] = set()

    def _record_call(
        self, method: str, X: MatrixLike, values: np.ndarray | None
    ) -> np.ndarray:
        self.called_methods |= {method} if X is self._X else {method, "model"}
        if values is None:
            raise AttributeError(f"The model has no {method}.")
        return values

    def predict(self, X: MatrixLike) -> np.ndarray:
        predictions = self._record_call("predict", X, self._outputs.predictions)
        return predictions if self.classes_ is None else self.classes_[predictions]

    def decision_function(self, X: MatrixLike) -> np.ndarray:
        return self._record_call("decision_function", X, self._outputs.decisions)

    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        return self._record_call("predict_proba", X, self._outputs.probabilities)

    def predict_log_proba(self, X: MatrixLike) -> np.ndarray:
        return np.log(np.maximum(self.predict_proba(X), np.finfo(float).tiny))

    def score(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        metric = r2_score if self.classes_ is None else accuracy_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def __getattr__(self, name: str) -> None:
        if not name.startswith("_"):
            self.called_methods.add("model")
        raise AttributeError(name)

    def __sklearn_tags__(self) -> Tags:
        if self.classes_ is None:
            return Tags("regressor", TargetTags(True), regressor_tags=RegressorTags())
        return Tags("classifier", TargetTags(True), classifier_tags=ClassifierTags())


def restrict_to_present_classes(
    outputs: Predictions, classes: np.ndarray, y_true: np.ndarray
) -> tuple[Predictions, np.ndarray]:
    """Renormalise `outputs` over the classes in `y_true`, and return those too."""
    present = np.unique(y_true)
    if len(present) in (1, len(classes)) or outputs.probabilities is None:
        return outputs, classes
    odds = np.maximum(outputs.probabilities[:, present], 1e-300, dtype=np.float64)
    log_proba = np.log(odds)
    decisions = log_proba if len(present) > 2 else log_proba[:, 1] - log_proba[:, 0]
    probabilities = odds / odds.sum(axis=1, keepdims=True)
    restricted = Predictions(log_proba.argmax(axis=1), decisions, probabilities)
    return restricted, classes[present]


def is_metric_scorer(scorer: Scorer) -> bool:
    """Return whether `scorer` comes from `get_scorer(name)` or `make_scorer`."""
    return type(scorer) is type(get_scorer("accuracy"))


def get_weight_params(scorer: Scorer, weights: ArrayLike) -> dict[str, ArrayLike]:
    """Return `{"sample_weight": weights}` if `scorer` accepts it, else `{}`."""
    if is_metric_scorer(scorer):
        accepted = get_routing_for_object(scorer).score.requests
    else:
        accepted = signature(scorer).parameters
    return {"sample_weight": weights} if "sample_weight" in accepted else {}


def compute_balanced_weights(y_true: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Rescale `weights` to sum to 1 within each class that has a positive total."""
    totals = np.bincount(y_true, weights)
    return weights / np.where(totals > 0, totals, 1.0)[y_true]


def _compute_weighted_mean(values: np.ndarray, weights: np.ndarray) -> float:
    total = weights.sum()
    return float(weights @ values / total) if total else np.nan


def _compute_accuracy(
    y_true: np.ndarray, outputs: Predictions, weights: np.ndarray
) -> float:
    # Rounding removes summation-order error, so that equal counts give equal scores.
    return round(_compute_weighted_mean(outputs.predictions == y_true, weights), 14)


def _compute_balanced_accuracy(
    y_true: np.ndarray, outputs: Predictions, weights: np.ndarray
) -> float:
    return _compute_accuracy(y_true, outputs, compute_balanced_weights(y_true, weights))


def _compute_roc_auc(
    y_true: np.ndarray, outputs: Predictions, weights: np.ndarray
) -> float:
    assert outputs.decisions is not None
    _, score_rank = np.unique(outputs.decisions, return_inverse=True)
    positive = np.bincount(score_rank, weights * y_true)
    negative = np.bincount(score_rank, weights * (1 - y_true))
    n_pairs = positive.sum() * negative.sum()
    concordant_pairs = positive @ (negative.cumsum() - negative / 2)
    return round(float(concordant_pairs / n_pairs), 14) if n_pairs else np.nan


def _compute_neg_log_loss(
    y_true: np.ndarray, outputs: Predictions, weights: np.ndarray
) -> float:
    """Unlike `sklearn.metrics.log_loss`, this allows a class absent from `y_true`."""
    assert outputs.probabilities is not None
    true_class_proba = outputs.probabilities[np.arange(len(y_true)), y_true].astype(
        np.float64
    )
    return _compute_weighted_mean(
        np.log(np.maximum(true_class_proba, np.finfo(float).eps)), weights
    )


def _compute_neg_mse(
    y_true: np.ndarray, outputs: Predictions, weights: np.ndarray
) -> float:
    return -_compute_weighted_mean((outputs.predictions - y_true) ** 2, weights)


def _compute_neg_rmse(
    y_true: np.ndarray, outputs: Predictions, weights: np.ndarray
) -> float:
    return -((-_compute_neg_mse(y_true, outputs, weights)) ** 0.5)


def _compute_r2(y_true: np.ndarray, outputs: Predictions, weights: np.ndarray) -> float:
    variance = _compute_weighted_mean(
        (y_true - _compute_weighted_mean(y_true, weights)) ** 2, weights
    )
    error = -_compute_neg_mse(y_true, outputs, weights)
    if len(y_true) < 2:
        return np.nan
    return 1 - error / variance if variance else float(error == 0)


def compute_mean_f1(
    y_true: np.ndarray,
    outputs: Predictions,
    weights: np.ndarray,
    classes: tuple[int, ...],
) -> float:
    """Return the mean F1 over the class indices `classes`.

    It is NaN if one of them has no weight in `y_true`, where the result depends on the
    scorer's keywords.
    """

    def sum_by_class(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.bincount(labels, values, max(classes) + 1)[list(classes)]

    support = sum_by_class(y_true, weights)
    if not support.all():
        return np.nan
    predicted = sum_by_class(outputs.predictions, weights)
    true_positives = sum_by_class(y_true, weights * (outputs.predictions == y_true))
    return float(np.mean(2 * true_positives / (support + predicted)))


Formula = Callable[[np.ndarray, Predictions, np.ndarray], float]
#: Common scores without scikit-learn's input validation, which is slower than a fit.
CLASS_SCORES: dict[str, Formula] = {
    "accuracy": _compute_accuracy,
    "balanced_accuracy": _compute_balanced_accuracy,
    "roc_auc": _compute_roc_auc,
    "neg_log_loss": _compute_neg_log_loss,
}
SQUARED_SCORES: dict[str, Formula] = {
    "neg_mean_squared_error": _compute_neg_mse,
    "neg_root_mean_squared_error": _compute_neg_rmse,
    "r2": _compute_r2,
}


@dataclass(frozen=True)
class ScorerInfo:
    """What a scorer requires, and which formula may replace it."""

    #: The methods that it calls, and "model" if stored predictions are not enough.
    response_methods: frozenset[str] = frozenset({"model"})
    #: Its key in `CLASS_SCORES` or `SQUARED_SCORES`, if it has one.
    name: str | None = None
    #: The exception that it raised on valid predictions, if any.
    error: str | None = None
    #: Whether it raises on negative predictions.
    needs_positive: bool = False
    #: Whether it raises if one of three or more classes is absent from `y`.
    needs_all_classes: bool = False
    returns_dict: bool = False
    #: For scikit-learn's F1 score, the indices of the classes that it averages.
    f1_classes: tuple[int, ...] = ()
    #: What a regression metric of scikit-learn rewards; None for any other scorer.
    statistic: Statistic | None = None


def format_error(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def inspect_scorer(
    scorer: Scorer, classes: np.ndarray | None, X: MatrixLike = None
) -> ScorerInfo:
    """Determine what `scorer` requires, by calling it on synthetic predictions.

    `classes` is None in regression. Pass `X` if the scorer may read it. The value that
    the scorer returns is never used to identify it: see `identify_metric`.
    """
    n_classes = 0 if classes is None else len(classes)
    n_rows = max(_SYNTHETIC_ROW_COUNT, 2 * n_classes)
    if X is not None:
        X = take_rows(X, np.arange(n_rows) % count_rows(X))
    y_true, outputs = _make_synthetic_predictions(n_rows, n_classes)
    model = PrecomputedPredictor(outputs, classes, X)
    try:
        score = scorer(model, X, y_true if classes is None else classes[y_true])
    except Exception as error:
        return ScorerInfo(
            frozenset(model.called_methods | {"model"}), error=format_error(error)
        )
    methods = frozenset(model.called_methods or {"model"})
    needs_positive = needs_all_classes = False
    if classes is None:
        negative_model = PrecomputedPredictor(Predictions(-y_true), None, X)
        needs_positive = _is_input_rejected(scorer, negative_model, X, y_true)
    elif n_classes > 2:
        needs_all_classes = _is_input_rejected(
            scorer, model, X, classes[np.maximum(y_true, 1)]
        )
    info = ScorerInfo(
        methods,
        needs_positive=needs_positive,
        needs_all_classes=needs_all_classes,
        returns_dict=isinstance(score, dict),
    )
    if not is_metric_scorer(scorer) or np.asarray(score).ndim:
        return info
    if classes is None:
        info = replace(info, statistic=identify_statistic(scorer))
    name, f1_classes = identify_metric(scorer, classes)
    if name == "roc_auc":
        is_applicable = n_classes == 2
        if "predict" in methods:  # the AUC of hard labels
            name = "balanced_accuracy"
    elif name == "neg_log_loss":
        is_applicable = "predict_proba" in methods
    elif name in SQUARED_SCORES and classes is not None:
        # On two classes the mean squared error is a valid score: the error rate.
        is_error_rate = n_classes == 2 and name == "neg_mean_squared_error"
        is_numeric = classes.dtype.kind in "iuf"
        is_applicable = is_numeric and "predict" in methods and not is_error_rate
    else:
        is_applicable = True
    return replace(info, name=name, f1_classes=f1_classes) if is_applicable else info


def _is_input_rejected(
    scorer: Scorer, model: PrecomputedPredictor, X: MatrixLike, y: np.ndarray
) -> bool:
    try:
        with np.errstate(invalid="raise"):
            scorer(model, X, y)
    except Exception:
        return True
    return False


def _make_synthetic_predictions(
    n_rows: int, n_classes: int
) -> tuple[np.ndarray, Predictions]:
    """Return `(y_true, predictions)`; positive real values if `n_classes` is 0."""
    rng = np.random.default_rng(0)
    if not n_classes:
        values = rng.uniform(1, 9, n_rows)
        return values, Predictions(values * rng.uniform(0.5, 2, n_rows))
    y_true = (n_classes * rng.random(n_rows) ** 2).astype(np.intp)  # imbalanced
    y_true[:n_classes] = np.arange(n_classes)
    odds = rng.random((n_rows, n_classes)) + 0.4 * np.eye(n_classes)[y_true]
    probabilities = odds / odds.sum(axis=1, keepdims=True)
    decisions = np.log(odds if n_classes > 2 else odds[:, 1] / odds[:, 0])
    return y_true, Predictions(odds.argmax(axis=1), decisions, probabilities)
