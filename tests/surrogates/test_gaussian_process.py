import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info, threadpool_limits

from skdominance._threads import limit_blas_threads
from skdominance.surrogates import GaussianProcess


@parametrize_with_checks([GaussianProcess(max_iter=5)])
def test_common_checks(estimator, check):
    check(estimator)


def test_noise_and_irrelevant_feature_are_estimated_at_any_scale():
    rng = np.random.default_rng(0)
    X = rng.random((150, 2))
    y = np.sin(6 * X[:, 0]) + 0.1 * rng.normal(size=150)
    model = GaussianProcess().fit(X, y)
    assert model.noise_std_ == pytest.approx(0.1, rel=0.2)
    assert model.length_scale_[1] > 5 * model.length_scale_[0]
    scaled = GaussianProcess().fit(X * [1e6, 1e-6], 1e9 * y)
    assert_allclose(scaled.predict(X * [1e6, 1e-6]) / 1e9, model.predict(X), atol=1e-4)


def test_restarts_fit_a_periodic_target_and_warm_start_retains_it():
    X, X_test = np.random.default_rng(0).random((2, 100, 6))

    def evaluate_periodic(X):
        return 2 * X[:, 1:].sum(axis=1) - X[:, 0] * np.sin(30 * X[:, 0])

    model = GaussianProcess(n_restarts=6, random_state=0).fit(X, evaluate_periodic(X))
    assert model.score(X_test, evaluate_periodic(X_test)) > 0.99
    model.set_params(n_restarts=0, max_iter=1, warm_start=True).fit(
        X_test, evaluate_periodic(X_test)
    )
    assert model.score(X, evaluate_periodic(X)) > 0.99


def test_too_many_samples_raise():
    with pytest.raises(ValueError, match="at most 10000 rows"):
        GaussianProcess().fit(np.zeros((10_001, 1)), np.zeros(10_001))


def test_overlapping_threads_restore_blas():
    def get_blas_thread_counts():
        return {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"}

    entered = threading.Event()
    release = threading.Event()

    def wait_under_thread_limit():
        with limit_blas_threads():
            entered.set()
            release.wait()

    with threadpool_limits(2, user_api="blas"):
        before = get_blas_thread_counts()
        thread = threading.Thread(target=wait_under_thread_limit)
        with limit_blas_threads():
            thread.start()
            entered.wait()
            during = get_blas_thread_counts()
        release.set()
        thread.join()
        assert (during, get_blas_thread_counts()) == ({1}, before)
