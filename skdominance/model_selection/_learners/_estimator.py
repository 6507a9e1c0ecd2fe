"""A learner made from any estimator of the user's."""

from collections.abc import Mapping
from contextlib import suppress

from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.preprocessing import StandardScaler

from skdominance.model_selection._learners._adapter import MemberAdapter
from skdominance.model_selection._learners._base import Learner, MetaFeatures, Steps
from skdominance.model_selection._records import Params
from skdominance.optimize import Space

# These replace None, so that a search is repeatable and its own n_jobs sets the cores.
_UNSET_PARAMS = {"random_state": 0, "n_jobs": 1}


class EstimatorLearner(Learner):
    """An estimator on standardised columns, with distributions of its parameters."""

    def __init__(
        self, estimator: BaseEstimator, distributions: Mapping[str, object]
    ) -> None:
        self.estimator = estimator
        self.distributions = distributions

    def _make_variables(self, meta: MetaFeatures) -> Space:
        estimator = self.estimator
        if meta.n_classes is None:
            requirement = "a regressor"
            is_suitable = is_regressor(estimator)
        else:
            requirement = "a classifier with predict_proba or decision_function"
            methods = ("predict_proba", "decision_function")
            is_suitable = is_classifier(estimator) and any(
                hasattr(estimator, m) for m in methods
            )
        if not is_suitable:
            raise ValueError(
                f"learners holds {estimator!r}, but this task needs {requirement}. "
                "Replace it, or change task."
            )
        # As in GridSearchCV, a tuple holds choices and never a range.
        dimensions = {
            name: list(values) if isinstance(values, tuple) else values
            for name, values in self.distributions.items()
        }
        variables = Space(dimensions or [{}])
        self._make_steps(
            variables.decode([0.5] * variables.n_genes), meta
        )  # checks the names
        return variables

    def _list_initial_points(
        self, variables: Space, meta: MetaFeatures
    ) -> list[Params]:
        """Return the estimator's own parameters, as far as the distributions allow."""
        point = {}
        for name, value in self.estimator.get_params().items():
            with suppress(KeyError, TypeError, ValueError):
                variables.dimensions[name].encode(value)
                point[name] = value
        return [point]

    def _make_steps(self, params: Params, meta: MetaFeatures) -> Steps:
        estimator = clone(self.estimator).set_params(**clone(params, safe=False))
        for name, value in estimator.get_params().items():
            if value is None and (key := name.rpartition("__")[2]) in _UNSET_PARAMS:
                estimator.set_params(**{name: _UNSET_PARAMS[key]})
        scaler = [] if meta.is_sparse else [("scale", StandardScaler())]
        return [
            *scaler,
            ("estimator", MemberAdapter(estimator, **meta.target_transform)),
        ]
