"""The encoding is independent of the input container, in `fit` and `transform`."""

import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skdominance._tabular.reading import read_table
from skdominance.preprocessing import TableEncoder

pytestmark = pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature na")

COLUMN_TYPES = {
    "size": "number",
    "count": "number",
    "flag": "flag",
    "when": "date",
    "zoned": "date",
    "day": "date",
    "colour": "category",
    "shop": "category",
    "note": "text",
    "key": "unused",
    "same": "unused",
    "empty": "unused",
}


def make_frame(seed, n=80):
    rng = np.random.default_rng(seed)
    times = pd.Timestamp("2021") + pd.to_timedelta(rng.integers(10**8, size=n), "s")
    words = [
        "good",
        "bad",
        "late",
        "quick",
        "box,",
        "price",
        '"never"',
        "again",
        "très",
    ]
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=n).round(3),
            "count": rng.integers(9, size=n),
            "flag": rng.random(n) < 0.5,
            "when": times,
            "zoned": times.tz_localize("UTC").tz_convert("America/New_York"),
            "day": times.date,
            "colour": rng.choice(["red", "blue", "dark, green"], n),
            "shop": [f"s{k}" for k in rng.integers(20, size=n)],
            "note": [" ".join(rng.choice(words, 6)) for _ in range(n)],
            "key": [f"K-{k}" for k in range(n)],
            "same": "x",
            "empty": np.nan,
        }
    )
    missing_mask = rng.random(frame.shape) < 0.1 * (seed % 2)
    missing_mask[:, -3:] = False
    return frame.mask(missing_mask).set_axis(rng.integers(9, size=n)), rng.integers(
        3, size=n
    )


def write_csv(frame):
    return io.StringIO(frame.to_csv(index=False))


def to_json_records(frame):
    return json.loads(frame.to_json(orient="records", date_format="iso"))


def to_arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


CONVERTERS = {
    "pandas": lambda f: f,
    "nullable": lambda f: f.convert_dtypes(),
    "arrow-backed": lambda f: to_arrow(f).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow": to_arrow,
    "polars": lambda f: pl.from_arrow(to_arrow(f)),
    "object": lambda f: f.astype(object),
    "array": lambda f: f.to_numpy(),
    "rows": lambda f: f.to_numpy().tolist(),
    "csv": lambda f: pd.read_csv(write_csv(f)),
    "csv as text": lambda f: pd.read_csv(
        write_csv(f), dtype=str, keep_default_na=False
    ),
    "polars csv": lambda f: pl.read_csv(write_csv(f)),
    "json": lambda f: pd.DataFrame(to_json_records(f)),
    "json rows": lambda f: [list(record.values()) for record in to_json_records(f)],
}


@pytest.fixture(scope="module", params=[0, 1], ids=["complete", "missing"])
def case(request):
    frame, y = make_frame(request.param)
    new = make_frame(request.param + 3, n=20)[0]
    encoder = TableEncoder()
    expected = encoder.fit_transform(frame, y), encoder.transform(new)
    return (
        frame,
        y,
        {name: convert(new) for name, convert in CONVERTERS.items()},
        expected,
    )


@pytest.mark.parametrize("container", CONVERTERS)
def test_encoding_is_equal_for_all_container_pairs(case, container):
    frame, y, new, expected = case
    encoder = TableEncoder()
    if container.startswith("json"):  # it converts times to UTC, and loses their zone
        frame = frame.assign(zoned=frame["zoned"].dt.tz_convert("UTC"))
        expected = encoder.fit_transform(frame, y), encoder.transform(new["pandas"])
    table = CONVERTERS[container](frame)
    assert_allclose(encoder.fit_transform(table, y), expected[0], rtol=1e-14)
    assert [column.kind for column in encoder.columns_] == list(COLUMN_TYPES.values())
    assert read_table(table).compute_digest() == read_table(frame).compute_digest()
    for name, rows in new.items():
        assert_allclose(encoder.transform(rows), expected[1], rtol=1e-14, err_msg=name)


@pytest.mark.parametrize("container", CONVERTERS)
def test_single_row_encoding_matches_batch(container):
    frame, y = make_frame(1)
    encoder = TableEncoder().fit(frame, y)
    for row in (frame[:1], frame[:1].mask(np.ones((1, 12), bool))):
        expected = encoder.transform(pd.concat([row, frame]))[:1]
        assert_allclose(
            encoder.transform(CONVERTERS[container](row)), expected, rtol=1e-14
        )


