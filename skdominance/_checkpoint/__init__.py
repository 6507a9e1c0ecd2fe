"""Evaluations on disk, so that a run can be resumed."""

from skdominance._checkpoint.comparison import (
    JSON,
    StorageMismatchError,
    make_alternatives,
)
from skdominance._checkpoint.journal import Contents, Journal, OptunaParams, Record

__all__ = [
    "JSON",
    "Contents",
    "Journal",
    "OptunaParams",
    "Record",
    "StorageMismatchError",
    "make_alternatives",
]
