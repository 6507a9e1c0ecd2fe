"""Kernel functions of the least-squares SVMs and of the hinge-loss SVMs.

`X` has shape (n_samples, n_features) and `Z` has shape (n_points, n_features).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

# Elements per block of a kernel matrix, so that a block stays in the CPU cache.
_BLOCK_SIZE = 2**17
_MIN_BLOCK_ROWS = 64  # limits the per-block overhead when there are many points
# Arguments of exp(-x) are clipped, because subnormal numbers slow BLAS down.
_MAX_METRIC_EXPONENT = 25.0
_MAX_RBF_EXPONENT = 60
# Differences, about 2 ms, up to which SciPy computes float64 Manhattan distances. A
# small model then neither compiles nor imports numba.
_MAX_CDIST_SIZE = 2**21
# Points up to which a model predicts wholly in the dtype of its coefficients. In
# float64 that takes microseconds for a row, and saves the import of numba.
_MAX_SMALL_MODEL_POINTS = 500
_FLOAT32_ROUNDOFF = 2.0**-24
_FLOAT64_ROUNDOFF = 2.0**-53

Metric = Literal["manhattan", "euclidean", "squared", "product"]


def compute_squared_norms(X: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", X, X)


def estimate_median(X: np.ndarray, step: int) -> np.ndarray:
    """Return the upper median of each column of ``X[::step]``: a robust origin."""
    sample = np.sort(X[::step], axis=0)
    return sample[len(sample) // 2]


class DistanceIndex:
    """The points `Z`, transposed for fast computation of `metric` to them."""

    def __init__(self, Z: np.ndarray, metric: Metric) -> None:
        self.metric = metric
        # Appending 1 and |z|^2 to each point lets one matrix product give
        # |x - z|^2 = -2 x.z + |x|^2 + |z|^2.
        is_augmented = metric in ("euclidean", "squared")
        self.Z_T = np.ones((Z.shape[1] + 2 * is_augmented, len(Z)), Z.dtype)
        self.Z_T[: Z.shape[1]] = Z.T
        if is_augmented:
            self.Z_T[-1] = compute_squared_norms(Z)

    def compute_distances(self, X: np.ndarray, start: int = 0) -> np.ndarray:
        """Return the metric between `X` and ``Z[start:]``, in the dtype of `X`."""
        Z_T = self.Z_T[:, start:]
        if self.metric == "product":
            return X @ Z_T
        if self.metric == "manhattan":
            if X.dtype == np.float64 and len(X) * Z_T.size <= _MAX_CDIST_SIZE:
                return cdist(X, np.ascontiguousarray(Z_T.T), "cityblock")
            from skdominance._numerics.kernel_loops import fill_manhattan_distances

            out = np.empty((len(X), Z_T.shape[1]), X.dtype)
            fill_manhattan_distances(np.ascontiguousarray(X), self.Z_T, out)
            return out
        augmented = np.ones((len(X), len(Z_T)), Z_T.dtype)
        np.multiply(X, -2, out=augmented[:, :-2])
        augmented[:, -2] = compute_squared_norms(X)
        squares = (augmented @ Z_T).astype(X.dtype, copy=False)
        np.abs(squares, out=squares)  # rounding can make a zero distance negative
        return squares if self.metric == "squared" else np.sqrt(squares, out=squares)


@dataclass(frozen=True)
class MetricKernel:
    """A least-squares SVM's kernel ``profile(metric(x, z))``, at ``gamma=1``.

    `profile` may overwrite its argument. For another gamma, multiply the inputs by
    ``stretch(gamma)``.
    """

    metric: Metric
    profile: Callable[[np.ndarray], np.ndarray]

    def compute_negative_derivative(
        self, distances: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """Return ``-profile'(distances)``, given ``values = profile(distances)``."""
        if self.profile is _evaluate_matern:
            return values * distances / (1 + distances)
        return values

    def to_input_scale(self, gamma: float) -> float:
        """Return the input scale that is equivalent to `gamma`."""
        return gamma if self.metric in ("manhattan", "euclidean") else gamma**0.5

    def to_gamma(self, scale: float) -> float:
        """Return the gamma that is equivalent to multiplying the inputs by `scale`."""
        return scale if self.metric in ("manhattan", "euclidean") else scale**2

    def estimate_typical_distance(self, stds: np.ndarray) -> float:
        """Return the norm of the features' standard deviations, or 1 if it is 0."""
        norm = np.linalg.norm(stds, 1 if self.metric == "manhattan" else 2)
        return float(norm) or 1.0

    def compute_gram(self, X: np.ndarray) -> np.ndarray:
        """Return ``K(X, X)``. Only the upper triangle is initialised."""
        gram = np.empty((len(X), len(X)), X.dtype)
        index = DistanceIndex(X, self.metric)
        for block in _make_blocks(len(X), len(X)):
            distances = index.compute_distances(X[block], block.start)
            if self.metric != "product":
                np.fill_diagonal(distances, 0)
            gram[block, block.start :] = self.profile(distances)
        return gram

    def compute_matrix(self, X: np.ndarray, Z: np.ndarray) -> np.ndarray:
        """Return ``K(X, Z)``."""
        return self.profile(DistanceIndex(Z, self.metric).compute_distances(X))

    def compute_weighted_sums(
        self, X: np.ndarray, Z: np.ndarray, coef: np.ndarray
    ) -> np.ndarray:
        """Return ``K(X, Z) @ coef.T``, in blocks of rows to bound the memory.

        Matrix products are computed in the dtype of `coef`. Their rounding depends on
        the number of rows, which shows in float32: large coefficients amplify it.
        """
        is_small = len(Z) <= _MAX_SMALL_MODEL_POINTS
        if is_small:
            X = X.astype(coef.dtype, copy=False)
        if is_small or self.metric != "manhattan":
            Z = Z.astype(coef.dtype, copy=False)
        index = DistanceIndex(Z, self.metric)
        sums = np.empty((len(X), len(coef)))
        for block in _make_blocks(len(X), len(Z)):
            sums[block] = self.profile(index.compute_distances(X[block])) @ coef.T
        return sums


