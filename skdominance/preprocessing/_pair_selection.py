"""Score columns and their pairs by how well their cells predict a target.

A *cell* is a level of a column, a pair of levels, or a bin of a number. `values` have
shape (n_rows, n_outputs) and weighted mean zero. All scores are z-scores: about
standard normal if the cells are independent of `values`.
"""

from itertools import combinations

import numpy as np
from sklearn.linear_model import ridge_regression
from sklearn.utils import gen_batches

# Bins on each side of the median, when a number is scored as a step function.
_BIN_RADIUS = 8
_BIN_COUNT = 2 * _BIN_RADIUS + 2
# Values from which the median and the scale of those bins are estimated.
_BIN_SAMPLE_SIZE = 64
# Shrinkage of a cell's mean towards zero, in rows.
_PRIOR_ROWS = 5.0
# Candidate pairs times the rows that they are scored on, which takes about 0.1 s.
MAX_SCORED_ELEMENTS = 2_000_000
_BATCH_ELEMENTS = 100_000  # fits the CPU cache
_MAX_RATIO = 1e12  # keeps later sums of squares finite


def compute_arithmetic(
    left: np.ndarray, right: np.ndarray, is_ratio: bool
) -> np.ndarray:
    """Return ``left - right``, or ``left / right`` with 0 where that is undefined."""
    if not is_ratio:
        return left - right
    with np.errstate(all="ignore"):
        return np.where(right == 0, 0, left / right).clip(-_MAX_RATIO, _MAX_RATIO)


def bin_features(features: np.ndarray) -> np.ndarray:
    """Bin an array of shape (n_features, n_rows). Exact zeros have their own bin."""
    sample = features[:, :: -(-features.shape[1] // _BIN_SAMPLE_SIZE)]
    low, median, high = np.quantile(sample, [0.25, 0.5, 0.75], axis=1, keepdims=True)
    scale = np.where(high > low, (high - low) / 2, sample.std(axis=1, keepdims=True))
    centred = features - median
    centred /= np.abs(centred) + scale + 1e-300
    bins = (centred * _BIN_RADIUS + (_BIN_RADIUS + 1)).astype(np.intp)
    bins[features == 0] = 0
    return bins


def _compute_loo_means(
    cells: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return for each row the shrunk mean of the other rows in its cell."""
    weighted = values * weights[:, None]
    sums = np.column_stack([np.bincount(cells, column)[cells] for column in weighted.T])
    totals = np.bincount(cells, weights)[cells] - weights + _PRIOR_ROWS
    return (sums - weighted) / totals[:, None]


def score_cells(cells: np.ndarray, values: np.ndarray, weights: np.ndarray) -> float:
    """Score the correlation of `values` with the leave-one-out means of their cells."""
    means = _compute_loo_means(cells, values, weights)
    products = weights * np.einsum("ij,ij->i", means, values)
    return products.sum() / np.sqrt(2 * products @ products + 1e-300)


def compute_additive_residuals(
    terms: list[np.ndarray], values: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return `values` minus their regression on the cell means of each of `terms`."""
    residuals = values.copy()
    for residual in residuals.T if terms else ():
        means = [_compute_loo_means(c, residual[:, None], weights) for c in terms]
        design = np.hstack(means)
        ridge = 1e-3 * weights @ residual**2 or 1.0
        residual -= design @ ridge_regression(
            design, residual, ridge, sample_weight=weights
        )
    return residuals


def score_arithmetic(
    X: np.ndarray, columns: list[int], values: np.ndarray, weights: np.ndarray
) -> dict[tuple[int, int, bool], float]:
    """Score each (left column, right column, is_ratio) on the first rows of `X`."""
    pairs = list(combinations(columns, 2))
    if not pairs:
        return {}
    n_rows = MAX_SCORED_ELEMENTS // len(pairs)
    features = np.ascontiguousarray(X[:n_rows].T)
    weights = weights[:n_rows]
    weighted = values[:n_rows].T * weights
    variance = (weighted * values[:n_rows].T).sum() / weights.sum() or 1.0
    scores: dict[tuple[int, int, bool], float] = {}
    for batch in gen_batches(len(pairs), _BATCH_ELEMENTS // len(weights) + 1):
        left, right = np.transpose(pairs[batch])
        offsets = _BIN_COUNT * np.arange(len(left))[:, None]
        for is_ratio in (False, True):
            bins = bin_features(
                compute_arithmetic(features[left], features[right], is_ratio)
            )
            totals, *sums = (
                np.bincount(
                    (bins + offsets).ravel(),
                    np.tile(row, len(left)),
                    _BIN_COUNT * len(left),
                )
                for row in (weights, *weighted)
            )
            # Chi-squared terms of the bin means, less their expectation.
            terms = (np.square(sums).sum(axis=0) / variance - totals) / (
                totals + _PRIOR_ROWS
            )
            z_scores = terms.reshape(len(left), -1).sum(axis=1) / np.sqrt(
                2 * _BIN_COUNT
            )
            keys = [(a, b, is_ratio) for a, b in pairs[batch]]
            scores |= dict(zip(keys, z_scores, strict=True))
    return scores
