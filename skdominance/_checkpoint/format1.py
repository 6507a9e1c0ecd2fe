"""Migration of format 1 checkpoints, which stored genes instead of parameters."""

import functools
import hashlib
import inspect
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer

from skdominance._checkpoint.comparison import (
    JSON,
    check_fingerprint,
    make_alternatives,
)
from skdominance._checkpoint.fingerprint import compute_fingerprint
from skdominance._checkpoint.journal import Contents, Record

# The optimiser's `Space`, which lies in a higher layer.
Space = Any

_MAX_DEPTH = 12  # levels of nesting that format 1 described
# Largest difference in any gene at which a result matched a pending point in format 1.
_PENDING_TOLERANCE = 0.2


def _get_qualified_name(value: Any) -> str:
    """Return the top-level package and qualified name of a class or function."""
    package = (getattr(value, "__module__", None) or "").partition(".")[0]
    return f"{package}.{getattr(value, '__qualname__', value.__name__)}"


def describe_format1(
    value: Any, stored: str | None = None, _parents: tuple[int, ...] = ()
) -> str:
    """Describe `value` as the fingerprints of format 1 did. Never change this.

    Given the `stored` description, omit default parameters that it does not list.
    """
    if id(value) in _parents or len(_parents) > _MAX_DEPTH:
        return "..."

    def describe_child(item: Any) -> str:
        return describe_format1(item, stored, (*_parents, id(value)))

    def format_call(name: str, fields: Mapping[str, Any]) -> str:
        items = (f"{k}={describe_child(fields[k])}" for k in sorted(fields))
        return f"{name}({', '.join(items)})"

    if isinstance(value, np.generic):
        return repr(value.item())
    if value is None or isinstance(value, str | bytes | int | float | range | slice):
        return repr(value)
    if isinstance(value, list | tuple):
        text = ", ".join(map(describe_child, value))
        return f"[{text}]" if isinstance(value, list) else f"({text})"
    if isinstance(value, Mapping):
        items = sorted(
            f"{describe_child(k)}: {describe_child(v)}" for k, v in value.items()
        )
        return "{" + ", ".join(items) + "}"
    if isinstance(value, Set):
        return "{" + ", ".join(sorted(map(describe_child, value))) + "}"
    if inspect.isclass(value) or inspect.ismodule(value):
        return _get_qualified_name(value)
    if sparse.issparse(value):
        return f"sparse{describe_child((value.shape, *sparse.find(value)))}"
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        data = (
            describe_child(array.tolist()).encode()
            if array.dtype == object
            else array.tobytes()
        )
        digest = hashlib.sha256(data).hexdigest()[:16]
        return f"array({array.shape}, {array.dtype}, {digest})"
    if isinstance(value, np.random.RandomState):
        return f"RandomState{describe_child(value.get_state())}"
    if isinstance(value, np.random.Generator):
        return f"Generator({describe_child(value.bit_generator.state)})"
    if isinstance(value, functools.partial):
        return f"partial{describe_child((value.func, value.args, value.keywords))}"
    if inspect.ismethod(value):
        return f"{describe_child(value.__self__)}.{value.__name__}"
    if inspect.isfunction(value) and "<" in value.__qualname__:
        # Lambdas and closures have no unique name, so include their code and variables.
        code = value.__code__
        constants = [c for c in code.co_consts if isinstance(c, str | int | float)]
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        plain = [c for c in captured if isinstance(c, str | int | float | tuple)]
        uses = (code.co_code, code.co_names, constants, plain, value.__defaults__)
        return f"{_get_qualified_name(value)}{describe_child(uses)}"
    if callable(value) and hasattr(value, "__name__"):
        return _get_qualified_name(value)
    if hasattr(value, "get_params"):
        params = value.get_params(deep=False)
        if stored is not None:
            known = _parse_param_names(stored, _get_qualified_name(type(value)))
            given = _get_non_default_params(value)
            params = {k: v for k, v in params.items() if k in known or k in given}
            # scikit-learn 1.10 changed this default of a Pipeline, to no effect here.
            is_default = "transform_input" in known and "transform_input" not in given
            if is_default and "transform_input=None" in stored:
                params["transform_input"] = None
        return format_call(_get_qualified_name(type(value)), params)
    if hasattr(value, "dist") and hasattr(value, "kwds"):  # a frozen scipy distribution
        return format_call(f"{value.dist.name}{describe_child(value.args)}", value.kwds)
    text = repr(value)
    if " at 0x" in text:
        return format_call(
            _get_qualified_name(type(value)), getattr(value, "__dict__", {})
        )
    return text


