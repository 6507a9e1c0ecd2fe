"""The penalised loss of an average, as a function of its members' weights."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skdominance.model_selection._objective import OutOfFoldObjective

_MIN_PROBABILITY = 1e-6  # keeps the log loss finite


@dataclass(frozen=True)
class EnsembleLoss:
    """Out-of-fold loss, plus two penalties in units of the best candidate's loss."""

    #: The ridge penalty is ``prior_rows * sum(weights ** 2) / n_rows``. It keeps noise
    #: from selecting one of several equally good candidates.
    prior_rows: float
    #: AIC-style penalty against selection bias. Each complexity term of a candidate
    #: adds ``complexity_penalty / effective_sample_size`` to its loss.
    complexity_penalty: float
    #: Whether probabilities are judged by log loss, and not by squared error.
    uses_log_loss: bool = False

    def make_function(
        self,
        objective: OutOfFoldObjective,
        predictions: np.ndarray,
        term_counts: np.ndarray,
    ) -> Callable[[np.ndarray], float]:
        """Return the loss as a function of the weights.

        `predictions` has shape (n_candidates, n_test_rows), with a last axis for any
        classes, best candidate first. `term_counts` holds each one's complexity.
        """
        rows = objective.get_test_rows()
        y_true = objective.target[rows]
        n_rows = len(np.unique(rows))
        effective_sample_size = float(n_rows)
        make_loss = _make_squared_loss
        if predictions.ndim == 3:
            # With one frequent class, the evidence is in the rows of the others.
            majority_fraction = np.bincount(y_true).max() / len(y_true)
            effective_sample_size *= min(1, 2 * (1 - majority_fraction))
            make_loss = _make_log_loss if self.uses_log_loss else make_loss
        compute_loss = make_loss(predictions, y_true, objective.weights[rows])
        best_loss = compute_loss(np.eye(len(predictions))[0])
        ridge = best_loss * self.prior_rows / n_rows
        penalties = (
            best_loss
            * self.complexity_penalty
            * term_counts
            / max(1, effective_sample_size)
        )
        return lambda w: compute_loss(w) + float(ridge * w @ w + penalties @ w)


def _make_squared_loss(
    predictions: np.ndarray, y_true: np.ndarray, row_weights: np.ndarray
) -> Callable[[np.ndarray], float]:
    if predictions.ndim == 3:
        residuals = predictions.copy()
        residuals[:, np.arange(len(y_true)), y_true] -= 1
    else:
        residuals = predictions - y_true
    residuals *= np.sqrt(row_weights).reshape(-1, *[1] * (residuals.ndim - 2))
    residuals = residuals.reshape(len(predictions), -1)
    gram = (residuals @ residuals.T).astype(np.float64)
    return lambda weights: float(weights @ gram @ weights)


def _make_log_loss(
    predictions: np.ndarray, y_true: np.ndarray, row_weights: np.ndarray
) -> Callable[[np.ndarray], float]:
    true_class_proba = predictions[:, np.arange(len(y_true)), y_true].astype(np.float64)
    true_class_proba = true_class_proba.clip(_MIN_PROBABILITY)
    return lambda weights: -float(np.log(weights @ true_class_proba) @ row_weights)
