"""Bias and variance of any estimator."""

from skdominance._scoring.bias_variance import BiasVariance
from skdominance.metrics._decomposition import bias_variance_decomposition

__all__ = ["BiasVariance", "bias_variance_decomposition"]
