"""Format numbers, names and parameters for the summary."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from skdominance.model_selection._records import Params

_LIST_CHARACTERS = 130  # length of a list of column names
# Standard terms for the choices of built-in parameters. An empty one is omitted.
_TERMS = {
    "svm": "SVM",
    "boosting": "gradient-boosted trees",
    "forest": "extra trees",
    "soft": "robust",
    "ranks": "rank-based",
    "splits": "tree-based",
    "effects": "additive-model",
    "rotation": "learnt rotation and",
    "levels": "one-hot encoding and",
    "pca": "PCA and",
    "relevance": "learnt",
    "signal_to_noise": "signal-to-noise",
    "rbf": "RBF",
    "matern": "Matern",
    "laplace_l2": "Laplacian",
    "laplace_l1": "L1 Laplacian",
    "poly": "polynomial",
    "least_squares": "",
}
_TEMPLATES = {
    "learner": "{}",
    "scaler": "{} scaling",
    "selector": "{} feature weights",
    "kernel": "{} kernel",
    "loss": "{} loss",
}


def describe_params(params: Params) -> str:
    """Format `params` on one line, by their names."""
    return ", ".join(f"{name}={_format_value(value)}" for name, value in params.items())


def describe_pipeline(params: Params) -> str:
    """Describe a built-in candidate in standard terms: its steps, then its numbers."""
    steps = []
    settings = {}
    for key, value in ({"learner": "svm"} | params).items():
        name = key.rpartition("__")[2]
        if isinstance(value, str) and key in _TEMPLATES:
            if term := _TERMS.get(value, value.replace("_", " ")):
                steps.append(_TEMPLATES[key].format(term))
        elif value is True:
            steps.append(name.replace("_", " "))
        elif isinstance(value, tuple):
            steps += [" then ".join(map(str, value))] * bool(value)
        elif value is not None and value is not False:
            settings[name] = value
    return ", ".join(filter(None, [*steps, describe_params(settings)]))


def _format_value(value: object) -> str:
    if isinstance(value, float):
        return f"{float(f'{value:.3g}'):g}"
    if isinstance(value, np.number):
        return str(value)
    return getattr(value, "__name__", None) or " ".join(repr(value).split())


def format_names(
    names: Iterable[str], n_names: int, max_length: int = _LIST_CHARACTERS
) -> str:
    """Join the names that fit in `max_length` characters, and count the rest."""
    shown: list[str] = []
    for name in names:
        if shown and len(", ".join([*shown, name])) > max_length:
            return f"{', '.join(shown)} and {n_names - len(shown):,} more"
        shown.append(name)
    return ", ".join(shown)


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def make_formatter(typical: float) -> Callable[[float], str]:
    """Return a formatter with 3 or 4 significant digits at the scale of `typical`."""
    size = abs(typical) if math.isfinite(typical) else 0
    if size and not 1e-4 <= size < 1e7:
        return "{:.2e}".format
    exponent = math.floor(math.log10(size or 1))
    return f"{{:z,.{max(0, (2 if size < 1 else 3) - exponent)}f}}".format
