"""Compute the out-of-fold predictions of a built-in pipeline."""

import time
from contextlib import suppress

import numpy as np
from sklearn.base import BaseEstimator, clone

from skdominance._hinge.solver import SolverFallbackError
from skdominance._indexing import take_rows
from skdominance._scoring.calibration import DEFAULT_SOFTNESS, expand_class_columns
from skdominance.model_selection._evaluation._base import FoldFitter, check_convergence
from skdominance.model_selection._evaluation._cached import (
    CachedEvaluator,
    Solver,
    split_pipeline,
)
from skdominance.model_selection._evaluation._fold_steps import FoldData
from skdominance.model_selection._learners._boosting import BoostedTrees
from skdominance.model_selection._records import FoldResult, Params


class OutOfFoldEvaluator(CachedEvaluator):
    """Returns raw values, which an `OutOfFoldObjective` calibrates and scores.

    They are real values, or decision values of shape (n_rows, n_classes).
    """

    def _make_fold_fitter(self, estimator: BaseEstimator) -> FoldFitter:
        steps, final_step = split_pipeline(estimator)
        preprocess_fold = self.make_preprocessor(steps)
        solver = self._make_solver(final_step)
        classes = self.data.classes

        def fit_fold(index: int) -> FoldResult:
            start_time = time.perf_counter()
            fold = preprocess_fold(index)
            estimated: Params = {}
            if isinstance(final_step, BoostedTrees) and final_step.n_estimators is None:
                estimated, values = self._stop_early(final_step, fold, index)
                final_step.set_params(
                    **estimated
                )  # the other folds do not see their test rows
            else:
                values = _predict_values(final_step, solver, fold)
            if not np.isfinite(values).all():
                raise ValueError("The predictions are not finite. Scale the columns.")
            if classes is not None:
                values = expand_class_columns(values, fold.labels.classes, classes)
            return FoldResult(
                time.perf_counter() - start_time,
                predictions=values,
                estimated_params=estimated,
                softness=getattr(final_step, "softness", DEFAULT_SOFTNESS),
            )

        return fit_fold

    def _stop_early(
        self, model: BoostedTrees, fold: FoldData, index: int
    ) -> tuple[Params, np.ndarray]:
        X_train, X_predicted = fold.get_matrices()
        test = self.splits[index][1]
        return clone(model).estimate_params(
            (X_train, fold.labels.y, fold.labels.sample_weight),
            (
                X_predicted[: len(test)],
                self.data.y[test],
                take_rows(self.data.fit_weights, test),
            ),
            X_predicted,
        )


def _predict_values(
    estimator: BaseEstimator, solver: Solver | None, fold: FoldData
) -> np.ndarray:
    if solver is not None:
        with suppress(SolverFallbackError):
            output = solver(fold)
            return output.predictions if output.decisions is None else output.decisions
    X_train, X_predicted = fold.get_matrices()
    fit_params = fold.labels.get_fit_params(estimator)
    model = clone(estimator).fit(X_train, fold.labels.y, **fit_params)
    check_convergence(model)
    if not fold.labels.is_classification:
        return model.predict(X_predicted)
    return model.decision_function(X_predicted)
