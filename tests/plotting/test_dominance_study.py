import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose

from skdominance.plotting import ClassifierTradeoffDisplay, GenerationCurveDisplay

RESULTS = {
    "name": ["slow", "_fast", r"$\bad$"],
    "error": np.array([0.0, 0.3, 0.4]),
    "balanced_error": np.array([0.5, 0.4, 0.6]),
    "fit_time": np.array([1.0, 0.1, 0.5]),
    "n_pairs": np.array([100, 100, 100]),
}


def get_legend_labels(display):
    display.figure_.canvas.draw()
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


def test_line_joins_nondominated_classifiers():
    display = ClassifierTradeoffDisplay.from_results(pd.DataFrame(RESULTS))
    assert_allclose(display.lines_[0].get_xydata(), [[0.1, 0.3], [1.0, 0.01]])
    assert get_legend_labels(display) == ["slow", "_fast", r"\$\bad\$"]


def test_several_problems_use_one_axes():
    ax = plt.subplots()[1]
    display = ClassifierTradeoffDisplay.from_results(
        {"name": RESULTS, "_b": RESULTS}, metric="balanced_error", ax=ax
    )
    assert display.ax_ is ax
    assert [line.get_linestyle() for line in display.lines_] == ["-", "--"]
    assert_allclose(display.lines_[1].get_xydata(), [[0.1, 0.4]])
    assert get_legend_labels(display)[-2:] == ["name", "_b"]


@pytest.mark.parametrize("make_axes", [lambda: None, lambda: plt.subplots()[1]])
def test_one_curve_per_size_in_order_of_generation(make_axes):
    results = {
        (n, g): RESULTS | {"fit_time": RESULTS["fit_time"] * n * g}
        for n in (10, 5)
        for g in (20, 2)
    }
    display = GenerationCurveDisplay.from_results(
        results, r"$\bad$", metric="fit_time", ax=make_axes()
    )
    assert_allclose(display.lines_[0].get_xydata(), [[2, 5], [20, 50]])
    assert get_legend_labels(display) == ["n = 5", "n = 10"]


@pytest.mark.parametrize(
    ("display", "message"),
    [
        (ClassifierTradeoffDisplay(RESULTS, metric="loss"), "metric must be"),
        (GenerationCurveDisplay({(5, 2): RESULTS}, "SVM"), "not among"),
        (GenerationCurveDisplay(RESULTS, "slow"), "n_var, generation"),
    ],
)
def test_invalid_arguments_raise(display, message):
    with pytest.raises(ValueError, match=message):
        display.plot()
    assert not plt.get_fignums()
