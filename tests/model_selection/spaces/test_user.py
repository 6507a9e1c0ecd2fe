"""The search on a user's own estimator, beside GridSearchCV."""

import warnings

import numpy as np
import optuna
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import loguniform, randint, uniform
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, is_regressor
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification, make_regression
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning, UndefinedMetricWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import (
    accuracy_score,
    f1_score,
    get_scorer,
    log_loss,
    make_scorer,
    max_error,
)
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KernelDensity, KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from skdominance import SAMOMSSearchCV
from skdominance.ensemble import AveragingRegressor
from skdominance.optimize import Real, Space

TREE = DecisionTreeClassifier(random_state=0)
DEPTHS = {"max_depth": [4, 1, None], "criterion": ["gini", "entropy"]}
WEIGHTS = np.arange(120) % 5 + 1.0
REGRESSION = make_regression(90, 5, noise=20, random_state=0)


def assert_parity(estimator, grid, X, y=None, params=None, **options):
    options = {"cv": 3} | options
    actual = SAMOMSSearchCV(estimator, param_grid=grid, **options)
    actual.fit(X, y, **params or {})
    reference = GridSearchCV(estimator, grid, **options).fit(X, y, **params or {})
    for name, expected in reference.cv_results_.items():
        column = actual.cv_results_[name]
        if name.startswith("param_"):
            assert (column.tolist(), column.dtype) == (
                expected.tolist(),
                expected.dtype,
            )
        elif name == "params":
            assert column == expected
        elif not name.endswith("_time"):
            assert_allclose(column, expected, atol=1e-12, err_msg=name)
    for name in [name for name in dir(reference) if not name.startswith("_")]:
        if not name.startswith("set_"):
            assert hasattr(actual, name) == hasattr(reference, name), name
    for name in ("best_index_", "best_params_", "n_splits_", "multimetric_"):
        assert getattr(actual, name, None) == getattr(reference, name, None)
    assert getattr(actual, "best_score_", 0) == pytest.approx(
        getattr(reference, "best_score_", 0)
    )
    for method in ("predict", "predict_proba", "transform", "score_samples"):
        if hasattr(reference, method):
            assert_array_equal(
                getattr(actual, method)(X), getattr(reference, method)(X)
            )
    if reference.refit and not callable(reference.refit):
        assert actual.score(X, y) == reference.score(X, y)
    return actual


def score_two_metrics(model, X, y):
    return {"a": model.score(X, y), "b": -model.get_depth()}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"return_train_score": True, "scoring": "neg_log_loss"},
        {"refit": False},
        {"scoring": ["accuracy", "roc_auc"], "refit": "roc_auc"},
        {"scoring": {"f": make_scorer(f1_score), "a": "accuracy"}, "refit": False},
        {"scoring": ("f1", "recall"), "refit": lambda r: r["mean_test_f1"].argmin()},
        {"scoring": score_two_metrics, "refit": "b"},
        {"cv": RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)},
        {"cv": GroupKFold(3), "params": {"groups": np.arange(120) % 7}},
        {"params": {"sample_weight": WEIGHTS}},
        {"params": {"sample_weight": list(WEIGHTS)}, "scoring": "balanced_accuracy"},
    ],
)
def test_parity_with_grid_search(data, options):
    assert_parity(TREE, DEPTHS, *data, **options)


def test_parity_on_other_estimator_types(data):
    X, y = data
    assert is_regressor(
        assert_parity(Ridge(), {"alpha": np.logspace(-1, 2, 4)}, *REGRESSION)
    )
    assert_parity(Ridge(), {"alpha": [1, 9]}, X, X[:, :2] ** 2)
    assert_parity(KernelDensity(), {"bandwidth": [0.5, 1.0]}, X)
    assert_parity(PCA(), {"n_components": range(1, 4)}, X)
    assert_parity(SVC(kernel="precomputed"), {"C": [0.01, 1.0]}, X @ X.T, y)
    assert_parity(TREE, [{}, {"max_depth": [1]}], X.tolist(), y.tolist())


def test_steps_and_unusual_values_are_passed_through(data):
    pipeline = Pipeline([("scale", StandardScaler()), ("model", SVC())])
    grid = [
        {"scale": [None, "passthrough", MinMaxScaler()], "model": [GaussianNB()]},
        {"model__class_weight": [None, {0: 5}], "model__kernel": ["rbf", "linear"]},
    ]
    assert_parity(pipeline, grid, *data, params={})
    simplest = SAMOMSSearchCV(
        pipeline, grid[0], selection="parsimonious", random_state=0
    )
    assert simplest.fit(*data).best_params_["scale"] in (None, "passthrough")
    assert not hasattr(grid[0]["model"][0], "classes_")


