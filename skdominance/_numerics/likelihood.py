"""Fit a kernel's gamma, ridge and feature weights by maximum marginal likelihood.

A least-squares SVM is the posterior mean of a Gaussian process, whose marginal
likelihood scores these hyperparameters without a validation set. It is maximised by
Adam (Kingma and Ba, 2015) on mini-batches, so the cost does not grow with n_samples.

The parameter vector `theta` has length n_features + 2: the log weight of each feature
(automatic relevance determination, ARD), the log of a common scale, and the log ridge.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from skdominance._numerics.cholesky import Cholesky
from skdominance._numerics.encoded_target import EncodedTarget
from skdominance._numerics.kernels import DistanceIndex, MetricKernel
from skdominance._threads import limit_blas_threads

# A mini-batch is this fraction of the samples, clipped: a step's cost is cubic in it.
_BATCH_FRACTION = 0.25
_MIN_BATCH_SIZE = 150
_MAX_BATCH_SIZE = 256
_N_ARD_STEPS = 20
_N_ISOTROPIC_STEPS = 12  # fewer, because only two parameters are fitted
_TOTAL_STEP_SIZE = 12.0  # learning rate * n_steps, in log units: can remove a feature
# Adam's decay rates are lower than usual, because there are few steps.
_ADAM_BETA1 = 0.6
_ADAM_BETA2 = 0.9
_ADAM_EPSILON = 0.5  # log-likelihood gradients below this give smaller steps
_LOG_WEIGHT_PRIOR_STD = 1.2  # of the normal prior on each feature's log weight
_LOG_SCALE_PRIOR_STD = 2.0  # of the normal prior on the log of the common scale
# The likelihood counts as at most this many batches, so the prior still regularises.
_MAX_EFFECTIVE_BATCHES = 6
_MAX_EFFECTIVE_OUTPUTS = 3  # the outputs that encode one target are correlated
_INITIAL_RIDGE = 0.1
_MIN_RIDGE = 3e-5  # the smallest for which a float32 factorisation succeeds
_INTERCEPT_VARIANCE = 0.3  # a constant kernel term, which models the intercept
_OVERSAMPLING_EXPONENT = 0.7  # sampling weight = class_count ** -exponent
# A row's noise precision and its chance to be in a batch are its weight to this power.
# At 1, weights that depend on y make the signal in the light rows look like noise.
_WEIGHT_EXPONENT = 0.5
_MIN_WEIGHT = 1e-12  # keeps ridge / weight far from overflow in float32
_MAX_POOL_SIZE = 50_000  # samples that batches are drawn from; bounds the cost
_MIN_DISTANCE = 3e-3  # smaller float32 distances are rounding noise


@dataclass(frozen=True)
class KernelSettings:
    """Fitted hyperparameters. The geometric mean of `weights` is about 1."""

    weights: np.ndarray
    gamma: float
    ridge: float


@limit_blas_threads()
def maximize_marginal_likelihood(
    kernel: MetricKernel, X: np.ndarray, target: EncodedTarget, *, use_ard: bool
) -> KernelSettings:
    """Fit gamma, the ridge and, if `use_ard`, a weight for each feature.

    A row's ridge is the fitted one divided by its weight to `_WEIGHT_EXPONENT`.
    `kernel.metric` must be a distance, not "product".
    """
    n_samples, n_features = X.shape
    batch_size = max(int(_BATCH_FRACTION * n_samples), _MIN_BATCH_SIZE)
    batch_size = min(batch_size, _MAX_BATCH_SIZE, n_samples)
    n_steps = _N_ARD_STEPS if use_ard else _N_ISOTROPIC_STEPS
    # Oversampling rare classes helps to find relevant features, but biases the ridge.
    batches = _draw_batches(target, batch_size, n_steps, oversample=use_ard)
    first_batch = X[batches[0]]
    origin = first_batch.mean(axis=0)
    # At this scale, the kernel value of a typical pair of samples is about 0.5.
    initial_scale = 0.5 / kernel.estimate_typical_distance(first_batch.std(axis=0))
    likelihood_weight = (
        min(n_samples / batch_size, _MAX_EFFECTIVE_BATCHES)
        * min(target.n_outputs, _MAX_EFFECTIVE_OUTPUTS) ** 0.5
    )
    prior_precision = np.r_[
        np.full(n_features, _LOG_WEIGHT_PRIOR_STD**-2), _LOG_SCALE_PRIOR_STD**-2, 0.0
    ]

    weights = target.within_class_weights.clip(_MIN_WEIGHT) ** _WEIGHT_EXPONENT
    theta = np.r_[np.zeros(n_features + 1), np.log(_INITIAL_RIDGE)]
    first_moment = np.zeros_like(theta)
    second_moment = np.zeros_like(theta)
    for step, batch in enumerate(batches, start=1):
        scales = initial_scale * np.exp(theta[:-2] + theta[-2])
        X_batch = ((X[batch] - origin) * scales).clip(-1e6, 1e6).astype(np.float32)
        try:
            gradient = compute_gradient(
                kernel,
                X_batch,
                target.encode_rows(batch),
                np.exp(theta[-1]) / weights[batch],
                use_ard,
            )
        except np.linalg.LinAlgError:
            theta[-1] += 1  # increase the ridge
            continue
        gradient = likelihood_weight * gradient + prior_precision * theta
        first_moment += (1 - _ADAM_BETA1) * (gradient - first_moment)
        second_moment += (1 - _ADAM_BETA2) * (gradient**2 - second_moment)
        decay = min(1, 2 * (n_steps + 1 - step) / n_steps)  # linear in the second half
        learning_rate = _TOTAL_STEP_SIZE / n_steps * decay / (1 - _ADAM_BETA1**step)
        gradient_rms = np.sqrt(second_moment / (1 - _ADAM_BETA2**step))
        theta -= learning_rate * first_moment / (gradient_rms + _ADAM_EPSILON)
    gamma = kernel.to_gamma(initial_scale * float(np.exp(theta[-2])))
    return KernelSettings(np.exp(theta[:-2]), gamma, np.exp(theta[-1]) + _MIN_RIDGE)


def _draw_batches(
    target: EncodedTarget, batch_size: int, n_batches: int, *, oversample: bool
) -> list[np.ndarray]:
    """Return the sample indices of each batch; `oversample` favours rare classes."""
    n_samples = len(target.values)
    pool = np.arange(n_samples)
    if batch_size == n_samples:
        return [pool] * n_batches
    rng = np.random.default_rng(0)
    if n_samples > _MAX_POOL_SIZE:
        pool = rng.choice(n_samples, _MAX_POOL_SIZE, replace=False)
    # Weighted sampling without replacement: take the smallest Exp(1) / weight.
    keys = rng.standard_exponential((n_batches, len(pool)), dtype=np.float32)
    keys /= target.within_class_weights[pool] ** _WEIGHT_EXPONENT
    if oversample and target.are_classes:
        inverse_weights = np.bincount(target.values) ** _OVERSAMPLING_EXPONENT
        keys *= inverse_weights[target.values[pool]]
    return list(pool[keys.argpartition(batch_size, axis=1)[:, :batch_size]])


def compute_gradient(
    kernel: MetricKernel,
    X: np.ndarray,
    Y: np.ndarray,
    ridges: np.ndarray,
    use_ard: bool,
) -> np.ndarray:
    """Return the gradient in `theta` of the negative log likelihood per output.

    `X` is scaled float32, `Y` has shape (n_samples, n_outputs), and `ridges` has one
    entry per sample. The signal variance is profiled out. With C the covariance and
    ``a = inv(C) y``, a change dC adds ``sum(W * dC) / 2``, where
    ``W = inv(C) - n a a' / (y' a)`` (Rasmussen and Williams, 2006, section 5.4.1).
    Without `use_ard`, the entries of the features are zero.
    """
    n_samples, n_features = X.shape
    index = DistanceIndex(X, kernel.metric)
    distances = index.compute_distances(X)
    np.fill_diagonal(distances, 0)
    gram = kernel.profile(distances.copy())
    factor = Cholesky(gram + _INTERCEPT_VARIANCE, ridges + _MIN_RIDGE)
    centred = (Y - np.average(Y, 0, 1 / ridges)).T
    coef = factor.solve(centred)
    coef *= (n_samples / (abs(np.vdot(coef, centred)) or 1.0)) ** 0.5
    W = factor.compute_inverse()
    W -= coef.T * coef if len(coef) == 1 else coef.T @ coef
    gradient = np.zeros(n_features + 2)
    gradient[-1] = W.diagonal() @ ridges / 2

    # Chain rule through the distances, counting each pair of samples once.
    W *= kernel.compute_negative_derivative(distances, gram)
    W *= _get_upper_triangle_mask(n_samples)
    if not use_ard:
        gradient[-2] = -np.vdot(W, distances) * (1 + (kernel.metric == "squared"))
        return gradient
    if kernel.metric == "manhattan":
        from skdominance._numerics.kernel_loops import sum_weighted_distances

        gradient[:-2] = -sum_weighted_distances(index.Z_T, W)
    else:
        W *= 2 if kernel.metric == "squared" else 1 / distances.clip(_MIN_DISTANCE)
        degrees = W.sum(axis=0) + W.sum(axis=1)
        gradient[:-2] = np.einsum("ij,ij->j", X, 2 * (W @ X)) - degrees @ X**2
    gradient[-2] = gradient[:-2].sum()
    return gradient


@lru_cache(maxsize=8)
def _get_upper_triangle_mask(size: int) -> np.ndarray:
    return np.triu(np.ones((size, size), np.float32), 1)
