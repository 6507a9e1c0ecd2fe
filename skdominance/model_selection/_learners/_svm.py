"""The SVM learner: a scaler, a feature selector and an SVM."""

from collections.abc import Callable, Collection, Hashable, Sequence
from functools import cache
from numbers import Integral
from typing import TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    QuantileTransformer,
    StandardScaler,
)
from sklearn.svm import SVC, LinearSVC
from sklearn.utils import check_scalar

from skdominance._hinge.solver import load_solver
from skdominance._indexing import MatrixLike
from skdominance._numerics.kernels import KERNELS
from skdominance._numerics.likelihood import maximize_marginal_likelihood
from skdominance.feature_selection import (
    CappedEncoder,
    RelevanceSelector,
    ScoreSelector,
)
from skdominance.model_selection._evaluation._cached import MAX_LIBSVM_ROWS
from skdominance.model_selection._evaluation._fold_steps import FoldData
from skdominance.model_selection._learners._base import (
    DISCARDED_VARIANCE,
    FEATURE_SCORES,
    Learner,
    MetaFeatures,
    Steps,
    make_feature_fraction,
    make_whitening_pca,
)
from skdominance.model_selection._learners._svm_portfolio import list_initial_points
from skdominance.model_selection._records import Params
from skdominance.optimize import Categorical, Integer, Real, Space
from skdominance.preprocessing import (
    EffectScaler,
    LevelScaler,
    RotationScaler,
    ShiftScaler,
    SoftScaler,
    SplitScaler,
    TableEncoder,
    TotalVarianceScaler,
)
from skdominance.svm import (
    MAX_EXACT_ROWS,
    LeastSquaresSVC,
    LeastSquaresSVM,
    LeastSquaresSVR,
    ShrinkageSVC,
)

#: A name, None for no step, a score function, or an estimator.
Choice: TypeAlias = str | Callable[..., object] | BaseEstimator | None

