"""Full model selection: several learners, with or without derived features."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import cast

import numpy as np
from sklearn.base import BaseEstimator

from skdominance._indexing import MatrixLike
from skdominance.model_selection._evaluation._fold_steps import FoldData
from skdominance.model_selection._learners._base import Learner, MetaFeatures, Steps
from skdominance.model_selection._learners._boosting import BoostingLearner
from skdominance.model_selection._learners._estimator import EstimatorLearner
from skdominance.model_selection._learners._forest import ForestLearner
from skdominance.model_selection._learners._svm import SVMSpace
from skdominance.model_selection._records import Params
from skdominance.optimize import Categorical, Space
from skdominance.preprocessing import CodeDropper, DerivedFeatures, TableEncoder

LEARNERS = {"svm": SVMSpace, "boosting": BoostingLearner, "forest": ForestLearner}
# Initial SVM points that come before those of the other learners. They fill one batch,
# and form the ensemble against which the others are raced.
_LEADING_POINT_COUNT = 6


class FullModelSpace(Learner):
    """The pipelines that :class:`~skdominance.SAMOMSSearchCV` searches by default.

    Each encodes and imputes the table, may add derived features, and ends in one of
    the `learners`. The final model is a weighted average of a few of them. See
    :ref:`full_model_selection`.

    In `cv_results_`, the parameter ``learner`` is "svm", "boosting", "forest" or the
    class name of your estimator. The SVMs' parameters are named as in
    :class:`SVMSpace`, and the others ``LEARNER__PARAMETER``.

    Parameters
    ----------
    learners : sequence, default=None
        Any of: an :class:`SVMSpace`; "boosting" for histogram-based gradient-boosted
        trees; "forest" for extra trees; a classifier or regressor; or a pair of one and
        a dict of its parameters' lists or distributions. Your estimators get the
        encoded columns, imputed and standardised. None stands for
        ``[SVMSpace(), "boosting", "forest"]``, less those that would be slow and gain
        little: both below 350 rows, boosting above 10 classes, the forest above 30.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from skdominance import SAMOMSSearchCV
    >>> from skdominance.model_selection import FullModelSpace
    >>> neighbors = KNeighborsClassifier(), {"n_neighbors": [3, 5, 9]}
    >>> space = FullModelSpace(learners=["forest", neighbors])
    >>> search = SAMOMSSearchCV(param_distributions=space, n_iter=4, random_state=0)
    >>> results = search.fit(*load_wine(return_X_y=True)).cv_results_
    >>> sorted(set(results["param_learner"]))
    ['KNeighborsClassifier', 'forest']
    """

    _supports_ensemble = True
    _final_step_name = "model"

    def __init__(self, learners: Sequence[object] | None = None) -> None:
        self.learners = learners

    def _get_learners(self) -> dict[str, Learner]:
        """Return the learners by name. A repeated name gets a number."""
        specs = list(LEARNERS) if self.learners is None else self.learners
        if not isinstance(specs, list | tuple) or not specs:
            raise ValueError(f"learners must be a non-empty list, got {specs!r}.")
        learners: dict[str, Learner] = {}
        for name, learner in map(_parse_learner, specs):
            learners[f"{name}{len(learners)}" if name in learners else name] = learner
        return learners

    def _select_learners(self, meta: MetaFeatures) -> dict[str, Learner]:
        """Return all listed learners, or the default ones that suit the data."""
        return {
            name: learner
            for name, learner in self._get_learners().items()
            if self.learners is not None or learner._is_affordable(meta)
        }

    def _split_params(self, params: Params) -> tuple[Learner, Params]:
        """Return a candidate's learner, and the parameters under its own names."""
        # A checkpoint of SVM pipelines holds points without a learner.
        learner_name = params.get("learner", "svm")
        prefix = _get_prefix(learner_name)
        own_params = {
            name.removeprefix(prefix): value
            for name, value in params.items()
            if name not in ("learner", "derived_features")
        }
        return self._get_learners()[learner_name], own_params

    def _make_variables(self, meta: MetaFeatures) -> Space:
        learners = self._select_learners(meta)
        dimensions: dict[str, object] = {
            "learner": Categorical(list(learners)),
            "derived_features": Categorical(
                [False, *[True] * meta.allows_derived_features]
            ),
        }
        conditions = {}
        for learner_name, learner in learners.items():
            prefix = _get_prefix(learner_name)
            variables = learner._make_variables(meta)
            for name in variables.variables:
                dimensions[prefix + name] = variables.dimensions[name]
                conditions[prefix + name] = ("learner", [learner_name])
            for name, (parent, indices) in variables.active_at.items():
                choices = cast("Categorical", variables.dimensions[parent]).values
                conditions[prefix + name] = (
                    prefix + parent,
                    [choices[i] for i in indices],
                )
        return Space(dimensions, conditions)

    def _list_initial_points(
        self, variables: Space, meta: MetaFeatures
    ) -> list[Params]:
        svm_points: list[Params] = []
        other_points: list[Params] = []
        for name, learner in self._select_learners(meta).items():
            points = svm_points if name == "svm" else other_points
            for point in learner._list_initial_points(
                learner._make_variables(meta), meta
            ):
                shared = {
                    "learner": name,
                    "derived_features": point.pop("derived_features", False),
                }
                points.append(shared | self._qualify_names(shared, point))
        if meta.allows_derived_features:
            other_points += [
                point | {"derived_features": True} for point in svm_points[2:3]
            ]
        return [
            *svm_points[:_LEADING_POINT_COUNT],
            *other_points,
            *svm_points[_LEADING_POINT_COUNT:],
        ]

    def _make_encoder(self, meta: MetaFeatures) -> TableEncoder:
        learner = self._get_learners().get("svm", SVMSpace())
        return learner._make_encoder(meta).set_params(
            category_codes=meta.allows_derived_features
        )

    def _make_steps(self, params: Params, meta: MetaFeatures) -> Steps:
        learner, own_params = self._split_params(params)
        steps = learner._make_steps(own_params, meta)
        if params.get("derived_features"):
            deriver = DerivedFeatures(meta.n_categorical, target_type=meta.target_type)
            return [("derive", deriver), *steps]
        if meta.allows_derived_features and meta.n_categorical:
            return [("drop_codes", CodeDropper(meta.n_categorical)), *steps]
        return steps

    def _complete_params(self, point: Params) -> Params:
        return self._split_params(point)[0]._complete_params(point)

    def _qualify_names(self, params: Params, own_params: Params) -> Params:
        prefix = _get_prefix(params.get("learner", "svm"))
        return {prefix + name: value for name, value in own_params.items()}

    def _estimate_params(
        self, point: Params, final_step: BaseEstimator, get_fold: Callable[[], FoldData]
    ) -> Params:
        learner, own_point = self._split_params(point)
        estimated = learner._estimate_params(own_point, final_step, get_fold)
        return self._qualify_names(point, estimated)

    def _get_family(self, params: Params) -> Hashable:
        learner, own_params = self._split_params(params)
        return (
            params["learner"],
            params["derived_features"],
            learner._get_family(own_params),
        )

    def _count_complexity_terms(self, params: Params) -> int:
        learner, own_params = self._split_params(params)
        return learner._count_complexity_terms(own_params)

    def _get_setup_keys(self, variables: Space, genes: np.ndarray) -> np.ndarray:
        if "svm" not in (learners := self._get_learners()):
            return super()._get_setup_keys(variables, genes)
        names = list(variables.dimensions)
        is_svm = variables.active(genes)[:, names.index("scaler")]
        keys = learners["svm"]._get_setup_keys(variables, genes) * is_svm
        return keys * (1 + genes[:, names.index("derived_features")])

    def _has_samplers(self) -> bool:
        return any(x._has_samplers() for x in self._get_learners().values())

    def _needs_class_weight(self) -> bool:
        return any(x._needs_class_weight() for x in self._get_learners().values())

    def _should_keep_sparse(self, X: MatrixLike) -> bool:
        return self._get_learners().get("svm", SVMSpace())._should_keep_sparse(X)

    def _compile_solvers(self, meta: MetaFeatures) -> None:
        for learner in self._get_learners().values():
            learner._compile_solvers(meta)


def _get_prefix(learner_name: str) -> str:
    return "" if learner_name == "svm" else f"{learner_name}__"


def _parse_learner(spec: object) -> tuple[str, Learner]:
    """Return the name and the learner for one entry of `learners`."""
    if isinstance(spec, str) and spec in LEARNERS:
        return spec, LEARNERS[spec]()
    if isinstance(spec, SVMSpace):
        return "svm", spec
    is_pair = isinstance(spec, list | tuple) and len(spec) == 2
    estimator, distributions = cast("Sequence[object]", spec) if is_pair else (spec, {})
    is_estimator = hasattr(estimator, "fit") and not isinstance(estimator, type)
    if not (is_estimator and isinstance(distributions, Mapping)):
        raise ValueError(
            f"learners holds {spec!r}. Each entry must be an SVMSpace, one of "
            f"{list(LEARNERS)}, an estimator instance, or (estimator, dict of "
            "distributions)."
        )
    return type(estimator).__name__, EstimatorLearner(estimator, distributions)
