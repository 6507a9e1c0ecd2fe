"""Exploration for a single-objective run whose best value has stalled.

As in nearest-better clustering, a good point that is far from every better point may
lie in another basin of attraction. A `TrustRegion` batch searches around such a point.
In a known basin, the improved point approaches better points and stops being isolated.
In a new basin, it stays isolated and converges to the local minimum.
`MaximinExploration` batches sample the least covered regions to find such points.
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from skdominance._evolution.records import History, Offspring
from skdominance._search_space.dimensions import Array, Indices

# The improvement below which a run has stalled, as a fraction of the smaller of its
# total improvement and abs(best value). The latter lets values converge to 0.
_STALL_TOLERANCE = 0.01
# The improvement below which a trust region has stalled, as a fraction of the
# difference between its centre's value and the best value.
_BASIN_STALL_TOLERANCE = 0.05
# Minimum probability that a batch continues to refine the best point.
_MIN_EXPLOITATION_PROBABILITY = 0.1
# Probability that an exploring batch is space-filling, which finds narrow basins.
_MAXIMIN_PROBABILITY = 0.3
# Distance in feature space within which a point is in the basin of a better one.
_BASIN_RADIUS = 0.1
# Exponent of depth in a basin's priority, distance * depth ** exponent. It is below 1
# because the first sample of a deep basin may be far from its minimum.
_DEPTH_EXPONENT = 0.3
# Number of best rows, and of latest rows, in the quadratic distance matrix.
_MAX_ROWS = 500


@dataclass(frozen=True, kw_only=True)
class TrustRegion(History):
    """A history that restricts the next batch, and `inside`, to a ball."""

    centre: Array
    radius: float

    def compute_membership(self, features: Array) -> Array:
        """Return 1 inside the ball, and 1e-12 * radius / distance outside it."""
        distance = np.linalg.norm(features - self.centre, axis=1) / self.radius
        return np.where(distance <= 1.0, 1.0, 1e-12 / np.maximum(distance, 1.0))


class MaximinExploration(History):
    """A history whose next batch is space-filling. Isolated rows are `inside`."""

    def select_farthest(self, offspring: Offspring, n: int) -> Indices:
        """Greedily select the `n` offspring farthest from all points and the bounds."""
        features = offspring.features
        genes = offspring.genes
        distance = cdist(features, np.concatenate([self.features, self.pending])).min(
            axis=1
        )
        # Cap by the distance to the bounds, or the corners would always be selected.
        margin = np.minimum(genes, 1.0 - genes).min(axis=1)
        margin *= (2 * genes.shape[1]) ** 0.5
        distance = np.minimum(distance, margin + 1e-3 * distance)
        selected: list[int] = []
        while len(selected) < min(n, len(offspring)):
            priority = distance * offspring.feasibility
            priority[selected] = -1.0
            selected.append(row := int(priority.argmax()))
            distance = np.minimum(
                distance, np.linalg.norm(features - features[row], axis=1)
            )
        return np.array(selected)


def convert_history(
    history: History, subclass: type[History], **changes: Any
) -> History:
    """Return `history` as an instance of `subclass`, with `changes` to its fields."""
    values = {field.name: getattr(history, field.name) for field in fields(History)}
    return subclass(**values | changes)


def _count_stalled_evaluations(y: Array, tolerance: float) -> int:
    """Count the values after the first that is within `tolerance` of `y.min()`."""
    return len(y) - 1 - int((y <= y.min() + tolerance).argmax())


def select_exploration_mode(history: History, rng: np.random.Generator) -> History:
    """Return the history for the next batch: unchanged unless the run has stalled.

    A stalled run may get a `TrustRegion` or a `MaximinExploration`.
    """
    rows = np.flatnonzero(history.feasible)
    y = history.F[rows, 0] / 4  # so that the range of any finite values is finite
    stall_limit = 2 * history.genes.shape[1] + 4  # two steps per gene, plus a batch
    if len(rows) <= history.n_design + stall_limit:
        return history
    total_improvement = np.median(y[: max(history.n_design, 3)]) - y.min()
    tolerance = _STALL_TOLERANCE * min(abs(y.min()), total_improvement)
    n_stalled = _count_stalled_evaluations(y, tolerance)
    # A best point with few neighbours, as in imported data, needs refinement first.
    offsets = history.features[rows] - history.features[rows[y.argmin()]]
    n_near_best = (np.linalg.norm(offsets, axis=1) < _BASIN_RADIUS).sum()
    if n_near_best <= stall_limit // 2 or n_stalled <= stall_limit:
        return history
    # An ill-conditioned basin also stalls a run, so exploitation decays gradually.
    if rng.random() < max(
        (stall_limit / n_stalled) ** 2, _MIN_EXPLOITATION_PROBABILITY
    ):
        return history

    all_rows = np.arange(len(history.F))
    subset = np.union1d(y.argsort()[:_MAX_ROWS], np.arange(len(y))[-_MAX_ROWS:])
    rows = rows[subset]
    y = y[subset]
    X = history.features[rows]
    distance = cdist(X, X)
    rank = y.argsort(kind="stable").argsort()
    nearest_better_distance = np.where(rank < rank[:, None], distance, np.inf).min(
        axis=1
    )
    isolated = np.flatnonzero((nearest_better_distance > _BASIN_RADIUS) & (rank > 0))
    if len(isolated) and rng.random() >= _MAXIMIN_PROBABILITY:
        depth = np.maximum(np.quantile(y[isolated], 0.75) - y[isolated], 0.0)
        priority = nearest_better_distance[isolated] * depth**_DEPTH_EXPONENT
        for row in isolated[np.argsort(-priority)[: np.count_nonzero(priority)]]:
            radius = nearest_better_distance[row] / 2
            is_near = distance[row] <= radius
            basin_tolerance = max(
                tolerance, _BASIN_STALL_TOLERANCE * (y[row] - y.min())
            )
            if (
                _count_stalled_evaluations(y[is_near], basin_tolerance)
                < 0.75 * stall_limit
            ):
                inside = np.isin(all_rows, rows[is_near])
                return convert_history(
                    history, TrustRegion, inside=inside, centre=X[row], radius=radius
                )
    inside = np.isin(all_rows, rows[isolated])
    return convert_history(history, MaximinExploration, inside=inside)
