"""The subset of a space that satisfies the constraints known before evaluation."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import LinearConstraint, NonlinearConstraint
from scipy.spatial.distance import cdist

from skdominance._search_space.dimensions import Array
from skdominance._search_space.linear import Polytope
from skdominance._search_space.space import Point, Space
from skdominance._search_space.values import MAX_DECIMALS, estimate_rounding_errors

# Differential evolution searches for feasible points, in about 20,000 constraint calls.
_POPULATION_SIZE = 100
_MAX_GENERATIONS = 200
# Generations that diversify the population after 90 % of it is feasible.
_N_MIXING_GENERATIONS = 10
# Number of polytope vertices, and of known feasible points, that seed the population.
_N_VERTICES = 5
# A callable's violation that counts as floating-point error, as 0.1 + 0.2 - 0.3 does:
_RELATIVE_TOLERANCE = 1e-12  # a fraction of its median absolute value in the space,
_MAX_TOLERANCE = 1e-9  # capped in its own units, as that median may be a penalty value


def _evaluate_callable(constraint: Any, point: Any) -> list[float]:
    """Return the values of `constraint` at an exported point; satisfied where <= 0."""
    values = np.asarray(getattr(constraint, "fun", constraint)(point.copy()))
    if values.dtype.kind not in "fiu":
        raise ValueError(
            "A callable in `constraints` must return numbers that are <= 0 where it is "
            f"satisfied, got {values.tolist()!r}. For a <= b, return a - b."
        )
    if isinstance(constraint, NonlinearConstraint):
        values = np.maximum(constraint.lb - values, values - constraint.ub)
    return values.ravel().tolist()


class FeasibleRegion:
    """Enforces linear constraints by projection, and callables by rejection.

    `export` converts decoded points to the format that the callables take.
    """

    def __init__(
        self, space: Space, constraints: Any, export: Callable[[list[Point]], Any]
    ) -> None:
        if not isinstance(constraints, list | tuple):
            constraints = [] if constraints is None else [constraints]
        linear = [c for c in constraints if isinstance(c, LinearConstraint)]
        self._callables = [
            c for c in constraints if not isinstance(c, LinearConstraint)
        ]
        for constraint in self._callables:
            if not (
                callable(constraint) or isinstance(constraint, NonlinearConstraint)
            ):
                raise ValueError(
                    "constraints must list scipy's LinearConstraint or "
                    "NonlinearConstraint, or callables g that are satisfied where "
                    f"g(x) <= 0, got {constraint!r}."
                )
        self._space = space
        self._export = export
        self._polytope = Polytope(space, linear) if linear else None
        self.is_constrained = bool(constraints)
        #: Gene values that every proposal must have, by column index.
        self.fixed: dict[int, float] = {}
        self._feasible_genes = np.empty((0, space.n_genes))
        self._tolerances = self._estimate_tolerances() if self._callables else []
        if constraints:
            self._feasible_genes = self.sample_points(1, np.random.default_rng(0))
            if not len(self._feasible_genes):
                raise ValueError(
                    "No point within the bounds of `space` was found that satisfies "
                    f"`constraints` ({len(linear)} linear, {len(self._callables)} "
                    "callable). Relax them or widen the bounds. A callable g is "
                    "satisfied where g(x) <= 0. Pass equality constraints as "
                    "scipy.optimize.LinearConstraint."
                )

    def filter_feasible(self, genes: Array) -> Array:
        """Snap and repair points, and return those that are then feasible."""
        genes = self._repair_genes(genes)
        if not self.is_constrained:
            return genes
        return genes[self._compute_violation(genes) == 0]

    def contains_point(self, point: Point, genes: Array) -> bool:
        """Return whether a reported point, which may be rounded, is feasible."""
        if self._polytope and not self._polytope.is_feasible_within_rounding(genes):
            return False
        return not self._callables or self._satisfies_callables(point)

    def _satisfies_callables(self, point: Point) -> bool:
        """Return whether a reported point satisfies the callables, up to rounding."""
        if not (violation := self._compute_callable_violation(*self._export([point]))):
            return True
        # As for a linear constraint, allow the sum of the changes that the rounding
        # error of each continuous variable can cause.
        dimensions = {
            name: dimension
            for name, dimension in self._space.dimensions.items()
            if not dimension.n_values
            and name in point
            and round(point[name], MAX_DECIMALS) == point[name]
        }
        x = np.array([point[name] for name in dimensions], dtype=float)
        bounds = [(d.decode(0.0), d.decode(1.0)) for d in dimensions.values()]
        low, high = np.reshape(bounds, (-1, 2)).T
        errors = estimate_rounding_errors(x, high - low)
        shifted = np.where(x - errors < low, x + errors, x - errors).tolist()
        neighbors = [point | {k: v} for k, v in zip(dimensions, shifted, strict=True)]
        allowance = sum(
            abs(self._compute_callable_violation(neighbor) - violation)
            for neighbor in self._export(neighbors)
        )
        return bool(violation <= allowance < np.inf)

    def sample_points(self, n: int, rng: np.random.Generator) -> Array:
        """Return random feasible points: about `n`, or none if none can be found."""
        genes = rng.random((max(n, _POPULATION_SIZE), self._space.n_genes))
        if self._polytope:
            genes = self._polytope.move_to_interior(self._space.snap(genes), rng)
        genes = self._repair_genes(genes)
        violation = self._compute_violation(genes)
        if (violation == 0).mean() > 0.5:
            return genes[violation == 0]
        seeds = list(self._feasible_genes[:_N_VERTICES])
        if self._polytope:
            for row in genes[:_N_VERTICES]:
                if (vertex := self._polytope.sample_vertex(row, rng)) is None:
                    return genes[:0]
                seeds.append(vertex)
        genes = self._repair_genes(np.vstack([genes, *seeds]))
        violation = np.append(
            violation, self._compute_violation(genes[len(violation) :])
        )
        return self._minimize_violation(genes, violation, rng)

    def sample_maximin(self, n: int, rng: np.random.Generator) -> Array:
        """Return up to `n` feasible points by maximin sampling, from the centroid."""
        # Use 5 candidates per point. With many more, all selected points are corners.
        genes = np.unique(
            np.vstack([self.sample_points(5 * n, rng), self._feasible_genes[:1]]),
            axis=0,
        )
        centre = self.filter_feasible(genes.mean(axis=0, keepdims=True))
        genes = np.vstack([centre, rng.permutation(genes)[: 5 * n]])
        features = self._space.features(genes)
        rows = []
        distance = np.full(len(genes), np.inf)
        for _ in range(min(n, len(genes))):
            rows.append(row := int(distance.argmax()))
            distance = np.minimum(distance, cdist(features, features[[row]])[:, 0])
        return genes[rows]

    def _minimize_violation(
        self, genes: Array, violation: Array, rng: np.random.Generator
    ) -> Array:
        """Lower the violation by differential evolution; return the feasible rows."""
        n_mixed = 0
        for _ in range(_MAX_GENERATIONS):
            n_mixed += bool((violation == 0).mean() > 0.9)
            if n_mixed > _N_MIXING_GENERATIONS:
                break
            a, b, c = rng.integers(len(genes), size=(3, len(genes)))
            # The base vector is row a if its violation is lower, else the row itself.
            base = np.where(violation[a] < violation, a, np.arange(len(genes)))
            step_size = rng.random((len(genes), 1)) ** 2
            trials = self._repair_genes(genes[base] + step_size * (genes[b] - genes[c]))
            trial_violation = self._compute_violation(trials)
            is_accepted = trial_violation <= violation
            genes[is_accepted] = trials[is_accepted]
            violation[is_accepted] = trial_violation[is_accepted]
        return genes[violation == 0]

    def _repair_genes(self, genes: Array) -> Array:
        if self.fixed:
            genes = genes.copy()
            genes[:, list(self.fixed)] = list(self.fixed.values())
        genes = self._space.snap(genes)
        if self._polytope:
            genes = self._polytope.repair_genes(genes, self.fixed)
        return genes

    def _compute_violation(self, genes: Array) -> Array:
        total = np.zeros(len(genes))
        if self._polytope:
            total += self._polytope.compute_violation(genes)
        if self._callables:
            points = self._export(self._space.decode_rows(genes))
            total += [self._compute_callable_violation(point) for point in points]
        return total

    def _compute_callable_violation(self, point: Any) -> float:
        """Sum the callables' values above their tolerances. NaN counts as inf."""
        total = sum(
            value
            for constraint, tolerance in zip(
                self._callables, self._tolerances, strict=True
            )
            for value in _evaluate_callable(constraint, point)
            if not value <= tolerance
        )
        return np.inf if np.isnan(total) else total

    def _estimate_tolerances(self) -> list[float]:
        """Return the floating-point tolerance of each callable, from random points."""
        genes = np.random.default_rng(0).random((_POPULATION_SIZE, self._space.n_genes))
        points = self._export(self._space.decode_rows(self._repair_genes(genes)))
        scales = [
            np.median([abs(v) for p in points for v in _evaluate_callable(c, p)] or 0)
            for c in self._callables
        ]
        return np.fmin(_RELATIVE_TOLERANCE * np.array(scales), _MAX_TOLERANCE).tolist()
