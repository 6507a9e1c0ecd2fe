"""Constraints known in advance."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import LinearConstraint, NonlinearConstraint, linprog

from skdominance.optimize import SAMOEA, Integer, Ordinal, Real, Space, minimize

SUM_TO_ONE = LinearConstraint(np.ones(4), 1, 1)


@pytest.mark.parametrize("step", [None, 0.05])
def test_a_mixture_is_optimised_on_its_simplex(step):
    best = np.array([0.5, 0.3, 0.2, 0.0])
    result = minimize(
        lambda x: ((x - best) ** 2).sum(),
        [Real(0, 1, step=step)] * 4,
        constraints=[SUM_TO_ONE, lambda x: [x[1] - x[0]]],
        n_evals=36,
        random_state=0,
    )
    assert_allclose(result.X.sum(axis=1), 1, atol=1e-12)
    assert (result.X[:, 1] <= result.X[:, 0]).all()
    assert len(np.unique(result.X.round(9), axis=0)) == 36
    assert result.F.min() < 1e-3


@pytest.mark.parametrize("seed", range(8))
def test_polytope_feasibility_agrees_with_linprog(seed):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(4, 5)) * [1, 1e3, 1e-3, 1, 1]
    b = rng.normal(size=4)
    bounds = [(-1, 1), (0, 1e-3), (10, 1e3), (0, 2), (-2, 0)]
    space = [Real(low, high, log=low > 0) for low, high in bounds]
    constraints = [
        LinearConstraint(A[:3], ub=b[:3]),
        LinearConstraint(A[3], b[3], b[3]),
    ]
    if not linprog(np.zeros(5), A[:3], b[:3], A[3:], b[3:], bounds).success:
        with pytest.raises(ValueError, match="No point within the bounds"):
            SAMOEA(space, constraints=constraints)
        return
    X = minimize(np.sum, space, constraints=constraints, n_evals=12, random_state=0).X
    assert len(X) == 12
    assert (b[:3] >= X @ A[:3].T).all()
    assert_allclose(X @ A[3], b[3], atol=1e-12)


@pytest.mark.parametrize("build", [SAMOEA, SAMOEA.from_paper])
def test_a_finite_region_is_exhausted_exactly(build):
    levels = range(10), range(10), [1, 2, 8]
    space = [Integer(0, 9), Integer(0, 9), Ordinal(levels[2])]
    optimizer = build(space, constraints=LinearConstraint([3, 2, 1], 19, 19))
    while len(X := optimizer.ask(3)):
        optimizer.tell(X, X[:, 0])
    expected = [p for p in itertools.product(*levels) if np.dot(p, [3, 2, 1]) == 19]
    assert sorted(map(tuple, optimizer.result().X.tolist())) == expected


def test_small_nonlinear_region_is_found_and_searched():
    def compute_distance(x):
        return np.linalg.norm(x - 0.7)

    ball = NonlinearConstraint(compute_distance, 0, 0.03)  # 4 billionths of the cube
    result = minimize(
        np.sum, [(0, 1)] * 6, constraints=ball, n_evals=24, random_state=0
    )
    assert max(map(compute_distance, result.X)) <= 0.03
    assert result.F.min() < 4.2 - 0.7 * 0.03 * 6**0.5


def test_only_numeric_variables_count_and_inactive_ones_are_zero():
    variables = {"a": (0, 1), "variant": ["two", "three"], "b": (0, 1), "c": (0.1, 1)}
    space = Space(variables, {"c": ("variant", ["three"])})
    constraints = [LinearConstraint([1, 1, 1], 1, 1), lambda p: 0.2 - p["a"]]
    points = SAMOEA(space, constraints=constraints, random_state=0).ask(20)
    assert {p["variant"] for p in points} == {"two", "three"}
    assert_allclose([p["a"] + p["b"] + p.get("c", 0) for p in points], 1)


def test_rounded_rows_are_feasible_and_violating_rows_are_outside():
    constraints = [SUM_TO_ONE, lambda x: x[3] - 0.5]
    optimizer = SAMOEA([(0, 1)] * 4, constraints=constraints)
    X = [[0.33, 0.33, 0.33, 0], [0.5, 0.5, 0.1, 0], [0, 0, 0, 1]]
    optimizer.tell(X, [3, 2, 1])
    assert list(optimizer.result().to_frame().status) == ["front", "outside", "outside"]


@pytest.mark.parametrize("scale", [1e-15, 1, 1e3])
@pytest.mark.parametrize("step", [None, 0.01])
def test_callable_accepts_the_same_told_rows_as_a_linear_constraint(scale, step):
    X = [[0.33, 0.56, total - 0.89] for total in (0.99, 1, 1.01, 1.02, 1.1)]
    X = [*np.round(X, 2), [0.3301, 0.5601, 0.11], [0.3301, 0.5601, 0.1099]]
    statuses = []
    for constraint in (
        LinearConstraint([1, 1, 1], ub=1),
        lambda x: scale * (x[0] + x[1] + x[2] - 1),
    ):
        optimizer = SAMOEA([Real(0, 1, step=step)] * 3, constraints=constraint)
        report = optimizer.tell(X, [0] * len(X))
        statuses.append([key in report.outside for key in report.trial_ids])
    assert statuses[0] == statuses[1]
    assert statuses[0][:5] == [False, False, bool(step), True, True]


@pytest.mark.parametrize("scale", [1e-15, 1, 1e3])
@pytest.mark.parametrize(
    "dimension", [Real(0, 1, step=0.1), Ordinal(np.arange(9) / 10)]
)
def test_grid_points_on_the_boundary_of_a_callable_are_proposed(scale, dimension):
    optimizer = SAMOEA([dimension] * 2, constraints=lambda x: scale * (x.sum() - 0.3))
    expected = [p for p in itertools.product(range(4), repeat=2) if sum(p) <= 3]
    assert sorted(map(tuple, (10 * optimizer.ask(20)).round().tolist())) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constraints": LinearConstraint(np.ones(4), 5)}, "No point"),
        ({"constraints": LinearConstraint(np.ones(4), 0.35, 0.35)}, "No point"),
        ({"constraints": LinearConstraint(np.zeros(4), 1)}, "No point"),
        ({"constraints": lambda x: 1.0}, "No point"),
        ({"constraints": LinearConstraint([1, 1], 1)}, r"order \['x0'"),
        ({"constraints": lambda x: x[0] < 1}, "return a - b"),
        ({"constraints": [{"type": "eq"}]}, "constraints must list"),
        ({"constraints": SUM_TO_ONE, "initial_points": [[1] * 4]}, "Row 0.*breaks"),
    ],
)
def test_invalid_constraints_raise_in_the_constructor(options, message):
    with pytest.raises(ValueError, match=message):
        SAMOEA([Real(0, 1, step=0.1)] * 4, **options)
