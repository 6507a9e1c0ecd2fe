"""The SAMOMS paper's strategy: an SVR ensemble, and selection of the predicted front.

The paper does not specify the ensemble's size, weights and tuning, or the archives'
sizes and pruning. Those choices are this library's.
"""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.svm import SVR
from sklearn.utils import check_scalar

from skdominance._checkpoint import JSON
from skdominance._evolution.records import History, Offspring
from skdominance._evolution.strategy import (
    Evolution,
    Infill,
    Surrogate,
    SurrogateModel,
)
from skdominance._search_space.dimensions import Array, Indices
from skdominance.pareto import pareto_rank, select_survivors

PAPER_EVOLUTION = Evolution(
    population_size=20,
    n_offspring=20,
    n_generations=1,
    n_immigrants=0,
    crossover_probability=1.0,
    mutation_probability=0.1,
    crossover_eta=20.0,
    mutation_eta=20.0,
    reset_ordered=True,
)


@dataclass
class _Member:
    """One fitted SVR, with its absolute error on evaluations it was not trained on.

    The field names are checkpoint keys and must not change. `support` holds indices
    into the history.
    """

    log_gamma: float
    log_c: float
    support: list[int]
    coefficients: list[float]
    intercept: float
    error_sum: float = 0.0
    n_errors: int = 0

    @classmethod
    def fit(
        cls, X: Array, y: Array, rows: Indices, log_gamma: float, log_c: float
    ) -> "_Member":
        centre = y[rows].mean()
        scale = y[rows].std() or 1.0
        svr = SVR(gamma=np.exp(log_gamma), C=np.exp(log_c), epsilon=0.05, tol=0.01)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            svr.fit(X[rows], (y[rows] - centre) / scale)
        coefficients = (svr.dual_coef_[0] * scale).tolist()
        intercept = float(centre + svr.intercept_[0] * scale)
        return cls(
            log_gamma, log_c, rows[svr.support_].tolist(), coefficients, intercept
        )

    @property
    def error(self) -> float:
        return self.error_sum / self.n_errors

    def predict(self, X: Array, features: Array) -> Array:
        # Not rbf_kernel, whose input validation would double the time of a generation.
        squared_distances = cdist(features, X[self.support], "sqeuclidean")
        kernel = np.exp(-np.exp(self.log_gamma) * squared_distances)
        return kernel @ np.array(self.coefficients) + self.intercept

    def accumulate_error(self, X: Array, y: Array, rows: Indices) -> None:
        self.error_sum += float(np.abs(self.predict(X, X[rows]) - y[rows]).sum())
        self.n_errors += len(rows)


@dataclass(frozen=True)
class _EnsembleModel(SurrogateModel):
    targets: Array
    X: Array
    ensembles: list[list[_Member]]

    def predict(self, features: Array) -> tuple[Array, Array, Array]:
        columns = [
            np.average(
                [member.predict(self.X, features) for member in members],
                weights=[1.0 / (member.error + 1e-150) for member in members],
                axis=0,
            )
            for members in self.ensembles
        ]
        mean, constraints = np.split(
            np.transpose(columns), [self.targets.shape[1]], axis=1
        )
        return mean, np.zeros_like(mean), (constraints <= 0).all(axis=1).astype(float)


@dataclass(frozen=True)
class SVREnsemble(Surrogate):
    """The paper's surrogate for :class:`SAMOEA`: support vector regressors.

    Each objective has an ensemble that gains one member per generation, tuned on a
    holdout set. Members are weighted by the inverse of their mean absolute error on
    later evaluations. In a full ensemble, the new member replaces the worst.

    Parameters
    ----------
    n_members : int, default=5
        The size of a full ensemble.
    archive_size : int, default=100
        The size of archive B: the number of latest evaluations that train a member.

    Examples
    --------
    >>> from skdominance.optimize import SAMOEA, SVREnsemble
    >>> optimizer = SAMOEA.from_paper([(0, 1)] * 3, surrogate=SVREnsemble(10))
    >>> optimizer.ask().shape
    (20, 3)
    """

    n_members: int = 5
    archive_size: int = 100

    def __post_init__(self) -> None:
        check_scalar(self.n_members, "n_members", Integral, min_val=1)
        check_scalar(self.archive_size, "archive_size", Integral, min_val=2)

    def archive(self, history: History) -> Indices:
        """Return archive B: the indices of the training rows."""
        return np.arange(len(history.F))[-self.archive_size :]  # first in, first out

    def fit(
        self,
        history: History,
        rows: Indices,
        memory: dict[str, JSON],
        rng: np.random.Generator,
    ) -> SurrogateModel:
        """Update the errors of the members in `memory`, and fit a new one on `rows`."""
        X = history.features
        Y = np.hstack([history.F, history.G])
        # Impute the worst observed value, so that offspring avoid failed points.
        Y = np.where(np.isnan(Y), np.nanmax(Y, axis=0), Y)
        stored = memory.get("ensembles", [[]] * Y.shape[1])
        ensembles = [[_Member(**fields) for fields in members] for members in stored]
        new_rows = np.arange(memory.get("n_seen", 0), len(Y))
        if len(new_rows):
            for members, y in zip(ensembles, Y.T, strict=True):
                for member in members:
                    member.accumulate_error(X, y, new_rows)
                members.sort(key=lambda member: member.error)
                members[self.n_members - 1 :] = [
                    self._tune_member(members, X, y, rows, rng)
                ]
        memory["ensembles"] = [list(map(vars, members)) for members in ensembles]
        memory["n_seen"] = len(Y)
        return _EnsembleModel(history.F, X, ensembles)

    @staticmethod
    def _tune_member(
        members: list[_Member],
        X: Array,
        y: Array,
        rows: Indices,
        rng: np.random.Generator,
    ) -> _Member:
        """Fit a member on `rows`, with (log gamma, log C) tuned on a 20 % holdout.

        The candidates are normal perturbations of the parameters of `members[0]`, which
        has the lowest error.
        """
        default_params = np.array([-np.log(X.shape[1] / 4), 1.0])
        best_params = (
            np.array([members[0].log_gamma, members[0].log_c])
            if members
            else default_params
        )
        steps = rng.normal(size=(2 if members else 8, 2))
        steps[0] = 0.0
        holdout, train = np.split(rng.permutation(rows), [max(len(rows) // 5, 1)])
        candidates = [
            _Member.fit(X, y, train, *settings)
            for settings in np.clip(
                best_params + steps, default_params - 3.0, default_params + 3.0
            ).tolist()
        ]
        for candidate in candidates:
            candidate.accumulate_error(X, y, holdout)
        best = min(candidates, key=lambda candidate: candidate.error)
        member = _Member.fit(X, y, rows, best.log_gamma, best.log_c)
        member.error_sum = best.error_sum
        member.n_errors = best.n_errors
        return member


class PredictedFrontInfill(Infill):
    """Step 9 as published: select the offspring predicted to be nondominated."""

    def select_batch(
        self,
        offspring: Offspring,
        history: History,
        model: SurrogateModel,
        n: int | None,
        rng: np.random.Generator,
    ) -> Indices:
        violation = 0.5 - offspring.feasibility
        size = int((pareto_rank(offspring.mean, violation) == 0).sum())
        return select_survivors(offspring.mean, min(n or size, size), violation)
