"""The search with no estimator given."""

import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import load_iris, make_circles, make_classification
from sklearn.feature_selection import VarianceThreshold, f_classif
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import (
    GroupKFold,
    RepeatedStratifiedKFold,
    ShuffleSplit,
    StratifiedKFold,
    cross_val_score,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import RobustScaler, StandardScaler

from skdominance import SAMOMSSearchCV
from skdominance.metrics import bias_variance_decomposition
from skdominance.model_selection import PaperSpace, SVMSpace
from skdominance.optimize import GaussianProcessSurrogate
from skdominance.svm import ShrinkageSVC


def make_search(space=None, **options):
    options = {"n_iter": 8, "n_repeats": 2, "random_state": 0} | options
    return SAMOMSSearchCV(None, space, **options)


def test_default_search_returns_an_accurate_plain_pipeline():
    X, y = make_circles(500, noise=0.12, factor=0.5, random_state=0)
    X = np.hstack([X, np.random.default_rng(0).normal(size=(500, 8))])
    fitted = SAMOMSSearchCV(random_state=0).fit(X[:250], y[:250])
    model = pickle.loads(pickle.dumps(fitted)).best_estimator_
    assert type(model) is Pipeline
    assert model.score(X[250:], y[250:]) > 0.9
    assert len(fitted.cv_results_["params"]) == fitted.n_iter
    for params in fitted.cv_results_["params"]:
        assert ("gamma" in params) == (params["kernel"] != "linear")
        assert ("power" in params) == (params["selector"] not in (None, "relevance"))


def test_uncalibrated_svm_matches_reference_decomposition(data):
    cv = RepeatedStratifiedKFold(n_splits=3, n_repeats=4, random_state=0)
    weights = np.random.default_rng(0).uniform(0.5, 1.5, 120)
    weights /= weights.mean()
    fitted = make_search(cv=cv, probability=False).fit(*data, sample_weight=weights)
    expected = bias_variance_decomposition(
        fitted.make_estimator(), *data, cv=cv, sample_weight=weights
    )
    results, best = fitted.cv_results_, fitted.best_index_
    actual = results["bias"][best], results["variance"][best]
    assert actual == pytest.approx((expected.bias, expected.variance), abs=0.005)
    assert 1 - fitted.best_score_ == pytest.approx(expected.error, abs=0.005)


@pytest.mark.parametrize("probability", ["auto", False])
def test_front_equals_nondominated_complete_candidates(data, probability):
    fitted = make_search(n_iter=20, probability=probability).fit(*data)
    results = fitted.cv_results_
    rows = np.flatnonzero(results["status"] == "complete")
    F = np.column_stack([results["bias"], results["variance"]]).round(6)
    front = [
        i
        for i in rows
        if not any((F[j] <= F[i]).all() and any(F[j] < F[i]) for j in rows)
    ]
    assert sorted(fitted.pareto_indices_) == front
    if not probability:
        errors = 1 - results["mean_test_score"][rows]
        assert_allclose(F[rows].sum(axis=1), errors, atol=1e-5)


@pytest.mark.parametrize(
    "scoring", [None, lambda model, X, y: model[:].score(X, y)], ids=["fast", "plain"]
)
def test_a_solver_that_does_not_converge_is_stopped(data, scoring, make_context):
    X, y = 1e5 + 1e4 * data[0], data[1]
    space = SVMSpace(scalers=[None], kernels=["linear"], losses=["hinge"], C=(1e8, 1e9))
    uninformative = make_search(space, n_iter=2, scoring=scoring)
    context = make_context(uninformative, X, y)
    params = context.space.get_params(
        next(context.space.iter_initial_points(context.get_evaluator(len(y))))
    )
    results = [
        context.evaluate_params(
            context.get_evaluator(len(y)), params | {"C": C}, None, range(2)
        )
        for C in (1, 1e9)
    ]
    assert [result.stop_reason for result in results] == [None, "unconverged"]
    with pytest.raises(ValueError, match="converged for no candidate"):
        uninformative.fit(X, y)


def test_nested_cross_validation_is_stratified():
    assert (
        cross_val_score(make_search(), *load_iris(return_X_y=True), cv=3).mean() > 0.92
    )


def test_a_small_budget_still_uses_the_surrogate(data, monkeypatch):
    fits, fit = [], GaussianProcessSurrogate.fit
    monkeypatch.setattr(
        GaussianProcessSurrogate, "fit", lambda *a: fits.append(1) or fit(*a)
    )
    assert (
        len(make_search(n_iter=6, probability=False).fit(*data).cv_results_["params"])
        == 6
    )
    assert fits


def test_selected_feature_names_are_available():
    X, y = make_classification(150, 2, n_redundant=0, random_state=0)
    noise = np.random.default_rng(0).normal(size=(150, 40))
    frame = pd.DataFrame(noise).add_prefix("noise").assign(a=X[:, 0], b=X[:, 1])
    space = SVMSpace(scalers=["standard"], selectors=["signal_to_noise"])
    fitted = make_search(space, n_iter=12, selection="parsimonious").fit(frame, y)
    kept = frame.columns[fitted.best_estimator_["select"].get_support()]
    assert list(fitted.selected_features_) == list(kept)
    assert {"a", "b"} & set(kept)


@pytest.mark.parametrize("n_rare", [1, 2])
@pytest.mark.parametrize("probability", [False, "auto"])
def test_a_class_smaller_than_the_folds_warns_once(data, n_rare, probability):
    X, y = data[0], np.where(np.arange(120) < n_rare, 2, data[1])
    with pytest.warns(UserWarning, match=r"classes \[2\] have fewer rows") as caught:
        fitted = make_search(probability=probability).fit(X, y)
    assert len(caught) == 1
    assert list(fitted.classes_) == [0, 1, 2]
    assert fitted.score(X, y) > 0.75


def test_warns_when_no_candidate_beats_majority_class():
    with pytest.warns(UserWarning, match="majority class"):
        make_search(n_iter=3).fit(np.arange(40)[:, None] % 2, np.arange(40) < 10)


def test_unseeded_splitter_is_sampled_once(data):
    seen = []

    def scoring(model, X, y):
        if len(X) == 12:  # not the call that inspects the scorer
            seen.append(X.tobytes())
        return model.score(X, y)

    make_search(n_iter=4, cv=ShuffleSplit(3), scoring=scoring, racing=False).fit(*data)
    assert len(seen) >= 12
    assert len(set(seen)) == 3


def test_zero_weight_rows_are_ignored(data):
    X, y = data
    weights = np.repeat([5.0, 0.0], 120)
    fitted = make_search().fit(
        np.vstack([X, X]), np.r_[y, 1 - y], sample_weight=weights
    )
    expected = make_search().fit(X, y)
    assert fitted.best_score_ == pytest.approx(expected.best_score_)
    assert_allclose(fitted.predict_proba(X), expected.predict_proba(X), atol=1e-6)


@pytest.mark.filterwarnings("ignore:No candidate beats")
@pytest.mark.parametrize(
    "options", [{}, {"selection": "holdout"}, {"cv": GroupKFold(3)}]
)
def test_no_group_is_in_both_train_and_test(options):
    groups = np.arange(150) // 5
    X, y = np.column_stack([groups, groups % 7]), groups // 2 % 2
    trained, overlaps = [], []

    class Recorder(StandardScaler):
        def fit(self, X, y=None):
            trained.append(set(X[:, 0]))
            return super().fit(X)

    def scoring(model, X, y):
        if hasattr(model, "steps"):
            overlaps.append(trained[-1] & set(X[:, 0]))
        return model.score(X, y)

    inner = make_search(
        SVMSpace(scalers=[Recorder()]), n_iter=2, scoring=scoring, **options
    )
    cross_val_score(
        inner, X, y, groups=groups, cv=GroupKFold(2), params={"groups": groups}
    )
    assert len(overlaps) > 10
    assert not any(overlaps)


def test_search_optimizes_roc_auc():
    X, y = make_classification(240, 6, weights=[0.85], flip_y=0.1, random_state=1)
    cv = RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0)
    fitted = make_search(scoring="roc_auc", selection="best", cv=cv).fit(X, y)
    expected = cross_val_score(fitted.best_estimator_, X, y, cv=cv, scoring="roc_auc")
    assert fitted.best_score_ == pytest.approx(expected.mean(), abs=0.003)
    assert fitted.cv_results_["rank_test_score"][fitted.best_index_] == 1
    assert fitted.score(X, y) == roc_auc_score(y, fitted.decision_function(X))


