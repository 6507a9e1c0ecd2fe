"""Ask and tell by trial id, over a history in memory and in a checkpoint."""

import os
import zlib
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from skdominance._checkpoint import JSON, Journal, Record, StorageMismatchError
from skdominance._checkpoint.format1 import migrate_optimizer
from skdominance._directions import get_direction_signs
from skdominance._evolution.proposer import CandidateProposer, make_gene_keys
from skdominance._evolution.records import History, Label, Trial
from skdominance._search_space.dimensions import Array
from skdominance._search_space.space import Point
from skdominance.optimize._frames import Names, PointFormat, Points
from skdominance.optimize._ingestion import RunColumns, parse_output
from skdominance.optimize._matching import match_proposed
from skdominance.optimize._recommendation import Thresholds, parse_thresholds

# Checkpoint key -> attribute. The keys are the file format and must not change.
_TRIAL_KEYS = {
    "id": "id",
    "F": "F",
    "G": "G",
    "error": "error",
    "raised": "raised",
    "given": "is_prior",
    "sheet": "table_id",
    "label": "label",
    "mistake": "replaced_values",
}
_PROPOSER_KEYS = {"n_asks": "n_asks", "n_designed": "n_design_used", "memory": "memory"}
# The progress of a new file, and the defaults of the keys that older formats lack.
_INITIAL_PROGRESS: dict[str, JSON] = {
    "engine": {},
    "pending": [],
    "removed": [],
    "next_id": 0,
    "n_records": 0,
    "names": {},
}


def _make_label(trial_id: int, contents: object) -> str:
    """Return a label such as "t012-3fa9c1", which no spreadsheet reads as a number.

    The checksum of `contents` keeps the rows of another campaign, and labels that a
    spreadsheet has auto-incremented, from overwriting a trial.
    """
    return f"t{trial_id:03}-{zlib.crc32(repr(contents).encode()):08x}"[:-2]


