"""The default evaluator, against the very pipelines that a search returns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.feature_selection import f_classif
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold
from sklearn.utils import _safe_indexing as take

from skdominance import SAMOMSSearchCV
from skdominance._validation import make_fit_params
from skdominance.model_selection import FullModelSpace, SVMSpace
from skdominance.model_selection._learners._svm import SCALERS, SELECTORS
from skdominance.model_selection._records import Evaluation, Selection

KINDS = ["two classes", "many classes", "regression", "raw", "sparse", "sparse numbers"]
ALL_STEPS = SVMSpace(
    scalers=[None, *SCALERS], selectors=[None, *SELECTORS], C=(0.1, 30)
)


def make_problem(kind, **options):
    """Return a search with two repeats of two folds, and data for it."""
    rng = np.random.default_rng(0)
    n_classes = 4 if kind == "many classes" else 2
    X, y = make_classification(
        120, 7, n_informative=5, n_classes=n_classes, flip_y=0, random_state=0
    )
    X[:, 0], X[:, 1], X[:, 2] = X[:, 0].round(), 7.0, 50 * X[:, 2]
    task, splitter = "classification", RepeatedStratifiedKFold
    if kind in ("regression", "sparse numbers"):
        y, task, splitter = np.exp(X[:, 3] / 2) + y, "regression", RepeatedKFold
    if kind == "raw":
        shops = [f"s{k}" for k in rng.integers(15, size=120) + 10 * y]
        X = pd.DataFrame(X).add_prefix("c").assign(shop=shops)
        X.iloc[::9, 4] = np.nan
    if kind.startswith("sparse"):
        noise = sparse.random_array((120, 400), density=0.02, rng=0)
        X = sparse.hstack([noise, sparse.csr_array(X[:, 3:])], format="csr")
    cv = splitter(n_splits=2, n_repeats=2, random_state=0)
    return SAMOMSSearchCV(task=task, cv=cv, random_state=0, **options), X, y


def predict_test_rows(model, X, y, weights, split):
    train, test = split
    params = make_fit_params(model, None if weights is None else weights[train])
    model.fit(take(X, train), y[train], **params)
    return getattr(model, "predict_proba", model.predict)(take(X, test))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_out_of_fold_predictions_match_the_pipeline(kind, is_weighted, make_context):
    search, X, y = make_problem(kind)
    if kind == "raw":
        search.set_params(
            param_distributions=FullModelSpace(["svm", "boosting", "forest"])
        )
    if is_weighted and not kind.startswith("sparse"):
        search.set_params(param_distributions=ALL_STEPS)
    rng = np.random.default_rng(is_weighted)
    context = make_context(
        search, X, y, sample_weight=rng.uniform(0.5, 2, 120) if is_weighted else None
    )
    space, split = context.space, context.plan.rungs[0].splits[0]
    weights = context.data.fit_weights
    points = map(space.variables.decode, rng.random((8, space.variables.n_genes)))
    for point in [
        *points,
        *list(space.iter_initial_points(context.get_evaluator(120)))[:2],
    ]:
        params = space.get_params(point)
        result = context.evaluate_params(
            context.get_evaluator(120), params, None, range(1)
        )
        if result.stop_reason:  # only a hinge can fail to converge
            assert params["loss"] != "least_squares"
            continue
        params = space.get_params(point, result.estimated_params)
        selection = Selection.from_evaluation(
            Evaluation(0, point, params, 0, 120, result)
        )
        expected = predict_test_rows(
            context.policy.build_final_estimator(selection, 0), X, y, weights, split
        )
        # Weights give a fold different class priors; a hinge stops early.
        is_exact = params.get("loss", "least_squares") == "least_squares" and not (
            is_weighted and expected.ndim == 2
        )
        tolerance = 1e-3 if is_exact else 0.03
        is_different = np.abs(result.predictions[0] - expected) > tolerance
        # A row on the boundary of one pair of classes may change one vote of a hinge.
        has_votes = kind == "many classes" and params.get("loss") == "hinge"
        assert len(set(np.nonzero(is_different)[0])) <= has_votes, params


@pytest.mark.parametrize("kind", KINDS)
def test_best_score_matches_the_final_ensemble(kind):
    search, X, y = make_problem(kind, n_iter=7)
    is_regression = search.task == "regression"
    search.set_params(scoring="r2" if is_regression else "neg_log_loss").fit(X, y)
    scores = []
    for split in search.cv.split(X, y):
        actual, y_true = (
            predict_test_rows(search.make_estimator(), X, y, None, split),
            y[split[1]],
        )
        scores.append(
            r2_score(y_true, actual) if is_regression else -log_loss(y_true, actual)
        )
    assert np.count_nonzero(search.ensemble_weights_) > 1 or kind.startswith("sparse")
    assert search.best_score_ == pytest.approx(np.mean(scores), abs=2e-3)


@pytest.mark.parametrize("kind", ["two classes", "many classes", "regression"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_bias_and_variance_match_naive_reference(kind, is_weighted):
    search, X, y = make_problem(kind, n_iter=1, refit=False)
    weights = 1 + is_weighted * np.tile([-0.5, 0.5], 60)
    results = search.fit(X, y, sample_weight=weights).cv_results_
    seen = [[] for _ in y]
    for split in search.cv.split(X, y):
        values = predict_test_rows(search.make_estimator(0), X, y, weights, split)
        for row, value in zip(split[1], values, strict=True):
            seen[row].append(np.atleast_1d(value))
    seen = np.array(seen)  # rows, repeats, outputs
    y_true, half = (
        (y[:, None], 1) if kind == "regression" else (np.eye(y.max() + 1)[y], 0.5)
    )
    bias = half * ((seen.mean(axis=1) - y_true) ** 2).sum(axis=1)
    variance = half * seen.var(axis=1).sum(axis=1)
    for name, values in [("bias", bias), ("variance", variance)]:
        expected = np.average(values, weights=weights)
        assert results[name][0] == pytest.approx(
            expected, rel=0.02 if is_weighted else 2e-3
        )


@pytest.mark.parametrize(
    "space",
    [
        SVMSpace(scalers=["soft"], selectors=["relevance"]),
        SVMSpace(scalers=["splits"], selectors=[None]),
        SVMSpace(scalers=["effects"], selectors=[None]),
        SVMSpace(scalers=["pca"], selectors=["signal_to_noise"]),
        SVMSpace(max_features=3),
    ],
    ids=["column weights", "splits", "effects", "scores", "cap"],
)
def test_held_out_labels_do_not_leak_into_a_fold(space, make_context):
    """Every table here also has a category that is encoded by target statistics."""
    _, X, y = make_problem("raw")
    y, (train, test) = y + X["c3"].to_numpy(), np.split(np.arange(120), [80])
    search = SAMOMSSearchCV(
        None, space, task="regression", cv=[(test, train), (train, test)]
    )
    shuffled = np.r_[y[train], np.random.default_rng(0).permutation(y[test])]
    contexts = [make_context(search, X, target) for target in (y, shuffled)]
    params = contexts[0].space.get_params(
        next(contexts[0].space.iter_initial_points(contexts[0].get_evaluator(120)))
    )
    one, other = (
        c.evaluate_params(c.get_evaluator(120), params).predictions for c in contexts
    )
    assert not np.allclose(one[0], other[0])
    assert_allclose(one[1], other[1], rtol=1e-12)


@pytest.mark.filterwarnings("ignore:No candidate beats")
def test_noise_scores_at_baseline_and_selectors_get_no_test_rows():
    X, y = np.random.default_rng(0).normal(size=(90, 500)), np.arange(90) % 2
    sizes = set()

    def record_rows(X, y):
        sizes.add(len(X))
        return f_classif(X, y)

    recorded = SVMSpace(scalers=["standard"], selectors=[record_rows])
    for space in (recorded, SVMSpace(max_features=5), None):
        search = SAMOMSSearchCV(None, space, n_iter=6, n_repeats=2, refit=False)
        assert search.set_params(random_state=0).fit(X, y).best_score_ < 0.67
    assert sizes == {60}
