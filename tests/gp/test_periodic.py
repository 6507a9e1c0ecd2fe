import numpy as np
from numpy.testing import assert_allclose

from skdominance._gp.inputs import InputMap
from skdominance._gp.kriging import Posterior
from skdominance._gp.periodic import detect_periodic_features

X = 3 + 10 * np.random.default_rng(0).random((120, 4))


def detect_in_target(y):
    inputs = InputMap.fit(X)(X)
    return detect_periodic_features(X, Posterior(inputs, y, np.log([2, 2, 2, 2, 0.1])))


def test_frequencies_and_phases_are_recovered():
    sinusoids = np.column_stack([np.cos(11 * X[:, 1] + 1), np.sin(4.4 * X[:, 3])])
    periodic_features = detect_in_target(X[:, 0] + sinusoids @ [2, 1])
    assert periodic_features.columns == [1, 3]
    assert_allclose(periodic_features.append_features(X)[:, 4:], sinusoids, atol=0.1)


def test_no_detection_in_pure_noise():
    for noise in np.random.default_rng(1).normal(size=(10, 120)):
        assert detect_in_target(X[:, 0] + noise) is None
