"""Optimiser checkpoints of format 2, written by commit 140e34a.

``python test_optimizer_formats.py OUTPUT_DIRECTORY`` writes fixtures with the installed
release. Never rewrite a committed fixture: if it no longer opens, add a migration.
"""

import gzip
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skdominance._checkpoint import StorageMismatchError
from skdominance.optimize import SAMOEA, Integer, Real, Space, minimize

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "data" / "optimizer_v2"
BOUNDS = [(0, 1)] * 2
RESULTS_TABLE = pd.DataFrame(
    [
        [40.0, "water", 2, 31.0, 2.0],
        [95.0, "water", 1, 80.0, 6.5],  # out of bounds
        [60.0, "ethanol", None, None, 4.0],  # one objective is missing
        [25.5, "ethanol", None, None, None],  # failed
        [70.0, "water", 4, 55.0, 5.0],
    ],
    columns=["heat", "solvent", "washes", "yield", "cost"],
)


def make_objective(calls):
    # The fixture holds a fingerprint of these two names and of the inner bytecode.
    def evaluate_point(x):
        calls.append(x)
        if x[0] > 0.85:
            raise RuntimeError("diverged")
        return [x[0], (1 - x[0]) ** 2 + x[1]], [x[1] - 0.8]

    return evaluate_point


def run_minimize(path, objective, n_evals, **options):
    evaluated = [[0.5, 0.5]], [[0.5, 0.75]], [[-0.3]]
    return minimize(
        objective,
        BOUNDS,
        n_evals=n_evals,
        evaluated=evaluated,
        storage=path,
        random_state=0,
        **options,
    )


def open_ask_tell(path):
    variables = {
        "heat": Real(20, 90, step=0.5),
        "solvent": ["water", "ethanol"],
        "washes": Integer(1, 4),
    }
    return SAMOEA(
        Space(variables, {"washes": ("solvent", ["water"])}),
        directions={"yield": "maximize", "cost": "minimize"},
        storage=path,
        random_state=0,
    )


def open_paper(path):
    return SAMOEA.from_paper(BOUNDS, storage=path, random_state=0)


def evaluate_batch(X):
    return np.c_[X[:, 0], (1 - X[:, 0]) ** 2 + X[:, 1]]


def to_json(result, pending=()):
    """Return the evaluations and the pending points as JSON values."""
    return {
        "X": np.asarray(result.X).tolist(),
        "F": result.F.tolist(),
        "status": result.to_frame()["status"].tolist(),
        "pending": np.asarray(pending).tolist(),
    }


def record_minimize(path):
    """Interrupt a run at its 15th evaluation, in the middle of a batch."""
    calls = InterruptingList(max_length=14)
    with pytest.raises(KeyboardInterrupt) as raised:
        run_minimize(path, make_objective(calls), n_evals=20)
    return to_json(raised.value.result)


class InterruptingList(list):
    def __init__(self, max_length):
        self.max_length = max_length

    def append(self, item):
        if len(self) == self.max_length:
            raise KeyboardInterrupt
        super().append(item)


def record_ask_tell(path):
    """Tell a table, correct one of its rows, and leave two points pending."""
    optimizer = open_ask_tell(path)
    optimizer.tell(RESULTS_TABLE.replace(31.0, 13.0))
    optimizer.tell(RESULTS_TABLE)
    optimizer.tell(optimizer.ask(3)[1], {"yield": 47.0, "cost": 3.0})
    return to_json(optimizer.result(), optimizer.pending)


def record_paper(path):
    """Evaluate the initial population and one generation; leave the next pending."""
    optimizer = open_paper(path)
    for _ in range(2):
        X = optimizer.ask()
        optimizer.tell(X, evaluate_batch(X))
    optimizer.ask()
    return to_json(optimizer.result(), optimizer.pending)


def restore_fixture(name, path):
    """Write the fixture's journal to `path`, and return the expected contents."""
    compressed = (FIXTURE_DIRECTORY / f"{name}.json.gz").read_bytes()
    fixture = json.loads(gzip.decompress(compressed))
    path.write_bytes(fixture["log"].encode())
    return fixture


def assert_matches_fixture(optimizer, fixture):
    actual = to_json(optimizer.result(), optimizer.pending)
    np.testing.assert_equal(actual, {key: fixture[key] for key in actual})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.log"


@pytest.mark.filterwarnings("ignore:.*diverged:RuntimeWarning")
def test_interrupted_minimize_evaluates_only_the_remaining_points(path):
    fixture = restore_fixture("minimize", path)
    # Bytecode, and so the objective's fingerprint, differs between Python versions.
    check_func = fixture["python"] == list(sys.version_info[:2])
    calls = []
    for _ in range(2):
        result = run_minimize(path, make_objective(calls), 20, check_func=check_func)
        assert len(calls) == 20 - 14
        assert_array_equal(result.X, [*fixture["X"], *calls])
        assert_array_equal(result.F[:15], fixture["F"])
    failed = [i for i, status in enumerate(fixture["status"]) if status == "failed"]
    assert failed
    assert all("diverged" in result.errors[index] for index in failed)
    is_complete = np.isfinite(result.F[:, 0])
    assert_allclose(result.G[is_complete, 0], result.X[is_complete, 1] - 0.8)
    assert path.read_text().startswith(fixture["log"])


