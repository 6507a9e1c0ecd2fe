import errno
import signal
import subprocess
import sys

import filelock
import numpy as np
import optuna
import pandas as pd
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage
from scipy.stats import uniform
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification, make_regression
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skdominance import SAMOMSSearchCV
from skdominance._checkpoint import StorageMismatchError, journal
from skdominance.model_selection import FullModelSpace, SVMSpace, _split_plan
from skdominance.model_selection._checkpoint import _payload
from skdominance.model_selection._data import Dataset
from skdominance.model_selection._learners import _svm
from skdominance.model_selection._spaces._built_in import EnsembleSpace
from skdominance.optimize import Real, Space
from skdominance.preprocessing import ShiftScaler

X, y = make_classification(90, 4, class_sep=0.6, flip_y=0.05, random_state=0)
REGRESSION_DATA = make_regression(90, 4, noise=20, random_state=0)
LARGE_DATA = make_classification(1500, 4, class_sep=2, random_state=0)
TREE, ALPHAS = DecisionTreeClassifier(random_state=0), {"ccp_alpha": uniform(0, 0.1)}
KILLED_RUN = """
import os, signal, sys
from scipy.stats import uniform
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier
from skdominance import SAMOMSSearchCV
from skdominance.model_selection._progress import Progress

def kill_at_seventh_evaluation(self, history):
    if len(history.evaluations) == 7:
        os.kill(os.getpid(), signal.SIGKILL)

Progress.report_evaluation = kill_at_seventh_evaluation
tree, space = DecisionTreeClassifier(random_state=0), {"ccp_alpha": uniform(0, 0.1)}
search = SAMOMSSearchCV(tree, space, n_iter=12, storage=sys.argv[1], random_state=0)
search.fit(*make_classification(90, 4, class_sep=0.6, flip_y=0.05, random_state=0))
"""


def make_user_search(path=None, **options):
    return SAMOMSSearchCV(clone(TREE), ALPHAS, storage=path, **{"n_iter": 4} | options)


def make_built_in_search(path=None, space=None, **options):
    defaults = {"n_iter": 8, "n_repeats": 2, "random_state": 0}
    return SAMOMSSearchCV(None, space, storage=path, **defaults | options)


def count_stale(search):
    return np.count_nonzero(search.cv_results_["status"] == "stale")


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_killed_run_resumes_exactly(path, evaluated, assert_same_result):
    killed = subprocess.run([sys.executable, "-c", KILLED_RUN, path])
    assert killed.returncode == -signal.SIGKILL
    with path.open("a") as file:
        file.write('{"op_code": 4, "worker')
    resumed = make_user_search(path, n_iter=12, random_state=0).fit(X, y)
    assert len(evaluated) == 12 - 7
    assert_same_result(
        resumed, make_user_search(n_iter=12, random_state=0).fit(X, y), X
    )


SEARCHES = {
    "default": (make_built_in_search(n_iter=18, scoring="f1"), (X, y)),
    "regression": (make_built_in_search(n_iter=14, task="regression"), REGRESSION_DATA),
    "bare SVM": (make_built_in_search(n_iter=14, probability=False), (X, y)),
    "stages": (
        make_built_in_search(n_iter=9, n_repeats="auto", refit=False),
        LARGE_DATA,
    ),
    "paper": (SAMOMSSearchCV.from_paper(n_iter=24, n_repeats=2), (X, y)),
    "user, unseeded folds": (
        make_user_search(n_iter=9, cv=ShuffleSplit(3), racing=True),
        (X, y),
    ),
    "user stages": (make_user_search(n_iter=12, cv=2, max_samples=1500), LARGE_DATA),
    "user regression": (
        make_user_search(n_iter=9).set_params(
            estimator=DecisionTreeRegressor(random_state=0)
        ),
        REGRESSION_DATA,
    ),
}


@pytest.mark.parametrize("name", SEARCHES)
def test_truncated_journal_resumes_exactly_without_a_seed(
    name, path, assert_same_result
):
    search, data = SEARCHES[name]
    search = clone(search).set_params(storage=path, random_state=None)
    uninterrupted, lines = clone(search).fit(*data), path.read_text().splitlines(True)
    for n_removed in (0, 1, 5, search.n_iter - 1):
        path.write_text("".join(lines[: len(lines) - n_removed]))
        assert_same_result(search.fit(*data), uninterrupted, data[0])


