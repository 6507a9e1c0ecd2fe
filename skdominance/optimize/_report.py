"""What `SAMOEA.tell` did with each row: its report and its warnings."""

import reprlib
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from skdominance._evolution.records import Label, Trial
from skdominance._search_space.space import Space
from skdominance.optimize._merging import format_point, format_results


@dataclass(frozen=True)
class TellReport:
    """What :meth:`SAMOEA.tell` did. Each attribute is a list of trial ids.

    Attributes
    ----------
    trial_ids : list
        The id of each row, in order; None for an empty row. Assign it to a table's
        ``trial_id`` column, so that later edits of its rows are corrections.
    added : list
        The new results, failures too.
    corrected : list
        The stored results whose point or values changed.
    pending : list
        The rows whose objectives are blank.
    outside : list
        The rows outside the bounds, choices or known constraints.
    missing : list
        The stored trials that the table lacks. They are kept, unless you pass them to
        :meth:`SAMOEA.remove_trials`. Empty after ``tell(X, F)``.

    Examples
    --------
    >>> from skdominance.optimize import SAMOEA
    >>> optimizer = SAMOEA({"heat": (20, 90)}, directions={"yield": "maximize"})
    >>> sheet = optimizer.ask(3, as_frame=True)
    >>> sheet.loc[0, "yield"] = 61.5
    >>> optimizer.tell(sheet)
    <TellReport: 3 rows, 1 added, 2 pending>
    """

    trial_ids: list[Label]
    added: list[Label]
    corrected: list[Label]
    pending: list[Label]
    outside: list[Label]
    missing: list[Label]

    def __repr__(self) -> str:
        _, *counts = (f", {len(v)} {k}" if v else "" for k, v in vars(self).items())
        return f"<TellReport: {len(self.trial_ids)} rows{''.join(counts)}>"


def make_report(
    trials: Sequence[Trial | None],
    changed: Sequence[Trial],
    finished: Sequence[Trial],
    expected: Sequence[Trial],
) -> TellReport:
    """Report on `trials`, one per row, of which `changed` differ from the stored ones.

    `finished` are the earlier results, and `expected` those that a table may lack.
    """
    finished_ids = {trial.id for trial in finished}
    results = [trial for trial in changed if not trial.is_pending]
    told = {trial.label: trial for trial in trials if trial}
    return TellReport(
        trial_ids=[trial.label if trial else None for trial in trials],
        added=[t.label for t in results if t.id not in finished_ids],
        corrected=[t.label for t in results if t.id in finished_ids],
        pending=[label for label, t in told.items() if t.is_pending],
        outside=[label for label, t in told.items() if not t.inside],
        missing=[t.label for t in expected if t.label not in told],
    )


def warn_about_rows(
    space: Space,
    merged: Mapping[Trial, Trial],
    changed: Sequence[Trial],
    finished: Sequence[Trial],
) -> None:
    """Warn of probable mistakes: unknown choices, erased values, and stale trials.

    `merged` maps each row to its trial, `changed` lists those that are to be stored,
    and `finished` the earlier results that the rows could match.
    """
    messages = [
        f"{error} Trial {trial.label!r} is excluded from the front. If that is a typo, "
        "tell the corrected row with this trial_id."
        for trial in changed
        if not trial.inside
        for error in space.describe_unknown_choices(trial.point)
    ][:1]
    if blanked := [
        trial.label
        for row, trial in merged.items()
        if row.label is not None
        and trial.F
        and len(format_results(row)) < len(format_results(trial))
    ]:
        messages.append(
            f"The table has blanks where the trials {reprlib.repr(blanked)} have "
            "results, which are kept. To erase them, pass replace=True or call "
            "remove_trials."
        )
    # A table that repeats most stored points is probably an edit of an earlier one.
    points = set(map(format_point, finished))
    n_repeats = sum(row.label is None and format_point(row) in points for row in merged)
    labels = {trial.label for trial in merged.values()}
    stale = [trial.label for trial in finished if trial.label not in labels]
    has_new_result = any(trial.F for trial in changed)
    if stale and has_new_result and n_repeats > max(len(finished) / 2, 1):
        messages.append(
            "The table repeats stored points, but lacks the trials "
            f"{reprlib.repr(stale)}, which are kept: a row without a trial_id never "
            "overwrites. If their rows were edited or deleted, pass their ids to "
            "remove_trials; the returned report lists them as `missing`."
        )
    for message in messages:
        warnings.warn(message, UserWarning, stacklevel=4)
