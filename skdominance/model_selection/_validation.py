"""Validate `X`, `y`, weights and groups for the built-in spaces."""

import warnings
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import chdtr, lambertw
from sklearn.utils import column_or_1d, indexable

from skdominance._indexing import MatrixLike
from skdominance._scoring.predictions import (
    SQUARED_SCORES,
    compute_balanced_weights,
    is_metric_scorer,
)
from skdominance._splits import encode_by_appearance
from skdominance._tabular.containers import check_size, convert_table
from skdominance._tabular.group_counters import mark_group_counters
from skdominance._tabular.labels import check_label_variants
from skdominance._tabular.leaks import warn_identifier_leakage
from skdominance._tabular.reading import read_table
from skdominance._tabular.table import Table
from skdominance._validation import check_weights, normalize_weights
from skdominance.model_selection._data import (
    Dataset,
    check_real_target,
    describe_first_null,
    encode_classes,
    encode_groups,
    make_missing_target_error,
    to_lossless_array,
)
from skdominance.model_selection._metadata import (
    Metadata,
    make_score_params,
)
from skdominance.model_selection._records import Params
from skdominance.model_selection._scoring import Scoring
from skdominance.svm import MAX_ROWS_TIMES_CLASSES

MAX_ROWS = 2_000_000
MAX_CLASSES = 1000

_REGRESSION_HINT = "For a numeric target, pass task='regression'."
# Numeric labels are rejected as a regression target if they exceed a number of distinct
# values, and a fraction of those values occur once. The second pair of thresholds
# applies only to non-consecutive values, as class codes are consecutive.
_FEW_VALUES = 10
_FEW_VALUES_SINGLETON_FRACTION = 0.6
_MANY_VALUES = 50
_MANY_VALUES_SINGLETON_FRACTION = 0.25
# Distinct extreme targets from which the tail is estimated.
_TAIL_SIZE = 40
# An isolated target is at least 5 times as far from the median as the next one.
_MIN_LOG_GAP = np.log(5)
# A spacing of a Pareto tail exceeds this multiple of the mean with probability < 0.001.
_MIN_SPACING_RATIO = 10
# Significance level at which counts of equal rows are too even for random sampling.
_DISPERSION_LEVEL = 1e-3
# Fraction of duplicate rows above which to warn; real tables often hold a few.
_DUPLICATE_WARNING_FRACTION = 0.2
# With fewer distinct rows, a common divisor of their counts may be a coincidence.
_MIN_DISTINCT_ROWS = 12


def read_dataset(X: MatrixLike, y: MatrixLike, *, is_regression: bool) -> Dataset:
    """Validate `y` and the row count, before the more costly parsing of `X`."""
    if y is None:
        raise make_missing_target_error()
    if (y := to_lossless_array(y)).shape[1:] not in ((), (1,)):
        raise ValueError(
            f"y should be a 1d array, got shape {y.shape}. For several targets, wrap "
            "the search in MultiOutputRegressor or MultiOutputClassifier. Convert "
            "one-hot columns into one column of labels."
        )
    X, y = indexable(convert_table(X), column_or_1d(y, warn=True))
    if len(y) > MAX_ROWS:
        raise ValueError(
            f"The built-in space takes at most {MAX_ROWS:,} rows, got {len(y):,}. Fit "
            "on a sample of them, or search an estimator such as "
            "HistGradientBoostingClassifier."
        )
    metadata = Metadata({}, {}, {})
    if is_regression and y.dtype.kind in "mM":
        raise ValueError(
            f"y holds times ({y.dtype}). Convert them to numbers in a unit of your "
            "choice, as y.dt.total_seconds() does for durations."
        )
    if is_regression:
        try:
            y = check_real_target(y)
        except (TypeError, ValueError) as error:
            raise ValueError(
                "task='regression' needs a finite number in y for each row. Drop the "
                "rows without one, or for classes leave task unset."
                f"{describe_first_null(y)} Cause: {error}"
            ) from None
        _warn_isolated_targets(y)
        return Dataset(X, y, metadata, y)
    if y.dtype == object and all(isinstance(label, float) for label in y):
        y = y.astype(float)
    if y.dtype.kind == "f" and np.isfinite(y).all() and (y % 1).any():
        raise ValueError(f"Unknown label type: continuous. {_REGRESSION_HINT}")
    target, classes = encode_classes(y)
    check_label_variants({"y": classes.tolist()})
    _check_classes(classes, np.bincount(target))
    # Booleans or integers of dtype object would be rejected by scikit-learn's SVC.
    return Dataset(X, classes[target], metadata, target, classes)


