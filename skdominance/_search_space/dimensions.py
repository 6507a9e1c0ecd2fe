"""The variable types. Each maps a gene in [0, 1] to a value and back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from numbers import Real as RealNumber
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from numpy.typing import NDArray

from skdominance._checkpoint.fingerprint import compute_fingerprint
from skdominance._search_space.values import is_rounded
from skdominance._tabular.missing import is_missing, normalize_text

Array = NDArray[np.float64]
Indices = NDArray[np.intp]

#: The gene of a category that is not in the space. No known category encodes to it.
UNKNOWN_GENE = 0.0
# Largest excess over a bound that counts as rounding, such as 3.142 for pi, as a
# fraction of the range.
_BOUND_ROUNDING_TOLERANCE = 0.01
# Genes of out-of-bounds values are clipped to 3 ranges beyond the bounds, where a
# kernel no longer distinguishes them.
_GENE_LIMITS = (-3.0, 4.0)
# Number of distinct values that a float64 gene can encode.
_MAX_VALUES = 2**50
# Normalised choices that CSV and Excel readers return as a missing value.
_MISSING_TEXTS = {"", "none", "na", "n/a", "nan", "null"}


def is_number(value: object) -> TypeGuard[float]:
    """Return whether `value` is a real number other than a boolean or NaN."""
    real = isinstance(value, RealNumber | Decimal) and not isinstance(value, bool)
    return real and value == value


def convert_number(value: Any) -> float:
    """Convert a number or string to a finite number, or NaN. Integers stay exact."""
    with suppress(ValueError, ArithmeticError):
        number = Decimal(value) if isinstance(value, str) else value
        if is_number(number) and math.isfinite(number):
            return int(number) if number == int(number) else float(number)
    return math.nan


def _parse_number(value: object) -> float:
    """Convert like `convert_number`, but raise ValueError instead of returning NaN."""
    if not math.isnan(number := convert_number(value)):
        return number
    raise ValueError(
        f"{value!r} is not a finite number. Fill it in if it is missing. For another "
        "number format, read the file with decimal= or thousands=."
    )


class EncodedValue(NamedTuple):
    """A reported value and its gene, which may leave [0, 1] if not `inside`."""

    value: Any
    gene: float
    inside: bool = True


class Dimension(ABC):
    """One variable of a `Space`."""

    #: Whether close genes mean similar values.
    ordered = True
    #: Whether every value is a number.
    numeric = True
    #: The number of values; None for a continuous dimension.
    n_values: int | None = None
    #: Whether the values partition [0, 1] into intervals of equal width.
    evenly_sliced = False

    @abstractmethod
    def decode(self, gene: float) -> Any:
        """Return the value that `gene` encodes."""

    @abstractmethod
    def read(self, value: object) -> EncodedValue:
        """Encode `value`, even if out of bounds. Raise ValueError if it is invalid."""

    @abstractmethod
    def numbers(self, genes: Array) -> Array:
        """Return the values of a numeric variable for snapped genes."""

    @abstractmethod
    def positions(self, numbers: Array) -> Array:
        """Return the genes whose values are nearest to `numbers`."""

    def encode(self, value: object) -> float:
        """Return the gene of `value`. Raise ValueError if it is out of bounds."""
        encoded = self.read(value)
        if not encoded.inside:
            raise ValueError(f"{value!r} lies outside {self!r}.")
        return encoded.gene

    def index(self, genes: Array) -> Indices:
        """Return the index of each gene's value, for a discrete dimension."""
        assert self.n_values is not None
        return np.minimum(genes * self.n_values, self.n_values - 1).astype(np.intp)

    def gene(self, index: Any) -> Any:
        """Return the canonical gene of the value at each `index`."""
        return (index + 0.5) / self.n_values


class _Range(Dimension):
    """Numbers between two bounds, on a linear or logarithmic scale."""

    def __init__(self, low: Any, high: Any, log: bool, step: Any) -> None:
        self.low = low
        self.high = high
        self.log = bool(log)
        self.step = step
        if low > high:
            raise ValueError(f"{self!r} has low above high; swap them.")
        if log and low <= 0:
            raise ValueError(f"{self!r} needs low above 0 for a logarithmic scale.")
        padding = (step or 0) / 2  # gives the end values full-width intervals
        self._start = low - padding
        self._width = high - low + 2 * padding
        if log:
            self._start = math.log(low - padding)
            self._width = math.log(high + padding) - self._start

    def __repr__(self) -> str:
        options = ", log=True" if self.log else ""
        if self.step and isinstance(self, Real):
            options = f", step={self.step!r}"
        return f"{type(self).__name__}({self.low!r}, {self.high!r}{options})"

    def numbers(self, genes: Any) -> Any:
        position = self._start + genes * self._width
        return np.exp(position) if self.log else position

    def positions(self, numbers: Any) -> Any:
        if not self._width:
            return 0.5 + np.sign(numbers - self.low)
        scaled = np.log(np.maximum(numbers, 1e-300)) if self.log else numbers
        return (scaled - self._start) / self._width

    def _encode_out_of_bounds(self, number: float) -> EncodedValue:
        gene = np.clip(self.positions(float(number)), *_GENE_LIMITS)
        return EncodedValue(number, float(gene), inside=False)


