"""`SAMOEA`: ask and tell, by point and by trial id."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import LinearConstraint
from scipy.spatial.distance import pdist

from skdominance.datasets import get_problem
from skdominance.optimize import (
    SAMOEA,
    Categorical,
    Evolution,
    Integer,
    Real,
    Space,
    SVREnsemble,
)

CUBE = [(0.0, 1.0)] * 3
ZDT1 = get_problem("zdt1", 3)


def run_batches(optimizer, sizes):
    for n in sizes:
        X = optimizer.ask(n)
        optimizer.tell(X, ZDT1(X))
    return optimizer


def test_initial_points_precede_one_latin_hypercube():
    optimizer = SAMOEA(CUBE, n_initial=10, initial_points=[[0.5, 0, 1]], random_state=0)
    X = run_batches(optimizer, [4, 4, 3]).result().X
    assert_array_equal(X[0], [0.5, 0, 1])
    assert (np.arange(10) == np.sort((X[1:] * 10).astype(int), axis=0).T).all()


def test_prior_evaluations_replace_initial_design():
    optimizer = SAMOEA(CUBE, random_state=0)
    X = np.random.default_rng(0).random((20, 3))
    optimizer.tell(X, ZDT1(X))
    assert optimizer.ask(3)[:, 1:].mean() < 0.25


@pytest.mark.parametrize("build", [SAMOEA, SAMOEA.from_paper])
def test_finite_space_is_exhausted_exactly(build):
    space = Space({"a": ["x", "y"], "n": Integer(1, 40, log=True)}, {"n": ("a", ["y"])})
    optimizer = build(space, n_initial=5, random_state=0)
    seen = []
    optimizer.tell({"a": "y", "n": 1}, None)
    while points := optimizer.ask(7):
        seen += [point.get("n", 0) for point in points]
        optimizer.tell(points, [[p.get("n", 0), p.get("n", 0) % 3] for p in points])
    assert sorted(seen) == [0, *range(2, 41)]


def test_last_points_of_large_finite_space_are_found():
    optimizer = SAMOEA([Integer(1, 3000, log=True)], random_state=0)
    optimizer.tell(np.arange(1, 2999)[:, None], [None] * 2998)
    assert sorted(optimizer.ask(5).ravel()) == [2999, 3000]


@pytest.mark.parametrize("n_objectives", [1, 2])
def test_proposals_keep_distance_from_pending_points(n_objectives):
    optimizer = SAMOEA(CUBE, random_state=0)
    X = optimizer.ask(12)
    optimizer.tell(X, ZDT1(X)[:, -n_objectives:])
    asked = np.vstack([optimizer.ask() for _ in range(6)] + [optimizer.ask(20)])
    assert_array_equal(optimizer.pending, asked)
    assert pdist(asked[:6]).min() > 0.01
    assert pdist(asked).min() > 0


def test_tell_takes_rounded_points_in_any_order():
    optimizer = SAMOEA([(0.004, 0.996)] * 3, random_state=0)
    X = optimizer.ask(6)
    told = np.vstack([X[[4, 0, 2]].round(1), [[0.0, 1.0, 0.0]]])
    optimizer.tell(told[:3], ZDT1(told[:3]))
    assert_array_equal(optimizer.pending, X[[1, 3, 5]])
    optimizer.tell(told[3], ZDT1(told[3]))
    assert_array_equal(optimizer.result().X, told)


def test_results_keep_signs_and_list_only_feasible_successes():
    optimizer = SAMOEA(
        {"x": (0, 9), "c": ["a", "b"]}, directions=["minimize", "maximize"]
    )
    optimizer.tell([], [])
    optimizer.tell({"x": 0, "c": "a"}, None)
    frame = pd.DataFrame(
        {"x": [1, 2, 3, 4, 5], "c": list("ababa")}, index=[9, 8, 7, 6, 5]
    )
    F = [[1, 1], [1, 2], [0, 9], [0, np.inf], [2, 3]]
    optimizer.tell(frame, pd.DataFrame(F), [0, -1, 1, 0, 0])
    result = optimizer.result()
    assert result.X[2] == {"x": 2.0, "c": "b"}
    assert_array_equal(result.F[[0, 2, 4]], [[np.nan] * 2, [1, 2], [np.nan] * 2])
    assert (result.pareto_indices.tolist(), list(result.errors)) == ([2, 5], [0, 4])
    assert "6 evaluations, 2 failed" in repr(result)


def test_categorical_list_space_gives_object_rows():
    optimizer = SAMOEA([Integer(1, 3), Categorical(["a", (1, 2)])], random_state=0)
    X = optimizer.ask(6)
    optimizer.tell(X, range(6))
    assert {tuple(row) for row in X} == {
        (n, c) for n in (1, 2, 3) for c in ("a", (1, 2))
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0.5, 0.5]], [[1, 2]]), r"shape \(n_points, 3\)"),
        (([[0.5] * 3] * 2, [[1, 2]]), "one row for each of the 2"),
        (([[0.5] * 3] * 2, [[1, 2], [1, 2, 3]]), "Expected 2 objectives"),
        (([[0.5] * 3], [[1, 2]], [[0]]), "0 constraints"),
        (([[0.5] * 3, [None, 0, 0]], [[1, 2]] * 2), "Row 1.*x0.*not a finite"),
        (([0.5] * 3, "text"), "flat list of numbers"),
        (([0.5] * 3, []), "at least one objective"),
    ],
)
def test_invalid_tell_records_nothing(arguments, message):
    optimizer = run_batches(SAMOEA(CUBE), [2])
    with pytest.raises(ValueError, match=message):
        optimizer.tell(*arguments)
    assert len(optimizer.result().F) == 2


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: SAMOEA(CUBE, directions=["min"]), "'minimize' or 'maximize'"),
        (lambda: SAMOEA(CUBE, surrogate="svr"), "surrogate must be"),
        (lambda: SAMOEA(CUBE).ask(-1), "n == -1"),
        (lambda: SAMOEA({"a": [1]}).tell(1, 1), "is a dict"),
        (lambda: SAMOEA({"trial_id": [1]}), "the column of trial ids"),
        (lambda: SAMOEA([(0, 1)] * 1001), "at most 1000"),
        (lambda: Evolution(mutation_probability=2), "mutation_probability"),
        (lambda: SVREnsemble(0), "n_members"),
    ],
)
def test_invalid_options_raise(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize("build", [SAMOEA, SAMOEA.from_paper])
def test_reopening_storage_per_call_equals_in_memory_run(build, tmp_path):
    def open_optimizer(seed=None):
        return build(CUBE, n_initial=6, storage=tmp_path / "run.log", random_state=seed)

    open_optimizer(0)
    in_memory = build(CUBE, n_initial=6, random_state=0)
    for _ in range(5):
        X = open_optimizer().ask(4)
        assert_array_equal(X, in_memory.ask(4))
        for optimizer in (open_optimizer(), in_memory):
            optimizer.tell(X[:0:-1].round(3), ZDT1(X[:0:-1]))
    assert_array_equal(open_optimizer().result().X, in_memory.result().X)
    assert_array_equal(open_optimizer().pending, in_memory.pending)


def test_storage_rejects_other_problem_and_stale_writer(tmp_path):
    path = tmp_path / "run.log"
    first = run_batches(SAMOEA(CUBE, storage=path), [2])
    with pytest.raises(ValueError, match="differs in: variables"):
        SAMOEA([(0, 1)] * 4, storage=path)
    with pytest.raises(ValueError, match="differs in: directions"):
        SAMOEA(CUBE, directions=["minimize", "maximize"], storage=path)
    with pytest.raises(ValueError, match="Expected 3 objectives"):
        SAMOEA(CUBE, directions=["minimize"] * 3, storage=path)
    run_batches(SAMOEA(CUBE, storage=path), [2])
    with pytest.raises(ValueError, match="Another run has written"):
        first.ask(1)


def test_tell_by_id_in_any_order_equals_tell_by_point():
    by_id = SAMOEA(CUBE, random_state=0)
    for _ in range(3):
        trials = by_id.ask_trials(4)[::-1]
        F = ZDT1(by_id.export_points(trials))
        by_id.tell_trials({t.id: row for t, row in zip(trials, F, strict=True)})
    by_point = run_batches(SAMOEA(CUBE, random_state=0), [4, 4, 4])
    assert not by_id.pending_trials
    assert_array_equal(by_id.result().F, by_point.result().F)
    assert_array_equal(by_id.ask(2), by_point.ask(2))


def test_tell_trials_is_atomic_and_distinguishes_equal_points():
    optimizer = SAMOEA({"x": (0, 1)})
    first, second = optimizer.add_trials([{"x": 0.5}] * 2)
    with pytest.raises(ValueError, match="Expected 2 objectives"):
        optimizer.tell_trials({first.id: [1, 2], second.id: [1, 2, 3]})
    assert not optimizer.finished_trials
    optimizer.tell_trials({second.id: ([1, 2], [-1])})
    assert list(optimizer.pending_trials) == [first.id]
    assert [t.values for t in optimizer.finished_trials] == [(1, 2, -1)]


@pytest.mark.parametrize("build", [SAMOEA, SAMOEA.from_paper])
def test_fixed_values_are_exact_and_apply_to_one_ask(build):
    space = {"x": (0, 1), "heat": (20, 90), "c": list("abc")}
    optimizer = build(space, n_initial=6, random_state=0)
    for heat in (33.3, 61.7, 47.1):
        points = optimizer.ask(4, fixed={"c": "b", "heat": heat})
        assert [(p["c"], p["heat"]) for p in points] == [("b", heat)] * 4
        optimizer.tell(points, [p["x"] for p in points])
    assert {p["heat"] for p in optimizer.ask(5)} - {33.3, 61.7, 47.1}


@pytest.mark.parametrize("step", [None, 0.05])
def test_fixed_values_hold_under_linear_constraints(step):
    optimizer = SAMOEA(
        [Real(0, 1, step=step)] * 3,
        constraints=LinearConstraint([1, 1, 1], 1, 1),
        n_initial=4,
        random_state=0,
    )
    for value in (0.3, 0.3, 0.55):
        X = optimizer.ask(4, fixed={"x1": value})
        assert X[:, 1].tolist() == [value] * 4
        assert_allclose(X.sum(axis=1), 1)
        optimizer.tell(X, X[:, 0])
    with pytest.raises(ValueError, match="No new point satisfies the constraints"):
        optimizer.ask(1, fixed={"x0": 0.8, "x1": 0.8})


@pytest.mark.parametrize(
    ("fixed", "message"),
    [
        ({"hot": 1}, "'hot', which is not among"),
        ({"heat": 95}, "must be a value of Real"),
        ({"heat": 22}, "step=5.0.*got 22"),
        ({"c": "z"}, "must be a value of Categorical"),
    ],
)
def test_invalid_fixed_values_raise(fixed, message):
    with pytest.raises(ValueError, match=message):
        SAMOEA({"heat": Real(20, 90, step=5), "c": ["a", "b"]}).ask(1, fixed=fixed)


@pytest.mark.parametrize(
    "key", ["raised", "given", "label", "mistake", "n_asks", "n_designed", "removed"]
)
def test_checkpoint_keeps_its_keys(key, tmp_path):
    path = tmp_path / "run.log"
    run_batches(SAMOEA(CUBE, storage=path), [1])
    assert f'"{key}":' in path.read_text().replace("\\", "")


def test_pickled_optimizer_proposes_same_points():
    optimizer = run_batches(SAMOEA(CUBE, random_state=np.random.default_rng(0)), [8, 4])
    assert_allclose(pickle.loads(pickle.dumps(optimizer)).ask(3), optimizer.ask(3))


def test_stored_batches_can_be_replayed():
    original = SAMOEA(CUBE, random_state=0)
    replay = SAMOEA(CUBE, random_state=0)
    for _ in range(4):
        X = original.ask(4)
        original.tell(X, ZDT1(X))
        replay.ask(4)
        replay.drop_pending()
        replay.tell(X, ZDT1(X))
    assert_array_equal(replay.ask(4), original.ask(4))


def test_from_paper_evaluates_subset_of_each_generation_and_converges():
    def evaluate_two_spheres(X):
        return np.column_stack([((X - c) ** 2).sum(axis=1) for c in (0.3, 0.4)])

    optimizer = SAMOEA.from_paper([(0, 1)] * 8, random_state=0)
    sizes = []
    for _ in range(40):
        X = optimizer.ask()
        optimizer.tell(X, np.where(X[:, :1] > 0.95, np.nan, evaluate_two_spheres(X)))
        sizes.append(len(X))
    F = optimizer.result().F
    random = evaluate_two_spheres(np.random.default_rng(0).random((len(F), 8)))
    assert sizes[0] == 20
    assert 1 <= np.mean(sizes[1:]) < 10
    assert np.nanmin(F.sum(axis=1)) < random.sum(axis=1).min() / 2
