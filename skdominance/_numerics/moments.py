"""Column means, variances and scales."""

import numpy as np


def compute_column_moments(
    X: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return column means and variances. A constant column's variance is exactly 0."""
    deviations = X - X[0]
    mean_offset = np.average(deviations, 0, weights)
    deviations -= mean_offset
    if weights is not None:
        deviations *= np.sqrt(weights / weights.mean())[:, None]
    return X[0] + mean_offset, np.einsum("ij,ij->j", deviations, deviations) / len(X)


def compute_total_scale(variances: np.ndarray) -> float:
    """Return the divisor after which the variances sum to one."""
    return float(variances.sum()) ** 0.5 or 1.0