def test_uncalibrated_svm_with_balanced_metric_searches_class_weights():
    X, y = make_classification(300, 6, weights=[0.93], class_sep=0.6, random_state=0)
    fitted = make_search(scoring="balanced_accuracy", probability=False, n_iter=14).fit(
        X, y
    )
    results, best = fitted.cv_results_, fitted.best_index_
    assert set(results["param_class_weight"]) == {None, "balanced"}
    assert fitted.best_score_ > 0.65
    loss = results["bias"][best] + results["variance"][best]
    assert loss == pytest.approx(1 - fitted.best_score_, abs=0.01)


def test_the_space_can_be_narrowed_and_extended(data):
    own = [RobustScaler(), VarianceThreshold(), f_classif]
    space = SVMSpace(
        scalers=[own[0], None], selectors=own[1:], kernels=["poly"], losses=["hinge"]
    )
    results = clone(make_search(space, n_iter=12)).fit(*data).cv_results_
    assert set(results["param_kernel"]) == {"poly"}
    assert "param_gamma" not in results
    tried = {
        type(p[name]) for p in results["params"] for name in ("scaler", "selector")
    }
    assert tried >= set(map(type, own))


def test_samplers_see_training_rows_only():
    over_sampling = pytest.importorskip("imblearn.over_sampling")
    X, y = make_classification(150, 5, weights=[0.8], random_state=0)
    space = SVMSpace(samplers=[over_sampling.SMOTE(random_state=0)])
    cv = StratifiedKFold(3)
    fitted = make_search(space, n_iter=6, cv=cv).fit(X, y)
    expected = cross_val_score(fitted.best_estimator_, X, y, cv=cv).mean()
    assert fitted.best_score_ == pytest.approx(expected, abs=0.007)
    balanced = make_search(space, n_iter=2, scoring="balanced_accuracy").fit(X, y)
    assert "class_weight" in balanced.best_params_
    with pytest.raises(ValueError, match="no sample_weight"):
        make_search(space).fit(X, y, sample_weight=np.ones(150))


