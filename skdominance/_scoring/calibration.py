"""Probability calibration, fitted on out-of-fold decision values.

Arrays have shape (n_samples, n_classes) unless stated otherwise. The class priors are
each class's fraction of the total training weight.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls
from scipy.special import expit, logit

from skdominance._scoring.predictions import Predictions

#: A probability: about the error of a least-squares estimate of a value near 0.
DEFAULT_SOFTNESS = 0.03
# The next three arrays are ordered (slope, log_slope, share_slope).
# A normal prior keeps the slopes finite where the classes are separable.
_PRIOR_MEAN = np.array([0.0, 1.0, 0.0])
_PRIOR_PRECISION = np.array([0.05, 1.0, 2.0])
# Lower bounds, which keep the probability increasing in the decision value.
_MIN_SLOPES = np.array([0.0, 0.05, -3.0])
_MAX_ELEMENTS = 50_000  # decision values used in a fit; ample for three parameters
# A higher floor would decide labels where probabilities are divided by the prior.
_MAX_FLOOR_PER_PRIOR = 0.1
# In `share_slope`'s term, the lowest prior relative to the second most frequent class.
# Unbounded, the term is fitted on rows where a rare class is absent, and then outweighs
# a decision value that clearly detects it.
_MIN_PRIOR_RATIO = 0.5
_MAX_NEWTON_STEPS = 30
_TOLERANCE = 0.02  # smallest predicted gain in log likelihood that justifies a step
# Two classes: offsets of the predicted class rate from the class prior, in log odds.
_LOGIT_OFFSETS = np.linspace(-3, 3, 13)
# More classes: the candidate values of `Calibration.balance`.
_BALANCE_GRID = np.linspace(0, 1, 5)


@dataclass(frozen=True)
class Calibration:
    """A map from decision values to probabilities, and a decision rule for labels.

    A decision value v, near +1 for a class's samples and -1 for the others, gives the
    uncalibrated probability ``u = (v + 1) / 2``. The probabilities are the softmax of
    ``slope * u + log_slope * log(u) + share_slope * log(class_prior)``. There are three
    coefficients for any number of classes, so few samples suffice to fit them.

    Parameters
    ----------
    slope : float, default=0.0
        The coefficient of u.
    log_slope : float, default=1.0
        The coefficient of log(u).
    share_slope : float, default=0.0
        The coefficient of the log of the class prior, which counts as at least half
        that of the second most frequent class.
    softness : float, default=0.03
        Inside the log, u is replaced by ``(u + sqrt(u**2 + softness**2)) / 2``, which
        is always positive. Classes rarer than the second most frequent get less, in
        proportion to the square root of their prior.
    balance : float, default=0.0
        The label has the highest ``probability / class_prior ** balance``. 0 is optimal
        for accuracy, and 1 for balanced accuracy.
    threshold : float, default=0.5
        With two classes, the second is chosen above this probability, after balancing.
    floor : float, default=0.0
        The lowest probability of a class, but at most a tenth of its prior. `fit` sets
        it to ``1 / (n_classes * n_samples)``: the samples cannot show a lower error.

    Examples
    --------
    >>> import numpy as np
    >>> from skdominance.calibration import Calibration
    >>> values = np.array([[-0.6, 0.6]])
    >>> class_prior = np.array([0.5, 0.5])
    >>> Calibration().probabilities(values, class_prior).round(1)
    array([[0.2, 0.8]])
    """

    slope: float = 0.0
    log_slope: float = 1.0
    share_slope: float = 0.0
    softness: float = DEFAULT_SOFTNESS
    balance: float = 0.0
    threshold: float = 0.5
    floor: float = 0.0

    @classmethod
    def fit(
        cls,
        values: np.ndarray,
        truth: np.ndarray,
        weights: np.ndarray,
        shares: np.ndarray,
        softness: float = DEFAULT_SOFTNESS,
    ) -> Self:
        """Fit the slopes by maximum likelihood.

        Parameters
        ----------
        values : ndarray of shape (n_samples, n_classes)
            Decision values from models that did not train on these rows.
        truth : ndarray of shape (n_samples,)
            Class indices.
        weights : ndarray of shape (n_samples,)
            Frequency weights: a weight of 2 counts as two samples.
        shares : ndarray of shape (n_classes,)
            The class priors.
        softness : float, default=0.03
            See the parameter of :class:`Calibration`.

        Returns
        -------
        calibration : Calibration
            The fitted slopes, with the default `balance` and `threshold`.
        """
        step = -(-values.size // _MAX_ELEMENTS)
        features = np.stack(
            _compute_features(values[::step].T, shares[:, None], softness)
        )
        slopes = _fit_slopes(features, truth[::step], step * weights[::step])
        floor = 1 / (len(shares) * float(weights.sum()))
        slope, log_slope, share_slope = slopes.tolist()
        return cls(slope, log_slope, share_slope, softness, floor=floor)

    def probabilities(self, values: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Turn decision values into probabilities.

        Parameters
        ----------
        values : ndarray of shape (n_samples, n_classes)
            Decision values.
        shares : ndarray of shape (n_classes,)
            The class priors.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            Each row sums to one.
        """
        linear, logarithmic, log_prior = _compute_features(
            values.T, shares[:, None], self.softness
        )
        logits = (
            self.slope * linear
            + self.log_slope * logarithmic
            + self.share_slope * log_prior
        )
        floors = np.minimum(self.floor, _MAX_FLOOR_PER_PRIOR * shares)
        return _compute_softmax(logits).T * (1 - floors.sum()) + floors


