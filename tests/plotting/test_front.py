import numpy as np
import optuna
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

from skdominance.optimize import SAMOEA
from skdominance.plotting import ParetoFrontDisplay


def test_rows_are_grouped_by_status():
    optimizer = SAMOEA([(0, 9)], directions=["minimize", "maximize"])
    F = [[1, 1], [1, 2], [0, 9], [np.nan, 0], [2, 3]]
    optimizer.tell([[i] for i in range(5)], F, [0, 0, 1, 0, 0])
    display = ParetoFrontDisplay.from_result(optimizer.result())
    assert_array_equal(display.front_.get_offsets(), [[1, 2], [2, 3]])
    assert_array_equal(display.dominated_.get_offsets(), [[1, 1]])
    assert_array_equal(display.infeasible_.get_offsets(), [[0, 9]])
    assert display.plot(front_only=True).dominated_ is None


def test_one_objective_is_drawn_against_the_evaluation():
    assert_array_equal(
        ParetoFrontDisplay([3, 1, 2]).plot().front_.get_offsets(), [[1, 1]]
    )


def test_three_objectives_use_3d_unless_axes_are_2d():
    display = ParetoFrontDisplay(np.eye(3), objective_names=list("abc"))
    assert display.plot().ax_.get_zlabel() == "c\n(min)"
    assert len(display.plot(pyplot.subplots()[1]).front_.get_segments()) == 3


def test_parallel_coordinates_scale_each_axis_and_keep_names_literal():
    names = ["$_ to $", "_b", "c", "d"]
    F = pd.DataFrame([[0, 1e9, 5, 1], [2, 0, 5, 3]], columns=names)
    display = ParetoFrontDisplay(F).plot()
    display.figure_.canvas.draw()
    assert_array_equal(display.front_.get_segments()[0][:, 1], [0, 1, 0.5, 0])
    assert display.ax_.get_xticklabels()[0].get_text() == "\\$_ to \\$\n(min)"


def get_legend_labels(display):
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


def test_one_objective_has_a_best_so_far_line_of_feasible_values():
    F, G = [1, 3, 9, 2, np.nan, 4], [1, 0, 1, 0, 0, 0]
    display = ParetoFrontDisplay(F, G, directions=["maximize"]).plot()
    assert_array_equal(display.line_.get_ydata(), [np.nan, 3, 3, 3, 3, 4])
    assert get_legend_labels(display) == ["Best", "Other", "Infeasible", "Best so far"]


@pytest.mark.parametrize("outlier", [[2, 1e10], [-0.1, 1e10], [2, 20]])
def test_outliers_are_excluded_from_axis_limits(outlier):
    F = np.vstack([np.linspace([0, 1], [1, 0], 9), [1.5, 1.5], outlier])
    display = ParetoFrontDisplay(F).plot()
    assert 1.5 < display.ax_.get_ylim()[1] < 2
    assert "(1 off the chart)" in " ".join(get_legend_labels(display))


def test_runs_on_one_axes_are_named_coloured_and_all_in_view():
    first = ParetoFrontDisplay(np.eye(2)).plot(name="_a")
    second = ParetoFrontDisplay(np.eye(2) + 9).plot(first.ax_, name="$b$")
    assert get_legend_labels(second) == [r"\$b\$: Pareto front", " _a: Pareto front"]
    assert (first.front_.get_facecolor() != second.front_.get_facecolor()).any()
    assert first.ax_.get_xlim() == pytest.approx((0, 10), abs=0.6)


def test_runs_in_parallel_coordinates_use_one_scale():
    first = ParetoFrontDisplay(np.eye(4)).plot()
    ParetoFrontDisplay(2 * np.eye(4)).plot(first.ax_)
    assert_array_equal(first.front_.get_segments()[0][:, 1], [0.5, 0, 0, 0])
    assert [text.get_text() for text in first.ax_.texts] == ["0", "2"] * 4


