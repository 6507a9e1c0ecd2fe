"""Prediction intervals: conformal, on residuals divided by a model of their size."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.tree import ExtraTreeRegressor

from skdominance._indexing import MatrixLike
from skdominance.model_selection._inspection._conformal import (
    ScoreDistribution,
    compute_quantiles,
)
from skdominance.model_selection._inspection._encoded import to_dense
from skdominance.model_selection._inspection._out_of_fold import OutOfFold
from skdominance.preprocessing import TableEncoder

_NATURAL_RANGES = ((0, 1), (0, np.inf), (-np.inf, 0), (-np.inf, np.inf))
_MAX_COLUMNS = 50  # encoded columns that the scale depends on
# Total relevance that is spread over all columns, as an unimportant one may matter
# outside the data.
_MIN_TOTAL_RELEVANCE = 0.1
_TREE_PAIR_COUNT = 12  # the trees of a pair train on complementary halves of the units
_MAX_TREE_ROWS = 2000  # bounds the time of one tree
_MAX_LEAVES = 24  # bounds the size of the saved model
_MIN_LEAF_ROWS = 8  # a mean of fewer residuals is mostly noise
# A multiple of the mean estimated size is added to each estimate. A large one gives
# nearly constant widths, which are narrower where the estimates are mostly noise.
_FLOOR_RATIOS = (0.05, 0.3, 1.0, 4.0, 100.0)
# Rows beyond this quantile of the training rows' distances are outside the data.
_DISTANCE_QUANTILE = 0.995
# Scores are skewed if their shortest interval has at most this fraction of the
# symmetric one's width, at this coverage. A smaller gain may be noise.
_MAX_SKEWED_WIDTH = 0.93
_SKEW_COVERAGE = 0.9
# Smallest fraction of the uncovered rows in one tail, whose last quantiles are noisy.
_MIN_TAIL_FRACTION = 0.1


class IntervalModel:
    """Predicts ``prediction + scale(x) * offsets``, with quantiles as the offsets.

    Parameters
    ----------
    out_of_fold : OutOfFold
        The predictions of the model.
    encoded : array of shape (n_tested_rows, n_encoded_columns)
        The encoded rows of `out_of_fold`.
    background : array of shape (n_background_rows, n_encoded_columns)
        Encoded rows that represent the training data.
    relevances : dict
        For each encoded column that the scale may depend on, the fraction of the
        target's variance that it is taken to explain.
    refit_ratio : float
        The size of the refitted model's residuals over that of the fold models'.
    bounds : (float, float)
        The natural range of the target.
    """

    def __init__(
        self,
        out_of_fold: OutOfFold,
        encoded: MatrixLike,
        background: MatrixLike,
        relevances: dict[int, float],
        refit_ratio: float,
        bounds: tuple[float, float],
    ) -> None:
        self._bounds = bounds
        self._columns = list(relevances)
        # Computing in units of the target's deviation keeps the trees' float32 finite.
        self._mean = float(out_of_fold.target.mean())
        self._unit = float(out_of_fold.target.std()) or 1.0
        values = np.ma.masked_invalid(to_dense(encoded[:, self._columns]))
        self._centers = values.mean(axis=0).filled(0)
        deviations = values.std(axis=0)
        self._slopes = (np.sqrt(list(relevances.values())) / deviations).filled(0)
        self._anchors = self._standardize_rows(background)
        standardized = self._standardize_rows(encoded)
        distances = cdist(standardized, self._anchors).min(axis=1)
        self._max_distance = float(np.quantile(distances, _DISTANCE_QUANTILE))

        residuals = (out_of_fold.target - out_of_fold.values) / self._unit
        features = self._make_features(standardized, out_of_fold.values)
        sizes = self._fit_trees(features, residuals, out_of_fold)
        self._floor = _select_floor(sizes, residuals, out_of_fold.weights)
        self._normalizer = float(sizes.mean() / (sizes.mean() + self._floor))
        scores = refit_ratio * residuals / self._compute_scales(sizes, standardized)
        self._scores = ScoreDistribution.from_scores(np.abs(scores), out_of_fold)
        self._signed_quantiles = compute_quantiles(scores, out_of_fold.weights)
        self._lower_fraction = _find_lower_tail_fraction(self._signed_quantiles)

    def predict_interval(
        self, encoded: MatrixLike, predictions: np.ndarray, coverage: float
    ) -> np.ndarray:
        """Return the lower and upper bounds, of shape (n_rows, 2)."""
        offsets = self._scores.get_threshold(coverage) * np.array([-1, 1])
        if self._lower_fraction is not None and np.isfinite(offsets).all():
            level = self._scores.get_level(coverage)
            start = self._lower_fraction * (1 - level)
            offsets = np.quantile(self._signed_quantiles, [start, start + level])
        standardized = self._standardize_rows(encoded)
        features = self._make_features(standardized, predictions)
        roots = [tree.predict(features, check_input=False) for tree in self._trees]
        scales = self._compute_scales(np.mean(roots, axis=0) ** 2, standardized)
        intervals = predictions[:, None] + self._unit * np.outer(scales, offsets)
        return intervals.clip(*self._bounds)

    def _standardize_rows(self, encoded: MatrixLike) -> np.ndarray:
        values = to_dense(encoded[:, self._columns]) - self._centers
        return np.nan_to_num(values * self._slopes)

    def _make_features(
        self, standardized: np.ndarray, predictions: np.ndarray
    ) -> np.ndarray:
        features = np.c_[standardized, (predictions - self._mean) / self._unit]
        return features.clip(-1e30, 1e30).astype(np.float32)

    def _compute_scales(
        self, sizes: np.ndarray, standardized: np.ndarray
    ) -> np.ndarray:
        """Add a term that grows with the distance beyond the training data."""
        distances = cdist(standardized, self._anchors).min(axis=1)
        excess = np.maximum(distances - self._max_distance, 0)
        return np.hypot((sizes + self._floor) * self._normalizer, np.log1p(excess))

    def _fit_trees(
        self, features: np.ndarray, residuals: np.ndarray, out_of_fold: OutOfFold
    ) -> np.ndarray:
        """Return each residual's size, as estimated by trees without its unit.

        The trees average the root of the size, which an outlier moves less.
        """
        rng = np.random.default_rng(0)
        roots = np.sqrt(np.abs(residuals))
        estimates = np.zeros(len(roots))
        units = out_of_fold.units
        self._trees = []
        for seed in range(_TREE_PAIR_COUNT):
            halves = rng.permutation(units.max() + 1)[units] % 2
            for half in (0, 1):
                train = rng.permutation(np.flatnonzero(halves != half))[:_MAX_TREE_ROWS]
                tree = ExtraTreeRegressor(
                    max_leaf_nodes=_MAX_LEAVES,
                    min_samples_leaf=_MIN_LEAF_ROWS,
                    random_state=seed,
                ).fit(features[train], roots[train], check_input=False)
                test = halves == half
                estimates[test] += tree.predict(features[test], check_input=False)
                self._trees.append(tree)
        return (estimates / _TREE_PAIR_COUNT) ** 2 + np.finfo(float).eps


def select_scale_columns(
    encoded: MatrixLike, encoder: TableEncoder, importances: np.ndarray
) -> dict[int, float]:
    """Return the `relevances` of an `IntervalModel`, from the inputs' importances.

    Of categories and text it takes only indicators. Their other encodings were fitted
    to these rows' targets, and would reveal the residuals.
    """
    sources = encoder.source_
    schema = encoder.columns_
    relevances = importances + _MIN_TOTAL_RELEVANCE / len(schema.used)
    relevances = relevances[sources] / np.bincount(sources)[sources]
    columns = np.argsort(-relevances, kind="stable")[:_MAX_COLUMNS]
    is_numeric = np.isin(
        sources[columns], schema.find_columns("number", "flag", "date")
    )
    is_indicator = np.isin(to_dense(encoded[:, columns]), (0, 1)).all(axis=0)
    return {
        int(index): relevances[index] for index in columns[is_numeric | is_indicator]
    }


def find_natural_range(target: np.ndarray) -> tuple[float, float]:
    """Return the first of the usual ranges that holds all of `target`."""
    return next(
        (low, high)
        for low, high in _NATURAL_RANGES
        if low <= target.min() and target.max() <= high
    )


def _select_floor(
    sizes: np.ndarray, residuals: np.ndarray, weights: np.ndarray
) -> float:
    """Return the floor of highest likelihood, for Laplace-distributed residuals."""
    floors = sizes.mean() * np.array(_FLOOR_RATIOS)
    scales = sizes + floors[:, None]
    mean_scores = np.average(np.abs(residuals) / scales, axis=1, weights=weights)
    losses = np.average(np.log(scales), axis=1, weights=weights) + np.log(mean_scores)
    return float(floors[losses.argmin()])


def _find_lower_tail_fraction(quantiles: np.ndarray) -> float | None:
    """Return the fraction of uncovered scores that lies below the shortest interval.

    Return None unless that interval is clearly shorter than the symmetric one.
    """
    span = int(_SKEW_COVERAGE * len(quantiles))
    widths = quantiles[span:] - quantiles[:-span]
    if widths.min() >= _MAX_SKEWED_WIDTH * 2 * np.sort(np.abs(quantiles))[span]:
        return None
    fraction = widths.argmin() / len(widths)
    return float(np.clip(fraction, _MIN_TAIL_FRACTION, 1 - _MIN_TAIL_FRACTION))
