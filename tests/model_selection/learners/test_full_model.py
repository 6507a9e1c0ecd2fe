"""Several learners in one search and one ensemble."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import loguniform
from sklearn import config_context
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold
from sklearn.neural_network import MLPClassifier
from sklearn.svm import LinearSVC

from skdominance import SAMOMSSearchCV
from skdominance.model_selection import FullModelSpace, SVMSpace


def make_table(n_rows=450, seed=0):
    """Return a raw frame, and a target with a sharp rule and a smooth term."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    X["color"] = rng.choice(["red", "green", "blue"], n_rows)
    y = 3 * ((X.a > 0) & (X.color == "red")) + np.sin(X.b) + rng.normal(0, 0.2, n_rows)
    X.loc[::17, "c"] = np.nan
    return X, y.to_numpy()


def make_search(*learners, **options):
    space = FullModelSpace(list(learners)) if learners else None
    defaults = {"task": "regression", "random_state": 0, "error_score": "raise"}
    return SAMOMSSearchCV(None, space, **defaults | options)


def get_learner_column(search, name):
    """Map each learner to its entries in one column of `cv_results_`."""
    results = search.cv_results_
    learners = results["param_learner"]
    return {x: np.asarray(results[name])[learners == x] for x in set(learners)}


@pytest.fixture(scope="module")
def default_search():
    return make_search(n_iter=12).fit(*make_table())


def test_default_search_evaluates_every_learner(default_search):
    assert set(default_search.cv_results_["param_learner"]) == {
        "svm",
        "boosting",
        "forest",
    }
    assert default_search.cv_results_["param_derived_features"].any()
    assert np.isfinite(
        default_search.cv_results_["variance"][default_search.best_index_]
    )
    assert default_search.score(*make_table(seed=1)) > 0.9
    assert default_search.best_estimator_.steps[-1][0] == "model"


def test_final_model_survives_pickling_and_cloning(default_search):
    X, y = make_table()
    expected = default_search.predict(X)
    assert_allclose(
        pickle.loads(pickle.dumps(default_search)).predict(X), expected, atol=1e-5
    )
    assert_allclose(
        default_search.make_estimator().fit(X, y).predict(X), expected, atol=1e-4
    )


def test_pandas_output_gives_the_same_model(default_search):
    X, y = make_table()
    with config_context(transform_output="pandas"):
        actual = clone(default_search).fit(X, y).predict(X)
    assert_allclose(actual, default_search.predict(X), atol=1e-3)


def test_checkpoint_restores_the_same_ensemble(
    default_search, tmp_path, assert_same_search
):
    X, y = make_table()
    search = make_search(n_iter=12, storage=tmp_path / "run.log", n_jobs=2).fit(X, y)
    assert_same_search(search, default_search)
    resumed = clone(search).fit(X, y)
    assert_same_search(resumed, default_search)
    assert_allclose(resumed.predict(X), default_search.predict(X), atol=1e-4)


@pytest.mark.parametrize("has_groups", [False, True])
def test_every_row_is_tested_and_some_twice(has_groups, make_context):
    X, y = make_table(900)
    groups = np.arange(900) // 5 if has_groups else np.arange(900)
    context = make_context(make_search(), X, y, groups=groups if has_groups else None)
    splits = context.plan.rungs[-1].splits
    counts = np.bincount(np.concatenate([test for _, test in splits]))
    assert len(splits) == 3
    assert set(counts) == {1, 2}
    assert len(counts) == 900
    for train, test in splits:
        assert not set(groups[train]) & set(groups[test])


@pytest.mark.parametrize("learner", ["boosting", "forest"])
def test_fold_scores_are_those_of_the_returned_pipeline(learner):
    X, y = make_table()
    cv = KFold(2, shuffle=True, random_state=0)
    search = make_search(learner, n_iter=1, cv=cv, refit=False).fit(X, y)
    for index, (train, test) in enumerate(cv.split(X)):
        model = search.make_estimator(0).fit(X.iloc[train], y[train])
        expected = r2_score(y[test], model.predict(X.iloc[test]))
        assert search.cv_results_[f"split{index}_test_score"][0] == pytest.approx(
            expected
        )


