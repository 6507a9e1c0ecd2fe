"""Dominance from one regression model per objective and constraint.

A pair is (X[first], X[second]). Its `wins`, of shape (2, n_pairs), are the
probabilities that the first is strictly better, and that the second is.
"""

from dataclasses import dataclass
from inspect import signature

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyRegressor

from skdominance._gp.output_warping import detect_penalty_values
from skdominance._validation import get_final_step
from skdominance.dominance._models._warped_gp import WarpedGP, fit_warped_gp
from skdominance.dominance._objective_values import Array, Indices, ObjectiveValues

# Differences below this fraction of the targets' std are rounding errors.
_TIE_TOLERANCE = 1e-12
# An interval between consecutive target values is a discontinuity if it exceeds this
# multiple of the range of the values below it.
_DISCONTINUITY_RATIO = 30.0
_MIN_DISCONTINUITY_SAMPLES = 10  # fewer samples do not estimate that range
# A gate is predictive if its leave-one-out log loss is lower than the base rate's by
# half, or by this many nats. Hyperparameter tuning gains up to 9 nats on random labels.
_MIN_GATE_GAIN = 10.0


@dataclass(frozen=True)
class _Regressor:
    """Adapts a fitted scikit-learn regressor to the interface of `WarpedGP`."""

    estimator: BaseEstimator
    targets: Array

    def predict(self, X: Array) -> tuple[Array, Array]:
        final_step = get_final_step(self.estimator)[1]
        if "return_std" in signature(final_step.predict).parameters:
            return self.estimator.predict(X, return_std=True)
        return np.ravel(self.estimator.predict(X)), np.zeros(len(X))


def _fit_column(
    regressor: BaseEstimator | None, X: Array, y: Array, *, keep_units: bool
) -> WarpedGP | _Regressor:
    if np.ptp(y) == 0:
        return _Regressor(DummyRegressor(strategy="median").fit(X, y), y)
    if regressor is None:
        return fit_warped_gp(X, y, keep_units=keep_units)
    return _Regressor(clone(regressor).fit(X, y), y)


def _drop_missing(X: Array, y: Array) -> tuple[Array, Array]:
    return X[~np.isnan(y)], y[~np.isnan(y)]


def _fit_constraint(
    regressor: BaseEstimator | None, X: Array, g: Array
) -> WarpedGP | _Regressor:
    """Fit a constraint, imputing negative values if `g` is clipped at 0.

    A model of the clipped values would predict a small violation for half of the
    feasible region. The imputed values extrapolate a model of the violated samples.
    """
    if g.min() == 0 < g.max():
        violated = g > 0
        trend = _fit_column(regressor, X[violated], g[violated], keep_units=True)
        median_violation = np.median(g[violated])
        slack = trend.predict(X)[0] if np.ptp(g[violated]) else -median_violation
        g = np.where(violated, g, np.minimum(slack, -0.05 * median_violation))
    return _fit_column(regressor, X, g, keep_units=True)


def _fit_gate(
    regressor: BaseEstimator | None, X: Array, mask: NDArray[np.bool_]
) -> WarpedGP | _Regressor | None:
    """Fit a model that is positive where `mask` is true; None if it is not predictive.

    A GP can interpolate labels that do not depend on `X`, such as sporadic failures,
    and its predictions between them would distort every comparison.
    """
    labels = np.where(mask, 0.5, -0.5)
    gate = _fit_column(regressor, X, labels, keep_units=True)
    if not isinstance(gate, WarpedGP):
        return gate
    residuals, std = gate.posterior.compute_loo_residuals()
    p_label = ndtr(np.sign(labels) * (labels - residuals) / std)
    gate_loss = -np.log(np.maximum(p_label, 1 / len(X))).sum()
    # Leave-one-out frequencies of each row's label, with a pseudo-count of 0.5.
    base_loss = -np.log((np.bincount(mask)[mask.astype(int)] - 0.5) / len(X)).sum()
    return gate if base_loss - gate_loss > min(base_loss / 2, _MIN_GATE_GAIN) else None


