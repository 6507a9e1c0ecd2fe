"""Dominance from any classifier of pairs."""

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier
from sklearn.utils import gen_batches

from skdominance.dominance._objective_values import (
    LABELS,
    Array,
    Indices,
    ObjectiveValues,
)
from skdominance.dominance._pairs import join_pairs


def fit_pair_classifier(
    classifier: BaseEstimator, P: Array, y: Indices
) -> BaseEstimator:
    """Fit a clone of `classifier`, or a constant predictor if `y` has one class."""
    return (DummyClassifier() if (y == y[0]).all() else clone(classifier)).fit(P, y)


class PairModel:
    """A classifier of pairs, symmetrised by using each pair in both orders."""

    def __init__(
        self,
        classifier: BaseEstimator,
        X: Array,
        objective_values: ObjectiveValues,
        pairs: Indices,
        difference_features: bool,
    ) -> None:
        self.difference_features = difference_features
        pairs = np.concatenate([pairs, pairs[:, ::-1]])
        y = objective_values.compute_relations(*pairs.T)
        self.classifier = fit_pair_classifier(
            classifier, self._make_features(X, pairs), y
        )

    def _make_features(self, X: Array, pairs: Indices) -> Array:
        P = join_pairs(X, pairs)
        if self.difference_features:
            return np.hstack([P, X[pairs[:, 0]] - X[pairs[:, 1]]])
        return P

    def _predict_batch(self, X: Array, pairs: Indices) -> Array:
        """Return (n_pairs, 3) probabilities, averaged over both orders of each pair.

        Without `predict_proba`, the label is 0 unless both orders agree.
        """
        forward = self._make_features(X, pairs)
        backward = self._make_features(X, pairs[:, ::-1])
        classifier = self.classifier
        if not hasattr(classifier, "predict_proba"):
            labels = classifier.predict(forward)
            labels = np.where(labels == -classifier.predict(backward), labels, 0)
            return np.equal.outer(labels, LABELS)
        proba = np.zeros((len(forward), len(LABELS)))
        proba[:, 1 + classifier.classes_] += classifier.predict_proba(forward)
        proba[:, 1 - classifier.classes_] += classifier.predict_proba(backward)
        return proba / 2

    def predict_proba(
        self, X: Array, first: Indices, second: Indices, F_second: Array | None
    ) -> Array:
        """Return P(-1), P(0) and P(1) for the pairs; `F_second` is ignored."""
        pairs = np.column_stack([first, second])
        batches = gen_batches(len(pairs), 20_000)
        return np.vstack(
            [self._predict_batch(X, pairs[rows]) for rows in batches], dtype=float
        )
