"""Compare classifiers of dominance by error, balanced error and training time."""

from collections.abc import Callable, Mapping
from numbers import Integral
from time import process_time
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import PredefinedSplit
from sklearn.utils import check_array, check_random_state, check_scalar

from skdominance._directions import Directions
from skdominance._validation import Seed
from skdominance.dominance._models._pair_model import fit_pair_classifier
from skdominance.dominance._objective_values import (
    LABELS,
    Array,
    Indices,
    check_objective_values,
    compute_balanced_accuracy,
)
from skdominance.dominance._pairs import Comparisons, make_pairs
from skdominance.dominance._split import PairKFold

_MAX_SOLUTIONS = 2_000  # all 2 million pairs are held in memory

Folds = list[tuple[Indices, Indices]]
#: The pooled predictions, and each fold's training time.
CVResult = tuple[Indices, Array]


def _make_stratified_folds(y: Indices, n_splits: int, seed: Seed) -> Folds:
    """Return stratified folds. Unlike StratifiedKFold, allow classes of any size."""
    order = check_random_state(seed).permutation(len(y))
    folds = np.empty_like(y)
    folds[order[np.argsort(y[order], kind="stable")]] = np.arange(len(y)) % n_splits
    return list(PredefinedSplit(folds).split())


def _time_call(function: Callable[..., Any], *args: object) -> tuple[Any, float]:
    """Return ``function(*args)`` and the CPU seconds that it took."""
    start = process_time()
    return function(*args), process_time() - start


def _combine_by_vote(runs: list[CVResult]) -> CVResult:
    """Return the majority vote of `runs`, and the longest fit time of each fold."""
    predictions, fit_times = map(np.array, zip(*runs, strict=True))
    votes = (predictions[..., None] == LABELS).sum(axis=0)
    return LABELS[votes.argmax(axis=1)], fit_times.max(axis=0)


