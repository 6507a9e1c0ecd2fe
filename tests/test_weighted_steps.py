"""Sample weights and groups in the steps that learn from `y`.

`test_estimator_checks.py` compares integer weights with repeated rows on tiny inputs.
"""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.feature_selection import f_classif
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from skdominance import SAMOMSSearchCV
from skdominance.calibration import CalibratedModel
from skdominance.ensemble import AveragingClassifier
from skdominance.feature_selection import (
    RelevanceSelector,
    ScoreSelector,
    rank_sum,
    relief,
)
from skdominance.model_selection import SVMSpace
from skdominance.preprocessing import (
    EffectScaler,
    RotationScaler,
    SoftScaler,
    SplitScaler,
)
from skdominance.svm import LeastSquaresSVC

X = np.random.default_rng(0).normal(size=(400, 3))
COUNTS = np.random.default_rng(1).integers(5, size=400)
make_selector = partial(ScoreSelector, power=1.0)


@pytest.mark.parametrize(
    "step",
    [
        SoftScaler(rank_share=0.5),
        EffectScaler(),
        make_selector(),
        make_selector(rank_sum),
        make_selector(f_classif),
    ],
    ids=["ranks", "effects", "signal_to_noise", "rank_sum", "f_classif"],
)
@pytest.mark.parametrize("is_continuous", [False, True])
def test_integer_weights_equal_repeated_rows(step, is_continuous):
    y = np.exp(X @ [1, 0.5, 0.2]).round(1) if is_continuous else X @ [1, 0.5, 0.2] > 0
    weighted = clone(step).fit(X, y, sample_weight=COUNTS)
    repeated = clone(step).fit(X.repeat(COUNTS, axis=0), y.repeat(COUNTS))
    assert_allclose(weighted.transform(X), repeated.transform(X), atol=1e-9)


@pytest.mark.parametrize(
    "step",
    [
        EffectScaler(),
        SplitScaler(),
        RotationScaler(),
        RelevanceSelector(),
        make_selector(),
        make_selector(relief, score_params={"contrast": "difference"}),
    ],
    ids=["effects", "splits", "rotation", "relevance", "signal_to_noise", "relief"],
)
@pytest.mark.parametrize("unit", [1, 1e-9])
def test_steps_learn_from_the_heavy_rows(step, unit):
    """Column 0 explains the heavy rows, and column 1 three times as many light rows."""
    is_heavy = np.arange(400) % 4 == 0
    y = np.where(is_heavy, X[:, 0], X[:, 1])
    fitted = clone(step).fit(X, y, sample_weight=unit * np.where(is_heavy, 1, 1e-4))
    changes = fitted.transform(np.eye(3)) - fitted.transform(-np.eye(3))
    sensitivities = np.linalg.norm(changes, axis=1)
    assert sensitivities[0] > 2 * sensitivities[1]


class MetadataCheck(TransformerMixin, BaseEstimator):
    """Requires each row's weight and group, which are proportional to column 0."""

    def fit(self, X, y, sample_weight=None, groups=None):
        assert_allclose(sample_weight / sample_weight[0], X[:, 0] / X[0, 0])
        assert_array_equal(groups[:, None] == groups, X[:, :1] == X[:, 0])
        self.n_features_in_ = X.shape[1]
        return self

    def transform(self, X):
        return X


def test_weights_and_groups_reach_every_step():
    rows = np.c_[2 * (np.arange(60) % 10 + 1), X[:60]]
    data = {"y": X[:60, 0] > 0, "sample_weight": rows[:, 0], "groups": rows[:, 0]}
    pipeline = make_pipeline(make_pipeline(MetadataCheck()), LeastSquaresSVC())
    space = SVMSpace(scalers=[MetadataCheck()], selectors=[None])
    for model in [
        AveragingClassifier([("only", CalibratedModel(pipeline, random_state=0))]),
        SAMOMSSearchCV(None, space, n_iter=3, error_score="raise", random_state=0),
    ]:
        assert model.fit(rows, **data).score(rows, data["y"]) > 0.7


class ColumnCountCheck(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        assert X.shape[1] == 3
        self.n_features_in_ = X.shape[1]
        return self

    def transform(self, X):
        return X


def test_folds_and_refit_both_omit_a_column_that_numbers_the_groups():
    groups = np.arange(120) % 20
    space = SVMSpace(scalers=[ColumnCountCheck()], selectors=[None])
    search = SAMOMSSearchCV(None, space, n_iter=2, error_score="raise", random_state=0)
    search.fit(np.c_[groups, X[:120]], X[:120, 0] > 0, groups=groups)
    assert search.best_score_ > 0.8


def test_a_member_that_cannot_use_weights_raises():
    average = AveragingClassifier([("only", make_pipeline(KNeighborsClassifier()))])
    with pytest.raises(TypeError, match="sample_weight"):
        average.fit(X, X[:, 0] > 0, sample_weight=COUNTS)
