from itertools import permutations

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.preprocessing import MinMaxScaler, Normalizer, OneHotEncoder, scale

from skdominance.preprocessing import (
    DenseColumnScaler,
    LevelScaler,
    RowNormalizer,
    ShiftScaler,
    TotalVarianceScaler,
)

X = np.random.default_rng(0).normal(5, [1, 2, 3], size=(40, 3))


def test_row_normalizer_matches_scikit_learn():
    uncentered = RowNormalizer(center=False).fit_transform(X)
    assert_allclose(uncentered, Normalizer().fit_transform(X))
    assert_allclose(RowNormalizer().fit_transform(X), scale(X, axis=1) / np.sqrt(3))
    assert_array_equal(RowNormalizer().fit_transform([[0.1] * 3]), [[0] * 3])


def test_shift_scaler_treats_the_matrix_as_one_column():
    expected = MinMaxScaler().fit_transform(X.reshape(-1, 1)).reshape(X.shape)
    assert_allclose(ShiftScaler().fit_transform(X), expected, atol=1e-12)
    log_scaler = ShiftScaler(log=True).fit(X)
    assert_allclose(log_scaler.transform(X), np.log1p(expected), atol=1e-12)
    assert_array_equal(log_scaler.transform(X - 1e6), np.zeros(X.shape))


def test_total_variance_scaler_keeps_relative_scales():
    scaled = TotalVarianceScaler().fit_transform(X)
    assert_allclose(scaled.mean(axis=0), 0, atol=1e-12)
    assert_allclose(scaled.var(axis=0), X.var(axis=0) / X.var(axis=0).sum())
    assert not TotalVarianceScaler().fit_transform(np.full((7, 2), 0.1)).any()


def test_level_scaler_one_hot_encodes_codes_and_scales_continuous_columns():
    codes = np.arange(40)[:, None] % 3 * 10.0
    flag = np.arange(40)[:, None] % 2
    scaler = LevelScaler().fit(table := np.hstack([codes, 3 + flag, X, codes * 0]))
    one_hot = OneHotEncoder(sparse_output=False).fit_transform(codes)
    expected = np.hstack([one_hot, flag, scale(X) / 2, codes * 0])
    assert_allclose(scaler.transform(table), expected)
    assert not scaler.transform(table + 0.5)[:, :4].any()
    assert list(scaler.get_feature_names_out()[2:5]) == ["x0=20", "x1", "x2"]


def test_level_scaler_matches_levels_across_float_precisions():
    exact = np.array([[0.1], [0.2], [0.3], [0.4]])
    for fitted, given in permutations([exact, exact.astype(np.float32)]):
        assert_array_equal(LevelScaler().fit(fitted).transform(given), np.eye(4))
    assert_array_equal(LevelScaler().fit_transform(1e9 + exact), np.eye(4))


def test_dense_columns_of_a_sparse_matrix_are_centred_and_scaled():
    X = np.array([[2000, 0, 5], [2010, 0, 5], [2030, 7, 5], [np.nan, 0, 5]])
    scaled = DenseColumnScaler().fit_transform(sparse.csr_array(X))
    expected = [[-0.5, 0, 0], [0, 0, 0], [1, 7, 0], [np.nan, 0, 0]]
    assert_allclose(scaled.toarray(), expected)
