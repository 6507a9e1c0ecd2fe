"""Convert between points and the user's arrays, dicts and data frames."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from skdominance._search_space.dimensions import DiscreteDimension, Integer
from skdominance._search_space.distributions import SteppedInteger
from skdominance._search_space.space import Point, Space
from skdominance._tabular.frames import (
    convert_labeled_row,
    is_list_like,
    read_frame_rows,
    read_rows,
)
from skdominance._tabular.missing import is_missing, normalize_text

Values = tuple[float, ...]
Names = tuple[str, ...]
#: Points in the user's form: an array, or a list of dicts.
Points = Any


@contextmanager
def add_row_to_errors(row: int) -> Iterator[None]:
    """Prefix the message of any ValueError with the row index."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Row {row} (counting from 0): {error}") from None


def select_columns(row: Mapping[str, object], names: Sequence[str]) -> Point:
    """Return the values of `row` for those of `names` that it has.

    Without an exact match, a key may differ in case and surrounding whitespace.
    """
    selected = {}
    for name in names:
        keys = [name]
        if name not in row:
            normalized = normalize_text(name)
            keys = [
                k for k in row if k not in names and normalize_text(k) == normalized
            ]
        if len(keys) > 1:
            raise ValueError(
                f"Both {keys[0]!r} and {keys[1]!r} could be {name!r}. Drop one column."
            )
        if keys:
            selected[name] = row[keys[0]]
    return selected


def require_columns(row: Mapping[str, object], names: Sequence[str]) -> list[object]:
    """Return the values of `row` in the order of `names`; raise if one is absent."""
    selected = select_columns(row, names)
    if absent := [name for name in names if name not in selected]:
        raise ValueError(
            f"There is no {absent[0]!r} among {list(row)}. The required columns are "
            f"{list(names)}; if the file was misparsed, check its separator and header."
        )
    return list(selected.values())


def split_rows(values: Any, n_points: int, is_single: bool, name: str) -> list[object]:
    """Return the row of argument `name` for each of the `n_points` points."""
    rows: Any = read_frame_rows(values)
    if rows is None:
        if is_single:
            return [values]
        if isinstance(values, Mapping):
            values = read_rows(values)
        rows = list(values) if np.iterable(values) else [values]
    if len(rows) != n_points:
        raise ValueError(
            f"{name} must have one row for each of the {n_points} points in X, got "
            f"{len(rows)}."
        )
    return rows


def reorder_by_names(row: Any, names: Names | None) -> tuple[Any, Names | None]:
    """Return a row's values in the order of `names`, which default to its labels."""
    if not isinstance(row := convert_labeled_row(row), Mapping):
        return row, names
    if not all(isinstance(key, str) for key in row):  # integer column labels
        return list(row.values()), names
    names = names or tuple(row) or None
    return require_columns(row, names or ()), names


def parse_values(values: Any, name: str) -> Values:
    """Convert a number or a flat list of numbers to floats; NaN where missing."""
    with suppress(TypeError, ValueError):
        elements = list(values) if is_list_like(values) else [values]
        if len(elements) == 1 and is_list_like(elements[0]):  # shape (1, n)
            elements = elements[0]
        return tuple(
            np.nan if is_missing(value) else float(np.asarray(value).item())
            for value in elements
        )
    raise ValueError(
        f"The {name} of one point must be a number or a flat list of numbers, got "
        f"{values!r}. Leave a missing result empty; for another number format, read "
        "the file with decimal= or thousands=. Mark a failed evaluation with inf."
    )


@dataclass(frozen=True)
class PointFormat:
    """The user's form of the points of `space`: dicts if `named`, else array rows."""

    space: Space
    named: bool

    def read_points(
        self, X: Any, names: Names | None
    ) -> tuple[list[Point], bool, Names | None]:
        """Return the points, whether `X` was a single one, and its column names.

        `names` are the column names so far. A list of bounds has none until the first
        data frame defines them.
        """
        variables = self.space.variables
        rows = read_frame_rows(X)
        if self.named:
            if rows is not None:
                return [select_columns(row, variables) for row in rows], False, names
            if not np.iterable(X):
                raise ValueError(f"A point of this space is a dict, got {X!r}.")
            is_single = isinstance(X := convert_labeled_row(X), Mapping)
            return [X] if is_single else list(X), is_single, names
        if rows:
            names = tuple(variables) if rows[0].keys() >= {*variables} else names
            names = reorder_by_names(rows[0], names)[1]
            X = [reorder_by_names(row, names)[0] for row in rows]
        elements = np.asarray(X, dtype=object)
        if elements.ndim and not len(elements):
            return [], False, names
        if elements.ndim not in (1, 2) or elements.shape[-1] != len(variables):
            raise ValueError(
                f"X must have shape (n_points, {len(variables)}), or "
                f"({len(variables)},) for one point, got {elements.shape}."
            )
        points = [
            dict(zip(variables, row, strict=True)) for row in np.atleast_2d(elements)
        ]
        return points, elements.ndim == 1, names

    def export_points(self, points: Sequence[Point]) -> Points:
        """Return copies of points: dicts, or an array of the narrowest exact type."""
        if self.named:
            return [dict(point) for point in points]
        dimensions = self.space.dimensions
        elements = [point[name] for point in points for name in dimensions]
        rows = np.fromiter(elements, dtype=object).reshape(-1, len(dimensions))
        if not all(d.numeric for d in dimensions.values()):
            return rows
        is_integer = all(
            all(isinstance(v, int | np.integer) for v in d.values)
            if isinstance(d, DiscreteDimension)
            else isinstance(d, Integer | SteppedInteger)
            for d in dimensions.values()
        )
        with suppress(OverflowError, TypeError, ValueError):
            for dtype in (np.int64, np.float64) if is_integer else (np.float64,):
                if ((numbers := rows.astype(dtype)).astype(object) == rows).all():
                    return numbers
        return rows
