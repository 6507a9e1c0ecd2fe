"""Store a search's evaluations, and decide which stored ones can be reused.

An evaluation is *stale* once its candidate would no longer get the stored scores. All
stored evaluations are then superseded, since each was proposed from the earlier ones,
and the search restarts from the best of them. The journal's progress entry records this
as ``{"n_stale": number of leading stale records, "plan": plan of the later records}``.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

from skdominance._checkpoint import Journal, Record, StorageMismatchError
from skdominance._checkpoint.format1 import migrate_search
from skdominance._splits import Split
from skdominance.model_selection._checkpoint import _payload
from skdominance.model_selection._checkpoint._fingerprint import (
    compute_search_fingerprint,
    make_format1_call,
)
from skdominance.model_selection._checkpoint._staleness import (
    is_current,
    is_in_space,
    repeat_evaluation,
)
from skdominance.model_selection._context import SearchContext
from skdominance.model_selection._history import RungHistory
from skdominance.model_selection._options import Options
from skdominance.model_selection._records import Evaluation, Params
from skdominance.model_selection._split_plan import FoldSpec


@dataclass(frozen=True)
class Checkpoint:
    """The checkpoint of one search. Without a journal, it stores nothing."""

    context: SearchContext
    journal: Journal | None = None
    stale: list[Evaluation] = field(default_factory=list)
    current: list[Evaluation] = field(default_factory=list)
    #: The complete stale points, by descending rung size, then score.
    best_stale_points: list[Params] = field(default_factory=list)
    #: Whether to store predictions of any size: selection needs them, and a user's
    #: estimator is never refitted to recompute them.
    keep_large_predictions: bool = False

    def get_batches(self, n_resources: int) -> list[list[Evaluation]]:
        """Return the reusable evaluations of one rung, grouped by batch."""
        evaluations = (e for e in self.current if e.n_resources == n_resources)
        return [list(batch) for _, batch in groupby(evaluations, lambda e: e.batch)]

    def append_latest(self, history: RungHistory) -> None:
        """Store the history's latest evaluation."""
        if self.journal is None:
            return
        point = history.evaluations[-1].point
        variables = self.context.space.variables
        is_complete = history.statuses[-1] == "complete"
        record = Record(
            variables.dump(point),
            [history.scores[-1, history.valid_split_mask].mean()]
            if is_complete
            else None,
            _payload.write_evaluation(
                history, keep_large_predictions=self.keep_large_predictions
            ),
            semantics_version=self.context.space.semantics_version,
        )
        self.journal.append(record, variables.to_optuna_params(point))


@contextmanager
def open_checkpoint(
    options: Options,
    context: SearchContext,
    folds: FoldSpec | list[Split],
    params: Params,
) -> Iterator[Checkpoint]:
    """Open or create a checkpoint. Its context has the stored plan, if valid.

    `params` are the keyword arguments of `fit`.
    """
    if (path := options.storage) is None:
        yield Checkpoint(context)
        return
    fingerprint = compute_search_fingerprint(options, context, folds, params)
    migrate = partial(
        migrate_search,
        path=path,
        call=make_format1_call(options, context, folds, params),
        fingerprint=fingerprint,
    )
    try:
        journal = Journal(
            path, fingerprint, ["maximize"], _payload.write_plan(context.plan), migrate
        )
    except StorageMismatchError as error:
        if "X" not in error.names:
            raise
        raise StorageMismatchError(
            f"{error} The clones of a nested cross-validation are fitted on different "
            "rows, so they cannot use the same storage.",
            error.names,
        ) from None
    with journal:
        needs_predictions = (
            options.selection == "parsimonious" and not context.policy.pools_folds
        )
        yield replace(
            _load_checkpoint(journal, context), keep_large_predictions=needs_predictions
        )


def _load_checkpoint(journal: Journal, context: SearchContext) -> Checkpoint:
    """Load the stored run, or record in the journal that all of it is stale."""
    space = context.space
    resumed = None
    with journal.report_corruption():
        records = list(enumerate(journal.get_records()))
        scores = [_payload.read_scores(*item, space) for item in records]
        progress = journal.progress or {"n_stale": 0, "plan": journal.state}
        n_stale = progress["n_stale"]
        versions = {record.semantics_version for _, record in records[n_stale:]}
        is_same_version = versions <= {space.semantics_version}
        if journal.is_verified and is_same_version and progress["plan"]:
            resumed = replace(context, plan=_payload.read_plan(progress["plan"]))
            stored = [_payload.read_evaluation(*r, space) for r in records[n_stale:]]
            _check_evaluations(resumed, stored)
    if resumed and is_current(resumed, stored):
        context = resumed
        # An ensemble needs the predictions that were too large to store.
        current = [
            repeat_evaluation(context, evaluation)
            if context.policy.pools_folds and evaluation.result.bias_variance
            else evaluation
            for evaluation in stored
        ]
    else:
        current = []
        n_stale = len(records)
        journal.save_progress(
            {"n_stale": n_stale, "plan": _payload.write_plan(context.plan)}
        )
    ranked = sorted(
        (-scores[id_].n_resources, -record.values[0], id_)
        for id_, record in records[:n_stale]
        if record.values is not None
    )
    # A choice that is the user's code is not recognised after a Python upgrade.
    best_points = [
        scores[id_].point
        for *_, id_ in ranked
        if is_in_space(space, space.project_point(scores[id_].point))
    ]
    return Checkpoint(context, journal, scores[:n_stale], current, best_points)


def _check_evaluations(context: SearchContext, stored: list[Evaluation]) -> None:
    """Detect damage to a file without checksums before it breaks the search."""
    sizes = [len(rung.rows) for rung in context.plan.rungs]
    metrics = set()
    for evaluation in stored:
        if evaluation.n_resources not in sizes:
            raise ValueError(f"evaluation {evaluation.id} has no splits")
        metrics |= {
            frozenset(f.test_scores) for f in evaluation.result.folds if not f.error
        }
    if len(metrics) > 1:
        raise ValueError("its evaluations have different metrics")
