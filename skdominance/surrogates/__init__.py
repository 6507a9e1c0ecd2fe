"""Surrogate models: regressors that approximate an expensive function."""

from skdominance.surrogates._gaussian_process import MAX_SAMPLES as MAX_SAMPLES
from skdominance.surrogates._gaussian_process import GaussianProcess

__all__ = ["GaussianProcess"]
