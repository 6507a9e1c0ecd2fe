"""Select the final model from the histories, and refit it."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.base import RegressorMixin

from skdominance._scoring.predictions import ScorerInfo
from skdominance._validation import get_final_step
from skdominance.model_selection import _cv_results, _selection
from skdominance.model_selection._context import SearchContext
from skdominance.model_selection._data import Dataset
from skdominance.model_selection._evaluation._base import Evaluator, fit_on_rows
from skdominance.model_selection._history import INCUMBENT_COUNT, RungHistory
from skdominance.model_selection._inspection._baselines import score_baselines
from skdominance.model_selection._inspection._columns import find_used_columns
from skdominance.model_selection._inspection._conformal import ScoreDistribution
from skdominance.model_selection._inspection._diagnostics import build_diagnostics
from skdominance.model_selection._inspection._encoded import EncodedModel
from skdominance.model_selection._inspection._importances import compute_importances
from skdominance.model_selection._inspection._intervals import (
    IntervalModel,
    find_natural_range,
    select_scale_columns,
)
from skdominance.model_selection._inspection._out_of_fold import OutOfFold
from skdominance.model_selection._inspection._reduced_model import (
    estimate_refit_ratio,
    score_forward_in_time,
)
from skdominance.model_selection._inspection._selection_bias import (
    estimate_selection_bias,
)
from skdominance.model_selection._inspection._shapley import make_background
from skdominance.model_selection._options import Options
from skdominance.model_selection._records import Evaluation, Selection
from skdominance.model_selection._refit import (
    estimate_reserved_seconds,
    fit_before_deadline,
)
from skdominance.model_selection._result import SearchResult
from skdominance.model_selection._scoring import SINGLE_METRIC, Scoring
from skdominance.model_selection._split_plan import Rung


def select_final_model(
    context: SearchContext,
    options: Options,
    histories: Sequence[RungHistory],
    stale: Sequence[Evaluation],
    deadline: float,
    final: RungHistory,
    *,
    was_interrupted: bool = False,
) -> tuple[SearchResult, OutOfFold | None]:
    """Select among the evaluations of `final`. If `was_interrupted`, fit nothing.

    Also return the selection's predictions, which the result must not keep.
    """
    current_rows = _cv_results.list_current_rows(histories, final)
    rows = [*map(_cv_results.make_stale_row, stale), *current_rows]
    cv_results = _cv_results.make_cv_results(rows, final, options.error_score)
    ensemble = context.policy.select_ensemble(final)
    if callable(options.refit):  # it never sees the stale rows
        current = _cv_results.make_cv_results(current_rows, final, options.error_score)
        index = _selection.call_refit_callable(options.refit, current)
        selection = Selection.from_evaluation(current_rows[index].evaluation)
    elif options.selection == "ensemble":
        selection = ensemble
    else:
        is_too_slow = was_interrupted and options.selection == "holdout"
        rule = "best" if is_too_slow else options.selection
        selection = Selection.from_evaluation(_select_single(context, final, rule))

    # An interrupted resume may not reach every stored id, so renumber them as rows.
    exported = {
        row.evaluation.id: replace(
            row.evaluation, id=index, result=row.evaluation.result.drop_predictions()
        )
        for index, row in enumerate(rows)
    }

    def export_selection(chosen: Selection) -> Selection:
        members = [exported[id_] for id_ in chosen.ids]
        return Selection(members, chosen.weights, chosen.result.drop_predictions())

    data = context.data
    objective = final.objective
    scoring = _infer_default_metric(context.scoring, options)
    key = context.scoring.get_primary_metric(final.example_scores)
    best_row = exported[selection.ids[0]].id
    score = cv_results[f"mean_test_{key}"][best_row]
    bias_variance = cv_results["bias"][best_row], cv_results["variance"][best_row]
    if len(selection.members) > 1:
        scores = objective.get_scores(selection.result.folds)
        score = np.mean(scores, where=final.valid_split_mask)
        bias_variance = objective.compute_bias_variance(selection.result)
    score_name = key if key != SINGLE_METRIC else scoring.primary.name or key
    result = SearchResult(
        policy=context.policy,
        scoring=context.scoring,
        seed=context.plan.seed,
        n_splits=len(objective.rung.splits),
        n_rows=data.n_rows,
        n_usable_rows=len(data.used_rows),
        classes=data.classes,
        columns=None if data.table is None else data.table.columns,
        timed_out=any(history.timed_out for history in histories),
        cv_results=cv_results,
        evaluations=list(exported.values()),
        ranking=[exported[e.id].id for e in final.ranked_evaluations],
        selection=export_selection(selection),
        ensemble=export_selection(ensemble),
        score=score,
        bias_variance=bias_variance,
        metric_key=key,
        score_name=options.scoring if isinstance(options.scoring, str) else score_name,
        is_multimetric=context.scoring.is_multimetric(final.example_scores),
        is_additive=objective.is_additive,
        loss_name=objective.loss_name,
    )
    # A callable refit may select a row from another rung, which has other splits.
    if was_interrupted or best_row not in result.ranking:
        return result, None
    front = np.flatnonzero(cv_results["pareto_rank"] == 0).tolist()
    shown = sorted({*front, *result.selection.ids, *result.ranking[:INCUMBENT_COUNT]})
    compared = [selection.result, *(rows[row].evaluation.result for row in shown)]
    errors = final.compute_paired_differences(compared)[1][1:]
    out_of_fold = OutOfFold.from_result(selection.result, data, objective.rung)
    result = replace(
        result,
        score_error=objective.estimate_score_error(
            selection.result, final.valid_split_mask
        ),
        difference_errors=dict(zip(shown, errors.tolist(), strict=True)),
        baselines=score_baselines(
            context,
            options.estimator,
            final,
            scoring,
            deadline - estimate_reserved_seconds(context, options, final),
        ),
        selection_bias=estimate_selection_bias(
            final, scoring, out_of_fold, len(selection.members)
        ),
        diagnostics=build_diagnostics(out_of_fold, data.classes),
    )
    return result, out_of_fold


def _select_single(
    context: SearchContext, history: RungHistory, rule: str
) -> Evaluation:
    if rule == "best":
        return _selection.select_best_score(history)
    if rule == "parsimonious":
        tied = _selection.find_tied_with_best(history)
        return min(tied, key=lambda e: context.space.count_optional_steps(e.params))
    rows = history.objective.rung.rows
    evaluator = context.make_evaluator(Rung(rows, [(rows, context.plan.holdout)]))

    def score_on_holdout(evaluation: Evaluation) -> float:
        folds = context.evaluate_params(evaluator, evaluation.params).folds
        return np.nanmax([-np.inf, *evaluator.objective.get_scores(folds)])

    return max(_selection.find_pareto_front(history), key=score_on_holdout)


def _infer_default_metric(scoring: Scoring, options: Options) -> Scoring:
    """Recognise R2 as the inherited `score` method of a user's regressor."""
    if options.estimator is None or options.scoring is not None:
        return scoring
    estimator_type = type(get_final_step(options.estimator)[1])
    if getattr(estimator_type, "score", None) is not RegressorMixin.score:
        return scoring
    info = ScorerInfo(frozenset({"predict"}), "r2")
    return replace(scoring, scorer_info={SINGLE_METRIC: info})


