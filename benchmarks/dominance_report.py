"""Tables and charts of the dominance study."""

from __future__ import annotations

from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from scipy.stats import gmean

from benchmarks._common import TABLES_DIRECTORY, RecordStore, write_table
from benchmarks.dominance_problems import PROBLEMS
from skdominance.datasets import make_dominance_pairs
from skdominance.pareto import is_nondominated
from skdominance.plotting import ClassifierTradeoffDisplay, GenerationCurveDisplay

ZDT = ("zdt1", "zdt2", "zdt3")
SIZES = (5, 20)
GENERATIONS = (2, 20, 100)
DEFAULT = "DominanceClassifier"
LATENT = "Latent"
NETWORK = "Neural network"
SETTING = ["split", "problem", "n_var", "n_obj", "generation"]
METRICS = ["error", "balanced_error", "fit_time"]
SKEW_GENERATIONS = (2, 20, 40, 60, 80, 100)
# The paper's Table I: the percentages of "first dominates", "second does", "neither".
PUBLISHED_SKEW = [
    (1.26, 24.99, 73.75),
    (0.27, 0.28, 99.45),
    (0.19, 0.17, 99.64),
    (0.16, 0.18, 99.67),
    (0.15, 0.16, 99.68),
    (0.11, 0.13, 99.76),
]


def _load_results(store: RecordStore) -> pd.DataFrame:
    """Return one row per setting and classifier, each error floored at one pair."""
    methods = ("paper", "latent", "default")
    frames = [pd.DataFrame(r) for m in methods for r in store.load_records(method=m)]
    if not frames:
        return pd.DataFrame(columns=[*SETTING, "name"])
    rows = pd.concat(frames, ignore_index=True)
    rows[METRICS[:2]] = rows[METRICS[:2]].clip(lower=1 / rows["n_pairs"], axis=0)
    return rows


def _write_skew_table() -> None:
    _, y, generations = make_dominance_pairs(
        "zdt1",
        n_var=5,
        generation=SKEW_GENERATIONS,
        return_generation=True,
        random_state=0,
    )
    rows = []
    for generation, published in zip(SKEW_GENERATIONS, PUBLISHED_SKEW, strict=True):
        measured = [
            100 * np.mean(y[generations == generation] == c) for c in (1, -1, 0)
        ]
        values = [
            f"{a:.2f} / {b:.2f}" for a, b in zip(published, measured, strict=True)
        ]
        rows.append([generation, *values])
    header = ["Generation", "First dominates", "Second dominates", "Neither"]
    write_table("dominance_skew", header, rows)


def _write_classifier_table(zdt: pd.DataFrame) -> None:
    means = zdt.groupby(["name", "split"])[METRICS].agg(gmean) * [100, 100, 1000]
    header = ["Classifier"]
    rows = []
    for split in ("pair", "solution"):
        header += [f"By {split}: error %", "balanced error %", "fit, ms"]
    for name in zdt["name"].unique():
        rows.append([name])
        for key in (name, "pair"), (name, "solution"):
            values = means.loc[key] if key in means.index else None
            formats = ["{:.2f}", "{:.1f}", "{:.1f}"]
            rows[-1] += [""] * 3 if values is None else map(str.format, formats, values)
    write_table("dominance_classifiers", header, rows)


def _format_gain_rows(label: str, rows: pd.DataFrame) -> list[list[object]]:
    """Compare the library's two models with the best of the paper's ten, by setting."""
    wide = rows.pivot(index=SETTING, columns="name", values=METRICS).dropna()
    library_models = [DEFAULT, LATENT]
    if wide.empty or not {*library_models, NETWORK} <= set(rows["name"]):
        return []
    values: list[object] = [label, len(wide)]
    for metric in METRICS[:2]:
        best = gmean(wide[metric].drop(columns=[*library_models, "Random"]).min(axis=1))
        values.append(f"{100 * best:.3g}")
        for value in gmean(wide[metric][library_models]):
            values.append(f"{100 * value:.3g} ({best / value:.1f}x)")
    seconds = wide["fit_time"]
    return [
        values
        + [f"{gmean(seconds[NETWORK] / seconds[n]):.1f}x" for n in library_models]
    ]


def _write_gain_tables(results: pd.DataFrame) -> None:
    zdt = results.query("problem in @ZDT")
    dtlz2 = results.query("problem == 'dtlz2'")
    tables = {
        "gains": [
            ("**All**", zdt),
            *[(name.upper(), rows) for name, rows in zdt.groupby("problem")],
            ("Generation 2", zdt.query("generation == 2")),
            ("Generations 20 and 100", zdt.query("generation > 2")),
        ],
        "beyond": [
            *[(f"DTLZ2, {m} objectives", rows) for m, rows in dtlz2.groupby("n_obj")],
            *[(name, results[results["problem"] == name]) for name in PROBLEMS],
        ],
    }
    header = ["", "Settings"]
    for metric in ("Error", "Balanced error"):
        header += [f"{metric} %: best of ten", "default", "latent"]
    header += ["Fit speed: default", "latent"]
    for name, groups in tables.items():
        if rows := [row for group in groups for row in _format_gain_rows(*group)]:
            write_table(f"dominance_{name}", header, rows)