class _DifferencePrior:
    """Spike-and-slab prior on the difference between two values of a target.

    `tie_fraction` is the fraction of pairs of `targets` that are exactly equal.
    """

    def __init__(self, targets: Array) -> None:
        counts = np.unique(targets, return_counts=True)[1]
        self.tie_fraction = 1.0
        self.target_std = 1.0
        if len(counts) > 1:
            n_pairs = len(targets) * (len(targets) - 1)
            self.tie_fraction = float(counts @ (counts - 1)) / n_pairs
            self.target_std = float(targets.std())

    def compute_wins(self, difference: Array, std: Array) -> Array:
        """Return P(true difference > 0) and P(true difference < 0).

        `difference` and `std` are the predictive mean and standard deviation. Exact
        ties are common, because offspring inherit the variables that an objective
        depends on. Their posterior probability follows from Bayes' rule.
        """
        tolerance = _TIE_TOLERANCE * self.target_std
        margins = np.array([difference, -difference])
        if self.tie_fraction == 1.0:
            return np.zeros_like(margins)
        if not std.any():
            return (margins > tolerance).astype(float)
        std = np.maximum(std, tolerance)
        z = margins / std
        spike = self.tie_fraction * np.exp(-0.5 * np.minimum(z[0] ** 2, 200.0)) / std
        slab = (1 - self.tie_fraction) / (2**0.5 * self.target_std)
        return slab / (spike + slab) * ndtr(z)


def _mix_wins(a: Array, b: Array, inside: Array, outside: Array | float) -> Array:
    """Return the wins if a solution inside some region beats one outside it.

    `a` and `b` are the probabilities that the first and the second solution are inside.
    The wins `inside` apply if both are, and `outside` if neither is.
    """
    return a * b * inside + (1 - a) * (1 - b) * outside + [a * (1 - b), b * (1 - a)]


class _ObjectiveModel:
    """A single regression model of one objective."""

    def __init__(self, regressor: BaseEstimator | None, X: Array, y: Array) -> None:
        # The GP gets values in [-1, 1], so that their squares cannot overflow.
        self.scale = (np.abs(y).max() or 1.0) if regressor is None else 1.0
        self.model = _fit_column(regressor, X, y / self.scale, keep_units=False)
        self.difference_prior = _DifferencePrior(self.model.targets)

    @np.errstate(over="ignore")  # `y_second` may be a penalty value such as 1e308
    def predict_wins(
        self, X: Array, first: Indices, second: Indices, y_second: Array | None
    ) -> Array:
        """Return the wins in this objective.

        The GP uses the measured `y_second`, if given. A user's regressor may be biased,
        so its predictions are only compared with each other.
        """
        if isinstance(self.model, _Regressor):
            mean, std = self.model.predict(X)
            difference = mean[second] - mean[first]
            std = np.hypot(std[first], std[second])
        elif y_second is None:
            difference, std = self.model.predict_difference(X, first, second)
        else:
            mean, std = np.array(self.model.predict(X))[:, first]
            difference = self.model.warp(y_second / self.scale) - mean
        return self.difference_prior.compute_wins(difference, std)


@dataclass(frozen=True)
class _MixtureOfExperts:
    """The model of an objective with a discontinuity, such as a penalty value.

    Each side has its own expert, and `gate` is positive where `above` applies.
    """

    gate: WarpedGP | _Regressor
    below: "_ObjectiveModel | _MixtureOfExperts"
    above: "_ObjectiveModel | _MixtureOfExperts"

    def predict_wins(
        self, X: Array, first: Indices, second: Indices, y_second: Array | None
    ) -> Array:
        """Return the wins in this objective."""
        p_below = _compute_nonpositive_proba(*self.gate.predict(X))
        wins = (
            expert.predict_wins(X, first, second, y_second)
            for expert in (self.below, self.above)
        )
        return _mix_wins(p_below[first], p_below[second], *wins)


