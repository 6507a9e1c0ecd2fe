"""Conversion of the optimiser's `space` argument to a `Space`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from skdominance._search_space.dimensions import is_number
from skdominance._search_space.distributions import is_bounds_pair
from skdominance._search_space.pymoo import convert_pymoo_space, is_pymoo
from skdominance._search_space.space import Space

# Input limit. It is far more variables than a few hundred evaluations can model.
_MAX_VARIABLES = 1000


def read_space(space: Any) -> tuple[Space, bool]:
    """Return the optimiser's `space` as a Space, and whether its points are dicts."""
    if isinstance(space, Space):
        return space, True
    if is_pymoo(space):
        space = convert_pymoo_space(space)
    if hasattr(space, "lb") and hasattr(space, "ub"):  # scipy's Bounds
        space = np.column_stack([space.lb, space.ub])
    if isinstance(space, str) or not np.iterable(space) or not (items := list(space)):
        raise ValueError(
            "space must be a list of (low, high) bounds or a dict of named variables, "
            f"with at least one entry, got {space!r}."
        )
    if len(items) > _MAX_VARIABLES:
        raise ValueError(
            f"The optimiser takes at most {_MAX_VARIABLES} variables, got "
            f"{len(items)}. Reduce the number of variables in `space`."
        )
    if isinstance(space, Mapping):
        return Space(space), True
    if all(isinstance(item, Mapping) for item in items):
        return Space(items), True
    dimensions = {}
    for i, item in enumerate(items):
        spec = dimensions[f"x{i}"] = tuple(item) if np.iterable(item) else item
        if not is_bounds_pair(spec) and (np.iterable(spec) or is_number(spec)):
            raise ValueError(
                f"The bounds of x{i} must be a pair of numbers (low, high), got "
                f"{item!r}. For choices use Categorical or Ordinal."
            )
    return Space(dimensions), False
