"""The learner "forest": scikit-learn's extremely randomised trees."""

import math

from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

from skdominance.model_selection._learners._adapter import MemberAdapter
from skdominance.model_selection._learners._base import (
    Learner,
    MetaFeatures,
    Steps,
    make_column_limit,
)
from skdominance.model_selection._records import Params
from skdominance.optimize import Integer, Real, Space

# More trees improve an ensemble with other members by little.
_TREE_COUNT = 40
# Rows of each tree. Longer tables are subsampled, which bounds the time.
_MAX_TREE_ROWS = 20_000
# Bound on a tree's rows over `min_samples_leaf`, and so on the size of the model.
_MAX_LEAVES = 4000
# Every node stores a value for each class, so more classes make the model too large.
_MAX_AFFORDABLE_CLASSES = 30


class ForestLearner(Learner):
    """Extra trees, which suit tables whose rows have close neighbours."""

    def _make_variables(self, meta: MetaFeatures) -> Space:
        return Space(
            {
                "max_features": Real(0.05, 1.0, log=True),
                "min_samples_leaf": Integer(1, 20, log=True),
            }
        )

    def _list_initial_points(
        self, variables: Space, meta: MetaFeatures
    ) -> list[Params]:
        # Pure leaves give noisy probabilities, but accurate means.
        return [{"max_features": 0.35, "min_samples_leaf": 3 if meta.n_classes else 1}]

    def _make_steps(self, params: Params, meta: MetaFeatures) -> Steps:
        fraction = min(1.0, _MAX_TREE_ROWS / meta.n_rows)
        min_leaf_size = math.ceil(fraction * meta.n_rows / _MAX_LEAVES)
        forest_type = ExtraTreesClassifier if meta.n_classes else ExtraTreesRegressor
        forest = forest_type(
            _TREE_COUNT,
            max_features=params["max_features"],
            min_samples_leaf=max(params["min_samples_leaf"], min_leaf_size),
            bootstrap=fraction < 1,
            max_samples=fraction if fraction < 1 else None,
            random_state=0,
        )
        model = MemberAdapter(forest, **meta.target_transform)
        return [*make_column_limit(meta), ("forest", model)]

    def _is_affordable(self, meta: MetaFeatures) -> bool:
        return (
            super()._is_affordable(meta)
            and (meta.n_classes or 0) <= _MAX_AFFORDABLE_CLASSES
        )
