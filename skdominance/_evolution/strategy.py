"""The components of Algorithm 1 that a strategy supplies."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Self

import numpy as np
from sklearn.utils import check_scalar

from skdominance._checkpoint import JSON
from skdominance._evolution.records import History, Offspring
from skdominance._search_space.dimensions import Array, Indices
from skdominance.pareto import select_survivors


class SurrogateModel(ABC):
    """A fitted surrogate."""

    #: The history's objectives on the scale of the predictions; NaN where unusable.
    targets: Array
    #: Whether the prediction error is so low that probes are skipped.
    is_accurate: bool = False

    @abstractmethod
    def predict(self, features: Array) -> tuple[Array, Array, Array]:
        """Step 8: return `mean`, `std` and `feasibility` as `Offspring` stores them."""

    def compute_gradients(self, features: Array) -> Array:
        """Return the gradients of the targets, shape (n_targets, *features.shape)."""
        return np.zeros((1, *features.shape))


class Surrogate(ABC):
    """Settings for building a `SurrogateModel`."""

    @abstractmethod
    def archive(self, history: History) -> Indices:
        """Steps 4 and 11: return archive B, the indices of the training rows."""

    @abstractmethod
    def fit(
        self,
        history: History,
        rows: Indices,
        memory: dict[str, JSON],
        rng: np.random.Generator,
    ) -> SurrogateModel:
        """Steps 5 and 12: fit a model on the given `rows` of `history`.

        `memory` holds JSON values and is updated in place. No other state may persist
        between fits, so that a checkpoint resumes exactly.
        """


class Infill(ABC):
    """An infill criterion: selects the offspring that get a true evaluation."""

    def restrict_history(self, history: History, rng: np.random.Generator) -> History:
        """Return the history for one batch, which may mark fewer rows as `inside`."""
        return history

    @abstractmethod
    def select_batch(
        self,
        offspring: Offspring,
        history: History,
        model: SurrogateModel,
        n: int | None,
        rng: np.random.Generator,
    ) -> Indices:
        """Step 9: return the distinct indices of 1 to `n` offspring, best first.

        With ``n=None``, the criterion determines the batch size.
        """

    def select_survivors(
        self,
        offspring: Offspring,
        history: History,
        model: SurrogateModel,
        n: int,
        rng: np.random.Generator,
    ) -> Indices:
        """Return the indices of `n` parents for the next generation, best first."""
        lower_bound = offspring.mean - offspring.std
        return select_survivors(lower_bound, n, 0.5 - offspring.feasibility)


@dataclass(frozen=True)
class Evolution:
    """Settings of the evolutionary search that :class:`SAMOEA` runs on its surrogate.

    Passed as ``evolution=``, it overrides only the arguments that are given
    explicitly. The others keep the values that are the default for the surrogate.

    Parameters
    ----------
    population_size : int, default=40
        The maximum number of parents in a generation.
    n_offspring : int, default=100
        The number of offspring in each generation.
    n_generations : int, default=6
        The number of generations evaluated only on the surrogate, per batch.
    n_immigrants : int, default=30
        The number of random points added to the first generation.
    crossover_probability : float, default=0.9
        The probability of crossover per pair of parents.
    mutation_probability : float, default=None
        The probability of mutation per gene; by default ``min(0.5, 1 / n_genes)``.
    crossover_eta, mutation_eta : float, default=5.0
        The distribution indices of SBX and polynomial mutation.
    reset_ordered : bool, default=False
        Apply uniform crossover and random reset to every discrete gene, rather than
        only to those that are unordered or have at most five values.
    step_share : float, default=0.0
        The fraction of offspring made by a step from a parent, clipped to the bounds:
        a random step, a difference of two parents, or a descent step on the surrogate.
    trust_share : float, default=0.0
        The fraction of batches restricted to a trust region around the parents.
    probe_share : float, default=0.0
        The fraction of evaluations spent on probes. A probe resamples one or a few
        genes of a nondominated point, to test regions that the surrogate rejects.

    Examples
    --------
    >>> from skdominance.optimize import SAMOEA, Evolution
    >>> quick = Evolution(n_offspring=50, n_generations=2)
    >>> SAMOEA([(0, 1)] * 3, evolution=quick, random_state=0).ask(2).shape
    (2, 3)
    """

    population_size: int = 40
    n_offspring: int = 100
    n_generations: int = 6
    n_immigrants: int = 30
    crossover_probability: float = 0.9
    mutation_probability: float | None = None
    crossover_eta: float = 5.0
    mutation_eta: float = 5.0
    reset_ordered: bool = False
    step_share: float = 0.0
    trust_share: float = 0.0
    probe_share: float = 0.0

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        self = super().__new__(cls)
        names = [field.name for field in fields(cls)][: len(args)]
        object.__setattr__(self, "_named", (*names, *kwargs))
        return self

    def over(self, base: "Evolution") -> "Evolution":
        """Return a copy of `base` with the arguments given explicitly to `self`."""
        return replace(base, **{key: vars(self)[key] for key in vars(self)["_named"]})

    def __post_init__(self) -> None:
        for name in ("population_size", "n_offspring", "n_generations", "n_immigrants"):
            minimum = int(name != "n_immigrants")
            check_scalar(getattr(self, name), name, Integral, min_val=minimum)
        for name, value in vars(self).items():
            if name.endswith(("_share", "_probability")) and value is not None:
                check_scalar(value, name, Real, min_val=0, max_val=1)
            elif name.endswith("_eta"):
                check_scalar(value, name, Real, min_val=0)


@dataclass(frozen=True)
class Strategy:
    """The surrogate, infill criterion and evolution settings of Algorithm 1."""

    surrogate: Surrogate
    infill: Infill
    evolution: Evolution
