"""Convert the arguments of `tell`, or the output of `func`, to trials."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import count, takewhile
from typing import Any, NamedTuple, Self

import numpy as np

from skdominance._evolution.records import Label, Trial
from skdominance._search_space.dimensions import convert_number
from skdominance._search_space.space import Point
from skdominance._tabular.frames import convert_labeled_row, read_frame_rows, read_rows
from skdominance._tabular.missing import is_missing, normalize_text
from skdominance.optimize._frames import (
    Names,
    PointFormat,
    Values,
    add_row_to_errors,
    parse_values,
    reorder_by_names,
    require_columns,
    select_columns,
    split_rows,
)


class _FromTable:
    def __repr__(self) -> str:
        return "<from the table>"


#: The default of `tell`'s F. It cannot be None, which marks a failed evaluation.
FROM_TABLE = _FromTable()
#: The column that holds `Trial.label`.
ID_COLUMN = "trial_id"


class Failure(NamedTuple):
    """The output of an evaluation that returned nothing; see the fields of `Trial`."""

    error: str
    raised: bool


@dataclass(frozen=True)
class RunColumns:
    """The column names and counts of a run; None while unknown."""

    X: Names | None = None
    F: Names | None = None
    G: Names | None = None
    n_objectives: int | None = None
    n_constraints: int | None = None

    def with_counts(self, n_objectives: int, n_constraints: int) -> Self:
        """Return a copy with these counts, which must equal any that are known."""
        expected = (
            self.n_objectives or n_objectives,
            n_constraints if self.n_constraints is None else self.n_constraints,
        )
        if (n_objectives, n_constraints) != expected:
            raise ValueError(
                f"Expected {expected[0]} objectives and {expected[1]} constraints, "
                f"as in directions or earlier evaluations, got {n_objectives} and "
                f"{n_constraints}. With constraints, func returns two lists (F, G)."
            )
        if expected == (self.n_objectives, self.n_constraints):
            return self
        return replace(self, n_objectives=n_objectives, n_constraints=n_constraints)


def _parse_results(
    row: Any, names: Names | None, role: str
) -> tuple[Values, Names | None]:
    """Return one point's "objectives" or "constraints" (`role`), and their names."""
    values, names = reorder_by_names(row, names)
    if names and isinstance(row := convert_labeled_row(row), Mapping):
        known = set(map(normalize_text, names))
        for key, value in row.items():
            is_unknown = isinstance(key, str) and normalize_text(key) not in known
            if is_unknown and hasattr(value, "__float__"):
                raise ValueError(
                    f"{key!r} (here {value}) is not among the {role} {list(names)}, "
                    "and would be ignored. Omit it, or name every objective in "
                    "directions and give every point the same constraints."
                )
    parsed = parse_values(values, role)
    elements = np.array(values, dtype=object).flat if role == "constraints" else ()
    if any(np.asarray(element).dtype == bool for element in elements):
        raise ValueError(
            "Constraints must be numbers that are <= 0 where they are satisfied, got "
            f"booleans in {values!r}. For a <= b, return a - b."
        )
    return parsed, names


def _finish_trial(
    trial: Trial, F: Any, G: Any, columns: RunColumns, allow_missing: bool = True
) -> tuple[Trial, RunColumns]:
    """Return `trial` with the parsed `F` and `G`, and the updated `columns`.

    The trial fails if a value is infinite or all objectives are NaN, and without
    `allow_missing` if any value is NaN.
    """
    F, objective_names = _parse_results(F, columns.F, "objectives")
    G, constraint_names = _parse_results(
        () if G is None else G, columns.G, "constraints"
    )
    if not F:
        raise ValueError("Each point needs at least one objective value, got none.")
    if (objective_names, constraint_names) != (columns.F, columns.G):
        columns = replace(columns, F=objective_names, G=constraint_names)
        columns = columns.with_counts(len(F), len(G))
    is_incomplete = not allow_missing and any(map(math.isnan, F + G))
    if is_incomplete or any(map(math.isinf, F + G)) or all(map(math.isnan, F)):
        return replace(trial, error=f"not finite: {list(F + G)}"), columns
    return replace(trial, F=F, G=G), columns.with_counts(len(F), len(G))


