"""Tables, labels and sizes as users have them, through the default search."""

import io
import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.model_selection import KFold
from sklearn.svm import LinearSVC

from skdominance import SAMOMSSearchCV
from skdominance.model_selection import SVMSpace
from skdominance.model_selection._validation import read_dataset

pytestmark = pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature na")


def make_search(space=None, **options):
    options = {"n_iter": 3, "n_repeats": 2, "random_state": 0} | options
    return SAMOMSSearchCV(None, space, **options)


def compute_holdout_score(X, y, **options):
    cut = 2 * len(y) // 3
    return make_search(**options).fit(X[:cut], y[:cut]).score(X[cut:], y[cut:])


def make_business_table(seed, n=120):
    rng = np.random.default_rng(seed)
    days, size = rng.integers(700, size=n), rng.normal(size=n).round(3)
    frame = pd.DataFrame(
        {
            "when": pd.Timestamp("2021") + pd.to_timedelta(days, "D"),
            "size": np.where(rng.random(n) < 0.1, np.nan, size),
            "flag": rng.random(n) < 0.5,
            "colour": rng.choice(["red", "blue", "dark, green"], n),
            "key": [f"K-{seed}-{k}" for k in range(n)],
            "same": 3,
            "empty": np.nan,
        },
        index=rng.integers(9, size=n),
    )
    latent_score = days / 200 + size + frame["flag"] + (frame["colour"] == "red")
    return frame, np.where(latent_score > 2.6, "hit", "miss")


CONTAINERS = {
    "pandas": lambda f: f,
    "polars": pl.from_pandas,
    "arrow-backed": lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
    "object": lambda f: f.astype(object),
    "rows": lambda f: f.to_numpy().tolist(),
    "csv": lambda f: pd.read_csv(io.StringIO(f.to_csv(index=False))),
    "json": lambda f: pd.DataFrame(
        json.loads(f.to_json(orient="records", date_format="iso"))
    ),
}


@pytest.fixture(scope="module")
def business_search():
    return make_search().fit(*make_business_table(0))


def test_raw_frame_is_fitted_on_non_constant_columns(business_search):
    new, y = make_business_table(1)
    assert business_search.score(new, y) > 0.8
    assert list(business_search.feature_names_in_) == list(new.columns)
    assert list(business_search.selected_features_) == [
        "when",
        "size",
        "flag",
        "colour",
    ]
    with pytest.warns(UserWarning, match="Column 'colour' is missing"):
        predictions = business_search.predict(new.assign(colour="mauve"))
    assert set(predictions) == {"hit", "miss"}


@pytest.mark.parametrize("form", CONTAINERS)
def test_predictions_are_equal_across_container_types(business_search, form):
    (frame, y), new = make_business_table(0), make_business_table(1, n=20)[0]
    fitted = make_search().fit(CONTAINERS[form](frame), y)
    assert fitted.best_score_ == business_search.best_score_
    for name, to_container in CONTAINERS.items():
        actual = fitted.predict_proba(to_container(new))
        assert_allclose(
            actual, business_search.predict_proba(new), atol=1e-9, err_msg=name
        )


def test_label_and_matrix_dtypes_do_not_change_results(data, assert_same_search):
    X, y = data
    expected = make_search().fit(X, y)
    frame = pd.DataFrame(X, index=np.arange(120)[::-1] * 2).add_prefix("c")
    for rows, labels in [
        (X.tolist(), np.where(y, "yes", "no").tolist()),
        (frame, pd.Series(y == 1, index=frame.index)),
        (frame, pd.Series(y == 1, dtype=object)),
        (frame.astype(object), pd.Series(np.where(y, "b", "a"), dtype="category")),
        (pl.from_pandas(frame), pl.Series(2 * y - 1)),
        (sparse.coo_array(X), y.astype(float)),
        (X, ["nan" if label else "eng" for label in y]),  # two language codes
    ]:
        fitted = make_search().fit(rows, labels)
        assert_same_search(fitted, expected)
        is_correct = fitted.predict(rows) == np.asarray(labels)
        assert_array_equal(is_correct, expected.predict(X) == y)
    assert_array_equal(expected.predict(sparse.csr_array(X)), expected.predict(X))


def test_results_are_invariant_to_class_names(data):
    X, y = data
    one, other = make_search(n_iter=8).fit(X, y), make_search(n_iter=8).fit(X, 1 - y)
    assert_allclose(one.predict_proba(X), other.predict_proba(X)[:, ::-1], atol=2e-3)


