"""What the scaling suite times: each public entry, on generated data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import loguniform
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.naive_bayes import GaussianNB

from skdominance import SAMOMSSearchCV, datasets, dominance, optimize, pareto
from skdominance import feature_selection as selection
from skdominance import preprocessing as steps
from skdominance.metrics import bias_variance_decomposition
from skdominance.model_selection import CalibratedModel, SVMSpace
from skdominance.surrogates import GaussianProcess
from skdominance.svm import LeastSquaresSVC, ShrinkageSVC

PROBLEM = datasets.get_problem("zdt2", 10)


@dataclass(frozen=True)
class Entry:
    """``prepare(size)`` makes the input, and returns the call to be timed."""

    prepare: Callable[[int], Callable[[], object]]
    sizes: tuple[int, int, int] = (100, 1000, 10_000)
    unit: str = "rows"


def make_labelled(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    return make_classification(n_rows, 20, n_informative=8, random_state=0)


def make_clusters(n_rows: int, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    return rng.normal(size=(n_classes, 20))[y] + rng.normal(0, 0.6, (n_rows, 20)), y


def make_word_counts(n_rows: int, n_words: int) -> tuple[Any, np.ndarray]:
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % 2
    words = (n_words * rng.random((n_rows, 50)) ** 3).astype(int)
    words[:, :5] = words[:, :5] // 2 * 2 + y[:, None]
    rows = np.repeat(np.arange(n_rows), 50)
    return sparse.csr_array((np.ones(words.size), (rows, words.ravel()))), y


def _make_raw_frame(n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    X, y = make_labelled(n_rows)
    frame = pd.DataFrame(X).add_prefix("x")
    words = {name: "g" + frame[name].round().astype(str) for name in frame.columns[:5]}
    return frame.mask(frame > 2.5).assign(**words), y


def _make_solutions(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    X = np.random.default_rng(0).random((n_rows, 10))
    return X, PROBLEM(X)


def _make_pairs(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    return dominance.make_pairs(*_make_solutions(n_rows), random_state=0)[:2]


def _make_function_entry(
    function: Callable[..., Any], data: Any = make_labelled, **entry: Any
) -> Entry:
    return Entry(lambda size: partial(function, *data(size)), **entry)


def _make_estimator_entry(
    estimator: Any, method: str, data: Any = make_labelled, **entry: Any
) -> Entry:
    """Time a fit, and then `method` on the same rows."""
    return _make_function_entry(
        lambda X, y: getattr(clone(estimator).fit(X, y), method)(X), data, **entry
    )


def _make_sized_entry(
    function: Callable[..., Any], keyword: str, *sizes: int, unit: str
) -> Entry:
    return Entry(
        lambda size: partial(function, random_state=0, **{keyword: size}), sizes, unit
    )


_SEARCH = SAMOMSSearchCV(random_state=0)
_USER_SPACE = {"var_smoothing": loguniform(1e-9, 1)}
_LARGE_SIZES = {"sizes": (100, 10_000, 100_000)}
_SOLUTION_SIZES = {"sizes": (20, 200, 2000), "unit": "solutions"}

ENTRIES = {
    "SAMOMSSearchCV": _make_estimator_entry(_SEARCH, "predict"),
    "SAMOMSSearchCV, raw frame": _make_estimator_entry(
        _SEARCH, "predict", _make_raw_frame
    ),
    **{
        f"SAMOMSSearchCV, {name}": _make_estimator_entry(
            clone(_SEARCH).set_params(**change), "predict"
        )
        for name, change in {
            "f1": {"scoring": "f1"},
            "regression": {"task": "regression"},
            "max_features=5": {"param_distributions": SVMSpace(max_features=5)},
        }.items()
    },
    "SAMOMSSearchCV(GaussianNB())": _make_estimator_entry(
        SAMOMSSearchCV(GaussianNB(), _USER_SPACE, random_state=0), "predict"
    ),
    "CalibratedModel": _make_estimator_entry(
        CalibratedModel(GaussianNB()), "predict_proba", **_LARGE_SIZES
    ),
    "LeastSquaresSVC": _make_estimator_entry(
        LeastSquaresSVC(), "predict", **_LARGE_SIZES
    ),
    "ShrinkageSVC": _make_estimator_entry(ShrinkageSVC(), "predict"),
    "bias_variance_decomposition": _make_function_entry(
        partial(bias_variance_decomposition, GaussianNB()), **_LARGE_SIZES
    ),
    "TableEncoder": _make_estimator_entry(
        steps.TableEncoder(), "transform", _make_raw_frame, **_LARGE_SIZES
    ),
    **{
        name: _make_estimator_entry(getattr(steps, name)(), "transform", **_LARGE_SIZES)
        for name in (
            "EffectScaler",
            "LevelScaler",
            "RotationScaler",
            "RowNormalizer",
            "ShiftScaler",
            "SoftScaler",
            "SplitScaler",
            "TotalVarianceScaler",
        )
    },
    "RelevanceSelector": _make_estimator_entry(
        selection.RelevanceSelector(), "transform", **_LARGE_SIZES
    ),
    "ScoreSelector": _make_estimator_entry(
        selection.ScoreSelector(power=1), "transform", **_LARGE_SIZES
    ),
    **{
        name: _make_function_entry(getattr(selection, name), **_LARGE_SIZES)
        for name in ("signal_to_noise", "relief", "rank_sum", "nonzero_count")
    },
    "pareto_rank": _make_function_entry(
        lambda _, F: pareto.pareto_rank(F), _make_solutions, **_LARGE_SIZES
    ),
    "GaussianProcess": _make_function_entry(
        lambda X, F: GaussianProcess().fit(X, F[:, 1]).predict(X),
        _make_solutions,
        **_SOLUTION_SIZES,
    ),
    "DominanceClassifier": _make_estimator_entry(
        dominance.DominanceClassifier(random_state=0),
        "rank",
        _make_solutions,
        **_SOLUTION_SIZES,
    ),
    "make_pairs": _make_function_entry(
        dominance.make_pairs, _make_solutions, **_SOLUTION_SIZES
    ),
    "LatentDominanceClassifier": _make_estimator_entry(
        dominance.LatentDominanceClassifier(), "predict", _make_pairs, **_SOLUTION_SIZES
    ),
    **{
        name: _make_sized_entry(
            partial(getattr(datasets, name), "zdt2", n_var=10),
            "generation",
            *(10, 100, 1000),
            unit="generations",
        )
        for name in ("make_zdt_population", "make_dominance_pairs")
    },
    "nsga2": _make_sized_entry(
        partial(optimize.nsga2, PROBLEM, PROBLEM.bounds, vectorized=True),
        "population_size",
        *(10, 100, 1000),
        unit="individuals",
    ),
    "minimize": _make_sized_entry(
        partial(optimize.minimize, PROBLEM, PROBLEM.bounds),
        "n_evals",
        *(30, 100, 1000),
        unit="evaluations",
    ),
}
