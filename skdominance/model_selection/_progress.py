"""Report a search's progress to callbacks and, if verbose, to standard output."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np
from sklearn.callback import CallbackSupportMixin

from skdominance._indexing import MatrixLike
from skdominance.model_selection._history import RungHistory
from skdominance.model_selection._inspection._formatting import describe_params
from skdominance.model_selection._options import Options


class Progress:
    """One callback task for each evaluation, and one for the refit."""

    def __init__(
        self,
        options: Options,
        search: CallbackSupportMixin,
        X: MatrixLike,
        y: MatrixLike,
    ) -> None:
        n_tasks = options.n_iter + bool(options.refit)
        self._options = options
        self._context = search._init_callback_context(max_subtasks=n_tasks)
        self._arguments = {"estimator": search, "X": X, "y": y}
        self._n_evaluated = 0
        self._context.call_on_fit_task_begin(**self._arguments)

    def report_evaluation(self, history: RungHistory) -> None:
        self._n_evaluated += 1
        # A checkpoint may hold more evaluations than the n_iter announced subtasks.
        if self._n_evaluated <= self._options.n_iter:
            with self._run_subtask("evaluate-candidate"):
                pass
        if self._options.verbose:
            self._print_evaluation(history)

    def _print_evaluation(self, history: RungHistory) -> None:
        index = len(history.evaluations) - 1
        is_best = index in history.ranking[:1]
        if not is_best and self._options.verbose < 2:
            return
        scores = history.scores[index][np.isfinite(history.scores[index])]
        params = describe_params(history.evaluations[index].params)
        print(
            f"[{self._n_evaluated}/{self._options.n_iter}] "
            f"score {scores.mean() if len(scores) else np.nan:.4f} "
            f"on {len(history.objective.rung.rows)} rows "
            f"({'best so far' if is_best else history.statuses[index]}): {params}",
            flush=True,
        )

    def report_refit(self) -> AbstractContextManager[None]:
        return self._run_subtask("refit-with-best-params")

    def report_end(self) -> None:
        self._context.call_on_fit_task_end(**self._arguments)

    @contextmanager
    def _run_subtask(self, name: str) -> Iterator[None]:
        task = self._context.subcontext(task_name=name)
        task.call_on_fit_task_begin(**self._arguments)
        yield
        task.call_on_fit_task_end(**self._arguments)
