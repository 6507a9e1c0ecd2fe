"""The default infill criterion and evolution settings of each surrogate."""

from skdominance._evolution.strategy import Evolution, Strategy, Surrogate
from skdominance.dominance import DominanceClassifier
from skdominance.optimize._strategies._gp_surrogate import GaussianProcessSurrogate
from skdominance.optimize._strategies._infill import ExpectedIGDPlusImprovement
from skdominance.optimize._strategies._paper import (
    PAPER_EVOLUTION,
    PredictedFrontInfill,
    SVREnsemble,
)
from skdominance.optimize._strategies._screening import (
    SCREENING_EVOLUTION,
    DominanceScreening,
    LeastDominatedInfill,
)

# Chosen on the benchmarks: more offspring or generations gain little for their time.
DEFAULT_EVOLUTION = Evolution(
    population_size=50,
    n_offspring=140,
    n_generations=12,
    n_immigrants=20,
    crossover_probability=1.0,
    mutation_eta=10.0,
    step_share=0.65,
    trust_share=0.7,
    probe_share=0.125,
)


def get_default_n_initial(n_genes: int) -> int:
    """Return the default number of points in the initial design."""
    return min(max(2 * n_genes, 8), n_genes + 10, 50)


def resolve_strategy(surrogate: object) -> Strategy:
    """Return the strategy for the `surrogate` argument of `SAMOEA`."""
    if isinstance(surrogate, Strategy):
        return surrogate
    if surrogate is None:
        surrogate = GaussianProcessSurrogate()
    if isinstance(surrogate, DominanceClassifier):
        screening = DominanceScreening(surrogate)
        return Strategy(screening, LeastDominatedInfill(), SCREENING_EVOLUTION)
    if isinstance(surrogate, SVREnsemble):
        return Strategy(surrogate, PredictedFrontInfill(), PAPER_EVOLUTION)
    if not isinstance(surrogate, Surrogate):
        raise ValueError(
            "surrogate must be None, a GaussianProcessSurrogate, an SVREnsemble or a "
            f"DominanceClassifier, got {surrogate!r}."
        )
    return Strategy(surrogate, ExpectedIGDPlusImprovement(), DEFAULT_EVOLUTION)
