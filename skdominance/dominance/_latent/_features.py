"""The basis functions of the latent scores, in groups with a common prior variance."""

import numpy as np
from scipy.linalg import eigh
from sklearn.metrics.pairwise import rbf_kernel

from skdominance._gp.inputs import InputMap
from skdominance.dominance._objective_values import Array, Indices

_MAX_COSINES = 16  # per variable
_MAX_COSINE_COLUMNS = 1_000  # over all variables; bounds the size of the Gram matrix
_MAX_COSINE_ELEMENTS = 20_000_000  # columns times solutions: 160 MB
_N_LANDMARKS = 160  # samples in the Nystroem approximation of the RBF kernel
_N_COMPONENTS = 80  # leading eigenvectors kept from that approximation
# RBF length scale, in standard deviations per variable. At this length the leading
# components approximate low-order polynomials.
_LENGTH_SCALE = 3.0
# Initial prior variances of the linear, input-warp, cosine and RBF groups.
_INITIAL_VARIANCES = [1.0, 1.0, 0.1, 200.0]


class LatentFeatures:
    """Per variable a linear term, two input warps and cosines; then RBF components.

    The first `n_variables` columns are the standardised variables. The kernel-PCA
    components of the RBF kernel model interactions. `groups` holds each column's group
    index, and `variances` each group's initial prior variance.
    """

    def __init__(self, X: Array) -> None:
        self.n_variables = d = X.shape[1]
        self.input_map = InputMap.fit(X, warp_inputs=True)
        X_unit = self.input_map(X).X
        self.mean = X_unit.mean(axis=0)
        self.std = np.maximum(X_unit.std(axis=0), 1e-12)
        n_cosines = min(
            _MAX_COSINES, _MAX_COSINE_COLUMNS // d, _MAX_COSINE_ELEMENTS // X.size
        )
        self.frequencies = np.arange(1.0, n_cosines + 1)

        rows = np.random.default_rng(0).permutation(len(X))[:_N_LANDMARKS]
        self.landmarks = (X_unit[rows] - self.mean) / self.std
        kernel = self._compute_kernel(self.landmarks)
        kernel -= kernel.mean(axis=0)
        kernel -= kernel.mean(axis=1, keepdims=True)
        eigenvalues, eigenvectors = eigh(kernel, driver="evd")
        leading = np.flatnonzero(eigenvalues > 1e-8)[-_N_COMPONENTS:]
        self.components = eigenvectors[:, leading] / np.sqrt(eigenvalues[leading])

        group_sizes = [1] * 3 * d + [n_cosines] * d + [len(leading)]
        self.groups: Indices = np.repeat(np.arange(len(group_sizes)), group_sizes)
        self.variances = np.repeat(_INITIAL_VARIANCES, [d, 2 * d, d, 1])

    def _compute_kernel(self, Z: Array) -> Array:
        return rbf_kernel(
            Z, self.landmarks, 0.5 / (self.n_variables * _LENGTH_SCALE**2)
        )

    def __call__(self, X: Array) -> Array:
        """Return the basis functions' values, one row per solution."""
        inputs = self.input_map(X)
        X_unit = inputs.X
        input_warps = inputs.input_warps.reshape(len(X), -1)
        Z = (X_unit - self.mean) / self.std
        angles = np.pi * X_unit.clip(0.0, 1.0)[:, :, None] * self.frequencies
        cosines = (np.cos(angles) / self.frequencies).reshape(len(X), -1)
        return np.hstack(
            [Z, input_warps, cosines, self._compute_kernel(Z) @ self.components]
        )
