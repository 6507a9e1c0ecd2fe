import numpy as np
import pandas as pd
import pytest

from skdominance._tabular.frames import (
    find_categorical_columns,
    read_columns,
    read_rows,
)

COLUMNS = {"size": [1, 2], "color": ["red", "blue"]}
ROWS = [{"size": 1, "color": "red"}, {"size": 2, "color": "blue"}]


@pytest.mark.parametrize("table", [COLUMNS, ROWS, pd.DataFrame(COLUMNS)])
def test_all_labeled_containers_give_equal_rows_and_columns(table):
    assert read_rows(table) == ROWS
    assert {name: list(v) for name, v in read_columns(table).items()} == COLUMNS


@pytest.mark.parametrize("table", [np.eye(2), [[1, 2]], "results.csv"])
def test_unlabeled_containers_return_none(table):
    assert read_rows(table) is None
    assert read_columns(table) is None
    assert find_categorical_columns(table) == set()


def test_absent_keys_and_none_rows_are_read_as_none():
    columns = read_columns([{"a": 1}, None, {"b": 2}])
    assert columns["a"].tolist() == [1, None, None]


def test_categorical_columns_are_found_by_dtype():
    frame = pd.DataFrame(COLUMNS).astype({"size": "category"})
    assert find_categorical_columns(frame) == {"size"}
