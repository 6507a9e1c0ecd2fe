"""The search objective: what a rung's fold results are compared by.

An *objective value* belongs to one candidate on one split, and higher is better.
"""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from skdominance._indexing import take_rows
from skdominance._scoring.bias_variance import Decomposer, compute_sample_losses
from skdominance._scoring.calibration import (
    Calibration,
    apply_decision_rule,
    tune_decision_rule,
)
from skdominance._scoring.predictions import (
    SQUARED_SCORES,
    Predictions,
    compute_balanced_weights,
)
from skdominance._scoring.target_calibration import (
    TargetCalibration,
    fit_target_calibration,
)
from skdominance.model_selection._data import Dataset
from skdominance.model_selection._records import (
    CVResult,
    FoldResult,
    StoppingCriteria,
    StopReason,
)
from skdominance.model_selection._scoring import SINGLE_METRIC, Scores, Scoring
from skdominance.model_selection._split_plan import Rung

_AnyCalibration = Calibration | TargetCalibration | None

# Fold counts after which pruning is tested. A calibration costs about one small fit.
_PRUNING_FOLD_COUNTS = (1, 3, 6, 12, 24)
# An average of probabilities is positive already, so it needs almost no softness.
_ENSEMBLE_SOFTNESS = 1e-6
# Weight with which a candidate is added to the ensemble, to test whether it helps.
_TRIAL_WEIGHT = 0.25
# Under a deviance, predictions stay above this fraction of the mean target.
_MIN_MEAN_FRACTION = 0.01
# Rows of a rung over the rows of a training fold, with three folds.
_ROWS_PER_TRAINING_ROW = 1.5
# Jackknife blocks. The estimate is then within about a sixth; each costs a scorer call.
_JACKKNIFE_BLOCK_COUNT = 20


@dataclass
class ScoreObjective:
    """Maximise the user's primary score, as the evaluator reports it on each split."""

    data: Dataset
    scoring: Scoring
    rung: Rung

    @property
    def optimizes_loss(self) -> bool:
        """Whether the objective value is minus the squared loss, and not the score."""
        return False

    @property
    def is_additive(self) -> bool:
        """Whether the objective value is minus bias and variance, up to a constant."""
        names = ["accuracy", "balanced_accuracy"]
        if self.data.classes is None:
            names = ["neg_mean_squared_error"]
        return self.optimizes_loss or self.scoring.primary.name in names

    @property
    def loss_name(self) -> str:
        """The name of the sum of bias and variance."""
        if self.data.classes is None:
            return "mean squared error"
        if self.optimizes_loss:
            return "half the Brier score"
        return "balanced error rate" if self._is_balanced else "error rate"

    @property
    def _is_balanced(self) -> bool:
        return self.scoring.primary.name == "balanced_accuracy"

    @cached_property
    def decomposer(self) -> Decomposer | None:
        data = self.data
        if data.target is None:
            return None
        # The loss is weighted even if the scorer takes no weights.
        given = data.fit_weights if self.optimizes_loss else data.weights
        rows = self.rung.rows
        weights = np.zeros(data.n_rows)
        weights[rows] = 1.0 if given is None else given[rows]
        if self._is_balanced and not self.optimizes_loss:
            weights[rows] = compute_balanced_weights(data.target[rows], weights[rows])
        n_classes = None if data.classes is None else len(data.classes)
        return Decomposer(data.target, n_classes, self.rung.splits, weights)

    @cached_property
    def has_variance(self) -> bool:
        return self.decomposer is not None and self.decomposer.has_variance

    def compute_bias_variance(self, result: CVResult) -> tuple[float, float]:
        if self.decomposer is None or not (self.has_variance and result.predictions):
            return result.bias_variance or (math.nan, math.nan)
        terms = self.decomposer.decompose(result.predictions)
        return terms.bias, terms.variance

    def get_scores(self, folds: Sequence[FoldResult]) -> list[float]:
        """Return the primary score of each fold."""
        return [self.scoring.get_primary_score(fold.test_scores) for fold in folds]

    def sum_values(self, folds: Sequence[FoldResult]) -> float:
        """Return the summed objective values of the first folds, for pruning."""
        return sum(score for score in self.get_scores(folds) if not math.isnan(score))

    def should_prune(
        self, folds: Sequence[FoldResult], criteria: StoppingCriteria
    ) -> bool:
        """Return whether to stop a candidate after its first `folds`."""
        thresholds = criteria.pruning_thresholds[len(folds) - 1 :]
        return len(thresholds) > 0 and self.sum_values(folds) < thresholds[0]

    def finalize_folds(
        self, folds: Sequence[FoldResult], stop_reason: StopReason | None = None
    ) -> CVResult:
        """Combine what an evaluator has returned for one candidate."""
        return CVResult(tuple(folds), stop_reason)

    def estimate_score_error(self, result: CVResult, valid_mask: np.ndarray) -> float:
        """Return the standard error of the mean score over test rows, or NaN.

        Testing a row again adds no evidence, so repeats do not reduce the error.
        """
        scores = np.array(self.get_scores(result.folds))[valid_mask]
        if len(scores) < 2:
            return math.nan
        tests = [test for _, test in self.rung.splits]
        test_fraction = np.mean(list(map(len, tests))) / len(
            np.unique(np.hstack(tests))
        )
        return float(scores.std(ddof=1) * math.sqrt(test_fraction))


