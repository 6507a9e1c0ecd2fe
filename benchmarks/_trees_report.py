"""The tables of the comparison with boosted trees."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon

from benchmarks._common import Record, write_table

LOSSES = {
    "error": "Error",
    "log_loss": "Log loss",
    "auc_loss": "1 - AUC",
    "rmse": "RMSE",
}
LABELS = {
    "default": "SAMOMSSearchCV",
    "lightgbm": "LightGBM",
    "forest": "Random forest",
    "flaml": "FLAML, 20 s",
}


def write_report(records: list[Record]) -> None:
    singles = [r | r["single"] | {"method": "single"} for r in records if "single" in r]
    runs = pd.DataFrame(records + singles).reindex(
        columns=[
            "method",
            "set",
            "seed",
            "half",
            "cv_score",
            "score",
            *LOSSES,
        ]
    )
    ratios = {
        m: _compute_ratios(runs, m, "catboost") for m in LABELS if m in set(runs.method)
    }
    if ratios.get("default", pd.DataFrame()).empty:
        return
    results = ratios["default"]
    halves = runs.groupby("set").half.first()[results.index]
    rows = [
        [LABELS[method], *_format_summary(table)] for method, table in ratios.items()
    ]
    rows[1:1] = [
        [f"… {half} half", *_format_summary(t)] for half, t in results.groupby(halves)
    ]
    rows[1:1] = [
        ["… without its best set", *_format_summary(results, exclude_best=True)]
    ]
    header = ["Method", *LOSSES.values()]
    write_table("trees", header, rows)
    _write_dataset_table(results, halves)
    _write_ablations(runs)


def _compute_ratios(runs: pd.DataFrame, method: str, reference: str) -> pd.DataFrame:
    """Divide each set's mean losses by the reference's, on the splits both have."""
    numerator, denominator = (
        runs[runs.method == m].set_index(["set", "seed"]) for m in (method, reference)
    )
    common_splits = numerator.index.intersection(denominator.index)
    numerator = numerator.loc[common_splits, list(LOSSES)]
    denominator = denominator.loc[common_splits, list(LOSSES)]
    return numerator.groupby("set").mean() / denominator.groupby("set").mean()


def _format_summary(ratios: pd.DataFrame, *, exclude_best: bool = False) -> list[str]:
    losses = [np.sort(ratios[loss].dropna())[exclude_best:] for loss in LOSSES]
    return [f"{np.median(values):.3f}" if len(values) else "" for values in losses]


def _write_dataset_table(results: pd.DataFrame, halves: pd.Series) -> None:
    results = results.loc[results.rmse.notna().sort_values(kind="stable").index]
    rows = [
        [
            name + " (d)" * (halves[name] == "development"),
            *("" if np.isnan(v) else f"{v:.2f}" for v in row),
        ]
        for name, row in results.iterrows()
    ]
    wins = [
        f"{(results[loss] < 1 - 1e-4).sum()} of {results[loss].count()}"
        for loss in LOSSES
    ]
    write_table("trees_sets", ["Set", *LOSSES.values()], [*rows, ["Wins", *wins]])


def _write_ablations(runs: pd.DataFrame) -> None:
    """Compare by log loss for classes and by RMSE for regression, set by set."""
    ratios = _compute_ratios(runs, "default", "single")
    log_ratios = np.log(ratios.log_loss.fillna(ratios.rmse))
    rows = [
        [
            "The best single candidate",
            f"{np.exp(log_ratios.median()):.3f}",
            f"{(log_ratios < 0).sum()} of {len(log_ratios)}",
            f"{wilcoxon(log_ratios).pvalue:.2g}",
        ]
    ]
    write_table(
        "trees_ablation", ["Against", "Median ratio", "Wins", "Wilcoxon p"], rows
    )
    results = runs[runs.method == "default"]
    cv_optimism = (100 * (results.cv_score - results.score)).groupby(results.set).mean()
    is_regression = results.groupby("set").rmse.count() > 0
    write_table(
        "trees_estimate",
        ["Score", "Mean difference (points)", "Mean absolute difference of a set"],
        [
            [
                "R²" if key else "Accuracy",
                f"{part.mean():+.2f}",
                f"{part.abs().mean():.2f}",
            ]
            for key, part in cv_optimism.groupby(is_regression)
        ],
    )
