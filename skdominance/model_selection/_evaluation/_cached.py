"""Evaluate pipelines on cached preprocessed folds, with the library's own solvers.

These evaluators only accelerate. Each reads the pipeline that would be returned, and
falls back to fitting it where a solver cannot reproduce its result.
"""

import copy
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

from skdominance._checkpoint.fingerprint import compute_fingerprint
from skdominance._hinge.settings import get_hinge_settings
from skdominance._hinge.solver import HingeSolver, SolverFallbackError
from skdominance._indexing import take_rows
from skdominance._numerics.one_vs_one import compute_class_scores, predict_by_vote
from skdominance._scoring.predictions import Predictions
from skdominance._validation import check_weights, get_final_step
from skdominance.model_selection._date_trend import DateTrendPipeline
from skdominance.model_selection._evaluation._base import (
    Evaluator,
    FoldFitter,
    check_convergence,
)
from skdominance.model_selection._evaluation._fold_cache import FoldCache
from skdominance.model_selection._evaluation._fold_steps import (
    FoldData,
    FoldTarget,
    Step,
    make_built_in_step,
    make_generic_step,
)
from skdominance.model_selection._records import FoldResult
from skdominance.model_selection._scoring import Scores
from skdominance.svm import LeastSquaresSVM

#: Rows up to which LIBSVM fits the few built-in `SVC` candidates of a search. It takes
#: milliseconds, and compiling the hinge solver takes longer than the whole search.
MAX_LIBSVM_ROWS = 300

#: Trains on a fold and predicts its other rows: real values, or indices into the fold's
#: own classes together with what `decision_function` would return.
Solver = Callable[[FoldData], Predictions]


