"""Call the user's function; and the entry point of a worker process that does so.

A worker runs this file as a script, so it imports nothing from the package.
"""

import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import cloudpickle
import psutil

Function = Callable[[Any], object]
#: (output, None, None) or (None, error, traceback). The error and traceback are
#: strings, because an exception may not be picklable. A timeout has no traceback.
Reply = tuple[object, str | None, str | None]


def call_function(func: Function, point: object) -> Reply:
    """Return the output of ``func(point)``, or the exception that it raised."""
    try:
        if (output := func(point)) is None:
            raise TypeError("func returned None instead of its objective values.")
    except (Exception, SystemExit) as error:
        # SystemExit from a signal handler must end the program, not only this call.
        handlers = map(signal.getsignal, signal.valid_signals())
        frames = {frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)}
        is_signal = any(getattr(h, "__code__", None) in frames for h in handlers)
        if is_signal and isinstance(error, SystemExit):
            raise
        return None, f"{type(error).__name__}: {error}", traceback.format_exc()
    return output, None, None


def kill_process_tree(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        for target in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                target.kill()


def main() -> None:  # pragma: no cover (runs in another process)
    """Read the setup, the function and then points from stdin; reply on stdout."""
    # Move the pipes to new descriptors, so that the function's I/O cannot corrupt them.
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read_requests() -> None:
        try:
            while True:
                inbox.put(pickle.load(requests))
        finally:  # the pipe closes whenever the parent exits, even by SIGKILL
            kill_process_tree(os.getpid())

    def send_reply(message: tuple[object, ...]) -> None:
        replies.write(cloudpickle.dumps(message))
        replies.flush()

    threading.Thread(target=read_requests, daemon=True).start()
    sys.path[:], config = pickle.loads(inbox.get())
    import numpy  # noqa: F401 (a point may need it, and its import is slow)

    if config:
        import sklearn

        sklearn.set_config(**config)
    func, *failure = call_function(pickle.loads, inbox.get())
    send_reply((None, *failure))
    while message := inbox.get():
        send_reply(call_function(func, pickle.loads(message)))  # type: ignore[arg-type]


if __name__ == "__main__":
    main()
