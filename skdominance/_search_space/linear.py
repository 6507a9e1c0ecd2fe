"""Linear constraints on a space's numeric variables, and projection onto them.

x holds the numeric values of n points, shape (n, n_numeric); an inactive variable is 0.
A point is feasible where lb <= A x <= ub.
"""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from skdominance._search_space.dimensions import Array, Indices
from skdominance._search_space.space import Space
from skdominance._search_space.values import estimate_rounding_errors

# Violation accepted as floating-point error, as a fraction of the largest abs(A x).
_TOLERANCE = 1e-14
# Distance inside a constraint to which points are projected, in the same unit. It
# exceeds _TOLERANCE so that projected points are strictly feasible.
_MARGIN = 1e-12


class Polytope:
    """The points of a space that satisfy linear constraints."""

    def __init__(self, space: Space, constraints: Sequence[LinearConstraint]) -> None:
        numeric = {name: d for name, d in space.dimensions.items() if d.numeric}
        matrices = [c.A.toarray() if sparse.issparse(c.A) else c.A for c in constraints]
        for A in matrices:
            if A.shape[1] != len(numeric) or not np.isfinite(A).all():
                raise ValueError(
                    "A LinearConstraint needs one finite coefficient for each numeric "
                    f"variable, in the order {list(numeric)}, got shape {A.shape}."
                )
        A = np.vstack(matrices).astype(float)
        used_columns = np.flatnonzero(A.any(axis=0))
        self._space = space
        self._A = A[:, used_columns]
        self._lb = np.concatenate([c.lb for c in constraints]).astype(float)
        self._ub = np.concatenate([c.ub for c in constraints]).astype(float)
        is_numeric = [d.numeric for d in space.dimensions.values()]
        self._gene_indices = np.flatnonzero(is_numeric)[used_columns]
        self._dimensions = [[*numeric.values()][i] for i in used_columns]
        extreme_values = [
            getattr(d, "values", None) or [d.decode(0.0), d.decode(1.0)]
            for d in self._dimensions
        ]
        self._low = np.array([min(values) for values in extreme_values], dtype=float)
        self._high = np.array([max(values) for values in extreme_values], dtype=float)
        self._scale = np.abs(self._A) @ np.maximum(-self._low, self._high) + 1e-300

    def _decode_values(self, genes: Array) -> Array:
        x = genes[:, self._gene_indices]
        for j, dimension in enumerate(self._dimensions):
            x[:, j] = dimension.numbers(x[:, j])
        return x * self._space.active(genes)[:, self._gene_indices]

    def _compute_residuals(self, x: Array) -> Array:
        """Return max(lb - A x, A x - ub), shape (n, n_constraints); > 0 if violated."""
        values = x @ self._A.T
        return np.maximum(self._lb - values, values - self._ub)

    def compute_violation(self, genes: Array) -> Array:
        """Return each point's sum of scaled violations; 0 if it is feasible."""
        excess = self._compute_residuals(self._decode_values(genes)) / self._scale
        return np.where(excess > _TOLERANCE, excess, 0.0).sum(axis=1)

    def is_feasible_within_rounding(self, genes: Array) -> bool:
        """Return whether one reported point is feasible up to decimal rounding.

        For example, (0.33, 0.33, 0.33) satisfies sum(x) == 1.
        """
        x = self._decode_values(genes[None])
        error = estimate_rounding_errors(x, self._high - self._low)
        error *= ~self._space.discrete[self._gene_indices]
        return bool(
            (
                self._compute_residuals(x)
                <= np.abs(self._A) @ error + 1e-7 * self._scale
            ).all()
        )

    def repair_genes(self, genes: Array, fixed: Collection[int] = ()) -> Array:
        """Project infeasible points onto the polytope. Some may remain infeasible.

        The values of the genes at the indices `fixed` do not change.
        """
        rows = np.flatnonzero(self.compute_violation(genes))
        if not len(rows):
            return genes
        x = self._decode_values(genes[rows])
        is_free = self._space.active(genes[rows])[:, self._gene_indices]
        is_free &= ~np.isin(self._gene_indices, list(fixed))
        x = self._project_values(x, is_free)
        # Round one discrete variable at a time, and project the remaining variables.
        for j in np.flatnonzero(self._space.discrete[self._gene_indices]):
            dimension = self._dimensions[j]
            snapped = dimension.gene(dimension.index(dimension.positions(x[:, j])))
            x[:, j] = np.where(is_free[:, j], dimension.numbers(snapped), x[:, j])
            is_free[:, j] = False
            x = self._project_values(x, is_free)
        return self._encode_values(genes, rows, x)

    def move_to_interior(self, genes: Array, rng: np.random.Generator) -> Array:
        """Repair infeasible points, then move them randomly towards the centroid."""
        moved = self.compute_violation(genes) > 0
        genes = self.repair_genes(genes)
        x = self._decode_values(genes)
        fraction = 1.0 - rng.random((moved.sum(), 1)) ** 0.5
        x = x[moved] + fraction * (x.mean(axis=0) - x[moved])
        return self.repair_genes(self._encode_values(genes, np.flatnonzero(moved), x))

    def _encode_values(self, genes: Array, rows: Indices, x: Array) -> Array:
        """Return a snapped copy of `genes` in which `rows` encode the values `x`."""
        genes = genes.copy()
        for j, dimension in enumerate(self._dimensions):
            genes[rows, self._gene_indices[j]] = dimension.positions(x[:, j])
        return self._space.snap(genes)

    def _project_values(self, x: Array, is_free: NDArray[np.bool_]) -> Array:
        """Project `x` onto its violated constraints by an active-set method.

        Each step is a least-squares solution that changes only entries in `is_free`.
        """
        ranges = self._high - self._low
        is_free = is_free.copy()
        margin = np.minimum(_MARGIN * self._scale, (self._ub - self._lb) / 2)
        active = np.tile(self._lb == self._ub, (len(x), 1))
        # Each step but the last adds a constraint or fixes a variable at its bound.
        for _ in range(sum(self._A.shape) + 1):
            is_violated = self._compute_residuals(x) > _TOLERANCE * self._scale
            rows = np.flatnonzero(is_violated.any(axis=1) & is_free.any(axis=1))
            if not len(rows):
                break
            active |= is_violated
            values = x[rows] @ self._A.T
            correction = values.clip(self._lb + margin, self._ub - margin) - values
            jacobian = self._A * ranges / self._scale[:, None]
            jacobian = jacobian * active[rows, :, None] * is_free[rows, None, :]
            step = np.linalg.pinv(jacobian) @ (correction / self._scale)[:, :, None]
            moved = x[rows] + step[:, :, 0] * ranges
            x[rows] = np.where(
                is_free[rows], moved.clip(self._low, self._high), x[rows]
            )
            is_free[rows] &= x[rows] == moved
        return x

    def sample_vertex(self, genes: Array, rng: np.random.Generator) -> Array | None:
        """Move one point to a random vertex. Return None if the polytope is empty.

        Lists of values are relaxed to intervals, so the result may still be infeasible.
        """
        if not len(self._gene_indices):
            return None if self.compute_violation(genes[None]) else genes
        names = np.array(list(self._space.dimensions), dtype=object)[self._gene_indices]
        is_conditional = [name in self._space.active_at for name in names]
        steps = np.array([getattr(d, "step", None) or 0.0 for d in self._dimensions])
        steps[is_conditional] = 0.0
        low = np.where(is_conditional, np.minimum(self._low, 0.0), self._low)
        high = np.where(is_conditional, np.maximum(self._high, 0.0), self._high)
        # x = low + unit * z, where z is a number of steps or a fraction of the range.
        unit = np.where(steps > 0, steps, np.where(high > low, high - low, 1.0))
        A = self._A * unit
        offset = self._A @ low
        norm = np.abs(A).max(axis=1) + (~A.any(axis=1))
        constraints = (
            A / norm[:, None],
            (self._lb - offset) / norm,
            (self._ub - offset) / norm,
        )
        solution = milp(
            rng.normal(size=len(unit)),
            constraints=constraints,
            integrality=steps > 0,
            bounds=Bounds(0.0, ((high - low) / unit).round()),
            options={"mip_rel_gap": 1e9},  # stop at the first feasible point
        )
        if solution.x is None:
            return None
        x = low + unit * solution.x
        return self._encode_values(genes[None], np.array([0]), x[None])[0]
