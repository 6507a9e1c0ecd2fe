"""The classifier that learns dominance from pair labels alone."""

from numbers import Integral, Real
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_scalar, gen_batches
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from skdominance._threads import limit_blas_threads
from skdominance.dominance._latent._features import LatentFeatures
from skdominance.dominance._latent._fit import (
    PairLoss,
    compute_relation_proba,
    fit_scores,
    fit_scores_auto,
)
from skdominance.dominance._models._inference import select_most_probable
from skdominance.dominance._objective_values import LABELS, Array, Indices
from skdominance.dominance._pairs import split_pairs

_MAX_VARIABLES = 1_000  # fit factorises matrices of about 4 columns per variable


def _resolve_labels(y: np.ndarray, labels: ArrayLike | None) -> np.ndarray:
    """Return the class labels that correspond to the relations -1, 0 and 1."""
    # Meta-estimators such as VotingClassifier recode -1, 0, 1 as 0, 1, 2.
    options = [LABELS, LABELS + 1] if labels is None else [np.asarray(labels)]
    classes = np.unique(y).tolist()
    for option in options:
        if len(set(option.flat)) == option.size == 3 and set(classes) <= set(
            option.flat
        ):
            return option.ravel()
    raise ValueError(
        f"y holds the classes {classes[:10]}, and labels={labels!r}. Use -1 (the "
        "second solution dominates), 0 (neither) and 1 (the first dominates), or pass "
        "your three labels in that order as `labels`."
    )


