import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pymoo.indicators.hv import HV

from skdominance.plotting import OptimizationProgressDisplay


@pytest.mark.parametrize("n_objectives", [2, 3, 6])
def test_the_hypervolume_matches_pymoo(n_objectives):
    rng = np.random.default_rng(0)
    F = rng.permutation([*rng.dirichlet([1] * n_objectives, 9), *np.eye(n_objectives)])
    display = OptimizationProgressDisplay(5 - 3 * F, directions="maximize").plot()
    oracle = HV(ref_point=np.ones(n_objectives))
    expected = [oracle(F[:n] / 1.1) for n in range(1, len(F) + 1)]
    assert_allclose(
        display.line_.get_ydata(), expected, atol=0.02 if n_objectives > 5 else 1e-9
    )


def test_runs_on_one_axes_use_one_reference_box():
    poor = OptimizationProgressDisplay(np.eye(2) + 1).plot(name="poor")
    good = OptimizationProgressDisplay(np.eye(2), [1, 0]).plot(poor.ax_, name="good")
    # The box runs from (0, 1) to (2.2, 2.1).
    assert_allclose(poor.line_.get_ydata() * 2.2 * 1.1, [0.2 * 1.1, 0.2 * 1.1 + 0.1])
    assert_allclose(good.line_.get_ydata(), [0, 1])
    assert len(good.ax_.get_legend().get_texts()) == 2
    with pytest.raises(ValueError, match="axes of its own"):
        OptimizationProgressDisplay([1, 2]).plot(poor.ax_)


def test_one_objective_shows_the_best_so_far():
    display = OptimizationProgressDisplay([1e10, 3, 4, 2], objective_names=["$"]).plot()
    assert_array_equal(display.line_.get_data(), [[1, 2, 3, 4], [np.nan, 3, 3, 2]])
    assert display.ax_.get_ylabel() == r"\$, best so far"


def test_hypervolume_is_zero_without_feasible_rows():
    display = OptimizationProgressDisplay(np.eye(2), [1, 1]).plot()
    assert_array_equal(display.line_.get_ydata(), [0, 0])
