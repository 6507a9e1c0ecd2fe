import numpy as np
import pytest

from skdominance._evolution.records import History
from skdominance.optimize import minimize
from skdominance.optimize._strategies._exploration import (
    MaximinExploration,
    TrustRegion,
    select_exploration_mode,
)


def sample_modes(X, y):
    history = History(X, X, y[:, None], X[:, :0], X[:0], n_design=4)
    return [
        select_exploration_mode(history, np.random.default_rng(i)) for i in range(20)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_run_escapes_a_wide_basin_for_a_narrow_deeper_one(seed):
    def evaluate_objective(x):
        wide = np.sum((x - 0.7) ** 2) / 0.2
        narrow = np.sum((x - [0.15, 0.3]) ** 2) / 0.01
        return -max(np.exp(-wide), 1.5 * np.exp(-narrow))

    X = np.random.default_rng(seed).uniform(0.5, 0.9, (12, 2))
    evaluated = X, [evaluate_objective(x) for x in X]
    result = minimize(
        evaluate_objective,
        [(0, 1)] * 2,
        n_evals=140,
        evaluated=evaluated,
        random_state=seed,
    )
    assert result.F.min() < -1.45
    assert (np.linalg.norm(result.X - 0.7, axis=1) < 0.02).sum() < 40


def test_values_converging_to_zero_do_not_stall():
    X = np.linspace(0, 1, 30)[:, None]
    assert {type(mode) for mode in sample_modes(X, 0.5 ** np.arange(30))} == {History}


def test_best_point_of_a_random_history_is_refined_before_exploring():
    X = np.random.default_rng(0).random((300, 4))
    assert {type(mode) for mode in sample_modes(X, 1 + X.sum(axis=1))} == {History}


def test_trust_region_is_centred_on_the_best_isolated_point():
    X = np.array([0.1, 0.9, 0.45, 0.65, *np.linspace(0.101, 0.11, 12)])[:, None]
    y = np.array([-3.0, -2.0, 0.0, 1.0, *[-2.99] * 12])
    modes = sample_modes(X, y)
    assert {type(mode) for mode in modes} == {History, TrustRegion, MaximinExploration}
    region = next(mode for mode in modes if isinstance(mode, TrustRegion))
    assert region.centre == 0.9
    assert np.flatnonzero(region.feasible).tolist() == [1, 3]
