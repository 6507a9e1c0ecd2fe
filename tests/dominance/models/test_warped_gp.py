import numpy as np
import pytest

from skdominance.datasets import get_problem
from skdominance.dominance._models._warped_gp import fit_warped_gp


@pytest.mark.parametrize("sign", [1, -1])
def test_orders_a_target_that_spans_many_magnitudes(sign):
    X = np.random.default_rng(0).random((200, 3))
    y = sign * np.exp(12 * X[:, 0] * X[:, 1] + 6 * X[:, 2])
    a, b = np.triu_indices(120, 1)
    gp = fit_warped_gp(X[:80], y[:80], keep_units=False)
    difference = gp.predict_difference(X[80:], a, b)[0]
    assert np.mean((difference > 0) == (y[80:][b] > y[80:][a])) > 0.98


def test_periodic_component_in_one_of_many_variables_is_fitted():
    for points in np.random.default_rng(0).random((8, 200, 12)):
        y = get_problem("zdt3", 12)(points)[:, 1]
        gp = fit_warped_gp(points[:160], y[:160], keep_units=True)
        assert np.std(gp.predict(points[160:])[0] - y[160:]) < 0.15 * y.std()


def test_high_frequencies_in_several_variables_are_fitted():
    X = np.random.default_rng(0).random((200, 4))
    y = X[:, 0] + np.cos(55 * X[:, 1]) + np.sin(70 * X[:, 2]) + np.cos(90 * X[:, 3])
    gp = fit_warped_gp(X[:140], y[:140], keep_units=True)
    assert np.std(gp.predict(X[140:])[0] - y[140:]) < 0.2 * y.std()
