import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optuna import distributions as od
from optuna.trial import create_trial
from scipy import stats
from scipy.optimize import Bounds
from sklearn.model_selection import ParameterGrid
from sklearn.svm import SVC

from skdominance.optimize import SAMOEA, Categorical, Integer, Ordinal, Real, Space


class ChoiceSampler:
    def __init__(self, values):
        self.values = values

    def rvs(self, random_state):
        return self.values[random_state.randint(len(self.values))]


SPECS = [
    (Real(-1, 2), math.inf),
    (Real(1e-8, 3, log=True), math.inf),
    (Real(2, 2), 1),
    ((0.0, 1.0), math.inf),
    (Real(0, 0.35, step=0.1), 4),
    (Integer(2**60, 2**60 + 4), 5),
    (Integer(0, 2**63 - 1), math.inf),
    (Integer(-3, 4), 8),
    (Integer(1, 300, log=True), 300),
    (Ordinal(["low", "high"]), 2),
    ([10, 1, 0.1, 10], 3),
    ([1, 1.0, True, None, "a", "long"], 6),
    ([{"a": 1}, SVC(), SVC(C=2), np.ones(2), (3, 4)], 5),
    (np.logspace(0, 3, 4), 4),
    (range(3, 9), 6),
    (stats.loguniform(1e-3, 10), math.inf),
    (stats.norm(3, 2), math.inf),
    (stats.expon(), math.inf),
    (stats.randint(2, 7), 5),
    (stats.binom(4, 0.5), 5),
    (stats.rv_discrete(values=([1, 10], [0.2, 0.8])), 2),
    (ChoiceSampler([3, 1, 2]), 3),
    (ChoiceSampler([(1,), (2, 2)]), 2),
    (od.FloatDistribution(0.1, 1, log=True), math.inf),
    (od.FloatDistribution(0, 1, step=0.1), 11),
    (od.IntDistribution(1, 9), 9),
    (od.IntDistribution(1, 9, step=2), 5),
    (od.CategoricalDistribution([None, "x"]), 2),
]


@pytest.mark.parametrize(("spec", "size"), SPECS)
def test_encode_and_decode_round_trip(spec, size):
    space = Space({"v": spec})
    genes = space.snap(np.linspace(0, 1, 23)[:, None])
    assert space.size == size
    assert "0x" not in repr(space)
    assert_allclose(
        [space.encode(space.decode(row)) for row in genes], genes, atol=1e-8
    )
    assert_allclose(space.snap(genes), genes, rtol=0)
    if size < math.inf:
        assert len(np.unique(space.snap(np.array(list(space.grid()))))) == size
    value, distribution = space.to_optuna_params(space.decode(genes[5]))["v"]
    create_trial(value=0, params={"v": value}, distributions={"v": distribution})
    with pytest.raises(ValueError, match="Variable 'v'"):
        space.encode({"v": "no such value"})


def test_choices_keep_identity_and_numbers_are_sorted():
    choices = [{"a": 1}, SVC(), None, np.ones(2)]
    space = Space({"c": choices, "n": [10, 1, 5]})
    points = [space.decode(genes) for genes in space.grid()]
    assert all(p["c"] is c for p, c in zip(points[::3], choices, strict=True))
    assert [p["n"] for p in points[:3]] == [1, 5, 10]
    assert space.decode(space.encode({"c": SVC(), "n": 5.0}))["c"] is choices[1]


def test_uniform_genes_follow_a_distribution():
    space = Space({"v": stats.poisson(3)})
    values = [space.decode([u])["v"] for u in np.linspace(0, 1, 1001)]
    assert_allclose(
        np.bincount(values)[:6] / 1001, stats.poisson(3).pmf(range(6)), atol=0.003
    )


def test_nested_conditions():
    space = Space(
        {"a": ["x", "y"], "b": Integer(1, 3), "c": [True, False], "d": [1, 2]},
        conditions={"c": ("b", [2, 3]), "b": ("a", ["y"])},
    )
    points = [space.decode(genes) for genes in space.grid()]
    assert len(points) == space.size == 2 * (1 + 1 + 2 * 2)
    assert {tuple(p) for p in points} == {("a", "d"), ("a", "b", "d"), tuple("abcd")}
    sampled = np.unique(space.snap(np.random.default_rng(0).random((500, 4))), axis=0)
    assert_allclose(sampled, np.unique([space.encode(p) for p in points], axis=0))
    assert len(np.unique(space.features(sampled), axis=0)) == space.size


def test_a_list_of_dicts_has_the_points_of_a_parameter_grid():
    grid = [{"C": [1, 2], "k": ["a"]}, {"C": [5, 6, 7], "k": ["a", "b"]}, {}]
    space = Space(grid)
    points = [space.decode(genes) for genes in space.grid()]
    assert sorted(map(str, points)) == sorted(map(str, ParameterGrid(grid)))
    assert [space.decode(space.encode(point)) for point in points] == points
    with pytest.raises(ValueError, match="none of the space's dicts"):
        space.encode({"C": 1})


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Real(1, 0), "low above high"),
        (lambda: Real(0, np.inf), "finite"),
        (lambda: Real(0, 1, log=True), "above 0"),
        (lambda: Real(0, 1, step=0), "step must be"),
        (lambda: Real(1, 2, True, 0.1), "without log"),
        (lambda: Integer(0.5, 2), "whole numbers"),
        (lambda: Categorical([]), "empty"),
        (lambda: Categorical("abc"), "must be a list"),
        (lambda: Space({"a": 3}), "'a'.*single value in a list"),
        (lambda: Space({"a": stats.uniform(0, -1)}), "invalid parameters"),
        (lambda: Space({"a": stats.randint(3, 1)}), "invalid parameters"),
        (lambda: Space([(0, 1)]), "dict of variables"),
        (lambda: Space({"a": [1], "b": [1]}, {"a": ("b", [1])}), "parent listed first"),
        (lambda: Space({"a": [1], "b": [1]}, {"b": "a"}), r"\(parent, values\)"),
        (
            lambda: Space({"a": Real(0, 1), "b": [1]}, {"b": ("a", [1])}),
            "discrete parent",
        ),
        (lambda: Space({"a": [1]}).encode({"b": 1}), "no variable 'b'"),
        (lambda: Space({"a": [1]}).encode({}), "no value for 'a'"),
        (lambda: Space({"a": [1]}).encode([1]), "is a dict"),
        (lambda: SAMOEA([]), "at least one entry"),
        (lambda: SAMOEA((0, 1)), "pair of numbers"),
        (lambda: SAMOEA([(0, 1, 2)]), "pair of numbers"),
        (lambda: SAMOEA([(0, None)]), "finite"),
        (lambda: SAMOEA([(0, 1), (np.nan, 1)]), "x1.*finite"),
        (lambda: SAMOEA({"a": (2.0, 1.0)}), "'a'.*low above high"),
    ],
)
def test_invalid_input_raises(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    "bounds", [[[0, 1], [2, 5]], np.array([[0, 1], [2, 5]]), Bounds([0, 2], [1, 5])]
)
def test_bounds_formats_are_equivalent(bounds):
    assert repr(SAMOEA(bounds).space) == repr(SAMOEA([(0.0, 1.0), Real(2, 5)]).space)
