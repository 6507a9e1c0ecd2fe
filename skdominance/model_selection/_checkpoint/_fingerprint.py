"""Fingerprint the user's inputs on which a search's evaluations depend.

Derived values, such as ranges, initial points and rungs, are excluded, so that a
checkpoint stays valid across releases. The dictionary keys are stored in the file.
"""

import hashlib
from contextlib import suppress
from numbers import Integral
from typing import cast

import numpy as np

from skdominance._checkpoint import JSON, make_alternatives
from skdominance._checkpoint.fingerprint import compute_fingerprint
from skdominance._checkpoint.format1 import SearchCall
from skdominance._indexing import MatrixLike
from skdominance._splits import CV, Split, is_fold_count
from skdominance._validation import check_weights, normalize_weights
from skdominance.model_selection._context import SearchContext
from skdominance.model_selection._data import Dataset
from skdominance.model_selection._learners._full_model import FullModelSpace
from skdominance.model_selection._learners._svm import SVMSpace
from skdominance.model_selection._options import Options
from skdominance.model_selection._records import Params
from skdominance.model_selection._spaces._built_in import BuiltInSpace
from skdominance.model_selection._split_plan import FoldSpec, collect_user_splits
from skdominance.optimize import Space

# Characters of a fingerprint kept for mismatch messages; the rest is only hashed.
_MAX_FINGERPRINT_LENGTH = 2000
_TIME_DTYPES = ("datetime64", "timedelta64")


def compute_search_fingerprint(
    options: Options,
    context: SearchContext,
    folds: FoldSpec | list[Split],
    params: Params,
) -> dict[str, JSON]:
    """Return a fingerprint for each input, to compare with the stored ones."""
    data = context.data
    fit, score = _get_user_params(options, context, params)
    classes = None if data.classes is None else data.classes.tolist()
    inputs = {
        "y": data.y if data.target is None else (data.target, classes),
        "groups": data.groups,
        "sample_weight and other fit parameters": _cast_weights_to_float(fit),
        "score parameters": _cast_weights_to_float(score),
        "estimator": options.estimator,
        "scoring": _describe_scoring(options, context),
        "cv (the folds)": _describe_cv(options.cv, data, folds),
        "probability": options.estimator is not None
        and _needs_calibration(options, context),
        **_get_scalar_options(options, context),
    }
    # Up to release 0.2, ``probability=True`` did not change the default scoring.
    superseded = {"scoring": ["'accuracy'"], "probability": ["False"]}
    superseded = superseded if options.scoring is None else {}
    return {
        "X": make_alternatives(
            map(_compute_short_fingerprint, _get_equivalent_inputs(data))
        ),
        **{
            name: make_alternatives(
                [_compute_short_fingerprint(value)], superseded.get(name, ())
            )
            for name, value in inputs.items()
        },
        "param_distributions (the space)": _compute_space_fingerprint(options, context),
        "max_samples": make_alternatives(_get_equivalent_max_samples(options, context)),
    }


def make_format1_call(
    options: Options,
    context: SearchContext,
    folds: FoldSpec | list[Split],
    params: Params,
) -> SearchCall:
    """Collect the same inputs, which the migration fingerprints as format 1 did."""
    data = context.data
    fit, score = _get_user_params(options, context, params)
    if options.estimator is None and fit:
        weights = check_weights(fit["sample_weight"], data.n_rows)
        fit = {"svm__sample_weight": normalize_weights(weights)}
    columns = None if data.table is None else data.table.columns
    return SearchCall(
        X=data.X,
        y=data.y,
        groups=data.groups,
        fit_params=fit,
        score_params=score,
        estimator=options.estimator,
        space=(
            SVMSpace() if _is_default_space(options) else options.param_distributions
        )
        if options.estimator is None
        else context.space.variables,
        scorers=list(context.scoring.scorers.values()),
        is_accuracy=options.scoring is None
        and context.scoring.primary.name in ("accuracy", "neg_log_loss"),
        folds=[options.cv] if isinstance(folds, FoldSpec) else [options.cv, folds],
        max_samples=_get_equivalent_max_samples(options, context),
        options=_get_scalar_options(options, context),
        calibrates=_needs_calibration(options, context),
        is_encoded=columns is not None
        and len(columns.find_columns("date", "category", "text")) > 0,
    )


def _compute_short_fingerprint(value: object) -> str:
    text = compute_fingerprint(value)
    if len(text) <= _MAX_FINGERPRINT_LENGTH:
        return text
    digest = hashlib.sha256(text.encode()).hexdigest()
    return f"{text[:_MAX_FINGERPRINT_LENGTH]}... {digest}"


