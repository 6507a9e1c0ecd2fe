"""A dominance classifier as the surrogate. It ranks offspring by pairwise tests."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from skdominance._checkpoint import JSON
from skdominance._evolution.records import History, Offspring
from skdominance._evolution.strategy import (
    Evolution,
    Infill,
    Surrogate,
    SurrogateModel,
)
from skdominance._search_space.dimensions import Array, Indices
from skdominance.dominance import DominanceClassifier
from skdominance.optimize._strategies._gp_surrogate import select_training_rows

SCREENING_EVOLUTION = Evolution(
    population_size=16,
    n_offspring=48,
    n_generations=2,
    n_immigrants=0,
    mutation_eta=10.0,
    step_share=0.5,
)
# Maximum number of training rows. The number of pairs is quadratic in it.
_ARCHIVE_SIZE = 200
# Number of best evaluated points with which each offspring is compared.
_N_INCUMBENTS = 16


@dataclass(frozen=True)
class _ScreeningModel(SurrogateModel):
    """A model without targets. `LeastDominatedInfill` queries its `classifier`."""

    targets: Array
    classifier: DominanceClassifier

    def predict(self, features: Array) -> tuple[Array, Array, Array]:
        return features[:, :0], features[:, :0], np.ones(len(features))


@dataclass(frozen=True)
class DominanceScreening(Surrogate):
    """Refits a clone of the classifier for each batch."""

    classifier: DominanceClassifier

    def archive(self, history: History) -> Indices:
        return select_training_rows(history, _ARCHIVE_SIZE)

    def fit(
        self,
        history: History,
        rows: Indices,
        memory: dict[str, JSON],
        rng: np.random.Generator,
    ) -> SurrogateModel:
        Y = np.hstack([history.F, history.G])
        classifier = clone(self.classifier).set_params(
            directions=None, n_constraints=history.G.shape[1]
        )
        if classifier.random_state is None:
            classifier.set_params(random_state=int(rng.integers(2**31 - 1)))
        classifier.fit(history.features[rows], Y[rows])
        return _ScreeningModel(Y[:, :0], classifier)


class LeastDominatedInfill(Infill):
    """Select the offspring with the lowest expected number of dominating points."""

    def select_survivors(
        self,
        offspring: Offspring,
        history: History,
        model: SurrogateModel,
        n: int,
        rng: np.random.Generator,
    ) -> Indices:
        """Compare the offspring with each other and with the best evaluated points."""
        assert isinstance(model, _ScreeningModel)
        n_offspring = len(offspring)
        incumbents = history.features[history.sorted_indices[:_N_INCUMBENTS]]
        candidates = np.concatenate([offspring.features, incumbents])
        first, second = np.triu_indices(n_offspring, 1, len(candidates))
        proba = model.classifier.compare_proba(candidates[first], candidates[second])
        expected_dominators = np.bincount(first, proba[:, 0], n_offspring)
        expected_dominators += np.bincount(second, proba[:, 2], n_offspring)[
            :n_offspring
        ]
        return np.lexsort((rng.random(n_offspring), expected_dominators.round(1)))[:n]

    def select_batch(
        self,
        offspring: Offspring,
        history: History,
        model: SurrogateModel,
        n: int | None,
        rng: np.random.Generator,
    ) -> Indices:
        return self.select_survivors(offspring, history, model, n or 1, rng)
