"""Relief, a nearest-neighbour feature score that detects interactions."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar, gen_batches

from skdominance._numerics.target import TargetType
from skdominance.feature_selection._common import (
    check_scoring_input,
    compute_bounded_ratio,
    compute_midranks,
)

_BATCH_ELEMENTS = 2**17  # elements of a batch's temporary arrays, 1 MB as float64
_MIN_BATCH_SIZE = 16  # query rows; each batch reads all of X, so tiny batches are slow
_DISTANCE_RESOLUTION = 2.0**34  # integer steps per largest squared row norm
_EXCLUDED_KEY = np.iinfo(
    np.int64
).max  # sort key that excludes a row from its own neighbours


def relief(
    X: ArrayLike,
    y: ArrayLike,
    *,
    n_neighbors: int = 4,
    contrast: str = "ratio",
    max_samples: int = 2000,
    target_type: TargetType = "auto",
    sample_weight: ArrayLike | None = None,
) -> np.ndarray:
    """Score columns by the distance to the nearest misses versus the nearest hits.

    Hits are the nearest rows of the same class and misses those of any other, by
    Euclidean distance, so scale the columns first. Ties go to the earlier row. For a
    continuous target, the classes are its terciles.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,)
        Class labels, or a continuous target.
    n_neighbors : int, default=4
        Number of hits, and of misses, for each row.
    contrast : {"ratio", "difference"}, default="ratio"
        Divide the mean distance to misses by that to hits (at most 1e6), as CLOP does,
        or subtract it, so that an irrelevant column scores about 0.
    max_samples : int, default=2000
        Approximate maximum number of query rows, evenly spaced within each class. This
        keeps the cost linear in the row count.
    target_type : {"auto", "classes", "continuous"}, default="auto"
        How to interpret `y`, as in :class:`~skdominance.preprocessing.TableEncoder`.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights. A pair of neighbours counts by the product of their weights.

    Returns
    -------
    scores : ndarray of shape (n_features,)
        Higher is better.

    Examples
    --------
    Only the first two columns matter, and only together:

    >>> import numpy as np
    >>> from skdominance.feature_selection import relief
    >>> X = np.random.default_rng(0).normal(size=(200, 4))
    >>> relief(X, X[:, 0] * X[:, 1] > 0) > 1.5
    array([ True,  True, False, False])
    """
    check_scalar(n_neighbors, "n_neighbors", Integral, min_val=1)
    check_scalar(max_samples, "max_samples", Integral, min_val=1)
    if contrast not in ("ratio", "difference"):
        raise ValueError(f"contrast must be 'ratio' or 'difference', got {contrast!r}.")
    X, codes, is_continuous, weights = check_scoring_input(
        X, y, target_type, sample_weight
    )
    if is_continuous:
        terciles = 3 * compute_midranks(codes, weights) // weights.sum()
        codes = np.unique(terciles, return_inverse=True)[1]
    miss_distances, hit_distances = _compute_neighbor_distances(
        X, codes, weights, n_neighbors, max_samples
    )
    if contrast == "ratio":
        return compute_bounded_ratio(miss_distances, hit_distances)
    return miss_distances - hit_distances


def _compute_neighbor_distances(
    X: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    n_neighbors: int,
    max_samples: int,
) -> np.ndarray:
    """Return each column's mean absolute difference to the nearest misses and hits.

    The shape is (2, n_features), with the misses first. `codes` are class indices.
    """
    n_samples, n_features = X.shape
    X = X - X.mean(axis=0)
    squared_norms = np.einsum("ij,ij->i", X, X)
    # Distances are rounded to integers, so that rounding noise cannot decide a tie.
    key_scale = _DISTANCE_RESOLUTION / (squared_norms.max() or 1.0)
    # A sort key has the distance in its high bits and the row index in its low bits.
    index_bits = n_samples.bit_length()
    max_batch_size = max(_MIN_BATCH_SIZE, _BATCH_ELEMENTS // n_samples)
    batch_size = max(
        1, min(max_batch_size, _BATCH_ELEMENTS // (n_neighbors * n_features))
    )

    totals = np.zeros((2, n_features))  # misses, then hits
    total_weights = np.zeros((2, 1))
    for label in range(codes.max() + 1):
        same_class = np.flatnonzero(codes == label)
        other_classes = np.flatnonzero(codes != label)
        n_selected = min(
            len(same_class), -(-len(same_class) * max_samples // n_samples)
        )
        selected = np.arange(n_selected) * len(same_class) // n_selected
        for is_hit, candidates in enumerate((other_classes, same_class)):
            k = min(n_neighbors, len(candidates) - is_hit)
            if k == 0:
                continue
            scaled_candidates = (-2 * key_scale * X[candidates]).T
            for batch in gen_batches(n_selected, batch_size):
                rows = same_class[selected[batch]]
                queries = X[rows]
                distances = queries @ scaled_candidates
                distances += key_scale * squared_norms[candidates]
                keys = distances.astype(np.int64)
                keys <<= index_bits
                keys |= candidates
                if is_hit:
                    keys[np.arange(len(keys)), selected[batch]] = _EXCLUDED_KEY
                keys.partition(k - 1, axis=1)
                nearest = keys[:, :k] & (2**index_bits - 1)
                pair_weights = weights[rows, None] * weights[nearest] / k
                differences = np.abs(X[nearest] - queries[:, None])
                totals[is_hit] += np.tensordot(pair_weights, differences)
                total_weights[is_hit] += pair_weights.sum()
    return totals / np.where(total_weights > 0, total_weights, 1.0)
