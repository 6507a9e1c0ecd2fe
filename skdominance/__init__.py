"""Model selection and optimisation for when every evaluation is costly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skdominance.dominance import DominanceClassifier
    from skdominance.model_selection import SAMOMSSearchCV

__version__ = "0.2.0"

__all__ = ["DominanceClassifier", "SAMOMSSearchCV"]

# Imported on first use, so that using one subpackage does not load them all.
_LAZY_EXPORTS = {
    "DominanceClassifier": "dominance",
    "SAMOMSSearchCV": "model_selection",
}
_SUBPACKAGES = (
    *_LAZY_EXPORTS.values(),
    "calibration",
    "datasets",
    "ensemble",
    "feature_selection",
    "metrics",
    "optimize",
    "optuna",
    "pareto",
    "plotting",
    "preprocessing",
    "surrogates",
    "svm",
)


def __getattr__(name: str) -> Any:
    if name in _LAZY_EXPORTS:
        return getattr(import_module(f"{__name__}.{_LAZY_EXPORTS[name]}"), name)
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES, "__version__"]
