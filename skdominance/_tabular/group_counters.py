"""Detect numeric columns that only number the groups."""

import copy
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from skdominance._tabular.containers import RawColumn
from skdominance._tabular.parsing import factorize_column
from skdominance._tabular.table import Table

_GROUP_REASON = "left out: it numbers the groups, and has no trend across them"
_MIN_GROUPS = 10  # fewer values can be consecutive by coincidence


def mark_group_counters(table: Table, groups: ArrayLike) -> Table:
    """Return `table` with the columns that merely number the groups as identifiers."""
    codes = factorize_column(RawColumn("groups", np.ravel(groups))).codes
    first_rows, group_ids = np.unique(codes, return_index=True, return_inverse=True)[1:]
    if len(first_rows) < _MIN_GROUPS or not isinstance(table.values, np.ndarray):
        return table
    schema = copy.deepcopy(table.columns)
    for index in schema.find_columns("number").tolist():
        numbers = table.values[first_rows, index]
        is_code = np.array_equal(np.diff(np.sort(numbers)), np.ones(len(numbers) - 1))
        is_code = is_code and np.array_equal(table.values[:, index], numbers[group_ids])
        if is_code and len(schema.used) > 1:
            schema.set_type(index, "unused", _GROUP_REASON)
            schema.identifiers[index] = False
            schema.counters.add(index)
    return replace(table, columns=schema)
