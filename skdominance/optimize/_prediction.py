"""The Gaussian-process predictions of an `OptimizeResult`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from skdominance._evolution.records import History
from skdominance._gp.averaging import AveragedPosterior
from skdominance._gp.inputs import Inputs
from skdominance._search_space.dimensions import Array
from skdominance._threads import limit_blas_threads
from skdominance.optimize._frames import Names, PointFormat, add_row_to_errors
from skdominance.optimize._strategies._gp_surrogate import (
    GaussianProcessSurrogate,
    GPModel,
    WarpedPosterior,
    clip_features,
)

# Half-width of the interval that `std` is scaled to contain, in standard deviations.
_INTERVAL_WIDTH = 1.96
# An output counts as noisy if the lowest decile of its noise's posterior exceeds this
# fraction of the values' standard deviation. Otherwise its measured values are used.
_MIN_RELATIVE_NOISE = 0.01
# That decile must also exceed this fraction of the median, which it does not under the
# prior: the data must show the noise.
_MIN_NOISE_PRECISION = 0.4
# Expected fraction of the noise in the sum of noise and local variation, below which an
# output is rugged rather than noisy.
_MIN_NOISE_FRACTION = 0.25
# Random points from which each variable's relevance is estimated, to about 0.05.
_N_RELEVANCE_POINTS = 256


@dataclass(frozen=True)
class Diagnostics:
    """How well the model fits each objective, in the objectives' units and signs."""

    #: (n_evals, n_objectives): each row predicted without it; NaN if not modelled.
    loo_mean: Array
    #: (n_evals, n_objectives): the standard deviation of F - loo_mean, noise included.
    loo_std: Array
    #: (n_objectives,): the coefficient of determination of `loo_mean`.
    loo_r2: Array
    #: (n_objectives,): the standard deviation of a measurement; 0 if noise-free.
    noise_std: Array


class _OutputModel:
    """The calibrated model of one objective or constraint, in the history's units."""

    def __init__(self, gp: WarpedPosterior, inputs: Inputs) -> None:
        """Average over the hyperparameters of `gp`; `inputs` has the history's rows."""
        self.gp = gp
        y = gp.posterior.y
        self.posterior = AveragedPosterior(inputs[gp.rows], y, gp.posterior.theta)
        noise_variances = self.posterior.noise_variances
        # Without nearby samples, only noise plus local variation is identifiable.
        total = noise_variances + self.posterior.short_range_variances
        min_noise, noise = np.sqrt(np.quantile(total, [0.1, 0.5]))
        self.is_noisy = bool(
            min_noise > max(_MIN_RELATIVE_NOISE * y.std(), _MIN_NOISE_PRECISION * noise)
            and np.mean(noise_variances / total) > _MIN_NOISE_FRACTION
            and np.ptp(y)
        )
        #: The median over the rows of the noise's standard deviation.
        self.noise_std = self.is_noisy * np.median(self.unwarp_moments(y, noise)[1])

    def unwarp_moments(self, mean: Array, std: Array) -> tuple[Array, Array]:
        """Return the median, and a std for a symmetric interval around it.

        That interval contains the skewed one. The slope of the warp bounds it from
        below, because the inverse warp is clipped to the range of the data.
        """
        gp = self.gp
        targets = gp.invert_warp(mean + np.c_[[0, -1, 1]] * _INTERVAL_WIDTH * std)
        values = gp.scaler.invert_values(targets, gp.invert_warp(gp.posterior.y))
        log_slope = gp.warp.compute_log_slope(targets[0])
        log_slope += gp.scaler.compute_log_slope(values[0])
        half_width = np.abs(values - values[0]).max(axis=0)
        return values[0], np.maximum(
            half_width / _INTERVAL_WIDTH, std / np.exp(log_slope)
        )

    def predict(self, inputs: Inputs) -> tuple[Array, Array]:
        return self.unwarp_moments(*self.posterior.predict(inputs))

    def predict_feasibility(self, inputs: Inputs) -> Array:
        """Return the probability that the true value is at most 0."""
        mean, std = self.posterior.predict(inputs)
        # The offset makes a constant value of 0 feasible.
        return ndtr((self.gp.warp(np.zeros(1)) - mean + 1e-100) / std)


