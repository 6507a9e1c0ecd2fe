import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from skdominance.datasets import make_zdt_population
from skdominance.dominance import (
    DominanceClassifier,
    PairKFold,
    compare_classifiers,
    make_pairs,
    make_paper_classifiers,
)

X, F = make_zdt_population(n_var=3, generation=2, population_size=25, random_state=0)
P, y, index = make_pairs(X, F)
PAPER = make_paper_classifiers(3, random_state=0)


def test_results_match_separate_fits_the_ensemble_included():
    results = compare_classifiers(PAPER, X, F, n_splits=2)
    folds = list(PairKFold(2, shuffle=True, random_state=0).split(P, y, index))
    y_true = np.concatenate([y[test] for _, test in folds])
    assert list(results["name"]) == list(PAPER)
    assert_array_equal(results["n_pairs"], 600)
    for row, classifier in enumerate(PAPER.values()):
        y_pred = [clone(classifier).fit(P[a], y[a]).predict(P[b]) for a, b in folds]
        metrics = accuracy_score, balanced_accuracy_score
        expected = [1 - metric(y_true, np.concatenate(y_pred)) for metric in metrics]
        assert_allclose(
            [results[k][row] for k in ("error", "balanced_error")], expected
        )
    assert results["error"].argmax() == 0
    assert results["fit_time"][-1] >= results["fit_time"][:-1].max() > 0


def test_dominance_classifier_uses_directions_without_leakage():
    models = {"default": DominanceClassifier()}
    assert compare_classifiers(models, X, -F, directions="maximize")["error"] < 0.02
    noise = np.random.default_rng(1).random(F.shape)  # seed 0 drew X
    assert compare_classifiers(models, X, noise)["balanced_error"] > 0.55


def test_the_papers_protocol_tests_each_comparison_once():
    options = {"split": "pair", "n_splits": 10, "comparisons": "sort"}
    results = compare_classifiers({"NB": GaussianNB()}, X, F, **options)
    pairs, labels, _ = make_pairs(X, F, comparisons="sort")
    assert results["n_pairs"] == len(labels)
    expected = 1 - GaussianNB().fit(pairs, labels).score(pairs, labels)
    assert results["error"] == pytest.approx(expected, abs=0.03)


def test_a_population_of_one_class():
    results = compare_classifiers({"SVM": SVC()}, X, X[:, :1] * [1, 0] * 0)
    assert results["error"] == results["balanced_error"] == 0


@pytest.mark.parametrize("name", ["LDA", "QDA"])
@pytest.mark.parametrize("n_rare", [1, 2])
def test_discriminants_accept_classes_of_one_or_two_samples(name, n_rare):
    rows = np.r_[np.flatnonzero(y == 0), np.flatnonzero(y == 1)[:n_rare]]
    model = clone(PAPER[name]).fit(P[rows], y[rows])
    assert_array_equal(
        model.classes_[model.predict_proba(P).argmax(1)], model.predict(P)
    )
    assert (1 in model.predict(P)) == (n_rare == 2)
    assert cross_val_score(PAPER[name], P, y, cv=PairKFold(2)).mean() > 0.5


def test_the_nearest_neighbour_breaks_a_tied_vote():
    knn = make_paper_classifiers(n_var=2)["k-NN"]
    knn.fit([[0], [1], [2], [3], [9]], [1, 0, 0, 1, 0])
    assert knn.predict([[0.1], [1.1], [8]]).tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"split": "pairs"}, "'solution' or 'pair'"),
        ({"split": "pair"}, "objective values of the test solutions"),
        ({"X": np.zeros((2001, 1))}, "at most 2000"),
    ],
)
def test_invalid_input_raises(arguments, message):
    with pytest.raises(ValueError, match=message):
        compare_classifiers(
            {"a": DominanceClassifier()}, **{"X": X, "F": F} | arguments
        )