def _get_non_default_params(estimator: BaseEstimator) -> dict[str, Any]:
    """Return the parameters that differ from their defaults."""
    signature = inspect.signature(type(estimator)).parameters
    return {
        name: value
        for name, value in estimator.get_params(deep=False).items()
        if name not in signature
        or compute_fingerprint(value) != compute_fingerprint(signature[name].default)
    }


def _parse_param_names(text: str, class_name: str) -> set[str]:
    """Return the parameter names that `text` lists for `class_name`."""
    names = set()
    depth = 1
    for name, bracket in re.findall(
        r"(\w+)=|([()])", text.partition(f"{class_name}(")[2]
    ):
        if not (depth := depth + (bracket == "(") - (bracket == ")")):
            break
        if depth == 1:
            names.add(name)
    return names


def describe_space_format1(space: Space, stored: str | None = None) -> str:
    """Describe a space as format 1 did."""

    def describe_dimension(dimension: Any) -> str:
        if hasattr(dimension, "source"):
            return describe_format1(dimension.source)
        if hasattr(dimension, "values"):
            values = describe_format1(dimension.values, stored)
            return f"{type(dimension).__name__}({values})"
        if dimension.step and type(dimension).__name__ != "Integer":
            numbers = dimension.low, dimension.high, dimension.step
            return f"Stepped{tuple(map(type(dimension.decode(0.0)), numbers))}"
        return repr(dimension)

    variables = ", ".join(
        f"{k!r}: {describe_dimension(d)}" for k, d in space.dimensions.items()
    )
    rules = f", active_at={space.active_at}" if space.active_at else ""
    return f"Space({{{variables}}}{rules})"


def migrate_optimizer(
    old: Contents, path: str | PathLike[str], space: Space, names: JSON
) -> Contents:
    """Migrate a run of `minimize` or `SAMOEA`, whose variables have these `names`."""
    # Genes mean something only in the space that they were written for.
    stored = {"space": old.fingerprint.get("space")}
    check_fingerprint(path, stored, {"space": describe_space_format1(space)})
    old_progress = old.progress or {"n_records": 0, "retracted": [], "engine": {}}
    engine = dict(old_progress["engine"])
    pending = dict(enumerate(engine.pop("pending", []), start=len(old.records)))
    kept = [
        (index, record)
        for index, record in enumerate(old.records)
        if index not in old_progress["retracted"]
    ]
    # Results were stored as they finished; "order" is (batch, index in batch).
    kept.sort(key=lambda item: item[1].payload["order"])
    records = []
    for id_, (index, record) in enumerate(kept):
        payload = record.payload
        point = space.decode(payload["genes"]) | dict(payload["reals"])
        if index >= old_progress["n_records"] and pending:
            # The record is newer than the progress, which may list it as pending.
            distances = np.abs(np.subtract([*pending.values()], payload["genes"])).max(
                1
            )
            if distances.min() <= _PENDING_TOLERANCE:
                pending_id = list(pending)[distances.argmin()]
                del pending[pending_id]
                if len(payload["order"]) == 2:  # `minimize` keeps a batch in order
                    id_ = pending_id
        new_payload = {key: payload[key] for key in ("error", "raised", "given")}
        new_payload |= {"id": id_, "F": record.values or [], "G": record.constraints}
        records.append(Record(space.dump(point), record.values, new_payload))
    progress = {
        "engine": engine,
        "n_records": len(records),
        "pending": [(i, space.dump(space.decode(g))) for i, g in pending.items()],
    }
    fingerprint = {"variables": names, "directions": old.fingerprint["directions"]}
    return replace(old, fingerprint=fingerprint, progress=progress, records=records)