class Real(_Range):
    """A real variable.

    Parameters
    ----------
    low, high : float
        The bounds, both included.
    log : bool, default=False
        Search on a logarithmic scale.
    step : float, default=None
        Propose only ``low``, ``low + step`` and so on. Not with `log`.

    Examples
    --------
    >>> from skdominance.optimize import Real
    >>> round(Real(1e-3, 1e1, log=True).decode(0.5), 6)
    0.1
    >>> Real(20, 30, step=0.5).decode(0.62)
    26.5
    """

    def __init__(
        self, low: float, high: float, log: bool = False, step: float | None = None
    ) -> None:
        bounds = [float(bound) for bound in (low, high) if is_number(bound)]
        if len(bounds) < 2 or not math.isfinite(bounds[1] - bounds[0]):
            raise ValueError(
                f"Bounds must be finite numbers, got ({low!r}, {high!r}). Pass "
                "discrete choices as a list."
            )
        super().__init__(bounds[0], bounds[1], log, step=None)
        if step is not None:
            if log or not (
                is_number(step) and self._width / _MAX_VALUES < step < np.inf
            ):
                raise ValueError(
                    f"step must be a positive number, without log=True, got {step!r}."
                )
            # The tolerance keeps 0.3 / 0.1 = 2.9999999999999996 at three steps.
            self.step = float(step)
            self.n_values = math.floor(self._width / self.step + 1e-9) + 1
            super().__init__(
                self.low, self._get_step_value(self.n_values - 1), False, self.step
            )
        elif self._width == 0:
            self.n_values = 1
        self.evenly_sliced = self.n_values is not None

    def _get_step_value(self, index: int) -> float:
        value = Decimal(str(self.low)) + index * Decimal(str(self.step))
        return min(float(value), self.high)

    def decode(self, gene: float) -> float:
        """Return the value that `gene` encodes."""
        if self.step:
            return self._get_step_value(int(self.index(np.asarray(gene))))
        if gene <= 0.0 or gene >= 1.0:
            return self.low if gene <= 0.0 else self.high
        return min(max(float(self.numbers(gene)), self.low), self.high)

    def read(self, value: object) -> EncodedValue:
        """Encode `value`, even if out of bounds. Raise ValueError if it is invalid."""
        number = float(_parse_number(value))
        nearest = min(max(number, self.low), self.high)
        gene = float(self.positions(nearest))
        if self.step:
            centre = float(self.gene(self.index(np.asarray(gene))))
            is_on_step = abs(gene - centre) * self._width < 1e-3 * self.step
            gene = centre if is_on_step else gene
        if number != nearest:
            relative_excess = abs(number - nearest) / (abs(nearest) or 1.0)
            if self._width:
                relative_excess = abs(self.positions(number) - self.positions(nearest))
            if relative_excess > _BOUND_ROUNDING_TOLERANCE or not is_rounded(
                number, nearest
            ):
                return self._encode_out_of_bounds(number)
        return EncodedValue(number, min(max(gene, 0.0), 1.0))


class Integer(_Range):
    """An integer variable.

    Parameters
    ----------
    low, high : int
        The bounds, both included.
    log : bool, default=False
        Search on a logarithmic scale.

    Examples
    --------
    >>> from skdominance.optimize import Integer
    >>> [Integer(1, 3).decode(gene) for gene in (0.0, 0.5, 1.0)]
    [1, 2, 3]
    """

    def __init__(self, low: int, high: int, log: bool = False) -> None:
        if not all(
            is_number(x) and math.isfinite(x) and x == int(x) for x in (low, high)
        ):
            raise ValueError(
                f"Integer bounds must be whole numbers, got ({low!r}, {high!r})."
            )
        super().__init__(int(low), int(high), log, step=1)
        if self.high - (0 if log else self.low) < _MAX_VALUES:
            self.n_values = self.high - self.low + 1
            self.evenly_sliced = not log

    def index(self, genes: Array) -> Indices:
        """Return the index of each gene's value, for a discrete dimension."""
        if not self.log:
            return super().index(genes)
        values = np.minimum(
            np.maximum(np.rint(self.numbers(genes)), self.low), self.high
        )
        return (values - self.low).astype(np.intp)

    def gene(self, index: Any) -> Any:
        """Return the canonical gene of the value at each `index`."""
        if self.log:
            return self.positions(index + float(self.low))
        return (index + 0.5) / self._width

    def decode(self, gene: float) -> int:
        """Return the value that `gene` encodes."""
        if self.n_values is None:
            # Stay within the bounds after conversion to float, as Optuna stores them.
            bounds = np.nextafter(
                [float(self.low), float(self.high)], [np.inf, -np.inf]
            )
            return round(float(np.clip(self.numbers(gene), *bounds)))
        return self.low + int(self.index(np.asarray(gene)))

    def read(self, value: object) -> EncodedValue:
        """Encode `value`, even if out of bounds. Raise ValueError if it is invalid."""
        if not isinstance(number := _parse_number(value), int):
            raise ValueError(f"{value!r} is not a whole number, as {self!r} needs.")
        if not self.low <= number <= self.high:
            return self._encode_out_of_bounds(number)
        return EncodedValue(number, float(self.gene(number - self.low)))


