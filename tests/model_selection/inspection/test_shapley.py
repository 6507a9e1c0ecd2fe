from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.linear_model import Ridge

from skdominance import SAMOMSSearchCV
from skdominance.model_selection import PaperSpace, SVMSpace

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 4))


def fit_search(X, y, *args, n_iter=2, **options):
    options = {"param_distributions": SVMSpace()} | options
    return SAMOMSSearchCV(*args, n_iter=n_iter, random_state=0, **options).fit(X, y)


def sum_contributions(explanation):
    return explanation.base_values + explanation.contributions.sum(axis=1)


def compute_exact_shapley(predict, row, background):
    """Average each column's marginal effect over every order of the columns."""
    orders = list(permutations(range(len(row))))
    values = np.zeros(len(row))
    for order in orders:
        steps = np.argsort(order) < np.arange(len(row) + 1)[:, None, None]
        outputs = predict(np.where(steps, row, background).reshape(-1, len(row)))
        values[list(order)] += np.diff(outputs.reshape(len(steps), -1).mean(axis=1))
    return values / len(orders)


def test_contributions_are_near_the_exact_shapley_values():
    y = X[:, 0] * X[:, 1] + np.maximum(X[:, 1] + X[:, 2] + X[:, 3], 0)
    search = fit_search(X, y, task="regression")
    background = search._result.background
    expected = [compute_exact_shapley(search.predict, x, background) for x in X[:2]]
    actual = search.explain_predictions(X[:2]).contributions
    assert np.linalg.norm(actual - expected) < 0.08 * np.linalg.norm(expected)


def test_additive_terms_are_recovered_relative_to_the_weighted_mean():
    weights = np.where(X[:, 0] > 0, 10.0, 1.0)
    coefficients = np.array([2, -1, 0.5, 0])
    search = SAMOMSSearchCV(
        None, SVMSpace(), task="regression", n_iter=2, random_state=0
    )
    search.fit(X, X @ coefficients, sample_weight=weights)
    expected = (X[:5] - np.average(X, axis=0, weights=weights)) * coefficients
    assert_allclose(search.explain_predictions(X[:5]).contributions, expected, atol=0.2)


def test_background_keeps_the_correlation_but_no_training_row():
    rows = X + 3 * X[:, :1]
    background = fit_search(rows, X[:, 0] > 0)._result.background
    assert np.corrcoef(background.T).min() > 0.7
    assert not (background[:, None] == rows).all(axis=2).any()


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_raw_frame_with_text_dates_and_missing_values(output):
    words = rng.choice(["the", "room", "was", "very", "quite", "our", "bed"], (300, 6))
    is_good = X[:, 1] > 0
    words[:, 0] = np.where(is_good, "good", "poor")
    frame = pd.DataFrame(
        {
            "id": range(300),
            "size": np.where(X[:, 2] > 1, np.nan, X[:, 0]),
            "day": np.datetime64("2020-01-01") + rng.permutation(300),
            "colour": rng.choice(["red", "blue", None], 300),
            "review": list(map(" ".join, words)),
        }
    )
    with config_context(transform_output=output):
        search = fit_search(frame, 10 * is_good + X[:, 0], task="regression")
        explanation = search.explain_predictions(frame[:6])
        assert_allclose(
            sum_contributions(explanation), search.predict(frame[:6]), atol=1e-3
        )
        alone = search.explain_predictions(frame[3:4]).contributions
        assert np.isfinite(search.predict_interval(frame[:6])).all()
    assert_allclose(alone, explanation.contributions[3:4], atol=1e-3)
    assert_array_equal(explanation.feature_names, frame.columns)
    assert not explanation.contributions[:, 0].any()
    assert_allclose(explanation.contributions[:, 4], 10 * is_good[:6] - 5, atol=1.5)


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({}, "predict_proba"),
        ({"probability": False}, "decision_function"),
        (
            {"param_distributions": PaperSpace(), "probability": True, "n_repeats": 1},
            "predict_proba",
        ),
    ],
)
def test_contributions_of_classes_add_up(options, method):
    search = fit_search(X, np.digitize(X[:, 0], [-0.5, 0.5]), **options)
    explanation = search.explain_predictions(X[:3])
    assert explanation.contributions.shape == (3, 4, 3)
    expected = getattr(search, method)(X[:3])
    assert_allclose(sum_contributions(explanation), expected, atol=1e-4)


def test_only_stored_elements_of_a_sparse_row_contribute():
    rows = sparse.random_array((300, 400), density=0.01, rng=0, format="csr")
    search = fit_search(rows, rows[:, :100].sum(axis=1), task="regression")
    explanation = search.explain_predictions(rows[:80])
    assert_allclose(
        sum_contributions(explanation), search.predict(rows[:80]), atol=1e-4
    )
    assert not explanation.contributions[rows[:80].toarray() == 0].any()


def test_user_estimator_is_rejected_with_a_remedy():
    search = fit_search(X, X[:, 0], Ridge(), param_distributions={"alpha": [1]})
    with pytest.raises(ValueError, match="learners of FullModelSpace"):
        search.explain_predictions(X)
