"""Read the parameters of an SVM that the SMO solver supports."""

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.svm import SVC

from skdominance._hinge.fold_matrix import ScaledView
from skdominance._numerics.kernels import HingeKernel, compute_scale_gamma
from skdominance.svm import UNBOUNDED_C, ShrinkageSVC

_MIN_TOL = 1e-4  # limited by the solver's float32 gradient
_SUPPORTED_SVC_PARAMETERS = {
    *("C", "kernel", "degree", "gamma", "coef0", "tol", "class_weight", "max_iter"),
    *("shrinking", "cache_size", "random_state"),  # these do not affect the optimum
}
_SVC_DEFAULTS = SVC().get_params()


@dataclass(frozen=True)
class HingeSettings:
    """The parameters of an SVM's dual problem.

    `kernel` is "linear", "poly" or "rbf" for `SVC`, and "product" for `ShrinkageSVC`.
    """

    kernel: str
    gamma: float | str
    coef0: float
    degree: int
    C: float
    ridge: float
    class_weight: dict[Hashable, float] | str | None
    tol: float
    max_iter: int

    def make_kernel(self, X: ScaledView) -> HingeKernel:
        """Return the kernel, with a string `gamma` resolved on the training rows."""
        if self.kernel == "linear":
            return HingeKernel(degree=1)
        if self.gamma == "auto":
            gamma = 1.0 / len(X.selected)
        elif self.gamma == "scale":
            variance = X.compute_variances().mean() + X.compute_means().var()
            gamma = compute_scale_gamma(len(X.selected), variance)
        else:
            gamma = float(self.gamma)
        if self.kernel == "rbf":
            return HingeKernel(gamma=gamma)
        if self.kernel == "poly":
            return HingeKernel(self.coef0, gamma, self.degree)
        return HingeKernel(self.coef0, 1.0, self.degree, gamma)


def get_hinge_settings(svm: BaseEstimator) -> HingeSettings | None:
    """Return the settings of `svm`, or None if the SMO solver does not support it.

    Subclasses, other kernels and invalid parameters all give None.
    """
    if type(svm) is ShrinkageSVC:
        kernel = "product"
        C = UNBOUNDED_C
        ridge = svm.shrinkage
        is_supported = _is_positive(ridge) and svm.gamma != "auto"
    elif type(svm) is SVC:
        kernel = str(svm.kernel)
        C = svm.C
        ridge = 0.0
        is_supported = kernel in ("linear", "poly", "rbf") and all(
            getattr(svm, name) == default
            for name, default in _SVC_DEFAULTS.items()
            if name not in _SUPPORTED_SVC_PARAMETERS
        )
    else:
        return None
    if not (
        is_supported
        and _is_positive(C)
        and _is_at_least(svm.tol, Real, _MIN_TOL)
        and (svm.gamma in ("scale", "auto") or _is_at_least(svm.gamma, Real, 0))
        and _is_at_least(svm.coef0, Real, 0)  # otherwise the problem is not convex
        and _is_at_least(svm.degree, Integral, 0)
        and _is_at_least(svm.max_iter, Integral, -1)
    ):
        return None
    return HingeSettings(
        kernel=kernel,
        gamma=svm.gamma,
        coef0=float(svm.coef0),
        degree=int(svm.degree),
        C=float(C),
        ridge=float(ridge),
        class_weight=svm.class_weight,
        tol=float(svm.tol),
        max_iter=int(svm.max_iter),
    )


def _is_at_least(value: object, number_type: type, minimum: float) -> bool:
    """Return whether `value` is a finite `number_type` of at least `minimum`."""
    return isinstance(value, number_type) and bool(minimum <= value < np.inf)  # type: ignore[operator]


def _is_positive(value: object) -> bool:
    return _is_at_least(value, Real, 0) and value != 0
