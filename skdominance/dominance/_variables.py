"""Encode numeric, categorical and conditional variables as floats."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from skdominance._tabular.frames import find_categorical_columns, read_columns
from skdominance._tabular.labels import check_label_variants
from skdominance.dominance._objective_values import Array

Category = str | float | None

_MAX_CATEGORIES = 200  # per variable; each becomes a one-hot column
# Above this count, the categories must number at most half of the rows. More indicate
# an identifier column, or a numeric column with stray text.
_MAX_UNCHECKED_CATEGORIES = 10


def _convert_to_floats(values: np.ndarray) -> Array | None:
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError):
        return None


def _normalize_category(value: object) -> Category:
    """Return a canonical category: 2 and 2.0 give 2.0, None and NaN give None."""
    number = _convert_to_floats(np.fromiter([value], dtype=object))
    if number is None:
        return str(value)
    return None if np.isnan(number[0]) else float(number[0])


def _normalize_categories(values: np.ndarray) -> list[Category]:
    keys = list(map(repr, values))  # values need not be hashable
    categories = {
        key: _normalize_category(value)
        for key, value in dict(zip(keys, values, strict=True)).items()
    }
    return [categories[key] for key in keys]


@dataclass(frozen=True)
class _NumericVariable:
    """A numeric variable. If `is_optional`, NaN is imputed and gets an indicator."""

    name: str
    fill_value: float
    is_optional: bool

    def encode_column(self, values: np.ndarray) -> Array:
        numbers = _convert_to_floats(values)
        if numbers is not None and self.is_optional:
            is_missing = np.isnan(numbers)
            numbers = np.column_stack(
                [np.where(is_missing, self.fill_value, numbers), is_missing]
            )
        if numbers is None or not np.isfinite(numbers).all():
            row, value = next(
                (row, c)
                for row, c in enumerate(_normalize_categories(values))
                if isinstance(c, str)
                or not (self.is_optional if c is None else np.isfinite(c))
            )
            raise ValueError(
                f"Variable {self.name!r} holds numbers, but row {row} has "
                f"{value!r}. Give it a finite number, or drop that row."
            )
        return numbers


@dataclass(frozen=True)
class _CategoricalVariable:
    """A one-hot encoded variable. An unseen category raises ValueError."""

    name: str
    categories: list[Category]

    @property
    def is_optional(self) -> bool:
        return None in self.categories

    def encode_column(self, values: np.ndarray) -> Array:
        observed = _normalize_categories(values)
        if unseen := [c for c in observed if c not in self.categories]:
            raise ValueError(
                f"Variable {self.name!r} has {unseen[0]!r} in row "
                f"{observed.index(unseen[0])}, but fit saw only {self.categories}. "
                "Check the spelling, or fit on a solution with that category."
            )
        return np.eye(len(self.categories))[list(map(self.categories.index, observed))]


def _infer_variable(
    name: str, values: np.ndarray, is_categorical: bool
) -> _NumericVariable | _CategoricalVariable:
    numbers = None if is_categorical else _convert_to_floats(values)
    if numbers is not None:
        finite_values = numbers[np.isfinite(numbers)]
        fill_value = float(np.median(finite_values)) if len(finite_values) else 0.0
        return _NumericVariable(
            name, fill_value, is_optional=bool(np.isnan(numbers).any())
        )
    counts = Counter(_normalize_categories(values))
    max_count = min(max(_MAX_UNCHECKED_CATEGORIES, len(values) // 2), _MAX_CATEGORIES)
    if len(counts) > max_count:
        example = next((c for c in counts if isinstance(c, str)), values[0])
        raise ValueError(
            f"Variable {name!r} holds {example!r}, so it is categorical, but it has "
            f"{len(counts)} categories in {len(values)} rows. Make it numeric or drop "
            "it."
        )
    return _CategoricalVariable(name, list(counts))


@dataclass(frozen=True)
class VariableEncoder:
    """Encodes a data frame, a list of dicts or an array that contains text."""

    variables: list[_NumericVariable | _CategoricalVariable]
    is_named: bool

    @classmethod
    def from_data(cls, X: ArrayLike) -> Self | None:
        """Infer the variable types, or return None for a plain numeric array."""
        columns = read_columns(X)
        is_named = columns is not None
        if columns is None:
            if (rows := np.asarray(X)).ndim != 2 or rows.dtype.kind not in "OU":
                return None
            columns = {f"x{j}": c for j, c in enumerate(np.asarray(X, dtype=object).T)}
        declared = find_categorical_columns(X)
        variables = [_infer_variable(n, c, n in declared) for n, c in columns.items()]
        check_label_variants(
            {
                f"variable {variable.name!r}": variable.categories
                for variable in variables
                if isinstance(variable, _CategoricalVariable)
            }
        )
        return cls(variables, is_named)

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    def encode_table(self, X: ArrayLike) -> tuple[np.ndarray, Array]:
        """Return the original values in the order of `names`, and their encoding."""
        columns = read_columns(X)
        if columns is not None and self.is_named:
            for variable in self.variables:
                if variable.name not in columns and not variable.is_optional:
                    raise ValueError(
                        f"X lacks the variable {variable.name!r}; it has "
                        f"{list(columns)}. Pass every variable that was seen in fit."
                    )
            all_missing = np.full(len(next(iter(columns.values()))), None)
            values = [columns.get(name, all_missing) for name in self.names]
        else:
            rows = np.asarray(
                X if columns is None else np.transpose([*columns.values()]), object
            )
            if rows.shape[1:] != (len(self.variables),):
                raise ValueError(
                    f"X has shape {rows.shape}, but DominanceClassifier is expecting "
                    f"{len(self.variables)} features, in one row per solution."
                )
            values = list(rows.T)
        encoded = [
            v.encode_column(c) for v, c in zip(self.variables, values, strict=True)
        ]
        rows = np.column_stack(values)
        if all(isinstance(variable, _NumericVariable) for variable in self.variables):
            rows = rows.astype(np.float64)
        return rows, np.column_stack(encoded).astype(np.float64)
