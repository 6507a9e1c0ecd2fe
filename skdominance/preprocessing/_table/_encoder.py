"""Encode a table of mixed column types as a float matrix."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from skdominance._numerics.target import TargetType
from skdominance._tabular.column_types import MAX_ONE_HOT_LEVELS
from skdominance._tabular.containers import Container, check_size, convert_table
from skdominance._tabular.group_counters import mark_group_counters
from skdominance._tabular.reading import read_table, read_with_schema
from skdominance._tabular.table import Table
from skdominance.preprocessing._table._categories import CategoryEncoding, OrderEncoding
from skdominance.preprocessing._table._cross_fitting import (
    CrossFitTargets,
    normalize_weights,
)
from skdominance.preprocessing._table._dates import DateEncoding
from skdominance.preprocessing._table._identifiers import restore_predictive_identifiers
from skdominance.preprocessing._table._text import TextEncoding

_Encoding = CategoryEncoding | DateEncoding | OrderEncoding | TextEncoding

# `transform` warns of a column that was known, that is neither missing nor unseen, in
# most training rows, and is known in at most this fraction of a batch.
_MAX_KNOWN_FRACTION = 0.05
_MIN_WARNING_ROWS = 30  # a smaller batch can lack a column by chance
_MAX_EXAMPLES = 5  # column names per warning


class TableEncoder(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Encode a table of numbers, booleans, dates, categories and free text as floats.

    Accepts pandas and polars frames, Arrow tables, arrays and lists of rows, of up to
    250 million elements. A sparse matrix passes through, and only its stored elements
    count. `fit` infers each column's type, and `transform` raises ValueError for a
    value that cannot be parsed as that type. :doc:`/guide/tables` lists the types and
    their encodings.

    Missing numbers and dates stay NaN, for an imputer. With a target, `fit_transform`
    differs from `fit` followed by `transform`: it encodes each row from the targets of
    other rows only, as :class:`~sklearn.preprocessing.TargetEncoder` does.

    Parameters
    ----------
    max_categories : int, default=50
        Maximum number of output columns per categorical column.
    target_type : {"auto", "classes", "continuous"}, default="auto"
        How to interpret `y`. "auto" means continuous if `y` has non-integer values, or
        over 20 distinct numbers, unless they are nearly consecutive, repeated integers.
    use : sequence of int, default=None
        Indices of the columns to read; the others are unused. None means all.
    category_codes : bool, default=False
        Whether to append one output column per categorical column, with the index of
        the level by descending training frequency, or -1 for an unseen level.

    Attributes
    ----------
    columns_ : sequence of records
        Each input column's ``name``, ``kind`` (its type) and ``reason`` (a
        description of how it is used).
    source_ : ndarray of shape (n_features_out,)
        The index of the input column from which each output column is derived.
    categorical_ : ndarray of shape (n_features_in_,)
        True for the categorical columns.
    n_features_in_ : int
        Number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had string column names.

    Examples
    --------
    >>> from skdominance.preprocessing import TableEncoder
    >>> rows = [["red", 1.5], ["blue", None], ["red", 3], ["blue", 4]]
    >>> encoder = TableEncoder().fit(rows)
    >>> encoder.get_feature_names_out(["colour", "size"])
    array(['size', 'size_missing', 'colour_blue'], dtype=object)
    >>> encoder.transform([["Blue ", "2"], ["red", None]])
    array([[ 2.,  0.,  1.],
           [nan,  1.,  0.]])
    """

    def __init__(
        self,
        *,
        max_categories: int = 50,
        target_type: TargetType = "auto",
        use: Sequence[int] | np.ndarray | None = None,
        category_codes: bool = False,
    ) -> None:
        self.max_categories = max_categories
        self.target_type = target_type
        self.use = use
        self.category_codes = category_codes

    def fit(
        self,
        X: object,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Infer each column's type, and learn its levels or vocabulary.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,), default=None
            Targets, for target encoding of text and high-cardinality categories.
        sample_weight : array-like of shape (n_samples,), default=None
            Relative weights of the rows in level frequencies and target encodings.
        groups : array-like of shape (n_samples,), default=None
            Group labels. No row is encoded from the targets of its own group.

        Returns
        -------
        self : object
            The fitted encoder.
        """
        self._fit(X, y, sample_weight, groups)
        return self

    def fit_transform(
        self,
        X: object,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> np.ndarray | sparse.csr_array:
        """Fit, and encode the training rows with cross-fitted target encodings.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,), default=None
            Targets, for target encoding of text and high-cardinality categories.
        sample_weight : array-like of shape (n_samples,), default=None
            Relative weights of the rows in level frequencies and target encodings.
        groups : array-like of shape (n_samples,), default=None
            Group labels. No row is encoded from the targets of its own group.

        Returns
        -------
        X_new : {ndarray, sparse matrix} of shape (n_samples, n_features_out)
            The encoded rows.
        """
        return self._encode_table(*self._fit(X, y, sample_weight, groups))

    def transform(self, X: object) -> np.ndarray | sparse.csr_array:
        """Encode rows.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            Rows with the columns seen in `fit`.

        Returns
        -------
        X_new : {ndarray, sparse matrix} of shape (n_samples, n_features_out)
            Numbers, flags and timestamps, then missing-value indicators, then the date,
            category and text encodings. Sparse if `fit` saw a sparse matrix.
        """
        if isinstance(X, Table):
            return self._encode_table(X)
        check_is_fitted(self)
        container = Container(X := convert_table(X))
        self._check_columns(X, container)
        table = read_with_schema(container, self.columns_)
        self._warn_unknown_columns(table)
        return self._encode_table(table)

    def get_feature_names_out(
        self, input_features: ArrayLike | None = None
    ) -> np.ndarray:
        """Name the output columns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Names of the input columns, if `fit` saw none.

        Returns
        -------
        names : ndarray of str objects
            Numeric columns keep their names. Others get a suffix, as in ``colour_red``.
        """
        prefixes = super().get_feature_names_out(input_features)[self.source_]
        suffixes = [""] * len(self._plain) + ["_missing"] * len(self._with_gaps)
        suffixes += [suffix for part in self._encodings for suffix in part.suffixes]
        suffixes += ["_code"] * len(self._code_columns)
        names: dict[str, None] = {}
        for prefix, suffix in zip(prefixes, suffixes, strict=True):
            name = f"{prefix}{suffix}"
            while name in names:
                name += "_"
            names[name] = None
        return np.array(list(names), dtype=object)

    def _select_columns(
        self,
        table: Table,
        y: ArrayLike | None,
        weights: np.ndarray,
        groups: ArrayLike | None,
    ) -> Table:
        return replace(table, columns=table.columns.restrict_to(self.use))

    def _fit(
        self,
        X: object,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
    ) -> tuple[Table, CrossFitTargets | None]:
        check_scalar(self.max_categories, "max_categories", Integral, min_val=1)
        table = read_table(X, self.use)
        weights = normalize_weights(sample_weight, table.shape[0])
        max_one_hot = min(MAX_ONE_HOT_LEVELS, self.max_categories)
        has_one_target = y is not None and np.asarray(y).size == len(weights)
        if groups is not None and has_one_target:
            table = mark_group_counters(table, groups)
        needs_targets = any(
            len(levels) > max_one_hot for levels in table.levels.values()
        )
        if table.columns.identifiers or (table.levels and groups is not None):
            needs_targets |= has_one_target
        groups = table.record_ids if groups is None else groups
        targets = None
        if y is not None and needs_targets:
            targets = CrossFitTargets.from_target(y, self.target_type, weights, groups)
            if table.columns.identifiers:
                table = restore_predictive_identifiers(
                    table, y, self.target_type, targets
                )
        self._code_columns = table.columns.find_columns("category")
        if not self.category_codes:
            self._code_columns = self._code_columns[:0]
        table = self._select_columns(table, y, weights, groups)
        self.columns_ = columns = table.columns
        self.n_features_in_ = len(columns)
        self.__dict__.pop("feature_names_in_", None)
        if columns.labels and all(isinstance(name, str) for name in columns.labels):
            self.feature_names_in_ = np.array(columns.labels, dtype=object)
        categories = columns.find_columns("category")
        texts = columns.find_columns("text")
        self.categorical_ = np.zeros(len(columns), dtype=bool)
        self.categorical_[categories] = True

        # The names of fitted attributes are part of a FrozenEstimator's checkpoint
        # fingerprint. `_plain` indexes the columns that pass through, and the
        # attribute after it indexes those that also get a missing-value indicator.
        self._is_sparse = sparse.issparse(table.values)
        self._plain = columns.find_columns("number", "flag", "date")
        self._with_gaps = self._plain[:0]
        if not self._is_sparse:
            has_missing = np.isnan(table.values).any(axis=0)
            self._with_gaps = self._plain[has_missing[self._plain]]

        self._encodings: list[_Encoding] = [
            *(DateEncoding(table, index) for index in columns.find_columns("date")),
            *(
                CategoryEncoding(table, index, targets, weights, self.max_categories)
                for index in categories
            ),
            *(
                OrderEncoding(table, index)
                for index in categories
                if len(columns.orders.get(index, ())) > 2
            ),
            *(TextEncoding(table, index, targets) for index in texts),
        ]
        sources = [np.full(len(e.suffixes), e.position) for e in self._encodings]
        self.source_ = np.concatenate(
            [self._plain, self._with_gaps, *sources, self._code_columns]
        )
        self._is_mostly_known = self._compute_known_fractions(table) > 0.5
        return table, targets

    def _compute_known_fractions(self, table: Table) -> np.ndarray:
        """Return each column's fraction of values that are not missing or unseen."""
        fractions = np.zeros(table.shape[1])
        if isinstance(table.values, np.ndarray):
            fractions[self._plain] = (
                1 - np.isnan(table.values).mean(axis=0)[self._plain]
            )
        for encoding in self._encodings:
            if isinstance(encoding, CategoryEncoding | TextEncoding):
                fractions[encoding.position] = encoding.find_known_rows(table).mean()
        return fractions

    def _warn_unknown_columns(self, table: Table) -> None:
        if table.shape[0] < _MIN_WARNING_ROWS or sparse.issparse(table.values):
            return
        is_unknown = self._compute_known_fractions(table) <= _MAX_KNOWN_FRACTION
        indices = np.flatnonzero(is_unknown & self._is_mostly_known)[:_MAX_EXAMPLES]
        if names := ", ".join(repr(self.columns_.get_name(index)) for index in indices):
            warnings.warn(
                f"Column {names} is missing, or has values that fit did not see, in "
                f"nearly all {table.shape[0]:,} rows. Predictions cannot use it. Check "
                "that it was read and labelled as in fit.",
                stacklevel=4,
            )

    def _encode_table(
        self, table: Table, targets: CrossFitTargets | None = None
    ) -> np.ndarray | sparse.csr_array:
        values = table.values
        passthrough = (
            values if len(self._plain) == values.shape[1] else values[:, self._plain]
        )
        if self._is_sparse:
            return (
                passthrough
                if sparse.issparse(passthrough)
                else sparse.csr_array(passthrough)
            )
        if not isinstance(values, np.ndarray):
            check_size(values, as_dense=True)
            values = values.toarray()
            passthrough = values[:, self._plain]
        if len(self.source_) == len(self._plain):
            return passthrough
        indicators = np.isnan(values[:, self._with_gaps])
        encoded = (encoding.transform(table, targets) for encoding in self._encodings)
        return np.hstack([passthrough, indicators, *encoded, self._encode_codes(table)])

    def _encode_codes(self, table: Table) -> np.ndarray:
        """Return the level indices; 0 in a column that `_select_columns` dropped."""
        codes = np.zeros((table.shape[0], len(self._code_columns)))
        for encoding in self._encodings if self.category_codes else []:
            if isinstance(encoding, CategoryEncoding):
                index = self._code_columns.searchsorted(encoding.position)
                codes[:, index] = encoding.get_codes(table)
        return codes

    def _check_columns(self, X: object, container: Container) -> None:
        """Run scikit-learn's feature name checks, and extend them to other labels."""
        fitted_labels, input_labels = (
            None if labels is None else list(map(str, labels))
            for labels in (self.columns_.labels, container.labels)
        )
        if input_labels == fitted_labels and container.shape[1] == self.n_features_in_:
            return
        validate_data(self, X, skip_check_array=True, reset=False)
        default_labels = list(map(str, range(self.n_features_in_)))
        if input_labels is None or (
            fitted_labels is None and set(input_labels) != set(default_labels)
        ):
            return
        if hasattr(self, "feature_names_in_") and input_labels == default_labels:
            return  # default integer labels, for which scikit-learn has warned
        for index, (name, expected) in enumerate(
            zip(input_labels, fitted_labels or default_labels, strict=True)
        ):
            if name != expected:
                raise ValueError(
                    f"The feature names should match those that were passed during "
                    f"fit, but column {name} is at index {index}, where fit saw "
                    f"column {expected}. Pass the same columns in the same order."
                )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        return tags