@pytest.mark.parametrize("model", [SVC(), LogisticRegression()], ids=repr)
def test_a_pipeline_receives_the_frame(data, model):
    frame = pd.DataFrame(data[0], columns=list("abcdefgh"), index=np.arange(120) * -1)
    columns = make_column_transformer((StandardScaler(), ["b", "e", "f"]))
    pipeline = Pipeline([("columns", columns), ("model", model)])
    y = pd.Series(np.where(data[1], "x", "y"), frame.index)
    grid = {"model__class_weight": [None, {"x": 3}]}
    actual = assert_parity(pipeline, grid, frame, y)
    assert [name[-1] for name in actual.selected_features_] == ["b", "e", "f"]


def test_metadata_routing(data):
    groups = np.arange(120) % 7
    with config_context(enable_metadata_routing=True):
        model = SVC().set_fit_request(sample_weight="fit_weight")
        scoring = get_scorer("accuracy").set_score_request(sample_weight=True)
        params = {
            "fit_weight": WEIGHTS,
            "sample_weight": WEIGHTS[::-1],
            "groups": groups,
        }
        options = {"scoring": scoring, "cv": GroupKFold(3), "params": params}
        assert_parity(model, {"C": [0.1, 1.0]}, *data, **options)

        outer = {"cv": GroupKFold(2), "return_estimator": True, "error_score": "raise"}
        params = {"sample_weight": WEIGHTS, "groups": groups}
        search = SAMOMSSearchCV(n_iter=3, cv=4, random_state=0)
        with pytest.raises(ValueError, match="4 folds from 3 groups"):
            cross_validate(search, *data, params=params, **outer)
        scores = cross_validate(search.set_params(cv=3), *data, params=params, **outer)
        assert scores["test_score"].min() > 0.6


def test_unprefixed_weights_reach_final_step_and_scorer(data):
    bare = SAMOMSSearchCV(TREE, {"max_depth": [2]}, cv=3).fit(
        *data, sample_weight=WEIGHTS
    )
    piped = SAMOMSSearchCV(Pipeline([("t", TREE)]), {"t__max_depth": [2]}, cv=3)
    assert piped.fit(*data, sample_weight=WEIGHTS).best_score_ == bare.best_score_
    search = SAMOMSSearchCV(Ridge(), {}, scoring=make_scorer(max_error))
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        search.fit(*REGRESSION, sample_weight=WEIGHTS[:90])


def test_variance_is_nan_when_rows_are_tested_once(data):
    once = SAMOMSSearchCV(TREE, DEPTHS, cv=3).fit(*data)
    assert np.isnan(once.cv_results_["variance"]).all()
    assert_array_equal(
        once.cv_results_["pareto_rank"] == 0, once.cv_results_["rank_test_score"] == 1
    )
    repeated = SAMOMSSearchCV(TREE, DEPTHS, random_state=0).fit(*data)
    assert repeated.n_splits_ == 6
    assert (repeated.cv_results_["variance"] > 0).all()


def test_squared_error_is_bias_plus_variance():
    options = {"scoring": "neg_mean_squared_error", "selection": "parsimonious"}
    search = SAMOMSSearchCV(
        Ridge(), {"alpha": [0.1, 0.2, 100]}, **options, random_state=0
    )
    results = search.fit(*REGRESSION).cv_results_
    assert_allclose(results["bias"] + results["variance"], -results["mean_test_score"])
    ensemble = search.make_ensemble()
    assert isinstance(ensemble, AveragingRegressor)
    assert {model.alpha for _, model in ensemble.estimators} <= {0.1, 0.2}


def test_a_small_space_is_evaluated_once(data):
    for values in ([1, 2, 3, 4, 4], randint(1, 5)):
        search = SAMOMSSearchCV(TREE, {"max_depth": values}, n_iter=10).fit(*data)
        assert sorted(search.cv_results_["param_max_depth"]) == [1, 2, 3, 4]


class QuadraticScorer(RegressorMixin, BaseEstimator):
    """Scores best at a = 0.3 and b = 0.01; fails, or scores NaN, for a large a."""

    def __init__(self, a=0.0, b=1.0, limit=np.inf):
        self.a, self.b, self.limit = a, b, limit

    def fit(self, X, y):
        if self.a > self.limit + 0.1:
            raise RuntimeError("a is too large")
        return self

    def score(self, X, y):
        distance = (self.a - 0.3) ** 2 + (np.log10(self.b) + 2) ** 2 / 36
        return np.nan if self.a > self.limit else -distance


@pytest.mark.parametrize(
    "space",
    [
        {"a": uniform(), "b": loguniform(1e-4, 1e2)},
        {"a": np.linspace(0, 1, 51), "b": list(np.logspace(-4, 2, 49))},
        {"a": optuna.distributions.FloatDistribution(0, 1), "b": [0.01, 1, 100]},
        Space({"a": Real(0, 1), "b": Real(1e-4, 1e2, log=True)}),
    ],
)
def test_surrogate_converges_to_the_optimum(space):
    search = SAMOMSSearchCV(QuadraticScorer(), space, n_iter=30, cv=2, random_state=0)
    assert search.fit(*REGRESSION).best_score_ > -5e-4


