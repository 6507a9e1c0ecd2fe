"""The default search with one component removed."""

from __future__ import annotations

from typing import Any
from unittest import mock

from skdominance.model_selection._proposals import PROPOSERS, Proposer
from skdominance.optimize import SAMOEA


class RandomProposer(Proposer):
    """After the initial points, a Latin hypercube replaces the surrogate."""

    def _make_optimizer(self, initial_points: Any) -> Any:
        seed = self._context.plan.seed
        options = {"initial_points": initial_points, "n_initial": self.budget}
        return SAMOEA(self._variables, random_state=seed, **options)

    def _tell_previous_rung(self, *_: Any) -> None:
        """The previous rung's results would replace random points."""


def use_proposer(name: str) -> Any:
    """Return a context in which the default search uses one of these classes."""
    return mock.patch.dict(PROPOSERS, gp=globals()[name])
