"""A search space: named dimensions, some of them active only under a condition."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skdominance._checkpoint import JSON, OptunaParams
from skdominance._checkpoint.fingerprint import compute_fingerprint
from skdominance._search_space.dimensions import (
    UNKNOWN_GENE,
    Array,
    Categorical,
    Dimension,
    DiscreteDimension,
    EncodedValue,
)
from skdominance._search_space.distributions import to_dimension, to_optuna
from skdominance._tabular.missing import is_missing

#: The gene of a variable that is not active.
INACTIVE_GENE = 0.5
_BRANCH = "branch"

Conditions = Mapping[str, tuple[str, Sequence[object]]]
#: The values of the active variables, by name.
Point = dict[str, Any]


def _is_choice_fingerprint(value: object) -> bool:
    """Return whether `value` is a choice in the form that `Space.dump` writes."""
    return isinstance(value, dict) and list(value) == ["choice"]


def _join_branches(
    branches: Sequence[Mapping[str, object]],
) -> tuple[dict[str, object], Conditions, dict[str, str]]:
    """Convert a list of dicts to one dict, conditional on a categorical branch gene.

    Return the dimensions, their conditions, and the parameter name of each dimension.
    """
    dimensions: dict[str, object] = {_BRANCH: Categorical(range(len(branches)))}
    conditions = {}
    parameters = {}
    for index, branch in enumerate(branches):
        for parameter, spec in branch.items():
            name = f"{parameter}[{index}]"
            dimensions[name] = spec
            parameters[name] = parameter
            conditions[name] = (_BRANCH, [index])
    return dimensions, conditions, parameters


class Space:
    """The variables of a problem, and their encoding as genes in the unit cube.

    Parameters
    ----------
    dimensions : dict or list of dict
        For each name a :class:`Real`, :class:`Integer`, :class:`Categorical` or
        :class:`Ordinal`, a tuple ``(low, high)`` of real bounds, a list of values
        (numbers count as ordered), or a scipy or Optuna distribution.
        With a list of dicts, each point comes from one of them.
    conditions : dict, default=None
        ``{name: (parent, values)}`` makes a variable active only where its parent,
        a discrete variable listed before it, is active and takes one of `values`.

    Attributes
    ----------
    dimensions : dict
        The dimension of each gene, by name.
    n_genes : int
        The length of an encoded point.
    size : int or float
        The number of distinct points, ``math.inf`` with a real variable.

    Examples
    --------
    >>> from skdominance.optimize import Integer, Space
    >>> space = Space(
    ...     {"kernel": ["linear", "poly"], "degree": Integer(2, 4)},
    ...     conditions={"degree": ("kernel", ["poly"])},
    ... )
    >>> space.size
    4
    >>> space.decode([0.1, 0.9]), space.decode([0.9, 0.9])
    ({'kernel': 'linear'}, {'kernel': 'poly', 'degree': 4})
    """

    def __init__(
        self,
        dimensions: Mapping[str, object] | Sequence[Mapping[str, object]],
        conditions: Conditions | None = None,
    ) -> None:
        if isinstance(dimensions, Mapping) and dimensions:
            self._parameters = {name: name for name in dimensions}
        else:
            branches: Any = (
                [dimensions] if isinstance(dimensions, Mapping) else dimensions
            )
            if (
                conditions
                or not branches
                or not all(isinstance(b, Mapping) for b in branches)
            ):
                raise ValueError(
                    "A Space takes a dict of variables, or a list of such dicts "
                    f"without conditions, got {dimensions!r}."
                )
            dimensions, conditions, self._parameters = _join_branches(branches)
        self.dimensions: dict[str, Dimension] = {}
        for name, spec in dimensions.items():
            try:
                self.dimensions[name] = to_dimension(spec)
            except ValueError as error:
                raise ValueError(f"Variable {name!r}: {error}") from None
        self._names = list(self.dimensions)
        self._list = list(self.dimensions.values())
        self.n_genes = len(self._list)
        parsed = [self._parse_condition(*item) for item in (conditions or {}).items()]
        # By child, in gene order: its parent, and the indices of the activating values.
        self._conditions = {
            child: (parent, indices) for child, parent, indices in sorted(parsed)
        }
        self.active_at = {
            self._names[child]: (self._names[parent], indices)
            for child, (parent, indices) in self._conditions.items()
        }
        #: The names that a point may have.
        self.variables = list(dict.fromkeys(self._parameters.values()))
        #: The variable name of each gene.
        self.gene_variables = [self._parameters.get(name, name) for name in self._names]
        self.size = math.prod(map(self._count_values, self._list_roots()))
        self._build_index_arrays()

    def __repr__(self) -> str:
        conditions = f", active_at={self.active_at}" if self.active_at else ""
        return f"Space({self.dimensions}{conditions})"

    def __getstate__(self) -> dict[str, object]:
        # skops cannot store its tuple keys, and another type would change fingerprints.
        return vars(self) | {"_groups": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._build_index_arrays()

    def _parse_condition(
        self, name: str, condition: object
    ) -> tuple[int, int, tuple[int, ...]]:
        """Return the child's gene index, the parent's, and the activating indices."""
        if not (isinstance(condition, tuple | list) and len(condition) == 2):
            raise ValueError(
                f"The condition of {name!r} must be (parent, values), got "
                f"{condition!r}."
            )
        parent, values = condition
        are_defined = name in self.dimensions and parent in self.dimensions
        if not are_defined or self._names.index(parent) >= self._names.index(name):
            raise ValueError(
                f"The condition of {name!r} on {parent!r} needs both in the space, "
                "with the parent listed first."
            )
        dimension = self.dimensions[parent]
        if (
            dimension.n_values is None
            or isinstance(values, str)
            or not np.iterable(values)
        ):
            raise ValueError(
                f"The condition of {name!r} needs a discrete parent and a list of its "
                f"values, got {dimension!r} and {values!r}."
            )
        indices = dimension.index(
            np.array([dimension.encode(value) for value in values])
        )
        return (
            self._names.index(name),
            self._names.index(parent),
            tuple(sorted(set(indices.tolist()))),
        )

    def _list_children(self, parent: int, index: int) -> list[int]:
        """List the genes that are active if gene `parent` has its value at `index`."""
        return [
            child
            for child, (parent_index, indices) in self._conditions.items()
            if parent_index == parent and index in indices
        ]

    def _list_roots(self) -> list[int]:
        """List the genes that have no condition."""
        return [i for i in range(self.n_genes) if i not in self._conditions]

    def _count_values(self, gene: int) -> float:
        """Count the joint values of `gene` and the genes conditional on it."""
        activating = {
            i
            for parent, indices in self._conditions.values()
            if parent == gene
            for i in indices
        }
        counts = (
            math.prod(map(self._count_values, self._list_children(gene, i)))
            for i in activating
        )
        return (self._list[gene].n_values or math.inf) - len(activating) + sum(counts)

    def _build_index_arrays(self) -> None:
        """Precompute the indices that vectorise `snap`, `active` and `features`."""
        counts = np.array([d.n_values or 0 for d in self._list])
        even = np.array([d.evenly_sliced for d in self._list])
        self._even = np.flatnonzero(even)
        self._even_counts = counts[even].astype(float)
        self._uneven = np.flatnonzero(~even & (counts > 0)).tolist()
        unordered = np.array([not d.ordered for d in self._list])
        #: Mask of the genes with finitely many values.
        self.discrete = counts > 0
        #: Mask of the genes that are unordered or have at most five values.
        self.coarse = unordered | (self.discrete & (counts <= 5))
        # An ordered gene is a feature itself. The others are one-hot encoded.
        #: Indices of the ordered genes, which are the first columns of `features`.
        self.plain = np.flatnonzero(~unordered & (counts != 1))
        columns = [
            (gene, self._list[gene].gene(index))
            for gene in np.flatnonzero(unordered)
            # A binary gene needs one column, and a constant gene none.
            for index in range(counts[gene] - (counts[gene] <= 2))
        ]
        self._indicated = np.array([gene for gene, _ in columns], dtype=np.intp)
        self._indicated_values = np.array([value for _, value in columns])
        self._groups: dict[tuple[int, tuple[int, ...]], list[int]] = {}
        for child, condition in self._conditions.items():
            self._groups.setdefault(condition, []).append(child)

    def active(self, genes: Array) -> NDArray[np.bool_]:
        """Return a mask of the active genes, of shape (n_points, n_genes)."""
        active = np.ones(genes.shape, dtype=bool)
        for (parent, indices), children in self._groups.items():
            selected = self._list[parent].index(genes[:, parent, None]) == indices
            active[:, children] = (selected.any(axis=1) & active[:, parent])[:, None]
        return active

    def snap(self, genes: Array) -> Array:
        """Return canonical genes: discrete ones centred, inactive ones set to 0.5."""
        genes = genes.clip(0.0, 1.0)
        counts = self._even_counts
        if len(counts):
            indices = np.minimum(np.floor(genes[:, self._even] * counts), counts - 1)
            genes[:, self._even] = (indices + 0.5) / counts
        for i in self._uneven:
            genes[:, i] = self._list[i].gene(self._list[i].index(genes[:, i]))
        if self._groups:
            genes[~self.active(genes)] = INACTIVE_GENE
        return genes

    def unpin(self, genes: Array, rng: np.random.Generator) -> Array:
        """Resample the inactive genes, so that they vary once activated."""
        if not self._groups:
            return genes
        return np.where(self.active(genes), genes, rng.random(genes.shape))

    def features(self, genes: Array) -> Array:
        """Return a surrogate's inputs for snapped genes, with one-hot categories."""
        selected = genes[:, self._indicated]
        # An unknown category is equally far from every known one.
        indicators = np.where(
            selected == UNKNOWN_GENE, 0.5, selected == self._indicated_values
        )
        return np.concatenate([genes[:, self.plain], indicators], axis=1)

    def grid(self) -> Iterator[Array]:
        """Yield the genes of every point of a finite space."""

        def iter_assignments(genes: Array, remaining: list[int]) -> Iterator[Array]:
            if not remaining:
                yield genes
                return
            gene = remaining[0]
            dimension = self._list[gene]
            for index in range(dimension.n_values or 0):
                genes = genes.copy()
                genes[gene] = dimension.gene(index)
                yield from iter_assignments(
                    genes, remaining[1:] + self._list_children(gene, index)
                )

        inactive = np.full(self.n_genes, INACTIVE_GENE)
        return iter_assignments(inactive, self._list_roots())

    def decode(self, genes: ArrayLike) -> Point:
        """Return the active variables of one point, by name."""
        return self.decode_rows(np.asarray(genes, dtype=np.float64)[None])[0]

    def decode_rows(self, genes: Array) -> list[Point]:
        """Decode an array of shape (n_points, n_genes)."""
        return [
            {
                self._parameters[name]: dimension.decode(gene)
                for name, dimension, gene, is_active in zip(
                    self._names, self._list, *row, strict=True
                )
                if is_active and name in self._parameters
            }
            for row in zip(genes.tolist(), self.active(genes).tolist(), strict=True)
        ]

    def encode(self, point: Point) -> Array:
        """Return the genes of one point; values of inactive variables are ignored."""
        encoding = self._encode_variables(point)
        for i, (value, _, inside) in encoding.items():
            if not inside:
                raise ValueError(
                    f"Variable {self._names[i]!r}: {value!r} lies outside "
                    f"{self._list[i]!r}."
                )
        return self._collect_genes(encoding)

    def locate(self, point: Point) -> tuple[Point, Array, bool]:
        """Return the parsed `point`, its genes, and whether it is within bounds."""
        encoding = self._encode_variables(point)
        values = {
            self._parameters[name]: entry.value
            for i, entry in encoding.items()
            if (name := self._names[i]) in self._parameters
        }
        is_inside = all(entry.inside for entry in encoding.values())
        return values, self._collect_genes(encoding), is_inside

    def describe_unknown_choices(self, point: Point) -> Iterator[str]:
        """Yield a sentence for each value of `point` that is not among its choices."""
        for i, (value, _, inside) in self._encode_variables(point).items():
            dimension = self._list[i]
            if isinstance(dimension, DiscreteDimension) and not (
                inside or dimension.numeric
            ):
                choices = map(str, dimension.values)
                (nearest,) = get_close_matches(str(value), choices, n=1, cutoff=0)
                yield (
                    f"{value!r} is not a choice of {self.gene_variables[i]!r}; the "
                    f"nearest is {nearest!r}."
                )

    def check_fixed_values(self, fixed: Point) -> None:
        """Raise ValueError unless proposals can take each value of `fixed`."""
        for name, value in fixed.items():
            if (dimension := self.dimensions.get(name)) is None:
                raise ValueError(
                    f"fixed names {name!r}, which is not among {self._names}. For a "
                    "list of dicts, use one dict with conditions instead."
                )
            _, gene, inside = dimension.read(value)
            if inside and dimension.n_values:  # false between two steps
                inside = gene == dimension.gene(dimension.index(np.asarray(gene)))
            if not inside:
                raise ValueError(
                    f"fixed[{name!r}] must be a value of {dimension!r}, got {value!r}."
                )

    def _collect_genes(self, encoding: Mapping[int, EncodedValue]) -> Array:
        genes = np.full(self.n_genes, INACTIVE_GENE)
        genes[list(encoding)] = [entry.gene for entry in encoding.values()]
        return genes

    def _encode_variables(self, point: Point) -> dict[int, EncodedValue]:
        """Return the encoded values of the active variables, by gene index.

        For a list of dicts, use the branch with the fewest out-of-bounds values, then
        the most variables.
        """
        if not isinstance(point, Mapping):
            raise ValueError(f"A point of this space is a dict, got {point!r}.")
        if self._names[0] in self._parameters:
            if unknown := [name for name in point if name not in self.dimensions]:
                raise ValueError(f"The space has no variable {unknown[0]!r}.")
            return self._encode_active_variables(point)
        candidates = []
        provided_names = {name for name in point if not is_missing(point[name])}
        for branch_index in range(self._list[0].n_values or 0):
            names = {
                self._parameters[self._names[i]]: self._names[i]
                for i in self._list_children(0, branch_index)
            }
            if provided_names <= names.keys() <= point.keys():
                with suppress(ValueError):
                    values = {name: point[key] for key, name in names.items()}
                    candidates.append(
                        self._encode_active_variables({_BRANCH: branch_index, **values})
                    )
        if not candidates:
            raise ValueError(f"{point!r} belongs to none of the space's dicts.")
        return min(
            candidates,
            key=lambda candidate: (
                sum(not entry.inside for entry in candidate.values()),
                -len(candidate),
            ),
        )

    def _encode_active_variables(self, values: Point) -> dict[int, EncodedValue]:
        encoding: dict[int, EncodedValue] = {}
        for i, (name, dimension) in enumerate(self.dimensions.items()):
            if i in self._conditions:
                parent, indices = self._conditions[i]
                _, gene, inside = encoding.get(parent, (None, INACTIVE_GENE, False))
                if not (
                    inside and self._list[parent].index(np.asarray(gene)) in indices
                ):
                    continue
            if name not in values:
                raise ValueError(f"The point has no value for {name!r}.")
            try:
                encoding[i] = dimension.read(values[name])
            except ValueError as error:
                raise ValueError(f"Variable {name!r}: {error}") from None
        return encoding

    def dump(self, point: Point) -> dict[str, JSON]:
        """Return `point` as JSON values. Other objects are stored by fingerprint."""
        scalar_types = str | int | float | np.number | np.bool_ | None
        return {
            str(name): value
            if isinstance(value, scalar_types) or _is_choice_fingerprint(value)
            else {"choice": compute_fingerprint(value)}
            for name, value in point.items()
        }

    def load(self, params: Mapping[str, JSON]) -> Point:
        """Invert `dump`. A choice that is not in the space stays a fingerprint."""
        names = {str(name): name for name in self.variables}
        point = {names.get(name, name): value for name, value in params.items()}
        for name, variable in self._parameters.items():
            dimension = self.dimensions[name]
            if isinstance(dimension, DiscreteDimension) and variable in point:
                value = point[variable]
                key = (
                    value["choice"]
                    if _is_choice_fingerprint(value)
                    else compute_fingerprint(value)
                )
                if key in dimension.by_description:
                    point[variable] = dimension.values[dimension.by_description[key]]
                elif value is None:  # a removed choice, not a missing value
                    point[variable] = {"choice": key}
        return point

    def to_optuna_params(self, point: Point) -> OptunaParams:
        """Return each active gene's value and distribution, as Optuna stores them."""
        encoding = self._encode_variables(point).items()
        return {
            str(self._names[i]): to_optuna(self._list[i], entry)
            for i, entry in encoding
        }
