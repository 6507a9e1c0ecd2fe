import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import rankdata

from skdominance.preprocessing import (
    EffectScaler,
    RotationScaler,
    SoftScaler,
    SplitScaler,
)
from skdominance.preprocessing._boosting import find_bins
from skdominance.preprocessing._nonlinear_scalers import _compute_quantile_bins


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([2, 30, 400, 4500]))
def test_bins_match_searchsorted_and_bin_fractions(seed, n_rows):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=n_rows)
    X = np.c_[values, values.round(), values * (values > 1.5), np.ones(n_rows)]
    edges, bin_fractions = _compute_quantile_bins(X)
    bins = find_bins(X, edges)
    for j in range(4):
        assert_array_equal(bins[:, j], np.searchsorted(edges[j], X[:, j]))
        counts = np.bincount(bins[:, j], minlength=bin_fractions.shape[1])
        assert_allclose(counts / n_rows, bin_fractions[j], atol=1e-12)


def test_frequent_value_does_not_exhaust_bins():
    column = np.r_[np.zeros(2700), np.arange(1.0, 301)][:, None]
    assert np.count_nonzero(_compute_quantile_bins(column)[1]) > 55


def test_soft_scaler_matches_formula():
    column = np.random.default_rng(0).lognormal(size=50).round(1)
    z = (column - column.mean()) / column.std()
    clipped = z / np.hypot(1, z / 4)
    ranks = ((rankdata(column) - 0.5) / 50 - 0.5) * 12**0.5
    actual = SoftScaler(rank_share=0.25).fit_transform(column[:, None])
    assert_allclose(actual[:, 0], 0.75 * clipped + 0.25 * ranks)


@pytest.mark.parametrize("n_classes", [2, 3, 40])
def test_split_scaler_is_monotonic_and_shrinks_noise_columns(n_classes):
    X = np.random.default_rng(0).random((1200, 4))
    scaled = SplitScaler().fit_transform(X, (X[:, 0] * n_classes).astype(int))
    assert (np.diff(scaled[X[:, 0].argsort(), 0]) > 0).all()
    assert scaled[:, 1:].std(axis=0).max() < scaled[:, 0].std() / 2


@pytest.mark.parametrize("has_classes", [False, True])
def test_effects_recover_an_additive_model(has_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    effects = np.c_[2 * np.cos(2 * X[:, 0]), 2.0 * (X[:, 1] > 0.5)]
    y = effects.sum(axis=1) - 1
    y = rng.random(3000) < expit(y) if has_classes else y + rng.normal(size=3000)
    scaled = EffectScaler().fit_transform(X, y)
    for j in range(2):
        assert abs(np.corrcoef(scaled[:, j], effects[:, j])[0, 1]) > 0.93
    assert scaled[:, 2].std() < 0.2 * scaled[:, 1].std()


def test_rotation_recovers_linear_combination():
    X = np.random.default_rng(0).normal(size=(500, 8))
    direction = np.array([1, -1, 1, 1, 0, 0, 0, 0]) / 2
    scaler = RotationScaler().fit(X, np.abs(X @ direction) > 0.7)
    assert abs(scaler.rotation_[:, 0] @ direction) > 0.95
    assert np.linalg.norm(scaler.rotation_[:, 1]) < 0.5


@pytest.mark.parametrize(
    "scaler", [SplitScaler(), EffectScaler(), SoftScaler(rank_share=1)]
)
def test_output_is_invariant_to_float32_and_affine_scaling(scaler):
    X = np.random.default_rng(0).integers(1, 9, size=(200, 3)) / 10
    y = X[:, 0] + X[:, 1] > 0.85
    expected = scaler.fit(X, y).transform(X)
    assert_allclose(scaler.transform(X.astype(np.float32)), expected, atol=1e-5)
    assert_allclose(scaler.fit_transform(1e6 * X + 1e9, y), expected, atol=1e-5)
