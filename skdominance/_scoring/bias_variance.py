"""Bias and variance from out-of-fold predictions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skdominance._splits import Split

RowTerms = dict[str, np.ndarray]


@dataclass(frozen=True)
class BiasVariance:
    """A prediction error and its components, each averaged over the samples.

    Attributes
    ----------
    error : float
        The 0-1 loss, or the squared error of a regressor.
    bias : float
        The component that is independent of the training set, including noise.
    variance : float
        The component due to the training set. ``error == bias + variance``,
        except under Domingos's definition, where ``error == bias + net_variance``.
    unbiased_variance : float
        Domingos only, else NaN: variance where the main prediction is correct.
    biased_variance : float
        Domingos only, else NaN: variance that corrects a wrong main prediction.

    Examples
    --------
    >>> from skdominance.metrics import BiasVariance
    >>> BiasVariance(0.5, 0.375, 0.375, 0.25, 0.125).net_variance
    0.125
    """

    error: float
    bias: float
    variance: float
    unbiased_variance: float = math.nan
    biased_variance: float = math.nan

    @property
    def net_variance(self) -> float:
        """Domingos only, else NaN: ``unbiased_variance - biased_variance``."""
        return self.unbiased_variance - self.biased_variance


def _evaluate_main_prediction(
    fractions: np.ndarray, true_fraction: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's top vote fraction, and the 0-1 loss of its modal class.

    The loss is averaged over the classes that tie for the mode.
    """
    max_fraction = fractions.max(axis=0)
    return max_fraction, 1 - (true_fraction == max_fraction) / (
        fractions == max_fraction
    ).sum(axis=0)


def _compute_webb_terms(fractions: np.ndarray, true_fraction: np.ndarray) -> RowTerms:
    max_fraction, main_loss = _evaluate_main_prediction(fractions, true_fraction)
    bias = max_fraction * main_loss
    return {"bias": bias, "variance": np.maximum(1 - true_fraction - bias, 0.0)}


def _compute_kohavi_wolpert_terms(
    fractions: np.ndarray, true_fraction: np.ndarray
) -> RowTerms:
    agreement = (fractions**2).sum(axis=0)
    return {
        "bias": (1 - 2 * true_fraction + agreement) / 2,
        "variance": (1 - agreement) / 2,
    }


def _compute_kong_dietterich_terms(
    fractions: np.ndarray, true_fraction: np.ndarray
) -> RowTerms:
    _, main_loss = _evaluate_main_prediction(fractions, true_fraction)
    return {"bias": main_loss, "variance": 1 - true_fraction - main_loss}


def _compute_domingos_terms(
    fractions: np.ndarray, true_fraction: np.ndarray
) -> RowTerms:
    max_fraction, main_loss = _evaluate_main_prediction(fractions, true_fraction)
    return {
        "bias": main_loss,
        "variance": 1 - max_fraction,
        "unbiased_variance": (1 - main_loss) * (1 - max_fraction),
        "biased_variance": main_loss * true_fraction,
    }


# Each takes the fraction of a row's predictions for each class, of shape
# (n_classes, n_rows), and the fraction for the true class, of shape (n_rows,).
DEFINITIONS: dict[str, Callable[[np.ndarray, np.ndarray], RowTerms]] = {
    "webb": _compute_webb_terms,
    "kohavi_wolpert": _compute_kohavi_wolpert_terms,
    "kong_dietterich": _compute_kong_dietterich_terms,
    "domingos": _compute_domingos_terms,
}


