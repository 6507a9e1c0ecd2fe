import numpy as np
import pytest
from sklearn import metrics
from sklearn.metrics import get_scorer, make_scorer

from skdominance._scoring.identity import Statistic
from skdominance._scoring.predictions import (
    CLASS_SCORES,
    SQUARED_SCORES,
    PrecomputedPredictor,
    Predictions,
    compute_mean_f1,
    get_weight_params,
    inspect_scorer,
    restrict_to_present_classes,
)

TWO_CLASSES = np.arange(2)
THREE_CLASSES = np.array(["a", "b", "c"])


@pytest.mark.parametrize("seed", range(5))
def test_formulas_match_scikit_learn_with_ties_and_weights(seed):
    rng = np.random.default_rng(seed)
    y_true = np.arange(30) % 3 // 2
    weights = rng.uniform(0.1, 2, 30)
    probabilities = rng.integers(1, 5, 30) / 5
    labelled = Predictions(
        1 * (probabilities > 0.5),
        probabilities,
        np.c_[1 - probabilities, probabilities],
    )
    for formulas, outputs, classes in [
        (CLASS_SCORES, labelled, TWO_CLASSES),
        (SQUARED_SCORES, Predictions(probabilities), None),
    ]:
        for name, formula in formulas.items():
            model = PrecomputedPredictor(outputs, classes, None)
            expected = get_scorer(name)(model, None, y_true, sample_weight=weights)
            assert formula(y_true, outputs, weights) == pytest.approx(expected), name


def test_undefined_scores_are_nan():
    zeros = np.zeros(4, dtype=int)
    ones = np.ones(4)
    assert np.isnan(CLASS_SCORES["roc_auc"](zeros, Predictions(zeros, ones), ones))
    assert np.isnan(CLASS_SCORES["accuracy"](zeros, Predictions(zeros), 0 * ones))
    assert np.isnan(SQUARED_SCORES["r2"](ones[:1], Predictions(ones[:1]), ones[:1]))


def make_loss_scorer(metric):
    return make_scorer(metric, greater_is_better=False)


@pytest.mark.parametrize(
    ("scorer", "classes", "asks", "name"),
    [
        ("accuracy", THREE_CLASSES, "predict", "accuracy"),
        ("recall_macro", THREE_CLASSES, "predict", "balanced_accuracy"),
        ("f1", TWO_CLASSES, "predict", None),
        ("roc_auc", TWO_CLASSES, "decision_function", "roc_auc"),
        ("roc_auc_ovr", THREE_CLASSES, "predict_proba", None),
        ("neg_log_loss", THREE_CLASSES, "predict_proba", "neg_log_loss"),
        ("r2", None, "predict", "r2"),
        ("r2", TWO_CLASSES, "predict", "r2"),
        ("explained_variance", None, "predict", None),
        (
            make_loss_scorer(metrics.mean_squared_error),
            None,
            "predict",
            "neg_mean_squared_error",
        ),
        (make_loss_scorer(metrics.zero_one_loss), TWO_CLASSES, "predict", None),
        (make_loss_scorer(metrics.accuracy_score), TWO_CLASSES, "predict", None),
        (
            make_scorer(metrics.accuracy_score, normalize=False),
            TWO_CLASSES,
            "predict",
            None,
        ),
        (lambda model, X, y: model.score(X, y), TWO_CLASSES, "predict", None),
        (make_scorer(lambda y, p: np.mean(y == p)), TWO_CLASSES, "predict", None),
        ("f1_micro", THREE_CLASSES, "predict", "accuracy"),
        (
            make_scorer(metrics.roc_auc_score),
            TWO_CLASSES,
            "predict",
            "balanced_accuracy",
        ),
        (lambda model, X, y: model.score(X + 1, y), TWO_CLASSES, "model predict", None),
        (
            lambda model, X, y: model.predict_log_proba(X).max(),
            TWO_CLASSES,
            "predict_proba",
            None,
        ),
        (lambda model, X, y: -model.n_iter_, TWO_CLASSES, "model", None),
        (lambda model, X, y: 0.5, TWO_CLASSES, "model", None),
    ],
)
def test_response_methods_and_formula_name_are_detected(scorer, classes, asks, name):
    info = inspect_scorer(get_scorer(scorer), classes, np.zeros((5, 2)))
    assert (info.response_methods, info.name) == (set(asks.split()), name)


