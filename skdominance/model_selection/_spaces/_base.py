"""The interface between the search and a space of candidate models."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, nullcontext

from sklearn.base import BaseEstimator

from skdominance._splits import Split
from skdominance.calibration import CalibratedModel
from skdominance.model_selection._data import Dataset
from skdominance.model_selection._evaluation._base import Evaluator
from skdominance.model_selection._objective import ScoreObjective
from skdominance.model_selection._options import Options
from skdominance.model_selection._records import Params
from skdominance.model_selection._scoring import Scoring
from skdominance.model_selection._split_plan import FoldSpec
from skdominance.optimize import Space


class ModelSpace(ABC):
    """The candidates of one search. It is adapted to the data, but holds none."""

    #: The parameters, as the optimiser sees them.
    variables: Space
    #: The values of the search options that are set to "auto".
    defaults: Params
    #: What candidates are compared by.
    objective_type: type[ScoreObjective] = ScoreObjective
    #: Settings of the surrogate and of the offspring generation.
    surrogate_params: Params
    evolution_params: Params
    #: Version of the parameters' meaning. Stored evaluations of another one are stale.
    semantics_version: int
    #: Stored candidates of each library component that a resume evaluates again.
    staleness_check_count = 1
    #: Whether fits run in native code, so that threads can run them in parallel.
    releases_gil: bool

    def __init__(self, scoring: Scoring, *, has_probabilities: bool) -> None:
        # A scorer that raised during inspection may still request probabilities.
        is_unknown = any(info.error for info in scoring.scorer_info.values())
        is_requested = scoring.has_response_method("predict_proba") or is_unknown
        self._calibrates_candidates = has_probabilities and is_requested
        #: Parameters of the `CalibratedModel` around the final model, if it has one.
        self.calibration = _get_rule_params(scoring) if has_probabilities else None

    @abstractmethod
    def build_estimator(
        self, params: Params, n_train: int | None = None
    ) -> BaseEstimator:
        """Return a candidate for a fold of `n_train` rows, or else for the refit."""

    @abstractmethod
    def get_folds(self, options: Options, data: Dataset) -> FoldSpec | list[Split]:
        """Return how to draw the splits, or the user's splits."""

    @abstractmethod
    def make_evaluator(
        self, objective: ScoreObjective, return_train_score: bool = False
    ) -> Evaluator:
        """Return the fastest evaluator that is correct for these candidates."""

    @abstractmethod
    def count_optional_steps(self, params: Params) -> int:
        """Return the complexity that selection="parsimonious" minimises."""

    @abstractmethod
    def list_library_components(self, params: Params) -> set[Hashable]:
        """Return the parts of a candidate that a release of this library may change."""

    @abstractmethod
    def compile_solvers(self) -> None:
        """Compile the evaluator's solvers, outside any candidate's fit time."""

    def limit_threads(self) -> AbstractContextManager[object]:
        """Return the thread limits under which candidates are fitted."""
        return nullcontext()

    def get_params(self, point: Params, estimated: Params | None = None) -> Params:
        """Return a point as users see it, with what its evaluation has `estimated`."""
        return point

    def project_point(self, point: Params) -> Params:
        """Return the point of this space that is nearest to a stale one."""
        return point

    def iter_initial_points(self, evaluator: Evaluator) -> Iterator[Params]:
        """Yield the points to evaluate first."""
        return iter(())

    def list_grid_points(self) -> list[Params]:
        """Return every point of a finite space."""
        return [self.variables.decode(genes) for genes in self.variables.grid()]

    def build_candidate(self, params: Params, n_train: int, seed: int) -> BaseEstimator:
        """Return the estimator to cross-validate."""
        estimator = self.build_estimator(params, n_train)
        if self._calibrates_candidates:
            return self.add_calibration(estimator, seed)
        return estimator

    def add_calibration(self, estimator: BaseEstimator, seed: int) -> BaseEstimator:
        if self.calibration is None:
            return estimator
        return CalibratedModel(estimator, **self.calibration, random_state=seed)


def _get_rule_params(scoring: Scoring) -> Params:
    """Return the parameters by which a `CalibratedModel` follows the primary score."""
    info = scoring.primary
    if info.name == "balanced_accuracy":
        return {"balanced": True}
    if scoring.needs_tuned_labels and not (
        info.returns_dict or "model" in info.response_methods
    ):
        return {"scoring": scoring.scorers[scoring.get_primary_metric(scoring.scorers)]}
    return {}
