import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import KFold, cross_val_score, cross_validate
from sklearn.naive_bayes import GaussianNB

from skdominance.dominance import PairKFold, make_pairs

rng = np.random.default_rng(0)
P, y, index = make_pairs(rng.random((120, 5)), rng.random((120, 2)))


@pytest.mark.parametrize("groups", [index, index.astype(str), None])
@pytest.mark.parametrize(
    "cv", [PairKFold(4), PairKFold(4, shuffle=True, random_state=0)]
)
def test_each_solution_is_in_one_test_fold_and_not_in_its_training_set(cv, groups):
    tested = []
    for train, test in cv.split(P, y, groups):
        assert (len(train), len(test)) == (90 * 89 // 2, 30 * 29 // 2)
        assert len(np.intersect1d(index[train], index[test])) == 0
        tested.extend(np.unique(index[test]))
    assert sorted(tested) == list(range(120))


def test_split_by_solution_prevents_the_leakage_of_a_split_by_pair():
    def compute_score(cv, **groups):
        forest = ExtraTreesClassifier(15, random_state=0)
        scoring = "balanced_accuracy"
        return cross_val_score(forest, P, y, cv=cv, scoring=scoring, **groups).mean()

    assert compute_score(PairKFold(3), groups=index) == pytest.approx(1 / 3, abs=0.06)
    assert compute_score(KFold(3, shuffle=True, random_state=0)) > 0.55


def test_groups_support_metadata_routing():
    options = {"cv": PairKFold(2), "return_indices": True}
    with sklearn.config_context(enable_metadata_routing=True):
        result = cross_validate(GaussianNB(), P, y, params={"groups": index}, **options)
    assert_array_equal(np.unique(index[result["indices"]["test"][0]]), range(0, 120, 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: next(PairKFold().split(P, y, index[:, 0])), "both solutions"),
        (lambda: next(PairKFold().split(P, y, index[1:])), "inconsistent"),
        (lambda: next(PairKFold().split(P[:, 1:])), "even number"),
        (lambda: list(PairKFold(100).split(P)), "fewer splits"),
        (lambda: PairKFold(random_state=0), "shuffle=True"),
        (lambda: PairKFold(1), "n_splits"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(ValueError, match=message):
        call()
