"""The default search against boosted trees: 22 classification, 14 regression sets."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks import _tabular
from benchmarks._common import Options, Record, RecordStore

DIRECTORIES = {"classification": "tabular", "regression": "regression"}
MAX_ROWS = 3000
QUICK_SETS = ("glass", "concrete")


METHODS = {
    "default": _tabular.fit_search,
    "catboost": _tabular.fit_catboost,
    "lightgbm": _tabular.fit_lightgbm,
    "forest": _tabular.fit_forest,
    "flaml": _tabular.fit_flaml,
}


def list_datasets(options: Options) -> list[tuple[str, str, str]]:
    """List task, name and half. Every second set, by name, served for development."""
    datasets = []
    for task, directory in DIRECTORIES.items():
        files = sorted(options.get_data_directory(directory).glob("*.csv.gz"))
        names = [
            f.name.removesuffix(".csv.gz") for f in files if "leukemia" not in f.name
        ]
        halves = ("held out", "development")
        datasets += [(task, name, halves[i % 2]) for i, name in enumerate(names)]
    return datasets


def load_split(options: Options, task: str, name: str, seed: int) -> list[Any]:
    X, y = _tabular.load_table(options, DIRECTORIES[task], name)
    y = y.to_numpy() if task == "regression" else pd.factorize(y, sort=True)[0]
    X_train, X_test, y_train, y_test = train_test_split(
        X,
        y,
        train_size=min(MAX_ROWS, len(y) * 2 // 3),
        stratify=None if task == "regression" else y,
        random_state=seed,
    )
    return [X_train, X_test[:MAX_ROWS], y_train, y_test[:MAX_ROWS]]


@cache
def warm_up() -> None:
    """Exclude imports and JIT compilation from the first timing."""
    from sklearn.datasets import make_classification

    X, y = make_classification(300, 5, random_state=0)
    _tabular.fit_search(X, y, 0, "classification")
    _tabular.fit_search(X, X[:, 0] + y, 0, "regression")


def _measure_method(method: str, split: list[Any], seed: int, task: str) -> Record:
    if method == "default":
        warm_up()
    model, record = _tabular.measure_fit(METHODS[method], split, seed, task)
    if method == "default":  # the same search's best single candidate, by its loss
        results = model.cv_results_
        front = model.pareto_indices_
        best = front[(results["bias"] + results["variance"])[front].argmin()]
        single = model.make_estimator(best).fit(split[0], split[2])
        record["single"] = _tabular.compute_losses(single, split[1], split[3], task)
    return record


def _load_catboost_results(options: Options) -> pd.DataFrame | None:
    """Return stored losses: CatBoost is deterministic, so only seed 0 is rerun."""
    path = options.get_data_directory("tabular").parent / "catboost.csv"
    if not path.exists():
        return None
    table = pd.read_csv(path, index_col=["name", "seed"])
    table["auc_loss"] = 1 - table.roc_auc
    return table[["error", "log_loss", "auc_loss", "rmse"]]


def run(options: Options) -> None:
    store = RecordStore("trees")
    requested_sets = options.sets or (QUICK_SETS if options.quick else None)
    methods = options.methods or [
        m for m in METHODS if m != "flaml" or not options.quick
    ]
    stored = _load_catboost_results(options)
    for seed in options.partitions or range(1 if options.quick else 3):
        for task, name, half in list_datasets(options):
            if requested_sets is not None and name not in requested_sets:
                continue
            split = load_split(options, task, name, seed)
            for method in methods:
                job = partial(_measure_method, method, split, seed, task)
                if seed and method == "catboost" and stored is not None:
                    job = stored.loc[name, seed].dropna().to_dict
                if seed == 0 or method != "flaml":
                    store.ensure_record(
                        job, method=method, set=name, seed=seed, half=half
                    )


def report() -> None:
    from benchmarks._trees_report import write_report

    if records := RecordStore("trees").load_records():
        write_report(records)
