"""Validate the input of `fit`, and choose the space and its policy.

This is the one module that distinguishes a user's estimator from a built-in space.
"""

from sklearn.base import BaseEstimator, clone
from sklearn.svm import SVC, SVR
from sklearn.utils import Bunch

from skdominance._indexing import MatrixLike
from skdominance._splits import is_fold_count
from skdominance.model_selection import _validation
from skdominance.model_selection._data import Dataset
from skdominance.model_selection._full_model_policy import FullModelPolicy
from skdominance.model_selection._learners._base import MEAN, Learner, MetaFeatures
from skdominance.model_selection._learners._full_model import FullModelSpace
from skdominance.model_selection._learners._svm import SVMSpace
from skdominance.model_selection._options import Options
from skdominance.model_selection._policies import EnsemblePolicy, SingleModelPolicy
from skdominance.model_selection._records import Params
from skdominance.model_selection._scoring import Scoring
from skdominance.model_selection._spaces._built_in import (
    BuiltInSpace,
    EnsembleSpace,
    FullEnsembleSpace,
)
from skdominance.model_selection._spaces._user import UserSpace, read_user_input


def get_reference_estimator(
    estimator: BaseEstimator | None, task: str
) -> BaseEstimator:
    """Return an estimator with the tags and methods of the final model."""
    if estimator is not None:
        return estimator
    return SVR() if task == "regression" else SVC()


def prepare_search(
    options: Options, X: MatrixLike, y: MatrixLike, params: Params | Bunch
) -> tuple[Dataset, Scoring, SingleModelPolicy]:
    """Return the validated data and scoring, and the policy with its space."""
    estimator = options.estimator
    space = options.param_distributions
    if estimator is None:
        if not (space is None or isinstance(space, Learner)):
            raise ValueError(
                "Without an estimator, param_distributions must be None or a built-in "
                "space such as SVMSpace(). Pass the estimator that it describes."
            )
        learner = clone(space or FullModelSpace())
        data, scoring = _read_built_in_input(learner, options, X, y, params)
        if space is None and _needs_pipelines(options, data, scoring):
            learner = SVMSpace()
        return data, scoring, _make_built_in_policy(learner, options, data, scoring)
    if not hasattr(estimator, "fit"):
        raise TypeError(
            f"estimator must have a fit method, got {estimator!r}. A built-in space "
            "goes in param_distributions."
        )
    if space is None or isinstance(space, Learner):
        raise ValueError(
            "With an estimator, param_distributions must be a dict of its parameters, "
            "or a list of dicts. For the built-in space, leave estimator as None."
        )
    data, scoring = read_user_input(options, X, y, params)
    return data, scoring, SingleModelPolicy(UserSpace(options, data, scoring))


def _read_built_in_input(
    learner: Learner, options: Options, X: MatrixLike, y: MatrixLike, params: Params
) -> tuple[Dataset, Scoring]:
    is_regression = options.task == "regression"
    if is_regression and options.probability is True:
        raise ValueError(
            "probability=True needs classes. Leave it unset for regression."
        )
    default_scoring = "r2" if is_regression else "accuracy"
    scoring = Scoring.from_spec(
        get_reference_estimator(None, options.task),
        default_scoring if options.scoring is None else options.scoring,
        options.refit,
        raise_errors=options.error_score == "raise",
    )
    data = _validation.read_dataset(X, y, is_regression=is_regression)
    scoring = scoring.inspect_scorers(data, include_callables=True)
    _validation.check_scoring_matches_task(scoring, data)
    has_samplers = learner._has_samplers()
    if has_samplers and params.get("sample_weight") is not None:
        raise ValueError(
            "Samplers generate rows that have no sample_weight. Pass either "
            "sample_weight or samplers."
        )
    data = _validation.load_table(
        data,
        scoring,
        params,
        is_sparse=learner._should_keep_sparse(data.X),
        merge_duplicates=learner._supports_ensemble
        and is_fold_count(options.cv)
        and not has_samplers,
        has_probabilities=options.probability is not False
        or scoring.has_response_method("predict_proba"),
    )
    return data, scoring


def _needs_pipelines(options: Options, data: Dataset, scoring: Scoring) -> bool:
    """Return whether candidates must be fitted and scored as separate pipelines."""
    is_uncalibrated = data.classes is not None and options.probability is False
    return is_uncalibrated or scoring.has_response_method("model")


def _make_built_in_policy(
    learner: Learner, options: Options, data: Dataset, scoring: Scoring
) -> SingleModelPolicy:
    has_classes = data.classes is not None
    is_ensemble = learner._supports_ensemble and not _needs_pipelines(
        options, data, scoring
    )
    searches_class_weight = scoring.needs_tuned_labels
    if is_ensemble:
        # A tuned threshold replaces class weights, but samplers compete with them.
        searches_class_weight &= learner._has_samplers()
        searches_class_weight |= learner._needs_class_weight()
    rejects_negative = any(info.needs_positive for info in scoring.scorer_info.values())
    meta = MetaFeatures.from_dataset(
        data,
        scoring.primary.statistic or MEAN,
        searches_class_weight=searches_class_weight,
        # In an ensemble, each member's `TargetCalibration` keeps it positive.
        needs_positive=rejects_negative and not is_ensemble and bool(data.y.min() >= 0),
    )
    if is_ensemble and isinstance(learner, FullModelSpace):
        return FullModelPolicy(FullEnsembleSpace(learner, meta, scoring))
    if is_ensemble:
        return EnsemblePolicy(EnsembleSpace(learner, meta, scoring))
    has_probabilities = has_classes and (
        options.probability is True or scoring.has_response_method("predict_proba")
    )
    return SingleModelPolicy(
        BuiltInSpace(learner, meta, scoring, has_probabilities=has_probabilities)
    )
