"""Results tables without ids: column names, replicates and missing values."""

import io
import pickle
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from skdominance.optimize import SAMOEA, Evolution, Integer, Real, _merging
from skdominance.optimize._strategies._resolve import DEFAULT_EVOLUTION

SPACE = {
    "heat": Real(20, 90, step=0.5),
    "solvent": ["water", "oil", None],
    "mesh": [10, 40],
}
DIRECTIONS = {"yield": "maximize", "cost": "minimize"}
CSV = """note,cost,mesh,solvent,heat,yield
a,3.0,10,water,30,50
b,5.0,40,oil,60.5,70
c,5.0,40,oil,60.5,70
d,9.0,10,,80,60
"""


def read_table(text=CSV, **options):
    return pd.read_csv(io.StringIO(text), **options)


@pytest.fixture
def reopen(tmp_path):
    path = tmp_path / "lab.log"
    return lambda space=SPACE: SAMOEA(space, directions=DIRECTIONS, storage=path)


@pytest.mark.parametrize(
    "table",
    [
        read_table(),
        read_table(dtype=str),
        read_table(dtype_backend="pyarrow"),
        read_table().convert_dtypes(),
        read_table().to_dict("records"),
        read_table().to_dict("list"),
        pl.read_csv(io.StringIO(CSV)),
        read_table(
            CSV.replace("heat", "Heat ").replace("oil", " \uff2fil") + ",,,,,\n"
        ),
    ],
)
def test_table_columns_are_matched_by_name_in_any_container(table):
    optimizer = SAMOEA(SPACE, directions=DIRECTIONS)
    optimizer.tell(table)
    result = optimizer.result()
    assert result.F.tolist() == [[50, 3], [70, 5], [70, 5], [60, 9]]
    assert result.X[2:] == [
        {"heat": 60.5, "solvent": "oil", "mesh": 40},
        {"heat": 80.0, "solvent": None, "mesh": 10},
    ]
    assert list(result.to_frame().status) == ["front"] * 3 + ["dominated"]


def test_repeated_table_adds_only_new_rows(reopen):
    for table in (
        read_table(),
        read_table()[::-1],
        reopen().result().to_frame(),
        read_table(),
    ):
        reopen().tell(table)
    assert len(reopen().result().F) == 4
    reopen().tell(read_table(CSV + "e,5.0,40,oil,60.5,70\nf,3.0,10,water,30,52\n"))
    assert reopen().result().F[:, 0].tolist() == [50, 70, 70, 60, 70, 52]


@pytest.mark.parametrize(
    ("old", "new"), [("30,50", "30,55"), ("30,50", "35,50"), ("30,50", "35,55")]
)
def test_edited_row_is_added_and_stale_trial_is_reported(reopen, old, new):
    stale = reopen().tell(read_table()).trial_ids[0]
    edited = read_table(CSV.replace(old, new))
    with pytest.warns(UserWarning, match=f"lacks the trials.*{stale}.*remove_trials"):
        report = reopen().tell(edited)
    assert (report.added, report.missing) == (report.trial_ids[:1], [stale])
    assert reopen().result().F[:, 0].tolist() == [50, 70, 70, 60, edited["yield"][0]]
    reopen().remove_trials(report.missing)
    assert repr(reopen().tell(edited)) == "<TellReport: 4 rows>"


def test_recalibrated_column_reports_every_stored_trial(reopen):
    first = reopen().tell(read_table())
    with pytest.warns(UserWarning, match="lacks the trials"):
        report = reopen().tell(read_table().eval("cost = 1.1 * cost"))
    assert (report.missing, report.corrected) == (first.trial_ids, [])


def test_equal_result_at_another_point_overwrites_nothing():
    optimizer = SAMOEA({"heat": (20, 90)}, directions={"yield": "maximize"})
    for heat in (25, 88):
        optimizer.tell({"heat": [50, heat], "yield": [55, 0]})
    assert [point["heat"] for point in optimizer.result().X] == [50, 25, 88]


def test_result_that_rounds_to_a_stored_one_is_a_replicate():
    optimizer = SAMOEA({"x": (0, 1)}, directions={"count": "maximize"})
    for count in (5001, 5000):
        optimizer.tell({"x": 0.5, "count": count})
    assert optimizer.result().F.tolist() == [[5001], [5000]]


def test_planned_rows_are_pending_until_rounded_and_filled_in(tmp_path):
    def reopen():
        space = {"heat": (20, 90), "time": (1, 9)}
        options = {"storage": tmp_path / "lab.log", "n_initial": 36}
        return SAMOEA(space, directions={"yield": "maximize"}, **options)

    table = pd.DataFrame(columns=["heat", "time", "yield"], dtype=float)
    optimizer = reopen()
    for day in range(9):
        table = pd.concat([table, pd.DataFrame(optimizer.ask(4))], ignore_index=True)
        assert len(optimizer.tell(table).pending) == 4
        optimizer = reopen()
        assert (len(optimizer.result().F), len(optimizer.pending)) == (4 * day, 4)
        table = table.round(1)
        table["yield"] = table["heat"] + table["time"]
        assert len(optimizer.tell(table).added) == 4
    optimizer = reopen()
    assert_array_equal(optimizer.result().F[:, 0], table["yield"])
    assert not optimizer.pending


