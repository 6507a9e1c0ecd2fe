import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import pearsonr, ranksums, spearmanr
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import roc_auc_score

from skdominance.feature_selection import (
    ScoreSelector,
    nonzero_count,
    rank_sum,
    relief,
    signal_to_noise,
)

SUPERVISED = [signal_to_noise, rank_sum, relief]


def make_dataset(n_classes, n_rows=72, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n_rows) % n_classes)
    X = rng.normal(size=(n_rows, 5))
    X[:, 1] += 2 * y
    return X, y


def compute_naive_relief(X, y, k):
    misses = []
    hits = []
    for i, row in enumerate(X):
        order = np.argsort(((X - row) ** 2).sum(axis=1), kind="stable")
        same = [j for j in order if j != i and y[j] == y[i]][:k]
        other = [j for j in order if y[j] != y[i]][:k]
        misses.append(np.abs(X[other] - row).mean(axis=0))
        if same:
            hits.append(np.abs(X[same] - row).mean(axis=0))
    return np.mean(misses, axis=0), np.mean(hits, axis=0)


@pytest.mark.parametrize("n_classes", [2, 3, 12])
def test_scores_match_their_definitions(n_classes):
    X, y = make_dataset(n_classes)
    one_vs_rest = [(X[y == c], X[y != c]) for c in range(n_classes)]
    ratios = [
        abs(a.mean(0) - b.mean(0)) / (a.std(0) + b.std(0)) * 2 for a, b in one_vs_rest
    ]
    assert_allclose(signal_to_noise(X, y), np.max(ratios, axis=0))
    z = [abs(ranksums(a, b).statistic) for a, b in one_vs_rest]
    assert_allclose(rank_sum(X, y), np.max(z, axis=0))
    misses, hits = compute_naive_relief(X, y, 7)
    assert_allclose(relief(X, y, n_neighbors=7), misses / hits)
    assert_allclose(relief(X, y, n_neighbors=7, contrast="difference"), misses - hits)


def test_rank_sum_is_proportional_to_auc_with_ties():
    X, y = make_dataset(2)
    X = X.round()
    auc_margins = np.array([abs(roc_auc_score(y, column) - 0.5) for column in X.T])
    assert_allclose(
        rank_sum(X, y) / rank_sum(X, y).max(), auc_margins / auc_margins.max()
    )


def test_relief_on_sparse_one_hot_rows_with_singleton_class():
    rng = np.random.default_rng(0)
    codes = rng.integers(4, size=(64, 3))
    X = np.eye(4)[codes].reshape(64, 12)
    y = (codes[:, 0] > 1).astype(int)
    y[0] = 2
    misses, hits = compute_naive_relief(X, y, 4)
    scores = relief(sparse.csr_array(X), y, contrast="difference")
    assert_allclose(scores, misses - hits)
    assert set(np.argsort(-scores)[:4]) == {0, 1, 2, 3}


def test_subsampled_relief_approximates_full_relief():
    X, y = make_dataset(3, n_rows=600)
    assert_allclose(relief(X, y, max_samples=200), relief(X, y), rtol=0.2)


def test_nonzero_count_reads_sparse_rows():
    X = sparse.random_array((30, 6), density=0.3, rng=0)
    assert_array_equal(nonzero_count(X), np.count_nonzero(X.toarray(), axis=0))


@pytest.mark.parametrize("score", SUPERVISED)
def test_scores_are_invariant_to_label_type_and_container(score):
    X, y = make_dataset(2)
    frame = pd.DataFrame(X, index=np.arange(len(X))[::-1] * 3)
    for labels in (np.where(y, "a", "b"), y == 1, 2 * y - 1, pd.Series(y, frame.index)):
        assert_allclose(score(frame, labels), score(X, y))


@pytest.mark.parametrize("score", SUPERVISED)
def test_constant_and_perfect_columns(score):
    X, y = make_dataset(2)
    X[:, 0] = 0.1
    X[:, 2] = 100 * y
    scores = SelectKBest(score, k=1).fit(X, y).scores_
    assert scores[0] == 0
    assert scores.argmax() == 2
    assert np.isfinite(scores).all()


@pytest.mark.parametrize("score", SUPERVISED)
@settings(max_examples=10, deadline=None, derandomize=True)
@given(seed=st.integers(0, 999), scale=st.floats(1e-3, 1e3), shift=st.floats(-1e3, 1e3))
def test_scores_ignore_units_and_row_order(score, seed, scale, shift):
    X, y = make_dataset(3, seed=seed)
    assert_allclose(score(X[::-1] * scale + shift, y[::-1]), score(X, y), rtol=1e-6)


def test_continuous_scores_match_their_definitions():
    X, _ = make_dataset(2)
    y = X[:, 0] - X[:, 3] ** 3
    X = X.round(1)
    r = np.abs(pearsonr(X, y[:, None]).statistic)
    assert_allclose(signal_to_noise(X, y), 2 * r / np.sqrt(1 - r**2))
    rho = np.abs(spearmanr(X, y).statistic[-1, :-1])
    assert_allclose(rank_sum(X, y), rho * np.sqrt(71))
    misses, hits = compute_naive_relief(X, pd.qcut(y, 3).codes, 4)
    assert_allclose(relief(X, y), misses / hits, rtol=0.02)


@pytest.mark.parametrize("score", SUPERVISED)
@pytest.mark.parametrize(
    ("transform_target", "target_type"),
    [
        (lambda y: y, "auto"),
        (lambda y: (1000 * np.exp(y)).astype(int), "auto"),
        (lambda y: np.maximum(y, 1), "auto"),
        (lambda y: (4 * y).astype(int), "continuous"),
    ],
)
def test_informative_column_ranks_first_for_continuous_target(
    score, transform_target, target_type
):
    rng = np.random.default_rng(0)
    X = np.c_[rng.standard_t(3, size=(300, 5)), np.ones(300), rng.normal(size=300)]
    y = transform_target(X[:, 6] + 0.5 * rng.normal(size=300))
    params = {"target_type": target_type}
    selector = ScoreSelector(score, score_params=params, max_features=1).fit(X, y)
    assert selector.get_support(indices=True) == [6]
    assert selector.scores_[5] == 0


def test_invalid_input_raises():
    X, y = make_dataset(2)
    with pytest.raises(ValueError, match="1 class"):
        relief(X, y * 0)
    with pytest.raises(ValueError, match="contrast"):
        relief(X, y, contrast="sum")
    with pytest.raises(ValueError, match="NaN"):
        rank_sum(X * np.nan, y)
    with pytest.raises(ValueError, match="one value for each row"):
        signal_to_noise(X, y[1:])
    with pytest.raises(ValueError, match="Drop columns first"):
        signal_to_noise(sparse.csr_array((72, 10**7)), y)