def _make_blocks(n_rows: int, n_columns: int) -> list[slice]:
    size = max(_MIN_BLOCK_ROWS, _BLOCK_SIZE // n_columns)
    return [slice(start, start + size) for start in range(0, n_rows, size)]


def _evaluate_exponential(distances: np.ndarray, slope: float = 0.0) -> np.ndarray:
    """Return ``(1 + slope * distances) * exp(-distances)``, overwriting `distances`."""
    if distances.dtype == np.float32:  # float64 does not import numba
        from skdominance._numerics.jit import IS_COMPILED
        from skdominance._numerics.kernel_loops import apply_exponential

        if IS_COMPILED:
            values = distances.reshape(-1)
            maximum = np.float32(_MAX_METRIC_EXPONENT)
            apply_exponential(values, np.float32(slope), maximum)
            return values.reshape(distances.shape)
    distances.clip(0, _MAX_METRIC_EXPONENT, out=distances)
    factor = 1 + slope * distances if slope else None
    values = np.exp(np.negative(distances, out=distances), out=distances)
    return values if factor is None else np.multiply(values, factor, out=values)


def _evaluate_matern(distances: np.ndarray) -> np.ndarray:
    return _evaluate_exponential(distances, slope=1.0)


def _evaluate_polynomial(products: np.ndarray, degree: int = 2) -> np.ndarray:
    return (1 + products) ** degree


KERNELS = {
    "laplace_l1": MetricKernel("manhattan", _evaluate_exponential),
    "laplace_l2": MetricKernel("euclidean", _evaluate_exponential),
    "matern": MetricKernel("euclidean", _evaluate_matern),
    "rbf": MetricKernel("squared", _evaluate_exponential),
    "linear": MetricKernel("product", np.asarray),
    "poly": MetricKernel("product", _evaluate_polynomial),
}


def get_kernel(name: str, degree: int = 2) -> MetricKernel:
    """Return the kernel `name` of `KERNELS`. Only "poly" uses `degree`."""
    if name not in list(KERNELS):  # a list, because `name` may be unhashable
        raise ValueError(f"kernel must be one of {list(KERNELS)}, got {name!r}.")
    if name == "poly":
        return MetricKernel("product", partial(_evaluate_polynomial, degree=degree))
    return KERNELS[name]


class HingeKernel(NamedTuple):
    """``(coef0 + slope * x.z) ** degree * exp(-gamma * |x - z| ** 2)``.

    `_hinge.smo._compute_kernel_row` is the compiled form. `means` and `variances` are
    those of the training features.
    """

    coef0: float = 0.0
    slope: float = 1.0
    degree: int = 0
    gamma: float = 0.0

    @property
    def is_radial(self) -> bool:
        """Whether the kernel is translation invariant."""
        return not self.degree

    def is_narrow(self, variances: np.ndarray) -> bool:
        """Return whether typical kernel values are closer to 0 than to 1."""
        return self.is_radial and self.gamma * float(variances.sum()) > 1

    def is_ill_conditioned(self, means: np.ndarray, variances: np.ndarray) -> bool:
        """Return whether rounding dominates LIBSVM's result, so that none can match it.

        LIBSVM computes distances from uncentred inner products, in float64.
        """
        squared_norm = float(means @ means + variances.sum())
        return not self.gamma * squared_norm * _FLOAT64_ROUNDOFF < _FLOAT32_ROUNDOFF

    def estimate_error(self, means: np.ndarray, variances: np.ndarray) -> float:
        """Estimate the absolute rounding error of a kernel value in float32."""
        total_variance = float(variances.sum())
        squared_norm = total_variance + float(means @ means)
        magnitude = np.float64(self.coef0 + self.slope * squared_norm) ** self.degree
        return float(_FLOAT32_ROUNDOFF * (1 + self.gamma * total_variance) * magnitude)

    def compute_diagonal(self, X: np.ndarray) -> np.ndarray:
        """Return the diagonal of ``K(X, X)``."""
        return (self.coef0 + self.slope * compute_squared_norms(X)) ** self.degree

    def compute_matrix(
        self, X: np.ndarray, Z: np.ndarray, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Return ``K(X, Z)`` in the dtype of the inputs."""
        if self.is_radial:
            return self._compute_rbf(X, Z, out)
        values = np.matmul(self.slope * X, Z.T, out=out)
        values += self.coef0
        base = values.copy() if self.degree > 1 else values
        for _ in range(self.degree - 1):  # much faster than np.power
            values *= base
        if self.gamma:
            values *= self._compute_rbf(X, Z, None)
        return values

    def _compute_rbf(
        self, X: np.ndarray, Z: np.ndarray, out: np.ndarray | None
    ) -> np.ndarray:
        # Centring avoids cancellation in distances computed from inner products.
        origin = estimate_median(Z, step=len(Z) // 30 + 1)
        left = self._extend_features(X, origin, norm_column=-1)
        right = self._extend_features(Z, origin, norm_column=-2)
        exponent = np.matmul(left, right.T, out=out)
        return np.exp(exponent.clip(-_MAX_RBF_EXPONENT, 0, out=exponent), out=exponent)

    def _extend_features(
        self, X: np.ndarray, origin: np.ndarray, norm_column: int
    ) -> np.ndarray:
        """Return ``u = sqrt(2 * gamma) * (X - origin)`` with two more columns.

        `norm_column` is ``-|u| ** 2 / 2`` and the other is 1, so that the product of
        two such matrices is ``-gamma * |x - z| ** 2``.
        """
        augmented = np.empty_like(X, shape=(len(X), X.shape[1] + 2))
        scaled = np.subtract(X, origin, out=augmented[:, :-2])
        scaled *= float(2 * self.gamma) ** 0.5
        augmented[:, -2:] = 1.0
        augmented[:, norm_column] = -0.5 * compute_squared_norms(scaled)
        return augmented


def compute_scale_gamma(n_features: int, variance: float) -> float:
    """Return the value of ``gamma="scale"``, as `sklearn.svm.SVC` defines it."""
    return 1.0 / (n_features * float(variance)) if variance > 0 else 1.0
