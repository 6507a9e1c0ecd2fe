"""Detect stale evaluations by repeating a few of them.

The fingerprint covers the user's code, but identifies library code only by name. So for
each built-in option, and each skdominance class within a user's estimator, the best
stored candidate that uses it is re-evaluated. Other estimators are never refitted.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from skdominance.model_selection._context import SearchContext
from skdominance.model_selection._records import Evaluation, FoldResult, Params
from skdominance.model_selection._spaces._base import ModelSpace

# Relative tolerance, above single-precision rounding differences between machines.
_RTOL = 1e-4


def is_current(context: SearchContext, stored: Sequence[Evaluation]) -> bool:
    """Check that `context.plan` and the `stored` evaluations are still valid."""
    space = context.space
    if not np.isin(context.plan.rungs[-1].rows, context.data.used_rows).all():
        return False
    if not all(is_in_space(space, evaluation.point) for evaluation in stored):
        return False
    check_counts: Counter[Hashable] = Counter()
    for evaluation in sorted(stored, key=lambda item: _get_check_order(context, item)):
        components = space.list_library_components(evaluation.params)
        is_unchecked = any(
            check_counts[c] < space.staleness_check_count for c in components
        )
        if evaluation.result.folds and is_unchecked:
            check_counts.update(components)
            if _has_changed(context, evaluation):
                return False
    return True


def repeat_evaluation(context: SearchContext, evaluation: Evaluation) -> Evaluation:
    """Re-evaluate a candidate on the splits that `evaluation` has results for."""
    evaluator = context.get_evaluator(evaluation.n_resources)
    fold_indices = range(len(evaluation.result.folds))
    with context.space.limit_threads():
        result = context.evaluate_params(
            evaluator, evaluation.params, None, fold_indices
        )
    stop_reason = result.stop_reason or evaluation.result.stop_reason
    return replace(evaluation, result=replace(result, stop_reason=stop_reason))


def is_in_space(space: ModelSpace, point: Params) -> bool:
    try:
        space.variables.encode(point)
    except ValueError:
        return False
    return True


def _get_check_order(
    context: SearchContext, evaluation: Evaluation
) -> tuple[int, bool, float]:
    """Sort by rung, then by descending score: a trivial model can mask a change."""
    result = evaluation.result
    total = sum(
        context.scoring.get_primary_score(fold.test_scores) for fold in result.folds
    )
    return (
        evaluation.n_resources,
        bool(result.stop_reason),
        np.inf if np.isnan(total) else -total,
    )


def _has_changed(context: SearchContext, evaluation: Evaluation) -> bool:
    repeated = repeat_evaluation(context, evaluation)
    if _is_same_evaluation(repeated, evaluation):
        return False
    # An unseeded step or scorer differs on every run, which is not a code change.
    context.clear_caches()
    return _is_same_evaluation(repeated, repeat_evaluation(context, evaluation))


def _is_same_evaluation(one: Evaluation, other: Evaluation) -> bool:
    folds = one.result.folds
    other_folds = other.result.folds
    return len(folds) == len(other_folds) and all(
        map(_is_same_fold, folds, other_folds)
    )


def _is_same_fold(one: FoldResult, other: FoldResult) -> bool:
    if one.test_scores.keys() != other.test_scores.keys() or not _is_close(
        one.loss, other.loss
    ):
        return False
    # Without a loss, two models may predict differently and still score the same.
    return all(
        _is_close(one.test_scores[key], other.test_scores[key])
        for key in one.test_scores
    ) and (
        one.loss is not None
        or other.predictions is None
        or _is_close(one.predictions, other.predictions)
    )


def _is_close(one: np.ndarray | float | None, other: np.ndarray | float | None) -> bool:
    a = np.array(one, float)
    b = np.array(other, float)
    return a.shape == b.shape and np.allclose(a, b, _RTOL, 1e-12, equal_nan=True)
