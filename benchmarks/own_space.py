"""On a user's forest or boosting space: are 50 evaluations as good as TPE's 100?

Each seed draws the training rows and the three folds that both methods use. The
chosen candidate is refitted, and scored on rows that neither method saw.
"""

from __future__ import annotations

from functools import partial

import numpy as np
import optuna
import pandas as pd
from optuna.distributions import BaseDistribution
from optuna.distributions import CategoricalDistribution as Choice
from optuna.distributions import FloatDistribution as Real
from optuna.distributions import IntDistribution as Integer
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import (
    BaseCrossValidator,
    KFold,
    StratifiedKFold,
    cross_val_score,
    train_test_split,
)

from benchmarks._common import (
    Options,
    Record,
    RecordStore,
    measure_cpu_time,
    write_table,
)

Distributions = dict[str, BaseDistribution]
Params = dict[str, object]

#: Each set's directory. None of them was used to develop the method.
SETS = {"vehicle": "tabular", "spambase": "tabular", "concrete": "regression"}
N_SEEDS = 10
N_TRAIN = 300
N_FOLDS = 3
N_SEARCH_EVALS = 50
N_TPE_EVALS = 100
SPACES: dict[str, Distributions] = {
    "Random forest": {
        "bootstrap": Choice([True, False]),
        "max_depth": Integer(2, 20),
        "max_features": Real(0.05, 1.0),
        "min_samples_leaf": Integer(1, 20, log=True),
        "min_samples_split": Integer(2, 20),
    },
    "LightGBM": {
        "colsample_bytree": Real(0.1, 1.0),
        "learning_rate": Real(1e-2, 1.0, log=True),
        "min_child_samples": Integer(2, 60, log=True),
        "num_leaves": Integer(2, 32, log=True),
        "reg_alpha": Real(1e-3, 10.0, log=True),
        "reg_lambda": Real(1e-3, 100.0, log=True),
        "subsample": Real(0.4, 1.0),
    },
}


def make_model(space: str, *, is_regression: bool, seed: int) -> BaseEstimator:
    """Return few trees, so that ten seeds take minutes."""
    from lightgbm import LGBMClassifier, LGBMRegressor

    if space == "Random forest":
        forest = RandomForestRegressor if is_regression else RandomForestClassifier
        return forest(10, random_state=seed)
    return (LGBMRegressor if is_regression else LGBMClassifier)(
        n_estimators=25,
        max_bin=31,
        subsample_freq=1,
        force_col_wise=True,
        n_jobs=1,
        verbose=-1,
        random_state=seed,
    )


def _run_tpe(
    model: BaseEstimator,
    space: Distributions,
    X: np.ndarray,
    y: np.ndarray,
    cv: BaseCrossValidator,
    seed: int,
) -> dict[int, Params]:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    best_params = {}
    for number in range(1, N_TPE_EVALS + 1):
        trial = study.ask(space)
        candidate = clone(model).set_params(**trial.params)
        study.tell(trial, cross_val_score(candidate, X, y, cv=cv).mean())
        if number in (N_SEARCH_EVALS, N_TPE_EVALS):
            best_params[number] = study.best_params
    return best_params


def _run_search(
    model: BaseEstimator,
    space: Distributions,
    X: np.ndarray,
    y: np.ndarray,
    cv: BaseCrossValidator,
    seed: int,
) -> dict[int, Params]:
    from skdominance import SAMOMSSearchCV

    search = SAMOMSSearchCV(
        model, space, n_iter=N_SEARCH_EVALS, cv=cv, refit=False, random_state=seed
    )
    return {N_SEARCH_EVALS: search.fit(X, y).best_params_}


# Each returns the parameters that it chooses by number of evaluations.
METHODS = {"tpe": _run_tpe, "default": _run_search}


def _measure_method(method: str, space: str, frame: pd.DataFrame, seed: int) -> Record:
    X = frame.drop(columns="target").to_numpy(float)
    y = frame["target"].to_numpy()
    is_regression = y.dtype.kind == "f"
    X, X_test, y, y_test = train_test_split(
        X,
        y,
        train_size=N_TRAIN,
        stratify=None if is_regression else y,
        random_state=seed,
    )
    model = make_model(space, is_regression=is_regression, seed=seed)
    folds = KFold if is_regression else StratifiedKFold
    cv = folds(N_FOLDS, shuffle=True, random_state=seed)
    search = partial(METHODS[method], model, SPACES[space], X, y, cv, seed)
    best_params, seconds = measure_cpu_time(search)

    def compute_loss(params: Params) -> float:
        predicted = clone(model).set_params(**params).fit(X, y).predict(X_test)
        if is_regression:
            return root_mean_squared_error(y_test, predicted)
        return np.mean(predicted != y_test)

    return {f"loss_{n}": compute_loss(p) for n, p in best_params.items()} | {
        "seconds": seconds
    }


def run(options: Options) -> None:
    store = RecordStore("own_space")
    for seed in options.partitions or range(1 if options.quick else N_SEEDS):
        for name in options.sets or list(SETS)[: 1 if options.quick else None]:
            frame = pd.read_csv(
                options.get_data_directory(SETS[name]) / f"{name}.csv.gz"
            )
            for space in SPACES:
                for method in options.methods or METHODS:
                    job = partial(_measure_method, method, space, frame, seed)
                    store.ensure_record(
                        job, method=method, space=space, set=name, seed=seed
                    )


def report() -> None:
    store = RecordStore("own_space")
    search_runs, tpe = (
        pd.DataFrame(store.load_records(method=m)) for m in ("default", "tpe")
    )
    if search_runs.empty or tpe.empty:
        return
    runs = search_runs.merge(
        tpe.add_prefix("tpe_"),
        left_on=["space", "set", "seed"],
        right_on=["tpe_space", "tpe_set", "tpe_seed"],
    )
    header = [
        "Space",
        "Runs",
        f"Held-out loss, ours after {N_SEARCH_EVALS} ÷ TPE's after {N_TPE_EVALS}",
        f"÷ TPE's after {N_SEARCH_EVALS}",
        f"CPU time, TPE's {N_TPE_EVALS} ÷ our {N_SEARCH_EVALS}",
    ]
    groups = [
        (f"{space}, ``{name}``", part)
        for (space, name), part in runs.groupby(["space", "set"])
    ]
    groups += [(f"{space}, all sets", part) for space, part in runs.groupby("space")]
    write_table(
        "own_space", header, [_format_row(*g) for g in [*groups, ("All", runs)]]
    )


def _format_row(name: str, runs: pd.DataFrame) -> list[str]:
    def format_ratio(n_trials: int) -> str:
        """Return the geometric mean over the runs, and its standard error."""
        log_ratios = np.log(
            runs[f"loss_{N_SEARCH_EVALS}"] / runs[f"tpe_loss_{n_trials}"]
        )
        return f"{np.exp(log_ratios.mean()):.3f} ± {log_ratios.sem():.3f}"

    speed = runs.tpe_seconds.sum() / runs.seconds.sum()
    return [
        name,
        str(len(runs)),
        format_ratio(N_TPE_EVALS),
        format_ratio(N_SEARCH_EVALS),
        f"{speed:.1f}",
    ]