def _find_discontinuity(y: Array) -> NDArray[np.bool_]:
    """Return a mask of the values above a discontinuity in the upper half of `y`.

    The lowest 5 % are clipped, since they may lie below another discontinuity.
    """
    lowest, median = np.sort(y)[[len(y) // 20, len(y) // 2]]
    return detect_penalty_values(np.maximum(y, lowest), median, _DISCONTINUITY_RATIO)


def _fit_objective(
    regressor: BaseEstimator | None, X: Array, y: Array
) -> _ObjectiveModel | _MixtureOfExperts:
    if regressor is None and len(y) >= _MIN_DISCONTINUITY_SAMPLES:
        for above in (_find_discontinuity(y), ~_find_discontinuity(-y)):
            if above.all() or not above.any():
                continue
            experts = [
                _fit_objective(None, X[rows], y[rows]) for rows in (~above, above)
            ]
            if gate := _fit_gate(None, X, above):
                return _MixtureOfExperts(gate, *experts)
            # The minority are sentinel values that do not depend on X: exclude them.
            return experts[np.bincount(above).argmax()]
    return _ObjectiveModel(regressor, X, y)


def _compute_nonpositive_proba(mean: Array, std: Array) -> Array:
    """Return P(value <= 0) for value ~ N(mean, std^2), where `std` may be 0."""
    limit_z = np.where(mean > 0, -np.inf, np.inf)
    return ndtr(np.divide(-mean, std, out=limit_z, where=std > 0))


class ValueModel:
    """One model per objective and constraint: `regressor`, or a GP if it is None."""

    def __init__(
        self,
        regressor: BaseEstimator | None,
        X: Array,
        objective_values: ObjectiveValues,
    ) -> None:
        F, G = np.split(
            objective_values.values, [objective_values.n_objectives], axis=1
        )
        self.objectives = [_fit_objective(regressor, *_drop_missing(X, f)) for f in F.T]
        self.constraints = [
            _fit_constraint(regressor, *_drop_missing(X, g)) for g in G.T
        ]
        rows = objective_values.comparable
        failed = objective_values.failed[rows]
        self.failure_model = (
            _fit_gate(regressor, X[rows], failed) if failed.any() else None
        )
        violation = np.maximum(G, 0.0).sum(axis=1)
        self.violation_prior = _DifferencePrior(violation[violation > 0])

    def predict_proba(
        self, X: Array, first: Indices, second: Indices, F_second: Array | None
    ) -> Array:
        """Return P(-1), P(0) and P(1) for the pairs (X[first], X[second]).

        `F_second`, if given, holds the measured objectives of X[second].
        """
        p_no_loss = np.ones((2, len(first)))
        p_equal = np.ones(len(first))
        for column, objective in enumerate(self.objectives):
            y_second = None if F_second is None else F_second[:, column]
            wins = objective.predict_wins(X, first, second, y_second)
            p_no_loss *= 1.0 - wins[::-1]
            p_equal *= 1.0 - wins.sum(axis=0)
        wins = p_no_loss - p_equal
        if self.constraints:
            wins = self._apply_constraints(wins, X, first, second)
        if self.failure_model is not None:
            p_success = _compute_nonpositive_proba(*self.failure_model.predict(X))
            wins = _mix_wins(p_success[first], p_success[second], wins, 0.0)
        return np.column_stack([wins[1], 1.0 - wins.sum(axis=0), wins[0]]).clip(
            0.0, 1.0
        )

    def _apply_constraints(
        self, wins: Array, X: Array, first: Indices, second: Indices
    ) -> Array:
        """Return the wins under constrained dominance.

        `wins` apply if both solutions are feasible. Otherwise the smaller total
        violation dominates.
        """
        mean, std = np.swapaxes([model.predict(X) for model in self.constraints], 0, 1)
        p_satisfied = _compute_nonpositive_proba(mean, std)
        p_feasible = p_satisfied.prod(axis=0)
        violation = np.maximum(mean, 0.0).sum(axis=0)
        violation_std = np.sqrt((std**2 * (1 - p_satisfied)).sum(axis=0))
        violation_wins = self.violation_prior.compute_wins(
            violation[second] - violation[first],
            np.hypot(violation_std[first], violation_std[second]),
        )
        return _mix_wins(p_feasible[first], p_feasible[second], wins, violation_wins)
