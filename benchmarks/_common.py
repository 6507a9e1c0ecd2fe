"""Utilities of every suite: options, resumable records, CPU timing and tables."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

ROOT = Path(__file__).resolve().parent.parent
RESULTS_DIRECTORY = ROOT / "benchmarks" / "results"
TABLES_DIRECTORY = ROOT / "docs" / "benchmarks" / "tables"

Record = dict[str, Any]
T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    """The command line, as a suite's ``run`` receives it; None selects its default."""

    data: Path | None = None
    quick: bool = False
    methods: Sequence[str] | None = None
    sets: Sequence[str] | None = None
    partitions: Sequence[int] | None = None

    def get_data_directory(self, name: str) -> Path:
        """Return the subdirectory `name` of ``--data``."""
        if self.data is None or not (self.data / name).is_dir():
            raise SystemExit(f"Pass --data with a directory that contains {name}/.")
        return self.data / name


class RecordStore:
    """A suite's measurements, one JSON object a line in ``results/NAME.jsonl``.

    Each record is appended in one write, so that several processes can use the file.
    """

    def __init__(self, name: str) -> None:
        self.path = RESULTS_DIRECTORY / f"{name}.jsonl"

    def load_records(self, **match: Any) -> list[Record]:
        """Return the records whose fields equal `match`, oldest first."""
        records: list[Record] = []
        for line in self.path.read_text().splitlines() if self.path.exists() else []:
            try:
                records.append(json.loads(line))
            except json.JSONDecodeError:  # truncated write: measure it again
                continue
        return [record for record in records if _is_match(record, match)]

    def append_record(self, record: Record) -> None:
        """Store one record; floats are rounded to six significant digits."""
        self.path.parent.mkdir(exist_ok=True)
        # A leading newline keeps a truncated line from corrupting this record.
        line = "\n" + _serialize_record(record)
        with self.path.open("ab", buffering=0) as file:
            file.write(line.encode())

    def ensure_record(self, measure: Callable[[], Record], **key: Any) -> Record:
        """Return the record with this `key`, calling `measure` if there is none."""
        if not (matches := self.load_records(**key)):
            record = key | measure()
            if not (
                matches := self.load_records(**key)
            ):  # another process may have stored it
                self.append_record(record)
                print(self.path.stem, *key.values(), flush=True)
                return record
        return matches[0]

    def discard_records(self, **match: Any) -> None:
        """Delete the records whose fields equal `match`."""
        remaining = [
            record for record in self.load_records() if not _is_match(record, match)
        ]
        self.path.write_text(
            "".join("\n" + _serialize_record(record) for record in remaining)
        )


def _serialize_record(record: Record) -> str:
    text = json.dumps(record, default=lambda value: value.tolist())
    rounded = json.loads(text, parse_float=lambda digits: float(f"{float(digits):.6g}"))
    return json.dumps(rounded, separators=(",", ":"))


def _is_match(record: Record, match: Record) -> bool:
    return all(record.get(field) == value for field, value in match.items())


def measure_cpu_time(function: Callable[[], T]) -> tuple[T, float]:
    """Call `function` on one thread; return its result and the CPU seconds taken."""
    with threadpool_limits(1):
        start = time.process_time()
        result = function()
        return result, time.process_time() - start


def write_table(
    name: str, header: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    """Write ``docs/benchmarks/tables/NAME.rst`` for a page to ``.. include::``."""
    lines = [".. list-table::", "   :header-rows: 1", ""]
    for row in [header, *rows]:
        for column, cell in enumerate(row):
            lines.append(f"   {' ' if column else '*'} - {cell}".rstrip())
    TABLES_DIRECTORY.mkdir(parents=True, exist_ok=True)
    (TABLES_DIRECTORY / f"{name}.rst").write_text(
        "\n".join(lines) + "\n", encoding="utf-8"
    )