def refit_final_model(
    result: SearchResult,
    out_of_fold: OutOfFold | None,
    context: SearchContext,
    options: Options,
    final: RungHistory,
    deadline: float,
) -> SearchResult:
    """Return `result` with the selected model refitted, and what describes it."""
    rung = final.objective.rung
    data = context.data
    scoring = context.scoring
    selection = result.selection
    model = context.policy.build_final_estimator(selection, result.seed, options.n_jobs)
    is_calibrated = context.space.calibration is not None
    if is_calibrated and scoring.needs_tuned_labels and not callable(scoring.refit):
        # Its decision rule differs from the candidate's, so its score does too.
        tuned = Evaluator(final.objective).evaluate(model)
        scores = final.objective.get_scores(tuned.folds)
        result = replace(
            result,
            score=float(np.mean(scores, where=final.valid_split_mask)),
            diagnostics=build_diagnostics(
                OutOfFold.from_result(tuned, data, rung), data.classes
            ),
        )
    context.clear_caches()
    with context.space.limit_threads():
        if data.table is None:
            start_time = time.perf_counter()
            model = fit_on_rows(model, data)
            n_rows = data.n_rows
        else:
            with np.errstate(all="ignore"):
                importances = compute_importances(context, rung, selection, deadline)
                result = replace(result, importances=importances)
                if time.time() < deadline:
                    forward_score = score_forward_in_time(context, selection)
                    result = replace(result, forward_score=forward_score)
                if time.time() < deadline and data.classes is None:
                    ratio = estimate_refit_ratio(context, rung, selection)
                    result = replace(result, refit_ratio=ratio)
            start_time = time.perf_counter()
            model, n_rows = fit_before_deadline(
                context, model, rung, selection.members, deadline
            )
        refit_time = time.perf_counter() - start_time
        result = replace(
            result, model=model, n_fitted_rows=n_rows, refit_time=refit_time
        )
        if n_rows < len(data.used_rows):  # max_time may have left it no more rows
            result = replace(result, refit_ratio=1.0)
        with np.errstate(all="ignore"):
            return _calibrate_uncertainty(
                _describe_columns(result, data), data, out_of_fold
            )


def _describe_columns(result: SearchResult, data: Dataset) -> SearchResult:
    """Add a built-in model's schema and background, and normalise its importances."""
    if result.importances is None:
        return result
    model = EncodedModel(result.model)
    importances = np.zeros_like(result.importances)
    used = find_used_columns(result.model)
    importances[:, used] = result.importances[:, used]
    return replace(
        result,
        columns=model.encoder.columns_,
        importances=importances / (importances.mean(axis=0).sum() or 1.0),
        background=make_background(model, data),
    )


def _calibrate_uncertainty(
    result: SearchResult, data: Dataset, out_of_fold: OutOfFold | None
) -> SearchResult:
    """Add what `predict_set` or `predict_interval` needs, if the predictions allow."""
    if out_of_fold is None or not out_of_fold.units.any():
        return result
    target = out_of_fold.target
    if out_of_fold.rule is not None:
        scores = 1 - out_of_fold.values[np.arange(len(target)), target].astype(float)
        return replace(
            result, set_scores=ScoreDistribution.from_scores(scores, out_of_fold)
        )
    if data.classes is not None:
        return result
    # The scale of a user's estimator depends only on its prediction.
    encoded = np.empty((len(target), 0))
    background = encoded[:1]
    relevances = {}
    if data.table is not None and result.importances is not None:
        model = EncodedModel(result.model)
        encoded = model.encode_rows(data.table.take_rows(out_of_fold.rows))
        background = result.background
        relevances = select_scale_columns(
            encoded, model.encoder, result.importances.mean(axis=0)
        )
    bounds = find_natural_range(np.asarray(data.target)[data.used_rows])
    interval_model = IntervalModel(
        out_of_fold, encoded, background, relevances, result.refit_ratio, bounds
    )
    return replace(result, interval_model=interval_model)
