"""Derive counts, target means, ratios and differences from columns and their pairs."""

from collections.abc import Mapping
from itertools import combinations
from typing import Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import validate_data

from skdominance._numerics.target import TargetType
from skdominance.preprocessing._pair_selection import (
    MAX_SCORED_ELEMENTS,
    bin_features,
    compute_additive_residuals,
    compute_arithmetic,
    score_arithmetic,
    score_cells,
)
from skdominance.preprocessing._scalers import ArrayScaler
from skdominance.preprocessing._table._categories import _estimate_level_effects
from skdominance.preprocessing._table._cross_fitting import (
    CrossFitTargets,
    normalize_weights,
)

_Key = TypeVar("_Key")
#: The indices of one or two discrete columns.
_Columns = tuple[int, ...]

_FOLD_COUNT = 10  # of the target means, as in `TableEncoder`
# Rows on which features are selected. More would rarely change the selection.
_SELECTION_ROWS = 20_000
# A numeric column is discrete if its values recur this often on average.
_MIN_ROWS_PER_LEVEL = 3
# A tree finds the means of this many levels, or pairs of levels, by splitting.
_FEW_LEVELS = 8
_FEW_LEVEL_PAIRS = 100
# Most columns from which pairs are formed. The time is quadratic in these.
_MAX_NUMERIC_COLUMNS = 64
_MAX_DISCRETE_COLUMNS = 32
# Most features of each type. More would dilute the original columns.
_MAX_TARGET_MEANS = 30
_MAX_ARITHMETIC_FEATURES = 20
# Smallest z-scores of selected features. Arithmetic has more candidates.
_MIN_MEAN_SCORE = 2.0
_MIN_ARITHMETIC_SCORE = 3.0


