"""Fit a hinge-loss SVM on one fold and predict, without an estimator's overhead.

With few features, the SMO solver computes kernel rows on demand, in a cache of bounded
size. With many, BLAS precomputes the Gram matrix. Both use float32. If rounding would
affect the decision values, the fold is solved again from a Gram matrix computed in
float64. If that cannot match LIBSVM either, the caller falls back to LIBSVM.
"""

import math
import threading
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import DTypeLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from skdominance._hinge.fold_matrix import ScaledView
from skdominance._hinge.settings import HingeSettings, get_hinge_settings
from skdominance._numerics.kernels import HingeKernel
from skdominance._numerics.one_vs_one import compute_pair_decisions

_MIN_GRAM_FEATURES = 64  # from here, one matrix product is faster than single rows
_MAX_GRAM_SIZE = 2**24  # elements: 128 MB in float64
_MAX_CACHE_SIZE = 2**26  # elements: 256 MB of float32 kernel rows
_MAX_DECISIONS = 2**25  # elements: 256 MB in float64
_MAX_ERROR_TO_TOL = 2  # two exact solvers differ by about this multiple of tol
_NEGLIGIBLE_FRACTION = 0.01  # of the test samples, or of their decision values' IQR
_DEFAULT_MAX_ITER = 2_000_000  # replaces max_iter=-1


class SolverFallbackError(Exception):
    """The SMO solver cannot match LIBSVM on this fold."""