DAYS = np.random.default_rng(0).integers(900, size=150)
DATES = np.datetime64("2020-01-01") + DAYS


@pytest.mark.parametrize(
    "X",
    [
        DATES[:, None],
        pd.DataFrame({"day": DATES.astype(str)}),
        pd.DataFrame({"day": pd.Series(DATES).dt.date}),
        pd.DataFrame({"day": pd.Series(DATES).dt.tz_localize("Asia/Tokyo")}),
        [[day] for day in DATES.tolist()],
    ],
    ids=["array", "text", "date", "zoned", "rows"],
)
def test_date_column_is_predictive(X):
    assert compute_holdout_score(X, DAYS > 400) > 0.95


@pytest.mark.parametrize("cell", ["1,5", "$1.50", "1,050"])
def test_non_numeric_value_error_names_the_column(business_search, cell):
    frame, y = make_business_table(0)
    frame["size"] = [cell, *map(str, frame["size"].fillna(0)[1:])]
    for call in (
        lambda: make_search().fit(frame, y),
        lambda: business_search.predict(frame),
    ):
        with pytest.raises(ValueError, match="'size'"):
            call()


def test_categories_match_across_precision_whitespace_and_case():
    levels = np.random.default_rng(0).integers(4, size=(90, 2))
    colours = np.array(["red", "blue", "green", "grey"])[levels[:, 1]]
    frame = pd.DataFrame({"dose": (levels[:, 0] + 1) / 10, "colour": colours})
    y = (levels[:, 0] % 2 == 0) | (colours == "red")
    fitted = make_search(SVMSpace(scalers=["levels"])).fit(frame, y)
    retyped = frame.astype({"dose": "f4"}).assign(
        colour=frame["colour"].str.title() + " "
    )
    assert fitted.score(retyped, y) == 1


def test_case_variants_stay_distinct_with_one_warning():
    genes = np.random.default_rng(0).choice(["AA", "Aa", "aa"], 90)
    frame = pd.DataFrame({"gene": genes})
    with pytest.warns(UserWarning, match="'gene'") as caught:
        fitted = make_search().fit(frame, genes == "Aa")
    assert len(caught) == 1
    assert fitted.score(frame, genes == "Aa") == 1


def test_ambiguous_date_raises():
    frame = pd.DataFrame({"day": pd.Series(DATES).dt.strftime("%d/%m/%Y")})
    with pytest.raises(ValueError, match=r"(?s)'day'.*to_datetime"):
        make_search().fit(frame, DAYS > 400)


def test_high_cardinality_category_is_predictive():
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.arange(1800) % 200)
    frame = pd.DataFrame(
        {"zip": [f"{37 * k:05}" for k in codes], "x": rng.random(1800)}
    )
    assert (
        compute_holdout_score(frame, rng.integers(2, size=200)[codes], n_iter=2) > 0.98
    )


def test_missingness_is_predictive():
    X = np.random.default_rng(0).normal(size=(150, 2))
    y = X[:, 1] > X[::-1, 1]
    X[y, 0] = np.nan
    assert compute_holdout_score(X, y) > 0.97


def test_reordered_integer_column_names_raise(data):
    frame = pd.DataFrame(data[0])
    with pytest.raises(ValueError, match="order"):
        make_search().fit(frame, data[1]).predict(frame[frame.columns[::-1]])


def test_identifier_leakage_warns_once(data):
    order = np.argsort(data[1], kind="stable")
    frame = pd.DataFrame(data[0][order]).add_prefix("c").assign(ticket=np.arange(120))
    with pytest.warns(UserWarning, match="'ticket'") as caught:
        make_search().fit(frame, data[1][order])
    assert len(caught) == 1


@pytest.mark.parametrize("kind", ["continuous", "discrete", "one column"])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_duplicates_from_a_join_are_merged(kind, task):
    X, y = make_classification(150, 4, n_redundant=0, flip_y=0.3, random_state=0)
    X = {"continuous": X, "discrete": np.sign(X), "one column": X[:, [1]] + X[:, [3]]}
    X = X[kind] + np.outer(y, [kind == "one column"])
    plain = make_search(task=task).fit(X, y)
    tripled = make_search(task=task).fit(np.tile(X, (3, 1)), np.tile(y, 3))
    assert set(tripled.cv_results_["n_resources"]) == {150}
    tolerance = 0.06 if kind == "discrete" else 1e-9  # there the folds differ
    assert tripled.best_score_ == pytest.approx(plain.best_score_, abs=tolerance)


