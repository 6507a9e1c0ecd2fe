"""Parse a column as numbers, dates or strings, and raise ValueError where that fails.

A Python object is first formatted as a string, so that a value and its serialization in
a CSV or JSON file are parsed identically. Each distinct string is parsed once.
"""

import datetime as dt
import math
import re
import reprlib
import unicodedata
import zoneinfo
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

import numpy as np

from skdominance._tabular.containers import RawColumn
from skdominance._tabular.labels import canonicalize_label
from skdominance._tabular.missing import is_null

# Strings that denote a missing value in CSV files, in lower case.
_MISSING_MARKERS = frozenset(
    {
        "",
        "?",
        "-",
        "--",
        ".",
        "na",
        "n/a",
        "#n/a",
        "<na>",
        "nan",
        "nat",
        "null",
        "none",
        "missing",
        "unknown",
    }
)
NUMBER_REMEDY = (
    "Convert the column to numbers, as with pandas.to_numeric or read_csv's decimal=, "
    "thousands= and na_values=."
)
DATE_REMEDY = (
    "Convert the column with pandas.to_datetime, giving its format= (or for numbers "
    "their unit=), or write dates as in 2024-12-31."
)

_BOOLEANS = {"true": 1.0, "false": 0.0}
_NUMERIC_TYPES = {int, float, bool, type(None), np.float64, np.float32, np.int64}
_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d.*)?")
_EMBEDDED_NUMBER = re.compile(r"-?\d{1,18}(?:\.\d+)?")
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_MILLISECOND = dt.timedelta(milliseconds=1)
_ZONE_SAMPLE_SIZE = 1000  # distinct times that an inferred time zone must match
_TRUNCATED = reprlib.Repr()
_TRUNCATED.maxstring = 80  # characters of a value in an error message

_T = TypeVar("_T")


class FactorizedColumn(NamedTuple):
    """A column as ``levels[codes]``, with levels in order of appearance; null is ""."""

    levels: list[str]
    codes: np.ndarray


def factorize_column(column: RawColumn) -> FactorizedColumn:
    """Format a column's values as stripped strings, and encode them as integers."""
    # `tolist` would change the string form of float32, datetime64 and timedelta64.
    is_lossless = column.values.dtype.kind not in "Mmf"
    values = column.values.tolist() if is_lossless else list(column.values)
    try:
        distinct = dict.fromkeys(values)
    except TypeError:  # unhashable: lists or dicts
        values = list(map(_format_value, values))
        distinct = dict.fromkeys(values)
    levels: dict[str, int] = {}
    code_by_value = {
        value: levels.setdefault(_format_value(value), len(levels))
        for value in distinct
    }
    codes = np.fromiter(map(code_by_value.__getitem__, values), np.intp, len(values))
    return FactorizedColumn(list(levels), codes)


def has_numeric_type(column: RawColumn) -> bool:
    """Return whether the dtype, or the type of every element, is numeric or null."""
    values = column.values
    if values.dtype == object:
        return _NUMERIC_TYPES.issuperset(map(type, values))
    return values.dtype.kind in "biufm"


def parse_numeric_column(column: RawColumn) -> np.ndarray:
    """Return float64, with NaN for missing values and durations in milliseconds."""
    if column.values.dtype.kind == "m":
        return column.values / np.timedelta64(1, "ms")
    if has_numeric_type(column):
        return column.values.astype(np.float64)
    numbers, codes = _parse_levels(column, parse_number, "a number", NUMBER_REMEDY)
    return np.array(numbers, dtype=np.float64)[codes]


def parse_date_column(column: RawColumn) -> tuple[np.ndarray, bool | None]:
    """Return milliseconds since 1970, and whether the column is timezone-aware.

    Naive times are read as UTC. The flag is None for a column that is in UTC, which is
    compatible with both naive and aware columns.
    """
    if column.values.dtype.kind == "M":
        times = column.values.astype("M8[ms]") - np.datetime64(0, "ms")
        is_aware = None if str(column.time_zone) == "UTC" else bool(column.time_zone)
        return times / np.timedelta64(1, "ms"), is_aware
    dates, codes = _parse_levels(column, parse_date, "a date", DATE_REMEDY)
    offsets = {date.utcoffset() for date in dates if date} - {dt.timedelta(0)}
    if None in offsets and len(offsets) > 1:
        raise make_time_zone_error(column)
    timestamps = [
        (date.replace(tzinfo=date.tzinfo or dt.UTC) - _EPOCH) // _MILLISECOND
        if date
        else None
        for date in dates
    ]
    is_aware = (None not in offsets) if offsets else None
    return np.array(timestamps, dtype=np.float64)[codes], is_aware


