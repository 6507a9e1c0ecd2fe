"""The user's own estimator, searched as GridSearchCV would."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.model_selection import ParameterGrid
from sklearn.svm import SVC
from sklearn.utils import Bunch, get_tags, indexable

from skdominance._hinge.solver import load_solver
from skdominance._indexing import MatrixLike, count_rows
from skdominance._scoring.predictions import is_metric_scorer
from skdominance._splits import DEFAULT_FOLD_COUNT, Split, is_fold_count
from skdominance._validation import get_final_step
from skdominance.model_selection._data import (
    Dataset,
    check_real_target,
    encode_classes,
    encode_groups,
    make_missing_target_error,
    to_lossless_array,
)
from skdominance.model_selection._evaluation._base import Evaluator
from skdominance.model_selection._evaluation._cached import (
    CachedEvaluator,
    is_active_step,
)
from skdominance.model_selection._metadata import (
    Metadata,
    read_routed_metadata,
    route_metadata_by_name,
)
from skdominance.model_selection._objective import ScoreObjective
from skdominance.model_selection._options import Options
from skdominance.model_selection._records import Params
from skdominance.model_selection._scoring import Scoring
from skdominance.model_selection._spaces._base import ModelSpace
from skdominance.model_selection._split_plan import FoldSpec, collect_user_splits
from skdominance.optimize import Space
from skdominance.svm import ShrinkageSVC


class UserSpace(ModelSpace):
    """An estimator with lists or distributions of its parameters."""

    # Raising this makes users evaluate all their stored candidates again.
    semantics_version = 1

    def __init__(self, options: Options, data: Dataset, scoring: Scoring) -> None:
        super().__init__(scoring, has_probabilities=options.probability is True)
        self.defaults = {
            "selection": "best",
            "racing": False,
            "batch_size": 2,
            "max_samples": None,
        }
        self.surrogate_params = {"additive": True}
        self.evolution_params = {
            "population_size": 20,
            "n_generations": 3,
            "n_immigrants": 100,
        }
        self._estimator = clone(options.estimator)
        given = options.param_distributions
        #: The space, if it is one that GridSearchCV would take.
        self._param_grid: list[Params] | None = None
        if isinstance(given, Space):
            self.variables = given
        else:
            self._read_branches(given)
        final_steps = [get_final_step(self._estimator)[1]]
        for dimension in self.variables.dimensions.values():
            final_steps += getattr(dimension, "values", ())
        self.releases_gil = (
            data.classes is not None
            and any(type(step) in (SVC, ShrinkageSVC) for step in final_steps)
            and not scoring.needs_fitted_models
            and all(
                b.name or is_metric_scorer(scoring.scorers[k])
                for k, b in scoring.scorer_info.items()
            )
        )

    def _read_branches(self, given: Params | Sequence[Params]) -> None:
        # As in GridSearchCV, a tuple holds choices and never a range.
        branches = [
            {name: list(v) if isinstance(v, tuple) else v for name, v in branch.items()}
            if isinstance(branch, Mapping)
            else branch
            for branch in ([given] if isinstance(given, Mapping) else given)
        ]
        self.variables = Space(branches[0] if isinstance(given, Mapping) else branches)
        values = [v for branch in branches for v in branch.values()]
        if all(isinstance(v, Sequence | np.ndarray) for v in values):
            self._param_grid = branches
        for branch in map(Space, branches):  # raises at once for a misspelt name
            self.build_estimator(branch.decode(np.full(branch.n_genes, 0.5)))

    def build_estimator(
        self, params: Params, n_train: int | None = None
    ) -> BaseEstimator:
        return clone(self._estimator).set_params(**clone(params, safe=False))

    def get_folds(self, options: Options, data: Dataset) -> FoldSpec | list[Split]:
        cv = options.cv
        n_repeats = options.n_repeats
        # A renamed GridSearchCV call keeps its folds, unless they would split groups.
        is_drop_in = cv is not None and n_repeats == "auto" and data.groups is None
        if is_drop_in or not is_fold_count(cv):
            return collect_user_splits(data, cv)
        if n_repeats == "auto":
            n_repeats = 2 if cv is None else 1
        return FoldSpec(cv or DEFAULT_FOLD_COUNT, n_repeats)

    def make_evaluator(
        self, objective: ScoreObjective, return_train_score: bool = False
    ) -> Evaluator:
        evaluator_type = CachedEvaluator if self.releases_gil else Evaluator
        return evaluator_type(objective, return_train_score)

    def list_library_components(self, params: Params) -> set[Hashable]:
        model = self.build_estimator(params)
        types = map(type, [model, *model.get_params().values()])
        return {cls for cls in types if cls.__module__.startswith("skdominance.")}

    def count_optional_steps(self, params: Params) -> int:
        steps = getattr(self._estimator, "steps", [])
        return sum(is_active_step(params.get(name, step)) for name, step in steps)

    def list_grid_points(self) -> list[Params]:
        """Keep GridSearchCV's order, without duplicates."""
        if self._param_grid is None:
            return super().list_grid_points()
        space = self.variables
        points = ParameterGrid(self._param_grid)
        genes = space.snap(np.array([space.encode(point) for point in points]))
        first = np.sort(np.unique(genes, axis=0, return_index=True)[1])
        return [space.decode(row) for row in genes[first]]

    def compile_solvers(self) -> None:
        if self.releases_gil:
            load_solver()