@pytest.mark.parametrize(
    ("scorer", "classes", "averaged"),
    [
        ("f1", TWO_CLASSES, (1,)),
        (make_scorer(metrics.f1_score, pos_label="a"), THREE_CLASSES[:2], (0,)),
        ("f1_macro", TWO_CLASSES, (0, 1)),
        ("f1_macro", THREE_CLASSES, (0, 1, 2)),
        ("f1_weighted", THREE_CLASSES, ()),
        (make_scorer(metrics.fbeta_score, beta=1.1), TWO_CLASSES, ()),
    ],
)
def test_f1_is_recognised_and_matches_scikit_learn(scorer, classes, averaged):
    scorer = get_scorer(scorer)
    rng = np.random.default_rng(0)
    assert inspect_scorer(scorer, classes).f1_classes == averaged
    for n_predicted in (1, len(classes)) if averaged else ():
        y_true = np.arange(30) % len(classes)
        weights = rng.uniform(0.1, 2, 30)
        outputs = Predictions(rng.integers(n_predicted, size=30))
        model = PrecomputedPredictor(outputs, classes, None)
        expected = scorer(model, None, classes[y_true], sample_weight=weights)
        assert compute_mean_f1(y_true, outputs, weights, averaged) == pytest.approx(
            expected
        )
        assert np.isnan(
            compute_mean_f1(
                y_true, outputs, weights * (y_true != averaged[0]), averaged
            )
        )


def test_a_user_metric_with_a_built_in_name_gets_no_formula():
    def mean_squared_error(y_true, y_pred):
        return np.mean(np.minimum((y_true - y_pred) ** 2, 100**2))

    scorer = make_loss_scorer(mean_squared_error)
    assert repr(scorer) == repr(get_scorer("neg_mean_squared_error"))
    assert inspect_scorer(scorer, None).name is None


def test_input_constraints_of_a_scorer_are_detected():
    assert inspect_scorer(get_scorer("neg_mean_poisson_deviance"), None).needs_positive
    assert not inspect_scorer(
        get_scorer("neg_mean_absolute_error"), None
    ).needs_positive
    assert inspect_scorer(get_scorer("roc_auc_ovr"), THREE_CLASSES).needs_all_classes
    assert not inspect_scorer(get_scorer("f1_macro"), THREE_CLASSES).needs_all_classes
    assert inspect_scorer(get_scorer("f1"), THREE_CLASSES).error.startswith(
        "ValueError: "
    )


def test_dropping_absent_classes_preserves_odds_ratios():
    probabilities = np.array([[0.1, 0.6, 0.3], [0.4, 0.5, 0.1]])
    outputs = Predictions(
        probabilities.argmax(axis=1), np.log(probabilities), probabilities
    )
    restricted, classes = restrict_to_present_classes(
        outputs, THREE_CLASSES, np.array([2, 0])
    )
    assert classes.tolist() == ["a", "c"]
    assert restricted.probabilities == pytest.approx(
        np.array([[0.25, 0.75], [0.8, 0.2]])
    )
    assert restricted.decisions == pytest.approx(np.log([3, 0.25]))
    assert (
        restrict_to_present_classes(outputs, THREE_CLASSES, np.arange(3))[0] is outputs
    )


def test_sample_weight_is_passed_only_if_in_the_signature():
    assert get_weight_params(get_scorer("f1"), [1]) == {"sample_weight": [1]}
    assert get_weight_params(lambda model, X, y, sample_weight: 0, [1])
    assert not get_weight_params(lambda model, X, y, **keywords: 0, [1])
    assert not get_weight_params(make_loss_scorer(metrics.max_error), [1])


def make_loss_scorer(metric, **keywords):
    return make_scorer(metric, greater_is_better=False, **keywords)


@pytest.mark.parametrize(
    ("scorer", "expected"),
    [
        ("r2", Statistic("mean")),
        ("neg_mean_gamma_deviance", Statistic("mean", power=2)),
        ("d2_absolute_error_score", Statistic("quantile", 0.5)),
        ("neg_mean_absolute_percentage_error", Statistic("relative")),
        ("neg_root_mean_squared_log_error", Statistic("log_mean")),
        ("neg_max_error", None),
        (
            make_loss_scorer(metrics.mean_pinball_loss, alpha=0.9),
            Statistic("quantile", 0.9),
        ),
        (
            make_scorer(metrics.d2_tweedie_score, power=1.5),
            Statistic("mean", power=1.5),
        ),
        (make_scorer(metrics.mean_pinball_loss), None),  # it maximises the loss
        (make_loss_scorer(lambda y, predicted: abs(y - predicted).mean()), None),
    ],
)
def test_statistic_of_regression_scorers(scorer, expected):
    assert inspect_scorer(get_scorer(scorer), None).statistic == expected
