"""A linear transform learned from the average gradient outer product (AGOP)."""

import numpy as np
from numpy.typing import ArrayLike

from skdominance._numerics.cholesky import Cholesky
from skdominance._numerics.encoded_target import EncodedTarget
from skdominance._numerics.kernels import DistanceIndex
from skdominance._numerics.moments import compute_column_moments, compute_total_scale
from skdominance.preprocessing._nonlinear_scalers import SupervisedScaler

_MAX_ROWS = 1000  # subsample size; the kernel solve is cubic in it
_N_ITERATIONS = 2  # iterations of fitting the kernel model and updating the transform
_GAMMA = 0.6  # of the Laplace kernel, on samples scaled to a total variance of 1
_RIDGE_ALPHA = 0.1  # L2 penalty, added to the diagonal of the Gram matrix
# Each eigenvector is scaled by its eigenvalue to this power. The published 0.5 shrinks
# the directions that the first iteration misses too much.
_EIGENVALUE_EXPONENT = 0.4
# Closer pairs are excluded from the gradient, which is undefined at distance 0.
_MIN_DISTANCE = 1e-2


class RotationScaler(SupervisedScaler):
    """Apply :class:`SoftScaler`, then a linear map learned from a model's gradients.

    A kernel ridge model is fitted, and each direction is weighted by the model's mean
    squared gradient along it, for two iterations. This is the recursive feature machine
    of Radhakrishnan et al. (2024). It suits targets that depend on linear combinations
    of columns, as with pixels or spectra. The cost is cubic in the number of columns.

    Parameters
    ----------
    target_type : {"auto", "classes", "continuous"}, default="auto"
        How to interpret `y`, as in :class:`~skdominance.preprocessing.TableEncoder`.

    Attributes
    ----------
    rotation_ : ndarray of shape (n_features_in_, n_features_in_)
        One column per direction, in descending order of norm.

    Examples
    --------
    >>> import numpy as np
    >>> from skdominance.preprocessing import RotationScaler
    >>> X = np.random.default_rng(0).normal(size=(300, 4))
    >>> scaler = RotationScaler().fit(X, np.sin(X[:, 0] + X[:, 1]))
    >>> abs(scaler.rotation_[:, 0]).round(1)
    array([0.7, 0.7, 0. , 0. ])
    """

    def _fit_supervised(self, X: np.ndarray, targets: EncodedTarget) -> None:
        self._fit_soft_scaling(X, targets.sample_weight, rank_weight=0.0)
        sample_indices = np.random.default_rng(0).permutation(len(X))[:_MAX_ROWS]
        scaled = super()._transform_array(X[sample_indices])
        weights = targets.within_class_weights[sample_indices]
        scaled = scaled - np.average(scaled, 0, weights)
        outputs = targets.encode_rows(sample_indices)
        outputs = outputs - np.average(outputs, 0, weights)
        self.rotation_ = np.eye(X.shape[1])
        for _ in range(_N_ITERATIONS):
            products = _sum_gradient_outer_products(
                scaled @ self.rotation_, outputs, weights
            )
            eigenvalues, eigenvectors = np.linalg.eigh(
                self.rotation_ @ products @ self.rotation_.T
            )
            if eigenvalues[-1] > 0:
                scales = (
                    np.maximum(eigenvalues, 0) / eigenvalues[-1]
                ) ** _EIGENVALUE_EXPONENT
                self.rotation_ = (eigenvectors * scales)[:, ::-1]

    def _transform_array(self, X: np.ndarray) -> np.ndarray:
        return super()._transform_array(X) @ self.rotation_

    def get_feature_names_out(
        self, input_features: ArrayLike | None = None
    ) -> np.ndarray:
        """Name the output columns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Only checked against the names seen in `fit`.

        Returns
        -------
        names : ndarray of str objects
            ``direction0``, ``direction1`` and so on.
        """
        n_columns = len(super().get_feature_names_out(input_features))
        return np.array([f"direction{i}" for i in range(n_columns)], dtype=object)


def _sum_gradient_outer_products(
    X: np.ndarray, outputs: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Fit Laplace kernel ridge regression to `outputs`, and return ``sum(w g g')``.

    The sum is over the model's gradients g at each row of `X` with weight w, for each
    output. The shape is (n_features, n_features).
    """
    scale = compute_total_scale(compute_column_moments(X, weights)[1])
    X = (X * _GAMMA / scale).astype(np.float32)
    distances = DistanceIndex(X, "euclidean").compute_distances(X)
    np.fill_diagonal(distances, 0)
    gram = np.exp(-distances)
    gradient_weights = gram / np.where(
        distances > _MIN_DISTANCE, distances, np.float32(np.inf)
    )
    products = np.zeros((X.shape[1],) * 2)
    for coef in Cholesky(gram, _RIDGE_ALPHA / weights).solve(outputs.T):
        gradients = (
            gradient_weights @ (coef[:, None] * X)
            - (gradient_weights @ coef)[:, None] * X
        )
        gradients *= np.sqrt(weights)[:, None]
        products += gradients.T @ gradients
    return products
