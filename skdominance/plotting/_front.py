"""The evaluations of an optimisation run, with their Pareto front marked."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from skdominance._gp.inputs import Array
from skdominance.optimize import OptimizeResult
from skdominance.plotting._common import ensure_axes, format_label
from skdominance.plotting._optimisation_run import (
    Mask,
    Run,
    RunDisplay,
    escape_legend_label,
    get_axes_state,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import Collection

_LEGEND_ABOVE: dict[str, Any] = {
    "loc": "lower center",
    "bbox_to_anchor": (0.5, 1.0),
    "frameon": False,
    "ncols": 2,
    "reverse": True,
}
_RECOMMENDED_STYLE: dict[str, Any] = {
    "color": "C3",
    "marker": "*",
    "s": 200,
    "zorder": 4,
}


class ParetoFrontDisplay(RunDisplay):
    """Plot evaluations by their objectives, with the Pareto front marked.

    Two or three objectives give a scatter plot and more give parallel coordinates.
    One is drawn against the evaluation's number, with the best so far. Failed
    evaluations are left out. Outliers that would compress the front lie outside the
    axis limits, and the legend counts them. An arrow, or "min" and "max" in the labels,
    shows the better direction.

    :meth:`from_result` also marks the recommended design and the run's thresholds. If
    the objectives are noisy, a scatter plot shows the predicted front with 95 %
    intervals, and the recommended design at its predicted values.

    Parameters
    ----------
    F : array-like of shape (n_evals, n_objectives)
        Objective values. A data frame's columns name them.
    G : array-like of shape (n_evals, n_constraints), default=None
        Constraint values, satisfied where at most 0.
    directions : list of {"minimize", "maximize"}, default=None
        One per objective. By default all are minimised.
    objective_names : list of str, default=None
        The labels of the axes.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    front_ : matplotlib Collection
        The points or lines of the front.
    dominated_, infeasible_ : matplotlib Collection or None
        Those of the other evaluations, if any were drawn.
    recommended_ : matplotlib Collection or None
        That of the recommended design, if the display has a result with one.
    line_ : matplotlib Line2D or None
        The best so far, if there is one objective.

    Examples
    --------
    >>> from skdominance.optimize import minimize
    >>> from skdominance.plotting import ParetoFrontDisplay
    >>> result = minimize(lambda x: [x[0], (1 - x[0]) ** 2], [(0, 1)], n_evals=10)
    >>> display = ParetoFrontDisplay.from_result(result, objective_names=["a", "b"])
    >>> display.ax_.get_xlabel()
    'a'
    """

    def plot(
        self,
        ax: Axes | None = None,
        *,
        name: str | None = None,
        front_only: bool = False,
    ) -> Self:
        """Draw the evaluations.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes to draw on. None creates a new figure. With three objectives,
            axes that are not 3D get parallel coordinates.
        name : str, default=None
            The run's name in the legend. Each run on the same axes has its own colour.
        front_only : bool, default=False
            Leave out the dominated and infeasible evaluations.

        Returns
        -------
        ParetoFrontDisplay
            The display itself.
        """
        run = self._validate_run()
        n_objectives = len(run.names)
        is_visible = run.is_visible
        projection = "3d" if n_objectives == 3 else None
        self.ax_ = ax = ensure_axes(ax, subplot_kw={"projection": projection})
        self.figure_ = ax.figure
        drawn_runs = get_axes_state(ax, "runs")
        color = f"C{len(drawn_runs)}"
        drawn_runs.append(name)
        prefix = "" if name is None else f"{name}: "
        self.line_ = self.dominated_ = self.infeasible_ = self.recommended_ = None
        if n_objectives == 1:
            label = escape_legend_label(f"{prefix}Best so far")
            ax.locator_params("x", integer=True)
            (self.line_,) = ax.plot(
                run.compute_running_best(),
                drawstyle="steps-post",
                color=color,
                label=label,
            )
            F = np.column_stack([np.arange(len(run.F)), run.F])
            run = replace(run, F=F, names=["Evaluation", *run.names])
        is_scatter = len(run.names) == (3 if ax.name == "3d" else 2)
        draw = _draw_scatter if is_scatter else _draw_parallel_lines

        def draw_rows(
            rows: Mask, label: str, alpha: float, F: Array = run.F, **style: Any
        ) -> Collection:
            if name is not None or color != "C0":  # the colour identifies the run
                style.update(color=color, alpha=alpha)
            if n_hidden := np.count_nonzero(rows & ~is_visible):
                label += f" ({n_hidden} off the chart)"
            collection = draw(ax, F[rows], is_visible[rows], style)
            collection.set_label(escape_legend_label(prefix + label))
            return collection

        if not front_only and run.infeasible.any():
            self.infeasible_ = draw_rows(
                run.infeasible, "Infeasible", 0.3, color="#e8a87c", marker="x"
            )
        if not front_only and (is_dominated := run.feasible & ~run.front).any():
            label = "Dominated" if n_objectives > 1 else "Other"
            self.dominated_ = draw_rows(is_dominated, label, 0.3, color="0.72")
        label = "Pareto front" if n_objectives > 1 else "Best"
        self.front_ = draw_rows(run.front, label, 1.0, color=color, s=26, zorder=3)
        thresholds = np.full(n_objectives, np.inf)
        if result := self._result:
            if (limits := result._predictor.history.thresholds) is not None:
                thresholds = limits * run.signs
            mean, margins = _get_estimates(result, run)
            rows = result.predicted_pareto_indices
            visible_rows = rows[is_visible[rows]]
            if is_scatter and margins[visible_rows].any():
                # errorbar takes the errors in the reverse order of the coordinates.
                ax.errorbar(  # type: ignore[misc]
                    *mean[visible_rows].T,
                    *margins[visible_rows].T[::-1],
                    fmt="none",
                    ecolor=color,
                    alpha=0.5,
                    label=escape_legend_label(f"{prefix}Predicted, 95 % interval"),
                )
            if len(rows):
                # The plot itself shows whether the design meets the thresholds.
                with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                    is_recommended = (
                        np.arange(len(mean)) == result._find_recommended_row()
                    )
                self.recommended_ = draw_rows(
                    is_recommended, "Recommended", 1.0, mean, **_RECOMMENDED_STYLE
                )
        if is_scatter and ax.name != "3d":
            _label_2d_axes(ax, run, thresholds)
        else:
            notes = list(map(_describe_goal, run.signs, thresholds))
            (_label_3d_axes if is_scatter else _rescale_parallel_axes)(ax, run, notes)
            ax.legend(**_LEGEND_ABOVE)
        return self


def _get_estimates(result: OptimizeResult, run: Run) -> tuple[Array, Array]:
    """Return `run.F` with denoised objectives, and the 95 % margins of error."""
    mean, std = result._predictor.denoised
    # With one objective, the first column of `run.F` is the row index.
    indices = run.F[:, : -len(run.signs)]
    return np.hstack([indices, mean * run.signs]), np.hstack([0 * indices, 1.96 * std])


def _describe_goal(sign: float, threshold: float) -> str:
    """Return the last line of an axis label, such as "(max, ≥ 80)"."""
    goal, relation = ("min", "≤") if sign > 0 else ("max", "≥")
    limit = f", {relation} {threshold:g}" if np.isfinite(threshold) else ""
    return f"\n({goal}{limit})"


def _draw_scatter(
    ax: Axes, F: Array, is_visible: Mask, style: dict[str, Any]
) -> Collection:
    """Draw the rows of `F`, and extend the axis limits only to the visible ones."""
    style.setdefault("s", 14)
    if ax.name == "3d":  # 3D axes do not clip points outside their limits
        return ax.scatter(*F[is_visible].T, **style)
    previous_limits = ax.dataLim.frozen()
    was_empty = not ax.has_data()
    points = ax.scatter(*F.T, **style)
    ax.dataLim.set(previous_limits)
    ax.ignore_existing_data_limits = was_empty
    ax.update_datalim(F[is_visible])
    ax.autoscale_view()
    return points


def _label_2d_axes(ax: Axes, run: Run, thresholds: Array) -> None:
    """Add the labels, the legend, the thresholds and an arrow to the best corner."""
    label = "Threshold"
    for draw_line, value in zip(
        (ax.axhline, ax.axvline), thresholds[::-1], strict=False
    ):
        if np.isfinite(value):
            draw_line(value, color="0.3", linestyle="--", linewidth=1.0, label=label)
            label = ""  # one legend entry for both lines
    direction = np.append(0, -run.signs)[-2:]
    ax.annotate(
        "better",
        0.5 + 0.49 * direction,
        30 * -direction,
        "axes fraction",
        "offset points",
        arrowprops={"arrowstyle": "->", "color": "0.4"},
        color="0.4",
        ha="center",
        va="center",
    )
    xlabel, ylabel = (format_label(name, 48) for name in run.names)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.legend(reverse=True)


def _label_3d_axes(ax: Any, run: Run, notes: list[str]) -> None:
    axes = (ax.xaxis, ax.yaxis, ax.zaxis)
    for axis, name, note in zip(axes, run.names, notes, strict=True):
        label = format_label(name, 26) + note
        axis.set_label_text(label)
        axis.labelpad = 4 + 6 * label.count("\n")
    ax.computed_zorder = False  # keeps the front on top
    ax.set_box_aspect(None, zoom=0.82)  # keeps the z label inside the figure
    ax.locator_params(nbins=5)


def _draw_parallel_lines(
    ax: Axes, F: Array, is_visible: Mask, style: dict[str, Any]
) -> Collection:
    """Add an empty collection, whose segments `_rescale_parallel_axes` sets."""
    from matplotlib.collections import LineCollection

    alpha = 0.6 * style.get("alpha", 1.0)
    width = 3.0 if style.get("marker") == "*" else 1.0
    lines = LineCollection([], colors=style["color"], linewidths=width, alpha=alpha)
    ax.add_collection(lines, autolim=False)
    get_axes_state(ax, "lines").append((lines, F[is_visible]))
    return lines


def _rescale_parallel_axes(ax: Axes, run: Run, notes: list[str]) -> None:
    """Scale each objective's axis to the range of all runs drawn on `ax` so far."""
    collections = get_axes_state(ax, "lines")
    all_F = np.concatenate([F for _, F in collections])
    if not len(all_F):
        all_F = 0 * run.signs[None]
    low = all_F.min(axis=0)
    high = all_F.max(axis=0)
    x = np.arange(len(run.names))
    for lines, F in collections:
        scaled = np.divide(F - low, high - low, np.full(F.shape, 0.5), where=high > low)
        lines.set_segments([np.column_stack([x, y]) for y in scaled])
    decorations = get_axes_state(ax, "decorations")
    while decorations:
        decorations.pop().remove()
    decorations.append(ax.vlines(x, 0, 1, color="black", linewidth=1.0, zorder=4))
    # Characters that fit between two axes, at about 12 characters per inch.
    width = int(ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi * 12)
    width //= len(x)
    digits = 4 if width > 8 else 2
    low = np.where(np.abs(low) < 10.0**-digits * (high - low), 0.0, low)
    for i in range(len(x)):
        for values, y, alignment in (low, -0.015, "top"), (high, 1.015, "bottom"):
            text = f"{values[i]:.{digits}g}"
            decorations.append(ax.text(i, y, text, ha="center", va=alignment))
    rotation = 0
    if width < max(map(len, " ".join(run.names).split()), default=0):
        rotation = 90  # the longest word does not fit horizontally
        width = max(2 * width + 8, 22)
    labels = [
        format_label(name, width) + note
        for name, note in zip(run.names, notes, strict=True)
    ]
    ax.set_xticks(x, labels, rotation=rotation)
    ax.set(xlim=(-0.4, len(x) - 0.6), ylim=(-0.07, 1.07), yticks=[])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
