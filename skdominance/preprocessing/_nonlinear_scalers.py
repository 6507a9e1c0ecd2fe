"""Scalers that apply a nonlinear, optionally supervised, map to each column."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from skdominance._indexing import take_rows
from skdominance._numerics.encoded_target import EncodedTarget
from skdominance._numerics.moments import compute_column_moments
from skdominance._numerics.target import TargetType
from skdominance._validation import check_real, select_weighted_rows
from skdominance.preprocessing._scalers import ArrayScaler

# Bins per column. `find_bins` requires a power of two.
_SMALL_BIN_COUNT = 64
_LARGE_BIN_COUNT = 256
_MIN_ROWS_FOR_LARGE_BIN_COUNT = 4000  # more rows can resolve more thresholds
_MAX_ROWS = 30_000  # subsample size for computing bin edges and for boosting
# Elements, about 1 ms, up to which NumPy assigns bins, so that numba is not imported.
_MAX_BROADCAST_SIZE = 10_000
# An edge lies at this fraction of the interval between two training values. It is not
# 0.5, because test values often equal the midpoint.
_EDGE_POSITION = 0.4987
_CLIP_LIMIT = 4.0  # asymptote of the soft clipping, in standard deviations
# Output distance between a binary column's values: about sqrt(2), the root mean square
# distance between two values of a standardised column.
_BINARY_DISTANCE = 1.4

# SplitScaler grows n_rows // _ROWS_PER_TREE trees, clipped to the range below.
_ROWS_PER_TREE = 80
_MIN_TREES = 48
_MAX_TREES = 160
_ROW_FRACTION = 0.6  # fraction of the rows sampled per tree
_COLUMN_FRACTION = 0.4  # fraction of the columns sampled per tree level
_MAX_COLUMNS = 200  # columns sampled per tree level, to bound the cost
# Weight of SoftScaler's output in SplitScaler's, which keeps order between splits.
_SOFT_SCALING_WEIGHT = 0.25
_MIN_COLUMN_WEIGHT = 0.03  # weight of a column on which no tree split

# EffectScaler boosts for n_rows // _ROWS_PER_ROUND rounds, clipped to the range below.
_ROWS_PER_ROUND = 150
_MIN_ROUNDS = 20
_MAX_ROUNDS = 80


class SoftScaler(ArrayScaler):
    """Standardise the columns, but keep outliers and rare indicators from dominating.

    Z-scores are soft-clipped to (-4, 4) by ``z / sqrt(1 + (z / 4) ** 2)``, and can be
    mixed with standardised ranks, which remove skew. A column of two values is mapped
    to 0 and 1.4, whatever their frequencies.

    Parameters
    ----------
    rank_share : float, default=0.0
        The weight of the ranks, from 0 to 1. The z-scores have the remaining weight.

    Examples
    --------
    >>> from skdominance.preprocessing import SoftScaler
    >>> scaler = SoftScaler().fit([[1, 0], [2, 0], [3, 5]])
    >>> scaler.transform([[2, 5], [1e9, 0]]).round(1)
    array([[0. , 1.4],
           [4. , 0. ]])
    """

    def __init__(self, *, rank_share: float = 0.0) -> None:
        self.rank_share = rank_share

    def _fit_array(self, X: np.ndarray, weights: np.ndarray | None = None) -> None:
        check_real(self.rank_share, "rank_share", min_val=0, max_val=1)
        self._fit_soft_scaling(X, weights, self.rank_share)

    def _fit_soft_scaling(
        self, X: np.ndarray, weights: np.ndarray | None, rank_weight: float
    ) -> None:
        """Fit the map ``_slope * u / sqrt(1 + u ** 2) + _steps[bin]``, u = z / 4."""
        mean, variance = compute_column_moments(X, weights)
        low = X.min(axis=0)
        high = X.max(axis=0)
        is_binary = ((low == X) | (high == X)).all(axis=0)
        self._centre = np.where(is_binary, low, mean)
        scale = np.where(is_binary, high - low, np.sqrt(variance))
        self._factor = 1 / np.where(scale > 0, scale, np.inf) / _CLIP_LIMIT
        binary_slope = _BINARY_DISTANCE * math.hypot(
            1, _CLIP_LIMIT
        )  # cancels the clipping at z=1
        self._slope = np.where(is_binary, binary_slope, _CLIP_LIMIT * (1 - rank_weight))
        self._steps: np.ndarray | None = None
        if rank_weight:
            rows = _draw_subsample(len(X))
            self._edges, bin_fractions = _compute_quantile_bins(
                X[rows], take_rows(weights, rows)
            )
            ranks = (
                bin_fractions.cumsum(axis=1) - bin_fractions / 2 - 0.5
            ) * math.sqrt(12)
            self._steps = ranks * rank_weight * ~is_binary[:, None]

    def _assign_bins(self, X: np.ndarray) -> np.ndarray:
        if X.size <= _MAX_BROADCAST_SIZE:
            return (self._edges < X[:, :, None]).sum(axis=2, dtype=np.uint8)
        from skdominance.preprocessing._boosting import find_bins

        return find_bins(np.ascontiguousarray(X), self._edges)

    def _transform_array(self, X: np.ndarray) -> np.ndarray:
        scaled = X - self._centre
        scaled *= self._factor
        scaled.clip(-1e9, 1e9, out=scaled)
        denominator = scaled * scaled
        denominator += 1
        scaled /= np.sqrt(denominator, out=denominator)
        scaled *= self._slope
        if self._steps is not None:
            scaled += self._steps[np.arange(X.shape[1]), self._assign_bins(X)]
        return scaled


class SupervisedScaler(SoftScaler):
    """Base class that validates input for `_fit_supervised`, which the search calls."""

    def __init__(self, *, target_type: TargetType = "auto") -> None:
        self.target_type = target_type

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn the scaling from the targets.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Class labels or numbers.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights. An integer weight counts as that many copies of the row.

        Returns
        -------
        self : object
            The fitted scaler.
        """
        X, y = validate_data(self, X, y, dtype=np.float64)
        X_train, y_train, weights = select_weighted_rows(X, y, sample_weight)
        targets = EncodedTarget.from_target(y_train, self.target_type, weights)
        self._fit_supervised(X_train, targets)
        return self

    def _fit_supervised(self, X: np.ndarray, targets: EncodedTarget) -> None:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class SplitScaler(SupervisedScaler):
    """Expand each column at the thresholds where shallow boosted trees split it.

    The distance between two values grows with the split gain between them, and columns
    without splits get a weight near zero. A kernel model after this scaler can fit
    sharp thresholds as trees do. The trees themselves are discarded.

    Parameters
    ----------
    target_type : {"auto", "classes", "continuous"}, default="auto"
        How to interpret `y`, as in :class:`~skdominance.preprocessing.TableEncoder`.

    Examples
    --------
    >>> import numpy as np
    >>> from skdominance.preprocessing import SplitScaler
    >>> X = np.arange(60.0)[:, None]
    >>> scaler = SplitScaler().fit(X, X[:, 0] > 40)
    >>> np.diff(scaler.transform([[0], [30], [50]]).ravel()).round()
    array([0., 2.])
    """

    def _fit_supervised(self, X: np.ndarray, targets: EncodedTarget) -> None:
        self._fit_soft_scaling(X, targets.sample_weight, rank_weight=0.5)
        assert self._steps is not None
        rows = _draw_subsample(len(X))
        bins = self._assign_bins(X[rows])
        row_weights = targets.within_class_weights[rows]
        gains = _compute_split_gains(
            bins, targets.encode_rows(rows), row_weights, self._steps.shape[1]
        )
        steps = gains.cumsum(axis=1)
        row_steps = steps[np.arange(X.shape[1]), bins]
        step_std = compute_column_moments(row_steps, row_weights)[1] ** 0.5
        weights = np.sqrt(step_std / (step_std.max() or 1.0)) + _MIN_COLUMN_WEIGHT
        steps *= (1 - _SOFT_SCALING_WEIGHT) / np.where(step_std > 0, step_std, np.inf)[
            :, None
        ]
        self._steps = (steps + _SOFT_SCALING_WEIGHT * self._steps) * weights[:, None]
        self._slope = _SOFT_SCALING_WEIGHT * self._slope * weights


