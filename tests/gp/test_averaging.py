"""The averaged Gaussian process, against explicit conditioning and quadrature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process.kernels import Matern

from skdominance._gp import averaging
from skdominance._gp.inputs import InputMap

X, X_TEST = np.random.default_rng(0).random((2, 12, 2))
Y = np.sin(4 * X[:, 0]) + X[:, 1]


def test_member_equals_explicit_conditioning():
    def compute_kernel(A, B):
        short_range = np.exp(-np.abs(A[:, None] - B) / 0.02).mean(axis=2)
        return Matern([0.5, 2.0], nu=2.5)(A, B) + 0.1 * short_range

    short_range = averaging._compute_short_range_kernel(X, X)
    member = averaging._Member(
        InputMap()(X), short_range, Y, np.log([0.5, 2, 0.01, 0.1])
    )
    mean, variance = member.predict(
        InputMap()(X_TEST), averaging._compute_short_range_kernel(X_TEST, X)
    )
    K = compute_kernel(X, X) + 0.01 * np.eye(len(X))
    cross = compute_kernel(X_TEST, X)
    weights = np.linalg.solve(K, cross.T).T
    assert_allclose(mean, member.mean + weights @ (Y - member.mean))
    assert_allclose(variance / member.variance, 1.1 - (weights * cross).sum(axis=1))
    without_first = K[0, 1:] @ np.linalg.solve(K[1:, 1:], Y[1:] - member.mean)
    residual = member.compute_loo_residuals()[0][0]
    assert residual == pytest.approx(Y[0] - member.mean - without_first)


def test_chain_matches_importance_sampling_from_the_prior(monkeypatch):
    monkeypatch.setattr(averaging, "_N_STEPS", 1500)
    monkeypatch.setattr(averaging, "_N_MEMBERS", 150)
    inputs = InputMap()(X[:8, :1])
    short_range = averaging._compute_short_range_kernel(inputs.X, inputs.X)
    prior_mean = np.log([0.4, 0.2, 0.05])
    thetas = np.random.default_rng(1).normal(prior_mean, [1, 2.5, 3], (1500, 3))
    weights = np.exp(
        [
            averaging._Member(inputs, short_range, Y[:8], t).log_likelihood
            for t in thetas
        ]
    )
    expected = np.average(thetas, axis=0, weights=weights)
    members = averaging._sample_members(inputs, Y[:8], np.array([3.0, -15.0]))
    actual = np.mean([member.theta for member in members], axis=0)
    assert (np.abs(actual - expected) < [0.3, 1.0, 1.0]).all()
