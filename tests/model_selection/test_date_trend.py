import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeRegressor

from skdominance.model_selection._date_trend import DateTrendPipeline
from skdominance.preprocessing import TableEncoder

DAYS = np.arange(1275)
X = pd.DataFrame({"day": pd.date_range("2021", periods=len(DAYS))})
SEASON = 20 * np.sin(2 * np.pi * DAYS / 365.25)
NOISE = np.random.default_rng(0).normal(size=len(DAYS))


def fit_pipeline(y, n_rows=1095, pipeline_type=DateTrendPipeline, **params):
    tree = DecisionTreeRegressor(min_samples_leaf=3, random_state=0)
    steps = [("encode", TableEncoder()), ("tree", tree)]
    return pipeline_type(steps).fit(X[:n_rows], y[:n_rows], **params)


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_trend_and_season_continue(output):
    y = 100 + 0.1 * DAYS + SEASON + NOISE
    with config_context(transform_output=output):
        model = fit_pipeline(y)
        plain = fit_pipeline(y, pipeline_type=Pipeline)
        assert model.score(X[1095:], y[1095:]) > 0.9
        assert plain.score(X[1095:], y[1095:]) < 0
        assert_array_equal(model.predict(X)[:1095], plain.predict(X)[:1095])
        assert model.predict(X[-1:]) == model.predict(X)[-1]


def test_trend_continues_from_less_than_a_year():
    y = DAYS + NOISE
    assert fit_pipeline(y, 150).score(X[150:210], y[150:210]) > 0.9


def test_continuation_starts_from_the_latest_level():
    y = 0.2 * DAYS + 30 * (DAYS > 1000) + NOISE
    errors = fit_pipeline(y).predict(X[1095:1200]) - y[1095:1200]
    assert np.abs(errors).max() < 5


def test_falling_trend_stays_non_negative():
    assert fit_pipeline(1110 - DAYS + NOISE).predict(X).min() == 0


@pytest.mark.parametrize("y", [SEASON + NOISE, np.minimum(DAYS, 400) + NOISE])
def test_unsupported_trend_is_not_continued(y):
    expected = fit_pipeline(y, pipeline_type=Pipeline).predict(X)
    assert_array_equal(fit_pipeline(y).predict(X), expected)


def test_rows_of_weight_zero_do_not_affect_the_trend():
    y = DAYS + NOISE
    weights = DAYS[:1095] % 2
    model = fit_pipeline(np.where(DAYS % 2, y, -DAYS), tree__sample_weight=weights)
    assert model.score(X[1095:], y[1095:]) > 0.9
