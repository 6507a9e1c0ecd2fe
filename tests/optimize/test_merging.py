"""Results tables with a ``trial_id`` column, and `remove_trials`."""

import io
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from skdominance.optimize import SAMOEA, Integer, Space

VARIABLES = {"heat": (20, 90), "lot": ["01", "02"], "washes": Integer(1, 2)}
DIRECTIONS = {"yield": "maximize", "cost": "minimize"}
OBJECTIVES = list(DIRECTIONS)


def open_optimizer(storage=None, seed=0):
    # With a large initial design, no surrogate is fitted.
    options = {"n_initial": 60, "storage": storage, "random_state": seed}
    return SAMOEA(VARIABLES, directions=DIRECTIONS, **options)


def tell_sheet(optimizer, n_rows=3):
    sheet = optimizer.ask(n_rows, as_frame=True)
    sheet[OBJECTIVES] = np.arange(2.0 * n_rows).reshape(-1, 2)
    optimizer.tell(sheet)
    return sheet


def get_rows(optimizer):
    """Return [heat, lot, washes, yield, cost] by trial id, pending trials too."""
    trials = [*optimizer.finished_trials, *optimizer.pending_trials.values()]
    assert len({trial.label for trial in trials}) == len(trials)
    return {
        t.label: np.array([*t.point.values(), *(t.F or [np.nan] * 2)], dtype=float)
        for t in trials
    }


class Campaign:
    """A sheet, an optimiser, and the dict of rows that the optimiser must equal."""

    def __init__(self, path, rng):
        self.path = path
        self.rng = rng
        self.optimizer = open_optimizer(path)
        self.sheet = self.optimizer.ask(4, as_frame=True)
        self.expected = self.read_rows(self.sheet)

    @staticmethod
    def read_rows(table):
        values = table[[*VARIABLES, *OBJECTIVES]].to_numpy(dtype=float)
        return dict(zip(table["trial_id"], values, strict=True))

    def sample_index(self):
        return self.rng.choice(self.sheet.index)

    def ask_rows(self):
        rows = self.optimizer.ask(2, as_frame=True)
        assert not self.expected.keys() & set(rows["trial_id"])
        self.expected |= self.read_rows(rows)
        self.sheet = pd.concat([self.sheet, rows], ignore_index=True)

    def round_settings(self):
        self.sheet["heat"] = self.sheet["heat"].round(self.rng.integers(-1, 2))

    def reorder_rows(self):
        self.sheet = self.sheet.sample(frac=1, random_state=self.rng)

    def fill_row(self):
        # Few distinct values, so that different rows are often equal.
        self.sheet.loc[self.sample_index(), OBJECTIVES] = self.rng.integers(2, size=2)

    def fill_value(self):
        self.sheet.loc[self.sample_index(), "cost"] = self.rng.random()

    def correct_setting(self):
        self.sheet.loc[self.sample_index(), "heat"] = self.rng.choice([30, 50, 95])

    def recalibrate_column(self):
        self.sheet["yield"] = 1.1 * self.sheet["yield"] + 0.1

    def append_replicate(self):
        row = self.sheet.loc[[self.sample_index()]].assign(trial_id=None, cost=0.0)
        self.sheet = pd.concat([self.sheet, row], ignore_index=True)
        self.sheet["trial_id"] = self.optimizer.tell(self.sheet).trial_ids
        self.expected |= self.read_rows(self.sheet)

    def delete_row(self):
        if len(self.sheet) > 1:
            trial_id = self.sheet.loc[index := self.sample_index(), "trial_id"]
            self.sheet = self.sheet.drop(index)
            self.optimizer.remove_trials([trial_id])
            del self.expected[trial_id]

    def reload_sheet(self):
        text = self.sheet.to_csv(index=False, float_format="%.15g")  # as Excel does
        self.sheet = pd.read_csv(io.StringIO(text)).astype(
            dict.fromkeys(["heat", *OBJECTIVES], float)
        )

    def reopen_storage(self):
        self.optimizer = open_optimizer(self.path)

    def tell_subset(self):
        subset = self.sheet[self.rng.random(len(self.sheet)) < 0.7]
        report = self.optimizer.tell(subset)
        rows = self.read_rows(subset)
        assert report.trial_ids == list(rows)
        assert set(report.missing) == self.expected.keys() - rows.keys()
        added, corrected = [], []
        for trial_id, row in rows.items():
            old = self.expected[trial_id]
            is_changed = not np.allclose(row, old, rtol=1e-12, equal_nan=True)
            if is_changed and not np.isnan(row[3:]).all():
                (added if np.isnan(old[3:]).all() else corrected).append(trial_id)
        assert (report.added, report.corrected) == (added, corrected)
        assert report.outside == [key for key, row in rows.items() if row[0] > 90]
        self.expected |= rows


@pytest.mark.parametrize("seed", range(6))
def test_random_edits_leave_optimizer_equal_to_dict_of_rows(tmp_path, seed):
    rng = np.random.default_rng(seed)
    campaign = Campaign(tmp_path / "lab.log", rng)
    steps = [
        campaign.ask_rows,
        campaign.round_settings,
        campaign.reorder_rows,
        campaign.fill_row,
        campaign.fill_value,
        campaign.correct_setting,
        campaign.recalibrate_column,
        campaign.append_replicate,
        campaign.delete_row,
        campaign.reload_sheet,
        campaign.reopen_storage,
        campaign.tell_subset,
        campaign.tell_subset,
    ]
    for step in [*rng.permutation(4 * steps), campaign.reopen_storage]:
        step()
        actual = get_rows(campaign.optimizer)
        assert actual.keys() == campaign.expected.keys(), step
        for trial_id, row in actual.items():
            assert_allclose(row, campaign.expected[trial_id], rtol=1e-12)


