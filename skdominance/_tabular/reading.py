"""Parse a raw table: infer a schema in `fit`, and apply that schema in `transform`."""

import warnings
from collections.abc import Collection, Sequence

import numpy as np
from scipy import sparse

from skdominance._tabular.column_types import (
    MAX_ONE_HOT_LEVELS,
    infer_column_type,
    infer_level_order,
    is_free_text,
    is_identifier,
    is_identifier_name,
)
from skdominance._tabular.containers import Container, check_size
from skdominance._tabular.labels import check_label_variants
from skdominance._tabular.leaks import is_serial
from skdominance._tabular.parsing import (
    extract_numbers,
    factorize_column,
    infer_time_zone,
    make_time_zone_error,
    parse_date_column,
    parse_numeric_column,
)
from skdominance._tabular.schema import Schema
from skdominance._tabular.table import Table, compute_row_ids
from skdominance._tabular.tokenization import TokenCounts

# Values of the public attribute `columns_[i].reason`.
_IDENTIFIER_REASON = "left out: an identifier, as nearly every row has its own value"
_CONSTANT_REASON = "left out: it never varies"
_ALL_MISSING_REASON = "left out: every value is missing"
_NESTED_REASON = "left out: its values are lists or dicts"

# Equal rows count as duplicated records if the numeric and date columns alone
# distinguish this fraction of the distinct rows.
_MIN_DISTINGUISHED_FRACTION = 0.9
_MAX_EXAMPLES = 5  # per error message
_TOTAL_TOLERANCE = 1e-3  # relative error of a total of rounded numbers


def read_table(X: object, use: Sequence[int] | np.ndarray | None = None) -> Table:
    """Infer the type of each column of `X`, and parse its values.

    If `use` is given, only the columns at those indices are read.
    """
    if isinstance(X, Table):
        return X
    container = Container(X)
    schema = Schema(container.shape[1], container.labels).restrict_to(use)
    _check_delimiter(schema)
    levels: dict[int, list[str]] = {}
    if container.is_numeric.all():
        values = container.get_numeric_matrix()
    else:
        values, levels = _infer_and_parse_columns(container, schema)
    _check_no_infinity(values, schema)
    if sparse.issparse(values):
        return Table(schema, values)

    _mark_flags_and_constants(values, schema)
    _check_no_total_row(values, schema)
    id_columns = [
        index
        for index in (schema.find_columns("number").tolist() if schema.labels else [])
        if is_identifier_name(schema.get_name(index), values[:, index])
    ]
    record_ids = None
    if id_columns or any(len(names) > MAX_ONE_HOT_LEVELS for names in levels.values()):
        record_ids = _find_duplicated_records(values, schema, id_columns)
    unique_rows = (
        slice(None)
        if record_ids is None
        else np.unique(record_ids, return_index=True)[1]
    )
    for index in id_columns:
        numbers, counts = np.unique(values[unique_rows, index], return_counts=True)
        if (np.nan_to_num(numbers) % 1 == 0).all() and is_identifier(counts):
            schema.set_type(index, "unused", _IDENTIFIER_REASON)
            schema.identifiers[index] = False
    for index in list(levels):
        counts = np.bincount(values[unique_rows, index].astype(np.intp))
        _classify_string_column(index, levels[index], counts, schema)
        if schema.get_type(index) == "unused":
            numbers = extract_numbers(levels.pop(index))
            values[:, index] = numbers[values[:, index].astype(np.intp)]
    for index in schema.identifiers:
        if is_serial(values[unique_rows, index]):
            schema.counters.add(index)

    _check_has_used_columns(schema, len(values))
    check_label_variants(
        {
            f"column {schema.get_name(index)!r}": levels[index]
            for index in schema.find_columns("category").tolist()
        }
    )
    return Table(schema, values, levels, _count_text_tokens(schema, levels), record_ids)


