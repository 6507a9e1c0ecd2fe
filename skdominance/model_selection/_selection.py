"""Rules that select one of a rung's complete evaluations."""

from collections.abc import Callable
from numbers import Integral

import numpy as np

from skdominance.model_selection._history import RungHistory
from skdominance.model_selection._records import Evaluation, Params
from skdominance.pareto import is_nondominated

# A candidate within this many standard errors of the best one is tied with it.
_TIE_STANDARD_ERRORS = 1.5


def find_tied_with_best(history: RungHistory) -> list[Evaluation]:
    """Return the evaluations that are statistically tied with the best, best first."""
    evaluations = [history.evaluations[i] for i in _find_nonconstant(history)]
    results = [evaluation.result for evaluation in evaluations]
    differences, errors = history.compute_paired_differences(results)
    is_tied = differences <= _TIE_STANDARD_ERRORS * errors
    return [evaluations[index] for index in np.flatnonzero(is_tied)]


def select_best_score(history: RungHistory) -> Evaluation:
    """Return the highest mean score. The objective value breaks ties."""
    scores = history.scores[history.ranking][:, history.valid_split_mask]
    return history.ranked_evaluations[scores.mean(axis=1).argmax()]


def find_pareto_front(history: RungHistory) -> list[Evaluation]:
    """Return the non-dominated evaluations, best first."""
    indices = _find_nonconstant(history)
    is_on_front = is_nondominated(history.get_pareto_objectives(indices))
    return [history.evaluations[index] for index in indices[is_on_front]]


def call_refit_callable(refit: Callable[[Params], int], cv_results: Params) -> int:
    """Return the row that a callable `refit` selects, with GridSearchCV's errors."""
    index = refit(cv_results)
    if not isinstance(index, Integral):
        raise TypeError(
            f"best_index_ returned is not an integer: refit gave {index!r}."
        )
    if not 0 <= int(index) < len(cv_results["params"]):
        raise IndexError(f"best_index_ index out of range: refit gave {index}.")
    return int(index)


def _find_nonconstant(history: RungHistory) -> np.ndarray:
    """Return the ranking without constant predictors, except for the best candidate.

    A constant predictor has zero variance, which would put it on every front.
    """

    def is_constant(index: int) -> bool:
        predictions = history.evaluations[index].result.predictions
        predictions = [part for part in predictions if len(part) > 1]
        return bool(predictions) and all((p == p[0]).all() for p in predictions)

    best, *others = history.ranking.tolist()
    return np.array([best, *(index for index in others if not is_constant(index))])
