"""Input checks common to several estimators."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, check_random_state, check_scalar, get_tags
from sklearn.utils.validation import has_fit_parameter

from skdominance._indexing import MatrixLike

Seed = int | np.random.RandomState | None


def check_real(value: object, name: str, **bounds: object) -> None:
    """Run `check_scalar` with `bounds`, and reject NaN and infinity, which pass it."""
    if not np.isfinite(check_scalar(value, name, Real, **bounds)):
        raise ValueError(f"{name} must be a finite number, got {value}.")


def check_weights(sample_weight: object, n_rows: int) -> np.ndarray:
    """Return one finite, non-negative weight for each row."""
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but there are {n_rows} rows. "
            "Pass one weight for each row."
        )
    if (weights < 0).any() or not weights.any():
        raise ValueError(
            "Sample weights must not be negative or all zero, but sample_weight has "
            f"minimum {weights.min():g} and maximum {weights.max():g}."
        )
    return weights


def select_weighted_rows(
    X: MatrixLike, y: MatrixLike, sample_weight: object
) -> tuple[MatrixLike, MatrixLike, np.ndarray | None]:
    """Return the rows of positive weight, with their weights as `to_frequencies`."""
    if sample_weight is None:
        return X, y, None
    weights = check_weights(sample_weight, X.shape[0])
    rows = np.flatnonzero(weights)
    return X[rows], None if y is None else y[rows], to_frequencies(weights[rows])


def to_frequencies(weights: np.ndarray) -> np.ndarray:
    """Return `weights` in units of rows: scaled up to mean 1 if their mean is lower."""
    return weights / min(1.0, weights.mean())


def check_weighted_classes(target: np.ndarray, weights: np.ndarray | None) -> None:
    """Raise unless two or more of the class indices `target` have positive weight."""
    if weights is not None and np.count_nonzero(np.bincount(target, weights)) < 2:
        raise ValueError(
            "sample_weight leaves only one class. Give rows of at least two classes a "
            "positive weight."
        )


def find_weighted_class_rows(
    estimator: BaseEstimator, target: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the indices of the rows whose class has a positive total weight.

    LIBSVM drops a zero-weight class but keeps it in `classes_`, which mislabels the
    others. A precomputed kernel keeps all rows, since its columns correspond to them.
    """
    if get_tags(estimator).input_tags.pairwise:
        return np.arange(len(target))
    return np.flatnonzero(np.bincount(target, weights)[target])


def normalize_weights(weights: np.ndarray) -> np.ndarray:
    """Scale the positive weights to mean 1, which the range of a penalty assumes."""
    return weights / weights[weights > 0].mean()


def make_fit_params(
    estimator: BaseEstimator,
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None = None,
) -> dict[str, ArrayLike]:
    """Return the keywords of `estimator.fit` that pass on the weights and groups.

    Every step of a pipeline gets those that its `fit` declares. A step that predicts
    always gets `sample_weight`, so that it raises if it cannot use the weights. The
    keywords are valid while scikit-learn's metadata routing is disabled.
    """
    if isinstance(estimator, Pipeline):
        return {
            f"{name}__{key}": value
            for name, step in estimator.steps
            for key, value in make_fit_params(step, sample_weight, groups).items()
        }
    params = {}
    if sample_weight is not None and (
        has_fit_parameter(estimator, "sample_weight") or hasattr(estimator, "predict")
    ):
        params["sample_weight"] = sample_weight
    if groups is not None and has_fit_parameter(estimator, "groups"):
        params["groups"] = groups
    return params


def draw_seed(random_state: Seed) -> int:
    """Turn scikit-learn's `random_state` into one integer."""
    return int(check_random_state(random_state).randint(np.iinfo(np.int32).max))


def get_final_step(estimator: BaseEstimator) -> tuple[str, BaseEstimator]:
    """Return the parameter prefix of a pipeline's final estimator, and that step."""
    if not isinstance(estimator, Pipeline):
        return "", estimator
    name, step = estimator.steps[-1]
    prefix, final = get_final_step(step)
    return f"{name}__{prefix}", final
