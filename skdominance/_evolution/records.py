"""The immutable records that the components of SAMOEA exchange."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skdominance._search_space.dimensions import Array
from skdominance._search_space.space import Point
from skdominance.pareto import crowding_distance, pareto_rank

#: A value of the ``trial_id`` column; None in a row that has none.
Label = str | int | None


@dataclass(frozen=True, eq=False)
class Trial:
    """One point and, once it is finished, its values in the user's signs.

    Ids increase in the order of the history; -1 marks a trial that is not stored. A
    failed trial has an `error` and empty `F` and `G`. A pending trial has none of them.
    """

    id: int
    point: Point
    genes: Array
    #: Whether it satisfies the current bounds, choices and known constraints.
    inside: bool = True
    F: tuple[float, ...] = ()
    G: tuple[float, ...] = ()
    error: str | None = None
    #: Whether `error` is an exception or a crash, which need not depend on the point.
    raised: bool = False
    #: Whether it came from ``minimize(evaluated=)``, and so is outside `n_evals`.
    is_prior: bool = False
    #: Its ``trial_id`` in tables: generated, or chosen by the user.
    label: Label = None
    #: Set only in format 2, which stored the blank rows of a table as failures.
    table_id: int | None = None
    #: The `values` that ``tell(replace=True)`` first overwrote.
    replaced_values: tuple[float, ...] = ()

    @property
    def values(self) -> tuple[float, ...]:
        """The objectives followed by the constraints."""
        return self.F + self.G

    @property
    def is_pending(self) -> bool:
        """Whether it has neither values nor an error."""
        return not (self.F or self.error)


@dataclass(frozen=True)
class History:
    """Every evaluation so far, oldest first.

    `F` is minimised and `G` satisfied where at most 0; both are NaN where unknown.
    `pending` holds the features of points that are asked but not yet told. The first
    `n_design` rows are the initial design. `inside` is False for rows that violate the
    current bounds, choices or known constraints; their genes may lie outside the unit
    cube. `thresholds` holds the worst acceptable value of each objective, or inf.
    `labels` holds the `Trial.label` of each row.
    """

    genes: Array
    features: Array
    F: Array
    G: Array
    pending: Array
    n_design: int
    inside: NDArray[np.bool_] | bool = True
    thresholds: Array | None = None
    labels: Sequence[Label] = ()

    @cached_property
    def succeeded(self) -> NDArray[np.bool_]:
        """The mask of rows without NaN in `F` or `G`."""
        return np.asarray(~np.isnan(np.hstack([self.F, self.G])).any(axis=1))

    @cached_property
    def failed(self) -> NDArray[np.bool_]:
        """The mask of rows whose objectives are all NaN."""
        return np.asarray(np.isnan(self.F).all(axis=1))

    @cached_property
    def feasible(self) -> NDArray[np.bool_]:
        """The mask of complete rows that are `inside` and have G <= 0."""
        return self.succeeded & (self.G <= 0).all(axis=1) & self.inside

    @cached_property
    def rank(self) -> NDArray[np.intp]:
        """The Pareto rank of each row; rows that are `inside` rank first."""
        rank = pareto_rank(self.F, self.G)
        if np.all(self.inside):
            return rank
        tier = np.where(self.succeeded, np.logical_not(self.inside), 2)
        for rows in (tier == 0, tier == 1):
            rank[rows] = pareto_rank(self.F[rows], self.G[rows])
        return np.unique(tier * (rank.max() + 1) + rank, return_inverse=True)[1]

    @cached_property
    def sorted_indices(self) -> NDArray[np.intp]:
        """The row indices by ascending rank, then descending crowding distance."""
        # Halved, so that the range of any finite values is finite.
        return np.lexsort((-crowding_distance(self.F / 2, self.rank), self.rank))


@dataclass(frozen=True)
class Offspring:
    """Unevaluated points with a surrogate's predictions, one row each.

    `mean` and `std` have a column per target and are on the scale of
    `SurrogateModel.targets`. `feasibility` is the probability that the evaluation
    succeeds and satisfies the constraints.
    """

    genes: Array
    features: Array
    mean: Array
    std: Array
    feasibility: Array

    def __len__(self) -> int:
        return len(self.genes)

    def __getitem__(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def __add__(self, other: Self) -> Self:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*map(np.concatenate, pairs))