def test_parsed_table_subset_matches_raw_frame_subset():
    frame, y = make_frame(1, n=200)
    table = read_table(frame)
    train = np.arange(199, 49, -1)
    test = np.arange(50)
    table_encoder = TableEncoder()
    frame_encoder = TableEncoder()
    assert_allclose(
        table_encoder.fit_transform(table.take_rows(train), y[train]),
        frame_encoder.fit_transform(frame.iloc[train], y[train]),
    )
    assert_allclose(
        table_encoder.transform(table.take_rows(test)),
        frame_encoder.transform(frame.iloc[test]),
    )
    assert_allclose(table_encoder.transform(frame), frame_encoder.transform(frame))
    assert_array_equal(table_encoder.feature_names_in_, frame.columns)
    assert_array_equal(
        table_encoder.get_feature_names_out(), frame_encoder.get_feature_names_out()
    )


def test_float_array_is_not_copied():
    X = np.random.default_rng(0).normal(size=(9, 3))
    assert read_table(X).values is X
    assert TableEncoder().fit_transform(X) is X
    assert_array_equal(read_table(X.astype(str)).values, X)


def test_masked_elements_are_missing():
    X = np.ma.masked_equal([[1], [-9], [3]], -9)
    assert_array_equal(TableEncoder().fit_transform(X)[:, 0], [1, np.nan, 3])


def test_sparse_input_stays_sparse():
    X = sparse.random_array((10**5, 10**6), density=1e-8, rng=0)
    encoder = TableEncoder().fit(X)
    assert (encoder.transform(X) != X).nnz == 0
    assert encoder.columns_[-1].name == "x999999"
    assert TableEncoder(use=[3, 5]).fit_transform(X).shape == (10**5, 2)


def test_output_sparsity_matches_fit_input():
    X = np.array([[0, 7, 1.5], [2, 7, 0]])
    assert sparse.issparse(TableEncoder().fit(sparse.csr_array(X)).transform(X))
    dense = TableEncoder().fit(X).transform(sparse.csr_matrix(X))
    assert_array_equal(dense, X[:, [0, 2]])


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_row_ids_match_pairwise_comparison(convert):
    X = np.random.default_rng(0).choice([0, -0.0, 1, -1, 2, np.nan, -np.nan], (400, 4))
    filled = np.nan_to_num(X, nan=9)
    ids = read_table(convert(X)).compute_row_ids()
    assert_array_equal(ids[:, None] == ids, (filled[:, None] == filled).all(axis=2))


def test_digest_depends_on_content():
    frame, _ = make_frame(0)
    changed = [
        frame,
        frame[::-1],
        frame.assign(size=frame["size"] + 1e-9),
        frame.replace("red", "pink"),
    ]
    assert len({read_table(table).compute_digest() for table in changed}) == 4


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (np.broadcast_to(0.0, (10**6, 251)), "limit of 250,000,000 elements"),
        ([[0] * 10**5] * 10**5, "limit of 250,000,000 elements"),
        ([{"a": 1}], "list of records"),
        ([[1, 2], [3]], "differ in length"),
        (pd.Series([1, 2]), "2-dimensional"),
        (pd.DataFrame({"a": []}), "0 sample"),
    ],
)
def test_invalid_table_raises(table, message):
    with pytest.raises(ValueError, match=message):
        TableEncoder().fit(table)


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        lambda table: table.to_batches()[0],
        lambda table: table.to_pandas(),
        lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
        pl.from_arrow,
    ],
)
def test_dictionary_nulls_are_missing(convert):
    column = pa.array(["a", None, "b", "a"]).dictionary_encode()
    encoder = TableEncoder()
    encoded = encoder.fit_transform(convert(pa.table({"it": column})))
    assert_array_equal(encoded, np.eye(3)[[0, 1, 2, 0]])
    assert encoder.get_feature_names_out().tolist() == ["it_a", "it_missing", "it_b"]
    with pytest.raises(ValueError, match="feature names should match"):
        encoder.transform(convert(pa.table({"other": column})))


def test_lazy_frame_raises():
    with pytest.raises(ValueError, match=r"\.collect\(\)"):
        TableEncoder().fit(pl.LazyFrame({"a": [1, 2]}))


@pytest.mark.parametrize("convert", [pd.DataFrame, np.asarray])
def test_reordered_integer_labels_raise(convert):
    frame = pd.DataFrame(np.eye(3))
    encoder = TableEncoder().fit(convert(frame))
    assert_array_equal(encoder.transform(frame), np.eye(3))
    with pytest.raises(ValueError, match="column 2 is at index 0"):
        encoder.transform(frame[[2, 0, 1]])
