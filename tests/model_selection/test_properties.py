"""Properties of a whole search, with SVMs only and with the default space."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import make_scorer
from sklearn.model_selection import PredefinedSplit

from skdominance import SAMOMSSearchCV
from skdominance.model_selection import SVMSpace

both_spaces = pytest.mark.parametrize(
    "space", [SVMSpace(), None], ids=["svm", "default"]
)


def make_search(space, **options):
    defaults = {"task": "regression", "n_iter": 4, "cv": 2, "random_state": 0}
    return SAMOMSSearchCV(None, space, **defaults | options)


def make_regression_data(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, np.sin(2 * X[:, 0]) + (X[:, 1] > 0) + 0.2 * rng.normal(size=n_rows)


X, y = make_regression_data(150)
X_TEST, Y_TEST = make_regression_data(200, seed=1)


@both_spaces
def test_integer_weights_equal_repeated_rows(space):
    counts = np.arange(150) % 4
    weighted = make_search(space).fit(X, y, sample_weight=counts)
    repeated = make_search(space).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert repeated.best_score_ == pytest.approx(weighted.best_score_)
    assert_allclose(repeated.predict(X_TEST), weighted.predict(X_TEST), atol=1e-6)


@both_spaces
def test_scaling_the_target_scales_the_predictions(space):
    expected = make_search(space).fit(X, y).predict(X_TEST)
    for scale in (2.0**-20, 2.0**20):  # exact in floating point
        actual = make_search(space).fit(X, scale * y).predict(X_TEST) / scale
        assert_allclose(actual, expected, atol=1e-4 * y.std())


@both_spaces
@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_a_row_predicts_the_same_alone_and_in_a_batch(space, method):
    task = "regression" if method == "predict" else "classification"
    search = make_search(space, task=task).fit(X, y if method == "predict" else y > 0.5)
    predict = getattr(search, method)
    rows = np.r_[X[:5], X_TEST[:5]]
    alone = np.concatenate([predict(row[None]) for row in rows])
    assert_allclose(alone, predict(rows), atol=1e-6)


@both_spaces
def test_best_score_is_the_users_metric_of_out_of_fold_predictions(space):
    """The metric equals the squared error for errors below 100, but not on this y."""

    def compute_capped_error(y_true, y_predicted):
        return np.minimum((y_true - y_predicted) ** 2, 100**2).mean()

    scorer = make_scorer(compute_capped_error, greater_is_better=False)
    cv = PredefinedSplit(np.arange(150) % 2)
    target = 1000 + 300 * y
    search = make_search(space, scoring=scorer, cv=cv).fit(X, target)
    scores = [
        scorer(
            search.make_estimator().fit(X[train], target[train]), X[test], target[test]
        )
        for train, test in cv.split()
    ]
    assert search.best_score_ == pytest.approx(np.mean(scores), rel=0.01)


def test_a_lightly_weighted_segment_is_fitted():
    segment = np.arange(150) % 2
    target = 30 * segment + 5 * X[:, 0] + y
    frame = pd.DataFrame(X).add_prefix("x").assign(segment=segment)
    search = make_search(SVMSpace(), n_iter=9)
    search.fit(frame, target, sample_weight=np.where(segment, 1, 500))
    assert abs(search.predict(frame) - target)[segment == 1].mean() < 5


@both_spaces
def test_a_group_column_does_not_harm_new_groups(space):
    rng = np.random.default_rng(0)
    sites = np.arange(900) // 5
    features = rng.normal(size=(900, 2))
    target = features.sum(axis=1) + 2 * rng.normal(size=180)[sites]
    frame = pd.DataFrame(features, columns=["a", "b"]).assign(
        site=[f"s{k}" for k in sites]
    )
    errors = []
    for table in (frame, frame.drop(columns="site")):
        search = make_search(space).fit(table[:400], target[:400], groups=sites[:400])
        errors.append(np.mean((search.predict(table[400:]) - target[400:]) ** 2))
    assert errors[0] < 1.1 * errors[1]
