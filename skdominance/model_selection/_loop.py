"""The search loop: ask, evaluate, record, tell."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import count, islice

from skdominance._threads import limit_blas_threads
from skdominance.model_selection._checkpoint import Checkpoint
from skdominance.model_selection._context import SearchContext
from skdominance.model_selection._history import RungHistory
from skdominance.model_selection._options import Options
from skdominance.model_selection._proposals import PROPOSERS
from skdominance.model_selection._records import Evaluation, Params, StoppingCriteria
from skdominance.model_selection._refit import estimate_reserved_seconds
from skdominance.model_selection._workers import Workers

# Fraction of n_iter for a checkpoint's best stale candidates, which come first.
_RETRY_FRACTION = 0.08


@dataclass
class SearchLoop:
    """Runs a search. `histories` is valid at any moment, after an interrupt too."""

    context: SearchContext
    options: Options
    checkpoint: Checkpoint
    on_evaluation: Callable[[RungHistory], None]
    #: The wall-clock time by which `fit` should return.
    deadline: float = math.inf
    histories: list[RungHistory] = field(default_factory=list)

    def run(self) -> None:
        """Divide n_iter among the rungs, and search each in turn."""
        options = self.options
        self._workers = Workers(self.context, options.n_jobs, options.pre_dispatch)
        self._ids = count(len(self.checkpoint.stale) + len(self.checkpoint.current))
        sizes = [len(rung.rows) for rung in self.context.plan.rungs]
        later_budget = self.context.policy.get_later_budget(options.n_iter)
        later_budget = max(1, min(later_budget, options.n_iter // len(sizes)))
        # Stored evaluations count against n_iter, whichever rung they are on.
        stored_counts = [sum(map(len, self.checkpoint.get_batches(n))) for n in sizes]
        for index, n_resources in enumerate(sizes):
            n_spent = sum(len(history.evaluations) for history in self.histories)
            n_reserved = sum(max(later_budget, n) for n in stored_counts[index + 1 :])
            budget = options.n_iter - n_spent - n_reserved
            budget = min(budget, later_budget) if self.histories else budget
            if (
                index
                and not stored_counts[index]
                and not self._has_time_for(n_resources)
            ):
                self.histories[-1].timed_out = True
                break
            if budget := max(budget, stored_counts[index]):
                self._search_rung(n_resources, budget, len(sizes) - index)
                if not len(self.histories[-1].ranking):
                    break

    def _has_time_for(self, n_resources: int) -> bool:
        """Estimate whether a larger rung can finish one candidate before the refit."""
        if not self.histories:
            return True
        best = self.histories[-1].ranked_evaluations[0]
        seconds = best.result.total_seconds * n_resources / best.n_resources
        now = time.time()
        return now + seconds < self._compute_rung_deadline(now, 1)

    def _search_rung(self, n_resources: int, budget: int, n_rungs_left: int) -> None:
        """Search until the rung's `budget` of evaluations, or its time, is spent."""
        context = self.context
        start_time = time.time()
        evaluator = context.get_evaluator(n_resources)
        history = RungHistory(evaluator.objective)
        previous = self.histories[-1] if self.histories else None
        self.histories.append(history)
        initial_points = context.policy.iter_initial_points(evaluator, previous)
        proposer = PROPOSERS[self.options.optimizer](
            context, self.options, history, budget, initial_points, previous
        )
        retry_points = [] if previous else self._get_retry_points()
        stored_batches = self.checkpoint.get_batches(n_resources)
        for batch in islice(count(), proposer.max_batches):
            n_before = len(history.evaluations)
            deadline = self._compute_rung_deadline(start_time, n_rungs_left)
            n_left = max(0, proposer.budget - n_before)
            if n_left and time.time() > deadline:
                history.timed_out = True
                n_left = 0
            if not n_left and batch >= len(stored_batches):
                break
            # A stored batch is asked for again, which restores the optimiser's state.
            is_retry = retry_points and not batch
            points = retry_points[:n_left] if is_retry else proposer.ask(n_left)
            # Criteria are fixed before the batch, so that n_jobs changes no result.
            criteria = [
                self._make_criteria(point, deadline, proposer.is_initial(point))
                for point in points
            ]
            for evaluation in (
                stored_batches[batch] if batch < len(stored_batches) else []
            ):
                self._record_evaluation(evaluation)
            if batch >= len(stored_batches) - 1:  # only the last can be incomplete
                indices = proposer.find_unevaluated(points, n_before)
                with (
                    limit_blas_threads()
                    if context.space.releases_gil
                    else nullcontext()
                ):
                    self._evaluate_batch(
                        batch, [(points[i], criteria[i]) for i in indices]
                    )
            if len(history.evaluations) == n_before:
                break
            proposer.tell(n_before)

    def _get_retry_points(self) -> list[Params]:
        """Return the best stale points, projected into today's space."""
        space = self.context.space
        n_points = math.ceil(self.options.n_iter * _RETRY_FRACTION)
        points = map(space.project_point, self.checkpoint.best_stale_points[:n_points])
        return list({space.variables.encode(p).tobytes(): p for p in points}.values())

    def _compute_rung_deadline(self, start_time: float, n_rungs_left: int) -> float:
        """Divide the time that the refit leaves equally among the remaining rungs."""
        if self.deadline == math.inf:
            return math.inf
        usable = [history for history in self.histories if len(history.ranking)]
        if not usable:
            # A built-in candidate is fast, and a late model is better than none.
            is_exempt = self.context.policy.protects_initial_points
            return math.inf if is_exempt else self.deadline
        reserved = estimate_reserved_seconds(self.context, self.options, usable[-1])
        return start_time + (self.deadline - reserved - start_time) / n_rungs_left

    def _make_criteria(
        self, point: Params, deadline: float, is_initial: bool
    ) -> StoppingCriteria:
        policy = self.context.policy
        criteria = StoppingCriteria()
        if self.options.racing:
            params = policy.space.get_params(point)
            criteria = policy.make_racing_criteria(
                params, self.histories[-1], is_initial=is_initial
            )
        max_seconds = self.options.max_candidate_time or math.inf
        return replace(criteria, deadline=deadline, max_seconds=max_seconds)

    def _evaluate_batch(
        self, batch: int, candidates: list[tuple[Params, StoppingCriteria]]
    ) -> None:
        context = self.context
        history = self.histories[-1]
        rung = history.objective.rung
        tasks = [(context.space.get_params(p), criteria) for p, criteria in candidates]
        # Racing needs a candidate's folds in order, and pooling needs all of them.
        is_racing = any(criteria.pruning_thresholds for _, criteria in tasks)
        results = self._workers.evaluate_batch(
            rung, tasks, distribute_splits=not (context.policy.pools_folds or is_racing)
        )
        for (point, criteria), result in zip(candidates, results, strict=True):
            # What max_time interrupted is not stored, so a resume evaluates it again.
            is_interrupted = (
                result.stop_reason == "timeout"
                and result.total_seconds <= criteria.max_seconds
            )
            history.timed_out |= is_interrupted
            if result.folds or not is_interrupted:
                params = context.space.get_params(point, result.estimated_params)
                evaluation = Evaluation(
                    next(self._ids), point, params, batch, len(rung.rows), result
                )
                self._record_evaluation(evaluation, should_store=not is_interrupted)

    def _record_evaluation(
        self, evaluation: Evaluation, *, should_store: bool = False
    ) -> None:
        history = self.histories[-1]
        history.add_evaluation(evaluation)
        if should_store:
            self.checkpoint.append_latest(history)
        self.on_evaluation(history)
