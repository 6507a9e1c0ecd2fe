"""Identify scikit-learn's own metric functions inside a scorer, without calling it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from inspect import signature
from typing import Any, Literal

import numpy as np
from sklearn import metrics

# Each row: a metric function, the keywords that it needs, and the scorer name that it
# then equals. The first matching row applies.
_KNOWN_METRICS: list[tuple[Any, dict[str, object], str]] = [
    (metrics.accuracy_score, {}, "accuracy"),
    (metrics.top_k_accuracy_score, {"k": 1}, "accuracy"),
    (metrics.f1_score, {"average": "micro"}, "accuracy"),
    (metrics.precision_score, {"average": "micro"}, "accuracy"),
    (metrics.recall_score, {"average": "micro"}, "accuracy"),
    (metrics.recall_score, {"average": "weighted"}, "accuracy"),
    (metrics.recall_score, {"average": "macro"}, "balanced_accuracy"),
    (metrics.balanced_accuracy_score, {}, "balanced_accuracy"),
    (metrics.f1_score, {}, "f1"),
    (metrics.fbeta_score, {"beta": 1}, "f1"),
    (metrics.roc_auc_score, {}, "roc_auc"),
    (metrics.log_loss, {}, "neg_log_loss"),
    (metrics.mean_squared_error, {}, "neg_mean_squared_error"),
    (metrics.mean_tweedie_deviance, {}, "neg_mean_squared_error"),
    (metrics.root_mean_squared_error, {}, "neg_root_mean_squared_error"),
    (metrics.r2_score, {}, "r2"),
    (metrics.d2_tweedie_score, {}, "r2"),
]
# Keywords that may have any value. Every other one must have its default.
_FREE_KEYWORDS = {
    "average",
    "force_finite",
    "labels",
    "multi_class",
    "multioutput",
    "pos_label",
    "zero_division",
}


@dataclass(frozen=True)
class Statistic:
    """The statistic of the target's distribution that a regression metric rewards.

    `kind` is one of:

    - "mean": the mean, under the Tweedie deviance of `power`. Power 0 is the squared
      error, 1 the Poisson deviance and 2 the gamma deviance.
    - "quantile": the quantile `alpha`. Absolute errors reward the median.
    - "relative": the median weighted by ``1 / |y|``, which minimises the MAPE.
    - "log_mean": ``expm1(mean(log1p(y)))``, which minimises the RMSLE.
    """

    kind: Literal["mean", "quantile", "relative", "log_mean"]
    alpha: float = 0.5
    power: float = 0.0


# The keywords `alpha` and `power` of a metric override the fields of the same name.
_STATISTICS: list[tuple[Any, Statistic]] = [
    (metrics.mean_squared_error, Statistic("mean")),
    (metrics.root_mean_squared_error, Statistic("mean")),
    (metrics.r2_score, Statistic("mean")),
    (metrics.explained_variance_score, Statistic("mean")),
    (metrics.mean_tweedie_deviance, Statistic("mean")),
    (metrics.d2_tweedie_score, Statistic("mean")),
    (metrics.mean_poisson_deviance, Statistic("mean", power=1.0)),
    (metrics.mean_gamma_deviance, Statistic("mean", power=2.0)),
    (metrics.mean_absolute_error, Statistic("quantile")),
    (metrics.median_absolute_error, Statistic("quantile")),
    (metrics.d2_absolute_error_score, Statistic("quantile")),
    (metrics.mean_pinball_loss, Statistic("quantile")),
    (metrics.d2_pinball_score, Statistic("quantile")),
    (metrics.mean_absolute_percentage_error, Statistic("relative")),
    (metrics.mean_squared_log_error, Statistic("log_mean")),
    (metrics.root_mean_squared_log_error, Statistic("log_mean")),
]


def _unpack_scorer(scorer: Callable[..., object]) -> tuple[Any, dict[str, Any]]:
    """Return the metric function of a result of `make_scorer`, and its keywords.

    The function is None if the scorer maximises a loss or minimises a score.
    """
    # The attributes of a scorer are private, so they are found by type, not by name.
    metric = next(filter(callable, vars(scorer).values()), None)
    keywords = next((v for v in vars(scorer).values() if isinstance(v, dict)), {})
    if type(metric) is partial and not metric.args:
        keywords = metric.keywords | keywords
        metric = metric.func
    is_score = getattr(metric, "__name__", "").endswith("_score")
    is_negated = "greater_is_better=False" in repr(scorer)
    return None if is_score == is_negated else metric, keywords


def identify_statistic(scorer: Callable[..., object]) -> Statistic | None:
    """Return what a result of `make_scorer` or `get_scorer` rewards, if known."""
    metric, keywords = _unpack_scorer(scorer)
    for function, statistic in _STATISTICS:
        if metric is function:
            alpha = keywords.get("alpha", statistic.alpha)
            power = keywords.get("power", statistic.power)
            return Statistic(statistic.kind, float(alpha), float(power))
    return None


def identify_metric(
    scorer: Callable[..., object], classes: np.ndarray | None
) -> tuple[str | None, tuple[int, ...]]:
    """Return `(name, f1_classes)` for a result of `make_scorer` or `get_scorer`.

    `name` is the built-in scorer that `scorer` equals, or None. For an F1 score it is
    None, and `f1_classes` holds the indices in `classes` that the score averages.
    The response method is not checked.
    """
    metric, keywords = _unpack_scorer(scorer)
    if (name := _find_scorer_name(metric, keywords)) is None:
        return None, ()
    if classes is None:
        return name, ()
    average = keywords.get("average", "binary")
    labels = keywords.get("labels")
    if name == "f1" and average == "binary":
        labels = [keywords.get("pos_label", 1)]
    indices = np.flatnonzero(np.isin(classes, classes if labels is None else labels))
    if labels is not None and len(labels) != len(indices):
        return None, ()
    is_complete = len(indices) == len(classes)
    if is_complete and name != "f1":
        return name, ()
    if metric not in (metrics.f1_score, metrics.fbeta_score):
        return None, ()
    has_formula = indices.tolist() in ([0], [1]) or (is_complete and average == "macro")
    return None, tuple(indices.tolist()) if has_formula else ()


def _find_scorer_name(metric: Any, keywords: dict[str, Any]) -> str | None:
    """Return the name in the first row of `_KNOWN_METRICS` that matches, or None."""
    for function, required, name in _KNOWN_METRICS:
        if metric is function and required.items() <= keywords.items():
            parameters = signature(function).parameters
            if all(
                np.array_equal(keywords[key], parameters[key].default)
                for key in keywords.keys() - required.keys() - _FREE_KEYWORDS
            ):
                return name
    return None
