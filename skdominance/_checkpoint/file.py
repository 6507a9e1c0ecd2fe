"""A file of JSON lines that survives a crash and has one writer at a time."""

import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

Log = dict[str, object]

# The last key of each line since format 3: a checksum of the bytes before it.
_CHECKSUM_KEY = b',"crc32":'


def _append_checksum(body: bytes) -> bytes:
    """Complete a JSON object whose closing brace is missing from `body`."""
    return b"%b%b%d}" % (body, _CHECKSUM_KEY, zlib.crc32(body))


def _sync_directory(path: Path) -> None:
    """Make a rename durable. Windows and some file systems do not support this."""
    with suppress(OSError), ExitStack() as stack:
        descriptor = os.open(path, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        os.fsync(descriptor)


class LogFile:
    """An Optuna journal backend that buffers logs in memory until `save_logs`.

    Optuna's file backend has a lock that outlives a killed process, and cannot append
    after a truncated last line.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        if self.path.is_dir() or not self.path.parent.is_dir():
            raise ValueError(
                f"storage must be a file in an existing directory, got {str(path)!r}."
            )
        self.logs: list[Log] = []
        self._saved_logs: list[Log] = []
        self._size = 0  # in bytes, when last read or written
        self._valid_size = 0  # the offset after the last valid line
        self._is_locked = False
        self._should_replace = False

    def get_size(self) -> int:
        """Return the file's current size in bytes, or 0 if it does not exist."""
        return self.path.stat().st_size if self.path.exists() else 0

    def read_logs(self, log_number_from: int) -> list[Log]:
        return self.logs[log_number_from:]

    def append_logs(self, logs: list[Log]) -> None:
        self.logs += json.loads(json.dumps(logs))

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Hold the exclusive write lock. It is re-entrant."""
        from filelock import FileLock

        if self._is_locked:
            yield
            return
        lock_path = self.path.with_name(f".{self.path.name}.skdominance-lock")
        with ExitStack() as stack:
            try:
                stack.enter_context(
                    FileLock(lock_path, blocking=False, thread_local=False)
                )
            except TimeoutError:
                raise ValueError(
                    f"storage {self.path} is in use by another live run, and two "
                    "writers would mix their evaluations. Wait for it to end, or give "
                    "each run (each fit of a nested cross-validation too) its own "
                    f"file. If no run is alive, delete {lock_path}."
                ) from None
            except (OSError, NotImplementedError) as error:
                raise OSError(
                    f"storage {self.path} cannot be locked against a second writer "
                    f"({error}). Put it in a writable directory on a file system that "
                    "supports locks, such as a local disk."
                ) from error
            self._is_locked = True
            stack.callback(setattr, self, "_is_locked", False)
            yield

    def load_logs(self) -> None:
        """Read the file, ignoring an incomplete last line, which a crash can leave."""
        self._size = self.get_size()
        with self.path.open("rb") as file:
            for line_number, line in enumerate(file, start=1):
                body = line.rpartition(_CHECKSUM_KEY)[0]
                # A crash leaves a line without its end, or with zero-filled blocks.
                is_complete = line.endswith((b"}\n", b"}\r\n")) and b"\0" not in line
                if is_complete and body and line.rstrip() != _append_checksum(body):
                    raise ValueError(f"line {line_number} has a wrong checksum")
                try:
                    log = json.loads(line)
                except ValueError:
                    log = None
                if isinstance(log, dict) and "op_code" in log and is_complete:
                    self._saved_logs.append(log)
                    self._valid_size += len(line)
                elif is_complete or self._valid_size + len(line) < self._size:
                    raise ValueError(f"line {line_number} cannot be read")
        self.discard_unsaved()

    def save_logs(self) -> None:
        """Write the unsaved logs, and fsync the file."""
        new_logs = (
            self.logs if self._should_replace else self.logs[len(self._saved_logs) :]
        )
        lines = [
            _append_checksum(json.dumps(log, separators=(",", ":"))[:-1].encode())
            + b"\n"
            for log in new_logs
        ]
        if self.get_size() != self._size:
            raise ValueError(
                f"Another run has written to storage {self.path} since this one read "
                "it. Open it again to continue from its latest state."
            )
        # A replacement is atomic: write a temporary file, then rename it.
        temporary_path = self.path.with_name(f".{self.path.name}.{uuid.uuid4().hex}")
        try:
            with (temporary_path if self._should_replace else self.path).open(
                "ab"
            ) as file:
                file.truncate(0 if self._should_replace else self._valid_size)
                file.writelines(lines)
                file.flush()
                os.fsync(file.fileno())
            if self._should_replace:
                if self.path.exists():
                    shutil.copymode(self.path, temporary_path)
                temporary_path.replace(self.path)
                _sync_directory(self.path.parent)
        finally:
            temporary_path.unlink(missing_ok=True)
            self._size = self.get_size()
        self._saved_logs = self.logs.copy()
        self._valid_size = self._size
        self._should_replace = False

    def discard_unsaved(self) -> None:
        """Discard the unsaved logs."""
        self.logs = self._saved_logs.copy()
        self._should_replace = False

    def start_replacement(self) -> None:
        """Make the next `save_logs` replace the file."""
        self.logs = []
        self._should_replace = True
