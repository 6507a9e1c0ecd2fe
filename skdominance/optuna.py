"""SAMOEA as an Optuna sampler."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress, pairwise
from numbers import Integral
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, FloatDistribution
from optuna.samplers import BaseSampler
from optuna.study import Study
from optuna.trial import FrozenTrial, TrialState
from sklearn.utils import check_scalar

from skdominance._search_space.dimensions import Dimension
from skdominance._search_space.distributions import to_dimension
from skdominance._search_space.space import INACTIVE_GENE, Point
from skdominance._validation import draw_seed
from skdominance.optimize import SAMOEA, Space

__all__ = ["SAMOEASampler"]

Distributions = dict[str, BaseDistribution]

# Trials, at the start and at the end of a study, in which a range that changes more
# than once is inferred to depend on other parameters.
_RANGE_WINDOW = 8
# A parameter with more values than this is not tested as the parent of a condition.
_MAX_PARENT_VALUES = 100


class _RelativePosition(FloatDistribution):
    """Replaces a parameter whose range varies by its position in it, on [0, 1]."""


def _infer_search_space(trials: Sequence[FrozenTrial]) -> Distributions:
    """Return the latest range of each parameter that has more than one value."""
    seen: dict[str, list[BaseDistribution]] = {}
    for trial in trials:
        is_finished = trial.state.is_finished()
        for name, distribution in trial.distributions.items():
            if is_finished or name in seen:
                seen.setdefault(name, []).append(distribution)
    space: Distributions = {}
    for name, ranges in seen.items():
        # A single change means that the user edited the bounds between two runs.
        windows = ranges[:_RANGE_WINDOW], ranges[-_RANGE_WINDOW:]
        if any(sum(a != b for a, b in pairwise(window)) > 1 for window in windows):
            space[name] = _RelativePosition(0.0, 1.0)
        elif not ranges[-1].single():
            space[name] = ranges[-1]
    return space


def _get_value_index(dimension: Dimension, params: Point, name: str) -> int | None:
    """Return the index of ``params[name]`` in `dimension`; None if it has none."""
    if name in params and (encoded := dimension.read(params[name])).inside:
        return int(dimension.index(np.asarray(encoded.gene)))
    return None


def _infer_conditions(
    trials: Sequence[FrozenTrial], space: Space
) -> dict[str, tuple[str, list[object]]]:
    """Return `Space` conditions for the parameters that some complete trials lack.

    The parent is the first earlier discrete parameter whose values in the trials with
    the parameter are disjoint from its values in the trials without it.
    """
    complete = [t.params for t in trials if t.state == TrialState.COMPLETE]
    conditions = {}
    parents: dict[str, list[int | None]] = {}
    for name, dimension in space.dimensions.items():
        present = [name in params for params in complete]
        is_conditional = any(present) and not all(present)
        for parent, indices in parents.items() if is_conditional else ():
            activating = set(compress(indices, present))
            deactivating = set(compress(indices, np.logical_not(present)))
            if None not in activating and not activating & deactivating:
                # Untried values count as activating: Optuna ignores unused parameters.
                choice = space.dimensions[parent]
                allowed = (
                    i for i in range(choice.n_values or 0) if i not in deactivating
                )
                conditions[name] = (
                    parent,
                    [choice.decode(choice.gene(i)) for i in allowed],
                )
                break
        if (dimension.n_values or np.inf) <= _MAX_PARENT_VALUES:
            parents[name] = [
                _get_value_index(dimension, params, name) for params in complete
            ]
    return conditions


@dataclass
class _StudyState:
    """A cache per study. A new sampler rebuilds it from the trials."""

    distributions: Distributions
    space: Space
    #: The proposed point by trial number. A trial may suggest only part of it.
    assigned: dict[int, Point] = field(default_factory=dict)
    queue: list[Point] = field(default_factory=list)
    optimizer: SAMOEA | None = None
    #: The conditions and constraints that `optimizer` was built for.
    signature: object = None
    told_numbers: set[int] = field(default_factory=set)

    def get_params(self, trial: FrozenTrial) -> Point:
        """Return a trial's suggested values, as positions where the range varies."""
        params = {k: v for k, v in trial.params.items() if k in self.distributions}
        for name in filter(self.is_relative, params):
            gene = to_dimension(trial.distributions[name]).read(params[name]).gene
            params[name] = min(max(gene, 0.0), 1.0)
        return params

    def is_relative(self, name: str) -> bool:
        return isinstance(self.distributions.get(name), _RelativePosition)

    def get_point(self, trial: FrozenTrial) -> Point:
        """Return a trial's point, completed from its assigned point or defaults."""
        point = self.space.decode(np.full(self.space.n_genes, INACTIVE_GENE))
        if trial.state != TrialState.COMPLETE:
            point |= self.assigned.get(trial.number, {})
        return point | self.get_params(trial)

    def drop_duplicates(self, trials: Sequence[FrozenTrial]) -> None:
        """Dequeue the points that other workers or enqueued trials have sampled."""
        for trial in trials:
            is_known = (
                trial.number in self.assigned or trial.number in self.told_numbers
            )
            if not is_known and (params := self.get_params(trial)):
                self.queue = [point for point in self.queue if point | params != point]


