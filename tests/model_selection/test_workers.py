"""Threads, processes and clusters give one result, and get the data once."""

import os
import pickle
import subprocess
import sys
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from types import SimpleNamespace

import joblib
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import uniform
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_info, threadpool_limits

from skdominance import SAMOMSSearchCV
from skdominance.model_selection import _workers
from skdominance.model_selection._records import CVResult, FoldResult, StoppingCriteria
from skdominance.model_selection._split_plan import Rung

TREE = DecisionTreeClassifier(random_state=0)
SEARCHES = [
    SAMOMSSearchCV(n_iter=18, n_repeats=2, random_state=0),
    SAMOMSSearchCV(TREE, {"ccp_alpha": uniform(0, 0.1)}, n_iter=8, random_state=0),
]


@pytest.fixture(scope="module")
def serial(data):
    return [clone(search).fit(*data) for search in SEARCHES]


@pytest.fixture
def check_backend(data, serial, assert_same_search):
    def assert_matches_serial(backend):
        for search, expected in zip(SEARCHES, serial, strict=True):
            with joblib.parallel_config(backend=backend):
                actual = clone(search).set_params(n_jobs=2).fit(*data)
            assert_same_search(actual, expected)
            assert_array_equal(*(s.predict_proba(data[0]) for s in (actual, expected)))

    return assert_matches_serial


def count_transfers(backend, data, log):
    """Count how often each worker unpickles the scorer, which is sent with the data."""

    class Scorer:
        def __reduce__(self):
            return log_transfer, ()

        def __call__(self, model, X, y):
            return model.score(X, y)

    def log_transfer():
        with open(log, "a") as file:
            print(os.getpid(), file=file)
        return Scorer()

    with joblib.parallel_config(backend=backend):
        clone(SEARCHES[1]).set_params(n_iter=12, scoring=Scorer(), n_jobs=2).fit(*data)
    counts = Counter(log.read_text().split())
    del counts[str(os.getpid())]
    return list(counts.values())


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
def test_workers_do_not_change_the_result(check_backend, backend):
    check_backend(backend)


def test_processes_match_serial_and_receive_data_once(check_backend, data, tmp_path):
    check_backend("loky")
    # Of 24 tasks. Two at once may reach one worker, as joblib cannot address them.
    assert 1 <= sum(count_transfers("loky", data, tmp_path / "log")) <= 4


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_dask_matches_serial_and_receives_data_once(check_backend, data, tmp_path):
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        protocol="tcp://",
        # Even with no dashboard, the scheduler would claim port 8787.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster):
        check_backend("dask")
        counts = count_transfers("dask", data, tmp_path / "log")
    assert len(counts) == 2
    assert sum(counts) <= 4


class FakeContext:
    space = SimpleNamespace(releases_gil=True)

    def get_evaluator(self, n_resources):
        return None

    def evaluate_params(self, evaluator, params, criteria, folds):
        return CVResult(
            tuple(
                FoldResult(0.0, test_scores={"score": params["a"] + k}) for k in folds
            )
        )


def test_late_worker_receives_data_and_no_result_is_lost(monkeypatch):
    worker_caches = [{}, {}]
    call_counter = count()
    transfers = Counter()

    def run_round_robin(function, calls, *_, **__):
        for call in calls:
            worker = next(call_counter) % len(worker_caches)
            monkeypatch.setattr(_workers, "_received_contexts", worker_caches[worker])
            reference, task = pickle.loads(pickle.dumps(call))
            transfers[worker] += reference.context is not None
            yield function(reference, task)

    def evaluate_scores():
        candidates = [({"a": a}, StoppingCriteria()) for a in (0, 10, 20)]
        results = workers.evaluate_batch(
            Rung([], [None] * 3), candidates, distribute_splits=True
        )
        return [fit.test_scores["score"] for result in results for fit in result.folds]

    monkeypatch.setattr(_workers, "run_parallel", run_round_robin)
    workers = _workers.Workers(FakeContext(), 2, "all")
    assert evaluate_scores() == evaluate_scores() == [0, 1, 2, 10, 11, 12, 20, 21, 22]
    assert transfers == {0: 1, 1: 1}
    worker_caches.append({})
    workers.n_jobs = 3
    assert evaluate_scores() == [0, 1, 2, 10, 11, 12, 20, 21, 22]
    assert worker_caches[2]


def test_concurrent_fits_restore_global_state(data):
    searches = [
        SAMOMSSearchCV(n_iter=n, n_repeats=2, random_state=0) for n in (2, 7, 4)
    ]
    expected = [clone(search).fit(*data).best_score_ for search in searches]
    with threadpool_limits(2, user_api="blas"):
        before = list(warnings.filters), threadpool_info()
        with ThreadPoolExecutor(3) as pool:
            actual = list(pool.map(lambda s: s.fit(*data).best_score_, searches))
        assert (warnings.filters, threadpool_info()) == before
    assert actual == expected


def test_search_runs_with_jit_disabled():
    search = SAMOMSSearchCV(n_iter=7, cv=2, n_repeats=2, random_state=0)
    expected = search.fit(*load_iris(return_X_y=True)).cv_results_
    code = (
        "from sklearn.datasets import load_iris; from skdominance import *;"
        f"search = {search!r}.fit(*load_iris(return_X_y=True));"
        "print(*search.cv_results_['bias'][:6])"
    )
    env = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    actual = subprocess.check_output([sys.executable, "-c", code], env=env).split()
    assert "hinge" in expected["param_loss"][:6]
    assert list(map(float, actual)) == pytest.approx(expected["bias"][:6], rel=0.05)