def test_alternative_models_are_built_without_a_new_search(data):
    fitted = make_search(n_iter=14).fit(*data)
    for index in fitted.pareto_indices_:
        assert fitted.make_estimator(index).fit(*data).score(*data) > 0.7
    assert len(fitted.make_ensemble(max_size=2).estimators) == 2
    expected = fitted.predict_proba(data[0])
    for model in (fitted.make_estimator(), fitted.make_ensemble()):
        assert_allclose(model.fit(*data).predict_proba(data[0]), expected, atol=1e-6)


@pytest.mark.parametrize("probability", ["auto", False])
def test_an_ensemble_takes_weights_and_has_an_auc(data, probability):
    X, y = data
    ensemble = make_search(probability=probability).fit(X, y).make_ensemble()
    assert cross_val_score(ensemble, X, y, cv=3, scoring="roc_auc").mean() > 0.85
    weights = np.repeat([1, 1e-6], 120)
    ensemble.fit(np.vstack([X, X]), np.r_[y, 1 - y], sample_weight=weights)
    assert ensemble.score(X, y) > 0.75


def test_metadata_routing_changes_nothing(data):
    params = {"sample_weight": np.arange(120) % 3 + 1, "groups": np.arange(120) // 4}
    plain = make_search(n_iter=3, scoring="f1").fit(*data, **params)
    with config_context(enable_metadata_routing=True):
        routed = make_pipeline(clone(plain)).fit(*data, **params)[-1]
    assert routed.best_score_ == plain.best_score_
    assert_array_equal(routed.predict_proba(data[0]), plain.predict_proba(data[0]))


def test_predict_proba_is_exposed_only_when_supported(data):
    for options, expected in [
        ({}, True),
        ({"probability": False}, False),
        ({"refit": False}, False),
        ({"task": "regression"}, False),
        ({"space": PaperSpace()}, False),
        ({"space": PaperSpace(), "probability": True}, True),
    ]:
        unfitted = make_search(n_iter=2, **options)
        assert hasattr(unfitted, "predict_proba") == expected
        with warnings.catch_warnings(action="ignore"):
            assert hasattr(unfitted.fit(*data), "predict_proba") == expected


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("space", [None, SVMSpace(max_features=4)], ids=repr)
def test_set_output_changes_nothing(data, library, space):
    X, y = data
    frame = pd.DataFrame(X).add_prefix("c").assign(word=np.where(X[:, 0] > 0, "u", "v"))
    plain = make_search(space, n_iter=4).fit(frame, y)
    with config_context(transform_output=library):
        framed = pickle.loads(pickle.dumps(clone(plain).fit(frame, y)))
        actual = framed.predict_proba(frame)
    model = plain.make_estimator().set_output(transform=library).fit(frame, y)
    for probabilities in (actual, model.predict_proba(frame)):
        assert_allclose(probabilities, plain.predict_proba(frame), atol=1e-3)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_max_features_limits_used_columns(task):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 10))).add_prefix("c")
    frame["word"] = rng.choice(list("abcd"), 200)
    y = frame["c3"] + frame["c7"] + 2 * frame["word"].isin(["a", "c"])
    y = y > 1 if task == "classification" else y
    fitted = make_search(SVMSpace(max_features=3), task=task, n_iter=4).fit(frame, y)
    assert list(fitted.selected_features_) == ["c3", "c7", "word"]
    others = frame.columns.difference(fitted.selected_features_)
    blanked = frame.assign(**dict.fromkeys(others, np.nan))
    assert_array_equal(fitted.predict(blanked), fitted.predict(frame))
    assert fitted.best_score_ > 0.85


