import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR

from skdominance.feature_selection import CappedEncoder
from skdominance.preprocessing import TableEncoder


def make_frame(values):
    return pd.DataFrame({"it": values})


def compute_holdout_score(X, y, model=None, **options):
    n = len(y) * 3 // 4
    pipeline = make_pipeline(TableEncoder(**options), StandardScaler(), model or SVC())
    return pipeline.fit(X[:n], y[:n]).score(X[n:], y[n:])


def make_texts(n):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n)
    words = [a + b for a in "abcdefghij" for b in "klmnopqrst"]
    class_words = np.array([["awful", "poor", "broken"], ["fine", "great", "lovely"]])
    return [" ".join([*rng.choice(words, 6), rng.choice(class_words[c])]) for c in y], y


def test_few_levels_are_one_hot():
    X = make_frame(np.random.default_rng(0).choice(list("abcd"), 30))
    actual = (
        TableEncoder().set_output(transform="pandas").fit_transform(X, np.arange(30))
    )
    oracle = OneHotEncoder(sparse_output=False).set_output(transform="pandas")
    pd.testing.assert_frame_equal(actual.sort_index(axis=1), oracle.fit_transform(X))


def test_unseen_levels_get_neutral_encoding():
    new = make_frame(["z", None])
    assert_array_equal(TableEncoder().fit(make_frame(list("ab"))).transform(new), 0.5)
    assert_array_equal(TableEncoder().fit(make_frame(list("abc"))).transform(new), 0)


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (["red", "blue", "café"], ["Red ", " BLUE", "CAFE\u0301"]),
        (["02134", "00501", "10001"], [2134, 501.0, 10001]),
        (pd.Categorical([0.1, 0.2, 7]), np.float32([0.1, 0.2, 7]).astype(float)),
        (["None", "some", "all"], [None, "some", "all"]),
        (["dark blue", "red"], ["dark\N{NO-BREAK SPACE} blue", "red"]),
        (["no", "yes"], [False, True]),
    ],
)
def test_levels_match_after_normalization(fitted, given):
    encoder = TableEncoder()
    expected = encoder.fit_transform(make_frame(fitted))
    assert_array_equal(encoder.transform(make_frame(given)), expected)


def test_case_variants_stay_distinct_and_warn_once():
    X = pd.DataFrame({"gene": ["AA", "Aa", "aa", "aa "], "b": ["x", "X", "y", "y"]})
    with pytest.warns(UserWarning, match="'AA' and 'Aa' and 'aa'.*'b'") as caught:
        encoded = TableEncoder().fit_transform(X)
    assert len(caught) == 1
    assert_array_equal(encoded[:, :3], np.eye(3)[[0, 1, 2, 2]])


@pytest.mark.parametrize("n_classes", [2, 5, 40])
@pytest.mark.parametrize("template", ["level {}", "{:05}", "9{:04}"])
def test_high_cardinality_column_predicts_label(template, n_classes):
    rng = np.random.default_rng(0)
    levels = rng.integers(200, size=2400)
    X = make_frame(map(template.format, levels))
    y = rng.integers(n_classes, size=200)[levels]
    assert compute_holdout_score(X, y) > 0.99
    assert TableEncoder().fit_transform(X, y).shape[1] <= 8


def test_integer_target_can_be_continuous():
    levels = np.random.default_rng(0).integers(60, size=600)
    X = make_frame([f"L{k}" for k in levels])
    encoded = TableEncoder(target_type="continuous").fit(X, levels).transform(X)
    assert_allclose(encoded.ravel(), levels - levels.mean(), atol=1e-6)
    assert compute_holdout_score(X, levels, SVR(C=100), target_type="continuous") > 0.99


def test_uninformative_level_effects_are_shrunk():
    rng = np.random.default_rng(0)
    X = make_frame([f"L{k}" for k in rng.integers(300, size=1500)])
    y = rng.normal(size=1500)
    raw_means = pd.Series(y).groupby(X["it"]).transform("mean")
    assert TableEncoder().fit(X, y).transform(X).std() < raw_means.std() / 4


@pytest.mark.parametrize("n_copies", [1, 3])
def test_no_row_is_encoded_from_its_own_target(n_copies):
    notes, y = make_texts(90)
    X = pd.DataFrame(np.random.default_rng(0).random((90, 2)), columns=["a", "b"])
    X = X.assign(note=notes, shop=[f"s{k % 20}" for k in range(90)])
    X = pd.concat([X] * n_copies)
    flipped = np.r_[1 - y[0], y[1:]]
    before, after = (
        TableEncoder().fit_transform(X, np.tile(t, n_copies)) for t in (y, flipped)
    )
    assert_array_equal(before[0], after[0])
    assert (before != after).any(axis=0).sum() == 2


