"""The loop of `minimize`: dispatch trials to an executor, and record their outputs."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from itertools import takewhile
from time import monotonic

import numpy as np

from skdominance._evolution.records import Trial
from skdominance.optimize._executor import Executor
from skdominance.optimize._ingestion import Failure
from skdominance.optimize._result import OptimizeResult
from skdominance.optimize._samoea import SAMOEA

# Fraction of the workers' time. If waiting for an ask would idle them for longer,
# an asynchronous run prefetches trials.
_MAX_IDLE_FRACTION = 0.01


@dataclass
class Scheduler:
    """The state of one call of `minimize`, whose parameters the fields are."""

    optimizer: SAMOEA
    n_evals: int
    batch_size: int
    asynchronous: bool
    max_time: float
    max_consecutive_errors: int
    callback: Callable[[OptimizeResult], bool | None] | None
    verbose: int
    start_time: float
    #: Whether `callback` returned True.
    was_stopped: bool = False
    #: Whether an ask returned fewer points than requested.
    is_exhausted: bool = False
    _has_too_many_errors: bool = False
    _n_resumed: int = 0
    _n_finished: int = 0
    _n_checked: int = 0
    _running_ids: set[int] = field(default_factory=set)
    _ask_seconds: float = 0.0

    def run(self, execute: Executor) -> None:
        """Evaluate until a stopping criterion holds; raise if `func` keeps raising."""
        optimizer = self.optimizer
        self._n_resumed = sum(not t.is_prior for t in optimizer.finished_trials)
        inside = [t for t in optimizer.pending_trials.values() if t.inside]
        if len(inside) < len(optimizer.pending_trials):
            optimizer.set_pending(inside)
        last_traceback = None
        with closing(execute(self._get_next_tasks)) as replies:
            for trial_id, (output, error, traceback) in replies:
                if error is not None:
                    output = Failure(error, raised=traceback is not None)
                optimizer.tell_trials(
                    {trial_id: output}, allow_missing=False, renumber=self.asynchronous
                )
                self._running_ids.remove(trial_id)
                self._n_finished += 1
                last_traceback = traceback or last_traceback
        all_failed = all(trial.error for trial in optimizer.finished_trials)
        is_fatal = self._has_too_many_errors or (all_failed and not self.was_stopped)
        if is_fatal and (raised := self._get_trailing_errors()):
            optimizer.set_pending([*raised, *optimizer.pending_trials.values()])
            raise RuntimeError(
                f"func raised {len(raised)} times in a row, last with "
                f"{raised[-1].error}\nThose calls do not count in n_evals, and a run "
                "on the same storage retries them. If the points themselves cause the "
                "error, return NaN for them or increase max_consecutive_errors."
            ) from (RuntimeError(f"\n{last_traceback}") if last_traceback else None)

    def _get_next_tasks(self, n_free: int) -> dict[int, object]:
        """Return the points to start on `n_free` idle workers, by trial id.

        Queued trials (pending but not running, as after a resume) come before new ones.
        """
        optimizer = self.optimizer
        n_running = len(self._running_ids)
        n_started = self._n_finished + n_running
        n_remaining = self.n_evals - self._n_resumed - n_started
        if n_started and monotonic() - self.start_time > self.max_time:
            n_remaining = 0
        n_queued = max(min(len(optimizer.pending_trials) - n_running, n_remaining), 0)
        can_ask = self.asynchronous or not (n_running or n_queued)
        if can_ask:
            self._check_stopping()
        if n_remaining <= 0 or self.was_stopped or self._has_too_many_errors:
            return {}
        n_new = self.batch_size
        if self.asynchronous:
            n_prefetch = self._estimate_prefetch_count(n_free + n_running)
            # One large ask costs little more than a small one, so the queue is
            # refilled only when half of it is consumed.
            n_free = n_free + 2 * n_prefetch if n_free + n_prefetch > 0 else 0
            n_new = max(n_free - n_queued, n_new) if n_free > n_queued else 0
        if can_ask and (n_new := min(n_new, n_remaining - n_queued)):
            ask_start = monotonic()
            self.is_exhausted = len(optimizer.ask_trials(n_new)) < n_new
            self._ask_seconds = monotonic() - ask_start
        pending = optimizer.pending_trials.values()
        queued = [trial for trial in pending if trial.id not in self._running_ids]
        batch = queued[: min(n_free, n_remaining)]
        trial_ids = [trial.id for trial in batch]
        self._running_ids.update(trial_ids)
        return dict(zip(trial_ids, optimizer.export_points(batch), strict=True))

    def _estimate_prefetch_count(self, n_workers: int) -> int:
        """Return 1 + the evaluations that finish during one ask; 0 if negligible."""
        throughput = self._n_finished / (monotonic() - self.start_time)
        n_during_ask = throughput * self._ask_seconds
        if n_workers == 1 or n_during_ask < _MAX_IDLE_FRACTION * n_workers:
            return 0
        return min(math.ceil(n_during_ask) + 1, n_workers)

    def _get_trailing_errors(self) -> list[Trial]:
        """Return the consecutive trials at the end of the history that raised."""
        latest_first = reversed(self.optimizer.finished_trials)
        return list(takewhile(lambda trial: trial.raised, latest_first))[::-1]

    def _check_stopping(self) -> None:
        """Apply the error limit, `verbose` and `callback` to any new results."""
        if self._n_checked == self._n_finished or self.was_stopped:
            return
        self._n_checked = self._n_finished
        n_errors = len(self._get_trailing_errors())
        self._has_too_many_errors = n_errors >= self.max_consecutive_errors
        if self._has_too_many_errors:
            return
        if self.verbose:
            self._print_progress(self.optimizer.result())
        if self.callback is not None:
            self.was_stopped = bool(self.callback(self.optimizer.result()))

    def _print_progress(self, result: OptimizeResult) -> None:
        line = (
            f"[minimize] {self._n_resumed + self._n_finished}/{self.n_evals} "
            f"evaluations, {len(result.errors)} failed, "
            f"{len(result.pareto_indices)} on the front"
        )
        if len(front := result.F[result.pareto_indices]):
            maximized = np.array(result.directions) == "maximize"
            best = np.where(maximized, front.max(axis=0), front.min(axis=0))
            line += ", best " + " ".join(f"{value:.4g}" for value in best)
        print(line, flush=True)