class TrialOptimizer:
    """The base of `SAMOEA`: the trials of a run, addressed by id.

    `minimize`, the Optuna sampler and the model search use this interface. With a
    journal, each change is written to it before it is applied in memory.
    """

    def __init__(
        self,
        proposer: CandidateProposer,
        point_format: PointFormat,
        directions: tuple[str, ...] | None,
        objective_names: Names | None,
        thresholds: Thresholds,
    ) -> None:
        self.space = proposer.space
        self.directions = directions
        #: The trials that were asked or added but not yet told, by id.
        self.pending_trials: dict[int, Trial] = {}
        self._finished_trials: dict[int, Trial] = {}
        self._proposer = proposer
        self._point_format = point_format
        self._thresholds = thresholds
        self._columns = RunColumns(
            F=objective_names, n_objectives=len(directions or ()) or None
        )
        self._journal: Journal | None = None
        self._next_id = 0
        self._n_records = 0
        # The ids that have a record, those of removed trials too.
        self._recorded_ids: set[int] = set()
        # Proposed genes whose point encodes to other genes, as in overlapping dicts.
        self._alias_genes: list[Array] = []
        self._parse_thresholds(self._columns)

    @property
    def finished_trials(self) -> list[Trial]:
        """The trials that were told, by ascending id."""
        return [trial for _, trial in sorted(self._finished_trials.items())]

    @property
    def n_initial(self) -> int:
        """The size of the initial design. Set it only before the first ask."""
        return self._proposer.n_initial

    @n_initial.setter
    def n_initial(self, n_initial: int) -> None:
        self._proposer.n_initial = n_initial

    def ask_trials(
        self, n: int | None = None, *, fixed: Point | None = None
    ) -> list[Trial]:
        """Propose points, and return them as pending trials.

        Parameters
        ----------
        n : int, default=None
            The number of points, as for `ask`.
        fixed : dict, default=None
            Values that every proposal takes, by key of ``space.dimensions``.

        Returns
        -------
        list of Trial
            Each has an `id` and a `point`, which is a dict by variable name.
        """
        if n is not None:
            check_scalar(n, "n", Integral, min_val=0)
        space = self.space
        encoded = {k: space.dimensions[k].read(v) for k, v in (fixed or {}).items()}
        fixed_genes = {[*space.dimensions].index(k): v.gene for k, v in encoded.items()}
        known = [*self._finished_trials.values(), *self.pending_trials.values()]
        planned = self._proposer.initial_points
        if len(known) < self.n_initial + len(planned):
            planned = np.vstack([planned, self._proposer.design])
        # A planned point is excluded too if it was told rounded.
        candidates = list(map(partial(Trial, -1), space.decode_rows(planned), planned))
        excluded = [trial for trial in known if trial.inside]
        excluded += match_proposed(space, excluded, candidates)
        genes = self._proposer.propose(
            self._build_history(),
            np.vstack([self._stack_genes(excluded), *self._alias_genes]),
            n,
            fixed_genes,
        )
        # Decoding a gene may change the last digit of a fixed value.
        trials = self.add_trials(
            point | {k: v.value for k, v in encoded.items() if k in point}
            for point in space.decode_rows(genes)
        )
        keys = zip(
            make_gene_keys(genes),
            make_gene_keys(self._stack_genes(trials)),
            strict=True,
        )
        self._alias_genes += [*genes[[proposed != stored for proposed, stored in keys]]]
        return trials

    def add_trials(self, points: Iterable[Point]) -> list[Trial]:
        """Register points that the caller chose as pending trials.

        Parameters
        ----------
        points : iterable of dict
            The points, by variable name.

        Returns
        -------
        list of Trial
            One per point, under new ascending ids.
        """
        trials = [self._assign_ids(self._locate_point(point)) for point in points]
        self.set_pending([*self.pending_trials.values(), *trials])
        return trials

    def tell_trials(
        self,
        outputs: Mapping[int, object],
        *,
        allow_missing: bool = True,
        renumber: bool = False,
    ) -> None:
        """Record the outputs of pending trials: all of them or, on an error, none.

        Parameters
        ----------
        outputs : dict
            By trial id, the objectives or a pair ``(F, G)``, as the function of
            `minimize` returns them. None marks a failed evaluation.
        allow_missing : bool, default=True
            Whether a NaN is one missing value. If False, it fails the trial.
        renumber : bool, default=False
            Record under new ids, so that the history is in the order of completion.
        """
        columns = self._columns
        trials = []
        for trial_id, output in outputs.items():
            trial = self.pending_trials[trial_id]
            if renumber:
                trial = self._assign_ids(replace(trial, id=-1))
            trial, columns = parse_output(trial, output, columns, allow_missing)
            trials.append(trial)
        self._record_trials(trials, columns)

    def set_pending(
        self, trials: Sequence[Trial], removed_ids: Set[int] = frozenset()
    ) -> None:
        """Replace the pending trials.

        Parameters
        ----------
        trials : list of Trial
            The new pending trials. A finished trial among them loses its result.
        removed_ids : set of int, default=frozenset()
            Finished trials to remove in the same write.
        """
        self._save_progress(trials, self._columns, removed_ids)
        self.pending_trials = {
            t.id: Trial(t.id, t.point, t.genes, t.inside, label=t.label) for t in trials
        }
        for trial_id in (*self.pending_trials, *removed_ids):
            self._finished_trials.pop(trial_id, None)

    def export_points(self, trials: Iterable[Trial]) -> Points:
        """Return the points of trials in the form that `ask` returns.

        Parameters
        ----------
        trials : iterable of Trial
            Trials of this optimiser.

        Returns
        -------
        ndarray of shape (n, n_var), or list of dict
            Copies of their points.
        """
        return self._point_format.export_points([trial.point for trial in trials])

    def _locate_point(self, point: Point) -> Trial:
        """Return a pending trial of `point`, without an id or a label."""
        point, genes, inside = self.space.locate(point)
        inside = inside and self._proposer.region.contains_point(point, genes)
        return Trial(-1, point, genes, inside)

    def _assign_ids(self, trial: Trial) -> Trial:
        """Return `trial` with a new id if it has none, and likewise a label."""
        if trial.id < 0:
            trial = replace(trial, id=self._next_id)
        self._next_id = max(self._next_id, trial.id + 1)
        if trial.label is None:
            contents = trial.genes.tolist(), trial.values, self._n_records
            trial = replace(trial, label=_make_label(trial.id, contents))
        return trial

    def _stack_genes(self, trials: Iterable[Trial]) -> Array:
        return np.reshape([t.genes for t in trials], (-1, self.space.n_genes))

    def _build_history(self) -> History:
        """Return the trials as arrays, with minimised objectives."""
        trials = self.finished_trials
        n_objectives = self._columns.n_objectives or 1
        n_constraints = self._columns.n_constraints or 0
        F = np.array([t.F or (np.nan,) * n_objectives for t in trials])
        G = np.array([t.G or (np.nan,) * n_constraints for t in trials])
        genes = self._stack_genes(trials)
        return History(
            genes,
            self.space.features(genes),
            F.reshape(-1, n_objectives)
            * get_direction_signs(self.directions, n_objectives),
            G.reshape(len(F), n_constraints),
            self.space.features(self._stack_genes(self.pending_trials.values())),
            self.n_initial + len(self._proposer.initial_points),
            np.array([t.inside for t in trials], dtype=bool),
            self._parse_thresholds(self._columns),
            [t.label for t in trials],
        )

    def _parse_thresholds(self, columns: RunColumns) -> Array | None:
        """Return the minimised thresholds, or raise if they do not fit `columns`."""
        if not columns.n_objectives:
            return None
        signs = get_direction_signs(self.directions, columns.n_objectives)
        return parse_thresholds(self._thresholds, columns.F, signs)

    def _record_trials(self, trials: Sequence[Trial], columns: RunColumns) -> None:
        """Store finished trials atomically; each replaces any trial with its id.

        Each ends the pending trial with its id or label. A new trial without one ends
        the pending trial whose point it matches.
        """
        self._parse_thresholds(columns)
        with self._journal.batch_writes() if self._journal else nullcontext():
            if columns != self._columns:
                self._save_progress(self.pending_trials.values(), columns)
            for trial in trials:
                self._save_trial(trial)
        self._columns = columns
        self._n_records += len(trials)
        self._recorded_ids.update(t.id for t in trials)
        pending = self.pending_trials
        pending_ids = {t.label: t.id for t in pending.values()}
        unknown = [
            t
            for t in trials
            if not pending.pop(pending_ids.get(t.label, t.id), None)
            and t.id not in self._finished_trials
        ]
        self._finished_trials |= {t.id: t for t in trials}
        for trial in match_proposed(self.space, unknown, [*pending.values()]):
            del pending[trial.id]

    def _save_trial(self, trial: Trial) -> None:
        if self._journal is None:
            return
        payload = {key: getattr(trial, name) for key, name in _TRIAL_KEYS.items()}
        # Optuna has no partial results, so its tools show such a row as failed.
        is_complete = trial.F and not np.isnan(trial.values).any()
        values, constraints = (trial.F, trial.G) if is_complete else (None, ())
        record = Record(self.space.dump(trial.point), values, payload, constraints)
        self._journal.append(record, self.space.to_optuna_params(trial.point))

    def _save_progress(
        self,
        pending: Iterable[Trial],
        columns: RunColumns,
        removed_ids: Set[int] = frozenset(),
    ) -> None:
        if self._journal is None:
            return
        state = vars(self._proposer)
        removed = (self._recorded_ids - self._finished_trials.keys()).union(removed_ids)
        self._journal.save_progress(
            {
                "engine": {key: state[name] for key, name in _PROPOSER_KEYS.items()},
                "pending": [(t.id, self.space.dump(t.point), t.label) for t in pending],
                "removed": sorted(removed),
                "next_id": self._next_id,
                "n_records": self._n_records,
                "names": {"X": columns.X, "F": columns.F, "G": columns.G},
            }
        )

    def _open_storage(self, storage: str | os.PathLike[str]) -> Journal:
        """Resume from `storage`, which stays locked until the journal is closed."""
        variables = sorted(map(str, self.space.variables))
        maximized = [i for i, d in enumerate(self.directions or ()) if d == "maximize"]
        journal = Journal(
            storage,
            {"variables": variables, "directions": {"maximize": maximized}},
            self.directions,
            {"seed": self._proposer.seed, "n_initial": self.n_initial},
            partial(migrate_optimizer, path=storage, space=self.space, names=variables),
        )
        try:
            with journal.report_corruption():
                records = journal.get_records()
                progress = _INITIAL_PROGRESS | (journal.progress or {})
                self._proposer = replace(
                    self._proposer,
                    seed=journal.state["seed"],
                    n_initial=journal.state["n_initial"],
                    **{_PROPOSER_KEYS[k]: v for k, v in progress["engine"].items()},
                )
                names = {k: tuple(v) for k, v in progress["names"].items() if v}
            self._next_id = progress["next_id"]
            declared = self._columns.F
            self._columns = replace(self._columns, **names)  # type: ignore[arg-type]
            if declared and declared != self._columns.F:
                raise StorageMismatchError(
                    f"storage {storage} holds the objectives {names['F']}, not "
                    f"{declared}. Name those in directions, in that order, or choose "
                    "another path.",
                    ["directions"],
                )
            # The progress entry was written after the first `n_records` records.
            self._restore_records(records[: progress["n_records"]])
            self.set_pending(
                [self._restore_trial(*entry) for entry in progress["pending"]],
                progress["removed"],
            )
            self._restore_records(records[progress["n_records"] :])
        except BaseException as error:
            journal.close()
            if type(error) is ValueError:
                error.add_note(f"Raised while loading the trials in storage {storage}.")
            raise
        self._journal = journal
        return journal

    def _restore_trial(
        self, trial_id: int, params: Point, label: Label = None
    ) -> Trial:
        """Return a stored trial as pending. Before format 3, trials had no label."""
        label = _make_label(trial_id, params) if label is None else label
        trial = self._locate_point(self.space.load(params))
        return self._assign_ids(replace(trial, id=trial_id, label=label))

    def _restore_records(self, records: Sequence[Record]) -> None:
        columns = self._columns
        trials = []
        for record in records:
            fields = {
                _TRIAL_KEYS[key]: tuple(value) if isinstance(value, list) else value
                for key, value in record.payload.items()
                if key in _TRIAL_KEYS
            }
            trial = self._restore_trial(record.payload["id"], dict(record.params))
            trial = replace(trial, **fields)  # type: ignore[arg-type]
            if trial.F:
                columns = columns.with_counts(len(trial.F), len(trial.G))
            trials.append(trial)
        self._record_trials(trials, columns)
