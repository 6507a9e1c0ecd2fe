import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

from skdominance import SAMOMSSearchCV
from skdominance.model_selection import PaperSpace, SVMSpace

X = np.random.default_rng(0).normal(size=(240, 8))
y = X[:, 2] + X[:, 5] ** 2 > 1


def append_squares(X):
    return np.hstack([X, X**2])


def fit_search(*args, X=X, y=y, n_iter=4, **options):
    return SAMOMSSearchCV(*args, n_iter=n_iter, random_state=0, **options).fit(X, y)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"probability": False},
        {"selection": "parsimonious"},
        {"param_distributions": SVMSpace(scalers=["pca"])},
        {"param_distributions": SVMSpace(scalers=["standard"], selectors=[None])},
        *(
            {"param_distributions": SVMSpace(scalers=[mixer], selectors=["relevance"])}
            for mixer in ("rotation", FunctionTransformer(append_squares))
        ),
        {"param_distributions": SVMSpace(max_features=3)},
        {"param_distributions": PaperSpace(), "n_iter": 30, "n_repeats": 2},
        {"param_distributions": PaperSpace(), "n_iter": 30, "probability": True},
    ],
)
def test_informative_columns_rank_first_and_unselected_are_unused(options):
    search = fit_search(**options)
    importances, names = search.feature_importances_, search.selected_features_
    assert set(importances.argsort()[-2:]) == {2, 5}
    assert importances.min() >= 0
    assert_allclose(importances.sum(), 1)
    is_used = np.isin([f"x{i}" for i in range(8)], names)
    assert is_used.sum() == len(names)
    assert not importances[~is_used].any()
    outputs = getattr(search, "decision_function", None) or search.predict_proba
    for column in range(8):
        changed = X.copy()
        changed[:, column] = X[::-1, column]
        assert (outputs(changed) != outputs(X)).any() == is_used[column]


def test_equally_informative_columns_get_similar_importances():
    rows = np.random.default_rng(0).normal(size=(400, 14))
    search = fit_search(X=rows, y=rows[:, :10].sum(axis=1), task="regression")
    useful, useless = np.split(search.feature_importances_, [10])
    assert useful.max() < 2.5 * useful.min()
    assert useless.max() < useful.min()


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_noise_columns_get_under_five_percent(task):
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(500, 13))
    target = rows[:, 0] + rows[:, 1] * rows[:, 2] + rng.normal(size=500)
    target = target if task == "regression" else target > 0
    importances = fit_search(
        None, SVMSpace(), X=rows, y=target, task=task
    ).feature_importances_
    assert importances[3:].sum() < 0.05
    assert importances[0] > 0.2


def test_importances_match_the_variance_of_each_term():
    rows = np.random.default_rng(0).normal(size=(900, 3))
    search = fit_search(
        None, SVMSpace(), X=rows, y=rows @ [3, 2, 1], task="regression", n_iter=2
    )
    assert_allclose(search.feature_importances_, np.array([9, 4, 1]) / 14, atol=0.05)


def test_importances_follow_the_weights():
    rows = np.random.default_rng(0).normal(size=(500, 3))
    is_heavy = rows[:, 2] > 0
    target = np.where(is_heavy, rows[:, 0], rows[:, 1])
    search = SAMOMSSearchCV(
        None, SVMSpace(), task="regression", n_iter=2, random_state=0
    )
    search.fit(rows, target, sample_weight=np.where(is_heavy, 30, 1))
    assert search.feature_importances_[0] > 5 * search.feature_importances_[1]


def test_importances_with_few_groups():
    search = SAMOMSSearchCV(task="regression", n_iter=1, random_state=0)
    search.fit(X, X[:, 2], groups=np.arange(240) % 3)
    assert search.feature_importances_[2] > 0.9


def test_importances_refer_to_input_frame_columns():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": range(240), "size": X[:, 0], "noise": X[:, 1]})
    table["colour"], table["junk"] = rng.choice(list("abcdefgh"), (2, 240))
    table["shop"] = "north"
    price = table["size"] + 2 * table["colour"].isin(list("abcd")) + X[:, 2] / 3
    search = fit_search(X=table, y=price, task="regression")
    importances = pd.Series(search.feature_importances_, table.columns)
    assert set(importances.nlargest(2).index) == {"size", "colour"}
    assert importances["id"] == importances["shop"] == 0
    assert {"size", "colour"} <= set(search.selected_features_)
    assert set(search.selected_features_) <= {"size", "colour", "noise", "junk"}


def test_sparse_input():
    rng = np.random.default_rng(0)
    rows = 1.0 * (rng.random((300, 400)) < np.r_[[0.2] * 3, [0.02] * 397])
    search = fit_search(X=sparse.csr_array(rows), y=rows[:, :3].any(axis=1))
    assert search.feature_importances_[:3].min() > 0.15
    assert "linear model" not in str(search.summary())


def test_user_estimator_provides_its_own_importances():
    tree = DecisionTreeClassifier(random_state=0)
    search = fit_search(tree, {"max_depth": [3]})
    expected = tree.set_params(max_depth=3).fit(X, y).feature_importances_
    assert_array_equal(search.feature_importances_, expected)
    assert not hasattr(search, "selected_features_")
    search = fit_search(make_pipeline(SelectKBest(), tree), {"selectkbest__k": [1]})
    assert search.selected_features_.tolist() == ["x2"]
    assert not hasattr(search, "feature_importances_")
