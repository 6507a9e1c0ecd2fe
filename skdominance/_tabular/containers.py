"""Split a data frame, array, sparse matrix or list of rows into unparsed columns."""

import datetime as dt
import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from skdominance._tabular.missing import decode_dictionary

MAX_ELEMENTS = 250_000_000  # 2 GB as float64


@dataclass(frozen=True)
class RawColumn:
    """One unparsed column. Values of dtype datetime64 are in UTC."""

    name: str
    values: np.ndarray
    is_categorical: bool = False
    time_zone: dt.tzinfo | None = None
    #: The levels of an ordered categorical dtype, ascending.
    order: list[object] | None = None


class Container:
    """Column access to any 2-D input that scikit-learn or narwhals accepts."""

    shape: tuple[int, ...]
    _array: np.ndarray | sparse.csr_array

    def __init__(self, X: Any) -> None:
        #: A data frame's column labels.
        self.labels: list[Hashable] | None = None
        check_size(X := convert_table(X))
        self._native = X
        # narwhals takes microseconds per column, which would dominate for a wide row.
        self._is_pandas = nw.dependencies.is_pandas_dataframe(X) and X.columns.is_unique
        # check_array raises the error for an empty frame.
        if nw.dependencies.is_into_dataframe(X) and min(np.shape(X)) > 0:
            self.shape = np.shape(X)
            if self._is_pandas:
                self.labels = X.columns.tolist()
                is_numeric = [dtype.kind in "biuf" for dtype in X.dtypes.tolist()]
            else:
                self.labels = list(self._frame.columns)
                dtypes = self._frame.schema.dtypes()
                is_numeric = [d.is_numeric() or d == nw.Boolean for d in dtypes]
            #: Whether each column has a numeric or boolean dtype.
            self.is_numeric = np.array(is_numeric)
        else:
            self._array = _convert_to_array(X)
            self.shape = self._array.shape
            self.is_numeric = np.full(self.shape[1], self._array.dtype.kind in "biuf")

    @cached_property
    def _frame(self) -> nw.DataFrame:
        return nw.from_native(self._native, eager_only=True)

    def get_numeric_matrix(self) -> np.ndarray | sparse.csr_array:
        """Return the columns in `is_numeric` as float64; canonical CSR if sparse."""
        if not self.is_numeric.any():
            return np.empty((self.shape[0], 0))
        if self.labels is None:
            matrix = self._array.astype(np.float64, copy=False)
            if not isinstance(matrix, np.ndarray) and not matrix.has_canonical_format:
                matrix = matrix.copy()
                matrix.sum_duplicates()
            return matrix
        columns = np.flatnonzero(self.is_numeric)
        if self._is_pandas:
            frame = (
                self._native if self.is_numeric.all() else self._native.iloc[:, columns]
            )
            return frame.to_numpy(np.float64)
        return self._frame[:, columns].to_numpy().astype(np.float64, copy=False)

    def get_column(self, index: int) -> RawColumn:
        """Return the column at position `index`, dense."""
        if self.labels is None:
            values = self._array[:, [index]]
            values = values if isinstance(values, np.ndarray) else values.toarray()
            return RawColumn(f"x{index}", values.ravel())
        series = self._frame.get_column(self.labels[index])  # type: ignore[arg-type]
        name = str(series.name)
        dtype = series.dtype
        if dtype.is_nested():
            return RawColumn(name, np.fromiter(series.to_list(), dtype=object))
        if isinstance(dtype, nw.Categorical | nw.Enum):
            native = series.to_native()
            order = None
            is_arrow_ordered = getattr(getattr(native, "type", None), "ordered", False)
            if isinstance(dtype, nw.Enum) or is_arrow_ordered:
                order = series.cat.get_categories().to_list()
            values = np.asarray(decode_dictionary(native))
            return RawColumn(name, values, is_categorical=True, order=order)
        time_zone = None
        if getattr(dtype, "time_zone", None):
            times = series.drop_nulls().head(1).to_list()
            time_zone = times[0].tzinfo if times else None
        return RawColumn(name, series.to_numpy(), time_zone=time_zone)


def convert_table(X: Any) -> Any:
    """Convert an Arrow record batch to a table, and reject a lazy frame."""
    if type(X).__name__ == "RecordBatch":
        return nw.dependencies.get_pyarrow().Table.from_batches([X])
    if hasattr(type(X), "collect"):
        raise ValueError(f"X is a {type(X).__name__}, which is lazy. Pass X.collect().")
    return X


def check_size(X: object, *, as_dense: bool = False) -> None:
    """Raise ValueError if `X` has more than `MAX_ELEMENTS` elements, without a copy.

    Only the stored elements of a sparse matrix count, unless `as_dense` is true.
    """
    shape = getattr(X, "shape", ())
    if isinstance(X, list | tuple) and X:
        shape = len(X), len(X[0]) if isinstance(X[0], list | tuple | np.ndarray) else 1
    n_stored = None if as_dense else getattr(X, "nnz", None)
    n_elements = math.prod(shape) if n_stored is None else max(n_stored, *shape)
    if n_elements > MAX_ELEMENTS:
        raise ValueError(
            f"X has shape {shape}, which is above the limit of {MAX_ELEMENTS:,} "
            "elements. Use fewer rows or columns."
        )


def _convert_to_array(X: object) -> np.ndarray | sparse.csr_array:
    if isinstance(X, list | tuple) and X:
        if isinstance(X[0], Mapping):
            raise ValueError(
                "X is a list of records (dicts). Convert it with pandas.DataFrame(X)."
            )
        if isinstance(X[0], list | tuple):
            if len(set(map(len, X))) > 1:
                raise ValueError(
                    "The rows of X differ in length. Use None for each missing value."
                )
            # Without dtype=object, numpy converts a mixed row's numbers to strings.
            X = np.array(X, dtype=object)
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(np.ma.getmaskarray(X), None, X.data)  # type: ignore[call-overload]
    return check_array(X, dtype=None, accept_sparse="csr", ensure_all_finite=False)
