"""The quality of the fronts found on small problems with known optima."""

import moocore
import numpy as np
import pytest
from scipy.optimize import LinearConstraint
from scipy.spatial.distance import cdist, pdist
from sklearn.linear_model import LogisticRegression

from skdominance._evolution.strategy import Evolution, Infill, Strategy
from skdominance.datasets import get_problem
from skdominance.dominance import DominanceClassifier
from skdominance.optimize import (
    SAMOEA,
    GaussianProcessSurrogate,
    Integer,
    Real,
    minimize,
)

CUBE = [(0.0, 1.0)] * 4


def evaluate_two_spheres(x):
    """Two objectives whose front is the segment from 0.3 to 0.7 in x[0]."""
    x = np.asarray(x)
    rest = ((x[..., 1:] - 0.6) ** 2).sum(axis=-1)
    return np.stack([(x[..., 0] - c) ** 2 + rest for c in (0.3, 0.7)], axis=-1) / 0.16


FRONT = evaluate_two_spheres(
    np.linspace([0.3, 0.6, 0.6, 0.6], [0.7, 0.6, 0.6, 0.6], 100)
)


def compute_igd_plus(func, n_evals=60, **options):
    """Return the IGD+ of the evaluated points; 60 random points give about 0.3."""
    result = minimize(func, CUBE, n_evals=n_evals, random_state=0, **options)
    return moocore.igd_plus(evaluate_two_spheres(result.X), FRONT)


@pytest.mark.parametrize(
    "distort",
    [
        lambda F: F,
        lambda F: F * [1e-200, 1e200],
        lambda F: F + np.array([1e9, -1e9]),
        lambda F: [*F, 7.0],
        lambda F: np.where(F > 2.5, 1e300, F),
        lambda F: np.expm1(F),
    ],
    ids=["plain", "scales", "offsets", "constant", "outliers", "exponential"],
)
def test_objectives_of_any_scale(distort):
    assert compute_igd_plus(lambda x: distort(evaluate_two_spheres(x))) < 0.03


def test_noise_and_maximising():
    rng = np.random.default_rng(0)
    assert (
        compute_igd_plus(lambda x: evaluate_two_spheres(x) + rng.normal(0, 0.1, 2))
        < 0.06
    )
    assert (
        compute_igd_plus(
            lambda x: evaluate_two_spheres(x) * [1, -1],
            directions=["minimize", "maximize"],
        )
        < 0.03
    )


def test_history_larger_than_archive_size():
    X = np.random.default_rng(0).random((300, 4))
    surrogate = GaussianProcessSurrogate(archive_size=220, n_restarts=2)
    assert (
        compute_igd_plus(
            evaluate_two_spheres,
            24,
            evaluated=(X, evaluate_two_spheres(X)),
            surrogate=surrogate,
        )
        < 0.03
    )


def test_one_objective_converges():
    result = minimize(
        lambda x: evaluate_two_spheres(x)[0], CUBE, n_evals=60, random_state=0
    )
    assert result.F.min() < 1e-3


def test_five_objectives():
    problem = get_problem("dtlz2", 8, 5)
    result = minimize(problem, problem.bounds, n_evals=80, random_state=0)
    random = problem(np.random.default_rng(0).random((80, 8)))
    front = problem.pareto_front()
    assert moocore.igd_plus(result.F, front) < 0.75 * moocore.igd_plus(random, front)


@pytest.mark.parametrize("failure", ["nan", "raise"])
def test_failing_region_adjacent_to_front_is_avoided(failure):
    def evaluate_or_fail(x):
        if x[0] > 0.55:
            return np.nan if failure == "nan" else 1 / 0
        return evaluate_two_spheres(x)

    with pytest.warns(RuntimeWarning, match="evaluations failed"):
        result = minimize(evaluate_or_fail, CUBE, n_evals=80, random_state=0)
    assert np.isnan(result.F[40:, 0]).mean() < 0.25
    assert moocore.igd_plus(result.F[result.pareto_indices], FRONT[:60]) < 0.03


def test_small_feasible_region_is_found():
    def evaluate_in_ball(x):
        return evaluate_two_spheres(x), [1e6 * (((x - 0.15) ** 2).sum() - 0.01)]

    result = minimize(evaluate_in_ball, CUBE, n_evals=50, random_state=0)
    assert len(result.pareto_indices) > 3
    assert (result.G[result.pareto_indices] <= 0).all()


