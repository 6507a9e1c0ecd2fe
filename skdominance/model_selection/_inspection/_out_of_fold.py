"""The out-of-fold predictions of a model, one for each tested row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skdominance._scoring.calibration import Calibration, apply_decision_rule
from skdominance._scoring.predictions import Predictions
from skdominance.model_selection._data import Dataset
from skdominance.model_selection._records import CVResult
from skdominance.model_selection._split_plan import Rung


@dataclass(frozen=True)
class OutOfFold:
    """Each tested row's first prediction. All arrays have one entry for each row."""

    rows: np.ndarray
    #: The index of each row in the concatenated test folds.
    positions: np.ndarray
    #: Real values, class indices, or probabilities of shape (n_rows, n_classes).
    values: np.ndarray
    target: np.ndarray
    weights: np.ndarray
    #: Independent sampling units, numbered from zero: the groups, or else the rows.
    units: np.ndarray
    #: The decision rule, if `values` are probabilities.
    rule: Calibration | None

    @classmethod
    def from_result(cls, result: CVResult, data: Dataset, rung: Rung) -> Self | None:
        """Return None if `result` has no predictions."""
        if data.target is None or not result.predictions:
            return None
        tests = np.concatenate([test for _, test in rung.splits])
        rows, positions = np.unique(tests, return_index=True)
        rule = result.calibration
        return cls(
            rows,
            positions,
            np.concatenate(result.predictions)[positions],
            data.target[rows],
            get_weights(data, rows),
            get_units(data, rows),
            rule if isinstance(rule, Calibration) else None,
        )

    def apply_rule(self, values: np.ndarray) -> Predictions:
        """Wrap `values`, with the labels of the decision rule if they have one."""
        if self.rule is None:
            return Predictions(values)
        totals = np.bincount(self.target, self.weights, values.shape[1])
        return apply_decision_rule(self.rule, values, totals / totals.sum())


def get_weights(data: Dataset, rows: np.ndarray) -> np.ndarray:
    """Return the sample weights of `rows`, scaled to mean 1."""
    weights = data.fit_weights if data.weights is None else data.weights
    return (
        np.ones(len(rows)) if weights is None else weights[rows] / weights[rows].mean()
    )


def get_units(data: Dataset, rows: np.ndarray) -> np.ndarray:
    """Number the groups of `rows` from zero; without groups, the distinct rows."""
    labels = rows if data.groups is None else data.groups[rows]
    return np.unique(labels, return_inverse=True)[1]
