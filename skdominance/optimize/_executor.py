"""Run the user's function: in this process, in worker processes, or in joblib."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import cloudpickle
from joblib import cpu_count, effective_n_jobs, parallel_config
from sklearn import get_config, set_config
from sklearn.utils.parallel import Parallel, delayed

from skdominance.optimize import _worker_main
from skdominance.optimize._worker_main import (
    Function,
    Reply,
    call_function,
    kill_process_tree,
)

#: Maps the number of idle workers to the points to evaluate, by trial id.
TaskSource = Callable[[int], dict[int, object]]
#: (trial id, reply) in the order of completion, until the task source is empty.
Replies = Generator[tuple[int, Reply], None, None]
Executor = Callable[[TaskSource], Replies]

# Seconds for a worker to exit and flush its files before it is killed.
_SHUTDOWN_TIMEOUT = 2.0
_THREAD_ENV_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
)


class _WorkerProcess:
    """A process that runs one call at a time, so that killing it loses one trial."""

    def __init__(self, n_threads: int) -> None:
        self.was_killed = False
        self._is_busy = False
        self._popen = subprocess.Popen(
            [sys.executable, "-P", "-u", _worker_main.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=dict.fromkeys(_THREAD_ENV_VARIABLES, str(n_threads)) | os.environ,
            # Only the parent receives Ctrl-C: on POSIX, and on Windows.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._reaper = threading.Thread(target=self._kill_orphans, daemon=True)
        self._reaper.start()

    def _kill_orphans(self) -> None:
        """Wait for the process; if it ends during a call, kill its process group.

        A forked child inherits the reply pipe, which would otherwise stay open.
        """
        self._popen.wait()
        if self._is_busy and sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self._popen.pid, signal.SIGKILL)

    def _send_messages(self, *messages: bytes) -> None:
        assert self._popen.stdin
        self._popen.stdin.write(b"".join(map(pickle.dumps, messages)))
        self._popen.stdin.flush()

    def send_request(self, *messages: bytes) -> Reply | None:
        """Send pickles and return the reply, or None if the process dies."""
        assert self._popen.stdout
        self._is_busy = True
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            self._send_messages(*messages)
            reply = pickle.load(self._popen.stdout)
            self._is_busy = False
            return reply
        return None

    def kill(self) -> None:
        self.was_killed = True
        if self._popen.poll() is None:
            kill_process_tree(self._popen.pid)

    def close(self) -> int:
        """End the process, and return its exit code."""
        with suppress(OSError, ValueError, subprocess.TimeoutExpired):
            self._send_messages(b"")  # the request to exit
            self._popen.wait(_SHUTDOWN_TIMEOUT)
        self.kill()
        self._reaper.join()
        with suppress(OSError), self._popen:  # closes the pipes
            pass
        return self._popen.wait()


class _ProcessPool:
    """Runs each call in an idle worker process, or else in a new one."""

    def __init__(self, func: Function, n_workers: int, timeout: float | None) -> None:
        # A new thread has scikit-learn's default config. Workers import scikit-learn,
        # which is slow, only if the current config differs from it.
        with ThreadPoolExecutor(1) as thread:
            default = thread.submit(get_config).result()
        config = {} if get_config() == default else get_config()
        self._setup = pickle.dumps((sys.path, config)), cloudpickle.dumps(func)
        self._n_threads = max(cpu_count() // n_workers, 1)
        self._timeout = timeout
        self._idle: list[_WorkerProcess] = []
        self._started: list[_WorkerProcess] = []
        self._lock = threading.Lock()
        self._is_killed = False

    def _acquire_worker(self) -> _WorkerProcess:
        with self._lock:
            if self._is_killed:
                raise RuntimeError("The run has ended.")
            if self._idle:
                return self._idle.pop()
            self._started.append(process := _WorkerProcess(self._n_threads))
        # The function is loaded here, so that its imports do not count in `timeout`.
        _, error, traceback = process.send_request(*self._setup) or (
            None,
            "it exited",
            "",
        )
        if error:
            raise RuntimeError(
                f"A worker process could not load func: {error}. Make func picklable, "
                f"or run without n_jobs and timeout.\n{traceback}"
            )
        return process

    def __call__(self, point: object) -> Reply:
        process = self._acquire_worker()
        timer = threading.Timer(self._timeout or threading.TIMEOUT_MAX, process.kill)
        timer.start()
        try:
            reply = process.send_request(cloudpickle.dumps(point))
        finally:
            timer.cancel()
            timer.join()
        timed_out = process.was_killed
        if reply and not timed_out:
            self._idle.append(process)
            return reply
        exit_code = process.close()
        if timed_out:
            return reply or (None, f"ran past the timeout of {self._timeout} s", None)
        return None, f"its worker process ended with exit code {exit_code}", ""

    def kill_busy_workers(self) -> None:
        with self._lock:
            self._is_killed = True
        for process in set(self._started) - set(self._idle):
            process.kill()

    def close(self) -> None:
        for process in self._started:
            process.close()


def _run_sequentially(func: Function, get_tasks: TaskSource) -> Replies:
    while tasks := get_tasks(1):
        yield from (
            (trial_id, call_function(func, point)) for trial_id, point in tasks.items()
        )


def _run_in_pool(
    submit: Callable[[object], Future[Reply]], n_workers: int, get_tasks: TaskSource
) -> Replies:
    running: dict[Future[Reply], int] = {}
    try:
        while True:
            tasks = get_tasks(n_workers - len(running))
            running |= {submit(point): trial_id for trial_id, point in tasks.items()}
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()
    except (Exception, KeyboardInterrupt, SystemExit):
        for future, trial_id in running.items():  # keep the finished evaluations
            if future.done() and not future.exception():
                yield trial_id, future.result()
        raise


def _run_task(func: Function, trial_id: int, point: object) -> tuple[int, Reply]:
    return trial_id, call_function(func, point)


def _run_in_joblib(
    func: Function, n_jobs: int | None, return_as: str, get_tasks: TaskSource
) -> Replies:
    while tasks := get_tasks(sys.maxsize):
        parallel = Parallel(n_jobs=n_jobs, batch_size=1, return_as=return_as)
        yield from parallel(delayed(_run_task)(func, *item) for item in tasks.items())


@contextmanager
def open_executor(
    func: Function, n_jobs: int | None, timeout: float | None, asynchronous: bool
) -> Iterator[Executor]:
    """Yield the executor for these options; on exit, stop its worker processes.

    `_ProcessPool` replaces joblib's default backend, loky, in which one crash fails
    every running call. A backend from ``joblib.parallel_config`` is used if there is
    no `timeout`.
    """
    n_workers = effective_n_jobs(n_jobs)
    with parallel_config() as active, parallel_config("loky") as default:
        backend = active["backend"]
    is_user_backend = hasattr(backend, "supports_return_generator")
    is_user_backend &= type(backend) is not type(default["backend"]) and timeout is None
    if timeout is None and n_workers == 1:
        yield partial(_run_sequentially, func)
    elif is_user_backend and not asynchronous:
        return_as = (
            "generator_unordered" if backend.supports_return_generator else "list"
        )
        yield partial(_run_in_joblib, func, n_jobs, return_as)
    elif is_user_backend and not getattr(backend, "uses_threads", False):
        raise ValueError(
            "asynchronous=True runs on this machine's processes or threads, not in "
            f"joblib's {type(backend).__name__}. On a cluster, use ask and tell."
        )
    else:
        with ExitStack() as stack:
            pool = ThreadPoolExecutor(
                n_workers, initializer=partial(set_config, **get_config())
            )
            evaluate: Callable[[object], Reply] = partial(call_function, func)
            if is_user_backend:
                stack.callback(pool.shutdown, wait=False, cancel_futures=True)
            else:  # the callbacks run in reverse order
                evaluate = processes = _ProcessPool(func, n_workers, timeout)
                stack.callback(processes.close)
                stack.callback(pool.shutdown, cancel_futures=True)
                stack.callback(processes.kill_busy_workers)
            yield partial(_run_in_pool, lambda x: pool.submit(evaluate, x), n_workers)
