import pickle
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.cluster import KMeans
from sklearn.datasets import make_classification, make_regression
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import KFold, RepeatedKFold, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
)

from skdominance import SAMOMSSearchCV
from skdominance.calibration import Calibration
from skdominance.model_selection import SVMSpace
from skdominance.model_selection._inspection._diagnostics import build_diagnostics
from skdominance.model_selection._inspection._formatting import describe_pipeline
from skdominance.model_selection._inspection._out_of_fold import OutOfFold

X, y = make_classification(240, 5, weights=[0.7], flip_y=0.2, random_state=0)
DEPTHS = {"max_depth": [1, 2, 4]}
TREE = DecisionTreeClassifier(random_state=0)
CV = KFold(3, shuffle=True, random_state=0)
ODD_NAME = "<b>a</b> & $x$\n"


def fit_search(*args, X=X, y=y, n_iter=4, **options):
    return SAMOMSSearchCV(*args, n_iter=n_iter, random_state=0, **options).fit(X, y)


class HTMLTextParser(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def raw():
    table = pd.DataFrame(X, columns=[ODD_NAME, *"bcde"])
    table = table.assign(id=range(240), shop="north", size=np.resize(["S", "L"], 240))
    return fit_search(X=table, y=np.array(["<i>no", "yes"])[y], n_iter=10)


def test_reports_the_final_model(raw):
    text, results = str(raw.summary()), raw.cv_results_
    assert re.search(rf"{raw.best_score_:.3f} +the final model .standard error 0", text)
    members = np.flatnonzero(raw.ensemble_weights_)
    assert len(members) > 1
    for row in members:
        cells = raw.ensemble_weights_[row], results["mean_test_score"][row]
        assert re.search(rf" {row} +{cells[0]:.2f} +{cells[1]:.3f} ", text)
    assert f"{raw.feature_importances_.max():.1%}" in text
    best_score = results["mean_test_score"][results["status"] == "complete"].max()
    assert re.search(rf"each learner\n.*\n +{best_score:.3f} ", text)
    assert not re.search("soft|ranks|Brier|least_squares", text)


def test_pipelines_are_named_in_standard_terms():
    params = {"scaler": "soft", "selector": None, "kernel": "rbf", "C": 1.2345}
    assert describe_pipeline(params) == "SVM, robust scaling, RBF kernel, C=1.23"
    params = {"learner": "boosting", "derived_features": True, "boosting__depth": 3}
    expected = "gradient-boosted trees, derived features, depth=3"
    assert describe_pipeline(params) == expected


def get_section(search, title):
    sections = search.summary().sections
    return next(section for section in sections if section.title.startswith(title))


def read_numbers(section):
    return np.array([row[:-1] for row in section.rows], dtype=float)


def make_out_of_fold(target, values, weights, rule=None):
    rows = np.arange(len(target))
    return OutOfFold(rows, rows, values, target, weights, rows, rule)


def test_classification_diagnostics_match_scikit_learn():
    rng = np.random.default_rng(0)
    positive = rng.random(500)
    target = 1 * (rng.random(500) < positive**2)
    weights = rng.integers(1, 4, 500)
    probabilities = np.c_[1 - positive, positive]
    rule = Calibration(threshold=0.3)
    out_of_fold = make_out_of_fold(target, probabilities, weights, rule)
    scores, matrix, calibration = build_diagnostics(out_of_fold, np.array(["a", "b"]))
    labels = positive > 0.3
    expected = [
        metrics.accuracy_score(target, labels, sample_weight=weights),
        metrics.balanced_accuracy_score(target, labels, sample_weight=weights),
        metrics.roc_auc_score(target, positive, sample_weight=weights),
        metrics.log_loss(target, positive, sample_weight=weights),
    ]
    assert_allclose(read_numbers(scores).ravel(), expected, atol=5e-4)
    precision, recall, _, _ = metrics.precision_recall_fscore_support(
        target, labels, sample_weight=weights
    )
    counts = metrics.confusion_matrix(target, labels, sample_weight=weights)
    assert_allclose(read_numbers(matrix), np.c_[counts, recall, precision], atol=5e-4)
    assert matrix.title.endswith("'b' if its probability > 0.3")
    observed, predicted = calibration_curve(
        target.repeat(weights), positive.repeat(weights), n_bins=5
    )
    actual = read_numbers(calibration)[:, 1:]
    assert_allclose(actual, np.c_[predicted, observed], atol=5e-4)


def test_regression_diagnostics_match_scikit_learn():
    target, noise, weights = np.random.default_rng(0).random((3, 200))
    values = target + noise / 3
    scores, _ = build_diagnostics(make_out_of_fold(target, values, weights), None)
    expected = [
        metric(target, values, sample_weight=weights)
        for metric in (
            metrics.root_mean_squared_error,
            metrics.mean_absolute_error,
            metrics.r2_score,
        )
    ]
    assert_allclose(read_numbers(scores).ravel(), expected, atol=5e-4)


def test_reported_threshold_is_that_of_predict():
    search = fit_search(scoring="balanced_accuracy", n_iter=2)
    threshold = float(get_section(search, "Confusion").title.split()[-1])
    probabilities = search.predict_proba(X)[:, 1]
    labels = search.predict(X)
    assert threshold < 0.45
    assert probabilities[labels == 0].max() < threshold + 1e-3
    assert probabilities[labels == 1].min() > threshold - 1e-3


@pytest.mark.filterwarnings("ignore:No candidate beats")
@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc"])
@pytest.mark.filterwarnings("ignore:No candidate beats")
def test_correction_removes_the_gain_of_selecting_among_random_models(scoring):
    seeds = {"random_state": list(range(20))}
    scores = []
    for seed in range(6):  # one permutation's scores have a standard deviation of 0.04
        labels = np.random.default_rng(seed).permutation(240) % 2
        tree = ExtraTreeClassifier()
        search = fit_search(tree, seeds, y=labels, n_iter=20, scoring=scoring)
        scores.append(read_numbers(get_section(search, "Cross-validated"))[:2, 0])
    selected, corrected = np.mean(scores, axis=0)
    assert selected > 0.525
    assert selected - corrected > 0.02
    assert abs(corrected - 0.5) < 0.03


def test_forward_score_reveals_a_change_in_the_latest_rows():
    rng = np.random.default_rng(0)
    days = rng.permutation(300)
    table = pd.DataFrame({"x": rng.normal(size=300)})
    table["day"] = np.datetime64("2020-01-01") + days
    target = np.where(days < 240, 1, -1) * table["x"]
    search = fit_search(
        None, SVMSpace(), X=table, y=target, task="regression", n_iter=2
    )
    score, label = get_section(search, "Cross-validated").rows[2]
    assert label.endswith("latest 20% of rows by day")
    assert float(score) < -0.5


@pytest.mark.parametrize(
    ("scoring", "quantile"),
    [
        (
            make_scorer(metrics.mean_pinball_loss, greater_is_better=False, alpha=0.8),
            0.8,
        ),
        (make_scorer(lambda a, b: -metrics.mean_pinball_loss(a, b, alpha=0.9)), 0.9),
    ],
)
def test_constant_baseline_is_the_statistic_of_the_scorer(scoring, quantile):
    target = np.exp(X[:, 0])
    search = fit_search(Ridge(), {"alpha": [1]}, y=target, scoring=scoring, cv=CV)
    dummy = DummyRegressor(strategy="quantile", quantile=quantile)
    expected = cross_val_score(dummy, X, target, scoring=scoring, cv=CV).mean()
    assert_allclose(search._result.baselines["constant"], expected, rtol=0.01)


def test_reports_the_treatment_of_each_column(raw):
    text = str(raw.summary())
    assert "used as categories - size" in text
    assert "it never varies - shop" in text
    assert re.search("an identifier.* - id", text)


def test_names_and_labels_are_escaped(raw):
    page, text = HTMLTextParser(raw.summary()._repr_html_()), str(raw.summary())
    assert page.tags == {"div", "p", "br", "b", "table", "tr", "th", "td"}
    assert r"<b>a</b> & $x$\n" in "".join(page.texts)
    assert "<i>no, yes" in page.texts[0]
    assert re.sub(r"\s", "", "".join(page.texts)) == re.sub(r"\s", "", text)


def test_wide_table_gives_a_short_report():
    wide, labels = make_classification(60, 400, random_state=0)
    lines = str(fit_search(X=wide, y=labels).summary()).splitlines()
    assert len(lines) <= 70
    assert max(map(len, lines)) <= 100
    assert any(re.search(r"and \d+ more$", line) for line in lines)


@pytest.mark.parametrize("space", [(), (TREE, DEPTHS)])
@pytest.mark.parametrize(
    ("scoring", "dummy"),
    [
        ("accuracy", {}),
        ("roc_auc", {}),
        ("neg_log_loss", {}),
        ("f1", {"strategy": "constant", "constant": 1}),
    ],
)
def test_constant_baseline_matches_best_dummy_estimator(space, scoring, dummy):
    actual = fit_search(*space, scoring=scoring, cv=CV, n_iter=1)._result.baselines
    expected = cross_val_score(DummyClassifier(**dummy), X, y, scoring=scoring, cv=CV)
    assert_allclose(actual["constant"], expected.mean())


@pytest.mark.parametrize("space", [(), (DecisionTreeRegressor(), DEPTHS)])
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_baselines_of_regression(space, scoring):
    rows, target = make_regression(150, 4, noise=30, random_state=0)
    search = fit_search(
        *space, X=rows, y=target, task="regression", scoring=scoring, cv=CV
    )

    def compute_best_score(*models):
        return max(
            cross_val_score(model, rows, target, scoring=scoring, cv=CV).mean()
            for model in models
        )

    ridges = [make_pipeline(StandardScaler(), Ridge(4 / C)) for C in (1, 100)]
    actual = search._result.baselines
    assert_allclose(actual["linear"], compute_best_score(*ridges), rtol=1e-3)
    dummy = DummyRegressor(strategy="median" if scoring else "mean")
    assert_allclose(actual["constant"], compute_best_score(dummy), rtol=0.01)
    assert f"Cross-validated {scoring or 'r2'}" in str(search.summary())


@pytest.mark.parametrize(
    "options",
    [{}, {"probability": False}, {"estimator": TREE, "param_distributions": DEPTHS}],
)
def test_the_linear_baseline_is_a_ridge_on_the_same_splits(options):
    actual = fit_search(scoring="roc_auc", cv=CV, **options)._result.baselines
    ridge = make_pipeline(StandardScaler(), RidgeClassifier())
    expected = cross_val_score(ridge, X, y, scoring="roc_auc", cv=CV).mean()
    assert_allclose(actual["linear"], expected, atol=0.005)


def test_callable_scorer_is_not_called_for_baselines():
    seen = []

    def scorer(model, X, y):
        seen.append(type(model))
        return model.score(X, y)

    search = fit_search(TREE, DEPTHS, scoring=scorer, cv=CV)
    assert seen == [DecisionTreeClassifier] * 9
    assert "constant" not in str(search.summary())


def test_failed_baseline_is_omitted_without_warning():
    def score_or_raise(truth, predicted):
        if len(set(predicted)) == 1:
            raise ValueError("constant")
        return accuracy_score(truth, predicted) / 2

    search = fit_search(
        TREE, DEPTHS, scoring=make_scorer(score_or_raise), cv=CV, error_score="raise"
    )
    assert list(search._result.baselines) == ["linear"]


@pytest.mark.parametrize(
    ("estimator", "space", "rows"),
    [
        (SVC(kernel="precomputed"), {"C": [1]}, X @ X.T),
        (TREE, DEPTHS, sparse.csr_array(X)),
        (TREE, {"max_depth": [1], "max_features": [1]}, np.tile(X, 300)),
        (
            make_pipeline(OneHotEncoder(), TREE),
            {"decisiontreeclassifier__max_depth": [1]},
            np.where(X > 0, "up", "down"),
        ),
    ],
)
def test_linear_baseline_requires_small_numeric_data(estimator, space, rows):
    assert list(fit_search(estimator, space, X=rows)._result.baselines) == ["constant"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"estimator": TREE, "param_distributions": DEPTHS, "cv": 20},
        {"probability": False, "cv": RepeatedKFold(n_repeats=8, random_state=0)},
    ],
)
def test_the_standard_error_is_near_the_binomial_one(options):
    search = fit_search(**options)
    binomial = np.sqrt(search.best_score_ * (1 - search.best_score_) / len(y))
    assert 0.6 < search._result.score_error / binomial < 1.5


