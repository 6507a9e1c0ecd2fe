import numpy as np
import pytest
from scipy.optimize import minimize

from skdominance._scoring.ensemble_weights import fit_greedy_weights


def make_squared_loss(seed):
    rng = np.random.default_rng(seed)
    errors = rng.normal(size=(8, 200)) * rng.uniform(1, 2, (8, 1)) + rng.normal(
        size=200
    )
    return lambda weights: np.mean((weights @ errors) ** 2)


@pytest.mark.parametrize("seed", range(3))
def test_the_weights_come_close_to_the_exact_optimum(seed):
    loss = make_squared_loss(seed)
    sum_constraint = {"type": "eq", "fun": lambda w: w.sum() - 1}
    exact = minimize(
        loss, np.full(8, 1 / 8), bounds=[(0, 1)] * 8, constraints=sum_constraint
    )
    weights = fit_greedy_weights(loss, 8, max_size=8)
    assert weights.sum() == pytest.approx(1)
    assert loss(weights) < 1.01 * exact.fun


def test_the_size_is_capped_and_an_undefined_loss_is_avoided():
    loss = make_squared_loss(0)
    assert np.count_nonzero(fit_greedy_weights(loss, 8, max_size=3)) == 3
    assert fit_greedy_weights(lambda w: np.nan if w[0] else loss(w), 8, 8)[0] == 0