class CachedEvaluator(Evaluator):
    """Shares preprocessed folds among candidates, and scores each fold."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._cache = FoldCache()
        self._hinge_solver = HingeSolver()

    def _make_fold_fitter(self, estimator: BaseEstimator) -> FoldFitter:
        fit_clone = super()._make_fold_fitter(estimator)
        steps, final_step = split_pipeline(estimator)
        solver = self._make_solver(final_step)
        if solver is None or not self._supports_metadata(estimator, steps):
            return fit_clone
        preprocess_fold = self.make_preprocessor(steps)

        def fit_fold(index: int) -> FoldResult:
            with suppress(SolverFallbackError):
                return self._solve_and_score(preprocess_fold, solver, index)
            return fit_clone(index)

        return fit_fold

    def make_preprocessor(
        self, steps: list[BaseEstimator]
    ) -> Callable[[int], FoldData]:
        """Return a function that applies `steps` to the fold of a given index."""
        chain: list[tuple[Step, int | None]] = []
        prefix_id = 0
        n_keyed_steps = 0
        for n_steps, step in enumerate(steps, start=1):
            apply_step, is_cached = (
                make_built_in_step(step)
                if self.is_built_in
                else (make_generic_step(step, passes_metadata=False), True)
            )
            if is_cached:
                key = compute_fingerprint(steps[n_keyed_steps:n_steps], in_process=True)
                prefix_id = self._cache.get_prefix_id(prefix_id, key)
                n_keyed_steps = n_steps
            chain.append((apply_step, prefix_id if is_cached else None))

        def apply_steps(n_steps: int, index: int) -> FoldData:
            if not n_steps:
                return self._cache.get(index, 0, lambda: self._read_fold(index))
            apply_step, prefix_id = chain[n_steps - 1]
            if prefix_id is None:
                return apply_step(apply_steps(n_steps - 1, index))
            return self._cache.get(
                index, prefix_id, lambda: apply_step(apply_steps(n_steps - 1, index))
            )

        return lambda index: apply_steps(len(chain), index)

    def _make_solver(self, svm: BaseEstimator) -> Solver | None:
        if isinstance(svm, LeastSquaresSVM) and self.is_built_in:
            return lambda fold: _solve_least_squares(svm, fold)
        is_small = self.data.n_rows <= MAX_LIBSVM_ROWS
        if isinstance(svm, SVC) and self.is_built_in and is_small:
            return lambda fold: _solve_with_libsvm(svm, fold)
        if (settings := get_hinge_settings(svm)) is None:
            return None

        def solve_hinge(fold: FoldData) -> Predictions:
            labels = fold.labels
            weights = labels.get_hinge_weights(settings.class_weight)
            pair_values = self._hinge_solver.fit(
                settings,
                fold.view,
                labels.class_indices,
                weights,
                allow_fallback=not self.is_built_in,
            ).compute_decisions()
            return Predictions(
                predict_by_vote(pair_values, len(labels.classes)),
                compute_class_scores(pair_values, len(labels.classes)),
            )

        return solve_hinge

    def _supports_metadata(
        self, estimator: BaseEstimator, steps: list[BaseEstimator]
    ) -> bool:
        fit_params = self.data.metadata.fit
        return not fit_params or (
            list(fit_params) == [f"{get_final_step(estimator)[0]}sample_weight"]
            and not any(hasattr(step, "fit_resample") for step in steps)
        )

    def _solve_and_score(
        self, preprocess_fold: Callable[[int], FoldData], solver: Solver, index: int
    ) -> FoldResult:
        data = self.data
        train, test = self.splits[index]
        start_time = time.perf_counter()
        fold = preprocess_fold(index)
        if data.classes is not None and len(fold.labels.classes) < len(data.classes):
            raise SolverFallbackError  # scorers would need the fold's own classes
        output = solver(fold)
        fit_time = time.perf_counter() - start_time

        def score_rows(part: slice, rows: np.ndarray) -> Scores:
            decisions = take_rows(output.decisions, part)
            predictions = Predictions(output.predictions[part], decisions)
            return self.scoring.score_predictions(predictions, data, rows)

        scores, error = score_rows(slice(len(test)), test)
        score_time = time.perf_counter() - start_time - fit_time
        train_scores: dict[str, float] = {}
        if self.return_train_score:
            train_scores, _ = score_rows(slice(len(test), None), train)
        predictions = output.predictions[: len(test)]
        return FoldResult(
            fit_time, score_time, scores, train_scores, predictions, error
        )

    def _read_fold(self, index: int) -> FoldData:
        data = self.data
        train, test = self.splits[index]
        predicted = np.concatenate([test, train]) if self.return_train_score else test
        weights = next(iter(data.metadata.fit.values()), data.fit_weights)
        if weights is not None:
            weights = check_weights(weights, data.n_rows)[train]
        labels = FoldTarget(
            take_rows(data.y, train),
            weights,
            data.classes is not None,
            take_rows(data.groups, train),
        )
        if data.table is None:
            return FoldData(
                (take_rows(data.X, train), take_rows(data.X, predicted)), labels
            )
        return FoldData(
            (data.table.take_rows(train), data.table.take_rows(predicted)), labels
        )


def to_cached_evaluator(evaluator: Evaluator) -> CachedEvaluator:
    """Return an evaluator that can preprocess the same folds for a built-in space."""
    if isinstance(evaluator, CachedEvaluator):
        return evaluator
    return CachedEvaluator(evaluator.objective, is_built_in=True)


def _solve_least_squares(svm: LeastSquaresSVM, fold: FoldData) -> Predictions:
    X_train, X_predicted = fold.get_matrices()
    labels = fold.labels
    fitted = copy.copy(svm)._fit(X_train, labels.y, labels.weights)
    fitted._is_fast = True
    values = fitted._predict_unchecked(X_predicted)
    if not labels.is_classification:
        return Predictions(values)
    class_indices = values.argmax(axis=1) if values.ndim == 2 else 1 * (values > 0)
    return Predictions(class_indices, values)


def _solve_with_libsvm(svm: SVC, fold: FoldData) -> Predictions:
    X_train, X_predicted = fold.get_matrices()
    labels = fold.labels
    model = clone(svm).set_params(class_weight=None)
    model.fit(X_train, labels.class_indices, labels.get_hinge_weights(svm.class_weight))
    check_convergence(model)
    return Predictions(model.predict(X_predicted), model.decision_function(X_predicted))


def is_active_step(step: object) -> bool:
    """Return False for None and "passthrough"."""
    return step is not None and not isinstance(step, str)


def split_pipeline(
    estimator: BaseEstimator,
) -> tuple[list[BaseEstimator], BaseEstimator]:
    """Return a pipeline's active transformers and final step. Subclasses stay whole."""
    estimator_type = type(estimator)
    if (
        estimator_type not in (Pipeline, DateTrendPipeline)
        and estimator_type.__module__ != "imblearn.pipeline"
    ):
        return [], estimator
    *steps, final_step = (step for _, step in estimator.steps)
    return list(filter(is_active_step, steps)), final_step
