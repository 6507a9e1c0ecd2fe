"""The search on 34 tasks of TabArena, against the published results of 64 methods."""

from __future__ import annotations

import time
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from scipy.stats import gmean, wilcoxon
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

from benchmarks import _tabular, trees
from benchmarks._common import (
    TABLES_DIRECTORY,
    Options,
    Record,
    RecordStore,
    measure_cpu_time,
    write_table,
)

QUICK_SETS = ("anneal", "airfoil_self_noise")


def _fit_learners(learners: list[str], *arguments: Any) -> Any:
    from skdominance.model_selection import FullModelSpace

    return _tabular.fit_search(*arguments, param_distributions=FullModelSpace(learners))


def _fit_svm_space(*arguments: Any) -> Any:
    from skdominance.model_selection import SVMSpace

    return _tabular.fit_search(*arguments, param_distributions=SVMSpace())


def _fit_random_search(*arguments: Any, max_time: float) -> Any:
    """Propose at random, within `max_time` seconds of CPU time."""
    from benchmarks._ablations import use_proposer

    with use_proposer("RandomProposer"), mock.patch("time.time", time.process_time):
        return _tabular.fit_search(*arguments, max_time=max_time)


METHODS = {
    "default": _tabular.fit_search,
    "SVMSpace()": _fit_svm_space,
    "n_iter=200": partial(_tabular.fit_search, n_iter=200),
    "random search": _fit_random_search,
    "without SVMs": partial(_fit_learners, ["boosting", "forest"]),
    "without boosting": partial(_fit_learners, ["svm", "forest"]),
    "without forest": partial(_fit_learners, ["svm", "boosting"]),
}
REFERENCE = "CAT (default)"
# Published methods that the table lists beside ours.
LISTED = ("AutoGluon 1.4 (best, 4h)", "CAT (tuned + ensemble)", REFERENCE)


def list_tasks(options: Options) -> list[tuple[str, str, str]]:
    """List name, problem type and half. Every second task served for development."""
    catalog = pd.read_csv(options.get_data_directory("tabarena") / "catalog.csv")
    pairs = sorted(zip(catalog.name, catalog.problem_type, strict=True))
    halves = ("held out", "development")
    return [(*pair, halves[index % 2]) for index, pair in enumerate(pairs)]


def measure_task(options: Options, fit: Any, name: str, problem_type: str) -> Record:
    """Fit once, and return TabArena's error on its test rows and the CPU seconds."""
    trees.warm_up()
    X, y = _tabular.load_table(options, "tabarena", name)
    is_test = X.pop("is_test") == 1
    task = "regression" if problem_type == "regression" else "classification"
    model, seconds = measure_cpu_time(lambda: fit(X[~is_test], y[~is_test], 0, task))
    X_test = X[is_test]
    y_test = y[is_test]
    if problem_type == "regression":
        error = root_mean_squared_error(y_test, model.predict(X_test))
    elif problem_type == "binary":
        probabilities = model.predict_proba(X_test)[:, 1]
        error = 1 - roc_auc_score(y_test == model.classes_[1], probabilities)
    else:
        probabilities = np.asarray(model.predict_proba(X_test))
        error = log_loss(y_test, probabilities, labels=model.classes_)
    return {"error": error, "seconds": seconds}


def run(options: Options) -> None:
    store = RecordStore("tabarena")
    requested_sets = options.sets or (QUICK_SETS if options.quick else None)
    for method in options.methods or METHODS:
        for name, problem_type, half in list_tasks(options):
            if requested_sets is None or name in requested_sets:
                fit = METHODS[method]
                if method == "random search":
                    (default,) = store.load_records(method="default", set=name)
                    fit = partial(fit, max_time=default["seconds"])
                job = partial(measure_task, options, fit, name, problem_type)
                store.ensure_record(job, method=method, set=name, half=half)
    _write_report(options, pd.DataFrame(store.load_records()))


def report() -> None:
    """Do nothing: `run` writes the tables, as they need the published results."""


def _compute_win_rate(errors: pd.Series, published: pd.DataFrame) -> float:
    """Return the fraction of (task, other method) pairs in which `errors` is lower."""
    others = published.loc[errors.index].drop(columns=errors.name, errors="ignore")
    return others.gt(errors, axis=0).to_numpy().mean()


