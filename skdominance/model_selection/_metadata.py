"""Route the keyword arguments of `fit` to the estimator, scorer and splitter."""

from dataclasses import dataclass
from warnings import warn

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from skdominance._scoring.predictions import Scorer, get_weight_params
from skdominance._validation import get_final_step
from skdominance.model_selection._records import Params


@dataclass(frozen=True)
class Metadata:
    """Keyword arguments for each consumer; `routed` if `process_routing` chose them."""

    fit: Params
    score: Params
    split: Params
    routed: bool = False


def read_routed_metadata(routes: Bunch) -> Metadata:
    """Convert the result of `process_routing`."""
    return Metadata(
        fit=dict(routes.estimator.fit),
        score=dict(routes.scorer.score),
        split=dict(routes.splitter.split),
        routed=True,
    )


def route_metadata_by_name(
    estimator: BaseEstimator, scorers: list[Scorer], params: Params
) -> Metadata:
    """Route as GridSearchCV does when scikit-learn's routing is off."""
    fit = dict(params)
    split = {"groups": fit.pop("groups", None)}
    if (weights := fit.pop("sample_weight", None)) is None:
        return Metadata(fit, {}, split)
    # A pipeline rejects an unprefixed sample_weight, so pass it to the final step.
    fit.setdefault(f"{get_final_step(estimator)[0]}sample_weight", weights)
    return Metadata(fit, make_score_params(scorers, weights), split)


def make_score_params(
    scorers: list[Scorer], weights: ArrayLike, *, emit_warnings: bool = True
) -> Params:
    """Return `sample_weight` if any scorer accepts it; warn for each that does not."""
    params: Params = {}
    for scorer in scorers:
        params |= (accepted := get_weight_params(scorer, weights))
        if emit_warnings and not accepted:
            warn(
                f"The scorer {scorer} takes no sample_weight, so its scores are not "
                "weighted. Give it a parameter of that name.",
                stacklevel=6,
            )
    return params
