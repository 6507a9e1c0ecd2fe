"""An encoder that reads only the most relevant input columns."""

from dataclasses import replace
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.utils import check_scalar

from skdominance._numerics.encoded_target import EncodedTarget
from skdominance._numerics.target import TargetType
from skdominance._tabular.table import Table
from skdominance.feature_selection._relevance import RelevanceSelector
from skdominance.preprocessing import SoftScaler, SplitScaler, TableEncoder

_MAX_ROWS = 10_000  # subsample size for ranking the columns
# Recursive elimination. Redundant columns split their importance, so ranking again
# after each round lets one of them recover it.
_MAX_ROUNDS = 3
_KEPT_FRACTION = 0.5  # fraction of the columns that a round after the first keeps


class CappedEncoder(TableEncoder):
    """A :class:`~skdominance.preprocessing.TableEncoder` with column selection.

    Columns are ranked by the split gains of shallow trees and by learnt kernel weights,
    or in a sparse matrix by their correlation with `y`. `transform` reads only the
    `max_features` best.

    Parameters
    ----------
    max_features : int, default=10
        Maximum number of input columns to read.
    max_categories : int, default=50
        Maximum number of output columns per categorical column.
    target_type : {"auto", "classes", "continuous"}, default="auto"
        How to interpret `y`.
    category_codes : bool, default=False
        As in :class:`~skdominance.preprocessing.TableEncoder`. The code of a dropped
        column is always 0.

    Examples
    --------
    >>> import numpy as np
    >>> from skdominance.feature_selection import CappedEncoder
    >>> X = np.random.default_rng(0).normal(size=(200, 8))
    >>> CappedEncoder(max_features=2).fit(X, X[:, 1] > X[:, 5]).get_feature_names_out()
    array(['x1', 'x5'], dtype=object)
    """

    use = None

    def __init__(
        self,
        *,
        max_features: int = 10,
        max_categories: int = 50,
        target_type: TargetType = "auto",
        category_codes: bool = False,
    ) -> None:
        self.max_features = max_features
        self.max_categories = max_categories
        self.target_type = target_type
        self.category_codes = category_codes

    def _select_columns(
        self,
        table: Table,
        y: ArrayLike | None,
        weights: np.ndarray,
        groups: ArrayLike | None,
    ) -> Table:
        check_scalar(self.max_features, "max_features", Integral, min_val=1)
        if y is None:
            raise ValueError("CappedEncoder requires y to be passed, but y is None.")
        kept = table.columns.used
        if len(kept) <= self.max_features:
            return table
        sample = np.sort(
            np.random.default_rng(0).permutation(np.flatnonzero(weights))[:_MAX_ROWS]
        )
        y_sample = np.asarray(y).ravel()[sample]
        encoder = TableEncoder(target_type=self.target_type)
        encoder.set_output(transform="default")
        groups = None if groups is None else np.ravel(groups)[sample]
        encoded = encoder.fit_transform(
            table.take_rows(sample), y_sample, weights[sample], groups
        )
        sample_weight = weights[sample] if np.ptp(weights[sample]) else None
        target = EncodedTarget.from_target(y_sample, self.target_type, sample_weight)
        for n_rounds_left in reversed(range(_MAX_ROUNDS)):
            n_kept = round(self.max_features / _KEPT_FRACTION**n_rounds_left)
            if n_kept < len(kept):
                columns = np.flatnonzero(np.isin(encoder.source_, kept))
                importances = _compute_importances(encoded[:, columns], target)
                totals = np.bincount(
                    encoder.source_[columns], importances, table.shape[1]
                )
                kept = kept[np.argsort(-totals[kept], kind="stable")[:n_kept]]
        return replace(table, columns=table.columns.restrict_to(np.sort(kept)))


def _compute_importances(
    X: np.ndarray | sparse.csr_array, target: EncodedTarget
) -> np.ndarray:
    """Return a non-negative importance for each column of `X`.

    For sparse `X`, it is the sum of squares that the column alone explains. For dense
    `X`, it is the column's fraction of the total variance after `SplitScaler`, plus its
    fraction after `SoftScaler` and `RelevanceSelector`.
    """
    if not isinstance(X, np.ndarray):
        X = sparse.csr_array(X)
        outputs = target.encode_rows(np.arange(X.shape[0]))
        outputs = outputs - np.average(outputs, axis=0, weights=target.weights)
        products = X.T @ (outputs * target.weights[:, None])
        return (products**2).sum(axis=1) / (X.power(2).T @ target.weights + 1e-300)
    imputer = SimpleImputer(strategy="median", keep_empty_features=True)
    X = np.asarray(imputer.fit_transform(X))
    split_scaler = SplitScaler()
    soft_scaler = SoftScaler()
    selector = RelevanceSelector()
    split_scaler._fit_supervised(X, target)
    soft_scaler._fit_array(X, target.sample_weight)
    scaled = soft_scaler._transform_array(X)
    selector._fit_supervised(scaled, target)
    variances = (
        split_scaler._transform_array(X).var(axis=0),
        scaled.var(axis=0) * selector.weights_**2,
    )
    return np.sum(
        [variance / (variance.sum() or 1.0) for variance in variances], axis=0
    )