@dataclass(frozen=True)
class SearchCall:
    """The current arguments of a search, limited to those that format 1 recorded."""

    X: object
    y: object
    groups: np.ndarray | None
    fit_params: Mapping[str, object]
    score_params: Mapping[str, object]
    estimator: BaseEstimator | None
    #: The `Space` of a user's estimator, or else an `SVMSpace` or `PaperSpace`.
    space: Space
    scorers: Sequence[object]
    #: Whether the default scoring is used, which was accuracy in format 1.
    is_accuracy: bool
    #: Equivalent values of `cv` and of `max_samples`, any of which may be stored.
    folds: Sequence[object]
    max_samples: Sequence[object]
    #: The options that were stored as they are, by the fingerprint's names.
    options: Mapping[str, object]
    #: Whether every candidate is calibrated, for a scorer of probabilities.
    calibrates: bool
    #: Whether a built-in space encodes non-numeric columns.
    is_encoded: bool


_SPACE_KEY = "param_distributions (the space)"
_NAMED_SCORES = (
    *("accuracy", "balanced_accuracy", "neg_mean_squared_error", "recall_macro"),
    *("f1", "f1_macro", "matthews_corrcoef", "roc_auc"),
)


def migrate_search(
    old: Contents,
    path: str | PathLike[str],
    call: SearchCall,
    fingerprint: Mapping[str, JSON],
) -> Contents:
    """Migrate a run of `SAMOMSSearchCV`, if `call` is the one that wrote it.

    If the semantics have changed, records get version 0 and the splits are dropped.
    """
    stored = old.fingerprint
    space_text, decode = _reconstruct_search_space(call, stored.get(_SPACE_KEY, ""))
    given = _make_search_fingerprint(call, stored) | {_SPACE_KEY: space_text}
    is_verified = check_fingerprint(
        path, {name: stored.get(name) for name in given}, given, is_upgraded=True
    )
    # Since format 1, `SVMSpace` and the table encoder have changed their semantics.
    is_unchanged = (
        is_verified
        and stored["probability"] == repr(call.calibrates)
        and not (call.is_encoded or type(call.space).__name__ == "SVMSpace")
    )
    records = []
    for record in old.records:
        payload = {
            key: record.payload[key] for key in ("n_resources", "batch", "stopped")
        }
        payload["fits"] = [
            fit | {"loss": None} | ({} if is_unchanged else {"predictions": None})
            for fit in record.payload["fits"]
        ]
        payload |= {"calibration": None, "predictions_left_out": False}
        params = decode(record.payload["genes"])
        records.append(Record(params, record.values, payload, (), int(is_unchanged)))
    stages = [
        stage | {"splits": [{"train": a, "test": b} for a, b in stage["splits"]]}
        for stage in old.state["stages"]
    ]
    plan = old.state | {"stages": stages} if is_unchanged else None
    return Contents(fingerprint, plan, None, records)


def _truncate_text(text: str) -> str:
    if len(text) <= 2000:
        return text
    return f"{text[:1900]}... {hashlib.sha256(text.encode()).hexdigest()}"


