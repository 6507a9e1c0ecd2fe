"""The base class and input validation of the Displays of an optimisation run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skdominance._directions import Directions, get_direction_signs
from skdominance._gp.inputs import Array
from skdominance._gp.output_warping import detect_penalty_values
from skdominance.optimize import OptimizeResult
from skdominance.pareto import constraint_violation, is_nondominated
from skdominance.plotting._common import escape_mathtext

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from optuna import Study

Mask = NDArray[np.bool_]

# Points farther from the front than this multiple of its range are not shown, so that
# the front fills at least a quarter of each axis.
_VIEW_MARGIN = 3.0
# A front member is an outlier beyond an empty interval of this multiple of the range of
# the values below it.
_OUTLIER_FACTOR = 30.0
# Number of initial evaluations that set the scale of an objective in which the front
# has zero range.
_N_SCALE_ROWS = 10


@dataclass(frozen=True)
class Run:
    """Objective values, with ``F * signs`` minimised, and a mask for each row status.

    A failed row is neither `feasible` nor `infeasible`.
    """

    F: Array
    signs: Array
    names: list[str]
    feasible: Mask
    infeasible: Mask
    front: Mask

    def get_inlier_front(self) -> Array:
        """Return ``F * signs`` of the front without outliers, such as penalties."""
        F = self.F[self.feasible] * self.signs
        on_front = self.front[self.feasible]
        if on_front.sum() < 4:
            return F[on_front]
        quartiles = np.quantile(F[on_front], 0.75, axis=0, method="lower")
        is_outlier = [
            detect_penalty_values(column, quartile, _OUTLIER_FACTOR)
            for column, quartile in zip(F.T, quartiles, strict=True)
        ]
        is_inlier = on_front & ~np.any(is_outlier, axis=0)
        return F[is_inlier if is_inlier.any() else on_front]

    @property
    def is_visible(self) -> Mask:
        """Mask of the successful rows within `_VIEW_MARGIN` ranges of the front."""
        is_successful = self.feasible | self.infeasible
        if not self.front.any():
            return is_successful
        F = self.F * self.signs
        front = self.get_inlier_front()
        low = front.min(axis=0)
        high = front.max(axis=0)
        offsets = np.abs(F[is_successful][:_N_SCALE_ROWS] - low)
        scale = np.where(
            high > low, high - low, np.quantile(offsets, 0.5, 0, method="lower")
        )
        margin = _VIEW_MARGIN * np.where(scale > 0, scale, np.inf)
        return is_successful & ((low - margin <= F) & (high + margin >= F)).all(axis=1)

    def compute_running_best(self) -> Array:
        """Return the best feasible, visible value of one objective up to each row."""
        values = np.where(
            self.feasible & self.is_visible, self.F[:, 0] * self.signs, np.nan
        )
        return np.fmin.accumulate(values) * self.signs


def get_axes_state(ax: Axes, key: str) -> list[Any]:
    """Return a mutable list stored on `ax`, so that its runs can use a common scale."""
    return vars(ax).setdefault(f"_skdominance_{key}", [])


def escape_legend_label(text: str) -> str:
    """Escape mathtext, and a leading ``_``, for which `Axes.legend` skips the entry."""
    return escape_mathtext(f" {text}" if text.startswith("_") else text)


class RunDisplay:
    """The constructors of a display that draws one run."""

    _result: OptimizeResult | None = None

    def __init__(
        self,
        F: ArrayLike,
        G: ArrayLike | None = None,
        *,
        directions: Directions = None,
        objective_names: Sequence[str] | None = None,
    ) -> None:
        self.F = F
        self.G = G
        self.directions = directions
        self.objective_names = objective_names

    def plot(self, ax: Axes | None = None, *, name: str | None = None) -> Self:
        """Draw the run."""
        raise NotImplementedError

    @classmethod
    def from_result(
        cls,
        result: OptimizeResult,
        *,
        objective_names: Sequence[str] | None = None,
        **options: Any,
    ) -> Self:
        """Plot what :func:`~skdominance.optimize.minimize` returned.

        Parameters
        ----------
        result : OptimizeResult
            The run. Rows outside its search space count as infeasible.
        objective_names : list of str, default=None
            The labels of the objectives; by default their names in the run.
        **options : dict
            For :meth:`plot`, such as `ax` and `name`.

        Returns
        -------
        object
            The display, after plotting.
        """
        G = np.column_stack([result.G, ~result._predictor.history.feasible])
        names = result.objective_names if objective_names is None else objective_names
        display = cls(result.F, G, directions=result.directions, objective_names=names)
        display._result = result
        return display.plot(**options)

    @classmethod
    def from_study(
        cls,
        study: Study,
        *,
        objective_names: Sequence[str] | None = None,
        **options: Any,
    ) -> Self:
        """Plot the trials of an Optuna study, whichever sampler it had.

        Parameters
        ----------
        study : optuna.Study
            The study. Trials that are not complete count as failed.
        objective_names : list of str, default=None
            The labels of the objectives; by default the study's metric names.
        **options : dict
            For :meth:`plot`, such as `ax` and `name`.

        Returns
        -------
        object
            The display, after plotting.
        """
        trials = study.get_trials(deepcopy=False)
        F = np.full((len(trials), len(study.directions)), np.nan)
        G = np.zeros(len(trials))
        for row, trial in enumerate(trials):
            if trial.state.name == "COMPLETE":
                F[row] = trial.values
                G[row] = np.max([0, *trial.constraints.values()])
        names = study.metric_names if objective_names is None else objective_names
        display = cls(F, G, directions=study.directions, objective_names=names)
        return display.plot(**options)

    def _validate_run(self) -> Run:
        F = np.asarray(self.F, dtype=np.float64)
        F = F[:, None] if F.ndim == 1 else F
        if F.ndim != 2 or not np.isfinite(F).all(axis=1).any():
            raise ValueError(
                "F must have shape (n_evals, n_objectives) and a successful row, got "
                f"shape {F.shape}. Plot once an evaluation has succeeded."
            )
        n_objectives = F.shape[1]
        default_names = [f"Objective {i}" for i in range(n_objectives)]
        names = self.objective_names
        if names is None:
            names = getattr(
                self.F, "columns", default_names if n_objectives > 1 else ["Objective"]
            )
        directions = self.directions
        if isinstance(directions, dict) and hasattr(self.F, "columns"):
            directions = [directions.get(column) for column in self.F.columns]
        if len(names) != n_objectives:
            raise ValueError(
                f"F has {n_objectives} objectives, but {len(names)} objective_names "
                "were given. Pass one per objective."
            )
        signs = get_direction_signs(directions, n_objectives)
        is_finite = np.asarray(np.isfinite(F).all(axis=1))
        front = is_nondominated(np.where(is_finite[:, None], F * signs, np.nan), self.G)
        violation = 0.0 if self.G is None else constraint_violation(self.G)
        return Run(
            F,
            signs,
            names=list(map(str, names)),
            feasible=is_finite & (violation == 0),
            infeasible=is_finite & (violation > 0),
            front=front,
        )
