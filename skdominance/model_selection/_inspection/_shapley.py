"""Sampled Shapley values of the input columns, against a synthetic background."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from skdominance._indexing import MatrixLike
from skdominance.model_selection._data import Dataset
from skdominance.model_selection._inspection._encoded import (
    BATCH_ELEMENTS,
    EncodedModel,
    mix_rows,
)
from skdominance.model_selection._inspection._out_of_fold import get_weights

_MAX_BACKGROUND_ROWS = 32
# Background rows times columns. An explained row takes twice as many predictions.
_MAX_BACKGROUND_ELEMENTS = 2048
# Training rows for each background row. With fewer, it would reproduce one of them.
_MIN_ROWS_PER_BACKGROUND_ROW = 4
# Rows drawn for each background row, to estimate the quantiles of the columns.
_DRAWS_PER_BACKGROUND_ROW = 64
# Dense rows that are explained together, which amortises the overhead of a prediction.
_BATCH_ROWS = 16


@dataclass(frozen=True)
class Explanation:
    """The contribution of each column to each prediction.

    ``base_values + contributions.sum(axis=1)`` equals `predict` in regression, and
    `predict_proba` in classification. For a classifier without probabilities it equals
    `decision_function`, and the arrays have a class axis only if that has one.

    Attributes
    ----------
    contributions : ndarray of shape (n_rows, n_columns[, n_classes])
        Shapley values, in the unit of the prediction.
    base_values : ndarray of shape (n_rows[, n_classes])
        The mean prediction over the background. It is equal in all rows.
    feature_names : ndarray of shape (n_columns,)
        The names of the columns.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skdominance import SAMOMSSearchCV
    >>> X, y = load_iris(return_X_y=True)
    >>> search = SAMOMSSearchCV(n_iter=4, random_state=0).fit(X, y)
    >>> search.explain_predictions(X[:2]).contributions.shape
    (2, 4, 3)
    """

    contributions: np.ndarray
    base_values: np.ndarray
    feature_names: np.ndarray


def make_background(model: EncodedModel, data: Dataset) -> MatrixLike:
    """Return a few encoded synthetic rows that represent the weighted training rows.

    Each column holds its own equally spaced quantiles. They are ordered by the ranks of
    a few sampled rows, which keeps the columns' dependence but not those rows' values.
    The background of a sparse matrix is one row of zeros.
    """
    table = data.table
    assert table is not None
    if sparse.issparse(table.values):
        zeros = sparse.csr_array((1, table.shape[1]))
        return model.encode_rows(replace(table, values=zeros))
    rows = data.used_rows
    size = min(
        _MAX_BACKGROUND_ELEMENTS // len(table.columns.used),
        len(rows) // _MIN_ROWS_PER_BACKGROUND_ROW,
    )
    size = np.clip(size, 1, _MAX_BACKGROUND_ROWS)
    step = _DRAWS_PER_BACKGROUND_ROW
    rng = np.random.default_rng(0)
    weights = get_weights(data, rows)
    values = table.values[rng.choice(rows, size * step, p=weights / len(rows))]
    quantiles = np.sort(values, axis=0)[step // 2 :: step]
    # Random tie breaks, as equal ones would make discrete columns dependent.
    order = np.lexsort([rng.random(quantiles.shape), values[:size]], axis=0)
    synthetic = np.take_along_axis(quantiles, order.argsort(axis=0), axis=0)
    return model.encode_rows(replace(table, values=synthetic))


def explain_rows(
    model: EncodedModel, X: MatrixLike, background: MatrixLike
) -> Explanation:
    """Return the Shapley values of the raw rows `X`.

    From each background row, the columns change to the explained row's values in a
    random order, and in its reverse. A column's contribution is the mean change in the
    prediction at its step. Such a pair of orders is exact for interactions of two
    columns. A row's result does not depend on the other rows.
    """
    encoded = model.encode_rows(X)
    sources = model.encoder.source_
    columns = model.encoder.columns_
    base_outputs = model.predict_outputs(background)
    n_rows = encoded.shape[0]
    contributions = np.zeros((n_rows, len(columns), *base_outputs.shape[1:]))
    is_sparse = sparse.issparse(encoded)
    for batch in gen_batches(n_rows, 1 if is_sparse else _BATCH_ROWS):
        rows = encoded[batch]
        # A zero of a sparse row equals the background, and contributes nothing.
        players = np.unique(sources[rows.indices] if is_sparse else sources)
        if len(players):
            ranks = _draw_ranks(len(base_outputs), len(players))
            encoded_ranks = ranks[:, players.searchsorted(sources) % len(players)]
            outputs = _predict_paths(
                model.predict_outputs, rows, background, encoded_ranks, len(players)
            )
            changes = outputs.copy()
            changes[:, :, 0] -= base_outputs.repeat(2, axis=0)
            changes[:, :, 1:] -= outputs[:, :, :-1]
            paths = np.arange(len(ranks))[:, None]
            contributions[batch, players] = changes[:, paths, ranks].mean(axis=1)
    return Explanation(
        contributions,
        base_outputs.mean(axis=0, keepdims=True).repeat(n_rows, axis=0),
        np.array(list(map(columns.get_name, range(len(columns)))), dtype=object),
    )


def _draw_ranks(n_pairs: int, n_players: int) -> np.ndarray:
    """Return (2 * n_pairs, n_players) permutations, each followed by its reverse."""
    keys = np.random.default_rng(0).random((n_pairs, n_players)).repeat(2, axis=0)
    keys[1::2] *= -1
    return keys.argsort(axis=1).argsort(axis=1)


def _predict_paths(
    predict: Callable[[MatrixLike], np.ndarray],
    rows: MatrixLike,
    background: MatrixLike,
    ranks: np.ndarray,
    n_steps: int,
) -> np.ndarray:
    """Return outputs of shape (n_rows, n_paths, n_steps, ...).

    At step s of path p, the encoded columns with ``ranks[p] <= s`` come from the row,
    and the others from background row ``p // 2``.
    """
    shape = rows.shape[0], len(ranks), n_steps
    indices = np.indices(shape).reshape(3, -1)
    outputs = []
    for batch in gen_batches(indices.shape[1], BATCH_ELEMENTS // rows.shape[1] + 1):
        row, path, step = indices[:, batch]
        mask = ranks[path] <= step[:, None]
        outputs.append(predict(mix_rows(mask, rows[row], background[path // 2])))
    return np.concatenate(outputs).reshape(*shape, *outputs[0].shape[1:])
