import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from sklearn.gaussian_process.kernels import Matern

from skdominance._gp import kriging
from skdominance._gp.inputs import InputMap
from skdominance._gp.kriging import Posterior

RNG = np.random.default_rng(0)
X = RNG.random((40, 3))
X_TEST = RNG.random((30, 3))
Y = np.sin(5 * X[:, 0]) + X[:, 1] * X[:, 2]
MAPS = {
    "plain": InputMap(),
    "additive": InputMap(additive=True),
    "warped": InputMap.fit(X, warp_inputs=True),
    "both": InputMap.fit(X, additive=True, warp_inputs=True),
}


@pytest.fixture(params=MAPS)
def input_map(request):
    return MAPS[request.param]


def make_random_theta(input_map):
    centre = kriging.make_default_theta(input_map(X))
    return np.random.default_rng(1).normal(np.maximum(centre, -3), 0.3)


@pytest.mark.parametrize("n_pairs", [5, 500], ids=["by rows", "by matrix"])
def test_posterior_matches_the_textbook_formulas(input_map, n_pairs):
    posterior = Posterior(input_map(X), Y, make_random_theta(input_map))
    Z, A = posterior.kernel.transform_inputs(input_map(np.vstack([X, X_TEST])))
    K = Matern(5**0.5, nu=2.5)(Z) + A @ A.T
    gain = np.linalg.solve(K[:40, :40] + posterior.kernel.noise * np.eye(40), K[:40]).T
    mean = posterior.mean + gain @ (Y - posterior.mean)
    cov = posterior.signal_std**2 * (K - gain @ K[:40])
    assert_allclose(posterior.denoised, mean[:40], atol=1e-7)
    mean = mean[40:]
    cov = cov[40:, 40:]
    assert_allclose(
        posterior.predict(input_map(X_TEST)), [mean, cov.diagonal() ** 0.5], atol=1e-7
    )
    a, b = np.random.default_rng(0).integers(30, size=(2, n_pairs))
    expected = mean[b] - mean[a], np.sqrt(cov[a, a] + cov[b, b] - 2 * cov[a, b])
    assert_allclose(
        posterior.predict_difference(input_map(X_TEST), a, b), expected, atol=1e-6
    )


def test_the_gradient_of_the_loss_matches_finite_differences(input_map):
    def compute_loss(theta):
        return kriging.compute_negative_log_posterior(theta, input_map(X), Y)

    theta = make_random_theta(input_map)
    expected = approx_fprime(theta, lambda theta: compute_loss(theta)[0], 1e-6)
    assert_allclose(compute_loss(theta)[1], expected, atol=1e-3)


@pytest.mark.parametrize("input_map", ["plain", "additive"])
def test_the_gradient_of_the_mean_matches_finite_differences(input_map):
    input_map = MAPS[input_map]
    x = X_TEST[:1]
    posterior = Posterior(input_map(X), Y, make_random_theta(input_map))
    expected = approx_fprime(
        x[0], lambda x: posterior.predict(input_map(x[None]))[0][0]
    )
    slopes = (input_map(x + 1e-7).additive_basis - input_map(x).additive_basis) / 1e-7
    assert_allclose(
        posterior.compute_mean_gradient(input_map(x), slopes)[0], expected, atol=1e-3
    )


def test_leave_one_out_matches_refitting(input_map):
    theta = make_random_theta(input_map)
    expected = Posterior(input_map(X[1:]), Y[1:], theta).predict(input_map(X[:1]))[0][0]
    predicted = kriging.predict_leave_one_out(input_map(X), Y[None], theta)[0, 0]
    assert predicted == pytest.approx(expected, abs=0.01)


def test_singular_matrix_is_regularized():
    assert np.isfinite(kriging.compute_inverse_cholesky(np.ones((5, 5)), 1e-20)).all()
