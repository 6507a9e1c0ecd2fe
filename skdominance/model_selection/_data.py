"""The validated data of one search."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.multiclass import check_classification_targets

from skdominance._indexing import MatrixLike, count_rows, take_input
from skdominance._splits import encode_by_appearance
from skdominance._tabular.missing import decode_dictionary, has_nulls, is_null
from skdominance._tabular.table import Table
from skdominance._validation import check_weighted_classes, check_weights
from skdominance.model_selection._metadata import Metadata


@dataclass(frozen=True)
class Dataset:
    """The user's data, and the encoded forms that the search computes with.

    `target` holds indices into `classes`, or real values. It is None where bias and
    variance are undefined: without labels, or with several outputs. `table` is `X` as
    parsed for a built-in space, and None for a user's estimator.
    """

    X: MatrixLike
    y: MatrixLike
    metadata: Metadata
    target: np.ndarray | None = None
    classes: np.ndarray | None = None
    table: Table | None = None
    #: For a built-in space, the training weights; the positive ones have mean 1.
    fit_weights: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.target is not None and self.classes is not None:
            check_weighted_classes(self.target, self.weights)
            check_weighted_classes(self.target, self.fit_weights)

    @cached_property
    def n_rows(self) -> int:
        return count_rows(self.X)

    @cached_property
    def strata(self) -> np.ndarray:
        if self.classes is None or self.target is None:
            return np.zeros(self.n_rows, dtype=np.intp)
        return encode_by_appearance(self.target)

    @cached_property
    def groups(self) -> np.ndarray | None:
        return encode_groups(self.metadata.split.get("groups"))

    @cached_property
    def weights(self) -> np.ndarray | None:
        """The weights that scores, bias and variance are averaged with."""
        weights = self.metadata.score.get("sample_weight")
        return None if weights is None else check_weights(weights, self.n_rows)

    @cached_property
    def used_rows(self) -> np.ndarray:
        """Indices of the rows to use; a built-in space drops rows of weight zero."""
        if self.fit_weights is None:
            return np.arange(self.n_rows)
        return np.flatnonzero(self.fit_weights)

    def get_training_input(
        self, model: BaseEstimator, rows: np.ndarray | None
    ) -> MatrixLike:
        """Return the input of `model.fit` for `rows`, or for all rows if None."""
        if self.table is not None:
            return self.table if rows is None else self.table.take_rows(rows)
        return self.X if rows is None else take_input(model, self.X, rows, rows)


def to_lossless_array(values: MatrixLike) -> np.ndarray:
    """Convert to an array, of dtype object if a string dtype would coerce values."""
    values = decode_dictionary(values)
    array = np.asarray(values)
    if array.dtype.kind != "U" or isinstance(values, np.ndarray):
        return array
    objects = np.asarray(values, dtype=object)
    is_lossless = "nan" not in array and all(isinstance(v, str) for v in objects.flat)
    return array if is_lossless else objects


def encode_groups(groups: ArrayLike | None) -> np.ndarray | None:
    if groups is None:
        return None
    values = to_lossless_array(groups).ravel()
    if has_nulls(values):
        raise ValueError(
            "groups has missing values, such as None or NaN. Assign each of those rows "
            "a group: a unique one if the row is independent of all others."
        )
    return encode_by_appearance(
        values.astype(str) if values.dtype == object else values
    )


def describe_first_null(values: np.ndarray) -> str:
    """Return a sentence that names the row of the first null, or "" without one."""
    for row, value in enumerate(values):
        if is_null(value):
            return (
                f" Row {row} has none; an empty line in a file is read as such a row."
            )
    return ""


def encode_classes(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's class index, and the sorted classes."""
    is_object = labels.dtype == object
    is_text = [isinstance(label, str) for label in labels] if is_object else []
    if has_nulls(labels) or (any(is_text) and not all(is_text)):
        raise ValueError(
            "Unknown label type: y has missing labels, such as None or NaN, or mixes "
            "text with other types. Drop the rows without a label, and use one type. "
            f"If 'nan' is a class, pass y as a list.{describe_first_null(labels)}"
        )
    if is_object and not any(is_text):
        labels = np.array(labels.tolist())
    assert_all_finite(labels, input_name="y")
    check_classification_targets(labels)
    classes, target = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class, {classes.tolist()}. Classification needs "
            "rows of at least two classes."
        )
    return target, classes


def check_real_target(y: np.ndarray) -> np.ndarray:
    return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y").ravel()


def make_missing_target_error() -> ValueError:
    return ValueError("This search requires y to be passed, but the target y is None.")