class SAMOEASampler(BaseSampler):
    """Optuna sampler that proposes trials with :class:`~skdominance.optimize.SAMOEA`.

    It learns the space from the study's trials, so the first trial is random, and
    it can take over a study at any point. Constraints come from
    ``trial.set_constraint``. The neighbourhoods of failed, pruned and running
    trials are avoided. Proposals respect the values that ``enqueue_trial`` fixes, and
    ranges that depend on earlier draws.

    Parameters
    ----------
    seed : int, default=None
        Makes a sequential study repeatable.
    n_startup_trials : int, default=None
        The size of the initial design; by default it grows with the number of
        parameters.
    batch_size : int, default=4
        Trials proposed from one fit of the surrogate. With 1, each trial learns
        from all before it, at a higher sampling cost.
    surrogate : object, default=None
        As for :class:`~skdominance.optimize.SAMOEA`.

    Examples
    --------
    >>> import optuna
    >>> from skdominance.optuna import SAMOEASampler
    >>> def objective(trial):
    ...     x = trial.suggest_float("x", -2, 2)
    ...     return x**2, -((x - 1) ** 2)
    >>> study = optuna.create_study(
    ...     directions=["minimize", "maximize"], sampler=SAMOEASampler(seed=0)
    ... )
    >>> study.optimize(objective, n_trials=24)
    >>> len(study.best_trials) > 10
    True
    """

    def __init__(
        self,
        *,
        seed: int | None = None,
        n_startup_trials: int | None = None,
        batch_size: int = 4,
        surrogate: object = None,
    ) -> None:
        check_scalar(batch_size, "batch_size", Integral, min_val=1)
        if n_startup_trials is not None:
            check_scalar(n_startup_trials, "n_startup_trials", Integral, min_val=0)
        self._seed = draw_seed(seed)
        self._n_startup_trials = n_startup_trials
        self._surrogate = surrogate
        self._batch_size = batch_size
        self._states: dict[str, _StudyState] = {}
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_lock": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> Distributions:
        """Return every parameter seen so far, conditional ones too."""
        return _infer_search_space(study.get_trials(deepcopy=False))

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: Distributions
    ) -> Point:
        """Return the next queued point; propose a batch if the queue is empty."""
        if not search_space:
            return {}
        with self._lock:
            state = self._states.get(study.study_name)
            # A repeated trial number belongs to a new study of the same name.
            if (
                not state
                or state.distributions != search_space
                or trial.number in state.assigned
            ):
                state = _StudyState(dict(search_space), Space(search_space))
                self._states[study.study_name] = state
            state.drop_duplicates(study.get_trials(deepcopy=False))
            if fixed := trial.system_attrs.get("fixed_params"):  # by enqueue_trial
                queue = self._propose_batch(study, trial.number, state, fixed)
            else:
                state.queue = state.queue or self._propose_batch(
                    study, trial.number, state, {}
                )
                queue = state.queue
            if queue:
                point = state.assigned[trial.number] = queue.pop(0)
            else:  # a finite space is exhausted, but Optuna requires a value
                rng = np.random.default_rng([self._seed, trial.number])
                point = state.space.decode(rng.random(state.space.n_genes))
            return {k: v for k, v in point.items() if not state.is_relative(k)}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """Map a position into a varying range, or sample a new parameter at random."""
        dimension = to_dimension(param_distribution)
        state = self._states.get(study.study_name)
        if state and state.is_relative(param_name):
            position = state.assigned.get(trial.number, {}).get(param_name)
            if position is not None:
                return dimension.decode(position)
        rng = np.random.default_rng([self._seed, trial.number, *param_name.encode()])
        return dimension.decode(rng.random())

    def _propose_batch(
        self, study: Study, number: int, state: _StudyState, fixed: Point
    ) -> list[Point]:
        """Tell SAMOEA the newly finished trials, and ask a batch for trial `number`."""
        trials = [t for t in study.get_trials(deepcopy=False) if t.number != number]
        conditions = _infer_conditions(trials, state.space)
        names = sorted({name for trial in trials for name in trial.constraints})
        if state.optimizer is None or state.signature != (conditions, names):
            state.signature = conditions, names
            state.told_numbers = set()
            state.optimizer = SAMOEA(
                Space(state.space.dimensions, conditions),
                directions=study.directions,
                n_initial=self._n_startup_trials,
                surrogate=self._surrogate,
                # The trial number makes workers that have the same seed differ.
                random_state=np.random.default_rng([self._seed, number]),
            )
        optimizer = state.optimizer
        # The study is the source of truth, so the pending trials are rebuilt from it.
        optimizer.drop_pending()
        # A trial without parameters or an assigned point has no location.
        located = [t for t in trials if t.params or t.number in state.assigned]
        new = [
            t
            for t in located
            if t.state.is_finished() and t.number not in state.told_numbers
        ]
        state.told_numbers.update(trial.number for trial in new)
        added = optimizer.add_trials(map(state.get_point, new))
        optimizer.tell_trials(
            {
                pending.id: (
                    trial.values if trial.state == TrialState.COMPLETE else None,
                    [trial.constraints.get(name, 0.0) for name in names],
                )
                for pending, trial in zip(added, new, strict=True)
            }
        )
        running = [state.get_point(t) for t in located if t.state == TrialState.RUNNING]
        optimizer.add_trials(running + state.queue)
        # The rest of the design is asked at once, to keep it one Latin hypercube.
        n_design = optimizer.n_initial - len(optimizer.finished_trials) - len(running)
        batch = optimizer.ask_trials(
            1 if fixed else max(self._batch_size, n_design),
            fixed={
                name: value
                for name, value in fixed.items()
                if name in state.distributions and not state.is_relative(name)
            },
        )
        return optimizer.export_points(batch)