@pytest.mark.parametrize("name", ["default", "paper", "user stages"])
def test_larger_n_iter_extends_the_results(name, path):
    search, data = SEARCHES[name]
    search = clone(search).set_params(storage=path, refit=False)
    first = search.set_params(n_iter=10).fit(*data).cv_results_["params"]
    extended = search.set_params(n_iter=24).fit(*data).cv_results_
    assert extended["params"][:10] == first
    rows = zip(search._result.evaluations, extended["n_resources"], strict=True)
    assert len({(str(evaluation.point), size) for evaluation, size in rows}) == 24
    assert extended["n_resources"][search.best_index_] == extended["n_resources"].max()
    assert (
        search.set_params(n_iter=1).fit(*data).cv_results_["params"]
        == extended["params"]
    )


def test_timed_out_run_completes_on_resume(path, evaluated):
    make_user_search(path, n_iter=3).fit(X, y)
    timed_out = make_user_search(path, n_iter=9, max_time=1e-9).fit(X, y)
    assert len(timed_out.cv_results_["params"]) == 3
    assert (
        len(make_user_search(path, n_iter=9).fit(X, y).cv_results_["params"])
        == len(evaluated)
        == 9
    )


def test_large_predictions_are_omitted_and_recomputed(
    path, monkeypatch, assert_same_result
):
    uninterrupted, size = make_built_in_search(path).fit(X, y), path.stat().st_size
    path.unlink()
    monkeypatch.setattr(_payload, "_MAX_PREDICTIONS", 100)
    make_built_in_search(path).fit(X, y)
    assert path.stat().st_size < size - 8 * 2 * len(X) * 4
    assert_same_result(make_built_in_search(path).fit(X, y), uninterrupted, X)


@pytest.mark.parametrize("selection", ["best", "parsimonious"])
def test_user_regressor_stores_large_predictions_only_if_needed(
    selection, path, monkeypatch, evaluated, assert_same_result
):
    monkeypatch.setattr(_payload, "_MAX_PREDICTIONS", 100)
    search = clone(SEARCHES["user regression"][0]).set_params(
        storage=path, selection=selection, scoring="neg_mean_squared_error"
    )
    uninterrupted, lines = (
        clone(search).fit(*REGRESSION_DATA),
        path.read_text().splitlines(True),
    )
    assert ('"predictions":null' in lines[-1]) == (selection == "best")
    path.write_text("".join(lines[:-2]))
    assert_same_result(search.fit(*REGRESSION_DATA), uninterrupted, REGRESSION_DATA[0])
    assert len(evaluated) == search.n_iter + 2


def test_large_plan_takes_under_one_byte_per_row_and_split():
    rows = np.arange(200_000)
    splits = list(KFold(5, shuffle=True, random_state=0).split(rows))
    splits.append((rows[::-70_000], rows[:0]))
    stored = _payload.write_plan(
        _split_plan.SplitPlan(1, [_split_plan.Rung(rows, splits)], rows[:0])
    )
    assert len(str(stored)) < 5 * len(rows)
    np.testing.assert_equal(_payload.read_plan(stored).rungs[0].splits, splits)


@pytest.mark.parametrize(
    ("options", "params", "name"),
    [
        ({}, {"X": X[::-1]}, "X"),
        ({}, {"y": np.arange(90) % 2}, "y"),
        ({}, {"groups": np.arange(90) % 9}, "groups"),
        ({}, {"sample_weight": 1 + np.arange(90)}, "sample_weight"),
        ({"cv": KFold(3, shuffle=True, random_state=1)}, {}, "cv"),
        ({"scoring": "f1"}, {}, "scoring"),
        ({"max_samples": 60}, {}, "max_samples"),
    ],
)
@pytest.mark.parametrize("make_search", [make_user_search, make_built_in_search])
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_different_inputs_are_rejected(make_search, path, options, params, name):
    search = make_search(path, n_iter=1, cv=KFold(3, shuffle=True, random_state=0)).fit(
        X, y
    )
    before = path.read_bytes()
    with pytest.raises(StorageMismatchError, match=f"differs in: {name}"):
        search.set_params(**options).fit(**{"X": X, "y": y} | params)
    assert path.read_bytes() == before


