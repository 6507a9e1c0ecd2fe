"""The plan: which rows and splits every candidate is judged on."""

from itertools import pairwise

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.model_selection import KFold, PredefinedSplit
from sklearn.naive_bayes import GaussianNB

from skdominance import SAMOMSSearchCV
from skdominance.model_selection._data import Dataset
from skdominance.model_selection._metadata import Metadata
from skdominance.model_selection._split_plan import FoldSpec, make_split_plan

X, y = make_classification(3300, 5, class_sep=2, flip_y=0, random_state=0)


def make_dataset(n_rows, groups=None):
    """Return rows of which one in ten is positive."""
    target = 1 * (np.arange(n_rows) % 10 == 0)
    metadata = Metadata({}, {}, {"groups": groups})
    return Dataset(np.zeros((n_rows, 1)), target, metadata, target, np.arange(2))


def test_each_repeat_is_a_distinct_stratified_partition():
    data = make_dataset(120)
    (rung,) = make_split_plan(data, FoldSpec(3, 4), seed=0).rungs
    assert len({test.tobytes() for _, test in rung.splits}) == 12
    for first in range(0, 12, 3):
        tests = [test for _, test in rung.splits[first : first + 3]]
        assert sorted(np.concatenate(tests)) == list(range(120))
    for train, test in rung.splits:
        assert sorted([*train, *test]) == list(range(120))
        assert data.target[test].sum() == 4


def test_seed_determines_the_plan():
    tests = [
        make_split_plan(make_dataset(60), FoldSpec(3, 2), seed)
        .rungs[0]
        .splits[0][1]
        .tolist()
        for seed in (0, 0, 1)
    ]
    assert tests[0] == tests[1] != tests[2]


@pytest.mark.parametrize("n_rows", [500, 5000, 50_000])
def test_stages_are_nested_and_each_tests_some_rows_twice(n_rows):
    data, folds = make_dataset(n_rows), FoldSpec(3, 2, use_reduced_splits=True)
    rungs = make_split_plan(data, folds, seed=0, max_samples=20_000).rungs
    assert len(rungs[-1].rows) == min(n_rows, 20_000)
    assert (len(rungs) > 1) == (n_rows > 500)
    for smaller, larger in pairwise(rungs):
        assert set(smaller.rows) < set(larger.rows)
    for rung in rungs:
        assert data.target[rung.rows].mean() == pytest.approx(0.1, abs=0.002)
        assert np.bincount(np.concatenate([t for _, t in rung.splits])).max() == 2
        for train, test in rung.splits:
            assert sorted([*train, *test]) == rung.rows.tolist()


@pytest.mark.parametrize(
    "folds", [FoldSpec(3, 2), [(np.arange(90), np.arange(90, 200))]]
)
def test_splits_exclude_holdout_rows_and_groups(folds):
    groups = np.arange(200) // 5
    plan = make_split_plan(make_dataset(200, groups), folds, seed=0, has_holdout=True)
    assert len(plan.holdout) == 40
    for train, test in plan.rungs[0].splits:
        parts = [set(groups[rows]) for rows in (train, test, plan.holdout)]
        assert sum(map(len, parts)) == len(set.union(*parts)) == 40


def test_best_candidate_comes_from_the_largest_stage():
    search = SAMOMSSearchCV(n_iter=8, random_state=0).fit(X[:2400], y[:2400])
    results, members = search.cv_results_, np.flatnonzero(search.ensemble_weights_)
    sizes = results["n_resources"]
    assert sizes[0] < sizes[-1] == 2400
    assert len(sizes) == 8
    assert set(sizes[[*members, *search.pareto_indices_]]) == {2400}
    assert sizes[results["rank_test_score"].argmin()] == 2400
    assert search.n_samples_fit_ == 2400


def test_user_estimator_is_subsampled_only_on_request():
    search = SAMOMSSearchCV(GaussianNB(), {})
    assert list(search.fit(X, y).cv_results_["n_resources"]) == [3300]
    search.set_params(max_samples=300).fit(X, y)
    assert list(search.cv_results_["n_resources"]) == [300]
    assert search.best_estimator_.class_count_.sum() == 3300


@pytest.mark.parametrize("cv", [None, KFold(3)])
@pytest.mark.parametrize("group_size", [5, 1100])
@pytest.mark.filterwarnings("ignore:KFold", "ignore:The groups parameter")
def test_subsamples_keep_groups_rare_classes_and_order(cv, group_size):
    rows, groups = np.arange(3300), np.arange(3300) // group_size
    labels, tested = np.where(rows % 550 == 0, 2, y), []

    def scoring(model, X, y):
        tested.append(X[:, 0].astype(int))
        return 0.0

    search = SAMOMSSearchCV(GaussianNB(), {}, cv=cv, n_repeats=1, max_samples=300)
    search.set_params(scoring=scoring).fit(np.c_[rows, X], labels, groups=groups)
    assert all((np.diff(test) > 0).all() for test in tested)
    assert 2 in labels[np.concatenate(tested)]
    assert sum(len(set(groups[test])) for test in tested) == max(3, 300 // group_size)


def test_splits_outside_the_subsample_raise():
    cv = PredefinedSplit(np.where(np.arange(3300) == 7, 0, -1))
    search = SAMOMSSearchCV(GaussianNB(), {}, cv=cv, max_samples=20, random_state=0)
    with pytest.raises(ValueError, match="Raise max_samples"):
        search.fit(X, y)
