import hashlib
from urllib.request import urlopen

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

from skdominance.datasets import _ida
from skdominance.datasets._ida import fetch_ida

X = np.array([[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]])
y = np.array([-1, -1, -1, 1, 1, 1])


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    """Mock the download with a small local file in the collection's format."""
    path = tmp_path / "benchmarks.mat"
    banana = {
        "x": X,
        "t": y[:, None].astype(float),
        "train": np.array([[1, 2, 4, 5], [6, 5, 3, 2]], dtype=np.uint16),
        "test": np.array([[3, 6], [1, 4]], dtype=float),
    }
    titanic = {
        "x": X[2:4],
        "t": y[2:4, None],
        "train": np.array([[2, 1, 2], [1, 2, 1]]),
        "test": np.array([[1, 2], [2, 2]]),
    }
    savemat(path, {"heart": banana | {"x": -X}, "banana": banana, "titanic": titanic})
    monkeypatch.setattr("urllib.request.urlopen", lambda *_: urlopen(path.as_uri()))
    monkeypatch.setattr(_ida, "_SHA256", hashlib.sha256(path.read_bytes()).hexdigest())
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path / "default"))
    return path


def test_partitions_are_zero_based_and_serve_as_cv():
    data, target, splits = fetch_ida("banana").values()
    assert_array_equal(data, X, strict=True)
    assert_array_equal(target, y, strict=True)
    assert [(train.tolist(), test.tolist()) for train, test in splits] == [
        ([0, 1, 3, 4], [2, 5]),
        ([5, 4, 2, 1], [0, 3]),
    ]
    assert_array_equal(cross_val_score(SVC(), data, target, cv=splits), [1, 1])


def test_deduplicated_rows_are_restored():
    data, target, splits = fetch_ida("titanic").values()
    assert_array_equal(data, X[[2, 2, 3, 3, 3]])
    assert_array_equal(fetch_ida("titanic", return_X_y=True)[1], target)
    assert [target[train].tolist() for train, _ in splits] == [[1, -1, 1], [-1, 1, -1]]
    assert all(sorted(np.concatenate(split)) == list(range(5)) for split in splits)


def test_download_is_cached_for_all_datasets(source, tmp_path):
    fetch_ida("banana", data_home=tmp_path / "new")
    source.unlink()
    data, target = fetch_ida("heart", data_home=tmp_path / "new", return_X_y=True)
    assert_array_equal(data, -X)
    assert_array_equal(target, y)
    assert (tmp_path / "new" / "ida" / "benchmarks.mat").exists()


def test_checksum_mismatch_raises(source):
    source.write_bytes(source.read_bytes() + b"\0")
    with pytest.raises(OSError, match="SHA256"):
        fetch_ida("banana")


def test_unknown_name_raises_before_download(tmp_path):
    with pytest.raises(ValueError, match=r"diabetis.*got 'diabetes'"):
        fetch_ida("diabetes")
    assert not (tmp_path / "default").exists()
