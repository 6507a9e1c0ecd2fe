"""The learner "boosting": scikit-learn's histogram-based gradient-boosted trees."""

import math
from collections.abc import Hashable
from itertools import islice
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

from skdominance._indexing import MatrixLike
from skdominance.model_selection._learners._adapter import MemberAdapter
from skdominance.model_selection._learners._base import (
    MEAN,
    Learner,
    MetaFeatures,
    Steps,
    make_column_limit,
)
from skdominance.model_selection._records import Params
from skdominance.optimize import Categorical, Integer, Real, Space

# Most trees of one fit, over all iterations and classes. This bounds the time.
_MAX_TREES = 1500
# Early stopping waits for this many iterations, divided by the learning rate.
_STOPPING_HORIZON = 1.6
# Smallest decrease of the log loss that continues boosting. Other losses have units.
_LOG_LOSS_TOLERANCE = 2e-4
# On all rows, a model of fewer iterations divides each into smaller steps, at most
# _MAX_SUBSTEPS. That averages over more random column subsets, at little cost.
_REFINED_ITERATIONS = 200
_MAX_SUBSTEPS = 3
# Bins of each column, and the rows from which they are found.
_BIN_COUNT = 128
_BINNING_ROWS = 100_000
# Rows above which the initial points have larger trees.
_LONG_TABLE_ROWS = 5000
# Above this class count, one tree for each class takes much longer than an SVM.
_MAX_AFFORDABLE_CLASSES = 10