def read_user_input(
    options: Options, X: MatrixLike, y: MatrixLike, params: Params | Bunch
) -> tuple[Dataset, Scoring]:
    """Validate only what GridSearchCV does, as the estimator validates the rest.

    `params` are those of `fit`, or what scikit-learn's routing has made of them.
    """
    estimator = options.estimator
    raise_errors = options.error_score == "raise"
    if options.probability is True and not is_classifier(estimator):
        raise ValueError("probability=True needs a classifier. Leave it unset.")
    if options.task == "regression" and not is_regressor(estimator):
        raise ValueError(
            "task='regression' needs a regressor. Pass one, or leave estimator as None "
            "for the built-in space."
        )
    spec = options.scoring
    if spec is None and options.probability is True:
        spec = "neg_log_loss"  # accuracy is insensitive to the probabilities
    scoring = Scoring.from_spec(
        estimator, spec, options.refit, raise_errors=raise_errors
    )
    if isinstance(params, Bunch):
        metadata = read_routed_metadata(params)
    else:
        scorers = list(scoring.scorers.values())
        if spec is None:
            scorers = [get_final_step(estimator)[1].score]
        metadata = route_metadata_by_name(estimator, scorers, params)
    data = _read_data(estimator, X, y, metadata)
    scoring = scoring.inspect_scorers(
        data, include_callables=options.probability is True
    )
    return data, scoring


def _read_data(
    estimator: BaseEstimator, X: MatrixLike, y: MatrixLike, metadata: Metadata
) -> Dataset:
    X, y, groups = indexable(X, y, metadata.split.get("groups"))
    encode_groups(groups)
    tags = get_tags(estimator)
    if tags.input_tags.pairwise and np.shape(X)[:1] != np.shape(X)[1:]:
        raise ValueError(
            "A precomputed kernel or distance matrix must be square, got shape "
            f"{np.shape(X)}. Pass the values among all training rows."
        )
    if y is None:
        if tags.target_tags.required:
            raise make_missing_target_error()
        return Dataset(X, y, metadata)
    values = to_lossless_array(y)
    if values.shape in ((count_rows(X),), (count_rows(X), 1)):
        if is_classifier(estimator):
            return Dataset(X, y, metadata, *encode_classes(values.ravel()))
        if is_regressor(estimator):
            return Dataset(X, y, metadata, check_real_target(values))
    return Dataset(X, y, metadata)