class EffectScaler(SupervisedScaler):
    """Replace each column by its effect on `y`, in an additive model of all columns.

    The effects are step functions, fitted by boosting. For classes they are log odds of
    the most frequent class against the rest. They need not be monotonic, so `y` becomes
    linear in a column such as an age or a code, and the SVM adds the interactions.

    Parameters
    ----------
    target_type : {"auto", "classes", "continuous"}, default="auto"
        How to interpret `y`, as in :class:`~skdominance.preprocessing.TableEncoder`.

    Examples
    --------
    >>> import numpy as np
    >>> from skdominance.preprocessing import EffectScaler
    >>> X = np.arange(60.0)[:, None]
    >>> scaler = EffectScaler().fit(X, abs(X[:, 0] - 30) > 10)
    >>> np.sign(scaler.transform([[5], [30], [55]]).ravel())
    array([ 1., -1.,  1.])
    """

    def _fit_supervised(self, X: np.ndarray, targets: EncodedTarget) -> None:
        from skdominance.preprocessing._boosting import add_effects

        self._fit_soft_scaling(X, targets.sample_weight, rank_weight=0.5)
        assert self._steps is not None
        rows = _draw_subsample(len(X))
        bins = np.ascontiguousarray(self._assign_bins(X[rows]).T)
        y = targets.values[rows]
        weights = targets.weights[rows]
        n_rows = weights.sum()
        if targets.are_classes:
            y = y == np.bincount(y, weights).argmax()
            intercept = logit((weights @ y + 0.5) / (n_rows + 1))
        else:
            intercept = weights @ y / n_rows
        scores = np.full(len(y), intercept)
        effects = np.zeros_like(self._steps)
        n_bins = bins.max(axis=1).astype(np.intp) + 1
        hessians = weights
        for _ in range(
            int(np.clip(n_rows / _ROWS_PER_ROUND, _MIN_ROUNDS, _MAX_ROUNDS))
        ):
            predictions = expit(scores) if targets.are_classes else scores
            if targets.are_classes:
                hessians = weights * predictions * (1 - predictions)
            gradients = weights * (y - predictions)
            noise_variance = gradients @ (y - predictions) / (hessians.sum() or 1.0)
            add_effects(
                bins, n_bins, gradients, hessians, noise_variance, scores, effects
            )
        # Bins above the subsample's highest bin get that bin's effect.
        source_bins = np.minimum(np.arange(effects.shape[1]), n_bins[:, None] - 1)
        self._steps = np.take_along_axis(effects, source_bins, axis=1)
        self._slope = np.zeros_like(self._slope)


