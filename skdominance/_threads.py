"""Parallel work, and process-wide settings common to concurrent threads."""

import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from typing import TypeVar

from joblib import Parallel, delayed
from sklearn import config_context, get_config
from sklearn.exceptions import UndefinedMetricWarning
from threadpoolctl import ThreadpoolController

_Result = TypeVar("_Result")

_METRIC_WARNINGS = (
    "y_pred contains classes not in y_true",
    "A single label was found in",
    "The number of unique classes",
)


class _MetricWarningFilter:
    """Suppress the warnings about rare classes that metrics emit on every split.

    Warning filters are process-wide, so entries are reference-counted. Otherwise a
    thread would restore another thread's filters in place of the user's.
    """

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._lock = threading.Lock()
        self._reference_count = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._reference_count:
                self._stack.enter_context(
                    warnings.catch_warnings(
                        action="ignore", category=UndefinedMetricWarning
                    )
                )
                for message in _METRIC_WARNINGS:
                    warnings.filterwarnings("ignore", message)
            self._reference_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._reference_count -= 1
            if not self._reference_count:
                self._stack.close()


class _ThreadLocalWarningFilter(_MetricWarningFilter, threading.local):
    """For Python 3.14's context-aware warnings, where each thread has its filters."""


suppress_metric_warnings = (
    _ThreadLocalWarningFilter()
    if getattr(sys.flags, "context_aware_warnings", False)
    else _MetricWarningFilter()
)


@cache
def _get_blas_controller(*, per_thread: bool) -> ThreadpoolController:
    """Select the BLAS libraries whose thread limit is per thread, or process-wide.

    Cached, since discovery takes milliseconds and setting a limit microseconds.
    """
    blas = ThreadpoolController().select(user_api="blas")
    paths = [
        info["filepath"]
        for info in blas.info()
        if per_thread
        == (info["internal_api"] == "mkl" or info.get("threading_layer") == "openmp")
    ]
    return blas.select(filepath=paths)


_blas_lock = threading.Lock()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, which is faster here and gives repeatable sums.

    Only the thread that holds `_blas_lock` sets and restores the process-wide limit.
    """
    with ExitStack() as stack:
        if _blas_lock.acquire(blocking=False):
            stack.callback(_blas_lock.release)
            stack.enter_context(_get_blas_controller(per_thread=False).limit(limits=1))
        stack.enter_context(_get_blas_controller(per_thread=True).limit(limits=1))
        yield


def run_parallel(
    function: Callable[..., _Result],
    arguments: Iterable[tuple[object, ...]],
    n_jobs: int | None,
    *,
    releases_gil: bool = True,
    pre_dispatch: int | str = "2*n_jobs",
) -> Iterator[_Result]:
    """Yield a function's results in order, under scikit-learn's configuration.

    For a `function` that releases the GIL, prefer threads, each with one BLAS thread.
    Call it under `limit_blas_threads`, or the first task to end removes the limit.
    scikit-learn's `Parallel` would reset all threads' warning filters in each task.
    """
    options = {
        "prefer": "threads" if releases_gil else None,
        "pre_dispatch": pre_dispatch,
    }
    try:
        parallel = Parallel(n_jobs, return_as="generator", **options)
    except ValueError:  # the "multiprocessing" backend returns only lists
        parallel = Parallel(n_jobs, **options)
    config = get_config()
    return iter(
        parallel(
            delayed(_run_task)(function, config, releases_gil, *a) for a in arguments
        )
    )


def _run_task(
    function: Callable[..., _Result],
    config: dict[str, object],
    releases_gil: bool,
    *arguments: object,
) -> _Result:
    with (
        config_context(**config),
        limit_blas_threads() if releases_gil else nullcontext(),
    ):
        return function(*arguments)
