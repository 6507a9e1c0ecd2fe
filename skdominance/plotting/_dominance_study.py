"""The charts of the dominance study, from what `compare_classifiers` returns."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from skdominance.pareto import is_nondominated
from skdominance.plotting._common import add_legend, ensure_axes, escape_mathtext

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Results = Mapping[str, Any]

_AXIS_LABELS = {
    "error": "Error rate",
    "balanced_error": "Balanced error rate",
    "fit_time": "Training time (CPU s)",
}
# The first eleven follow the paper's Table II, in make_paper_classifiers' order.
_MARKERS = ["o", "x", "+", (6, 2, 0), "s", "D", "v", "^", "<", ">", "*", "P", "X", "d"]
_LINE_STYLES = ["-", "--", ":", "-."]


def _get_plot_values(results: Results, metric: str) -> np.ndarray:
    """Return `results[metric]` for a log axis: at least 1 / n_pairs, or 1e-6 s."""
    if metric not in _AXIS_LABELS:
        raise ValueError(f"metric must be one of {list(_AXIS_LABELS)}, got {metric!r}.")
    floor = 1e-6 if metric == "fit_time" else 1 / np.asarray(results["n_pairs"])
    return np.maximum(np.asarray(results[metric], dtype=float), floor)


class ClassifierTradeoffDisplay:
    """The Pareto chart of classifiers: error against training time.

    A line joins the classifiers that are nondominated in both. The axes are
    logarithmic, so an error of 0 is drawn at ``1 / n_pairs``.

    Parameters
    ----------
    results : dict
        What :func:`~skdominance.dominance.compare_classifiers` returns, or a dict
        from labels, such as the names of problems, to several such results.
    metric : {"error", "balanced_error"}, default="error"
        The vertical axis.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The chart.
    figure_ : matplotlib Figure
        Its figure.
    lines_ : list of matplotlib Line2D
        The nondominated classifiers of each result.

    Examples
    --------
    >>> from skdominance.datasets import make_zdt_population
    >>> from skdominance.dominance import compare_classifiers, make_paper_classifiers
    >>> from skdominance.plotting import ClassifierTradeoffDisplay
    >>> X, F = make_zdt_population("zdt1", n_var=5, generation=1, random_state=0)
    >>> paper = make_paper_classifiers(n_var=5, random_state=0)
    >>> results = compare_classifiers({k: paper[k] for k in ("LDA", "QDA")}, X, F)
    >>> ClassifierTradeoffDisplay.from_results(results).ax_.get_ylabel()
    'Error rate'
    """

    def __init__(self, results: Results, *, metric: str = "error") -> None:
        self.results = results
        self.metric = metric

    @classmethod
    def from_results(
        cls, results: Results, *, metric: str = "error", ax: Axes | None = None
    ) -> Self:
        """Create the display and draw it on `ax`, by default in a new figure."""
        return cls(results, metric=metric).plot(ax=ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, by default in a new figure, and return the display."""
        studies = {"": self.results} if "n_pairs" in self.results else self.results
        points = {
            label: np.column_stack(
                [_get_plot_values(study, name) for name in ("fit_time", self.metric)]
            )
            for label, study in studies.items()
        }
        self.ax_ = ax = ensure_axes(ax, figsize=(8, 4.8))
        self.figure_ = ax.figure
        from matplotlib.lines import Line2D

        names = dict.fromkeys(
            name for study in studies.values() for name in study["name"]
        )
        styles: dict[str, dict[str, Any]] = {
            name: {"marker": marker, "linestyle": "", "markerfacecolor": "none"}
            for name, marker in zip(names, cycle(_MARKERS))
        }
        entries = [(name, Line2D([], [], color="k", **styles[name])) for name in names]
        self.lines_ = []
        for (label, xy), linestyle in zip(points.items(), cycle(_LINE_STYLES)):
            front = np.unique(xy[is_nondominated(xy)], axis=0)
            (line,) = ax.plot(*front.T, linestyle=linestyle, linewidth=1)
            for name, point in zip(studies[label]["name"], xy, strict=True):
                ax.plot(*point, color=line.get_color(), **styles[name])
            self.lines_.append(line)
            if studies is self.results:
                entries.append((label, line))
        ax.set(xscale="log", xlabel=_AXIS_LABELS["fit_time"])
        ax.set(yscale="log", ylabel=_AXIS_LABELS[self.metric])
        add_legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1))
        return self


class GenerationCurveDisplay:
    """One classifier's error or training time over generations, per problem size.

    Parameters
    ----------
    results : dict
        From ``(n_var, generation)`` to what
        :func:`~skdominance.dominance.compare_classifiers` returns.
    classifier : str
        The name of the classifier to show.
    metric : {"error", "balanced_error", "fit_time"}, default="error"
        The vertical axis, which is logarithmic. An error of 0 is drawn at
        ``1 / n_pairs``.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The chart.
    figure_ : matplotlib Figure
        Its figure.
    lines_ : list of matplotlib Line2D
        One curve per `n_var`, smallest first.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skdominance.datasets import make_zdt_population
    >>> from skdominance.dominance import compare_classifiers
    >>> from skdominance.plotting import GenerationCurveDisplay
    >>> results = {}
    >>> for generation in (2, 10):
    ...     X, F = make_zdt_population(n_var=5, generation=generation, random_state=0)
    ...     results[5, generation] = compare_classifiers({"NB": GaussianNB()}, X, F)
    >>> GenerationCurveDisplay.from_results(results, "NB").lines_[0].get_xdata()
    array([ 2, 10])
    """

    def __init__(
        self,
        results: Mapping[tuple[int, int], Results],
        classifier: str,
        *,
        metric: str = "error",
    ) -> None:
        self.results = results
        self.classifier = classifier
        self.metric = metric

    @classmethod
    def from_results(
        cls,
        results: Mapping[tuple[int, int], Results],
        classifier: str,
        *,
        metric: str = "error",
        ax: Axes | None = None,
    ) -> Self:
        """Create the display and draw it on `ax`, by default in a new figure."""
        return cls(results, classifier, metric=metric).plot(ax=ax)

    def _collect_curves(self) -> dict[int, list[tuple[int, float]]]:
        if not self.results or not all(np.shape(key) == (2,) for key in self.results):
            raise ValueError(
                "results must map (n_var, generation) to what compare_classifiers "
                f"returns, got the keys {list(self.results)}."
            )
        curves: dict[int, list[tuple[int, float]]] = {}
        for n_var, generation in sorted(self.results):
            results = self.results[n_var, generation]
            names = list(results["name"])
            if self.classifier not in names:
                raise ValueError(
                    f"{self.classifier!r} is not among the classifiers {names}."
                )
            value = _get_plot_values(results, self.metric)[names.index(self.classifier)]
            curves.setdefault(n_var, []).append((generation, value))
        return curves

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, by default in a new figure, and return the display."""
        curves = self._collect_curves()
        self.ax_ = ax = ensure_axes(ax)
        self.figure_ = ax.figure
        self.lines_ = [
            ax.plot(*zip(*curve, strict=True), marker=marker)[0]
            for curve, marker in zip(curves.values(), cycle("os^D"))
        ]
        ax.set(xlabel="Generation", ylabel=_AXIS_LABELS[self.metric], yscale="log")
        ax.set_title(escape_mathtext(self.classifier))
        labels = [f"n = {n_var}" for n_var in curves]
        add_legend(ax, zip(labels, self.lines_, strict=True))
        return self
