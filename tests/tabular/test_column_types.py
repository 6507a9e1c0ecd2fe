import datetime as dt
import re
from decimal import Decimal
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skdominance._tabular.reading import read_table
from skdominance.preprocessing import TableEncoder

NAN = np.nan
DAYS = pd.date_range("2021-03-01", periods=40, freq="11D")
MONTHS = pd.date_range("2005", periods=40, freq="MS")
TAG_SETS = list(combinations(["wifi", "gym", "pool", "bar", "spa", "pets"], 3))


def make_frame(values):
    return pd.DataFrame({"it": values, "other": np.arange(len(values)) / 7})


@pytest.mark.parametrize(
    ("values", "expected_type"),
    [
        (np.random.default_rng(0).random(40), "number"),
        (np.arange(40), "number"),
        (["2019", "2020"] * 9, "number"),
        ([str(10_000 + 37 * k) for k in range(40)], "number"),
        ([Decimal("1.5"), Decimal(2)], "number"),
        (["TRUE", "false", ""], "flag"),
        ([0, 1, 0.5], "number"),
        (DAYS.to_period("M"), "date"),
        (pd.Categorical(DAYS.astype(str)), "date"),
        (["02134", "10001"], "category"),
        (["90210", "10001"] * 2, "category"),
        (["2", "3", "4", "5", "6", "more"], "category"),
        (["1_1", "1_2"], "category"),
        (["inf", "sup", "nan"], "category"),
        (["None", "unknown"], "category"),
        (["36 months", "60 months"], "category"),
        (["1.2.3", "1.10.0", "2.0.1"], "category"),
        (["2009-10", "2010-11", "2012-13"], "category"),
        (pd.Categorical([7, 9]), "category"),
        ([f"T{k}" if k % 9 else None for k in range(400)], "category"),
        ([f"Store number {k % 30}" for k in range(300)], "category"),
        ([f"the {a} is {b}" for a in "abcde" for b in "vwxyz"], "text"),
        ([a + b for a in "天地人山川" for b in "日月火水木"], "text"),
        *(([sep.join(tags) for tags in TAG_SETS], "text") for sep in ",;|/_"),
        ([f"{prefix}{k}" for k, prefix in enumerate(["EU", "US"] * 20)], "text"),
        (["<1", *map(str, range(1, 21)), ">20"] * 2, "category"),
        ([*map(str, range(20)), "never"] * 2, "category"),
        ([*map(str, range(10, 22)), "22-23", "65+"] * 2, "category"),
        (["Jan-05", "Feb-05"], "category"),
        ([f"{hash((k, 1)) % 2**60:x}" for k in range(400)], "unused"),
        ([f"Customer {k}" for k in range(40)], "unused"),
        ([f"{k:06}" for k in range(40)], "unused"),
        (["caf\u00e9", "cafe\u0301 "], "unused"),
        ([3.5, 3.5], "unused"),
        ([None, None], "unused"),
        (pd.Categorical([None, None], ["a"]), "unused"),
        ([1, None], "number"),
    ],
)
def test_column_type_is_inferred(values, expected_type):
    assert read_table(make_frame(values)).columns[0].kind == expected_type


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([" 1", "2.5", "4e0", "?", "", "N/A"], [1, 2.5, 4, NAN, NAN, NAN]),
        ([b"1", b"2"], [1, 2]),
        (pd.to_timedelta([2, None], "s"), [2000, NAN]),
        (pd.Series([dt.timedelta(seconds=2), None], dtype=object), [2000, NAN]),
        ([dt.time(0, 1), "00:02"], [60_000, 120_000]),
        (["1970-01-02", "1970-01-01 00:00:01", "NaT"], [864e5, 1000, NAN]),
        (["1970-01-01T01:00+01:00", "1970-01-01T01:00Z"], [0, 36e5]),
    ],
)
def test_values_are_parsed(values, expected):
    assert_array_equal(TableEncoder().fit_transform(make_frame(values))[:, 0], expected)


@pytest.mark.parametrize(
    ("values", "value", "remedy"),
    [
        (["1,5", "2,5"], "1,5", "decimal="),
        (["$1.50", "$2.00"], "$1.50", "to_numeric"),
        (["10", "20", "30", "40", "1,050"], "1,050", "thousands="),
        (["1.234,50 €", "(12)", "5 %", "1 000"], "1.234,50 €", "decimal="),
        ([*range(30), "error"], "error", "na_values="),
        ([f"{k} kg" for k in range(30)], "0 kg", "to_numeric"),
        ([f"{k}mm" for k in range(30)], "0mm", "to_numeric"),
        ([f"{k} minutes" for k in range(30)], "0 minutes", "to_numeric"),
        ([f"{k}m2" for k in range(30)], "0m2", "to_numeric"),
        (["age", *map(str, [*range(20)] * 5)], "age", "in row 0.*skiprows="),
        ([*map(str, range(30)), "Total"], "Total", "in row 30.*skipfooter="),
        ([*range(30), sum(range(30))], "435", "in row 30.*skipfooter="),
        (MONTHS.strftime("%m/%Y"), "01/2005", "to_datetime"),
        (MONTHS.strftime("%b-%y"), "Jan-05", "to_datetime"),
        (MONTHS.strftime("%B %Y"), "January 2005", "to_datetime"),
        (["03/04/2021", "05/04/2021"], "03/04/2021", "to_datetime"),
        ([*DAYS.astype(str), "2021-02-30"], "2021-02-30", "to_datetime"),
        ([*DAYS.astype(str), "soon"], "soon", "to_datetime"),
        (DAYS.strftime("%d.%m.%Y %H:%M"), "01.03.2021 00:00", "to_datetime"),
        (DAYS.strftime("%d-%b-%y"), "01-Mar-21", "to_datetime"),
        (DAYS.strftime("%A, %B %d, %Y"), "Monday, March 01, 2021", "to_datetime"),
        (DAYS.strftime("%Y/%m/%d"), "2021/03/01", "to_datetime"),
        ([f"{k} days 01:00:00" for k in range(30)], "0 days 01:00:00", "to_timedelta"),
        (["2021-03-01T10:00", "2021-03-01T10:00+02:00"], "2021-03-01T10:00", "zone"),
        ([1, np.inf], "inf", "NaN"),
        (["1", "-inf"], "inf", "NaN"),
    ],
)
def test_fit_rejects_ambiguous_formats(values, value, remedy):
    with pytest.raises(ValueError, match=f"'it' holds '?{re.escape(value)}.*{remedy}"):
        TableEncoder().fit(make_frame(values))


