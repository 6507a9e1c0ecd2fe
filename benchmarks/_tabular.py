"""Loaders of the tabular data sets, the models compared on them, and the losses."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder

from benchmarks._common import Options, Record, measure_cpu_time

FLAML_SECONDS = 20
_MIN_PROBABILITY = 1e-4  # keeps the log loss finite


def load_table(
    options: Options, directory: str, name: str
) -> tuple[pd.DataFrame, pd.Series]:
    """Read one table without preprocessing its text or missing values."""
    frame = pd.read_csv(options.get_data_directory(directory) / f"{name}.csv.gz")
    return frame.drop(columns="target"), frame["target"]


def _get_text_columns(X: pd.DataFrame) -> list[str]:
    return list(X.select_dtypes(exclude=["number", "bool"]))


def fit_catboost(X: pd.DataFrame, y: Any, seed: int, task: str) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    text = _get_text_columns(X)
    model_class = CatBoostRegressor if task == "regression" else CatBoostClassifier
    model = model_class(
        cat_features=text, thread_count=1, verbose=0, allow_writing_files=False
    )
    imputer = FunctionTransformer(lambda X: X.fillna(dict.fromkeys(text, "NA")))
    return make_pipeline(imputer, model).fit(X, y)


def _make_category_encoder(X: pd.DataFrame) -> FunctionTransformer:
    """Declare text as categories, under column names that LightGBM accepts."""
    levels = {name: X[name].dropna().unique() for name in _get_text_columns(X)}

    def encode_frame(X: pd.DataFrame) -> pd.DataFrame:
        encoded = {
            n: pd.Categorical(X[n].where(X[n].isin(v)), v) for n, v in levels.items()
        }
        return X.assign(**encoded).set_axis(
            [f"c{i}" for i in range(X.shape[1])], axis=1
        )

    return FunctionTransformer(encode_frame)


def fit_lightgbm(X: pd.DataFrame, y: Any, seed: int, task: str) -> Any:
    from lightgbm import LGBMClassifier, LGBMRegressor

    model_class = LGBMRegressor if task == "regression" else LGBMClassifier
    return make_pipeline(
        _make_category_encoder(X), model_class(n_jobs=1, verbose=-1)
    ).fit(X, y)


def fit_forest(X: pd.DataFrame, y: Any, seed: int, task: str) -> Any:
    model_class = (
        RandomForestRegressor if task == "regression" else RandomForestClassifier
    )
    ordinal_encoder = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-1
    )
    encoder = make_column_transformer(
        (ordinal_encoder, _get_text_columns(X)), remainder="passthrough"
    )
    return make_pipeline(encoder, model_class(random_state=seed)).fit(X, y)


def fit_flaml(X: pd.DataFrame, y: Any, seed: int, task: str) -> Any:
    from flaml import AutoML

    model = AutoML(task=task, time_budget=FLAML_SECONDS, n_jobs=1, seed=seed, verbose=0)
    return make_pipeline(_make_category_encoder(X), model).fit(X, y)


def fit_search(X: Any, y: Any, seed: int, task: str, **options: Any) -> Any:
    from skdominance import SAMOMSSearchCV

    return SAMOMSSearchCV(task=task, random_state=seed, **options).fit(X, y)


def compute_losses(model: Any, X: Any, y: np.ndarray, task: str) -> Record:
    """Return the test losses. The error count is incremented, so ratios exist."""
    if task == "regression":
        return {"rmse": root_mean_squared_error(y, model.predict(X))}
    losses = {"error": (np.sum(np.ravel(model.predict(X)) != y) + 1) / len(y)}
    if not hasattr(model, "predict_proba"):
        return losses
    probabilities = model.predict_proba(X)
    true_class_proba = np.maximum(probabilities[np.arange(len(y)), y], _MIN_PROBABILITY)
    losses["log_loss"] = -np.log(true_class_proba).mean()
    if probabilities.shape[1] == 2:
        losses["auc_loss"] = 1 - roc_auc_score(y, probabilities[:, 1])
    return losses


def measure_fit(fit: Any, split: Any, seed: int, task: str) -> tuple[Any, Record]:
    """Time a whole fit and test it; `split` is as train_test_split returns it."""
    X_train, X_test, y_train, y_test = split
    model, seconds = measure_cpu_time(lambda: fit(X_train, y_train, seed, task))
    record = compute_losses(model, X_test, y_test, task) | {"seconds": seconds}
    if hasattr(model, "best_score_"):
        record |= {"cv_score": model.best_score_, "score": model.score(X_test, y_test)}
    return model, record
