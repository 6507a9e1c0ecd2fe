"""Problems of two variables that are multimodal or not separable, with two objectives.

The functions have the form of those in `optimiser_engineering`.
"""

import numpy as np

from benchmarks.optimiser_problems import make_engineering_case


def evaluate_branin_currin(u, v):
    """Branin's function, with three minima, against Currin's exponential."""
    x = 15 * u - 5
    valley = 15 * v - 5.1 * (x / (2 * np.pi)) ** 2 + 5 * x / np.pi - 6
    branin = valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10
    ratio = np.polyval([2300, 1900, 2092, 60], u) / np.polyval([100, 500, 4, 20], u)
    return [branin, -np.expm1(-0.5 / np.maximum(v, 1e-12)) * ratio], []


def evaluate_poloni(x, y):
    """Poloni's problem, whose front has two disconnected parts."""

    def compute_waves(x, y):
        return (
            0.5 * np.sin(x) - 2 * np.cos(x) + np.sin(y) - 1.5 * np.cos(y),
            1.5 * np.sin(x) - np.cos(x) + 2 * np.sin(y) - 0.5 * np.cos(y),
        )

    pairs = zip(compute_waves(1, 2), compute_waves(x, y), strict=True)
    return [1 + sum((a - b) ** 2 for a, b in pairs), (x + 3) ** 2 + (y + 1) ** 2], []


def evaluate_fonseca_fleming(x, y):
    """Two Gaussian wells in a plateau."""
    centres = 0.5**0.5, -(0.5**0.5)
    return [-np.expm1(-((x - c) ** 2) - (y - c) ** 2) for c in centres], []


def evaluate_himmelblau_camel(x, y):
    """Himmelblau's four minima against the six-hump camel's, on a common square."""
    himmelblau = (25 * x**2 + 5 * y - 11) ** 2 + (5 * x + 25 * y**2 - 7) ** 2
    u = 2 * x
    camel = (4 - 2.1 * u**2 + u**4 / 3) * u**2 + u * y + 4 * (y**2 - 1) * y**2
    return [himmelblau, camel], []


SMALL = {
    "branin-currin": lambda: make_engineering_case(
        evaluate_branin_currin, *[(0, 1)] * 2
    ),
    "poloni": lambda: make_engineering_case(evaluate_poloni, *[(-np.pi, np.pi)] * 2),
    "fonseca-fleming": lambda: make_engineering_case(
        evaluate_fonseca_fleming, *[(-4, 4)] * 2
    ),
    "himmelblau-camel": lambda: make_engineering_case(
        evaluate_himmelblau_camel, *[(-1, 1)] * 2
    ),
}
