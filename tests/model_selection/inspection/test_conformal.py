import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

from skdominance import SAMOMSSearchCV
from skdominance.model_selection import FullModelSpace, SVMSpace
from skdominance.model_selection._inspection._conformal import ScoreDistribution
from skdominance.model_selection._inspection._out_of_fold import OutOfFold

N_TRAIN = 800
rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (4000, 3))
noise = rng.normal(size=len(X))
X_test = X[N_TRAIN:]


def fit_search(y, *args, X=X, task="regression", fit_params=None, **options):
    args = args or (None, FullModelSpace([Ridge()]))
    search = SAMOMSSearchCV(*args, task=task, n_iter=2, random_state=0, **options)
    return search.fit(X[:N_TRAIN], y[:N_TRAIN], **fit_params or {})


def is_covered(intervals, y):
    return (intervals[:, 0] <= y[N_TRAIN:]) & (y[N_TRAIN:] <= intervals[:, 1])


def make_distribution(scores, units):
    rows = np.arange(len(scores))
    weights = np.ones(len(scores))
    out_of_fold = OutOfFold(rows, rows, scores, scores, weights, units, None)
    return ScoreDistribution.from_scores(scores, out_of_fold)


@pytest.fixture(scope="module")
def heteroscedastic():
    """The noise depends on a column that has no effect on the mean."""
    y = 3 * X[:, 0] + noise * np.where(X[:, 1] > 0, 1, 0.2)
    return fit_search(y), y


@pytest.mark.parametrize("coverage", [0.5, 0.8, 0.95])
def test_coverage_holds_at_both_noise_levels(heteroscedastic, coverage):
    search, y = heteroscedastic
    covered = is_covered(search.predict_interval(X_test, coverage), y)
    assert covered.mean() == pytest.approx(coverage, abs=0.04)
    for mask in (X_test[:, 1] > 0, X_test[:, 1] < 0):
        assert covered[mask].mean() == pytest.approx(coverage, abs=0.12)


def test_intervals_are_narrower_than_constant_ones(heteroscedastic):
    search, y = heteroscedastic
    half_width = np.quantile(np.abs(search.predict(X_test) - y[N_TRAIN:]), 0.9)
    assert np.diff(search.predict_interval(X_test)).mean() < 0.9 * 2 * half_width


def test_intervals_widen_away_from_the_data(heteroscedastic):
    rows = np.outer([0.5, 3, 10, 100], [1, 0, 0]) - [0, 0.5, 0]
    widths = np.diff(heteroscedastic[0].predict_interval(rows)).ravel()
    assert (np.diff(widths) > 0).all()
    assert widths[1] > 3 * widths[0]


def test_unsupported_coverage_is_unbounded_or_rejected(heteroscedastic):
    search, _ = heteroscedastic
    assert_array_equal(search.predict_interval(X[:1], 0.9999), [[-np.inf, np.inf]])
    for coverage in (0, 1, 90, np.nan):
        with pytest.raises(ValueError, match="coverage must be a fraction"):
            search.predict_interval(X[:1], coverage)
    with pytest.raises(ValueError, match="call predict_interval"):
        search.predict_set(X[:1])


def test_intervals_of_a_positive_target_are_not_negative():
    y = np.maximum(X[:, 0] + 0.3 * noise, 0)
    intervals = fit_search(y).predict_interval(X_test)
    assert intervals.min() == 0
    assert is_covered(intervals, y).mean() > 0.87


def test_intervals_follow_skewed_noise():
    y = X[:, 0] - np.random.default_rng(1).exponential(size=len(X))
    intervals = fit_search(y).predict_interval(X_test, 0.95)
    assert is_covered(intervals, y).mean() == pytest.approx(0.95, abs=0.025)
    # The shortest interval has width log(20) = 3.0, and a symmetric one 4.0.
    assert np.diff(intervals).mean() < 3.6


def test_coverage_allows_for_the_gain_of_the_refit():
    """Without noise, the error falls with the distance to the nearest training row."""
    y = X[:, 0] + X[:, 1]
    space = FullModelSpace([KNeighborsRegressor(1)])
    search = fit_search(y, None, space, X=X[:, :2])
    covered = is_covered(search.predict_interval(X_test[:, :2], 0.8), y)
    assert covered.mean() == pytest.approx(0.8, abs=0.05)


def test_coverage_is_weighted():
    is_noisy = np.arange(len(X)) % 2 == 0
    y = X[:, 0] + noise * np.where(is_noisy, 1, 0.1)
    weights = np.where(is_noisy, 1.0, 20.0)
    search = fit_search(y, fit_params={"sample_weight": weights[:N_TRAIN]})
    covered = is_covered(search.predict_interval(X_test), y)
    assert np.average(covered, weights=weights[N_TRAIN:]) == pytest.approx(
        0.9, abs=0.04
    )
    assert covered.mean() < 0.7


def test_coverage_holds_for_new_groups():
    groups = np.arange(len(X)) // 8
    rows = X[groups] + 0.001 * X
    y = rows[:, 0] + noise[groups]
    search = fit_search(y, X=rows, fit_params={"groups": groups[:N_TRAIN]})
    covered = is_covered(search.predict_interval(rows[N_TRAIN:], 0.8), y)
    assert covered.mean() == pytest.approx(0.8, abs=0.07)


def test_threshold_is_the_conformal_order_statistic():
    scores = np.arange(1.0, 100)
    # The rank is ceil((n + 1) * coverage).
    assert make_distribution(scores, np.arange(99)).get_threshold(0.895) == 90
    # Copies within a group are no new evidence.
    copies = make_distribution(scores.repeat(5), np.arange(99).repeat(5))
    assert copies.get_threshold(0.895) == 90


def test_sparse_input_and_extreme_units():
    rows = sparse.random_array((len(X), 400), density=0.02, rng=0, format="csr")
    y = 1e40 * (rows[:, :50].sum(axis=1) + 0.1 * noise)
    intervals = fit_search(y, None, SVMSpace(), X=rows).predict_interval(rows[N_TRAIN:])
    assert is_covered(intervals, y).mean() == pytest.approx(0.9, abs=0.06)


def test_user_regressor_needs_repeated_folds():
    y = X[:, 0] + noise
    intervals = fit_search(y, Ridge(), {"alpha": [1]}).predict_interval(X_test)
    assert is_covered(intervals, y).mean() == pytest.approx(0.9, abs=0.03)
    with pytest.raises(ValueError, match="n_repeats=2"):
        fit_search(y, Ridge(), {"alpha": [1]}, cv=3).predict_interval(X_test)


def test_sets_cover_the_class_and_are_nested():
    y = np.digitize(X[:, 0] + 0.5 * noise, [-0.5, 0, 0.5])
    search = fit_search(y, None, SVMSpace(), task="classification")
    previous = np.eye(4, dtype=bool)[search.predict_proba(X_test).argmax(axis=1)]
    assert_array_equal(search.predict_set(X_test, 0.01), previous)
    for coverage in (0.8, 0.9, 0.97):
        sets = search.predict_set(X_test, coverage)
        covered = sets[np.arange(len(sets)), y[N_TRAIN:]]
        assert_allclose(covered.mean(), coverage, atol=0.03)
        assert (sets >= previous).all()
        previous = sets
    with pytest.raises(ValueError, match="call predict_set"):
        search.predict_interval(X_test)
