"""Checkpoints of earlier releases. If one fails, add a migration: do not rewrite it."""

import gzip
import inspect
import json
import re
from pathlib import Path

import numpy as np
import optuna
import pytest
from matplotlib.figure import Figure
from optuna.storages.journal import JournalFileBackend, JournalStorage
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier

from skdominance._checkpoint import StorageMismatchError
from skdominance.model_selection import FullModelSpace, PaperSpace, SVMSpace
from skdominance.plotting import BiasVarianceDisplay, SearchProgressDisplay
from tests.model_selection.checkpoint.stored_calls import (
    CALLS,
    get_result_rows,
    make_numeric_data,
)

DATA_DIRECTORY = Path(__file__).parents[2] / "data"
#: Whether the stored evaluations are reused ("resumed") or superseded ("stale"), for
#: each format version and fixture. A change that moves an entry makes users repeat
#: their evaluations.
EXPECTED_OUTCOMES = {
    (1, "default"): "stale",
    (1, "default_frame"): "stale",
    (1, "default_own_parts"): "stale",
    (1, "default_stages"): "stale",
    (1, "default_weighted"): "stale",
    (1, "paper"): "resumed",
    (1, "paper_frame"): "stale",
    (1, "ridge"): "resumed",
    (1, "tree"): "resumed",
    (1, "tree_encoder"): "stale",
    (1, "tree_grid"): "resumed",
    (1, "tree_stages"): "resumed",
    (2, "default"): "stale",
    (2, "default_frame"): "stale",  # written before 140e34a, and already stale there
    (2, "default_regression"): "stale",
    (2, "default_stages"): "stale",
    (2, "default_weighted"): "stale",
    (2, "paper"): "resumed",
    (2, "ridge"): "resumed",
    (2, "tree"): "resumed",
    (2, "tree_grid"): "resumed",
}
USER_ESTIMATOR_FIXTURES = [
    *((name, 1) for name in ("tree", "tree_stages", "tree_grid", "ridge")),
    *((name, 2) for name in ("tree", "tree_grid", "ridge")),
]
STALE_BUILT_IN_FIXTURES = [
    (name, version)
    for (version, name), result in EXPECTED_OUTCOMES.items()
    if result == "stale" and CALLS[version][name][0].estimator is None
]

pytestmark = pytest.mark.filterwarnings("ignore:The groups parameter")


def restore_fixture(name, path, version=1):
    """Write a fixture's journal to `path`; return its search, data and result rows."""
    compressed = (
        DATA_DIRECTORY / f"search_v{version}" / f"{name}.json.gz"
    ).read_bytes()
    stored = json.loads(gzip.decompress(compressed))
    path.write_bytes(stored["log"].encode())
    search, data, _ = CALLS[version][name]
    return clone(search).set_params(storage=path), data, stored["rows"]


def assert_starts_with(search, rows):
    actual = get_result_rows(search)[: len(rows)]
    for (params, _), (stored, _) in zip(actual, rows, strict=True):
        # Format 1 holds logarithms, and the last digit of exp depends on the processor.
        floats = {k: v for k, v in stored.items() if isinstance(v, float)}
        approximate = {k: pytest.approx(v, rel=1e-14, abs=0) for k, v in floats.items()}
        assert params == stored | approximate
    np.testing.assert_allclose([s for _, s in actual], [s for _, s in rows])


def test_every_fixture_has_an_expected_outcome():
    files = DATA_DIRECTORY.glob("search_v*/*.json.gz")
    fixtures = {(int(file.parent.name[-1]), file.name.split(".")[0]) for file in files}
    assert fixtures == EXPECTED_OUTCOMES.keys()


@pytest.mark.parametrize(("version", "name"), EXPECTED_OUTCOMES)
def test_fixture_loads_with_its_expected_outcome(
    version, name, path, assert_same_result
):
    search, data, rows = restore_fixture(name, path, version)
    before = path.read_bytes()
    assert_starts_with(search.fit(**data), rows)
    statuses = search.cv_results_["status"]
    assert statuses[search.best_index_] == "complete"
    is_stale = (statuses == "stale").tolist()
    if EXPECTED_OUTCOMES[version, name] == "stale":
        assert is_stale == [index < len(rows) for index in range(len(statuses))]
    else:
        n_removed = CALLS[version][name][2]
        assert is_stale == [False] * (len(rows) + n_removed)
    after = path.read_bytes()
    assert after.startswith(before)
    assert_same_result(clone(search).fit(**data), search, data["X"])
    assert path.read_bytes() == after


