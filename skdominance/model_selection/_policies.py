"""How the final model is selected and built, and which candidates serve it.

A search for one model needs only the best candidates. A search for an ensemble also
needs the best of each family, so it proposes, races and promotes differently.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, cast

import numpy as np
from sklearn.base import BaseEstimator, is_regressor

from skdominance._scoring.ensemble_weights import fit_greedy_weights
from skdominance._scoring.predictions import Predictions
from skdominance._scoring.target_calibration import TargetCalibration
from skdominance.calibration import Calibration
from skdominance.ensemble import AveragingClassifier, AveragingRegressor
from skdominance.model_selection._acquisition import (
    ExpectedImprovement,
    PerFamilyExpectedImprovement,
)
from skdominance.model_selection._date_trend import DateTrendPipeline
from skdominance.model_selection._ensemble_loss import EnsembleLoss
from skdominance.model_selection._evaluation._base import Evaluator
from skdominance.model_selection._history import INCUMBENT_COUNT, RungHistory
from skdominance.model_selection._objective import OutOfFoldObjective
from skdominance.model_selection._records import (
    Evaluation,
    Params,
    Selection,
    StoppingCriteria,
)
from skdominance.model_selection._selection import find_tied_with_best
from skdominance.model_selection._spaces._base import ModelSpace
from skdominance.model_selection._spaces._built_in import EnsembleSpace, build_pipeline

# Fraction of n_iter for each rung after the first.
_LATER_RUNG_FRACTION = 0.12
# Fewest evaluations on such a rung, so that there is a choice among them.
_MIN_LATER_RUNG_BUDGET = 4
#: Each member adds to the time of the refit and of every prediction.
MAX_MEMBERS = 6
# Above this row count members differ less by noise, and each holds the rows in memory.
_LONG_TABLE_ROWS = 20_000
_MAX_LONG_TABLE_MEMBERS = 3
# The first initial points are the most flexible, and gain most from more rows. The
# families of this many always reach the next rung.
_ALWAYS_PROMOTED_COUNT = 2
# Most candidates that are weighted by the user's scorer, which is slow to call.
_MAX_SCORED_CANDIDATES = 12
# On a small budget, an ensemble gains more from this many initial points than from
# the surrogate's proposals.
_MIN_INITIAL_POINTS = 9


@dataclass(frozen=True)
class SingleModelPolicy:
    """The final model is one candidate."""

    space: ModelSpace

    #: Whether a candidate's folds are calibrated together, so that one worker runs all
    #: of them and their predictions must be available after a resume.
    pools_folds: ClassVar[bool] = False
    #: Whether initial points are exempt from racing, and the first from `max_time`.
    protects_initial_points: ClassVar[bool] = False

    def make_acquisition(self, history: RungHistory) -> ExpectedImprovement:
        return ExpectedImprovement()

    def get_later_budget(self, n_iter: int) -> int:
        """Return the evaluations for each rung after the first."""
        return max(_MIN_LATER_RUNG_BUDGET, round(n_iter * _LATER_RUNG_FRACTION))

    def get_batch_size(self, batch_size: int, history: RungHistory) -> int:
        return batch_size

    def iter_initial_points(
        self, evaluator: Evaluator, previous: RungHistory | None
    ) -> Iterator[Params]:
        """Yield the points that a rung evaluates first, possibly repeated."""
        if previous:
            return (evaluation.point for evaluation in self.select_promoted(previous))
        return self.space.iter_initial_points(evaluator)

    def make_racing_criteria(
        self, params: Params, history: RungHistory, *, is_initial: bool
    ) -> StoppingCriteria:
        if is_initial and self.protects_initial_points:
            return StoppingCriteria()
        incumbents = self.select_incumbents(params, history)
        return StoppingCriteria(
            pruning_thresholds=history.compute_pruning_thresholds(incumbents)
        )

    def get_max_initial_count(self, n_iter: int, *, is_first_rung: bool) -> int:
        """Return how many of a rung's `n_iter` evaluations may be initial points."""
        return max(1, n_iter // 2)

    def select_incumbents(self, params: Params, history: RungHistory) -> np.ndarray:
        """Return the indices of the evaluations that `params` is raced against.

        They are no more complex, as selection="parsimonious" may prefer a simpler one.
        """
        count_steps = self.space.count_optional_steps
        step_counts = np.array(
            [count_steps(e.params) for e in history.ranked_evaluations]
        )
        return history.ranking[step_counts <= count_steps(params)][:INCUMBENT_COUNT]

    def select_promoted(self, history: RungHistory) -> list[Evaluation]:
        """Return the candidates for the next rung by priority, possibly repeated."""
        return history.ranked_evaluations

    def select_ensemble(self, history: RungHistory) -> Selection:
        """Weight equally all candidates that are statistically tied with the best."""
        members = find_tied_with_best(history)
        return Selection(members, [1 / len(members)] * len(members), members[0].result)

    def build_final_estimator(
        self, selection: Selection, seed: int, n_jobs: int | None = None
    ) -> BaseEstimator:
        """Return the model to refit."""
        estimator = self.space.build_estimator(selection.members[0].params)
        return self.space.add_calibration(estimator, seed)

    def build_ensemble(self, selection: Selection, seed: int) -> BaseEstimator:
        """Return a weighted average of complete candidates."""
        models = [
            self.build_final_estimator(Selection.from_evaluation(member), seed)
            for member in selection.members
        ]
        ensemble_type = (
            AveragingRegressor if is_regressor(models[0]) else AveragingClassifier
        )
        return ensemble_type(
            _label_members(selection, models), weights=selection.weights
        )


@dataclass(frozen=True)
class EnsemblePolicy(SingleModelPolicy):
    """The final model is an average, weighted by out-of-fold predictions."""

    space: EnsembleSpace

    pools_folds = True
    protects_initial_points = True

    @property
    def ensemble_loss(self) -> EnsembleLoss:
        return EnsembleLoss(prior_rows=10, complexity_penalty=4)

    def make_acquisition(self, history: RungHistory) -> PerFamilyExpectedImprovement:
        return PerFamilyExpectedImprovement(self.space.variables, self.space.learner)

    def get_max_initial_count(self, n_iter: int, *, is_first_rung: bool) -> int:
        if not is_first_rung:
            return n_iter
        return max(1, n_iter // 2, min(n_iter - 1, _MIN_INITIAL_POINTS))

    def select_incumbents(self, params: Params, history: RungHistory) -> np.ndarray:
        """Add the best of the candidate's own family."""
        incumbents = super().select_incumbents(params, history)
        family = self.space.learner._get_family(params)
        index = self._find_family_bests(history).get(family)
        if index is None or index in incumbents:
            return incumbents
        return np.r_[incumbents, index]

    def _find_family_bests(self, history: RungHistory) -> dict[Hashable, int]:
        """Map each family to the index of its best evaluation, best family first."""
        bests: dict[Hashable, int] = {}
        for index in history.ranking.tolist():
            family = self.space.learner._get_family(history.evaluations[index].params)
            bests.setdefault(family, index)
        return bests

    def select_promoted(self, history: RungHistory) -> list[Evaluation]:
        evaluations = history.evaluations
        members, _ = self._fit_weights(history)
        bests = self._find_family_bests(history)
        first_families = [
            self.space.learner._get_family(evaluation.params)
            for evaluation in evaluations[:_ALWAYS_PROMOTED_COUNT]
        ]
        return [
            members[0],
            *(
                evaluations[i]
                for family, i in bests.items()
                if family in first_families
            ),
            *members,
            *(evaluations[index] for index in bests.values()),
            *history.ranked_evaluations,
        ]

    def select_ensemble(self, history: RungHistory) -> Selection:
        members, weights = self._fit_weights(history)
        if len(members) == 1:
            return Selection.from_evaluation(members[0])
        objective = cast("OutOfFoldObjective", history.objective)
        result = objective.average_results([m.result for m in members], weights)
        return Selection(members, weights, result)

    def _fit_weights(
        self, history: RungHistory
    ) -> tuple[list[Evaluation], list[float]]:
        """Return the members of the best average and their weights, largest first."""
        if history.cached_ensemble:
            return history.cached_ensemble
        objective = cast("OutOfFoldObjective", history.objective)
        indices = self._find_family_bests(history).values()
        candidates = [history.evaluations[index] for index in indices]
        if not objective.optimizes_loss:
            candidates = candidates[:_MAX_SCORED_CANDIDATES]
        values = np.array([np.concatenate(c.result.predictions) for c in candidates])
        rows = objective.get_test_rows()

        def compute_negative_score(weights: np.ndarray) -> float:
            return -objective.score_predictions(Predictions(weights @ values), rows)

        compute_loss: Callable[[np.ndarray], float] = compute_negative_score
        if objective.optimizes_loss:
            count_terms = self.space.learner._count_complexity_terms
            term_counts = np.array([count_terms(c.params) for c in candidates])
            compute_loss = self.ensemble_loss.make_function(
                objective, values, term_counts
            )
        weights = fit_greedy_weights(
            compute_loss, len(candidates), self._get_max_members()
        )
        order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        history.cached_ensemble = (
            [candidates[i] for i in order],
            weights[order].tolist(),
        )
        return history.cached_ensemble

    def _get_max_members(self) -> int:
        is_long = self.space.meta.n_rows > _LONG_TABLE_ROWS
        return _MAX_LONG_TABLE_MEMBERS if is_long else MAX_MEMBERS

    def build_final_estimator(
        self, selection: Selection, seed: int, n_jobs: int | None = None
    ) -> BaseEstimator:
        """Return one pipeline, whose final step holds what members do not share."""
        members = [self.space.make_candidate_steps(m.params) for m in selection.members]
        steps = self.space.make_shared_steps()
        if len(members) > 1:
            pipelines = list(map(build_pipeline, members))
            final_step = self._build_average(selection, pipelines, n_jobs)
        else:
            steps += members[0][:-1]
            final_step = members[0][-1][1]
            if self.space.meta.n_classes is None and not selection.result.calibration:
                final_step.n_jobs = n_jobs
            else:
                final_step = self._build_average(selection, [final_step], n_jobs)
        steps.append((self.space.learner._final_step_name, final_step))
        if self.space.meta.has_dates and self.space.meta.n_classes is None:
            return DateTrendPipeline(steps)
        return build_pipeline(steps)

    def build_ensemble(self, selection: Selection, seed: int) -> BaseEstimator:
        models = [self.space.build_estimator(m.params) for m in selection.members]
        return self._build_average(selection, models, None)

    def _build_average(
        self, selection: Selection, models: Sequence[BaseEstimator], n_jobs: int | None
    ) -> BaseEstimator:
        members = _label_members(selection, models)
        calibrations: list[Any] = [m.result.calibration for m in selection.members]
        if self.space.meta.n_classes is None:
            return AveragingRegressor(
                members,
                weights=selection.weights,
                calibrations=[c or TargetCalibration() for c in calibrations],
                n_jobs=n_jobs,
            )
        calibration = cast("Calibration", selection.result.calibration or Calibration())
        if len(models) == 1:  # the member is calibrated, so only the rule remains
            calibration = replace(
                calibration,
                slope=0.0,
                log_slope=1.0,
                share_slope=0.0,
                softness=1e-12,
                floor=0.0,
            )
        return AveragingClassifier(
            members,
            weights=selection.weights,
            calibrations=[c or Calibration() for c in calibrations],
            calibration=calibration,
            n_jobs=n_jobs,
        )


def _label_members(
    selection: Selection, models: Sequence[BaseEstimator]
) -> list[tuple[str, BaseEstimator]]:
    pairs = zip(selection.ids, models, strict=True)
    return [(f"candidate_{row}", model) for row, model in pairs]