class Decomposer:
    """Decomposes the predictions of any number of models on one list of splits.

    `target` holds class indices if `n_classes` is given, else real values.
    `predictions` holds one array for each of the first `len(predictions)` splits: class
    indices (0-1 loss), or class probabilities or real values (squared loss).
    """

    def __init__(
        self,
        target: np.ndarray,
        n_classes: int | None,
        splits: Sequence[Split],
        weights: np.ndarray | None,
    ) -> None:
        #: Indices of the rows in any test set. Per-row arrays cover only these.
        self.rows = np.unique(np.concatenate([test for _, test in splits]))
        self.target = target[self.rows]
        self.n_classes = n_classes
        self.weights = (
            np.ones(len(self.rows)) if weights is None else weights[self.rows]
        )
        self._tests = [np.searchsorted(self.rows, test) for _, test in splits]
        self._is_new = _mask_duplicate_tests(splits)
        self._layouts: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    @property
    def has_variance(self) -> bool:
        """Whether some row is tested under two distinct training sets."""
        return bool(self._get_repeated_weights(len(self._tests)).any())

    def decompose(
        self, predictions: Sequence[np.ndarray], definition: str = "webb"
    ) -> BiasVariance:
        """Average over the rows tested more than once; NaN if there are none."""
        weights = self._get_repeated_weights(len(predictions))
        if not weights.any():
            return BiasVariance(math.nan, math.nan, math.nan)
        rows, predicted, counts = self._stack_predictions(predictions)
        n_rows = len(counts)
        if predicted.dtype.kind == "f":
            return self._decompose_squared_loss(rows, predicted, counts, weights)
        votes = np.bincount(
            predicted * n_rows + rows, minlength=(self.n_classes or 0) * n_rows
        )
        fractions = votes.reshape(-1, n_rows) / counts
        true_fraction = fractions[self.target, np.arange(n_rows)]
        terms = {
            "error": 1 - true_fraction,
            **DEFINITIONS[definition](fractions, true_fraction),
        }
        weights = weights / weights.sum()
        return BiasVariance(**{k: float(v @ weights) for k, v in terms.items()})

    def _decompose_squared_loss(
        self,
        rows: np.ndarray,
        predicted: np.ndarray,
        counts: np.ndarray,
        repeated: np.ndarray,
    ) -> BiasVariance:
        """Average the error over all tested rows, and the variance by `repeated`.

        `repeated` holds the row weights, with 0 for a row that is tested only once.
        """
        fractions = 1 / counts[rows]
        means = sparse.csr_array(
            (fractions, (rows, np.arange(len(rows)))), (len(counts), len(rows))
        )
        deviations = predicted - (means @ predicted)[rows]
        squared_deviations = (
            deviations**2 if deviations.ndim == 1 else (deviations**2).sum(axis=1) / 2
        )
        variance = float(
            np.average(squared_deviations, weights=fractions * repeated[rows])
        )
        losses = compute_sample_losses(predicted, self.target[rows])
        error = float(np.average(losses, weights=fractions * self.weights[rows]))
        return BiasVariance(error, error - variance, variance)

    def compute_row_losses(self, predictions: Sequence[np.ndarray]) -> np.ndarray:
        """Return the mean loss of each of `rows`."""
        rows, predicted, counts = self._stack_predictions(predictions)
        losses = compute_sample_losses(predicted, self.target[rows])
        return np.bincount(rows, losses, len(counts)) / counts

    def _stack_predictions(
        self, predictions: Sequence[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each prediction's row index, the predictions, and counts by row."""
        rows, is_new, counts = self._get_layout(len(predictions))
        dtype = np.intp if self.n_classes and predictions[0].ndim == 1 else np.float64
        predicted = np.concatenate(predictions, dtype=dtype)[is_new]
        return rows, predicted, np.maximum(counts, 1)

    def _get_repeated_weights(self, n_splits: int) -> np.ndarray:
        return self.weights * (self._get_layout(n_splits)[2] > 1)

    def _get_layout(self, n_splits: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return `(rows, mask, counts)` for the first `n_splits` test sets.

        `mask` drops duplicates from their concatenation, `rows` holds the row indices
        that remain, and `counts` the number of times that each row occurs.
        """
        if n_splits not in self._layouts:
            is_new = np.concatenate(self._is_new[:n_splits])
            rows = np.concatenate(self._tests[:n_splits])[is_new]
            counts = np.bincount(rows, minlength=len(self.target))
            self._layouts[n_splits] = rows, is_new, counts
        return self._layouts[n_splits]


def compute_sample_losses(predictions: np.ndarray, y_true: np.ndarray) -> np.ndarray:
    """Return the 0-1 loss of labels, or the squared loss of values or probabilities.

    The loss of probabilities is half the Brier score, which lies in [0, 1].
    """
    if predictions.ndim == 2:
        true_proba = predictions[np.arange(len(y_true)), y_true]
        return (np.einsum("ij,ij->i", predictions, predictions) + 1) / 2 - true_proba
    if predictions.dtype.kind == "f":
        return (predictions - y_true) ** 2
    return predictions != y_true


def _mask_duplicate_tests(splits: Sequence[Split]) -> list[np.ndarray]:
    """Return, for each split, a mask of test rows that are new for its training set.

    A duplicate would count as agreement between models, and underestimate variance.
    """
    tested: dict[int, np.ndarray] = {}
    is_new = []
    for train, test in splits:
        train_hash = hash(np.sort(train).tobytes())
        earlier = tested.get(train_hash)
        is_new.append(
            np.ones(len(test), bool) if earlier is None else ~np.isin(test, earlier)
        )
        tested[train_hash] = test if earlier is None else np.union1d(earlier, test)
    return is_new


def encode_labels(classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each label's index in the sorted `classes`."""
    indices = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
    if (classes[indices] != labels).any():
        raise ValueError("The estimator predicted labels that do not occur in y.")
    return indices
