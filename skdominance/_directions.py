"""Whether each objective is minimised or maximised."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

#: A string, a list of strings or of Optuna's `StudyDirection`, or a dict of them.
Directions = str | Iterable[object] | None


def parse_directions(directions: Directions) -> tuple[str, ...] | None:
    """Return "minimize" or "maximize" for each entry."""
    if directions is None:
        return None
    entries = directions.values() if isinstance(directions, Mapping) else directions
    if isinstance(entries, str) or not np.iterable(entries):
        entries = [entries]
    names = tuple(str(getattr(item, "name", item)).lower() for item in entries)
    if not names or set(names) - {"minimize", "maximize"}:
        raise ValueError(
            "directions must list 'minimize' or 'maximize' for each objective, got "
            f"{directions!r}."
        )
    return names


def get_direction_signs(
    directions: Directions, n_objectives: int
) -> NDArray[np.float64]:
    """Return 1 for each minimised objective and -1 for each maximised one.

    A single string applies to all objectives, and None means "minimize".
    """
    names = parse_directions(directions) or ("minimize",)
    if directions is None or isinstance(directions, str):
        names *= n_objectives
    if len(names) != n_objectives:
        raise ValueError(
            "directions must hold 'minimize' or 'maximize' for each of the "
            f"{n_objectives} objectives, got {directions!r}."
        )
    return np.where(np.array(names) == "maximize", -1.0, 1.0)
