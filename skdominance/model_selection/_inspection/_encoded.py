"""Predict from encoded rows in which some input columns come from other rows.

A built-in model starts with an encoder, whose `source_` gives the input column of each
encoded column. Exchanging all encoded columns of one source equals exchanging the raw
values, and parses no text or date again.
"""

import warnings
from copy import copy

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.preprocessing import FunctionTransformer

from skdominance._indexing import MatrixLike
from skdominance._threads import suppress_metric_warnings
from skdominance.calibration import CalibratedModel

#: Elements of one batch of mixed rows: 32 MB as float64.
BATCH_ELEMENTS = 4_000_000


class EncodedModel:
    """A fitted built-in model, split into its encoder and all later steps."""

    def __init__(self, model: BaseEstimator) -> None:
        self.predictor = pipeline = copy(model)
        if isinstance(model, CalibratedModel):
            self.predictor.estimator_ = pipeline = copy(model.estimator_)
        # A slice of the pipeline would lose the fitted attributes of a subclass.
        (name, self.encoder), *later_steps = pipeline.steps
        identity = FunctionTransformer().set_output(transform="default")
        pipeline.steps = [(name, identity), *later_steps]
        self.method = "predict"
        if is_classifier(model):
            has_probabilities = hasattr(model, "predict_proba")
            self.method = "predict_proba" if has_probabilities else "decision_function"

    def encode_rows(self, X: MatrixLike) -> MatrixLike:
        """Return raw rows or a `Table` as a float array, or as a sparse array."""
        encoded = self.encoder.transform(X)
        return encoded.tocsr() if sparse.issparse(encoded) else np.asarray(encoded)

    def predict_outputs(self, encoded: MatrixLike) -> np.ndarray:
        """Return probabilities, or else decision values, or else real values."""
        with suppress_metric_warnings:
            # Under transform_output="pandas", the steps were fitted on named columns.
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            return getattr(self.predictor, self.method)(encoded)


def mix_rows(mask: np.ndarray, selected: MatrixLike, other: MatrixLike) -> MatrixLike:
    """Return ``np.where(mask, selected, other)``, for sparse arrays too."""
    if sparse.issparse(selected):
        return (selected * mask + other * ~mask).tocsr()
    return np.where(mask, selected, other)


def to_dense(X: MatrixLike) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else X
