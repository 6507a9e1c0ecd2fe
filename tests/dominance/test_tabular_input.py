"""DominanceClassifier on tables with categorical, conditional and missing values."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score

from skdominance.datasets import get_problem, make_zdt_population
from skdominance.dominance import DominanceClassifier, compare_classifiers, make_pairs
from skdominance.optimize import minimize

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": RNG.random(90),
        "n": RNG.integers(5, size=90),
        "kind": RNG.choice([*"abc"], 90),
    }
)
EXTRA = TABLE["n"] / 5 + TABLE["kind"].map({"a": 0.0, "b": 1.0, "c": 0.3})
VALUES = pd.DataFrame({"yield": TABLE["x"] - EXTRA, "cost": TABLE["x"] ** 2 + EXTRA})
DIRECTIONS = {"yield": "maximize", "cost": "minimize"}
TRAIN = TABLE[:50]
TEST = TABLE[50:]
CONVERTERS = {
    "pandas": lambda table: table,
    "category": lambda table: table.astype({"kind": "category"}),
    "nullable": lambda table: table.convert_dtypes(),
    "polars": lambda table: pl.DataFrame(table.to_dict("list")),
    "dicts": lambda table: table.to_dict("records"),
    "columns": lambda table: table.to_dict("list"),
    "objects": lambda table: table.to_numpy(),
    "lists": lambda table: table.to_numpy().tolist(),
}


@pytest.fixture(scope="module")
def fitted():
    return DominanceClassifier(directions=DIRECTIONS).fit(TRAIN, VALUES[:50])


@pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)
def test_predictions_are_independent_of_the_table_container(fitted, convert):
    other = DominanceClassifier(directions=DIRECTIONS).fit(convert(TRAIN), VALUES[:50])
    expected = fitted.compare_proba(TEST, TEST[::-1])
    assert_allclose(other.compare_proba(TEST, convert(TEST[::-1])), expected, atol=1e-6)
    assert_array_equal(fitted.rank(convert(TEST)), fitted.rank(TEST))
    assert_array_equal(other.transform(convert(TEST))[:, :3], TEST)
    assert_array_equal(other.front_, TRAIN.iloc[other.front_indices_])


def test_objectives_are_matched_by_name(fitted):
    score = fitted.score(TEST, VALUES[50:])
    values = VALUES[50:][["cost", "yield"]]
    assert score > 0.97
    assert fitted.objective_names_ == ["yield", "cost"]
    for y in (values, values.to_dict("records"), values.to_dict("list")):
        assert fitted.score(TEST, y) == score
    combined_table = pd.concat([TRAIN, VALUES[:50][["cost", "yield"]]], axis=1)
    assert (
        DominanceClassifier(directions=DIRECTIONS)
        .fit(TRAIN, combined_table)
        .score(TEST, values)
        == score
    )
    by_position = DominanceClassifier(directions=["maximize", "minimize"])
    assert by_position.fit(TRAIN, VALUES[:50]).score(TEST, values) == score
    assert cross_val_score(by_position, TABLE, VALUES, cv=2).min() > 0.95


def test_make_pairs_and_compare_classifiers_match_objectives_by_name():
    X = TABLE[["x"]].assign(extra=EXTRA)
    swapped = VALUES[["cost", "yield"]]
    expected = make_pairs(X, VALUES.to_numpy() * [-1, 1])[1]
    assert_array_equal(make_pairs(X, swapped, directions=DIRECTIONS)[1], expected)
    models = {"default": DominanceClassifier()}
    assert (
        compare_classifiers(models, X, swapped, directions=DIRECTIONS, n_splits=2)[
            "error"
        ]
        < 0.02
    )


def test_conditional_variables_and_failed_evaluations():
    def evaluate_point(p):
        cost = p.get("depth", 0.5)
        return [np.nan] * 2 if p["x"] > 0.8 else [p["x"] + cost, 1 - p["x"] + cost]

    points = [
        {"x": x, "kind": "tree", "depth": depth} if i % 2 else {"x": x, "kind": None}
        for i, (x, depth) in enumerate(np.random.default_rng(1).random((120, 2)))
    ]
    F = [evaluate_point(point) for point in points]
    clf = DominanceClassifier().fit(points[:80], F[:80])
    assert clf.score(points[80:], F[80:]) > 0.85
    assert clf.compare({"x": 0.3, "kind": None}, {"x": 0.95, "kind": None}) == 1

    space = {"x": (0.0, 0.8), "kind": ["a", "b"]}
    result = minimize(evaluate_point, space, n_evals=12, random_state=0)
    assert_array_equal(
        clf.fit(result.X, result.F).front_indices_, sorted(result.pareto_indices)
    )


@pytest.mark.parametrize(
    ("estimator", "min_score"),
    [(None, 0.9), (LinearRegression(), 0.75), (RandomForestClassifier(10), 0.7)],
)
def test_failed_rows_are_dominated_and_incomplete_rows_are_not_on_the_front(
    estimator, min_score
):
    X, F = make_zdt_population(n_var=3, generation=1, random_state=0)
    F[X[:, 2] < 0.25] = np.nan
    F[::9, 0] = np.inf
    clf = DominanceClassifier(estimator, random_state=0).fit(X[:70], F[:70])
    assert np.isfinite(F[clf.front_indices_]).all()
    assert clf.score(X[70:], F[70:]) > min_score


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda clf: clf.predict(TEST[["x", "n"]]), "lacks the variable 'kind'"),
        (lambda clf: clf.predict(TEST.assign(kind="A ")), "'A ' in row 0, but fit saw"),
        (lambda clf: clf.predict(TEST.assign(x="low")), "'x' holds numbers.*'low'"),
        (lambda clf: clf.predict(TEST.assign(n=None)), "'n' holds numbers.*row 0"),
        (lambda clf: clf.predict([[1, 2]]), "expecting 3 features"),
        (lambda clf: clf.score(TEST, VALUES[50:][["cost"]]), r"lack \['yield'\]"),
        (
            lambda _: DominanceClassifier().fit(
                TABLE.assign(x=["n/a", *TABLE["x"][1:]]), VALUES
            ),
            "'x' holds 'n/a'",
        ),
        (
            lambda _: DominanceClassifier(directions=DIRECTIONS, n_constraints=1).fit(
                TABLE, VALUES.assign(g=0, status=1)
            ),
            r"columns \['g', 'status'\]",
        ),
    ],
)
def test_invalid_tables_raise(fitted, call, message):
    with pytest.raises(ValueError, match=message):
        call(fitted)


@pytest.mark.parametrize("convert", ["pandas", "category", "dicts", "lists"])
def test_near_identical_categories_are_reported(convert):
    def fit_with_categories(first, second):
        table = TRAIN.assign(kind=[first, second] * 25)
        DominanceClassifier(LinearRegression()).fit(
            CONVERTERS[convert](table), VALUES[:50]
        )

    for variants in [("iron", "iron "), ("f\u00e9r", "fe\u0301r")]:
        with pytest.raises(ValueError, match="outer spaces or Unicode form: variable"):
            fit_with_categories(*variants)
    for variant in ["Iron", "Iron "]:
        with pytest.warns(UserWarning, match="only in case.*'iron' and 'Iron"):
            fit_with_categories("iron", variant)


@pytest.mark.parametrize("size", [1, 4])
def test_score_is_robust_to_outliers(size):
    rng = np.random.default_rng(5)
    X = rng.random((160, 5))
    F = get_problem("zdt2", 5)(X)
    corrupted = F[:80].copy()
    corrupted[:6] += size * F.std(axis=0) * rng.choice([-1, 1], (6, 2))
    assert DominanceClassifier().fit(X[:80], corrupted).score(X[80:], F[80:]) > 0.97


def test_balance_raises_recall_without_changing_probabilities():
    rng = np.random.default_rng(0)
    X = rng.random((200, 2))
    F = X @ [[1, -1], [0.03, 0.03]] + 0.02 * rng.normal(size=(200, 2))
    unweighted, balanced = (
        DominanceClassifier(balance=b).fit(X[:100], F[:100]) for b in (0, 1)
    )
    assert balanced.score(X[100:], F[100:]) > unweighted.score(X[100:], F[100:]) + 0.2
    proba = unweighted.compare_proba(X[:100], X[100:])
    assert_array_equal(balanced.compare_proba(X[:100], X[100:]), proba)
    assert_array_equal(unweighted.compare(X[:100], X[100:]), proba.argmax(axis=1) - 1)
