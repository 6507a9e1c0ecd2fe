from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mlxtend.evaluate import bias_variance_decomp
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.cluster import KMeans
from sklearn.datasets import make_classification, make_regression
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import KFold, RepeatedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skdominance._scoring.bias_variance import DEFINITIONS, Decomposer, encode_labels
from skdominance.metrics import bias_variance_decomposition as decompose

X, y = make_classification(60, 6, n_informative=4, n_classes=3, random_state=0)
TREE = DecisionTreeClassifier(random_state=0)
CV = RepeatedKFold(n_splits=3, n_repeats=4, random_state=0)


def compute_naive_terms(votes, y_true, method):
    fractions = {c: n / len(votes) for c, n in Counter(votes).items()}
    top = max(fractions.values())
    error = 1 - fractions.get(y_true, 0)
    tied = [c for c in fractions if fractions[c] == top]
    wrong = sum(c != y_true for c in tied) / len(tied)
    if method == "kohavi_wolpert":
        bias = sum(((c == y_true) - fractions.get(c, 0)) ** 2 for c in range(3)) / 2
        return bias, (1 - sum(p**2 for p in fractions.values())) / 2
    return {
        "webb": (top * wrong, error - top * wrong),
        "kong_dietterich": (wrong, error - wrong),
        "domingos": (wrong, 1 - top),
    }[method]


@pytest.mark.parametrize("method", DEFINITIONS)
def test_matches_a_naive_count_with_weights(method):
    weights = np.random.default_rng(0).uniform(0.1, 3, 60)
    votes = defaultdict(list)
    for train, test in CV.split(X):
        model = clone(TREE).fit(X[train], y[train], sample_weight=weights[train])
        for row, label in zip(test, model.predict(X[test]), strict=True):
            votes[row].append(label)
    terms = [compute_naive_terms(votes[row], y[row], method) for row in range(60)]
    actual = decompose(
        make_pipeline(TREE), X, y, method=method, cv=CV, sample_weight=weights
    )
    expected = np.average(terms, axis=0, weights=weights)
    assert (actual.bias, actual.variance) == pytest.approx(expected)


@pytest.mark.parametrize("is_classifier", [True, False])
def test_matches_mlxtend_on_its_bootstrap_samples(is_classifier):
    model = TREE
    loss = "0-1_loss"
    rows = X
    target = y % 2
    if not is_classifier:
        model = DecisionTreeRegressor(random_state=0)
        loss = "mse"
        rows, target = make_regression(60, 3, noise=5, random_state=0)
    rng = np.random.RandomState(0)
    splits = [(rng.choice(40, size=40), np.arange(40, 60)) for _ in range(7)]
    parts = rows[:40], target[:40], rows[40:], target[40:]
    expected = bias_variance_decomp(model, *parts, loss, num_rounds=7, random_seed=0)
    actual = decompose(model, rows, target, method="domingos", cv=splits)
    assert (actual.error, actual.bias, actual.variance) == pytest.approx(expected)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 9999), st.integers(2, 5), st.integers(2, 6))
def test_terms_add_up_to_the_error(seed, n_classes, n_models):
    rng = np.random.default_rng(seed)
    y_true, *predictions = rng.integers(n_classes, size=(n_models + 1, 9))
    splits = [(np.array([k]), np.arange(9)) for k in range(n_models)]
    decomposer = Decomposer(y_true, n_classes, splits, None)
    for method in DEFINITIONS:
        terms = decomposer.decompose(predictions, method)
        variance = terms.net_variance if method == "domingos" else terms.variance
        assert terms.bias + variance == pytest.approx(np.mean(predictions != y_true))


def test_error_is_the_cross_validated_error():
    accuracy = cross_val_score(TREE, X, y, cv=CV).mean()
    assert decompose(TREE, X, y, cv=CV, n_jobs=1).error == pytest.approx(1 - accuracy)


def test_a_constant_has_no_variance():
    constant = DummyClassifier(strategy="constant", constant=0)
    terms = decompose(constant, X, y, random_state=0)
    assert (terms.bias, terms.variance) == pytest.approx((np.mean(y != 0), 0))


def test_labels_containers_and_precomputed_kernels():
    model = SVC(kernel="linear")
    labels = y == 0
    frame = pd.DataFrame(X, index=np.arange(60)[::-1])
    expected = decompose(model, X, labels, n_repeats=4, random_state=0)
    for arguments in [
        (model, frame, np.where(labels, "yes", "no")),
        (model, frame, pd.Series(2 * labels - 1, frame.index)),
        (SVC(kernel="precomputed"), X @ X.T, labels),
    ]:
        actual = decompose(*arguments, n_repeats=4, random_state=0)
        np.testing.assert_equal(vars(actual), vars(expected))


class GroupMemory(ClassifierMixin, BaseEstimator):
    """Predicts correctly only on the groups that it was trained on."""

    def fit(self, X, y):
        self.known_ = dict(zip(X[:, 0], y, strict=True))
        return self

    def predict(self, X):
        return np.array([self.known_.get(g, (g + 1) % 2) for g in X[:, 0]])


def test_groups_do_not_leak_across_splits():
    groups = np.arange(60) // 5
    arguments = GroupMemory(), groups[:, None], groups % 2
    assert decompose(*arguments, random_state=0).error < 0.1
    assert decompose(*arguments, groups=groups, random_state=0).error > 0.999


def test_invalid_inputs_raise():
    with pytest.raises(ValueError, match="two different training sets"):
        decompose(TREE, X, y, cv=list(KFold(3).split(X)) * 2)
    with pytest.raises(ValueError, match="method must be one of"):
        decompose(TREE, X, y, method="james")
    with pytest.raises(TypeError, match="classifier or a regressor"):
        decompose(make_pipeline(StandardScaler(), KMeans()), X, y)
    with pytest.raises(ValueError, match="one weight for each row"):
        decompose(TREE, X, y, sample_weight=[1, 2])
    with pytest.raises(ValueError, match="do not occur in y"):
        encode_labels(np.array([1, 3]), np.array([2]))
