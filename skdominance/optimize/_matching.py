"""Match points that were told rounded to the points that were proposed."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from skdominance._evolution.records import Trial
from skdominance._search_space.dimensions import DiscreteDimension
from skdominance._search_space.space import Space
from skdominance._search_space.values import is_rounded

# Tolerances for matching a reported point, as fractions of each variable's range.
_SETPOINT_TOLERANCE = 0.01  # deviation of a real variable from the proposed value
_ROUNDING_TOLERANCE = 0.055  # manual rounding, such as to one decimal on [0, 1]


def _is_same_point(space: Space, told: Trial, proposed: Trial) -> bool:
    """Return whether each variable is equal, rounded, or a real near its setpoint."""
    distances = np.abs(told.genes - proposed.genes)
    for i, dimension in enumerate(space.dimensions.values()):
        a = told.point.get(space.gene_variables[i])
        b = proposed.point.get(space.gene_variables[i])
        tolerance = 0.0 if space.discrete[i] else _SETPOINT_TOLERANCE
        if isinstance(dimension, DiscreteDimension):
            if distances[i] or (isinstance(a, str) and a != b):
                return False
        elif a is None or b is None:  # an inactive variable
            continue
        elif distances[i] > tolerance and not is_rounded(a, b):
            return False
    return True


def match_proposed(
    space: Space, told: Sequence[Trial], proposed: Sequence[Trial]
) -> list[Trial]:
    """Return the `proposed` trials that match a row of `told`, one to one.

    A match only ends a proposal. It never gives its label to the row, so a wrong match
    cannot make a later row overwrite a measurement.
    """
    if not (told and proposed):
        return []
    tree = KDTree([trial.genes for trial in told])
    pairs = tree.sparse_distance_matrix(
        KDTree([trial.genes for trial in proposed]),
        _ROUNDING_TOLERANCE,
        np.inf,
        output_type="ndarray",
    )
    rows = dict(enumerate(told))
    matches = {}
    for i, j, _ in np.sort(pairs, order=["v", "i", "j"]).tolist():  # the closest first
        if (
            i in rows
            and j not in matches
            and _is_same_point(space, told[i], proposed[j])
        ):
            del rows[i]
            matches[j] = proposed[j]
    return list(matches.values())