@pytest.mark.parametrize("y", [None, np.arange(90) % 7])
def test_max_categories_caps_the_width(y):
    X = make_frame([f"v{k % 30}" for k in range(90)])
    assert TableEncoder(max_categories=5).fit_transform(X, y).shape == (90, 5)


def test_free_text_predicts_label():
    notes, y = make_texts(300)
    assert compute_holdout_score(make_frame(notes), y) > 0.97
    assert TableEncoder().fit_transform(make_frame(notes)).shape == (300, 31)


def test_missing_indicator_name_is_unique():
    X = pd.DataFrame({"a": [1, None, 3], "a_missing": [4, 5, 6]})
    encoded = TableEncoder().set_output(transform="pandas").fit_transform(X)
    assert encoded["a_missing_"].tolist() == [0, 1, 0]


def test_calendar_parts_match_pandas():
    times = pd.date_range("1960", periods=300, freq="1777h")
    encoded = TableEncoder().fit_transform(make_frame(times))
    phases = np.c_[(times.month - 1) / 12, times.day_of_week / 7, times.hour / 24]
    assert_allclose(encoded[:, 1:7:2], np.sin(2 * np.pi * phases), atol=1e-12)
    assert_allclose(encoded[:, 2:7:2], np.cos(2 * np.pi * phases), atol=1e-12)
    assert_array_equal(encoded[:, 7], times.day - 1)


@pytest.mark.parametrize("unit", ["D", "s", "ns"])
def test_constant_calendar_parts_are_dropped_for_any_unit(unit):
    days = np.arange("2021-03-01", "2021-03-20", dtype="M8[D]")[:, None]
    encoder = TableEncoder().fit(days.astype(f"M8[{unit}]"))
    names = ["x0", "x0_weekday_sin", "x0_weekday_cos", "x0_day"]
    assert encoder.get_feature_names_out().tolist() == names
    for rows in (days.tolist(), list(days.astype(f"M8[{unit}]"))):
        assert_array_equal(encoder.transform(rows), encoder.transform(days))


@pytest.mark.parametrize("zone", ["Europe/London", "Asia/Tokyo", "America/New_York"])
def test_local_weekday_has_one_encoding_in_any_time_zone(zone):
    days = pd.date_range("2021", periods=365, tz=zone)
    encoded = (
        TableEncoder().set_output(transform="pandas").fit_transform(make_frame(days))
    )
    assert encoded.groupby(days.day_of_week)["it_weekday_sin"].nunique().max() == 1


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, lambda X: X.astype(str)]
)
def test_calendar_parts_are_in_the_time_zone_of_fit(convert):
    times = pd.date_range("2021", periods=400, freq="23h", tz="America/Los_Angeles")
    expected = TableEncoder().fit_transform(make_frame(times.tz_localize(None)))
    encoder = TableEncoder().fit(convert(make_frame(times)))
    encoded = encoder.transform(make_frame(times.tz_convert("Asia/Tokyo")))
    assert_array_equal(encoded[:, 1:], expected[:, 1:])


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        pa.Table.from_pandas,
        lambda X: pl.from_pandas(X).cast(pl.Enum(X["it"].cat.categories.tolist())),
    ],
)
def test_ordered_categories_give_their_rank(convert):
    order = ["low", "medium", "high", "extreme"]
    X = make_frame(pd.Categorical(["high", "low", "extreme"], order, ordered=True))
    encoder = TableEncoder().fit(convert(X))
    assert encoder.get_feature_names_out()[-1] == "it_rank"
    encoded = encoder.transform(make_frame([*order, "HIGH", "other"]))
    assert_array_equal(encoded[:, -1], [0, 1, 2, 3, 2, 1.5])


def test_intervals_give_their_rank():
    X = make_frame(pd.cut([15, 1, 200], [0, 5, 100, 1000]))
    assert_array_equal(TableEncoder().fit_transform(X)[:, -1], [1, 0, 2])


def test_numeric_bands_give_their_rank():
    bands = [*map(str, range(5, 22)), "22-23", "65+"]
    encoder = TableEncoder().fit(make_frame(bands[::-1] * 2))
    assert_array_equal(encoder.transform(make_frame(bands))[:, -1], range(19))


