"""The built-in spaces: an encoder, an imputer, and the steps of a learner."""

from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from skdominance._checkpoint.fingerprint import compute_fingerprint
from skdominance._indexing import MatrixLike
from skdominance._splits import DEFAULT_FOLD_COUNT, Split, is_fold_count
from skdominance._threads import limit_blas_threads
from skdominance.model_selection._data import Dataset
from skdominance.model_selection._evaluation._base import Evaluator
from skdominance.model_selection._evaluation._cached import (
    CachedEvaluator,
    split_pipeline,
    to_cached_evaluator,
)
from skdominance.model_selection._evaluation._fold_steps import make_median_imputer
from skdominance.model_selection._evaluation._out_of_fold import OutOfFoldEvaluator
from skdominance.model_selection._learners._base import Learner, MetaFeatures, Steps
from skdominance.model_selection._objective import OutOfFoldObjective, ScoreObjective
from skdominance.model_selection._options import Options
from skdominance.model_selection._records import Params
from skdominance.model_selection._scoring import Scoring
from skdominance.model_selection._spaces._base import ModelSpace
from skdominance.model_selection._split_plan import FoldSpec, collect_user_splits
from skdominance.optimize import Categorical, Integer, Real
from skdominance.preprocessing import DenseColumnScaler

# Solver iterations for each training row. A candidate that needs more is near singular.
_SEARCH_ITERATIONS_PER_ROW = 40
# The refit must not fail where the folds converged, so its limit is much higher.
_REFIT_ITERATIONS_PER_ROW = 500
# Smaller tables get the iteration limit of this many rows.
_MIN_ITERATION_ROWS = 200
# Repeats reduce the noise of the partition, which falls with the row count. These are
# targets for rows times repeats, and for matrix elements times repeats.
_REPEATED_ROWS = 2400
_REPEATED_ELEMENTS = 2_500_000
_MAX_REPEATS = 10
# The squared loss is less noisy than an error count, so it needs fewer repeats.
_ENSEMBLE_REPEATED_ROWS = 400
_ENSEMBLE_MAX_REPEATS = 3
# Rows from which one partition and one more split suffice.
_REDUCED_SPLITS_ROWS = 350
# With a lower n_iter all candidates are initial points, which are easy to rank.
_REDUCED_SPLITS_N_ITER = 15
# Rows of a full model search. The limit keeps the time linear in the refit alone.
_MAX_FULL_MODEL_ROWS = 50_000


