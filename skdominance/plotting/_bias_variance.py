"""The bias/variance front of a search."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from skdominance.model_selection import SAMOMSSearchCV
from skdominance.plotting._common import ensure_axes, escape_mathtext
from skdominance.plotting._search_results import (
    add_search_legend,
    compute_axis_limits,
    draw_rings,
    get_mean_scores,
    get_search_result,
    is_loss_inlier,
)

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.text import Annotation

# Candidate offsets of a label from its point, in typographic points, nearest first.
_LABEL_OFFSETS = [(x * k, y * k) for k in (1, 2) for x in (-13, 13) for y in (-9, 9)]
_AXES_SIZE = (300, 230)  # assumed width and height of small axes, in points
_LABEL_SIZE = (0.05, 0.045)  # width and height, as fractions of the axes


class BiasVarianceDisplay:
    """Plot a search's candidates by bias and variance, with front and final model.

    Create it with :meth:`from_estimator`. Labels are indices in `cv_results_`, which
    :meth:`~skdominance.SAMOMSSearchCV.make_estimator` accepts. An error bar is one
    standard error of the paired difference between a candidate and the final model. If
    it reaches the dotted line of equal loss, the difference is not significant.

    If bias and variance do not sum to the search objective, the vertical axis shows
    the score. Candidates whose loss is an outlier lie outside the axis limits.

    Parameters
    ----------
    points : array-like of shape (n_candidates, 2)
        Each candidate's variance, and its bias or score.
    on_front : array-like of shape (n_candidates,)
        True for the candidates on the front.
    chosen : array-like of shape (2,), default=None
        The final model's point.
    score_name : str, default=None
        The name of the score in `points`, or None if they hold bias.
    rows : array-like of shape (n_candidates,), default=None
        Indices in `cv_results_`, to label the front and the members with.
    errors : array-like of shape (n_candidates,), default=None
        Half the length of each candidate's error bar, or NaN for none.
    is_member : array-like of shape (n_candidates,), default=None
        True for the members of the final ensemble.
    loss_name : str, default=None
        The name of the loss that equals bias plus variance.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    front_, dominated_ : matplotlib PathCollection
        The candidates on the front, and the others.
    chosen_, members_ : matplotlib PathCollection or None
        The star of the final model, and the rings around its members.
    line_ : matplotlib Line2D or None
        The line of points whose loss or score equals the final model's.
    errorbars_ : matplotlib LineCollection or None
        The error bars.
    labels_ : list of matplotlib Annotation
        The labels of `rows`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skdominance import SAMOMSSearchCV
    >>> from skdominance.plotting import BiasVarianceDisplay
    >>> X, y = load_wine(return_X_y=True)
    >>> search = SAMOMSSearchCV(n_iter=10, random_state=0).fit(X, y)
    >>> BiasVarianceDisplay.from_estimator(search).ax_.get_ylabel()
    'Bias'
    """

    def __init__(
        self,
        points: ArrayLike,
        on_front: ArrayLike,
        *,
        chosen: ArrayLike | None = None,
        score_name: str | None = None,
        rows: ArrayLike | None = None,
        errors: ArrayLike | None = None,
        is_member: ArrayLike | None = None,
        loss_name: str | None = None,
    ) -> None:
        self.points = points
        self.on_front = on_front
        self.chosen = chosen
        self.score_name = score_name
        self.rows = rows
        self.errors = errors
        self.is_member = is_member
        self.loss_name = loss_name

    @classmethod
    def from_estimator(cls, search: SAMOMSSearchCV, *, ax: Axes | None = None) -> Self:
        """Plot the candidates that ran on every split of the largest subsample.

        Parameters
        ----------
        search : SAMOMSSearchCV
            A fitted search that tested rows more than once. With several metrics and
            ``refit=False`` it selects no model, so none is marked.
        ax : matplotlib Axes, default=None
            The axes to draw on. None creates a new figure.

        Returns
        -------
        BiasVarianceDisplay
            The display, after plotting.
        """
        result = get_search_result(search)
        cv_results = result.cv_results
        rows = np.sort(result.ranking)
        if not np.isfinite(cv_results["variance"][rows]).all():
            raise ValueError(
                "This search has no variance to plot: that needs one target, and rows "
                "tested under two or more training sets. Set n_repeats to 2 or more, "
                "or pass a repeated splitter as cv."
            )
        final_y, final_variance = result.bias_variance
        y = cv_results["bias"]
        score_name = None
        if not result.is_additive:
            y, score_name = get_mean_scores(result)
            final_y = result.score
        display = cls(
            np.column_stack([cv_results["variance"], y])[rows],
            cv_results["pareto_rank"][rows] == 0,
            score_name=score_name,
            rows=rows,
            loss_name=result.loss_name,
        )
        # A callable refit may select a row that is not comparable with the others.
        if result.has_best and result.selection.ids[0] in rows:
            display.chosen = (final_variance, final_y)
            display.errors = [result.difference_errors.get(row, np.nan) for row in rows]
            display.is_member = np.isin(rows, result.selection.ids)
        return display.plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the candidates.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes to draw on. None creates a new figure.

        Returns
        -------
        BiasVarianceDisplay
            The display itself.
        """
        self.ax_ = ax = ensure_axes(ax)
        self.figure_ = ax.figure
        points = np.asarray(self.points, float)
        on_front = np.asarray(self.on_front, bool)
        # None converts to False.
        is_member = np.broadcast_to(np.asarray(self.is_member, bool), len(points))
        x, y = points.T
        self.dominated_ = ax.scatter(x[~on_front], y[~on_front], color="0.72", s=14)
        self.front_ = ax.scatter(x[on_front], y[on_front], color="C0", s=26, zorder=3)
        artists: dict[str, Artist] = {"Pareto front": self.front_}
        if not on_front.all():
            artists["Dominated"] = self.dominated_

        # Each element that is drawn extends the values that the limits must contain.
        is_inlier = is_loss_inlier(-y if self.score_name else x + y) | is_member
        visible_x = [*x[is_inlier]]
        visible_y = [*y[is_inlier]]
        self.members_ = self.chosen_ = self.line_ = self.errorbars_ = None
        if is_member.sum() > 1:
            self.members_ = artists["Members"] = draw_rings(ax, *points[is_member].T)
        if self.chosen is not None:
            final_x, final_y = np.asarray(self.chosen, float)
            self.chosen_ = artists["Final model"] = ax.scatter(
                final_x, final_y, s=150, color="C3", marker="*", zorder=4
            )
            quantity = "score" if self.score_name else self.loss_name or "loss"
            slope = 0 if self.score_name else -1
            self.line_ = artists[f"Equal in {quantity}"] = ax.axline(
                (final_x, final_y), slope=slope, color="C3", ls=":", lw=1
            )
            visible_x.append(final_x)
            visible_y.append(final_y)
        if self.errors is not None:
            bar_ends = y + np.outer([-1, 1], np.asarray(self.errors, float))
            self.errorbars_ = ax.vlines(x, bar_ends[0], bar_ends[1], "0.5", lw=0.8)
            artists["Standard error of the difference"] = self.errorbars_
            visible_y.extend(bar_ends[:, is_inlier].flat)
        low, high = np.transpose(
            [
                ax.set_xlim(compute_axis_limits(visible_x)),
                ax.set_ylim(compute_axis_limits(visible_y)),
            ]
        )
        is_visible = ((points >= low) & (points <= high)).all(axis=1)

        self.labels_ = []
        if self.rows is not None:
            labelled = np.flatnonzero((on_front | is_member) & is_visible)
            # Duplicate points get one label, that of a member if there is one.
            labelled = labelled[np.argsort(~is_member[labelled], kind="stable")]
            labelled = labelled[
                np.unique(points[labelled], axis=0, return_index=True)[1]
            ]
            positions = (points[labelled] - low) / (high - low)
            self.labels_ = _draw_labels(
                ax, points[labelled], positions, np.asarray(self.rows)[labelled]
            )
        ylabel = f"Mean test {self.score_name}" if self.score_name else "Bias"
        ax.set(xlabel="Variance", ylabel=escape_mathtext(ylabel))
        ax.locator_params(axis="x", nbins=5)  # variance ticks have many digits
        add_search_legend(ax, artists, ~is_visible, "outside")
        return self


def _draw_labels(
    ax: Axes, points: np.ndarray, positions: np.ndarray, rows: np.ndarray
) -> list[Annotation]:
    """Label `points` with `rows`, each at the offset farthest from points and labels.

    `points` is in data coordinates and `positions` in axes fractions, both (n, 2).
    """
    occupied = list(positions)
    labels = []
    for point, position, row in zip(points, positions, rows, strict=True):
        candidates = position + np.divide(_LABEL_OFFSETS, _AXES_SIZE)
        distances = np.abs(candidates[:, None] - occupied) / _LABEL_SIZE
        # Clearances above 0.8 label sizes tie, so argmax takes the nearest such offset.
        best = distances.max(axis=2).min(axis=1).clip(max=0.8).argmax()
        occupied.append(candidates[best])
        labels.append(
            ax.annotate(
                str(row),
                tuple(point),
                _LABEL_OFFSETS[best],
                textcoords="offset points",
                ha="center",
                va="center",
                fontsize="small",
                arrowprops={"arrowstyle": "-", "color": "0.5", "lw": 0.5, "shrinkA": 0},
            )
        )
    return labels
