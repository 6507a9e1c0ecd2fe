import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import BayesianRidge, LinearRegression, LogisticRegression
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdominance.datasets import get_problem, make_zdt_population
from skdominance.dominance import (
    DominanceClassifier,
    LatentDominanceClassifier,
    make_dominance_scorer,
    make_pairs,
)
from skdominance.dominance._models import _inference
from skdominance.pareto import dominance_relation, is_nondominated, pareto_rank

X_all, F_all = make_zdt_population(n_var=3, generation=1, random_state=0)
X = X_all[:60]
F = F_all[:60]
X_new = X_all[60:]
F_new = F_all[60:]
first, second = np.indices((40, 40)).reshape(2, -1)
A = X_new[first]
B = X_new[second]
y_true = dominance_relation(F_new[first], F_new[second])
ESTIMATORS = {
    "default": None,
    "tree": DecisionTreeRegressor(),
    "bayesian": make_pipeline(StandardScaler(), BayesianRidge()),
    "svm": SVC(C=100),
    "forest": RandomForestClassifier(10),
    "latent": LatentDominanceClassifier(),
}


@pytest.fixture(scope="module", params=ESTIMATORS)
def fitted(request):
    return DominanceClassifier(ESTIMATORS[request.param], random_state=0).fit(X, F)


@parametrize_with_checks(
    [DominanceClassifier(e) for e in (None, LinearRegression(), GaussianNB())]
)
def test_common_checks(estimator, check):
    check(estimator)


def test_compare_is_accurate_antisymmetric_and_the_most_probable(fitted):
    y_pred = fitted.compare(A, B)
    proba = fitted.compare_proba(A, B)
    assert np.mean(y_pred == y_true) > (0.99 if fitted.estimator is None else 0.75)
    assert_array_equal(y_pred, -fitted.compare(B, A))
    assert_array_equal(proba, fitted.compare_proba(B, A)[:, ::-1])
    assert not fitted.compare(A, A).any()
    assert_allclose(proba.sum(axis=1), 1)
    assert_array_equal(proba[np.arange(len(A)), y_pred + 1], proba.max(axis=1))


def compute_front_labels(F_rows, F_front):
    relations = dominance_relation(F_rows[:, None], F_front[None])
    return np.where((relations == -1).any(axis=1), -1, relations.max(axis=1))


def test_predict_is_the_argmax_of_predict_proba(fitted):
    assert_array_equal(fitted.front_, X[is_nondominated(F)])
    rows = np.vstack([X_new, fitted.front_ * [1, 0, 0]])
    proba = fitted.predict_proba(rows)
    labels = fitted.predict(rows)
    expected = compute_front_labels(get_problem("zdt1", 3)(rows), F[is_nondominated(F)])
    assert proba.min() >= 0
    assert_allclose(proba.sum(axis=1), 1)
    assert_array_equal(labels, fitted.classes_[proba.argmax(axis=1)])
    assert np.mean(labels == expected) > (0.97 if fitted.estimator is None else 0.6)


def test_transform_appends_the_nearest_deciding_member():
    rng = np.random.default_rng(0)
    weights = np.array([[1, -1], [1, 1], [0, 1]])
    clf = DominanceClassifier(LinearRegression()).fit(X, X @ weights)
    rows = np.vstack([rng.uniform(-0.3, 0.8, (60, 3)), clf.front_])
    labels = compute_front_labels(rows @ weights, clf.front_ @ weights)
    assert set(labels) == {-1, 0, 1}
    assert_array_equal(clf.predict(rows), labels)
    for x, label, pair in zip(rows, labels, clf.transform(rows), strict=True):
        relations = dominance_relation(x[None] @ weights, clf.front_ @ weights)
        nearest = min(clf.front_[relations == label], key=lambda m: sum((x - m) ** 2))
        assert_array_equal(pair, np.append(x, nearest))


def test_the_default_model_labels_its_front_as_incomparable():
    clf = DominanceClassifier().fit(X, F)
    assert not clf.predict(clf.front_).any()


