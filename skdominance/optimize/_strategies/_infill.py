"""The default infill criterion: the expected improvement of IGD+.

The offspring's lower confidence bounds, mean - std, form a reference front. IGD+ is the
mean distance from that front to the evaluated one, counting only the objectives in
which the evaluated point is worse. A point's acquisition value is the expected decrease
of IGD+. Unlike the hypervolume, this needs no reference point and is cheap for any
number of objectives. With one objective it equals expected improvement.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import moocore
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.stats import qmc

from skdominance._evolution.records import History, Offspring
from skdominance._evolution.strategy import Infill, SurrogateModel
from skdominance._evolution.variation import REPEAT_RADIUS
from skdominance._gp.output_warping import compute_robust_scale
from skdominance._search_space.dimensions import Array, Indices
from skdominance.optimize._strategies._exploration import (
    MaximinExploration,
    TrustRegion,
    convert_history,
    select_exploration_mode,
)

# Bounds on an objective's range on the front, in units of its robust scale.
_RANGE_BOUNDS = (0.1, 10.0)
# Weight of the sum in the augmented Chebyshev distance. It excludes points that are
# only weakly nondominated.
_AUGMENTATION_WEIGHT = 0.02
# Factor on the predicted std with several objectives, where covering the front gains
# more than exploration. One objective uses the full std, to escape local optima.
_MULTIOBJECTIVE_STD_FACTOR = 0.5
# Lead over the best feasible offspring, as a fraction of the front's range, with which
# an infeasible offspring survives.
_INFEASIBLE_MARGIN = 0.15
# Number of reference points from which the reference front is selected.
_N_REFERENCE_POINTS = 50
# Number of Monte Carlo samples of the improvement: a few per reference point.
_N_SAMPLES = 200
# Points selected per round. A larger batch takes several rounds, in which the points
# of earlier rounds are pending.
_MAX_BATCH_SIZE = 16
# A near repeat of an evaluated point is proposed only if it is predicted to improve the
# front, by this margin in standard deviations against rounding errors.
_IMPROVEMENT_MARGIN = 0.1
# Distance in feature space that a proposal keeps from pending points in any case.
_PENDING_REPEAT_RADIUS = 0.001
# Factor on the acquisition of a near repeat. It is positive, so that a space that has
# only near repeats left is still searched in order.
_REPEAT_PENALTY = 1e-30


@lru_cache(maxsize=8)
def _make_reference_points(n_objectives: int, n: int, n_evaluations: int) -> Array:
    """Return `n` points on a simplex and its inverse, shape (n, n_objectives).

    The unit vectors come first. `n_evaluations` shifts the Halton sequence, so that
    each batch uses different points.
    """
    cube = qmc.Halton(n_objectives - 1, scramble=False).random(n)
    shift = n_evaluations * np.sqrt(np.arange(2.0, n_objectives + 1) + 0.1)
    cube = (cube + shift) % 1.0
    simplex = np.diff(np.sort(cube, axis=1), prepend=0.0, append=1.0, axis=1)
    simplex[1::2] = 1.0 - simplex[1::2]  # many real fronts are an inverted triangle
    return np.concatenate([np.eye(n_objectives), simplex])[:n]


@dataclass(frozen=True)
class _Front:
    """The evaluated Pareto front, on the scale of `model.targets`.

    `columns` indexes the targets that are not constant. In those, `values` holds the
    front, `scale` the robust scale, and `minimum` the inferred lower limit or -inf.
    """

    n_evaluations: int
    model: SurrogateModel
    columns: Indices
    values: Array
    scale: Array
    minimum: Array

    @classmethod
    def from_history(cls, history: History, model: SurrogateModel) -> "_Front":
        known = ~np.isnan(model.targets).any(axis=1)
        Y = model.targets[known]
        F = history.F[known]
        rank = history.rank[known]
        scale = np.array([compute_robust_scale(y) for y in Y.T])
        columns = np.flatnonzero(scale) if scale.any() else np.array([0])
        eligible = Y[history.feasible[known] | (rank == rank.min())][:, columns]
        # A minimum that two points attain is usually a limit, such as 0, below which a
        # GP would keep predicting. One batch in six omits the limit, to test it.
        minimum = np.full(Y.shape[1], -np.inf)
        if len(columns) > 1 and Y.shape == F.shape and len(history.F) % 24 >= 4:
            lowest, second, median = np.sort(F / 2, axis=0)[[0, 1, len(F) // 2]]
            is_tied = second - lowest <= 1e-6 * (median - lowest)
            minimum[is_tied] = Y[F.argmin(axis=0), range(Y.shape[1])][is_tied]
        front = moocore.filter_dominated(eligible)
        scale = np.maximum(scale, 1e-100)
        return cls(
            len(history.F), model, columns, front, scale[columns], minimum[columns]
        )

    def compute_lower_bound(self, offspring: Offspring) -> Array:
        lower_bound = offspring.mean - offspring.std
        return np.maximum(lower_bound[:, self.columns], self.minimum)

    def is_improved_by(self, offspring: Offspring) -> NDArray[np.bool_]:
        """Return a mask of the offspring that are predicted to be nondominated."""
        predicted = (offspring.mean + _IMPROVEMENT_MARGIN * offspring.std)[
            :, self.columns
        ]
        is_better = np.asarray(np.any(predicted[:, None] < self.values, axis=2))
        return np.asarray(is_better.all(axis=1))

    def compute_extent(self, lower_bound: Array) -> tuple[Array, Array]:
        """Return the minima and ranges of the front of `lower_bound` and `values`."""
        joined = moocore.filter_dominated(np.concatenate([lower_bound, self.values]))
        low = joined.min(axis=0)
        ranges = joined.max(axis=0) - low
        return low, ranges.clip(*np.outer(_RANGE_BOUNDS, self.scale))

    def select_largest_improvements(self, values: Array, ranges: Array) -> Indices:
        """Return indices into `values`, by decreasing IGD+ distance to the front.

        Of the rows that have the same nearest front member, only the farthest is kept.
        """
        rows = np.flatnonzero(moocore.is_nondominated(values))
        front = (self.values / ranges).T
        excess = front[:, None] - (values[rows] / ranges).T[..., None]
        distance = (np.maximum(excess, 0.0) ** 2).sum(axis=0)
        order = np.argsort(-distance.min(axis=1))
        order = order[distance[order].all(axis=1)]
        first = np.unique(distance.argmin(axis=1)[order], return_index=True)[1]
        return rows[order[np.sort(first)]]

    def select_candidates(
        self, offspring: Offspring, n: int
    ) -> tuple[Indices, Indices]:
        """Return the indices of the best feasible and infeasible offspring.

        For each of `n` reference points, offspring are ranked by augmented Chebyshev
        distance. Of the infeasible ones that lead by `_INFEASIBLE_MARGIN`, the most
        probably feasible is returned: its children may reach a new feasible region.
        """
        feasibility = offspring.feasibility
        is_likely_feasible = feasibility >= 0.5
        if is_likely_feasible.sum() < 10:
            most_likely = np.argsort(-feasibility, kind="stable")[:10]
            return most_likely, most_likely[:0]
        lower_bound = self.compute_lower_bound(offspring)
        low, ranges = self.compute_extent(lower_bound[is_likely_feasible])
        if len(low) == 1:  # one objective: vary the weight of the std instead
            std = offspring.std[:, self.columns]
            cost = (lower_bound + std * np.linspace(1.0, -1.0, n)) / ranges
        else:
            scaled = ((lower_bound - low) / ranges).T[:, :, None]
            points = _make_reference_points(len(low), n, self.n_evaluations).T[:, None]
            augmentation = _AUGMENTATION_WEIGHT * scaled.sum(axis=0)
            cost = (scaled - points).max(axis=0) + augmentation
        rows = np.flatnonzero(is_likely_feasible)
        feasible_cost = cost[is_likely_feasible]
        best = np.unique(feasible_cost.argmin(axis=0))
        if len(best) < n // 2:
            best = np.unique(np.argpartition(feasible_cost, 3, axis=0)[:3])
        if len(low) > 1:  # these adapt to a front of any shape
            improving = self.select_largest_improvements(lower_bound[rows], ranges)
            best = np.union1d(best, improving[: n // 2])
        if is_likely_feasible.all():
            return best, best[:0]
        is_leading = cost < feasible_cost.min(axis=0) - _INFEASIBLE_MARGIN
        if len(low) > 1:  # or beyond an end of the front
            is_leading = np.hstack(
                [is_leading, lower_bound < low - _INFEASIBLE_MARGIN * ranges]
            )
        infeasible = np.where(is_leading, feasibility[:, None], -1.0).argmax(axis=0)
        return rows[best], np.unique(infeasible[is_leading.any(axis=0)])


class ExpectedIGDPlusImprovement(Infill):
    """Greedily select the offspring with the largest expected decrease of IGD+."""

    _cached_front: _Front | None = None

    def _get_front(self, history: History, model: SurrogateModel) -> _Front:
        front = self._cached_front
        if front is None or front.model is not model:
            front = self._cached_front = _Front.from_history(history, model)
        return front

    def restrict_history(self, history: History, rng: np.random.Generator) -> History:
        """Restrict `inside` to the thresholds or, with one objective, explore."""
        F = history.F[history.succeeded]
        if (F[0] == F).all() and history.feasible.any():  # a plateau has no gradient
            return convert_history(history, MaximinExploration)
        if F.shape[1] == 1:
            return select_exploration_mode(history, rng)
        if history.thresholds is not None:
            is_within = (history.thresholds >= history.F).all(axis=1) & history.feasible
            if is_within.any():
                return replace(history, inside=is_within)
        return history

    def select_survivors(
        self,
        offspring: Offspring,
        history: History,
        model: SurrogateModel,
        n: int,
        rng: np.random.Generator,
    ) -> Indices:
        """Keep the best offspring for each of `n` reference points."""
        if isinstance(history, MaximinExploration):
            return history.select_farthest(offspring, min(n, _MAX_BATCH_SIZE))
        best, infeasible = self._get_front(history, model).select_candidates(
            _apply_trust_region(offspring, history), n
        )
        infeasible = infeasible[: n // 4]
        best = rng.permutation(best)[: n - len(infeasible)]
        return rng.permutation(np.append(best, infeasible))

    def select_batch(
        self,
        offspring: Offspring,
        history: History,
        model: SurrogateModel,
        n: int | None,
        rng: np.random.Generator,
    ) -> Indices:
        """Select `n` offspring by joint improvement, given the pending points."""
        if isinstance(history, MaximinExploration):
            return history.select_farthest(offspring, min(n or 1, _MAX_BATCH_SIZE))
        front = self._get_front(history, model)
        offspring = _apply_trust_region(offspring, history)
        best = front.select_candidates(offspring, _N_REFERENCE_POINTS)[0]
        references = front.compute_lower_bound(offspring[best])
        low, ranges = front.compute_extent(references)
        std_factor = _MULTIOBJECTIVE_STD_FACTOR if len(low) > 1 else 1.0
        if len(low) == 1:
            references = references - 3.0 * offspring.std[best][:, front.columns]
        references = np.resize(references, (_N_SAMPLES, len(low)))
        # Common random numbers, so that near duplicates add no joint improvement.
        noise = std_factor * rng.normal(size=references.shape)

        def compute_distances(mean: Array, std: Array) -> Array:
            """Return IGD+ distances to `references`, shape (len(mean), _N_SAMPLES)."""
            total = np.zeros((len(mean), _N_SAMPLES))
            for j, minimum in enumerate(front.minimum):
                value = mean[:, j, None] + std[:, j, None] * noise[:, j]
                excess = np.maximum(value, minimum) - references[:, j]
                total += (np.maximum(excess, 0.0) / ranges[j]) ** 2
            return np.sqrt(total)

        std = offspring.std[:, front.columns]
        offspring_distances = compute_distances(offspring.mean[:, front.columns], std)
        front_distances = offspring_distances.max(axis=0) + 1.0
        if history.feasible.any():
            front_distances = compute_distances(
                front.values, np.zeros_like(front.values)
            ).min(axis=0)
        weight = offspring.feasibility.copy()
        is_near = (
            cdist(offspring.features, history.features).min(axis=1) < REPEAT_RADIUS
        )
        if history.feasible.any():
            weight[is_near & ~front.is_improved_by(offspring)] *= _REPEAT_PENALTY
        if len(history.pending):
            mean, pending_std, _ = model.predict(history.pending)
            pending_distances = compute_distances(
                mean[:, front.columns], pending_std[:, front.columns]
            )
            front_distances = np.minimum(front_distances, pending_distances.min(axis=0))
            weight *= _compute_local_penalty(
                offspring.features, history.pending, history
            )

        # Without expected improvement, prefer the most uncertain point.
        tie_break = 1e-9 * (std / ranges).sum(axis=1) + 1e-30
        selected: list[int] = []
        while len(selected) < min(n or 1, len(offspring), _MAX_BATCH_SIZE):
            improvement = np.maximum(front_distances - offspring_distances, 0.0)
            acquisition = (improvement.mean(axis=1) + tie_break) * weight
            acquisition[selected] = -1.0
            selected.append(row := int(acquisition.argmax()))
            front_distances = np.minimum(front_distances, offspring_distances[row])
            weight *= _compute_local_penalty(
                offspring.features, offspring.features[[row]], history
            )
        return np.array(selected)


def _apply_trust_region(offspring: Offspring, history: History) -> Offspring:
    """Mark the offspring outside the trust region, if any, as infeasible."""
    if not isinstance(history, TrustRegion):
        return offspring
    feasibility = offspring.feasibility * history.compute_membership(offspring.features)
    return replace(offspring, feasibility=feasibility)


def _compute_local_penalty(
    features: Array, selected_features: Array, history: History
) -> Array:
    """Return a factor in [0, 1] for each row of `features`, to diversify a batch.

    It is the minimum over the selected points of 1 - exp(-4 d^2 / r^2), where d is
    the distance to that point, and r its distance to the nearest evaluated point.
    """
    nearest = cdist(selected_features, history.features, "sqeuclidean").min(axis=1)
    squares = cdist(features, selected_features, "sqeuclidean")
    penalty = -np.expm1(-(squares / (nearest / 4 + 1e-30)).min(axis=1))
    penalty[squares.min(axis=1) < _PENDING_REPEAT_RADIUS**2] *= _REPEAT_PENALTY
    return penalty
