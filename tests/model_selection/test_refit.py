"""Time limits and interrupts, in the search and in the refit."""

import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.callback import ProgressBar
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError

from skdominance import SAMOMSSearchCV
from skdominance.model_selection import SVMSpace
from skdominance.svm import LeastSquaresSVC

CLOCK = SimpleNamespace(now=0.0)


@pytest.fixture
def clock(monkeypatch):
    """A fake clock that only the test estimators advance."""
    fake = SimpleNamespace(time=lambda: CLOCK.now, perf_counter=lambda: CLOCK.now)
    monkeypatch.setattr(CLOCK, "now", 0.0)
    for name, module in list(sys.modules.items()):
        if name.startswith("skdominance.") and vars(module).get("time") is time:
            monkeypatch.setattr(module, "time", fake)
    return CLOCK


@pytest.fixture
def slow_svm(clock, monkeypatch):
    """Least squares takes a millisecond a row, and may be interrupted."""
    svm = SimpleNamespace(should_interrupt=lambda n_rows: False)
    fit = LeastSquaresSVC._fit

    def fit_slowly(self, rows, *rest):
        clock.now += len(rows) / 1000
        if svm.should_interrupt(len(rows)):
            raise KeyboardInterrupt
        return fit(self, rows, *rest)

    monkeypatch.setattr(LeastSquaresSVC, "_fit", fit_slowly)
    return svm


class SlowRegressor(RegressorMixin, BaseEstimator):
    """Each fit takes `seconds` on the fake clock, which is also its score."""

    def __init__(self, seconds=1, interrupt_at=np.inf):
        self.seconds, self.interrupt_at = seconds, interrupt_at

    def fit(self, X, y):
        CLOCK.now += self.seconds
        if CLOCK.now >= self.interrupt_at:
            raise KeyboardInterrupt
        return self

    def score(self, X, y):
        return self.seconds


def make_slow_search(seconds, **options):
    return SAMOMSSearchCV(
        SlowRegressor(), {"seconds": seconds}, cv=3, refit=False, **options
    )


def test_timed_out_candidate_is_not_selected_and_reruns_on_resume(
    data, clock, tmp_path
):
    search = make_slow_search(
        [1, 2, 10, 20], max_time=12, storage=tmp_path / "run"
    ).fit(*data)
    assert list(search.cv_results_["status"]) == ["complete", "complete", "timeout"]
    assert search.best_params_ == {"seconds": 2}
    assert clock.now == 3 + 6 + 10  # the overrun is the one fit in progress
    search.set_params(max_time=None).fit(*data)
    assert search.best_params_ == {"seconds": 20}
    assert clock.now == 19 + 30 + 60


def test_max_candidate_time_stops_a_slow_candidate(data, clock):
    search = make_slow_search([1, 100, 2], max_candidate_time=7).fit(*data)
    assert list(search.cv_results_["status"]) == ["complete", "timeout", "complete"]
    assert search.best_params_ == {"seconds": 2}
    assert clock.now == 3 + 100 + 6


@pytest.mark.parametrize("limit", ["max_time", "max_candidate_time"])
def test_timeout_before_any_complete_candidate_raises(data, clock, limit):
    with pytest.raises(ValueError, match="time limit ended before any candidate"):
        make_slow_search([5, 6], **{limit: 7}).fit(*data)


def test_interrupt_keeps_completed_evaluations(data, clock):
    search = make_slow_search([7]).set_params(refit=True).fit(*data)
    search.set_params(param_distributions={"seconds": [1, 2, 3, 4]})
    with pytest.raises(KeyboardInterrupt):
        search.set_params(estimator__interrupt_at=clock.now + 10).fit(*data)
    assert search.cv_results_["params"] == [{"seconds": 1}, {"seconds": 2}]
    assert search.make_estimator().seconds == 2
    with pytest.raises(NotFittedError, match="interrupted before its refit"):
        search.score(*data)
    with pytest.raises(KeyboardInterrupt):
        clone(search).fit(*data)


