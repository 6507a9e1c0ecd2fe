"""The acquisition functions by which the surrogate selects the next candidates."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from skdominance._evolution.records import History, Offspring
from skdominance._evolution.strategy import Infill, SurrogateModel
from skdominance.model_selection._learners._base import Learner
from skdominance.optimize import Space

# Every so many proposals add a random multiple of the variance to the loss, and so
# move along the bias-variance front.
_SCALARIZATION_PERIOD = 6
# Largest absolute value of that multiple.
_MAX_VARIANCE_WEIGHT = 0.5
# Distance in the unit cube below which two points have nearly the same loss.
_PENALTY_RADIUS = 0.15
# The acquisition is multiplied by this power of the probability of success. Where
# candidates fail the loss stays uncertain, which would otherwise attract proposals.
_FEASIBILITY_EXPONENT = 4
# The acquisition is multiplied by exp(-d / _FAMILY_SCALE), where d is the loss of the
# family's best minus that of the overall best, on the surrogate's scale.
_FAMILY_SCALE = 0.7
# Factor on the acquisition for each earlier proposal of the family in the same batch.
_SAME_FAMILY_FACTOR = 0.2


def warp_objectives(F: np.ndarray) -> np.ndarray:
    """Return log1p(excess / median excess), which resolves the best values finely."""
    excess = F - F.min(axis=0)
    scale = np.median(excess, axis=0)
    scale = np.where(scale > 0, scale, excess.mean(axis=0))
    return np.log1p(excess / np.where(scale > 0, scale, 1.0))


class ExpectedImprovement(Infill):
    """Expected improvement of the loss, with local penalisation within a batch."""

    def _compute_acquisition(
        self,
        offspring: Offspring,
        history: History,
        model: SurrogateModel,
        variance_weight: float = 0.0,
    ) -> np.ndarray:
        weights = _get_scalarization_weights(model, variance_weight)
        best_loss = np.nanmin(model.targets @ weights)
        return _compute_expected_improvement(offspring, weights, best_loss)

    def _compute_local_penalty(self, offspring: Offspring, selected: int) -> np.ndarray:
        """Return the factor on each acquisition value once `selected` is proposed."""
        differences = offspring.features - offspring.features[selected]
        return _compute_distance_penalty((differences**2).sum(axis=1))

    def select_batch(
        self,
        offspring: Offspring,
        history: History,
        model: SurrogateModel,
        n: int | None,
        rng: np.random.Generator,
    ) -> np.ndarray:
        loss_acquisition = self._compute_acquisition(offspring, history, model)
        penalty = np.ones(len(offspring))
        selected: list[int] = []
        for index in range(min(n or 1, len(offspring))):
            acquisition = loss_acquisition
            if (len(history.F) + index) % _SCALARIZATION_PERIOD == 0:
                weight = rng.uniform(-1, 1) * _MAX_VARIANCE_WEIGHT
                acquisition = self._compute_acquisition(
                    offspring, history, model, weight
                )
            penalized = acquisition * penalty
            penalized[selected] = -1.0
            selected.append(int(penalized.argmax()))
            penalty *= self._compute_local_penalty(offspring, selected[-1])
        return np.array(selected)

    def select_survivors(
        self,
        offspring: Offspring,
        history: History,
        model: SurrogateModel,
        n: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        acquisition = self._compute_acquisition(offspring, history, model)
        return np.argsort(-acquisition, kind="stable")[:n]


@dataclass(frozen=True)
class PerFamilyExpectedImprovement(ExpectedImprovement):
    """Expected improvement on the best of each family, as an ensemble needs several.

    Here a family is one setting of all categorical variables. An unevaluated family is
    compared with the overall best.
    """

    variables: Space
    learner: Learner
    #: Maps genes to factors on their acquisition values.
    get_priorities: Callable[[np.ndarray], np.ndarray] | None = None

    def _compute_acquisition(
        self,
        offspring: Offspring,
        history: History,
        model: SurrogateModel,
        variance_weight: float = 0.0,
    ) -> np.ndarray:
        weights = _get_scalarization_weights(model, variance_weight)
        losses = np.nan_to_num(model.targets @ weights, nan=np.inf)
        categorical = self.variables.coarse
        family_distances = cdist(
            offspring.genes[:, categorical], history.genes[:, categorical]
        )
        family_best = np.where(family_distances < 1e-9, losses, np.inf).min(axis=1)
        family_best[np.isinf(family_best)] = losses.min()
        acquisition = _compute_expected_improvement(offspring, weights, family_best)
        acquisition *= np.exp((losses.min() - family_best) / _FAMILY_SCALE)
        squared_distances = cdist(offspring.features, history.features, "sqeuclidean")
        acquisition *= _compute_distance_penalty(squared_distances.min(axis=1))
        if self.get_priorities:
            acquisition *= self.get_priorities(offspring.genes)
        # Once some costly preprocessing is cached, propose no other.
        keys = self.learner._get_setup_keys(self.variables, offspring.genes)
        cached_keys = self.learner._get_setup_keys(self.variables, history.genes)
        is_costly = (keys > 0) & ~np.isin(keys, cached_keys) & cached_keys.any()
        return np.where(is_costly, 0.0, acquisition)

    def _compute_local_penalty(self, offspring: Offspring, selected: int) -> np.ndarray:
        families = offspring.genes[:, self.variables.coarse]
        is_same_family = (families == families[selected]).all(axis=1)
        factors = np.where(is_same_family, _SAME_FAMILY_FACTOR, 1.0)
        return super()._compute_local_penalty(offspring, selected) * factors


def _compute_distance_penalty(squared_distances: np.ndarray) -> np.ndarray:
    return -np.expm1(-squared_distances / (2 * _PENALTY_RADIUS**2))


def _get_scalarization_weights(
    model: SurrogateModel, variance_weight: float
) -> np.ndarray:
    """Return the weight of the loss and, if it is modelled, that of the variance."""
    return np.array([1.0, variance_weight])[: model.targets.shape[1]]


def _compute_expected_improvement(
    offspring: Offspring, weights: np.ndarray, best_loss: np.ndarray | float
) -> np.ndarray:
    """Return E[max(best_loss - targets @ weights, 0)], discounted for failures."""
    std = np.sqrt(offspring.std**2 @ weights**2) + 1e-12
    z = (best_loss - offspring.mean @ weights) / std
    expected = std * (z * ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
    return np.maximum(expected, 1e-200) * offspring.feasibility**_FEASIBILITY_EXPONENT