def test_mixed_variables_with_constraints():
    def evaluate_mixed(p):
        cost = np.log10(p["rate"] / 0.01) ** 2 + abs(p["n"] - 7) + (p["kind"] != "b")
        return [p["x"] + cost, 1 - p["x"] + cost], [p["n"] - 5]

    space = {"x": (0, 1), "rate": Real(1e-5, 1, log=True), "n": Integer(0, 20)}
    result = minimize(
        evaluate_mixed, space | {"kind": list("abcd")}, n_evals=70, random_state=0
    )
    assert len({tuple(point.values()) for point in result.X}) == 70
    front = [result.X[i] for i in result.pareto_indices]
    assert {(point["n"], point["kind"]) for point in front} == {(5, "b")}
    assert len(front) > 10


def test_custom_infill_needs_only_batch_selection():
    class Greedy(Infill):
        def select_batch(self, offspring, history, model, n, rng):
            return np.argsort(offspring.mean[:, 0])[:n]

    result = minimize(
        evaluate_two_spheres,
        CUBE,
        n_evals=32,
        surrogate=Strategy(GaussianProcessSurrogate(), Greedy(), Evolution()),
        random_state=0,
    )
    assert np.median(result.F[-8:, 0]) < 0.1


def test_transform_defines_surrogate_targets():
    surrogate = GaussianProcessSurrogate(
        transform=lambda F: F.sum(axis=1, keepdims=True)
    )
    result = minimize(
        evaluate_two_spheres, CUBE, n_evals=40, surrogate=surrogate, random_state=0
    )
    assert result.F.sum(axis=1).min() == pytest.approx(0.5, abs=0.02)


class UninformativeClassifier(DominanceClassifier):
    """Gives every pair the same probabilities, so offspring are selected at random."""

    def fit(self, X, y):
        return self

    def compare_proba(self, X_first, X_second):
        return np.full((len(X_first), 3), 1 / 3)


@pytest.mark.parametrize("estimator", [LogisticRegression(), None])
def test_dominance_screening_beats_no_screening(estimator):
    problem = get_problem("zdt1", 6)

    def evaluate_constrained(x):
        return (problem(x) if x[0] < 0.9 else np.nan), [x[0] - 0.8]

    def compute_final_distance(surrogate):
        """Return the mean of x[1:], which is 0 on the front, over the last 12 rows."""
        with pytest.warns(RuntimeWarning, match="evaluations failed"):
            result = minimize(
                evaluate_constrained,
                problem.bounds,
                n_evals=60,
                surrogate=surrogate,
                random_state=0,
            )
        return result.X[-12:, 1:].mean()

    classifier = DominanceClassifier(estimator, max_pairs=500)
    screened = compute_final_distance(classifier)
    unscreened = compute_final_distance(UninformativeClassifier())
    assert screened < 0.25  # random points have mean 0.5 and std 0.04
    # With seeds 0 to 3: at most 0.04 screened, and 0.27 to 0.41 unscreened.
    assert screened < unscreened / 4
    assert not hasattr(classifier, "front_")


CENTRE = np.array([1.0, -2.0, 0.5, 2.0, -1.5, 0.0])


def test_objective_of_many_decades_converges_as_its_logarithm_does():
    result = minimize(
        lambda x: np.exp(3 * np.linalg.norm(x - CENTRE)),
        [(-5, 5)] * 6,
        n_evals=80,
        random_state=0,
    )
    assert result.F.min() < 1.4


@pytest.mark.parametrize("n_objectives", [1, 2])
def test_proposals_fill_the_space_on_a_plateau(n_objectives):
    X = minimize(lambda x: [16.0] * n_objectives, CUBE, n_evals=40, random_state=0).X
    random, centres = np.split(np.random.default_rng(0).random((1040, 4)), [40])
    distance, random_distance = (
        cdist(centres, points).min(axis=1).mean() for points in (X, random)
    )
    assert distance < random_distance


@pytest.mark.parametrize("seed", range(2))
def test_optimal_vertex_is_not_nearly_repeated(seed):
    mixture = LinearConstraint(np.ones(3), 1, 1)
    optimizer = SAMOEA([(0, 1)] * 3, constraints=mixture, random_state=seed)
    X = np.vstack([np.eye(3), np.random.default_rng(seed).dirichlet(np.ones(3), 8)])
    optimizer.tell(X, X @ [1, 2, 3])
    proposed = np.vstack([optimizer.ask(4), optimizer.ask(4)])
    assert cdist(proposed, X).min() >= 0.01
    assert pdist(proposed).min() >= 0.001


def test_fixed_values_do_not_alter_initial_points():
    initial_points = [{"a": 0.25, "b": "x"}, {"a": 0.75, "b": "y"}]
    optimizer = SAMOEA({"a": (0, 1), "b": ["x", "y"]}, initial_points=initial_points)
    points = [trial.point for trial in optimizer.ask_trials(3, fixed={"b": "y"})]
    assert points[0] == initial_points[1]
    assert {"a": 0.25, "b": "y"} not in points
