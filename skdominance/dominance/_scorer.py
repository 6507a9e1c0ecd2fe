"""A scorer that applies any classification metric to predicted pair labels."""

from collections.abc import Callable
from functools import partial

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from skdominance.dominance._classifier import DominanceClassifier, contains_classifier
from skdominance.dominance._objective_values import compute_balanced_accuracy


def _score_pairs(
    estimator: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike,
    *,
    metric: Callable[..., float],
) -> float:
    if isinstance(estimator, DominanceClassifier):
        return estimator._score_with_metric(X, y, metric)
    if hasattr(estimator, "best_estimator_"):
        return _score_pairs(estimator.best_estimator_, X, y, metric=metric)
    if isinstance(estimator, Pipeline):
        for step_index, (_, step) in enumerate(estimator.steps):
            if contains_classifier(step):
                X = estimator[:step_index].transform(X) if step_index else X
                return _score_pairs(step, X, y, metric=metric)
    raise TypeError(
        "This scorer needs a DominanceClassifier, or a Pipeline or search containing "
        f"one, got {estimator!r}. Score a classifier of pairs with 'balanced_accuracy'."
    )


def make_dominance_scorer(
    score_func: Callable[..., float] | None = None, **kwargs: object
) -> Callable[[BaseEstimator, ArrayLike, ArrayLike], float]:
    """Make a `scoring` argument that scores the predicted relations within a fold.

    The scorer takes a :class:`~skdominance.DominanceClassifier`, or a Pipeline with
    one at any step, and scores the same pairs as its ``score`` method.

    Parameters
    ----------
    score_func : callable, default=None
        ``score_func(y_true, y_pred, **kwargs)`` on labels -1, 0 and 1, where
        greater is better. None is balanced accuracy.
    **kwargs : dict
        Passed to `score_func`.

    Returns
    -------
    callable
        ``scorer(estimator, X, F)``.

    Examples
    --------
    >>> from sklearn.metrics import f1_score
    >>> from sklearn.model_selection import cross_val_score
    >>> from skdominance.datasets import make_zdt_population
    >>> from skdominance.dominance import DominanceClassifier, make_dominance_scorer
    >>> X, F = make_zdt_population("zdt2", n_var=5, generation=1, random_state=0)
    >>> scorer = make_dominance_scorer(f1_score, average="macro")
    >>> cross_val_score(DominanceClassifier(), X, F, scoring=scorer, cv=2).round(1)
    array([1., 1.])
    """
    metric: Callable[..., float] = score_func or compute_balanced_accuracy
    return partial(_score_pairs, metric=partial(metric, **kwargs))
