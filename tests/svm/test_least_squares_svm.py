import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_classification, make_friedman1
from sklearn.gaussian_process.kernels import Matern
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics.pairwise import (
    euclidean_distances,
    laplacian_kernel,
    linear_kernel,
    polynomial_kernel,
    rbf_kernel,
)
from threadpoolctl import threadpool_limits

from skdominance.svm import (
    LeastSquaresSVC,
    LeastSquaresSVR,
    _least_squares_solver,
    _least_squares_svm,
)

GAMMA = 0.3
ORACLES = {
    "rbf": lambda A, B: rbf_kernel(A, B, gamma=GAMMA),
    "laplace_l1": lambda A, B: laplacian_kernel(A, B, gamma=GAMMA),
    "laplace_l2": lambda A, B: np.exp(-GAMMA * euclidean_distances(A, B)),
    "matern": Matern(3**0.5 / GAMMA, nu=1.5),
    "linear": linear_kernel,
    "poly": lambda A, B: polynomial_kernel(A, B, degree=2, gamma=GAMMA),
}


def solve_bordered_system(kernel, X, targets, ridges, X_new):
    """Solve the linear system of Suykens and Vandewalle directly."""
    ones = np.ones((len(X), 1))
    system = np.block([[kernel(X, X) + np.diag(ridges), ones], [ones.T, 0]])
    solution = np.linalg.solve(system, np.r_[targets, np.zeros_like(targets[:1])])
    return kernel(X_new, X) @ solution[:-1] + solution[-1]


@pytest.mark.parametrize("kernel", ORACLES)
@pytest.mark.parametrize(("n_rows", "tolerance"), [(61, 1e-6), (501, 2e-3)])
def test_the_regressor_solves_the_bordered_system(kernel, n_rows, tolerance):
    X, y = make_friedman1(n_rows + 30, 7, random_state=0)
    weights = np.random.default_rng(0).uniform(0.2, 3, n_rows)
    model = LeastSquaresSVR(kernel=kernel, gamma=GAMMA, C=5)
    expected = solve_bordered_system(
        ORACLES[kernel], X[30:], y[30:], 1 / (5 * weights), X[:30]
    )
    actual = model.fit(X[30:], y[30:], weights).predict(X[:30])
    assert_allclose(actual, expected, atol=tolerance)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_classifier_fits_each_class_against_the_rest(n_classes):
    X, y = make_classification(
        90, 6, n_informative=4, n_classes=n_classes, random_state=0
    )
    model = LeastSquaresSVC(gamma=GAMMA, class_weight={0: 3}).fit(X[20:], y[20:])
    signs = np.where(y[20:, None] == np.arange(n_classes), 1.0, -1.0)
    ridges = np.where(y[20:] == 0, 1 / 3, 1)
    expected = solve_bordered_system(ORACLES["rbf"], X[20:], signs, ridges, X[:20])
    assert_array_equal(model.predict(X[:20]), expected.argmax(axis=1))
    assert_allclose(
        model.decision_function(X[:20]), expected[:, 1] if n_classes == 2 else expected
    )


def test_sparse_rows_match_a_ridge_classifier():
    X = sparse.random_array((80, 500), density=0.05, rng=0, format="csr")
    y = np.arange(80) % 3
    actual = LeastSquaresSVC(kernel="linear", C=2).fit(X, y).decision_function(X)
    expected = RidgeClassifier(0.5).fit(X.toarray(), y).decision_function(X.toarray())
    assert_allclose(actual, expected, atol=2e-3)
    with pytest.raises(TypeError, match="needs kernel='linear'"):
        LeastSquaresSVC().fit(X, y)


def test_balanced_class_weight_accounts_for_sample_weight(data):
    X, y = data
    model = LeastSquaresSVC(gamma=GAMMA, class_weight="balanced")
    weights = np.where(y, 1.0, 200.0)
    expected = model.fit(X, y).decision_function(X)
    actual = model.fit(X, y, weights / weights.mean()).decision_function(X)
    assert_allclose(actual, expected, atol=1e-3)


@pytest.fixture
def data():
    return make_classification(300, 6, random_state=0)


@pytest.mark.parametrize("kernel", ["rbf", "laplace_l1", "laplace_l2", "matern"])
def test_outlier_does_not_affect_other_samples(data, kernel):
    X, y = data
    model = LeastSquaresSVC(kernel=kernel, gamma=GAMMA)
    X[0, 0] = 200  # its kernel values with other samples are already negligible
    expected = model.fit(X, y).decision_function(X[1:])
    X[0, 0] = 1e11
    actual = model.fit(X + 1e6, y).decision_function(X[1:] + 1e6)
    assert_allclose(actual, expected, atol=0.005)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_predictions_are_equivariant_to_target_scale(unit):
    X, y = make_friedman1(200, random_state=0)
    expected = LeastSquaresSVR().fit(X, y).predict(X)
    assert_allclose(
        LeastSquaresSVR().fit(X, y * unit).predict(X) / unit, expected, 1e-4
    )


