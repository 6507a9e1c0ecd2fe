"""The default surrogate: a Gaussian process for each objective and constraint."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr
from scipy.stats import rankdata
from sklearn.utils import check_scalar

from skdominance._checkpoint import JSON
from skdominance._evolution.records import History
from skdominance._evolution.strategy import Surrogate, SurrogateModel
from skdominance._gp.inputs import InputMap, Inputs
from skdominance._gp.kriging import Posterior, make_default_theta
from skdominance._gp.output_warping import (
    Warp,
    compute_robust_scale,
    fit_warped,
    list_candidate_warps,
)
from skdominance._search_space.dimensions import Array, Indices
from skdominance.optimize._strategies._penalties import detect_penalty_rows

# Rows used to tune hyperparameters. The cost is cubic, and more change them little.
_MAX_TUNING_ROWS = 200
# Bound on objective and constraint values, so that sums and scaling cannot overflow.
_MAX_MAGNITUDE = 1e250
# Distance outside the bounds, in ranges, at which features are clipped. Larger values
# would only make the kernel matrix ill-conditioned.
_MAX_EXTRAPOLATION = 10.0
# Median leave-one-out error, in units of an objective's robust scale, below which a
# model is accurate enough to skip probes.
_ACCURACY_THRESHOLD = 0.003
# Ratio of an objective's largest magnitude to its smallest, above which a logarithmic
# scale is tried.
_MIN_LOG_RATIO = 1e3
# The logarithmic scale is used if its leave-one-out rank error is below this fraction
# of the linear scale's.
_MAX_RANK_ERROR_RATIO = 0.8


@dataclass(frozen=True)
class WarpedPosterior:
    """A GP posterior fitted to `warp(y)`."""

    posterior: Posterior
    warp: Warp
    #: Maps the values of the history to `y`.
    scaler: Warp
    #: The indices into the history of the training rows.
    rows: Indices

    def invert_warp(self, warped: Array) -> Array:
        return self.warp.invert_values(warped, self.posterior.y)

    @property
    def error(self) -> float:
        """The median leave-one-out error."""
        y = self.posterior.y
        residuals = self.posterior.compute_loo_residuals()[0]
        return float(
            np.median(np.abs(self.invert_warp(y - residuals) - self.invert_warp(y)))
        )

    @property
    def rank_error(self) -> float:
        """The mean leave-one-out error in ranks, which is comparable across scales."""
        y = self.posterior.y
        predicted = y - self.posterior.compute_loo_residuals()[0]
        return float(np.abs(rankdata(predicted) - rankdata(y)).mean())

    def predict(self, inputs: Inputs) -> tuple[Array, Array]:
        """Return the median, and its distance to the unwarped mean - std."""
        mean, std = self.posterior.predict(inputs)
        if not self.warp.depth:
            return mean, std
        median, lower = self.invert_warp(np.array([mean, mean - std]))
        return median, median - lower

    def compute_cdf(self, level: float, inputs: Inputs) -> Array:
        """Return the probability that the value at each input is below `level`."""
        mean, std = self.posterior.predict(inputs)
        z = ((self.warp(np.array([level])) - mean) / std).clip(-1e6, 1e6)
        # The second term keeps a slope where ndtr underflows to 0.
        return np.maximum(ndtr(z), 1e-9 / (1.0 + z * z))


@dataclass(frozen=True)
class GPModel(SurrogateModel):
    """The fitted Gaussian processes of one history."""

    targets: Array
    input_map: InputMap
    objectives: list[WarpedPosterior]
    #: Each constrained GP, with its upper bound.
    constraints: list[tuple[WarpedPosterior, float]]
    failure: WarpedPosterior | None
    is_accurate: bool = False

    def predict(self, features: Array) -> tuple[Array, Array, Array]:
        inputs = self.input_map(features)
        columns = np.array([gp.predict(inputs) for gp in self.objectives])
        feasibility = np.ones(len(features))
        for gp, level in self.constraints:
            feasibility *= gp.compute_cdf(level, inputs)
        if self.failure is not None:
            # A failure does not reduce the objectives' uncertainty, so the acquisition
            # would stay high there. Treat a success probability below 0.6 as near 0.
            success_proba = self.failure.compute_cdf(0.0, inputs)
            feasibility *= np.where(
                success_proba < 0.6, 1e-12 * success_proba, success_proba
            )
        return columns[:, 0].T, columns[:, 1].T, feasibility

    def compute_gradients(self, features: Array) -> Array:
        inputs = self.input_map(features)
        slopes = (
            self.input_map(features + 1e-6).additive_basis - inputs.additive_basis
        ) / 1e-6
        return np.array(
            [
                gp.posterior.compute_mean_gradient(inputs, slopes)
                for gp in self.objectives
            ]
        )


def clip_features(features: Array) -> Array:
    return features.clip(-_MAX_EXTRAPOLATION, 1.0 + _MAX_EXTRAPOLATION)


def _relax_thresholds(thresholds: Array, targets: Array) -> Array:
    """Return `thresholds`, shifted if no row of `targets` satisfies all of them.

    The shift is the smallest excess of any row, plus a margin of 0.1.
    """
    excess = (targets - thresholds).max(axis=1)
    min_excess = excess[~np.isnan(excess)].min(initial=np.inf)
    return thresholds + (min_excess + 0.1 if min_excess > 0 else 0.0)


def _make_linear_scaler(y: Array, centre: float) -> Warp:
    return Warp(centre, compute_robust_scale(y[~np.isnan(y)]) or 1.0)


def _standardize_values(y: Array, scaler: Warp) -> Array:
    """Standardise `y`, so that squares cannot overflow, and round it to float32.

    The discarded digits depend on the user's units, and would make runs diverge.
    """
    y = y.clip(scaler.centre - 1e30 * scaler.scale, scaler.centre + 1e30 * scaler.scale)
    return scaler(y).round(9).astype(np.float32).astype(np.float64)


@dataclass(frozen=True)
class GaussianProcessSurrogate(Surrogate):
    """The default surrogate of :class:`SAMOEA`: Gaussian processes.

    There is one for each objective and constraint, with the output warping that fits
    it best, and one for failures if there are any. A penalty far above all typical
    values, such as 1e10, is treated as a failure.

    Parameters
    ----------
    transform : callable, default=None
        Maps the successful rows of minimised objectives to the columns to model,
        which are then neither standardised nor warped.
    additive : bool, default=None
        Add a univariate term for each variable, up to 100, to the Matern 5/2 kernel.
        By default this is done unless there is a `transform`.
    retune_growth : float, default=0.15
        Tune the hyperparameters again when the history has grown by this fraction.
    max_iter : int, default=20
        The maximum number of L-BFGS iterations of each hyperparameter search.
    n_restarts : int, default=1
        The number of searches besides the warm start from the last hyperparameters.
    archive_size : int, default=400
        The maximum number of training points. A longer history is reduced to the
        best, the latest and an evenly spaced sample.

    Examples
    --------
    >>> from skdominance.optimize import GaussianProcessSurrogate, minimize
    >>> quick = GaussianProcessSurrogate(retune_growth=0.5, n_restarts=0)
    >>> result = minimize(abs, [(-1, 2)], n_evals=20, surrogate=quick, random_state=0)
    >>> print(result.F.min() < 0.1)
    True
    """

    transform: Callable[[Array], Array] | None = None
    additive: bool | None = None
    retune_growth: float = 0.15
    max_iter: int = 20
    n_restarts: int = 1
    archive_size: int = 400

    def __post_init__(self) -> None:
        check_scalar(self.retune_growth, "retune_growth", Real, min_val=0)
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        check_scalar(self.n_restarts, "n_restarts", Integral, min_val=0)
        check_scalar(self.archive_size, "archive_size", Integral, min_val=4)

    def archive(self, history: History) -> Indices:
        """Return archive B: the indices of the training rows."""
        return select_training_rows(history, self.archive_size)

    def fit(
        self,
        history: History,
        rows: Indices,
        memory: dict[str, JSON],
        rng: np.random.Generator,
    ) -> GPModel:
        """Fit on `rows` of `history`, caching the hyperparameters in `memory`."""
        is_untransformed = self.transform is None
        input_map = InputMap(
            is_untransformed if self.additive is None else self.additive
        )
        retune = len(history.F) >= memory.get("tuned_at", 0) * (1 + self.retune_growth)
        if retune:
            memory["tuned_at"] = len(history.F)
        inputs = input_map(clip_features(history.features[rows]))
        fitter = _GPFitter(self, inputs, rows, retune, memory, rng)

        if self.transform is None:
            F = history.F.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)
            F[detect_penalty_rows(F, history)] = np.nan
            # With several objectives, a scale also determines the spacing of the front.
            is_relevant = (history.rank == 0) | (F.shape[1] == 1)
            objectives = [
                fitter.fit_objective(f"F{i}", f, is_relevant) for i, f in enumerate(F.T)
            ]
            targets = np.column_stack(
                [
                    _standardize_values(F[:, i], gp.scaler)
                    for i, gp in enumerate(objectives)
                ]
            )
        else:
            observed = self.transform(history.F[history.succeeded])
            targets = np.full((len(history.F), observed.shape[1]), np.nan)
            targets[history.succeeded] = observed
            objectives = [fitter.fit(f"F{i}", y) for i, y in enumerate(targets.T)]
        G = history.G.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)
        constraints = [
            (fitter.fit(f"G{i}", g, _make_linear_scaler(g, 0.0)), 0.0)
            for i, g in enumerate(G.T)
        ]
        if is_untransformed and history.thresholds is not None:
            scaled = [
                gp.scaler(history.thresholds[j]) for j, gp in enumerate(objectives)
            ]
            levels = _relax_thresholds(np.array(scaled), targets[history.feasible])
            constraints += [
                (objectives[j], levels[j]) for j in np.flatnonzero(levels < np.inf)
            ]

        # Values missing before the first fit are unmeasured, and not failures.
        has_missing_target = np.isnan(np.hstack([targets, G])).any(axis=1)
        is_unmeasured = ~history.succeeded & ~history.failed
        is_unmeasured[memory.setdefault("first_fit_at", len(is_unmeasured)) :] = False
        labels = np.where(is_unmeasured, np.nan, has_missing_target - 0.5)
        failure = fitter.fit("failure", labels) if 0.5 in labels[rows] else None

        is_accurate = is_untransformed and all(
            gp.error < _ACCURACY_THRESHOLD for gp in objectives
        )
        # Denoise, or favourable noise would define a front that cannot be improved.
        if is_untransformed:
            for y, gp in zip(targets.T, objectives, strict=True):
                y[gp.rows] = gp.invert_warp(gp.posterior.denoised)
        return GPModel(
            targets, input_map, objectives, constraints, failure, is_accurate
        )


@dataclass(frozen=True)
class _GPFitter:
    """Fits the Gaussian processes of one batch, which have the same `inputs`."""

    settings: GaussianProcessSurrogate
    inputs: Inputs
    rows: Indices
    retune: bool
    memory: dict[str, JSON]
    rng: np.random.Generator

    def fit_objective(
        self, key: str, f: Array, is_relevant: NDArray[np.bool_]
    ) -> WarpedPosterior:
        """Fit a GP to the objective `f`, on a linear or a logarithmic scale.

        The latter is tried if `f[is_relevant]` spans several orders of magnitude.
        """
        linear = self.fit(key, f, _make_linear_scaler(f, np.nanmedian(f)))
        magnitudes = np.abs(f[is_relevant & (np.abs(f) > 0)])
        if not len(magnitudes) or magnitudes.max() < _MIN_LOG_RATIO * magnitudes.min():
            return linear
        # arcsinh is logarithmic above the scale, and also maps 0 and negative values.
        scale = max(magnitudes.min() / 2, 1e-25 * magnitudes.max())
        logarithmic = self.fit(f"log {key}", f, Warp(0.0, scale, 1))
        is_better = logarithmic.rank_error < _MAX_RANK_ERROR_RATIO * linear.rank_error
        return logarithmic if is_better else linear

    def fit(self, key: str, y: Array, scaler: Warp | None = None) -> WarpedPosterior:
        """Fit a GP to the training rows of `y` that are not NaN.

        With a `scaler`, `y` is standardised by it, and gets an output warp.
        `memory[key]` caches the hyperparameters and the index of that warp.
        """
        is_known = ~np.isnan(y[self.rows])
        inputs = self.inputs[is_known]
        y = y[self.rows[is_known]]
        warps = [Warp()]
        if scaler is not None:
            y = _standardize_values(y, scaler)
            warps = list_candidate_warps(y)
        thetas = [make_default_theta(inputs)]
        theta, warp_index = self.memory.get(key, ([], 0))
        is_cached = len(theta) == len(thetas[0]) and warp_index < len(warps)
        if self.retune or not is_cached:
            n_restarts = self.settings.n_restarts
            rows = np.arange(len(y))
            thetas += [self.rng.normal(thetas[0]) for _ in range(n_restarts - 1)]
            if is_cached:  # warm start
                thetas = [np.array(theta), *thetas[:n_restarts]]
            if len(y) > _MAX_TUNING_ROWS:
                rows = self.rng.choice(rows, _MAX_TUNING_ROWS, replace=False)
            theta, warp_index = fit_warped(
                inputs[rows], y[rows], warps, thetas, self.settings.max_iter
            )
            self.memory[key] = theta.tolist(), warp_index
        warp = warps[warp_index]
        return WarpedPosterior(
            Posterior(inputs, warp(y), np.array(theta)),
            warp,
            scaler or Warp(),
            self.rows[is_known],
        )


def select_training_rows(history: History, size: int) -> Indices:
    """Return at most `size` row indices.

    Half are the best rows, a quarter the latest, and the rest evenly spaced.
    """
    rows = np.arange(len(history.F))
    if len(rows) <= size:
        return rows
    kept = np.union1d(history.sorted_indices[: size // 2], rows[-(size // 4) :])
    rest = np.setdiff1d(rows, kept)
    return np.union1d(
        kept, rest[np.linspace(0, len(rest) - 1, size - len(kept), dtype=int)]
    )
