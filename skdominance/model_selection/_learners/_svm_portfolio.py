"""The portfolio of SVM pipelines that the search evaluates first.

Each suits another type of table, and earlier ones suit more tables. A least-squares
point without `C` gets `C` and `gamma` from the marginal likelihood.
"""

from skdominance.model_selection._learners._base import MetaFeatures
from skdominance.model_selection._records import Params
from skdominance.optimize import Space

_DEFAULTS: Params = {
    "scaler": "soft",
    "selector": None,
    "max_features": 1.0,
    "power": 0.75,
    "discarded_variance": 1e-3,
    "kernel": "rbf",
    "degree": 2,
    "loss": "least_squares",
}
_DENSE_POINTS: list[Params] = [
    {"scaler": "splits", "kernel": "laplace_l1"},  # thresholds
    # nearly additive
    {"scaler": "ranks", "selector": "relevance", "kernel": "laplace_l1"},
    {"selector": "relevance", "kernel": "matern"},  # smooth in a few columns
    {},  # smooth in all
    {"scaler": "effects", "kernel": "matern"},  # nonlinear additive
    {"scaler": "standard", "loss": "hinge", "C": 2.0, "gamma": 0.7},  # a clean margin
    {"scaler": "rotation", "kernel": "laplace_l2"},  # sums and differences of columns
    {"scaler": "standard", "kernel": "linear", "C": 1.0},
    {"scaler": "levels", "selector": "signal_to_noise"},  # coded categories
    # correlated columns
    {"scaler": "pca", "selector": "relevance", "kernel": "matern"},
    {"selector": "relevance", "loss": "hinge", "C": 10.0, "gamma": 0.5},
    # many columns, few of which matter
    {"selector": "signal_to_noise", "max_features": 0.2, "C": 3.0, "gamma": 0.1},
]
# With thousands of columns, the fraction kept is the most important parameter.
_WIDE_DEFAULTS: Params = {
    "scaler": "standard",
    "selector": "signal_to_noise",
    "power": 1.25,
}
_WIDE_SVMS: list[Params] = [{"kernel": "rbf"}, {"kernel": "linear", "C": 10.0}]
_WIDE_POINTS = [
    _WIDE_DEFAULTS | svm | {"max_features": fraction}
    for svm in _WIDE_SVMS
    for fraction in (1.0, 0.05, 0.005)
]
_SPARSE_POINTS: list[Params] = [
    {"scaler": scaler, "loss": loss, "C": C}
    for scaler, C in [("normalize", 1.0), ("maxabs", 0.1)]
    for loss in ("squared_hinge", "least_squares")
]
# For a skewed target, this many leading points are repeated on a log scale.
_LOG_TARGET_COUNT = 4


def list_initial_points(variables: Space, meta: MetaFeatures) -> list[Params]:
    """Return the initial points. They may name choices that `variables` lacks."""

    def get_choices(name: str) -> list[object]:
        return list(getattr(variables.dimensions.get(name), "values", ()))

    points = list(_SPARSE_POINTS if meta.is_sparse else _DENSE_POINTS)
    if meta.is_wide and not meta.is_sparse:
        points[:0] = _WIDE_POINTS
    if meta.n_classes is None and not meta.is_sparse:
        points = [point for point in points if "loss" not in point]
    if "least_squares" not in get_choices("loss") and "loss" in variables.dimensions:
        points = [{"C": 2.0, "gamma": 0.7} | point for point in points]
    points = [
        point
        for point in points
        if point.get("scaler") not in ("effects", "rotation", "pca", "levels")
        or point["scaler"] in get_choices("scaler")
    ]
    if "log_target" in variables.dimensions:
        points[_LOG_TARGET_COUNT:_LOG_TARGET_COUNT] = [
            point | {"log_target": True} for point in points[:_LOG_TARGET_COUNT]
        ]
    # The user's own steps are in no portfolio point, so add one point for each.
    points[1:1] = [
        {name: choice}
        for name in ("scaler", "selector", "sampler")
        for choice in get_choices(name)
        if choice is not None and not isinstance(choice, str)
    ]
    return [_DEFAULTS | {"class_weight": "balanced"} | point for point in points]
