import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, make_classification
from sklearn.metrics import balanced_accuracy_score, f1_score, log_loss
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skdominance.calibration import CalibratedModel

THREE_CLASS_DATA = make_classification(
    150, 6, n_informative=4, n_classes=3, class_sep=2.5, flip_y=0, random_state=0
)


@pytest.mark.parametrize("model", [SVC(), GaussianNB()], ids=repr)
@pytest.mark.parametrize("n_classes", [2, 5])
def test_as_well_calibrated_as_scikit_learn(model, n_classes):
    X, y = make_classification(
        1300, 8, n_informative=6, n_classes=n_classes, random_state=0
    )
    actual_loss, reference_loss = (
        log_loss(y[300:], calibrated.fit(X[:300], y[:300]).predict_proba(X[300:]))
        for calibrated in (
            CalibratedModel(model, random_state=0),
            CalibratedClassifierCV(model, ensemble=False),
        )
    )
    assert actual_loss < 1.08 * reference_loss


def test_predict_follows_the_probabilities_even_on_borderline_rows():
    X, y = make_classification(120, 8, random_state=0)
    fitted = CalibratedModel(SVC(), random_state=0).fit(X, y)
    line = np.linspace(X[y == 0].mean(axis=0), X[y == 1].mean(axis=0), 2000)
    probabilities = fitted.predict_proba(line)
    assert abs(probabilities - 0.5).min() < 0.01
    assert_array_equal(fitted.predict(line), probabilities.argmax(axis=1))
    assert_allclose(np.exp(fitted.predict_log_proba(line)), probabilities)


def test_many_small_classes_keep_their_accuracy():
    X, y = load_digits(return_X_y=True)
    plain, calibrated = (
        model.fit(X[:200], y[:200]).score(X[200:], y[200:])
        for model in (SVC(), CalibratedModel(SVC(), random_state=0))
    )
    assert calibrated > plain - 0.015


@pytest.mark.parametrize(
    ("options", "metric"),
    [({"balanced": True}, balanced_accuracy_score), ({"scoring": "f1"}, f1_score)],
)
def test_tuning_changes_labels_but_not_probabilities(options, metric):
    X, y = make_classification(4000, 6, weights=[0.93], class_sep=0.4, random_state=0)
    plain, tuned = (
        CalibratedModel(GaussianNB(), random_state=0, **extra).fit(X[:900], y[:900])
        for extra in ({}, options)
    )
    X = X[900:]
    y = y[900:]
    assert metric(y, tuned.predict(X)) > metric(y, plain.predict(X)) + 0.05
    assert_allclose(tuned.predict_proba(X), plain.predict_proba(X))


def test_calibration_folds_respect_groups():
    groups = np.arange(400) // 4
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 5))[groups]
    y = rng.integers(2, size=100)[groups]
    model = CalibratedModel(KNeighborsClassifier(1), random_state=0)
    assert model.fit(X, y).predict_proba(X).max() > 0.9
    assert model.fit(X, y, groups=groups).predict_proba(X).max() < 0.7


def test_one_vs_one_decision_shape_is_overridden():
    pipeline = make_pipeline(StandardScaler(), SVC(decision_function_shape="ovo"))
    assert (
        CalibratedModel(pipeline, random_state=0)
        .fit(*THREE_CLASS_DATA)
        .score(*THREE_CLASS_DATA)
        > 0.95
    )


def test_a_zero_weight_class_gets_near_zero_probability():
    X, y = THREE_CLASS_DATA
    has_weight = y > 0
    model = CalibratedModel(SVC(), random_state=0).fit(
        X, y, sample_weight=1.0 * has_weight
    )
    assert model.score(X[has_weight], y[has_weight]) > 0.95
    assert model.predict_proba(X[has_weight])[:, 0].mean() < 0.03
    with pytest.raises(ValueError, match="only one class"):
        model.fit(X, y, sample_weight=1.0 * (y == 0))


def test_a_class_of_one_row_gets_a_column():
    X, y = THREE_CLASS_DATA
    y = np.r_[3, y[1:]]
    model = CalibratedModel(SVC(), random_state=0).fit(X, y)
    assert model.predict_proba(X).shape == (150, 4)
    assert model.score(X, y) > 0.95


def test_a_precomputed_kernel_gives_the_same_probabilities():
    X, y = THREE_CLASS_DATA
    direct = CalibratedModel(SVC(kernel="linear"), random_state=0).fit(X, y)
    given = CalibratedModel(SVC(kernel="precomputed"), random_state=0).fit(X @ X.T, y)
    assert_allclose(given.predict_proba(X @ X.T), direct.predict_proba(X), atol=0.01)


def test_weights_are_routed_through_a_pipeline():
    X, y = THREE_CLASS_DATA
    weights = np.where(y == 0, 9.0, 1.0)
    expected = CalibratedModel(SVC(), random_state=0).fit(X, y, weights)
    with config_context(enable_metadata_routing=True):
        svm = SVC().set_fit_request(sample_weight=True)
        pipeline = make_pipeline("passthrough", CalibratedModel(svm, random_state=0))
        pipeline.fit(X, y, sample_weight=weights)
        with pytest.raises(ValueError, match="not explicitly set as requested"):
            CalibratedModel(SVC()).fit(X, y, weights)
    assert_allclose(pipeline.predict_proba(X), expected.predict_proba(X))
    assert_allclose(pipeline[-1].class_shares_, [9 / 11, 1 / 11, 1 / 11])
