"""Helpers of every Display: the optional matplotlib import, axes and legends."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.legend import Legend


def ensure_axes(ax: Axes | None, **figure_options: Any) -> Axes:
    """Return `ax`, or if it is None the axes of ``subplots(**figure_options)``."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plotting needs matplotlib, which comes with skdominance's 'plot' extra. "
            "Install that extra, or run: pip install matplotlib"
        ) from error
    return pyplot.subplots(layout="constrained", **figure_options)[1]


def escape_mathtext(text: object) -> str:
    """Escape ``$`` in `text`, so that matplotlib does not parse it as mathtext."""
    return str(text).replace("$", r"\$")


def format_label(text: object, width: int) -> str:
    """Wrap `text` to at most four lines of `width` characters, and escape mathtext."""
    return escape_mathtext(textwrap.fill(str(text), width, max_lines=4))


def add_legend(
    ax: Axes, entries: Iterable[tuple[object, Artist]], **options: Any
) -> Legend:
    """Add a legend of (label, artist) `entries`, with the labels drawn verbatim.

    Labels are set afterwards, because `Axes.legend` skips those that start with ``_``.
    """
    entries = list(entries)
    legend = ax.legend(
        [artist for _, artist in entries], [""] * len(entries), **options
    )
    for text, (label, _) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(escape_mathtext(label))
    return legend