def _write_report(options: Options, runs: pd.DataFrame) -> None:
    table = pd.read_csv(options.get_data_directory("tabarena") / "published.csv")
    published = table.pivot(index="dataset", columns="method", values="metric_error")
    published = published.dropna(axis=1)
    published_seconds = table.groupby("method").time_train_s.median()
    errors = runs.pivot(index="set", columns="method", values="error")
    seconds = runs.pivot(index="set", columns="method", values="seconds")
    halves = runs.groupby("set").half.first()
    default = errors["default"].dropna()

    def format_row(label: str, values: pd.Series, median_seconds: float) -> list[str]:
        ratios = values / published[REFERENCE][values.index]
        win_rate = _compute_win_rate(values, published)
        numbers = f"{win_rate:.3f}", f"{ratios.median():.3f}", f"{ratios.max():.2f}"
        return [label, str(len(values)), *numbers, f"{median_seconds:,.1f}"]

    subsets = {"Default": default}
    subsets |= {f"… {half} half": part for half, part in default.groupby(halves)}
    best_task = (default / published[REFERENCE]).idxmin()
    subsets["… without its best task"] = default.drop(best_task)
    rows = [
        format_row(k, v, seconds["default"][v.index].median())
        for k, v in subsets.items()
    ]
    win_rates = published.apply(_compute_win_rate, published=published)
    is_ahead = win_rates > _compute_win_rate(default, published)
    listed = win_rates[is_ahead | win_rates.index.isin(LISTED)].sort_values()[::-1]
    rows += [format_row(m, published[m], published_seconds[m]) for m in listed.index]
    header = [
        "Method",
        "Tasks",
        "Win rate",
        "Median ratio",
        "Worst ratio",
        "Median seconds",
    ]
    write_table("tabarena", header, rows)

    rows = []
    for method in [m for m in METHODS if m in errors and m != "default"]:
        tasks = errors[["default", method]].dropna().index
        ratios = errors[method][tasks] / default[tasks]
        rows.append(
            [
                method,
                len(tasks),
                f"{_compute_win_rate(errors[method][tasks], published):.3f}",
                f"{_compute_win_rate(default[tasks], published):.3f}",
                f"{ratios.median():.3f}",
                f"{wilcoxon(np.log(ratios)).pvalue:.2g}",
                f"{gmean(seconds[method][tasks] / seconds['default'][tasks]):.2f}",
            ]
        )
    header = [
        "Variant",
        "Tasks",
        "Win rate",
        "Default's",
        "Error ratio",
        "p",
        "Time ratio",
    ]
    write_table("tabarena_ablation", header, rows)
    own = {
        method.replace("default", "SAMOMSSearchCV"): (
            seconds[method].median(),
            _compute_win_rate(errors[method], published),
        )
        for method in ("default", "SVMSpace()", "n_iter=200")
        if method in errors and errors[method].count() == len(published)
    }
    _plot_win_rates(published_seconds[win_rates.index], win_rates, own)


def _plot_win_rates(
    seconds: pd.Series, win_rates: pd.Series, own: dict[str, tuple[float, float]]
) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    ax = figure.subplots()
    ax.scatter(
        seconds, win_rates, s=18, color="0.6", label="Published, on 8 cores or a GPU"
    )
    points = {m: (seconds[m], win_rates[m]) for m in (*LISTED, win_rates.idxmax())}
    ax.scatter(*np.transpose(list(points.values())), s=18, color="0.2")
    if own:
        ax.scatter(
            *np.transpose(list(own.values())),
            color="C3",
            label="skdominance, on one core",
        )
    for label, point in (points | own).items():
        ax.annotate(
            label, point, (0, 6), textcoords="offset points", ha="center", fontsize=8
        )
    ax.set(xscale="log", xlabel="Median fit time (s)", ylabel="Win rate on 34 tasks")
    ax.set_ylim(0, 1)
    ax.legend(loc="lower right", fontsize=8)
    figure.savefig(TABLES_DIRECTORY / "tabarena.png", dpi=110)
