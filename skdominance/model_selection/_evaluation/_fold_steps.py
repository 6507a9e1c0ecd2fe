"""Apply one pipeline step to one fold.

Any transformer or sampler can be cloned and fitted. The steps of the built-in spaces
also have fast paths, which skip validation and mostly update only column scales.
"""

import copy
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, clone
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils import check_array, compute_sample_weight

from skdominance._checkpoint.fingerprint import compute_fingerprint
from skdominance._hinge.fold_matrix import ScaledView
from skdominance._hinge.solver import SolverFallbackError
from skdominance._indexing import MatrixLike
from skdominance._numerics.encoded_target import EncodedTarget
from skdominance._numerics.moments import compute_total_scale
from skdominance._tabular.table import Table
from skdominance._validation import make_fit_params, to_frequencies
from skdominance.feature_selection import (
    Ranking,
    RelevanceSelector,
    ScoreSelector,
    check_selector,
    choose_columns,
    score_columns,
)
from skdominance.preprocessing import (
    ArrayScaler,
    LevelScaler,
    RotationScaler,
    SupervisedScaler,
    TableEncoder,
    TotalVarianceScaler,
)

_Value = TypeVar("_Value")

_BYTES_PER_ELEMENT = 12  # a float64, and the solver's float32 copy
_OVERHEAD_BYTES = 4096  # allowance for the Python objects of one cache entry


class FoldTarget:
    """A fold's training targets, in the forms that steps and solvers need."""

    def __init__(
        self,
        y: MatrixLike,
        weights: np.ndarray | None,
        is_classification: bool,
        groups: np.ndarray | None = None,
    ) -> None:
        self.y = y
        self.groups = groups
        #: None for an unweighted fit, whereas `weights` is always an array.
        self.sample_weight = weights
        self.is_classification = is_classification
        self.classes, self.class_indices = np.unique(np.ravel(y), return_inverse=True)
        self.weights = np.ones(len(self.class_indices)) if weights is None else weights
        #: `sample_weight` as the steps' `fit` methods rescale it.
        self.frequencies = None if weights is None else to_frequencies(weights)
        self._hinge_weights: dict[str, np.ndarray] = {}

    @cached_property
    def encoded(self) -> EncodedTarget:
        return EncodedTarget.from_target(
            self.y,
            "classes" if self.is_classification else "continuous",
            self.frequencies,
        )

    def get_fit_params(self, estimator: BaseEstimator) -> dict[str, ArrayLike]:
        """Return the weights and groups that `estimator.fit` accepts, by keyword."""
        return make_fit_params(estimator, self.sample_weight, self.groups)

    def get_hinge_weights(self, class_weight: object) -> np.ndarray:
        """Return each row's class weight times its sample weight."""
        if (key := compute_fingerprint(class_weight)) not in self._hinge_weights:
            weights = self.weights
            if class_weight is not None:
                weights = weights * compute_sample_weight(class_weight, self.y)
            if len(self.classes) < 2 or not (weights > 0).all():
                raise SolverFallbackError
            self._hinge_weights[key] = weights
        return self._hinge_weights[key]


