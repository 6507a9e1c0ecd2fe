import sys

import pytest
from matplotlib.figure import Figure

from skdominance.plotting._common import add_legend, ensure_axes, escape_mathtext


def test_missing_matplotlib_names_the_extra(monkeypatch):
    assert isinstance(ensure_axes(None).figure, Figure)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="'plot' extra"):
        ensure_axes(None)


@pytest.mark.parametrize("text", [r"$\unknown{$", "$x^$ and $_$", r"\$ $^^$"])
def test_escaped_invalid_mathtext_renders(text):
    figure = Figure()
    label = figure.text(0, 0, text)
    with pytest.raises(ValueError, match="Parse"):
        figure.draw_without_rendering()
    label.set_text(escape_mathtext(text))
    figure.draw_without_rendering()
    assert label.get_window_extent().width > 0


def test_legend_keeps_every_label():
    ax = Figure().subplots()
    legend = add_legend(
        ax, zip(["_hidden", "$5", 7], ax.plot([[0, 1, 2]]), strict=True)
    )
    assert [text.get_text() for text in legend.get_texts()] == ["_hidden", r"\$5", "7"]