def _compute_features(
    values: np.ndarray, class_prior: np.ndarray, softness: float
) -> list[np.ndarray]:
    """Return `[u, log(u), log(class_prior)]`, each of shape (n_classes, n_samples).

    `values` has that shape too, which makes the long axis contiguous.
    """
    linear = (np.array(values, dtype=np.float64, order="C") + 1) / 2
    class_prior = np.maximum(class_prior, class_prior[class_prior > 0].min())
    reference_prior = np.sort(class_prior, axis=0)[-2]
    # The error of u, and so the softness, grows with the square root of the prior.
    factors = np.minimum(class_prior / reference_prior, 1) ** 0.5
    # This is log((u + sqrt(u ** 2 + s ** 2)) / 2) + const, with s = softness * factors.
    logarithmic = np.arcsinh(linear / (softness * factors)) + np.log(factors)
    log_prior = np.log(np.maximum(class_prior, _MIN_PRIOR_RATIO * reference_prior))
    return [linear, logarithmic, np.broadcast_to(log_prior, linear.shape)]


def _compute_softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=0))
    return odds / odds.sum(axis=0)


def _fit_slopes(
    features: np.ndarray, y_true: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Minimise the penalised log loss by Newton's method, with slopes >= `_MIN_SLOPES`.

    `features` has shape (3, n_classes, n_samples), and is modified in place.
    """
    features -= features[:, y_true, np.arange(len(y_true))][:, None]
    flat = features.reshape(3, -1)

    def evaluate(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (slopes @ flat).reshape(features.shape[1:])
        odds = np.exp(logits.clip(-300, 300))
        totals = odds.sum(axis=0)
        penalty = _PRIOR_PRECISION @ (slopes - _PRIOR_MEAN) ** 2 / 2
        return weights @ np.log(totals) + penalty, odds / totals

    slopes = _PRIOR_MEAN
    loss, probabilities = evaluate(slopes)
    for _ in range(_MAX_NEWTON_STEPS):
        terms = features * probabilities
        means = terms.sum(axis=1)
        gradient = means @ weights + _PRIOR_PRECISION * (slopes - _PRIOR_MEAN)
        second_moments = (terms * weights).reshape(3, -1) @ flat.T
        hessian = second_moments - (means * weights) @ means.T
        cholesky_factor = np.linalg.cholesky(
            hessian + np.diag(_PRIOR_PRECISION + 1e-9 * abs(hessian).max())
        )
        whitened_gradient = solve_triangular(
            cholesky_factor, gradient, lower=True, check_finite=False
        )
        step = (
            nnls(
                cholesky_factor.T,
                cholesky_factor.T @ (slopes - _MIN_SLOPES) - whitened_gradient,
            )[0]
            + _MIN_SLOPES
            - slopes
        )
        while -gradient @ step > _TOLERANCE:
            trial = evaluate(slopes + step)
            if trial[0] < loss:
                break
            step /= 2
        else:
            break
        slopes = slopes + step
        loss, probabilities = trial
    return slopes


def expand_class_columns(
    values: np.ndarray, known: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    """Return decision values of shape (n_samples, len(classes)).

    `values` covers the classes `known`. Each other class gets min(row minimum, -1).
    """
    if values.ndim == 1:
        values = np.column_stack([-values, values])
    if len(known) == len(classes):
        return values
    padded = np.minimum(values.min(axis=1, keepdims=True), -1).repeat(len(classes), 1)
    padded[:, np.searchsorted(classes, known)] = values
    return padded


def apply_decision_rule(
    rule: Calibration, probabilities: np.ndarray, class_prior: np.ndarray
) -> Predictions:
    """Return class indices under `rule`, and decision values consistent with them."""
    log_proba = np.log(np.maximum(probabilities, 1e-300, dtype=np.float64))
    if rule.balance:
        log_proba -= rule.balance * np.log(
            np.where(class_prior > 0, class_prior, 1e300)
        )
    if len(class_prior) > 2:
        return Predictions(log_proba.argmax(axis=1), log_proba, probabilities)
    margins = log_proba[:, 1] - log_proba[:, 0] - logit(rule.threshold)
    return Predictions((margins > 0).astype(np.intp), margins, probabilities)


def tune_decision_rule(
    calibration: Calibration,
    score: Callable[[Predictions], float],
    probabilities: np.ndarray,
    class_prior: np.ndarray,
) -> Calibration:
    """Maximise `score` over `threshold`, or over `balance` for 3 or more classes."""
    if len(class_prior) > 2:
        rules = [replace(calibration, balance=b) for b in _BALANCE_GRID.tolist()]
    else:
        rates = expit(logit(class_prior[0]) + _LOGIT_OFFSETS)
        thresholds = np.quantile(probabilities[:, 1], rates).clip(1e-9, 1 - 1e-9)
        rules = [replace(calibration, threshold=t) for t in thresholds.tolist()]
    scores = np.array(
        [score(apply_decision_rule(rule, probabilities, class_prior)) for rule in rules]
    )
    if not np.isfinite(scores).any():
        return calibration
    scores = np.where(np.isfinite(scores), scores, scores[np.isfinite(scores)].min())
    # Smoothing over adjacent candidates reduces overfitting to an isolated maximum.
    smoothed = np.convolve(np.pad(scores, 1, mode="edge"), [1, 3, 1], mode="valid")
    return rules[smoothed.argmax()]
