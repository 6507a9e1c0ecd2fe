"""The Gaussian process as a scikit-learn regressor."""

from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state, check_scalar, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from skdominance._gp.inputs import Array, InputMap
from skdominance._gp.kriging import (
    Posterior,
    fit_theta,
    make_default_theta,
    make_periodic_theta,
)
from skdominance._threads import limit_blas_threads

MAX_SAMPLES = 10_000  # fitting takes O(n^3) time and O(n^2) memory
_MAX_TUNING_SAMPLES = 500  # bounds the cost of each likelihood evaluation


class GaussianProcess(RegressorMixin, BaseEstimator):
    """Gaussian-process regressor that needs no tuning or scaling.

    The kernel is Matern 5/2 with one length scale per feature, plus noise. These
    hyperparameters maximise the posterior under weak priors, on at most 500 samples.
    Predictions use all samples, of which there may be up to 10,000.

    Parameters
    ----------
    n_restarts : int, default=0
        Additional hyperparameter optimisations, at most one per feature. Each starts
        from a short length scale for a different feature, in random order.
    max_iter : int, default=50
        The maximum number of L-BFGS iterations of each optimisation.
    warm_start : bool, default=False
        Start from the hyperparameters of the previous fit.
    random_state : int, RandomState instance or None, default=None
        Seeds the restarts and the subsample for hyperparameter optimisation.

    Attributes
    ----------
    length_scale_ : ndarray of shape (n_features_in_,)
        The kernel's length scales, in the units of the features.
    noise_std_ : float
        The standard deviation of the noise, in the units of the target.
    n_features_in_ : int
        Number of features seen during `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had string column names.
    n_iter_ : int
        The number of iterations of the best optimisation.

    Examples
    --------
    >>> import numpy as np
    >>> from skdominance.surrogates import GaussianProcess
    >>> X = np.linspace(0, 6, 20)[:, None]
    >>> model = GaussianProcess().fit(X, np.sin(X[:, 0]))
    >>> mean, std = model.predict([[np.pi / 2]], return_std=True)
    >>> print(mean.round(2), std < 0.01)
    [1.] [ True]
    """

    def __init__(
        self,
        *,
        n_restarts: int = 0,
        max_iter: int = 50,
        warm_start: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_restarts = n_restarts
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the hyperparameters and condition on the data.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Inputs.
        y : array-like of shape (n_samples,)
            Targets.

        Returns
        -------
        self : object
            The fitted regressor.
        """
        check_scalar(self.n_restarts, "n_restarts", Integral, min_val=0)
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        is_warm_start = self.warm_start and hasattr(self, "_posterior")
        rows, targets = validate_data(
            self, X, y, dtype=np.float64, y_numeric=True, reset=not is_warm_start
        )
        n_samples, n_features = rows.shape
        if n_samples > MAX_SAMPLES:
            raise ValueError(
                f"GaussianProcess takes at most {MAX_SAMPLES} rows, got {n_samples}. "
                "Fit it on a subsample, or use a regressor such as a random forest."
            )
        self._input_map = InputMap.fit(rows)
        inputs = self._input_map(rows)
        targets = targets.astype(np.float64)

        rng = check_random_state(self.random_state)
        starts = [
            self._posterior.theta if is_warm_start else make_default_theta(inputs)
        ]
        restart_features = rng.permutation(n_features)[: self.n_restarts]
        starts += [make_periodic_theta(inputs, feature) for feature in restart_features]
        tuning_indices = np.sort(rng.permutation(n_samples)[:_MAX_TUNING_SAMPLES])
        with limit_blas_threads():
            theta, self.n_iter_ = fit_theta(
                inputs[tuning_indices], targets[tuning_indices], starts, self.max_iter
            )
            self._posterior: Posterior = Posterior(inputs, targets, theta)
        self.length_scale_ = np.exp(theta[:-1]) * self._input_map.span
        self.noise_std_ = float(self._posterior.noise_std)
        return self

    def predict(
        self, X: ArrayLike, return_std: bool = False
    ) -> Array | tuple[Array, Array]:
        """Predict the noise-free function.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Inputs.
        return_std : bool, default=False
            Whether to return the standard deviations too.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
            The expected values.
        std : ndarray of shape (n_samples,)
            Their standard deviations, only if `return_std` is true.
        """
        check_is_fitted(self)
        inputs = self._input_map(validate_data(self, X, dtype=np.float64, reset=False))
        with limit_blas_threads():
            batches = gen_batches(len(inputs), 256)
            mean, std = np.hstack([self._posterior.predict(inputs[b]) for b in batches])
        return (mean, std) if return_std else mean
