import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

from skdominance.calibration import Calibration
from skdominance.ensemble import AveragingClassifier, AveragingRegressor
from skdominance.feature_selection import RelevanceSelector, ScoreSelector
from skdominance.preprocessing import SoftScaler, SplitScaler
from skdominance.svm import LeastSquaresSVC, LeastSquaresSVR

X, y = make_classification(300, 30, n_informative=6, n_classes=3, random_state=0)
X_TEST = np.random.default_rng(0).normal(size=(200, 30))
WEIGHTS = np.arange(300) % 4 + 1.0


def make_named_estimators(*models):
    return [(f"m{i}", model) for i, model in enumerate(models)]


def make_least_squares_members(svm):
    return make_named_estimators(
        svm(),
        make_pipeline(SoftScaler(), RelevanceSelector(), svm(kernel="matern")),
        make_pipeline(SplitScaler(), svm(kernel="laplace_l1")),
        make_pipeline(StandardScaler(), PCA(25), ScoreSelector(max_features=20), svm()),
        make_pipeline(SoftScaler(), svm(kernel="linear")),
    )


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_probabilities_match_soft_voting(n_jobs):
    members = make_named_estimators(GaussianNB(), LogisticRegression())
    actual, reference = (
        model.fit(X, y, sample_weight=WEIGHTS).predict_proba(X_TEST)
        for model in (
            AveragingClassifier(members, weights=[1, 3], n_jobs=n_jobs),
            VotingClassifier(members, weights=[1, 3], voting="soft"),
        )
    )
    assert_allclose(actual, reference)


@pytest.mark.parametrize("shape", ["ovr", "ovo"])
def test_members_without_probabilities_match_hard_voting(shape):
    members = make_named_estimators(
        SVC(decision_function_shape=shape), RidgeClassifier(), GaussianNB()
    )
    actual = AveragingClassifier(members, weights=[4, 3, 2]).fit(X, y)
    reference = VotingClassifier(members, weights=[4, 3, 2]).fit(X, y)
    assert_array_equal(actual.predict(X_TEST), reference.predict(X_TEST))
    assert_array_equal(
        actual.decision_function(X_TEST).argmax(axis=1), actual.predict(X_TEST)
    )
    assert not hasattr(actual, "predict_proba")


def test_regression_matches_voting_and_weights_reach_pipelines():
    tree = DecisionTreeRegressor(max_depth=2, random_state=0)
    target = X[:, 0] ** 2
    actual = AveragingRegressor(
        make_named_estimators(make_pipeline(tree), Ridge()), weights=[1, 3]
    )
    reference = VotingRegressor(make_named_estimators(tree, Ridge()), weights=[1, 3])
    assert_allclose(
        *(
            m.fit(X, target, sample_weight=WEIGHTS).predict(X_TEST)
            for m in (actual, reference)
        )
    )


def test_calibrated_members_match_naive_average():
    members = make_least_squares_members(LeastSquaresSVC)
    class_prior = np.bincount(y) / 300
    calibrations = [Calibration(slope=k, share_slope=0.3) for k in range(5)]
    probabilities = [
        calibration.probabilities(
            clone(model).fit(X, y).decision_function(X_TEST), class_prior
        )
        for calibration, (_, model) in zip(calibrations, members, strict=True)
    ]
    model = AveragingClassifier(
        members, weights=range(5), calibrations=calibrations
    ).fit(X, y)
    expected = np.average(probabilities, axis=0, weights=range(5))
    assert_allclose(model.predict_proba(X_TEST), expected, atol=1e-6)
    assert_allclose(model.predict_proba(X_TEST.tolist()), expected, atol=1e-6)
    assert_allclose(np.exp(model.predict_log_proba(X_TEST)), expected, atol=1e-6)
    with pytest.raises(ValueError, match="NaN"):
        model.predict(X_TEST * np.nan)


