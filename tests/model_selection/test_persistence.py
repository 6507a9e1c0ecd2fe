import io
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skdominance import SAMOMSSearchCV
from skdominance.model_selection import FullModelSpace, SVMSpace

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 3))
y = X[:, 0] + (X[:, 1] > 0) + 0.3 * rng.normal(size=400)


def copy_with_joblib(search):
    joblib.dump(search, file := io.BytesIO())
    return joblib.load(io.BytesIO(file.getvalue()))


def copy_with_skops(search):
    skops = pytest.importorskip("skops.io")
    data = skops.dumps(search)
    return skops.loads(data, trusted=skops.get_untrusted_types(data=data))


@pytest.fixture(scope="module", params=["regression", "classification"])
def fitted(request):
    frame = pd.DataFrame(X).add_prefix("x")
    frame["colour"] = np.resize(["red", "blue", None], 400)
    frame["day"] = pd.date_range("2020", periods=400, tz="Europe/Paris")
    search = SAMOMSSearchCV(task=request.param, n_iter=3, random_state=0)
    return search.fit(frame, y if request.param == "regression" else y > 0), frame[:1]


@pytest.mark.parametrize("copy_search", [copy_with_joblib, copy_with_skops])
def test_saved_search_predicts_and_explains_alike(fitted, copy_search):
    search, row = fitted
    loaded = copy_search(search)
    uncertainty = "predict_interval" if search.task == "regression" else "predict_set"
    for method in ("predict", uncertainty):
        assert_allclose(getattr(loaded, method)(row), getattr(search, method)(row))
    assert_allclose(
        loaded.explain_predictions(row).contributions,
        search.explain_predictions(row).contributions,
    )
    assert str(loaded.summary()) == str(search.summary())


def count_stored_rows(search):
    """Count the rows of `X` in the pickle; all, if an array has an axis that long."""
    arrays = []

    class ArrayCollector(pickle.Pickler):
        def persistent_id(self, value):
            if isinstance(value, np.ndarray) and value.dtype.kind == "f":
                arrays.append(value)

    ArrayCollector(io.BytesIO()).dump(search)
    n_rows = 0
    for array in arrays:
        if len(X) in array.shape:
            return len(X)
        if array.shape[1:] == X.shape[1:]:
            n_rows += np.isclose(array[:, None], X).all(axis=2).sum()
    return n_rows


@pytest.mark.parametrize(
    ("space", "expected"),
    [(FullModelSpace(["boosting"]), 0), (SVMSpace(kernels=["rbf"]), len(X))],
)
def test_boosting_alone_holds_no_training_rows(space, expected):
    search = SAMOMSSearchCV(None, space, task="regression", n_iter=1, random_state=0)
    assert count_stored_rows(search.fit(X, y)) == expected
