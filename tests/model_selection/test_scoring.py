"""The default search under the user's score: rare classes, thresholds and weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, get_scorer, make_scorer, zero_one_loss
from sklearn.model_selection import StratifiedKFold, cross_val_score, cross_validate

from skdominance import SAMOMSSearchCV
from skdominance._validation import make_fit_params
from skdominance.model_selection import SVMSpace


def make_search(space=None, **options):
    return SAMOMSSearchCV(None, space, **{"n_iter": 6, "random_state": 0} | options)


def make_rare_positives(n_rows, seed):
    """Return ten Gaussian columns, and 8 % of positives from a logistic model."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 10))
    return X, 1 * (rng.random(n_rows) < expit(X @ np.linspace(-0.55, 0.55, 10) - 2.9))


TEST_DATA = make_rare_positives(4000, 1)


def test_rare_positives_are_ranked_as_by_logistic_regression():
    X, y = make_rare_positives(4000, 0)
    fitted = make_search(n_iter=16, scoring="roc_auc", probability=True).fit(X, y)
    linear_model = LogisticRegression().fit(X, y)
    for scorer in map(get_scorer, ["roc_auc", "average_precision", "neg_log_loss"]):
        assert scorer(fitted, *TEST_DATA) > scorer(linear_model, *TEST_DATA) - 0.02


@pytest.mark.parametrize("probability", [True, False])
def test_f1_threshold_is_tuned_and_best_score_matches_the_final_model(probability):
    X, y = make_rare_positives(600, 0)
    cv = StratifiedKFold(3)
    fitted = make_search(scoring="f1", probability=probability, cv=cv).fit(X, y)
    expected = cross_val_score(fitted.make_estimator(), X, y, cv=cv, scoring="f1")
    assert fitted.best_score_ == pytest.approx(expected.mean(), abs=0.015)
    assert fitted.score(*TEST_DATA) > 0.2  # the likeliest class gives about 0.05


def test_predict_follows_the_scorer_and_the_probabilities_do_not():
    X, y = make_rare_positives(600, 0)
    fits = [
        make_search(scoring=s).fit(X, y)
        for s in ("neg_log_loss", "f1", "balanced_accuracy")
    ]
    rates = [fitted.predict(TEST_DATA[0]).mean() for fitted in fits]
    assert rates[0] < 0.04 < min(rates[1:])
    for fitted in fits:
        probabilities = fitted.predict_proba(TEST_DATA[0])[:, 1]
        labels = fitted.predict(TEST_DATA[0])
        assert_allclose(probabilities, fits[0].predict_proba(TEST_DATA[0])[:, 1])
        assert probabilities.mean() == pytest.approx(y.mean(), abs=0.02)
        assert probabilities[labels == 0].max() < probabilities[labels == 1].min(
            initial=1
        )
        assert_array_equal(fitted.decision_function(TEST_DATA[0]) > 0, labels)


@pytest.mark.parametrize("probability", ["auto", False])
def test_make_scorer_matches_the_named_scorer(data, probability, assert_same_search):
    X, y = data
    named = make_search(SVMSpace(), scoring="f1", probability=probability).fit(X, y)
    own = make_search(
        SVMSpace(),
        scoring=make_scorer(f1_score, pos_label="ill"),
        probability=probability,
    )
    own.fit(X, np.where(y, "ill", "well"))
    assert own.cv_results_["params"] == named.cv_results_["params"]
    assert own.best_score_ == pytest.approx(named.best_score_)
    assert_array_equal(own.predict(X) == "ill", named.predict(X))


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({}, 0.02),  # its probabilities must still follow the weights
        ({"probability": False}, 1e-9),
        ({"probability": False, "space": SVMSpace(losses=["hinge"])}, 1e-9),
    ],
)
def test_balancing_counts_weights(options, tolerance):
    X, y = make_classification(
        1900,
        8,
        n_informative=4,
        weights=[0.85],
        class_sep=1.5,
        flip_y=0,
        random_state=1,
    )
    plain, weighted = (
        make_search(scoring="balanced_accuracy", **options)
        .fit(X[:400], y[:400], sample_weight=np.where(y[:400], 1, common))
        .score(X[400:], y[400:])
        for common in (1, 200)
    )
    assert plain > 0.9
    assert weighted == pytest.approx(plain, abs=tolerance)


