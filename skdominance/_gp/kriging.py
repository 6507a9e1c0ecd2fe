"""Gaussian-process regression on plain arrays, without input validation.

y      (n,)    targets, on any scale
theta          log hyperparameters: d length scales and the noise ratio; then, if the
               inputs have them, d additive amplitudes and 2 d input-warp weights
Z      (n, d)  centred features plus weighted input warps, times sqrt(5) / length scale
s      (n, n)  Euclidean distances between rows of Z
A      (n, k)  the additive basis of each feature, times that feature's amplitude
R      (n, n)  Matern 5/2 correlations (1 + s + s^2 / 3) exp(-s), plus A A', plus the
               noise ratio on the diagonal
L      (n, n)  the lower Cholesky factor of R; `inverse_cholesky` is L^-1
alpha  (n,)    the dual coefficients R^-1 (y - mean)

The additive kernel A A' models main effects and the Matern kernel models interactions.
The constant mean and the signal variance have closed-form estimates given theta, so
only theta is optimised.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack
from scipy.optimize import fmin_l_bfgs_b
from sklearn.utils import gen_batches

from skdominance._gp.inputs import BASIS_WEIGHTS, Array, Inputs

# Bounds on theta. Each spans the values from negligible to dominant.
_LOG_BOUNDS = np.log(
    [
        (0.02, 300.0),  # length scales, in feature ranges
        (1e-9, 10.0),  # noise variance / signal variance
        (1e-4, 100.0),  # additive amplitudes
        (1e-5, 1e5),  # input-warp weights
    ]
)
# Hierarchical priors: (std around a shared mean, std of that mean), in log units.
# They pool the features when samples are few, and allow ARD when there are many.
_LOG_LENGTH_STDS = (1.0, 1.0)
_LOG_AMPLITUDE_STDS = (1.5, 2.0)
# Normal priors, in log units, under which noise and input warping are negligible
# unless the likelihood supports them.
_LOG_NOISE_MEAN = np.log(1e-4)
_LOG_NOISE_STD = 4.0
_LOG_WARP_MEAN = -6.0
_LOG_WARP_STD = 3.0
# Diagonal preconditioner for L-BFGS: the typical displacement of each block of theta.
_THETA_SCALES = [3.0, 6.0, 4.0, 4.0]
# Rows per prediction batch, so that their correlations fit in the CPU cache.
_BATCH_SIZE = 256


def get_block_sizes(inputs: Inputs) -> list[int]:
    """Return the sizes of the four blocks of theta, in order."""
    _, n_terms, d = inputs.additive_basis.shape
    return [d, 1, d if n_terms else 0, d * inputs.input_warps.shape[1]]


def _get_prior_log_length(n_features: int) -> float:
    """Return the log of the typical distance between points of the unit cube."""
    return float(np.log(0.4 * n_features**0.5))


def make_default_theta(inputs: Inputs) -> Array:
    """Return the prior mean of theta, with the noise ratio raised to 1e-3."""
    length = _get_prior_log_length(inputs.X.shape[1])
    return np.repeat(
        [length, np.log(1e-3), 0.0, _LOG_WARP_MEAN], get_block_sizes(inputs)
    )


def make_warped_theta(inputs: Inputs, noise: float = 1e-3) -> Array:
    """Return an initial theta with the noise ratio `noise` and input warping enabled.

    Each feature gets weight 1 on the warp, if any, that makes its values most uniform,
    measured by the correlation of the sorted values with their ranks.
    """
    sorted_values = np.sort(np.hstack([inputs.X[:, None], inputs.input_warps]), axis=0)
    uniformity = np.tensordot(np.linspace(-1, 1, len(inputs)), sorted_values, 1)
    best = (uniformity / (sorted_values.std(axis=0) + 1e-12)).argmax(axis=0)
    theta = make_default_theta(inputs)
    theta[len(best)] = np.log(noise)
    theta[-2 * len(best) :][np.append(best == 1, best == 2)] = 0.0
    return theta


def make_periodic_theta(inputs: Inputs, feature: int) -> Array:
    """Return an initial theta whose length scale is short only for `feature`."""
    theta = make_default_theta(inputs)
    theta[: inputs.X.shape[1]] += 1.5
    theta[feature] = np.log(0.1)
    return theta


class GPKernel:
    """The kernel for `theta`, stored as scale factors of the inputs."""

    def __init__(self, theta: Array, inputs: Inputs) -> None:
        d, _, n_amplitudes, _ = get_block_sizes(inputs)
        values = np.exp(theta)
        self.inverse_lengths = 5.0**0.5 / values[:d]
        self.noise = float(values[d])
        amplitudes = values[d + 1 : d + 1 + n_amplitudes]
        terms = BASIS_WEIGHTS[: inputs.additive_basis.shape[1]]
        self.amplitudes = np.outer(terms / d**0.5, amplitudes).ravel()
        self.warp_weights = values[d + 1 + n_amplitudes :].reshape(-1, d)

    def transform_inputs(self, inputs: Inputs) -> tuple[Array, Array]:
        """Return Z and A."""
        Z = inputs.X - 0.5
        if self.warp_weights.size:
            Z += np.einsum("ikj,kj->ij", inputs.input_warps, self.warp_weights)
        A = (
            inputs.additive_basis.reshape(len(Z), len(self.amplitudes))
            * self.amplitudes
        )
        return Z * self.inverse_lengths, A

    def factorize(self, inputs: Inputs) -> tuple[Array, Array, Array, Array]:
        """Return Z, A, the Matern gradient factor (1 + s) exp(-s), and L^-1."""
        Z, A = self.transform_inputs(inputs)
        R, slope = compute_matern(Z, Z)
        if A.size:
            R += A @ A.T
        return Z, A, slope, compute_inverse_cholesky(R, self.noise)


def _compute_squared_norms(rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows, rows)


def compute_matern(Z_a: Array, Z_b: Array) -> tuple[Array, Array]:
    """Return the correlations and (1 + s) exp(-s), a factor of their gradient."""
    squared = Z_a @ (-2.0 * Z_b.T)
    squared += _compute_squared_norms(Z_a)[:, None]
    squared += _compute_squared_norms(Z_b)
    np.abs(squared, out=squared)
    slope = np.sqrt(squared)
    decay = np.negative(slope)
    np.exp(decay, out=decay)
    slope += 1.0
    slope *= decay
    squared *= decay
    squared *= 1.0 / 3.0
    squared += slope
    return squared, slope


def compute_inverse_cholesky(R: Array, noise: float) -> Array:
    """Return the inverse lower Cholesky factor of R + noise * I, overwriting `R`.

    `noise` is multiplied by 100 until the matrix is numerically positive definite.
    """
    diagonal = R.diagonal().copy()
    while True:
        R.flat[:: len(R) + 1] = diagonal + noise
        cholesky, error_code = lapack.dpotrf(R.T, lower=True)
        if not error_code:
            return lapack.dtrtri(cholesky, lower=True, overwrite_c=True)[0]
        noise *= 100.0


def estimate_mean_and_variance(
    inverse_cholesky: Array, y: Array
) -> tuple[float, float, Array]:
    """Return the maximum-likelihood mean and signal variance, and alpha."""
    ones = inverse_cholesky.sum(axis=1)
    whitened = inverse_cholesky @ y
    mean = (ones @ whitened) / (ones @ ones)
    whitened -= mean * ones
    variance = float(whitened @ whitened) / len(y) + 1e-300
    return mean, variance, whitened @ inverse_cholesky


def _compute_normal_prior(
    offset: Array, std: float, shared_std: float = 0.0
) -> tuple[float, Array]:
    """Return the negative log density of `offset`, up to a constant, and its gradient.

    The prior is offset[i] ~ N(m, std^2) with a shared mean m ~ N(0, shared_std^2).
    """
    mean = offset.sum() / (len(offset) + (std / shared_std) ** 2) if shared_std else 0.0
    gradient = (offset - mean) / std**2
    return np.float64(0.5 * offset @ gradient), gradient


def _compute_negative_log_prior(theta: Array, inputs: Inputs) -> tuple[float, Array]:
    d, _, n_amplitudes, _ = get_block_sizes(inputs)
    warp_start = d + 1 + n_amplitudes
    priors = [
        _compute_normal_prior(theta[:d] - _get_prior_log_length(d), *_LOG_LENGTH_STDS),
        _compute_normal_prior(theta[d : d + 1] - _LOG_NOISE_MEAN, _LOG_NOISE_STD),
        _compute_normal_prior(theta[d + 1 : warp_start], *_LOG_AMPLITUDE_STDS),
        _compute_normal_prior(theta[warp_start:] - _LOG_WARP_MEAN, _LOG_WARP_STD),
    ]
    losses, gradients = zip(*priors, strict=True)
    return sum(losses), np.concatenate(gradients)


def compute_negative_log_posterior(
    theta: Array, inputs: Inputs, y: Array
) -> tuple[float, Array]:
    """Return the loss that `fit_theta` minimises, and its gradient."""
    kernel = GPKernel(theta, inputs)
    n, d = inputs.X.shape
    Z, A, slope, inverse_cholesky = kernel.factorize(inputs)
    _, variance, alpha = estimate_mean_and_variance(inverse_cholesky, y)
    loss, gradient = _compute_negative_log_prior(theta, inputs)
    loss += 0.5 * n * np.log(variance) - np.log(inverse_cholesky.diagonal()).sum()

    # d loss = sum(W * dR) / 2 with W = R^-1 - alpha alpha' / variance.
    if A.size:
        whitened = blas.dtrmm(1.0, inverse_cholesky, A, lower=True)
        basis_gradient = (
            np.einsum("ij,ij->j", whitened, whitened) - (alpha @ A) ** 2 / variance
        )
        gradient[d + 1 : 2 * d + 1] += basis_gradient.reshape(-1, d).sum(axis=0)

    # Only one triangle of the symmetric W is formed.
    W = lapack.dlauum(inverse_cholesky, lower=True, overwrite_c=True)[0]
    W = blas.dsyr(-1.0 / variance, alpha, a=W, lower=True, overwrite_a=True).T
    gradient[d] += 0.5 * kernel.noise * W.trace()
    W *= slope
    Z_gradient = (W @ Z + W.T @ Z - (W.sum(axis=0) + W.sum(axis=1))[:, None] * Z) / 3.0
    gradient[:d] -= np.einsum("ij,ij->j", Z, Z_gradient)
    if kernel.warp_weights.size:
        warp_gradient = np.einsum(
            "ikj,ij->kj", inputs.input_warps, Z_gradient * kernel.inverse_lengths
        )
        gradient[-2 * d :] += (warp_gradient * kernel.warp_weights).ravel()
    return loss, gradient


def fit_theta(
    inputs: Inputs, y: Array, starts: list[Array], max_iter: int
) -> tuple[Array, int]:
    """Return the best theta that L-BFGS finds from `starts`, and its n_iter."""
    if np.ptp(y) == 0:
        return starts[0], 0
    y = (y - y.mean()) / np.ptp(y)
    theta_scale = np.repeat(_THETA_SCALES, get_block_sizes(inputs))
    bounds = np.repeat(_LOG_BOUNDS, get_block_sizes(inputs), axis=0)

    def compute_loss(point: Array) -> tuple[float, Array]:
        value, gradient = compute_negative_log_posterior(point * theta_scale, inputs, y)
        # The first step equals the gradient, so normalise by n_samples to bound it.
        return value * 4.0 / len(y), gradient * (theta_scale * 4.0 / len(y))

    fits = [
        fmin_l_bfgs_b(
            compute_loss,
            start / theta_scale,
            bounds=bounds / theta_scale[:, None],
            maxiter=max_iter,
            maxfun=2 * max_iter,
            factr=1e11,
            pgtol=5e-3,
        )
        for start in starts
    ]
    best, _, info = min(fits, key=lambda fit: fit[1])
    return best * theta_scale, info["nit"]


def predict_leave_one_out(inputs: Inputs, Y: Array, theta: Array) -> Array:
    """Return the leave-one-out predictions of `Y`, of shape (n_targets, n)."""
    inverse_cholesky = GPKernel(theta, inputs).factorize(inputs)[3]
    precision = np.einsum("ij,ij->j", inverse_cholesky, inverse_cholesky)
    alpha = np.array([estimate_mean_and_variance(inverse_cholesky, y)[2] for y in Y])
    return Y - alpha / precision


def estimate_signal_variances(inputs: Inputs, Y: Array, theta: Array) -> Array:
    """Return the maximum-likelihood signal variance of each row of `Y`."""
    inverse_cholesky = GPKernel(theta, inputs).factorize(inputs)[3]
    return np.array([estimate_mean_and_variance(inverse_cholesky, y)[1] for y in Y])


class Posterior:
    """The GP with the hyperparameters `theta`, conditioned on `inputs` and `y`."""

    def __init__(self, inputs: Inputs, y: Array, theta: Array) -> None:
        self.y = y
        self.theta = theta
        self.kernel = GPKernel(theta, inputs)
        self.Z, self.A, _, self.inverse_cholesky = self.kernel.factorize(inputs)
        centre, scale = (y.mean(), np.ptp(y)) if np.ptp(y) > 0 else (y[0], 1.0)
        mean, variance, alpha = estimate_mean_and_variance(
            self.inverse_cholesky, (y - centre) / scale
        )
        self.alpha = alpha * scale
        self.mean = centre + mean * scale
        self.signal_std = variance**0.5 * scale
        self.noise_std = self.signal_std * self.kernel.noise**0.5
        #: The posterior mean at the training inputs.
        self.denoised = y - self.kernel.noise * self.alpha

    def compute_loo_residuals(self) -> tuple[Array, Array]:
        """Return the leave-one-out residuals and their standard deviations."""
        precision = _compute_squared_norms(self.inverse_cholesky.T)
        return self.alpha / precision, self.signal_std / np.sqrt(precision)

    def _project_inputs(self, inputs: Inputs) -> tuple[Array, Array, Array, Array]:
        """Return Z, A, the posterior means, and the cross-correlations times L^-T."""
        Z, A = self.kernel.transform_inputs(inputs)
        whitened = np.empty((len(Z), len(self.Z)))
        mean = np.empty(len(Z))
        for start in range(0, len(Z), _BATCH_SIZE):
            rows = slice(start, start + _BATCH_SIZE)
            covariance = compute_matern(Z[rows], self.Z)[0]
            if A.size:
                covariance += A[rows] @ self.A.T
            mean[rows] = self.mean + covariance @ self.alpha
            whitened[rows] = blas.dtrmm(
                1.0, self.inverse_cholesky, covariance.T, lower=1
            ).T
        return Z, A, mean, whitened

    def predict(self, inputs: Inputs) -> tuple[Array, Array]:
        """Return the mean and standard deviation of the noise-free function."""
        _, A, mean, whitened = self._project_inputs(inputs)
        return mean, self._compute_std(
            1.0 + _compute_squared_norms(A) - _compute_squared_norms(whitened)
        )

    def predict_difference(
        self, inputs: Inputs, first: NDArray[np.intp], second: NDArray[np.intp]
    ) -> tuple[Array, Array]:
        """Return the mean and standard deviation of f[second] - f[first].

        `first` and `second` index `inputs`. The variance includes the posterior
        covariance, so it is small for nearby points.
        """
        Z, A, mean, whitened = self._project_inputs(inputs)
        if len(first) * 50 > len(Z) ** 2:  # the full covariance matrix is then cheaper
            covariance = A @ A.T - whitened @ whitened.T
            for rows in gen_batches(len(Z), _BATCH_SIZE):
                covariance[rows] += compute_matern(Z[rows], Z)[0]
            variances = covariance.diagonal()
            relative_variance = (
                variances[first] + variances[second] - 2.0 * covariance[first, second]
            )
        else:
            relative_variance = np.empty(len(first))
            for rows in gen_batches(len(first), _BATCH_SIZE):
                a = first[rows]
                b = second[rows]
                s = np.linalg.norm(Z[a] - Z[b], axis=1)
                prior = 2.0 - 2.0 * (1.0 + s + s * s / 3.0) * np.exp(-s)
                prior += _compute_squared_norms(A[a] - A[b])
                relative_variance[rows] = prior - _compute_squared_norms(
                    whitened[a] - whitened[b]
                )
        return mean[second] - mean[first], self._compute_std(relative_variance)

    def _compute_std(self, relative_variance: Array) -> Array:
        return self.signal_std * np.sqrt(np.maximum(relative_variance, 1e-14))

    def compute_mean_gradient(self, inputs: Inputs, basis_derivatives: Array) -> Array:
        """Return the gradient of the posterior mean, of shape (n, d).

        `basis_derivatives`, of shape (n, terms, d), holds the derivatives of the
        additive basis. `inputs` must have no input warps.
        """
        Z = self.kernel.transform_inputs(inputs)[0]
        weighted_slopes = compute_matern(Z, self.Z)[1] * self.alpha
        Z_gradient = (
            weighted_slopes @ self.Z - weighted_slopes.sum(axis=1)[:, None] * Z
        ) / 3.0
        terms = (self.alpha @ self.A * self.kernel.amplitudes).reshape(-1, Z.shape[1])
        additive_gradient = (basis_derivatives * terms).sum(axis=1)
        return Z_gradient * self.kernel.inverse_lengths + additive_gradient