class BuiltInSpace(ModelSpace):
    """A learner's pipelines, compared by the user's score."""

    # Raise this when built-in candidates change in a way that evaluating a few again on
    # the smallest rung may not reveal.
    semantics_version = 1
    # A code change alters any probability, but may not alter one candidate's labels.
    staleness_check_count = 2

    def __init__(
        self,
        learner: Learner,
        meta: MetaFeatures,
        scoring: Scoring,
        *,
        has_probabilities: bool = False,
    ) -> None:
        super().__init__(scoring, has_probabilities=has_probabilities)
        self.learner = learner
        self.meta = meta
        self.variables = learner._make_variables(meta)
        self.releases_gil = not scoring.needs_fitted_models
        self.defaults = {
            "selection": "parsimonious",
            "racing": True,
            "batch_size": 6,
            "max_samples": 20_000,
        }
        # A built-in candidate takes milliseconds, so the surrogate must be cheaper.
        self.surrogate_params = {"retune_growth": 0.5, "max_iter": 10, "n_restarts": 0}
        self.evolution_params = {
            "population_size": 24,
            "n_offspring": 120,
            "n_generations": 2,
            "n_immigrants": 10,
            "crossover_probability": 0.3,
        }

    def make_shared_steps(self) -> Steps:
        """Return the steps that are equal in all candidates."""
        steps = [("encode", self.learner._make_encoder(self.meta))]
        if self.meta.is_sparse:
            imputer = SimpleImputer(strategy="constant", keep_empty_features=True)
            return [*steps, ("center", DenseColumnScaler()), ("impute", imputer)]
        if self.meta.is_input_sparse:
            densifier = FunctionTransformer(_to_dense, feature_names_out="one-to-one")
            steps.append(("densify", densifier))
        return [*steps, ("impute", make_median_imputer())]

    def make_candidate_steps(self, params: Params, n_train: int | None = None) -> Steps:
        steps = self.learner._make_steps(params, self.meta)
        if hasattr(svm := steps[-1][1], "max_iter") and not self.meta.is_sparse:
            n_rows = max(n_train or self.meta.n_rows, _MIN_ITERATION_ROWS)
            svm.max_iter = n_rows * (
                _SEARCH_ITERATIONS_PER_ROW if n_train else _REFIT_ITERATIONS_PER_ROW
            )
        return steps

    def build_estimator(
        self, params: Params, n_train: int | None = None
    ) -> BaseEstimator:
        steps = self.make_shared_steps() + self.make_candidate_steps(params, n_train)
        return build_pipeline(steps)

    def get_params(self, point: Params, estimated: Params | None = None) -> Params:
        """Round reals to four significant digits, so that they are readable."""
        rounded = {
            name: float(f"{value:.4g}") if isinstance(value, float) else value
            for name, value in point.items()
        }
        params = self.learner._complete_params(rounded)
        return params | self.learner._qualify_names(params, estimated or {})

    def get_folds(self, options: Options, data: Dataset) -> FoldSpec | list[Split]:
        if not is_fold_count(options.cv):
            return collect_user_splits(data, options.cv)
        n_folds = options.cv or DEFAULT_FOLD_COUNT
        if options.n_repeats != "auto":
            return FoldSpec(n_folds, options.n_repeats)
        return self._get_default_folds(n_folds, options)

    def _get_default_folds(self, n_folds: int, options: Options) -> FoldSpec:
        n_rows = min(_REPEATED_ROWS, _REPEATED_ELEMENTS / self.meta.n_features)
        n_repeats = round(n_rows / self.meta.n_rows)
        return FoldSpec(n_folds, min(max(n_repeats, 2), _MAX_REPEATS))

    def make_evaluator(
        self, objective: ScoreObjective, return_train_score: bool = False
    ) -> Evaluator:
        evaluator_type = CachedEvaluator if self.releases_gil else Evaluator
        return evaluator_type(objective, return_train_score, is_built_in=True)

    def iter_initial_points(self, evaluator: Evaluator) -> Iterator[Params]:
        """Estimate omitted parameters on the training rows of the first fold."""
        evaluator = to_cached_evaluator(evaluator)
        for requested in self.learner._list_initial_points(self.variables, self.meta):
            point = self.project_point(requested)
            steps, last = split_pipeline(self.build_estimator(self.get_params(point)))
            # A step that fails here is reported when its candidate is evaluated.
            with suppress(Exception), np.errstate(all="ignore"):
                get_fold = partial(evaluator.make_preprocessor(steps), 0)
                point |= self.learner._estimate_params(requested, last, get_fold)
            yield self.project_point(point)

    def project_point(self, point: Params) -> Params:
        """Clip numbers, and replace missing or unknown values by defaults."""
        projected = {}
        for name, dimension in self.variables.dimensions.items():
            if isinstance(dimension, Categorical):
                is_known = point.get(name) in dimension.values
                projected[name] = point.get(name) if is_known else dimension.values[0]
            elif isinstance(dimension, Real | Integer):
                value = point.get(name, dimension.decode(0.5))
                projected[name] = np.clip(value, dimension.low, dimension.high).item()
            else:
                projected[name] = point.get(name, dimension.decode(0.5))
        active_names = self.variables.decode(self.variables.encode(projected))
        return {name: projected[name] for name in active_names}

    def count_optional_steps(self, params: Params) -> int:
        return int(params.get("selector") is not None)

    def list_library_components(self, params: Params) -> set[Hashable]:
        return {
            (name, compute_fingerprint(value))
            for name, value in params.items()
            if not isinstance(value, float)
        }

    def compile_solvers(self) -> None:
        if not self.meta.is_sparse:
            self.learner._compile_solvers(self.meta)

    def limit_threads(self) -> AbstractContextManager[object]:
        return limit_blas_threads()


class EnsembleSpace(BuiltInSpace):
    """A learner's pipelines, compared by the loss of their out-of-fold predictions."""

    objective_type = OutOfFoldObjective
    semantics_version = 2
    staleness_check_count = 1

    def __init__(self, learner: Learner, meta: MetaFeatures, scoring: Scoring) -> None:
        super().__init__(learner, meta, scoring)
        self.releases_gil = True
        # More rows would rarely change the ensemble weights.
        self.defaults |= {"selection": "ensemble", "max_samples": 10_000}

    def _get_default_folds(self, n_folds: int, options: Options) -> FoldSpec:
        n_rows = self.meta.n_rows
        n_repeats = round(_ENSEMBLE_REPEATED_ROWS / n_rows)
        use_reduced_splits = options.cv is None and (
            n_rows >= _REDUCED_SPLITS_ROWS or options.n_iter < _REDUCED_SPLITS_N_ITER
        )
        n_repeats = min(max(n_repeats, 2), _ENSEMBLE_MAX_REPEATS)
        return FoldSpec(n_folds, n_repeats, use_reduced_splits)

    def make_evaluator(
        self, objective: ScoreObjective, return_train_score: bool = False
    ) -> Evaluator:
        return OutOfFoldEvaluator(objective, return_train_score, is_built_in=True)


class FullEnsembleSpace(EnsembleSpace):
    """Several learners, with an out-of-fold prediction for every searched row."""

    def __init__(self, learner: Learner, meta: MetaFeatures, scoring: Scoring) -> None:
        super().__init__(learner, meta, scoring)
        self.defaults["max_samples"] = _MAX_FULL_MODEL_ROWS

    def _get_default_folds(self, n_folds: int, options: Options) -> FoldSpec:
        spec = super()._get_default_folds(n_folds, options)
        return (
            replace(spec, n_repeats=3, overlaps_tests=True)
            if spec.use_reduced_splits
            else spec
        )


def build_pipeline(steps: Steps) -> Pipeline:
    """Return a Pipeline; that of imbalanced-learn if some step is a sampler."""
    if any(hasattr(step, "fit_resample") for _, step in steps):
        from imblearn.pipeline import Pipeline as SamplingPipeline

        return SamplingPipeline(steps)
    return Pipeline(steps)


def _to_dense(X: MatrixLike) -> MatrixLike:
    return X.toarray() if sparse.issparse(X) else X
