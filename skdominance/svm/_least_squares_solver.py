"""Solve a least-squares SVM on plain arrays.

With K the kernel matrix and R the diagonal matrix of per-sample ridges, the exact model
is ``f(x) = k(x) . coef + intercept``, where ``(K + R) coef + intercept = Y`` and the
coefficients sum to zero (Suykens and Vandewalle, 1999).

Above `MAX_EXACT_ROWS` samples, K is exact within partitions of neighbouring samples,
and is replaced by its Nystrom approximation Q between them. This is the partially
independent conditional approximation (Snelson and Ghahramani, 2007). Its time is linear
in n_samples, and partitions are solved in parallel.

`Y` and `coef` have shape (n_outputs, n_samples).
"""

import math
from dataclasses import dataclass

import numpy as np

from skdominance._numerics.cholesky import Cholesky, subtract_products
from skdominance._numerics.kernels import (
    MetricKernel,
    compute_squared_norms,
    estimate_median,
)
from skdominance._threads import limit_blas_threads, run_parallel
from skdominance.svm._partition import SplitNode, assign_partitions, partition_samples

#: At this many samples, the exact and approximate solutions take about the same time.
MAX_EXACT_ROWS = 4500
# The time per sample is quadratic in each of these three.
_MAX_PARTITION_SIZE = 640  # samples
_HALO_RATIO = 1.0  # halo samples per sample of a partition
_N_LANDMARKS = 256  # of the Nystrom approximation

# float32 is twice as fast. It is used if its rounding error, which grows with n_samples
# and with the distance from the origin, is far below the ridge.
_MIN_FLOAT32_SAMPLES = 100  # below this, the saving is negligible
_MIN_FLOAT32_RIDGE_PER_SAMPLE = 1e-7
_MAX_FLOAT32_NORM = 100.0  # in length scales of the kernel
_MAX_RIDGE = 1e30  # of a sample with a tiny weight; does not overflow float32
_MAX_COORDINATE = 1e15  # its square does not overflow float32
#: Relative ridge on the landmarks' Gram matrix, which duplicates would make singular.
_JITTER = {np.dtype(np.float32): 1e-3, np.dtype(np.float64): 1e-7}


@dataclass(frozen=True)
class Rescaling:
    """``(X - origin) * scale`` as `dtype`. The kernel then has ``gamma=1``."""

    origin: np.ndarray
    scale: float
    dtype: type

    def __call__(self, X: np.ndarray) -> np.ndarray:
        rescaled = X - self.origin
        rescaled *= self.scale
        rescaled.clip(-_MAX_COORDINATE, _MAX_COORDINATE, out=rescaled)
        return rescaled.astype(self.dtype, copy=False)


@dataclass(frozen=True)
class Solution:
    """A fitted model without its training samples, which an ensemble pickles once."""

    kernel: MetricKernel
    rescale: Rescaling
    tree: SplitNode | int
    #: For each partition, the indices of its support vectors and their coefficients.
    supports: list[np.ndarray]
    coefs: list[np.ndarray]
    intercept: np.ndarray

    def predict(
        self, X_train: np.ndarray, X: np.ndarray, *, is_fast: bool
    ) -> np.ndarray:
        """Return (n_samples, n_outputs) values. `X_train` is already rescaled.

        With `is_fast`, a row's rounding error may depend on the other rows of `X`.
        """
        X = self.rescale(X)
        outputs = np.empty((len(X), len(self.intercept)))
        for leaf, indices in assign_partitions(self.tree, X, np.arange(len(X))).items():
            coef = self.coefs[leaf].astype(X.dtype if is_fast else float, copy=False)
            outputs[indices] = self.kernel.compute_weighted_sums(
                X[indices], X_train[self.supports[leaf]], coef
            )
        return outputs + self.intercept


@dataclass(frozen=True)
class _TrainingSet:
    X: np.ndarray
    Y: np.ndarray
    ridges: np.ndarray

    def __getitem__(self, indices: np.ndarray) -> "_TrainingSet":
        return _TrainingSet(self.X[indices], self.Y[:, indices], self.ridges[indices])


#: The `tree`, `supports`, `coefs` and `intercept` of a `Solution`.
_Expansion = tuple[SplitNode | int, list[np.ndarray], list[np.ndarray], np.ndarray]


