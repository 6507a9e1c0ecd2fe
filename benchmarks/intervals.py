"""Intervals beside MAPIE, contributions beside shap, and the importance of noise."""

from __future__ import annotations

import time
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks import _tabular
from benchmarks._common import (
    Options,
    Record,
    RecordStore,
    measure_cpu_time,
    write_table,
)
from benchmarks.trees import warm_up

COVERAGES = (0.8, 0.9, 0.95)
MAX_TRAINING_ROWS = 1000
MAX_TEST_ROWS = 2000
N_ITER = 12  # of the searches for intervals and contributions
NOISE_COLUMN_COUNT = 10
EXPLAINED_ROW_COUNT = 4
# Coalitions of KernelExplainer, as multiples of the column count.
KERNEL_SAMPLE_RATIOS = (2, 4, 8, 16)
# Measurement -> the data sets, by directory. None means all in that directory.
SETS = {
    "intervals": {"regression": None},
    "contributions": {"regression": ["concrete"], "tabular": ["glass"]},
    "importances": {
        "regression": ["birth_weight", "concrete", "baseball_salary"],
        "tabular": ["credit_approval", "vehicle", "leukemia"],
    },
}


def _measure_intervals(split: list[Any], seed: int, task: str) -> Record:
    from mapie.regression import CrossConformalRegressor

    X_train, X_test, y_train, y_test = split
    search = _tabular.fit_search(X_train, y_train, seed, task, n_iter=N_ITER)
    peer = CrossConformalRegressor(search.make_estimator(), list(COVERAGES), cv=5)
    bounds = {
        "default": np.dstack([search.predict_interval(X_test, c) for c in COVERAGES]),
        "mapie": peer.fit_conformalize(X_train, y_train).predict_interval(X_test)[1],
    }
    record: Record = {"test_rows": len(y_test)}
    y = y_test.to_numpy()[:, None]
    for method, (lower, upper) in ((m, b.swapaxes(0, 1)) for m, b in bounds.items()):
        record[f"{method}_coverage"] = np.mean((lower <= y) & (y <= upper), axis=0)
        record[f"{method}_width"] = np.mean(upper - lower, axis=0)
    return record


def _measure_contributions(split: list[Any], seed: int, task: str) -> Record:
    """Compare with exact Shapley values of the same model and background."""
    import shap

    X_train = split[0].to_numpy()
    rows = split[1].to_numpy()[:EXPLAINED_ROW_COUNT]
    search = _tabular.fit_search(X_train, split[2], seed, task, n_iter=N_ITER)
    predict = getattr(search, "predict_proba", search.predict)
    # These tables are numeric and complete, so encoding leaves their rows unchanged.
    explainer = shap.KernelExplainer(predict, search._result.background)
    explain = partial(explainer.shap_values, rows, l1_reg=False, silent=True)
    n_columns = rows.shape[1]
    exact = explain(nsamples=2**n_columns)
    methods = [lambda: search.explain_predictions(rows).contributions]
    methods += [partial(explain, nsamples=r * n_columns) for r in KERNEL_SAMPLE_RATIOS]
    np.random.seed(seed)  # noqa: NPY002 (KernelExplainer draws from the global state)
    runs = list(map(measure_cpu_time, methods))
    return {
        "errors": [np.linalg.norm(v - exact) / np.linalg.norm(exact) for v, _ in runs],
        "seconds": [seconds / len(rows) for _, seconds in runs],
    }


def _measure_importances(split: list[Any], seed: int, task: str) -> Record:
    from skdominance.model_selection import _final_model

    X = split[0]
    noise = np.random.default_rng(seed).normal(size=(len(X), NOISE_COLUMN_COUNT))
    X = X.join(pd.DataFrame(noise, X.index).add_prefix("noise"))
    compute_importances = _final_model.compute_importances
    durations = []

    def time_importances(*args: Any) -> np.ndarray:
        start = time.process_time()
        importances = compute_importances(*args)
        durations.append(time.process_time() - start)
        return importances

    with mock.patch.object(_final_model, "compute_importances", time_importances):
        search, seconds = measure_cpu_time(
            partial(_tabular.fit_search, X, split[2], seed, task)
        )
    return {
        "columns": X.shape[1],
        "positive": np.count_nonzero(search.feature_importances_),
        "noise": search.feature_importances_[-NOISE_COLUMN_COUNT:].sum(),
        "added_time": durations[0] / (seconds - durations[0]),
    }


METHODS = {
    "intervals": _measure_intervals,
    "contributions": _measure_contributions,
    "importances": _measure_importances,
}


def _measure_set(
    options: Options, method: str, directory: str, name: str, seed: int
) -> Record:
    warm_up()
    X, y = _tabular.load_table(options, directory, name)
    size = min(MAX_TRAINING_ROWS, len(y) * 2 // 3)
    split = train_test_split(
        X,
        y,
        train_size=size,
        test_size=min(MAX_TEST_ROWS, len(y) - size),
        random_state=seed,
    )
    task = "regression" if directory == "regression" else "classification"
    return METHODS[method](split, seed, task)


def run(options: Options) -> None:
    store = RecordStore("intervals")
    for method in (m for m in METHODS if m in (options.methods or METHODS)):
        for directory, names in SETS[method].items():
            paths = sorted(options.get_data_directory(directory).glob("*.csv.gz"))
            names = names or [path.name.removesuffix(".csv.gz") for path in paths]
            names = [name for name in names if name in (options.sets or names)]
            for name in names[: 1 if options.quick else None]:
                for seed in options.partitions or [0]:
                    job = partial(_measure_set, options, method, directory, name, seed)
                    store.ensure_record(job, method=method, set=name, seed=seed)


def report() -> None:
    store = RecordStore("intervals")
    if records := store.load_records(method="intervals"):
        _report_intervals(records)
    rows = [
        [r["set"], label, f"{error:.1%}", f"{1000 * seconds:.0f}"]
        for r in store.load_records(method="contributions")
        for label, error, seconds in zip(
            ["explain_predictions"]
            + [f"KernelExplainer, {k} samples a column" for k in KERNEL_SAMPLE_RATIOS],
            r["errors"],
            r["seconds"],
            strict=True,
        )
    ]
    write_table("contributions", ["Set", "Method", "Error", "A row (ms)"], rows)
    rows = [
        [
            r["set"],
            r["columns"],
            r["positive"],
            f"{r['noise']:.1%}",
            f"{r['added_time']:.1%}",
        ]
        for r in store.load_records(method="importances")
    ]
    header = ["Set", "Columns", "Above zero", "Noise columns", "Added to the fit time"]
    write_table("importances", header, rows)


def _report_intervals(records: list[Record]) -> None:
    columns = [
        [r["default_coverage"] for r in records],
        [r["mapie_coverage"] for r in records],
        [np.divide(r["default_width"], r["mapie_width"]) for r in records],
    ]
    labels = [[r["set"], r["test_rows"]] for r in records] + [["Mean", ""]]
    values = np.stack([np.vstack([c, np.mean(c, axis=0)]) for c in columns], axis=1)
    rows = [
        [*label, *(", ".join(f"{v:.3f}" for v in triple) for triple in triples)]
        for label, triples in zip(labels, values, strict=True)
    ]
    header = ["Set", "Test rows", "Coverage", "MAPIE's coverage", "Width ÷ MAPIE's"]
    write_table("intervals", header, rows)