def _is_default_space(options: Options) -> bool:
    default = compute_fingerprint(FullModelSpace())
    return compute_fingerprint(options.param_distributions) in ("None", default)


def _compute_space_fingerprint(options: Options, context: SearchContext) -> JSON:
    """The default space supersedes the earlier default, whose results become stale."""
    if options.estimator is not None:
        return _compute_short_fingerprint(_describe_space(context.space.variables))
    learner = cast("BuiltInSpace", context.space).learner
    return make_alternatives(
        [_compute_short_fingerprint(learner)],
        [compute_fingerprint(SVMSpace())] * _is_default_space(options),
    )


def _get_equivalent_inputs(data: Dataset) -> list[MatrixLike]:
    """Return `X` as given and in forms that depend less on its container."""
    # A user's estimator may treat a column of dtype category differently.
    dtype_names = [
        getattr(dtype, "name", "") for dtype in getattr(data.X, "dtypes", ())
    ]
    categories = [index for index, name in enumerate(dtype_names) if name == "category"]
    forms = [data.X]
    # A conversion fails on ragged or non-numeric lists, and on dates out of range.
    with suppress(TypeError, ValueError):
        if any(name.startswith(_TIME_DTYPES) for name in dtype_names):
            forms.append(data.X.apply(_cast_to_nanoseconds))
        elif isinstance(data.X, list) and all(isinstance(row, list) for row in data.X):
            forms.append(np.array(data.X, float))
    if categories:
        forms = [(form, categories) for form in forms]
    return forms if data.table is None else [*forms, data.table.compute_digest()]


def _cast_to_nanoseconds(column: MatrixLike) -> MatrixLike:
    """Undo a difference of units: pandas 2 parses dates to ns, and pandas 3 to us."""
    is_time = column.dtype.name.startswith(_TIME_DTYPES)
    return column.dt.as_unit("ns") if is_time else column


def _get_user_params(
    options: Options, context: SearchContext, params: Params
) -> tuple[Params, Params]:
    """Return the fit and score parameters as given, before duplicates are merged."""
    if options.estimator is not None:
        return context.data.metadata.fit, context.data.metadata.score
    weights = params.get("sample_weight")
    return {} if weights is None else {"sample_weight": weights}, {}


def _cast_weights_to_float(params: Params) -> Params:
    return {
        name: np.asarray(value, float) if name.endswith("sample_weight") else value
        for name, value in params.items()
    }


def _describe_space(space: Space) -> object:
    """Return each dimension's distribution, values or bounds, and the conditions."""

    def describe_dimension(dimension: object) -> object:
        for name in ("source", "values"):
            if (value := getattr(dimension, name, None)) is not None:
                return value
        return [getattr(dimension, n, None) for n in ("low", "high", "log", "step")]

    dimensions = {name: describe_dimension(d) for name, d in space.dimensions.items()}
    return dimensions, space.active_at


def _describe_scoring(options: Options, context: SearchContext) -> object:
    """Prefer a scorer's name to its attributes, which scikit-learn may change."""
    spec = options.scoring
    if spec is None:
        # Only the default of a classifier or of a built-in space has a known name.
        return context.scoring.primary.name
    return (
        list(context.scoring.scorers) if isinstance(spec, list | tuple | set) else spec
    )


def _describe_cv(cv: CV, data: Dataset, folds: FoldSpec | list[Split]) -> object:
    """Return the fold count or the splits; for an unseeded splitter, its settings."""
    if is_fold_count(cv):
        return cv
    if not hasattr(cv, "split") or compute_fingerprint(
        collect_user_splits(data, cv)
    ) == compute_fingerprint(folds):
        return folds
    rng_types = np.random.RandomState | np.random.Generator
    return type(cv), {k: v for k, v in vars(cv).items() if not isinstance(v, rng_types)}


def _needs_calibration(options: Options, context: SearchContext) -> bool:
    can_calibrate = options.estimator is None or options.probability is True
    return can_calibrate and context.scoring.has_response_method("predict_proba")


def _get_equivalent_max_samples(
    options: Options, context: SearchContext
) -> list[object]:
    """Return `max_samples`, and "auto" too if that resolves to the same value."""
    is_default = options.max_samples == context.space.defaults["max_samples"]
    return [options.max_samples, *["auto"] * is_default]


def _get_scalar_options(options: Options, context: SearchContext) -> Params:
    seed = options.random_state
    refit = options.refit
    return {
        "refit": refit
        if isinstance(refit, str)
        else next(iter(context.scoring.scorers)),
        "n_repeats": options.n_repeats,
        "selection by holdout": options.selection == "holdout",
        "optimizer": options.optimizer,
        "return_train_score": options.return_train_score,
        "random_state": seed if isinstance(seed, Integral) else None,
    }
