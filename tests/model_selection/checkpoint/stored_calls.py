"""The searches behind the checkpoints in tests/data/search_v1 and search_v2.

``python stored_calls.py OUTPUT_DIRECTORY [NAME ...]`` writes fixtures with the
installed release. Each holds a journal, and its evaluations' parameters and scores.
Format 1 fixtures come from commit fbc7481; the latest format 2 ones from 140e34a.
Never rewrite a committed fixture: if it no longer opens, the format needs a migration.
"""

import gzip
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.stats import loguniform, randint
from sklearn.feature_selection import f_classif
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler
from sklearn.tree import DecisionTreeClassifier

from skdominance import SAMOMSSearchCV
from skdominance.model_selection import SVMSpace
from skdominance.preprocessing import TableEncoder


def make_numeric_data(n_rows=72):
    """Use integer arithmetic, so that every machine gets the same bytes."""
    rows = np.arange(n_rows)[:, None]
    X = (rows * rows * [3, 5, 7, 11] + rows * [17, 29, 41, 53]) % [101, 103, 107, 109]
    y = (X[:, 0] + X[:, 1] > 100) ^ (rows[:, 0] % 13 == 0)
    return {"X": X / 8, "y": y.astype(np.int64)}


def make_frame_data():
    X, y = make_numeric_data().values()
    rows = np.arange(len(y))
    frame = pd.DataFrame(
        {
            "size": np.where(rows % 9 == 0, np.nan, X[:, 0]),
            "age": X[:, 1],
            "grade": rows % 4,
            "town": [["Ely", "Rye", "Wem"][k] for k in (rows % 2 + y)],
        }
    )
    return {"X": frame, "y": [["no", "yes"][label] for label in y]}


def make_weighted_data():
    data, rows = make_numeric_data(), np.arange(72) % 60  # the last rows are duplicates
    extras = {"sample_weight": [1 + row % 3 for row in rows], "groups": rows % 12}
    return {name: values[rows] for name, values in data.items()} | extras


def make_regression_data():
    X = make_numeric_data()["X"]
    return {"X": X, "y": X[:, 0] * X[:, 1] / 4 + X[:, 2] + np.arange(len(X)) % 5}


def _make_search(*args, **options):
    defaults = {"n_iter": 8, "n_repeats": 2, "random_state": 0}
    return SAMOMSSearchCV(*args, **defaults | options)


TREE = DecisionTreeClassifier(random_state=0)
DEPTHS = {"max_depth": randint(1, 9), "ccp_alpha": loguniform(1e-4, 0.1)}
CUSTOM_SPACE = SVMSpace(
    scalers=["minmax", RobustScaler()],
    selectors=[None, f_classif],
    kernels=["rbf", "poly"],
    C=(1, 50),
)
PAPER = SAMOMSSearchCV.from_paper(n_iter=12, n_repeats=2, random_state=0)
#: The search, the arguments of its `fit`, and the number of evaluations removed from
#: the end of its journal to simulate an interruption.
FORMAT_1_CALLS = {
    "default": (_make_search(n_iter=24, n_repeats="auto"), make_numeric_data(), 0),
    "default_frame": (_make_search(scoring="balanced_accuracy"), make_frame_data(), 3),
    "default_stages": (_make_search(cv=2), make_numeric_data(3000), 0),
    "default_weighted": (_make_search(random_state=None), make_weighted_data(), 0),
    "default_own_parts": (_make_search(None, CUSTOM_SPACE), make_numeric_data(), 0),
    "paper": (PAPER, make_numeric_data(), 4),
    "paper_frame": (PAPER, make_frame_data(), 0),
    "tree": (_make_search(TREE, DEPTHS, n_iter=10), make_weighted_data(), 3),
    "tree_stages": (
        _make_search(TREE, DEPTHS, n_iter=24, cv=2, max_samples=3000),
        make_numeric_data(3000),
        0,
    ),
    "tree_grid": (
        _make_search(
            TREE,
            [{"max_depth": (1, 3)}, {"class_weight": [None, {0: 2, 1: 1}]}],
            scoring=["f1", "precision_macro"],
            refit="f1",
            cv=KFold(3),
            return_train_score=True,
        ),
        make_numeric_data(),
        1,
    ),
    "ridge": (
        _make_search(Ridge(), {"alpha": loguniform(0.1, 1e3)}, cv=ShuffleSplit(3)),
        make_numeric_data(),
        0,
    ),
    "tree_encoder": (
        _make_search(
            make_pipeline(TableEncoder(), TREE),
            {"decisiontreeclassifier__max_depth": [1, 2, 4]},
        ),
        make_frame_data(),
        0,
    ),
}
FORMAT_2_CALLS = {
    "default": (_make_search(n_iter=16), make_numeric_data(), 3),
    "default_frame": FORMAT_1_CALLS["default_frame"],
    "default_regression": (_make_search(task="regression"), make_regression_data(), 3),
    "default_stages": (_make_search(cv=2, n_iter=6), make_numeric_data(1500), 1),
    "default_weighted": (_make_search(random_state=None), make_weighted_data(), 3),
    "paper": FORMAT_1_CALLS["paper"],
    "ridge": FORMAT_1_CALLS["ridge"],
    "tree": FORMAT_1_CALLS["tree"],
    "tree_grid": FORMAT_1_CALLS["tree_grid"],
}
CALLS = {1: FORMAT_1_CALLS, 2: FORMAT_2_CALLS}


def get_result_rows(search):
    """Return each row's parameters and mean score, after a JSON round trip."""
    results = search.cv_results_
    scores = results.get("mean_test_score", results.get("mean_test_f1"))
    rows = list(zip(results["params"], scores.tolist(), strict=True))
    return json.loads(json.dumps(rows, default=lambda part: type(part).__name__))


def write_fixture(output_directory, name):
    search, data, n_removed = FORMAT_2_CALLS[name]
    with TemporaryDirectory() as directory:
        path = Path(directory, "run.log")
        rows = get_result_rows(search.set_params(storage=path).fit(**data))
        lines = path.read_text().splitlines(keepends=True)
    stored = {
        "log": "".join(lines[: -n_removed or None]),
        "rows": rows[: -n_removed or None],
    }
    compressed = gzip.compress(json.dumps(stored).encode(), mtime=0)
    Path(output_directory, f"{name}.json.gz").write_bytes(compressed)


if __name__ == "__main__":
    for call in sys.argv[2:] or FORMAT_2_CALLS:
        write_fixture(sys.argv[1], call)
