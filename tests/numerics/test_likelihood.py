import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import rbf_kernel

from skdominance._numerics import likelihood
from skdominance._numerics.encoded_target import EncodedTarget
from skdominance._numerics.kernels import KERNELS

PROFILES = {
    "laplace_l1": lambda Z: np.exp(-cdist(Z, Z, "cityblock")),
    "laplace_l2": lambda Z: np.exp(-cdist(Z, Z)),
    "matern": lambda Z: (1 + cdist(Z, Z)) * np.exp(-cdist(Z, Z)),
    "rbf": lambda Z: np.exp(-cdist(Z, Z, "sqeuclidean")),
}


@pytest.mark.parametrize("name", PROFILES)
@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("use_ard", [True, False])
def test_the_gradient_matches_finite_differences(name, n_outputs, use_ard):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70, 5)) / 3
    Y = rng.normal(size=(70, n_outputs))
    Y += 5 * X[:, :1]
    ridges = 0.2 / rng.uniform(0.2, 3, 70)
    centred = Y - np.average(Y, axis=0, weights=1 / ridges)

    def compute_loss(theta):
        covariance = PROFILES[name](X * np.exp(theta[:-2] + theta[-2]))
        covariance += likelihood._INTERCEPT_VARIANCE + np.diag(
            np.exp(theta[-1]) * ridges
        )
        quadratic_form = np.vdot(centred, np.linalg.solve(covariance, centred))
        return (70 * np.log(quadratic_form) + np.linalg.slogdet(covariance)[1]) / 2

    actual = likelihood.compute_gradient(
        KERNELS[name], X.astype(np.float32), Y, ridges, use_ard
    )
    first = 0 if use_ard else 5
    assert_allclose(
        actual[first:], approx_fprime(np.zeros(7), compute_loss)[first:], atol=0.02
    )


def test_gaussian_process_hyperparameters_are_recovered():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    covariance = rbf_kernel(X, gamma=0.5) + 0.05 * np.eye(600)
    y = np.linalg.cholesky(covariance) @ rng.normal(size=600)
    settings = likelihood.maximize_marginal_likelihood(
        KERNELS["rbf"], X, EncodedTarget.from_target(y, "continuous"), use_ard=False
    )
    assert 0.25 < settings.gamma < 1
    assert 0.02 < settings.ridge < 0.15