def test_minimize_rejects_another_objective(path):
    fixture = restore_fixture("minimize", path)
    with pytest.raises(StorageMismatchError, match="func"):
        run_minimize(path, lambda x: (x, [0.0]), 20)
    assert path.read_text() == fixture["log"]


def test_ask_tell_restores_results_and_pending_points(path):
    fixture = restore_fixture("ask_tell", path)
    optimizer = open_ask_tell(path)
    assert_matches_fixture(optimizer, fixture)
    assert len(optimizer.pending) == 2
    optimizer.tell(fixture["pending"][0], {"yield": 50.0, "cost": 3.5})
    (proposed,) = optimizer.ask(1)
    assert proposed not in fixture["X"] + fixture["pending"]
    reopened = open_ask_tell(path)
    assert list(reopened.result().X) == [*fixture["X"], fixture["pending"][0]]
    assert list(reopened.pending) == [fixture["pending"][1], proposed]
    assert path.read_text().startswith(fixture["log"])


def test_ask_tell_recognizes_the_stored_results_table(path):
    fixture = restore_fixture("ask_tell", path)
    optimizer = open_ask_tell(path)
    optimizer.tell(RESULTS_TABLE)
    assert_matches_fixture(optimizer, fixture)
    optimizer.tell(RESULTS_TABLE[2:4].fillna({"yield": 20.0, "cost": 1.0}))
    fixture["F"][2:4] = [[20.0, 4.0], [20.0, 1.0]]  # format 2 stored blanks as failures
    assert_array_equal(open_ask_tell(path).result().F, fixture["F"])


def test_stored_trials_get_stable_ids_that_correct_and_remove(path):
    fixture = restore_fixture("ask_tell", path)
    table = open_ask_tell(path).result().to_frame()
    assert table["trial_id"].is_unique
    report = open_ask_tell(path).tell(table)
    assert (report.added, report.corrected, len(report.missing)) == ([], [], 2)
    table.loc[4, ["heat", "yield"]] = [75.0, 58.0]
    assert open_ask_tell(path).tell(table).corrected == [table["trial_id"][4]]
    open_ask_tell(path).remove_trials([table["trial_id"][0], report.missing[0]])
    optimizer = open_ask_tell(path)
    assert_array_equal(optimizer.result().F, table[["yield", "cost"]][1:])
    assert optimizer.tell(table[1:]).missing == report.missing[1:]
    assert optimizer.pending == fixture["pending"][1:]
    assert path.read_text().startswith(fixture["log"])


def test_format_1_trials_get_stable_ids(path):
    path.write_bytes((FIXTURE_DIRECTORY.parent / "minimize_v1.log").read_bytes())
    labels = [trial.label for trial in SAMOEA(BOUNDS, storage=path).finished_trials]
    assert len(set(labels)) == 11
    SAMOEA(BOUNDS, storage=path).remove_trials(labels[3])
    del labels[3]
    assert [t.label for t in SAMOEA(BOUNDS, storage=path).finished_trials] == labels


def test_paper_strategy_resumes_with_the_same_next_generation(path):
    fixture = restore_fixture("paper", path)
    optimizer = open_paper(path)
    assert_matches_fixture(optimizer, fixture)
    assert len(fixture["X"]) > 20
    assert_allclose(ask_next_generation(optimizer), fixture["next_generation"])
    assert len(open_paper(path).result().X) == len(fixture["X"] + fixture["pending"])
    assert path.read_text().startswith(fixture["log"])


def ask_next_generation(optimizer):
    X = optimizer.pending
    optimizer.tell(X, evaluate_batch(X))
    return optimizer.ask()


def write_fixture(output_directory, name, record_run):
    with TemporaryDirectory() as directory:
        path = Path(directory, "run.log")
        fixture = record_run(path)
        fixture |= {"log": path.read_text(), "python": sys.version_info[:2]}
        if name == "paper":
            fixture["next_generation"] = ask_next_generation(open_paper(path)).tolist()
    compressed = gzip.compress(json.dumps(fixture).encode(), mtime=0)
    Path(output_directory, f"{name}.json.gz").write_bytes(compressed)


if __name__ == "__main__":
    write_fixture(sys.argv[1], "minimize", record_minimize)
    write_fixture(sys.argv[1], "ask_tell", record_ask_tell)
    write_fixture(sys.argv[1], "paper", record_paper)
