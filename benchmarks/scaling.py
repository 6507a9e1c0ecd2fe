"""Time and peak memory of every public entry at three sizes. Linux only."""

from __future__ import annotations

import ctypes
import gc
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks._common import (
    Options,
    Record,
    RecordStore,
    measure_cpu_time,
    write_table,
)
from benchmarks.scaling_entries import ENTRIES, make_labelled
from skdominance import SAMOMSSearchCV

_STATUS = Path("/proc/self/status")
_MEMORY_CAP = 6 * 2**30
_CORE_ROWS = (3000, 10_000, 100_000)
_FIT = "SAMOMSSearchCV(n_iter=10).fit(*load_iris(return_X_y=True))"
_FIT_IMPORTS = (
    "from skdominance import SAMOMSSearchCV; from sklearn.datasets import load_iris"
)


def _read_megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s+(\d+)", _STATUS.read_text())[1]) / 1024


def _measure_time_and_memory(task: Callable[[], object]) -> Record:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # reused pages would not raise VmRSS
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _read_megabytes("VmRSS")
    seconds = measure_cpu_time(task)[1]
    return {"seconds": seconds, "added": max(0, _read_megabytes("VmHWM") - before)}


def _measure_entry(name: str, size: int) -> Record:
    ENTRIES[name].prepare(ENTRIES[name].sizes[0])()  # imports and compiles
    return _measure_time_and_memory(ENTRIES[name].prepare(size))


def _measure_in_subprocess(setup: str, statement: str, **environment: str) -> Record:
    """Return a statement's CPU and wall-clock seconds, and the peak RSS in MB."""
    code = f"""
import re, time, warnings
warnings.simplefilter("ignore")
{setup}
start = time.process_time(), time.perf_counter()
{statement}
peak = re.search(r"VmHWM:\\s+(\\d+)", open("{_STATUS}").read())[1]
print(time.process_time() - start[0], time.perf_counter() - start[1], int(peak) / 1024)
"""
    command = [sys.executable, "-c", code]
    environment = os.environ | environment
    output = subprocess.check_output(command, env=environment, text=True)
    return dict(
        zip(("seconds", "clock", "peak"), map(float, output.split()), strict=True)
    )


def _measure_first_fit() -> Record:
    with tempfile.TemporaryDirectory() as cache_directory:
        return _measure_in_subprocess(
            _FIT_IMPORTS, _FIT, NUMBA_CACHE_DIR=cache_directory
        )


def _measure_isolated_fit(data: str, arguments: str = "") -> Record:
    """Fit in a process whose address space is capped, with the solvers loaded."""
    setup = (
        "from resource import RLIMIT_AS, setrlimit\n"
        f"setrlimit(RLIMIT_AS, ({_MEMORY_CAP},) * 2)\n"
        "from benchmarks.scaling_entries import *\n"
        f"SAMOMSSearchCV(n_iter=12).fit(*make_labelled(300)); X, y = {data}"
    )
    statement = f"SAMOMSSearchCV(random_state=0, {arguments}).fit(X, y)"
    return _measure_in_subprocess(setup, statement, OPENBLAS_NUM_THREADS="1")


def _get_subprocess_jobs(options: Options) -> dict[str, Callable[[], Record]]:
    runs = {
        "Importing both main classes, after scikit-learn": partial(
            _measure_in_subprocess,
            "import sklearn.model_selection",
            "from skdominance import DominanceClassifier, SAMOMSSearchCV",
        ),
        "The first fit ever, which compiles": _measure_first_fit,
        "The first fit of a later process": partial(
            _measure_in_subprocess, _FIT_IMPORTS, _FIT
        ),
    }
    for n_rows in [10_000] if options.quick else [10_000, 100_000, 1_000_000]:
        runs[f"{n_rows:,} rows"] = partial(
            _measure_isolated_fit, f"make_labelled({n_rows})"
        )
    if options.quick:
        return runs
    for n_rows, seconds in [(100_000, 2), (100_000, 8), (1_999_999, 20)]:
        runs[f"{n_rows:,} rows, ``max_time={seconds}``"] = partial(
            _measure_isolated_fit, f"make_labelled({n_rows})", f"max_time={seconds}"
        )
    return runs | {
        "400 classes in 2,000 rows": partial(
            _measure_isolated_fit, "make_clusters(2000, 400)"
        ),
        "999 classes in 10,000 rows": partial(
            _measure_isolated_fit, "make_clusters(10_000, 999)"
        ),
        "Sparse, 2,500 by 100,000": partial(
            _measure_isolated_fit, "make_word_counts(2500, 100_000)"
        ),
    }


def _measure_two_cores(n_rows: int) -> Record:
    """Return the minimum wall-clock time of `n_runs`, for one worker and for two."""
    X, y = make_labelled(n_rows)

    def measure_wall_time(n_jobs: int) -> float:
        start = time.perf_counter()
        SAMOMSSearchCV(n_jobs=n_jobs, random_state=0).fit(X, y)
        return time.perf_counter() - start

    n_runs = 3 if n_rows <= 10_000 else 1
    return {
        "clock": np.min(
            [[measure_wall_time(1), measure_wall_time(2)] for _ in range(n_runs)],
            axis=0,
        )
    }


def run(options: Options) -> None:
    """The methods "cores" and "process" measure wall time, and need an idle machine."""
    store = RecordStore("scaling")
    methods = options.methods or ("entry", "cores", "process")
    for name, entry in ENTRIES.items() if "entry" in methods else ():
        for size in entry.sizes[: 2 if options.quick else 3]:
            job = partial(_measure_entry, name, size)
            store.ensure_record(job, method="entry", name=name, size=size)
    for n_rows in (
        _CORE_ROWS[: 1 if options.quick else None] if "cores" in methods else ()
    ):
        store.ensure_record(
            partial(_measure_two_cores, n_rows), method="cores", name=f"{n_rows:,} rows"
        )
    for name, job in (
        _get_subprocess_jobs(options).items() if "process" in methods else ()
    ):
        store.ensure_record(job, method="process", name=name)


def report() -> None:
    store = RecordStore("scaling")
    rows = []
    for name, entry in ENTRIES.items():
        measurements = {
            r["size"]: f"{r['seconds']:.2g} s, {r['added']:.0f} MB"
            for r in store.load_records(method="entry", name=name)
        }
        sizes = " / ".join(f"{size:,}" for size in entry.sizes)
        rows.append(
            [
                f"``{name}``",
                f"{sizes} {entry.unit}",
                *(measurements.get(s, "") for s in entry.sizes),
            ]
        )
    write_table("scaling", ["Entry", "Sizes", "Small", "Usual", "Ten times that"], rows)
    write_table(
        "scaling_cores",
        ["Data", "One core (s)", "Two cores (s)", "Speed-up"],
        [
            [
                r["name"],
                *(f"{s:.2f}" for s in r["clock"]),
                f"{np.divide(*r['clock']):.2f}",
            ]
            for r in store.load_records(method="cores")
        ],
    )
    write_table(
        "scaling_process",
        ["In a new process", "Clock (s)", "CPU (s)", "Peak memory (MB)"],
        [
            [r["name"], f"{r['clock']:.3g}", f"{r['seconds']:.3g}", f"{r['peak']:.0f}"]
            for r in store.load_records(method="process")
        ],
    )
