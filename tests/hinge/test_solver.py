import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC, NuSVC

from skdominance._hinge import solver
from skdominance._hinge.fold_matrix import ScaledView
from skdominance._hinge.settings import get_hinge_settings
from skdominance._hinge.solver import HingeSolver, SolverFallbackError
from skdominance._numerics.one_vs_one import compute_class_scores
from skdominance.svm import ShrinkageSVC

N_TRAIN = 150
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, N_TRAIN)


def make_data(n_classes=2, n_features=7):
    return make_classification(
        200, n_features, n_informative=4, n_classes=n_classes, random_state=0
    )


def compute_scores(svm, X, y, allow_fallback=True):
    rows = ScaledView.from_matrix(X, N_TRAIN)
    labels = y[:N_TRAIN]
    model = HingeSolver().fit(
        get_hinge_settings(svm), rows, labels, WEIGHTS, allow_fallback=allow_fallback
    )
    return compute_class_scores(model.compute_decisions(), y.max() + 1)


def assert_matches_libsvm(svm, X, y):
    oracle = clone(svm).fit(X[:N_TRAIN], y[:N_TRAIN], sample_weight=WEIGHTS)
    assert_allclose(
        compute_scores(svm, X, y), oracle.decision_function(X[N_TRAIN:]), atol=0.02
    )


@pytest.mark.parametrize("n_features", [7, 80])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "svm",
    [
        SVC(),
        SVC(C=1e-3, gamma="auto"),
        SVC(C=1e4, gamma=1e-3),
        SVC(kernel="linear", C=0.1),
        SVC(kernel="poly", degree=2, coef0=1.0),
        ShrinkageSVC(shrinkage=0.05),
        ShrinkageSVC(degree=2, gamma=0.02, shrinkage=2.0),
    ],
    ids=repr,
)
def test_decision_values_match_libsvm(svm, n_classes, n_features):
    X, y = make_data(n_classes, n_features)
    assert_matches_libsvm(clone(svm).set_params(tol=2e-4), X + 0.5, y)


def test_rounding_error_does_not_accumulate_over_many_iterations():
    X, y = make_data()
    svm = SVC(C=1e5, gamma=0.01, tol=1e-4)
    with pytest.raises(SolverFallbackError):
        compute_scores(clone(svm).set_params(max_iter=20_000), X, y)
    assert_matches_libsvm(svm, X, y)


@pytest.mark.parametrize("n_features", [7, 80])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_shrinking_matches_libsvm(n_classes, n_features):
    X, y = make_classification(
        1600, n_features, n_informative=4, n_classes=n_classes, random_state=0
    )
    X[:, X.var(axis=0) < 1.2] *= 0.05  # few free support vectors, and many steps
    svm = SVC(C=300, tol=1e-4)
    decisions = (
        HingeSolver()
        .fit(
            get_hinge_settings(svm),
            ScaledView.from_matrix(X, 1500),
            y[:1500],
            np.ones(1500),
            allow_fallback=False,
        )
        .compute_decisions()
    )
    assert svm.fit(X[:1500], y[:1500]).n_iter_.max() > 5000
    expected = svm.decision_function(X[1500:])
    assert_allclose(compute_class_scores(decisions, n_classes), expected, atol=0.02)


def test_columns_far_from_the_origin_or_with_an_outlier():
    X, y = make_data()
    assert_matches_libsvm(SVC(gamma=0.2), X + 1e4, y)
    X[0] = 1e4
    assert_matches_libsvm(SVC(gamma=0.2), X, y)


