"""Thresholds on the objectives, and the selection of one point from a front."""

from collections.abc import Mapping, Sequence

import numpy as np

from skdominance._search_space.dimensions import Array, Indices, is_number
from skdominance.optimize._frames import Names
from skdominance.pareto import is_nondominated

#: The worst acceptable value of some objectives by name, or of each; None for no limit.
Thresholds = Mapping[str, float | None] | Sequence[float | None] | float | None

# Fraction of the objectives' ranges by which a knee must lie below a linear front.
_MIN_KNEE_DEPTH = 0.1
# Largest useful ratio of the loss in other objectives to the gain in one, each as a
# fraction of its range.
_MAX_TRADE_OFF = 10.0
# Probability of meeting noisy constraints with which a design counts as feasible.
_REQUIRED_FEASIBILITY = 0.95


def parse_thresholds(
    thresholds: Thresholds, names: Names | None, signs: Array
) -> Array | None:
    """Return each minimised objective's threshold, infinite where it has none."""
    if thresholds is None:
        return None
    if isinstance(thresholds, Mapping):
        if unknown := [name for name in thresholds if name not in (names or ())]:
            raise ValueError(
                f"thresholds names {unknown[0]!r}, but the objectives are "
                f"{names or 'unnamed'}. Name them in directions, as a dict."
            )
        thresholds = [thresholds.get(name) for name in names or [""] * len(signs)]
    limits = np.atleast_1d(np.array(thresholds, dtype=object)).tolist()
    if len(limits) != len(signs) or not all(x is None or is_number(x) for x in limits):
        raise ValueError(
            f"thresholds must hold a number or None for each of the {len(signs)} "
            f"objectives, got {thresholds!r}."
        )
    minimised = np.array(limits, dtype=float) * signs
    return np.where(np.isnan(minimised), np.inf, minimised)


def find_feasible_rows(probability: Array) -> Indices:
    """Return the rows that are almost surely feasible, or else the most probably so.

    A row that is more probably infeasible than feasible is never returned.
    """
    required = np.clip(probability.max(initial=0.0), 0.5, _REQUIRED_FEASIBILITY)
    return np.flatnonzero(probability >= required)


def find_noisy_front(mean: Array, std: Array) -> Indices:
    """Return the non-dominated rows of `mean`, except those that are so by noise.

    A row is dropped if another is at most one standard deviation worse in every
    objective, significantly better in one, and the trade-off between them exceeds
    `_MAX_TRADE_OFF`. `mean` and `std` have shape (n_rows, n_objectives).
    """
    rows = np.flatnonzero(is_nondominated(mean))
    if not std.any():
        return rows
    scale = np.ptp(mean[rows], axis=0) + 1e-300
    kept: list[int] = []
    for row in rows[np.argsort((mean[rows] / scale).sum(axis=1))]:
        advantage = mean[kept] - mean[row]
        error = np.hypot(std[kept], std[row])
        is_dominated = (advantage <= error).all(axis=1) & (-advantage > error).any(
            axis=1
        )
        gain = np.maximum(advantage / scale, 0.0).sum(axis=1)
        loss = np.maximum(-advantage / scale, 0.0).sum(axis=1)
        if not (is_dominated & (loss > _MAX_TRADE_OFF * gain)).any():
            kept.append(row)
    return np.sort(kept)


def find_knee(front: Array) -> int:
    """Return the row index of the knee of a minimised front.

    With each objective scaled to [0, 1], that is the row with the least sum: the
    farthest beyond the plane through the front's extremes (Das, 1999). If the front is
    not convex by `_MIN_KNEE_DEPTH`, it is the row whose largest objective is least.
    """
    # Extremes whose trade-off exceeds _MAX_TRADE_OFF are excluded from the scaling.
    scaled = front / (np.ptp(front, axis=0) + 1e-150)
    proper_front = front[
        is_nondominated(_MAX_TRADE_OFF * scaled + scaled.sum(axis=1)[:, None])
    ]
    proper_front = proper_front if len(proper_front) > 2 else front
    scaled = (front - proper_front.min(axis=0)) / (
        np.ptp(proper_front, axis=0) + 1e-150
    )
    total = scaled.sum(axis=1)
    if total.min() < 1.0 - _MIN_KNEE_DEPTH:
        return int(total.argmin())
    return int(np.lexsort((total, scaled.max(axis=1)))[0])
