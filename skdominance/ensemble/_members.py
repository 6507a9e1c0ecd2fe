"""Fast paths for members that are least-squares SVMs after known transformers.

Such a member can skip each step's input validation, which takes longer than predicting
one sample. It can also be pickled without its transformed training samples, which are
recomputed from the ensemble's single copy.
"""

from collections.abc import Iterator
from copy import copy

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skdominance.feature_selection import RelevanceSelector, ScoreSelector
from skdominance.preprocessing import ArrayScaler
from skdominance.svm import LeastSquaresSVM

_BATCH_SIZE = 50_000  # samples; bounds the memory of intermediate arrays
_ARRAY_TRANSFORMERS = (ArrayScaler, RelevanceSelector)  # have `_transform_array`
_KNOWN_TRANSFORMERS = (*_ARRAY_TRANSFORMERS, PCA, ScoreSelector, StandardScaler)


def _get_steps(member: BaseEstimator) -> list[BaseEstimator]:
    return [step for _, step in member.steps] if type(member) is Pipeline else [member]


def has_fast_path(member: BaseEstimator) -> bool:
    *transformers, svm = _get_steps(member)
    return isinstance(svm, LeastSquaresSVM) and all(
        isinstance(step, _KNOWN_TRANSFORMERS) for step in transformers
    )


def _transform_batches(member: BaseEstimator, X: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the input of the member's SVM for each batch of `X`."""
    for start in range(0, len(X), _BATCH_SIZE):
        batch = X[start : start + _BATCH_SIZE].astype(float)  # steps may work in place
        for step in _get_steps(member)[:-1]:
            if isinstance(step, _ARRAY_TRANSFORMERS):
                batch = step._transform_array(batch)
            else:
                batch = step.transform(batch)
        yield np.asarray(batch)


def predict_unchecked(member: BaseEstimator, X: np.ndarray) -> np.ndarray:
    """Return decision values or predicted targets, for a finite float64 matrix `X`."""
    svm = _get_steps(member)[-1]
    return np.concatenate(
        list(map(svm._predict_unchecked, _transform_batches(member, X)))
    )


def has_training_data(member: BaseEstimator, n_samples: int) -> bool:
    """Return whether `member` stores a transformed copy of all `n_samples` samples."""
    svm = _get_steps(member)[-1]
    return has_fast_path(member) and len(getattr(svm, "_X_train", ())) == n_samples


def strip_training_data(member: BaseEstimator) -> BaseEstimator:
    """Return a shallow copy of `member` without its training samples."""
    svm = copy(_get_steps(member)[-1])
    del svm._X_train
    if type(member) is not Pipeline:
        return svm
    return Pipeline([*member.steps[:-1], (member.steps[-1][0], svm)])


def restore_training_data(member: BaseEstimator, X: np.ndarray) -> None:
    """Undo `strip_training_data` in place, from the untransformed samples `X`."""
    svm = _get_steps(member)[-1]
    batches = _transform_batches(member, X)
    svm._X_train = np.concatenate(list(map(svm._solution.rescale, batches)))
