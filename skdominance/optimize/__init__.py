"""Optimisers for costly problems with one or several objectives."""

from skdominance._evolution.nsga2 import Generation, nsga2
from skdominance._evolution.strategy import Evolution
from skdominance._search_space.dimensions import Categorical, Integer, Ordinal, Real
from skdominance._search_space.space import Space
from skdominance.optimize._minimize import minimize
from skdominance.optimize._report import TellReport
from skdominance.optimize._result import OptimizeResult
from skdominance.optimize._samoea import SAMOEA
from skdominance.optimize._strategies._gp_surrogate import GaussianProcessSurrogate
from skdominance.optimize._strategies._paper import SVREnsemble

__all__ = [
    "SAMOEA",
    "Categorical",
    "Evolution",
    "GaussianProcessSurrogate",
    "Generation",
    "Integer",
    "OptimizeResult",
    "Ordinal",
    "Real",
    "SVREnsemble",
    "Space",
    "TellReport",
    "minimize",
    "nsga2",
]
