"""Propose the candidates of one rung, with SAMOEA."""

from collections.abc import Iterable

import numpy as np

from skdominance._evolution.strategy import Strategy
from skdominance.model_selection._acquisition import warp_objectives
from skdominance.model_selection._context import SearchContext
from skdominance.model_selection._history import RungHistory
from skdominance.model_selection._options import Options
from skdominance.model_selection._records import Params
from skdominance.optimize import SAMOEA, Evolution, GaussianProcessSurrogate

# Most random points before the surrogate, in a space without initial points.
_MAX_RANDOM_POINTS = 10
# The settings of Rosales-Perez et al.
_PAPER_POPULATION_SIZE = 20
_PAPER_GENERATIONS = 100


class Proposer:
    """Proposes `initial_points`, and then those that Gaussian processes select.

    On a later rung the initial points are the best of the `previous` rung, and replace
    the random points.
    """

    max_batches: int | None = None

    def __init__(
        self,
        context: SearchContext,
        options: Options,
        history: RungHistory,
        budget: int,
        initial_points: Iterable[Params],
        previous: RungHistory | None,
    ) -> None:
        self._context = context
        self._history = history
        self._previous = previous
        self._variables = context.space.variables
        self._has_deadline = bool(options.max_time)
        self._batch_size = int(options.batch_size)
        self._max_initial_count = context.policy.get_max_initial_count(
            budget, is_first_rung=previous is None
        )
        # A space that fits in the budget is enumerated.
        is_enumerable = self._variables.size <= budget
        self._grid = context.space.list_grid_points() if is_enumerable else []
        self.budget = len(self._grid) or budget
        self._initial_points: dict[bytes, Params] = {}
        for point in () if self._grid else initial_points:
            self._initial_points.setdefault(self._make_key(point), point)
            if len(self._initial_points) == self._max_initial_count:
                break
        self._optimizer = self._make_optimizer(
            list(self._initial_points.values()) or None
        )

    def _make_optimizer(self, initial_points: list[Params] | None) -> SAMOEA:
        space = self._context.space
        n_random = min(
            _MAX_RANDOM_POINTS, 2 * self._variables.n_genes + 2, self._max_initial_count
        )
        strategy = Strategy(
            GaussianProcessSurrogate(
                transform=warp_objectives, **space.surrogate_params
            ),
            self._context.policy.make_acquisition(self._history),
            Evolution(**space.evolution_params),
        )
        return SAMOEA(
            self._variables,
            initial_points=initial_points,
            n_initial=0 if self._previous or initial_points else n_random,
            surrogate=strategy,
            random_state=self._context.plan.seed,
        )

    def _make_key(self, point: Params) -> bytes:
        genes = self._variables.snap(self._variables.encode(point)[None])
        return (genes.round(10) + 0.0).tobytes()

    def is_initial(self, point: Params) -> bool:
        return self._make_key(point) in self._initial_points

    def ask(self, n_left: int) -> list[Params]:
        """Return the next batch, of at most `n_left` points."""
        size = min(
            n_left, self._context.policy.get_batch_size(self._batch_size, self._history)
        )
        if self._grid:
            points = [self._grid[i] for i in self.find_unevaluated(self._grid, 0)]
            # Under a time limit, the first results must show how long the refit takes.
            return points[: size if self._has_deadline else n_left]
        size = min(size, self._max_initial_count) or 1
        if self._has_deadline and not len(self._history.ranking):
            size = 1  # the limit does not apply until there is a result
        return [trial.point for trial in self._optimizer.ask_trials(size)][:n_left]

    def find_unevaluated(self, points: list[Params], n_before: int) -> list[int]:
        """Return the indices of the `points` that complete a partly stored batch.

        The batch begins at evaluation `n_before` of the history.
        """
        stored = [self._make_key(e.point) for e in self._history.evaluations[n_before:]]
        indices = [
            index
            for index, point in enumerate(points)
            if not stored or self._make_key(point) not in stored
        ]
        return indices[: max(0, len(points) - len(stored))]

    def tell(self, n_before: int) -> None:
        """Report the history's evaluations from index `n_before` on."""
        if self._grid:
            return
        points = [evaluation.point for evaluation in self._history.evaluations]
        F = self._compute_objectives(self._history)
        # Stored or retried points may stand in for those that were asked.
        self._optimizer.drop_pending()
        self._tell_points(points[n_before:], F[n_before:])
        if self._previous and len(self._initial_points) <= len(F) < self.budget:
            self._tell_previous_rung(self._previous, points, F)
            self._previous = None

    def _tell_points(self, points: list[Params], F: np.ndarray) -> None:
        ids = [trial.id for trial in self._optimizer.add_trials(points)]
        self._optimizer.tell_trials(dict(zip(ids, F, strict=True)))

    def _compute_objectives(self, history: RungHistory) -> np.ndarray:
        """Return the loss and, if it is defined, the variance of each evaluation.

        Under an additive objective these two determine bias and variance. Modelling
        the sum directly avoids adding the errors of two surrogates.
        """
        losses = history.estimate_losses()
        if not history.objective.has_variance:
            return losses[:, None]
        # A candidate pruned in its first repeat has no variance, and gets the median.
        variances = history.bias_variance[:, 1]
        is_known = np.isfinite(variances)
        median = np.median(variances[is_known]) if is_known.any() else 0.0
        F = np.column_stack([losses, np.where(is_known, variances, median)])
        return np.where(np.isnan(losses)[:, None], np.nan, F)

    def _tell_previous_rung(
        self, previous: RungHistory, points: list[Params], F: np.ndarray
    ) -> None:
        """Tell the unpromoted results, shifted by the mean change of the promoted."""
        F_previous = self._compute_objectives(previous)
        index_by_key = {self._make_key(point): i for i, point in enumerate(points)}
        indices = np.array(
            [
                index_by_key.get(self._make_key(e.point), -1)
                for e in previous.evaluations
            ]
        )
        unpromoted = np.flatnonzero(indices < 0)
        if F_previous.shape[1] == F.shape[1] and len(unpromoted):
            changes = F[indices[indices >= 0]] - F_previous[indices >= 0]
            changes = changes[np.isfinite(changes).all(axis=1)]
            self._tell_points(
                [previous.evaluations[index].point for index in unpromoted],
                F_previous[unpromoted] + changes.sum(axis=0) / max(1, len(changes)),
            )


class PaperProposer(Proposer):
    """The paper's SAMOEA on bias and variance. Each batch is one generation."""

    max_batches = _PAPER_GENERATIONS + 1

    def _make_optimizer(self, initial_points: list[Params] | None) -> SAMOEA:
        n_random = min(_PAPER_POPULATION_SIZE, self._max_initial_count)
        return SAMOEA.from_paper(
            self._variables,
            initial_points=initial_points if self._previous else None,
            n_initial=0 if self._previous else n_random,
            random_state=self._context.plan.seed,
        )

    def ask(self, n_left: int) -> list[Params]:
        if self._grid:
            return super().ask(n_left)
        return [trial.point for trial in self._optimizer.ask_trials()][:n_left]

    def _compute_objectives(self, history: RungHistory) -> np.ndarray:
        F = super()._compute_objectives(history)
        if history.objective.is_additive and history.objective.has_variance:
            F[:, 0] -= F[:, 1]
        return F


PROPOSERS = {"gp": Proposer, "paper": PaperProposer}