SCALERS: dict[str, Callable[[Params, MetaFeatures], BaseEstimator]] = {
    "soft": lambda *_: SoftScaler(),
    "ranks": lambda *_: SoftScaler(rank_share=0.5),
    "splits": lambda _, meta: SplitScaler(target_type=meta.target_type),
    "effects": lambda _, meta: EffectScaler(target_type=meta.target_type),
    "rotation": lambda _, meta: RotationScaler(target_type=meta.target_type),
    "standard": lambda *_: StandardScaler(),
    "levels": lambda *_: LevelScaler(),
    "pca": lambda params, _: make_whitening_pca(params),
    "quantile": lambda _, meta: QuantileTransformer(
        n_quantiles=min(64, meta.n_rows // 4 + 1), subsample=None
    ),
    "minmax": lambda *_: MinMaxScaler(),
    "maxabs": lambda *_: MaxAbsScaler(),
    "shift_log": lambda *_: ShiftScaler(log=True),
    "normalize": lambda *_: Normalizer(),
}
SELECTORS = ("relevance", *FEATURE_SCORES)
LOSSES = ("least_squares", "hinge", "squared_hinge")
_HINGE_KERNELS = ("rbf", "linear", "poly")

# Weights must reach zero for irrelevant columns, which Relief's ratio does not.
_RELIEF_PARAMS: Params = {
    "contrast": "difference",
    "n_neighbors": 8,
    "max_samples": 500,
}
# Hinge losses take superlinear time in the rows, and one fit for each pair of classes.
_MAX_ROWS = {"hinge": 300_000, "squared_hinge": 20_000}
_MAX_HINGE_CLASSES = 10
# Rows times classes. LIBLINEAR cannot be interrupted, and this takes a few seconds.
_MAX_LIBLINEAR_SIZE = 100_000
# A sparse matrix stays sparse above this column count and below this density, where a
# kernel gains little over a linear model.
_MAX_DENSE_COLUMNS = 300
_MIN_DENSITY = 0.2
# The time of a rotation or PCA is cubic in the column count.
_MAX_ROTATED_COLUMNS = 300


class SVMSpace(Learner):
    """The SVM pipelines that :class:`~skdominance.SAMOMSSearchCV` searches.

    Pass one as `param_distributions` to search SVMs only, or as one of the learners of
    a :class:`FullModelSpace` to narrow or extend its SVMs. Each pipeline
    encodes and imputes the table, scales it, may resample it, may select and weight
    columns, brings the total variance to one, and ends in an SVM. An option left as
    None gets the choices that suit the data: above 2,000 columns, for instance, there
    is no "ranks", "splits", "effects" or "relevance".

    A sparse matrix of more than 300 columns, with a density below 0.2, stays sparse
    and gets linear SVMs, unless `scalers`, `selectors` or `kernels` ask for others.

    Parameters
    ----------
    scalers : sequence, default=None
        Any of "soft" and "ranks" (:class:`~skdominance.preprocessing.SoftScaler`),
        "splits" (:class:`~skdominance.preprocessing.SplitScaler`), "effects"
        (:class:`~skdominance.preprocessing.EffectScaler`), "rotation"
        (:class:`~skdominance.preprocessing.RotationScaler`), "standard", "levels"
        (:class:`~skdominance.preprocessing.LevelScaler`) and "pca", which are the
        defaults; "quantile", "minmax", "maxabs", "shift_log" and "normalize"; None for
        no scaling; or transformers of your own.
    selectors : sequence, default=None
        Any of None for no selection, "relevance"
        (:class:`~skdominance.feature_selection.RelevanceSelector`) and
        "signal_to_noise", which are the defaults; "relief", "rank_sum" and
        "nonzero_count"; score functions ``f(X, y)``; or transformers of your own. For a
        score, the fraction of columns kept and the weighting are searched.
    kernels : sequence, default=None
        Any kernels of :class:`~skdominance.svm.LeastSquaresSVC`; by default all but
        "poly", which is ``(1 + x.z) ** degree`` of degree 2 or 3.
    losses : sequence, default=None
        "least_squares" takes any kernel, and is the only loss for regression. "hinge"
        (:class:`~sklearn.svm.SVC`) and "squared_hinge"
        (:class:`~skdominance.svm.ShrinkageSVC`) take "rbf", "linear" and "poly". The
        default is least squares, and up to 4,500 rows and 10 classes the hinge too.
    samplers : sequence, default=(None,)
        imbalanced-learn samplers, or None. They only ever see training rows.
    C : (float, float), default=None
        The range of the SVM's `C`: by default from 0.05 to 1,000, or for regression to
        a million.
    gamma : (float, float), default=(0.005, 30.0)
        The range of the kernel's `gamma`, on data of total variance one.
    max_features : int, default=None
        The most of your columns that the final model reads. They are chosen inside
        each fold, by a :class:`~skdominance.feature_selection.CappedEncoder`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skdominance import SAMOMSSearchCV
    >>> from skdominance.model_selection import SVMSpace
    >>> space = SVMSpace(kernels=["rbf"], max_features=4)
    >>> search = SAMOMSSearchCV(param_distributions=space, n_iter=10, random_state=0)
    >>> search.fit(*load_wine(return_X_y=True)).best_params_["kernel"]
    'rbf'
    >>> len(search.selected_features_)
    4
    """

    _supports_ensemble = True

    def __init__(
        self,
        *,
        scalers: Sequence[Choice] | None = None,
        selectors: Sequence[Choice] | None = None,
        kernels: Sequence[str] | None = None,
        losses: Sequence[str] | None = None,
        samplers: Sequence[Choice] = (None,),
        C: tuple[float, float] | None = None,
        gamma: tuple[float, float] = (0.005, 30.0),
        max_features: int | None = None,
    ) -> None:
        self.scalers = scalers
        self.selectors = selectors
        self.kernels = kernels
        self.losses = losses
        self.samplers = samplers
        self.C = C
        self.gamma = gamma
        self.max_features = max_features

    def _should_keep_sparse(self, X: MatrixLike) -> bool:
        return (
            sparse.issparse(X)
            and X.shape[1] > _MAX_DENSE_COLUMNS
            and X.nnz < _MIN_DENSITY * X.shape[0] * X.shape[1]
            and all(s in (None, "normalize", "maxabs") for s in self.scalers or ())
            and all(s is None for s in self.selectors or ())
            and "linear" in (self.kernels or ["linear"])
        )

    def _compile_solvers(self, meta: MetaFeatures) -> None:
        if meta.n_classes is not None and meta.n_rows > MAX_LIBSVM_ROWS:
            load_solver()
        scalers = self.scalers or _get_default_choices(meta)["scalers"]
        _compile_kernels(
            n_classes=3 if (meta.n_classes or 0) > 2 else 2,
            has_splits="splits" in scalers,
            has_effects="effects" in scalers,
        )

    def _needs_class_weight(self) -> bool:
        return "least_squares" not in (self.losses or LOSSES)

    def _make_encoder(self, meta: MetaFeatures) -> TableEncoder:
        if self.max_features is None:
            return super()._make_encoder(meta)
        return CappedEncoder(
            max_features=self.max_features, target_type=meta.target_type
        )

    def _make_variables(self, meta: MetaFeatures) -> Space:
        if self.max_features is not None:
            check_scalar(self.max_features, "max_features", Integral, min_val=1)
        defaults = _get_default_choices(meta)

        def get_choices(
            name: str, known: Collection[str], *methods: str
        ) -> list[Choice]:
            given = getattr(self, name)
            return (
                defaults[name]
                if given is None
                else _check_choices(name, given, known, methods)
            )

        scalers = get_choices("scalers", SCALERS, "transform")
        selectors = get_choices("selectors", SELECTORS, "transform", "__call__")
        samplers = get_choices("samplers", (), "fit_resample")
        losses = _filter_losses(get_choices("losses", LOSSES), meta)
        kernels = _filter_kernels(get_choices("kernels", KERNELS), losses, meta)
        scores = [s for s in selectors if s in list(FEATURE_SCORES) or callable(s)]
        distance_kernels = [
            name for name, kernel in KERNELS.items() if kernel.metric != "product"
        ]
        C = self.C or (0.05, 1e6 if meta.n_classes is None else 1000.0)
        dimensions = {
            "scaler": Categorical(scalers),
            "discarded_variance": DISCARDED_VARIANCE,
            "selector": Categorical(selectors),
            "max_features": make_feature_fraction(meta, log=True),
            "power": Real(0.0, 1.5),
            "kernel": Categorical(kernels),
            "gamma": Real(*self.gamma, log=True),
            "degree": Integer(2, 3),
            "loss": Categorical(losses),
            "C": Real(*C, log=True),
        }
        if samplers != [None]:
            dimensions["sampler"] = Categorical(samplers)
        if meta.searches_class_weight:
            dimensions["class_weight"] = Categorical([None, "balanced"])
        if meta.is_skewed or meta.target_transform["log_target"]:
            dimensions["log_target"] = Categorical([False, True])
        conditions = {
            "discarded_variance": ("scaler", [s for s in scalers if s == "pca"]),
            "max_features": ("selector", scores),
            "power": ("selector", scores),
            "gamma": ("kernel", [k for k in kernels if k in distance_kernels]),
            "degree": ("kernel", [k for k in kernels if k == "poly"]),
            "loss": ("kernel", [k for k in kernels if k in _HINGE_KERNELS]),
        }
        for name in [name for name, (_, values) in conditions.items() if not values]:
            del dimensions[name], conditions[name]
        return Space(dimensions, conditions)

    def _list_initial_points(
        self, variables: Space, meta: MetaFeatures
    ) -> list[Params]:
        return list_initial_points(variables, meta)

    def _estimate_cost(self, meta: MetaFeatures) -> float:
        return 1.0

    def _is_affordable(self, meta: MetaFeatures) -> bool:
        return True

    def _has_samplers(self) -> bool:
        return any(sampler is not None for sampler in self.samplers)

    def _estimate_params(
        self, point: Params, final_step: BaseEstimator, get_fold: Callable[[], FoldData]
    ) -> Params:
        if "C" in point or not isinstance(final_step, LeastSquaresSVM):
            return {}
        fold = get_fold()
        settings = maximize_marginal_likelihood(
            KERNELS[final_step.kernel],
            fold.view.to_train_array(),
            fold.labels.encoded,
            use_ard=False,
        )
        return {"gamma": settings.gamma, "C": 1 / settings.ridge}

    def _get_family(self, params: Params) -> Hashable:
        kernel = "rbf" if params["kernel"] == "matern" else params["kernel"]
        names = ("scaler", "selector", "loss", "sampler", "log_target")
        return kernel, *(params.get(name) for name in names)

    def _count_complexity_terms(self, params: Params) -> int:
        return (
            (params["selector"] is not None)
            + (params["scaler"] in ("splits", "effects", "rotation"))
            + (params["kernel"] != "linear")
            + (params["loss"] != "least_squares")
        )

    def _get_setup_keys(self, variables: Space, genes: np.ndarray) -> np.ndarray:
        """Identify each point's relevance weights, which cost about ten cached fits."""
        columns = dict(zip(variables.dimensions, genes.T, strict=True))

        def has_value(name: str, value: str) -> np.ndarray:
            dimension = variables.dimensions[name]
            if value not in getattr(dimension, "values", ()):
                return np.zeros(len(genes), dtype=bool)
            return np.isclose(columns[name], dimension.encode(value))

        scaling = columns["scaler"] + columns.get("discarded_variance", 0.0) / 1000
        keys = np.round(1 + has_value("kernel", "laplace_l1") + scaling, 9)
        return keys * has_value("selector", "relevance")

    def _complete_params(self, point: Params) -> Params:
        return point | {"loss": point.get("loss", "least_squares")}

    def _make_steps(self, params: Params, meta: MetaFeatures) -> Steps:
        scaler = params["scaler"]
        steps = {
            "scale": SCALERS[scaler](params, meta)
            if isinstance(scaler, str)
            else _clone_step(scaler),
            "sample": _clone_step(params.get("sampler")),
            "select": _make_selector(params, meta),
            "spread": None if meta.is_sparse else TotalVarianceScaler(),
            "svm": _make_svm(params, meta),
        }
        return [(name, step) for name, step in steps.items() if step is not None]


@cache
def _compile_kernels(n_classes: int, has_splits: bool, has_effects: bool) -> None:
    """Compile the steps' numba functions, or load them, by fitting 12 rows."""
    X, y = np.random.default_rng(0).random((12, 2)), np.arange(12) % n_classes
    if has_splits:
        SplitScaler().fit(X, y)
    if has_effects:
        EffectScaler().fit(X, y % 2)
    RelevanceSelector(kernel="laplace_l1").fit(X, y)


def _get_default_choices(meta: MetaFeatures) -> dict[str, list[Choice]]:
    if meta.is_sparse:
        is_small = meta.n_rows * (meta.n_classes or 1) <= _MAX_LIBLINEAR_SIZE
        return {
            "scalers": ["normalize", "maxabs"],
            "selectors": [None],
            "kernels": ["linear"],
            "losses": ["least_squares", *["squared_hinge"] * is_small],
        }
    is_narrow = not meta.is_wide
    suits_hinge = (
        meta.n_rows <= MAX_EXACT_ROWS and (meta.n_classes or 0) <= _MAX_HINGE_CLASSES
    )
    return {
        "scalers": [
            "soft",
            *["ranks", "splits"] * is_narrow,
            "standard",
            *["effects"] * (is_narrow and (meta.n_classes or 0) <= 2),
            *["levels"] * meta.has_levels,
            *["rotation", "pca"] * (meta.n_features <= _MAX_ROTATED_COLUMNS),
        ],
        "selectors": [None, *["relevance"] * is_narrow, "signal_to_noise"],
        "kernels": [name for name in KERNELS if name != "poly"],
        "losses": ["least_squares", *["hinge"] * suits_hinge],
    }


def _filter_losses(losses: list[Choice], meta: MetaFeatures) -> list[Choice]:
    supported = [
        loss
        for loss in losses
        if loss == "least_squares"
        or (meta.n_classes and (meta.is_sparse or meta.n_rows <= _MAX_ROWS[str(loss)]))
    ]
    if not supported:
        raise ValueError(
            f"The losses {losses} only classify, in at most "
            f"{_MAX_ROWS[str(losses[0])]:,} rows; got {meta.n_rows:,} rows. Add "
            "'least_squares' to losses."
        )
    return supported


def _filter_kernels(
    kernels: list[Choice], losses: list[Choice], meta: MetaFeatures
) -> list[Choice]:
    if meta.is_sparse:
        return ["linear"]
    supported = [k for k in kernels if k in _HINGE_KERNELS or "least_squares" in losses]
    if not supported:
        raise ValueError(
            f"The kernels {kernels} need 'least_squares' among the losses. Add it."
        )
    return supported


def _clone_step(step: Choice) -> BaseEstimator | None:
    return None if step is None else clone(step)


def _make_selector(params: Params, meta: MetaFeatures) -> BaseEstimator | None:
    selector = params["selector"]
    if selector == "relevance":
        # The Euclidean kernels share their weights, so that a fold learns them once.
        kernel = "laplace_l1" if params["kernel"] == "laplace_l1" else "matern"
        return RelevanceSelector(kernel=kernel, target_type=meta.target_type)
    if "power" not in params:
        return _clone_step(selector)
    options: Params = dict(_RELIEF_PARAMS) if selector == "relief" else {}
    if isinstance(selector, str) and selector != "nonzero_count":
        options["target_type"] = meta.target_type
    return ScoreSelector(
        FEATURE_SCORES[selector] if isinstance(selector, str) else selector,
        score_params=options or None,
        max_features=params["max_features"],
        power=params["power"],
    )


def _make_svm(params: Params, meta: MetaFeatures) -> BaseEstimator:
    kernel, C, class_weight = params["kernel"], params["C"], params.get("class_weight")
    kernel_params = {"kernel": kernel, "gamma": params.get("gamma", 1.0)}
    if kernel == "poly":
        kernel_params["degree"] = params["degree"]
    if meta.n_classes is None:
        log_target, positive = params.get("log_target", False), meta.needs_positive
        return LeastSquaresSVR(
            C=C, log_target=log_target, positive=positive, **kernel_params
        )
    if params["loss"] == "least_squares":
        return LeastSquaresSVC(C=C, class_weight=class_weight, **kernel_params)
    if meta.is_sparse:
        return LinearSVC(
            C=C, loss=params["loss"], class_weight=class_weight, random_state=0
        )
    if params["loss"] == "hinge":
        return SVC(
            C=C,
            coef0=float(kernel == "poly"),
            class_weight=class_weight,
            **kernel_params,
        )
    return ShrinkageSVC(
        coef0=0.0 if kernel == "linear" else 1.0,
        degree=params.get("degree", int(kernel == "linear")),
        gamma=params.get("gamma", 0.0),
        shrinkage=1 / (2 * C),
        class_weight=class_weight,
    )


def _check_choices(
    name: str, given: Sequence[Choice], known: Collection[str], methods: Sequence[str]
) -> list[Choice]:
    """Check an option: `known` names and, given `methods`, None or objects with one."""

    def is_valid(choice: Choice) -> bool:
        if isinstance(choice, str):
            return choice in known
        return any(choice is None or hasattr(choice, method) for method in methods)

    if not (isinstance(given, list | tuple) and given and all(map(is_valid, given))):
        others = f", None, or objects with {' or '.join(methods)}" if methods else ""
        raise ValueError(
            f"{name} must be a non-empty list of names from {list(known)}{others}; "
            f"got {given!r}."
        )
    return list(given)
