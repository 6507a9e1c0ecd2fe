"""Single-objective test functions with several local minima."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.optimiser_problems import Case
from skdominance.optimize import Real

_HARTMANN_RATES = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
_HARTMANN_CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)
_SHEKEL_CENTRES = np.array([[4] * 4, [1] * 4, [8] * 4, [6] * 4, [3, 7, 3, 7]])


def evaluate_hartmann6(x: np.ndarray) -> float:
    distances = (_HARTMANN_RATES * (x - _HARTMANN_CENTRES) ** 2).sum(axis=1)
    return -np.exp(-distances) @ [1.0, 1.2, 3.0, 3.2]


def evaluate_shekel5(x: np.ndarray) -> float:
    distances = ((x - _SHEKEL_CENTRES) ** 2).sum(axis=1)
    return -(1 / (distances + np.array([0.1, 0.2, 0.2, 0.4, 0.4]))).sum()


def evaluate_styblinski_tang(x: np.ndarray) -> float:
    return (x**4 - 16 * x**2 + 5 * x).sum() / 2


def evaluate_schwefel(x: np.ndarray) -> float:
    return -(x * np.sin(np.sqrt(np.abs(x)))).sum()


def evaluate_decoy(x: np.ndarray) -> float:
    """Two wide basins, and a global minimum in one of less than half their width."""
    centres = np.array([[0.25, 0.3, 0.7], [0.7, 0.75, 0.6], [0.8, 0.2, 0.2]])
    distances = ((x - centres) ** 2).sum(axis=1) / np.array([0.25, 0.2, 0.09]) ** 2
    return -(np.exp(-distances / 2) * [1.0, 0.9, 1.3]).max()


@dataclass(frozen=True)
class MultimodalProblem:
    """A value below `second_minimum` lies in the basin of the global minimum."""

    function: Callable[[np.ndarray], float]
    n_var: int
    bounds: tuple[float, float]
    second_minimum: float
    #: A seed trims up to this fraction off each bound, because DIRECT is deterministic.
    max_trim: float = 0.07

    def make_case(self, seed: int) -> Case:
        low, high = self.bounds
        trims = np.random.default_rng(seed).uniform(0, self.max_trim, (self.n_var, 2))
        dimensions = [Real(low + a, high - b) for a, b in trims * (high - low)]
        return Case(dimensions, lambda x: ([self.function(np.array(x))], []), None, 1)


MULTIMODAL_PROBLEMS = {
    "Hartmann-6": MultimodalProblem(
        evaluate_hartmann6, 6, (0, 1), -3.2032, max_trim=0.0
    ),
    "Shekel-5": MultimodalProblem(evaluate_shekel5, 4, (0, 10), -5.1008),
    "Styblinski-Tang": MultimodalProblem(
        evaluate_styblinski_tang, 4, (-5, 5), -142.528
    ),
    "Schwefel": MultimodalProblem(evaluate_schwefel, 2, (-500, 500), -719.528),
    "Decoy": MultimodalProblem(evaluate_decoy, 3, (0, 1), -1.0),
}