@pytest.mark.parametrize(
    "options",
    [
        {"n_iter": 0},
        {"max_time": -1},
        {"n_repeats": "many"},
        {"max_samples": 0.5},
        {"cv": 1},
        {"selection": "worst"},
        {"task": "ranking"},
        {"n_jobs": 1.5},
        {"refit": 3},
        {"error_score": "skip"},
        {"estimator": SVMSpace()},
        {"estimator": ShrinkageSVC()},
        {"param_distributions": {"C": [1]}},
    ],
    ids=str,
)
def test_invalid_parameters_raise(data, options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        make_search().set_params(**options).fit(*data)


def test_invalid_usage_raises(data):
    with pytest.raises(ValueError, match="kernels must be a non-empty list"):
        make_search(SVMSpace(kernels=["sigmoid"])).fit(*data)
    with pytest.raises(TypeError, match="only sample_weight and groups"):
        make_search().fit(*data, weights=1)
    with pytest.raises(ValueError, match="too few rows or groups"):
        make_search(selection="holdout").fit(*data, groups=data[1])
    X, y = np.eye(20_002, 1), np.arange(20_002) % 2
    with pytest.raises(ValueError, match="Add 'least_squares'"):
        make_search(SVMSpace(losses=["squared_hinge"])).fit(X, y)
    with pytest.raises(ValueError, match="Use the default space"):
        make_search(PaperSpace()).fit(X, y)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_finds_few_informative_columns_among_thousands(task):
    rng, y = np.random.default_rng(0), np.arange(260) % 2
    X = rng.normal(size=(len(y), 2500))
    X[:, [700, 1500, 2400]] += 2.5 * y[:, None]
    search = SAMOMSSearchCV(task=task, n_iter=6, random_state=0).fit(X[:60], y[:60])
    assert np.mean(search.predict(X[60:]).round() == y[60:]) > 0.93
    assert set(search.feature_importances_.argsort()[-3:]) == {700, 1500, 2400}


@pytest.mark.parametrize("n_classes", [2, 3])
def test_no_jit_compilation_after_the_timer_starts(n_classes):
    code = f"""
from numba.core.event import install_recorder
from sklearn.datasets import make_blobs
from skdominance import SAMOMSSearchCV
from skdominance.model_selection._loop import SearchLoop

def run(loop, run=SearchLoop.run):
    with install_recorder("numba:compiler_lock") as recorder:
        run(loop)
    assert not recorder.buffer

SearchLoop.run = run
X, y = make_blobs(180, 5, centers={n_classes}, random_state=0)
SAMOMSSearchCV(n_iter=24, random_state=0).fit(X, y)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
