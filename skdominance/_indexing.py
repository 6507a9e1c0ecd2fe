"""Row selection on any container that scikit-learn accepts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing, get_tags

#: An array, sparse matrix, frame or list: these have no common base class.
MatrixLike = Any


def count_rows(data: MatrixLike) -> int:
    """Count the rows of an array, sparse matrix, frame or list."""
    return int(data.shape[0]) if hasattr(data, "shape") else len(data)


def take_rows(data: MatrixLike, rows: np.ndarray | slice) -> MatrixLike:
    """Select rows by integer index; return None if `data` is None."""
    if type(data) is np.ndarray:  # fast path: skips the checks for frame libraries
        return data[rows]
    return None if data is None else _safe_indexing(data, rows)


def take_input(
    estimator: BaseEstimator, X: MatrixLike, rows: np.ndarray, train: np.ndarray
) -> MatrixLike:
    """Select `rows` of `X`, and the columns `train` if `X` is a pairwise matrix."""
    subset = take_rows(X, rows)
    if get_tags(estimator).input_tags.pairwise:
        return _safe_indexing(subset, train, axis=1)
    return subset


def take_params(
    params: Mapping[str, MatrixLike], rows: np.ndarray, n_rows: int
) -> dict[str, MatrixLike]:
    """Select rows of those parameters that have one entry for each row."""
    return {
        name: take_rows(value, rows) if _has_rows(value, n_rows) else value
        for name, value in params.items()
    }


def _has_rows(value: object, n_rows: int) -> bool:
    if isinstance(value, list | tuple):
        return len(value) == n_rows
    return tuple(getattr(value, "shape", ()))[:1] == (n_rows,)
