import numpy as np
import pytest

from benchmarks import _common


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(_common, "RESULTS_DIRECTORY", tmp_path / "results")
    return _common.RecordStore("suite")


def test_a_recorded_run_is_not_measured_again(store):
    first = store.ensure_record(lambda: {"scores": np.arange(2)}, method="a", seed=0)
    assert first["scores"][1] == 1
    assert store.ensure_record(pytest.fail, method="a", seed=0)["scores"] == [0, 1]
    assert (
        store.ensure_record(lambda: {"scores": []}, method="a", seed=1)["scores"] == []
    )


def test_discard_removes_only_earlier_matches(store):
    store.append_record({"method": "a", "error": 1})
    store.append_record({"method": "b", "error": 2})
    store.discard_records(method="a")
    store.append_record({"method": "a", "error": 3})
    assert [record["error"] for record in store.load_records()] == [2, 3]


def test_truncated_record_does_not_corrupt_others(store):
    store.append_record({"error": 1})
    store.append_record({"error": 2})
    store.path.write_text(store.path.read_text()[:-3])
    store.append_record({"error": 3})
    assert store.load_records() == [{"error": 1}, {"error": 3}]