def test_failures_rank_last_warn_once_and_are_avoided():
    space = {"a": uniform(), "b": loguniform(1e-4, 1e2)}
    search = SAMOMSSearchCV(
        QuadraticScorer(limit=0.5), space, n_iter=40, cv=2, random_state=0
    )
    with pytest.warns(FitFailedWarning, match="RuntimeError: a is too large") as caught:
        results = search.fit(*REGRESSION).cv_results_
    failed = results["param_a"].data > 0.5
    assert len(caught) == 1
    assert_array_equal(results["status"] == "failed", failed)
    assert set(results["rank_test_score"][failed]) == {(~failed).sum() + 1}
    assert failed[10:].mean() < 0.25
    with pytest.raises(RuntimeError, match="too large"):
        search.set_params(error_score="raise").fit(*REGRESSION)
    with pytest.raises(
        ValueError, match=r"(?s)All the 40 candidates failed.*too large"
    ):
        search.set_params(error_score=0, estimator__limit=-1).fit(*REGRESSION)


@pytest.mark.parametrize("scoring", [None, ["accuracy", "f1"]])
def test_error_score_is_reported_but_never_selected(data, scoring):
    grid, refit = {"n_neighbors": [500, 3]}, "f1" if scoring else True
    search = SAMOMSSearchCV(
        KNeighborsClassifier(), grid, cv=3, scoring=scoring, refit=refit
    )
    with pytest.warns(FitFailedWarning, match="n_neighbors"):
        search.set_params(error_score=9).fit(*data)
    assert search.cv_results_["mean_test_f1" if scoring else "mean_test_score"][0] == 9
    assert search.best_params_ == {"n_neighbors": 3}


def test_fold_without_positives_is_excluded(data):
    X, y = data[0], np.where(np.arange(120) < 40, 0, data[1])
    options = {"cv": KFold(3), "scoring": "roc_auc"}
    with pytest.warns(UndefinedMetricWarning, match=r"splits \[0\]") as caught:
        actual = SAMOMSSearchCV(TREE, DEPTHS, **options).fit(X, y)
    assert len(caught) == 1
    with warnings.catch_warnings(action="ignore"):
        reference = GridSearchCV(TREE, DEPTHS, **options).fit(X, y).cv_results_
    expected = (reference["split1_test_score"] + reference["split2_test_score"]) / 2
    assert_allclose(actual.cv_results_["mean_test_score"], expected)


def score_with_keywords(model, X, y, **keywords):
    return accuracy_score(y, model.predict(X), **keywords)


def compute_unweighted_accuracy(y, predicted):
    return accuracy_score(y, predicted)


def compute_metric_with_keywords(y, predicted, **keywords):
    return accuracy_score(y, predicted, **keywords)


@pytest.mark.filterwarnings("ignore:The scoring .* does not support sample_weight")
@pytest.mark.parametrize("model", [SVC(), TREE], ids=repr)
@pytest.mark.parametrize(
    "scorer",
    [
        score_with_keywords,
        make_scorer(compute_unweighted_accuracy),
        make_scorer(compute_metric_with_keywords),
    ],
)
def test_scorer_without_sample_weight_warns_and_others_are_weighted(
    data, model, scorer
):
    weights, several = {"sample_weight": WEIGHTS}, {"plain": scorer, "f1": "f1"}
    search = SAMOMSSearchCV(model, {}, cv=3, scoring=several, refit="f1")
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        alone = assert_parity(model, {}, *data, weights, scoring=scorer)
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        results = search.fit(*data, **weights).cv_results_
    f1 = GridSearchCV(model, {}, cv=3, scoring="f1").fit(*data, **weights).best_score_
    assert results["mean_test_plain"] == pytest.approx([alone.best_score_])
    assert results["mean_test_f1"] == pytest.approx([f1])


THREE_CLASS_DATA = make_classification(
    150, 8, n_informative=5, n_classes=3, class_sep=2.5, flip_y=0, random_state=0
)


def test_probabilities_from_one_vs_one_scores():
    X, y = THREE_CLASS_DATA
    svm = SVC(decision_function_shape="ovo")
    search = SAMOMSSearchCV(svm, {"C": [1, 2]}, probability=True, random_state=0)
    assert search.fit(X[:100], y[:100]).best_estimator_.score(X[100:], y[100:]) > 0.93
    search.set_params(probability=False).fit(X[:100], y[:100])
    ensemble = search.make_ensemble().fit(X[:100], y[:100])
    assert ensemble.score(X[100:], y[100:]) > 0.93


