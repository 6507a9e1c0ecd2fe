"""Selection of the final model."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyClassifier
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from skdominance import SAMOMSSearchCV

ROWS = np.arange(200.0)[:, None], np.zeros(200)
NOISE = np.random.default_rng(0).normal(size=(2, 200))
NOISE /= np.sqrt((NOISE**2).mean(axis=1, keepdims=True))


class NoisyRegressor(RegressorMixin, BaseEstimator):
    """Predicts a fixed error pattern plus per-fit noise, for a target of zero."""

    def __init__(self, bias=1.0, pattern=0, variance=0.0):
        self.bias, self.pattern, self.variance = bias, pattern, variance

    def fit(self, X, y):
        self.n_rows_, self.seed_ = len(X), int((X**2).sum())
        return self

    def predict(self, X):
        noise = np.random.default_rng(self.seed_).normal(size=200)
        errors = self.bias**0.5 * NOISE[self.pattern] + self.variance**0.5 * noise
        return errors[X[:, 0].astype(int)]


def select_best_index(selection, simple_loss):
    """Return 0 for a pipeline with a step and a loss of 1, or 1 for one without."""
    pipeline = Pipeline([("step", FunctionTransformer()), ("model", NoisyRegressor())])
    grid = [{}, {"step": [None], "model": [NoisyRegressor(simple_loss, pattern=1)]}]
    search = SAMOMSSearchCV(pipeline, grid, scoring="neg_mean_squared_error")
    return search.set_params(selection=selection, random_state=0).fit(*ROWS).best_index_


def test_parsimonious_takes_the_simpler_model_only_within_the_standard_error():
    error = np.std(NOISE[1] ** 2 - NOISE[0] ** 2) / 200**0.5
    assert (
        select_best_index("best", 1 + error)
        == select_best_index("auto", 1 + error)
        == 0
    )
    assert select_best_index("parsimonious", 1 + error) == 1
    assert select_best_index("parsimonious", 1 + 3 * error) == 0


class ConvergingRegressor(NoisyRegressor):
    """Has zero error if `variance` > 0 and it is fitted on at least 150 rows."""

    def predict(self, X):
        return super().predict(X) * (self.n_rows_ < 150 or self.variance == 0)


def test_holdout_selects_from_the_front_by_holdout_score():
    dominated = {"bias": [3], "variance": [3], "pattern": [1]}
    grid = [dominated, {"bias": [1]}, {"bias": [0.01], "variance": [1.4]}]
    search = SAMOMSSearchCV(
        ConvergingRegressor(), grid, scoring="neg_mean_squared_error"
    )
    search.set_params(n_repeats=8, random_state=0)
    assert search.fit(*ROWS).best_index_ == 1
    search.set_params(selection="holdout").fit(*ROWS)
    assert search.pareto_indices_.tolist() == [1, 2]
    assert search.best_index_ == 2
    assert set(search.cv_results_["n_resources"]) == {160}
    assert search.best_estimator_.n_rows_ == 200


@pytest.mark.parametrize("selection", ["parsimonious", "holdout"])
def test_no_rule_selects_a_constant_model(selection):
    X, y = np.random.default_rng(0).normal(size=(150, 1)), np.arange(150) < 30
    X[:3] += 9
    pipeline = Pipeline([("scale", StandardScaler()), ("model", SVC())])
    grid = [{}, {"scale": [None], "model": [DummyClassifier()]}]
    search = SAMOMSSearchCV(pipeline, grid, selection=selection, random_state=1)
    assert search.fit(X, y).cv_results_["variance"][1] == 0
    assert search.best_index_ == 0


def test_user_ensemble_weights_tied_candidates_equally():
    grid = [{"bias": [3]}, {"bias": [1.02], "pattern": [1]}, {"bias": [1]}]
    search = SAMOMSSearchCV(NoisyRegressor(), grid, scoring="neg_mean_squared_error")
    ensemble = search.set_params(random_state=0).fit(*ROWS).make_ensemble()
    assert [model.bias for _, model in ensemble.estimators] == [1, 1.02]
    assert ensemble.weights == [0.5, 0.5]
    assert search.ensemble_weights_.tolist() == [0, 0, 1]


@pytest.fixture(scope="module")
def ensemble_search(data):
    return SAMOMSSearchCV(n_iter=10, cv=StratifiedKFold(3), random_state=0).fit(*data)


def test_ensemble_weights_match_the_final_members(ensemble_search):
    weights, model = (
        ensemble_search.ensemble_weights_,
        ensemble_search.best_estimator_[-1],
    )
    assert weights.shape == (10,)
    assert weights.sum() == pytest.approx(1)
    assert weights[ensemble_search.best_index_] == weights.max() < 1
    assert (
        ensemble_search.best_params_
        == ensemble_search.cv_results_["params"][ensemble_search.best_index_]
    )
    expected = {f"candidate_{row}": weights[row] for row in np.flatnonzero(weights)}
    actual = dict(zip(dict(model.estimators), model.weights_, strict=True))
    assert actual == pytest.approx(expected)


def test_ensemble_weights_beat_uniform_weights_and_mean_member(data, ensemble_search):
    X, y = data
    rows = np.flatnonzero(ensemble_search.cv_results_["status"] != "unconverged")
    weights = ensemble_search.ensemble_weights_[rows]
    probabilities = [
        cross_val_predict(model, X, y, cv=ensemble_search.cv, method="predict_proba")[
            :, 1
        ]
        for model in map(ensemble_search.make_estimator, rows)
    ]
    loss = brier_score_loss(y, weights @ probabilities)
    member_losses = [brier_score_loss(y, proba) for proba in probabilities]
    assert loss < brier_score_loss(y, np.mean(probabilities, axis=0))
    assert loss < weights @ member_losses


@pytest.mark.parametrize("selection", ["best", "parsimonious"])
def test_single_model_rules_return_a_flat_pipeline(data, selection):
    search = SAMOMSSearchCV(n_iter=6, selection=selection, random_state=0).fit(*data)
    assert np.flatnonzero(search.ensemble_weights_).tolist() == [search.best_index_]
    scores = search.cv_results_["mean_test_score"]
    assert search.best_score_ == scores[search.best_index_]
    assert selection != "best" or search.best_score_ == scores.max()
    assert "scale" in search.best_estimator_.named_steps


def test_refit_callable_works_in_the_default_space(data):
    search = SAMOMSSearchCV(n_iter=4, refit=lambda results: 2, random_state=0)
    assert search.fit(*data).ensemble_weights_.tolist() == [0, 0, 1, 0]
    expected = search.make_estimator(2).fit(*data).predict_proba(data[0])
    assert search.predict_proba(data[0]) == pytest.approx(expected)
