"""The contributions of the columns to one prediction, or to many."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.utils import check_scalar

from skdominance._indexing import MatrixLike
from skdominance._tabular.containers import Container
from skdominance.model_selection import SAMOMSSearchCV
from skdominance.plotting._common import ensure_axes, escape_mathtext, format_label
from skdominance.plotting._search_results import get_search_result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection
    from matplotlib.container import BarContainer

_LABEL_WIDTH = 32  # characters per line of a label
_JITTER = 0.3  # vertical spread of the dots, as a fraction of the row spacing


class ContributionDisplay:
    """The contributions of the columns, from `explain_predictions`.

    Create it with :meth:`from_estimator`. One row gives a waterfall from the base value
    to the prediction. Several give a dot for each row and column, coloured by the rank
    of a numeric or date value, and otherwise grey.

    Parameters
    ----------
    contributions : ndarray of shape (n_samples, n_features)
        The contributions to one output.
    base_value : float
        The output to which they add.
    X : array-like of shape (n_samples, n_features)
        The explained rows.
    output_name : str, default="prediction"
        The name of the output.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    artist_ : matplotlib BarContainer or PathCollection
        The bars of one row, or the dots of several; the largest column first.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skdominance import SAMOMSSearchCV
    >>> from skdominance.plotting import ContributionDisplay
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> search = SAMOMSSearchCV(n_iter=4, random_state=0).fit(X, y)
    >>> ContributionDisplay.from_estimator(search, X[:1]).ax_.get_xlabel()
    'Contribution to the probability of 0'
    """

    artist_: BarContainer | PathCollection

    def __init__(
        self,
        contributions: np.ndarray,
        base_value: float,
        X: MatrixLike,
        *,
        output_name: str = "prediction",
    ) -> None:
        self.contributions = contributions
        self.base_value = base_value
        self.X = X
        self.output_name = output_name

    @classmethod
    def from_estimator(
        cls,
        search: SAMOMSSearchCV,
        X: MatrixLike,
        *,
        class_label: object = None,
        max_features: int = 10,
        ax: Axes | None = None,
    ) -> Self:
        """Explain the predictions for `X`, and plot the largest contributions.

        Parameters
        ----------
        search : SAMOMSSearchCV
            A search of a built-in space, fitted and refitted.
        X : array-like of shape (n_samples, n_features)
            The rows to explain.
        class_label : object, default=None
            The class whose probability is shown. By default it is the second of two
            classes, and of more the one of highest mean probability.
        max_features : int, default=10
            The maximum number of columns to show. The others are summed.
        ax : matplotlib Axes, default=None
            The axes to draw on. None creates a new figure.

        Returns
        -------
        ContributionDisplay
            The display, after plotting.
        """
        classes = get_search_result(search).classes
        explanation = search.explain_predictions(X)
        values = explanation.contributions
        base_value = explanation.base_values[0]
        name = "prediction"
        if classes is not None:
            labels = classes.tolist()
            if values.ndim == 2:  # the decision value of the second class
                values = values[..., None] * [-1, 1]
                base_value = base_value * np.array([-1, 1])
            if class_label is None:
                outputs = base_value + values.sum(axis=1).mean(axis=0)
                class_label = labels[1 if len(labels) == 2 else outputs.argmax()]
            if class_label not in labels:
                raise ValueError(
                    f"class_label must be None or one of {labels}, got {class_label!r}."
                )
            values = values[..., labels.index(class_label)]
            base_value = base_value[labels.index(class_label)]
            name = (
                "probability" if hasattr(search, "predict_proba") else "decision value"
            )
            name += f" of {class_label}"
        display = cls(values, base_value, X, output_name=name)
        return display.plot(ax, max_features=max_features)

    def plot(self, ax: Axes | None = None, *, max_features: int = 10) -> Self:
        """Draw the contributions.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes to draw on. None creates a new figure.
        max_features : int, default=10
            The maximum number of columns to show. The others are summed.

        Returns
        -------
        ContributionDisplay
            The display itself.
        """
        check_scalar(max_features, "max_features", Integral, min_val=1)
        self.ax_ = ax = ensure_axes(ax)
        self.figure_ = ax.figure
        order = np.argsort(-np.abs(self.contributions).mean(axis=0), kind="stable")
        shown, hidden = np.split(order, [max_features])
        columns = list(map(Container(self.X).get_column, shown))
        labels = [column.name for column in columns]
        values = self.contributions[:, shown].T
        if len(hidden):
            labels.append(f"{len(hidden):,} more")
            values = np.vstack([values, self.contributions[:, hidden].sum(axis=1)])
        if len(self.contributions) == 1:
            for index, column in enumerate(columns):
                value = column.values[0]
                labels[index] += f" = {value:{'g' if isinstance(value, float) else ''}}"
            self._draw_waterfall(values[:, 0])
        else:
            self._draw_dots(values, [column.values for column in columns])
        ax.set_yticks(
            range(len(labels)), [format_label(text, _LABEL_WIDTH) for text in labels]
        )
        ax.set_xlabel(escape_mathtext(f"Contribution to the {self.output_name}"))
        ax.set_ylim(len(labels) - 0.4, -0.6)
        return self

    def _draw_waterfall(self, values: np.ndarray) -> None:
        ax = self.ax_
        ends = self.base_value + values[::-1].cumsum()[::-1]
        colors = np.where(values > 0, "C3", "C0")
        self.artist_ = bars = ax.barh(
            range(len(values)), values, left=ends - values, color=colors
        )
        labels = [f"{float(f'{value:.3g}'):+,g}" for value in values]
        ax.bar_label(bars, labels, padding=3, fontsize="small")
        ax.axvline(self.base_value, color="gray", linestyle=":", zorder=0)
        ax.set_title(f"From the base value {self.base_value:,g} to {ends[0]:,g}")
        ax.use_sticky_edges = False
        ax.margins(x=0.2)

    def _draw_dots(self, values: np.ndarray, columns: list[np.ndarray]) -> None:
        ax = self.ax_
        ranks = np.full(values.shape, np.nan)
        for index, column in enumerate(columns):
            if column.dtype.kind in "biufM":
                is_known = column == column  # False for NaN and NaT
                ranks[index, is_known] = (
                    rankdata(column[is_known].astype(float)) - 0.5
                ) / is_known.sum()
        jitter = np.random.default_rng(0).uniform(-_JITTER, _JITTER, values.shape)
        y = np.arange(len(values))[:, None] + jitter
        self.artist_ = dots = ax.scatter(
            values, y, s=12, c=ranks, cmap="viridis", vmin=0, vmax=1, plotnonfinite=True
        )
        dots.set_cmap(dots.get_cmap().with_extremes(bad="darkgray"))
        ax.axvline(0, color="gray", linestyle=":", zorder=0)
        colorbar = ax.figure.colorbar(dots, ax=ax, aspect=40)
        colorbar.set_ticks([0, 1], labels=["low", "high"])
        colorbar.set_label("Value of the column (grey: text or missing)")
