"""`minimize`: budgets, failures, parallel evaluation and checkpoints."""

import io
import os
import subprocess
import sys
import threading
import time
from functools import partial

import numpy as np
import pandas as pd
import pymoo.problems
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from pymoo.constraints.as_penalty import ConstraintsAsPenalty
from pymoo.core import variable
from pymoo.core.evaluator import Evaluator
from pymoo.core.population import Population
from pymoo.core.problem import ElementwiseProblem
from scipy.spatial.distance import pdist
from sklearn.linear_model import Ridge

from skdominance.datasets import get_problem
from skdominance.optimize import SAMOEA, minimize

CUBE = [(0.0, 1.0)] * 3
ZDT1 = get_problem("zdt1", 3)


class RecordingObjective:
    """ZDT1 that raises `error` from call number `start` on."""

    def __init__(self, start=np.inf, error=None):
        self.start = start
        self.error = error
        self.calls = []

    def __call__(self, x):
        self.calls.append(x.copy())
        if len(self.calls) > self.start:
            raise self.error
        F = ZDT1(x)
        x[:] = -1  # mutating the argument must not affect the result
        return F


@pytest.fixture(scope="module")
def reference():
    return minimize(ZDT1, CUBE, n_evals=24, random_state=0)


@pytest.fixture
def options(tmp_path):
    return {
        "n_evals": 24,
        "storage": tmp_path / "run.log",
        "random_state": 0,
        "check_func": False,
    }


def test_result_lists_every_call_in_order():
    result = minimize(func := RecordingObjective(), CUBE, n_evals=10)
    assert_array_equal(result.X, func.calls)
    assert_array_equal(result.F, ZDT1(result.X))


def test_small_space_is_enumerated_and_small_budget_uses_surrogate():
    space = {"a": [1, 2], "b": [3, 5]}
    with pytest.warns(UserWarning, match=r"exhausted.*'b': \(3, 5\)") as caught:
        result = minimize(lambda p: p["a"] + p["b"], space, n_evals=10)
    assert len(caught) == 1
    minimize(lambda p: p["a"], space, n_evals=4)  # no warning if the budget is used
    assert sorted(result.F.ravel()) == [4, 5, 6, 7]
    result = minimize(np.sum, [(0, 1)] * 10, n_evals=15, random_state=0)
    assert result.F.min() < 2.5  # a random point has mean 5 and std 0.9


@pytest.mark.parametrize(
    ("output", "column_counts"),
    [
        (1, (1, 0)),
        ((1, 2), (2, 0)),
        ((1, [2]), (1, 1)),
        (([1, 2], 3), (2, 1)),
        (np.ones((1, 3)), (3, 0)),
    ],
)
def test_output_is_split_into_objectives_and_constraints(output, column_counts):
    result = minimize(lambda x: output, CUBE, n_evals=8)
    assert (result.F.shape[1], result.G.shape[1]) == column_counts


def test_result_is_independent_of_completion_order(reference):
    def evaluate_with_delay(x):
        time.sleep(0.02 * x[0])
        return ZDT1(x)

    with parallel_config("threading"):
        result = minimize(
            evaluate_with_delay, CUBE, n_evals=24, n_jobs=4, random_state=0
        )
    assert_array_equal(result.X, reference.X)


@pytest.mark.parametrize("n_finished", [0, 3, 14])
def test_interrupted_run_keeps_results_and_resumes_exactly(
    reference, options, n_finished
):
    with pytest.raises(KeyboardInterrupt) as caught:
        minimize(RecordingObjective(n_finished, KeyboardInterrupt()), CUBE, **options)
    assert_array_equal(caught.value.result.X, reference.X[:n_finished])
    result = minimize(
        func := RecordingObjective(), CUBE, **options | {"random_state": None}
    )
    assert len(func.calls) == 24 - n_finished
    assert_array_equal(result.X, reference.X)


