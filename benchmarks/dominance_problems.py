"""Problems outside ZDT for the dominance study, and the populations of all."""

from __future__ import annotations

import numpy as np

from skdominance.datasets import get_problem, make_zdt_population

_ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0]


def _evaluate_rotated(X: np.ndarray) -> np.ndarray:
    """Return the Rosenbrock function and an L1 distance, both of rotated `X`."""
    Z = X @ _ROTATION
    rosenbrock_terms = 10 * (Z[:, 1:] - Z[:, :-1] ** 2) ** 2 + (1 - Z[:, :-1]) ** 2
    return np.column_stack([rosenbrock_terms.sum(axis=1), np.abs(Z + 0.5).sum(axis=1)])


def _evaluate_viennet(X: np.ndarray) -> np.ndarray:
    x, y = X.T
    r = x**2 + y**2
    second = (3 * x - 2 * y + 4) ** 2 / 8 + (x - y + 1) ** 2 / 27 + 15
    return np.column_stack([r / 2 + np.sin(r), second, 1 / (r + 1) - 1.1 * np.exp(-r)])


def _evaluate_truss(X: np.ndarray) -> np.ndarray:
    """Volume and largest stress of a two-bar truss, in SI-like units."""
    first, second, height = X.T
    long = np.hypot(4, height)
    short = np.hypot(1, height)
    stress = np.maximum(20 * long / first, 80 * short / second) / height
    return np.column_stack([first * long + second * short, stress])


_DTLZ1 = get_problem("dtlz1")
_DTLZ2 = get_problem("dtlz2", n_var=8, n_obj=2)
# Function, bounds, and noise as a fraction of each objective's standard deviation.
PROBLEMS = {
    "Rotated Rosenbrock": (_evaluate_rotated, [(-2, 2)] * 8, 0.0),
    "Viennet": (_evaluate_viennet, [(-3, 3)] * 2, 0.0),
    "Two-bar truss": (_evaluate_truss, [(1e-5, 1e-2), (1e-5, 1e-2), (1, 3)], 0.0),
    "DTLZ1": (_DTLZ1, _DTLZ1.bounds, 0.0),
    "Noisy DTLZ2": (_DTLZ2, _DTLZ2.bounds, 0.05),
}


def make_population(
    problem: str, n_var: int, n_obj: int, generation: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the parents and offspring of one setting, from the run with seed 0."""
    options = {"generation": generation, "random_state": 0}
    if problem not in PROBLEMS:
        return make_zdt_population(problem, n_var=n_var, n_obj=n_obj, **options)
    func, bounds, noise = PROBLEMS[problem]
    X, F = make_zdt_population(func, bounds=bounds, vectorized=True, **options)
    return X, F + noise * F.std(axis=0) * np.random.default_rng(0).normal(size=F.shape)


def get_problem_shape(problem: str) -> tuple[int, int]:
    """Return the numbers of variables and of objectives."""
    func, bounds, _ = PROBLEMS[problem]
    return len(bounds), func(np.transpose(bounds)).shape[1]
