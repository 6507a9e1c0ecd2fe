"""Validated objective and constraint values, with every objective minimised."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import recall_score
from sklearn.utils import check_array, check_scalar

from skdominance._directions import Directions, get_direction_signs
from skdominance._tabular.frames import read_columns
from skdominance.pareto import dominance_relation, pareto_rank

Array = NDArray[np.float64]
Indices = NDArray[np.intp]

LABELS = np.array([-1, 0, 1])


@dataclass(frozen=True)
class ObjectiveValues:
    """One row per solution: minimised objectives, then constraints g <= 0."""

    values: Array
    n_constraints: int = 0
    names: Sequence[str] | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Indices | NDArray[np.bool_]) -> ObjectiveValues:
        return ObjectiveValues(self.values[rows], self.n_constraints)

    @property
    def n_objectives(self) -> int:
        """The number of leading columns that are objectives."""
        return self.values.shape[1] - self.n_constraints

    @property
    def succeeded(self) -> NDArray[np.bool_]:
        """Mask of the rows without missing values."""
        return np.asarray(~np.isnan(self.values).any(axis=1))

    @property
    def failed(self) -> NDArray[np.bool_]:
        """Mask of the rows with every objective missing. Any success dominates them."""
        return np.asarray(np.isnan(self.values[:, : self.n_objectives]).all(axis=1))

    @property
    def comparable(self) -> NDArray[np.bool_]:
        """Mask of the rows whose dominance relations are defined."""
        return self.succeeded | self.failed

    def _split_columns(self, values: Array) -> tuple[Array, Array | None]:
        G = values[..., self.n_objectives :] if self.n_constraints else None
        return values[..., : self.n_objectives], G

    def compute_relations(self, first: Indices, second: Indices) -> Indices:
        """Return the label of each pair of rows; `first` and `second` broadcast."""
        F_a, G_a = self._split_columns(self.values.take(first, axis=0))
        F_b, G_b = self._split_columns(self.values.take(second, axis=0))
        return dominance_relation(F_a, F_b, G_a, G_b)

    def rank(self) -> Indices:
        """Return each row's front index; 0 is the Pareto front."""
        return pareto_rank(*self._split_columns(self.values))


def _select_column_names(
    column_names: list[str], directions: Directions, n_constraints: int
) -> list[str]:
    """Return the objective, then the constraint names; a dict `directions` selects."""
    if not isinstance(directions, Mapping):
        return column_names
    other_names = [name for name in column_names if name not in directions]
    if n_constraints and len(other_names) != n_constraints:
        raise ValueError(
            f"n_constraints={n_constraints}, but besides the objectives there are the "
            f"columns {other_names}. Pass only the objectives and the constraints."
        )
    return [*directions, *other_names[:n_constraints]]


def read_objective_values(
    F: ArrayLike,
    n_solutions: int,
    directions: Directions,
    n_constraints: int,
    names: Sequence[str] | None = None,
) -> ObjectiveValues:
    """Validate `F`, negate maximised objectives, and replace infinities by NaN.

    If `F` has named columns, `names` selects and orders them.
    """
    if (columns := read_columns(F)) is not None:
        names = names or _select_column_names(list(columns), directions, n_constraints)
        if missing := [name for name in names if name not in columns]:
            raise ValueError(
                f"The objective values lack {missing}; their columns are "
                f"{list(columns)}. Use the names given to `directions` or to fit."
            )
        F = np.column_stack([columns[name] for name in names])
    elif isinstance(directions, Mapping) and not n_constraints:
        names = list(directions)
    values = check_array(F, ensure_2d=False, dtype=np.float64, ensure_all_finite=False)
    values = np.where(np.isfinite(values), values, np.nan).reshape(len(values), -1)
    if len(values) != n_solutions:
        raise ValueError(
            f"X has {n_solutions} rows but F has {len(values)}. Pass one row of "
            "objective values per solution."
        )
    max_constraints = values.shape[1] - 1
    check_scalar(
        n_constraints, "n_constraints", Integral, min_val=0, max_val=max_constraints
    )
    signs = get_direction_signs(directions, values.shape[1] - n_constraints)
    signs = np.append(signs, np.ones(n_constraints))
    return ObjectiveValues(values * signs, n_constraints, names)


def check_objective_values(
    F: ArrayLike, n_solutions: int, directions: Directions, n_constraints: int
) -> ObjectiveValues:
    """Like `read_objective_values`, but raise ValueError for a non-finite value."""
    objective_values = read_objective_values(F, n_solutions, directions, n_constraints)
    if len(incomplete := np.flatnonzero(~objective_values.succeeded)):
        raise ValueError(
            f"The objective values contain NaN or infinity in {len(incomplete)} of the "
            f"rows, first in row {incomplete[0]}. Drop failed evaluations, or mark "
            "them as infeasible in a constraint column (see n_constraints)."
        )
    return objective_values


def compute_balanced_accuracy(y_true: Indices, y_pred: Indices) -> float:
    """Return the mean recall of the relations that occur in `y_true`."""
    return recall_score(y_true, y_pred, labels=np.unique(y_true), average="macro")
