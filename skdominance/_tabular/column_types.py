"""Infer a column's type from its values."""

import re
from collections import Counter

import numpy as np

from skdominance._tabular.containers import RawColumn
from skdominance._tabular.leaks import is_serial
from skdominance._tabular.parsing import (
    DATE_REMEDY,
    NUMBER_REMEDY,
    FactorizedColumn,
    extract_numbers,
    factorize_column,
    has_numeric_type,
    is_missing_marker,
    make_parse_error,
    parse_date,
    parse_number,
)
from skdominance._tabular.schema import ColumnType
from skdominance._tabular.tokenization import tokenize_text

#: Up to this many levels, one-hot encoding is cheap and lossless.
MAX_ONE_HOT_LEVELS = 12

# A format is dominant if this fraction of the distinct values has it. The other values
# are then treated as data errors.
_DOMINANT_FRACTION = 0.8
_SAMPLE_SIZE = 1000  # distinct values inspected to infer a type
_SAMPLE_CHARACTERS = 200  # characters of each value inspected to detect free text
_YEARS = range(1800, 2200)  # 4-digit strings in this range are numbers, not codes
# Fraction of rows with a unique value from which a column can be free text. It
# estimates how often a categorical encoding would meet an unseen level.
_MIN_TEXT_SINGLETON_FRACTION = 0.2
_MIN_SENTENCE_WORDS = 6  # mean distinct words per value; longer values are sentences
_MIN_IDENTIFIER_UNIQUENESS = 0.9  # distinct values per row

# Up to this many recurring labels, such as "<1", "1", ..., ">20", are categories even
# if most of them look like numbers.
_MAX_NUMERIC_LABELS = 100
_MAX_UNITS = 5  # distinct suffixes of measurements; more are codes, such as "1234 AB"

# These patterns detect ambiguous formats, to raise an error. They parse nothing.
_SIGNS = r"[-+\u2212(]?\s?(?:[A-Z]{0,2}[$€£¥₹]|USD|EUR|GBP|CHF)?\s?-?"
_DIGITS = r"(?:\d{1,3}(?:[,.\s'\u2019]\d{2,3})*[,.\s'\u2019]\d{3}|\d+)(?:[.,]\d+)?"
_FORMATTED_NUMBER = re.compile(
    rf"{_SIGNS}{_DIGITS}(?:[eE][-+]?\d+)?\s?(?:[%$€£¥)-]|USD|EUR|GBP|CHF)?"
)
_MEASUREMENT = re.compile(r"[<>≤≥~]?\s?-?\d[\d.,]*\s?(\D{0,20}[23]?)")
_DURATION = re.compile(r"(?:-?\d+ days?,? \+?)?\d+:\d\d\S*(?: [AP]M)?|-?P\d*D?T\d\S+")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_FORMATTED_DATE = re.compile(
    rf"""(?:[a-z]{{3,9}},?\s)?(?:
        (?:19|20)\d\d[-/.年]\s?\d\d?[-/.月]\s?\d\d?日?
      | \d\d?[-/.]\s?\d\d?[-/.]\s?(?:19|20)\d\d
      | \d\d?/\d\d?/\d\d | [0-3]\d[-.][0-3]\d[-.]\d\d
      | (?:{_DAY}[-/\s]?{_MONTH}|{_MONTH}\s{_DAY}),?[-/\s]?\d\d(?:\d\d)?
    )(?:,?[\sT]\d\d?:.{{2,25}})?""",
    re.IGNORECASE | re.VERBOSE,
)
_FORMATTED_MONTH = re.compile(
    rf"(?:[01]?\d[-/](?:19|20)\d\d|(?:19|20)\d\d/[01]?\d"
    rf"|{_MONTH}[-/\s']*\d\d(?:\d\d)?|\d\d(?:\d\d)?[-/\s]?{_MONTH})",
    re.IGNORECASE,
)
_IDENTIFIER_NAME = re.compile(
    r"(?i:(?:.*[\W_])?(?:id|rowid)|index|row_?number|unnamed: 0)|.*[a-z]I[dD]"
)
_CATEGORY_REMEDY = " If the values are labels, give the column the dtype 'category'."


def infer_column_type(column: RawColumn) -> tuple[ColumnType, FactorizedColumn | None]:
    """Return "number", "date" or "category", and for "category" the factorization.

    Raises ValueError for numbers or dates in an ambiguous format, such as "1,5".
    """
    if column.values.dtype.kind == "M":
        return "date", None
    if has_numeric_type(column) and not column.is_categorical:
        return "number", None
    factorized = factorize_column(column)
    non_missing = [level for level in factorized.levels if not is_missing_marker(level)]
    if non_missing and all(map(parse_date, non_missing)):
        return "date", None
    if column.is_categorical or (not non_missing and len(factorized.levels) > 1):
        return "category", factorized
    if all(parse_number(level) is not None for level in non_missing):
        is_coded = _is_digit_code_column(non_missing, column)
        return ("category", factorized) if is_coded else ("number", None)
    row_counts = dict(
        zip(factorized.levels, np.bincount(factorized.codes), strict=True)
    )
    _check_unambiguous_format(column, non_missing, row_counts)
    return "category", factorized


