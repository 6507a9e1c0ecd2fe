"""Evaluate a batch of candidates on joblib workers, which receive the data once."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from uuid import uuid4

from cachetools import LRUCache
from joblib import effective_n_jobs
from sklearn.utils import gen_even_slices

from skdominance._threads import run_parallel
from skdominance.model_selection._context import SearchContext
from skdominance.model_selection._records import (
    CVResult,
    FoldResult,
    Params,
    StoppingCriteria,
)
from skdominance.model_selection._split_plan import Rung

#: The row count of a rung, candidate parameters, stopping criteria and split indices.
Task = tuple[int, Params, StoppingCriteria, range]

# In a worker process: the contexts that it has received, with their caches, by id.
_received_contexts: LRUCache[str, SearchContext] = LRUCache(2)
_lock = threading.Lock()


@dataclass(frozen=True)
class _ContextRef:
    """A context that is pickled as `context_id` alone, unless `include_context`."""

    context_id: str
    context: SearchContext | None
    include_context: bool = False
    is_deserialized: bool = False

    def __reduce__(self) -> tuple[Callable[..., "_ContextRef"], tuple[object, ...]]:
        context = self.context if self.include_context else None
        return _ContextRef, (self.context_id, context, self.include_context, True)


def _run_task(reference: _ContextRef, task: Task) -> CVResult | None:
    """Evaluate `task`, or return None if this worker has not received the context."""
    context = reference.context
    if reference.is_deserialized:
        with _lock:
            if context is not None:
                _received_contexts.setdefault(reference.context_id, context)
            context = _received_contexts.get(reference.context_id)
    if context is None:
        return None
    return context.evaluate_params(context.get_evaluator(task[0]), *task[1:])


@dataclass
class Workers:
    """Evaluates batches, on threads if the space releases the GIL."""

    context: SearchContext
    n_jobs: int | None
    pre_dispatch: int | str
    _context_id: str = field(default_factory=lambda: uuid4().hex)
    _is_context_sent: bool = False

    def evaluate_batch(
        self,
        rung: Rung,
        candidates: Sequence[tuple[Params, StoppingCriteria]],
        *,
        distribute_splits: bool,
    ) -> Iterator[CVResult]:
        """Yield results in order. `distribute_splits` parallelises over splits."""
        n_splits = len(rung.splits)
        n_parts = effective_n_jobs(self.n_jobs) if distribute_splits else 1
        parts = [range(n_splits)[part] for part in gen_even_slices(n_splits, n_parts)]
        results = self._run_tasks(
            [
                (len(rung.rows), params, criteria, part)
                for params, criteria in candidates
                for part in parts
            ]
        )
        for _, criteria in candidates:
            yield _merge_results(list(islice(results, len(parts))), criteria)
        next(results, None)  # exhaust the generator, so that joblib ends the call

    def _run_tasks(self, tasks: list[Task]) -> Iterator[CVResult]:
        """Yield the results of `tasks` in order.

        joblib cannot address a worker, so the context is attached to the first `n_jobs`
        tasks, and tasks that reach a worker without it are retried in the same way.
        """
        finished: dict[int, CVResult] = {}
        n_yielded = 0
        pending = list(range(len(tasks)))
        while pending:
            n_with_context = (
                0 if self._is_context_sent else effective_n_jobs(self.n_jobs)
            )
            calls = (
                (
                    _ContextRef(
                        self._context_id, self.context, position < n_with_context
                    ),
                    tasks[index],
                )
                for position, index in enumerate(pending)
            )
            results = run_parallel(
                _run_task,
                calls,
                self.n_jobs,
                releases_gil=self.context.space.releases_gil,
                pre_dispatch=self.pre_dispatch,
            )
            missed = []
            for index, result in zip(pending, results, strict=True):
                if result is None:
                    missed.append(index)
                    continue
                finished[index] = result
                while n_yielded in finished:
                    yield finished.pop(n_yielded)
                    n_yielded += 1
            pending = missed
            self._is_context_sent = not missed


def _merge_results(parts: list[CVResult], criteria: StoppingCriteria) -> CVResult:
    """Concatenate the folds up to the first stop, as a serial evaluation would."""
    folds: list[FoldResult] = []
    for part in parts:
        folds += part.folds
        if part.stop_reason:
            return replace(part, folds=tuple(folds))
    merged = replace(parts[0], folds=tuple(folds))
    timed_out = merged.total_seconds > criteria.max_seconds
    return replace(merged, stop_reason="timeout") if timed_out else merged
