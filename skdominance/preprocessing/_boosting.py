"""Shallow boosted trees on binned columns, compiled. Importing this loads numba.

Only per-column statistics are kept. scikit-learn's trees take longer to fit than the
downstream SVM, and its histogram trees do not expose their splits.
"""

from collections.abc import Sized

import numpy as np

from skdominance._numerics.jit import jit_cached, jit_internal

# Trees, in `add_split_gains`.
DEPTH = 4  # levels of splits
_MIN_SAMPLES_LEAF = 3  # rows
_LEARNING_RATE = 0.15  # shrinkage of each leaf value
_LEAF_L2 = 2.0  # L2 penalty on leaf values, in rows

# Step functions, in `add_effects`.
_EFFECT_LEARNING_RATE = 0.25  # shrinkage of each step
_SEGMENT_L2 = 1.5  # L2 penalty on segment values, in units of the Hessian sum
# Minimum gain of a split, as a multiple of the noise variance.
_MIN_FIRST_SPLIT_GAIN = 3.0
_MIN_SECOND_SPLIT_GAIN = (
    6.0  # higher, as a pair of splits is chosen from more candidates
)


@jit_cached
def find_bins(X: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the number of edges below each element of `X`, by binary search.

    `edges` has shape (n_features, 2 ** k - 1), with sorted rows.
    """
    bins = np.empty(X.shape, np.uint8)
    for i in range(len(X)):
        for j in range(X.shape[1]):
            bin_index = 0
            step = (edges.shape[1] + 1) // 2
            while step:
                bin_index += step * (edges[j, bin_index + step - 1] < X[i, j])
                step //= 2
            bins[i, j] = bin_index
    return bins


@jit_cached
def add_split_gains(
    bins: np.ndarray,
    n_bins: np.ndarray,
    residuals: np.ndarray,
    width_hint: Sized,
    rows: np.ndarray,
    columns: np.ndarray,
    gain_noise: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Grow one tree on `rows`, add to ``gains[column, bin]``, and update `residuals`.

    `bins` has shape (n_features, n_samples). `residuals` has shape (n_samples,
    n_outputs + 1); its last column is the row's weight, and the others are multiplied
    by that. Level l splits on one of ``columns[l]``.

    Gains are multiplied by the random factors `gain_noise`,
    whose length is a power of two, to randomize the choice among similar gains.
    `width_hint` has length n_outputs + 1; for a tuple, numba unrolls the loops over
    outputs. The root is node 1, and node k has the children 2k and 2k + 1.
    """
    width = len(width_hint)
    n_nodes = 2 ** (DEPTH + 1)
    node = np.ones(len(residuals), np.uint8)
    totals = np.zeros((n_nodes, width), np.float32)
    histogram = np.zeros((gains.shape[1], n_nodes // 4, width), np.float32)
    best_noisy_gain = np.zeros(n_nodes)
    split_gain = np.zeros(n_nodes)
    split_column = np.zeros(n_nodes, np.intp)
    split_bin = np.zeros(n_nodes, np.intp)
    for level in range(DEPTH + 1):
        first = 2**level
        for i in rows:
            for c in range(width):
                totals[node[i], c] += residuals[i, c]
        if level == DEPTH:
            break
        for j in columns[level]:
            histogram[: n_bins[j]] = 0
            for i in rows:
                for c in range(width):
                    histogram[bins[j, i], node[i] - first, c] += residuals[i, c]
            for k in range(first, 2 * first):
                n_node = totals[k, -1]
                for b in range(n_bins[j] - 1):
                    is_empty = histogram[b, k - first, -1] == 0
                    for c in range(width):
                        if b:
                            histogram[b, k - first, c] += histogram[b - 1, k - first, c]
                    n_left = histogram[b, k - first, -1]
                    if is_empty or min(n_left, n_node - n_left) < _MIN_SAMPLES_LEAF:
                        continue
                    gain = 0.0
                    for c in range(width - 1):
                        expected = totals[k, c] * n_left / n_node
                        gain += (histogram[b, k - first, c] - expected) ** 2
                    gain *= n_node / (n_left * (n_node - n_left))
                    noisy_gain = (
                        gain * gain_noise[(j * 67 + b * 13 + k) & (len(gain_noise) - 1)]
                    )
                    if noisy_gain > best_noisy_gain[k]:
                        best_noisy_gain[k] = noisy_gain
                        split_gain[k] = gain
                        split_column[k] = j
                        split_bin[k] = b
        for k in range(first, 2 * first):
            gains[split_column[k], split_bin[k] + 1] += split_gain[k]
        for i in range(len(node)):
            k = node[i]
            node[i] = 2 * k + (
                (best_noisy_gain[k] > 0) & (bins[split_column[k], i] > split_bin[k])
            )
    for i in range(len(node)):
        step_size = _LEARNING_RATE * residuals[i, -1] / (totals[node[i], -1] + _LEAF_L2)
        for c in range(width - 1):
            residuals[i, c] -= step_size * totals[node[i], c]


@jit_internal
def _find_best_split(
    gradient_sums: np.ndarray, hessian_sums: np.ndarray, n_bins: int, fixed_split: int
) -> tuple[int, float]:
    """Return the bin after which a split has the highest gain, and that gain.

    There is already a split after `fixed_split`; ``n_bins - 1`` means none. The gain is
    the sum of ``G ** 2 / (H + _SEGMENT_L2)`` over the segments, where G and H are
    differences of `gradient_sums` and `hessian_sums`, which are cumulative over bins.
    """
    last = n_bins - 1
    best_bin = fixed_split
    best_gain = 0.0
    for b in range(last):
        low = min(b, fixed_split)
        high = max(b, fixed_split)
        gain = gradient_sums[low] ** 2 / (hessian_sums[low] + _SEGMENT_L2)
        for start, end in ((low, high), (high, last)):
            hessian_sum = hessian_sums[end] - hessian_sums[start] + _SEGMENT_L2
            gain += (gradient_sums[end] - gradient_sums[start]) ** 2 / hessian_sum
        if gain > best_gain:
            best_bin = b
            best_gain = gain
    return best_bin, best_gain


@jit_cached
def add_effects(
    bins: np.ndarray,
    n_bins: np.ndarray,
    gradients: np.ndarray,
    hessians: np.ndarray,
    noise_variance: float,
    scores: np.ndarray,
    effects: np.ndarray,
) -> None:
    """Add a step function of up to 3 segments to each column's row of `effects`.

    This is one round of cyclic boosting (Lou, Caruana and Gehrke, 2012). `bins` has
    shape (n_features, n_samples). `scores` and `gradients` are updated in place.
    """
    width = effects.shape[1]
    gradient_sums = np.zeros(width)
    hessian_sums = np.zeros(width)
    steps = np.zeros(width)
    for j in range(len(bins)):
        column_bins = bins[j]
        last = n_bins[j] - 1
        for b in range(last + 1):
            gradient_sums[b] = hessian_sums[b] = 0.0
        for i in range(len(column_bins)):
            gradient_sums[column_bins[i]] += gradients[i]
            hessian_sums[column_bins[i]] += hessians[i]
        for b in range(last):
            gradient_sums[b + 1] += gradient_sums[b]
            hessian_sums[b + 1] += hessian_sums[b]
        first, gain = _find_best_split(gradient_sums, hessian_sums, last + 1, last)
        second, pair_gain = _find_best_split(
            gradient_sums, hessian_sums, last + 1, first
        )
        if pair_gain - gain < _MIN_SECOND_SPLIT_GAIN * noise_variance:
            if gain < _MIN_FIRST_SPLIT_GAIN * noise_variance or first == last:
                continue
            second = first
        start = 0
        gradient_sum = 0.0
        hessian_sum = 0.0
        for end in (min(first, second), max(first, second), last):
            mean = (gradient_sums[end] - gradient_sum) / (
                hessian_sums[end] - hessian_sum + _SEGMENT_L2
            )
            for b in range(start, end + 1):
                steps[b] = _EFFECT_LEARNING_RATE * mean
            start = end + 1
            gradient_sum = gradient_sums[end]
            hessian_sum = hessian_sums[end]
        for b in range(last + 1):
            effects[j, b] += steps[b]
        for i in range(len(column_bins)):
            scores[i] += steps[column_bins[i]]
            gradients[i] -= hessians[i] * steps[column_bins[i]]