@pytest.mark.parametrize("probability", [False, True])
def test_zero_weight_class_keeps_other_labels(probability):
    (X, y), kept = THREE_CLASS_DATA, THREE_CLASS_DATA[1] > 0
    search = SAMOMSSearchCV(
        SVC(), {"C": [1, 2]}, scoring="accuracy", probability=probability, cv=3
    )
    assert search.fit(X, y, sample_weight=1.0 * kept).best_score_ > 0.95
    assert search.score(X[kept], y[kept]) > 0.95
    ensemble = search.make_ensemble().fit(X, y, sample_weight=1.0 * kept)
    assert ensemble.score(X[kept], y[kept]) > 0.95


def test_a_class_of_one_row_has_a_log_loss():
    X, y = THREE_CLASS_DATA[0], np.r_[3, THREE_CLASS_DATA[1][1:]]
    search = SAMOMSSearchCV(SVC(), {}, probability=True, scoring="neg_log_loss")
    with pytest.warns(UserWarning, match="fewer rows than"):
        assert -0.3 < search.set_params(random_state=0).fit(X, y).best_score_ < 0
    assert search.predict_proba(X).shape == (150, 4)


def test_probabilities_with_a_scorer_that_returns_several_metrics(data):
    def scoring(model, X, y):
        return {"a": model.score(X, y), "f": f1_score(y, model.predict(X))}

    search = SAMOMSSearchCV(SVC(), {}, scoring=scoring, refit="f", probability=True)
    assert search.fit(*data).score(*data) == f1_score(data[1], search.predict(data[0]))


def test_callable_scorer_gets_original_y_and_probabilities(data):
    def scoring(model, X, y):
        return y.to_numpy() @ model.predict_proba(X)[:, 1] / y.sum()

    search = SAMOMSSearchCV(SVC(), {}, cv=2, scoring=scoring, probability=True)
    assert search.fit(data[0], pd.Series(data[1])).best_score_ > 0.6


def test_missing_groups_raise(data):
    search = SAMOMSSearchCV(TREE, DEPTHS, cv=GroupKFold(2))
    with pytest.raises(ValueError, match="groups has missing values"):
        search.fit(*data, groups=[np.nan, *range(119)])


def test_invalid_input_raises(data):
    with pytest.raises(ValueError, match="Invalid parameter 'depth'"):
        SAMOMSSearchCV(TREE, [DEPTHS, {"depth": [1]}]).fit(*data)
    with pytest.raises(ValueError, match="refit must be set to a scorer key"):
        SAMOMSSearchCV(TREE, DEPTHS, scoring=["f1", "recall"]).fit(*data)
    with pytest.raises(TypeError, match="not an integer"):
        SAMOMSSearchCV(TREE, {}, refit=lambda _: None).fit(*data)
    with pytest.raises(IndexError, match="out of range"):
        SAMOMSSearchCV(TREE, {}, refit=lambda _: 1).fit(*data)
    with pytest.raises(ValueError, match="must return a number"):
        SAMOMSSearchCV(TREE, {}, scoring=lambda *_: "good").fit(*data)
    with pytest.raises(ValueError, match="must be square"):
        SAMOMSSearchCV(SVC(kernel="precomputed"), {}).fit(*data)
    with pytest.raises(ValueError, match="needs a classifier"):
        SAMOMSSearchCV(Ridge(), {}, probability=True).fit(*REGRESSION)
    with pytest.raises(ValueError, match="needs a regressor"):
        SAMOMSSearchCV(TREE, {}, task="regression").fit(*data)
    with pytest.raises(ValueError, match="Pass only one"):
        SAMOMSSearchCV(TREE, DEPTHS, param_grid=DEPTHS).fit(*data)
    with pytest.raises(ValueError, match=r"call make_ensemble\(\)"):
        SAMOMSSearchCV(TREE, DEPTHS, selection="ensemble").fit(*data)
    with pytest.raises(ValueError, match="requires y"):
        SAMOMSSearchCV(TREE, DEPTHS).fit(data[0])
    with pytest.raises(TypeError, match="can be averaged"):
        SAMOMSSearchCV(make_pipeline(PCA(2)), {}).fit(data[0]).make_ensemble()


def test_probabilities_are_selected_by_log_loss_by_default():
    X, y = make_classification(200, 4, weights=[0.95], class_sep=0.6, random_state=0)
    # Both candidates always predict the majority, so accuracy would take the first.
    grid = {"gamma": [1000, 0.05]}
    search = SAMOMSSearchCV(SVC(C=0.1), grid, cv=2, probability=True, random_state=0)
    assert search.fit(X, y).best_params_ == {"gamma": 0.05}
    assert search.score(X, y) == pytest.approx(-log_loss(y, search.predict_proba(X)))
