import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skdominance._evolution.records import History
from skdominance.optimize import minimize
from skdominance.optimize._strategies._penalties import detect_penalty_rows

TYPICAL = np.random.default_rng(0).random((12, 2))
IS_OFFSET = np.arange(12) >= 9


def detect_penalties(F, G=None):
    X = np.zeros((len(F), 1))
    G = np.empty((len(F), 0)) if G is None else G
    return detect_penalty_rows(F, History(X, X, F, G, X[:0], n_design=5))


def add_offset(offset):
    return TYPICAL + np.outer(IS_OFFSET, offset)


@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e9])
@pytest.mark.parametrize(
    ("F", "is_penalty"),
    [
        (add_offset([1e10, 0]), True),
        (add_offset([1e4, 1e4]), True),
        (np.where(np.outer(IS_OFFSET, [1, 0]), 9999, TYPICAL), True),
        (add_offset([1e4, 0]), False),
        (add_offset([50, 50]), False),
    ],
    ids=["extreme", "in every objective", "sentinel", "a real cost", "small jump"],
)
def test_penalty_detection_is_scale_invariant(F, is_penalty, unit):
    assert_array_equal(detect_penalties(F * unit), IS_OFFSET & is_penalty)


def test_outliers_are_kept_if_no_other_row_is_feasible():
    assert not detect_penalties(add_offset([1e4, 1e4]), 0.5 - IS_OFFSET[:, None]).any()


def test_initial_design_defines_the_typical_range():
    converged = np.array([500.0, 900, 300, 700, 600, 1e-9, 2e-9, 3e-9, 4e-9, 1e12])
    assert detect_penalties(converged[:, None]).tolist() == [False] * 9 + [True]
    design = np.array([1e10, 3.0, 1e10, 1.0, 1e10, np.nan, 2.5, 2.0])
    assert_array_equal(detect_penalties(design[:, None]), design > 3)


def test_expensive_choice_is_kept_and_run_is_scale_invariant():
    def run_optimizer(unit):
        def evaluate_objectives(p):
            is_expensive = p["option"] == "expensive"
            cost = 0.02 * p["x"] + 0.01 * p["y"] + 50 * is_expensive
            return unit * cost, (1 - p["x"]) ** 2 + p["y"] - is_expensive

        space = {"x": (0.0, 1.0), "y": (0.0, 1.0), "option": ["a", "b", "expensive"]}
        return minimize(evaluate_objectives, space, n_evals=40, random_state=0)

    thousands = run_optimizer(1)
    dollars = run_optimizer(1000)
    assert thousands.X == dollars.X
    assert thousands.F[:, 1].min() < -0.99
