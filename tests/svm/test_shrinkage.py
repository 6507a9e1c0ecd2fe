import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from sklearn.datasets import load_iris, make_classification
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.svm import SVC

from skdominance.svm import ShrinkageSVC


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(("degree", "gamma"), [(0, 0.3), (2, 0.0), (3, 0.1)])
def test_matches_libsvm_on_regularized_kernel(n_classes, degree, gamma):
    X, y = make_classification(
        120, 6, n_informative=4, n_classes=n_classes, random_state=0
    )
    gram = rbf_kernel(X, X[:80], gamma) if gamma else 1
    gram = gram * (polynomial_kernel(X, X[:80], degree, 1, 0.5) if degree else 1)
    oracle = SVC(kernel="precomputed", C=1e9, tol=1e-7)
    oracle.fit(gram[:80] + 0.3 * np.eye(80), y[:80])
    model = ShrinkageSVC(coef0=0.5, degree=degree, gamma=gamma, shrinkage=0.3, tol=1e-7)
    model.fit(X[:80], y[:80])
    assert_array_equal(model.predict(X[80:]), oracle.predict(gram[80:]))
    expected = oracle.decision_function(gram[80:])
    assert_allclose(model.decision_function(X[80:]), expected, atol=1e-4)


def test_minimises_the_weighted_squared_hinge():
    X, y = make_classification(60, 4, flip_y=0.2, random_state=0)
    weights = np.random.default_rng(0).uniform(0.2, 3, 60)
    C = 0.7

    def compute_primal_objective(w):
        slack = np.maximum(0, 1 - (2 * y - 1) * (X @ w[1:] + w[0]))
        return w[1:] @ w[1:] / 2 + C * (weights * np.where(y, 2, 1)) @ slack**2

    w = minimize(compute_primal_objective, np.zeros(5), tol=1e-10).x
    svm = ShrinkageSVC(
        coef0=0, degree=1, gamma=0, shrinkage=1 / (2 * C), class_weight={1: 2}, tol=1e-7
    )
    svm.fit(X, y, sample_weight=weights)
    assert_allclose(svm.decision_function(X), X @ w[1:] + w[0], atol=1e-4)


@pytest.mark.parametrize("n_classes", [3, 4])
def test_a_class_of_weight_zero_is_never_predicted(n_classes):
    X, y = load_iris(return_X_y=True)
    y[:10] = n_classes - 1
    svm = ShrinkageSVC().fit(X, y, sample_weight=y != 1)
    assert 1 not in svm.predict(X)
    assert_array_equal(svm.decision_function(X).argmax(axis=1), svm.predict(X))


def test_invalid_input_raises():
    with pytest.raises(ValueError, match="shrinkage"):
        ShrinkageSVC(shrinkage=0).fit(np.eye(2), [0, 1])
    with pytest.raises(ValueError, match="at most 20,000 rows"):
        ShrinkageSVC().fit(np.zeros((20_002, 1)), np.arange(20_002) % 2)