@pytest.mark.parametrize("offset", [0, 1])
def test_work_is_linear_in_the_number_of_replicates(monkeypatch, offset):
    calls = []
    format_value = _merging._format_value
    monkeypatch.setattr(
        _merging, "_format_value", lambda v: calls.append(v) or format_value(v)
    )
    optimizer = SAMOEA({"x": (0, 3)}, directions={"y": "maximize"})
    table = pd.DataFrame({"x": np.arange(400) % 4, "y": np.arange(400) % 3})
    optimizer.tell(table)
    with warnings.catch_warnings(action="ignore"):
        report = optimizer.tell(table.assign(y=table["y"] + offset / 2))
    assert len(report.added) == len(report.missing) == 400 * offset
    assert len(calls) < 25 * len(table)  # 200 per row if replicates were paired


def test_replace_corrects_one_result(reopen):
    point = {"heat": 80, "solvent": None, "mesh": 10}
    reopen().tell(read_table())
    reopen().tell(point, {"cost": 1, "yield": 99}, replace=True)
    result = reopen().result()
    assert (result.F[3].tolist(), result.pareto_indices.tolist()) == ([99, 1], [3])
    reopen().tell(read_table())  # which still holds the replaced values
    assert_array_equal(reopen().result().F, result.F)
    with pytest.raises(ValueError, match="all its replicates"):
        reopen().tell(read_table()[1:2], replace=True)


def test_duplicate_detection_uses_relative_tolerance():
    optimizer = SAMOEA({"x": (0, 1)}, directions={"leak": "minimize"})
    for leak in (2.3e-9, 2e-9, 2.3e-9):
        optimizer.tell({"x": 0.5, "leak": leak})
    assert optimizer.result().F.tolist() == [[2.3e-9], [2e-9]]


def test_partial_row_keeps_known_objectives_and_can_be_completed(reopen):
    row = {"heat": 50, "solvent": "oil", "mesh": 10, "yield": None, "cost": 0.1}
    reopen().tell(read_table())
    reopen().tell(row)
    result = reopen().result()
    assert_array_equal(result.F[4], [np.nan, 0.1])
    assert (result.to_frame().status[4], result.errors) == ("incomplete", {})
    reopen().tell(row | {"yield": 99})
    reopen().tell(row)
    assert reopen().result().F[4:].tolist() == [[99, 0.1]]


def test_row_without_objectives_is_pending_until_completed(reopen):
    reopen().tell(read_table(CSV + "e,,10,oil,50,\n"))
    assert reopen().pending == [{"heat": 50, "solvent": "oil", "mesh": 10}]
    assert (len(reopen().result().F), reopen().result().errors) == (4, {})
    reopen().tell(read_table(CSV + "e,0.1,10,oil,50,99\n"))
    assert (reopen().result().F[4:].tolist(), reopen().pending) == ([[99, 0.1]], [])


@pytest.mark.parametrize("marker", [{"yield": np.inf}, {"status": "Failed"}])
def test_marked_failure_is_stored_once_and_retry_keeps_it(reopen, marker):
    row = {"heat": 50, "solvent": "oil", "mesh": 10, "yield": None, "cost": None}
    for table in (row | marker, row | marker, row | {"yield": 1, "cost": 2}):
        reopen().tell(table)
    assert list(reopen().result().to_frame().status) == ["failed", "front"]


@pytest.mark.parametrize(
    "choices", [["01", "02"], ["1.10", "1.20"], ["1e3", "2e3"], ["NA", "EU"], ["", "a"]]
)
def test_text_choices_survive_a_csv_file(choices):
    optimizer = SAMOEA({"lot": choices}, directions={"y": "maximize"})
    table = pd.DataFrame(points := optimizer.ask(2)).assign(y=[1, 2])
    report = optimizer.tell(read_table(table.to_csv()))
    assert (optimizer.result().X, optimizer.pending, report.outside) == (points, [], [])


def test_ambiguous_choice_raises_and_unknown_choice_warns(reopen):
    with pytest.raises(ValueError, match=r"1\.1 matches several.*dtype=str"):
        SAMOEA({"version": ["1.1", "1.10"]}).tell({"version": 1.1}, 0)
    table = read_table(CSV.replace("water", "watr"))
    with pytest.warns(UserWarning, match="'watr'.*'solvent'; the nearest is 'water'"):
        report = reopen().tell(table)
    assert report.outside == report.trial_ids[:1]
    report = reopen().tell(read_table().assign(trial_id=report.trial_ids))
    assert (report.corrected, report.outside) == (report.trial_ids[:1], [])


