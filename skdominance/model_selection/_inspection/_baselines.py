"""Score a constant and a linear model on the search's own splits.

A baseline is omitted if it would be costly, or if it raises an error.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array, get_tags

from skdominance._scoring.identity import Statistic
from skdominance._scoring.predictions import Predictions
from skdominance._validation import normalize_weights
from skdominance.model_selection._context import SearchContext
from skdominance.model_selection._data import Dataset
from skdominance.model_selection._evaluation._fold_steps import make_median_imputer
from skdominance.model_selection._evaluation._out_of_fold import OutOfFoldEvaluator
from skdominance.model_selection._history import RungHistory
from skdominance.model_selection._metadata import Metadata
from skdominance.model_selection._objective import OutOfFoldObjective
from skdominance.model_selection._records import StoppingCriteria
from skdominance.model_selection._scoring import Scoring
from skdominance.model_selection._spaces._built_in import BuiltInSpace, build_pipeline
from skdominance.preprocessing import TotalVarianceScaler
from skdominance.svm import LeastSquaresSVC, LeastSquaresSVR

# Constants for a user's regression metric, which may reward any statistic.
_CANDIDATE_STATISTICS = [
    Statistic("mean"),
    *(Statistic("quantile", alpha) for alpha in (0.1, 0.25, 0.5, 0.75, 0.9)),
]
# Values of C on columns of total variance 1: strong regularisation for noisy or wide
# tables, and almost none.
_C_VALUES = (1.0, 100.0)
# A user's estimator may be fast, so these limits keep its linear baseline to some
# hundredths of a second.
_MAX_SPLITS = 50
_MAX_ELEMENTS = 1e6  # in X, and in all training folds together
_MAX_OPERATIONS = 1e8  # elements of the training folds, times min(X.shape)


def score_baselines(
    context: SearchContext,
    estimator: BaseEstimator | None,
    history: RungHistory,
    scoring: Scoring,
    deadline: float,
) -> dict[str, float]:
    """Return the mean primary score of each baseline that has one.

    `estimator` is the user's, or None for a built-in space.
    """
    if context.data.target is None or scoring.has_response_method("model"):
        return {}
    rung = history.objective.rung
    objective = OutOfFoldObjective(
        context.data, replace(scoring, raise_errors=False), rung
    )
    scorers = {
        "linear": lambda: _score_linear_models(context, estimator, objective, deadline),
        "constant": lambda: _score_constant_models(objective),
    }
    best_scores = {}
    for name, score_splits in scorers.items():
        # The user did not request the baselines, so their errors are not reported.
        with suppress(Exception), np.errstate(all="ignore"):
            means = np.mean(score_splits(), axis=1, where=history.valid_split_mask)
            best_scores[name] = float(means[np.isfinite(means)].max())
    return best_scores


def _score_constant_models(objective: OutOfFoldObjective) -> list[list[float]]:
    """Return the scores on each split, for each of the constants that may be best."""
    data = objective.data
    scoring = objective.scoring
    # The first constant is optimal under every recognised metric.
    n_constants = 1 if scoring.primary.name or scoring.primary.statistic else None
    by_split = [
        [
            scoring.get_primary_score(
                scoring.score_predictions(predictions, data, test)[0]
            )
            for predictions in _predict_constants(
                data, train, len(test), scoring.primary.statistic
            )[:n_constants]
        ]
        for train, test in objective.rung.splits
    ]
    return np.transpose(by_split).tolist()


def _predict_constants(
    data: Dataset, train: np.ndarray, n_test: int, statistic: Statistic | None
) -> list[Predictions]:
    """Return the constants that may be best, or the majority and the minority class."""
    assert data.target is not None
    target = data.target[train]
    weights = None if data.weights is None else data.weights[train]
    if data.classes is None:
        statistics = [statistic] if statistic else _CANDIDATE_STATISTICS
        values = [_compute_statistic(s, target, weights) for s in statistics]
        return [Predictions(np.full(n_test, value)) for value in values]
    totals = np.bincount(target, weights, len(data.classes))
    class_prior = np.tile(totals / totals.sum(), (n_test, 1))
    decisions = class_prior[:, 1] if len(totals) == 2 else class_prior
    labels = totals.argmax(), totals.argmin()
    return [
        Predictions(np.full(n_test, label), decisions, class_prior) for label in labels
    ]


def _compute_statistic(
    statistic: Statistic, target: np.ndarray, weights: np.ndarray | None
) -> float:
    if statistic.kind == "mean":
        return np.average(target, weights=weights)
    if statistic.kind == "log_mean":
        return np.expm1(np.average(np.log1p(target), weights=weights))
    if statistic.kind == "relative":
        sizes = np.maximum(np.abs(target), np.finfo(float).eps)
        weights = (1 if weights is None else weights) / sizes
    return np.quantile(target, statistic.alpha, method="inverted_cdf", weights=weights)


def _score_linear_models(
    context: SearchContext,
    estimator: BaseEstimator | None,
    objective: OutOfFoldObjective,
    deadline: float,
) -> list[list[float]]:
    """Return the scores on each split, for each strength of the ridge."""
    data = objective.data
    steps: list[tuple[str, BaseEstimator]] = [("impute", make_median_imputer())]
    if isinstance(context.space, BuiltInSpace):
        if context.space.meta.is_sparse:  # every candidate is linear
            return []
        steps = context.space.make_shared_steps()
    elif numeric_data := _to_numeric_dataset(estimator, objective):
        objective = replace(objective, data=numeric_data)
    else:
        return []
    evaluator = context.get_evaluator(len(objective.rung.rows))  # with its cached folds
    if not isinstance(evaluator, OutOfFoldEvaluator):
        evaluator = OutOfFoldEvaluator(objective, is_built_in=True)
    model_class = LeastSquaresSVR if data.classes is None else LeastSquaresSVC
    steps += [("scale", StandardScaler()), ("spread", TotalVarianceScaler())]
    models = (
        build_pipeline([*steps, ("svm", model_class(kernel="linear", C=C))])
        for C in _C_VALUES
    )
    results = [
        evaluator.evaluate(model, StoppingCriteria(deadline)) for model in models
    ]
    return [objective.get_scores(r.folds) for r in results if not r.stop_reason]


def _to_numeric_dataset(
    estimator: BaseEstimator, objective: OutOfFoldObjective
) -> Dataset | None:
    """Return the data as a float matrix, or None if unsuitable or too large."""
    data = objective.data
    shape = list(getattr(data.X, "shape", ()))
    if len(shape) != 2 or get_tags(estimator).input_tags.pairwise:
        return None
    n_elements = shape[1] * sum(len(train) for train, _ in objective.rung.splits)
    if max(n_elements, shape[0] * shape[1]) > _MAX_ELEMENTS:
        return None
    if (
        n_elements * min(shape) > _MAX_OPERATIONS
        or len(objective.rung.splits) > _MAX_SPLITS
    ):
        return None
    X = check_array(data.X, dtype=np.float64, ensure_all_finite="allow-nan")
    weights = None if data.weights is None else normalize_weights(data.weights)
    metadata = Metadata({}, data.metadata.score, {}, data.metadata.routed)
    return replace(
        data, X=X, y=np.ravel(data.y), metadata=metadata, fit_weights=weights
    )