@pytest.mark.parametrize(
    ("name", "value"), [("x", np.nan), ("shop", None), ("shop", "new"), ("note", "")]
)
def test_batch_without_a_known_value_warns_once(name, value):
    notes, y = make_texts(90)
    rows = np.arange(90)
    X = pd.DataFrame({"x": rows, "shop": np.resize(["a", "b"], 90), "note": notes})
    X["rare"] = np.where(rows < 9, rows, np.nan)
    encoder = TableEncoder().fit(X, y)
    encoder.transform(X[9:])
    encoder.transform(X[:5].assign(**{name: value}))
    with pytest.warns(UserWarning, match=f"Column '{name}' is missing") as caught:
        encoder.transform(X[9:].assign(**{name: value}))
    assert len(caught) == 1


@pytest.mark.parametrize("scale", [1, 1e-3])
def test_integer_weights_equal_repeated_rows(scale):
    rng = np.random.default_rng(0)
    shops = rng.integers(30, size=300)
    X = make_frame([f"s{shop}" for shop in shops])
    y = shops + 9 * rng.normal(size=300)
    weights = rng.integers(4, size=300)
    weighted = TableEncoder(category_codes=True).fit(X, y, weights * scale)
    repeated = TableEncoder(category_codes=True).fit(
        X.loc[X.index.repeat(weights)], y.repeat(weights)
    )
    assert_allclose(weighted.transform(X), repeated.transform(X), atol=1e-9)


def test_text_model_ignores_targets_of_weight_zero():
    notes, y = make_texts(90)
    weights = np.arange(90) % 3
    before, after = (
        TableEncoder().fit_transform(make_frame(notes), target, weights)
        for target in (y, np.where(weights, y, 1 - y))
    )
    assert_allclose(before, after)


@pytest.mark.parametrize("weights", [[1, 2], [1, -1, 1], [0, 0, 0], [1, np.nan, 1]])
def test_invalid_weights_raise(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        TableEncoder().fit([[1], [2], [3]], sample_weight=weights)


@pytest.mark.parametrize("n_groups", [4, 30])
def test_no_row_is_encoded_from_its_own_group(n_groups):
    notes, y = make_texts(240)
    groups = np.arange(240) % n_groups
    shops = [f"s{k % 17}" for k in range(240)]
    X = pd.DataFrame({"note": notes, "shop": shops, "site": [f"g{k}" for k in groups]})
    encoder = TableEncoder()
    after = encoder.fit_transform(X, np.where(groups, y, 1 - y), groups=groups)
    before = encoder.fit_transform(X, y, groups=groups)
    assert_array_equal(before[groups == 0], after[groups == 0])
    assert (before != after).any()
    assert not before[:, encoder.source_ == 2].any()
    assert not encoder.transform(X)[:, encoder.source_ == 2].any()


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("heavy", [0, 1])
def test_capped_encoder_keeps_the_column_of_the_heavy_rows(convert, heavy):
    X = np.random.default_rng(0).normal(size=(200, 3))
    segments = np.arange(200) % 2
    y = X[np.arange(200), segments]
    weights = np.where(segments == heavy, 20, 1)
    assert CappedEncoder(max_features=1).fit(convert(X), y, weights).source_ == [heavy]


def test_category_codes_are_last_and_ordered_by_frequency():
    X = pd.DataFrame({"a": list("xyyyzz") * 9, "b": list("pq") * 27, "c": range(54)})
    new = pd.DataFrame({"a": list("yzxw"), "b": "q", "c": 0})
    encoder = TableEncoder(category_codes=True).fit(X)
    assert_array_equal(encoder.transform(new)[:, -2:].T, [[0, 1, 2, -1], [1] * 4])
    capped = CappedEncoder(max_features=1, category_codes=True).fit(X, X["a"] == "y")
    assert_array_equal(capped.transform(new)[:, -2:].T, [[0, 1, 2, -1], [0] * 4])
    assert capped.get_feature_names_out()[-2:].tolist() == ["a_code", "b_code"]


@pytest.mark.parametrize(("slope", "expected"), [(0.0, ["x"]), (1.0, ["site", "x"])])
def test_column_that_numbers_the_groups_is_kept_only_with_a_trend(slope, expected):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"site": np.arange(600) % 30, "x": rng.normal(size=600)})
    y = X.x + rng.normal(size=30)[X.site] + slope * X.site
    encoder = TableEncoder().fit(X, y, groups=X.site)
    assert encoder.get_feature_names_out().tolist() == expected
    assert encoder.transform(X.assign(site=X.site + 30)).shape == (600, len(expected))
