"""Long, wide and text tables on all their rows, with a quarter for testing."""

from __future__ import annotations

from functools import partial
from typing import Any

import cloudpickle
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks import _tabular
from benchmarks._common import (
    Options,
    Record,
    RecordStore,
    measure_cpu_time,
    write_table,
)
from benchmarks.trees import warm_up


def _fit_tfidf(X: pd.DataFrame, y: Any, seed: int, task: str) -> Any:
    vectorizer = make_column_transformer((TfidfVectorizer(), X.columns[0]))
    return make_pipeline(vectorizer, LinearSVC(random_state=seed)).fit(X, y)


METHODS = {
    "default": ("SAMOMSSearchCV", _tabular.fit_search),
    "catboost": ("CatBoost", _tabular.fit_catboost),
    "lightgbm": ("LightGBM", _tabular.fit_lightgbm),
    "tfidf": ("TF-IDF and LinearSVC", _fit_tfidf),
}
# Data set -> (directory, number of splits, baseline methods).
SETS = {
    "adult": ("large", 1, ["catboost", "lightgbm"]),
    "diamonds": ("large", 1, ["catboost", "lightgbm"]),
    "letter": ("tabular", 1, ["lightgbm"]),
    "magic": ("tabular", 1, ["catboost", "lightgbm"]),
    "bank_marketing": ("extra/large", 1, ["catboost"]),
    "protein_casp": ("extra/large", 1, ["catboost"]),
    "leukemia": ("tabular", 3, ["lightgbm"]),
    "sms_spam": ("text", 3, ["tfidf"]),
}


def load_split(options: Options, name: str, seed: int) -> tuple[list[Any], str]:
    X, y = _tabular.load_table(options, SETS[name][0], name)
    task = "regression" if name in ("diamonds", "protein_casp") else "classification"
    y = y.to_numpy() if task == "regression" else pd.factorize(y, sort=True)[0]
    strata = None if task == "regression" else y
    split = train_test_split(X, y, test_size=0.25, stratify=strata, random_state=seed)
    return split, task


def _measure_method(method: str, split: list[Any], seed: int, task: str) -> Record:
    if method == "default":
        warm_up()
    model, record = _tabular.measure_fit(METHODS[method][1], split, seed, task)
    rows = [split[1].iloc[[i]] for i in range(15)]
    return record | {
        "one_row": min(
            measure_cpu_time(partial(model.predict, row))[1] for row in rows
        ),
        "each_row": measure_cpu_time(partial(model.predict, split[1]))[1]
        / len(split[1]),
        "bytes": len(cloudpickle.dumps(model)),
    }


def run(options: Options) -> None:
    store = RecordStore("large")
    for name in options.sets or (["leukemia"] if options.quick else SETS):
        for seed in options.partitions or range(SETS[name][1]):
            split, task = load_split(options, name, seed)
            for method in ["default", *SETS[name][2]]:
                if method in (options.methods or METHODS):
                    job = partial(_measure_method, method, split, seed, task)
                    store.ensure_record(job, method=method, set=name, seed=seed)


def report() -> None:
    runs = pd.DataFrame(RecordStore("large").load_records())
    if runs.empty:
        return
    means = runs.groupby(["set", "method"]).mean()
    rows = []
    for name, (_, _, baselines) in SETS.items():
        for method in ["default", *baselines]:
            if (name, method) in means.index:
                rows.append(
                    [
                        name,
                        METHODS[method][0],
                        *_format_columns(means.loc[name, method]),
                    ]
                )
    header = ["Set", "Method", "Test loss", "Fit (s)", "One row (ms)"]
    write_table("large", [*header, "A row of a batch (µs)", "Pickle (MB)"], rows)


def _format_columns(run: pd.Series) -> list[str]:
    run = run.dropna()
    loss = f"RMSE {run.rmse:.1f}" if "rmse" in run else f"error {100 * run.error:.2f} %"
    if "auc_loss" in run:
        loss += f", AUC {1 - run.auc_loss:.4f}"
    sizes = run.seconds, 1e3 * run.one_row, 1e6 * run.each_row, run.bytes / 1e6
    return [loss, *(f"{size:.1f}" for size in sizes)]
