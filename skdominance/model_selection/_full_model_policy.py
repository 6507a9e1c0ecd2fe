"""Divide the budget of a full model search among its learners."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import cast

import numpy as np

from skdominance.model_selection._acquisition import PerFamilyExpectedImprovement
from skdominance.model_selection._ensemble_loss import EnsembleLoss
from skdominance.model_selection._evaluation._base import Evaluator
from skdominance.model_selection._history import RungHistory
from skdominance.model_selection._learners._full_model import FullModelSpace
from skdominance.model_selection._policies import EnsemblePolicy
from skdominance.model_selection._records import Params, StoppingCriteria

# Weight that a learner outside the ensemble is assumed to gain from more tuning.
_MIN_LEARNER_WEIGHT = 0.03
# Derived features multiply the time of a candidate by about this.
_DERIVED_FEATURE_COST = 2.0
# SVM candidates on the last rung, at a small n_iter.
_PROMOTED_COUNT = 3
# Above this row count an SVM costs more than boosting, so one fewer is promoted.
_LONG_TABLE_ROWS = 10_000
# Evaluations of n_iter that the first rung needs. The last gets a part of the others.
_FIRST_RUNG_BUDGET = 50
_LAST_RUNG_FRACTION = 0.2
# Up to this budget the last rung has only initial points; beyond it, a quarter more.
_MAX_UNGUIDED_BUDGET = 8
# Members beyond the limit for SVMs alone.
_EXTRA_MEMBER_COUNT = 2


@dataclass(frozen=True)
class FullModelPolicy(EnsemblePolicy):
    """SVMs are tuned on a sample. Other learners run where they improve the ensemble.

    Trees cost as much on a small sample as on thousands of rows, and their best size
    depends on the row count. So they enter at the last rung, if SVMs fill the first.
    """

    @property
    def ensemble_loss(self) -> EnsembleLoss:
        """Spread the weights further, as learners differ more than SVMs alone do."""
        if self.space.meta.is_small:
            return super().ensemble_loss
        return EnsembleLoss(prior_rows=50, complexity_penalty=1, uses_log_loss=True)

    def _list_deferred_points(self) -> list[Params]:
        """Return the initial points that skip all rungs but the last."""
        space = self.space
        points = space.learner._list_initial_points(space.variables, space.meta)
        deferred = [space.project_point(p) for p in points if p["learner"] != "svm"]
        return deferred if len(deferred) < len(points) else []

    def get_later_budget(self, n_iter: int) -> int:
        if not (deferred := self._list_deferred_points()):
            return super().get_later_budget(n_iter)
        n_extra = round(max(0, n_iter - _FIRST_RUNG_BUDGET) * _LAST_RUNG_FRACTION)
        is_long = self.space.meta.n_rows > _LONG_TABLE_ROWS
        return len(deferred) + _PROMOTED_COUNT - is_long + n_extra

    def get_max_initial_count(self, n_iter: int, *, is_first_rung: bool) -> int:
        if is_first_rung:
            return super().get_max_initial_count(n_iter, is_first_rung=True)
        return min(n_iter, _MAX_UNGUIDED_BUDGET + n_iter // 4)

    def iter_initial_points(
        self, evaluator: Evaluator, previous: RungHistory | None
    ) -> Iterator[Params]:
        points = super().iter_initial_points(evaluator, previous)
        deferred = self._list_deferred_points()
        if previous:
            return chain(deferred[:1], [next(points)], deferred[1:], points)
        if evaluator.objective.rung.is_last:
            return points
        return (point for point in points if point not in deferred)

    def get_batch_size(self, batch_size: int, history: RungHistory) -> int:
        """Start a later rung with small batches, each raced against those before."""
        if history.objective.rung.is_first:
            return batch_size
        return min(batch_size, max(1, len(history.evaluations)))

    def make_racing_criteria(
        self, params: Params, history: RungHistory, *, is_initial: bool
    ) -> StoppingCriteria:
        """Race a costly candidate against the ensemble, not against incumbents."""
        is_cheap = history.objective.rung.is_first and params["learner"] == "svm"
        if is_cheap or not len(history.ranking):
            return super().make_racing_criteria(params, history, is_initial=is_initial)
        members, weights = self._fit_weights(history)
        first_folds = [member.result.predictions[0] for member in members]
        return StoppingCriteria(
            ensemble_predictions=np.tensordot(weights, first_folds, 1)
        )

    def make_acquisition(self, history: RungHistory) -> PerFamilyExpectedImprovement:
        acquisition = super().make_acquisition(history)
        return replace(
            acquisition, get_priorities=partial(self._get_priorities, history)
        )

    def _get_priorities(self, history: RungHistory, genes: np.ndarray) -> np.ndarray:
        """Return the ensemble weight of each point's pipeline type, over its cost.

        A type is a learner with or without derived features: the first two genes.
        """
        learners = cast("FullModelSpace", self.space.learner)._select_learners(
            self.space.meta
        )
        names = list(learners)
        priorities = np.full((len(names), 2), _MIN_LEARNER_WEIGHT)
        if len(history.ranking):
            for member, weight in zip(*self._fit_weights(history), strict=True):
                params = member.params
                priorities[
                    names.index(params["learner"]), int(params["derived_features"])
                ] += weight
        priorities /= np.c_[
            [x._estimate_cost(self.space.meta) for x in learners.values()]
        ]
        priorities[:, 1] /= _DERIVED_FEATURE_COST
        if "svm" in names and not history.objective.rung.is_last:
            priorities[np.array(names) != "svm"] = 0.0
        learner, derived, *_ = self.space.variables.dimensions.values()
        return priorities[learner.index(genes[:, 0]), derived.index(genes[:, 1])]

    def _get_max_members(self) -> int:
        return super()._get_max_members() + _EXTRA_MEMBER_COUNT