def infer_time_zone(column: RawColumn) -> dt.tzinfo | None:
    """Return the zone of a timezone-aware column, which text gives only as offsets.

    Several offsets are matched to the first IANA zone that has them at those times. If
    there is none, the largest offset is used.
    """
    if column.time_zone:
        return column.time_zone
    levels = factorize_column(column).levels
    sample = levels[:: len(levels) // _ZONE_SAMPLE_SIZE + 1]
    times = list(filter(None, map(parse_date, sample)))
    offsets = {time.utcoffset() or dt.timedelta(0) for time in times}
    for name in sorted(zoneinfo.available_timezones()) if len(offsets) > 1 else []:
        zone = zoneinfo.ZoneInfo(name)
        if all(t.astimezone(zone).utcoffset() == t.utcoffset() for t in times):
            return zone
    return dt.timezone(max(offsets, default=dt.timedelta(0)))


def extract_numbers(texts: list[str]) -> np.ndarray:
    """Return the first number in each string, such as 12 in "lot 12b", or NaN."""
    matches = map(_EMBEDDED_NUMBER.search, texts)
    return np.array([float(match[0]) if match else np.nan for match in matches])


def parse_number(text: str) -> float | None:
    """Parse a number, a boolean, or a time of day in milliseconds; else return None."""
    try:
        if text[2:3] == ":":
            time = dt.datetime.combine(_EPOCH, dt.time.fromisoformat(text), dt.UTC)
            return (time - _EPOCH) / _MILLISECOND
        return None if "_" in text else float(text)  # float("1_2") would be 12
    except ValueError:
        return _BOOLEANS.get(text.lower())


def parse_date(text: str) -> dt.datetime | None:
    """Parse an ISO 8601 date, datetime or year-month; else return None."""
    if match := _ISO_DATE.fullmatch(text):
        with suppress(ValueError):
            return dt.datetime.fromisoformat(text if match[1] else f"{text}-01")
    return None


def is_missing_marker(text: str) -> bool:
    return text.lower() in _MISSING_MARKERS


def normalize_category(text: str) -> object:
    """Return a key for a level that is invariant to case, dtype and file format."""
    if is_missing_marker(text):
        return ""
    if text.isdecimal():
        return int(text) if len(text) < 100 else text  # int() has a digit limit
    number = parse_number(text)
    if number is not None and math.isfinite(number):
        return number if number.is_integer() else f"{number:.6g}"  # float32 precision
    folded = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return parse_date(text) or {"yes": 1, "no": 0}.get(folded, folded)


def make_parse_error(
    column: RawColumn, value: str, problem: str, remedy: str
) -> ValueError:
    """Return the error for an invalid `value`, one of the levels of `column`."""
    levels, codes = factorize_column(column)
    rows = np.flatnonzero(codes == levels.index(value))
    if len(rows) < len(codes) and not any(map(str.isdigit, value)):
        remedy += (
            " If that row is a header below a title, a total or a note, drop it, as "
            "with read_csv's skiprows= or skipfooter=."
        )
    return ValueError(
        f"Column {column.name!r} holds {_TRUNCATED.repr(value)} in row {rows[0]}, "
        f"which {problem}. {remedy}"
    )


def make_time_zone_error(column: RawColumn) -> ValueError:
    """Return the error for a mix of timezone-aware and naive times."""
    return make_parse_error(
        column,
        next(filter(None, factorize_column(column).levels)),
        "cannot be compared with the column's other times, as only some have a time "
        "zone",
        "Make all times timezone-aware or all naive, in both fit and transform, as "
        "with dt.tz_localize.",
    )


def _parse_levels(
    column: RawColumn, parse: Callable[[str], _T], expected: str, remedy: str
) -> tuple[list[_T], np.ndarray]:
    """Return the parsed levels, None for missing markers, and the rows' codes."""
    levels, codes = factorize_column(column)
    parsed = list(map(parse, levels))
    for level, value in zip(levels, parsed, strict=True):
        if value is None and not is_missing_marker(level):
            raise make_parse_error(
                column, level, f"cannot be read as {expected}", remedy
            )
    return parsed, codes


def _format_value(value: object) -> str:
    """Return `value` as a string: "" if null, and milliseconds if a duration."""
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        return canonicalize_label(value)
    if is_null(value):
        return ""
    if isinstance(value, np.timedelta64 | dt.timedelta):
        return repr(float(np.timedelta64(value) / np.timedelta64(1, "ms")))
    return str(value).removesuffix(".0")