class BoostedTrees(MemberAdapter):
    """Boosted trees with `n_estimators` iterations on `n_rows` training rows.

    On other row counts the iterations scale with the square root of the ratio. With
    ``n_estimators=None``, `estimator` stops early on a part of the training rows.
    """

    softness = 1e-3  # small probabilities are accurate

    def __init__(
        self,
        estimator: BaseEstimator,
        *,
        n_estimators: int | None = None,
        n_rows: int = 1,
        log_target: bool = False,
        target_shift: float = 0.0,
    ) -> None:
        super().__init__(estimator, log_target=log_target, target_shift=target_shift)
        self.n_estimators = n_estimators
        self.n_rows = n_rows

    def _fit_input(self, X: MatrixLike) -> None:
        """Find quantile bins. scikit-learn's own are very slow with weights."""
        super()._fit_input(X)
        sample = super()._convert_input(X[:: -(-X.shape[0] // _BINNING_ROWS)])
        self._bin_edges = []
        for column in np.sort(sample.T, axis=1):
            # Indices at which a larger value begins, thinned to even quantiles.
            starts = np.flatnonzero(column[1:] > column[:-1]) + 1
            if len(starts) >= _BIN_COUNT:
                quantiles = starts * _BIN_COUNT // len(column)
                starts = starts[np.unique(quantiles, return_index=True)[1]]
            self._bin_edges.append((column[starts - 1] + column[starts]) / 2)

    def _convert_input(self, X: MatrixLike) -> MatrixLike:
        columns = np.transpose(super()._convert_input(X))
        return np.array(list(map(np.searchsorted, self._bin_edges, columns)), float).T

    def _get_iteration_factor(self, X: MatrixLike) -> float:
        return math.sqrt(X.shape[0] / self.n_rows)

    def fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        estimator = clone(self.estimator)
        if self.n_estimators is not None:
            factor = self._get_iteration_factor(X)
            max_iter = max(1, round(self.n_estimators * factor))
            n_substeps = 1.0
            if factor >= 1:
                n_substeps = float(
                    np.clip(_REFINED_ITERATIONS / max_iter, 1, _MAX_SUBSTEPS)
                )
            estimator.set_params(
                early_stopping=False,
                max_iter=round(max_iter * n_substeps),
                learning_rate=estimator.learning_rate / n_substeps,
            )
        return self._fit_estimator(estimator, X, y, sample_weight)

    def estimate_params(
        self,
        train: tuple[MatrixLike, np.ndarray, np.ndarray | None],
        validation: tuple[MatrixLike, np.ndarray, np.ndarray | None],
        X_predicted: MatrixLike,
    ) -> tuple[Params, np.ndarray]:
        """Choose `n_estimators` by early stopping on (X, y, sample_weight) tuples.

        Also return the values for `X_predicted` that a fit with that count would give.
        """
        X_val, y_val, weights = validation
        rows = np.arange(len(y_val))
        if is_classifier(
            self
        ):  # the loss is undefined for a class without training rows
            rows = rows[np.isin(y_val, train[1])]
        self._fit_estimator(
            clone(self.estimator),
            *train,
            X_val=X_val[rows],
            y_val=self._transform_target(y_val[rows]),
            sample_weight_val=None if weights is None else weights[rows],
        )
        model = self.estimator_
        n_iterations = 1 + int(np.argmax(model.validation_score_[1:]))
        predict_stages = getattr(model, "staged_predict_proba", model.staged_predict)
        with self._limit_threads():
            stages = predict_stages(self._convert_input(X_predicted))
            output = next(islice(stages, n_iterations - 1, None))
        n_estimators = round(n_iterations / self._get_iteration_factor(train[0]))
        return {"n_estimators": n_estimators}, self._convert_output(output)


class BoostingLearner(Learner):
    """Boosted trees, whose iteration count is chosen on each candidate's first fold."""

    def _make_variables(self, meta: MetaFeatures) -> Space:
        dimensions: dict[str, object] = {
            "learning_rate": Real(0.02, 0.15, log=True),
            "max_leaf_nodes": Integer(2, 96, log=True),
            "min_samples_leaf": Integer(2, 100, log=True),
            "max_features": Real(0.05, 1.0, log=True),
            "l2_regularization": Real(0.03, 30.0, log=True),
        }
        if meta.is_skewed and meta.target_minimum >= 0 and meta.statistic == MEAN:
            dimensions["loss"] = Categorical(["squared_error", "poisson"])
        return Space(dimensions)

    def _list_initial_points(
        self, variables: Space, meta: MetaFeatures
    ) -> list[Params]:
        is_long = meta.n_rows > _LONG_TABLE_ROWS
        defaults: Params = {
            "learning_rate": 0.08,
            "max_features": 0.2,
            "l2_regularization": 1.0,
            "min_samples_leaf": min(20, meta.n_rows // 30),
        }
        # The points differ in all that is cheap to vary, as the ensemble needs variety.
        deep: Params = {
            "max_leaf_nodes": 24 if is_long else 10,
            "derived_features": True,
        }
        shallow: Params = {
            "max_leaf_nodes": 8 if is_long else 5,
            "learning_rate": 0.12,
            "max_features": 0.5,
        }
        points = [defaults | deep, defaults | shallow]
        if "loss" in variables.dimensions:
            points.append(points[1] | {"loss": "poisson", "max_features": 0.3})
        return points

    def _make_steps(self, params: Params, meta: MetaFeatures) -> Steps:
        settings = {
            name: value for name, value in params.items() if name != "n_estimators"
        }
        settings |= {
            "max_features": max(params["max_features"], min(1.0, 2 / meta.n_features)),
            "max_iter": _MAX_TREES // _count_trees_per_iteration(meta) + 1,
            "max_bins": _BIN_COUNT + 1,
            "early_stopping": True,
            "n_iter_no_change": round(_STOPPING_HORIZON / params["learning_rate"]),
            "tol": _LOG_LOSS_TOLERANCE if meta.n_classes else 0.0,
            "random_state": 0,
        }
        if meta.n_classes is None:
            estimator = HistGradientBoostingRegressor(
                **_get_loss_params(meta) | settings
            )
        else:
            estimator = HistGradientBoostingClassifier(**settings)
        model = BoostedTrees(
            estimator,
            n_estimators=params.get("n_estimators"),
            n_rows=meta.n_rows,
            **meta.target_transform,
        )
        return [*make_column_limit(meta), ("boosting", model)]

    def _get_family(self, params: Params) -> Hashable:
        return int(math.log(params["max_leaf_nodes"], 3)), params.get("loss")

    def _estimate_cost(self, meta: MetaFeatures) -> float:
        return super()._estimate_cost(meta) * _count_trees_per_iteration(meta)

    def _is_affordable(self, meta: MetaFeatures) -> bool:
        return (
            super()._is_affordable(meta)
            and (meta.n_classes or 0) <= _MAX_AFFORDABLE_CLASSES
        )


def _count_trees_per_iteration(meta: MetaFeatures) -> int:
    return meta.n_classes if meta.n_classes and meta.n_classes > 2 else 1


def _get_loss_params(meta: MetaFeatures) -> Params:
    """Return the loss whose minimiser is the statistic that the scorer rewards."""
    statistic = meta.statistic
    if statistic.kind == "quantile" and 0 < statistic.alpha < 1:
        return {"loss": "quantile", "quantile": statistic.alpha}
    if statistic.kind == "relative":  # on a log scale, if the target is positive
        return {"loss": "absolute_error"}
    if statistic.kind == "mean" and statistic.power >= 1:
        is_gamma = statistic.power >= 2 and meta.target_minimum > 0
        return {"loss": "gamma" if is_gamma else "poisson"}
    return {}
