"""Convert evaluations to `cv_results_`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from skdominance.model_selection._history import RungHistory
from skdominance.model_selection._records import Evaluation, Params
from skdominance.pareto import pareto_rank


class ResultRow(NamedTuple):
    """An evaluation, with the values that depend on the others of its rung."""

    evaluation: Evaluation
    status: str
    valid_split_mask: np.ndarray
    bias_variance: np.ndarray | tuple[float, float] = (np.nan, np.nan)
    #: -1 if the evaluation cannot be selected.
    pareto_rank: int = -1


def list_current_rows(
    histories: Sequence[RungHistory], final: RungHistory
) -> list[ResultRow]:
    """Return the rows of all rungs by id. Only those of `final` have Pareto ranks."""
    rows: list[ResultRow] = []
    for history in histories:
        ranks = np.full(len(history.evaluations), -1)
        if history is final:
            ranks[final.ranking] = pareto_rank(
                final.get_pareto_objectives(final.ranking)
            )
        masks = [history.valid_split_mask] * len(ranks)
        columns = history.evaluations, history.statuses, masks, history.bias_variance
        rows += map(ResultRow, *columns, ranks)
    # After n_iter is raised, an early rung gains evaluations later than the next rung.
    return sorted(rows, key=lambda row: row.evaluation.id)


def make_stale_row(evaluation: Evaluation) -> ResultRow:
    # A complete evaluation lacks a score only on splits where all candidates did.
    valid_mask = [
        evaluation.result.stop_reason is not None
        or np.isfinite(list(fold.test_scores.values())).any()
        for fold in evaluation.result.folds
    ]
    return ResultRow(evaluation, "stale", np.array(valid_mask, bool))


def make_cv_results(
    rows: Sequence[ResultRow], final: RungHistory, error_score: float | str
) -> Params:
    """Return GridSearchCV's columns, then bias, variance, front, status and size."""
    evaluations = [row.evaluation for row in rows]
    folds = [fold for evaluation in evaluations for fold in evaluation.result.folds]
    statuses = np.array([row.status for row in rows], dtype=object)
    sizes = np.array([evaluation.n_resources for evaluation in evaluations])
    n_splits = max(len(row.valid_split_mask) for row in rows)
    is_valid = np.array([np.resize(row.valid_split_mask, n_splits) for row in rows])
    was_run = np.arange(n_splits) < np.c_[[len(e.result.folds) for e in evaluations]]
    # Lower tiers rank first, whatever their scores: larger rungs, then smaller ones,
    # then a rung that timed out, then pruned candidates, then failures.
    tiers = np.where(sizes > len(final.objective.rung.rows), -1, -sizes)
    tiers = np.where(statuses == "complete", tiers, 1 * (statuses != "pruned"))

    results: Params = {}
    for name in ("fit_time", "score_time"):
        times = np.zeros(was_run.shape)
        times[was_run] = [getattr(fold, name) for fold in folds]
        results |= _compute_mean_and_std(name, times, was_run)
    results |= _make_param_columns([e.params for e in evaluations])
    results["params"] = [e.params for e in evaluations]
    has_train_scores = final.ranked_evaluations[0].result.folds[0].train_scores
    for metric in final.example_scores:
        for side in ("test", "train") if has_train_scores else ("test",):
            name = f"{side}_{metric}"
            values = [getattr(f, f"{side}_scores").get(metric, np.nan) for f in folds]
            scores = np.full(was_run.shape, np.nan)
            scores[was_run] = [
                error_score if fold.error and np.isnan(value) else value
                for fold, value in zip(folds, values, strict=True)
            ]
            results |= {f"split{k}_{name}": row for k, row in enumerate(scores.T)}
            results |= _compute_mean_and_std(name, scores, was_run & is_valid)
            if side == "test":
                results[f"rank_{name}"] = _rank_scores(results[f"mean_{name}"], tiers)
    bias, variance = np.array([row.bias_variance for row in rows]).T
    ranks = np.array([row.pareto_rank for row in rows])
    return results | {
        "bias": bias,
        "variance": variance,
        "pareto_rank": np.where(ranks < 0, ranks.max() + 1, ranks),
        "status": statuses,
        "n_resources": sizes,
    }


def _compute_mean_and_std(
    name: str, values: np.ndarray, mask: np.ndarray
) -> dict[str, np.ndarray]:
    counts = mask.sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.where(mask, values, 0.0).sum(axis=1) / counts
        squares = np.where(mask, (values - mean[:, None]) ** 2, 0.0)
        std = np.sqrt(squares.sum(axis=1) / counts)
    return {f"mean_{name}": mean, f"std_{name}": std}


def _rank_scores(means: np.ndarray, tiers: np.ndarray) -> np.ndarray:
    """Rank by tier and then by mean score. All failures tie for the last rank."""
    is_last = (tiers > 0) | np.isnan(means)
    score_ranks = rankdata(np.where(is_last, np.inf, -means), method="dense")
    keys = np.where(is_last, 1, tiers) * (len(means) + 1) + score_ranks
    return rankdata(keys, method="min").astype(np.int32)


def _make_param_columns(candidates: Sequence[Params]) -> dict[str, np.ma.MaskedArray]:
    """Return a column for each parameter, masked where it is inactive."""
    columns = {}
    for name in dict.fromkeys(name for params in candidates for name in params):
        active = {row: p[name] for row, p in enumerate(candidates) if name in p}
        is_numeric = all(
            isinstance(v, int | float | np.number | np.bool_) for v in active.values()
        )
        dtype = np.array(list(active.values())).dtype if is_numeric else object
        values = np.zeros(len(candidates), dtype=dtype)
        for row, value in active.items():
            values[row] = value
        mask = [name not in params for params in candidates]
        columns[f"param_{name}"] = np.ma.MaskedArray(values, mask=mask)
    return columns
