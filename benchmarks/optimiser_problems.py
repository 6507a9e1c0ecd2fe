"""The optimiser's test problems, and the score of a run on them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import moocore
import numpy as np

from benchmarks import optimiser_engineering as engineering
from skdominance.datasets import get_problem
from skdominance.optimize import Categorical, Integer, Real
from skdominance.pareto import is_nondominated


@dataclass(frozen=True)
class Case:
    """A problem: `evaluate` maps a list of values to (objectives, constraints)."""

    dimensions: list[Any]
    evaluate: Callable[[Any], tuple[Any, Any]]
    #: None where the true front is unknown.
    front: Callable[[], np.ndarray] | None
    n_obj: int
    n_constraints: int = 0


def make_classic_case(name: str, n_var: int = 10, n_obj: int | None = None) -> Case:
    problem = get_problem(name, n_var, n_obj)
    return Case(
        [Real(*bounds) for bounds in problem.bounds],
        lambda x: (problem(x), []),
        partial(problem.pareto_front, 500 * problem.n_obj),
        problem.n_obj,
    )


def make_interior_case(name: str, n_var: int = 10, seed: int = 0) -> Case:
    """Move each distance variable's optimum to a random value in [0.2, 0.8].

    ZDT gets the scaled absolute distance from there, so it is not differentiable there.
    """
    case = make_classic_case(name, n_var)
    n_position = case.n_obj - 1
    optimum = np.random.default_rng(seed).uniform(0.2, 0.8, n_var - n_position)

    def evaluate(x: Any) -> tuple[Any, Any]:
        offset = np.asarray(x[n_position:]) - optimum
        scaled = np.abs(offset) / np.maximum(optimum, 1 - optimum)
        return case.evaluate(
            [*x[:n_position], *(scaled if "zdt" in name else offset + 0.5)]
        )

    return Case(case.dimensions, evaluate, case.front, case.n_obj)


def make_pymoo_case(
    problem: Any, front: Callable[[Any], np.ndarray] | None = None
) -> Case:
    """Wrap a pymoo problem, given as an instance or by name."""
    from pymoo.problems import get_problem as get_pymoo_problem

    if isinstance(problem, str):
        problem = get_pymoo_problem(problem)
    return Case(
        [Real(*bounds) for bounds in zip(*problem.bounds(), strict=True)],
        lambda x: problem.evaluate(np.array(x, float), return_values_of=["F", "G"]),
        front and partial(front, problem),
        problem.n_obj,
        problem.n_ieq_constr,
    )


def _compute_osy_front(problem: Any) -> np.ndarray:
    """Join the five straight pieces of the Pareto set that Deb lists."""
    ends = [
        ([5, 1, 1, 0, 5, 0], [5, 1, 5, 0, 5, 0]),
        ([5, 1, 1, 0, 1, 0], [5, 1, 5, 0, 1, 0]),
        ([4.056, 2.056 / 3, 1, 0, 1, 0], [5, 1, 1, 0, 1, 0]),
        ([0, 2, 1, 0, 1, 0], [0, 2, 3.732, 0, 1, 0]),
        ([0, 2, 1, 0, 1, 0], [1, 1, 1, 0, 1, 0]),
    ]
    X = np.vstack([np.linspace(start, stop, 200) for start, stop in ends])
    return moocore.filter_dominated(problem.evaluate(X, return_values_of=["F"]))


def make_engineering_case(function: Callable[..., Any], *bounds: Any) -> Case:
    """Wrap an engineering problem; a variable is a (low, high) or a dimension."""
    dimensions = [Real(*b) if isinstance(b, tuple) else b for b in bounds]
    F, G = function(*(d.high for d in dimensions))
    return Case(dimensions, lambda x: function(*np.transpose(x)), None, len(F), len(G))


def approximate_front(case: Case, size: int = 300) -> np.ndarray:
    """Approximate an unknown front with 120,000 evaluations of NSGA-II."""
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.core.problem import Problem
    from pymoo.optimize import minimize

    low, high = np.transpose([(d.low, d.high) for d in case.dimensions])
    is_integer = [isinstance(d, Integer) for d in case.dimensions]
    feasible = []

    class VectorizedProblem(Problem):
        def _evaluate(self, X: Any, out: Any, *args: Any, **kwargs: Any) -> None:
            F, G = (
                np.transpose(values) if isinstance(values, list) else values
                for values in case.evaluate(np.where(is_integer, X.round(), X))
            )
            out["F"] = F
            out["G"] = G.reshape(len(F), case.n_constraints)
            feasible.append(F[(out["G"] <= 0).all(axis=1)])

    problem = VectorizedProblem(
        len(low), case.n_obj, case.n_constraints, xl=low, xu=high
    )
    minimize(problem, NSGA2(400, eliminate_duplicates=False), ("n_gen", 300), seed=0)
    front = moocore.filter_dominated(np.concatenate(feasible))
    # Subsample to `size` points by farthest-point traversal.
    scaled = front / np.ptp(front, axis=0)
    distances = np.inf
    selected = [front[:, 0].argmin()]
    while len(selected) < size:
        distances = np.minimum(
            distances, ((scaled - scaled[selected[-1]]) ** 2).sum(axis=1)
        )
        selected.append(distances.argmax())
    return front[selected]


def make_mixed_case() -> Case:
    """ZDT1's front over four reals, one on a log scale, three integers, two choices.

    The best setting of one real depends on a choice.
    """
    penalty = {"a": 0.3, "b": 0.0, "c": 0.6, "d": 0.15}
    centre = {"p": 0.25, "q": 0.5, "r": 0.7}

    def evaluate(x: Any) -> tuple[Any, Any]:
        position, u, v, rate, i, j, k, material, mode = x
        reals = (
            (u - 0.35) ** 2 + (v - centre[mode]) ** 2 + (np.log10(rate) / 4 + 0.6) ** 2
        )
        integers = ((i - 7) / 10) ** 2 + ((j - 4) / 20) ** 2 + (k - 2) ** 2 / 25
        g = 1 + 3 * (reals + integers) + penalty[material] + 0.2 * (mode != "r")
        return [position, g * (1 - np.sqrt(position / g))], []

    dimensions = [Real(0, 1), Real(0, 1), Real(0, 1), Real(1e-4, 1, log=True)]
    dimensions += [Integer(0, 10), Integer(0, 20), Integer(0, 5)]
    dimensions += [Categorical(list(penalty)), Categorical(list(centre))]
    return Case(dimensions, evaluate, get_problem("zdt1").pareto_front, 2)


def make_rotated_case(n_var: int = 8, seed: int = 0) -> Case:
    """Two ellipsoids with their own rotations, so that all variables interact."""
    rng = np.random.default_rng(seed)
    centres = rng.uniform(0.2, 0.8, (2, n_var))
    axes = np.linalg.qr(rng.normal(size=(2, n_var, n_var)))[0]
    forms = axes * np.geomspace(1, 30, n_var) @ axes.transpose(0, 2, 1)

    def evaluate(x: Any) -> tuple[Any, Any]:
        offset = np.asarray(x) - centres
        return np.einsum("mi,mij,mj->m", offset, forms, offset), []

    def compute_front() -> np.ndarray:
        linear_terms = np.einsum("mij,mj->mi", forms, centres)
        weights = np.linspace([0, 1], [1, 0], 1000)
        best = [
            np.linalg.solve(np.tensordot(w, forms, 1), w @ linear_terms)
            for w in weights
        ]
        return np.array([evaluate(x)[0] for x in best])

    return Case([Real(0, 1)] * n_var, evaluate, compute_front, 2)


_CLASSIC = ("zdt1", "zdt2", "zdt3", "zdt6", "dtlz2")
SYNTHETIC: dict[str, Callable[[], Case]] = {
    **{name: partial(make_classic_case, name) for name in _CLASSIC},
    **{f"{name}-interior": partial(make_interior_case, name) for name in _CLASSIC},
    "zdt1-30-variables": partial(make_classic_case, "zdt1", 30),
    "osy-constrained": partial(make_pymoo_case, "osy", _compute_osy_front),
    "mixed": make_mixed_case,
    "dtlz2-5-objectives": partial(make_classic_case, "dtlz2", 10, 5),
    "rotated-ellipsoids": make_rotated_case,
    "dtlz7": partial(make_classic_case, "dtlz7"),
    "kursawe": partial(make_pymoo_case, "kursawe"),
    "welded-beam": partial(make_pymoo_case, "welded_beam"),
}
#: The defaults were tuned on these problems.
DEVELOPMENT: dict[str, Callable[[], Case]] = {
    "four-bar-truss": lambda: make_engineering_case(
        engineering.evaluate_four_bar_truss, (1, 3), (2**0.5, 3), (2**0.5, 3), (1, 3)
    ),
    "two-bar-truss": partial(make_pymoo_case, "truss2d"),
    "disc-brake": lambda: make_engineering_case(
        engineering.evaluate_disc_brake, (55, 80), (75, 110), (1000, 3000), (11, 20)
    ),
    "crashworthiness": lambda: make_engineering_case(
        engineering.evaluate_crashworthiness, *[(1, 3)] * 5
    ),
    "hatch-cover": lambda: make_engineering_case(
        engineering.evaluate_hatch_cover, (0.5, 4), (0.5, 50)
    ),
    "speed-reducer": lambda: make_engineering_case(
        engineering.evaluate_speed_reducer,
        *[(2.6, 3.6), (0.7, 0.8), Integer(17, 28), (7.3, 8.3), (7.3, 8.3)],
        *[(2.9, 3.9), (5.0, 5.5)],
    ),
    "rocket-injector": lambda: make_engineering_case(
        engineering.evaluate_rocket_injector, *[(0, 1)] * 4
    ),
    "car-side-impact": partial(make_pymoo_case, "carside"),
}


def compute_igd_plus(front: np.ndarray, F: Any, G: Any) -> float:
    """Return IGD+ of the feasible rows, with the true front scaled to [0, 1]."""
    F = np.asarray(F)
    run_front = F[is_nondominated(F, np.reshape(G, (len(F), -1)))]
    low = front.min(axis=0)
    span = np.ptp(front, axis=0)
    if not len(run_front):
        return np.inf
    return moocore.igd_plus((run_front - low) / span, (front - low) / span)
