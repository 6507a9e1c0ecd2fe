"""The best score of a search over its evaluations."""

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
    from matplotlib.axes import Axes


class SearchProgressDisplay:
    """The score of each evaluation of a search, and the best so far.

    Create it with :meth:`from_estimator`. A line that still rises near the end
    suggests a larger `n_iter`. Scores on samples of different sizes cannot be compared,
    so the line restarts at each size. Outlying low scores lie below the axis limits.

    Parameters
    ----------
    scores : array-like of shape (n_evaluations,)
        Mean scores, in the order of evaluation. NaN is not drawn.
    can_win : array-like of shape (n_evaluations,)
        True for the evaluations that count towards the best. The others are drawn
        as crosses, because their means cover fewer splits.
    chosen : int or array-like of int, default=None
        The index in `scores` of the chosen model, or of each of its members.
    score_name : str, default="score"
        The name of the score.
    sizes : array-like of shape (n_evaluations,), default=None
        The number of samples that each score was cross-validated on.
    delivered : (float, float), default=None
        The final model's score and its standard error.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    line_ : matplotlib Line2D
        The best score so far, NaN before the first evaluation that can win.
    complete_ : matplotlib PathCollection
        The evaluations that can win.
    partial_ : matplotlib PathCollection or None
        The other evaluations, if there are any.
    chosen_ : matplotlib PathCollection or None
        The rings around the chosen model or its members.
    delivered_ : matplotlib Line2D or None
        The final model's score. A band shows its standard error.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skdominance import SAMOMSSearchCV
    >>> from skdominance.plotting import SearchProgressDisplay
    >>> X, y = load_wine(return_X_y=True)
    >>> search = SAMOMSSearchCV(n_iter=10, random_state=0).fit(X, y)
    >>> SearchProgressDisplay.from_estimator(search).ax_.get_ylabel()
    'Mean test accuracy'
    """

    def __init__(
        self,
        scores: ArrayLike,
        can_win: ArrayLike,
        *,
        chosen: ArrayLike | None = None,
        score_name: str = "score",
        sizes: ArrayLike | None = None,
        delivered: tuple[float, float] | None = None,
    ) -> None:
        self.scores = scores
        self.can_win = can_win
        self.chosen = chosen
        self.score_name = score_name
        self.sizes = sizes
        self.delivered = delivered

    @classmethod
    def from_estimator(
        cls,
        search: SAMOMSSearchCV,
        *,
        metric: str | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Plot a search. Failed and stale evaluations are left out.

        Parameters
        ----------
        search : SAMOMSSearchCV
            A fitted search. With several metrics and ``refit=False`` it selects no
            model, so none is marked.
        metric : str, default=None
            Which of several metrics to show; by default the primary one.
        ax : matplotlib Axes, default=None
            The axes to draw on. None creates a new figure.

        Returns
        -------
        SearchProgressDisplay
            The display, after plotting.
        """
        result = get_search_result(search)
        statuses = result.cv_results["status"]
        scores, score_name = get_mean_scores(result, metric)
        has_final_score = result.has_best and metric in (None, result.metric_key)
        return cls(
            np.where(np.isin(statuses, ["failed", "stale"]), np.nan, scores),
            statuses == "complete",
            chosen=result.selection.ids if result.has_best else None,
            score_name=score_name,
            sizes=result.cv_results["n_resources"],
            delivered=(result.score, result.score_error) if has_final_score else None,
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the scores.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes to draw on. None creates a new figure.

        Returns
        -------
        SearchProgressDisplay
            The display itself.
        """
        self.ax_ = ax = ensure_axes(ax)
        self.figure_ = ax.figure
        scores = np.asarray(self.scores, float)
        can_win = np.asarray(self.can_win, bool)
        x = np.arange(1, len(scores) + 1)
        stages = np.split(np.where(can_win, scores, np.nan), self._mark_stages(ax))
        best_scores = np.concatenate([np.fmax.accumulate(stage) for stage in stages])
        (self.line_,) = ax.step(x, best_scores, where="post", color="C0")
        self.complete_ = ax.scatter(x[can_win], scores[can_win], s=18, c="C0")
        artists = {"Best so far": self.line_, "Complete": self.complete_}
        self.partial_ = self.chosen_ = self.delivered_ = None
        if (is_partial := ~can_win & np.isfinite(scores)).any():
            self.partial_ = artists["Stopped early"] = ax.scatter(
                x[is_partial], scores[is_partial], s=14, c="0.65", marker="x"
            )
        visible_scores = [*scores[is_loss_inlier(-scores)]]
        if self.chosen is not None:
            chosen = np.atleast_1d(self.chosen)
            self.chosen_ = draw_rings(ax, x[chosen], scores[chosen])
            artists["Members" if len(chosen) > 1 else "Chosen"] = self.chosen_
            visible_scores.extend(scores[chosen])
        if self.delivered is not None:
            score = self.delivered[0]
            error = np.nan_to_num(self.delivered[1])
            label = "Final model +/- standard error" if error else "Final model"
            self.delivered_ = artists[label] = ax.axhline(
                score, color="C3", ls=":", lw=1
            )
            band = (score - error, score + error)
            ax.axhspan(*band, color="C3", alpha=0.08, lw=0)
            visible_scores.extend(band)
        low, _ = ax.set_ylim(compute_axis_limits(visible_scores))
        ax.set(
            xlabel="Evaluation", ylabel=f"Mean test {escape_mathtext(self.score_name)}"
        )
        ax.locator_params(axis="x", integer=True)
        add_search_legend(ax, artists, scores < low, "below")
        return self

    def _mark_stages(self, ax: Axes) -> np.ndarray:
        """Mark where `sizes` changes, and return the indices of those changes."""
        sizes = np.atleast_1d(np.asarray(self.sizes))  # None is one stage
        boundaries = np.flatnonzero(np.diff(sizes)) + 1
        for start in [0, *boundaries] if len(boundaries) else []:
            ax.axvline(start + 0.5, color="0.8", lw=0.8, zorder=0)
            ax.text(
                start + 0.8,
                0.99,
                f"{sizes[start]:,} rows",
                transform=ax.get_xaxis_transform(),
                rotation=90,
                va="top",
                fontsize="small",
                color="0.4",
            )
        return boundaries
