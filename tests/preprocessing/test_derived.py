import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skdominance.preprocessing import CodeDropper, DerivedFeatures


def make_pair_effects(n_rows=2000, seed=0):
    """Return two code columns, and a target with one effect for each pair of codes."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(12, size=(n_rows, 2))
    effects = np.random.default_rng(1).normal(size=(12, 12))[codes[:, 0], codes[:, 1]]
    return codes.astype(float), effects + rng.normal(0, 0.3, n_rows), effects


def compute_best_correlation(features, target):
    return np.abs(np.corrcoef(features.T, target)[-1, :-1]).max()


@pytest.mark.parametrize("operation", [np.subtract, np.divide])
def test_informative_pair_is_found_among_noise_columns(operation):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 3, (1500, 20))
    expected = operation(X[:, 4], X[:, 11])
    y = np.abs(expected - np.median(expected)) < 0.2
    features = DerivedFeatures().fit(X, y).transform(X)
    assert_array_equal(features[:, :20], X)
    assert any(np.array_equal(column, expected) for column in features.T)


def test_pair_means_and_counts_match_a_naive_computation():
    X, y, effects = make_pair_effects()
    X_new, _, new_effects = make_pair_effects(500, seed=2)
    deriver = DerivedFeatures(n_codes=2)
    assert compute_best_correlation(deriver.fit_transform(X, y), effects) > 0.98
    features = deriver.transform(X_new)
    assert compute_best_correlation(features, new_effects) > 0.98
    counts = [(row == X).all(axis=1).sum() for row in X_new]
    assert any(np.allclose(np.expm1(c), counts, rtol=1e-5) for c in features.T)
    assert_allclose(deriver.transform(X_new[:1]), features[:1])


def test_unseen_level_gets_zero_count_and_zero_effect():
    X, y, _ = make_pair_effects()
    features = DerivedFeatures(n_codes=2).fit(X, y).transform([[-1.0, -1.0]])
    assert features.size > 2
    assert not features.any()


def test_training_row_does_not_see_its_own_target():
    X, y, _ = make_pair_effects()
    changed = y.copy()
    changed[0] += 1
    before, after = (DerivedFeatures(2).fit_transform(X, t) for t in (y, changed))
    assert_allclose(before[0], after[0], atol=1e-12)
    assert not np.allclose(before, after)


def test_training_row_does_not_see_its_own_group():
    X, y, effects = make_pair_effects()
    features = DerivedFeatures(2).fit_transform(X, y, groups=X @ [12, 1])
    features = features[:, features.std(axis=0) > 0]
    assert compute_best_correlation(features, effects) < 0.4


def test_rows_of_weight_zero_do_not_change_the_features():
    X, y, _ = make_pair_effects()
    weights = np.arange(len(y)) % 2
    first, second = (
        DerivedFeatures(2).fit(X, target, weights).transform(X)
        for target in (y, np.where(weights, y, 50.0))
    )
    assert_allclose(first, second)


def test_code_dropper_keeps_the_leading_columns():
    X = np.arange(12.0).reshape(3, 4)
    dropper = CodeDropper(1).fit(X)
    assert_array_equal(dropper.transform(X), X[:, dropper.get_support()])
    assert_array_equal(dropper.transform(X), X[:, :3])