@pytest.mark.parametrize(
    ("fitted", "value"),
    [
        ([1.5, 2.5], "1,5"),
        ([1.5, 2.5], np.inf),
        ([1.5, 2.5], DAYS[0]),
        ([1.5, 2.5], [1]),
        ([True, False], "perhaps"),
        (DAYS, "03/04/2021"),
        (DAYS, 1614556800000),
        (DAYS, "2021-03-01T10:00+02:00"),
        (DAYS.tz_localize("Asia/Tokyo"), DAYS[0]),
    ],
)
def test_transform_rejects_value_of_another_type(fitted, value):
    encoder = TableEncoder().fit(make_frame(fitted))
    with pytest.raises(ValueError, match="Column 'it' holds"):
        encoder.transform(make_frame([value]))


def test_unused_columns_are_neither_encoded_nor_validated():
    table = pd.DataFrame({"same": 1, "price": ["$1", "$2"], "x": [3, 4]})
    encoder = TableEncoder(use=[0, 2]).fit(table)
    assert_array_equal(encoder.transform(table.assign(same=np.inf)), [[3], [4]])
    assert_array_equal(encoder.source_, [2])
    assert "never varies" in encoder.columns_[0].reason
    assert "chosen" in encoder.columns_[1].reason
    with pytest.raises(ValueError, match="use must contain column indices"):
        TableEncoder(use=["x"]).fit(table)


def test_use_does_not_mutate_input_table():
    table = read_table(make_frame(["a", "b"]))
    assert "chosen" in TableEncoder(use=[1]).fit(table).columns_[0].reason
    assert table.columns[0].kind == "category"


def test_table_without_usable_columns_raises():
    with pytest.raises(ValueError, match="'key' is left out: an identifier"):
        read_table(pd.DataFrame({"key": [f"K{k}" for k in range(30)]}))


def test_sparse_infinity_raises():
    with pytest.raises(ValueError, match="'x1' holds inf"):
        read_table(sparse.csr_array([[0, np.inf]]))


def test_wrong_csv_delimiter_raises():
    with pytest.raises(ValueError, match="sep="):
        read_table(pd.DataFrame({"a;b": ["1;dark red", "2;pale red"]}))
    with pytest.raises(ValueError, match="skiprows=1"):
        read_table(pd.DataFrame({"sep=": ["a", "b"], "Unnamed: 1": ["c", "d"]}))


@pytest.mark.parametrize("library", [pd, pl])
def test_nested_column_is_ignored_with_warning(library):
    with pytest.warns(UserWarning, match="'tags' is ignored"):
        table = read_table(library.DataFrame({"tags": [[1], [2]], "x": [1, 2]}))
    assert table.columns[0].kind == "unused"


@pytest.mark.parametrize(
    "name", ["id", "id ", "PassengerId", "customerid", "CUSTID", "Unnamed: 0", "paid"]
)
def test_row_number_is_used_only_if_it_predicts_the_target(name):
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    rows = np.arange(200)
    X = pd.DataFrame({name: rows, "x": x})
    for y in (None, x + noise, rows // 70, np.sort(noise)):
        assert TableEncoder().fit(X, y).source_.tolist() == [1]
    assert TableEncoder().fit(X, x + noise + rows / 30).source_.tolist() == [0, 1]
    assert TableEncoder(use=[1]).fit(read_table(X), x + rows / 30).source_ == [1]


def test_other_integer_columns_are_not_identifiers():
    rows = np.arange(30)
    table = pd.DataFrame({"day": rows, "paid": rows**3, "shop_id": rows % 3})
    assert read_table(table.assign(index=rows / 7)).columns.used.tolist() == [
        0,
        1,
        2,
        3,
    ]


def test_number_in_distinct_strings_is_used_if_it_predicts_the_target():
    rng = np.random.default_rng(0)
    sizes = rng.integers(9000, size=200)
    X = make_frame([f"size {size}" for size in sizes])
    encoder = TableEncoder().fit(X, sizes > 3000)
    assert_array_equal(
        encoder.transform(make_frame(["size 12", None]))[:, 0], [12, NAN]
    )
    assert TableEncoder().fit(X, rng.normal(size=200)).columns_[0].kind == "unused"


def test_identifiers_are_detected_with_duplicated_rows():
    table = pd.DataFrame(np.random.default_rng(0).random((40, 2)), columns=["a", "b"])
    table = table.assign(key=[f"K{k}" for k in range(40)], id=range(40))
    assert read_table(pd.concat([table] * 3)).columns.used.tolist() == [0, 1]
