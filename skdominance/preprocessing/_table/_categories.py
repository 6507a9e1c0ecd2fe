"""Encode a categorical column."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from skdominance._tabular.column_types import MAX_ONE_HOT_LEVELS
from skdominance._tabular.parsing import normalize_category
from skdominance._tabular.table import Table
from skdominance.preprocessing._table._cross_fitting import (
    CrossFitTargets,
    make_suffixes,
)

# In a target-encoded column, a level with this fraction of the rows is also one-hot.
_MIN_ONE_HOT_FRACTION = 0.05
_N_FOLDS = 10  # so that a level of five rows is nearly always seen in another fold
_UNSEEN = -1  # the code of a level that `fit` did not see


class CategoryEncoding:
    """One-hot encoding, plus target encoding for a column of high cardinality.

    scikit-learn's encoders validate and sort the values on every call, which takes
    longer than fitting a small model.
    """

    def __init__(
        self,
        table: Table,
        position: int,
        targets: CrossFitTargets | None,
        weights: np.ndarray,
        max_columns: int,
    ) -> None:
        self.position = position
        codes = table.get_codes(position)
        levels = table.levels[position]
        present, first_rows = np.unique(codes[weights > 0], return_index=True)
        counts = np.bincount(codes, weights)[present]
        # Sort by descending count. Ties go to the first appearance in these rows, so
        # the order is independent of the level names and of other folds.
        order = np.lexsort((first_rows, -counts))
        self._index = {
            levels[code]: k for k, code in enumerate(present[order].tolist())
        }
        counts = counts[order]
        is_recurring = (counts > 1) & (np.array(list(self._index), object) != "")
        self._is_recurring = np.append(is_recurring, False)  # the last is for _UNSEEN

        self._effects = np.zeros((len(counts) + 1, 0))
        n_one_hot = min(len(counts), max_columns)
        if targets is not None and targets.is_nested(codes):
            # No level occurs in two groups, so none says anything about a new group.
            self._effects = np.zeros((len(counts) + 1, 1))
            self._is_recurring[:] = False
            n_one_hot = 0
        elif targets is not None and len(counts) > min(MAX_ONE_HOT_LEVELS, max_columns):
            values = targets.values[:, :max_columns]
            rows = np.flatnonzero(weights)
            self._effects = _estimate_level_effects(
                self.get_codes(table)[rows], values[rows], weights[rows], len(counts)
            )
            n_frequent = int((counts >= _MIN_ONE_HOT_FRACTION * counts.sum()).sum())
            n_one_hot = min(n_frequent, max_columns - values.shape[1])
        self._flagged = np.argsort(first_rows[order][:n_one_hot])
        self._is_binary = len(counts) == 2 == n_one_hot
        if self._is_binary:
            self._flagged = self._flagged[1:]

    @property
    def suffixes(self) -> list[str]:
        levels = list(self._index)
        flags = [f"_{levels[k] or 'missing'}" for k in self._flagged]
        return flags + make_suffixes("_target", self._effects.shape[1])

    def transform(
        self, table: Table, targets: CrossFitTargets | None = None
    ) -> np.ndarray:
        """Encode the column; out of fold if the training `targets` are given."""
        fitted_codes = self.get_codes(table)
        flags = fitted_codes[:, None] == self._flagged
        if self._is_binary:  # an unseen level is halfway between the two
            return np.where(fitted_codes[:, None] == _UNSEEN, 0.5, flags)
        if not (n_outputs := self._effects.shape[1]):
            return flags
        if targets is None or not self._effects.any():
            return np.hstack([flags, self._effects[fitted_codes]])

        def predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
            effects = _estimate_level_effects(
                fitted_codes[train],
                values[train],
                targets.weights[train],
                len(self._index),
            )
            return effects[fitted_codes[test]]

        values = targets.values[:, :n_outputs]
        effects = replace(targets, values=values).predict_out_of_fold(predict, _N_FOLDS)
        return np.hstack([flags, effects])

    def find_known_rows(self, table: Table) -> np.ndarray:
        """Return whether each row has a non-missing level that recurred in `fit`."""
        return self._is_recurring[self.get_codes(table)]

    def get_codes(self, table: Table) -> np.ndarray:
        """Return each row's index among the fitted levels, or `_UNSEEN`."""
        codes = table.get_codes(self.position)
        levels = table.levels[self.position]
        fitted_codes = np.empty(len(levels), dtype=np.intp)
        for code in np.flatnonzero(np.bincount(codes)).tolist():
            k = self._index.get(levels[code])
            if k is None:
                k = self._loose_index.get(normalize_category(levels[code]), _UNSEEN)
            fitted_codes[code] = k
        return fitted_codes[codes]

    @cached_property
    def _loose_index(self) -> dict[object, int]:
        """The index by normalized level. On a collision, the most frequent level's."""
        return {
            normalize_category(level): k for level, k in reversed(self._index.items())
        }


class OrderEncoding:
    """The rank of a level in an ordered column; the middle rank if it has none."""

    suffixes = ("_rank",)

    def __init__(self, table: Table, position: int) -> None:
        self.position = position
        self._order = table.columns.orders[position]

    def transform(
        self, table: Table, targets: CrossFitTargets | None = None
    ) -> np.ndarray:
        ranks = {level: rank for rank, level in enumerate(self._order)}
        loose_ranks = {normalize_category(level): rank for level, rank in ranks.items()}
        level_ranks = [
            ranks.get(
                level, loose_ranks.get(normalize_category(level), (len(ranks) - 1) / 2)
            )
            for level in table.levels[self.position]
        ]
        return np.array(level_ranks)[table.get_codes(self.position), None]


def _estimate_level_effects(
    codes: np.ndarray, values: np.ndarray, weights: np.ndarray, n_levels: int
) -> np.ndarray:
    """Return each level's mean of `values` minus the global mean, shrunk towards 0.

    The shape is (n_levels + 1, n_outputs); the last row is 0, for unseen levels. The
    shrinkage is that of a one-way random-effects model, with the variances within and
    between levels estimated by the method of moments.
    """
    n_rows = weights.sum()
    values = values - weights @ values / n_rows
    weighted = values * weights[:, None]
    counts = np.bincount(codes, weights, n_levels + 1)
    sums = np.column_stack([np.bincount(codes, v, n_levels + 1) for v in weighted.T])
    means = sums / np.where(counts, counts, 1)[:, None]
    n_seen = np.count_nonzero(counts)
    if n_seen == 1 or n_rows < n_seen + 0.5:
        return np.zeros_like(means)
    explained = np.vdot(means, sums)
    within = max(np.vdot(weighted, values) - explained, 0) / (n_rows - n_seen)
    between = (explained - (n_seen - 1) * within) / (n_rows - counts @ counts / n_rows)
    # Sampling noise can make `between` negative. The floor keeps the effects nonzero.
    prior_weight = within / max(between, within / 1000) if within else 0.0
    return sums / np.where(counts, counts + prior_weight, 1)[:, None]
