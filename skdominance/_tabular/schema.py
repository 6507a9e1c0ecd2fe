"""The names and inferred types of a table's columns."""

import copy
import datetime as dt
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal, Self, get_args, overload

import numpy as np

ColumnType = Literal["number", "flag", "date", "category", "text", "unused"]

_COLUMN_TYPES: tuple[ColumnType, ...] = get_args(ColumnType)
_DEFAULT_REASONS = {
    "number": "used as a number",
    "flag": "used as 0 or 1",
    "date": "used as a trend, and by the month, day, weekday and hour where those vary",
    "category": "used as categories",
    "text": "used as free text, by its words",
    "unused": "left out: it is not among the columns chosen for use",
}


@dataclass(frozen=True)
class Column:
    """A column's name, its type, and a description of how it is used."""

    name: str
    kind: ColumnType
    reason: str


class Schema(Sequence[Column]):
    """A table's columns. Each `Column` is built on access: there may be millions."""

    def __init__(self, n_columns: int, labels: Sequence[Hashable] | None) -> None:
        #: A data frame's column labels, which need not be strings.
        self.labels = labels
        #: Each date column's time zone, by index; None if naive, and absent for UTC.
        self.time_zones: dict[int, dt.tzinfo | None] = {}
        #: The levels of each ordered categorical column, ascending, by index.
        self.orders: dict[int, list[str]] = {}
        #: Whether each identifier column holds strings, by index. It is unused, until
        #: an encoder finds that the number in it predicts the target.
        self.identifiers: dict[int, bool] = {}
        #: The identifiers that are counters, and not random draws or measurements.
        self.counters: set[int] = set()
        self._kinds = np.zeros(n_columns, dtype=np.uint8)
        self._reasons: dict[int, str] = {}

    def get_name(self, index: int) -> str:
        return f"x{index}" if self.labels is None else str(self.labels[index])

    def get_type(self, index: int) -> ColumnType:
        return _COLUMN_TYPES[self._kinds[index]]

    def find_columns(self, *column_types: ColumnType) -> np.ndarray:
        """Return the indices of the columns that have one of these types."""
        is_requested = np.array([kind in column_types for kind in _COLUMN_TYPES])
        return np.flatnonzero(is_requested[self._kinds])

    @property
    def used(self) -> np.ndarray:
        return np.flatnonzero(self._kinds != _COLUMN_TYPES.index("unused"))

    def set_type(
        self, index: int | np.ndarray, kind: ColumnType, reason: str | None = None
    ) -> None:
        """Set the type of the columns at `index`. The initial type is "number"."""
        self._kinds[index] = _COLUMN_TYPES.index(kind)
        if reason:
            self._reasons.update(dict.fromkeys(np.ravel(index).tolist(), reason))

    def restrict_to(self, use: Sequence[int] | np.ndarray | None) -> Self:
        """Return a schema with every column unused whose index is not in `use`."""
        if use is None:
            return self
        indices = np.asarray(use)
        if (
            indices.dtype.kind not in "iu"
            or not ((indices >= 0) & (indices < len(self))).all()
        ):
            raise ValueError(
                f"use must contain column indices from 0 to {len(self) - 1}, got "
                f"{use!r}. Pass None to use all."
            )
        schema = copy.deepcopy(self)
        excluded = np.setdiff1d(self.used, indices)
        schema.set_type(excluded, "unused", _DEFAULT_REASONS["unused"])
        return schema

    def __len__(self) -> int:
        return len(self._kinds)

    @overload
    def __getitem__(self, index: int) -> Column: ...
    @overload
    def __getitem__(self, index: slice) -> list[Column]: ...
    def __getitem__(self, index: int | slice) -> Column | list[Column]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        index = range(len(self))[index]  # resolves a negative index, checks bounds
        kind = self.get_type(index)
        reason = self._reasons.get(index) or _DEFAULT_REASONS[kind]
        return Column(self.get_name(index), kind, reason)

    def __repr__(self) -> str:
        return repr(list(self))
