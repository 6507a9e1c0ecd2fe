import moocore
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pymoo.problems import get_problem as pymoo_problem

from skdominance.datasets import get_problem

ZDT = ["zdt1", "zdt2", "zdt3", "zdt4", "zdt6"]
CASES = [(name, {"n_var": n}) for name in ZDT for n in (2, 11)] + [
    (name, {"n_var": m + extra, "n_obj": m})
    for name in ("dtlz1", "dtlz2", "dtlz7")
    for m, extra in [(2, 0), (3, 4), (10, 9)]
]


@pytest.mark.parametrize(("name", "size"), CASES)
def test_values_and_bounds_match_pymoo(name, size):
    problem = get_problem(name.upper(), **size)
    oracle = pymoo_problem(name, **size)
    assert_array_equal(problem.bounds.T, oracle.bounds())
    X = np.random.default_rng(0).uniform(*problem.bounds.T, size=(50, problem.n_var))
    X = np.vstack([X, problem.bounds.T])
    assert_allclose(problem(X), oracle.evaluate(X), rtol=1e-12, atol=1e-12)
    assert_allclose(problem(list(X[0])), problem(X)[0])


@pytest.mark.parametrize("name", ZDT)
def test_zdt_fronts_and_default_sizes_match_pymoo(name):
    problem = get_problem(name)
    oracle = pymoo_problem(name)
    assert problem.n_var == oracle.n_var
    front = problem.pareto_front(2000)
    reference = oracle.pareto_front(2000)
    assert moocore.igd(front, ref=reference) < 1e-3
    assert moocore.igd(reference, ref=front) < 1e-3


@pytest.mark.parametrize("n_obj", [2, 3, 7])
def test_dtlz_fronts_lie_on_their_surfaces(n_obj):
    plane = get_problem("dtlz1", n_obj=n_obj).pareto_front(500)
    sphere = get_problem("dtlz2", n_obj=n_obj).pareto_front(500)
    assert_allclose(plane.sum(axis=1), 0.5)
    assert_allclose(plane.mean(axis=0), 0.5 / n_obj, rtol=0.05)
    assert_allclose(np.linalg.norm(sphere, axis=1), 1)
    assert min(plane.min(), sphere.min()) >= 0


@pytest.mark.parametrize("n_obj", [2, 3])
def test_dtlz7_front_matches_brute_force(n_obj):
    problem = get_problem("dtlz7", n_var=n_obj, n_obj=n_obj)
    X = np.random.default_rng(0).random((20_000, n_obj))
    X[:, -1] = 0
    sampled_front = moocore.filter_dominated(problem(X))
    front = problem.pareto_front(2000)
    assert (
        moocore.is_nondominated(np.vstack([front, sampled_front]))[:2000].mean() > 0.999
    )
    assert moocore.igd(front, ref=sampled_front) < 0.02


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: get_problem("zdt5"), "Choose from"),
        (lambda: get_problem("zdt1", n_obj=3), "use a DTLZ"),
        (lambda: get_problem("dtlz2", n_var=3, n_obj=4), "n_var"),
        (lambda: get_problem("zdt1", 3)([0, 0]), "n_var=3"),
    ],
)
def test_invalid_arguments_raise(call, message):
    with pytest.raises(ValueError, match=message):
        call()
