import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from pymoo.operators.survival.rank_and_crowding.metrics import calc_crowding_distance

from skdominance import pareto

VALUES = st.sampled_from([-np.inf, -1.0, 0.0, 0.0, 1.0, 2.0, np.inf, np.nan])


def is_dominating(f_a, g_a, f_b, g_b):
    if np.isnan([*f_a, *g_a]).any() or np.isnan([*f_b, *g_b]).any():
        return not np.isnan([*f_a, *g_a]).any()
    v_a = sum(max(g, 0) for g in g_a)
    v_b = sum(max(g, 0) for g in g_b)
    return v_a < v_b if v_a or v_b else all(f_a <= f_b) and any(f_a < f_b)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.data(), st.integers(0, 9), st.integers(1, 4), st.integers(0, 2))
def test_functions_match_naive_dominance(data, n, n_obj, n_constraints):
    F = data.draw(arrays(float, (n, n_obj), elements=VALUES))
    G = data.draw(arrays(float, (n, n_constraints), elements=VALUES))
    dominates = [
        [is_dominating(F[i], G[i], F[j], G[j]) for j in range(n)] for i in range(n)
    ]
    dominates = np.reshape(dominates, (n, n)).astype(int)
    rank = np.zeros(n, int)
    is_unranked = np.ones(n, bool)
    while is_unranked.any():
        is_unranked &= dominates[is_unranked].any(axis=0)
        rank += is_unranked

    relation = pareto.dominance_relation(F[:, None], F, G[:, None], G)
    assert_array_equal(relation, dominates - dominates.T)
    assert_array_equal(pareto.pareto_rank(F, G), rank)
    is_feasible = ~np.isnan(F).any(axis=1) & (G <= 0).all(axis=1)
    assert_array_equal(pareto.is_nondominated(F, G), is_feasible & (rank == 0))
    assert_array_equal(rank[pareto.select_survivors(F, 4, G)], np.sort(rank)[:4])


def test_crowding_matches_pymoo_in_every_front():
    F = np.random.default_rng(0).random((80, 3))
    rank = pareto.pareto_rank(F)
    distance = pareto.crowding_distance(F, rank)
    for front in np.unique(rank):
        expected = 3 * calc_crowding_distance(F[rank == front])
        if (rank == front).sum() > 2:
            assert_allclose(distance[rank == front], expected)


def test_a_constant_objective_adds_no_crowding():
    distance = pareto.crowding_distance([[1, 5], [0, 5], [4, 5]])
    assert_array_equal(distance, [1, np.inf, np.inf])


def test_invalid_shapes_raise():
    with pytest.raises(ValueError, match="one row per solution"):
        pareto.pareto_rank(np.zeros((2, 2, 2)))
    with pytest.raises(ValueError, match="2 rows but G has 3"):
        pareto.is_nondominated([1, 2], [0, 0, 0])
    with pytest.raises(ValueError, match="same objectives"):
        pareto.dominance_relation([[1, 2]], [[1]])
