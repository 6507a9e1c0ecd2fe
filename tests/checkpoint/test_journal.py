import errno
import os
import shutil
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage
from scipy import stats
from sklearn.model_selection import KFold

from skdominance._checkpoint import Journal, Record, StorageMismatchError
from skdominance._checkpoint.format1 import describe_space_format1
from skdominance.optimize import SAMOEA, Integer, Real, Space, minimize

JOB = {"data": "abc", "folds": [1, 2], "fill": float("nan")}
DIRECTIONS = ["minimize", "maximize"]
RECORDS = [
    Record({"x": 0.1}, [1.0, 2.0], {"scores": [0.5, 0.25]}, [-1.0] * 11 + [3.0]),
    Record({"x": None}, None, {"error": "ValueError: é"}, []),
]
VERSION_1 = Path(__file__).parents[1] / "data" / "checkpoint-v1.jsonl"


@pytest.fixture
def path(tmp_path):
    with Journal(
        tmp_path / "run.log", JOB, DIRECTIONS, {"seed": np.int64(7)}
    ) as journal:
        for record in RECORDS:
            journal.append(record)
    return journal.path


def test_reopening_returns_the_initial_state_and_records(path):
    with Journal(path, JOB, DIRECTIONS, {"seed": 8}) as journal:
        assert (journal.state, journal.progress) == ({"seed": 7}, None)
        assert journal.get_records() == RECORDS
        journal.save_progress([1])
        journal.save_progress([2])
    with Journal(path, JOB, DIRECTIONS) as journal:
        assert journal.progress == [2]


def test_optuna_loads_the_file(path):
    storage = JournalStorage(JournalFileBackend(str(path)))
    study = optuna.load_study(study_name=None, storage=storage)
    assert [d.name for d in study.directions] == ["MINIMIZE", "MAXIMIZE"]
    assert [t.state.name for t in study.trials] == ["COMPLETE", "FAIL"]


def test_fingerprint_mismatch_names_the_key(path):
    path.write_bytes(before := path.read_bytes() + b'{"torn')
    with pytest.raises(
        ValueError, match=r"differs in: folds \(stored: \[1, 2\]; now"
    ) as caught:
        Journal(path, JOB | {"folds": [1, 3]}, DIRECTIONS)
    assert caught.value.names == ("folds",)
    assert path.read_bytes() == before
    Journal(path, JOB, DIRECTIONS).close()


@pytest.mark.parametrize(
    "content", [b"a,b", b"a,b\n1,2\n", b"{}\n", b"[1]\n", b"\xff\0\n"]
)
def test_a_non_checkpoint_file_is_not_modified(tmp_path, content):
    (path := tmp_path / "notes").write_bytes(content)
    with pytest.raises(ValueError, match="not a skdominance checkpoint"):
        Journal(path, JOB, DIRECTIONS)
    assert path.read_bytes() == content


def test_a_newer_format_raises(path, monkeypatch):
    monkeypatch.setattr("skdominance._checkpoint.journal.FORMAT_VERSION", 2)
    with pytest.raises(ValueError, match=r"version 3.*Upgrade"):
        Journal(path, JOB, DIRECTIONS)


def test_no_changed_byte_alters_a_record(path):
    original = path.read_bytes()
    n_rejected = 0
    # The final "}\n" is left out: without it, the line is as a crash leaves it.
    offsets = range(len(original) - 3, 0, -5)
    for offset in offsets:
        damaged = bytearray(original)
        damaged[offset] ^= 1
        path.write_bytes(damaged)
        try:
            with Journal(path, JOB, DIRECTIONS) as journal:
                actual = journal.state, journal.get_records()
        except ValueError as error:
            actual = "is damaged" in str(error)
            n_rejected += 1
        assert actual in (True, ({"seed": 7}, RECORDS)), offset
        assert path.read_bytes() == damaged
    assert n_rejected > 0.9 * len(offsets)  # the rest changed the checksum's own key


def test_windows_line_endings_are_accepted(path):
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    with Journal(path, JOB, DIRECTIONS) as journal:
        assert journal.get_records() == RECORDS


