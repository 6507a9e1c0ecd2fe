"""Predictions and recommendations of `OptimizeResult`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skdominance.optimize import SAMOEA, minimize
from skdominance.optimize._recommendation import (
    find_feasible_rows,
    find_knee,
    find_noisy_front,
)

DIRECTIONS = {"yield": "maximize", "cost": "minimize"}


def evaluate_objectives(X):
    """Return yield and cost. The front has x1 = 0, and its knee at x0 = 0.5."""
    return np.column_stack([100 * (X[:, 0] - X[:, 1]), 5000 + 1000 * X[:, 0] ** 2])


def make_fitted_optimizer(n, noise=0.0, **options):
    rng = np.random.default_rng(0)
    X = rng.random((n, 2)) ** [1, 3]
    optimizer = SAMOEA([(0, 1)] * 2, directions=DIRECTIONS, random_state=0, **options)
    optimizer.tell(
        X, evaluate_objectives(X) + noise * rng.normal(size=(n, 2)) * [100, 1000]
    )
    return optimizer


def test_predictions_use_original_units_and_calibrated_std():
    optimizer = make_fitted_optimizer(60, noise=0.05)
    X = np.random.default_rng(1).random((200, 2))
    mean, std = optimizer.predict(X, return_std=True)
    assert (np.abs(mean - evaluate_objectives(X)).mean(axis=0) < [3, 30]).all()
    assert (np.abs(mean - evaluate_objectives(X)) < 3 * std).mean() > 0.9
    assert (std.mean(axis=0) < [5, 50]).all()
    result = pickle.loads(pickle.dumps(optimizer.result()))
    assert_allclose(result.predict(X[0]), mean[:1])


def test_predict_refits_after_tell_and_changes_no_proposal():
    optimizer = make_fitted_optimizer(10)
    control = make_fitted_optimizer(10)
    before = optimizer.predict([0.5, 0.9])
    assert_array_equal(optimizer.ask(2), control.ask(2))
    optimizer.tell([[0.5, 0.9]] * 3, [[-70, 5250]] * 3)
    assert optimizer.predict([0.5, 0.9])[0, 0] < before[0, 0] - 10


def test_recommend_returns_knee_within_thresholds():
    result = make_fitted_optimizer(80).result()
    assert_array_equal(result.predicted_pareto_indices, result.pareto_indices)
    assert_allclose(result.recommend(), [0.5, 0], atol=0.15)
    assert 0.8 <= result.recommend({"yield": 80})[0] <= 0.95
    assert (
        make_fitted_optimizer(80, thresholds=[None, 5040]).result().recommend()[0]
        <= 0.2
    )
    with pytest.warns(RuntimeWarning, match="No design meets"):
        assert result.recommend({"yield": 120})[0] > 0.9


def test_noise_outlier_is_not_recommended():
    x = np.linspace(0, 1, 41)
    y = (x - 0.3) ** 2 + np.random.default_rng(0).normal(0, 0.05, 41)
    y[26] = y.min() - 0.01
    optimizer = SAMOEA([(0, 1)])
    optimizer.tell(x[:, None], y)
    assert optimizer.result().pareto_indices.tolist() == [26]
    assert optimizer.result().recommend()[0] == pytest.approx(0.3, abs=0.1)


def test_thresholds_focus_the_search():
    def compute_high_yield_fraction(thresholds):
        result = minimize(
            lambda x: evaluate_objectives(x[None]),
            [(0, 1)] * 2,
            directions=DIRECTIONS,
            thresholds=thresholds,
            n_evals=32,
            random_state=0,
        )
        return (result.F[8:, 0] >= 75).mean()

    assert (
        compute_high_yield_fraction({"yield": 75})
        > 0.6
        > compute_high_yield_fraction(None)
    )


def test_knee_of_concave_front_is_its_midpoint():
    angles = np.linspace(0, np.pi / 2, 11)
    assert find_knee(np.column_stack([np.cos(angles), 9 * np.sin(angles)])) == 5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make_fitted_optimizer(1).predict([0, 0]), "at least 2"),
        (lambda: make_fitted_optimizer(4).predict([[0, 0], [0, "?"]]), "Row 1"),
        (lambda: make_fitted_optimizer(0).result().recommend(), "No evaluation"),
        (lambda: make_fitted_optimizer(0, thresholds={"gain": 1}), "names 'gain'"),
        (lambda: make_fitted_optimizer(0, thresholds=[1]), "each of the 2"),
        (lambda: SAMOEA({"cost": (0, 1)}, directions=DIRECTIONS), "both a variable"),
        (lambda: SAMOEA({"a": (0, 1)}).tell({"a": 0, "y": 1}), "name its objectives"),
        (lambda: make_fitted_optimizer(0).tell("lab.csv"), "pandas.read_csv"),
    ],
)
def test_invalid_arguments_raise(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_noisy_front_drops_insignificant_gain_with_large_loss():
    mean = np.array([[0.0, 1.0], [0.5, 0.3], [1.0, 0.0], [-0.01, 4.0]])
    assert find_noisy_front(mean, np.full((4, 2), 0.02)).tolist() == [0, 1, 2]
    assert find_noisy_front(mean, np.full((4, 2), 0.001)).tolist() == [0, 1, 2, 3]


def test_knee_ignores_extreme_with_negligible_gain():
    x = np.linspace(0, 1, 21)
    front = np.column_stack([x, (1 - x) ** 2])
    assert find_knee(front) == 10
    assert abs(find_knee(np.vstack([front, [-1e-6, 3]])) - 10) <= 4


def evaluate_yield(X):
    return 100 * np.exp(-3 * ((X - [0.6, 0.4, 0.7]) ** 2).sum(axis=-1))


def make_result(X, F, G=None, **options):
    optimizer = SAMOEA([(0, 1)] * X.shape[1], **options)
    optimizer.tell(X, F, G)
    return optimizer.result()


@pytest.mark.parametrize("n_evals", [8, 16])
def test_interval_at_the_recommendation_covers_the_true_value(n_evals):
    n_covered = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.random((n_evals, 3))
        result = make_result(
            X, rng.normal(evaluate_yield(X), 3), directions=["maximize"]
        )
        x = result.recommend()
        mean, std = result.predict(x, return_std=True)
        n_covered += abs(mean.item() - evaluate_yield(x)) <= 1.96 * std.item()
        assert std.item() < 25
    assert n_covered >= 10


def test_interval_includes_unresolved_local_variation():
    def evaluate_rugged(X):
        return (10 * (X - 0.5) ** 2 + np.cos(40 * np.pi * X)).sum(axis=1)

    rng = np.random.default_rng(0)
    X, X_test = rng.random((2, 100, 3))
    mean, std = make_result(X, evaluate_rugged(X)).predict(X_test, return_std=True)
    assert (
        np.abs(mean[:, 0] - evaluate_rugged(X_test)) < 1.96 * std[:, 0]
    ).mean() > 0.88


def test_recommendation_is_truly_feasible_under_a_noisy_constraint():
    n_feasible = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.uniform(0.4, 0.9, (50, 2))
        G = rng.normal((X**2).sum(axis=1) - 1, 0.1)
        x = make_result(X, X.sum(axis=1), G, directions=["maximize"]).recommend()
        n_feasible += x @ x <= 1
        assert x.sum() > 1.25  # the optimum is 1.41
    assert n_feasible >= 9


def test_noise_free_constraint_admits_a_design_on_its_boundary():
    X = np.vstack([[0.5, 0.5], np.random.default_rng(0).random((20, 2))])
    result = make_result(X, -X.prod(axis=1), X.sum(axis=1) - 1)
    assert_array_equal(result.recommend(), [0.5, 0.5])
    assert_allclose(
        result.predict_feasibility([[0.3, 0.3], [0.7, 0.7]]), [1, 0], atol=0.01
    )


def test_pass_fail_constraint_is_taken_as_measured():
    X = np.random.default_rng(0).random((60, 3))
    result = make_result(X, -X.sum(axis=1), X.sum(axis=1) // 1.5)
    assert_array_equal(result.predicted_pareto_indices, result.pareto_indices)


def test_feasibility_ignores_thresholds():
    result = make_fitted_optimizer(10, thresholds={"yield": 80}).result()
    assert result.predict_feasibility([[0, 1], [1, 0]]).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("probability", "expected"),
    [([0.99, 0.9, 0.96], [0, 2]), ([0.6, 0.8], [1]), ([0.4, 0.0], []), ([], [])],
)
def test_feasible_rows_fall_back_to_the_most_probable(probability, expected):
    assert find_feasible_rows(np.array(probability)).tolist() == expected


def test_diagnostics_recover_noise_fit_and_relevance():
    rng = np.random.default_rng(0)
    X = rng.random((60, 3))
    F = np.column_stack(
        [rng.normal(200 * X[:, 0], 10), 1e200 * (2 * X[:, 1] + X[:, 2])]
    )
    F[5] = np.nan
    result = make_result(X, F, directions=["maximize", "minimize"])
    diagnostics = result._diagnostics
    assert_allclose(diagnostics.noise_std, [10, 0], rtol=0.3)
    assert_allclose(diagnostics.loo_r2, [1 - 100 / (100 + 200**2 / 12), 1], atol=0.02)
    assert np.isnan(diagnostics.loo_mean[5]).all()
    assert (
        0.7
        < np.nanstd((F - diagnostics.loo_mean)[:, 0] / diagnostics.loo_std[:, 0])
        < 1.3
    )
    # The Sobol indices of a linear function are proportional to its squared slopes.
    assert_allclose(
        result._predictor.relevance, [[1, 0], [0, 0.8], [0, 0.2]], atol=0.06
    )


def test_constant_objective_is_predicted_exactly():
    X = np.random.default_rng(0).random((6, 2))
    result = make_result(X, np.full(6, 7.0), np.zeros(6))
    assert_allclose(
        result.predict([0.5, 0.5], return_std=True), [[[7]], [[0]]], atol=1e-9
    )
    assert result._diagnostics.noise_std.tolist() == [0]
    assert result.predict_feasibility([0.5, 0.5]).tolist() == [1]


@pytest.mark.parametrize("sign", [1, -1])
def test_predictions_have_a_small_relative_error_over_many_decades(sign):
    X, X_test = np.random.default_rng(0).random((2, 30, 2))
    result = make_result(X, sign * 10 ** (-6 * X.sum(axis=1)))
    ratio = result.predict(X_test)[:, 0] / (sign * 10 ** (-6 * X_test.sum(axis=1)))
    assert np.quantile(np.abs(np.log10(ratio)), 0.8) < 0.05
