"""Parity and slice plots of the model behind an optimisation result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from skdominance.optimize import OptimizeResult
from skdominance.plotting._common import ensure_axes, format_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PANEL_INCHES = 3.0
_LABEL_WIDTH = 28  # characters per line that fit a panel
_MAX_VARIABLES = 5  # default number of slices; more would not fit a screen
_N_SLICE_POINTS = 60  # enough for a smooth curve of a panel's width


class _ModelDisplay:
    """A grid of panels that show the model of `result`."""

    def __init__(self, result: OptimizeResult) -> None:
        self.result = result

    def plot(self, ax: Any = None) -> Self:
        """Draw the panels."""
        raise NotImplementedError

    @classmethod
    def from_result(cls, result: OptimizeResult, **options: Any) -> Self:
        """Create the display of `result`, and call :meth:`plot` with `options`."""
        return cls(result).plot(**options)

    def _create_panels(
        self, ax: Any, n_rows: int, n_columns: int, **options: Any
    ) -> None:
        size = (_PANEL_INCHES * n_columns, _PANEL_INCHES * n_rows)
        axes: Any = ensure_axes(
            ax, nrows=n_rows, ncols=n_columns, figsize=size, **options
        )
        if np.size(axes) != n_rows * n_columns:
            raise ValueError(
                f"ax must hold {n_rows} x {n_columns} axes, got {np.size(axes)}."
            )
        self.axes_ = np.reshape(axes, (n_rows, n_columns))
        self.figure_ = self.axes_[0, 0].figure

    def _format_objective_name(self, column: int) -> str:
        names = self.result.objective_names
        return format_label(names[column] if names else f"f{column}", _LABEL_WIDTH)


class ParityDisplay(_ModelDisplay):
    """Plot each objective's leave-one-out predictions against its measurements.

    The points of an accurate model lie on the diagonal. The bars are 95 % intervals,
    noise included. Failed evaluations and penalty values are left out.

    Parameters
    ----------
    result : OptimizeResult
        The run, with at least 2 complete evaluations.

    Attributes
    ----------
    axes_ : ndarray of shape (1, n_objectives)
        The matplotlib Axes drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from skdominance.optimize import minimize
    >>> from skdominance.plotting import ParityDisplay
    >>> result = minimize(lambda x: [x[0], (1 - x[0]) ** 2], [(0, 1)], n_evals=10)
    >>> ParityDisplay.from_result(result).axes_.shape
    (1, 2)
    """

    def plot(self, ax: Any = None) -> Self:
        """Draw the panels.

        Parameters
        ----------
        ax : matplotlib Axes or array of them, default=None
            One per objective. None creates a new figure.

        Returns
        -------
        ParityDisplay
            The display itself.
        """
        diagnostics = self.result._diagnostics
        self._create_panels(ax, 1, len(diagnostics.loo_r2))
        for column, panel in enumerate(self.axes_[0]):
            rows = np.isfinite(diagnostics.loo_mean[:, column])
            measured = self.result.F[rows, column]
            panel.errorbar(
                measured,
                diagnostics.loo_mean[rows, column],
                1.96 * diagnostics.loo_std[rows, column],
                fmt=".",
                ecolor="0.75",
            )
            panel.plot(*[np.sort(measured)] * 2, color="black", linewidth=0.8)
            name = self._format_objective_name(column)
            r2 = diagnostics.loo_r2[column]
            panel.set_title(f"{name}\nR² = {r2:.2f}", fontsize="medium")
            panel.set(xlabel="Measured", ylabel="Leave-one-out prediction")
        return self


class SliceDisplay(_ModelDisplay):
    """Plot the predicted objectives along each variable, with the others held fixed.

    Bands and bars are 95 % intervals of the true value. The dotted line marks the
    point that the slices pass through. They span the bounds, whatever the constraints.

    Parameters
    ----------
    result : OptimizeResult
        The run, with at least 2 complete evaluations.

    Attributes
    ----------
    axes_ : ndarray of shape (n_objectives, n_variables)
        The matplotlib Axes drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from skdominance.optimize import minimize
    >>> from skdominance.plotting import SliceDisplay
    >>> result = minimize(lambda x: [x[0], x[1] - x[0]], [(0, 1)] * 2, n_evals=10)
    >>> SliceDisplay.from_result(result, variables=["x1"]).axes_[1, 0].get_xlabel()
    'x1'
    """

    def plot(
        self,
        ax: Any = None,
        *,
        point: object = None,
        variables: Sequence[str] | None = None,
    ) -> Self:
        """Draw the panels.

        Parameters
        ----------
        ax : matplotlib Axes or array of them, default=None
            A row per objective and a column per variable. None creates a new figure.
        point : dict or array-like of shape (n_var,), default=None
            The point to slice through; by default ``result.recommend()``.
        variables : list of str, default=None
            The variables to vary; by default the five most relevant ones.

        Returns
        -------
        SliceDisplay
            The display itself.
        """
        predictor = self.result._predictor
        space = predictor.point_format.space
        point = self.result.recommend() if point is None else point
        points = predictor.point_format.read_points(point, predictor.variable_names)[0]
        values, genes, _ = space.locate(points[0])
        names = predictor.variable_names or space.variables
        # From the user's name to the space's, for the active variables by relevance.
        keys = {
            names[index]: space.variables[index]
            for index in np.argsort(-predictor.relevance.max(axis=1))
            if space.variables[index] in values
        }
        variables = variables or list(keys)[:_MAX_VARIABLES]
        if not set(variables) <= set(keys):
            raise ValueError(
                f"variables must be a list of names from {list(keys)}, the variables "
                f"that are active at the point, got {variables!r}."
            )
        self._create_panels(ax, self.result.F.shape[1], len(variables), sharey="row")
        for name, panels in zip(variables, self.axes_.T, strict=True):
            self._draw_slices(panels, genes, keys[name], values[keys[name]])
            panels[-1].set_xlabel(format_label(name, _LABEL_WIDTH))
        for column, panel in enumerate(self.axes_[:, 0]):
            panel.set_ylabel(self._format_objective_name(column))
        return self

    def _draw_slices(
        self, panels: Sequence[Axes], genes: np.ndarray, variable: str, value: Any
    ) -> None:
        """Vary `variable`, which has `value` in `genes`; one objective per panel."""
        point_format = self.result._predictor.point_format
        space = point_format.space
        is_varied = (
            np.equal(space.gene_variables, variable) & space.active(genes[None])[0]
        )
        dimension = [*space.dimensions.values()][is_varied.argmax()]
        grid = np.linspace(0, 1, _N_SLICE_POINTS)[:, None]
        grid = np.unique(space.snap(np.where(is_varied, grid, genes)), axis=0)
        points = space.decode_rows(grid)
        mean, std = self.result.predict(point_format.export_points(points), True)
        x = [point[variable] for point in points]
        for panel, y, margin in zip(panels, mean.T, 1.96 * std.T, strict=True):
            if dimension.numeric and dimension.ordered:
                panel.plot(x, y, marker="." if dimension.n_values else "")
                panel.fill_between(x, y - margin, y + margin, alpha=0.25)
                panel.set_xscale(
                    "log" if getattr(dimension, "log", False) else "linear"
                )
                position = value
            else:
                panel.errorbar(range(len(x)), y, margin, fmt="o")
                labels = [format_label(choice, _LABEL_WIDTH) for choice in x]
                panel.set_xticks(range(len(x)), labels, rotation=30, ha="right")
                position = dimension.index(genes[is_varied])[0]
            panel.axvline(position, color="black", linestyle=":")
            panel.tick_params(labelbottom=panel is panels[-1])