def read_with_schema(container: Container, schema: Schema) -> Table:
    """Parse the used columns as the types in `schema`, or raise ValueError."""
    levels: dict[int, list[str]] = {}
    numeric = np.flatnonzero(container.is_numeric)
    parsed = np.intersect1d(numeric, schema.find_columns("number", "flag"), True)
    unparsed = np.setdiff1d(schema.used, parsed, assume_unique=True)
    if container.is_numeric.all() and not len(unparsed):
        values = container.get_numeric_matrix()
    else:
        values = _read_numeric_columns(container)
        for index in unparsed.tolist():
            column = container.get_column(index)
            if schema.get_type(index) in ("category", "text"):
                levels[index], values[:, index] = factorize_column(column)
            elif schema.get_type(index) == "date":
                values[:, index], is_aware = parse_date_column(column)
                zone = schema.time_zones.get(index)
                is_mismatch = index in schema.time_zones and is_aware is (zone is None)
                if is_mismatch and not np.isnan(values[:, index]).all():
                    raise make_time_zone_error(column)
            elif schema.identifiers.get(index):
                texts, codes = factorize_column(column)
                values[:, index] = extract_numbers(texts)[codes]
            else:
                values[:, index] = parse_numeric_column(column)
    _check_no_infinity(values, schema)
    return Table(schema, values, levels, _count_text_tokens(schema, levels))


def _read_numeric_columns(container: Container) -> np.ndarray:
    """Return a new dense matrix, with 0 in the columns of a non-numeric dtype."""
    check_size(container, as_dense=True)
    matrix = container.get_numeric_matrix()
    values = np.zeros(container.shape, order="F")
    values[:, container.is_numeric] = (
        matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
    )
    return values


def _infer_and_parse_columns(
    container: Container, schema: Schema
) -> tuple[np.ndarray, dict[int, list[str]]]:
    """Set each used column's type in `schema`; return `Table.values` and `levels`."""
    values = _read_numeric_columns(container)
    levels = {}
    for index in schema.used[~container.is_numeric[schema.used]].tolist():
        column = container.get_column(index)
        if column.values.dtype == object and _has_nested_values(column.values):
            schema.set_type(index, "unused", _NESTED_REASON)
            warnings.warn(
                f"Column {column.name!r} is ignored, because it contains lists or "
                "dicts. To use it, expand it into one column per element.",
                stacklevel=3,
            )
            continue
        column_type, factorized = infer_column_type(column)
        schema.set_type(index, column_type)
        if factorized is not None:
            levels[index], values[:, index] = factorized
            if order := infer_level_order(column, factorized.levels):
                schema.orders[index] = order
        elif column_type == "date":
            values[:, index], is_aware = parse_date_column(column)
            if is_aware is not None:
                schema.time_zones[index] = infer_time_zone(column) if is_aware else None
        else:
            values[:, index] = parse_numeric_column(column)
    return values, levels


def _has_nested_values(values: np.ndarray) -> bool:
    return any(
        issubclass(value_type, Collection) and not issubclass(value_type, str | bytes)
        for value_type in set(map(type, values))
    )


def _mark_flags_and_constants(values: np.ndarray, schema: Schema) -> None:
    """Mark 0/1 columns as flags, and constant or all-NaN ones as unused."""
    minima = np.fmin.reduce(values)
    maxima = np.fmax.reduce(values)
    indices = schema.find_columns("number")
    indices = indices[(minima[indices] == 0) & (maxima[indices] == 1)]
    if len(indices):
        has_fractions = np.logical_or.reduce((values > 0) & (values < 1))
        schema.set_type(indices[~has_fractions[indices]], "flag")
    indices = schema.find_columns("number", "date")
    schema.set_type(indices[np.isnan(minima[indices])], "unused", _ALL_MISSING_REASON)
    is_constant = (minima == maxima) & ~np.isnan(values).any(axis=0)
    schema.set_type(indices[is_constant[indices]], "unused", _CONSTANT_REASON)


