import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skdominance._splits import (
    collect_splits,
    draw_stratified_subset,
    make_repeated_folds,
)

fast_settings = settings(max_examples=25, deadline=None, derandomize=True)


@fast_settings
@given(st.integers(0, 999), st.integers(2, 5))
def test_folds_are_stratified_partitions(seed, n_folds):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat([0, 1, 2], rng.integers(5, 40, 3)))
    splits = make_repeated_folds(y, None, n_folds, 2, rng)
    assert len(splits) == 2 * n_folds
    tested = np.concatenate([test for _, test in splits])
    assert (np.bincount(tested) == 2).all()
    for train, test in splits:
        assert sorted([*train, *test]) == list(range(len(y)))
        assert (abs(np.bincount(y[test]) - np.bincount(y) / n_folds) < 1).all()


@fast_settings
@given(st.integers(0, 999), st.integers(6, 12))
def test_few_groups_still_give_distinct_partitions(seed, n_groups):
    groups = np.arange(120) % n_groups
    y = np.arange(120) // n_groups % 2
    splits = make_repeated_folds(y, groups, 3, 10, np.random.default_rng(seed))
    assert not any(set(groups[train]) & set(groups[test]) for train, test in splits)
    tests = [frozenset(test) for _, test in splits]
    assert len({frozenset(tests[k : k + 3]) for k in range(0, 30, 3)}) == 10


@fast_settings
@given(st.integers(0, 999))
def test_subsets_nest_and_keep_groups_rare_classes_and_order(seed):
    y = np.arange(3000) % 2
    groups = np.arange(3000) // 10
    y[[5, 1500, 2999]] = 2
    small, large = (
        draw_stratified_subset(y, groups, size, np.random.default_rng(seed))
        for size in (300, 900)
    )
    assert (len(small), len(large)) == (300, 900)
    assert set(small) < set(large)
    assert (np.diff(small) > 0).all()
    assert 2 in y[small]
    assert set(np.bincount(groups[small])) == {0, 10}


def test_invalid_inputs_raise():
    rng = np.random.default_rng(0)
    y = np.array([0, 0, 1, 1])
    with pytest.raises(ValueError, match="3 folds from 2 groups"):
        make_repeated_folds(y, y, 3, 1, rng)
    with pytest.raises(ValueError, match="two classes to train on"):
        make_repeated_folds(y, y, 2, 1, rng)
    with pytest.raises(ValueError, match="exhausted"):
        collect_splits(iter([]), np.eye(4), y)