THREE_CLASS_DATA = make_classification(
    120, 6, n_informative=4, n_classes=3, class_sep=2.5, flip_y=0, random_state=0
)


@pytest.mark.filterwarnings("ignore:The classes")
@pytest.mark.parametrize(
    ("scoring", "min_score"),
    [("neg_log_loss", -0.3), ("neg_brier_score", -0.15), ("roc_auc_ovr", 0.95)],
)
def test_singleton_or_zero_weight_class_still_gives_a_score(scoring, min_score):
    X, y = THREE_CLASS_DATA
    fitted = make_search(scoring=scoring, n_iter=3)
    assert fitted.fit(X, np.r_[3, y[1:]]).best_score_ > min_score
    assert fitted.predict_proba(X).shape == (120, 4)
    assert fitted.fit(X, y, sample_weight=1.0 * (y > 0)).best_score_ > min_score
    assert_array_equal(fitted.predict(X[y > 0]), y[y > 0])


def test_several_metrics_and_training_scores_match_scikit_learn(data):
    cv = StratifiedKFold(3)
    names = ["f1", "roc_auc", "neg_brier_score", "accuracy"]
    options = {"scoring": names, "cv": cv, "return_train_score": True}
    fitted = make_search(n_iter=1, refit="f1", **options).fit(*data)
    expected = cross_validate(fitted.make_estimator(0), *data, **options)
    for name in (f"{side}_{name}" for side in ("test", "train") for name in names):
        actual = fitted.cv_results_[f"mean_{name}"][0]
        assert actual == pytest.approx(expected[name].mean(), abs=0.002), name


def test_a_function_may_return_several_metrics(data):
    def score_model(model, X, y):
        return {"a": model.score(X, y), "f": f1_score(y, model.predict(X))}

    actual = make_search(scoring=score_model, refit="f", n_iter=3).fit(*data)
    assert (
        actual.best_score_ == make_search(scoring="f1", n_iter=3).fit(*data).best_score_
    )
    assert actual.multimetric_


def test_a_scorer_that_reads_attributes_gets_a_pipeline(data):
    def score_model(model, X, y):
        return model.score(X, y) - model[-1].n_features_in_

    fitted = make_search(scoring=score_model, n_iter=3).fit(*data)
    assert fitted.score(*data) == score_model(fitted.best_estimator_, *data)
    assert fitted.best_score_ < 0


def test_a_scorer_for_another_task_raises_before_the_search(data):
    with pytest.raises(ValueError, match="pass task='regression'"):
        make_search(scoring="r2").fit(*data)
    with pytest.raises(ValueError, match="Name the positive class"):
        make_search(scoring="f1").fit(data[0], np.where(data[1], "a", "b"))
    error_rate = make_scorer(zero_one_loss, greater_is_better=False)
    assert make_search(scoring=error_rate, n_iter=3).fit(*data).best_score_ > -0.25


def test_only_the_metrics_that_take_weights_get_them(data):
    plain = make_scorer(lambda y, predicted: np.mean(y == predicted))
    options = {"scoring": {"plain": plain, "accuracy": "accuracy"}, "refit": "accuracy"}
    X, y = data
    cv = StratifiedKFold(3)
    weights = np.tile([0.25, 1.75], 60)
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        fitted = make_search(SVMSpace(), n_iter=1, cv=cv, **options).fit(
            X, y, sample_weight=weights
        )
    train, test = next(cv.split(X, y))
    model = fitted.make_estimator(0)
    model.fit(X[train], y[train], **make_fit_params(model, weights[train]))
    actual = [
        fitted.cv_results_[f"split0_test_{name}"][0] for name in options["scoring"]
    ]
    expected = [model.score(X[test], y[test], w) for w in (None, weights[test])]
    assert actual == pytest.approx(expected)
    assert actual[0] != pytest.approx(actual[1])
