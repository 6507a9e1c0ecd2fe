"""Evaluation records as one study, "skdominance", in Optuna's journal file format.

The study's user attribute "header" holds the "version", the "environment", the
"fingerprint" and the "state", and "note" holds the latest progress. Each record is a
finished trial whose user attribute "record" holds its "params", "meaning" and
"payload".

An older file is upgraded by appending a new header. Format 2 has no "environment", no
checksums and fewer payload keys, for which the readers have defaults. The records of
format 1 are kept, and the header holds converted copies as "migrated".
"""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from skdominance._checkpoint.comparison import (
    JSON,
    StorageMismatchError,
    check_fingerprint,
    get_environment,
)
from skdominance._checkpoint.file import LogFile

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution
    from optuna.trial import FrozenTrial

FORMAT_VERSION = 3
STUDY_NAME = "skdominance"
# The stored keys of a migrated record, in the order of the fields of `Record`.
_RECORD_KEYS = ("params", "values", "payload", "constraints", "meaning")

#: Each parameter's value and distribution, for Optuna's own tools.
OptunaParams = Mapping[str, tuple[object, "BaseDistribution"]]


@dataclass(frozen=True)
class Record:
    """One finished evaluation; `values` is None if it failed.

    The last field is the version of the parameters' semantics. The writer increments
    it when the same parameters would no longer give the same result.
    """

    params: Mapping[str, JSON]
    values: Sequence[float] | None
    payload: Mapping[str, JSON] = field(default_factory=dict)
    constraints: Sequence[float] = ()
    semantics_version: int = 1


@dataclass(frozen=True)
class Contents:
    """The contents of a file: the input and output of a migration."""

    fingerprint: Mapping[str, JSON]
    state: JSON
    progress: JSON
    records: Sequence[Record]


def _normalize_json(value: JSON) -> JSON:
    """Return `value` as it reads back from JSON, with numpy values as built-ins."""
    return json.loads(json.dumps(value, default=lambda item: item.tolist()))


