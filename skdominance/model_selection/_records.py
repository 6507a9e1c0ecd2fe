"""The records that a search passes on: fold result, evaluation and selection."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from skdominance._scoring.calibration import DEFAULT_SOFTNESS
from skdominance._scoring.target_calibration import TargetCalibration
from skdominance.calibration import Calibration

Params = dict[str, Any]
StopReason = Literal["pruned", "unconverged", "timeout", "failed"]


@dataclass(frozen=True)
class StoppingCriteria:
    """When to stop cross-validating a candidate. All are checked between fits."""

    #: Wall-clock time, which workers on other machines can read too.
    deadline: float = math.inf
    #: Limit on the summed fit and score times of this candidate.
    max_seconds: float = math.inf
    #: The candidate is pruned if its objective values on the first k + 1 splits sum to
    #: less than entry k.
    pruning_thresholds: Sequence[float] = ()
    #: The ensemble's predictions on the first split. The candidate is pruned there if
    #: adding it does not improve them.
    ensemble_predictions: np.ndarray | None = None


@dataclass(frozen=True, slots=True)
class FoldResult:
    """The result of one candidate on one split.

    If fitting raised, `test_scores` is empty. If a scorer raised, its score is NaN.
    Both cases set `error`.
    """

    fit_time: float
    score_time: float = 0.0
    test_scores: dict[str, float] = field(default_factory=dict)
    train_scores: dict[str, float] = field(default_factory=dict)
    #: Class indices, class probabilities or real values of the test rows.
    predictions: np.ndarray | None = None
    error: str | None = None
    #: Mean squared error of `predictions`, if that is the search objective.
    loss: float | None = None
    #: Parameters that were chosen on this split, such as by early stopping.
    estimated_params: Params = field(default_factory=dict)
    #: The `softness` with which raw decision values are to be calibrated.
    softness: float = DEFAULT_SOFTNESS


@dataclass(frozen=True)
class CVResult:
    """The results of one candidate on successive splits."""

    folds: tuple[FoldResult, ...]
    stop_reason: StopReason | None = None
    #: The map from raw values to the predictions in `folds`.
    calibration: Calibration | TargetCalibration | None = None
    #: Set if a checkpoint stored these two numbers instead of the predictions.
    bias_variance: tuple[float, float] | None = None

    @property
    def total_seconds(self) -> float:
        return sum(fold.fit_time + fold.score_time for fold in self.folds)

    @property
    def estimated_params(self) -> Params:
        return self.folds[0].estimated_params if self.folds else {}

    @property
    def predictions(self) -> list[np.ndarray]:
        """The predictions on each split, or an empty list if any are missing."""
        arrays = [f.predictions for f in self.folds if f.predictions is not None]
        return arrays if len(arrays) == len(self.folds) else []

    def drop_predictions(self) -> Self:
        folds = tuple(replace(fold, predictions=None) for fold in self.folds)
        return replace(self, folds=folds)


@dataclass(frozen=True)
class Evaluation:
    """One candidate, cross-validated on one rung. It is one row of `cv_results_`."""

    #: Increases in the order of evaluation, across rungs and resumed runs.
    id: int
    #: The candidate as the optimiser proposed it.
    point: Params
    #: The candidate as users see it.
    params: Params
    #: Index of the proposing batch within the rung.
    batch: int
    #: Row count of the rung.
    n_resources: int
    result: CVResult


@dataclass(frozen=True)
class Selection:
    """The members of a final model, by decreasing weight."""

    members: list[Evaluation]
    weights: list[float]
    #: The cross-validation result of the weighted average.
    result: CVResult

    @classmethod
    def from_evaluation(cls, evaluation: Evaluation) -> Self:
        return cls([evaluation], [1.0], evaluation.result)

    @property
    def ids(self) -> list[int]:
        return [member.id for member in self.members]
