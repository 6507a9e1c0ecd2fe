"""A parsed table, and hashing of its rows."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from skdominance._tabular.schema import Schema
from skdominance._tabular.tokenization import TokenCounts

_BATCH_ELEMENTS = 2**16  # elements hashed at a time, to fit the CPU cache


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """One float64 per input element, with the schema and levels that decode it."""

    columns: Schema
    #: Numbers (NaN if missing), dates in milliseconds, and indices into `levels`.
    values: np.ndarray | sparse.csr_array
    #: The distinct values of each categorical or text column, by column index.
    levels: dict[int, list[str]] = field(default_factory=dict)
    #: For each text column, token counts of shape (n_levels, n_buckets).
    token_counts: dict[int, TokenCounts] = field(default_factory=dict)
    #: An id per row, equal for duplicates of one record. None without duplicates.
    record_ids: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def take_rows(self, rows: np.ndarray | slice) -> Self:
        """Select rows, keeping the schema and the levels."""
        record_ids = None if self.record_ids is None else self.record_ids[rows]
        return replace(self, values=self.values[rows], record_ids=record_ids)

    def get_codes(self, index: int) -> np.ndarray:
        """Return each row's index into ``levels[index]``."""
        return self.values[:, index].astype(np.intp)

    def compute_row_ids(self) -> np.ndarray:
        """Return an id per row, equal for rows that are equal in all used columns."""
        return compute_row_ids(self.values, self.columns.used)

    def compute_digest(self) -> str:
        """Return a SHA-256 of the types and used values, for any input container."""
        encodings = [
            (index, self.columns.get_type(index), self.levels.get(index))
            for index in self.columns.find_columns("date", "category", "text").tolist()
        ]
        digest = hashlib.sha256(ascii((self.shape, encodings)).encode())
        digest.update(
            _hash_rows(self.values, self.columns.used).astype("<u8").tobytes()
        )
        return digest.hexdigest()


def compute_row_ids(
    values: np.ndarray | sparse.csr_array, columns: np.ndarray
) -> np.ndarray:
    """Number the distinct rows of ``values[:, columns]`` by first appearance."""
    hashes = _hash_rows(values, columns)
    _, first_rows, ids = np.unique(hashes, return_index=True, return_inverse=True)
    return first_rows.argsort().argsort()[ids]


def _hash_rows(
    values: np.ndarray | sparse.csr_array, columns: np.ndarray
) -> np.ndarray:
    """Return a uint64 per row of ``values[:, columns]``; sorting rows is slower."""
    if not isinstance(values, np.ndarray):
        selected = values[:, columns]
        sums = np.zeros(selected.nnz + 1, dtype=np.uint64)
        np.cumsum(
            _hash_elements(selected.data, columns[selected.indices]), out=sums[1:]
        )
        return np.diff(sums[selected.indptr])
    hashes = np.empty(len(values), dtype=np.uint64)
    for rows in gen_batches(len(values), _BATCH_ELEMENTS // (len(columns) + 1) + 1):
        hashes[rows] = _hash_elements(values[rows, columns], columns).sum(axis=1)
    return hashes


def _hash_elements(elements: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return a uint64 hash of each element and its column index.

    Zero hashes to zero, so that sparse and dense rows have the same sum of hashes.
    """
    # Canonicalize NaN payloads, and -0.0 to 0.0.
    bits = np.where(np.isnan(elements), np.nan, elements + 0.0).view(np.uint64)
    bits ^= bits >> 32
    bits *= 2 * columns.astype(np.uint64) + 1
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # from SplitMix64
        bits *= np.uint64(multiplier)
        bits ^= bits >> 31
    return bits
