"""The ZDT and DTLZ test problems, vectorised, with their true fronts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Integral

import moocore
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import qmc
from sklearn.utils import check_scalar

Array = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Problem:
    """A test problem whose objectives are all minimised; see :func:`get_problem`.

    Call it on one solution of shape (n_var,), or on many of shape (n, n_var).

    Attributes
    ----------
    name : str
        The name in lower case, such as ``"zdt1"``.
    bounds : ndarray of shape (n_var, 2)
        The lowest and highest value of each variable.
    n_obj : int
        The number of objectives.

    Examples
    --------
    >>> from skdominance.datasets import get_problem
    >>> problem = get_problem("zdt1", n_var=3)
    >>> problem([0.25, 0.0, 0.0])
    array([0.25, 0.5 ])
    >>> problem.pareto_front(50).shape
    (50, 2)
    """

    name: str
    bounds: Array
    n_obj: int

    @property
    def n_var(self) -> int:
        """The number of variables."""
        return len(self.bounds)

    def __call__(self, X: ArrayLike) -> Array:
        """Return the objectives of one solution, or of each row of `X`."""
        X = np.asarray(X, dtype=np.float64)
        if X.ndim not in (1, 2) or X.shape[-1] != self.n_var:
            raise ValueError(
                f"{self.name} was made with n_var={self.n_var}, but X has shape "
                f"{X.shape}. Pass one value per variable, one solution per row."
            )
        position, distance = np.hsplit(np.atleast_2d(X), [self.n_obj - 1])
        F = _DEFINITIONS[self.name].evaluate(position, distance)
        return F if X.ndim == 2 else F[0]

    def pareto_front(self, n_points: int = 1000) -> Array:
        """Return points that cover the true Pareto front.

        Parameters
        ----------
        n_points : int, default=1000
            How many points to return.

        Returns
        -------
        ndarray of shape (n_points, n_obj)
            Objective values of Pareto-optimal solutions.
        """
        check_scalar(n_points, "n_points", Integral, min_val=1)
        if self.n_obj == 2:
            unit_points = np.linspace(0, 1, n_points)[:, None]
        else:
            unit_points = qmc.Halton(self.n_obj - 1, scramble=False).random(n_points)
        return _DEFINITIONS[self.name].front(unit_points)


# Every problem splits x into n_obj - 1 "position" variables, which move along the
# front, and the "distance" variables, which move away from it. For ZDT, g is a function
# of the distance variables, and is 1 on the front.


def _evaluate_convex(f1: Array, g: Array | float = 1.0) -> Array:
    return np.column_stack([f1, g * (1 - np.sqrt(f1 / g))])


def _evaluate_concave(f1: Array, g: Array | float = 1.0) -> Array:
    return np.column_stack([f1, g * (1 - (f1 / g) ** 2)])


def _evaluate_disconnected(f1: Array, g: Array | float = 1.0) -> Array:
    return np.column_stack(
        [f1, g * (1 - np.sqrt(f1 / g)) - f1 * np.sin(10 * np.pi * f1)]
    )


def _evaluate_zdt(
    shape: Callable[[Array, Array], Array], position: Array, distance: Array
) -> Array:
    return shape(position[:, 0], 1 + 9 * distance.mean(axis=1))


def _evaluate_zdt4(position: Array, distance: Array) -> Array:
    rastrigin_terms = distance**2 + 10 * (1 - np.cos(4 * np.pi * distance))
    return _evaluate_convex(position[:, 0], 1 + rastrigin_terms.sum(axis=1))


def _evaluate_zdt6_f1(x: Array) -> Array:
    return 1 - np.exp(-4 * x) * np.sin(6 * np.pi * x) ** 6


def _evaluate_zdt6(position: Array, distance: Array) -> Array:
    return _evaluate_concave(
        _evaluate_zdt6_f1(position[:, 0]), 1 + 9 * distance.mean(axis=1) ** 0.25
    )


def _sample_zdt6_front(unit_points: Array) -> Array:
    # The first objective's derivative vanishes where tan(6 pi x) = 9 pi.
    min_f1 = _evaluate_zdt6_f1(np.arctan(9 * np.pi) / (6 * np.pi))
    return _evaluate_concave(min_f1 + (1 - min_f1) * unit_points)


def _compute_nested_products(factors: Array, final_factors: Array) -> Array:
    """Return the p + 1 columns k1 k2 ... kp, k1 ... k(p-1) lp, ..., k1 l2, l1.

    k is `factors` and l is `final_factors`, both of shape (n, p).
    """
    ones = np.ones((len(factors), 1))
    products = np.cumprod(np.hstack([ones, factors]), axis=1) * np.hstack(
        [final_factors, ones]
    )
    return products[:, ::-1]


def _evaluate_dtlz1(position: Array, distance: Array) -> Array:
    offset = distance - 0.5
    g = 100 * (1 + offset**2 - np.cos(20 * np.pi * offset)).sum(axis=1, keepdims=True)
    return 0.5 * (1 + g) * _compute_nested_products(position, 1 - position)


def _evaluate_dtlz2(position: Array, distance: Array) -> Array:
    g = ((distance - 0.5) ** 2).sum(axis=1, keepdims=True)
    angle = position * np.pi / 2
    return (1 + g) * _compute_nested_products(np.cos(angle), np.sin(angle))


def _map_to_simplex(unit_points: Array) -> Array:
    """Map the unit cube onto the unit simplex, preserving uniformity."""
    position = unit_points ** (1 / np.arange(unit_points.shape[1], 0, -1))
    return _compute_nested_products(position, 1 - position)


def _map_to_sphere(unit_points: Array) -> Array:
    points = _map_to_simplex(unit_points)
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def _evaluate_dtlz7(position: Array, distance: Array) -> Array:
    g = 1 + 9 * distance.mean(axis=1)
    h_terms = (position * (1 + np.sin(3 * np.pi * position))).sum(axis=1)
    return np.column_stack([position, (1 + g) * (position.shape[1] + 1) - h_terms])


def _sample_optimal_positions(
    unit_points: Array, curve: Callable[[Array], Array]
) -> Array:
    """Map `unit_points` uniformly to the subset of [0, 1] where `curve` is optimal."""
    grid = np.linspace(0, 1, 200_001)
    optimal = grid[moocore.is_nondominated(curve(grid))]
    return optimal[np.rint(unit_points * (len(optimal) - 1)).astype(np.intp)]


def _sample_zdt3_front(unit_points: Array) -> Array:
    positions = _sample_optimal_positions(unit_points, _evaluate_disconnected)
    return _evaluate_disconnected(positions)


def _sample_dtlz7_front(unit_points: Array) -> Array:
    def evaluate_optimum(position: Array) -> Array:
        return _evaluate_dtlz7(position, np.zeros((len(position), 1)))

    # The last objective is a sum over positions, so each is optimised separately.
    return evaluate_optimum(
        _sample_optimal_positions(unit_points, lambda x: evaluate_optimum(x[:, None]))
    )


@dataclass(frozen=True)
class _Definition:
    evaluate: Callable[[Array, Array], Array]
    front: Callable[[Array], Array]
    n_distance: int
    distance_bounds: tuple[float, float] = (0.0, 1.0)


_DEFINITIONS = {
    "zdt1": _Definition(partial(_evaluate_zdt, _evaluate_convex), _evaluate_convex, 29),
    "zdt2": _Definition(
        partial(_evaluate_zdt, _evaluate_concave), _evaluate_concave, 29
    ),
    "zdt3": _Definition(
        partial(_evaluate_zdt, _evaluate_disconnected), _sample_zdt3_front, 29
    ),
    "zdt4": _Definition(_evaluate_zdt4, _evaluate_convex, 9, (-5.0, 5.0)),
    "zdt6": _Definition(_evaluate_zdt6, _sample_zdt6_front, 9),
    "dtlz1": _Definition(_evaluate_dtlz1, lambda u: 0.5 * _map_to_simplex(u), 5),
    "dtlz2": _Definition(_evaluate_dtlz2, _map_to_sphere, 10),
    "dtlz7": _Definition(_evaluate_dtlz7, _sample_dtlz7_front, 20),
}


def get_problem(
    name: str, n_var: int | None = None, n_obj: int | None = None
) -> Problem:
    """Return a ZDT or DTLZ test problem.

    Parameters
    ----------
    name : {"zdt1", "zdt2", "zdt3", "zdt4", "zdt6", "dtlz1", "dtlz2", "dtlz7"}
        The problem, in any letter case.
    n_var : int, default=None
        The number of variables, at least `n_obj`. None is the standard size:
        30 for ZDT1 to ZDT3, 10 for ZDT4 and ZDT6, and ``n_obj - 1`` plus 5, 10
        and 20 for DTLZ1, DTLZ2 and DTLZ7.
    n_obj : int, default=None
        The number of objectives: 2 for ZDT; for DTLZ any from 2 up, by default 3.

    Returns
    -------
    Problem
        A vectorised function with ``bounds`` and ``pareto_front``.

    Examples
    --------
    >>> from skdominance.datasets import get_problem
    >>> problem = get_problem("dtlz2", n_obj=5)
    >>> problem.n_var, problem(problem.bounds.T).shape
    (14, (2, 5))
    """
    key = str(name).lower()
    if key not in _DEFINITIONS:
        raise ValueError(f"Unknown problem {name!r}. Choose from {list(_DEFINITIONS)}.")
    definition = _DEFINITIONS[key]
    is_zdt = key.startswith("zdt")
    if n_obj is None:
        n_obj = 2 if is_zdt else 3
    check_scalar(n_obj, "n_obj", Integral, min_val=2)
    if is_zdt and n_obj != 2:
        raise ValueError(
            f"{key} has 2 objectives. For n_obj={n_obj}, use a DTLZ problem."
        )
    if n_var is None:
        n_var = n_obj - 1 + definition.n_distance
    check_scalar(n_var, "n_var", Integral, min_val=n_obj)
    bounds = np.tile(definition.distance_bounds, (n_var, 1))
    bounds[: n_obj - 1] = (0.0, 1.0)
    return Problem(key, bounds, n_obj)
