"""Out-of-fold permutation importances of the input columns."""

import time

import numpy as np
from scipy import sparse
from scipy.special import ndtr, softmax
from scipy.stats import false_discovery_control
from sklearn.preprocessing import StandardScaler
from sklearn.utils import gen_batches

from skdominance._indexing import MatrixLike
from skdominance._scoring.calibration import expand_class_columns
from skdominance.model_selection._context import SearchContext
from skdominance.model_selection._data import Dataset
from skdominance.model_selection._inspection._encoded import (
    BATCH_ELEMENTS,
    EncodedModel,
    mix_rows,
)
from skdominance.model_selection._inspection._out_of_fold import get_units, get_weights
from skdominance.model_selection._inspection._reduced_model import fit_reduced_model
from skdominance.model_selection._records import Selection
from skdominance.model_selection._split_plan import Rung

_MAX_MEMBER_FITS = 2  # in all folds together
_MIN_TEST_ROWS = 150  # a second fold is used if the first tests fewer
# Permuted rows, and their stored elements, that are predicted for all columns together.
_MAX_PREDICTED_ROWS = 8000
_MAX_PREDICTED_ELEMENTS = 4_000_000
# Permuted rows for each column. The preferred count limits the tested columns.
_MIN_DRAWS = 40
_PREFERRED_DRAWS = 100
_MAX_DRAWS = 1000
_MIN_TESTED_COLUMNS = 20
_MAX_SCREENING_ROWS = 1000
_BLOCK_COUNT = 4  # disjoint blocks of test rows, whose estimates show the spread
# With fewer groups no effect could be significant, so rows are the test's units.
_MIN_TEST_GROUPS = 20
# Expected fraction of uninformative columns among those with a positive importance.
_FALSE_DISCOVERY_RATE = 0.2


def compute_importances(
    context: SearchContext, rung: Rung, selection: Selection, deadline: float
) -> np.ndarray:
    """Return the increase in squared error, of shape (n_blocks, n_columns).

    The mean over the blocks is positive, or all of a column's entries are 0: unless the
    increase is significant. That test uses the absolute error, which has lighter tails.
    """
    data = context.data
    assert data.table is not None
    rng = np.random.default_rng(context.plan.seed)
    splits = rung.splits[-1:]  # of a forward split, the last has most training rows
    if len(splits[0][1]) < _MIN_TEST_ROWS:
        splits = rung.splits[:_MAX_MEMBER_FITS]
    increases = np.zeros((_BLOCK_COUNT, data.table.shape[1]))
    sums, squares = np.zeros((2, data.table.shape[1]))
    for train, test in splits:
        model = EncodedModel(
            fit_reduced_model(
                context, selection, train, _MAX_MEMBER_FITS // len(splits)
            )
        )
        columns, n_draws = _select_columns(model, data, train, len(splits), rng)
        rows = np.resize(rng.permutation(test), n_draws)
        losses = _compute_permuted_losses(model, data, rows, columns, rng)
        weights = get_weights(data, rows)[:, None]
        blocks = np.arange(n_draws) % len(test) % _BLOCK_COUNT
        differences = weights * (losses[:, 1:] - losses[:, :1])
        np.add.at(increases, np.ix_(blocks, columns), differences)
        errors = weights * np.sqrt(losses)
        totals = np.zeros((n_draws, len(columns)))
        units = get_units(data, rows)
        if units.max() < _MIN_TEST_GROUPS:
            units = np.arange(n_draws) % len(test)
        np.add.at(totals, units, errors[:, 1:] - errors[:, :1])
        sums[columns] += totals.sum(axis=0)
        squares[columns] += (totals**2).sum(axis=0)
        if time.time() > deadline:
            break
    p_values = np.ones(len(sums))
    tested = np.flatnonzero(np.isfinite(squares) & (squares > 0))
    p_values[tested] = false_discovery_control(
        ndtr(-sums[tested] / np.sqrt(squares[tested]))
    )
    is_significant = p_values < _FALSE_DISCOVERY_RATE
    return np.where(is_significant & (increases.sum(axis=0) > 0), increases, 0.0)


def _select_columns(
    model: EncodedModel,
    data: Dataset,
    train: np.ndarray,
    n_folds: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, int]:
    """Return the input columns to test, and the number of permuted rows for each.

    If the budget cannot test all, it keeps those most correlated with the target in the
    training rows, so that the choice is independent of the test rows.
    """
    assert data.table is not None
    rows = rng.permutation(train)[:_MAX_SCREENING_ROWS]
    encoded = model.encode_rows(data.table.take_rows(rows))
    budget = min(
        _MAX_PREDICTED_ROWS, _MAX_PREDICTED_ELEMENTS * len(rows) // (encoded.size + 1)
    )
    sources = model.encoder.source_
    columns = np.unique(sources)
    n_columns = max(budget // _PREFERRED_DRAWS, _MIN_TESTED_COLUMNS)
    if len(columns) > n_columns:
        is_sparse = sparse.issparse(encoded)
        scaled = StandardScaler(with_mean=not is_sparse).fit_transform(encoded)
        scaled = scaled if is_sparse else np.asarray(scaled)
        np.nan_to_num(scaled.data if is_sparse else scaled, copy=False)
        targets = _encode_targets(data, rows)
        scores = ((scaled.T @ (targets - targets.mean(axis=0))) ** 2).sum(axis=1)
        ranked = sources[np.argsort(-scores, kind="stable")]
        columns = ranked[np.sort(np.unique(ranked, return_index=True)[1])[:n_columns]]
    return columns, np.clip(budget // len(columns), _MIN_DRAWS, _MAX_DRAWS) // n_folds


def _encode_targets(data: Dataset, rows: np.ndarray) -> np.ndarray:
    """Return one column of real values, or one indicator for each class."""
    targets = data.y[rows, None]
    return targets if data.classes is None else targets == data.classes


def _compute_permuted_losses(
    model: EncodedModel,
    data: Dataset,
    rows: np.ndarray,
    columns: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return squared errors, (n_rows, 1 + n_columns): unchanged, then permuted."""
    assert data.table is not None
    encoded = model.encode_rows(data.table.take_rows(rows))
    stack = sparse.vstack if sparse.issparse(encoded) else np.vstack
    sources = model.encoder.source_
    columns = np.r_[-1, columns]  # no source is -1
    targets = _encode_targets(data, rows)
    losses = []
    for batch in gen_batches(len(columns), BATCH_ELEMENTS // (encoded.size + 1) + 1):
        mixed: MatrixLike = stack(
            [
                mix_rows(
                    sources == column, encoded[rng.permutation(len(rows))], encoded
                )
                for column in columns[batch]
            ]
        )
        outputs = model.predict_outputs(mixed)
        if data.classes is not None:
            outputs = _to_probabilities(model, outputs, data.classes)
        errors = outputs.reshape(-1, *targets.shape) - targets
        losses.append((errors**2).sum(axis=2))
    return np.concatenate(losses).T


def _to_probabilities(
    model: EncodedModel, outputs: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    """Return one column for each of `classes`, which a training fold may lack."""
    known = model.predictor.classes_
    if model.method == "predict_proba":
        return outputs @ (known[:, None] == classes)
    return softmax(expand_class_columns(outputs, known, classes), axis=1)