def _warn_isolated_targets(y: np.ndarray) -> None:
    """Warn if a few targets are farther from the rest than a heavy tail explains.

    Sort the distances d from the median in descending order. In a Pareto tail of any
    index, the spacings ``k * log(d[k] / d[k + 1])`` are independent and exponential
    with one mean (Hill, 1975), so each is compared with the mean of those after it.
    """
    distances = np.abs(y - np.median(y))
    tail, counts = np.unique(distances[distances > 0], return_counts=True)
    log_ratios = np.diff(np.log(tail))[::-1][:_TAIL_SIZE]
    n_beyond = counts[::-1].cumsum()[: len(log_ratios)]
    spacings = log_ratios * np.arange(1, len(log_ratios) + 1)
    for index in np.flatnonzero(log_ratios[: len(spacings) // 2] > _MIN_LOG_GAP)[::-1]:
        if spacings[index] > _MIN_SPACING_RATIO * spacings[index + 1 :].mean():
            row = distances.argmax()
            warnings.warn(
                f"y has {n_beyond[index]} extreme value(s) far from all others, such "
                f"as {y[row]:g} in row {row}; the median is {np.median(y):g}. They "
                "dominate a squared error. If they are errors or codes for a missing "
                "value, drop those rows.",
                stacklevel=2,
            )
            return


def _check_classes(classes: np.ndarray, counts: np.ndarray) -> None:
    n_classes = len(classes)
    n_rows = counts.sum()
    singleton_fraction = np.mean(counts == 1)
    if classes.dtype.kind in "iuf":
        is_non_consecutive = int(classes[-1]) - int(classes[0]) >= n_classes
        if (
            n_classes > _FEW_VALUES
            and singleton_fraction > _FEW_VALUES_SINGLETON_FRACTION
        ) or (
            n_classes > _MANY_VALUES
            and singleton_fraction > _MANY_VALUES_SINGLETON_FRACTION
            and is_non_consecutive
        ):
            raise ValueError(
                f"y has {n_classes:,} distinct numbers, many of them in one row only, "
                f"such as {classes[counts.argmin()]}. {_REGRESSION_HINT} If they are "
                "classes, pass them as text."
            )
    if n_classes > MAX_CLASSES or n_classes * n_rows > MAX_ROWS_TIMES_CLASSES:
        raise ValueError(
            f"y has {n_classes:,} classes in {n_rows:,} rows. The built-in space takes "
            f"{MAX_CLASSES:,} classes, and {MAX_ROWS_TIMES_CLASSES:,} for the product "
            f"of the two. Merge rare classes. {_REGRESSION_HINT}"
        )


def check_scoring_matches_task(scoring: Scoring, data: Dataset) -> None:
    """Raise ValueError for a metric that would fail on every candidate."""
    for key, scorer_info in scoring.scorer_info.items():
        scorer = scoring.scorers[key]
        if data.classes is not None and scorer_info.name in SQUARED_SCORES:
            raise ValueError(
                f"scoring={scorer_info.name!r} is a score of numbers, but the task is "
                f"classification. {_REGRESSION_HINT}"
            )
        if scorer_info.error is not None and is_metric_scorer(scorer):
            task = "regression" if data.classes is None else "classification"
            remedy = "Choose another score or task."
            if "pos_label" in scorer_info.error and data.classes is not None:
                remedy = (
                    "Name the positive class, as in make_scorer(f1_score, "
                    f"pos_label={data.classes.tolist()[-1]!r})."
                )
            raise ValueError(
                f"scoring {scorer} does not suit task={task!r} with this y. {remedy} "
                f"It raised {scorer_info.error}"
            )


def load_table(
    data: Dataset,
    scoring: Scoring,
    params: Params,
    *,
    is_sparse: bool,
    merge_duplicates: bool,
    has_probabilities: bool,
) -> Dataset:
    """Parse `X`, and route `sample_weight` and `groups` without a metadata request.

    With `merge_duplicates`, systematic copies of a row, as a join produces, count as
    its weight. Otherwise a copy in a training fold would leak the target of a test row.
    """
    if unknown := sorted(set(params) - {"sample_weight", "groups"}):
        raise TypeError(
            f"The built-in space takes only sample_weight and groups, got {unknown}."
        )
    X, groups = indexable(data.X, params.get("groups"))
    if sparse.issparse(X) and not is_sparse:
        check_size(X, as_dense=True)
        X = X.toarray()
    table = read_table(X)
    sample_weight = params.get("sample_weight")
    if is_sparse and data.classes is not None:
        _check_coefficient_count(len(table.columns.used), len(data.classes))
    warn_identifier_leakage(
        table, data.y, "continuous" if data.classes is None else "classes"
    )
    weights = None
    if sample_weight is not None:
        weights = check_weights(sample_weight, data.n_rows)
    keys = [key for key in (data.target, encode_groups(groups)) if key is not None]
    ids = _find_duplicate_ids(table, keys)
    if ids is not None and not merge_duplicates and groups is None:
        _warn_duplicates(len(ids) - ids.max() - 1, len(ids))
    if ids is not None and merge_duplicates:
        first = np.unique(ids, return_index=True)[1]
        weights = np.bincount(first[ids], weights, data.n_rows).astype(float)
    if groups is not None:  # on all rows, since a fold's numbers are not consecutive
        table = mark_group_counters(table, groups)
    metadata = Metadata({}, {}, {"groups": groups})
    if weights is not None:
        scorers = list(scoring.scorers.values())
        score = make_score_params(
            scorers, weights, emit_warnings=sample_weight is not None
        )
        if scoring.primary.name == "balanced_accuracy" and not has_probabilities:
            # That metric ignores each class's total weight; only probabilities use it.
            weights = _normalize_class_weights(weights, data.strata)
        metadata = Metadata({}, score, metadata.split)
        weights = normalize_weights(weights)
    return replace(data, metadata=metadata, table=table, fit_weights=weights)


def _check_coefficient_count(n_columns: int, n_classes: int) -> None:
    """A linear SVM has n_columns * n_classes dense coefficients, even on sparse X."""
    if n_columns * n_classes > MAX_ROWS_TIMES_CLASSES:
        raise ValueError(
            f"X has {n_columns:,} filled columns and y has {n_classes:,} classes, "
            f"above the limit of {MAX_ROWS_TIMES_CLASSES:,} for their product. Drop "
            "rare columns, as a vectoriser's min_df does, or merge rare classes."
        )


def _normalize_class_weights(weights: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Scale each class's positive weights to the same mean."""
    return (
        compute_balanced_weights(target, weights)
        * np.bincount(target, weights > 0)[target]
    )


def _warn_duplicates(n_copies: int, n_rows: int) -> None:
    if n_copies > _DUPLICATE_WARNING_FRACTION * n_rows:
        warnings.warn(
            f"{n_copies:,} of {n_rows:,} rows are copies of others. With a splitter, "
            "samplers or the paper's space they fall on both sides of a split, and "
            "inflate the scores. Drop them, or pass groups that keep them together.",
            stacklevel=2,
        )


def _find_duplicate_ids(table: Table, keys: list[np.ndarray]) -> np.ndarray | None:
    """Return row ids from zero, equal for systematic copies, or None without those.

    Copies are equal in `table` and in each of `keys`, such as target and groups. Equal
    rows that random sampling explains are not copies: they recur in new data too, so a
    fold should test on them, and the model should learn from each.
    """
    ids = table.compute_row_ids()
    if ids.max() + 1 == len(ids):
        return None
    for key in keys:
        codes = encode_by_appearance(key)
        ids = encode_by_appearance(ids * (codes.max() + 1) + codes)
    counts = np.bincount(ids)
    if counts.max() == 1 or len(counts) < _MIN_DISTINCT_ROWS:
        return None
    if (n_copies := np.gcd.reduce(counts)) > 1:
        return ids.argsort(kind="stable").argsort() // n_copies
    return ids if _is_underdispersed(counts) else None


def _is_underdispersed(counts: np.ndarray) -> bool:
    """Test whether the `counts` of distinct rows vary less than in any random sample.

    They vary least if all possible rows are equally likely. They are then Poisson with
    zeros unobserved: ``mean = rate / (1 - exp(-rate))``, and the variance is
    ``mean * (1 + rate - mean)``. The test is the chi-squared dispersion test.
    """
    mean = counts.mean()
    rate = mean + lambertw(-mean * np.exp(-mean)).real
    statistic = len(counts) * counts.var() / (mean * (1 + rate - mean))
    return bool(chdtr(len(counts) - 1, statistic) < _DISPERSION_LEVEL)