class LinearTimeRegressor(SlowRegressor):
    def fit(self, X, y):
        CLOCK.now += len(X) / 80
        return self


def test_time_is_reserved_for_refitting_a_user_estimator(data, clock):
    grid = {"seconds": range(40)}
    search = SAMOMSSearchCV(
        LinearTimeRegressor(), grid, cv=3, max_time=30, refit=False
    ).fit(*data)
    n_without_refit = np.sum(search.cv_results_["status"] == "complete")
    clock.now = 0.0
    search.set_params(refit=True).fit(*data)
    assert 27 < clock.now <= 30 + 1  # the overrun is the one fit in progress
    assert np.sum(search.cv_results_["status"] == "complete") == n_without_refit - 1
    assert search.n_samples_fit_ == 120


LINEAR_SPACE = SVMSpace(
    scalers=["standard"], selectors=[None], kernels=["linear"], losses=["least_squares"]
)


def test_built_in_refit_subsamples_to_meet_max_time(clock, slow_svm):
    X, y = make_classification(30_000, 4, random_state=0)
    n_rows = []
    for seconds in (5, 20, 100):
        clock.now = 0.0
        search = SAMOMSSearchCV(
            None, LINEAR_SPACE, n_iter=10, max_samples=300, random_state=0
        )
        search.set_params(max_time=seconds).fit(X, y)
        assert clock.now <= 1.2 * seconds + 1
        assert search.score(X, y) > 0.8
        n_rows.append(search.n_samples_fit_)
    assert 300 < n_rows[0] < n_rows[1] < n_rows[2] == 30_000


@pytest.mark.parametrize("seconds", [3, 12])
def test_max_time_holds_across_stages_and_members(clock, slow_svm, seconds):
    X, y = make_classification(1800, 4, random_state=0)
    space = SVMSpace(
        scalers=["standard", "soft"], selectors=[None], losses=["least_squares"]
    )
    search = SAMOMSSearchCV(None, space, max_time=seconds, random_state=0).fit(X, y)
    assert clock.now <= 1.2 * seconds + 1
    assert search.score(X, y) > 0.8


def test_interrupt_in_default_search_keeps_an_ensemble(data, clock, slow_svm):
    slow_svm.should_interrupt = lambda n_rows: clock.now > 2
    search = SAMOMSSearchCV(n_repeats=2, random_state=0)
    with pytest.raises(KeyboardInterrupt):
        search.fit(*data)
    slow_svm.should_interrupt = lambda n_rows: False
    assert len(search.cv_results_["params"]) in (4, 5)
    assert search.make_estimator().fit(*data).score(*data) > search.best_score_ > 0.7


def test_interrupt_in_refit_keeps_search_results(data, slow_svm):
    search = SAMOMSSearchCV(n_iter=4, random_state=0)
    expected = search.fit(*data).predict_proba(data[0])
    slow_svm.should_interrupt = lambda n_rows: n_rows == 120
    with pytest.raises(KeyboardInterrupt):
        search.fit(*data)
    with pytest.raises(NotFittedError, match=r"make_estimator\(\)"):
        search.predict(data[0])
    slow_svm.should_interrupt = lambda n_rows: False
    actual = search.make_estimator().fit(*data).predict_proba(data[0])
    assert actual == pytest.approx(expected)


def test_verbose_and_callbacks_report_progress(data, capsys):
    def capture_lines(verbose):
        search.set_params(verbose=verbose).fit(*data)
        return capsys.readouterr().out.removesuffix(f"{search.summary()}\n").split("\n")

    search = SAMOMSSearchCV(n_iter=6, n_repeats=2, random_state=0)
    assert len(list(filter(None, capture_lines(2)))) == 6
    improvements = list(filter(None, capture_lines(1)))
    assert 0 < len(improvements) < 6
    assert all("best so far" in line for line in improvements)
    search.set_params(verbose=0).set_callbacks(ProgressBar()).fit(*data)
    assert "100%" in capsys.readouterr().out
