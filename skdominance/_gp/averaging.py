"""A Gaussian process averaged over its hyperparameters, for calibrated intervals.

One fitted theta ignores its own uncertainty: on few samples it interpolates noise, and
on a rugged function it takes local variation for noise. Here theta is sampled from its
posterior, and the kernel of `kriging` gains a short-range term for it, which
are part of the function. The log of that term's weight is the last entry of theta.
"""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from skdominance._gp.inputs import Array, Inputs
from skdominance._gp.kriging import (
    GPKernel,
    compute_inverse_cholesky,
    compute_matern,
    estimate_mean_and_variance,
    get_block_sizes,
    make_default_theta,
)

# Correlation length of the short-range term, in feature ranges: below the resolution
# of the additive basis.
_SHORT_RANGE_LENGTH = 0.02
# Prior mean of the log noise ratio. It is higher than in a search, because a few
# samples cannot rule out noise.
_LOG_NOISE_MEAN = np.log(0.2)
# Prior mean of the log short-range weight. Local variation is rarer than noise.
_LOG_SHORT_RANGE_MEAN = np.log(0.05)
# Prior standard deviations of the blocks of theta: length scales, noise ratio,
# additive amplitudes, input warps (unused) and short-range weight.
_BLOCK_STDS = [1.0, 2.5, 1.5, 0.0, 3.0]
# Exponent of a uniform variable that gives each block's step, in radians. The vector
# blocks mostly take small steps, so that no step size needs tuning.
_STEP_EXPONENTS = np.array([3, 1, 3, 3, 1])
# Steps of the Markov chain: this many, divided by n_samples if that exceeds
# _FULL_CHAIN_SAMPLES. More samples make a step slower and the posterior narrower.
_N_STEPS = 256
_FULL_CHAIN_SAMPLES = 50
# States of the chain that are averaged.
_N_MEMBERS = 16
# Nearest samples whose leave-one-out residuals rescale a standard deviation.
_N_NEIGHBOURS = 8


def _compute_short_range_kernel(X_a: Array, X_b: Array) -> Array:
    """Return the mean over the features of exp(-distance / _SHORT_RANGE_LENGTH)."""
    total = np.zeros((len(X_a), len(X_b)))
    for a, b in zip(X_a.T, X_b.T, strict=True):
        total += np.exp(-np.abs(a[:, None] - b) / _SHORT_RANGE_LENGTH)
    return total / X_a.shape[1]


class _Member:
    """The GP of one theta, conditioned on `inputs` and `y`.

    `short_range` is always the short-range kernel of `inputs` with the training inputs.
    """

    def __init__(
        self, inputs: Inputs, short_range: Array, y: Array, theta: Array
    ) -> None:
        self.theta = theta
        self.kernel = GPKernel(theta[:-1], inputs)
        self.Z, self.A = self.kernel.transform_inputs(inputs)
        self.inverse_cholesky = compute_inverse_cholesky(
            self._compute_correlations(self.Z, self.A, short_range), self.kernel.noise
        )
        self.mean, variance, self.alpha = estimate_mean_and_variance(
            self.inverse_cholesky, y
        )
        log_determinant = np.log(self.inverse_cholesky.diagonal()).sum()
        self.log_likelihood = log_determinant - 0.5 * len(y) * np.log(variance)
        # The variance of Student's t, which results from estimating the scale.
        self.variance = variance * len(y) / max(len(y) - 3, 1)

    def _compute_correlations(self, Z: Array, A: Array, short_range: Array) -> Array:
        smooth = compute_matern(Z, self.Z)[0] + A @ self.A.T
        return smooth + np.exp(self.theta[-1]) * short_range

    def predict(self, inputs: Inputs, short_range: Array) -> tuple[Array, Array]:
        """Return the mean and variance of the noise-free function."""
        Z, A = self.kernel.transform_inputs(inputs)
        correlations = self._compute_correlations(Z, A, short_range)
        prior = 1.0 + np.exp(self.theta[-1]) + (A**2).sum(axis=1)
        explained = ((correlations @ self.inverse_cholesky.T) ** 2).sum(axis=1)
        variance = self.variance * np.maximum(prior - explained, 1e-14)
        return self.mean + correlations @ self.alpha, variance

    def compute_loo_residuals(self) -> tuple[Array, Array]:
        """Return the leave-one-out residuals and their variances."""
        precision = (self.inverse_cholesky**2).sum(axis=0)
        return self.alpha / precision, self.variance / precision


def _combine_moments(moments: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Return the mean and standard deviation of a mixture of (mean, variance)."""
    means, variances = np.swapaxes(moments, 0, 1)
    return means.mean(axis=0), np.sqrt(variances.mean(axis=0) + means.var(axis=0))


def _sample_members(inputs: Inputs, y: Array, start: Array) -> list[_Member]:
    """Sample theta from `start` by preconditioned Crank-Nicolson Metropolis steps.

    A proposal rotates theta towards a draw from its normal prior. That preserves the
    prior, so the likelihood ratio alone decides on acceptance.
    """
    rng = np.random.default_rng(0)
    sizes = [*get_block_sizes(inputs), 1]
    prior_mean = np.append(make_default_theta(inputs), _LOG_SHORT_RANGE_MEAN)
    prior_mean[sizes[0]] = _LOG_NOISE_MEAN
    prior_std = np.repeat(_BLOCK_STDS, sizes)
    make_member = partial(
        _Member, inputs, _compute_short_range_kernel(inputs.X, inputs.X), y
    )
    member = make_member(np.append(start, start[sizes[0]]))
    n_steps = _N_STEPS * min(_FULL_CHAIN_SAMPLES / len(y), 1.0) / _N_MEMBERS
    members = []
    for _ in range(_N_MEMBERS):
        for _ in range(int(n_steps)):
            angles = np.repeat(rng.random(len(sizes)) ** _STEP_EXPONENTS, sizes)
            mean = prior_mean + (member.theta - prior_mean) * np.cos(angles)
            proposal = make_member(rng.normal(mean, prior_std * np.sin(angles)))
            if member.log_likelihood - proposal.log_likelihood < rng.exponential():
                member = proposal
        members.append(member)
    return members


class AveragedPosterior:
    """A mixture of GPs, whose hyperparameters are sampled starting from `theta`."""

    def __init__(self, inputs: Inputs, y: Array, theta: Array) -> None:
        self.X = inputs.X
        self.members = _sample_members(inputs, y, theta)
        self.loo_residuals, self.loo_std = _combine_moments(
            [member.compute_loo_residuals() for member in self.members]
        )
        #: Each member's variance of the noise, and of the short-range term.
        self.noise_variances, self.short_range_variances = np.transpose(
            [
                m.variance * np.exp(m.theta[[inputs.X.shape[1], -1]])
                for m in self.members
            ]
        )

    def predict(self, inputs: Inputs) -> tuple[Array, Array]:
        """Return the mean and standard deviation of the noise-free function.

        The kernel is stationary and most functions are not, so the standard deviation
        grows where the nearest samples' leave-one-out residuals exceed theirs.
        """
        short_range = _compute_short_range_kernel(inputs.X, self.X)
        mean, std = _combine_moments(
            [m.predict(inputs, short_range) for m in self.members]
        )
        nearest = cdist(inputs.X, self.X).argsort(axis=1)[:, :_N_NEIGHBOURS]
        squares = (self.loo_residuals / self.loo_std)[nearest] ** 2
        return mean, std * np.sqrt(np.maximum(squares.mean(axis=1), 1.0))