@dataclass
class FoldData:
    """A fold after some steps: scaled rows, or a transformer's two outputs."""

    rows: ScaledView | tuple[MatrixLike, MatrixLike]
    labels: FoldTarget
    #: Input column index of each matrix column; None after a step mixes columns.
    sources: np.ndarray | None = None
    #: Statistics of the training rows that many candidates need.
    memo: dict[Hashable, object] = field(default_factory=dict)
    #: Whether an earlier step's result already holds the matrix.
    is_view: bool = False

    @property
    def n_train(self) -> int:
        return len(self.labels.class_indices)

    @property
    def n_bytes(self) -> int:
        if isinstance(self.rows, ScaledView):
            n_elements = (
                8 * len(self.rows.selected)
                if self.is_view
                else self.rows.fold.matrix.size
            )
            return _OVERHEAD_BYTES + n_elements * _BYTES_PER_ELEMENT
        parts = [p.values if isinstance(p, Table) else p for p in self.rows]
        # Sparse matrices and frames both count their stored elements as `size`.
        n_elements = sum(getattr(part, "size", None) or np.size(part) for part in parts)
        return _OVERHEAD_BYTES + n_elements * (8 + _BYTES_PER_ELEMENT)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.rows, ScaledView) and sparse.issparse(self.rows[0])

    @cached_property
    def view(self) -> ScaledView:
        if isinstance(self.rows, ScaledView):
            return self.rows
        if self.is_sparse:
            raise SolverFallbackError
        parts = [check_array(part, dtype=np.float64) for part in self.rows]
        return ScaledView.from_matrix(np.vstack(parts), len(parts[0]))

    @property
    def kept_sources(self) -> np.ndarray | None:
        """Input column index of each column that the next step receives."""
        if self.sources is None or not isinstance(self.rows, ScaledView):
            return self.sources
        return self.sources[self.rows.selected]

    def get_matrices(self) -> tuple[MatrixLike, MatrixLike]:
        """Return the training rows and the rows to predict. Do not modify them."""
        if self.is_sparse:
            return self.rows[0], self.rows[1]
        matrix = self.view.to_array()
        return matrix[: self.n_train], matrix[self.n_train :]

    def with_view(self, view: ScaledView) -> "FoldData":
        return FoldData(view, self.labels, self.sources, is_view=True)

    def with_matrix(self, matrix: np.ndarray, sources: np.ndarray | None) -> "FoldData":
        return FoldData(
            ScaledView.from_matrix(matrix, self.n_train), self.labels, sources
        )

    def get_or_compute(self, key: Hashable, compute: Callable[[], _Value]) -> _Value:
        if key not in self.memo:
            self.memo[key] = compute()
        return cast("_Value", self.memo[key])


Step = Callable[[FoldData], FoldData]


def trace_source_columns(
    step: BaseEstimator, sources: np.ndarray | None
) -> np.ndarray | None:
    """Return the input column of each output of a fitted step; None if it mixes."""
    if isinstance(step, TableEncoder):
        return step.source_
    if sources is None or isinstance(step, RotationScaler):
        return None
    if isinstance(step, LevelScaler):
        return sources[step.source_]
    if hasattr(step, "get_support"):
        return sources[step.get_support()]
    if isinstance(step, FunctionTransformer):
        return sources if step.feature_names_out == "one-to-one" else None
    keeps_columns = isinstance(step, OneToOneFeatureMixin | SimpleImputer)
    return sources if keeps_columns or hasattr(step, "fit_resample") else None


def make_generic_step(step: BaseEstimator, *, passes_metadata: bool = True) -> Step:
    """Fit a clone of `step` just as a Pipeline would.

    With `passes_metadata`, `fit` gets the fold's weights and groups if it accepts them.
    """

    def apply_step(data: FoldData) -> FoldData:
        train, predicted = (
            data.get_matrices() if isinstance(data.rows, ScaledView) else data.rows
        )
        if not isinstance(train, Table):  # a transformer may work in place
            train, predicted = copy.deepcopy((train, predicted))
        fitted = clone(step)
        labels = data.labels
        if hasattr(step, "fit_resample"):
            train, y = fitted.fit_resample(train, labels.y)
            labels = FoldTarget(y, None, labels.is_classification)
        else:
            params = labels.get_fit_params(step) if passes_metadata else {}
            if hasattr(step, "fit_transform"):
                train = fitted.fit_transform(train, labels.y, **params)
            else:
                train = fitted.fit(train, labels.y, **params).transform(train)
            predicted = fitted.transform(predicted)
        return FoldData(
            (train, predicted), labels, trace_source_columns(fitted, data.kept_sources)
        )

    return apply_step


def make_built_in_step(step: BaseEstimator) -> tuple[Step, bool]:
    """Return the fastest way to apply `step`, and whether to cache its result."""
    step_type = type(step)
    if step_type is ScoreSelector:
        return _make_score_selector_step(step), False
    if step_type is RelevanceSelector:
        return _make_relevance_selector_step(step), True
    if step_type is TotalVarianceScaler:
        return _scale_total_variance, False
    if step_type is PCA and _is_fractional_whitening(step):
        return _make_pca_step(step.n_components), False
    if step_type is SimpleImputer and step.get_params() == _MEDIAN_IMPUTER.get_params():
        return _impute_medians, True
    if step_type is StandardScaler and step.with_std:
        return _make_standard_scaler_step(step.with_mean), True
    if isinstance(step, ArrayScaler):
        return _make_array_scaler_step(step), True
    return make_generic_step(step), True


