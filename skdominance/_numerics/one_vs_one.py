"""Decision values and predictions from dual coefficients, in LIBSVM's layout.

Class pairs (a, b) with a < b are in lexicographic order, and a positive decision value
favours a. `coef` has shape (n_classes - 1, n_train): a sample of class c has its
coefficient against class o in row ``o - (o > c)``. `decisions` has shape
(n_pairs, n_test).
"""

import numpy as np


def compute_pair_decisions(
    kernel_values: np.ndarray, labels: np.ndarray, coef: np.ndarray, bias: np.ndarray
) -> np.ndarray:
    """Return `decisions` from `kernel_values` of shape (n_train, n_test)."""
    n_classes = len(coef) + 1
    if n_classes == 2:
        return coef @ kernel_values + bias[:, None]
    by_class = np.stack(
        [coef[:, labels == c] @ kernel_values[labels == c] for c in range(n_classes)]
    )
    first, second = np.triu_indices(n_classes, 1)
    return by_class[first, second - 1] + by_class[second, first] + bias[:, None]


def predict_by_vote(decisions: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the index of the class with most votes; the lowest index wins a tie."""
    if n_classes == 2:
        return (decisions[0] <= 0).astype(np.intp)
    return _count_votes(decisions, n_classes).argmax(axis=1)


def compute_class_scores(decisions: np.ndarray, n_classes: int) -> np.ndarray:
    """Return `SVC.decision_function`'s values: votes, with ties broken by margin."""
    if n_classes == 2:
        return -decisions[0]
    margins = decisions.T @ _make_pair_signs(n_classes)
    return _count_votes(decisions, n_classes) + margins / (3 * (np.abs(margins) + 1))


def _count_votes(decisions: np.ndarray, n_classes: int) -> np.ndarray:
    # Class c has c votes if no decision is positive. Each positive one moves a vote.
    return (decisions > 0).T @ _make_pair_signs(n_classes) + np.arange(n_classes)


def _make_pair_signs(n_classes: int) -> np.ndarray:
    """Return (n_pairs, n_classes) signs: 1 for class a and -1 for class b."""
    first, second = np.triu_indices(n_classes, 1)
    identity = np.eye(n_classes, dtype=np.float32)
    return identity[first] - identity[second]
