"""The interface of a learner, and the meta-features that it may adapt to."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.stats import skew
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA

from skdominance._indexing import MatrixLike
from skdominance._numerics.target import TargetType
from skdominance._scoring.identity import Statistic
from skdominance.feature_selection import (
    ScoreSelector,
    nonzero_count,
    rank_sum,
    relief,
    signal_to_noise,
)
from skdominance.model_selection._data import Dataset
from skdominance.model_selection._evaluation._fold_steps import FoldData
from skdominance.model_selection._records import Params
from skdominance.optimize import Real, Space
from skdominance.preprocessing import MAX_LEVELS, TableEncoder, count_levels

MEAN = Statistic("mean")
Steps = list[tuple[str, BaseEstimator]]

FEATURE_SCORES: dict[str, Callable[..., np.ndarray]] = {
    "signal_to_noise": signal_to_noise,
    "relief": relief,
    "rank_sum": rank_sum,
    "nonzero_count": nonzero_count,
}
# PCA keeps a fraction of the variance. Unlike a component count, that suits any fold
# and any earlier selection, and never whitens a direction of zero variance.
DISCARDED_VARIANCE = Real(1e-4, 0.5, log=True)
# Rows from which the meta-features are computed.
_META_FEATURE_ROWS = 1000
# Columns above which binning or weighting each one would take most of a search.
_WIDE_COLUMN_COUNT = 2000
# Skewness above which the target is also tried on a log scale.
_MAX_SKEWNESS = 0.7
# Trees have a fixed overhead of about the time that an SVM takes on this many rows.
_EQUAL_COST_ROWS = 15_000
# On long tables, they take about this multiple of an SVM's time.
_MIN_RELATIVE_COST = 2.0
# Smaller tables have repeated folds, and rarely gain from trees or derived features.
_SMALL_TABLE_ROWS = 350
# Trees get at most this many columns, those with the best univariate scores.
_MAX_TREE_COLUMNS = 500


@dataclass(frozen=True)
class MetaFeatures:
    """The properties of the data that a learner may depend on."""

    n_rows: int
    #: Column count after encoding.
    n_features: int
    #: None in regression.
    n_classes: int | None
    #: Whether `class_weight` is a searched parameter.
    searches_class_weight: bool = False
    #: Whether some numeric column has few distinct values, but more than two.
    has_levels: bool = False
    #: Whether a numeric target has a long upper tail.
    is_skewed: bool = False
    has_dates: bool = False
    is_input_sparse: bool = False
    #: Whether the encoded matrix is sparse.
    is_sparse: bool = False
    #: Whether some scorer rejects negative predictions.
    needs_positive: bool = False
    #: What the primary regression metric rewards; the mean if that is unknown.
    statistic: Statistic = MEAN
    target_minimum: float = 0.0
    #: Number of categorical input columns.
    n_categorical: int = 0

    @property
    def allows_derived_features(self) -> bool:
        return not (self.is_small or self.is_input_sparse or self.is_wide)

    @property
    def target_transform(self) -> Params:
        """The parameters of a `MemberAdapter` that fit the scale of the scorer."""
        if self.statistic.kind == "log_mean":
            return {"log_target": True, "target_shift": 1.0}
        return {
            "log_target": self.statistic.kind == "relative" and self.target_minimum > 0
        }

    @property
    def is_small(self) -> bool:
        return self.n_rows < _SMALL_TABLE_ROWS

    @property
    def is_wide(self) -> bool:
        return self.n_features > _WIDE_COLUMN_COUNT

    @property
    def target_type(self) -> TargetType:
        return "continuous" if self.n_classes is None else "classes"

    @classmethod
    def from_dataset(
        cls,
        data: Dataset,
        statistic: Statistic,
        *,
        searches_class_weight: bool,
        needs_positive: bool,
    ) -> Self:
        assert data.table is not None
        assert data.target is not None
        rows = data.used_rows[:: -(-len(data.used_rows) // _META_FEATURE_ROWS)]
        target_type: TargetType = "continuous" if data.classes is None else "classes"
        encoder = TableEncoder(target_type=target_type).set_output(transform="default")
        sample = encoder.fit_transform(data.table.take_rows(rows), data.y[rows])
        level_counts = np.zeros(1) if sparse.issparse(sample) else count_levels(sample)
        target = data.target[rows]
        is_varying = data.classes is None and np.ptp(target) > 0
        return cls(
            n_rows=len(data.used_rows),
            n_features=sample.shape[1],
            n_classes=None if data.classes is None else len(data.classes),
            searches_class_weight=searches_class_weight and data.classes is not None,
            has_levels=bool(((level_counts > 2) & (level_counts <= MAX_LEVELS)).any()),
            is_skewed=bool(is_varying and skew(target - target[0]) > _MAX_SKEWNESS),
            has_dates=len(data.table.columns.find_columns("date")) > 0,
            is_input_sparse=sparse.issparse(data.X),
            is_sparse=sparse.issparse(sample),
            needs_positive=needs_positive,
            statistic=statistic,
            target_minimum=float(data.target[data.used_rows].min()),
            n_categorical=int(encoder.categorical_.sum()),
        )


class Learner(BaseEstimator, ABC):
    """A family of pipelines, with all that the search needs to know about it.

    Subclasses are public, so their interface to the search is private.
    """

    #: Whether the out-of-fold predictions of these pipelines may be averaged.
    _supports_ensemble = False
    #: The name of the last step of the final model.
    _final_step_name = "svm"

    @abstractmethod
    def _make_variables(self, meta: MetaFeatures) -> Space:
        """Return the parameters to search."""

    @abstractmethod
    def _make_steps(self, params: Params, meta: MetaFeatures) -> Steps:
        """Return the steps that follow encoding and imputation."""

    def _make_encoder(self, meta: MetaFeatures) -> TableEncoder:
        return TableEncoder(target_type=meta.target_type)

    def _list_initial_points(
        self, variables: Space, meta: MetaFeatures
    ) -> list[Params]:
        """Return the points to evaluate first. They may omit parameters."""
        return []

    def _estimate_params(
        self, point: Params, final_step: BaseEstimator, get_fold: Callable[[], FoldData]
    ) -> Params:
        """Estimate what an initial point omits, from a preprocessed training fold."""
        return {}

    def _complete_params(self, point: Params) -> Params:
        """Return a point together with the parameters that it implies."""
        return point

    def _get_family(self, params: Params) -> Hashable:
        """Return a key that is equal for candidates with similar errors."""
        return None

    def _count_complexity_terms(self, params: Params) -> int:
        """Count the ways in which a candidate is more flexible than a linear model."""
        return 1

    def _qualify_names(self, params: Params, own_params: Params) -> Params:
        """Name the final step's parameters as they appear in `params`."""
        return own_params

    def _estimate_cost(self, meta: MetaFeatures) -> float:
        """Return the time of a candidate relative to an SVM's, without measuring it."""
        return max(_MIN_RELATIVE_COST, _EQUAL_COST_ROWS / meta.n_rows)

    def _is_affordable(self, meta: MetaFeatures) -> bool:
        """Return whether the default list of learners includes this one."""
        return not meta.is_small

    def _get_setup_keys(self, variables: Space, genes: np.ndarray) -> np.ndarray:
        """Identify the costly cached preprocessing of each point; 0 if it has none."""
        return np.zeros(len(genes))

    def _has_samplers(self) -> bool:
        return False

    def _needs_class_weight(self) -> bool:
        """Return whether the loss may ignore a rare class unless it is weighted."""
        return False

    def _should_keep_sparse(self, X: MatrixLike) -> bool:
        return False

    def _compile_solvers(self, meta: MetaFeatures) -> None:
        return


def make_column_limit(meta: MetaFeatures) -> Steps:
    """Return a step that keeps a tree learner's time bounded on a wide dense table."""
    if meta.is_sparse or meta.n_features <= _MAX_TREE_COLUMNS:
        return []
    selector = ScoreSelector(
        score_params={"target_type": meta.target_type},
        max_features=_MAX_TREE_COLUMNS / meta.n_features,
    )
    return [("select", selector)]


def make_whitening_pca(params: Params) -> PCA:
    return PCA(1.0 - params["discarded_variance"], whiten=True, svd_solver="full")


def make_feature_fraction(meta: MetaFeatures, *, log: bool) -> Real:
    """Return the range of the fraction of columns kept, from one column to all."""
    return Real(min(0.5, 1 / meta.n_features), 1.0, log=log)