class DiscreteDimension(Dimension):
    """A finite list of values of any type, encoded by index and never copied."""

    evenly_sliced = True

    def __init__(self, values: Iterable[object]) -> None:
        if isinstance(values, str | set | frozenset) or not np.iterable(values):
            raise ValueError(f"The choices must be a list, got {values!r}.")
        # Keyed by fingerprint, because 1, 1.0 and True are equal but distinct choices.
        self.by_description: dict[str, int] = {}
        self.values: list[Any] = []
        for value in values:
            key = compute_fingerprint(value)
            is_compared_by_value = (
                value is None or np.isscalar(value) or isinstance(value, tuple)
            )
            if not (is_compared_by_value and key in self.by_description):
                self.by_description.setdefault(key, len(self.values))
                self.values.append(value)
        if not self.values:
            raise ValueError("The list of choices is empty; give at least one.")
        self.n_values = len(self.values)
        self.numeric = all(map(is_number, self.values))
        self._by_id = {id(value): i for i, value in reversed([*enumerate(self.values)])}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({compute_fingerprint(self.values)})"

    def decode(self, gene: float) -> Any:
        """Return the value that `gene` encodes."""
        return self.values[self.index(np.asarray(gene))]

    def numbers(self, genes: Array) -> Array:
        return np.array(self.values, dtype=float)[self.index(genes)]

    def positions(self, numbers: Array) -> Array:
        distances = np.abs(numbers[:, None] - np.array(self.values, dtype=float))
        return self.gene(distances.argmin(axis=1))

    def _find_index(self, value: object) -> int | None:
        """Return the index of `value`, or None.

        It is matched by identity, then by fingerprint, then by normalised text or
        approximate numeric value, as needed after a round trip through a CSV file.
        """
        index = self._by_id.get(id(value))
        if index is None or self.values[index] is not value:
            index = self.by_description.get(compute_fingerprint(value))
        if index is not None:
            return index
        number = convert_number(value)
        texts = _MISSING_TEXTS if is_missing(value) else {normalize_text(value)}
        choices = list(enumerate(self.values))
        matches = [i for i, choice in choices if normalize_text(choice) in texts]
        if isinstance(value, str) and matches:
            exact = [i for i in matches if self.values[i] == value.strip()]
            matches = exact or matches
        else:  # a reader turns each of "1.1", "1.10" and "01.1" into 1.1
            matches = [
                i
                for i, choice in choices
                if i in matches
                or convert_number(choice) == number
                or (
                    isinstance(choice, RealNumber)
                    and math.isclose(choice, number, rel_tol=1e-6)
                )
            ]
        if len(matches) > 1 and any(isinstance(self.values[i], str) for i in matches):
            raise ValueError(
                f"{value!r} matches several choices of {self!r}. Use the exact string; "
                "read a file with dtype=str and keep_default_na=False."
            )
        return next(iter(matches), None)

    def read(self, value: object) -> EncodedValue:
        """Encode `value`, even if out of bounds. Raise ValueError if it is invalid."""
        if (index := self._find_index(value)) is not None:
            return EncodedValue(self.values[index], float(self.gene(index)))
        if is_missing(value):
            raise ValueError(f"its value is missing. Fill in one of {self!r}.")
        if not (self.numeric and self.ordered):
            return EncodedValue(
                value, 0.5 if self.ordered else UNKNOWN_GENE, inside=False
            )
        # Interpolate between the neighbouring values, or use the nearest bound.
        number = _parse_number(value)
        order = np.argsort(self.values)
        gene = np.interp(number, np.sort(self.values), self.gene(order))
        if not min(self.values) < number < max(self.values):
            gene = round(gene)
        return EncodedValue(number, float(gene), inside=False)


class Categorical(DiscreteDimension):
    """A variable whose values have no order.

    Parameters
    ----------
    choices : list
        Any objects. They are passed to the objective function unchanged.

    Examples
    --------
    >>> from skdominance.optimize import Categorical
    >>> Categorical(["steel", None, {"layers": 2}]).decode(0.9)
    {'layers': 2}
    """

    ordered = False

    def __init__(self, choices: Iterable[object]) -> None:
        super().__init__(choices)


class Ordinal(DiscreteDimension):
    """A variable with ordered values, where adjacent values are similar.

    Parameters
    ----------
    values : list
        Any objects, in order. They are passed to the objective function unchanged.

    Examples
    --------
    >>> from skdominance.optimize import Ordinal
    >>> Ordinal(["coarse", "medium", "fine"]).decode(0.5)
    'medium'
    """
