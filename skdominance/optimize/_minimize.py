"""`minimize`: validate the arguments, and run SAMOEA on a function."""

import copy
import os
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from numbers import Integral, Real
from time import monotonic
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import check_scalar

from skdominance._checkpoint.snapshot import track_function
from skdominance._directions import Directions
from skdominance._search_space.dimensions import Ordinal
from skdominance._search_space.pymoo import Problem, is_pymoo, pymoo_values
from skdominance._search_space.space import Space
from skdominance._tabular.frames import wrap_frame
from skdominance._validation import Seed
from skdominance.optimize._executor import open_executor
from skdominance.optimize._recommendation import Thresholds
from skdominance.optimize._result import OptimizeResult
from skdominance.optimize._samoea import SAMOEA
from skdominance.optimize._scheduler import Scheduler
from skdominance.optimize._worker_main import Function

# Points per ask. A larger batch uses less feedback per point, and a smaller one needs
# more surrogate fits.
_DEFAULT_BATCH_SIZE = 4


def minimize(
    func: Function | Problem,
    space: object = None,
    *,
    n_evals: int = 100,
    directions: Directions = None,
    constraints: object = None,
    thresholds: Thresholds = None,
    evaluated: object = None,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    asynchronous: bool = False,
    timeout: float | None = None,
    max_time: float | None = None,
    max_consecutive_errors: int = 10,
    storage: str | os.PathLike[str] | None = None,
    check_func: bool = True,
    callback: Callable[[OptimizeResult], bool | None] | None = None,
    verbose: int = 0,
    random_state: Seed | np.random.Generator = None,
    **options: Any,
) -> OptimizeResult:
    """Find the Pareto front of a costly function in few evaluations.

    An evaluation that raises, returns NaN or infinity, or exceeds `timeout` is
    recorded as failed, and its neighbourhood is avoided. Any exception that ends
    the run, ``KeyboardInterrupt`` too, carries the evaluations so far as its
    attribute ``result``.

    Parameters
    ----------
    func : callable or pymoo Problem
        Takes one point and returns its objectives: a number, a list, or a dict by
        name. With measured constraints it returns two of those, ``(F, G)``, and is
        feasible where G <= 0. A pymoo problem defines its own space.
    space : list, dict or Space
        With a list of ``(low, high)`` bounds or dimensions, `func` gets an array.
        With a dict of named variables or a :class:`Space`, it gets a dict.
    n_evals : int, default=100
        The number of calls of `func`, including those already in `storage`.
    directions : list or dict of {"minimize", "maximize"}, default=None
        One per objective; a dict also names them. By default all are minimised.
    constraints : list, default=None
        Constraints known in advance, as for :class:`SAMOEA`. No call violates them.
    thresholds : dict or list, default=None
        The worst acceptable value of each objective, as for :class:`SAMOEA`.
    evaluated : OptimizeResult, data frame, or tuple (X, F) or (X, F, G), default=None
        Earlier evaluations. They come first in the result, and
        do not count in `n_evals`.
    batch_size : int, default=None
        The points proposed at once. By default 4, or the next multiple of `n_jobs`.
        With one batch size and seed, `n_jobs` does not change the result.
    n_jobs : int, default=None
        Evaluations that run at once, in worker processes or in the backend that
        ``joblib.parallel_config`` names. None is 1 outside such a context.
    asynchronous : bool, default=False
        Give a worker its next point as soon as it is free, without waiting for the
        batch. Faster when run times vary, but not repeatable.
    timeout : float, default=None
        The seconds after which an evaluation is killed. To allow that, `func` runs
        in worker processes on this machine, so it must be picklable by cloudpickle.
    max_time : float, default=None
        The seconds after which no new evaluation starts. Running ones finish.
    max_consecutive_errors : int, default=10
        If a batch ends with this many consecutive exceptions, the run raises a
        ``RuntimeError`` with their cause. A resumed run retries those points.
    storage : str or path-like, default=None
        A checkpoint file that records each evaluation as it finishes. The same call
        resumes from it, and gives the result of an uninterrupted run.
    check_func : bool, default=True
        Raise if `storage` holds results of another function. Pass False to resume
        with a corrected function, for which those results are still valid.
    callback : callable, default=None
        Gets the result so far after each batch (each evaluation, if asynchronous),
        and returns True to stop.
    verbose : int, default=0
        Above 0, print a line after each batch.
    random_state : int, RandomState, Generator or None, default=None
        A seed makes the run repeatable.
    **options
        For :class:`SAMOEA`: `n_initial`, `initial_points`, `surrogate` and `evolution`.

    Returns
    -------
    OptimizeResult
        Every evaluation in order, and the front among them. It is shorter than
        `n_evals` if `max_time` was reached, or, with a warning, if a finite space was
        exhausted.

    Examples
    --------
    >>> from skdominance.optimize import minimize
    >>> def objectives(x):
    ...     return x[0] ** 2 + x[1] ** 2, (x[0] - 1) ** 2 + x[1] ** 2
    >>> result = minimize(objectives, [(-2, 2), (-2, 2)], n_evals=30, random_state=0)
    >>> front = result.X[result.pareto_indices]
    >>> print(len(front) > 10, abs(front[:, 1]).max() < 0.3)
    True True
    """
    tracked_func = func
    if is_pymoo(func):
        space = func if space is None else space
        problem = copy.copy(func)  # without its `exclude_from_serialization`
        vars(problem).pop("cache", None)  # a cached front would change the fingerprint
        tracked_func = partial(pymoo_values, problem)
        func = partial(pymoo_values, func)
    if not callable(func):
        raise ValueError(
            f"func must be a function of one point or a pymoo Problem, got {func!r}."
        )
    check_scalar(n_evals, "n_evals", Integral, min_val=1)
    check_scalar(max_consecutive_errors, "max_consecutive_errors", Integral, min_val=1)
    for name, seconds in {"timeout": timeout, "max_time": max_time}.items():
        if seconds is not None:
            check_scalar(
                seconds, name, Real, min_val=0, max_val=1e9, include_boundaries="right"
            )
    n_workers = effective_n_jobs(n_jobs)
    if batch_size is None:
        batch_size = (
            1
            if asynchronous
            else _DEFAULT_BATCH_SIZE + -_DEFAULT_BATCH_SIZE % n_workers
        )
    check_scalar(batch_size, "batch_size", Integral, min_val=1)
    start_time = monotonic()

    optimizer = SAMOEA(
        space,
        directions=directions,
        constraints=constraints,
        thresholds=thresholds,
        random_state=random_state,
        **options,
    )
    if options.get("n_initial") is None:
        # The initial design takes at most a third of a small budget.
        optimizer.n_initial = min(optimizer.n_initial, max(n_evals // 3, 2))
    scheduler = Scheduler(
        optimizer,
        n_evals,
        batch_size,
        asynchronous,
        max_time or np.inf,
        max_consecutive_errors,
        callback,
        verbose,
        start_time,
    )
    with ExitStack() as stack:
        if storage is not None:
            journal = stack.enter_context(optimizer._open_storage(storage))
            check_func &= any(t.F and not t.is_prior for t in optimizer.finished_trials)
            stack.enter_context(
                track_function(journal, tracked_func, should_check=check_func)
            )
        if evaluated is not None:
            optimizer._tell_rows(*_unpack_evaluated(evaluated), is_prior=True)
        execute = stack.enter_context(
            open_executor(func, n_jobs, timeout, asynchronous)
        )
        try:
            scheduler.run(execute)
            result = optimizer.result()
            if result.errors and not scheduler.was_stopped:
                _report_failures(result)
            if scheduler.is_exhausted and not scheduler.was_stopped:
                _report_exhaustion(optimizer.space, n_evals)
            return result
        except BaseException as error:
            error.result = optimizer.result()  # type: ignore[attr-defined]
            raise


def _unpack_evaluated(evaluated: object) -> tuple[object, ...]:
    """Return `evaluated` as the positional arguments of `tell`."""
    if isinstance(evaluated, OptimizeResult):
        F, G = (
            values if names is None else dict(zip(names, values.T, strict=True))
            for values, names in [
                (evaluated.F, evaluated.objective_names),
                (evaluated.G, evaluated.constraint_names),
            ]
        )
        return evaluated.X, F, G
    if wrap_frame(evaluated) is not None:
        return (evaluated,)
    if isinstance(evaluated, tuple) and len(evaluated) in (2, 3):
        return evaluated
    raise ValueError(
        "evaluated must be an OptimizeResult, a data frame, or a tuple (X, F) or "
        f"(X, F, G), got {type(evaluated).__name__}."
    )


def _report_exhaustion(space: Space, n_evals: int) -> None:
    """Warn that no new point is left, and show any pair of choices as bounds."""
    message = f"The space is exhausted: no new point is left for n_evals={n_evals}."
    if bounds := {
        name: tuple(dimension.values)
        for name, dimension in space.dimensions.items()
        if isinstance(dimension, Ordinal)
        and dimension.numeric
        and dimension.n_values == 2
    }:
        message += f" A list holds choices; for a range, write a tuple: {bounds}."
    warnings.warn(message, UserWarning, stacklevel=3)


def _report_failures(result: OptimizeResult) -> None:
    """Warn once about the failed evaluations, or raise if all of them failed."""
    summary = f"evaluations failed, the last: {result.errors[max(result.errors)]}"
    if len(result.errors) == len(result.F):
        raise RuntimeError(f"All {len(result.F)} {summary}")
    warnings.warn(
        f"{len(result.errors)} of {len(result.F)} {summary}. See result.errors.",
        RuntimeWarning,
        stacklevel=3,
    )