def parse_output(
    trial: Trial, output: Any, columns: RunColumns, allow_missing: bool
) -> tuple[Trial, RunColumns]:
    """Finish `trial` with a `Failure`, objectives, or a pair ``(F, G)``.

    A tuple or list of length 2 is ``(F, G)`` if either element is iterable.
    """
    if isinstance(output, Failure):
        return replace(trial, error=output.error, raised=output.raised), columns
    is_pair = isinstance(output, tuple | list) and len(output) == 2
    parts = [part for part in output if np.iterable(part)] if is_pair else []
    is_pair = bool(parts)
    if parts and all(isinstance(part, np.ndarray) and part.size == 1 for part in parts):
        # With one variable, (x**2, x + 1) is such a pair, and means two objectives.
        if columns.n_objectives is None:
            raise ValueError(
                f"func returned {output!r}, which may be two objectives, or one and a "
                "constraint. Pass directions, one per objective, or return scalars "
                "(f1, f2) or lists ([f], [g])."
            )
        is_pair = columns.n_objectives == 1
    F, G = output if is_pair else (output, None)
    return _finish_trial(trial, F, G, columns, allow_missing)


def parse_label(value: object) -> Label:
    """Normalise a trial id, which a file may have turned from 7 into 7.0 or " 7"."""
    if isinstance(number := convert_number(value), int):
        return number
    return None if is_missing(value) else str(value).strip()


def parse_evaluations(
    locate_point: Callable[[Point], Trial],
    point_format: PointFormat,
    columns: RunColumns,
    X: object,
    F: object = FROM_TABLE,
    G: object = None,
) -> tuple[list[Trial | None], RunColumns]:
    """Return a trial per row of `tell`'s arguments, and the updated `columns`.

    Without `F`, `X` is a results table. Its empty rows give None, and its rows with
    blank objectives give pending trials, unless their ``status`` is "failed".
    """
    is_table = F is FROM_TABLE
    if is_table:
        rows = read_rows(X)
        points, F_rows, G_rows = _split_table(rows, point_format, columns)
        is_single = False
    else:
        rows = read_frame_rows(X)
        points, is_single, names = point_format.read_points(X, columns.X)
        columns = replace(columns, X=names)
        F_rows = split_rows(F, len(points), is_single, "F")
        G_rows = [None] * len(points)
    if G is not None:
        G_rows = split_rows(G, len(points), is_single, "G")
    trials: list[Trial | None] = [None] * len(points)
    for index, row in enumerate(rows or [{}] * len(points)):
        is_blank = is_table and all(map(is_missing, F_rows[index]))
        if is_blank and all(map(is_missing, points[index].values())):
            continue
        with add_row_to_errors(index):
            label = parse_label(select_columns(row, [ID_COLUMN]).get(ID_COLUMN))
            pending = replace(locate_point(points[index]), label=label)
            trial, columns = _finish_trial(
                pending, F_rows[index], G_rows[index], columns
            )
        is_pending = is_blank and normalize_text(row.get("status")) != "failed"
        trials[index] = pending if is_pending else trial
    return trials, columns


def _split_table(
    rows: list[Point] | None, point_format: PointFormat, columns: RunColumns
) -> tuple[list[Point], list[Any], list[Any]]:
    """Return each row's variables, objectives and constraints."""
    if rows is None:
        raise ValueError(
            "Without F, X must be a data frame with a column per variable and "
            "objective. Read a file with pandas.read_csv first."
        )

    def get_default_names(prefix: str) -> Names:
        """Return the columns `prefix`0, `prefix`1, ... that `to_frame` writes."""
        names = (f"{prefix}{i}" for i in count())
        return tuple(takewhile(lambda n: n in rows[0] and n not in variables, names))

    if not rows:
        return [], [], []
    space = point_format.space
    variables = space.variables
    if not (objectives := columns.F or get_default_names("f")):
        raise ValueError(
            "To read a results table, name its objectives: directions={'yield': "
            "'maximize', 'cost': 'minimize'}. Or pass them separately: tell(X, F)."
        )
    constraints = columns.G or get_default_names("g")
    if space.active_at:  # a variable that is never active needs no column
        points = [select_columns(row, variables) for row in rows]
    else:
        values = (require_columns(row, columns.X or variables) for row in rows)
        points = [dict(zip(variables, row, strict=True)) for row in values]
    return (
        points,
        [require_columns(row, objectives) for row in rows],
        [require_columns(row, constraints) or None for row in rows],
    )
