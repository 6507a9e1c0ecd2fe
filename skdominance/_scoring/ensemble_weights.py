"""Greedy selection of ensemble members and their weights."""

from collections.abc import Callable

import numpy as np

_N_STEPS = 24  # greedy additions, which sets the resolution of the weights


def fit_greedy_weights(
    loss: Callable[[np.ndarray], float], n_candidates: int, max_size: int
) -> np.ndarray:
    """Add candidates one at a time, with replacement (Caruana et al., 2004).

    `loss` takes weights of shape (n_candidates,) that sum to 1. Return the weights of
    the best step, at most `max_size` of them non-zero. Ties go to the lowest index.
    """
    counts = np.zeros(n_candidates)
    unit_vectors = np.eye(n_candidates)
    best_loss = np.inf
    best_weights = unit_vectors[0]
    for step in range(1, _N_STEPS + 1):
        is_full = np.count_nonzero(counts) >= max_size
        allowed = np.flatnonzero(counts) if is_full else np.arange(n_candidates)
        losses = np.array([loss((counts + unit_vectors[i]) / step) for i in allowed])
        losses[np.isnan(losses)] = np.inf
        counts[allowed[losses.argmin()]] += 1
        if losses.min() < best_loss:
            best_loss = losses.min()
            best_weights = counts / step
    return best_weights