@dataclass(frozen=True, eq=False)
class Predictor:
    """Gaussian processes of a history, fitted on first use; in minimised signs."""

    history: History
    point_format: PointFormat
    variable_names: Names | None

    @property
    def _has_model(self) -> bool:
        return bool(self.history.succeeded.sum() >= 2)

    @cached_property
    def _model(self) -> GPModel:
        if not self._has_model:
            raise ValueError(
                "A prediction needs at least 2 complete evaluations, got "
                f"{self.history.succeeded.sum()}. Tell more evaluations first."
            )
        # A separate generator and state, so that predicting changes no proposal.
        surrogate = GaussianProcessSurrogate()
        rng = np.random.default_rng(0)
        with limit_blas_threads():
            return surrogate.fit(self.history, surrogate.archive(self.history), {}, rng)

    @cached_property
    def _inputs(self) -> Inputs:
        return self._model.input_map(clip_features(self.history.features))

    @cached_property
    def _objectives(self) -> list[_OutputModel]:
        with limit_blas_threads():
            return [_OutputModel(gp, self._inputs) for gp in self._model.objectives]

    @cached_property
    def _constraints(self) -> list[_OutputModel]:
        measured = self._model.constraints[: self.history.G.shape[1]]
        with limit_blas_threads():
            return [_OutputModel(gp, self._inputs) for gp, _ in measured]

    def _encode_points(self, X: object) -> Inputs:
        """Return the kernel inputs of points in the user's form."""
        space = self.point_format.space
        points = self.point_format.read_points(X, self.variable_names)[0]
        genes = []
        for row, point in enumerate(points):
            with add_row_to_errors(row):
                genes.append(space.locate(point)[1])
        features = space.features(np.reshape(genes, (-1, space.n_genes)))
        return self._model.input_map(clip_features(features))

    def predict(self, X: object) -> tuple[Array, Array]:
        """Return the mean and standard deviation at points in the user's form."""
        inputs = self._encode_points(X)
        mean, std = np.stack([model.predict(inputs) for model in self._objectives], 2)
        return mean, std

    def predict_feasibility(self, X: object) -> Array:
        """Return the probability that each point meets the measured constraints."""
        inputs = self._encode_points(X)
        probability = np.ones(len(inputs))
        for model in self._constraints:
            probability *= model.predict_feasibility(inputs)
        return probability

    def compute_diagnostics(self, signs: Array) -> Diagnostics:
        """Return the leave-one-out fit; `signs` maps minimised values to the user's."""
        F = self.history.F
        mean, std = np.full((2, *F.shape), np.nan)
        for j, model in enumerate(self._objectives):
            posterior = model.posterior
            mean[model.gp.rows, j], std[model.gp.rows, j] = model.unwarp_moments(
                model.gp.posterior.y - posterior.loo_residuals, posterior.loo_std
            )
        # In units of the largest value, so that squares cannot overflow.
        measured = np.where(np.isnan(mean), np.nan, F)
        scale = np.nanmax(np.abs(measured), axis=0) + 1e-300
        error = np.nanmean(((measured - mean) / scale) ** 2, axis=0)
        r2 = 1.0 - error / (np.nanvar(measured / scale, axis=0) + 1e-30)
        noise_std = np.array([model.noise_std for model in self._objectives])
        return Diagnostics(mean * signs, std, r2, noise_std)

    @cached_property
    def relevance(self) -> Array:
        """Each variable's share of each objective's variation; (n_var, n_objectives).

        It is the total Sobol index of the predicted mean over the space (Jansen's
        estimator), normalised to sum to 1. The rows follow `space.variables`.
        """
        space = self.point_format.space
        shape = (2, _N_RELEVANCE_POINTS, space.n_genes)
        base, other = np.random.default_rng(0).random(shape)

        def predict_targets(genes: Array) -> Array:
            return self._model.predict(space.features(space.snap(genes)))[0]

        reference = predict_targets(base)
        effects = []
        for name in space.variables:
            is_resampled = [variable == name for variable in space.gene_variables]
            change = predict_targets(np.where(is_resampled, other, base)) - reference
            effects.append((change**2).mean(axis=0))
        return np.array(effects) / (np.sum(effects, axis=0) + 1e-300)

    @cached_property
    def denoised(self) -> tuple[Array, Array]:
        """The mean and standard deviation of `history.F`; predicted where noisy."""
        mean = self.history.F.copy()
        std = np.zeros_like(mean)
        for j, model in enumerate(self._objectives if self._has_model else []):
            if model.is_noisy:
                # Penalty values are NaN in `targets`, and keep their measured value.
                rows = ~np.isnan(self._model.targets[:, j])
                mean[rows, j], std[rows, j] = model.predict(self._inputs[rows])
        return mean, std

    @cached_property
    def feasibility(self) -> Array:
        """The probability that each row is feasible; 0 or 1 where there is no noise."""
        history = self.history
        if not self._has_model:
            return history.feasible.astype(float)
        probability = (history.succeeded & history.inside).astype(float)
        for g, model in zip(history.G.T, self._constraints, strict=True):
            # A repeated minimum indicates pass/fail values or a clipped violation.
            is_exact = not model.is_noisy or (g == np.nanmin(g)).sum() > 1
            probability *= (
                g <= 0 if is_exact else model.predict_feasibility(self._inputs)
            )
        return probability