@pytest.mark.parametrize(
    ("F", "G", "message"),
    [
        ({"yield": 1, "cost": 2, "mass": 3}, None, "'mass'.*not among the objectives"),
        ([1, 2], {"load": 0, "wear": 1}, "'wear'.*not among the constraints"),
        ([1, 2], {"load": np.True_}, "return a - b"),
        ([1, 2], np.array([False]), "return a - b"),
    ],
)
def test_unknown_names_and_boolean_constraints_raise(F, G, message):
    optimizer = SAMOEA([(0, 1)], directions=DIRECTIONS)
    optimizer.tell([0], [1, 2], {"load": 0})
    with pytest.raises(ValueError, match=message):
        optimizer.tell([1], F, G)


def test_stored_run_reopens_with_other_bounds_and_choices(reopen):
    reopen().tell(read_table())
    narrow = reopen({"heat": (50, 70), "solvent": ["oil", "gin"], "mesh": [20, 40]})
    assert list(narrow.result().to_frame().status) == [
        "outside",
        *["front"] * 2,
        "outside",
    ]
    narrow.tell(points := narrow.ask(8), [[1, 99]] * 8)
    assert all(50 <= p["heat"] <= 70 and p["solvent"] != "water" for p in points)
    wide = reopen(
        {"heat": (0, 99), "solvent": [None, "gin", "oil", "water"], "mesh": (0, 50)}
    )
    assert wide.result().X[4:] == points
    assert wide.result().X[3] == {"heat": 80, "solvent": None, "mesh": 10}
    assert wide.result().pareto_indices.tolist() == [0, 1, 2]


def test_out_of_bounds_rows_train_surrogate():
    optimizer = SAMOEA([(50, 70)], n_initial=2, random_state=0)
    x = np.array([10, 25, 40, 49.2, 75, 85, 100])
    optimizer.tell(x[:, None], (x - 57) ** 2)
    assert not len(optimizer.result().pareto_indices)
    X = optimizer.ask(3)
    assert 50 <= X.min() <= X.max() <= 70
    assert np.abs(X - 57).min() < 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace("9.0", '"9,0"'), r"Row 3.*'9,0'.*decimal="),
        (CSV.replace("30,50", ",50"), "Row 0.*'heat'.*Fill it in"),
        (CSV.replace("5.0,40", "5.0,"), "Row 1.*'mesh'.*missing"),
        (CSV.replace("yield", "gain"), "no 'yield' among"),
        (CSV.replace(",", ";"), "separator"),
        (CSV.replace("note", "Cost").replace("cost", "COST"), "Both 'Cost' and 'COST'"),
    ],
)
def test_errors_name_the_row_and_record_nothing(reopen, text, message):
    with pytest.raises(ValueError, match=message):
        reopen().tell(read_table(text))
    assert not len(reopen().result().F)


def test_column_names_come_from_first_frame_and_are_stored(tmp_path):
    X = pd.DataFrame({"a": [0.1], "b": [0.9]})
    F = pd.DataFrame({"yield": [1], "cost": [2]})
    for order in (1, -1):
        optimizer = SAMOEA([(0, 1)] * 2, storage=tmp_path / "run.log")
        optimizer.tell(X.iloc[:, ::order], F.iloc[:, ::order])
    optimizer.tell([0.1, 0.9], F.iloc[0, ::-1])
    frame = optimizer.result().to_frame()
    assert frame[["a", "b", "yield", "cost"]].values.tolist() == [[0.1, 0.9, 1, 2]] * 3
    with pytest.raises(ValueError, match="holds the objectives"):
        SAMOEA([(0, 1)] * 2, directions={"p": "minimize"}, storage=tmp_path / "run.log")


@pytest.mark.parametrize(
    ("told", "n_pending"),
    [(0.4, 0), (0.435, 0), (0.45, 0), (0.47, 1), (0.62, 1), (0.5, 1)],
)
def test_only_rounding_matches_a_pending_point(told, n_pending):
    optimizer = SAMOEA([(0, 1)], initial_points=[[0.4312]])
    optimizer.ask(1)
    optimizer.tell([told], 1)
    assert len(optimizer.pending) == n_pending


def test_integers_stay_exact_and_decimals_are_numbers():
    assert SAMOEA([Integer(2, 9)] * 2).ask(3).dtype == np.int64
    optimizer = SAMOEA([Integer(0, 2**63 - 1), Real(0, 1)])
    optimizer.tell([2**63 - 3, Decimal("0.5")], Decimal("1.5"))
    assert optimizer.result().X.tolist() == [[2**63 - 3, 0.5]]


def test_partial_evolution_keeps_other_defaults():
    same = Evolution(n_offspring=DEFAULT_EVOLUTION.n_offspring)
    asked = []
    for evolution in (None, same, pickle.loads(pickle.dumps(same))):
        optimizer = SAMOEA([(0, 1)] * 2, evolution=evolution, random_state=0)
        optimizer.tell(X := optimizer.ask(), X**2)
        asked.append(optimizer.ask(4).tolist())
    assert asked[0] == asked[1] == asked[2]


def test_optimizer_with_storage_is_picklable(reopen):
    reopen().tell(read_table()[:2])
    pickle.loads(pickle.dumps(reopen())).tell(read_table())
    assert len(reopen().result().F) == 4
