"""The search's options, validated once. Lower layers never see the estimator."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar

from skdominance._scoring.predictions import Scorer
from skdominance._splits import CV
from skdominance._validation import Seed
from skdominance.model_selection._records import Params

Auto = Literal["auto"]
Refit = bool | str | Callable[[Params], int]
ScoringSpec = str | Scorer | Iterable[str] | dict[str, str | Scorer] | None

_MAX_ITER = 100_000  # far above any useful n_iter
_CHOICES = {
    "task": ("classification", "regression"),
    "selection": ("auto", "ensemble", "parsimonious", "best", "holdout"),
    "optimizer": ("gp", "paper"),
    "racing": ("auto", True, False),
    "probability": ("auto", True, False),
    "return_train_score": (True, False),
}


@dataclass(frozen=True)
class Options:
    """The parameters of `SAMOMSSearchCV`. The space supplies those set to "auto"."""

    estimator: BaseEstimator | None
    param_distributions: Any
    task: str
    n_iter: int
    max_time: float | None
    max_candidate_time: float | None
    scoring: ScoringSpec
    cv: CV
    n_repeats: int | Auto
    selection: str
    refit: Refit
    probability: bool | Auto
    max_samples: int | Auto | None
    racing: bool | Auto
    batch_size: int | Auto
    optimizer: str
    storage: str | os.PathLike[str] | None
    n_jobs: int | None
    pre_dispatch: int | str
    random_state: Seed
    error_score: float | str
    return_train_score: bool
    verbose: int

    @classmethod
    def from_params(cls, params: Params) -> Self:
        """Validate the result of `get_params`."""
        params = dict(params)
        if (grid := params.pop("param_grid")) is not None:
            if params["param_distributions"] is not None:
                raise ValueError(
                    "param_grid is another name for param_distributions. Pass only one."
                )
            params["param_distributions"] = grid
        return cls(**params)

    def with_defaults(self, defaults: Params) -> Self:
        """Replace "auto" wherever there is a default."""
        if self.selection == "ensemble" and defaults["selection"] != "ensemble":
            raise ValueError(
                "selection='ensemble' needs the default space, with its probabilities "
                "and a scorer that reads only predictions. Leave selection unset, and "
                "call make_ensemble() after the fit."
            )
        unset = {k: v for k, v in defaults.items() if getattr(self, k) == "auto"}
        return replace(self, **unset)

    def __post_init__(self) -> None:
        check_scalar(self.n_iter, "n_iter", Integral, min_val=1, max_val=_MAX_ITER)
        check_scalar(self.verbose, "verbose", Integral, min_val=0)
        if self.n_jobs is not None:
            check_scalar(self.n_jobs, "n_jobs", Integral)
        if isinstance(self.cv, Integral):
            check_scalar(self.cv, "cv", Integral, min_val=2)
        for name in ("max_time", "max_candidate_time"):
            if (seconds := getattr(self, name)) is not None:
                check_scalar(
                    seconds, name, Real, min_val=0, include_boundaries="neither"
                )
        for name in ("n_repeats", "batch_size", "max_samples"):
            value = getattr(self, name)
            is_count = isinstance(value, Integral) and int(value) >= 1
            is_unlimited = name == "max_samples" and value is None
            if not (is_count or is_unlimited or value == "auto"):
                raise ValueError(
                    f"{name} must be 'auto' or a positive integer, got {value!r}."
                )
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise ValueError(
                    f"{name} must be one of {list(choices)}, got {value!r}."
                )
        if not (isinstance(self.refit, bool | np.bool_ | str) or callable(self.refit)):
            raise ValueError(
                f"refit must be a bool, a name or a callable, got {self.refit!r}."
            )
        if not (isinstance(self.error_score, Real) or self.error_score == "raise"):
            raise ValueError(
                f"error_score must be 'raise' or a number, got {self.error_score!r}."
            )
