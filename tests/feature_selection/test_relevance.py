import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1

from skdominance.feature_selection import RelevanceSelector


@pytest.mark.parametrize("kernel", ["matern", "laplace_l1", "laplace_l2", "rbf"])
def test_informative_friedman_columns_have_largest_weights(kernel):
    X, y = make_friedman1(900, 15, noise=0.5, random_state=0)
    selector = RelevanceSelector(kernel=kernel).fit(X, y)
    assert selector.weights_[:5].min() > 2 * selector.weights_[5:].max()
    restored = selector.inverse_transform(selector.transform(X))
    assert_allclose(restored, X * selector.get_support())


def test_rare_class_is_detected_in_large_dataset():
    X = np.random.default_rng(0).normal(size=(60_000, 6))
    weights = RelevanceSelector().fit(X, X[:, 2] > 2.8).weights_
    assert weights[2] > 5 * np.delete(weights, 2).max()


def test_dot_product_kernel_raises():
    with pytest.raises(ValueError, match="must be radial"):
        RelevanceSelector(kernel="linear").fit(*make_friedman1(20))
