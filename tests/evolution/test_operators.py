import numpy as np
import pytest
from pymoo.operators.crossover.sbx import cross_sbx
from pymoo.operators.mutation.pm import mut_pm
from scipy.stats import ks_2samp

from skdominance._evolution import operators

N_SAMPLES = 5000
LOW = np.zeros(1)
HIGH = np.ones(1)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_tournament_win_probability_is_linear_in_rank(rng):
    win_counts = np.bincount(
        operators.select_by_tournament(10, 20_000, rng), minlength=10
    )
    np.testing.assert_allclose(
        win_counts / 20_000, (19 - 2 * np.arange(10)) / 100, atol=0.01
    )


def test_sbx_has_the_distribution_of_pymoo(rng):
    parents = np.array([np.full((N_SAMPLES, 1), 0.02), np.full((N_SAMPLES, 1), 0.4)])
    actual = operators.cross_simulated_binary(*parents, rng, eta=3.0)
    eta = np.full((N_SAMPLES, 1), 3.0)
    half = np.full((N_SAMPLES, 1), 0.5)
    expected = cross_sbx(parents, LOW, HIGH, eta, half, half, random_state=rng)
    assert ks_2samp(actual[0].ravel(), expected[0].ravel()).statistic < 0.04


def test_mutation_has_the_distribution_of_pymoo(rng):
    genes = np.full((N_SAMPLES, 1), 0.1)
    actual = operators.mutate_polynomial(genes, rng, probability=0.7, eta=3.0)
    eta = np.full(N_SAMPLES, 3.0)
    probability = np.full(N_SAMPLES, 0.7)
    expected = mut_pm(genes, LOW, HIGH, eta, probability, False, random_state=rng)
    assert ks_2samp(actual.ravel(), expected.ravel()).statistic < 0.04


def test_discrete_genes_are_inherited_or_reset_never_blended(rng):
    population = np.array([[0.25, 0.25], [0.75, 0.75]])
    children = operators.make_offspring(
        population,
        N_SAMPLES + 1,
        rng,
        discrete=np.array([True, False]),
        mutation_probability=0.1,
    )
    inherited = np.isin(children, [0.25, 0.75]).mean(axis=0)
    assert len(children) == N_SAMPLES + 1
    assert inherited[0] == pytest.approx(0.9, abs=0.02)
    assert inherited[1] < 0.8