def infer_level_order(column: RawColumn, levels: list[str]) -> list[str]:
    """Return the ordered levels of an ordered dtype, or of many numeric bands."""
    if column.order is not None:
        order = np.fromiter(column.order, dtype=object)
        return factorize_column(RawColumn(column.name, order)).levels
    if (
        column.is_categorical
        or not MAX_ONE_HOT_LEVELS < len(levels) <= _MAX_NUMERIC_LABELS
    ):
        return []
    bands = list(filter(_MEASUREMENT.match, levels))
    if len(bands) < _DOMINANT_FRACTION * len(levels) or "".join(levels).isdecimal():
        return []
    return [bands[index] for index in extract_numbers(bands).argsort(kind="stable")]


def is_free_text(levels: list[str], counts: np.ndarray) -> bool:
    """Return whether to encode `levels`, with row counts `counts`, as bags of words.

    Words must recur between levels, and the levels must be either long or often unique.
    """
    if len(levels) <= MAX_ONE_HOT_LEVELS:
        return False
    sample = [level[:_SAMPLE_CHARACTERS] for level in levels[:_SAMPLE_SIZE] if level]
    token_sets = [set(filter(str.isalpha, tokenize_text(value))) for value in sample]
    document_counts = Counter(token for tokens in token_sets for token in tokens)
    n_recurring = sum(n for n in document_counts.values() if 1 < n < len(sample))
    is_long = document_counts.total() >= _MIN_SENTENCE_WORDS * len(sample)
    n_singletons = (counts == 1).sum()
    has_many_singletons = n_singletons >= _MIN_TEXT_SINGLETON_FRACTION * counts.sum()
    return 2 * n_recurring >= len(sample) and bool(is_long or has_many_singletons)


def is_identifier(counts: np.ndarray) -> bool:
    """Return whether levels with these row counts are nearly all unique."""
    n_rows = counts.sum()
    is_distinct = len(counts) >= _MIN_IDENTIFIER_UNIQUENESS * n_rows
    has_common_level = counts.max() > max(3, n_rows // 100)
    return bool(
        len(counts) > MAX_ONE_HOT_LEVELS and is_distinct and not has_common_level
    )


def is_identifier_name(name: str, numbers: np.ndarray) -> bool:
    """Return whether a column of `numbers` is named like a key, such as "order_id".

    A name such as "customerid" or "paid" counts only if the numbers are serial.
    """
    name = name.strip()
    is_ambiguous = name.lower().endswith("id")
    return bool(
        _IDENTIFIER_NAME.fullmatch(name)
        or (is_ambiguous and is_serial(np.unique(numbers)))
    )


def _is_digit_code_column(levels: list[str], column: RawColumn) -> bool:
    """Return whether digit strings are zero-padded, or fixed-width and repeated."""
    if not levels or not all(level.isdecimal() for level in levels):
        return False
    if not any(isinstance(v, str) and v.strip().isdecimal() for v in column.values):
        return False
    if any(len(level) > 1 and level[0] == "0" for level in levels):
        return True
    width, *other_widths = set(map(len, levels))
    is_year_column = width == 4 and all(int(level) in _YEARS for level in levels)
    has_repeats = 2 * len(levels) <= len(column.values)
    return width >= 4 and has_repeats and not other_widths and not is_year_column


def _check_unambiguous_format(
    column: RawColumn, levels: list[str], row_counts: dict[str, int]
) -> None:
    """Raise ValueError if `levels` are dates, times or numbers of unknown format."""
    sample = levels[:_SAMPLE_SIZE]
    has_many_levels = len(levels) > MAX_ONE_HOT_LEVELS

    def is_dominant_format(*patterns: re.Pattern[str]) -> bool:
        n_matches = sum(any(p.fullmatch(level) for p in patterns) for level in sample)
        return n_matches >= _DOMINANT_FRACTION * len(sample)

    if is_dominant_format(_FORMATTED_DATE, *[_FORMATTED_MONTH] * has_many_levels):
        unparsed = next(level for level in levels if not parse_date(level))
        problem = "cannot be read as a date: its format is invalid or ambiguous"
        raise make_parse_error(
            column, unparsed, problem, DATE_REMEDY + _CATEGORY_REMEDY
        )
    non_numeric = [level for level in levels if parse_number(level) is None]
    if has_many_levels and is_dominant_format(_DURATION):
        remedy = "Convert the column with pandas.to_timedelta or pandas.to_datetime."
        problem = "cannot be read as a time: its format is invalid or ambiguous"
        raise make_parse_error(
            column, non_numeric[0], problem, remedy + _CATEGORY_REMEDY
        )
    # Mixed labels are valid categories if they are few, such as 1, 2, 3 and "more", or
    # recur. A word in a single row is more likely a header, a total or a typo.
    is_labeled = not has_many_levels or (
        len(levels) <= min(_MAX_NUMERIC_LABELS, len(column.values) / 2)
        and all(
            _MEASUREMENT.match(level) or row_counts[level] > 1 for level in non_numeric
        )
    )
    units = {match[1] for match in map(_MEASUREMENT.fullmatch, sample) if match}
    is_numeric = len(non_numeric) <= (1 - _DOMINANT_FRACTION) * len(levels) or (
        len(units) <= _MAX_UNITS and is_dominant_format(_FORMATTED_NUMBER, _MEASUREMENT)
    )
    if all(map(_FORMATTED_NUMBER.fullmatch, non_numeric)) or (
        is_numeric and not is_labeled
    ):
        problem = "cannot be read as a number: its format is invalid or ambiguous"
        raise make_parse_error(
            column, non_numeric[0], problem, NUMBER_REMEDY + _CATEGORY_REMEDY
        )
