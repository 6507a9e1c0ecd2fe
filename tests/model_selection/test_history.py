"""Racing: which candidates are pruned, and how they are ranked."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import KFold

from skdominance import SAMOMSSearchCV


class ScriptedRegressor(RegressorMixin, BaseEstimator):
    """Scores the k-th digit of `scores` on split k of `ROWS`."""

    def __init__(self, scores=""):
        self.scores = scores

    def fit(self, X, y):
        return self

    def score(self, X, y):
        return int(self.scores[int(X[0, 0]) // 2])


ROWS = np.arange(8.0)[:, None], np.arange(8.0)


def run_race(*scripts, racing=True):
    """Evaluate the scripts in order, each after the last has been recorded."""
    options = {"cv": KFold(4), "racing": racing, "batch_size": 1, "max_time": 1e6}
    return SAMOMSSearchCV(ScriptedRegressor(), {"scores": scripts}, **options).fit(
        *ROWS
    )


def count_evaluated_splits(search):
    scores = [search.cv_results_[f"split{k}_test_score"] for k in range(4)]
    return np.isfinite(scores).sum(axis=0).tolist()


def test_candidate_is_pruned_once_below_three_incumbents():
    scripts = "7777", "6666", "5555", "1999", "6199", "5556", "9990"
    search = run_race(*scripts)
    assert count_evaluated_splits(search) == [4, 4, 4, 1, 2, 4, 4]
    assert search.cv_results_["status"][3:5].tolist() == ["pruned"] * 2
    assert count_evaluated_splits(run_race(*scripts, racing=False)) == [4] * 7


def test_no_pruning_with_fewer_than_three_incumbents():
    assert count_evaluated_splits(run_race("9999", "8888", "0000", "0001")) == [
        4,
        4,
        4,
        4,
    ]


def test_noisy_incumbents_widen_the_pruning_margin():
    assert count_evaluated_splits(run_race("5555", "5556", "5565", "4999"))[-1] == 1
    assert count_evaluated_splits(run_race("5919", "9191", "5195", "4999"))[-1] == 4


def test_a_pruned_candidate_ranks_below_every_complete_one():
    search = run_race("9222", "9333", "9444", "8999")
    results = search.cv_results_
    assert results["mean_test_score"].argmax() == 3
    assert results["rank_test_score"].tolist() == [3, 2, 1, 4]
    assert search.best_index_ == 2
    assert search.pareto_indices_.tolist() == [2]


@pytest.mark.parametrize("selection", ["ensemble", "best", "parsimonious", "holdout"])
def test_pruned_candidate_is_never_selected_in_default_space(data, selection):
    search = SAMOMSSearchCV(n_iter=24, n_repeats=2, selection=selection, refit=False)
    status = search.set_params(random_state=0).fit(*data).cv_results_["status"]
    assert "pruned" in status
    assert np.isnan(search.cv_results_["split5_test_score"][status == "pruned"]).all()
    selected = [*np.flatnonzero(search.ensemble_weights_), *search.pareto_indices_]
    assert set(status[selected]) == {"complete"}


def test_brier_loss_is_weighted_when_the_scorer_is_not(data):
    options = {"n_iter": 2, "n_repeats": 2, "refit": False, "random_state": 0}
    weights = {"sample_weight": np.arange(120) % 5 + 1}
    named = SAMOMSSearchCV(**options).fit(*data, **weights)
    custom = SAMOMSSearchCV(scoring=lambda model, X, y: model.score(X, y), **options)
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        custom.fit(*data, **weights)
    assert_allclose(custom.cv_results_["bias"], named.cv_results_["bias"])
