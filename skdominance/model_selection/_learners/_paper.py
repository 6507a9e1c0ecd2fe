"""The twelve-gene model of the SAMOMS paper."""

from sklearn.base import BaseEstimator
from sklearn.preprocessing import StandardScaler

from skdominance._hinge.solver import load_solver
from skdominance.feature_selection import ScoreSelector
from skdominance.model_selection._learners._base import (
    DISCARDED_VARIANCE,
    FEATURE_SCORES,
    Learner,
    MetaFeatures,
    Steps,
    make_feature_fraction,
    make_whitening_pca,
)
from skdominance.model_selection._records import Params
from skdominance.optimize import Categorical, Integer, Real, Space
from skdominance.preprocessing import RowNormalizer, ShiftScaler
from skdominance.svm import MAX_HINGE_ROWS, ShrinkageSVC

_SELECTORS = ("signal_to_noise", "relief", "nonzero_count", "rank_sum")
_PREPROCESS = ("preprocess",)
_SELECT = ("select",)
_BOTH_ORDERS = (_PREPROCESS + _SELECT, _SELECT + _PREPROCESS)


class PaperSpace(Learner):
    """The pipelines of Rosales-Perez et al., as :meth:`SAMOMSSearchCV.from_paper` uses.

    Twelve genes: which steps run and in which order; one of four preprocessors, with
    two parameters; one of four feature scores, with three; and the four parameters of
    :class:`~skdominance.svm.ShrinkageSVC`. The paper gives no ranges, so they follow
    those of a co-author's earlier system, PSMS.

    The one switch of a preprocessor, `center_or_log`, makes "standardize" and
    "normalize" centre, and "shift_scale" take logarithms.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skdominance import SAMOMSSearchCV
    >>> from skdominance.model_selection import PaperSpace
    >>> search = SAMOMSSearchCV(None, PaperSpace(), n_iter=20, random_state=0)
    >>> search.fit(*load_iris(return_X_y=True)).best_estimator_[-1].__class__.__name__
    'ShrinkageSVC'
    """

    def _make_variables(self, meta: MetaFeatures) -> Space:
        if meta.n_classes is None:
            raise ValueError(
                "The paper's SVM only classifies. Use the default space for regression."
            )
        if meta.n_rows > MAX_HINGE_ROWS:
            raise ValueError(
                f"The paper's SVM holds the whole kernel matrix and takes at most "
                f"{MAX_HINGE_ROWS:,} rows, got {meta.n_rows:,}. Use the default "
                "space."
            )
        switchable = ["standardize", "normalize", "shift_scale"]
        return Space(
            {
                "steps": Categorical([(), _PREPROCESS, _SELECT, *_BOTH_ORDERS]),
                "preprocessor": Categorical([*switchable, "pca"]),
                "selector": Categorical(_SELECTORS),
                "max_features": make_feature_fraction(meta, log=False),
                "min_share": Real(0.0, 0.5),
                "n_neighbors": Integer(2, 10),
                "center_or_log": Categorical([False, True]),
                "discarded_variance": DISCARDED_VARIANCE,
                "coef0": Integer(0, 1),
                "degree": Integer(0, 3),
                "gamma": Real(1e-4, 100.0, log=True),
                "shrinkage": Real(1e-4, 2.0, log=True),
            },
            conditions={
                "preprocessor": ("steps", [_PREPROCESS, *_BOTH_ORDERS]),
                "selector": ("steps", [_SELECT, *_BOTH_ORDERS]),
                "max_features": ("steps", [_SELECT, *_BOTH_ORDERS]),
                "min_share": ("steps", [_SELECT, *_BOTH_ORDERS]),
                "n_neighbors": ("selector", ["relief"]),
                "center_or_log": ("preprocessor", switchable),
                "discarded_variance": ("preprocessor", ["pca"]),
            },
        )

    def _compile_solvers(self, meta: MetaFeatures) -> None:
        load_solver()

    def _make_steps(self, params: Params, meta: MetaFeatures) -> Steps:
        factories = {"preprocess": _make_preprocessor, "select": _make_selector}
        names = ("coef0", "degree", "gamma", "shrinkage")
        svm = ShrinkageSVC(**{name: params[name] for name in names})
        return [*((s, factories[s](params)) for s in params["steps"]), ("svm", svm)]


def _make_preprocessor(params: Params) -> BaseEstimator:
    match params["preprocessor"]:
        case "standardize":
            return StandardScaler(with_mean=params["center_or_log"])
        case "normalize":
            return RowNormalizer(center=params["center_or_log"])
        case "shift_scale":
            return ShiftScaler(log=params["center_or_log"])
    return make_whitening_pca(params)


def _make_selector(params: Params) -> ScoreSelector:
    options: Params = {}
    if params["selector"] != "nonzero_count":
        options["target_type"] = "classes"
    if "n_neighbors" in params:
        options["n_neighbors"] = params["n_neighbors"]
    return ScoreSelector(
        FEATURE_SCORES[params["selector"]],
        score_params=options,
        max_features=params["max_features"],
        min_share=params["min_share"],
    )