def _is_efficient(results: pd.DataFrame, name: str) -> bool:
    return is_nondominated(results[["error", "fit_time"]])[results.index.get_loc(name)]


def _rank_classifiers(results: pd.DataFrame, metric: str) -> pd.Series:
    return results[metric].drop("Random").rank(method="min")


OBSERVATIONS: dict[str, Callable[[pd.DataFrame], bool]] = {
    "1: the random classifier has the highest error": (
        lambda r: r["error"].idxmax() == "Random"
    ),
    "2: LDA has the highest error of the ten": (
        lambda r: _rank_classifiers(r, "error").idxmax() == "LDA"
    ),
    "2: LDA is the fastest of the ten": lambda r: (
        _rank_classifiers(r, "fit_time")["LDA"] == 1
    ),
    "3: the network has the lowest error": lambda r: (
        _rank_classifiers(r, "error")[NETWORK] == 1
    ),
    "3: the ensemble is among the two lowest": (
        lambda r: _rank_classifiers(r, "error")["Ensemble"] <= 2
    ),
    "3: no single classifier is slower than the network": (
        lambda r: r["fit_time"].drop("Ensemble").idxmax() == NETWORK
    ),
    "4: the forest is faster than the network": (
        lambda r: r["fit_time"]["Random forest"] < r["fit_time"][NETWORK]
    ),
    "4: only the network or the ensemble beat its error": (
        lambda r: (
            _rank_classifiers(r.drop([NETWORK, "Ensemble"]), "error")["Random forest"]
            == 1
        )
    ),
    "5: logistic regression is dominated": (
        lambda r: not _is_efficient(r, "Logistic regression")
    ),
    **{
        f"6: {name} is Pareto-efficient": lambda r, name=name: _is_efficient(r, name)
        for name in ("SVM", "Classification tree", "k-NN", "QDA")
    },
}


def _write_observation_table(zdt: pd.DataFrame) -> None:
    early = zdt.query("generation == 2 and method == 'paper'").set_index("name")
    rows = [[claim] for claim in OBSERVATIONS]
    for split in ("pair", "solution"):
        settings = [r for _, r in early[early["split"] == split].groupby(SETTING)]
        for row, is_satisfied in zip(rows, OBSERVATIONS.values(), strict=True):
            row.append(f"{sum(map(is_satisfied, settings))} of {len(settings)}")
    write_table("dominance_observations", ["Claim", "By pair", "By solution"], rows)


def _plot_charts(zdt: pd.DataFrame) -> None:
    panels = {
        "pair": [(n_var, g, "error") for g, n_var in product((2, 20), SIZES)],
        "solution": [(20, g, metric) for g, metric in product((2, 20), METRICS[:2])],
    }
    for split, specs in panels.items():
        n_rows = -(-len(specs) // 2)
        figure = plt.figure(figsize=(11, 3.6 * n_rows), layout="constrained")
        for position, (n_var, generation, metric) in enumerate(specs, start=1):
            rows = zdt[(zdt["n_var"] == n_var) & (zdt["generation"] == generation)]
            rows = rows[rows["split"] == split]
            results = {name.upper(): r for name, r in rows.groupby("problem")}
            ax = figure.add_subplot(n_rows, 2, position)
            ClassifierTradeoffDisplay.from_results(results, metric=metric, ax=ax)
            ax.set_title(f"n = {n_var}, generation {generation}")
            ax.get_legend().set_visible(position == 2)
            ax.get_legend().set_in_layout(False)
        figure.get_layout_engine().set(rect=(0, 0, 0.8, 1))
        figure.savefig(TABLES_DIRECTORY / f"dominance_pareto_{split}.png", dpi=90)

    figure, axes = plt.subplots(2, 2, figsize=(10, 7), layout="constrained")
    curves = product([("pair", "SVM"), ("solution", DEFAULT)], ["error", "fit_time"])
    for ax, ((split, name), metric) in zip(axes.flat, curves, strict=True):
        rows = zdt[(zdt["split"] == split) & (zdt["problem"] == "zdt3")]
        results = dict(list(rows.groupby(["n_var", "generation"])))
        GenerationCurveDisplay.from_results(results, name, metric=metric, ax=ax)
        ax.set_title(f"{name}, split by {split}")
    figure.savefig(TABLES_DIRECTORY / "dominance_generations.png", dpi=90)
    plt.close("all")


def write_report(store: RecordStore) -> None:
    _write_skew_table()
    rows = _load_results(store)
    zdt = rows.query("problem in @ZDT")
    if zdt.empty:
        return
    _write_classifier_table(zdt)
    _write_gain_tables(rows.query("split == 'solution'"))
    _write_observation_table(zdt)
    n_settings = len(ZDT) * len(SIZES) * len(GENERATIONS)
    # Two protocols times three methods, minus the default model split by pair.
    if zdt.groupby([*SETTING, "method"]).ngroups == 5 * n_settings:
        _plot_charts(zdt)