def test_standard_error_accounts_for_groups():
    groups = np.arange(240).repeat(8)
    rows = X[groups] + 1e-6 * np.random.default_rng(0).normal(size=(1920, 5))
    search = SAMOMSSearchCV(n_iter=1, max_samples=None, random_state=0)
    score = search.fit(rows, y[groups], groups=groups).best_score_
    assert 0.6 < search._result.score_error / np.sqrt(score * (1 - score) / 240) < 1.6


def test_omits_unavailable_sections():
    once = ShuffleSplit(1, random_state=0)
    text = str(
        fit_search(
            KMeans(random_state=0), {"n_clusters": [2]}, y=None, cv=once
        ).summary()
    )
    assert "n_clusters=2" in text
    assert not re.search("standard error|constant|bias|columns|nan", text)


def test_reports_user_estimator_importances():
    search = fit_search(TREE, DEPTHS, X=pd.DataFrame(X, columns=list("abcde")))
    importances = search.best_estimator_.feature_importances_
    assert f"{importances.max():.1%}  {'abcde'[importances.argmax()]}" in str(
        search.summary()
    )


def test_formats_paper_space_steps():
    search = SAMOMSSearchCV.from_paper(n_iter=20, n_repeats=2, random_state=0).fit(X, y)
    text = str(search.summary())
    assert "over 6 splits of 192 rows" in text
    assert "('" not in text