def compare_classifiers(
    classifiers: Mapping[str, BaseEstimator],
    X: ArrayLike,
    F: ArrayLike,
    *,
    split: Literal["solution", "pair"] = "solution",
    n_splits: int = 5,
    comparisons: Comparisons = "all",
    directions: Directions = None,
    n_constraints: int = 0,
    random_state: Seed = 0,
) -> dict[str, np.ndarray]:
    """Cross-validate classifiers of dominance on the same folds.

    The protocol of Bandaru, Ng and Deb (2014) is ``split="pair", n_splits=10,
    comparisons="sort"``.

    Parameters
    ----------
    classifiers : dict of str to estimator
        Each is a classifier, which is trained on pairs, or a
        :class:`DominanceClassifier`, which is trained on the solutions in those
        pairs and takes this call's `directions` and `n_constraints`. A hard,
        unweighted :class:`~sklearn.ensemble.VotingClassifier` reuses its members'
        fits and, as in the paper, reports the fit time of the slowest.
    X : array-like of shape (n_solutions, n_var)
        At most 2,000 solutions.
    F : array-like of shape (n_solutions, n_columns) or (n_solutions,)
        Their objective values, followed by `n_constraints` constraint values.
    split : {"solution", "pair"}, default="solution"
        "solution" tests on pairs of unseen solutions, with :class:`PairKFold`.
        "pair" is a stratified split of the pairs, whose test pairs consist of
        solutions seen in training; it underestimates the error on new solutions.
    n_splits : int, default=5
        The number of folds.
    comparisons : {"all", "sort"}, default="all"
        Which pairs to use, as in :func:`make_pairs`.
    directions : str or sequence of str, default=None
        As in :func:`make_pairs`.
    n_constraints : int, default=0
        As in :func:`make_pairs`.
    random_state : int, RandomState instance or None, default=0
        Seeds the folds.

    Returns
    -------
    dict of str to ndarray
        One entry per classifier under each key, ready for ``pandas.DataFrame``.

        - ``name``: its key in `classifiers`.
        - ``error``: the misclassification rate, over the pooled folds.
        - ``balanced_error``: that rate within each relation, averaged.
        - ``fit_time``: the mean CPU seconds of one fit in this process.
        - ``n_pairs``: the number of pairs tested.

    Examples
    --------
    >>> from skdominance.datasets import make_zdt_population
    >>> from skdominance.dominance import compare_classifiers, make_paper_classifiers
    >>> X, F = make_zdt_population("zdt1", n_var=5, generation=2, random_state=0)
    >>> paper = make_paper_classifiers(n_var=5, random_state=0)
    >>> results = compare_classifiers({k: paper[k] for k in ("Random", "QDA")}, X, F)
    >>> results["name"].tolist(), results["error"].round(1)
    (['Random', 'QDA'], array([0.7, 0.2]))
    """
    check_scalar(n_splits, "n_splits", Integral, min_val=2)
    solutions = check_array(X, dtype=np.float64, input_name="X")
    if len(solutions) > _MAX_SOLUTIONS:
        raise ValueError(
            f"compare_classifiers uses every pair, and takes at most {_MAX_SOLUTIONS} "
            f"solutions, got {len(solutions)}. Pass a random sample of them."
        )
    # A sample of the pairs would overrepresent the rare relations.
    P, y, index = make_pairs(
        X,
        F,
        comparisons=comparisons,
        max_pairs=None,
        directions=directions,
        n_constraints=n_constraints,
    )
    values = check_objective_values(F, len(solutions), directions, n_constraints).values
    if split == "solution":
        splitter = PairKFold(n_splits, shuffle=True, random_state=random_state)
        folds = list(splitter.split(P, y, index))
    elif split == "pair":
        folds = _make_stratified_folds(y, n_splits, random_state)
    else:
        raise ValueError(f"split must be 'solution' or 'pair', got {split!r}.")
    if split == "pair" and any(hasattr(c, "compare") for c in classifiers.values()):
        raise ValueError(
            "With split='pair' a DominanceClassifier would be trained on the "
            "objective values of the test solutions. Use split='solution'."
        )
    from sklearn.ensemble import VotingClassifier  # slow to import

    def run_fold(
        classifier: BaseEstimator, train: Indices, test: Indices
    ) -> tuple[Indices, float]:
        """Return the predictions for the pairs `test`, and the training time."""
        if hasattr(classifier, "compare"):
            model = clone(classifier).set_params(
                directions=None, n_constraints=n_constraints
            )
            rows = np.unique(index[train])
            model, seconds = _time_call(model.fit, solutions[rows], values[rows])
            return model.compare(*solutions[index[test].T]), seconds
        model, seconds = _time_call(fit_pair_classifier, classifier, P[train], y[train])
        return model.predict(P[test]), seconds

    runs: dict[int, CVResult] = {}

    def evaluate_classifier(classifier: BaseEstimator) -> CVResult:
        if id(classifier) in runs:
            return runs[id(classifier)]
        if (
            isinstance(classifier, VotingClassifier)
            and classifier.voting == "hard"
            and classifier.weights is None
        ):
            members = [m for _, m in classifier.estimators if m != "drop"]
            result = _combine_by_vote(list(map(evaluate_classifier, members)))
        else:
            predictions, fit_times = zip(
                *(run_fold(classifier, *fold) for fold in folds), strict=True
            )
            result = np.concatenate(predictions), np.array(fit_times)
        return runs.setdefault(id(classifier), result)

    y_true = np.concatenate([y[test] for _, test in folds])
    results = [evaluate_classifier(classifier) for classifier in classifiers.values()]
    return {
        "name": np.array(list(classifiers), dtype=object),
        "error": np.array([np.mean(y_pred != y_true) for y_pred, _ in results]),
        "balanced_error": np.array(
            [1 - compute_balanced_accuracy(y_true, y_pred) for y_pred, _ in results]
        ),
        "fit_time": np.array([fit_times.mean() for _, fit_times in results]),
        "n_pairs": np.full(len(results), len(y_true)),
    }
