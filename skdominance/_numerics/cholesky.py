"""In-place Cholesky factorisation that releases the GIL.

`scipy.linalg` holds the GIL during these calls, which would serialise a threaded
search, so the same routines are called through `scipy.linalg.cython_lapack`. Matrices
are C-ordered and upper triangular, which LAPACK reads as lower triangular ("L").
"""

import ctypes
import sys
from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np

# LAPACK's integers have 32 bits, or 64 in an ILP64 build of SciPy. In little-endian
# order, the first four bytes of a small int64 are that int32, so one type suits both.
_INTEGER_TYPE = ctypes.c_int64 if sys.byteorder == "little" else ctypes.c_int32
_ROUTINE_PREFIXES = {"f": "s", "d": "d"}  # by dtype.char
# trsm copies the factor, which dominates its time for few vectors and a large factor.
# trsv is used instead within both of these limits.
_MAX_TRSV_VECTORS = 3
_MIN_TRSV_ROWS = 300
_MAX_TRTRI_ROWS = 80  # above this, OpenBLAS's trtri is slower than block recursion


@cache
def _load_routine(library: str, name: str, n_arguments: int) -> Callable[..., None]:
    from numba.extending import get_cython_function_address  # slow to import

    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


@lru_cache(maxsize=1024, typed=True)
def _make_pointer(value: bytes | float, prefix: str) -> object:
    """Return a pointer to a scalar: Fortran takes every argument by reference."""
    if isinstance(value, bytes):
        return value
    real = ctypes.c_float if prefix == "s" else ctypes.c_double
    return ctypes.byref(_INTEGER_TYPE(value) if isinstance(value, int) else real(value))


def _call_routine(
    library: str, name: str, dtype: np.dtype, *arguments: np.ndarray | bytes | float
) -> None:
    """Call the routine `name` of "blas" or "lapack" in the precision of `dtype`."""
    prefix = _ROUTINE_PREFIXES[dtype.char]
    pointers = [
        argument.ctypes.data
        if isinstance(argument, np.ndarray)
        else _make_pointer(argument, prefix)
        for argument in arguments
    ]
    _load_routine(library, prefix + name, len(arguments))(*pointers)


def _get_leading_dimension(matrix: np.ndarray) -> int:
    return max(matrix.strides[0] // matrix.itemsize, matrix.shape[1])


def _apply_lapack(name: str, matrix: np.ndarray, *flags: bytes) -> None:
    """Overwrite a triangular `matrix` with the result of the LAPACK routine `name`."""
    info = np.zeros(1, _INTEGER_TYPE)
    operands = len(matrix), matrix, _get_leading_dimension(matrix), info
    _call_routine("lapack", name, matrix.dtype, b"L", *flags, *operands)
    if info[0]:
        raise np.linalg.LinAlgError(
            "The kernel matrix is singular to working precision. Lower C."
        )


def _invert_triangular(matrix: np.ndarray) -> None:
    """Invert ``[[A, B], [0, C]]`` in place: B becomes ``-inv(A) @ B @ inv(C)``."""
    if len(matrix) <= _MAX_TRTRI_ROWS:
        _apply_lapack("trtri", matrix, b"N")
        return
    half = len(matrix) // 2
    stride = _get_leading_dimension(matrix)
    A = matrix[:half, :half]
    B = matrix[:half, half:]
    C = matrix[half:, half:]
    for side, sign, block in (b"R", 1.0, A), (b"L", -1.0, C):
        _invert_triangular(block)
        operands = len(C), half, sign, block, stride, B, stride
        _call_routine("blas", "trmm", B.dtype, side, b"L", b"N", b"N", *operands)


def subtract_products(matrix: np.ndarray, features: np.ndarray) -> None:
    """Subtract ``features.T @ features`` from the upper triangle of `matrix`."""
    features = np.ascontiguousarray(features, dtype=matrix.dtype)
    n = len(matrix)
    operands = n, len(features), -1.0, features, n, 1.0, matrix, n
    _call_routine("blas", "syrk", matrix.dtype, b"L", b"N", *operands)


class Cholesky:
    """The factor L of ``matrix + diag(ridge) = L @ L.T``. It overwrites `matrix`."""

    def __init__(
        self, matrix: np.ndarray, ridge: np.ndarray | float | None = None
    ) -> None:
        self._factor = np.ascontiguousarray(matrix)
        if ridge is not None:
            self._factor.reshape(-1)[:: len(matrix) + 1] += ridge
        _apply_lapack("potrf", self._factor)

    def whiten(self, vectors: np.ndarray, *, transposed: bool = False) -> np.ndarray:
        """Return ``inv(L) @ v``, or ``inv(L.T) @ v``, for each row v of `vectors`."""
        L = self._factor
        n = len(L)
        result = np.array(vectors, dtype=L.dtype, order="C")
        flags = b"L", b"T" if transposed else b"N", b"N"
        if len(result) <= _MAX_TRSV_VECTORS and n >= _MIN_TRSV_ROWS:
            for vector in result:
                _call_routine("blas", "trsv", L.dtype, *flags, n, L, n, vector, 1)
        else:
            operands = n, len(result), 1.0, L, n, result, n
            _call_routine("blas", "trsm", L.dtype, b"L", *flags, *operands)
        return result

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        """Return ``inv(L @ L.T) @ v`` for each row v of `vectors`."""
        return self.whiten(self.whiten(vectors), transposed=True)

    def compute_inverse(self) -> np.ndarray:
        """Return the upper triangle of ``inv(L @ L.T)``, overwriting the factor."""
        _invert_triangular(self._factor)
        _apply_lapack("lauum", self._factor)
        return self._factor
