"""The public `SAMOEA`: adapts the user's arrays, dicts and tables to trials."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils import check_scalar

from skdominance._directions import Directions, get_direction_signs, parse_directions
from skdominance._evolution.proposer import CandidateProposer
from skdominance._evolution.records import Label
from skdominance._evolution.strategy import Evolution
from skdominance._search_space.bounds import read_space
from skdominance._search_space.dimensions import Array
from skdominance._search_space.region import FeasibleRegion
from skdominance._search_space.space import Point
from skdominance._tabular.frames import is_list_like
from skdominance._validation import Seed, draw_seed
from skdominance.optimize._frames import PointFormat, Points, add_row_to_errors
from skdominance.optimize._ingestion import (
    FROM_TABLE,
    ID_COLUMN,
    parse_evaluations,
    parse_label,
)
from skdominance.optimize._matching import match_proposed
from skdominance.optimize._merging import match_rows, merge_row
from skdominance.optimize._prediction import Predictor
from skdominance.optimize._recommendation import Thresholds
from skdominance.optimize._report import TellReport, make_report, warn_about_rows
from skdominance.optimize._result import OptimizeResult
from skdominance.optimize._strategies._paper import PAPER_EVOLUTION, SVREnsemble
from skdominance.optimize._strategies._resolve import (
    get_default_n_initial,
    resolve_strategy,
)
from skdominance.optimize._trials import TrialOptimizer


def _encode_initial_points(
    X: object, point_format: PointFormat, region: FeasibleRegion
) -> Array:
    """Return the genes of `initial_points`, of shape (n_points, n_genes)."""
    space = point_format.space
    rows = []
    for row, point in enumerate(
        [] if X is None else point_format.read_points(X, None)[0]
    ):
        with add_row_to_errors(row):
            rows.append(genes := space.encode(point))
            if not region.contains_point(space.decode(genes), genes):
                raise ValueError(
                    f"The initial point {point} breaks the constraints. Remove it "
                    "from initial_points."
                )
    return np.reshape(rows, (-1, space.n_genes))


class SAMOEA(TrialOptimizer):
    """Surrogate-assisted multi-objective evolutionary algorithm, by ask and tell.

    After a Latin hypercube, each batch is evolved on a surrogate of all evaluations
    told. No point is proposed twice. :func:`minimize` runs the loop for you.

    Parameters
    ----------
    space : list, dict, Space or pymoo Problem
        A list of ``(low, high)`` bounds or dimensions makes points arrays. A dict
        of named variables, or a :class:`Space`, makes them dicts. In a dict, a
        tuple of two numbers is a pair of bounds and a list holds choices. There may
        be up to 1,000 variables.
    directions : list or dict of {"minimize", "maximize"}, default=None
        One per objective; a dict also names them. By default all are minimised.
    constraints : list, default=None
        Constraints known in advance, which no proposal violates. Each is a
        :class:`scipy.optimize.LinearConstraint` over the numeric variables in their
        order, or a cheap function of a point whose values must be at most 0.
    thresholds : dict or list, default=None
        The worst acceptable value of each objective, None for no limit. The search
        concentrates on that part of the front.
    n_initial : int, default=None
        The size of the Latin hypercube; by default it grows with the number of
        variables. Evaluations that you tell beforehand count towards it.
    initial_points : array-like or list of dict, default=None
        Points to propose before the hypercube.
    surrogate : object, default=None
        A :class:`GaussianProcessSurrogate` (the default), an :class:`SVREnsemble`
        or a :class:`~skdominance.DominanceClassifier`.
    evolution : Evolution, default=None
        The settings of the genetic operators; the default depends on `surrogate`.
    storage : str or path-like, default=None
        A checkpoint file of every ask and tell. Opened again, in any process, it
        resumes the run with the stored seed and `n_initial`. Bounds, choices,
        constraints and thresholds may change; the names must stay.
    random_state : int, RandomState, Generator or None, default=None
        With a seed, the same asks and tells give the same proposals.

    Examples
    --------
    >>> import numpy as np
    >>> from skdominance.optimize import SAMOEA
    >>> optimizer = SAMOEA([(-2.0, 2.0)] * 2, random_state=0)
    >>> for _ in range(6):
    ...     X = optimizer.ask(5)
    ...     F = np.column_stack([(X**2).sum(axis=1), ((X - 1) ** 2).sum(axis=1)])
    ...     report = optimizer.tell(X, F)
    >>> optimizer.result().F.shape
    (30, 2)
    """

    def __init__(
        self,
        space: object,
        *,
        directions: Directions = None,
        constraints: object = None,
        thresholds: Thresholds = None,
        n_initial: int | None = None,
        initial_points: object = None,
        surrogate: object = None,
        evolution: Evolution | None = None,
        storage: str | os.PathLike[str] | None = None,
        random_state: Seed | np.random.Generator = None,
    ) -> None:
        point_format = PointFormat(*read_space(space))
        space = point_format.space
        names = tuple(directions) if isinstance(directions, Mapping) else None
        directions = parse_directions(directions)
        name, count = Counter(
            [ID_COLUMN, *space.variables, *(names or ())]
        ).most_common()[0]
        if count > 1:
            raise ValueError(
                f"{name!r} names both a variable and an objective, or the column of "
                "trial ids. Rename it."
            )
        if n_initial is None:
            n_initial = get_default_n_initial(space.n_genes)
        check_scalar(n_initial, "n_initial", Integral, min_val=0)
        region = FeasibleRegion(space, constraints, point_format.export_points)
        initial_genes = _encode_initial_points(initial_points, point_format, region)
        strategy = resolve_strategy(surrogate)
        if evolution is not None:
            strategy = replace(strategy, evolution=evolution.over(strategy.evolution))
        if isinstance(random_state, np.random.Generator):
            random_state = np.random.RandomState(random_state.bit_generator)
        seed = draw_seed(random_state)
        proposer = CandidateProposer(
            space, region, strategy, seed, int(n_initial), initial_genes
        )
        super().__init__(proposer, point_format, directions, names, thresholds)
        # The result of the last `predict`, by the version of its history.
        self._cached_result: dict[tuple[int, int], OptimizeResult] = {}
        if storage is not None:
            self._open_storage(storage).close()

    @classmethod
    def from_paper(cls, space: object, **options: Any) -> Self:
        """Build the variant of Rosales-Perez et al., with their settings.

        It has 20 individuals, crossover probability 1, mutation probability 0.1,
        distribution indices of 20 and an :class:`SVREnsemble`. Call ``ask()``
        without a number to get one generation's non-dominated offspring.

        Parameters
        ----------
        space : list, dict or Space
            As for the class.
        **options
            Any other argument of the class.

        Returns
        -------
        SAMOEA
            The optimiser.
        """
        options.setdefault("n_initial", PAPER_EVOLUTION.population_size)
        options.setdefault("surrogate", SVREnsemble())
        return cls(space, **options)

    def ask(
        self,
        n: int | None = None,
        *,
        as_frame: bool = False,
        fixed: Point | None = None,
    ) -> Points:
        """Propose points to evaluate, away from those still pending.

        Parameters
        ----------
        n : int, default=None
            The number of points. By default the rest of the initial design, and
            after it one point, or with :meth:`from_paper` the predicted front.
        as_frame : bool, default=False
            Return a results table to fill in and pass to :meth:`tell`. It has a
            ``trial_id``, the variables, and blank objectives and measured constraints.
            This needs pandas.
        fixed : dict, default=None
            Values that every point of this call takes, by variable name, wherever the
            variable is active. A list of bounds has the names ``x0``, ``x1``, ...

        Returns
        -------
        ndarray of shape (n, n_var), list of dict, or pandas.DataFrame
            The points; fewer only when no other new point satisfies the space, its
            constraints and `fixed`.
        """
        if as_frame:
            import pandas as pd  # first, so that an ImportError leaves nothing pending
        columns = self._columns
        variables = columns.X or self.space.variables
        names = dict(zip(variables, self.space.variables, strict=True))
        fixed = {names.get(name, name): value for name, value in (fixed or {}).items()}
        self.space.check_fixed_values(fixed)
        trials = self.ask_trials(n, fixed=fixed)
        if fixed and n != 0 and not trials and self._proposer.region.is_constrained:
            raise ValueError(
                f"No new point satisfies the constraints with fixed={fixed}. Fix other "
                "values, or fewer variables."
            )
        points = self.export_points(trials)
        if not as_frame:
            return points
        frame = pd.DataFrame(points, columns=variables).infer_objects()
        frame.insert(0, ID_COLUMN, [trial.label for trial in trials])
        F = columns.F or [f"f{i}" for i in range(columns.n_objectives or 1)]
        G = columns.G or [f"g{i}" for i in range(columns.n_constraints or 0)]
        return frame.reindex(columns=[*frame, *F, *G])

    def tell(
        self,
        X: object,
        F: object = FROM_TABLE,
        G: object = None,
        *,
        replace: bool = False,
    ) -> TellReport:
        """Record evaluations, in any order, whether asked for, rounded or your own.

        ``tell(table)`` reads a results table by column name, and may be repeated. A row
        with a known ``trial_id`` updates that trial. Any other row is added, unless it
        has no id and repeats or completes a stored row. A row with blank objectives is
        pending; mark a failure with ``inf``, or with "failed" in a ``status`` column.

        ``tell(X, F)`` always adds results, so a repeated point is a replicate.

        A point outside the space trains the surrogate, but is excluded from the front.
        If any row is invalid, no row is recorded.

        Parameters
        ----------
        X : array-like of shape (n, n_var), list of dict, data frame or one point
            The points as evaluated, or without `F` the results table.
        F : array-like of shape (n, n_objectives) or (n,), list of dict or data frame
            Their objectives; names are matched. NaN or None marks a missing value.
            With all missing, or one infinite, the evaluation has failed.
        G : array-like of shape (n, n_constraints) or (n,), default=None
            Their measured constraints, satisfied where at most 0. Names are matched.
        replace : bool, default=False
            Overwrite the results that have these ids or, for rows without one, exactly
            these points. Blank values then erase stored ones.

        Returns
        -------
        TellReport
            Which rows were added, corrected, pending or outside, and which stored
            trials the table lacks.
        """
        return self._tell_rows(X, F, G, overwrite=replace)

    def remove_trials(self, trial_ids: Iterable[Label]) -> None:
        """Retract results, or cancel pending points.

        A table that still has such a row adds it again when it is told.

        Parameters
        ----------
        trial_ids : list, or one id
            Values of ``trial_id``, from :meth:`ask`, a :class:`TellReport` or
            :meth:`OptimizeResult.to_frame`.
        """
        pending = self.pending_trials.values()
        ids = {trial.label: trial.id for trial in (*pending, *self.finished_trials)}
        values: Any = trial_ids if is_list_like(trial_ids) else [trial_ids]
        try:
            removed_ids = {ids[parse_label(value)] for value in values}
        except KeyError as error:
            raise ValueError(
                f"No trial has the trial_id {error}, so none was removed. Use the ids "
                "from ask(as_frame=True) or result().to_frame()."
            ) from None
        self.set_pending([t for t in pending if t.id not in removed_ids], removed_ids)

    def predict(
        self, X: object, return_std: bool = False
    ) -> Array | tuple[Array, Array]:
        """Predict the objectives from all evaluations told.

        Parameters
        ----------
        X : array-like of shape (n, n_var), list of dict, data frame or one point
            The points.
        return_std : bool, default=False
            Also return the standard deviation of each prediction.

        Returns
        -------
        mean, std : ndarray of shape (n, n_objectives)
            As from :meth:`OptimizeResult.predict`.
        """
        version = self._n_records, len(self._finished_trials)
        if version not in self._cached_result:  # a result caches its fitted model
            self._cached_result = {version: self.result()}
        return self._cached_result[version].predict(X, return_std)

    @property
    def pending(self) -> Points:
        """The points that were asked but not yet told."""
        return self.export_points(self.pending_trials.values())

    def drop_pending(self) -> None:
        """Discard the pending points, which may then be proposed again."""
        self.set_pending([])

    def result(self) -> OptimizeResult:
        """Return every evaluation told so far, and the front among them.

        Returns
        -------
        OptimizeResult
            A snapshot, which later calls do not modify.
        """
        history = self._build_history()
        trials = self.finished_trials
        n_objectives = history.F.shape[1]
        return OptimizeResult(
            self.export_points(trials),
            history.F * get_direction_signs(self.directions, n_objectives),
            history.G.copy(),
            np.flatnonzero(history.feasible & (history.rank == 0)),
            {row: t.error for row, t in enumerate(trials) if t.error is not None},
            self.directions or ("minimize",) * n_objectives,
            self._columns.F,
            self._columns.G,
            Predictor(history, self._point_format, self._columns.X),
        )

    def _tell_rows(
        self,
        X: object,
        F: object = FROM_TABLE,
        G: object = None,
        *,
        overwrite: bool = False,
        is_prior: bool = False,
    ) -> TellReport:
        """Implement `tell`, and with `is_prior` ``minimize(evaluated=)``."""
        parsed, columns = parse_evaluations(
            self._locate_point, self._point_format, self._columns, X, F, G
        )
        rows = [row and replace(row, is_prior=is_prior) for row in parsed]
        is_table = F is FROM_TABLE or is_prior
        finished = self.finished_trials
        if not (is_table or overwrite):
            # In tell(X, F), a row with the label of a result is a replicate of it.
            labels = {trial.label for trial in finished}
            rows = [
                replace(r, label=None) if r and r.label in labels else r for r in rows
            ]
            finished = []
        matches = match_rows(
            [*filter(None, rows)], [*finished, *self.pending_trials.values()], overwrite
        )
        merged = {
            row: self._assign_ids(merge_row(row, old, overwrite))
            for row, old in matches.items()
        }
        changed = [trial for row, trial in merged.items() if trial is not matches[row]]
        # The table of `evaluated` is not expected to hold the run's own results.
        warn_about_rows(
            self.space,
            merged,
            changed,
            [t for t in finished if t.is_prior or not is_prior],
        )
        self._record_trials([t for t in changed if not t.is_pending], columns)
        if pending := {t.id: t for t in merged.values() if t.is_pending}:
            others = [t for t in self.pending_trials.values() if t.id not in pending]
            new = [
                t for t in changed if t.is_pending and t.id not in self.pending_trials
            ]
            ended = set(match_proposed(self.space, new, others))
            self.set_pending(
                [*(t for t in others if t not in ended), *pending.values()]
            )
        expected = [*finished, *self.pending_trials.values()] if is_table else []
        return make_report(
            [row and merged[row] for row in rows], changed, finished, expected
        )
