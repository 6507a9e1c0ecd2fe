"""Estimate an estimator's bias and variance by repeated cross-validation."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.utils import check_scalar, column_or_1d, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.parallel import Parallel, delayed

from skdominance._indexing import MatrixLike, take_input, take_rows
from skdominance._scoring.bias_variance import (
    DEFINITIONS,
    BiasVariance,
    Decomposer,
    encode_labels,
)
from skdominance._splits import (
    CV,
    DEFAULT_FOLD_COUNT,
    Split,
    collect_splits,
    encode_by_appearance,
    is_fold_count,
    make_repeated_folds,
)
from skdominance._validation import Seed, check_weights, draw_seed, get_final_step


def bias_variance_decomposition(
    estimator: BaseEstimator,
    X: MatrixLike,
    y: ArrayLike,
    *,
    method: str = "webb",
    cv: CV = None,
    n_repeats: int = 10,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> BiasVariance:
    """Split an estimator's cross-validated error into bias and variance.

    Each sample is predicted by several models that were not trained on it. Bias is the
    error that the models have in common, and variance is their disagreement.

    Parameters
    ----------
    estimator : classifier or regressor
        The model. It is cloned, not changed.
    X : array-like of shape (n_samples, n_features)
        Anything that the estimator accepts.
    y : array-like of shape (n_samples,)
        Class labels of any type, or real targets.
    method : {"webb", "kohavi_wolpert", "kong_dietterich", "domingos"}, default="webb"
        The definition under 0-1 loss. Classes tied for a row's main prediction count
        equally. A regressor's squared error has only one decomposition.
    cv : int, splitter or list of splits, default=None
        A number of shuffled, stratified folds (3 by default), which are repeated. A
        splitter is used as it is, and must test rows more than once.
    n_repeats : int, default=10
        How often to repeat the folds.
    groups : array-like of shape (n_samples,), default=None
        Group labels. No group is in both the training and the test set of a split.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights for the averages and for fitting (a pipeline's last step).
    n_jobs : int, default=None
        Number of parallel fits.
    random_state : int, RandomState or None, default=None
        Seeds the folds.

    Returns
    -------
    BiasVariance
        The error and its components, over the rows that were tested more than once.

    Examples
    --------
    A deep tree has lower bias and higher variance than a stump:

    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from skdominance.metrics import bias_variance_decomposition
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> stump, tree = (
    ...     bias_variance_decomposition(
    ...         DecisionTreeClassifier(max_depth=depth), X, y, random_state=0
    ...     )
    ...     for depth in (1, None)
    ... )
    >>> tree.bias < stump.bias, tree.variance > stump.variance
    (True, True)
    """
    if method not in DEFINITIONS:
        raise ValueError(f"method must be one of {list(DEFINITIONS)}, got {method!r}.")
    if not (is_classifier(estimator) or is_regressor(estimator)):
        raise TypeError(
            f"estimator must be a classifier or a regressor, got {estimator!r}."
        )
    X, y, groups = indexable(X, column_or_1d(y, warn=True), groups)
    target = np.asarray(y)
    weights = (
        None if sample_weight is None else check_weights(sample_weight, len(target))
    )
    classes = None
    strata = np.zeros(len(target), dtype=np.intp)
    if is_classifier(estimator):
        check_classification_targets(y)
        classes, target = np.unique(target, return_inverse=True)
        strata = encode_by_appearance(target)

    if is_fold_count(cv):
        n_folds = DEFAULT_FOLD_COUNT if cv is None else cv
        check_scalar(n_folds, "cv", Integral, min_val=2)
        check_scalar(n_repeats, "n_repeats", Integral, min_val=2)
        rng = np.random.default_rng(draw_seed(random_state))
        group_ids = None if groups is None else encode_by_appearance(groups)
        splits = make_repeated_folds(strata, group_ids, n_folds, n_repeats, rng)
    else:
        splits = collect_splits(cv, X, y, groups=groups)
    n_classes = None if classes is None else len(classes)
    decomposer = Decomposer(target, n_classes, splits, weights)
    if not decomposer.has_variance:
        raise ValueError(
            "No row is tested under two different training sets, so variance cannot "
            "be estimated. Pass a repeated splitter as cv, or use fewer folds "
            "than groups."
        )

    predictions = Parallel(n_jobs=n_jobs)(
        delayed(_fit_and_predict)(estimator, X, y, weights, split) for split in splits
    )
    if classes is not None:
        predictions = [encode_labels(classes, labels) for labels in predictions]
    return decomposer.decompose(predictions, method)


def _fit_and_predict(
    estimator: BaseEstimator,
    X: MatrixLike,
    y: MatrixLike,
    weights: np.ndarray | None,
    split: Split,
) -> np.ndarray:
    train, test = split
    prefix, _ = get_final_step(estimator)
    params = {} if weights is None else {f"{prefix}sample_weight": weights[train]}
    with config_context(enable_metadata_routing=False):
        model = clone(estimator).fit(
            take_input(estimator, X, train, train), take_rows(y, train), **params
        )
    return np.ravel(model.predict(take_input(estimator, X, test, train)))
