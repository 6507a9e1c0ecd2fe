"""Model selection on the 13 IDA sets, under the protocol of the SAMOMS paper."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks._common import (
    Options,
    Record,
    RecordStore,
    measure_cpu_time,
    write_table,
)
from benchmarks.trees import warm_up
from skdominance import SAMOMSSearchCV

PUBLISHED = pd.read_csv(Path(__file__).with_name("ida_published.csv"), comment="#")
SETS = tuple(PUBLISHED.set.unique())
#: The defaults were developed on the partitions before these.
PARTITIONS = range(10, 20)
N_PAPER_PARTITIONS = 3
# The grid of Hsu, Chang and Lin's practical guide to LIBSVM.
GRID = {
    "svc__C": 2.0 ** np.arange(-5, 16, 2),
    "svc__gamma": 2.0 ** np.arange(-15, 4, 2),
}


def _make_svc(random_state: int) -> Any:
    return make_pipeline(StandardScaler(), SVC())


METHODS = {
    "default": ("SAMOMSSearchCV", SAMOMSSearchCV),
    "budget10": ("n_iter=10", partial(SAMOMSSearchCV, n_iter=10)),
    "single": ("One pipeline", partial(SAMOMSSearchCV, selection="parsimonious")),
    "paper": ("from_paper", SAMOMSSearchCV.from_paper),
    "grid": (
        "Grid",
        lambda random_state: GridSearchCV(_make_svc(random_state), GRID, cv=5),
    ),
    "svc": ("SVC", _make_svc),
}


def _measure_method(method: str, data: Any, partition: int) -> Record:
    warm_up()
    X = data["X"]
    y = data["y"]
    train = data["train"][partition]
    test = data["test"][partition]
    model = METHODS[method][1](random_state=partition)
    seconds = measure_cpu_time(lambda: model.fit(X[train], y[train]))[1]
    return {
        "error": 100 * np.mean(model.predict(X[test]) != y[test]),
        "seconds": seconds,
        "evaluations": len(getattr(model, "cv_results_", {}).get("params", ())),
    }


def run(options: Options) -> None:
    """Go partition by partition, so that an unfinished run is still balanced."""
    directory = options.get_data_directory("ida")
    store = RecordStore("ida")
    methods = options.methods or (("grid", "default") if options.quick else METHODS)
    for partition in options.partitions or PARTITIONS[: 1 if options.quick else None]:
        for name in options.sets or SETS:
            with np.load(directory / f"{name}.npz") as arrays:
                data = dict(arrays)
            for method in methods:
                if method != "paper" or partition in PARTITIONS[:N_PAPER_PARTITIONS]:
                    job = partial(_measure_method, method, data, partition)
                    store.ensure_record(
                        job, method=method, set=name, partition=partition
                    )


def report() -> None:
    if not (records := RecordStore("ida").load_records()):
        return
    runs = pd.DataFrame(records).set_index(["method", "set", "partition"]).sort_index()
    methods = [method for method in METHODS if method in runs.index]
    errors = {METHODS[m][0]: runs.loc[m].error.groupby("set").mean() for m in methods}
    published = PUBLISHED[PUBLISHED.method == "SAMOMS"].set_index("set").error
    table = pd.DataFrame(errors | {"Published": published}).reindex(SETS)
    table.loc["Mean"] = table.mean()
    rows = [[name, *(f"{v:.2f}" for v in row)] for name, row in table.iterrows()]
    write_table("ida_errors", ["Test error %", *table.columns], rows)
    if "grid" in methods:
        rows = [
            _compare_with_grid(runs, method) for method in methods if method != "grid"
        ]
        header = ["Method", "Error less the grid's", "Without its best set"]
        write_table(
            "ida", [*header, "Wilcoxon p", "Evaluations", "Times as fast"], rows
        )


def _compare_with_grid(runs: pd.DataFrame, method: str) -> list[str]:
    method_runs, grid = runs.loc[method].align(runs.loc["grid"], join="inner")
    differences = (method_runs.error - grid.error).groupby("set")
    mean_differences = differences.mean()
    error = np.sqrt((differences.sem() ** 2).sum()) / len(mean_differences)
    return [
        METHODS[method][0],
        f"{mean_differences.mean():+.2f} ± {error:.2f}",
        f"{mean_differences.drop(mean_differences.idxmin()).mean():+.2f}",
        f"{wilcoxon(mean_differences).pvalue:.3f}",
        f"{method_runs.evaluations.mean():.0f}",
        f"{grid.seconds.sum() / method_runs.seconds.sum():.3g}",
    ]