def test_log_target_fits_multiplicative_target_and_accepts_zeros():
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = np.exp(X.sum(axis=1))
    linear_score, log_score = (
        LeastSquaresSVR(kernel="linear", C=100, log_target=log).fit(X, y).score(X, y)
        for log in (False, True)
    )
    assert log_score > 0.9 > linear_score
    model = LeastSquaresSVR(kernel="linear", log_target=True).fit(X, np.floor(y))
    assert model.predict([[500, 500]]) < 3 * y.max()


@pytest.fixture
def enable_partitions(monkeypatch):
    def set_limits(partition_size, n_landmarks, halo_ratio=1.0):
        monkeypatch.setattr(_least_squares_solver, "MAX_EXACT_ROWS", 50)
        monkeypatch.setattr(
            _least_squares_solver, "_MAX_PARTITION_SIZE", partition_size
        )
        monkeypatch.setattr(_least_squares_solver, "_N_LANDMARKS", n_landmarks)
        monkeypatch.setattr(_least_squares_solver, "_HALO_RATIO", halo_ratio)

    return set_limits


@pytest.mark.parametrize("kernel", ["matern", "laplace_l1", "poly"])
@pytest.mark.parametrize(("partition_size", "n_landmarks"), [(300, 10), (40, 300)])
def test_single_partition_or_all_samples_as_landmarks_is_exact(
    enable_partitions, kernel, partition_size, n_landmarks
):
    X, y = make_friedman1(330, 5, noise=1, random_state=0)
    model = LeastSquaresSVR(kernel=kernel, gamma=2.0, C=3)
    expected = model.fit(X[30:], y[30:]).predict(X[:30])
    enable_partitions(partition_size, n_landmarks)
    assert_allclose(model.fit(X[30:], y[30:]).predict(X[:30]), expected, atol=0.02)


def test_halo_reduces_approximation_error(enable_partitions):
    X, y = make_friedman1(2500, 5, noise=0.1, random_state=0)
    model = LeastSquaresSVR(kernel="matern", gamma=3.0, C=100)

    def compute_error():
        return np.std(model.fit(X[500:], y[500:]).predict(X[:500]) - y[:500])

    exact = compute_error()
    enable_partitions(200, 64, halo_ratio=0.0)
    without_halo = compute_error()
    enable_partitions(200, 64)
    assert compute_error() < min(without_halo, 1.25 * exact)


def test_partitions_with_duplicates_are_invariant_to_n_jobs_and_batch(
    enable_partitions,
):
    enable_partitions(100, 32)
    X = np.random.default_rng(0).integers(3, size=(700, 4)).astype(float)
    y = X.sum(axis=1) % 3
    with threadpool_limits(2):  # as in a process that has set no limit
        serial, parallel = (LeastSquaresSVC(n_jobs=n).fit(X, y) for n in (1, 2))
    assert_array_equal(serial.decision_function(X), parallel.decision_function(X))
    per_sample = [serial.decision_function([row])[0] for row in X[:40]]
    assert_allclose(per_sample, serial.decision_function(X)[:40], atol=1e-4)


def test_invalid_input_raises(data, monkeypatch):
    with pytest.raises(ValueError, match="kernel must be one of"):
        LeastSquaresSVC(kernel="sigmoid").fit(*data)
    with pytest.raises(np.linalg.LinAlgError, match="Lower C"):
        LeastSquaresSVC(C=1e300, gamma=1e-9).fit(*data)
    monkeypatch.setattr(_least_squares_svm, "MAX_ROWS_TIMES_CLASSES", 500)
    with pytest.raises(ValueError, match="above the limit"):
        LeastSquaresSVC().fit(*data)


@pytest.mark.parametrize("name", ["C", "gamma"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_parameters_raise(name, value):
    with pytest.raises(ValueError, match=f"{name} must be a finite number"):
        LeastSquaresSVC(**{name: value}).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("kernel", ["matern", "laplace_l1", "laplace_l2"])
def test_a_row_predicts_the_same_alone_and_in_a_batch(kernel):
    X, y = make_friedman1(600, noise=3, random_state=0)
    model = LeastSquaresSVR(kernel=kernel, C=1000, gamma=0.1).fit(X[:500], y[:500])
    alone = [model.predict(row[None])[0] for row in X[490:510]]
    assert_allclose(alone, model.predict(X)[490:510], atol=1e-4 * y.std())


def test_tiny_weights_equal_omitted_rows():
    X, y = make_friedman1(400, random_state=0)
    model = LeastSquaresSVR(C=1e7, gamma=0.1)  # too little ridge for float32
    expected = model.fit(X[:200], y[:200]).predict(X)
    weights = np.where(np.arange(400) < 200, 1, 1e-60)
    assert_allclose(model.fit(X, y, weights).predict(X), expected, atol=1e-4)
