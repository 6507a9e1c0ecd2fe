"""Build the errors and warnings that report failures in a search."""

import warnings
from collections import Counter
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import FitFailedWarning, UndefinedMetricWarning

from skdominance._scoring.predictions import CLASS_SCORES, Predictions
from skdominance.model_selection._history import INCUMBENT_COUNT, RungHistory

_MAX_CAUSES = 5  # distinct error messages listed, to keep a warning short
_NON_FINITE_SCORE_MESSAGE = (
    "the score was not finite (R2 is undefined on one sample, and ROC AUC on one "
    "class). Use larger test folds, or another scoring"
)


def select_final_history(histories: Sequence[RungHistory]) -> RungHistory | None:
    """Return the history of the rung from which the best model is selected.

    That is the largest rung with a complete evaluation, skipping rungs that timed out
    with fewer than `INCUMBENT_COUNT`. If all did, it is the smallest, or else None.
    """
    usable = [history for history in histories if len(history.ranking)]
    sufficient = [
        h for h in usable if len(h.ranking) >= INCUMBENT_COUNT or not h.timed_out
    ]
    return sufficient[-1] if sufficient else next(iter(usable), None)


def make_no_result_error(histories: Sequence[RungHistory]) -> Exception:
    """Return the error that explains why no evaluation is complete."""
    statuses = _count_statuses(histories)
    if statuses["timeout"] or not statuses:
        return ValueError(
            "The time limit ended before any candidate was evaluated on all splits. "
            "Raise max_time or max_candidate_time, or lower cv, n_repeats or "
            f"max_samples.{_format_failure_causes(histories)}"
        )
    if not statuses["failed"]:
        return ValueError(
            "The solver converged for no candidate. Lower the range of C, or scale "
            "the columns."
        )
    return ValueError(
        f"All the {statuses.total()} candidates failed. Fix the cause, or set "
        f"error_score='raise' to see a traceback.{_format_failure_causes(histories)}"
    )


def warn_search_issues(histories: Sequence[RungHistory], final: RungHistory) -> None:
    """Warn of failed candidates, undefined scores, and a trivial best model."""
    statuses = _count_statuses(histories)
    if statuses["failed"]:
        _warn_caller(
            f"{statuses['failed']} of {statuses.total()} candidates failed, and rank "
            f"last. Set error_score='raise' to see a traceback."
            f"{_format_failure_causes(histories)}",
            FitFailedWarning,
        )
    if len(excluded_splits := np.flatnonzero(~final.valid_split_mask)):
        _warn_caller(
            f"The score is undefined on the splits {excluded_splits.tolist()} for "
            "every candidate, so they are left out of the means. Use fewer or "
            "stratified folds to avoid that.",
            UndefinedMetricWarning,
        )
    elif _is_no_better_than_majority(final):
        _warn_caller(
            "No candidate beats always predicting the majority class. Either the "
            "features are uninformative, or class imbalance requires another metric, "
            "such as scoring='balanced_accuracy' or 'average_precision'.",
            UserWarning,
        )


def _is_no_better_than_majority(history: RungHistory) -> bool:
    data = history.objective.data
    name = history.objective.scoring.primary.name
    if data.target is None or name not in ("accuracy", "balanced_accuracy"):
        return False
    weights = np.ones(data.n_rows) if data.weights is None else data.weights
    majority = np.bincount(data.target, weights).argmax()
    majority_scores = [
        CLASS_SCORES[name](
            data.target[test], Predictions(np.full(len(test), majority)), weights[test]
        )
        for _, test in history.objective.rung.splits
    ]
    return bool(
        history.scores[history.ranking].sum(axis=1).max() <= sum(majority_scores) + 1e-9
    )


def _count_statuses(histories: Sequence[RungHistory]) -> Counter[str]:
    return Counter(status for history in histories for status in history.statuses)


def _format_failure_causes(histories: Sequence[RungHistory]) -> str:
    causes = Counter(
        next(
            (fit.error for fit in evaluation.result.folds if fit.error),
            _NON_FINITE_SCORE_MESSAGE,
        )
        for history in histories
        for evaluation, status in zip(
            history.evaluations, history.statuses, strict=True
        )
        if status == "failed"
    )
    return "".join(f"\n{n} x {cause}" for cause, n in causes.most_common(_MAX_CAUSES))


def _warn_caller(message: str, category: type[Warning]) -> None:
    warnings.warn(message, category, stacklevel=5)