@pytest.mark.parametrize(
    ("space", "variables"),
    [
        ([(0, 1), Integer(1, 3)], ["x0", "x1"]),
        (Space({"a": [1, 2], "b": (0, 1)}, {"b": ("a", [2])}), ["a", "b"]),
    ],
)
def test_frame_has_blank_columns_for_all_known_results(space, variables):
    optimizer = SAMOEA(space, random_state=0)
    sheet = optimizer.ask(4, as_frame=True)
    assert list(sheet) == ["trial_id", *variables, "f0"]
    assert optimizer.tell(sheet.assign(f0=1, f1=2, g0=3)).added == list(sheet.trial_id)
    sheet = optimizer.ask(1, as_frame=True)
    assert list(sheet.columns[sheet.isna().all()])[-3:] == ["f0", "f1", "g0"]


def test_missing_pandas_leaves_nothing_pending(monkeypatch):
    optimizer = open_optimizer()
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pandas"):
        optimizer.ask(2, as_frame=True)
    assert not optimizer.pending


def test_blanks_keep_results_unless_replace_is_true(tmp_path):
    optimizer = open_optimizer(tmp_path / "lab.log")
    sheet = tell_sheet(optimizer)
    sheet.loc[0, OBJECTIVES] = np.nan
    sheet.loc[1, OBJECTIVES] = [np.nan, 9]
    with pytest.warns(UserWarning, match="blanks.*kept.*replace=True"):
        optimizer.tell(sheet)
    assert optimizer.result().F.tolist() == [[0, 1], [2, 9], [4, 5]]
    assert optimizer.tell(sheet, replace=True).pending == [sheet.trial_id[0]]
    optimizer = open_optimizer(tmp_path / "lab.log")
    assert_allclose(optimizer.result().F, [[np.nan, 9], [4, 5]])
    assert len(optimizer.pending) == 1


def test_ids_of_another_campaign_add_rows():
    optimizer = open_optimizer()
    tell_sheet(optimizer)
    foreign = tell_sheet(open_optimizer(seed=1))
    for added in (list(foreign.trial_id), []):
        report = optimizer.tell(pl.DataFrame(foreign.to_dict("list")))
        assert (report.added, report.corrected) == (added, [])
    assert len(optimizer.result().F) == 6


@pytest.mark.parametrize("dtype", [int, float, str])
def test_own_ids_are_kept_whatever_their_type(tmp_path, dtype):
    optimizer = open_optimizer(tmp_path / "lab.log")
    table = pd.DataFrame(optimizer.ask(2)).assign(trial_id=[0, 7], cost=1.0)
    table["yield"] = 2.0
    assert (optimizer.tell(table).added, optimizer.pending) == ([0, 7], [])
    table = table.astype({"trial_id": dtype}).assign(cost=3.0)
    assert open_optimizer(tmp_path / "lab.log").tell(table).corrected == [0, 7]


def test_row_near_a_pending_point_does_not_take_its_id():
    optimizer = open_optimizer()
    sheet = optimizer.ask(1, as_frame=True)
    optimizer.tell(sheet[list(VARIABLES)].round(1), [[1, 2]])
    sheet[OBJECTIVES] = [[3, 4]]
    optimizer.tell(sheet)
    assert optimizer.result().F.tolist() == [[1, 2], [3, 4]]


def test_separate_results_fill_pending_ids_and_replicate_finished_ones():
    optimizer = open_optimizer()
    sheet = optimizer.ask(2, as_frame=True).assign(heat=50)
    assert optimizer.tell(sheet, [[1, 2], [3, 4]]).added == list(sheet.trial_id)
    assert not optimizer.pending
    optimizer.tell(sheet[:1], [[5, 6]])
    optimizer.tell(sheet[:1], [[7, 8]], replace=True)
    assert optimizer.result().F.tolist() == [[7, 8], [3, 4], [5, 6]]


def test_report_has_an_entry_for_each_row_and_duplicate_ids_raise():
    optimizer = open_optimizer()
    sheet = tell_sheet(optimizer)
    first, _, third = sheet.trial_id
    assert optimizer.tell(sheet.reindex([0, 9, 2])).trial_ids == [first, None, third]
    with pytest.raises(ValueError, match=f"2 rows have the trial_id '{first}'"):
        optimizer.tell(sheet.iloc[[0, 1, 0]].assign(cost=9))
    assert optimizer.result().F[:, 1].tolist() == [1, 3, 5]


def test_removal_is_atomic_and_refits_the_predictions():
    optimizer = open_optimizer()
    sheet = tell_sheet(optimizer, 6).assign(cost=[1, 1, 1, 1, 1, 3])
    optimizer.tell(sheet)
    assert optimizer.predict(sheet)[5, 1] > 1.2
    with pytest.raises(ValueError, match="No trial has the trial_id 'typo'"):
        optimizer.remove_trials([sheet.trial_id[0], "typo"])
    optimizer.remove_trials(sheet.trial_id[5])
    assert len(optimizer.result().F) == 5
    assert_allclose(optimizer.predict(sheet)[:, 1], 1, atol=0.01)


def test_cancelled_id_is_not_reused(tmp_path):
    def reopen():
        return SAMOEA({"a": [1]}, storage=tmp_path / "lab.log")

    cancelled = reopen().ask(1, as_frame=True).trial_id
    reopen().remove_trials(cancelled)
    assert reopen().ask(1, as_frame=True).trial_id[0] != cancelled[0]