@pytest.mark.parametrize("n", [4, 8])
def test_long_labels_do_not_overlap(n):
    names = [f"Manufacturing cost of part {i} with labour" for i in range(n)]
    display = ParetoFrontDisplay(np.eye(n), objective_names=names).plot()
    display.figure_.canvas.draw()
    boxes = [label.get_window_extent() for label in display.ax_.get_xticklabels()]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_from_result_uses_names_and_excludes_out_of_bounds_rows():
    optimizer = SAMOEA([(0, 1)], directions={"cost": "minimize", "life": "maximize"})
    optimizer.tell([[0.5], [7.0]], [[2, 2], [1, 3]])
    display = ParetoFrontDisplay.from_result(optimizer.result())
    assert display.ax_.get_ylabel() == "life"
    assert_array_equal(display.front_.get_offsets(), [[2, 2]])


def make_result(F, G=None, **options):
    optimizer = SAMOEA([(0.0, 1.0)], **options)
    optimizer.tell(np.linspace(0, 1, len(F))[:, None], F, G)
    return optimizer.result()


def test_recommendation_thresholds_and_direction_are_marked():
    x = np.linspace(0, 1, 11)
    directions = {"cost": "minimize", "life": "maximize"}
    thresholds = {"cost": 0.35, "life": 2.5}
    result = make_result(np.c_[x, 10 * x], directions=directions, thresholds=thresholds)
    display = ParetoFrontDisplay.from_result(result)
    assert_allclose(display.recommended_.get_offsets(), [[0.3, 3]], atol=0.01)
    horizontal, vertical = display.ax_.lines
    assert (vertical.get_xdata()[0], horizontal.get_ydata()[0]) == (0.35, 2.5)
    assert get_legend_labels(display).count("Threshold") == 1
    assert_allclose(display.ax_.texts[0].xy, [0, 1], atol=0.02)  # the top left corner


@pytest.mark.parametrize("n_objectives", [1, 2, 3])
def test_noisy_objectives_have_error_bars_along_their_own_axes(n_objectives):
    x = np.linspace(0, 1, 60)[:, None]
    noise = np.random.default_rng(0).normal(0, 0.2, (60, n_objectives))
    F = (x + noise) * [100, 1, 1][:n_objectives]
    result = make_result(
        F, directions=["maximize", "minimize", "minimize"][:n_objectives]
    )
    display = ParetoFrontDisplay.from_result(result)
    display.figure_.draw_without_rendering()
    assert "Predicted, 95 % interval" in get_legend_labels(display)
    if n_objectives < 3:
        rows = result.predicted_pareto_indices
        mean, std = result.predict(result.X[rows], return_std=True)
        vertical_bars = np.array(display.ax_.containers[0].lines[2][1].get_segments())
        expected = mean[:, -1:] + 1.96 * std[:, -1:] * [-1, 1]
        assert_allclose(vertical_bars[..., 1], expected, rtol=0.02, atol=0.02)


def test_parallel_axes_name_directions_and_unmet_thresholds_without_a_warning():
    directions = ["minimize", "maximize"] * 2
    result = make_result(
        np.eye(4), directions=directions, thresholds=[None, 7, 2, None]
    )
    display = ParetoFrontDisplay.from_result(result)
    notes = [
        label.get_text().split("\n")[-1] for label in display.ax_.get_xticklabels()
    ]
    assert notes == ["(min)", "(max, ≥ 7)", "(min, ≤ 2)", "(max)"]
    assert len(display.recommended_.get_segments()) == 1


def test_a_run_without_feasible_rows_has_no_recommendation():
    result = make_result(np.eye(2), [5, 5])
    assert ParetoFrontDisplay.from_result(result).recommended_ is None


def test_from_study_draws_feasible_front():
    study = optuna.create_study(directions=["minimize", "maximize"])
    for values, limit in [([1, 1], 0), ([1, 2], -1), ([0, 3], 1)]:
        study.add_trial(optuna.create_trial(values=values, constraints={"g": limit}))
    study.ask()
    display = ParetoFrontDisplay.from_study(study, front_only=True)
    assert_array_equal(display.front_.get_offsets(), [[1, 2]])


def test_invalid_arguments_raise():
    with pytest.raises(ValueError, match="2 objectives, but 1 objective_names"):
        ParetoFrontDisplay(np.eye(2), objective_names=["a"]).plot()
    with pytest.raises(ValueError, match="a successful row"):
        ParetoFrontDisplay([[np.nan, 1]]).plot()
