"""The fast path is only an accelerator: it must agree with the real estimators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.datasets import load_wine, make_classification
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, scale
from sklearn.svm import SVC

from skdominance import SAMOMSSearchCV
from skdominance._validation import make_fit_params
from skdominance.model_selection import PaperSpace, SVMSpace
from skdominance.model_selection._evaluation import _fold_cache
from skdominance.model_selection._evaluation._base import Evaluator


def make_data(kind):
    n_classes = 4 if kind == "many classes" else 2
    X, y = make_classification(
        180,
        90 if kind == "wide" else 9,
        n_informative=5,
        n_classes=n_classes,
        random_state=0,
    )
    X[:, 0], X[:, 1], X[:, 2] = X[:, 0].round(), 7.0, 50 * X[:, 2]
    if kind == "raw":
        X = pd.DataFrame(X).add_prefix("c").assign(word=np.where(X[:, 3] > 0, "u", "v"))
        X.iloc[::9, 4] = np.nan
    return X, y


HINGES = SVMSpace(losses=["hinge", "squared_hinge"], C=(0.05, 30))


@pytest.mark.parametrize("space", [HINGES, PaperSpace()], ids=["hinges", "paper"])
@pytest.mark.parametrize("kind", ["two classes", "many classes", "wide", "raw"])
def test_predictions_match_the_final_pipeline(space, kind, monkeypatch, make_context):
    (X, y), rng = make_data(kind), np.random.default_rng(0)
    if space is not HINGES:  # the paper's polynomials need not converge on raw scales
        X = X.assign(c2=X["c2"] / 50, c1=0.5) if kind == "raw" else scale(X) / 3
    cv = StratifiedKFold(2, shuffle=True, random_state=0)
    search = SAMOMSSearchCV(None, space, scoring="f1_macro", probability=False, cv=cv)
    context = make_context(search, X, y, sample_weight=rng.uniform(0.5, 2, len(y)))
    weights = context.data.fit_weights
    train, _ = split = next(cv.split(X, y))
    X_train, X_test = (X.iloc[r] if kind == "raw" else X[r] for r in split)
    monkeypatch.delattr(Evaluator, "_fit_and_score")
    agreement = []
    for genes in rng.random((25, context.space.variables.n_genes)):
        params = context.space.get_params(context.space.variables.decode(genes))
        pipeline = context.space.build_estimator(
            params
        )  # with the refit's larger max_iter
        result = context.get_evaluator(len(y)).evaluate(pipeline, None, range(1))
        if not result.stop_reason:
            pipeline.fit(X_train, y[train], **make_fit_params(pipeline, weights[train]))
            agreement.append(pipeline.predict(X_test) == result.folds[0].predictions)
    assert len(agreement) >= 23
    assert np.mean(agreement) >= 0.995


class CountingTransformer(TransformerMixin, BaseEstimator):
    n_fits = 0

    def fit(self, X, y):
        CountingTransformer.n_fits += 1
        return self

    def transform(self, X):
        return X

    def __sklearn_is_fitted__(self):
        return True


def assert_parity(estimator, grid, X, y, sides=("test", "train"), **params):
    options = {"cv": 3, "refit": False, "return_train_score": True}
    actual = SAMOMSSearchCV(estimator, grid, **options).fit(X, y, **params)
    reference = GridSearchCV(estimator, grid, **options).fit(X, y, **params)
    for name in (f"mean_{side}_score" for side in sides):
        assert_allclose(
            actual.cv_results_[name], reference.cv_results_[name], atol=1e-12
        )


def test_user_svc_uses_cached_steps_and_compiled_solver(data, monkeypatch):
    monkeypatch.setattr(CountingTransformer, "n_fits", 0)
    monkeypatch.setattr(SVC, "fit", lambda self, X, y: pytest.fail("LIBSVM was called"))
    pipeline = make_pipeline(CountingTransformer(), PCA(), SVC())
    grid = {"pca__n_components": [2, 4], "svc__C": [0.1, 1, 10]}
    SAMOMSSearchCV(pipeline, grid, cv=3, refit=False).fit(*data)
    assert CountingTransformer.n_fits == 3


def test_the_cache_is_bounded(data, monkeypatch):
    monkeypatch.setattr(CountingTransformer, "n_fits", 0)
    monkeypatch.setattr(_fold_cache, "MAX_BYTES", 1)
    pipeline = make_pipeline(CountingTransformer(), SVC())
    SAMOMSSearchCV(pipeline, {"svc__C": [1, 2]}, cv=3, refit=False).fit(*data)
    assert CountingTransformer.n_fits == 6


def test_mixed_svc_settings_match_grid_search(data):
    grid = {
        "kernel": ["rbf", "poly", "sigmoid"],
        "C": [0.5, 20],
        "class_weight": [None, {0: 3}],
    }
    assert_parity(SVC(), grid, *data)
    assert_parity(SVC(), grid, *data, sample_weight=np.arange(120) % 3 + 1)
    assert_parity(SVC(), {"C": [1]}, *data, sample_weight=np.arange(120) % 3)
    assert_parity(SVC(), {"C": [1]}, sparse.csr_array(data[0]), data[1])


def test_in_place_and_similar_steps_match_grid_search(data):
    def shift_columns(X):
        X += np.abs(X[:, :1])
        return X

    steps = FunctionTransformer(), StandardScaler(copy=False), SVC()
    grid = {
        "functiontransformer__func": [
            shift_columns,
            lambda X: X**2,
            lambda X: X**3,
            None,
        ]
    }
    # GridSearchCV scores on training rows that the steps have already overwritten.
    assert_parity(make_pipeline(*steps), grid, *data, sides=["test"])


def test_outlier_or_narrow_kernel_matches_libsvm_scores():
    X, y = load_wine(return_X_y=True)
    X = scale(X)
    X[5, 3] = 1e11
    assert_parity(SVC(), {"gamma": [0.01, 0.1], "C": [1, 10]}, X, y)
    X, y = make_classification(300, 20, random_state=0)
    assert_parity(SVC(), {"gamma": [0.1, 10]}, X, y)


@pytest.mark.parametrize("seed", range(6))
def test_extreme_scales_match_libsvm_scores(data, seed):
    rng = np.random.default_rng(seed)
    X = data[0] * 10.0 ** rng.integers(-seed - 1, seed + 1, 8)
    X += 10.0 ** rng.integers(2 * seed + 1, size=8)
    grid = {"gamma": ["scale", 1e-3, 1.0], "C": [1, 30]}
    actual, reference = (
        kind(SVC(), grid, cv=3, refit=False).fit(X, data[1]).cv_results_
        for kind in (SAMOMSSearchCV, GridSearchCV)
    )
    assert_allclose(actual["mean_test_score"], reference["mean_test_score"], atol=0.01)


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("many classes", ["accuracy", "balanced_accuracy"]),
        ("many classes", ["f1_macro", "top_k_accuracy"]),
        ("two classes", ["roc_auc", "accuracy"]),
        ("two classes", ["average_precision", "f1"]),
    ],
)
def test_named_scores_match_grid_search(kind, names):
    options = {"scoring": names, "refit": False, "cv": 3}
    weights = np.arange(180) % 4 + 1
    actual, reference = (
        search(SVC(), {"kernel": ["rbf"], "C": [1e3]}, **options)
        .fit(*make_data(kind), sample_weight=weights)
        .cv_results_
        for search in (SAMOMSSearchCV, GridSearchCV)
    )
    for name in names:
        key = f"mean_test_{name}"
        assert_allclose(actual[key], reference[key], atol=0.002)