@pytest.mark.parametrize(
    ("rows", "n_used"),
    [
        (np.r_[:120, :60], 120),
        (np.arange(120).repeat(10)[1:], 120),
        (np.random.default_rng(0).integers(120, size=300), 300),
        (
            np.arange(120).repeat(np.random.default_rng(0).geometric(0.5, 120))[:200],
            200,
        ),
    ],
    ids=["appended", "join", "uniform sample", "uneven sample"],
)
def test_only_systematic_copies_become_weights(data, rows, n_used, make_context):
    context = make_context(make_search(), data[0][rows], data[1][rows])
    assert len(context.data.used_rows) == n_used


def test_duplicates_with_a_user_splitter_warn(data):
    X, y = data[0].repeat(2, axis=0), data[1].repeat(2)
    with pytest.warns(UserWarning, match="120 of 240 rows are copies"):
        make_search(cv=KFold(2), n_iter=1).fit(X, y)


def test_natural_collisions_are_kept(make_context):
    rng = np.random.default_rng(0)
    X = rng.integers([2, 2, 4], size=(600, 3))
    context = make_context(make_search(), X, rng.random(600) < 0.2 + 0.5 * X[:, 0])
    assert len(context.data.used_rows) == 600


def test_duplicates_in_different_groups_are_kept(data, make_context):
    X, y = np.tile(data[0], (2, 1)), np.tile(data[1], 2)
    context = make_context(make_search(), X, y, groups=np.arange(240) // 20)
    assert len(context.data.used_rows) == 240


def test_a_wide_sparse_matrix_stays_sparse():
    rng, y = np.random.default_rng(0), np.arange(900) % 2
    words = rng.random((900, 20)) < 0.05 + 0.25 * (np.arange(20) % 2 == y[:, None])
    noise = sparse.random_array((900, 50_000), density=2e-4, rng=0)
    X = sparse.hstack([noise, sparse.csr_array(1.0 * words)], format="csr")
    fitted = make_search(n_iter=4)
    tracemalloc.start()
    score = fitted.fit(X[:600], y[:600]).score(X[600:], y[600:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600 * 50_000 * 8 / 5
    assert len(pickle.dumps(fitted.best_estimator_)) < 6e6
    assert score > LinearSVC().fit(X[:600], y[:600]).score(X[600:], y[600:]) - 0.02


def test_four_hundred_classes():
    rng, y = np.random.default_rng(0), np.arange(1600) % 400
    X = 3 * rng.normal(size=(400, 12))[y] + rng.normal(size=(1600, 12))
    fitted = make_search(n_repeats="auto").fit(X[:1200], y[:1200])
    assert fitted.score(X[1200:], y[1200:]) > 0.93
    assert fitted.predict_proba(X[:2]).shape == (2, 400)


PRICES = np.random.default_rng(0).lognormal(6, 1, 3000).round()
NAMES = ["a", "b"] * 60


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: (X, y * 0), "only one class"),
        (lambda X, y: (X + np.inf, y), "not finite"),
        (lambda X, y: (X, y[1:]), "inconsistent numbers of samples"),
        (lambda X, y: (X, None), "requires y"),
        (lambda X, y: (X, np.eye(2)[y]), "one column of labels"),
        (lambda X, y: (X, X[:, :2]), "MultiOutputRegressor"),
        (lambda X, y: (X, X[:, 0]), "task='regression'"),
        (lambda X, y: (X, X[:, 0].astype(object)), "task='regression'"),
        (lambda X, y: (X[:30], PRICES[:30]), "task='regression'"),
        (lambda X, y: (PRICES[:, None], PRICES.astype(int)), "task='regression'"),
        (lambda X, y: (X, [None, *NAMES[1:]]), "missing labels"),
        (lambda X, y: (X, [np.nan, *NAMES[1:]]), "missing labels"),
        (lambda X, y: (X, np.array([np.nan, *NAMES[1:]])), "missing labels"),
        (lambda X, y: (X, pd.Series([None, *NAMES[1:]])), "missing labels"),
        (lambda X, y: (X, pl.Series([None, *NAMES[1:]])), "missing labels"),
        (lambda X, y: (X, pd.array([None, *y[1:]], "Int64")), "missing labels"),
        (lambda X, y: (X, [1, *NAMES[1:]]), "mixes text"),
        (lambda X, y: (np.eye(2_000_001, 1), np.zeros(2_000_001)), "HistGradient"),
        (lambda X, y: (np.eye(3003, 1), np.arange(3003) // 3), "Merge rare classes"),
        (lambda X, y: (np.eye(200_001, 1), np.arange(200_001) % 500), "Merge rare"),
    ],
)
def test_invalid_data_raises(data, change, message):
    with pytest.raises(ValueError, match=message):
        make_search().fit(*change(*data))


def test_f1_of_text_labels_names_pos_label(data):
    with pytest.raises(ValueError, match="f1_score, pos_label='good'"):
        make_search(scoring="f1").fit(data[0], np.where(data[1], "good", "bad"))


def test_oversized_input_raises_before_allocation():
    X, y = sparse.eye_array(3000, 100_000, format="csr"), np.arange(3000) % 2
    with pytest.raises(ValueError, match="above the limit"):
        make_search(SVMSpace(kernels=["rbf"])).fit(X, y)


def test_too_many_coefficients_raise():
    X = sparse.random_array((2000, 300_000), density=3e-4, rng=0)
    with pytest.raises(ValueError, match="Drop rare columns"):
        make_search().fit(X, np.arange(2000) % 1000)


def test_long_tailed_class_codes_are_not_a_regression_target(make_context):
    y = np.r_[np.arange(400) % 40, np.arange(40, 70)]
    with pytest.warns(UserWarning, match="fewer rows than"):
        context = make_context(
            make_search(), np.random.default_rng(0).random((430, 2)), y
        )
    assert len(context.data.classes) == 70


@pytest.mark.parametrize(
    "groups",
    [
        [np.nan, *range(119)],
        [np.nan, *NAMES[1:]],
        [None, *NAMES[1:]],
        pd.Series([None, *NAMES[1:]], dtype="category"),
        np.r_[np.datetime64("NaT", "D"), DATES[:119]],
    ],
)
def test_missing_groups_raise(data, groups):
    with pytest.raises(ValueError, match="groups has missing values"):
        make_search().fit(*data, groups=groups)


def test_labels_that_differ_only_in_spaces_raise(data):
    with pytest.raises(ValueError, match="outer spaces"):
        make_search().fit(data[0], ["churn", "churn ", "stay"] * 40)


def test_nulls_of_an_arrow_dictionary_target_raise(data):
    y = pa.chunked_array([[None, *NAMES[1:]]]).dictionary_encode()
    with pytest.raises(ValueError, match="missing labels"):
        make_search().fit(data[0], y)


@pytest.mark.parametrize(("value", "count"), [(9999, 1), (-999, 1), (9999, 8)])
def test_isolated_targets_warn_with_row_and_value(value, count):
    y = np.random.default_rng(0).uniform(2, 80, 500)
    y[17 : 17 + count] = value
    with pytest.warns(UserWarning, match=f"has {count} extreme .* {value} in row 17"):
        read_dataset(y[:, None], y, is_regression=True)


def test_heavy_tails_do_not_warn():
    rng = np.random.default_rng(0)
    for _ in range(20):
        tails = rng.lognormal(0, 2, 500), rng.pareto(1, 500), rng.standard_t(2, 500)
        for y in (*tails, tails[0] * (rng.random(500) < 0.1), rng.poisson(0.2, 500)):
            assert_array_equal(read_dataset(y[:, None], y, is_regression=True).y, y)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_missing_target_names_its_row(data, task):
    y = np.where(np.arange(120) == 41, np.nan, data[1])
    with pytest.raises(ValueError, match="Row 41 has none"):
        make_search(task=task).fit(data[0], y)


def test_a_lazy_frame_raises(data):
    with pytest.raises(ValueError, match=r"X\.collect\(\)"):
        make_search().fit(pl.DataFrame(data[0]).lazy(), data[1])


def test_a_year_column_in_a_sparse_matrix_is_predictive():
    rng = np.random.default_rng(0)
    years = rng.integers(2000, 2021, 300)
    one_hot = sparse.eye_array(400, format="csr")[rng.integers(400, size=300)]
    X = sparse.hstack([one_hot, sparse.csr_array(years[:, None])], format="csr")
    search = make_search(SVMSpace(), task="regression", n_iter=5)
    assert (
        search.fit(X[:200], years[:200] - 2010).score(X[200:], years[200:] - 2010)
        > 0.95
    )
