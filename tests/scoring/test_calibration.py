import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import f1_score, log_loss

from skdominance._scoring.calibration import (
    apply_decision_rule,
    expand_class_columns,
    tune_decision_rule,
)
from skdominance.calibration import Calibration


def draw_samples(n_classes, n_rows=6000):
    """Return true probabilities, classes drawn from them, and the class priors."""
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.linspace(2, 0.4, n_classes), n_rows)
    y_true = (rng.random((n_rows, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    return probabilities, y_true, np.bincount(y_true) / n_rows


@pytest.mark.parametrize("n_classes", [2, 6])
@pytest.mark.parametrize(
    "distort",
    [
        lambda p, class_prior: p,
        lambda p, class_prior: 0.4 * p + 0.6 * class_prior,  # as under a strong ridge
        lambda p, class_prior: p**2 / (p**2).sum(axis=1, keepdims=True),
    ],
)
def test_distorted_values_come_close_to_the_true_probabilities(n_classes, distort):
    probabilities, y_true, class_prior = draw_samples(n_classes)
    values = 2 * distort(probabilities, class_prior) - 1
    calibration = Calibration.fit(values, y_true, np.ones(len(y_true)), class_prior)
    calibrated = calibration.probabilities(values, class_prior)
    assert_allclose(calibrated.sum(axis=1), 1)
    assert log_loss(y_true, calibrated) < 1.06 * log_loss(y_true, probabilities)


def test_integer_weights_equal_repeated_samples():
    probabilities, y_true, class_prior = draw_samples(3, 200)
    values = 2 * probabilities - 1
    counts = np.arange(200) % 3
    weighted = Calibration.fit(values, y_true, 1.0 * counts, class_prior)
    copied = Calibration.fit(
        values.repeat(counts, 0),
        y_true.repeat(counts),
        np.ones(counts.sum()),
        class_prior,
    )
    assert_allclose(*(c.probabilities(values, class_prior) for c in (weighted, copied)))


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9, -1])
def test_probabilities_are_monotonic_at_any_scale(scale):
    line = np.linspace(-1, 1, 40)
    class_prior = np.full(2, 0.5)
    values = np.column_stack([-line, line])
    calibration = Calibration.fit(
        scale * values, 1 * (line > 0), np.ones(40), class_prior
    )
    probabilities = calibration.probabilities(abs(scale) * values, class_prior)[:, 1]
    assert np.isfinite(probabilities).all()
    assert (np.diff(probabilities) >= 0).all()
    assert probabilities[0] < probabilities[-1]


def test_an_unseen_class_gets_the_lowest_value():
    values = expand_class_columns(
        np.array([0.5, -3]), np.array(["a", "c"]), np.array([*"abc"])
    )
    assert_array_equal(values, [[-0.5, -1, 0.5], [3, -3, -3]])


@pytest.mark.parametrize("n_classes", [2, 4])
def test_balanced_labels_divide_by_the_prior_and_match_decision_values(n_classes):
    probabilities, _, class_prior = draw_samples(n_classes, 300)
    outputs = apply_decision_rule(Calibration(balance=1.0), probabilities, class_prior)
    assert_array_equal(
        outputs.predictions, (probabilities / class_prior).argmax(axis=1)
    )
    decisions = outputs.decisions
    implied = decisions > 0 if n_classes == 2 else decisions.argmax(axis=1)
    assert_array_equal(implied, outputs.predictions)


def test_the_threshold_for_f1_is_half_the_best_f1():
    probabilities, y_true, class_prior = draw_samples(2)

    def compute_f1(outputs):
        return f1_score(y_true, outputs.predictions)

    rule = tune_decision_rule(Calibration(), compute_f1, probabilities, class_prior)
    best = compute_f1(apply_decision_rule(rule, probabilities, class_prior))
    assert rule.threshold == pytest.approx(best / 2, abs=0.07)
    assert best > compute_f1(
        apply_decision_rule(Calibration(), probabilities, class_prior)
    )
    assert (
        tune_decision_rule(rule, lambda outputs: np.nan, probabilities, class_prior)
        == rule
    )


def test_probabilities_are_bounded_by_the_sample_size():
    y = np.arange(100) % 2
    prior = np.array([0.5, 0.5])
    calibration = Calibration.fit(2 * np.eye(2)[y] - 1, y, np.ones(100), prior)
    extreme = calibration.probabilities(np.array([[-50.0, 50.0]]), prior)
    np.testing.assert_allclose(extreme, [[0.005, 0.995]])


def test_a_rare_class_with_a_clear_decision_value_is_predicted():
    rng = np.random.default_rng(0)
    chances = np.c_[rng.dirichlet([0.5, 0.5], 6000), np.zeros(6000)]
    y = (rng.random(6000) < chances[:, 1]).astype(int)
    prior = np.array([0.49975, 0.5, 0.00025])
    calibration = Calibration.fit(2 * chances - 1, y, np.ones(6000), prior)
    assert calibration.probabilities(np.array([[-0.5, -1, 0.5]]), prior)[0, 2] > 0.5
