"""Cross-fitting of target encodings, so that no row is encoded from its own target."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length

from skdominance._numerics.target import TargetType, read_target
from skdominance._tabular.containers import RawColumn
from skdominance._tabular.parsing import factorize_column
from skdominance._validation import check_weights

# Target columns. More classes are embedded as random unit vectors of this dimension,
# which separates hundreds of classes.
_MAX_OUTPUTS = 8


@dataclass(frozen=True)
class CrossFitTargets:
    """The target as a numeric matrix, and an assignment of the rows to folds."""

    #: Shape (n_rows, n_outputs), with n_outputs at most `_MAX_OUTPUTS`.
    values: np.ndarray
    #: The index of each row's group in a fixed permutation of the groups.
    order: np.ndarray
    #: Each row's weight, as returned by `normalize_weights`.
    weights: np.ndarray

    @classmethod
    def from_target(
        cls,
        y: ArrayLike,
        target_type: TargetType,
        weights: np.ndarray,
        groups: ArrayLike | None,
    ) -> Self:
        n_rows = len(weights)
        target, is_continuous = read_target(y, n_rows, target_type)
        group_ids = np.arange(n_rows)
        if groups is not None:
            check_consistent_length(weights, groups)
            codes = factorize_column(RawColumn("groups", np.ravel(groups))).codes
            group_ids = codes if codes.any() else group_ids
        order = np.random.default_rng(0).permutation(group_ids.max() + 1)[group_ids]
        if is_continuous or target.max() < 2:
            return cls(target[:, None].astype(np.float64), order, weights)
        if (n_classes := target.max() + 1) <= _MAX_OUTPUTS:
            return cls(np.eye(n_classes)[target], order, weights)
        embedding = np.random.default_rng(0).normal(size=(n_classes, _MAX_OUTPUTS))
        embedding /= np.linalg.norm(embedding, axis=1)[:, None]
        return cls(embedding[target], order, weights)

    def is_nested(self, codes: np.ndarray) -> bool:
        """Return whether rows are grouped, and each code occurs in only one group."""
        group_by_code = np.empty(codes.max() + 1, dtype=np.intp)
        group_by_code[codes] = self.order
        has_groups = self.order.max() + 1 < len(codes)
        return bool(has_groups and (group_by_code[codes] == self.order).all())

    def predict_out_of_fold(
        self, predict: Callable[[np.ndarray, np.ndarray], np.ndarray], n_folds: int
    ) -> np.ndarray:
        """Assemble ``predict(train, test)`` over folds; 0 if `train` is empty."""
        predictions = np.zeros(self.values.shape)
        folds = self.order % n_folds
        for fold in range(n_folds):
            test = np.flatnonzero(folds == fold)
            train = np.flatnonzero((folds != fold) & (self.weights > 0))
            if len(test) and len(train):
                predictions[test] = predict(train, test)
        return predictions


def normalize_weights(sample_weight: ArrayLike | None, n_rows: int) -> np.ndarray:
    """Return weights in units of rows, independent of the scale of `sample_weight`.

    Integer multiples of the smallest positive weight count as repeated rows. Other
    weights are scaled so that the positive ones have mean 1.
    """
    if sample_weight is None:
        return np.ones(n_rows)
    weights = check_weights(sample_weight, n_rows)
    positive = weights[weights > 0]
    multiples = weights / positive.min()
    if np.allclose(multiples, multiples.round(), rtol=0):
        return multiples.round()
    return weights / positive.mean()


def make_suffixes(stem: str, count: int) -> list[str]:
    """Return `count` feature name suffixes, numbered if there are several."""
    return [stem] if count == 1 else [f"{stem}{k}" for k in range(count)]