@pytest.mark.parametrize(("name", "version"), USER_ESTIMATOR_FIXTURES)
def test_user_estimators_evaluate_only_missing_candidates(
    name, version, path, evaluated
):
    search, data, rows = restore_fixture(name, path, version)
    assert_starts_with(search.fit(**data), rows)
    assert len(evaluated) == CALLS[version][name][2]
    assert evaluated == search.cv_results_["params"][len(rows) :]
    assert set(search.cv_results_["status"]) == {"complete"}
    if name != "ridge":  # too few of its rows are tested twice
        assert np.isfinite(search.cv_results_["bias"][: len(rows)]).any() == (
            name != "tree_grid"
        )


def test_paper_evaluations_of_numeric_data_are_reused(path):
    search, data, _ = restore_fixture("paper", path)
    statuses = search.fit(**data).cv_results_["status"]
    assert len(statuses) == search.n_iter
    assert "stale" not in statuses


@pytest.mark.parametrize(("name", "version"), STALE_BUILT_IN_FIXTURES)
def test_stale_evaluations_rank_last_and_are_not_selected(name, version, path):
    search, data, rows = restore_fixture(name, path, version)
    results = search.fit(**data).cv_results_
    n_stale = len(rows)
    expected = [True] * n_stale + [False] * search.n_iter
    assert (results["status"] == "stale").tolist() == expected
    assert not search.ensemble_weights_[:n_stale].any()
    assert search.pareto_indices_.min() >= n_stale
    assert (
        results["rank_test_score"][:n_stale].min() == results["rank_test_score"].max()
    )


def test_best_stale_candidate_is_evaluated_first(path):
    search, data, rows = restore_fixture("default_own_parts", path)
    best = max(rows, key=lambda row: row[1])[0]
    assert get_result_rows(search.fit(**data))[len(rows)][0] == best


def test_stale_rows_can_be_built_and_plotted_but_not_selected(path):
    search, data, rows = restore_fixture("default", path)
    search.set_params(n_iter=6, refit=lambda results: 0).fit(**data)
    assert search.best_index_ == len(rows)
    for row in range(len(rows)):
        assert search.make_estimator(row).fit(**data).predict(data["X"]).shape == (72,)
    for display in BiasVarianceDisplay, SearchProgressDisplay:
        assert display.from_estimator(search, ax=Figure().subplots()).ax_.has_data()


def test_migrated_run_resumes_after_any_truncation(path, assert_same_result):
    search, data, _ = restore_fixture("default_frame", path)
    n_old = path.read_text().count("\n")
    uninterrupted, lines = clone(search).fit(**data), path.read_text().splitlines(True)
    for n_kept in (1, 2, 3, 6):
        path.write_text("".join(lines[: n_old + n_kept]))
        assert_same_result(search.fit(**data), uninterrupted, data["X"])
    storage = JournalStorage(JournalFileBackend(str(path)))
    trials = optuna.load_study(study_name=None, storage=storage).trials
    assert len(trials) == len(uninterrupted.cv_results_["params"])


@pytest.mark.parametrize(
    ("name", "options", "params", "differs"),
    [
        ("default", {}, {"X": make_numeric_data()["X"] + 1}, "X"),
        ("default", {}, {"y": 1 - make_numeric_data()["y"]}, "y"),
        ("default", {"scoring": "f1"}, {}, "scoring"),
        ("default", {"cv": 4}, {}, "cv"),
        ("default", {"param_distributions": SVMSpace(C=(1, 9))}, {}, "param_d"),
        ("default", {"param_distributions": SVMSpace(max_features=2)}, {}, "param_d"),
        ("default", {"param_distributions": PaperSpace()}, {}, "param_d"),
        ("default_own_parts", {"param_distributions": None}, {}, "param_d"),
        ("default_weighted", {}, {"sample_weight": None}, "sample_weight"),
        ("default_weighted", {}, {"groups": None}, "groups"),
        ("tree", {"estimator__min_samples_leaf": 2}, {}, "estimator"),
        ("tree", {"estimator__random_state": None}, {}, "estimator"),
        ("tree", {"param_distributions": {"max_depth": [1, 2]}}, {}, "param_d"),
        ("tree_grid", {"cv": KFold(4)}, {}, "cv"),
    ],
)
def test_mismatched_checkpoint_is_rejected_and_unmodified(
    name, options, params, differs, path
):
    search, data, _ = restore_fixture(name, path)
    before = path.read_bytes()
    with pytest.raises(StorageMismatchError, match=f"differs in: {differs}"):
        search.set_params(**options).fit(**data | params)
    assert path.read_bytes() == before


