"""Encode a free-text column."""

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import ridge_regression
from sklearn.utils.extmath import randomized_svd

from skdominance._tabular.table import Table
from skdominance.preprocessing._table._cross_fitting import (
    CrossFitTargets,
    make_suffixes,
)

_N_FOLDS = 5  # for cross-fitting the ridge predictions
_RIDGE_ALPHA = 0.5  # L2 penalty; equivalent to LinearSVC's default on unit-norm rows
_N_COMPONENTS = 2  # SVD components beside the ridge predictions; more dilute distances
_N_UNSUPERVISED_COMPONENTS = 30  # SVD components without a target


class TextEncoding:
    """Log token count, truncated SVD of the TF-IDF matrix, and ridge predictions."""

    def __init__(
        self, table: Table, position: int, targets: CrossFitTargets | None
    ) -> None:
        self.position = position
        counts = self._get_token_counts(table)
        # Bucket 0 is always kept, so that a fold of empty texts has a vocabulary.
        self._vocabulary = np.union1d(counts.indices, [0])
        self._tfidf = TfidfTransformer(sublinear_tf=True).fit(
            counts[:, self._vocabulary]
        )
        X = self._compute_tfidf(counts)
        n_components = min(
            _N_COMPONENTS if targets else _N_UNSUPERVISED_COMPONENTS, *X.shape
        )
        self._topics = randomized_svd(X, n_components, n_iter=2, random_state=0)[2].T
        self._coef = np.zeros((X.shape[1], 0))
        self._intercept = np.zeros(0)
        if targets is not None:
            self._coef, self._intercept = _fit_ridge(X, targets.values, targets.weights)

    @property
    def suffixes(self) -> list[str]:
        topics = make_suffixes("_topic", self._topics.shape[1])
        return ["_length", *topics, *make_suffixes("_target", len(self._intercept))]

    def transform(
        self, table: Table, targets: CrossFitTargets | None = None
    ) -> np.ndarray:
        """Encode the column; out of fold if the training `targets` are given."""
        counts = self._get_token_counts(table)
        X = self._compute_tfidf(counts)

        def predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
            assert targets is not None
            coef, intercept = _fit_ridge(
                X[train], targets.values[train], targets.weights[train]
            )
            return X[test] @ coef + intercept

        if targets is None:
            scores = X @ self._coef + self._intercept
        else:
            scores = targets.predict_out_of_fold(predict, _N_FOLDS)
        length = np.log1p(counts.sum(axis=1))
        return np.column_stack([length, X @ self._topics, scores])

    def find_known_rows(self, table: Table) -> np.ndarray:
        """Return whether each row has a token."""
        return np.diff(self._get_token_counts(table).indptr) > 0

    def _get_token_counts(self, table: Table) -> sparse.csr_array:
        return table.token_counts[self.position][table.get_codes(self.position)]

    def _compute_tfidf(self, counts: sparse.csr_array) -> sparse.csr_array:
        return self._tfidf.transform(counts[:, self._vocabulary])


def _fit_ridge(
    X: sparse.csr_array, values: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients and intercepts of a ridge fit to centered `values`."""
    design = sparse.hstack([X, np.ones((X.shape[0], 1))], format="csr")
    centered = values - np.average(values, axis=0, weights=weights)
    coef = ridge_regression(
        design,
        centered,
        _RIDGE_ALPHA,
        sample_weight=weights,
        solver="sparse_cg",
        tol=1e-3,
    )
    coef = np.atleast_2d(coef).T
    return coef[:-1], coef[-1]
