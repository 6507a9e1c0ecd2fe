"""An objective function's checkpoint depends on the state of all that it reads."""

import io
import itertools
import json
import logging
import os
import random
import re
import subprocess
import sys
import threading
from argparse import Namespace
from collections import deque
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pymoo.core.problem import Problem
from scipy import interpolate, stats
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdominance._checkpoint import Journal, StorageMismatchError
from skdominance._checkpoint.fingerprint import compute_fingerprint
from skdominance._checkpoint.snapshot import find_changes, take_snapshot, track_function
from skdominance.optimize import Space

POINTS = np.random.default_rng(0).random((30, 2))
TARGET = POINTS.sum(axis=1)
GRID = np.linspace(0, 1, 5)


class MeanEstimator(BaseEstimator):
    def fit(self, X, y):
        self.mean_ = y.mean()
        return self

    def predict(self, X):
        return self.mean_


class PlainModel:
    def __init__(self):
        self.call_count = 0

    def fit(self, X, y):
        self.mean = y.mean()
        return self

    def predict(self, X):
        self.call_count += 1
        return self.mean


class CountingProblem(Problem):
    def __init__(self, gain):
        super().__init__(n_var=2, xl=0, xu=1)
        self.gain = gain
        self.call_count = 0

    def _evaluate(self, x, out, *args, **kwargs):
        self.call_count += 1
        out["F"] = self.gain * x[:, 0]


@dataclass(frozen=True)
class Material:
    name: str
    density: int


def make_model_objective(model, k):
    model.fit(POINTS, k * TARGET)
    return lambda x: model.predict(x)


def make_caller(function):
    return lambda x: function(x)


def make_reader(value):
    return lambda x: repr(value)


def make_objectives(k):
    """Return functions of a (1, 2) array. Each reads an object that depends on `k`."""
    models = [
        Ridge(),
        make_pipeline(StandardScaler(), Ridge()),
        RandomForestRegressor(2, random_state=0),
        HistGradientBoostingRegressor(max_iter=2, random_state=0),
        KNeighborsRegressor(),
        GaussianProcessRegressor(optimizer=None),
        GridSearchCV(Ridge(), {"alpha": [1.0]}, cv=2),
        MeanEstimator(),
        PlainModel(),
    ]
    interpolators = [
        interpolate.LinearNDInterpolator(POINTS, k * TARGET),
        interpolate.CloughTocher2DInterpolator(POINTS, k * TARGET),
        interpolate.NearestNDInterpolator(POINTS, k * TARGET),
        interpolate.RBFInterpolator(POINTS, k * TARGET, neighbors=9),
        interpolate.RegularGridInterpolator((GRID, GRID), k * np.outer(GRID, GRID)),
        interpolate.CubicSpline(GRID, k * GRID),
        interpolate.interp1d(GRID, k * GRID, kind="cubic"),
        stats.multivariate_normal([0, k]).pdf,
    ]
    values = [
        *(stats.norm(k), stats.Normal(mu=k), Decimal(k), Fraction(k, 7)),
        *(date(2024, 1, k), datetime(2024, 1, k, tzinfo=UTC), timedelta(k)),
        *(pd.Timestamp(2024, 1, k), re.compile("a" * k), deque([k])),
        {"models": [Ridge().fit(POINTS, TARGET), Ridge().fit(POINTS, k * TARGET)]},
        {Material(name, k) for name in "abcdef"},
        [Material("a", k), Material("b", 3 - k)],
        Space({"solvent": [("water", k), None]}),
    ]
    return [
        *(make_model_objective(model, k) for model in models),
        PlainModel().fit(POINTS, k * TARGET).predict,
        CountingProblem(k).evaluate,
        *map(make_caller, interpolators),
        *map(make_reader, values),
    ]


def make_logging_objective():
    logger = logging.getLogger("test")
    generators = np.random.default_rng(), random.Random()
    axes = Figure().subplots()
    file = io.StringIO(str(os.getpid()))
    lock = threading.Lock()
    options = Namespace(n_evals=os.getpid())
    return lambda x: (logger, generators, axes, file, lock, options)


def take_all_snapshots():
    return list(map(take_snapshot, [*make_objectives(1), make_logging_objective()]))


def test_a_changed_object_is_detected_and_a_call_is_not():
    pairs = zip(make_objectives(1), make_objectives(2), strict=True)
    for index, (func, other) in enumerate(pairs):
        before = take_snapshot(func)
        func(POINTS[:1])
        after = take_snapshot(func)
        assert find_changes(before, after) == find_changes(after, before) == [], index
        assert find_changes(before, take_snapshot(other)), index


def test_snapshots_are_equal_across_processes():
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    output = subprocess.check_output([sys.executable, __file__], env=environment)
    assert json.loads(output) == take_all_snapshots()


def test_a_variable_that_stops_being_an_alias_is_detected():
    def make_objective(first, second):
        return lambda x: first.predict(x) + second.predict(x)

    model, other = (Ridge().fit(POINTS, k * TARGET) for k in (1, 2))
    stored = take_snapshot(make_objective(model, model))
    assert find_changes(stored, take_snapshot(make_objective(model, other)))


def run_tracked(path, func, *, should_check=True):
    with (
        Journal(path, {}, None) as journal,
        track_function(journal, func, should_check=should_check),
    ):
        func(np.random.default_rng(len(path.read_bytes())).random((1, 2)))


def test_a_changed_model_raises_and_is_named(tmp_path):
    path = tmp_path / "run.log"
    run_tracked(path, make_model_objective(Ridge(), 1))
    before = path.read_bytes()
    run_tracked(path, make_model_objective(Ridge(), 1))
    with pytest.raises(StorageMismatchError, match=r"func\.model\.coef_.*check_func"):
        run_tracked(path, make_model_objective(Ridge(), 2))
    assert path.read_bytes() == before
    run_tracked(path, make_model_objective(Ridge(), 2), should_check=False)
    run_tracked(path, make_model_objective(Ridge(), 2))
    with pytest.raises(StorageMismatchError):
        run_tracked(path, make_model_objective(Ridge(), 1))


def test_objects_that_the_function_changes_resume(tmp_path):
    def make_objective(target):
        model = Ridge().fit(POINTS, target)
        counter = itertools.count()
        return lambda x: model.set_params(alpha=next(counter)).fit(POINTS * x, target)

    path = tmp_path / "run.log"
    func = make_objective(TARGET)
    for same in (func, func, func, make_objective(TARGET)):
        run_tracked(path, same)
    with pytest.raises(StorageMismatchError):
        run_tracked(path, make_objective(2 * TARGET))


def test_the_fingerprint_of_format_2_is_checked(tmp_path):
    path = tmp_path / "run.log"
    with Journal(path, {}, None) as journal:
        journal.save_progress({"function": compute_fingerprint(make_reader(1))})
    with pytest.raises(StorageMismatchError):
        run_tracked(path, make_reader(2))
    run_tracked(path, make_reader(1))


if __name__ == "__main__":
    print(json.dumps(take_all_snapshots()))