def _make_search_fingerprint(
    call: SearchCall, stored: Mapping[str, JSON]
) -> dict[str, JSON]:
    def describe_value(value: object, stored: str | None = None) -> str:
        if (columns := getattr(value, "columns", None)) is not None:
            value = list(columns), value
        return _truncate_text(describe_format1(value, stored))

    names = {describe_format1(get_scorer(name)): name for name in _NAMED_SCORES}
    scorers = [names.get(describe_format1(s), s) for s in call.scorers]
    forms: dict[str, Sequence[object]] = {
        "X": [call.X],
        "y": [call.y],
        "groups": [call.groups],
        "sample_weight and other fit parameters": [call.fit_params],
        "score parameters": [call.score_params],
        "scoring": [["accuracy"]] if call.is_accuracy else [scorers, call.scorers],
        # A splitter without a seed was stored by its text.
        "cv (the folds)": [*call.folds, re.sub(r" at 0x\w+", "", repr(call.folds[0]))],
        "max_samples": call.max_samples,
        **{name: [value] for name, value in call.options.items()},
    }
    if call.estimator is None:
        del forms["score parameters"]  # they follow from the weights
        forms["y"] = [call.y, np.array(np.asarray(call.y).tolist())]
    estimator = [
        describe_value(call.estimator, s) for s in (None, stored.get("estimator"))
    ]
    return {
        name: make_alternatives(map(describe_value, values))
        for name, values in forms.items()
    } | {"estimator": make_alternatives(estimator)}


@dataclass(frozen=True)
class _Variable:
    """A variable of a built-in space: choices, or the two ends of a range.

    With a `parent`, it is active while that has one of the values `on`.
    """

    name: str
    kind: str
    values: Sequence[Any]
    parent: str | None = None
    on: Sequence[object] = ()

    def format_dimension(self) -> str:
        if self.kind == "choice":
            return f"Categorical({describe_format1(list(self.values))})"
        if self.kind == "integer":
            return f"Integer{tuple(self.values)}"
        low, high = map(float, self.values)
        return f"Real({low!r}, {high!r}{', log=True' * (self.kind == 'log')})"

    def decode_gene(self, gene: float) -> object:
        low = self.values[0]
        high = self.values[-1]
        if self.kind == "real":
            return float(np.clip(low + gene * (high - low), low, high))
        if self.kind == "log":
            return float(np.clip(low * (high / low) ** gene, low, high))
        values = self.values if self.kind == "choice" else range(low, high + 1)
        return values[min(int(gene * len(values)), len(values) - 1)]


def _reconstruct_search_space(
    call: SearchCall, stored: str
) -> tuple[JSON, Callable[[Sequence[float]], dict[str, JSON]]]:
    """Return the space's description, and a function from genes to parameters."""
    space = call.space
    if call.estimator is not None:
        texts = [
            _truncate_text(repr(describe_space_format1(space, s)))
            for s in (None, stored)
        ]
        return make_alternatives(texts), lambda genes: space.dump(space.decode(genes))
    # The layout depended on the data, so find the one that matches `stored`.
    match = re.search(r"'max_features': Real\(([^,]+),", stored)
    iter_layouts = (
        _iter_svm_layouts if type(space).__name__ == "SVMSpace" else _iter_paper_layouts
    )
    layouts = {
        _truncate_text(repr(_format_layout(layout))): layout
        for layout in iter_layouts(
            _get_non_default_params(space), float(match[1]) if match else 0.5
        )
    }
    text = (
        stored if stored in layouts else next(iter(layouts), compute_fingerprint(space))
    )
    return text, lambda genes: _decode_genes(layouts[text], genes)


def _format_layout(layout: Sequence[_Variable]) -> str:
    values = {gene.name: gene.values for gene in layout}
    variables = ", ".join(
        f"{gene.name!r}: {gene.format_dimension()}" for gene in layout
    )
    rules = {
        g.name: (g.parent, tuple(sorted(map(values[g.parent].index, g.on))))
        for g in layout
        if g.parent
    }
    return f"Space({{{variables}}}{f', active_at={rules}' if rules else ''})"


def _decode_genes(
    layout: Sequence[_Variable], genes: Sequence[float]
) -> dict[str, JSON]:
    point: dict[str, object] = {}
    for variable, gene in zip(layout, genes, strict=True):
        parent = variable.parent
        if parent is None or (parent in point and point[parent] in variable.on):
            point[variable.name] = variable.decode_gene(gene)
    plain = str | int | float | None
    return {
        name: value
        if isinstance(value, plain)
        else {"choice": compute_fingerprint(value)}
        for name, value in point.items()
    }


