"""Find the input columns that a built-in model uses."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.preprocessing import Normalizer

from skdominance.calibration import CalibratedModel
from skdominance.model_selection._evaluation._cached import split_pipeline
from skdominance.model_selection._evaluation._fold_steps import trace_source_columns
from skdominance.preprocessing import RowNormalizer


def find_used_columns(
    model: BaseEstimator, sources: np.ndarray | None = None
) -> np.ndarray:
    """Return the positions of the user's columns on which a fitted model depends."""
    is_wrapped = isinstance(model, CalibratedModel)
    steps, last = split_pipeline(model.estimator_ if is_wrapped else model)
    columns: np.ndarray = steps.pop(0).source_ if sources is None else sources
    for step in steps:
        kept = trace_source_columns(step, columns)
        if kept is None or isinstance(step, Normalizer | RowNormalizer):
            return np.unique(columns)  # this step mixes all of its input columns
        columns = kept
    members = [find_used_columns(m, columns) for m in getattr(last, "estimators_", ())]
    return np.unique(np.concatenate(members or [columns]))
