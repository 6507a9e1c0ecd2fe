"""The output-warped Gaussian process of one objective or constraint."""

import numpy as np
from numpy.typing import NDArray

from skdominance._gp.inputs import InputMap, Inputs
from skdominance._gp.kriging import Posterior, make_warped_theta
from skdominance._gp.output_warping import (
    Warp,
    fit_warped,
    list_candidate_warps,
    list_tail_warps,
    select_warp_by_likelihood,
)
from skdominance._gp.periodic import PeriodicFeatures, detect_periodic_features
from skdominance.dominance._objective_values import Array, Indices

# Samples for hyperparameter optimisation: more cost O(n^3) and change theta little.
_MAX_TUNING_SAMPLES = 400
_SELECTION_MAX_ITER = 10  # L-BFGS iterations per candidate kernel
_FINAL_MAX_ITER = 25  # L-BFGS iterations for the selected kernel
# Periodic features and outliers are searched for only if the std of the leave-one-out
# residuals exceeds this fraction of the targets' std.
_POOR_FIT_THRESHOLD = 0.05
# Among fewer distinct target values, a rare value is not evidence of an outlier.
_MIN_DISTINCT_VALUES = 20
_OUTLIER_THRESHOLD = 4.0  # in robust standard deviations of the residuals
_MAX_OUTLIER_FRACTION = 0.15  # of the samples, per pass
_MAX_OUTLIERS = 100  # per pass; each costs a rank-one update
# Outliers are removed only if the inliers' median error falls below this fraction.
_MAX_ERROR_RATIO = 0.8


def _select_kernel(
    X: Array, y: Array, rows: Indices, warps: list[Warp]
) -> tuple[InputMap, Array]:
    """Return the input map and theta of the better of two kernels.

    They are Matern with and without the additive basis, which can overfit a smooth
    trend. The criterion is the mean log absolute leave-one-out error on `rows`, in the
    units of `y`.
    """
    candidates = []
    y = y[rows]
    for additive in (False, True):
        input_map = InputMap.fit(X, additive=additive, warp_inputs=True)
        inputs = input_map(X[rows])
        starts = [make_warped_theta(inputs)]
        theta, warp_index = fit_warped(
            inputs, y, warps, starts, _SELECTION_MAX_ITER, select_warp_by_likelihood
        )
        warp = warps[warp_index]
        residuals = Posterior(inputs, warp(y), theta).compute_loo_residuals()[0]
        log_errors = np.log(np.abs(residuals) + 1e-300) - warp.compute_log_slope(y)
        candidates.append((log_errors.mean(), input_map, theta))
    return min(candidates, key=lambda candidate: candidate[0])[1:]


class WarpedGP:
    """A GP that predicts noisy observations on the scale of `targets`, the warped `y`.

    Dominance is invariant under increasing transforms of an objective, so the warp is
    selected by marginal likelihood. With `keep_units`, it is the identity.
    """

    def __init__(
        self,
        X: Array,
        y: Array,
        keep_units: bool,
        periodic: PeriodicFeatures | None = None,
    ) -> None:
        self.periodic = periodic
        X = X if periodic is None else periodic.append_features(X)
        warps = [Warp()] if keep_units else list_candidate_warps(y) + list_tail_warps(y)
        rows = np.random.default_rng(0).permutation(len(y))[:_MAX_TUNING_SAMPLES]
        self.input_map, theta = _select_kernel(X, y, rows, warps)
        inputs = self.input_map(X)
        theta, warp_index = fit_warped(
            inputs[rows],
            y[rows],
            warps,
            [theta],
            _FINAL_MAX_ITER,
            select_warp_by_likelihood,
        )
        self.warp = warps[warp_index]
        self.targets = self.warp(y)
        self.posterior = Posterior(inputs, self.targets, theta)

    def _make_inputs(self, X: Array) -> Inputs:
        return self.input_map(
            X if self.periodic is None else self.periodic.append_features(X)
        )

    def predict(self, X: Array) -> tuple[Array, Array]:
        """Return the mean and standard deviation at each row."""
        mean, std = self.posterior.predict(self._make_inputs(X))
        return mean, np.hypot(std, self.posterior.noise_std)

    def predict_difference(
        self, X: Array, first: Indices, second: Indices
    ) -> tuple[Array, Array]:
        """Return the mean and standard deviation of y[second] - y[first]."""
        mean, std = self.posterior.predict_difference(
            self._make_inputs(X), first, second
        )
        return mean, np.hypot(std, 2**0.5 * self.posterior.noise_std)

    def compute_loo_errors(self, y: Array) -> Array:
        """Return the absolute leave-one-out errors, in the units of `y`."""
        loo_predictions = self.targets - self.posterior.compute_loo_residuals()[0]
        return np.abs(self.warp.invert_values(loo_predictions, self.targets) - y)


