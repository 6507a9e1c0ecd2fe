"""The package's definition of a missing value, and its text normalization."""

import unicodedata
from numbers import Number
from typing import Any

import numpy as np


def is_null(value: object) -> bool:
    """Return whether `value` is None, NaN, NaT or pandas.NA. A string never is."""
    if isinstance(value, Number | np.datetime64):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def is_missing(value: object) -> bool:
    """Return whether `value` is null, or a string that is empty or all whitespace."""
    return not value.strip() if isinstance(value, str) else is_null(value)


def decode_dictionary(values: Any) -> Any:
    """Decode an Arrow dictionary array; return any other object unchanged.

    Its conversion to numpy would replace each null with the last level.
    """
    arrow_type: Any = getattr(values, "type", None)
    if hasattr(arrow_type, "index_type"):
        return values.cast(arrow_type.value_type)
    return values


def has_nulls(values: np.ndarray) -> bool:
    """Return whether a 1-D array of hashable values has a null element.

    In a string array, "nan" counts as null, because numpy converts NaN to it.
    """
    if values.dtype.kind in "fmM":
        return bool(np.isnan(values).any())
    if values.dtype.kind == "U":
        return "nan" in values
    return values.dtype == object and any(map(is_null, set(values.tolist())))


def normalize_text(value: object) -> str:
    """Return ``str(value)`` in Unicode form NFKC, stripped and case-folded."""
    return unicodedata.normalize("NFKC", str(value)).strip().casefold()