@pytest.mark.parametrize("X_train", [X, X.astype("f4").astype("f8")], ids=["f8", "f4"])
def test_pickle_stores_training_data_once_and_preserves_predictions(X_train):
    model = AveragingRegressor(make_least_squares_members(LeastSquaresSVR)).fit(
        X_train, y + X[:, 0]
    )
    expected = model.predict(X_TEST)
    serialized = pickle.dumps(model)
    members_size = sum(len(pickle.dumps(member)) for member in model.estimators_)
    data_size = X_train.nbytes if X_train is X else X_train.nbytes / 2
    assert len(serialized) < members_size + data_size - 3 * X_train.nbytes / 2
    restored = pickle.loads(serialized)
    for fitted in (model, restored, pickle.loads(pickle.dumps(restored))):
        assert_allclose(fitted.predict(X_TEST), expected, atol=1e-6)


def test_fit_copies_training_data():
    X_train = X.copy()
    model = AveragingRegressor(make_least_squares_members(LeastSquaresSVR)[:2]).fit(
        X_train, X[:, 0]
    )
    expected = model.predict(X_TEST)
    X_train[:] = 0
    assert_allclose(
        pickle.loads(pickle.dumps(model)).predict(X_TEST), expected, atol=1e-6
    )


def test_partitioned_members_are_invariant_to_n_jobs_and_pickling():
    X_train = np.random.default_rng(0).normal(size=(4600, 2))
    members = make_named_estimators(
        LeastSquaresSVR(), make_pipeline(SoftScaler(), LeastSquaresSVR())
    )
    serial, parallel = (
        AveragingRegressor(members, n_jobs=n).fit(X_train, np.sin(X_train[:, 0]))
        for n in (1, 2)
    )
    assert_array_equal(serial.predict(X_train[:99]), parallel.predict(X_train[:99]))
    restored = pickle.loads(pickle.dumps(parallel))
    assert_allclose(
        restored.predict(X_train[:99]), serial.predict(X_train[:99]), atol=1e-6
    )


@pytest.mark.parametrize(
    "model",
    [
        AveragingClassifier(make_named_estimators(SVC(), GaussianNB())),
        AveragingClassifier(make_named_estimators(GaussianNB())),
        AveragingClassifier(make_named_estimators(SVC()), calibrations=[Calibration()]),
    ],
)
def test_zero_weight_class_does_not_shift_labels(model):
    has_weight = y > 0
    actual = clone(model).fit(X, y, sample_weight=1.0 * has_weight)
    expected = clone(model).fit(X[has_weight], y[has_weight])
    assert_array_equal(actual.predict(X_TEST), expected.predict(X_TEST))
    assert actual.classes_.tolist() == [0, 1, 2]


@pytest.mark.parametrize("weights", [[1], [1, -1], [0, 0], [1, np.nan]])
def test_invalid_weights_raise(weights):
    with pytest.raises(ValueError, match="one non-negative value per estimator"):
        AveragingRegressor(
            make_named_estimators(Ridge(), Ridge()), weights=weights
        ).fit(X, y)


def test_wrong_number_of_calibrations_raises():
    model = AveragingClassifier(
        make_named_estimators(SVC(), SVC()), calibrations=[Calibration()]
    )
    with pytest.raises(ValueError, match="one for each"):
        model.fit(X, y)


def test_members_do_not_overwrite_the_input_of_predict():
    member = make_pipeline(StandardScaler(copy=False), LeastSquaresSVR())
    average = AveragingRegressor([("only", member)]).fit(X.copy(), y)
    rows = X_TEST.copy()
    average.predict(rows)
    assert_array_equal(rows, X_TEST)


def test_regression_calibrations_map_each_member():
    members = make_named_estimators(Ridge(), Ridge(1000))
    first, second = (clone(model).fit(X, y).predict(X_TEST) for _, model in members)
    average = AveragingRegressor(members, calibrations=[np.exp, np.negative])
    assert_allclose(average.fit(X, y).predict(X_TEST), (np.exp(first) - second) / 2)
