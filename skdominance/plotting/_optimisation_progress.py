"""The convergence curve of an optimisation run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import moocore
import numpy as np

from skdominance._gp.inputs import Array
from skdominance.plotting._common import ensure_axes, format_label
from skdominance.plotting._optimisation_run import (
    Run,
    RunDisplay,
    escape_legend_label,
    get_axes_state,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The conventional reference point, in units of the front's range from its best values.
_REFERENCE_POINT = 1.1
# The exact hypervolume takes time exponential in the number of objectives. Above this
# number it is approximated.
_MAX_EXACT_OBJECTIVES = 5
_N_APPROXIMATION_SAMPLES = 2048  # directions that moocore.hv_approx samples
_MAX_CURVE_POINTS = 200  # more would not be distinguishable in a plot


class OptimizationProgressDisplay(RunDisplay):
    """Plot the best value, or the hypervolume, against the number of evaluations.

    The hypervolume is the fraction of a box that the feasible evaluations dominate.
    The box extends from the front's best values to 10 % of its range beyond its worst.
    All runs on the same axes use one box, so their curves can be compared.

    Parameters
    ----------
    F : array-like of shape (n_evals, n_objectives)
        Objective values, in the order of evaluation.
    G : array-like of shape (n_evals, n_constraints), default=None
        Constraint values, satisfied where at most 0.
    directions : list of {"minimize", "maximize"}, default=None
        One per objective. By default all are minimised.
    objective_names : list of str, default=None
        A single objective's name labels the vertical axis.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    line_ : matplotlib Line2D
        The curve.

    Examples
    --------
    >>> from skdominance.optimize import minimize
    >>> from skdominance.plotting import OptimizationProgressDisplay
    >>> result = minimize(lambda x: [x[0], (1 - x[0]) ** 2], [(0, 1)], n_evals=10)
    >>> display = OptimizationProgressDisplay.from_result(result, name="first try")
    >>> display.ax_.get_ylabel()
    'Hypervolume'
    """

    def plot(self, ax: Axes | None = None, *, name: str | None = None) -> Self:
        """Draw the curve.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes to draw on. None creates a new figure.
        name : str, default=None
            The run's name in the legend.

        Returns
        -------
        OptimizationProgressDisplay
            The display itself.
        """
        run = self._validate_run()
        ax = ensure_axes(ax)
        curves = get_axes_state(ax, "curves")
        if curves and not np.array_equal(curves[0][1].signs, run.signs):
            raise ValueError(
                "The run already on these axes has other objectives or directions. "
                "Draw this one on axes of its own."
            )
        label = None if name is None else escape_legend_label(name)
        self.line_ = ax.plot([], [], drawstyle="steps-post", label=label)[0]
        curves.append((self.line_, run))
        if len(run.names) == 1:
            best = run.compute_running_best()
            self.line_.set_data(np.arange(1, len(best) + 1), best)
            ax.set_ylabel(f"{format_label(run.names[0], 48)}, best so far")
        else:
            fronts = np.concatenate(
                [other_run.get_inlier_front() for _, other_run in curves]
            )
            for line, other_run in curves:
                line.set_data(*_compute_hypervolumes(other_run, fronts))
            ax.set_ylabel("Hypervolume")
        ax.set_xlabel("Evaluations")
        ax.relim()
        ax.autoscale_view()
        if name is not None:
            ax.legend()
        self.ax_ = ax
        self.figure_ = ax.figure
        return self


def _compute_hypervolumes(run: Run, fronts: Array) -> tuple[Array, Array]:
    """Return evaluation counts, and the hypervolume in [0, 1] after each count.

    `fronts`, of shape (n, n_objectives) and minimised, defines the normalising box.
    """
    counts = np.unique(np.linspace(1, len(run.F), _MAX_CURVE_POINTS).round())
    volumes = np.zeros(len(counts))
    if not run.feasible.any():
        return counts, volumes
    low = fronts.min(axis=0)
    span = np.ptp(fronts, axis=0)
    F = run.F * run.signs
    # Where the front has zero range, use the distance to the feasible median.
    span = np.where(span > 0, span, np.median(F[run.feasible], axis=0) - low)
    scaled = ((F - low) / (_REFERENCE_POINT * np.where(span > 0, span, 1.0))).clip(
        min=0.0
    )
    is_inside = run.feasible & (scaled < 1).all(axis=1)
    for step, count in enumerate(counts):
        if len(points := scaled[is_inside & (np.arange(len(F)) < count)]):
            front = moocore.filter_dominated(points)
            volumes[step] = (
                moocore.hypervolume(front, ref=1)
                if len(low) <= _MAX_EXACT_OBJECTIVES
                else moocore.hv_approx(front, ref=1, nsamples=_N_APPROXIMATION_SAMPLES)
            )
    return counts, volumes