class LatentDominanceClassifier(ClassifierMixin, BaseEstimator):
    """Classify pairs of solutions by learning scores that act as their objectives.

    It needs only labelled pairs. One solution dominates another if it is lower on
    every score, so the predictions are antisymmetric and transitive. Each score is an
    additive function of the variables plus a smooth interaction term. The relevance
    of each term and the noise level are learned. The variables need no scaling.

    Parameters
    ----------
    n_objectives : int or "auto", default="auto"
        The number of scores. "auto" is 1 if no training pair is labelled "neither".
        Otherwise it starts at 2 and adds scores, up to 10, while the training error
        is high and each new score reduces it by at least 20 %.
    balance : float, default=0.25
        The exponent of the class weights: 0 weights all pairs equally, and 1 all
        three relations. Higher values raise the recall of the rare dominating pairs,
        at the cost of false positives.
    labels : array-like of shape (3,), default=None
        The labels that mean "the second dominates", "neither" and "the first
        dominates". None is -1, 0, 1; or 0, 1, 2 if `y` holds a 2.

    Attributes
    ----------
    classes_ : ndarray of shape (3,)
        All three labels, sorted, even if `y` lacked some: a pair also determines the
        label of the swapped pair.
    n_objectives_ : int
        The number of scores learned.
    n_features_in_ : int
        Twice the number of variables, of which there may be up to 1,000.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The columns' names, if `X` had string column names.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> from skdominance.datasets import make_dominance_pairs
    >>> from skdominance.dominance import LatentDominanceClassifier, PairKFold
    >>> P, y = make_dominance_pairs("zdt1", n_var=5, generation=2, random_state=0)
    >>> scores = cross_val_score(LatentDominanceClassifier(), P, y, cv=PairKFold(3))
    >>> bool(scores.mean() > 0.97)
    True
    """

    def __init__(
        self,
        n_objectives: int | Literal["auto"] = "auto",
        *,
        balance: float = 0.25,
        labels: ArrayLike | None = None,
    ) -> None:
        self.n_objectives = n_objectives
        self.balance = balance
        self.labels = labels

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the scores.

        Parameters
        ----------
        X : array-like of shape (n_pairs, 2 * n_var)
            The two solutions of each pair, side by side.
        y : array-like of shape (n_pairs,)
            1 where the first dominates, -1 where the second does, else 0.

        Returns
        -------
        self : object
            The fitted classifier.
        """
        if self.n_objectives != "auto":
            check_scalar(self.n_objectives, "n_objectives", Integral, min_val=1)
        check_scalar(self.balance, "balance", Real, min_val=0, max_val=1)
        pairs, y_checked = validate_data(self, X, y)
        check_classification_targets(y_checked)
        if pairs.shape[1] > 2 * _MAX_VARIABLES:
            raise ValueError(
                f"Solutions may have at most {_MAX_VARIABLES} variables, got "
                f"{pairs.shape[1] // 2}. Reduce them first, for example by PCA."
            )
        solutions, index = split_pairs(pairs)
        self._labels = _resolve_labels(y_checked, self.labels)
        relations = (y_checked[:, None] == self._labels) @ LABELS
        is_distinct = index[:, 0] != index[:, 1]
        with limit_blas_threads():
            self._fit_scores(solutions, index[is_distinct], relations[is_distinct])
        self.classes_ = np.sort(self._labels)
        return self

    def _fit_scores(self, solutions: Array, index: Indices, relations: Indices) -> None:
        if self.n_objectives == 1 and not relations.all():
            raise ValueError(
                "y contains pairs where neither solution dominates, which is "
                "impossible with n_objectives=1. Raise n_objectives, or drop them."
            )
        self._features = features = LatentFeatures(solutions)
        if relations.any():
            loss = PairLoss(len(solutions), index, relations, self.balance)
            if isinstance(self.n_objectives, str):
                self._coef = fit_scores_auto(loss, features, solutions)
            else:
                self._coef = fit_scores(loss, features, solutions, self.n_objectives)
        else:
            self._coef = np.zeros((1, len(features.groups)))
        self.n_objectives_ = len(self._coef)

    def latent_scores(self, X: ArrayLike) -> Array:
        """Return the learned scores of single solutions; lower is better.

        They estimate the objectives, up to increasing transforms and a permutation.

        Parameters
        ----------
        X : array-like of shape (n_solutions, n_var)
            Solutions, not pairs.

        Returns
        -------
        ndarray of shape (n_solutions, n_objectives_)
            The scores.
        """
        check_is_fitted(self, "classes_")
        solutions = check_array(X, dtype=np.float64, input_name="X")
        if 2 * solutions.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X must hold single solutions of {self.n_features_in_ // 2} "
                f"variables, got {solutions.shape[1]} columns."
            )
        batches = (solutions[rows] for rows in gen_batches(len(solutions), 2000))
        return np.concatenate(
            [self._features(batch) @ self._coef.T for batch in batches]
        )

    def _predict_relation_proba(self, X: ArrayLike) -> Array:
        """Return P(-1), P(0) and P(1) for the pairs in the rows of `X`."""
        check_is_fitted(self, "classes_")
        solutions, index = split_pairs(validate_data(self, X, reset=False))
        S = self.latent_scores(solutions).T
        margins = S[:, index[:, 1]] - S[:, index[:, 0]]
        p_dominates = compute_relation_proba(margins)[1]
        p_dominated = compute_relation_proba(-margins)[1]
        proba = np.column_stack(
            [p_dominated, np.maximum(1 - (p_dominates + p_dominated), 0.0), p_dominates]
        )
        proba[~margins.any(axis=0)] = [0.0, 1.0, 0.0]
        return proba

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the probability of each of `classes_`.

        Parameters
        ----------
        X : array-like of shape (n_pairs, 2 * n_var)
            The pairs.

        Returns
        -------
        ndarray of shape (n_pairs, 3)
            The probabilities.
        """
        return self._predict_relation_proba(X)[:, np.argsort(self._labels)]

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most probable relation of each pair.

        Parameters
        ----------
        X : array-like of shape (n_pairs, 2 * n_var)
            The pairs.

        Returns
        -------
        ndarray of shape (n_pairs,)
            The labels.
        """
        relations = select_most_probable(self._predict_relation_proba(X))
        return self._labels[relations + 1]