def make_median_imputer() -> SimpleImputer:
    return SimpleImputer(strategy="median", keep_empty_features=True)


_MEDIAN_IMPUTER = make_median_imputer()


def _impute_medians(data: FoldData) -> FoldData:
    parts = data.get_matrices() if isinstance(data.rows, ScaledView) else data.rows
    matrix = np.vstack(parts)
    is_missing = np.isnan(matrix)
    for j in np.flatnonzero(is_missing.any(axis=0)):
        observed = matrix[: data.n_train, j][~is_missing[: data.n_train, j]]
        matrix[is_missing[:, j], j] = np.median(observed) if len(observed) else 0.0
    return data.with_matrix(matrix, data.kept_sources)


def _make_standard_scaler_step(with_mean: bool) -> Step:
    def apply_step(data: FoldData) -> FoldData:
        if data.labels.sample_weight is not None:
            return make_generic_step(StandardScaler(with_mean=with_mean))(data)
        std = np.sqrt(data.view.compute_variances())
        factors = 1 / np.where(std > 0, std, 1.0)
        scale = data.view.center_columns if with_mean else data.view.scale_columns
        return data.with_view(scale(factors))

    return apply_step


def _scale_total_variance(data: FoldData) -> FoldData:
    if data.labels.sample_weight is not None:
        return _make_array_scaler_step(TotalVarianceScaler())(data)
    return data.with_view(
        data.view.center_columns(1 / compute_total_scale(data.view.compute_variances()))
    )


def _make_array_scaler_step(step: ArrayScaler) -> Step:
    def apply_step(data: FoldData) -> FoldData:
        scaler = copy.copy(step)
        matrix = data.view.to_array()
        train = matrix[: data.n_train]
        if isinstance(scaler, SupervisedScaler):
            scaler._fit_supervised(train, data.labels.encoded)
        else:
            scaler._fit_array(train, data.labels.frequencies)
        return data.with_matrix(
            scaler._transform_array(matrix),
            trace_source_columns(scaler, data.kept_sources),
        )

    return apply_step


def _make_relevance_selector_step(step: RelevanceSelector) -> Step:
    def apply_step(data: FoldData) -> FoldData:
        selector = copy.copy(step)
        selector._fit_supervised(data.view.to_train_array(), data.labels.encoded)
        kept = np.flatnonzero(selector.weights_)
        return data.with_view(data.view.select_columns(kept, selector.weights_[kept]))

    return apply_step


def _make_score_selector_step(selector: ScoreSelector) -> Step:
    check_selector(selector)
    key = compute_fingerprint(
        (selector.score_func, selector.score_params), in_process=True
    )

    def apply_step(data: FoldData) -> FoldData:
        ranking = data.get_or_compute(
            key,
            lambda: Ranking(
                score_columns(
                    selector,
                    data.view.to_train_array(),
                    data.labels.y,
                    data.labels.frequencies,
                )
            ),
        )
        return data.with_view(
            data.view.select_columns(*choose_columns(selector, ranking))
        )

    return apply_step


def _is_fractional_whitening(pca: PCA) -> bool:
    is_fraction = isinstance(pca.n_components, float)
    return pca.whiten and pca.svd_solver == "full" and is_fraction


def _make_pca_step(variance_fraction: float) -> Step:
    def compute_all_components(data: FoldData) -> tuple[ScaledView, np.ndarray]:
        pca = PCA(whiten=True, svd_solver="full").fit(data.view.to_train_array())
        matrix = np.asarray(pca.transform(data.view.to_array()))
        explained = np.cumsum(pca.explained_variance_ratio_)
        return data.with_matrix(matrix, None).view, explained

    def apply_step(data: FoldData) -> FoldData:
        view, explained = data.get_or_compute(PCA, lambda: compute_all_components(data))
        n_components = min(
            int(np.searchsorted(explained, variance_fraction, "right")) + 1,
            len(explained),
        )
        # Fractions that keep the same components reuse one memo of feature scores.
        return data.get_or_compute(
            (PCA, n_components),
            lambda: FoldData(view.select_columns(np.arange(n_components)), data.labels),
        )

    return apply_step
