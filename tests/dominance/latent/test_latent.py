import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.stats import spearmanr
from sklearn.ensemble import VotingClassifier
from sklearn.metrics import recall_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdominance.datasets import make_zdt_population
from skdominance.dominance import LatentDominanceClassifier, make_pairs
from skdominance.dominance._latent._fit import PairLoss

X, F = make_zdt_population("zdt2", n_var=4, generation=1, random_state=0)
P, y, _ = make_pairs(X[:60], F[:60])
P_new, y_new, _ = make_pairs(X[60:], F[60:])


def get_expected_failed_checks(_):
    reason = "the three classes have fixed meanings"
    return dict.fromkeys(
        ["check_classifiers_classes", "check_classifiers_train", "check_dtype_object"],
        reason,
    )


@parametrize_with_checks(
    [LatentDominanceClassifier()], expected_failed_checks=get_expected_failed_checks
)
def test_common_checks(estimator, check):
    try:
        check(estimator)
    except (ValueError, AssertionError) as error:
        if "even number of columns" in f"{error} {error.__cause__}":
            pytest.skip("the check's data has an odd width")
        raise


@pytest.fixture(scope="module")
def fitted():
    return LatentDominanceClassifier().fit(P, y)


def test_recovers_the_objectives_from_labels(fitted):
    assert fitted.score(P_new, y_new) > 0.97
    agreement = spearmanr(F[60:], fitted.latent_scores(X[60:])).statistic[:2, 2:]
    assert agreement.max(axis=1).min() > 0.98


def test_predictions_form_a_strict_partial_order(fitted):
    first, second = np.indices((40, 40)).reshape(2, -1)
    pairs = np.hstack([X[60:][first], X[60:][second]])
    y_pred = fitted.predict(pairs)
    proba = fitted.predict_proba(pairs)
    assert_allclose(proba.sum(axis=1), 1)
    assert_array_equal(fitted.classes_[proba.argmax(axis=1)], y_pred)
    table = y_pred.reshape(40, 40)
    assert_array_equal(table, -table.T)
    dominates = table == 1
    assert dominates[dominates @ dominates].all()


@pytest.mark.parametrize("n_scores", [2, 3])
def test_loss_derivatives_match_finite_differences(n_scores):
    rng = np.random.default_rng(0)
    _, labels, index = make_pairs(X[:8], F[:8])
    loss = PairLoss(8, index, labels, 0.5)
    S = rng.normal(size=(n_scores, 8))
    numeric = approx_fprime(S.ravel(), lambda s: loss(s.reshape(S.shape))[0], 1e-7)
    assert_allclose(loss(S)[1].ravel(), numeric, atol=1e-4)
    differences = X[loss.b] - X[loss.a]
    pair_weights = rng.random(len(labels))
    assert_allclose(
        loss.compute_gram(X[:8], pair_weights),
        differences.T @ (pair_weights[:, None] * differences),
    )


def test_many_solutions_seen_once_each_with_three_rotated_objectives():
    rng = np.random.default_rng(0)
    pairs = rng.normal(size=(2000, 6))
    rotation = rng.normal(size=(3, 3))
    differences = (pairs[:, 3:] - pairs[:, :3]) @ (rotation + 1)
    labels = (differences > 0).all(axis=1).astype(int) - (differences < 0).all(axis=1)
    clf = LatentDominanceClassifier(3).fit(pairs[:1500], labels[:1500])
    assert clf.score(pairs[1500:], labels[1500:]) > 0.94


def test_finds_the_number_of_objectives(fitted):
    assert fitted.n_objectives_ == 2
    X_3, F_3 = make_zdt_population("dtlz7", n_var=5, generation=1, random_state=0)
    clf = LatentDominanceClassifier().fit(*make_pairs(X_3[:70], F_3[:70])[:2])
    assert clf.n_objectives_ == 3
    assert clf.score(*make_pairs(X_3[70:], F_3[70:])[:2]) > 0.95


def test_noise_on_the_objectives_is_not_learned():
    noisy = F[:60] + 0.3 * F.std(axis=0) * np.random.default_rng(0).normal(size=(60, 2))
    clf = LatentDominanceClassifier().fit(*make_pairs(X[:60], noisy)[:2])
    assert clf.score(P_new, y_new) > 0.88


def test_balance_increases_recall():
    X_late, F_late = make_zdt_population(n_var=8, generation=30, random_state=0)
    train, test = (make_pairs(X_late[k::2], F_late[k::2])[:2] for k in (0, 1))
    models = [LatentDominanceClassifier(balance=b).fit(*train) for b in (0, 1)]
    low, high = (recall_score(test[1] != 0, m.predict(test[0]) != 0) for m in models)
    assert high > low


def test_training_on_one_order_generalizes_to_both():
    pairs, labels, _ = make_pairs(X[:60], F[:60, 1])
    dominating_first = np.where(labels[:, None] > 0, pairs, np.roll(pairs, 4, axis=1))
    clf = LatentDominanceClassifier().fit(dominating_first, np.ones(len(pairs)))
    assert clf.n_objectives_ == 1
    assert clf.score(*make_pairs(X[60:], F[60:, 1])[:2]) > 0.97


def test_all_zero_labels_predict_zero():
    clf = LatentDominanceClassifier().fit(P, 0 * y)
    assert_array_equal(clf.predict_proba(P_new), [[0, 1, 0]] * len(P_new))


def test_text_labels_frames_and_recoding_meta_estimators(fitted):
    text_labels = np.array(["worse", "neither", "better"])
    clf = LatentDominanceClassifier(labels=list(text_labels))
    clf.fit(pd.DataFrame(P), pd.Series(text_labels[y + 1]))
    assert_array_equal(clf.predict(P_new), text_labels[fitted.predict(P_new) + 1])
    assert_allclose(clf.predict_proba(P_new), fitted.predict_proba(P_new)[:, ::-1])
    vote = VotingClassifier([("latent", LatentDominanceClassifier())]).fit(P, y)
    assert_array_equal(vote.predict(P_new), fitted.predict(P_new))


def test_invariance_to_units_and_constant_columns():
    def rescale_columns(values):
        return np.column_stack([values * [1e-6, 1, 1e6, -1] + 5, np.ones(len(values))])

    clf = LatentDominanceClassifier().fit(
        *make_pairs(rescale_columns(X[:60]), F[:60])[:2]
    )
    assert clf.score(*make_pairs(rescale_columns(X[60:]), F[60:])[:2]) > 0.97


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: LatentDominanceClassifier().fit(P[:, 1:], y), "even number"),
        (lambda _: LatentDominanceClassifier().fit(P, y + 5), "as `labels`"),
        (lambda _: LatentDominanceClassifier(labels=[0, 1]).fit(P, y), "three labels"),
        (lambda _: LatentDominanceClassifier(1).fit(P, y), "Raise n_objectives"),
        (lambda _: LatentDominanceClassifier().fit(np.eye(2, 2002), [0, 1]), "1000"),
        (lambda clf: clf.latent_scores(P), "single solutions of 4"),
    ],
)
def test_invalid_input_raises(fitted, call, message):
    with pytest.raises(ValueError, match=message):
        call(fitted)