def _draw_subsample(n_rows: int) -> np.ndarray:
    if n_rows <= _MAX_ROWS:
        return np.arange(n_rows)
    return np.random.default_rng(0).choice(n_rows, _MAX_ROWS, replace=False)


def _compute_quantile_bins(
    X: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's bin edges, and the fraction of the rows in each bin.

    The shapes are (n_features, n_bins - 1), padded with the largest float, and
    (n_features, n_bins). Edges lie between values, so rounding cannot change a bin.
    """
    sorted_values = np.sort(X.T, axis=1)
    n_columns = X.shape[1]
    n_rows = len(X) if weights is None else weights.sum()
    n_bins = (
        _SMALL_BIN_COUNT if n_rows < _MIN_ROWS_FOR_LARGE_BIN_COUNT else _LARGE_BIN_COUNT
    )
    # Candidate edge k follows sorted_values[columns[k], lower_index[k]].
    columns, lower_index = (sorted_values[:, 1:] > sorted_values[:, :-1]).nonzero()
    n_below = lower_index + 1
    if weights is not None:
        n_below = weights[X.T.argsort(axis=1)].cumsum(axis=1)[columns, lower_index]
    # Bins have equal row counts, except that the count of a frequent value, such as
    # zero, is capped. Otherwise few bins would remain for the other values.
    is_first = np.diff(columns, prepend=-1) > 0
    counts = np.where(is_first, n_below, np.diff(n_below, prepend=0))
    capped_counts = np.minimum(counts, max(1, n_rows // (4 * n_bins)))
    totals = np.bincount(columns, capped_counts, n_columns)
    cumulative_counts = capped_counts.cumsum() - (totals.cumsum() - totals)[columns]
    quantiles = (cumulative_counts * n_bins / (totals[columns] + 1)).astype(np.intp)
    is_kept = (np.diff(quantiles + columns * n_bins, prepend=-1) > 0) & (quantiles > 0)
    is_kept |= np.bincount(columns, minlength=n_columns)[columns] < n_bins
    columns = columns[is_kept]
    lower_index = lower_index[is_kept]
    edge_indices = np.arange(len(columns)) - np.searchsorted(columns, columns)
    edges = np.full((n_columns, n_bins - 1), np.finfo(float).max)
    low = sorted_values[columns, lower_index]
    high = sorted_values[columns, lower_index + 1]
    edges[columns, edge_indices] = low + (high - low) * _EDGE_POSITION
    cdf = np.ones((n_columns, n_bins))
    cdf[columns, edge_indices] = n_below[is_kept] / n_rows
    return edges, np.diff(cdf, axis=1, prepend=0)


def _compute_split_gains(
    bins: np.ndarray, outputs: np.ndarray, weights: np.ndarray, max_bins: int
) -> np.ndarray:
    """Boost trees on `outputs`, and return the total split gain below each bin.

    `bins` has shape (n_samples, n_features), and the result (n_features, max_bins).
    """
    from skdominance.preprocessing._boosting import DEPTH, add_split_gains

    n_rows, n_columns = bins.shape
    rng = np.random.default_rng(0)
    residuals = np.ones((n_rows, outputs.shape[1] + 1), np.float32)
    residuals[:, :-1] = outputs - np.average(outputs, 0, weights)
    residuals *= weights[:, None]
    n_sampled = min(max(2, int(_COLUMN_FRACTION * n_columns)), _MAX_COLUMNS)
    bins_by_column = np.ascontiguousarray(bins.T)
    n_bins = bins.max(axis=0).astype(np.intp) + 1
    n_trees = int(np.clip(weights.sum() / _ROWS_PER_TREE, _MIN_TREES, _MAX_TREES))
    sampled_columns = rng.random((n_trees, DEPTH, n_columns)).argsort(axis=2)[
        ..., :n_sampled
    ]
    gains = np.zeros((n_columns, max_bins))
    width_hint = (0, 1) if outputs.shape[1] == 1 else residuals[0]
    for columns in np.ascontiguousarray(sampled_columns):
        row_indices = np.flatnonzero(rng.random(n_rows) < _ROW_FRACTION)
        gain_noise = rng.uniform(0.5, 1.0, 512)
        add_split_gains(
            bins_by_column,
            n_bins,
            residuals,
            width_hint,
            row_indices,
            columns,
            gain_noise,
            gains,
        )
    return gains