class OutOfFoldObjective(ScoreObjective):
    """Minimise the squared error of out-of-fold predictions.

    It consumes an `OutOfFoldEvaluator`'s raw values. A classifier's decision values on
    all test folds are calibrated together, and the loss is half the Brier score. Unlike
    the error rate, that is continuous, and its bias and variance add up exactly. The
    user's scores come from the same probabilities, by the final model's decision rule.
    """

    @property
    def optimizes_loss(self) -> bool:
        # Other regression scores are continuous already, and favour other models.
        is_squared = self.scoring.primary.name in SQUARED_SCORES
        return self.data.classes is not None or is_squared

    @cached_property
    def target(self) -> np.ndarray:
        return np.asarray(self.data.target)

    @cached_property
    def weights(self) -> np.ndarray:
        weights = self.data.fit_weights
        return np.ones(self.data.n_rows) if weights is None else weights

    @cached_property
    def _class_prior(self) -> np.ndarray:
        return np.bincount(self.target, self.weights) / self.weights.sum()

    def get_test_rows(self, n_splits: int | None = None) -> np.ndarray:
        return np.concatenate([test for _, test in self.rung.splits[:n_splits]])

    def _concatenate_test_values(self, folds: Sequence[FoldResult]) -> np.ndarray:
        pairs = zip(folds, self.rung.splits, strict=False)
        return np.concatenate(
            [take_rows(fold.predictions, slice(len(test))) for fold, (_, test) in pairs]
        )

    def _fit_calibration(self, folds: Sequence[FoldResult]) -> Calibration:
        rows = self.get_test_rows(len(folds))
        # A row that is tested again is no new evidence, so cap the total weight.
        max_weight = len(self.rung.splits[0][0]) * _ROWS_PER_TRAINING_ROW
        weights = self.weights[rows] * min(1, max_weight / len(rows))
        values = self._concatenate_test_values(folds)
        return Calibration.fit(
            values, self.target[rows], weights, self._class_prior, folds[0].softness
        )

    def _compute_loss(self, predictions: np.ndarray, rows: np.ndarray) -> float:
        losses = compute_sample_losses(predictions, self.target[rows])
        weights = self.weights[rows]
        return float(weights @ losses / weights.sum())

    def sum_values(self, folds: Sequence[FoldResult]) -> float:
        if len(folds) not in _PRUNING_FOLD_COUNTS or any(fold.error for fold in folds):
            return math.inf
        if not self.optimizes_loss:
            return super().sum_values(self.finalize_folds(folds).folds)
        values = self._concatenate_test_values(folds)
        if self.data.classes is not None:
            calibration = self._fit_calibration(folds)
            values = calibration.probabilities(values, self._class_prior)
        else:
            values = self._target_range(values)
        return -len(folds) * self._compute_loss(values, self.get_test_rows(len(folds)))

    def should_prune(
        self, folds: Sequence[FoldResult], criteria: StoppingCriteria
    ) -> bool:
        ensemble = criteria.ensemble_predictions
        if ensemble is None or len(folds) > 1 or len(self.rung.splits) == 1:
            return super().should_prune(folds, criteria)
        rows = self.get_test_rows(1)
        candidate = self.finalize_folds(folds).predictions[0]
        extended = ensemble + _TRIAL_WEIGHT * (candidate - ensemble)
        if self.optimizes_loss:
            increases = self.weights[rows] * (
                compute_sample_losses(extended, self.target[rows])
                - compute_sample_losses(ensemble, self.target[rows])
            )
            # One standard error of margin keeps a useful candidate on a small fold.
            return increases.mean() >= increases.std() / math.sqrt(len(rows))
        score = partial(self.score_predictions, rows=rows)
        return score(Predictions(extended)) <= score(Predictions(ensemble))

    @cached_property
    def _target_range(self) -> TargetCalibration:
        """The clipping that keeps predictions on the targets' side of zero."""
        target = self.target[self.data.used_rows]
        if target.min() < 0:
            return TargetCalibration(maximum=0.0 if target.max() <= 0 else math.inf)
        statistics = [info.statistic for info in self.scoring.scorer_info.values()]
        if any(statistic and statistic.power for statistic in statistics):
            return TargetCalibration(
                minimum=float(target.min() or _MIN_MEAN_FRACTION * target.mean())
            )
        return TargetCalibration(minimum=0.0)

    def _fit_target_calibration(
        self, folds: Sequence[FoldResult]
    ) -> TargetCalibration | None:
        """Return the map that suits the primary score, or None for the identity."""
        calibration = self._target_range
        if not self.optimizes_loss:
            rows = self.get_test_rows(len(folds))
            calibration = fit_target_calibration(
                calibration,
                self._concatenate_test_values(folds),
                self.target[rows],
                lambda values: self.score_predictions(Predictions(values), rows),
            )
        return None if calibration == TargetCalibration() else calibration

    def finalize_folds(
        self, folds: Sequence[FoldResult], stop_reason: StopReason | None = None
    ) -> CVResult:
        """Calibrate the raw values of all folds together, then score each fold."""
        if not folds or any(fold.error for fold in folds):
            failed = [FoldResult(fold.fit_time, error=fold.error) for fold in folds]
            return CVResult(tuple(failed), stop_reason)
        if self.data.classes is None:
            return self._score_folds(
                folds, self._fit_target_calibration(folds), stop_reason
            )
        calibration = self._tune_rule(self._fit_calibration(folds), folds)
        return self._score_folds(folds, calibration, stop_reason)

    def _score_folds(
        self,
        folds: Sequence[FoldResult],
        calibration: _AnyCalibration,
        stop_reason: StopReason | None = None,
    ) -> CVResult:
        scored = [self._score_fold(f, i, calibration) for i, f in enumerate(folds)]
        return CVResult(tuple(scored), stop_reason, calibration)

    def _tune_rule(
        self, calibration: Calibration, folds: Sequence[FoldResult]
    ) -> Calibration:
        """Return `calibration` with the decision rule that suits the primary score."""
        if self._is_balanced:
            return replace(calibration, balance=1.0)
        if not self.scoring.needs_tuned_labels:
            return calibration
        rows = self.get_test_rows(len(folds))
        values = self._concatenate_test_values(folds)
        return tune_decision_rule(
            calibration,
            lambda predictions: self.score_predictions(predictions, rows),
            calibration.probabilities(values, self._class_prior),
            self._class_prior,
        )

    def _apply_rule(self, values: np.ndarray, rule: _AnyCalibration) -> Predictions:
        """Wrap real values as they are, and probabilities with their labels."""
        if not isinstance(rule, Calibration):
            return Predictions(values)
        return apply_decision_rule(rule, values, self._class_prior)

    def score_predictions(self, predictions: Predictions, rows: np.ndarray) -> float:
        """Return the primary score alone."""
        key = self.scoring.get_primary_metric(self.scoring.scorers)
        scores, _ = self.scoring.score_metric(key, predictions, self.data, rows)
        return (
            scores[SINGLE_METRIC]
            if SINGLE_METRIC in scores
            else self.scoring.get_primary_score(scores)
        )

    def _score_fold(
        self, fold: FoldResult, index: int, calibration: _AnyCalibration
    ) -> FoldResult:
        start_time = time.perf_counter()
        train, test = self.rung.splits[index]
        values = np.asarray(fold.predictions)
        if isinstance(calibration, Calibration):
            values = calibration.probabilities(values, self._class_prior)
        elif calibration:
            values = calibration(values)

        def score_rows(part: np.ndarray, rows: np.ndarray) -> Scores:
            predictions = self._apply_rule(part, calibration)
            return self.scoring.score_predictions(predictions, self.data, rows)

        test_values, train_values = np.split(values, [len(test)])
        test_scores, error = score_rows(test_values, test)
        train_scores = score_rows(train_values, train)[0] if len(train_values) else {}
        loss = self._compute_loss(test_values, test) if self.optimizes_loss else None
        stored = test_values.astype(np.float32 if values.ndim == 2 else np.float64)
        score_time = time.perf_counter() - start_time
        return FoldResult(
            fold.fit_time,
            score_time,
            test_scores,
            train_scores,
            stored,
            error,
            loss,
            fold.estimated_params,
        )

    def average_results(
        self, results: Sequence[CVResult], weights: Sequence[float]
    ) -> CVResult:
        """Return the result of a weighted average, from those of its members."""
        folds = []
        for parts in zip(*(result.predictions for result in results), strict=True):
            mean = np.tensordot(weights, parts, 1)
            values = 2 * mean - 1 if mean.ndim == 2 else mean
            folds.append(
                FoldResult(0.0, predictions=values, softness=_ENSEMBLE_SOFTNESS)
            )
        if self.data.classes is None:  # the members are calibrated already
            return self._score_folds(folds, None)
        return self.finalize_folds(folds)

    def estimate_score_error(self, result: CVResult, valid_mask: np.ndarray) -> float:
        """Use a jackknife over blocks of rows or groups, as two splits may be all."""
        rows = self.get_test_rows()
        units = rows if self.data.groups is None else self.data.groups[rows]
        units = np.unique(units, return_inverse=True)[1]
        n_blocks = min(_JACKKNIFE_BLOCK_COUNT, units.max() + 1)
        blocks = np.random.default_rng(0).permutation(units.max() + 1)[units] % n_blocks
        with suppress(Exception):  # a scorer may reject rows that are no split's
            values = np.concatenate(result.predictions)
            scores = [
                self.score_predictions(
                    self._apply_rule(values[mask], result.calibration), rows[mask]
                )
                for mask in blocks != np.arange(n_blocks)[:, None]
            ]
            if math.isfinite(error := float(np.std(scores) * math.sqrt(n_blocks - 1))):
                return error
        return super().estimate_score_error(result, valid_mask)
