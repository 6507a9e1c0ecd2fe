"""The ten classifiers of Bandaru, Ng and Deb (2014), and their random baseline."""

import warnings
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from skdominance._validation import Seed, draw_seed


class FixedBudgetNetwork(MLPClassifier):
    """An MLP that reaches `max_iter` without a ConvergenceWarning."""

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for at most `max_iter` steps."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            return super().fit(X, y, sample_weight)


class EqualPriorDiscriminant(ClassifierMixin, BaseEstimator):
    """Discriminant analysis with equal class priors, as in the paper.

    A class with one sample has no covariance estimate and is never predicted.
    """

    def __init__(self, estimator: BaseEstimator) -> None:
        self.estimator = estimator

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit `estimator` with equal priors."""
        pairs, labels = validate_data(self, X, y)
        self.classes_, counts = np.unique(labels, return_counts=True)
        fitted_classes = self.classes_[counts > 1]
        if len(fitted_classes) < 2:
            self.estimator_ = DummyClassifier().fit(pairs, labels)
        else:
            rows = np.isin(labels, fitted_classes)
            priors = np.full(len(fitted_classes), 1 / len(fitted_classes))
            self.estimator_ = clone(self.estimator).set_params(priors=priors)
            self.estimator_.fit(pairs[rows], labels[rows])
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the class of each row."""
        check_is_fitted(self)
        return self.estimator_.predict(validate_data(self, X, reset=False))

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return the probability of each of `classes_`."""
        check_is_fitted(self)
        proba = self.estimator_.predict_proba(validate_data(self, X, reset=False))
        return proba @ np.equal.outer(self.estimator_.classes_, self.classes_)


def _compute_tie_breaking_weights(
    distances: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Return k-NN weights of about 1, so that the nearest neighbour breaks ties."""
    # The increments sum to less than one vote, and each exceeds the sum of later ones.
    increments = 1e-3 * 0.5 ** np.arange(distances.shape[1])
    return np.tile(1 + increments, (len(distances), 1))


def make_paper_classifiers(
    n_var: int, *, random_state: Seed = None
) -> dict[str, BaseEstimator]:
    """Return the ten pair classifiers of Bandaru, Ng and Deb, and their baseline.

    Parameters
    ----------
    n_var : int
        The number of variables of one solution. It sets k = 2 `n_var` neighbours.
    random_state : int, RandomState instance or None, default=None
        Seeds the baseline, the network, the tree and the forest.

    Returns
    -------
    dict of str to estimator
        Unfitted scikit-learn classifiers for pairs, in the order of the paper's
        Table II: "Random" (the baseline), "Logistic regression", "SVM", "Neural
        network", "Classification tree", "Naive Bayes", "k-NN", "LDA", "QDA",
        "Random forest" and "Ensemble", a majority vote of all the others.

    Examples
    --------
    >>> from skdominance.dominance import make_paper_classifiers
    >>> classifiers = make_paper_classifiers(n_var=5, random_state=0)
    >>> len(classifiers), classifiers["SVM"]
    (11, SVC(gamma=0.5))
    """
    # Only the study needs these, and they are slow to import.
    from sklearn.discriminant_analysis import (
        LinearDiscriminantAnalysis,
        QuadraticDiscriminantAnalysis,
    )
    from sklearn.ensemble import RandomForestClassifier, VotingClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.naive_bayes import GaussianNB
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.tree import DecisionTreeClassifier

    check_scalar(n_var, "n_var", Integral, min_val=1)
    seed = draw_seed(random_state)
    network = FixedBudgetNetwork(
        (10,), activation="logistic", solver="lbfgs", max_iter=200, random_state=seed
    )
    # Shrinkage keeps the covariance invertible if a class has fewer pairs than columns.
    quadratic = QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=1e-3, tol=0.0)
    members = {
        "Random": DummyClassifier(strategy="uniform", random_state=seed),
        "Logistic regression": make_pipeline(
            StandardScaler(), LogisticRegression(max_iter=1000)
        ),
        "SVM": SVC(C=1.0, gamma=0.5),
        "Neural network": make_pipeline(StandardScaler(), network),
        "Classification tree": DecisionTreeClassifier(
            min_samples_split=10, random_state=seed
        ),
        "Naive Bayes": GaussianNB(),
        "k-NN": KNeighborsClassifier(2 * n_var, weights=_compute_tie_breaking_weights),
        "LDA": EqualPriorDiscriminant(LinearDiscriminantAnalysis()),
        "QDA": make_pipeline(StandardScaler(), EqualPriorDiscriminant(quadratic)),
        "Random forest": RandomForestClassifier(10, bootstrap=False, random_state=seed),
    }
    return members | {"Ensemble": VotingClassifier(list(members.items()))}