class Journal:
    """A checkpoint. Opening creates it, or checks that it is of the same job.

    Opening also locks the file until `close`. A closed journal can still write, and
    locks the file for each write, unless another writer has appended to it since.

    Parameters
    ----------
    path : str or path-like
        The file.
    fingerprint : dict
        Named JSON values that must equal the stored ones.
    directions : list of {"minimize", "maximize"} or None
        One per objective. None minimises as many as the first success has.
    state : JSON value, default=None
        Stored when the file is created. The attribute gives the stored one.
    migrate : callable, default=None
        Turns the `Contents` of a format 1 file into the current format. Each input
        record has no parameters, and has its "genes" in the payload.

    Attributes
    ----------
    is_verified : bool
        False if the fingerprint matches only in part; see `check_fingerprint`. The
        first write replaces the stored fingerprint, so it must mark the records stale.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        fingerprint: Mapping[str, JSON],
        directions: Sequence[str] | None,
        state: JSON = None,
        migrate: Callable[[Contents], Contents] | None = None,
    ) -> None:
        self._file = LogFile(path)
        self._directions = directions
        self.path = self._file.path
        self._is_writing = False
        self._is_header_saved = True
        self.is_verified = True
        self._header = _normalize_json(
            {
                "version": FORMAT_VERSION,
                "environment": get_environment(),
                "fingerprint": fingerprint,
                "state": state,
            }
        )
        with ExitStack() as stack:
            stack.enter_context(self._file.acquire_lock())
            if self._file.get_size():
                self._load_study(migrate)
            else:
                self._create_study(
                    directions or ["minimize"], {"header": self._header}, []
                )
                self._file.save_logs()
            self._lock = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the write lock.

        A migration of format 1 depends on this call's space, so it is saved even if
        nothing was written, unless an exception is propagating.
        """
        with self._lock:
            is_migrating = "migrated" in self._header and not self._is_header_saved
            if is_migrating and self.is_verified and sys.exception() is None:
                self.save_progress(self.progress)

    @property
    def state(self) -> JSON:
        """What was stored when the file was created."""
        return self._header["state"]

    @property
    def progress(self) -> JSON:
        """The value last given to `save_progress`, or None."""
        return self.get_attrs().get("note", self._header.get("progress"))

    def save_progress(self, progress: JSON) -> None:
        """Store a JSON value as `progress`, replacing the previous one."""
        self.save_attr("note", progress)

    def get_attrs(self) -> dict[str, JSON]:
        """Return the study's user attributes."""
        return self._storage.get_study_user_attrs(self._study)

    def save_attr(self, name: str, value: JSON) -> None:
        """Store a JSON value as a user attribute of the study."""
        with self.batch_writes():
            self._storage.set_study_user_attr(self._study, name, _normalize_json(value))

    def append(self, record: Record, params: OptunaParams | None = None) -> None:
        """Store a record durably."""
        from optuna.trial import TrialState, create_trial

        values = None if record.values is None else [float(v) for v in record.values]
        stored = {
            "params": record.params,
            "meaning": record.semantics_version,
            "payload": record.payload,
        }
        trial = create_trial(
            state=TrialState.FAIL if values is None else TrialState.COMPLETE,
            values=values,
            params={name: pair[0] for name, pair in (params or {}).items()},
            distributions={name: pair[1] for name, pair in (params or {}).items()},
            user_attrs={"record": _normalize_json(stored)},
        )
        for index, value in enumerate(record.constraints):
            trial.set_constraint(str(index), value)
        with self.batch_writes():
            n_objectives = len(self._storage.get_study_directions(self._study))
            if values is not None and len(values) != n_objectives:
                # The first success shows how many objectives there are.
                directions = self._directions or ["minimize"] * len(values)
                self._create_study(directions, self.get_attrs(), self._get_trials())
            self._storage.create_new_trial(self._study, trial)

    def get_records(self) -> list[Record]:
        """Return every record, in the order of appending."""
        migrated = self._header.get("migrated", [])
        return [Record(*(row[key] for key in _RECORD_KEYS)) for row in migrated] + [
            _make_record(trial, stored["params"], stored["meaning"], stored["payload"])
            for trial in self._get_trials()
            if (stored := trial.user_attrs.get("record"))
        ]

    @contextmanager
    def batch_writes(self) -> Iterator[None]:
        """Combine the block's writes into one, or discard them if it raises."""
        if self._is_writing:
            yield
            return
        with self._file.acquire_lock():
            self._is_writing = True
            try:
                yield
                # After the block's lines: a crash in between then repeats the check.
                if not self._is_header_saved:
                    self.save_attr("header", self._header)
                self._file.save_logs()
                self._is_header_saved = True
            except BaseException:
                self._file.discard_unsaved()
                self._open_storage()
                raise
            finally:
                self._is_writing = False

    @contextmanager
    def report_corruption(self) -> Iterator[None]:
        """Convert any error of a block that decodes the file to a `ValueError`."""
        try:
            yield
        except (StorageMismatchError, PermissionError, MemoryError):
            raise
        except Exception as error:
            raise ValueError(
                f"storage {self.path} is not a skdominance checkpoint, or is damaged "
                f"({error}). It was not modified; repair it or choose another path."
            ) from error

    def _get_trials(self) -> list["FrozenTrial"]:
        return self._storage.get_all_trials(self._study, deepcopy=False)

    def _open_storage(self) -> None:
        from optuna.storages.journal import JournalStorage

        self._storage = JournalStorage(self._file)  # type: ignore[arg-type]

    def _create_study(
        self,
        directions: Sequence[str],
        attrs: Mapping[str, JSON],
        trials: list["FrozenTrial"],
    ) -> None:
        import optuna

        self._file.start_replacement()
        self._open_storage()
        study_directions = [
            optuna.study.StudyDirection[name.upper()] for name in directions
        ]
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            self._study = self._storage.create_new_study(study_directions, STUDY_NAME)
        finally:
            optuna.logging.set_verbosity(verbosity)
        for key, value in attrs.items():
            self._storage.set_study_user_attr(self._study, key, value)
        for trial in trials:
            self._storage.create_new_trial(self._study, trial)

    def _load_study(self, migrate: Callable[[Contents], Contents] | None) -> None:
        """Read the file, and upgrade its header in memory until the first write."""
        given = self._header
        with self.report_corruption():
            self._file.load_logs()
            self._open_storage()
            self._study = self._storage.get_study_id_from_name(STUDY_NAME)
            stored = self.get_attrs()["header"]
            if stored["version"] > FORMAT_VERSION:
                raise StorageMismatchError(
                    f"storage {self.path} has format version {stored['version']}, but "
                    f"this release reads up to {FORMAT_VERSION}. Upgrade skdominance.",
                    ["version"],
                )
            is_upgraded = stored.get("environment") != given["environment"]
            if stored["version"] == 1 and migrate is not None:
                stored = self._migrate_header(stored, migrate)
            self.is_verified = check_fingerprint(
                self.path, stored["fingerprint"], given["fingerprint"], is_upgraded
            )
            self._header = stored | given | {"state": stored["state"]}
        self._is_header_saved = self.is_verified and not is_upgraded

    def _migrate_header(
        self, header: JSON, migrate: Callable[[Contents], Contents]
    ) -> JSON:
        records = [
            _make_record(trial, {}, 0, {**attrs["payload"], "genes": attrs["genes"]})
            for trial in self._get_trials()
            if "genes" in (attrs := trial.user_attrs)
        ]
        progress = self.get_attrs().get("progress")
        new = migrate(
            Contents(header["fingerprint"], header["state"], progress, records)
        )
        rows = [
            dict(zip(_RECORD_KEYS, vars(record).values(), strict=True))
            for record in new.records
        ]
        return _normalize_json(
            {
                "fingerprint": new.fingerprint,
                "state": new.state,
                "progress": new.progress,
                "migrated": rows,
            }
        )


def _make_record(
    trial: "FrozenTrial", params: JSON, version: int, payload: JSON
) -> Record:
    constraints = [trial.constraints[key] for key in sorted(trial.constraints, key=int)]
    return Record(params, trial.values, payload, constraints, version)