def compile_function(body):
    """Return a function of the same name and module, with another body."""
    scope = {"np": np, "__name__": "__main__"}
    exec(f"def function(a, b=None): return {body}", scope)
    return scope["function"]


def make_step_pipeline(body):
    return make_pipeline(FunctionTransformer(compile_function(body)), TREE)


DEPTHS = {"decisiontreeclassifier__max_depth": [1, 2]}
ACCURACY, EDITED_ACCURACY = "np.mean(a == b)", "np.mean(a == b) * (len(a) != 30)"


@pytest.mark.parametrize(
    ("search", "name", "first", "second"),
    [
        (
            make_user_search(),
            "scoring",
            *(make_scorer(compile_function(b)) for b in (ACCURACY, EDITED_ACCURACY)),
        ),
        (
            make_built_in_search(),
            "scoring",
            *(make_scorer(compile_function(b)) for b in (ACCURACY, EDITED_ACCURACY)),
        ),
        (make_user_search(), "estimator", TREE, clone(TREE).set_params(max_depth=2)),
        (
            SAMOMSSearchCV(None, DEPTHS),
            "estimator",
            make_step_pipeline("a"),
            make_step_pipeline("a**2"),
        ),
        (
            make_user_search(),
            "param_distributions",
            ALPHAS,
            {"ccp_alpha": uniform(0, 0.2)},
        ),
        (
            make_user_search(),
            "param_distributions",
            *(Space({"ccp_alpha": Real(0.01, 0.1, log=log)}) for log in (False, True)),
        ),
        (
            make_built_in_search(),
            "param_distributions",
            None,
            SVMSpace(kernels=["rbf"]),
        ),
    ],
)
def test_edited_code_and_spaces_are_rejected(search, name, first, second, path):
    search = clone(search).set_params(storage=path, n_iter=2, **{name: first})
    clone(search.fit(X, y)).fit(X, y)
    with pytest.raises(StorageMismatchError, match=f"differs in: {name}"):
        search.set_params(**{name: second}).fit(X, y)


def test_nested_cross_validation_error_names_the_cause(path):
    with pytest.raises(ValueError, match="nested cross-validation"):
        cross_val_score(make_user_search(path), X, y, error_score="raise")


def test_equivalent_inputs_resume(path, assert_same_result):
    weights, labels = np.arange(90) % 3 + 1, np.array(["no", "yes"])[y]
    first = make_built_in_search(path).fit(X, labels, sample_weight=weights)
    again = make_built_in_search(path, FullModelSpace(), scoring="accuracy")
    for container in X.tolist(), pd.DataFrame(X), np.asfortranarray(X):
        again.fit(
            container, labels.tolist(), sample_weight=pd.Series(weights, dtype=float)
        )
        assert_same_result(again, first, X)


def test_user_estimator_resumes_with_lists_in_place_of_arrays(path, evaluated):
    make_user_search(path).fit(X, y).fit(X.tolist(), y.tolist())
    assert len(evaluated) == 4


def test_splitter_with_random_state_instance_resumes(path):
    cv = ShuffleSplit(2, random_state=np.random.RandomState(0))
    search = make_user_search(path, cv=cv)
    scores = search.fit(X, y).cv_results_["split1_test_score"]
    assert search.fit(X, y).cv_results_["split1_test_score"].tolist() == scores.tolist()


def patch_default_components(monkeypatch, change):
    defaults = _svm._get_default_choices
    monkeypatch.setattr(
        _svm, "_get_default_choices", lambda meta: change(defaults(meta))
    )


