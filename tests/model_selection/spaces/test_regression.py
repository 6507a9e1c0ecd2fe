"""The default search with task="regression"."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier, is_regressor
from sklearn.datasets import make_friedman1
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_score

from skdominance import SAMOMSSearchCV
from skdominance.model_selection import SVMSpace

X, y = make_friedman1(450, 6, noise=0.5, random_state=0)
TRAIN, TEST = slice(150), slice(150, None)


def make_search(space=None, **options):
    options = {"n_iter": 4, "n_repeats": 2, "random_state": 0} | options
    return SAMOMSSearchCV(None, space, task="regression", **options)


def test_a_raw_frame_beats_a_forest():
    side = np.where(X[:, 5] > 0.5, "north", "south")
    target = pd.Series(y + 4 * (side == "north"))
    frame = pd.DataFrame(X[:, :5]).add_prefix("c").assign(side=side)
    fitted = make_search().fit(frame[TRAIN], target[TRAIN])
    forest = RandomForestRegressor(30, random_state=0).fit(X[TRAIN], target[TRAIN])
    score = fitted.score(frame[TEST], target[TEST])
    assert score > max(0.9, forest.score(X[TEST], target[TEST]))
    assert fitted.best_score_ == pytest.approx(score, abs=0.05)
    assert is_regressor(fitted)
    assert not is_classifier(fitted)
    assert not hasattr(fitted, "classes_")


def test_a_skewed_target_is_fitted_on_a_log_scale():
    prices = (10 * np.exp(y / 5)).round().astype(int)
    fitted = make_search(n_iter=10).fit(X[TRAIN], prices[TRAIN])
    assert fitted.best_params_["log_target"]
    assert fitted.score(X[TEST], prices[TEST]) > 0.8


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e9)])
def test_results_are_invariant_to_target_scale(scale, shift):
    expected = make_search().fit(X[TRAIN], y[TRAIN]).predict(X[TEST])
    actual = make_search().fit(X[TRAIN], shift + scale * y[TRAIN]).predict(X[TEST])
    assert_allclose((actual - shift) / scale, expected, atol=0.01)


@pytest.mark.parametrize("selector", ["signal_to_noise", "relief", "rank_sum"])
def test_feature_scores_treat_target_as_continuous(selector):
    space, target = SVMSpace(selectors=[selector]), (50 * X[:, 2] + y / 5).round()
    fitted = make_search(space, n_iter=2).fit(X[TRAIN], target[TRAIN])
    assert fitted.feature_importances_.argmax() == 2


def test_a_constant_target_is_predicted():
    assert_allclose(make_search().fit(X[TRAIN], np.full(150, 3)).predict(X[TEST]), 3)


@pytest.mark.parametrize(
    "scoring",
    [
        "neg_mean_absolute_error",
        "neg_root_mean_squared_error",
        "neg_mean_poisson_deviance",
        "neg_mean_squared_log_error",
        lambda model, X, y: -np.abs(model.predict(X) - y).mean(),
    ],
)
def test_any_scorer_is_reported_for_the_final_model(scoring):
    counts = np.random.default_rng(0).poisson(np.exp(y / 5 - 2.5))
    cv, scorer = KFold(3), get_scorer(scoring)
    fitted = make_search(scoring=scoring, cv=cv).fit(X[TRAIN], counts[TRAIN])
    model, constant = fitted.make_estimator(), DummyRegressor().fit(X, counts)
    expected = cross_val_score(model, X[TRAIN], counts[TRAIN], cv=cv, scoring=scoring)
    assert fitted.best_score_ == pytest.approx(expected.mean(), rel=1e-3)
    assert fitted.score(X[TEST], counts[TEST]) > scorer(constant, X[TEST], counts[TEST])


def test_sample_weight_downweights_corrupted_rows():
    rows = np.arange(300)
    corrupted, weights = y[rows] + 8 * (rows % 2), np.where(rows % 2, 1e-5, 1)
    fitted = make_search().fit(X[rows], corrupted, sample_weight=weights)
    assert (
        min(fitted.best_score_, fitted.score(X[300:], y[300:])) > 0.7
    )  # unweighted, 0.3


def test_groups_prevent_leakage_between_related_rows():
    rng, groups = np.random.default_rng(0), np.arange(150) // 5
    rows = X[groups] + rng.normal(0, 0.001, (150, 6))
    noise = rng.normal(size=30)[groups]
    assert make_search().fit(rows, noise).best_score_ > 0.9
    assert make_search().fit(rows, noise, groups=groups).best_score_ < 0.2


@pytest.mark.parametrize(
    ("options", "target", "message"),
    [
        ({}, ["a", "b"] * 10, "leave task unset"),
        ({}, [np.nan, *y[:19]], "Drop the rows without one"),
        ({}, pd.to_timedelta(y[:20], "D"), "total_seconds"),
        ({"scoring": "accuracy"}, y[:20], "Choose another score or task"),
        ({"probability": True}, y[:20], "needs classes"),
        ({"space": SVMSpace(losses=["hinge"])}, y[:20], "Add 'least_squares'"),
        ({"cv": LeaveOneOut(), "n_iter": 1}, y[:20], "larger test folds"),
    ],
)
def test_invalid_input_raises(options, target, message):
    with pytest.raises(ValueError, match=message):
        make_search(**options).fit(X[:20], target)
