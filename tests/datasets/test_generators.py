import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skdominance.datasets import get_problem, make_dominance_pairs, make_zdt_population
from skdominance.pareto import dominance_relation

RUN_OPTIONS = {"n_var": 4, "population_size": 20, "random_state": 0}


def test_several_generations_are_those_of_one_run():
    X, F, generations = make_zdt_population(
        generation=[7, 1, 3], return_generation=True, **RUN_OPTIONS
    )
    assert_array_equal(generations, [7] * 40 + [1] * 20 + [3] * 40)
    assert_allclose(F, get_problem("zdt1", 4)(X))
    for generation in (1, 3, 7):
        expected = make_zdt_population(generation=generation, **RUN_OPTIONS)[0]
        assert_array_equal(X[generations == generation], expected)
    other = make_zdt_population(generation=1, **RUN_OPTIONS | {"random_state": 1})[0]
    assert not np.isin(other, X).any()


@pytest.mark.parametrize("bounds", [(0, 1), [(0, 1)] * 4])
def test_a_function_with_bounds_works_like_a_name(bounds):
    def evaluate_zdt2(x):
        g = 1 + 3 * sum(x[1:])
        return x[0], g * (1 - (x[0] / g) ** 2)

    actual = make_dominance_pairs(
        evaluate_zdt2, bounds=bounds, generation=3, **RUN_OPTIONS
    )
    for problem in ("zdt2", get_problem("zdt2", 4)):
        expected = make_dominance_pairs(problem, generation=3, **RUN_OPTIONS)
        assert_allclose(actual[0], expected[0])
        assert_array_equal(actual[1], expected[1])


@pytest.mark.parametrize("comparisons", ["sort", "all"])
def test_pairs_index_the_population_and_survivors_keep_their_index(comparisons):
    options = RUN_OPTIONS | {"generation": [4, 5], "n_obj": 3}
    X, F = make_zdt_population("dtlz2", **options)
    P, y, index, generations = make_dominance_pairs(
        "dtlz2",
        comparisons=comparisons,
        return_index=True,
        return_generation=True,
        **options,
    )
    assert_array_equal(P, np.hstack([X[index[:, 0]], X[index[:, 1]]]))
    assert_array_equal(y, dominance_relation(F[index[:, 0]], F[index[:, 1]]))
    assert len(np.unique(index)) == len(np.unique(X, axis=0)) == 60
    assert len(np.intersect1d(index[generations == 4], index[generations == 5])) == 20
    assert (len(y) == 2 * 780) == (comparisons == "all")


def test_class_imbalance_matches_published_table_1():
    _, y, generations = make_dominance_pairs(
        n_var=5, generation=[2, 100], return_generation=True, random_state=3
    )
    first, neither, second = (np.mean(y[generations == 2] == c) for c in (1, 0, -1))
    assert first < 0.05 < 0.12 < second < 0.7 < neither
    assert np.mean(y[generations == 100] == 0) > 0.99


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"problem": sum}, "needs bounds"),
        ({"problem": sum, "bounds": [(0, 1)] * 2, "n_var": 3}, "n_var=3"),
        *[({"generation": g}, "generation must") for g in (0, 2.5, [], [2, 2])],
    ],
)
def test_invalid_arguments_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        make_zdt_population(**arguments)
