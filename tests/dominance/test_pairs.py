import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from optuna.study import StudyDirection

from skdominance.dominance import make_pairs


def compute_relation_naively(a, b, n_constraints=0):
    m = len(a) - n_constraints
    violations = [sum(max(g, 0) for g in row[m:]) for row in (a, b)]
    if any(violations):
        return np.sign(violations[1] - violations[0])
    a_wins = any(a[:m] < b[:m])
    b_wins = any(b[:m] < a[:m])
    return 0 if a_wins == b_wins else 1 if a_wins else -1


def sort_naively(F):
    unranked = list(range(len(F)))
    compared = []
    while len(F) - len(unranked) < len(F) / 2:
        front = []
        dominated = []
        for candidate in unranked:
            for member in list(front):
                compared.append([candidate, member])
                relation = compute_relation_naively(F[candidate], F[member])
                if relation == -1:
                    dominated.append(candidate)
                    break
                if relation == 1:
                    front.remove(member)
                    dominated.append(member)
            else:
                front.insert(0, candidate)
        unranked = dominated
    return compared


TABLES = arrays(
    int, st.tuples(st.integers(2, 12), st.just(3)), elements=st.integers(-2, 2)
)


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(TABLES, st.integers(0, 2))
def test_all_pairs_once_with_the_naive_labels(F, n_constraints):
    X = np.arange(len(F))[:, None]
    P, y, index = make_pairs(X, F, n_constraints=n_constraints)
    assert sorted(map(tuple, np.sort(index))) == list(combinations(range(len(F)), 2))
    assert_array_equal(P, index)
    assert_array_equal(
        y, [compute_relation_naively(F[a], F[b], n_constraints) for a, b in index]
    )
    assert np.ptp(np.bincount(index[:, 0], minlength=len(F))) <= 1


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(TABLES)
def test_sort_comparisons_match_a_naive_sort(F):
    index = make_pairs(np.arange(len(F))[:, None], F, comparisons="sort")[2]
    assert index.tolist() == sort_naively(F)


@pytest.mark.parametrize(
    ("directions", "signs"),
    [
        ("maximize", -1),
        (["minimize", "maximize"], [1, -1]),
        ([StudyDirection.MAXIMIZE, StudyDirection.MINIMIZE], [-1, 1]),
    ],
)
def test_directions_and_frames(directions, signs):
    X, F = np.random.default_rng(0).random((2, 10, 2))
    frames = [pd.DataFrame(values, index=range(50, 0, -5)) for values in (X, F * signs)]
    result = make_pairs(*frames, directions=directions)
    for actual, expected in zip(result, make_pairs(X, F), strict=True):
        assert_array_equal(actual, expected)


def test_identical_solutions_have_the_same_index():
    index = make_pairs([[0.0], [1.0], [-0.0]], [1.0, 2.0, 1.0])[2]
    assert index.tolist() == [[0, 1], [1, 0], [0, 0]]


def test_sample_contains_all_pairs_of_a_rare_relation():
    x = np.arange(1500.0)
    F = np.column_stack([x, -x])
    F[[100, 700, 1200], 1] += 1.5  # each is dominated by its neighbour alone
    _, y, index = make_pairs(x[:, None], F, max_pairs=300)
    assert len(np.unique(np.sort(index), axis=0)) == 300
    assert sorted(index[y != 0].max(axis=1)) == [100, 700, 1200]


def test_sample_preserves_class_proportions_in_bounded_memory():
    X = np.random.default_rng(0).random((50_000, 2))
    tracemalloc.start()
    _, y, index = make_pairs(X, X, max_pairs=5000, random_state=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert np.bincount(y + 1) == pytest.approx([1250, 2500, 1250], rel=0.05)
    assert_array_equal(index, make_pairs(X, X, max_pairs=5000, random_state=1)[2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"F": [0, np.nan, 1]}, "NaN or infinity in 1 of the rows, first in row 1"),
        ({"F": [0, 1]}, "X has 3 rows but F has 2"),
        ({"directions": ["min"]}, "'minimize' or 'maximize'"),
        ({"directions": ["minimize"] * 2}, "each of the 1 objectives"),
        ({"n_constraints": 1}, "n_constraints"),
        ({"comparisons": "some"}, "'all' or 'sort'"),
        ({"max_pairs": 0}, "max_pairs"),
        ({"X": [[0]] * 5001, "F": [0] * 5001, "comparisons": "sort"}, "at most 5000"),
    ],
)
def test_invalid_input_raises(arguments, message):
    with pytest.raises(ValueError, match=message):
        make_pairs(**{"X": [[0], [1], [2]], "F": [0, 1, 2]} | arguments)