@pytest.mark.skipif(sys.platform == "win32", reason="cannot open a directory")
def test_the_directory_is_synced_after_the_rename(tmp_path, monkeypatch):
    calls = []

    def record_fsync(descriptor):
        is_directory = os.path.samestat(os.fstat(descriptor), tmp_path.stat())
        calls.append((is_directory, (tmp_path / "run.log").exists()))
        if is_directory:
            raise OSError(errno.EINVAL, "not supported by this file system")

    monkeypatch.setattr("os.fsync", record_fsync)
    Journal(tmp_path / "run.log", JOB, DIRECTIONS).close()
    assert calls == [(False, False), (True, True)]


@pytest.mark.parametrize("name", [".", "missing/run.log"])
def test_an_invalid_path_raises(tmp_path, name):
    with pytest.raises(ValueError, match="file in an existing directory"):
        Journal(tmp_path / name, JOB, DIRECTIONS)


@pytest.mark.parametrize("n_lost", [1, 40])
def test_a_truncated_last_record_is_dropped(path, n_lost):
    path.write_bytes(path.read_bytes()[:-n_lost])
    with Journal(path, JOB, DIRECTIONS) as journal:
        assert journal.get_records() == RECORDS[:1]
        journal.append(RECORDS[1])
    with Journal(path, JOB, DIRECTIONS) as journal:
        assert journal.get_records() == RECORDS


def test_a_second_writer_raises(path):
    first = Journal(path, JOB, DIRECTIONS)
    with pytest.raises(ValueError, match="in use by another live run"):
        Journal(path, JOB, DIRECTIONS)
    first.close()
    first.save_progress("still the latest")
    with Journal(path, JOB, DIRECTIONS) as second:
        second.append(RECORDS[0])
    with pytest.raises(ValueError, match="Another run has written"):
        first.append(RECORDS[0])


@pytest.mark.skipif(sys.platform == "win32", reason="releases locks after a delay")
def test_the_lock_is_released_when_its_process_is_killed(path):
    code = "import sys; from skdominance._checkpoint import Journal; nan = float('nan')"
    code += f"\nj = Journal(sys.argv[1], {JOB}, None); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, path], **pipes) as process:
        process.stdout.readline()
        with pytest.raises(ValueError, match="in use by another live run"):
            Journal(path, JOB, DIRECTIONS)
        process.kill()
    with Journal(path, JOB, DIRECTIONS) as journal:
        assert journal.get_records() == RECORDS


def test_the_first_success_sets_the_number_of_objectives(tmp_path):
    with Journal(tmp_path / "run.log", JOB, None, "state") as journal:
        journal.save_progress("progress")
        journal.append(RECORDS[1])
        journal.append(RECORDS[0])
    with Journal(tmp_path / "run.log", JOB, None) as journal:
        assert (journal.state, journal.progress) == ("state", "progress")
        assert journal.get_records() == RECORDS[::-1]


def test_a_stored_file_of_version_1_resumes(tmp_path):
    calls = []

    def evaluate_point(point):
        calls.append(point)
        return [point["x"], point["n"] - point["x"]], [point["x"] - 0.8]

    space = {"x": (0.0, 1.0), "n": Integer(1, 5), "kind": ["a", None]}
    storage = shutil.copy(VERSION_1, tmp_path)
    result = minimize(
        evaluate_point, space, n_evals=10, directions=DIRECTIONS, storage=storage
    )
    assert len(calls) == 4
    assert result.F.tolist() == [evaluate_point(point)[0] for point in result.X]


def copy_data_file(name, directory):
    return Path(shutil.copy(VERSION_1.with_name(name), directory))


def test_minimize_resumes_version_1_and_only_appends(tmp_path):
    path = copy_data_file("minimize_v1.log", tmp_path)
    calls = []
    before = path.read_bytes()

    def evaluate_point(x):
        calls.append(x)
        return [x[0], (1 - x[0]) ** 2 + x[1]], [x[1] - 0.8]

    evaluated = [[0.5, 0.5]], [[0.5, 0.75]], [[-0.3]]
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="1 of 17 .* no mesh"):
            result = minimize(
                evaluate_point,
                [(0, 1)] * 2,
                n_evals=16,
                evaluated=evaluated,
                storage=path,
            )
    assert len(calls) == 6
    assert result.X[:11, 0].round(2).tolist() == [
        *(0.5, 0.08, 0.97, 0.52, 0.67, 0.75, 0.78, 0.39, 0.09, 0.15, 0.54)
    ]
    assert path.read_bytes().startswith(before)


