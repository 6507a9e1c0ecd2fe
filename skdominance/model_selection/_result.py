"""The result of a search, which is all that the fitted estimator keeps."""

import math
from dataclasses import dataclass, field

import numpy as np
from sklearn.base import BaseEstimator

from skdominance._indexing import MatrixLike
from skdominance._rendering import Section
from skdominance._tabular.schema import Schema
from skdominance.model_selection._inspection._conformal import ScoreDistribution
from skdominance.model_selection._inspection._intervals import IntervalModel
from skdominance.model_selection._policies import SingleModelPolicy
from skdominance.model_selection._records import Evaluation, Params, Selection
from skdominance.model_selection._scoring import Scoring


@dataclass(frozen=True)
class SearchResult:
    """The evaluations, the selection and the final model. It holds no predictions."""

    policy: SingleModelPolicy
    scoring: Scoring
    seed: int
    n_splits: int
    n_rows: int
    #: Rows of positive weight.
    n_usable_rows: int
    classes: np.ndarray | None
    #: How a built-in space uses each input column.
    columns: Schema | None
    timed_out: bool
    cv_results: Params
    #: One for each row of `cv_results`, with that row as its id.
    evaluations: list[Evaluation]
    #: The rows that could be selected, best first.
    ranking: list[int]
    selection: Selection
    #: The average that `make_ensemble` builds.
    ensemble: Selection
    #: The mean primary score of `selection`.
    score: float
    bias_variance: tuple[float, float]
    #: The key of the primary metric in `cv_results`.
    metric_key: str
    score_name: str
    is_multimetric: bool
    #: Whether bias and variance add up to the search objective.
    is_additive: bool
    #: The name of their sum.
    loss_name: str
    score_error: float = math.nan
    #: For some rows, the standard error of their loss minus that of `selection`.
    difference_errors: dict[int, float] = field(default_factory=dict)
    baselines: dict[str, float] = field(default_factory=dict)
    #: The part of `score` that is due to selecting on the same splits.
    selection_bias: float = math.nan
    #: Tables of the out-of-fold predictions' metrics.
    diagnostics: list[Section] = field(default_factory=list)
    #: The name of a date column, and the score on its latest rows.
    forward_score: tuple[str, float] | None = None
    #: The size of the refitted model's residuals over that of the fold models'.
    refit_ratio: float = 1.0
    #: The refitted model, if any.
    model: BaseEstimator | None = None
    n_fitted_rows: int = 0
    refit_time: float = 0.0
    #: In a built-in space, an array of shape (n_blocks, n_columns).
    importances: np.ndarray | None = None
    #: In a built-in space, a few encoded synthetic rows.
    background: MatrixLike = None
    interval_model: IntervalModel | None = None
    #: The distribution of one minus the true class's probability.
    set_scores: ScoreDistribution | None = None

    @property
    def has_best(self) -> bool:
        """As in GridSearchCV, several metrics without `refit` define no best row."""
        return bool(self.scoring.refit) or not self.is_multimetric

    def get_fitted_attributes(self) -> Params:
        """Return the public attributes of the fitted search."""
        results = self.cv_results
        scoring = self.scoring
        front = np.flatnonzero(results["pareto_rank"] == 0)
        attributes = {
            "cv_results_": results,
            "pareto_indices_": front[
                np.argsort(results["variance"][front], kind="stable")
            ],
            "n_splits_": self.n_splits,
            "multimetric_": self.is_multimetric,
            "scorer_": scoring.scorers if scoring.is_listed else scoring.scorer,
        }
        if self.has_best:
            rows = self.selection.ids
            attributes["best_index_"] = rows[0]
            attributes["best_params_"] = results["params"][rows[0]]
            attributes["ensemble_weights_"] = np.bincount(
                rows, self.selection.weights, len(self.evaluations)
            )
            if not callable(scoring.refit):
                attributes["best_score_"] = self.score
        if self.model is not None:
            attributes["best_estimator_"] = self.model
            attributes["n_samples_fit_"] = self.n_fitted_rows
            attributes["refit_time_"] = self.refit_time
        return attributes
