"""Measure what is not yet recorded, then write the tables that the docs include.

A suite is a module with ``run(options)`` and ``report()``. Its records are kept in
``benchmarks/results/SUITE.jsonl``, so an interrupted run resumes where it stopped.
"""

from __future__ import annotations

import argparse
import importlib
import warnings
from pathlib import Path

from benchmarks._common import Options, RecordStore

SUITES = (
    "tabarena",
    "trees",
    "ida",
    "large",
    "intervals",
    "own_space",
    "scaling",
    "dominance",
    "optimiser",
    "campaign",
)


def _parse_range(text: str) -> list[int]:
    """Parse ``3`` or ``10-19`` into the integers of that inclusive range."""
    first, _, last = text.partition("-")
    return list(range(int(first), int(last or first) + 1))


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add_argument = parser.add_argument
    add_argument(
        "suites", nargs="*", default=SUITES, help=f"default: {' '.join(SUITES)}"
    )
    add_argument(
        "--data", type=Path, help="the directory that holds ida/, tabular/ and so on"
    )
    add_argument(
        "--quick", action="store_true", help="a few minutes' subset of the full run"
    )
    add_argument("--methods", nargs="+", help="only these methods")
    add_argument("--sets", nargs="+", help="only these data sets")
    add_argument(
        "--partitions", nargs="+", type=_parse_range, help="or seeds; such as 0-9 15"
    )
    add_exclusive = parser.add_mutually_exclusive_group().add_argument
    add_exclusive("--run-only", action="store_true", help="write no tables")
    add_exclusive("--report-only", action="store_true", help="measure nothing")
    add_exclusive(
        "--discard", nargs="+", metavar="METHOD", help="delete these methods' records"
    )
    return parser


def main() -> None:
    args = _build_parser().parse_args()
    partitions = [number for span in args.partitions or [] for number in span]
    options = Options(
        args.data, args.quick, args.methods, args.sets, partitions or None
    )
    # The baselines warn on every fit about constant columns and small classes.
    warnings.simplefilter("ignore")
    for name in args.suites:
        if args.discard:
            for method in args.discard:
                RecordStore(name).discard_records(method=method)
            continue
        suite = importlib.import_module(f"benchmarks.{name}")
        if not args.report_only:
            suite.run(options)
        if not args.run_only:
            suite.report()


if __name__ == "__main__":
    main()