def test_trees_enter_at_the_last_rung():
    search = make_search(n_iter=12, refit=False).fit(*make_table(1500))
    sizes = get_learner_column(search, "n_resources")
    assert set(sizes["svm"]) == {900, 1500}
    assert set(sizes["boosting"]) == set(sizes["forest"]) == {1500}


def test_useless_learner_costs_one_fold():
    search = make_search(SVMSpace(), DummyRegressor(), n_iter=8).fit(*make_table())
    assert get_learner_column(search, "status")["DummyRegressor"].tolist() == ["pruned"]
    assert np.isnan(get_learner_column(search, "split1_test_score")["DummyRegressor"])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_estimators_of_the_user_are_learners():
    lightgbm = pytest.importorskip("lightgbm")
    X, y = make_table(300)
    labels = np.where(y > 0.5, "high", "low")
    trees = lightgbm.LGBMClassifier(n_estimators=20, verbose=-1)
    network = MLPClassifier((16,), solver="lbfgs", max_iter=40, alpha=0.5)
    learners = trees, (network, {"alpha": loguniform(0.01, 10)}), LinearSVC()
    search = make_search(*learners, task="classification", n_iter=6, racing=False)
    scores = get_learner_column(search.fit(X, labels), "mean_test_score")
    assert set(scores) == {"LGBMClassifier", "MLPClassifier", "LinearSVC"}
    assert min(map(max, scores.values())) > 0.75
    alphas = search.cv_results_["param_MLPClassifier__alpha"].compressed()
    assert alphas[0] == 0.5  # the estimator's own value comes first
    assert_allclose(search.predict_proba(X).sum(axis=1), 1)
    assert_array_equal(clone(search).fit(X, labels).predict(X), search.predict(X))


@pytest.mark.parametrize("learner", ["boosting", "forest", Ridge()])
def test_learners_take_wide_sparse_input(learner):
    rng = np.random.default_rng(0)
    signal = (rng.random((300, 1)) < 0.4) * 1.0
    X = sparse.hstack(
        [sparse.random_array((300, 400), density=0.01, rng=0), signal], "csr"
    )
    search = make_search(learner, n_iter=1).fit(X, 2 * signal[:, 0])
    assert search.best_score_ > 0.8
    assert search.score(X, 2 * signal[:, 0]) > 0.8


@pytest.mark.parametrize("learner", ["boosting", "forest"])
def test_trees_use_sample_weights(learner):
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(600, 1)).astype(float)
    is_heavy = rng.random(600) < 0.5
    y = X[:, 0] + 10 * is_heavy + rng.normal(0, 0.01, 600)
    search = make_search(learner, n_iter=1).fit(X, y, sample_weight=1 + 8 * is_heavy)
    assert_allclose(search.predict([[0.0], [2.0]]), [9, 11], atol=0.5)


def test_trees_classify_with_a_class_of_one_row():
    X, y = make_table(150)
    labels = np.digitize(y, [0.0, 2.0])
    labels[0] = 3
    search = make_search(
        "boosting", "forest", task="classification", n_iter=4, cv=2, n_repeats=1
    )
    with pytest.warns(UserWarning, match="fewer rows"):
        search.fit(X, labels)
    assert search.predict_proba(X).shape == (150, 4)
    assert search.score(X, labels) > 0.8


def test_uncalibrated_default_is_an_svm(data):
    search = SAMOMSSearchCV(n_iter=2, probability=False, random_state=0).fit(*data)
    assert search.best_estimator_.steps[-1][0] == "svm"


@pytest.mark.parametrize(
    ("learners", "message"),
    [
        ([], "non-empty list"),
        ("boosting", "non-empty list"),
        (["trees"], "learners holds 'trees'"),
        ([Ridge], "estimator instance"),
        ([LogisticRegression()], "needs a regressor"),
        ([(Ridge(), {"alphas": [1, 2]})], "Invalid parameter 'alphas'"),
    ],
)
def test_invalid_learners_raise(learners, message):
    search = SAMOMSSearchCV(None, FullModelSpace(learners), task="regression")
    with pytest.raises(ValueError, match=message):
        search.fit(*make_table(60))