def test_ask_and_tell_of_version_1_keeps_its_pending_points(tmp_path):
    path = copy_data_file("ask_tell_v1.log", tmp_path)

    def open_optimizer(max_heat):
        variables = {
            "heat": Real(20, max_heat),
            "dose": Real(0.01, 10, log=True),
            "solvent": ["water", None, (1, 2)],
            "washes": Integer(1, 4),
            "rate": stats.loguniform(0.1, 10),
            "mesh": [10, 20, 40],
        }
        space = Space(variables, {"washes": ("solvent", ["water"])})
        return SAMOEA(space, directions=["maximize", "minimize"], storage=path)

    with pytest.raises(StorageMismatchError, match="space"):
        open_optimizer(100)  # its genes would mean other values
    assert path.read_bytes() == VERSION_1.with_name(path.name).read_bytes()
    for max_heat in (90, 100):
        result = open_optimizer(max_heat).result()
        pending = open_optimizer(max_heat).pending
        assert [p["heat"] for p in result.X] == [30.1, 38.4, 73.0, 60.7, 90.0]
        assert [p["solvent"] for p in result.X] == [(1, 2), None, None, "water", (1, 2)]
        assert (result.F[0, 0], list(result.errors)) == (30.1, [3])
        assert [(p["heat"], p["dose"]) for p in pending] == [(90, 0.01), (90, 10)]


@pytest.mark.parametrize("garbage", [b'{"op_code":4,"wor\n', b"\0\xff\0\n", b"7\n"])
def test_a_corrupt_last_line_is_ignored(path, garbage):
    path.write_bytes(path.read_bytes() + garbage)
    with Journal(path, JOB, DIRECTIONS) as journal:
        journal.append(RECORDS[0])
    study = optuna.load_study(
        study_name=None, storage=JournalStorage(JournalFileBackend(str(path)))
    )
    assert len(study.trials) == len(Journal(path, JOB, DIRECTIONS).get_records()) == 3


def test_earlier_corruption_reports_its_line_number(path):
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join([*lines[:2], "oops\n", *lines[2:]]))
    with pytest.raises(ValueError, match="line 3 cannot be read"):
        Journal(path, JOB, DIRECTIONS)


def test_sibling_files_are_not_modified(tmp_path):
    others = [tmp_path / f"run.{end}" for end in ("draft", "writer", "lock", "tmp")]
    for other in others:
        other.write_text("mine")
    with Journal(tmp_path / "run", JOB, None) as journal:
        journal.append(RECORDS[0])
    assert [other.read_text() for other in others] == ["mine"] * 4


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS])
def test_missing_lock_support_falls_back_or_raises_with_a_remedy(
    tmp_path, monkeypatch, code
):
    def raise_lock_error(*_):
        raise OSError(code, "no locks")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", raise_lock_error)
    with warnings.catch_warnings(action="ignore"):
        try:
            for _ in range(2):
                with Journal(tmp_path / "run.log", JOB, DIRECTIONS) as journal:
                    journal.append(RECORDS[0])
            outcome = len(journal.get_records())
        except OSError as error:
            outcome = "such as a local disk" in str(error) and 2
    assert outcome == 2


def test_a_failed_write_is_rolled_back(path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "disk full")

    with Journal(path, JOB, DIRECTIONS) as journal:
        with monkeypatch.context() as patch:
            patch.setattr("os.fsync", raise_disk_full)
            with pytest.raises(OSError, match="disk full"):
                journal.append(RECORDS[0])
        journal.append(RECORDS[1])
    with Journal(path, JOB, DIRECTIONS) as journal:
        assert journal.get_records() == [*RECORDS, RECORDS[1]]


def test_spaces_are_described_as_version_1_described_them():
    choices = [{"b": {2, 1}}, np.arange(3.0), KFold, partial(max, np.int64(1)), np.sum]
    floats = optuna.distributions.FloatDistribution(0, 1, step=0.25)
    integers = optuna.distributions.IntDistribution(1, 9, step=2)
    space = Space({"c": choices, "p": stats.poisson(2), "f": floats, "i": integers})
    assert describe_space_format1(space) == (
        "Space({'c': Categorical([{'b': {1, 2}}, array((3,), float64, "
        "b0c45303f7f11848), sklearn.KFold, partial(builtins.max, (1), {}), "
        "numpy.sum]), 'p': poisson(2)(), 'f': Stepped(0.0, 1.0, 0.25), "
        "'i': Stepped(1, 9, 2)})"
    )
