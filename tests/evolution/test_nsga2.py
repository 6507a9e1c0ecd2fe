from itertools import pairwise

import moocore
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.operators.mutation.pm import PM
from pymoo.optimize import minimize
from pymoo.problems import get_problem as pymoo_problem

from skdominance.datasets import get_problem
from skdominance.optimize import nsga2


def test_converges_like_pymoo():
    problem = get_problem("zdt1", 10)
    peer_problem = pymoo_problem("zdt1", n_var=10)
    distances = []
    for seed in range(6):
        result = nsga2(problem, problem.bounds, n_generations=30, random_state=seed)
        algorithm = NSGA2(mutation=PM(prob=1.0, eta=20))
        algorithm.tournament_type = "comp_by_rank_and_crowding"
        pymoo_result = minimize(peer_problem, algorithm, ("n_gen", 30), seed=seed)
        fronts = result.F[result.pareto_indices], pymoo_result.F
        distances.append([moocore.igd(F, ref=problem.pareto_front()) for F in fronts])
    igd, pymoo_igd = np.median(distances, axis=0)
    assert pymoo_igd / 1.4 < igd < pymoo_igd * 1.4


def test_survivors_become_parents_and_evaluations_are_counted():
    calls = []
    history = []
    buffer = np.empty(2)

    def evaluate_objectives(x):
        calls.append(x.copy())
        buffer[:] = x[0], x[1] - x[0]
        x[:] = np.nan  # neither this nor the reused buffer may reach the results
        return buffer

    bounds = [(-3, 1), (10, 20), (2, 2)]
    options = {"population_size": 9, "callback": history.append, "random_state": 0}
    last = nsga2(evaluate_objectives, bounds, n_generations=6, **options)
    assert len(calls) == 54
    assert last is history[-1]
    assert_array_equal(np.clip(calls, *np.transpose(bounds)), calls)
    for before, after in pairwise(history):
        assert_array_equal(after.X[:9], before.X[before.survivors])
        assert_array_equal(after.F[:, 1], after.X[:, 1] - after.X[:, 0])
        assert len(np.unique(after.X, axis=0)) == 18


def test_failed_evaluations_do_not_survive():
    def evaluate_objectives(x):
        return np.nan if x[0] < 0.3 else x[0]

    last = nsga2(
        evaluate_objectives,
        [(0, 1)],
        n_generations=20,
        population_size=20,
        random_state=0,
    )
    assert 0.3 <= last.X[last.survivors].min() < 0.305


def test_terminates_when_variation_produces_only_duplicates():
    no_variation = {"crossover_probability": 0, "mutation_probability": 0}
    last = nsga2(sum, [(0, 1)], n_generations=2, population_size=4, **no_variation)
    assert np.isin(last.X[4:], last.X[:4]).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bounds": [0, 1]}, "per variable"),
        ({"bounds": [(1, 0)]}, "low <= high"),
        ({"bounds": [(0, np.inf)]}, "finite"),
        ({"mutation_probability": 2}, "mutation_probability"),
        ({"func": np.transpose, "vectorized": True}, "one row of objectives"),
    ],
)
def test_invalid_arguments_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        nsga2(**{"func": sum, "bounds": [(0, 1)]} | arguments)


def test_a_pymoo_problem_keeps_its_constraints():
    from pymoo.problems import get_problem

    problem = get_problem("tnk")
    last = nsga2(problem, n_generations=30, random_state=0)
    F, G = problem.evaluate(last.X[last.pareto_indices])
    assert len(F) > 10
    assert G.max() <= 0
    assert np.hypot(*F.T).max() < 1.2  # the front is near the unit circle