@dataclass
class HingeModel:
    """An SVM fitted on a fold. See `_numerics.one_vs_one` for the layout of `coef`."""

    kernel: HingeKernel
    X: ScaledView
    labels: np.ndarray
    coef: np.ndarray
    bias: np.ndarray
    tol: float
    allow_fallback: bool
    #: `X` as an array if the Gram matrix is precomputed, else None.
    X_array: np.ndarray | None = None

    @np.errstate(all="ignore")
    def compute_decisions(self) -> np.ndarray:
        """Return the (n_pairs, n_test) decision values of the fold's test rows."""
        from skdominance._hinge.smo import add_kernel_expansion

        n_train = len(self.labels)
        kernel = self.kernel
        if (X := self.X_array) is None:
            n_test = len(self.X.fold.matrix) - n_train
            decisions = self.bias[:, None].repeat(n_test, axis=1)
            features = self.X.to_features(center=kernel.is_radial)
            add_kernel_expansion(
                features[:], kernel[:], self.labels, self.coef, decisions
            )
        else:
            K = kernel.compute_matrix(X[n_train:], X[:n_train]).T
            decisions = compute_pair_decisions(K, self.labels, self.coef, self.bias)
        if not math.isfinite(decisions.sum()):
            raise self.make_convergence_error()
        if self.allow_fallback and self._is_within_rounding_error(decisions):
            raise SolverFallbackError
        return decisions

    def estimate_error(self) -> float:
        """Estimate the rounding error that float32 causes in a decision value."""
        error = self.kernel.estimate_error(
            self.X.compute_means(), self.X.compute_variances()
        )
        return error * math.sqrt(np.vdot(self.coef, self.coef) / len(self.bias))

    def make_convergence_error(self) -> Exception:
        # After a fallback, LIBSVM applies its own iteration limit and warning.
        return SolverFallbackError() if self.allow_fallback else ConvergenceWarning()

    def _is_within_rounding_error(self, decisions: np.ndarray) -> bool:
        """Return whether rounding can change the sign or rank of many `decisions`."""
        n_test = decisions.shape[1]
        n_near_zero = (np.abs(decisions) < self.tol).sum(axis=1).max()
        if n_near_zero > 1 + _NEGLIGIBLE_FRACTION * n_test:
            return True
        if self.kernel.is_narrow(self.X.compute_variances()):
            return False  # kernel values near 0 keep their relative precision
        ordered = np.sort(decisions, axis=1)
        min_iqr = (ordered[:, -1 - n_test // 4] - ordered[:, n_test // 4]).min()
        return bool(_NEGLIGIBLE_FRACTION * min_iqr < self.estimate_error())


class HingeSolver(threading.local):
    """Fits folds, reusing thread-local buffers for kernel values."""

    def __init__(self) -> None:
        self._buffers: dict[str, np.ndarray] = {}

    @np.errstate(all="ignore")  # an overflow is reported as a convergence failure
    def fit(
        self,
        settings: HingeSettings,
        X: ScaledView,
        labels: np.ndarray,
        weights: np.ndarray,
        *,
        allow_fallback: bool,
    ) -> HingeModel:
        """Fit on the training rows of `X`, with `labels` in ``range(n_classes)``.

        Raises `SolverFallbackError` if the caller should use LIBSVM. Without
        `allow_fallback`, that happens only if the fold is too large or numba is
        disabled: unavoidable rounding errors are accepted, and non-convergence raises
        `ConvergenceWarning`.
        """
        from skdominance._hinge.smo import MAX_SAMPLES  # numba is slow to import
        from skdominance._numerics.jit import IS_COMPILED

        n_train = len(labels)
        n_samples = len(X.fold.matrix)
        n_classes = int(labels.max()) + 1
        n_pairs = math.comb(n_classes, 2)
        n_decisions = n_pairs * (n_samples - n_train)
        if n_train > MAX_SAMPLES or n_decisions > _MAX_DECISIONS or not IS_COMPILED:
            raise SolverFallbackError
        kernel = settings.make_kernel(X)
        if allow_fallback and kernel.is_ill_conditioned(
            X.compute_means(), X.compute_variances()
        ):
            raise SolverFallbackError
        coef = np.zeros((n_classes - 1, n_train))
        bias = np.zeros(n_pairs)
        model = HingeModel(kernel, X, labels, coef, bias, settings.tol, allow_fallback)
        can_precompute = n_train * n_samples <= _MAX_GRAM_SIZE
        if can_precompute and len(X.selected) >= _MIN_GRAM_FEATURES:
            model.X_array = X.to_features(center=kernel.is_radial).to_array()
        self._solve_dual(model, settings, weights)
        if model.estimate_error() > _MAX_ERROR_TO_TOL * settings.tol:
            if can_precompute:
                model.X_array = X.to_array()
                self._solve_dual(model, settings, weights)
            elif allow_fallback:
                raise SolverFallbackError
        return model

    def _solve_dual(
        self, model: HingeModel, settings: HingeSettings, weights: np.ndarray
    ) -> None:
        """Fill `model.coef` and `model.bias`."""
        from skdominance._hinge.smo import SIMD_WIDTH, solve_one_vs_one

        kernel = model.kernel
        n_train = len(model.labels)
        features = model.X.to_features(center=kernel.is_radial)
        if model.X_array is None:
            gram = np.zeros((0, 0), np.float32)
            diagonal = (
                1.0
                if kernel.is_radial
                else kernel.compute_diagonal(features.to_array()[:n_train])
            )
        else:
            train = model.X_array[:n_train]
            out = self._get_buffer("gram", n_train**2, train.dtype).reshape(n_train, -1)
            gram = np.asarray(kernel.compute_matrix(train, train, out), np.float32)
            diagonal = gram.diagonal()
            features = features._replace(selected=features.selected[:0])  # not needed
        cache_size = min(_MAX_CACHE_SIZE, n_train * (n_train + SIMD_WIDTH))
        has_converged = solve_one_vs_one(
            (features[:], kernel[:], gram, diagonal + settings.ridge / weights),
            model.labels,
            settings.C * weights,
            settings.tol,
            settings.max_iter if settings.max_iter >= 0 else _DEFAULT_MAX_ITER,
            self._get_buffer("cache", cache_size, np.float32),
            model.coef,
            model.bias,
        )
        if not has_converged:
            raise model.make_convergence_error()

    def _get_buffer(self, name: str, size: int, dtype: DTypeLike) -> np.ndarray:
        """Return `size` uninitialised elements. Reuse avoids costly page faults."""
        n_bytes = size * np.dtype(dtype).itemsize
        if len(self._buffers.get(name, ())) < n_bytes:
            self._buffers[name] = np.empty(n_bytes, dtype=np.uint8)
        return self._buffers[name][:n_bytes].view(dtype)


@cache
def load_solver() -> None:
    """Compile the solver, or load it from numba's cache, by fitting two samples."""
    from skdominance._numerics.jit import IS_COMPILED

    settings = get_hinge_settings(SVC())
    if settings and IS_COMPILED:
        X = ScaledView.from_matrix(np.eye(3), 2)
        model = HingeSolver().fit(
            settings, X, np.arange(2), np.ones(2), allow_fallback=False
        )
        model.compute_decisions()
