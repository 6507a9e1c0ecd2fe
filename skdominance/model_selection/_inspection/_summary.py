"""Build the report on a search result."""

import math
from collections import Counter, defaultdict

import numpy as np

from skdominance._rendering import Section, Summary
from skdominance._tabular.schema import Schema
from skdominance.model_selection._inspection._columns import find_used_columns
from skdominance.model_selection._inspection._formatting import (
    describe_params,
    describe_pipeline,
    format_count,
    format_names,
    make_formatter,
)
from skdominance.model_selection._inspection._reduced_model import FORWARD_FRACTION
from skdominance.model_selection._result import SearchResult

_N_CANDIDATES = 4  # rows of the candidate table, unless there are more members
_N_COLUMNS = 8  # rows of the importance table
_STATUSES = {"pruned": "stopped early as inferior", "timeout": "timed out"}
_BASELINES = {
    "linear": "a linear model (ridge)",
    "constant": "a constant prediction",
}


def build_summary(result: SearchResult) -> Summary:
    sections = [
        _build_score_section(result),
        *result.diagnostics,
        _build_candidate_section(result),
        _build_learner_section(result),
        _build_importance_section(result),
        _build_column_section(result),
    ]
    return Summary(_format_header(result), [part for part in sections if part.rows])


def _format_header(result: SearchResult) -> list[str]:
    results = result.cv_results
    data = format_count(result.n_rows, "row")
    if result.columns is not None:
        data += f" and {format_count(len(result.columns), 'column')}"
    if result.classes is not None:
        labels = format_names(map(str, result.classes), len(result.classes), 50)
        data += f", in {len(result.classes):,} classes: {labels}"
    statuses = Counter(_STATUSES.get(status, status) for status in results["status"])
    lines = [
        f"A search on {data}.",
        f"{format_count(len(results['status']), 'evaluation')} of candidate models: "
        f"{', '.join(f'{n} {status}' for status, n in statuses.most_common())}.",
    ]
    if result.timed_out:
        lines[1] += " The time limit ended the search."
    if result.model is None:
        lines.append("No model was refitted. Fit make_estimator() to get one.")
    elif result.n_fitted_rows < result.n_usable_rows:
        lines.append(
            f"The time limit let the model be fitted on only "
            f"{result.n_fitted_rows:,} of {result.n_usable_rows:,} rows. "
            "Raise max_time to use all."
        )
    return lines


def _build_score_section(result: SearchResult) -> Section:
    format_value = make_formatter(result.score)
    role = "best" if result.model is None else "final"
    label = f"the {role} model"
    if math.isfinite(result.score_error):
        label += f" (standard error {format_value(result.score_error)})"
    scores = {
        label: result.score,
        "the same, corrected for having been selected on these rows": (
            result.score - result.selection_bias
        ),
    }
    if result.forward_score is not None:
        name, score = result.forward_score
        scores[
            f"forward in time: its main members, tested on the latest "
            f"{FORWARD_FRACTION:.0%} of rows by {name}"
        ] = score
    scores |= {_BASELINES[name]: score for name, score in result.baselines.items()}
    n_rows = result.cv_results["n_resources"][result.selection.ids[0]]
    return Section(
        f"Cross-validated {result.score_name} (higher is better), "
        f"the mean over {format_count(result.n_splits, 'split')} of {n_rows:,} rows",
        [[format_value(s), text] for text, s in scores.items() if math.isfinite(s)],
    )


def _build_candidate_section(result: SearchResult) -> Section:
    selection = result.selection
    weights = dict(zip(selection.ids, selection.weights, strict=True))
    others = [row for row in result.ranking if row not in weights]
    others = others[: max(_N_CANDIDATES - len(weights), 0)]
    describe = describe_params if result.columns is None else describe_pipeline
    format_value = make_formatter(result.score)
    rows = [
        [
            str(row),
            f"{weights[row]:.2f}" if row in weights else "",
            format_value(result.cv_results[f"mean_test_{result.metric_key}"][row]),
            describe(result.cv_results["params"][row]),
        ]
        for row in [*weights, *others]
    ]
    title = "The members of the weighted average" if len(weights) > 1 else "The model"
    title += ", then the best other candidates" * bool(others)
    return Section(title, rows, ["index", "weight", "score", "description"])


def _build_learner_section(result: SearchResult) -> Section:
    """List each learner's best evaluation, among its complete ones on most rows."""
    results = result.cv_results
    scores = results[f"mean_test_{result.metric_key}"]
    statuses = results["status"]
    sizes = results["n_resources"]
    bests: dict[str, int] = {}
    for row in np.lexsort([-scores, -sizes, statuses != "complete"]):
        if result.columns is not None and np.isfinite(scores[row]):
            bests.setdefault(results["params"][row].get("learner", "svm"), row)
    rows = [
        [
            make_formatter(result.score)(scores[row]),
            f"{sizes[row]:,}",
            describe_pipeline({"learner": learner})
            + f" ({_STATUSES.get(statuses[row], statuses[row])})"
            * (statuses[row] != "complete"),
        ]
        for learner, row in bests.items()
    ]
    return Section("The best score of each learner", rows, ["score", "rows", "learner"])


def _build_importance_section(result: SearchResult) -> Section:
    if result.columns is not None and result.importances is not None:
        title = (
            "Permutation importance: fraction of the error added by shuffling a column"
        )
        importances = result.importances.mean(axis=0)
        columns = result.columns
    else:
        title = "The estimator's own feature importances"
        importances = np.ravel(getattr(result.model, "feature_importances_", []))
        importances = importances / (np.abs(importances).sum() or 1.0)
        names = getattr(result.model, "feature_names_in_", None)
        columns = Schema(len(importances), names)
    top = np.argsort(-importances, kind="stable")[: np.count_nonzero(importances)]
    rows = [[f"{importances[i]:.1%}", columns.get_name(i)] for i in top[:_N_COLUMNS]]
    if n_others := len(importances) - len(rows):
        total = importances[top[_N_COLUMNS:]].sum()
        rows.append([f"{total:.1%}", f"({format_count(n_others, 'other column')})"])
    return Section(title, rows)


def _build_column_section(result: SearchResult) -> Section:
    """Group the columns by what was done with them, the unused ones last."""
    if (columns := result.columns) is None:
        return Section("", [])
    is_used = np.zeros(len(columns), dtype=bool)
    is_used[
        columns.used if result.model is None else find_used_columns(result.model)
    ] = 1
    groups: dict[str, list[int]] = defaultdict(list)
    for kind in "number", "flag", "date", "category", "text":
        positions = columns.find_columns(kind)
        if read := positions[is_used[positions]].tolist():
            is_counted = kind == "category"  # each has its own number of levels
            reason = "used as categories" if is_counted else columns[read[0]].reason
            groups[reason] = read
    if dropped := columns.used[~is_used[columns.used]].tolist():
        groups["left out by feature selection"] = dropped
    for position in columns.find_columns("unused"):
        groups[columns[position].reason].append(position)
    rows = [
        [
            f"{len(indices):,}",
            f"{reason} - {format_names(map(columns.get_name, indices), len(indices))}",
        ]
        for reason, indices in groups.items()
    ]
    return Section("What was done with the columns", rows)
