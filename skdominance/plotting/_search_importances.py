"""The feature importances of a search's final model."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from skdominance.model_selection import SAMOMSSearchCV
from skdominance.plotting._common import add_legend, ensure_axes, format_label
from skdominance.plotting._search_results import get_search_result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAME_WIDTH = 32  # characters per line of a feature name


class FeatureImportanceDisplay:
    """A search's `feature_importances_` as bars, with dots for their spread.

    Create it with :meth:`from_estimator`. Each dot is the estimate from one block of
    the test rows, so widely spread dots show an imprecise importance.

    Parameters
    ----------
    importances : array-like of shape (n_blocks, n_features)
        The normalised importance of each feature in each block of test rows.
    feature_names : sequence of str
        The columns' names.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    bars_ : matplotlib BarContainer
        The means, the largest first.
    folds_ : matplotlib PathCollection
        The dots.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skdominance import SAMOMSSearchCV
    >>> from skdominance.plotting import FeatureImportanceDisplay
    >>> X, y = load_wine(return_X_y=True)
    >>> search = SAMOMSSearchCV(n_iter=10, random_state=0).fit(X, y)
    >>> len(FeatureImportanceDisplay.from_estimator(search, max_features=5).bars_)
    5
    """

    def __init__(self, importances: ArrayLike, feature_names: Sequence[str]) -> None:
        self.importances = importances
        self.feature_names = feature_names

    @classmethod
    def from_estimator(
        cls, search: SAMOMSSearchCV, *, max_features: int = 15, ax: Axes | None = None
    ) -> Self:
        """Plot the most important features.

        Parameters
        ----------
        search : SAMOMSSearchCV
            A search of a built-in space, fitted and refitted.
        max_features : int, default=15
            The maximum number of features to show.
        ax : matplotlib Axes, default=None
            The axes to draw on. None creates a new figure.

        Returns
        -------
        FeatureImportanceDisplay
            The display, after plotting.
        """
        result = get_search_result(search)
        importances = result.importances
        if importances is None or result.columns is None:
            raise ValueError(
                "Permutation importances need a built-in space and refit=True. For "
                "your own estimator, use sklearn.inspection.permutation_importance."
            )
        names = list(map(result.columns.get_name, range(len(result.columns))))
        return cls(importances, names).plot(ax, max_features=max_features)

    def plot(self, ax: Axes | None = None, *, max_features: int = 15) -> Self:
        """Draw the bars.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes to draw on. None creates a new figure.
        max_features : int, default=15
            The maximum number of features to show.

        Returns
        -------
        FeatureImportanceDisplay
            The display itself.
        """
        check_scalar(max_features, "max_features", Integral, min_val=1)
        self.ax_ = ax = ensure_axes(ax)
        self.figure_ = ax.figure
        importances = np.atleast_2d(self.importances)
        means = importances.mean(axis=0)
        shown, hidden = np.split(np.argsort(-means, kind="stable"), [max_features])
        y = np.arange(len(shown))
        self.bars_ = ax.barh(y, means[shown], color="C0", alpha=0.45)
        self.folds_ = ax.scatter(
            importances[:, shown].ravel(),
            np.tile(y, len(importances)),
            s=10,
            c="C0",
            zorder=3,
        )
        names = [format_label(self.feature_names[i], _NAME_WIDTH) for i in shown]
        ax.set_yticks(y, names)
        ax.set(
            xlabel="Permutation importance (fraction of the total)",
            ylim=(len(shown) - 0.4, -0.6),
        )
        title = f"{len(hidden):,} more sum to {means[hidden].sum():.2f}"
        add_legend(
            ax,
            [("Mean", self.bars_[0]), ("One block of test rows", self.folds_)],
            loc="lower right",
            title=title if len(hidden) else None,
        )
        return self
