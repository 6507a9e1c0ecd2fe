"""Sequential minimal optimisation (SMO). Importing this module loads numba.

It solves LIBSVM's dual problem, with LIBSVM's second-order working set selection (Fan,
Chen and Lin, 2005), stopping rule and shrinking. Loops are branch-free so that they
vectorise. Every compiled callee must be in this file, because numba invalidates its
cache only when the file of the cached function changes.

Symbols, for the samples of one pair of classes:

indices   their indices in the fold
beta      signed dual variables ``y * alpha``, which sum to zero
bounds    ``y * C``: each beta lies between zero and its bound
gradient  ``y - K @ beta`` in float32; equal on all free samples at the optimum
up_mask   0 where beta can increase (LIBSVM's I_up), else `_MASKED`; added, not tested
low_mask  0 where beta can decrease (LIBSVM's I_low), else `_MASKED`
diagonal  the diagonal of K, including the ridge
points    (n_features, n_samples) float32, zero-padded along both axes
"""

import numpy as np

from skdominance._numerics.jit import jit_cached, jit_inline, jit_internal, jit_no_alloc

MAX_SAMPLES = 2**16  # `_pack_index` stores an index and a score in one int32
SIMD_WIDTH = 16  # float32 elements; kernel rows are padded to a multiple of this

_MASKED = np.float32(-1e30)
_MIN_CURVATURE = np.float32(1e-12)  # LIBSVM's TAU
_FEATURE_UNROLL = 4  # features per pass of the distance loop
# Steps per sample between gradient reconstructions. Each step adds a rounding error.
_MAX_STEPS_PER_SAMPLE = 16
_SHRINKING_INTERVAL = 1000  # steps between checks of the active set, as in LIBSVM
_SHRINKING_FRACTION = 0.4  # shrink once less than this fraction of samples is active

