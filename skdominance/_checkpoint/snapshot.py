"""Check that a checkpoint's results are those of the same objective function.

A search clones its estimator, so parameters identify it. An objective function uses its
objects as they are, so their state counts too. A *snapshot* maps the path of each
variable and attribute that the function can read, such as "func.model.coef_", to a
digest. Two snapshots match if they agree on their common paths: a lazily computed
attribute is absent from one of them.
"""

import copyreg
from argparse import Namespace
from collections import deque
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from operator import methodcaller
from types import SimpleNamespace
from typing import Any

from skdominance._checkpoint.comparison import StorageMismatchError
from skdominance._checkpoint.fingerprint import (
    Fingerprinter,
    compute_digest,
    compute_fingerprint,
    is_library,
)
from skdominance._checkpoint.journal import Journal

Snapshot = dict[str, str]

# Random generators and output devices, whose state differs in every process.
_TRANSIENT_MODULES = ("logging", "loguru", "matplotlib", "numpy.random", "random")
# scikit-learn's version, and the cache of `Categorical`, whose keys are addresses.
_TRANSIENT_ATTRIBUTES = ("_sklearn_version", "_by_id")


class _SnapshotBuilder(Fingerprinter):
    """Describes each field under its own path. A container's items share one path."""

    def __init__(self, func: object) -> None:
        super().__init__(in_process=False)
        self.snapshot: Snapshot = {}
        self._path = ""
        self._describe_fields({"func": func})

    def _describe_fields(self, fields: Mapping[str, object]) -> str:
        prefix = self._path
        for name in sorted(fields):
            path = f"{prefix}{name}"
            self._path = f"{path}."
            text = self(fields[name])
            self.snapshot[path] = compute_digest(self.snapshot.get(path, ""), text)
        self._path = prefix
        # The prefix shows which variables refer to the same object.
        return f"{prefix}{sorted(fields)}"

    def _describe_container(self, value: Any) -> str | None:
        # Visit the items in an order that does not depend on the process's hash seed.
        if isinstance(value, Mapping):
            value = {key: value[key] for key in sorted(value, key=compute_fingerprint)}
        elif isinstance(value, Set):
            value = sorted(value, key=compute_fingerprint)
        elif isinstance(value, deque):
            value = list(value)
        return super()._describe_container(value)

    def _is_input(self, value: object) -> bool:
        # Of a script's options, only those that the function names are described.
        return not isinstance(value, Namespace | SimpleNamespace)

    def _may_be_called(self, cls: type, method_name: str) -> bool:
        """Exclude methods such as `fit` that only the calling script refers to.

        A library's base class may call any method that overrides one of its own.
        """
        return super()._may_be_called(cls, method_name) and (
            method_name.startswith("__")
            or method_name in self._referenced_names
            or any(
                hasattr(base, method_name) for base in filter(is_library, cls.__mro__)
            )
        )

    def _describe_object(self, value: Any) -> str:
        cls = type(value)
        if not (is_library(cls) or hasattr(value, "get_params")):
            return super()._describe_object(value)
        # A context manager is a resource: a file, a connection or a progress bar.
        if not (
            cls.__module__.startswith(_TRANSIENT_MODULES) or hasattr(cls, "__exit__")
        ):
            self._describe_fields(_get_state(value))
        return self._path + self(cls)


def _get_state(value: Any) -> dict[str, object]:
    """Return what `pickle` would store of `value`, without empty caches."""
    if hasattr(value, "best_estimator_"):  # a search also stores its timings
        return {"best_estimator_": value.best_estimator_}
    if hasattr(value, "query") and hasattr(value, "data"):
        return {"data": value.data}  # a k-d tree also stores addresses and counters
    reduce: Any = copyreg.dispatch_table.get(
        type(value), methodcaller("__reduce_ex__", 2)
    )
    try:
        arguments, state = [*reduce(value), None][1:3]
    except Exception:  # a library may raise any type to forbid pickling
        return {}
    attributes = state if isinstance(state, dict) else {"state": state}
    return {"arguments": arguments} | {
        str(name): item
        for name, item in attributes.items()
        if not (str(name).startswith("_") and item is None)
        and name not in _TRANSIENT_ATTRIBUTES
    }


def take_snapshot(func: object) -> Snapshot:
    """Return the digests of the code of `func` and of all that it can read."""
    return _SnapshotBuilder(func).snapshot


def find_changes(stored: Snapshot, current: Snapshot) -> list[str]:
    """Return the common paths at which two snapshots differ."""
    return [path for path in stored if current.get(path, stored[path]) != stored[path]]


@contextmanager
def track_function(
    journal: Journal, func: object, *, should_check: bool
) -> Iterator[None]:
    """Store snapshots of `func`; with `should_check`, first compare the stored ones.

    Calls may change objects, such as a cache or a model that `func` fits. So two
    snapshots are stored, and either may match: the first, which a new process
    reproduces, and the one after the latest run, which the same process does.
    """
    current = take_snapshot(func)
    snapshots = journal.get_attrs().get("function", []) if should_check else []
    changes = min((find_changes(s, current) for s in snapshots), key=len, default=[])
    if should_check and not snapshots:  # format 2 stored a fingerprint instead
        fingerprint = (journal.progress or {}).get("function")
        changes = [] if fingerprint in (None, compute_fingerprint(func)) else ["func"]
    if changes:
        raise StorageMismatchError(
            f"storage {journal.path} holds results of another func: its code, or a "
            f"variable that it reads, has changed ({changes[0]}). If those results are "
            "still valid, as after fixing a crash or upgrading Python, pass "
            "check_func=False. Otherwise choose another path.",
            ["func"],
        )
    if not snapshots:
        snapshots = [current]
        journal.save_attr("function", snapshots)
    try:
        yield
    finally:
        if (latest := take_snapshot(func)) not in snapshots:
            journal.save_attr("function", [snapshots[0], latest])
