"""Tabulate the usual metrics, confusion matrix and calibration, out of fold."""

import numpy as np
from scipy.special import expit, logit

from skdominance._rendering import Section
from skdominance._scoring.predictions import CLASS_SCORES, SQUARED_SCORES
from skdominance.model_selection._inspection._formatting import make_formatter
from skdominance.model_selection._inspection._out_of_fold import OutOfFold

_BIN_COUNT = 5  # rows of the calibration table
_MAX_CLASSES = 8  # rows of the confusion matrix
_MAX_HEADER_CHARACTERS = 8  # of a class label above a column
_METRIC_LABELS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy (mean recall of the classes)",
    "roc_auc": "ROC AUC",
    "neg_log_loss": "log loss",
}


def build_diagnostics(
    out_of_fold: OutOfFold | None, classes: np.ndarray | None
) -> list[Section]:
    """Return sections of the summary. They hold no value of a single row."""
    if out_of_fold is None:
        return []
    title = (
        f"Metrics of {len(out_of_fold.rows):,} pooled out-of-fold predictions "
        "(by models not trained on the row)"
    )
    title += ", weighted" * bool(np.ptp(out_of_fold.weights))
    if classes is None:
        return _build_regression_sections(out_of_fold, title)
    return _build_classification_sections(out_of_fold, title, classes)


def _build_regression_sections(out_of_fold: OutOfFold, title: str) -> list[Section]:
    target = out_of_fold.target
    values = out_of_fold.values
    weights = out_of_fold.weights
    arguments = target, out_of_fold.apply_rule(values), weights
    rmse = -SQUARED_SCORES["neg_root_mean_squared_error"](*arguments)
    format_value = make_formatter(rmse)
    mae = np.average(np.abs(values - target), weights=weights)
    rows = [
        [format_value(rmse), "root mean squared error (RMSE), in the unit of y"],
        [format_value(mae), "mean absolute error (MAE), in the unit of y"],
        [
            f"{SQUARED_SCORES['r2'](*arguments):.3f}",
            "R2 (fraction of variance explained)",
        ],
    ]
    edges = np.quantile(values, np.linspace(0, 1, _BIN_COUNT + 1))
    table = _tabulate_calibration(values, target, weights, edges, rmse)
    return [
        Section(title, rows),
        Section("Calibration: mean of y, by the size of the prediction", *table),
    ]


def _build_classification_sections(
    out_of_fold: OutOfFold, title: str, classes: np.ndarray
) -> list[Section]:
    target = out_of_fold.target
    weights = out_of_fold.weights
    outputs = out_of_fold.apply_rule(out_of_fold.values)
    probabilities = outputs.probabilities
    is_binary = len(classes) == 2
    names = ["accuracy", "balanced_accuracy"]
    if probabilities is not None:
        names += [*["roc_auc"] * is_binary, "neg_log_loss"]
    rows = [
        [f"{abs(CLASS_SCORES[n](target, outputs, weights)):.3f}", _METRIC_LABELS[n]]
        for n in names
    ]
    confusion = _tabulate_confusion(out_of_fold, outputs.predictions, classes)
    matrix_title = "Confusion matrix (columns are predicted classes)"
    if len(classes) > _MAX_CLASSES:
        matrix_title += f", for the {_MAX_CLASSES} most frequent classes"
    if probabilities is None:
        return [Section(title, rows), Section(matrix_title, *confusion)]
    rule = out_of_fold.rule
    assert rule is not None
    if is_binary:
        prior = np.average(target, weights=weights).clip(1e-9, 1 - 1e-9)
        threshold = expit(logit(rule.threshold) + rule.balance * logit(prior))
        matrix_title += (
            f". Threshold: '{classes[1]}' if its probability > {threshold:.3g}"
        )
        subject = f"probability and frequency of '{classes[1]}'"
        predicted = probabilities[:, 1]
        observed = target
    else:
        subject = "probability of the most probable class, and how often it is correct"
        predicted = probabilities.max(axis=1)
        observed = probabilities.argmax(axis=1) == target
    edges = np.linspace(0, 1, _BIN_COUNT + 1)
    table = _tabulate_calibration(predicted, observed, weights, edges, 0.5)
    return [
        Section(title, rows),
        Section(matrix_title, *confusion),
        Section(f"Calibration: {subject}", *table),
    ]


def _tabulate_confusion(
    out_of_fold: OutOfFold, labels: np.ndarray, classes: np.ndarray
) -> tuple[list[list[str]], list[str]]:
    """Return the rows and header of the confusion matrix, with recall and precision."""
    matrix = np.zeros((len(classes), len(classes)))
    np.add.at(matrix, (out_of_fold.target, labels), out_of_fold.weights)
    totals = matrix.sum(axis=1), matrix.sum(axis=0)
    shown = np.sort(np.argsort(-totals[0], kind="stable")[:_MAX_CLASSES])
    rows = [
        [
            *(f"{count:,.0f}" for count in matrix[k, shown]),
            *(f"{matrix[k, k] / t[k]:.3f}" if t[k] else "-" for t in totals),
            str(classes[k]),
        ]
        for k in shown
    ]
    header = [str(label)[:_MAX_HEADER_CHARACTERS] for label in classes[shown]]
    return rows, [*header, "recall", "precision", "true class"]


def _tabulate_calibration(
    predicted: np.ndarray,
    observed: np.ndarray,
    weights: np.ndarray,
    edges: np.ndarray,
    typical: float,
) -> tuple[list[list[str]], list[str]]:
    """Return rows and header: the means in each bin, formatted at `typical` scale."""
    format_value = make_formatter(typical)
    bins = np.searchsorted(edges[1:-1], predicted)
    rows = []
    for index in np.flatnonzero(np.bincount(bins, weights)):
        mask = bins == index
        means = np.average([predicted, observed], axis=1, weights=weights * mask)
        bounds = " to ".join(map(format_value, edges[index : index + 2]))
        rows.append([f"{mask.sum():,}", *map(format_value, means), bounds])
    return rows, ["rows", "predicted", "observed", "range of predictions"]