# Plain tuples, because numba's disk cache stores class names and breaks on a rename.
#: The fields of `HingeKernel`; `kernel[:]` converts one.
_Kernel = tuple[float, float, int, float]
#: The fields of `AffineFeatures`.
_Features = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
#: K of the fold: features, kernel, precomputed Gram matrix (may be empty), diagonal.
_KernelMatrix = tuple[_Features, _Kernel, np.ndarray, np.ndarray]
#: K of some samples: points, kernel, Gram matrix, indices, diagonal, scratch row.
_Submatrix = tuple[np.ndarray, _Kernel, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@jit_no_alloc
def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


@jit_internal
def _gather_points(features: _Features, indices: np.ndarray) -> np.ndarray:
    """Return the `points` of the samples `indices`."""
    standardized, selected, scales, offsets = features
    height = _round_up(len(selected), _FEATURE_UNROLL)
    points = np.zeros((height, _round_up(len(indices), SIMD_WIDTH)), np.float32)
    for k in range(len(selected)):
        feature = np.uintp(selected[k])  # unsigned, to skip the negative-index check
        scale = np.float32(scales[k])
        offset = np.float32(offsets[k])
        for t in range(len(indices)):
            points[k, t] = standardized[feature, np.uintp(indices[t])] * scale + offset
    return points


@jit_no_alloc
def _compute_exp2(x: np.float32) -> np.float32:
    """Return 2 ** x for x <= 0. Unlike a library call, this vectorises."""
    x = max(x, np.float32(-80.0))
    exponent = np.floor(x + np.float32(0.5))
    remainder = x - exponent
    series = np.float32(1.5403530e-4)  # Taylor coefficients log(2) ** k / k!
    series = series * remainder + np.float32(1.3333558e-3)
    series = series * remainder + np.float32(9.6181291e-3)
    series = series * remainder + np.float32(5.5504109e-2)
    series = series * remainder + np.float32(2.4022651e-1)
    series = series * remainder + np.float32(6.9314718e-1)
    series = series * remainder + np.float32(1.0)
    return series * np.int32((np.int32(exponent) + 127) << 23).view(np.float32)


@jit_no_alloc
def _fill_array(out: np.ndarray, value: float) -> None:
    for t in range(len(out)):
        out[t] = value


@jit_no_alloc
def _compute_rbf_row(
    points: np.ndarray, queries: np.ndarray, i: int, gamma: float, out: np.ndarray
) -> None:
    """Fill `out` with ``exp(-gamma * |points[:, t] - queries[:, i]| ** 2)``."""
    _fill_array(out, 0.0)
    for block in range(len(points) // _FEATURE_UNROLL):
        k = block * _FEATURE_UNROLL
        x0 = queries[k, i]
        x1 = queries[k + 1, i]
        x2 = queries[k + 2, i]
        x3 = queries[k + 3, i]
        for t in range(len(out)):
            d0 = points[k, t] - x0
            d1 = points[k + 1, t] - x1
            d2 = points[k + 2, t] - x2
            d3 = points[k + 3, t] - x3
            out[t] += d0 * d0 + d1 * d1 + d2 * d2 + d3 * d3
    rate = np.float32(-gamma * 1.4426950408889634)  # log2(e)
    for t in range(len(out)):
        out[t] = _compute_exp2(rate * out[t])


@jit_no_alloc
def _compute_kernel_row(
    points: np.ndarray,
    queries: np.ndarray,
    i: int,
    kernel: _Kernel,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` with the kernel between ``queries[:, i]`` and all `points`."""
    coef0, slope, degree, gamma = kernel
    if gamma > 0:
        _compute_rbf_row(points, queries, i, gamma, out)
    else:
        _fill_array(out, 1.0)
    if degree == 0:
        return
    _fill_array(scratch, coef0)
    for k in range(len(points)):
        x = np.float32(slope * queries[k, i])
        for t in range(len(out)):
            scratch[t] += x * points[k, t]
    for _ in range(degree):
        for t in range(len(out)):
            out[t] *= scratch[t]


@jit_internal
def _make_submatrix(
    matrix: _KernelMatrix, indices: np.ndarray
) -> tuple[_Submatrix, np.ndarray]:
    """Return `matrix` restricted to `indices`, and its zero-padded diagonal."""
    features, kernel, gram, full_diagonal = matrix
    points = _gather_points(features, indices)
    scratch = np.zeros(points.shape[1], np.float32)
    diagonal = np.zeros(points.shape[1], np.float32)
    for t in range(len(indices)):
        diagonal[t] = full_diagonal[indices[t]]
    return (points, kernel, gram, indices, diagonal, scratch), diagonal


@jit_no_alloc
def _load_row(submatrix: _Submatrix, i: int, out: np.ndarray) -> None:
    """Copy row `i` to `out` from the Gram matrix, or compute it if there is none."""
    points, kernel, gram, indices, diagonal, scratch = submatrix
    if len(gram):
        row_index = np.uintp(indices[i])
        for t in range(len(indices)):
            out[t] = gram[row_index, np.uintp(indices[t])]
        for t in range(len(indices), len(out)):
            out[t] = 0.0
    else:
        _compute_kernel_row(points, points, i, kernel, scratch, out)
    out[i] = diagonal[i]


@jit_no_alloc
def _add_scaled_row(weight: float, row: np.ndarray, total: np.ndarray) -> None:
    for t in range(len(total)):
        total[t] += weight * row[t]


@jit_no_alloc
def _approximate_log(value: np.float32) -> np.int32:
    """Return the bits of `value`: about affine in its logarithm, if it is positive."""
    return np.float32(value).view(np.int32)


@jit_no_alloc
def _pack_index(score: np.int32, index: int, index_mask: np.int32) -> np.int32:
    """Store `index` in the low bits of `score`, so that a max gives an argmax."""
    return np.int32((score & ~index_mask) | np.int32(index))


@jit_no_alloc
def _select_second_index(
    i: int,
    row_i: np.ndarray,
    gradient: np.ndarray,
    diagonal: np.ndarray,
    low_mask: np.ndarray,
    index_mask: np.int32,
) -> int:
    """Return the j in I_low that approximately maximises the gain of pair (i, j)."""
    gradient_i = gradient[i]
    diagonal_i = diagonal[i]
    best = np.int32(-(2**31))
    for t in range(len(row_i)):
        slope = max(gradient_i - gradient[t] + low_mask[t], np.float32(0.0))
        curvature = max(
            diagonal_i + diagonal[t] - np.float32(2.0) * row_i[t], _MIN_CURVATURE
        )
        # The gain is slope ** 2 / curvature. Logarithms avoid the division.
        score = np.int32(_approximate_log(slope) - (_approximate_log(curvature) >> 1))
        best = max(best, _pack_index(score, t, index_mask))
    return int(best & index_mask)


@jit_no_alloc
def _update_beta(
    i: int,
    j: int,
    newton_step: float,
    beta: np.ndarray,
    bounds: np.ndarray,
    up_mask: np.ndarray,
    low_mask: np.ndarray,
) -> float:
    """Clip `newton_step` to the bounds, move it from beta j to beta i and return it."""
    upper = max(bounds[i], 0.0)
    lower = min(bounds[j], 0.0)
    max_step_i = upper - beta[i]
    max_step_j = beta[j] - lower
    step = min(newton_step, min(max_step_i, max_step_j))
    beta[i] = upper if step == max_step_i else beta[i] + step
    beta[j] = lower if step == max_step_j else beta[j] - step
    up_mask[i] = _MASKED if step == max_step_i else 0.0
    low_mask[i] = 0.0
    low_mask[j] = _MASKED if step == max_step_j else 0.0
    up_mask[j] = 0.0
    return step


@jit_no_alloc
def _update_gradient(
    step: float,
    row_i: np.ndarray,
    row_j: np.ndarray,
    baseline: np.float32,
    gradient: np.ndarray,
    up_mask: np.ndarray,
    index_mask: np.int32,
) -> int:
    """Apply `step` to `gradient`, and return its approximate argmax over I_up.

    Only entries above `baseline` are candidates, because scores must be positive.
    """
    best = np.int32(0)
    for t in range(len(row_i)):
        value = gradient[t] - np.float32(step) * (row_i[t] - row_j[t])
        gradient[t] = value
        score = _approximate_log(value - baseline + up_mask[t])
        best = max(best, _pack_index(score, t, index_mask))
    return int(best & index_mask)


@jit_no_alloc
def _find_maximal_violating_pair(
    gradient: np.ndarray, beta: np.ndarray, bounds: np.ndarray
) -> tuple[int, int]:
    """Return the exact argmax of `gradient` over I_up, and its argmin over I_low."""
    i = j = 0
    maximum = _MASKED
    minimum = -_MASKED
    for t in range(len(beta)):
        up_value = gradient[t] + _MASKED * (beta[t] >= max(bounds[t], 0.0))
        low_value = gradient[t] - _MASKED * (beta[t] <= min(bounds[t], 0.0))
        if up_value > maximum:
            i = t
            maximum = up_value
        if low_value < minimum:
            j = t
            minimum = low_value
    return i, j


@jit_no_alloc
def _shrink_active_set(
    gradient: np.ndarray, beta: np.ndarray, bounds: np.ndarray, out: np.ndarray
) -> int:
    """Write to `out` the samples that are in a violating pair; return their count."""
    i, j = _find_maximal_violating_pair(gradient, beta, bounds)
    n_active = 0
    for t in range(len(beta)):
        out[n_active] = t
        violates_up = (beta[t] < max(bounds[t], 0.0)) & (gradient[t] >= gradient[j])
        violates_low = (beta[t] > min(bounds[t], 0.0)) & (gradient[t] <= gradient[i])
        n_active += violates_up | violates_low | (t == i)
    return n_active


@jit_internal
def _run_smo_steps(
    matrix: _KernelMatrix,
    indices: np.ndarray,
    bounds: np.ndarray,
    beta: np.ndarray,
    gradient: np.ndarray,
    tol: float,
    max_steps: int,
    cache: np.ndarray,
) -> int:
    """Update `beta` and `gradient` in place, and return the number of steps.

    It stops at the optimum over `indices`, after `max_steps`, or when the active set
    can be shrunk. `cache` is the buffer of a FIFO cache of kernel rows.
    """
    submatrix, diagonal = _make_submatrix(matrix, indices)
    n = len(indices)
    width = len(diagonal)
    active_set = np.zeros(n, np.intp)
    up_mask = np.zeros(width, np.float32)
    low_mask = np.zeros(width, np.float32)
    for t in range(width):
        up_mask[t] = 0.0 if t < n and beta[t] < max(bounds[t], 0.0) else _MASKED
        low_mask[t] = 0.0 if t < n and beta[t] > min(bounds[t], 0.0) else _MASKED

    # Slots and rows are numbered from 1 in these tables, so that 0 means "none".
    n_slots = min(n, len(cache) // width)
    slot_of_row = np.zeros(n + 1, np.intp)
    row_of_slot = np.zeros(n_slots + 1, np.intp)
    last_slot = np.zeros(1, np.intp)

    def get_row(t: int, pinned: int) -> np.ndarray:
        """Return kernel row `t` from the cache, without evicting row `pinned`."""
        is_miss = slot_of_row[t + 1] == 0
        if is_miss:
            slot = last_slot[0] % n_slots + 1
            if slot == slot_of_row[pinned + 1]:
                slot = slot % n_slots + 1
            last_slot[0] = slot
            slot_of_row[row_of_slot[slot]] = 0
            slot_of_row[t + 1] = slot
            row_of_slot[slot] = t + 1
        end = slot_of_row[t + 1] * width
        row = cache[end - width : end]
        if is_miss:
            _load_row(submatrix, t, row)
        return row

    index_mask = np.int32(1)
    while index_mask < width - 1:
        index_mask = np.int32(2 * index_mask + 1)
    i, j = _find_maximal_violating_pair(gradient, beta, bounds)
    n_steps = 0
    next_check = max(n, _SHRINKING_INTERVAL)
    is_exact_pair = False
    while n_steps < max_steps:
        row_i = get_row(i, i)
        if not is_exact_pair:
            j = _select_second_index(i, row_i, gradient, diagonal, low_mask, index_mask)
            j = min(j, n - 1)  # after an overflow, the argmax can be in the padding
            if gradient[i] - gradient[j] < tol or low_mask[j] or up_mask[i]:
                # The stopping rule needs the exact pair, not the approximate one.
                i, j = _find_maximal_violating_pair(gradient, beta, bounds)
                if gradient[i] - gradient[j] < tol:
                    break
                is_exact_pair = True
                continue
        row_j = get_row(j, i)
        curvature = np.float64(diagonal[i]) + diagonal[j] - 2.0 * row_i[j]
        newton_step = (gradient[i] - gradient[j]) / max(curvature, _MIN_CURVATURE)
        step = _update_beta(i, j, newton_step, beta, bounds, up_mask, low_mask)
        i = _update_gradient(
            step, row_i, row_j, gradient[j], gradient, up_mask, index_mask
        )
        i = min(i, n - 1)
        n_steps += 1
        is_exact_pair = False
        if n_steps == next_check:
            next_check += _SHRINKING_INTERVAL
            n_active = _shrink_active_set(gradient, beta, bounds, active_set)
            if n_active < n * _SHRINKING_FRACTION:
                break
    return n_steps


@jit_internal
def _reconstruct_gradient(
    matrix: _KernelMatrix,
    indices: np.ndarray,
    active_set: np.ndarray,
    active_beta: np.ndarray,
    beta: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Copy `active_beta` into `beta`, and update all of `gradient` by a float64 sum."""
    submatrix, diagonal = _make_submatrix(matrix, indices)
    row = np.zeros(len(diagonal), np.float32)
    change = np.zeros(len(indices))
    for k in range(len(active_beta)):
        t = active_set[k]
        if active_beta[k] != beta[t]:
            _load_row(submatrix, t, row)
            _add_scaled_row(active_beta[k] - beta[t], row, change)
            beta[t] = active_beta[k]
    for t in range(len(indices)):
        gradient[t] -= change[t]


@jit_no_alloc
def _compute_bias(
    gradient: np.ndarray, beta: np.ndarray, bounds: np.ndarray, i: int, j: int
) -> float:
    """Return the mean gradient of the free samples, or else of the pair (i, j)."""
    total = 0.0
    n_free = 0
    for t in range(len(beta)):
        if beta[t] != 0 and beta[t] != bounds[t]:
            total += gradient[t]
            n_free += 1
    return total / n_free if n_free else (gradient[i] + gradient[j]) / 2


@jit_inline
def _solve_binary(
    matrix: _KernelMatrix,
    indices: np.ndarray,
    bounds: np.ndarray,
    tol: float,
    max_iter: int,
    cache: np.ndarray,
) -> tuple[np.ndarray, float, bool]:
    """Return beta, the bias and whether the solver converged.

    The first round optimises all samples, and most problems end there. Each later
    round optimises the active set only, and then reconstructs the full gradient.
    """
    n = n_active = len(indices)
    beta = np.zeros(n)
    gradient = np.zeros(n, np.float32)
    active_set = np.zeros(n, np.intp)
    for t in range(n):
        active_set[t] = t
        gradient[t] = 1.0 if bounds[t] > 0 else -1.0
    n_steps = 0
    while n_steps < max_iter:
        active_indices = np.zeros(n_active, np.intp)
        active_bounds = np.zeros(n_active)
        active_beta = np.zeros(n_active)
        active_gradient = np.zeros(_round_up(n_active, SIMD_WIDTH), np.float32)
        for k in range(n_active):
            t = active_set[k]
            active_indices[k] = indices[t]
            active_bounds[k] = bounds[t]
            active_beta[k] = beta[t]
            active_gradient[k] = gradient[t]
        n_new_steps = _run_smo_steps(
            matrix,
            active_indices,
            active_bounds,
            active_beta,
            active_gradient,
            tol,
            min(max_iter - n_steps, _MAX_STEPS_PER_SAMPLE * n),
            cache,
        )
        if n_steps == 0:
            beta = active_beta
            gradient = active_gradient
        else:
            _reconstruct_gradient(
                matrix, indices, active_set, active_beta, beta, gradient
            )
        i, j = _find_maximal_violating_pair(gradient, beta, bounds)
        if gradient[i] - gradient[j] < tol:
            return beta, _compute_bias(gradient, beta, bounds, i, j), True
        if n_new_steps == 0:  # only after an overflow
            break
        n_active = _shrink_active_set(gradient, beta, bounds, active_set)
        n_steps += n_new_steps
    return beta, 0.0, False


@jit_cached
def solve_one_vs_one(
    matrix: _KernelMatrix,
    labels: np.ndarray,
    C: np.ndarray,
    tol: float,
    max_iter: int,
    cache: np.ndarray,
    coef: np.ndarray,
    bias: np.ndarray,
) -> bool:
    """Fill `coef` and `bias` for all class pairs, and return whether all converged.

    `C` has one upper bound per sample. See `_numerics.one_vs_one` for the layout.
    """
    n_classes = len(coef) + 1
    indices = np.zeros(len(labels), np.intp)
    bounds = np.zeros(len(labels))
    pair = 0
    for a in range(n_classes):
        for b in range(a + 1, n_classes):
            n = 0
            for t in range(len(labels)):
                indices[n] = t
                n += (labels[t] == a) | (labels[t] == b)
            # The first sample's class is the positive one, so that the iterates do not
            # depend on how the classes are numbered.
            positive_class = labels[indices[0]]
            for t in range(n):
                index = indices[t]
                bounds[t] = C[index] if labels[index] == positive_class else -C[index]
            beta, pair_bias, has_converged = _solve_binary(
                matrix, indices[:n], bounds[:n], tol, max_iter, cache
            )
            if not has_converged:
                return False
            sign = 1.0 if positive_class == a else -1.0
            for t in range(n):
                index = indices[t]
                coef[b - 1 if labels[index] == a else a, index] = sign * beta[t]
            bias[pair] = sign * pair_bias
            pair += 1
    return True


@jit_cached
def add_kernel_expansion(
    features: _Features,
    kernel: _Kernel,
    labels: np.ndarray,
    coef: np.ndarray,
    decisions: np.ndarray,
) -> None:
    """Add each pair's ``coef @ K(train, test)`` to the (n_pairs, n_test) `decisions`.

    In `features`, the test samples follow the ``len(labels)`` training samples.
    """
    n_train = len(labels)
    n_classes = len(coef) + 1
    indices = np.zeros(n_train + decisions.shape[1], np.intp)
    for t in range(len(indices)):
        indices[t] = t
    train = _gather_points(features, indices[:n_train])
    test = _gather_points(features, indices[n_train:])
    row = np.zeros(test.shape[1], np.float32)
    scratch = np.zeros(test.shape[1], np.float32)
    for i in range(n_train):
        has_row = False
        for k in range(n_classes - 1):
            if coef[k, i] != 0:
                if not has_row:
                    _compute_kernel_row(test, train, i, kernel, scratch, row)
                    has_row = True
                a = min(k, labels[i])
                b = max(k + 1, labels[i])
                pair = a * (2 * n_classes - a - 1) // 2 + b - a - 1
                _add_scaled_row(coef[k, i], row, decisions[pair])