@pytest.mark.parametrize("seed", range(3))
def test_predict_proba_is_calibrated_on_noisy_objectives(seed):
    rng = np.random.default_rng(seed)
    points = rng.random((3100, 2))
    values = points @ [[1, -1], [0.2, 0.2]] + 0.1 * rng.normal(size=(3100, 2))
    clf = DominanceClassifier().fit(points[:100], values[:100])
    labels = compute_front_labels(values[100:], values[clf.front_indices_])
    errors = clf.predict_proba(points[100:]) - (labels[:, None] == clf.classes_)
    bins = (5 * clf.predict_proba(points[100:])).astype(int)
    for column_bins, column_errors in zip(bins.T, errors.T, strict=True):
        assert np.abs(np.bincount(column_bins, column_errors)).sum() / 3000 < 0.08


def test_score_is_balanced_accuracy_in_any_row_order(fitted):
    is_distinct = first != second
    expected = balanced_accuracy_score(
        y_true[is_distinct], fitted.compare(A, B)[is_distinct]
    )
    assert fitted.score(X_new, F_new) == pytest.approx(expected)
    assert fitted.score(X_new[::-1], F_new[::-1]) == pytest.approx(expected)


def test_results_are_independent_of_batch_size(fitted, monkeypatch):
    def predict_all():
        return fitted.compare(A, B), fitted.rank(X_new), fitted.transform(X_new)

    unbatched = predict_all()
    monkeypatch.setattr(_inference, "_MAX_SOLUTIONS", 25)
    monkeypatch.setattr(_inference, "_TILE_SIZE", 13)
    for batched, expected in zip(predict_all(), unbatched, strict=True):
        assert_array_equal(batched, expected)


def test_an_exact_regressor_gives_the_true_fronts_with_ties_and_repeats():
    grid = np.random.default_rng(0).integers(4, size=(80, 3))
    values = grid @ [[1, 0], [0, 1], [-1, 1]]
    clf = DominanceClassifier(LinearRegression()).fit(grid[:20], values[:20])
    assert_array_equal(clf.rank(grid), pareto_rank(values))