def _detect_outliers(gp: WarpedGP, X: Array, y: Array) -> NDArray[np.bool_]:
    """Return a boolean mask of outliers, by a generalised ESD test.

    `gp` can interpolate outliers, so the test uses the leave-one-out residuals of a
    second GP whose noise ratio is fixed at 0.03. A sample is flagged only if its
    residual under `gp` also exceeds 0.2 standard deviations of the warped targets.
    """
    inputs = gp._make_inputs(X)
    regularized_gp = Posterior(inputs, y, make_warped_theta(inputs, noise=0.03))
    inverse_cholesky = regularized_gp.inverse_cholesky
    alpha = regularized_gp.alpha
    precisions = (inverse_cholesky**2).sum(axis=0)
    updates = np.empty((0, len(y)))
    is_kept = np.ones(len(y), dtype=bool)
    removed = []
    statistics = []
    for _ in range(min(int(_MAX_OUTLIER_FRACTION * len(y)), _MAX_OUTLIERS)):
        z = np.abs(alpha) * is_kept / np.sqrt(np.where(is_kept, precisions, 1.0))
        removed.append(row := int(z.argmax()))
        statistics.append(z[row])
        # Removing a sample is a rank-one downdate of the inverse correlation matrix.
        update = inverse_cholesky[:, row] @ inverse_cholesky - updates[:, row] @ updates
        update /= precisions[row] ** 0.5
        alpha = alpha - alpha[row] * update / update[row]
        precisions -= update**2
        updates = np.vstack([updates, update])
        is_kept[row] = False
    # 0.6745 is median(|z|) for a standard normal z.
    robust_std = np.median(z[is_kept]) / 0.6745
    significant = np.flatnonzero(np.array(statistics) > _OUTLIER_THRESHOLD * robust_std)
    is_large = np.abs(gp.posterior.compute_loo_residuals()[0]) > 0.2 * gp.targets.std()
    outliers = removed[: significant.max(initial=-1) + 1]
    return np.isin(np.arange(len(y)), outliers) & is_large


def _is_poor_fit(gp: WarpedGP) -> bool:
    residuals = gp.posterior.compute_loo_residuals()[0]
    return bool(residuals.std() > _POOR_FIT_THRESHOLD * gp.targets.std())


def fit_warped_gp(X: Array, y: Array, *, keep_units: bool) -> WarpedGP:
    """Fit a GP; if it fits poorly, add periodic features and remove outliers."""
    gp = WarpedGP(X, y, keep_units)
    if len(np.unique(y)) < _MIN_DISTINCT_VALUES:
        return gp
    if _is_poor_fit(gp) and (periodic := detect_periodic_features(X, gp.posterior)):
        periodic_gp = WarpedGP(X, y, keep_units, periodic)
        gp = min(gp, periodic_gp, key=lambda m: np.median(m.compute_loo_errors(y)))
    for _ in range(2):  # large outliers mask smaller ones
        if not _is_poor_fit(gp) or (is_inlier := ~_detect_outliers(gp, X, y)).all():
            break
        if np.ptp(y[is_inlier]) == 0:
            break
        inlier_gp = WarpedGP(X[is_inlier], y[is_inlier], keep_units, gp.periodic)
        errors_before = gp.compute_loo_errors(y)[is_inlier]
        errors_after = inlier_gp.compute_loo_errors(y[is_inlier])
        if not np.median(errors_after) < _MAX_ERROR_RATIO * np.median(errors_before):
            break
        gp = inlier_gp
        X = X[is_inlier]
        y = y[is_inlier]
    return gp