def test_reports_columns_dropped_by_max_features():
    text = str(fit_search(None, SVMSpace(max_features=2)).summary())
    assert re.search("3  left out: it is not among the columns chosen", text)


def test_zero_weight_rows_are_not_reported_as_a_timeout():
    rows, weights = np.r_[0:240, 0:30], np.r_[np.ones(235), np.zeros(5), np.ones(30)]
    search = SAMOMSSearchCV(n_iter=2).fit(X[rows], y[rows], sample_weight=weights)
    assert "time limit" not in str(search.summary())


def test_reports_the_effect_of_max_time(raw):
    search, actual = pickle.loads(pickle.dumps(raw)), raw._result
    search._result = replace(actual, timed_out=True, n_fitted_rows=100)
    assert "The time limit ended the search" in str(search.summary())
    assert "only 100 of 240 rows" in str(search.summary())


def test_summary_without_refit_or_fit():
    search = fit_search(scoring=["accuracy", "f1"], refit=False)
    assert "No model was refitted" in str(search.summary())
    with pytest.raises(AttributeError, match="refit=False"):
        _ = search.feature_importances_
    with pytest.raises(NotFittedError):
        SAMOMSSearchCV().summary()


def test_refit_callable_may_select_an_earlier_stage():
    rows, labels = make_classification(3000, 4, random_state=0)
    options = {"max_samples": 3000, "refit": lambda results: 0}
    search = fit_search(TREE, {"max_depth": range(1, 9)}, X=rows, y=labels, **options)
    size = search.cv_results_["n_resources"][0]
    assert size < 3000
    assert f"of {size} rows" in str(search.summary())


def test_verbose_output_ends_with_the_summary(capsys):
    search = fit_search(TREE, DEPTHS, verbose=1)
    assert capsys.readouterr().out.endswith(f"\n{search.summary()}\n")


@pytest.mark.parametrize("space", [(), (TREE, DEPTHS)])
def test_pickle_size_is_independent_of_row_count(space):
    def measure_pickle_size(n_rows):
        rows, labels = make_classification(n_rows, 5, random_state=0)
        search = fit_search(*space, X=rows, y=labels, n_iter=1, cv=CV, refit=False)
        return len(pickle.dumps(search))

    assert measure_pickle_size(1500) < measure_pickle_size(700) + 200


def test_interrupt_during_baselines_keeps_results():
    def metric(truth, predicted):
        if len(set(predicted)) == 1:
            raise KeyboardInterrupt
        return accuracy_score(truth, predicted) / 2

    search = SAMOMSSearchCV(TREE, DEPTHS, scoring=make_scorer(metric), cv=CV)
    with pytest.raises(KeyboardInterrupt):
        search.fit(X, y)
    assert "3 complete" in str(search.summary())
