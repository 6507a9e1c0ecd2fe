import ctypes
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skdominance._numerics import cholesky
from skdominance._numerics.cholesky import Cholesky, subtract_products

PRECISIONS = pytest.mark.parametrize(
    ("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)]
)


def make_positive_definite(n):
    factors = np.random.default_rng(n).normal(size=(n, n))
    return factors @ factors.T / n + np.eye(n)


@PRECISIONS
@pytest.mark.parametrize("n", [1, 80, 81, 323])
def test_inverse_matches_numpy(n, dtype, tolerance):
    matrix = make_positive_definite(n)
    actual = Cholesky(np.triu(matrix).astype(dtype)).compute_inverse()
    assert_allclose(actual, np.triu(np.linalg.inv(matrix)), atol=tolerance)


@PRECISIONS
@pytest.mark.parametrize("n", [1, 299, 300])
@pytest.mark.parametrize("n_vectors", [1, 3, 4])
def test_solve_matches_numpy(n, n_vectors, dtype, tolerance):
    matrix = make_positive_definite(n)
    vectors = np.random.default_rng(0).normal(size=(n, n_vectors))
    actual = Cholesky(np.triu(matrix).astype(dtype)).solve(vectors.T)
    assert_allclose(actual.T, np.linalg.solve(matrix, vectors), atol=tolerance)


@PRECISIONS
def test_subtract_products_updates_upper_triangle(dtype, tolerance):
    matrix = make_positive_definite(7)
    features = np.random.default_rng(0).random((3, 7))
    actual = matrix.astype(dtype)
    subtract_products(actual, features)
    expected = matrix - features.T @ features
    assert_allclose(np.triu(actual), np.triu(expected), atol=tolerance)


def test_singular_matrix_error_suggests_lower_c():
    with pytest.raises(np.linalg.LinAlgError, match="Lower C"):
        Cholesky(np.ones((3, 3)))


@pytest.mark.skipif(sys.byteorder != "little", reason="assumes 32-bit integers")
def test_integer_arguments_suit_an_ilp64_build(monkeypatch):
    def factorize_ilp64(triangle, n, matrix, stride, info):
        assert ctypes.sizeof(n._obj) == ctypes.sizeof(stride._obj) == 8
        ctypes.c_int64.from_address(info).value = 2**32  # zero if read as 32 bits

    monkeypatch.setattr(cholesky, "_load_routine", lambda *_: factorize_ilp64)
    with pytest.raises(np.linalg.LinAlgError):
        Cholesky(np.eye(3))
