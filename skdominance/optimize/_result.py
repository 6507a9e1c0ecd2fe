"""The result of an optimisation run."""

import warnings
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from skdominance._directions import get_direction_signs
from skdominance._search_space.dimensions import Array, Indices
from skdominance.optimize._frames import Names, Points
from skdominance.optimize._prediction import Diagnostics, Predictor
from skdominance.optimize._recommendation import (
    Thresholds,
    find_feasible_rows,
    find_knee,
    find_noisy_front,
    parse_thresholds,
)

if TYPE_CHECKING:
    import pandas as pd

    from skdominance._rendering import Summary


@dataclass(frozen=True, eq=False)
class OptimizeResult:
    """Every evaluation of a run, in order.

    Attributes
    ----------
    X : ndarray of shape (n_evals, n_var), or list of dict
        The points, in the form that the objective function takes.
    F : ndarray of shape (n_evals, n_objectives)
        Objective values in their original signs; NaN where failed or missing.
    G : ndarray of shape (n_evals, n_constraints)
        Constraint values, satisfied where at most 0; NaN where failed or missing.
    pareto_indices : ndarray of shape (n_front,)
        The complete, feasible rows that no other such row dominates. A row outside
        the bounds or the known constraints is not feasible.
    errors : dict
        The error message of each failed evaluation, by row index.
    directions : tuple of str
        "minimize" or "maximize" for each objective.
    objective_names, constraint_names : tuple of str or None
        The names of the columns of `F` and `G`, if they have any.

    Examples
    --------
    >>> from skdominance.optimize import SAMOEA
    >>> optimizer = SAMOEA([(0.0, 1.0)])
    >>> _ = optimizer.tell([[0.1], [0.5], [0.9]], [[1, 3], [2, 4], [3, 1]])
    >>> result = optimizer.result()
    >>> result.X[result.pareto_indices]
    array([[0.1],
           [0.9]])
    """

    X: Points
    F: Array
    G: Array
    pareto_indices: Indices
    errors: dict[int, str]
    directions: tuple[str, ...]
    objective_names: Names | None
    constraint_names: Names | None
    _predictor: Predictor = field(repr=False)

    def __repr__(self) -> str:
        n_outside = np.sum(np.logical_not(self._predictor.history.inside))
        outside = f"{n_outside} outside the space, " if n_outside else ""
        return (
            f"<OptimizeResult: {len(self.F)} evaluations, {len(self.errors)} failed, "
            f"{outside}{len(self.pareto_indices)} on the front>"
        )

    @property
    def _signs(self) -> Array:
        return get_direction_signs(self.directions, self.F.shape[1])

    @property
    def _diagnostics(self) -> Diagnostics:
        return self._predictor.compute_diagnostics(self._signs)

    @property
    def predicted_pareto_indices(self) -> Indices:
        """The front of the feasible rows, by predicted values where there is noise.

        Under noisy constraints, a row must be feasible with a probability of 0.95 or,
        if none is, be the most probably feasible.
        """
        rows = find_feasible_rows(self._predictor.feasibility)
        mean, std = self._predictor.denoised
        return rows[find_noisy_front(mean[rows], std[rows])]

    def predict(
        self, X: object, return_std: bool = False
    ) -> Array | tuple[Array, Array]:
        """Predict the objectives with Gaussian processes of all evaluations.

        Parameters
        ----------
        X : array-like of shape (n, n_var), list of dict, data frame or one point
            The points.
        return_std : bool, default=False
            Also return the standard deviation of each prediction. It is that of the
            true value, without the noise of one more measurement.

        Returns
        -------
        mean, std : ndarray of shape (n, n_objectives)
            In the objectives' units and signs; `std` only if `return_std` is True.
        """
        mean, std = self._predictor.predict(X)
        return (mean * self._signs, std) if return_std else mean * self._signs

    def predict_feasibility(self, X: object) -> Array:
        """Predict the probability of meeting the measured constraints.

        Parameters
        ----------
        X : array-like of shape (n, n_var), list of dict, data frame or one point
            The points.

        Returns
        -------
        ndarray of shape (n,)
            The probability that all true constraint values, without the noise of a
            measurement, are at most 0. It is 1 if there are no measured constraints.
        """
        return self._predictor.predict_feasibility(X)

    def summary(self) -> "Summary":
        """Describe the recommended design, the model's accuracy and the progress.

        Returns
        -------
        Summary
            It prints as text, and displays as HTML in a notebook.
        """
        # Imported here, because that module imports this one.
        from skdominance.optimize._summary import build_summary

        return build_summary(self)

    def recommend(self, thresholds: Thresholds = None) -> Points:
        """Choose one evaluated design: the knee of the front within the thresholds.

        Noisy objectives are compared by their predicted values. If no design meets the
        thresholds, the nearest is returned with a warning.

        Parameters
        ----------
        thresholds : dict or list, default=None
            The worst acceptable value of each objective; by default those of the run.

        Returns
        -------
        ndarray of shape (n_var,), or dict
            A row of `X`.
        """
        return self.X[self._find_recommended_row(thresholds)].copy()

    def _find_recommended_row(self, thresholds: Thresholds = None) -> int:
        history = self._predictor.history
        rows = self.predicted_pareto_indices
        if not len(rows):
            raise ValueError(
                "No evaluation is complete and feasible yet. Evaluate more points, or "
                "relax the constraints."
            )
        limits = parse_thresholds(thresholds, self.objective_names, self._signs)
        limits = history.thresholds if limits is None else limits
        F = self._predictor.denoised[0]
        if limits is not None:
            excess = np.maximum(F[rows] - limits, 0.0)
            scale = F[find_feasible_rows(self._predictor.feasibility)].std(axis=0)
            excess = (excess / (scale + 1e-150)).sum(axis=1)
            if excess.min() > 0:
                warnings.warn(
                    "No design meets the thresholds, so this is the nearest. Evaluate "
                    "more points, or relax thresholds.",
                    RuntimeWarning,
                    stacklevel=3,
                )
            rows = rows[excess == excess.min()]
            # Prefer the rows whose measured values meet the thresholds too.
            confirmed = rows[(history.F[rows] <= limits).all(axis=1)]
            rows = confirmed if len(confirmed) else rows
        return int(rows[find_knee(F[rows])])

    def to_frame(self) -> "pd.DataFrame":
        """Return each evaluation's id, variables, objectives, constraints, status.

        Returns
        -------
        pandas.DataFrame
            Unnamed columns are ``x0``, ``f0``, ``g0`` and so on. ``status`` is "front",
            "dominated", "infeasible", "outside", "incomplete" or "failed".
        """
        import pandas as pd

        predictor = self._predictor
        history = predictor.history
        variables = predictor.variable_names or predictor.point_format.space.variables
        frame = pd.DataFrame(self.X, columns=variables, copy=True).infer_objects()
        statuses = {
            "failed": history.failed,
            "outside": np.logical_not(history.inside),
            "incomplete": ~history.succeeded,
            "infeasible": ~history.feasible,
            "front": np.isin(range(len(frame)), self.pareto_indices),
        }
        status = np.select([*statuses.values()], [*statuses], "dominated")
        names = [
            *(self.objective_names or (f"f{i}" for i in range(self.F.shape[1]))),
            *(self.constraint_names or (f"g{i}" for i in range(self.G.shape[1]))),
            "status",
        ]
        for name, column in zip(names, [*self.F.T, *self.G.T, status], strict=True):
            frame[f"{name}_" if name in frame else name] = column
        frame.insert(0, "trial_id", list(history.labels))
        return frame