def solve_least_squares(
    kernel: MetricKernel,
    gamma: float,
    X: np.ndarray,
    Y: np.ndarray,
    ridges: np.ndarray,
    n_jobs: int | None,
) -> tuple[Solution, np.ndarray]:
    """Return the solution, and the rescaled `X` that its `predict` takes."""
    origin = estimate_median(X, step=math.ceil(len(X) / 64))
    if kernel.metric == "product":  # not translation invariant
        origin = np.zeros_like(origin)
    input_scale = kernel.to_input_scale(gamma)
    X = Rescaling(origin, input_scale, np.float64)(X)
    ridges = ridges.clip(max=_MAX_RIDGE)
    Y_mean = np.average(Y, 1, 1 / ridges, keepdims=True)
    Y = Y - Y_mean
    Y_scale = float(np.abs(Y).max()) or 1.0
    Y /= Y_scale

    def solve_with_dtype(dtype: type) -> tuple[Solution, np.ndarray]:
        data = _TrainingSet(X.astype(dtype, copy=False), Y, ridges)
        tree, supports, coefs, intercept = (
            _solve_exact(kernel, data)
            if len(X) <= MAX_EXACT_ROWS
            else _solve_partitioned(kernel, data, n_jobs)
        )
        coefs = [(coef * Y_scale).astype(dtype) for coef in coefs]
        intercept = intercept * Y_scale + Y_mean[:, 0]
        rescale = Rescaling(origin, input_scale, dtype)
        return Solution(kernel, rescale, tree, supports, coefs, intercept), data.X

    system_size = min(len(X), MAX_EXACT_ROWS)
    if (
        kernel.metric != "product"
        and system_size >= _MIN_FLOAT32_SAMPLES
        and 1e-20 < Y_scale < 1e20  # the coefficients are stored in the unit of Y
        and 1 / np.mean(1 / ridges) > _MIN_FLOAT32_RIDGE_PER_SAMPLE * system_size
        and compute_squared_norms(X).max() < _MAX_FLOAT32_NORM**2
    ):
        try:
            return solve_with_dtype(np.float32)
        except np.linalg.LinAlgError:
            pass
    return solve_with_dtype(np.float64)


def _solve_exact(kernel: MetricKernel, data: _TrainingSet) -> _Expansion:
    factor = Cholesky(kernel.compute_gram(data.X), data.ridges)
    solved = factor.solve(np.vstack([data.Y, np.ones(len(data.X))])).astype(np.float64)
    intercept = solved[:-1].sum(axis=1) / solved[-1].sum()
    coef = solved[:-1] - intercept[:, None] * solved[-1]
    return 0, [np.arange(len(data.X))], [coef], intercept


@limit_blas_threads()
def _solve_partitioned(
    kernel: MetricKernel, data: _TrainingSet, n_jobs: int | None
) -> _Expansion:
    """Fit a global model on Nystrom features, then each partition to its residuals."""
    tree, partitions = partition_samples(data.X, _MAX_PARTITION_SIZE, _HALO_RATIO)
    # Equal spacing in partition order distributes the landmarks evenly.
    positions = np.linspace(0, len(data.X) - 1, _N_LANDMARKS).astype(np.intp)
    landmark_indices = np.concatenate([part.indices for part in partitions])[positions]
    basis = _NystromBasis(kernel, data.X[landmark_indices])

    tasks = ((data[part.indices],) for part in partitions)
    n_features = _N_LANDMARKS + 1
    totals = np.zeros((n_features + len(data.Y),) * 2)
    for products in run_parallel(basis.compute_normal_equations, tasks, n_jobs):
        totals += products
    penalty = np.r_[np.ones(_N_LANDMARKS), 0.0]  # the intercept is not penalised
    factor = Cholesky(totals[:n_features, :n_features].copy(), penalty)
    weights = factor.solve(totals[n_features:, :n_features])

    extended = [np.r_[part.indices, part.halo] for part in partitions]
    residual_tasks = ((data[indices], weights) for indices in extended)
    coefs = list(run_parallel(basis.fit_residuals, residual_tasks, n_jobs))
    supports = [np.r_[rows, landmark_indices].astype(np.int32) for rows in extended]
    return tree, supports, coefs, weights[:, -1]


class _NystromBasis:
    """Features F of shape (n_landmarks, n_samples), such that ``Q = F.T @ F``."""

    def __init__(self, kernel: MetricKernel, landmarks: np.ndarray) -> None:
        self.kernel = kernel
        self.landmarks = landmarks
        gram = np.triu(kernel.compute_gram(landmarks)).astype(np.float64)
        jitter = _JITTER[landmarks.dtype] * (gram.diagonal().mean() or 1.0)
        whitener = Cholesky(gram, jitter).whiten(np.eye(len(gram)))
        self.whitener = whitener.astype(landmarks.dtype)

    def compute_normal_equations(self, data: _TrainingSet) -> np.ndarray:
        """Return ``A @ inv(K - Q + R) @ A.T``, where A stacks F, ones and Y."""
        F, factor = self._decompose_kernel(data)
        A = np.vstack([F, np.ones(len(data.X)), data.Y], dtype=F.dtype)
        whitened = factor.whiten(A)
        return whitened @ whitened.T

    def fit_residuals(self, data: _TrainingSet, weights: np.ndarray) -> np.ndarray:
        """Return the coefficients of the samples in `data`, then of the landmarks.

        `weights` is the global model, of shape (n_outputs, n_landmarks + 1). Its last
        column is the intercept.
        """
        F, factor = self._decompose_kernel(data)
        slopes = weights[:, :-1].astype(F.dtype)
        coef = factor.solve(data.Y - slopes @ F - weights[:, -1:])
        return np.hstack([coef, (slopes - coef @ F.T) @ self.whitener.T])

    def _decompose_kernel(self, data: _TrainingSet) -> tuple[np.ndarray, Cholesky]:
        """Return F, and the Cholesky factor of ``K - Q + R``."""
        F = self.whitener.T @ self.kernel.compute_matrix(self.landmarks, data.X)
        gram = self.kernel.compute_gram(data.X)
        subtract_products(gram, F)
        return F, Cholesky(gram, data.ridges)