class CyclicClassifier(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        cycle = (X[:, 1] - X[:, 0] + 1) % 3 - 1
        return np.where(X.max(axis=1) > 2, np.sign(X[:, 1] - X[:, 0]), cycle).astype(
            int
        )


def test_rank_terminates_on_a_cycle():
    clf = DominanceClassifier(CyclicClassifier()).fit(X[:, :1], F)
    assert clf.compare([[0], [1], [2]], [[1], [2], [0]]).tolist() == [1, 1, 1]
    assert clf.rank([[4], [0], [1], [2], [3]]).tolist() == [2, 0, 0, 0, 1]


def test_invariance_to_units_directions_and_constant_columns():
    def rescale_columns(values):
        return np.column_stack([values * [1e-6, 1, 1e6] + 5, np.ones(len(values))])

    clf = DominanceClassifier(directions=["maximize", "minimize"])
    clf.fit(rescale_columns(X), F * [-1e-200, 1e200])
    assert np.mean(clf.compare(rescale_columns(A), rescale_columns(B)) == y_true) > 0.99
    assert clf.score(rescale_columns(X_new), F_new * [-1, 1]) > 0.99


def test_variables_that_span_many_magnitudes():
    clf = DominanceClassifier().fit(10 ** (6 * X), F)
    assert clf.score(10 ** (6 * X_new), F_new) > 0.9


@pytest.mark.parametrize("seed", [2, 3, 5])
@pytest.mark.parametrize(
    "sentinels",
    [[1e10, 1e10, -999], [np.nan] * 3, [1e10] * 15],
    ids=["isolated", "failures", "frequent"],
)
def test_sentinel_values_that_are_independent_of_the_variables(sentinels, seed):
    points, values = make_zdt_population(n_var=3, generation=1, random_state=seed)
    values[: len(sentinels)] = np.array(sentinels)[:, None]
    clf = DominanceClassifier().fit(points[:60], values[:60])
    assert clf.score(points[60:], values[60:]) > 0.98


@pytest.mark.parametrize("seed", range(1, 4))
@pytest.mark.parametrize(("n_rows", "min_score"), [(14, 0.75), (60, 0.85)])
def test_a_penalised_region_is_learned(n_rows, min_score, seed):
    points = np.random.default_rng(seed).random((120, 3))
    values = np.where(points[:, 1:2] > 0.7, 1e10, get_problem("zdt1", 3)(points))
    clf = DominanceClassifier().fit(points[:n_rows], values[:n_rows])
    assert clf.score(points[60:], values[60:]) > min_score


def test_predict_with_a_huge_penalty_value_on_the_front():
    values = F.copy()
    values[F[:, 0].argmin(), 1] = 1e308
    clf = DominanceClassifier().fit(X, values)
    expected = compute_front_labels(F_new, values[clf.front_indices_])
    assert np.mean(clf.predict(X_new) == expected) > 0.9


def test_an_inherited_variable_is_recognised_as_a_tie():
    population = make_zdt_population(n_var=3, generation=3, random_state=0)
    clf = DominanceClassifier().fit(*population)
    assert clf.compare_proba(X_new * [1, 0.5, 0.5], X_new)[:, 2].min() > 0.8


def test_probabilities_are_calibrated_on_noisy_objectives():
    rng = np.random.default_rng(0)
    points = rng.random((2150, 3))
    values = points @ [[1, -1], [1, 1], [0, 1]] + 0.2 * rng.normal(size=(2150, 2))
    clf = DominanceClassifier().fit(points[:150], values[:150])
    probability = clf.compare_proba(points[150:1150], points[1150:])[:, 2]
    dominates = dominance_relation(values[150:1150], values[1150:]) == 1
    for low, high in [(0, 0.1), (0.1, 0.5), (0.5, 1)]:
        rows = (low <= probability) & (probability <= high)
        assert dominates[rows].mean() == pytest.approx(
            probability[rows].mean(), abs=0.07
        )


@pytest.mark.parametrize(
    ("estimator", "encode_constraint", "min_accuracy"),
    [
        (None, lambda g: g, 0.98),
        (None, lambda g: np.maximum(g, 0), 0.93),
        (None, lambda g: g > 0, 0.7),
        (None, lambda g: g + 5, 0.98),
        (None, lambda g: 0 * g, 0.98),
        (LinearRegression(), lambda g: g, 0.93),
        (SVC(C=100), lambda g: g, 0.8),
    ],
    ids=["values", "violations", "flags", "never met", "always met", "linear", "svm"],
)
def test_constrained_dominance(estimator, encode_constraint, min_accuracy):
    Y = np.column_stack([F_all, encode_constraint(0.9 - X_all[:, 1] - X_all[:, 2])])
    clf = DominanceClassifier(estimator, n_constraints=1).fit(X, Y[:60])
    G = Y[60:, 2:]
    expected = dominance_relation(F_new[first], F_new[second], G[first], G[second])
    assert np.mean(clf.compare(A, B) == expected) > min_accuracy
    assert_allclose(clf.compare_proba(A, B).sum(axis=1), 1)
    assert_array_equal(clf.front_, X[pareto_rank(F, Y[:60, 2:]) == 0])


@pytest.mark.parametrize("estimator", [None, LogisticRegression(), SVC()])
@pytest.mark.parametrize(
    "objectives",
    [lambda x: x, lambda x: np.c_[x, -x], lambda x: np.c_[x, 0 * x], lambda x: 0 * x],
    ids=["one objective", "all incomparable", "one constant", "all equal"],
)
def test_training_data_that_lacks_classes_and_repeats_rows(estimator, objectives):
    duplicated = np.vstack([X[:30], X[:30]])
    clf = DominanceClassifier(estimator).fit(duplicated, objectives(duplicated[:, 0]))
    assert clf.score(X_new, objectives(X_new[:, 0])) > 0.95
    assert clf.compare_proba(A, B).shape == (1600, 3)
    assert len(clf.sample_indices_) == 30


@pytest.mark.parametrize("max_samples", [24, 4])
def test_subsample_contains_the_front(max_samples):
    clf = DominanceClassifier(max_samples=max_samples, random_state=0).fit(X, F)
    assert len(clf.sample_indices_) == max_samples
    n_kept = np.isin(clf.front_indices_, clf.sample_indices_).sum()
    assert n_kept == min(is_nondominated(F).sum(), max_samples * 3 // 4)


def test_difference_features_improve_a_random_forest():
    def compute_score(**options):
        clf = DominanceClassifier(ESTIMATORS["forest"], random_state=0, **options)
        return clf.fit(X, F).score(X_new, F_new)

    assert compute_score() == compute_score()
    assert compute_score(difference_features=True, max_pairs=1000) > compute_score()


def test_imbalanced_learn_pipeline():
    imblearn = pytest.importorskip("imblearn")
    sampler = imblearn.under_sampling.RandomUnderSampler()
    estimator = imblearn.pipeline.make_pipeline(sampler, SVC(C=100))
    clf = DominanceClassifier(estimator, random_state=0).fit(X, F)
    assert clf.score(X_new, F_new) > 0.85
    estimator.set_params(randomundersampler__random_state=0).fit(*make_pairs(X, F)[:2])
    assert balanced_accuracy_score(y_true, estimator.predict(np.hstack([A, B]))) > 0.8


@pytest.mark.parametrize(
    "arguments",
    [(X, F), (X, F[:, 0]), (X, F.round()), (np.hstack([A, B]), y_true)],
    ids=["objectives", "one objective", "integer objectives", "pair labels"],
)
def test_a_pipeline_that_ends_in_a_classifier_names_the_working_form(arguments):
    pipeline = make_pipeline(StandardScaler(), DominanceClassifier(), SVC())
    with pytest.raises(ValueError, match=r"DominanceClassifier\(SVC\(\)\).*make_pairs"):
        pipeline.fit(*arguments)


def test_data_frame_input_and_output():
    frame = pd.DataFrame(X_all, columns=list("abc"), index=range(500, 0, -5))
    clf = DominanceClassifier().set_output(transform="pandas")
    output = clf.fit(frame[:60], pd.DataFrame(F)).transform(frame[60:])
    assert list(output) == [f"{h}_{c}" for h in ("solution", "front") for c in "abc"]
    assert output.index.equals(frame.index[60:])
    array_model = DominanceClassifier().fit(X.tolist(), F.tolist())
    assert_array_equal(output, array_model.transform(X_new))
    assert not clf.compare(frame, frame[list("cba")].assign(note="x")).any()


def test_as_last_and_middle_step_in_searches():
    last = make_pipeline(StandardScaler(), DominanceClassifier())
    scores = cross_val_score(last, X, F, cv=2)
    assert scores.min() > 0.95
    middle = make_pipeline("passthrough", last, LinearRegression())
    scorer = make_dominance_scorer()
    assert_allclose(cross_val_score(middle, X, F, cv=2, scoring=scorer), scores)
    assert middle.fit(X, F).score(X_new, F_new) > 0.9

    scorer = make_dominance_scorer(accuracy_score)
    grid = {"estimator": [GaussianNB(), None]}
    search = GridSearchCV(DominanceClassifier(), grid, cv=2, scoring=scorer).fit(X, F)
    assert search.best_params_ == {"estimator": None}
    expected = (search.best_estimator_.compare(A, B) == y_true)[first != second].mean()
    assert scorer(search, X_new, F_new) == pytest.approx(expected)
    with pytest.raises(TypeError, match="needs a DominanceClassifier"):
        scorer(make_pipeline(SVC()), X, F)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda clf: clf.fit(X, F * np.nan), "NaN"),
        (lambda clf: clf.fit(A, y_true), "LatentDominanceClassifier"),
        (lambda clf: clf.fit(X, F[1:]), "60 rows but F has 59"),
        (lambda clf: clf.compare(A, B[1:]), "same shape"),
        (lambda clf: clf.compare(A, B[:, 1:]), "expecting 3 features"),
        (lambda clf: clf.rank(np.zeros((20_001, 3))), "at most 20000"),
        (lambda clf: clf.score(X, F[:, 0]), "with 2 objectives"),
        (lambda clf: clf.set_params(estimator=SVC()).fit(X * 0, F * 0), "2 different"),
    ],
)
def test_invalid_input_raises(call, message):
    clf = DominanceClassifier(LinearRegression()).fit(X, F)
    with pytest.raises(ValueError, match=message):
        call(clf)


@pytest.mark.parametrize("estimator", [StandardScaler(), "svm"])
def test_invalid_estimator_type_raises(estimator):
    with pytest.raises(TypeError, match="classifier, a regressor or None"):
        DominanceClassifier(estimator).fit(X, F)
