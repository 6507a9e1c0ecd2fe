"""Split a data frame, a dict of columns or a list of dicts into rows or columns."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse


def wrap_frame(table: Any) -> nw.DataFrame | None:
    """Wrap an eager data frame of any library; return None for other objects."""
    if nw.dependencies.is_into_dataframe(table):
        return nw.from_native(table, eager_only=True)
    return None


def is_list_like(value: object) -> bool:
    """Return whether `value` is iterable and not a string."""
    return np.iterable(value) and not isinstance(value, str)


def convert_labeled_row(row: Any) -> Any:
    """Convert a pandas Series with string labels to a dict; return others unchanged."""
    is_labeled = hasattr(row, "keys") and all(isinstance(k, str) for k in row.keys())  # noqa: SIM118
    return dict(row) if is_labeled and len(row) else row


def find_categorical_columns(table: object) -> set[str]:
    """Return the labels of a data frame's columns that have a categorical dtype."""
    frame = wrap_frame(table)
    schema = {} if frame is None else frame.schema
    return {name for name in schema if schema[name] in (nw.Categorical, nw.Enum)}


def read_frame_rows(table: object) -> list[dict[str, Any]] | None:
    """Return one dict per row of a data frame, or None for other objects."""
    frame = wrap_frame(table)
    return None if frame is None else frame.rows(named=True)


def read_rows(table: Any) -> list[dict[str, Any]] | None:
    """Return one dict per row, or None if `table` has no column labels.

    `table` is a data frame, a dict of columns, a list of dicts, or one labeled row.
    """
    if (rows := read_frame_rows(table)) is not None:
        return rows
    if isinstance(table := convert_labeled_row(table), Mapping):
        if all(map(is_list_like, table.values())):
            row_values = zip(*table.values(), strict=True)
            return [dict(zip(table, row, strict=True)) for row in row_values]
        return [dict(table)]
    if isinstance(table, list | tuple) and all(isinstance(r, Mapping) for r in table):
        return list(table)
    return None


def read_columns(table: object) -> dict[str, np.ndarray] | None:
    """Return one 1-D array per column name, or None if `table` has no column names.

    `table` is a data frame with string labels, a dict of columns, a sequence of dicts
    (in which None is an empty row), or one dict. A frame's numeric columns are float64,
    with NaN for nulls. All other columns have the object dtype, with None for a
    frame's nulls and for absent keys.
    """
    if (frame := wrap_frame(table)) is not None:
        if not all(isinstance(name, str) for name in frame.columns):
            return None
        return {name: _convert_series(frame.get_column(name)) for name in frame.columns}
    rows = table
    if isinstance(table, Mapping) and not issparse(table):  # a DOK matrix is a dict
        if all(np.ndim(column) == 1 for column in table.values()):
            return {name: np.fromiter(table[name], object) for name in table} or None
        rows = [table]
    if isinstance(rows, Sequence) or (isinstance(rows, np.ndarray) and rows.ndim == 1):
        records = [row or {} for row in takewhile(_is_mapping_or_none, rows)]
        names = dict.fromkeys(name for record in records for name in record)
        if names and len(records) == len(rows):
            return {
                name: np.fromiter((record.get(name) for record in records), object)
                for name in names
            }
    return None


def _is_mapping_or_none(row: object) -> bool:
    return row is None or isinstance(row, Mapping)


def _convert_series(column: nw.Series) -> np.ndarray:
    if column.dtype.is_numeric():
        return column.cast(nw.Float64).to_numpy()
    values = column.to_numpy().astype(object)
    values[column.is_null().to_numpy()] = None
    return values
