"""Kernel inputs: scaled features, their additive basis and their input warping."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

_N_COSINES = 12  # cosine terms per feature in the additive basis
#: Prior standard deviations of one feature's basis terms: linear, quadratic, the
#: cosines, and the two input warps. The cosine weights decay as 1 / frequency^2, like
#: the Fourier coefficients of a function with a discontinuous derivative.
BASIS_WEIGHTS = np.array(
    [3.0, 6.0, *0.5 / (1.0 + (np.arange(1, _N_COSINES + 1) / 3.0) ** 2), 3.0, 3.0]
)
# With more features, the additive basis is expensive and underdetermined.
_MAX_ADDITIVE_FEATURES = 100
# Bounds on the width w of an input warp arcsinh(x / w), as fractions of the feature's
# range. The warp is linear for |x| < w and logarithmic beyond.
_WARP_WIDTH_BOUNDS = (1e-9, 3e-3)


@dataclass(frozen=True)
class Inputs:
    """Kernel inputs of n samples with d features, reusable across targets."""

    #: (n, d), each column spanning about [0, 1].
    X: Array
    #: (n, terms, d), the additive basis; terms is 0 without an additive kernel.
    additive_basis: Array
    #: (n, 2 or 0, d), each feature warped around its lower and its upper bound.
    input_warps: Array

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: slice | NDArray[np.intp] | NDArray[np.bool_]) -> Self:
        return type(self)(
            self.X[rows], self.additive_basis[rows], self.input_warps[rows]
        )


@dataclass(frozen=True)
class InputMap:
    """Maps samples to `Inputs`. The defaults assume features in [0, 1]."""

    additive: bool = False
    low: Array | float = 0.0
    span: Array | float = 1.0
    warp_widths: Array | None = None

    @classmethod
    def fit(
        cls, X: Array, *, additive: bool = False, warp_inputs: bool = False
    ) -> Self:
        """Scale each feature by its range in `X`.

        With `warp_inputs`, add arcsinh warps that raise the resolution near each bound,
        where evolved populations concentrate and power laws have most curvature. A
        warp's width is the distance from its bound to the nearest decile.
        """
        low = X.min(axis=0)
        span = np.ptp(X, axis=0)
        span[span == 0] = np.inf  # maps a constant feature to 0 for any value
        X_sorted = np.sort((X - low) / span, axis=0)
        decile_distances = np.array(
            [X_sorted[len(X) // 10], 1.0 - X_sorted[-1 - len(X) // 10]]
        )
        widths = np.where(decile_distances > 0, decile_distances, 1.0).clip(
            *_WARP_WIDTH_BOUNDS
        )
        return cls(additive, low, span, widths if warp_inputs else None)

    def __call__(self, rows: Array) -> Inputs:
        X = (rows - self.low) / self.span
        additive_basis = input_warps = np.empty((len(X), 0, X.shape[1]))
        if (widths := self.warp_widths) is not None:
            bound_offsets = X[:, None] - [[0.0], [1.0]]
            input_warps = np.arcsinh(bound_offsets / widths) / np.arcsinh(1 / widths)
        if self.additive and X.shape[1] <= _MAX_ADDITIVE_FEATURES:
            additive_basis = np.concatenate(
                [_compute_additive_basis(X), input_warps], axis=1
            )
        return Inputs(X, additive_basis, input_warps)


def _compute_additive_basis(X: Array) -> Array:
    """Return (n, terms, d): x - 1/2, (x - 1/2)^2 - 1/12, then cos(k pi x)."""
    terms = np.empty((2 + _N_COSINES, *X.shape))
    # Clipping extrapolates the cosines as constants instead of periodically.
    terms[1] = 1.0
    terms[2] = np.cos(np.pi * X.clip(0.0, 1.0))
    for k in range(3, len(terms)):  # Chebyshev's recurrence for cos((k - 1) pi x)
        terms[k] = 2.0 * terms[2] * terms[k - 1] - terms[k - 2]
    terms[0] = X - 0.5
    terms[1] = terms[0] ** 2 - 1.0 / 12.0
    return terms.transpose(1, 0, 2)