@pytest.mark.parametrize("version", [1, 2])
def test_new_default_parameter_keeps_the_fingerprint(version, path, monkeypatch):
    init = DecisionTreeClassifier.__init__
    names = DecisionTreeClassifier().get_params()

    def init_with_new_parameter(self, *, novelty=3, **params):
        init(self, **params)
        self.novelty = novelty

    old = inspect.signature(init)
    added = inspect.Parameter("novelty", inspect.Parameter.KEYWORD_ONLY, default=3)
    init_with_new_parameter.__signature__ = old.replace(
        parameters=[*old.parameters.values(), added]
    )
    monkeypatch.setattr(DecisionTreeClassifier, "__init__", init_with_new_parameter)
    monkeypatch.setattr(DecisionTreeClassifier, "novelty", 3, raising=False)
    search, data, rows = restore_fixture("tree", path, version)
    assert search.estimator.get_params().keys() == {*names, "novelty"}
    with pytest.raises(StorageMismatchError, match="estimator"):
        clone(search).set_params(estimator__novelty=4).fit(**data)
    assert_starts_with(search.fit(**data), rows)


def read_header(path):
    storage = JournalStorage(JournalFileBackend(str(path)))
    return optuna.load_study(study_name=None, storage=storage).user_attrs["header"]


def test_format_2_is_upgraded_by_the_first_write(path):
    search, data, rows = restore_fixture("tree_grid", path, 2)
    before = path.read_bytes()
    search.set_params(n_iter=len(rows)).fit(**data)
    assert path.read_bytes() == before
    assert read_header(path)["version"] == 2
    assert_starts_with(search.set_params(n_iter=len(rows) + 1).fit(**data), rows)
    assert read_header(path)["version"] == 3
    assert "stale" not in search.fit(**data).cv_results_["status"]


@pytest.mark.parametrize(
    ("version", "pattern"),
    [
        (1, r'"predictions":".{30}'),
        (1, r'"test":\{"'),
        (2, r'"steps":".{30}'),
        (2, r'"predictions":".{30}'),
        (2, r'"fit_tim'),
        (2, r'"n_resources":'),
        (2, r'"test":\{"(?=[^s][^t]|sc)'),
        (2, r'"meanin'),
    ],
)
def test_changed_byte_without_checksums_is_reported(version, pattern, path):
    search, data, _ = restore_fixture("tree", path, version)
    damaged = bytearray(path.read_bytes())
    damaged[re.search(pattern.encode(), damaged).end()] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(ValueError, match=r"is damaged.*not modified"):
        search.fit(**data)
    assert path.read_bytes() == damaged


@pytest.mark.parametrize("version", [1, 2])
def test_the_default_space_supersedes_stored_svm_pipelines(version, path):
    search, data, rows = restore_fixture("default_weighted", path, version)
    for space in (None, FullModelSpace()):
        search.set_params(param_distributions=space, n_iter=2).fit(**data)
        assert_starts_with(search, rows)
        is_stale = search.cv_results_["status"] == "stale"
        assert is_stale.tolist() == [True] * len(rows) + [False] * 2
    search, data, rows = restore_fixture("default_weighted", path, version)
    search.set_params(param_distributions=SVMSpace(), n_iter=2)
    assert_starts_with(search.fit(**data), rows)


@pytest.mark.parametrize("version", [1, 2])
def test_a_new_default_scoring_supersedes_accuracy(version, path):
    search, data, rows = restore_fixture("tree", path, version)
    search.set_params(probability=True, n_iter=2).fit(**data)
    assert_starts_with(search, rows)
    assert search.cv_results_["status"].tolist().count("stale") == len(rows)
    assert search.best_score_ < 0  # a log loss
