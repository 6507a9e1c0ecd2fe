import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

from skdominance.optimize import SAMOEA, Integer, Real, Space
from skdominance.plotting import ParityDisplay, SliceDisplay

OFFSETS = {"$x^$": 0.0, None: 2.0, "_b": 1.0}


def evaluate_point(point):
    cost = np.log10(point["$_ dose $"]) + point["n"]
    return [cost, cost + OFFSETS[point["kind"]]]


@pytest.fixture(scope="module")
def result():
    space = Space(
        {"$_ dose $": Real(0.01, 100, log=True), "n": Integer(1, 3), "kind": [*OFFSETS]}
    )
    points = space.decode_rows(np.random.default_rng(0).random((31, 3)))
    optimizer = SAMOEA(space, directions={"$a^$": "minimize", "_b": "maximize"})
    optimizer.tell(points, [[np.inf] * 2, *map(evaluate_point, points[1:])])
    return optimizer.result()


def test_parity_points_of_an_accurate_model_are_on_the_diagonal(result):
    display = ParityDisplay.from_result(result)
    display.figure_.draw_without_rendering()
    for panel, expected in zip(display.axes_[0], result.F[1:].T, strict=True):
        measured, predicted = np.array(panel.lines[0].get_data(), dtype=float)
        assert_array_equal(measured, expected)
        assert_allclose(predicted, expected, atol=0.2)
        assert panel.get_title().endswith("R² = 1.00")


def test_slices_follow_the_objective_function(result):
    point = {"$_ dose $": 1.0, "n": 2, "kind": "_b"}
    display = SliceDisplay.from_result(result, point=point, variables=list(point))
    display.figure_.draw_without_rendering()
    dose_panel, n_panel, kind_panel = display.axes_[1]
    doses, values = dose_panel.lines[0].get_data()
    assert dose_panel.get_xscale() == "log"
    assert_allclose([doses[0], doses[-1]], [0.01, 100])
    assert_allclose(values, np.log10(doses) + 3, atol=0.2)
    assert_allclose(n_panel.lines[0].get_data(), [[1, 2, 3], [2, 3, 4]], atol=0.2)
    assert_allclose(kind_panel.lines[0].get_ydata().astype(float), [2, 4, 3], atol=0.2)
    labels = [label.get_text() for label in kind_panel.get_xticklabels()]
    assert labels == [r"\$x^\$", "None", "_b"]
    assert [panel.lines[-1].get_xdata()[0] for panel in display.axes_[1]] == [1, 2, 2]


def test_default_slices_are_the_most_relevant_through_the_recommendation():
    X = pd.DataFrame(np.random.default_rng(0).random((30, 6)), columns=[*"abcdef"])
    optimizer = SAMOEA([(0.0, 1.0)] * 6)
    optimizer.tell(X, X @ [1, 0, 2, 4, 8, 16])
    result = optimizer.result()
    panels = SliceDisplay.from_result(result).axes_[0]
    assert [panel.get_xlabel() for panel in panels] == [*"fedca"]
    assert panels[0].lines[-1].get_xdata()[0] == result.recommend()[5]


def test_only_the_active_branch_is_sliced():
    optimizer = SAMOEA([{"x": (0.0, 1.0), "y": (0.0, 1.0)}, {"x": (5.0, 6.0)}])
    points = [{"x": 0.2, "y": 0.1}, {"x": 0.7, "y": 0.9}, {"x": 5.2}, {"x": 5.8}]
    optimizer.tell(points, [4, 3, 2, 1])
    (panel,) = SliceDisplay.from_result(optimizer.result(), point=points[2]).axes_[0]
    assert_allclose(panel.lines[0].get_xdata()[[0, -1]], [5, 6])


def test_invalid_arguments_raise(result):
    with pytest.raises(ValueError, match=r"list of names from .* got \['m'\]"):
        SliceDisplay.from_result(result, variables=["m"])
    with pytest.raises(ValueError, match="1 x 2 axes, got 3"):
        ParityDisplay.from_result(result, ax=pyplot.subplots(3)[1])
