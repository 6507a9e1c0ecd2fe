"""Helpers of the Displays that plot a fitted SAMOMSSearchCV."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skdominance.model_selection import SAMOMSSearchCV, SearchResult
from skdominance.plotting._common import add_legend

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection

# A loss is an outlier if its excess over the minimum is above this multiple of the
# lower quartile of all excesses. Not the median: most candidates may be outliers.
_OUTLIER_FACTOR = 5.0


def get_search_result(search: SAMOMSSearchCV) -> SearchResult:
    """Return the result of `search`, after checking its type and that it is fitted."""
    if not isinstance(search, SAMOMSSearchCV):
        raise TypeError(
            f"Expected a fitted SAMOMSSearchCV, got {type(search).__name__}. Pass the "
            "search itself, not its best estimator or a pipeline that holds it."
        )
    check_is_fitted(search, "cv_results_")
    return search._result


def get_mean_scores(
    result: SearchResult, metric: str | None = None
) -> tuple[np.ndarray, str]:
    """Return the mean test scores of `metric` and its name; None is the primary one."""
    key = result.metric_key if metric is None else metric
    scores = {
        name.removeprefix("mean_test_"): column
        for name, column in result.cv_results.items()
        if name.startswith("mean_test_")
    }
    if key not in scores:
        raise ValueError(
            f"metric must be None or one of {list(scores)}, got {metric!r}."
        )
    return scores[key], result.score_name if key == result.metric_key else key


def is_loss_inlier(losses: np.ndarray) -> np.ndarray:
    """Return a mask of the finite `losses` that are not outliers."""
    is_finite = np.isfinite(losses)
    excess = losses - losses[is_finite].min(initial=np.inf)
    # Ties, such as among constant models, carry no information about the scale.
    positive_excess = np.unique(excess[is_finite])[1:]
    quartile = np.quantile(positive_excess if len(positive_excess) else 0, 0.25)
    return is_finite & (excess <= _OUTLIER_FACTOR * quartile)


def compute_axis_limits(values: np.ndarray | list[float]) -> tuple[float, float]:
    """Return the range of `values`, extended by 10 % on each side."""
    low = np.nanmin(values)
    high = np.nanmax(values)
    margin = 0.1 * (high - low or abs(high) or 1.0)
    return low - margin, high + margin


def draw_rings(ax: Axes, x: np.ndarray, y: np.ndarray) -> PathCollection:
    """Mark selected candidates with hollow circles, which leave the points visible."""
    return ax.scatter(x, y, s=130, facecolors="none", edgecolors="C3", linewidths=1.4)


def add_search_legend(
    ax: Axes, artists: dict[str, Artist], is_hidden: np.ndarray, direction: str
) -> None:
    """Add a legend whose title counts the points that are `direction` the limits."""
    title = f"{is_hidden.sum()} more {direction} the plot" if is_hidden.any() else None
    add_legend(
        ax, artists.items(), title=title, fontsize="small", title_fontsize="small"
    )