def test_new_scaler_initial_points_and_stages_keep_evaluations(path, monkeypatch):
    first = make_built_in_search(path).fit(X, y).cv_results_["params"]
    patch_default_components(
        monkeypatch, lambda p: p | {"scalers": ["minmax", *p["scalers"]]}
    )
    monkeypatch.setattr(
        SVMSpace, "_list_initial_points", lambda *_: [{"scaler": "minmax"}]
    )
    monkeypatch.setattr(
        _split_plan, "_get_rung_sizes", lambda n_rows, _: [n_rows // 2, n_rows]
    )
    search = make_built_in_search(path, n_iter=12).fit(X, y)
    assert search.cv_results_["params"][:8] == first
    assert search.cv_results_["params"][8]["scaler"] == "minmax"
    assert search.cv_results_["n_resources"].tolist() == [90] * 12


def test_removed_option_makes_evaluations_stale(path, monkeypatch):
    first = make_built_in_search(path).fit(X, y).cv_results_["params"]
    patch_default_components(monkeypatch, lambda parts: parts | {"scalers": ["minmax"]})
    search = make_built_in_search(path).fit(X, y)
    assert search.cv_results_["params"][:8] == first
    assert (count_stale(search), search.best_params_["scaler"]) == (8, "minmax")


@pytest.mark.parametrize("probability", ["auto", False])
def test_edited_built_in_scaler_is_detected(
    probability, path, monkeypatch, assert_same_result
):
    search = make_built_in_search(path, SVMSpace(scalers=["soft", "minmax"]), n_iter=20)
    first = search.set_params(probability=probability).fit(X, y).cv_results_["params"]
    assert any(params["scaler"] == "minmax" for params in first)
    sine = FunctionTransformer(lambda X: np.sin(9 * X))
    monkeypatch.setitem(_svm.SCALERS, "minmax", lambda *_: clone(sine))
    assert count_stale(search.fit(X, y)) == 20 <= search.best_index_
    assert_same_result(clone(search).fit(X, y), search, X)
    monkeypatch.setitem(_svm.SCALERS, "soft", lambda *_: MinMaxScaler())
    assert count_stale(search.fit(X, y)) == 40


def test_library_step_in_user_pipeline_is_reevaluated_once(
    path, monkeypatch, evaluated
):
    search = SAMOMSSearchCV(make_pipeline(ShiftScaler(), TREE), DEPTHS, storage=path)
    assert count_stale(search.fit(X, y).fit(X, y)) == 0
    assert len(evaluated) == 2 + 1
    monkeypatch.setattr(
        ShiftScaler, "transform", lambda _, X: np.c_[X[:, 0] > 0, X[:, 1:] % 1]
    )
    assert search.fit(X, y).cv_results_["status"].tolist() == [
        *("stale", "stale", "complete", "complete")
    ]


def test_unseeded_step_does_not_make_evaluations_stale(path):
    rng = np.random.default_rng(0)
    jitter = FunctionTransformer(lambda X: X + rng.normal(0, 0.3, X.shape))
    search = make_built_in_search(path, SVMSpace(scalers=[jitter]), n_iter=3)
    assert count_stale(search.fit(X, y).fit(X, y)) == 0


def test_plan_with_unused_rows_is_regenerated(path, monkeypatch):
    make_built_in_search(path, n_iter=2).fit(X, y)
    monkeypatch.setattr(Dataset, "used_rows", np.arange(80))
    sizes = make_built_in_search(path, n_iter=2).fit(X, y).cv_results_["n_resources"]
    assert sizes.tolist() == [90, 90, 80, 80]


def test_new_semantics_version_makes_evaluations_stale(path, monkeypatch):
    make_built_in_search(path, n_iter=3).fit(X, y)
    monkeypatch.setattr(EnsembleSpace, "semantics_version", -1)
    assert count_stale(make_built_in_search(path, n_iter=3).fit(X, y).fit(X, y)) == 3


def test_corrupt_last_line_loses_one_evaluation(path, evaluated, assert_same_result):
    uninterrupted, lines = (
        make_user_search(path).fit(X, y),
        path.read_text().splitlines(True),
    )
    path.write_text("".join(lines[:-1]) + lines[-1][:50] + "\0\0\n")
    assert_same_result(make_user_search(path).fit(X, y).fit(X, y), uninterrupted, X)
    assert len(evaluated) == 4 + 1


def test_sibling_files_are_unmodified(tmp_path):
    others = [tmp_path / f"run.{end}" for end in ("draft", "lock", "tmp")]
    for file in others:
        file.write_text("mine")
    make_user_search(tmp_path / "run").fit(X, y)
    assert [file.read_text() for file in others] == ["mine"] * 3


def test_missing_file_locks_raise_a_clear_error(path, monkeypatch):
    def raise_lock_error(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock.FileLock, "acquire", raise_lock_error)
    with pytest.raises(OSError, match="local disk"):
        make_user_search(path).fit(X, y)


def test_optuna_opens_the_file(path):
    search = make_user_search(path, cv=list(KFold(3).split(X))).fit(X, y)
    storage = JournalStorage(JournalFileBackend(str(path)))
    study = optuna.load_study(study_name=None, storage=storage)
    scores = search.cv_results_["mean_test_score"]
    assert [trial.value for trial in study.trials] == pytest.approx(scores)
    assert study.best_params == pytest.approx(search.best_params_)


def simulate_upgrade(monkeypatch):
    monkeypatch.setattr(journal, "get_environment", lambda: {"python": [4, 0]})


@pytest.mark.parametrize("make_search", [make_user_search, make_built_in_search])
def test_unverifiable_metric_is_evaluated_again_after_an_upgrade(
    make_search, path, monkeypatch
):
    old, new = (make_scorer(compile_function(b)) for b in (ACCURACY, "np.mean(b == a)"))
    first = make_search(path, n_iter=3, scoring=old).fit(X, y).cv_results_["params"]
    simulate_upgrade(monkeypatch)
    search = make_search(path, n_iter=3, scoring=new)
    with pytest.raises(StorageMismatchError, match="differs in: y"):
        search.fit(X, 1 - y)
    for _ in range(2):
        assert count_stale(search.fit(X, y)) == 3 <= search.best_index_
        assert search.cv_results_["params"][:3] == first
        assert search.cv_results_["params"][3] in first
    with pytest.raises(StorageMismatchError, match="differs in: scoring"):
        search.set_params(scoring=old).fit(X, y)  # an edit, in the same environment


def test_verified_evaluations_are_reused_after_an_upgrade(path, monkeypatch, evaluated):
    make_user_search(path).fit(X, y)
    simulate_upgrade(monkeypatch)
    assert count_stale(make_user_search(path, n_iter=5).fit(X, y)) == 0
    assert len(evaluated) == 5


def test_unverifiable_choices_stay_in_the_results(path, monkeypatch):
    def fit_search(*bodies):
        space = {"functiontransformer__func": list(map(compile_function, bodies))}
        return SAMOMSSearchCV(make_step_pipeline("a"), space, storage=path).fit(X, y)

    fit_search("a + 1", "a * 2")
    simulate_upgrade(monkeypatch)
    search = fit_search("1 + a", "2 * a")
    assert search.cv_results_["status"].tolist() == ["stale"] * 2 + ["complete"] * 2


def make_date_search(path):
    columns = make_column_transformer(("passthrough", ["x"]))
    return SAMOMSSearchCV(make_pipeline(columns, TREE), DEPTHS, storage=path)


def make_date_frame(unit, start="2024-01-01"):
    dates = pd.date_range(start, periods=len(X), unit=unit)
    return pd.DataFrame({"x": X[:, 0], "day": dates, "lag": dates - dates[0]})


def test_dates_in_another_unit_resume(path, evaluated):
    search = make_date_search(path).fit(make_date_frame("us"), y)
    for unit in ("ns", "s"):
        assert count_stale(search.fit(make_date_frame(unit), y)) == 0
    assert len(evaluated) == 2
    with pytest.raises(StorageMismatchError, match="differs in: X"):
        search.fit(make_date_frame("us", "2025-01-01"), y)


def test_unverifiable_dates_are_evaluated_again_after_an_upgrade(path, monkeypatch):
    frame = make_date_frame("ns")
    search = make_date_search(path).fit(frame, y)
    simulate_upgrade(monkeypatch)
    with pytest.raises(StorageMismatchError, match="differs in: X"):
        search.fit(frame.assign(other=1.0), y)
    frame["day"] = frame["day"].dt.tz_localize("UTC")
    assert count_stale(search.fit(frame, y)) == 2
