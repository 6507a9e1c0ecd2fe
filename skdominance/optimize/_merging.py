"""Merge told rows into the stored trials: by label, or else by equal contents."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import replace
from itertools import product

from skdominance._checkpoint.fingerprint import compute_fingerprint
from skdominance._evolution.records import Trial
from skdominance.optimize._frames import Values

# Significant digits by which floats are compared. Excel and CSV parsers keep about 15.
_N_DIGITS = 10
# The result column that only a failed trial has.
_FAILURE_COLUMN = -1


def _format_value(value: object) -> str:
    if isinstance(value, float):
        return f"{value:z.{_N_DIGITS}g}"
    return compute_fingerprint(value)


def format_point(trial: Trial) -> str:
    """Return a key that is equal for equal points."""
    return str({name: _format_value(value) for name, value in trial.point.items()})


def format_results(trial: Trial) -> dict[int, str]:
    """Return the objectives and constraints that are not blank, by column index."""
    if trial.error and not trial.table_id:
        return {_FAILURE_COLUMN: ""}
    return {
        i: _format_value(v) for i, v in enumerate(trial.values) if not math.isnan(v)
    }


def _group_by_columns(trials: Iterable[Trial]) -> dict[frozenset[int], list[Trial]]:
    """Group trials by the indices of their results that are not blank."""
    groups = defaultdict(list)
    for trial in trials:
        groups[frozenset(format_results(trial))].append(trial)
    return groups


def match_rows(
    rows: Sequence[Trial], stored: Sequence[Trial], overwrite: bool
) -> dict[Trial, Trial | None]:
    """Return the `stored` trial of each row, or None: one to one, in linear time.

    A row with a label matches only the trial with that label. A row without one
    matches a trial at the same point, if the results of one are a subset of the
    other's. With `overwrite`, the same point suffices, and the trial must be finished.
    """
    for label, count in Counter(row.label for row in rows).items():
        if label is not None and count > 1:
            raise ValueError(
                f"{count} rows have the trial_id {label!r}. Keep one of them, and "
                "clear the trial_id of any that is a replicate."
            )
    unmatched = {trial.label: trial for trial in stored}
    matches = {row: unmatched.pop(row.label, None) for row in rows}
    rows = [row for row in rows if row.label is None]
    stored = [old for old in stored if not (overwrite and old.is_pending)]

    def match_equal(
        rows: Iterable[Trial], candidates: Sequence[Trial], columns: Set[int]
    ) -> None:
        """Match the unmatched trials that have equal points and result `columns`."""

        def make_key(trial: Trial) -> tuple[str | None, ...]:
            return format_point(trial), *map(format_results(trial).get, columns)

        stacks = defaultdict(list)
        for old in reversed(candidates):
            if old.label in unmatched:
                stacks[make_key(old)].append(old.label)
        for row in rows:
            if not matches[row] and (stack := stacks[make_key(row)]):
                matches[row] = unmatched.pop(stack.pop())

    row_groups = _group_by_columns(rows)
    stored_groups = _group_by_columns(stored)
    # The pairs of groups with the most columns in common, then the fewest others.
    for a, b in sorted(
        product(row_groups, stored_groups),
        key=lambda pair: (-len(pair[0] & pair[1]), len(pair[0] | pair[1])),
    ):
        if a <= b or b <= a:
            match_equal(row_groups[a], stored_groups[b], a & b)
    if overwrite:
        match_equal(rows, stored, set())
        points = set(map(format_point, rows))
        for old in stored:
            if old.label in unmatched and format_point(old) in points:
                raise ValueError(
                    f"The point {old.point} has more results than were given, so it is "
                    "unclear which to replace. Pass its trial_id, or the values of all "
                    "its replicates."
                )
    # A table may still hold the values that an earlier `overwrite` replaced.
    originals = [replace(old, F=old.replaced_values, G=()) for old in stored]
    for columns, group in _group_by_columns(old for old in originals if old.F).items():
        match_equal(row_groups[columns], group, columns)
    return matches


def _fill_blanks(values: Values, fallback: Values) -> Values:
    pairs = zip(values, fallback or values, strict=False)
    return tuple(other if math.isnan(value) else value for value, other in pairs)


def merge_row(row: Trial, old: Trial | None, overwrite: bool) -> Trial:
    """Return the trial that results from `row` and its match; `old` if it is unchanged.

    Without `overwrite`, a blank never erases a value, and only a label can change one.
    """
    if old is None:
        return row
    new = replace(row, id=old.id, label=old.label)
    if old.is_pending:
        if row.label is None and not row.is_pending:
            return replace(new, id=-1)  # such results are in the order of telling
    elif overwrite:
        replaced_values = old.replaced_values or old.values
        new = replace(new, is_prior=old.is_prior, replaced_values=replaced_values)
    elif row.is_pending:
        return old
    else:
        first, second = (old, new) if row.label is None and old.F else (new, old)
        F = _fill_blanks(first.F, second.F)
        G = _fill_blanks(first.G, second.G)
        new = replace(first, is_prior=old.is_prior, F=F, G=G)
    keys = {
        (format_point(t), t.is_pending, *map(_format_value, t.values))
        for t in (old, new)
    }
    return old if len(keys) == 1 else new
