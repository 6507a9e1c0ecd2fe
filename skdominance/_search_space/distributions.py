"""Dimensions made from bounds, lists, and scipy's and Optuna's distributions."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from skdominance._checkpoint.fingerprint import compute_fingerprint
from skdominance._search_space.dimensions import (
    Array,
    Categorical,
    Dimension,
    DiscreteDimension,
    EncodedValue,
    Indices,
    Integer,
    Ordinal,
    Real,
    is_number,
)

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

# Probability removed from each tail of an unbounded distribution, so that genes 0 and 1
# decode to finite values.
_TAIL_PROBABILITY = 1e-3
# The same for a bounded distribution: like a sample, a value excludes the end points.
_SUPPORT_MARGIN = 1e-9
# Samples that approximate a distribution that has only `rvs`. Rarer values are omitted.
_N_SAMPLES = 1000
# Quantiles that approximate a discrete distribution. Rarer values are omitted.
_N_QUANTILES = 10_000


class Quantiles(Dimension):
    """A continuous scipy distribution; the gene is the cumulative probability."""

    def __init__(self, distribution: Any) -> None:
        self.source = distribution
        low, high = distribution.ppf([0.0, 1.0])
        if not low < high:
            raise ValueError(f"{self!r} has invalid parameters.")
        # Both tails are cut: the finite end of a half-line, 0, is rarely valid.
        self._start = _SUPPORT_MARGIN if np.isfinite(high - low) else _TAIL_PROBABILITY
        self._width = 1.0 - 2.0 * self._start
        self._support = Real(*distribution.ppf([self._start, 1.0 - self._start]))

    def __repr__(self) -> str:
        return compute_fingerprint(self.source)

    def decode(self, gene: float) -> float:
        return float(self.numbers(gene))

    def numbers(self, genes: Any) -> Any:
        return self.source.ppf(self._start + genes * self._width)

    def positions(self, numbers: Array) -> Array:
        return (self.source.cdf(numbers) - self._start) / self._width

    def read(self, value: object) -> EncodedValue:
        number, _, inside = self._support.read(value)
        gene = float(np.clip(self.positions(np.array(number)), 0.0, 1.0))
        return EncodedValue(number, gene, inside or self.source.pdf(number) > 0)


class Weighted(DiscreteDimension):
    """Ordered values that partition [0, 1] in proportion to their weights."""

    evenly_sliced = False

    def __init__(
        self, values: Sequence[float], weights: ArrayLike, source: object
    ) -> None:
        super().__init__(values)
        self._edges = np.append(0.0, np.cumsum(weights) / np.sum(weights))
        self.source = source

    def __repr__(self) -> str:
        return compute_fingerprint(self.source)

    def index(self, genes: Array) -> Indices:
        return np.searchsorted(self._edges[1:-1], genes, side="right")

    def gene(self, index: Any) -> Any:
        return (self._edges[index] + self._edges[index + 1]) / 2


class SteppedInteger(Real):
    """Optuna's integers with a step."""

    def decode(self, gene: float) -> int:
        return round(super().decode(gene))

    def read(self, value: object) -> EncodedValue:
        encoded = super().read(value)
        return encoded._replace(value=round(encoded.value))


def is_bounds_pair(spec: object) -> bool:
    """Return whether `spec` is a (low, high) tuple, rather than two choices."""
    return isinstance(spec, tuple) and len(spec) == 2 and any(map(is_number, spec))


def _convert_discrete_distribution(distribution: Any) -> Dimension:
    low, high = distribution.support()
    if not low <= high:
        raise ValueError(f"{compute_fingerprint(distribution)} has invalid parameters.")
    if getattr(getattr(distribution, "dist", None), "name", None) == "randint":
        return Integer(low, high)
    quantiles = distribution.ppf((np.arange(_N_QUANTILES) + 0.5) / _N_QUANTILES)
    values, counts = np.unique(quantiles, return_counts=True)
    is_integer = (values % 1 == 0).all()
    return Weighted(
        values.astype(int if is_integer else float).tolist(), counts, distribution
    )


def _convert_sampler(distribution: Any) -> Dimension:
    """Approximate an object that has only `rvs` by a sample with a fixed seed."""
    random_state = np.random.RandomState(0)
    samples = [distribution.rvs(random_state=random_state) for _ in range(_N_SAMPLES)]
    if not all(map(is_number, samples)):
        return Categorical(
            {compute_fingerprint(sample): sample for sample in samples}.values()
        )
    values, counts = zip(*sorted(Counter(samples).items()), strict=True)
    return Weighted(values, counts, [type(distribution), np.array(samples)])


def _convert_optuna_distribution(distribution: Any) -> Dimension:
    if hasattr(distribution, "choices"):
        return Categorical(distribution.choices)
    low = distribution.low
    high = distribution.high
    step = distribution.step
    if not isinstance(low, int):
        return Real(low, high, distribution.log, step)
    if step == 1:
        return Integer(low, high, distribution.log)
    return SteppedInteger(low, high, step=step)


def to_dimension(spec: Any) -> Dimension:
    """Convert the user's specification of one variable to a dimension."""
    if isinstance(spec, Dimension):
        return spec
    if is_bounds_pair(spec):
        return Real(*spec)
    if hasattr(spec, "to_internal_repr"):
        return _convert_optuna_distribution(spec)
    if hasattr(spec, "ppf") and hasattr(spec, "cdf"):
        return (
            _convert_discrete_distribution(spec)
            if hasattr(spec, "pmf")
            else Quantiles(spec)
        )
    if hasattr(spec, "rvs"):
        return _convert_sampler(spec)
    if isinstance(spec, range) and spec.step == 1 and len(spec):
        return Integer(spec[0], spec[-1])
    if np.iterable(spec) and not isinstance(spec, str | dict | set | frozenset):
        values = list(spec)
        is_numeric = all(map(is_number, values))
        return Ordinal(sorted(values)) if is_numeric else Categorical(values)
    raise ValueError(
        "Expected Real, Integer, Categorical, Ordinal, a list of values or a scipy or "
        f"Optuna distribution, got {spec!r}. Put a single value in a list."
    )


def to_optuna(
    dimension: Dimension, encoded: EncodedValue
) -> "tuple[object, BaseDistribution]":
    """Return a value and its distribution in a form that Optuna can store."""
    from optuna import distributions

    value, gene, inside = encoded
    if isinstance(dimension, DiscreteDimension) and not (
        dimension.numeric and dimension.ordered
    ):
        choices = dimension.values if inside else [*dimension.values, value]
        labels = [
            choice
            if isinstance(choice, str)
            else f"{i}: {compute_fingerprint(choice)[:40]}"
            for i, choice in enumerate(choices)
        ]
        label = labels[dimension.index(np.asarray(gene)) if inside else -1]
        return label, distributions.CategoricalDistribution(labels)
    values = [dimension.decode(0.0), value, dimension.decode(1.0)]
    low = min(values)
    high = max(values)
    log = getattr(dimension, "log", False) and low > 0
    if isinstance(dimension, Integer) and max(-low, high) < 2**53:
        return value, distributions.IntDistribution(low, high, log=log)
    if math.isinf(high - low):
        return gene, distributions.FloatDistribution(0.0, 1.0)
    distribution = distributions.FloatDistribution(float(low), float(high), log=log)
    return float(values[1]), distribution
