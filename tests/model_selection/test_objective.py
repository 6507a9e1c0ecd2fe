"""Regression predictions follow the scorer, and stay in the target's range."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import make_scorer, mean_pinball_loss, root_mean_squared_error

from skdominance import SAMOMSSearchCV
from skdominance.model_selection import FullModelSpace, SVMSpace

SPACES = pytest.mark.parametrize(
    "space", [SVMSpace(), FullModelSpace(["boosting"])], ids=["svm", "boosting"]
)


def fit_search(space, X, y, **options):
    options = {"task": "regression", "n_iter": 2, "random_state": 0} | options
    return SAMOMSSearchCV(None, space, **options).fit(X, y)


def compute_own_pinball_loss(y_true, y_pred):
    return np.mean(np.maximum(0.9 * (y_true - y_pred), 0.1 * (y_pred - y_true)))


@SPACES
@pytest.mark.parametrize(
    "scorer",
    [
        make_scorer(mean_pinball_loss, alpha=0.9, greater_is_better=False),
        make_scorer(compute_own_pinball_loss, greater_is_better=False),
    ],
    ids=["recognized", "own"],
)
def test_pinball_loss_gives_the_quantile(space, scorer):
    X = np.linspace(-2, 2, 1000)[:, None]
    # A low-discrepancy sequence, so that local sample quantiles are accurate.
    noise = norm.ppf(np.arange(1, 1001) * (np.sqrt(5) - 1) / 2 % 1)
    search = fit_search(space, X, X[:, 0] + noise, scoring=scorer)
    grid = np.linspace(-1, 1, 21)
    offsets = search.predict(grid[:, None]) - grid
    assert offsets.mean() == pytest.approx(norm.ppf(0.9), abs=0.15)


@SPACES
def test_relative_error_gives_the_weighted_median(space):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (1000, 1))
    y = np.exp(X[:, 0] + rng.normal(0, 0.8, 1000))
    search = fit_search(space, X, y, scoring="neg_mean_absolute_percentage_error")
    grid = np.linspace(-0.5, 0.5, 21)
    # For a log-normal target, the optimum is the median times exp(-sigma ** 2).
    log_ratios = np.log(search.predict(grid[:, None])) - grid
    assert log_ratios.mean() == pytest.approx(-0.64, abs=0.2)


def test_rmsle_predicts_zero_where_the_target_is_zero():
    X = np.random.default_rng(0).uniform(-1, 1, (500, 1))
    y = np.maximum(0, 100 * X[:, 0])
    search = fit_search(
        None, X, y, n_iter=10, scoring="neg_root_mean_squared_log_error"
    )
    assert search.predict([[-0.9], [-0.5], [-0.2]]).max() < 0.05


@pytest.mark.parametrize("sign", [1, -1])
def test_predictions_stay_on_the_side_of_the_targets(sign):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    y = sign * rng.poisson(np.exp(1.5 * X[:, 0])) * (X[:, 1] > 0)
    search = fit_search(SVMSpace(kernels=["linear"]), X, y)
    assert (sign * search.predict(3 * X)).min() == 0


def test_skewed_counts_are_predicted_nearly_as_well_as_by_their_glm():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (3000, 4))
    y = rng.poisson(np.exp(1 + 1.5 * X[:, 0] + X[:, 1]))
    models = (
        PoissonRegressor(alpha=0).fit(X[:1000], y[:1000]),
        fit_search(None, X[:1000], y[:1000], n_iter=12),
    )
    glm_error, error = (
        root_mean_squared_error(y[1000:], m.predict(X[1000:])) for m in models
    )
    assert error < 1.1 * glm_error


@SPACES
def test_deviance_gets_positive_predictions(space):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = rng.poisson(np.exp(X[:, 0])) * (X[:, 1] > 0)
    search = fit_search(space, X, y, scoring="neg_mean_poisson_deviance")
    assert search.predict(3 * X).min() > 0
    assert np.isfinite(search.best_score_)