def test_killed_parallel_run_resumes_exactly(reference, options):
    script = f"""
import os, time, joblib
from skdominance.datasets import get_problem
from skdominance.optimize import minimize
def func(x):
    if x.tolist() == {reference.X[13].tolist()}:
        time.sleep(0.5)  # the later points of its batch finish first
        os._exit(9)
    return get_problem("zdt1", 3)(x)
with joblib.parallel_config("threading"):
    minimize(func, {CUBE}, n_evals=24, n_jobs=2, random_state=0,
             storage={str(options["storage"])!r})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert_array_equal(
        minimize(func := RecordingObjective(), CUBE, **options).X, reference.X
    )
    assert len(func.calls) <= 11


def test_larger_n_evals_runs_only_additional_evaluations(options):
    first = minimize(ZDT1, CUBE, **options | {"n_evals": 10})
    result = minimize(func := RecordingObjective(), CUBE, **options)
    assert len(func.calls) == 14
    assert_array_equal(result.X[:10], first.X)


def test_prior_evaluations_come_first_and_are_stored_once(reference, options):
    for n_evals, n_calls in [(4, 4), (6, 2)]:
        options |= {"n_evals": n_evals, "evaluated": reference}
        result = minimize(func := RecordingObjective(), CUBE, **options)
        assert (len(func.calls), len(result.X)) == (n_calls, 24 + n_evals)
    assert_array_equal(result.X[:24], reference.X)
    assert result.X[24:, 1:].mean() < 0.2


def test_stored_pending_points_are_evaluated_first(options):
    asked = SAMOEA(CUBE, storage=options["storage"]).ask(3)
    assert_array_equal(minimize(ZDT1, CUBE, **options | {"n_evals": 5}).X[:3], asked)


@pytest.mark.parametrize("n_successes", [0, 8])
def test_consecutive_exceptions_abort_and_are_retried(options, n_successes):
    options["n_evals"] = 40
    failing = RecordingObjective(n_successes, OSError("no licence"))
    with pytest.raises(RuntimeError, match=r"12 times in a row.*no licence") as caught:
        minimize(failing, CUBE, **options)
    assert "raise self.error" in str(caught.value.__cause__)
    assert len(caught.value.result.F) == n_successes
    with pytest.raises(RuntimeError, match="12 times in a row"):
        minimize(RecordingObjective(0, OSError()), CUBE, **options)
    result = minimize(ZDT1, CUBE, **options)
    assert_array_equal(result.X[: n_successes + 12], failing.calls)
    assert (len(result.F), result.errors) == (40, {})


@pytest.mark.parametrize(
    ("func", "message"),
    [(lambda x: None, "returned None"), (lambda x: np.nan, "All 5 evaluations failed")],
)
def test_run_without_success_raises(func, message):
    with pytest.raises(RuntimeError, match=message):
        minimize(func, CUBE, n_evals=5)


def test_timeout_and_crash_each_fail_one_evaluation():
    def hang_or_crash(x):
        if x[0] == 1:
            time.sleep(600)
        if x[0] == 0:
            os._exit(1)
        return os.getpid()

    points = [[1.0], [0.5], [0.0], [0.25]]
    with pytest.warns(RuntimeWarning, match="2 of 4 evaluations failed"):
        result = minimize(
            hang_or_crash,
            [(0, 1)],
            n_evals=4,
            initial_points=points,
            timeout=2,
            n_jobs=2,
        )
    assert "timeout of 2 s" in result.errors[0]
    assert "exit code 1" in result.errors[2]
    assert os.getpid() not in result.F


def test_verbose_prints_progress_and_callback_stops_run(capsys):
    result = minimize(ZDT1, CUBE, verbose=1, callback=lambda result: len(result.F) >= 8)
    assert len(result.F) == 8
    assert "[minimize] 8/100 evaluations, 0 failed" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"func": 3}, "func must be a function"),
        ({"n_evals": 0}, "n_evals"),
        ({"timeout": 0}, "timeout"),
        ({"batch_size": 0}, "batch_size"),
        ({"evaluated": [1]}, "evaluated must be"),
        ({"directions": "maximize"}, "Expected 1 objectives"),
        ({"func": lambda x: np.ones((2, 2))}, "flat list"),
        ({"func": lambda x: ([x[0]], [x.sum() <= 1])}, "return a - b"),
        (
            {"func": lambda x: {"a": 1, "cost": 2}, "directions": {"a": "maximize"}},
            "'cost'.*name every objective",
        ),
    ],
)
def test_invalid_arguments_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        minimize(**{"func": ZDT1, "space": CUBE} | arguments)


def test_changed_func_raises_unless_check_func_is_false(tmp_path):
    def make_objective(target):
        calls = []
        return lambda x: calls.append(x) or (x[0] - target) ** 2

    run = partial(minimize, space=[(0, 5)], storage=tmp_path / "run.log")
    run(first := make_objective(1), n_evals=3)
    run(first, n_evals=4)
    run(make_objective(1), n_evals=5)
    with pytest.raises(ValueError, match="check_func=False") as caught:
        run(make_objective(4), n_evals=6)
    assert caught.value.names == ("func",)
    run(make_objective(4), n_evals=6, check_func=False)
    assert len(run(make_objective(4), n_evals=7).F) == 7


def test_refitted_model_in_func_raises(tmp_path):
    model = Ridge().fit([[0], [1]], [0, 1])
    run = partial(
        minimize, lambda x: model.predict([x]), [(0, 1)], storage=tmp_path / "run.log"
    )
    run(n_evals=1)
    run(n_evals=2)
    model.fit([[0], [1]], [1, 0])
    with pytest.raises(ValueError, match="check_func=False"):
        run(n_evals=3)


def test_pair_of_size_one_arrays_requires_directions():
    def evaluate_to_arrays(x):
        return x**2, (x - 2) ** 2

    with pytest.raises(ValueError, match="two objectives, or one and a constraint"):
        minimize(evaluate_to_arrays, [(-5, 5)], n_evals=4)
    for n, shape in [(2, (4, 0)), (1, (4, 1))]:
        result = minimize(
            evaluate_to_arrays, [(-5, 5)], n_evals=4, directions=["minimize"] * n
        )
        assert (result.F.shape, result.G.shape) == ((4, n), shape)


def test_dict_output_is_matched_by_name():
    def evaluate_to_dicts(p):
        values = [("cost", p["x"]), ("yield", 10 * p["x"]), ("note", "fine")]
        return dict(values[:: 1 if p["x"] > 0.5 else -1]), {"heat": p["x"] - 0.8}

    directions = {"yield": "maximize", "cost": "minimize"}
    result = minimize(
        evaluate_to_dicts, {"x": (0, 1)}, directions=directions, n_evals=9
    )
    frame = result.to_frame()
    assert list(frame) == ["trial_id", "x", "yield", "cost", "heat", "status"]
    assert_array_equal(frame["yield"], 10 * frame["x"])
    assert_array_equal(frame["status"], np.where(frame.x > 0.8, "infeasible", "front"))
    swapped = dict(reversed(directions.items()))
    again = minimize(
        evaluate_to_dicts,
        {"x": (0, 1)},
        directions=swapped,
        evaluated=result,
        n_evals=1,
    )
    assert_array_equal(again.F[:9], result.F[:, ::-1])


@pytest.mark.parametrize("float_format", ["%.4f", None])
def test_csv_round_trip_does_not_repeat_evaluations(float_format, options):
    options |= {"n_evals": 4, "n_initial": 8, "initial_points": [[1 / 3] * 3]}
    first = minimize(ZDT1, CUBE, **options)
    table = pd.read_csv(io.StringIO(first.to_frame().to_csv(float_format=float_format)))
    assert len(minimize(ZDT1, CUBE, evaluated=table, **options).F) == 4
    fresh = minimize(ZDT1, CUBE, evaluated=table, **options | {"storage": None})
    assert len(fresh.F) == 8
    assert pdist(fresh.X).min() > 0.01


@pytest.mark.parametrize("asynchronous", [False, True])
def test_no_evaluation_starts_after_max_time(monkeypatch, asynchronous):
    func = RecordingObjective()
    now = time.monotonic()
    clock = "skdominance.optimize._scheduler.monotonic"
    monkeypatch.setattr(clock, lambda: now + 100 * len(func.calls) + 50)
    result = minimize(func, CUBE, max_time=600, asynchronous=asynchronous)
    assert len(result.F) == len(func.calls) == 6


def test_asynchronous_run_is_not_blocked_by_slow_point_and_resumes(options):
    calls = []
    released = threading.Event()

    def block_first_call(x):
        calls.append(x)
        if len(calls) == 1:
            assert released.wait(60)
        return ZDT1(x)

    def should_stop(result):
        if len(result.F) >= 12:
            released.set()
        return released.is_set()

    options |= {"n_jobs": 3, "asynchronous": True}
    with parallel_config("threading"):
        first = minimize(block_first_call, CUBE, callback=should_stop, **options)
        assert len(first.F) == len(calls) < 24
        assert first.X.tolist().index(calls[0].tolist()) >= 12
        result = minimize(block_first_call, CUBE, **options)
    assert sorted(result.X.tolist()) == sorted(np.array(calls).tolist())
    assert len(np.unique(result.X, axis=0)) == 24


@pytest.mark.parametrize("name", ["bnh", "g3"])
def test_pymoo_problem_defines_bounds_and_constraints(name):
    problem = pymoo.problems.get_problem(name)
    result = minimize(problem, n_evals=8, random_state=0)
    F, G, H = problem.evaluate(result.X, return_values_of=["F", "G", "H"])
    assert_allclose(result.F, F)
    assert_allclose(result.G, np.hstack([G, H - 1e-4, -H - 1e-4]))
    assert ((problem.xl <= result.X) & (problem.xu >= result.X)).all()


class SimulatedProblem(ElementwiseProblem):
    """One objective and one inequality, computed by an attribute that is not stored."""

    def __init__(self, **options):
        options["exclude_from_serialization"] = ["simulate"]
        super().__init__(n_var=2, n_ieq_constr=1, xl=0, xu=9, **options)
        self.simulate = np.sum
        self.n_calls = 0

    def _evaluate(self, x, out):
        self.n_calls += 1
        out["F"] = self.simulate(x)
        out["G"] = 4 - x[0]


@pytest.mark.parametrize(
    ("vtype", "dtype"), [(None, float), (int, np.int64), (np.int64, np.int64)]
)
def test_pymoo_problem_runs_in_place_with_its_variable_type(tmp_path, vtype, dtype):
    problem = SimulatedProblem(vtype=vtype)
    for n_evals in (2, 3):
        result = minimize(problem, n_evals=n_evals, storage=tmp_path / "run.log")
    assert (result.X.dtype, problem.n_calls) == (dtype, 3)
    assert_allclose(
        np.c_[result.F, result.G], np.c_[result.X.sum(1), 4 - result.X[:, 0]]
    )


def test_pymoo_run_resumes_after_its_front_is_cached(tmp_path):
    problem = pymoo.problems.get_problem("zdt1", n_var=2)
    for n_evals in (1, 2):
        result = minimize(problem, n_evals=n_evals, storage=tmp_path / "run.log")
        problem.pareto_front()
    assert len(result.F) == 2


def test_pymoo_wrapper_without_constraints():
    problem = ConstraintsAsPenalty(pymoo.problems.get_problem("g1"), penalty=100)
    result = minimize(problem, n_evals=3, n_initial=3)
    assert result.G.shape == (3, 0)
    assert_allclose(
        result.F, Evaluator().eval(problem, Population.new(X=result.X)).get("F")
    )


def test_failures_of_a_result_table_are_not_evaluated_again():
    first = SAMOEA(CUBE)
    first.tell(np.eye(3), [None, 1, 2])
    table = pd.concat(
        [first.result().to_frame(), planned := first.ask(1, as_frame=True)]
    )
    with pytest.warns(RuntimeWarning, match="1 of 4"):
        result = minimize(np.sum, CUBE, evaluated=table, n_evals=1)
    assert_array_equal(result.X, [*np.eye(3), planned.loc[0, "x0":"x2"]])


def test_mixed_pymoo_problem_receives_dicts():
    class Mixed(ElementwiseProblem):
        def _evaluate(self, x, out):
            out["F"] = x["r"] + x["n"] + x["on"] + len(x["c"])

    variables = {
        "r": variable.Real(bounds=(0, 1)),
        "n": variable.Integer(bounds=(1, 4)),
        "on": variable.Binary(),
        "c": variable.Choice(options=["a", "bb"]),
    }
    best = minimize(Mixed(vars=variables), n_evals=24, random_state=0)
    assert best.X[best.F.argmin()] == {
        "r": pytest.approx(0, abs=0.05),
        "n": 1,
        "on": False,
        "c": "a",
    }


def test_pending_points_outside_narrowed_bounds_are_not_evaluated(options):
    SAMOEA(CUBE, storage=options["storage"], random_state=0).ask(8)
    result = minimize(ZDT1, [(0, 0.5), *CUBE[1:]], **options | {"n_evals": 8})
    assert (len(result.X), result.X.max(axis=0)[0] <= 0.5) == (8, True)