def _check_no_total_row(values: np.ndarray, schema: Schema) -> None:
    """Reject a last row in which most numbers are the sums of their columns."""
    indices = schema.find_columns("number")
    indices = indices[~np.isnan(values[-1, indices])]
    totals = values[-1, indices]
    sums = values[:-1].sum(axis=0, where=~np.isnan(values[:-1]))[indices]
    is_total = np.isclose(totals, sums, rtol=_TOTAL_TOLERANCE, atol=0)
    is_total &= totals > 2 * np.fmax.reduce(values[:-1], initial=0)[indices]
    if len(values) > MAX_ONE_HOT_LEVELS and is_total.sum() >= max(len(indices) / 2, 1):
        index = indices[is_total][0]
        raise ValueError(
            f"Column {schema.get_name(index)!r} holds {values[-1, index]:g} in row "
            f"{len(values) - 1}, the last, which is the total of the rows above. Drop "
            "that row, as with read_csv's skipfooter=1."
        )


def _classify_string_column(
    index: int, levels: list[str], counts: np.ndarray, schema: Schema
) -> None:
    """Mark a factorized column as constant, free text, identifier or categorical."""
    if len(levels) == 1:
        reason = _CONSTANT_REASON if levels[0] else _ALL_MISSING_REASON
        schema.set_type(index, "unused", reason)
    elif is_free_text(levels, counts):
        schema.set_type(index, "text")
    elif is_identifier(counts):
        schema.set_type(index, "unused", _IDENTIFIER_REASON)
        schema.identifiers[index] = True
    else:
        schema.set_type(index, "category", f"used as {len(levels):,} categories")


def _find_duplicated_records(
    values: np.ndarray, schema: Schema, id_columns: list[int]
) -> np.ndarray | None:
    """Return a record id per row if records are duplicated, as by a join; else None.

    Duplicates make an identifier look categorical, and leak a row's target across the
    cross-fitting folds. Rows of a few categorical columns are often equal without being
    duplicates, so the numeric and date columns, excluding `id_columns`, must
    distinguish `_MIN_DISTINGUISHED_FRACTION` of the distinct rows.
    """
    numeric_columns = np.setdiff1d(schema.find_columns("number", "date"), id_columns)
    if len(numeric_columns) < 2:  # a single one may be a function of a category
        return None
    record_ids = compute_row_ids(values, schema.used)
    n_records = record_ids.max() + 1
    if n_records == len(values):
        return None
    n_distinguished = compute_row_ids(values, numeric_columns).max() + 1
    if n_distinguished < _MIN_DISTINGUISHED_FRACTION * n_records:
        return None
    return record_ids


def _count_text_tokens(
    schema: Schema, levels: dict[int, list[str]]
) -> dict[int, TokenCounts]:
    text_columns = schema.find_columns("text").tolist()
    return {index: TokenCounts(levels[index]) for index in text_columns}


def _check_no_infinity(values: np.ndarray | sparse.csr_array, schema: Schema) -> None:
    if isinstance(values, np.ndarray):
        infinite_columns = np.flatnonzero(np.isinf(values).any(axis=0))
    else:
        infinite_columns = values.indices[np.isinf(values.data)]
    for index in infinite_columns.tolist():
        if schema.get_type(index) != "unused":
            row = (abs(values[:, [index]]) > np.finfo(float).max).argmax()
            raise ValueError(
                f"Column {schema.get_name(index)!r} holds inf in row {row}, which is "
                "not finite. Replace it with a large number, or with NaN for a missing "
                "value."
            )


def _check_delimiter(schema: Schema) -> None:
    """Reject a CSV file read with the wrong `sep`, which would count as free text."""
    if schema.get_name(0).startswith("sep="):
        raise ValueError(
            f"X has the column {schema.get_name(0)!r}, which is a spreadsheet's line "
            "above the header. Read the file with skiprows=1 and the matching sep=."
        )
    if len(schema) == 1 and {";", "\t"} & set(name := schema.get_name(0)):
        raise ValueError(
            f"X has the single column {name!r}, whose name contains a CSV delimiter. "
            "Read the file with the matching sep=, or rename the column."
        )


def _check_has_used_columns(schema: Schema, n_rows: int) -> None:
    if not len(schema.used):
        reasons = "; ".join(f"{c.name!r} is {c.reason}" for c in schema[:_MAX_EXAMPLES])
        raise ValueError(
            f"X has no usable column (n_samples={n_rows}): {reasons}. Pass at least "
            "one column that is neither constant nor an identifier."
        )