_SCALERS = ("standard", "levels", "quantile", "minmax", "shift_log", "normalize", "pca")
_SELECTORS = (None, "signal_to_noise", "relief", "rank_sum", "nonzero_count")
_DISCARDED_VARIANCE_GENE = "discarded_variance", "log", (1e-4, 0.5)


def _iter_svm_layouts(
    given: Mapping[str, Any], min_feature_fraction: float
) -> Iterator[list[_Variable]]:
    """Yield every layout that `SVMSpace(**given)` could have in format 1."""
    if "max_features" in given:  # it had no such option
        return
    scalers = list(given.get("scalers", _SCALERS))
    selectors = list(given.get("selectors", _SELECTORS))
    kernels = list(given.get("kernels", ["rbf", "linear", "poly"]))
    samplers = list(given.get("samplers", [None]))
    scores = [s for s in selectors if isinstance(s, str) or callable(s)]
    for excluded_scalers, losses, has_class_weight in itertools.product(
        [[], ["levels"], ["quantile"], ["levels", "quantile"]],
        [list(given.get("losses", ["hinge", "squared_hinge"])), ["hinge"]],
        [False, True],
    ):
        kept = [s for s in scalers if s not in excluded_scalers] or scalers
        layout = [
            _Variable("scaler", "choice", kept),
            _Variable(*_DISCARDED_VARIANCE_GENE, "scaler", ["pca"] * ("pca" in kept)),
            _Variable("selector", "choice", selectors),
            _Variable(
                "max_features", "log", (min_feature_fraction, 1.0), "selector", scores
            ),
            _Variable("power", "real", (0.0, 1.5), "selector", scores),
            _Variable("kernel", "choice", kernels),
            _Variable(
                "gamma",
                "log",
                given.get("gamma", (0.02, 30.0)),
                "kernel",
                ["rbf"] * ("rbf" in kernels),
            ),
            _Variable(
                "degree", "integer", (2, 3), "kernel", ["poly"] * ("poly" in kernels)
            ),
            _Variable("loss", "choice", losses),
            _Variable("C", "log", given.get("C", (0.05, 1000.0))),
            *[_Variable("sampler", "choice", samplers)] * (samplers != [None]),
            *[_Variable("class_weight", "choice", [None, "balanced"])]
            * has_class_weight,
        ]
        yield [gene for gene in layout if gene.on or not gene.parent]


def _iter_paper_layouts(
    _: Mapping[str, Any], min_feature_fraction: float
) -> Iterator[list[_Variable]]:
    both = [("preprocess", "select"), ("select", "preprocess")]
    preprocesses = [("preprocess",), *both]
    selects = [("select",), *both]
    switched = ["standardize", "normalize", "shift_scale"]
    scores = ["signal_to_noise", "relief", "nonzero_count", "rank_sum"]
    yield [
        _Variable("steps", "choice", [(), ("preprocess",), *selects]),
        _Variable("preprocessor", "choice", [*switched, "pca"], "steps", preprocesses),
        _Variable("selector", "choice", scores, "steps", selects),
        _Variable(
            "max_features", "real", (min_feature_fraction, 1.0), "steps", selects
        ),
        _Variable("min_share", "real", (0.0, 0.5), "steps", selects),
        _Variable("n_neighbors", "integer", (2, 10), "selector", ["relief"]),
        _Variable("center_or_log", "choice", [False, True], "preprocessor", switched),
        _Variable(*_DISCARDED_VARIANCE_GENE, "preprocessor", ["pca"]),
        _Variable("coef0", "integer", (0, 1)),
        _Variable("degree", "integer", (0, 3)),
        _Variable("gamma", "log", (1e-4, 100.0)),
        _Variable("shrinkage", "log", (1e-4, 2.0)),
    ]