class CodeDropper(ArrayScaler):
    """Drop the last `n_codes` columns, which only `DerivedFeatures` reads."""

    def __init__(self, n_codes: int = 0) -> None:
        self.n_codes = n_codes

    def _fit_array(self, X: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.n_kept_ = X.shape[1] - self.n_codes

    def _transform_array(self, X: np.ndarray) -> np.ndarray:
        return X[:, : self.n_kept_]

    def get_feature_names_out(
        self, input_features: ArrayLike | None = None
    ) -> np.ndarray:
        return super().get_feature_names_out(input_features)[: self.n_kept_]

    def get_support(self) -> np.ndarray:
        return np.arange(self.n_kept_ + self.n_codes) < self.n_kept_


class DerivedFeatures(TransformerMixin, BaseEstimator):
    """Append features that trees and kernels cannot easily learn from the columns.

    They are counts and target means of recurring values and of pairs of them, and
    ratios and differences of pairs of numbers. Each is selected by how well it predicts
    the residuals of an additive model. `fit_transform` computes each row's target means
    from the rows of other groups only.

    The last `n_codes` columns hold the codes of ``TableEncoder(category_codes=True)``.
    They are not part of the output.
    """

    def __init__(self, n_codes: int = 0, *, target_type: TargetType = "auto") -> None:
        self.n_codes = n_codes
        self.target_type = target_type

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        self.fit_transform(X, y, sample_weight, groups)
        return self

    def fit_transform(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> np.ndarray:
        matrix = validate_data(self, X, dtype=np.float64)
        weights = normalize_weights(sample_weight, len(matrix))
        targets = CrossFitTargets.from_target(y, self.target_type, weights, groups)
        rows = np.argsort(targets.order, kind="stable")
        rows = rows[weights[rows] > 0][:_SELECTION_ROWS]
        selected = self._select_features(
            matrix[rows], targets.values[rows], weights[rows]
        )
        self._levels = {j: np.unique(matrix[:, j]) for key in selected for j in key}
        codes = self._encode_columns(matrix)
        #: By columns: the sorted keys of their cells, and each cell's features.
        self._tables: dict[_Columns, tuple[np.ndarray, np.ndarray]] = {}
        blocks = [self._fit_table(columns, codes, targets) for columns in selected]
        return self._stack_features(matrix, blocks)

    def transform(self, X: ArrayLike) -> np.ndarray:
        matrix = validate_data(self, X, dtype=np.float64, reset=False)
        codes = self._encode_columns(matrix)
        blocks = [
            table[_find_indices(keys, _combine_codes(codes, columns))]
            for columns, (keys, table) in self._tables.items()
        ]
        return self._stack_features(matrix, blocks)

    def _select_features(
        self, X: np.ndarray, values: np.ndarray, weights: np.ndarray
    ) -> list[_Columns]:
        """Set the arithmetic features, and return the columns of the target means."""
        values = values - np.average(values, 0, weights)
        n_plain = X.shape[1] - self.n_codes
        codes = {j: np.unique(c, return_inverse=True)[1] for j, c in enumerate(X.T)}
        level_counts = {j: column.max() + 1 for j, column in codes.items()}
        numeric = [j for j in range(n_plain) if level_counts[j] > _FEW_LEVELS]
        bins = dict(zip(numeric, bin_features(X[:, numeric].T), strict=True))
        # Binary columns before the codes are mostly one-hot copies of them.
        discrete = [
            j
            for j, count in level_counts.items()
            if j >= n_plain or 2 < count <= len(X) / _MIN_ROWS_PER_LEVEL
        ]
        scores = {j: score_cells(bins[j], values, weights) for j in numeric}
        numeric = _select_best(scores, _MAX_NUMERIC_COLUMNS)
        scores = {j: score_cells(codes[j], values, weights) for j in discrete}
        discrete = _select_best(scores, _MAX_DISCRETE_COLUMNS)
        terms = [bins.get(j, codes[j]) for j in sorted({*numeric, *discrete})]
        residuals = compute_additive_residuals(terms, values, weights)
        self._arithmetic = _select_best(
            score_arithmetic(X, sorted(numeric), residuals, weights),
            _MAX_ARITHMETIC_FEATURES,
            _MIN_ARITHMETIC_SCORE,
        )

        candidates: list[_Columns] = [(j,) for j in discrete if j in bins]
        candidates += [
            (a, b)
            for a, b in combinations(discrete, 2)
            if level_counts[a] * level_counts[b] > _FEW_LEVEL_PAIRS
        ]
        rows = slice(MAX_SCORED_ELEMENTS // (len(candidates) + 1))
        mean_scores = {}
        for columns in candidates:
            cells = np.unique(
                _combine_codes(codes, columns)[rows], return_inverse=True
            )[1]
            mean_scores[columns] = score_cells(cells, residuals[rows], weights[rows])
        n_means = _MAX_TARGET_MEANS // values.shape[1]
        categories = [
            (j,) for j in discrete if j >= n_plain and level_counts[j] > _FEW_LEVELS
        ]
        return [*categories, *_select_best(mean_scores, n_means, _MIN_MEAN_SCORE)]

    def _fit_table(
        self,
        columns: _Columns,
        codes: Mapping[int, np.ndarray],
        targets: CrossFitTargets,
    ) -> np.ndarray:
        """Store the features of each cell, and return those of the training rows."""
        keys, cells = np.unique(_combine_codes(codes, columns), return_inverse=True)
        weights = targets.weights

        def estimate_effects(rows: np.ndarray | slice) -> np.ndarray:
            return _estimate_level_effects(
                cells[rows], targets.values[rows], weights[rows], len(keys)
            )

        counts = np.bincount(cells, weights, len(keys) + 1)
        table = [np.log1p(counts)]
        # A training row's own group is not counted, as a new row's is not either.
        units = np.unique(targets.order * len(keys) + cells, return_inverse=True)[1]
        own_counts = np.bincount(units, weights)[units]
        features = [np.log1p(np.maximum(counts[cells] - own_counts, 0))]
        is_category = (
            len(columns) == 1 and columns[0] >= self.n_features_in_ - self.n_codes
        )
        if not is_category:  # `TableEncoder` has added its target means
            table.append(estimate_effects(slice(None)))
            features.append(
                targets.predict_out_of_fold(
                    lambda train, test: estimate_effects(train)[cells[test]],
                    _FOLD_COUNT,
                )
            )
        self._tables[columns] = keys, np.column_stack(table).astype(np.float32)
        return np.column_stack(features)

    def _encode_columns(self, X: np.ndarray) -> dict[int, np.ndarray]:
        return {j: _find_indices(levels, X[:, j]) for j, levels in self._levels.items()}

    def _stack_features(self, X: np.ndarray, blocks: list[np.ndarray]) -> np.ndarray:
        arithmetic = [
            compute_arithmetic(X[:, left], X[:, right], is_ratio)
            for left, right, is_ratio in self._arithmetic
        ]
        return np.column_stack(
            [X[:, : X.shape[1] - self.n_codes], *arithmetic, *blocks]
        )


def _select_best(
    scores: Mapping[_Key, float], count: int, min_score: float = -np.inf
) -> list[_Key]:
    """Return the keys of the `count` highest scores above `min_score`."""
    ranked = sorted(scores, key=lambda key: -scores[key])
    return [key for key in ranked[:count] if scores[key] > min_score]


def _combine_codes(codes: Mapping[int, np.ndarray], columns: _Columns) -> np.ndarray:
    """Return one int64 key for each row's codes, of 32 bits each, in `columns`."""
    return (codes[columns[0]].astype(np.int64) << 32) + codes[columns[-1]]


def _find_indices(levels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return each value's index in sorted `levels`, or ``len(levels)`` if absent."""
    indices = np.searchsorted(levels, values).clip(max=len(levels) - 1)
    return np.where(levels[indices] == values, indices, len(levels))