def test_extreme_scales_match_libsvm_labels_or_fall_back():
    n_solved = 0
    for seed in range(120):
        rng = np.random.default_rng(seed)
        X, y = make_data(2 + seed % 2, rng.choice([7, 80]))
        size = 10 ** rng.uniform(-12, rng.choice([4, 14, 50]))
        index = [np.s_[rng.integers(200), 0], np.s_[3], np.s_[:, 0], np.s_[:]][seed % 4]
        X[index] = X[index] * size if seed % 3 else X[index] + size
        svm = SVC(
            kernel=str(rng.choice(["rbf", "rbf", "linear", "poly"])),
            C=10 ** rng.uniform(-2, 3),
            gamma=10 ** rng.uniform(-4, 2) if seed % 5 else "scale",
            max_iter=5000,
        )
        try:
            scores = compute_scores(svm, X, y)
        except SolverFallbackError:
            continue
        n_solved += 1
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            svm.fit(X[:N_TRAIN], y[:N_TRAIN], sample_weight=WEIGHTS)
        expected = svm.decision_function(X[N_TRAIN:])
        is_different = (scores > 0) != (expected > 0)
        if scores.ndim > 1:
            is_different = scores.argmax(axis=1) != expected.argmax(axis=1)
        assert is_different.sum() <= 1, seed
    assert n_solved >= 40


def test_near_zero_decisions_fall_back():
    X, y = make_classification(200, 20, random_state=0)[0], np.arange(200) % 2
    with pytest.raises(SolverFallbackError):
        compute_scores(SVC(C=100, gamma=10), X, y)


def test_outlier_does_not_affect_other_samples():
    X, y = make_data()
    X[0, 0] = 1e3
    svm = ShrinkageSVC(gamma=0.2)
    expected = compute_scores(svm, X, y)
    X[0, 0] = 1e11
    assert_allclose(
        compute_scores(svm, X, y, allow_fallback=False), expected, atol=0.05
    )


def test_disabled_jit_falls_back(monkeypatch):
    monkeypatch.setattr("skdominance._numerics.jit.IS_COMPILED", False)
    solver.load_solver.__wrapped__()
    with pytest.raises(SolverFallbackError):
        compute_scores(SVC(), *make_data(), allow_fallback=False)


def test_cache_size_does_not_affect_result(monkeypatch):
    X, y = make_data(3)
    expected = compute_scores(SVC(C=10), X, y)
    monkeypatch.setattr(solver, "_MAX_CACHE_SIZE", 3 * 160)
    assert np.array_equal(compute_scores(SVC(C=10), X, y), expected)


def test_reaching_max_iter_raises():
    with pytest.raises(ConvergenceWarning):
        compute_scores(SVC(max_iter=3), *make_data(), allow_fallback=False)


@pytest.mark.parametrize("max_gram_size", [100, 2**24])
def test_an_overflowing_kernel_counts_as_unconverged(monkeypatch, max_gram_size):
    monkeypatch.setattr(solver, "_MAX_GRAM_SIZE", max_gram_size)
    X, y = make_data()
    svm = SVC(kernel="poly", gamma=1.0, max_iter=5000)
    with pytest.raises(ConvergenceWarning):
        compute_scores(svm, X * 1e12, y, allow_fallback=False)


def test_ill_conditioned_problem_above_gram_limit_falls_back(monkeypatch):
    monkeypatch.setattr(solver, "_MAX_GRAM_SIZE", 100)
    with pytest.raises(SolverFallbackError):
        compute_scores(SVC(C=1e5, gamma=1e-3), *make_data())
    assert compute_scores(
        SVC(C=1e5, gamma=1e-3), *make_data(), allow_fallback=False
    ).shape == (50,)


class SVCSubclass(SVC):
    pass


@pytest.mark.parametrize(
    "svm",
    [
        NuSVC(),
        SVCSubclass(),
        SVC(kernel="sigmoid"),
        SVC(kernel="precomputed"),
        SVC(kernel="poly", coef0=-1),
        SVC(break_ties=True),
        SVC(decision_function_shape="ovo"),
        SVC(probability=True),
        SVC(tol=1e-6),
        SVC(C=-1),
        SVC(gamma="wide"),
        ShrinkageSVC(gamma="auto"),
    ],
    ids=repr,
)
def test_unsupported_estimator_has_no_settings(svm):
    assert get_hinge_settings(svm) is None
