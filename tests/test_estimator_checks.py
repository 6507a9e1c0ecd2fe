"""scikit-learn's common checks on the search and the steps it chooses from."""

import pytest
from sklearn.linear_model import Ridge
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdominance import SAMOMSSearchCV
from skdominance.calibration import CalibratedModel, Calibration
from skdominance.ensemble import AveragingClassifier, AveragingRegressor
from skdominance.feature_selection import (
    CappedEncoder,
    RelevanceSelector,
    ScoreSelector,
    relief,
)
from skdominance.preprocessing import (
    EffectScaler,
    LevelScaler,
    RotationScaler,
    RowNormalizer,
    ShiftScaler,
    SoftScaler,
    SplitScaler,
    TableEncoder,
    TotalVarianceScaler,
)
from skdominance.svm import LeastSquaresSVC, LeastSquaresSVR, ShrinkageSVC

ESTIMATORS = [
    EffectScaler(),
    RotationScaler(),
    LevelScaler(),
    RowNormalizer(),
    ShiftScaler(log=True),
    SoftScaler(),
    SoftScaler(rank_share=0.5),
    SplitScaler(),
    TableEncoder(),
    CappedEncoder(max_features=2),
    RelevanceSelector(),
    TotalVarianceScaler(),
    ScoreSelector(),
    ScoreSelector(relief, max_features=0.5, power=1.0),
    ShrinkageSVC(),
    LeastSquaresSVC(),
    LeastSquaresSVC(kernel="linear"),
    LeastSquaresSVR(kernel="laplace_l1", C=10),
    CalibratedModel(SVC()),
    AveragingClassifier(
        [("a", LeastSquaresSVC()), ("b", LeastSquaresSVC(kernel="matern"))],
        calibrations=[Calibration()] * 2,
    ),
    AveragingRegressor([("a", LeastSquaresSVR(C=10)), ("b", Ridge())]),
    SAMOMSSearchCV(n_iter=2, cv=2, n_repeats=1),
    SAMOMSSearchCV(n_iter=2, cv=2, n_repeats=1, task="regression"),
    SAMOMSSearchCV(SVC(), {"C": [0.1, 1.0]}, cv=2, error_score="raise"),
    SAMOMSSearchCV(Ridge(), {"alpha": [0.1, 1.0]}, cv=2, error_score="raise"),
]


def get_expected_failures(estimator):
    """Return the checks of exact weight equivalence that an estimator cannot pass."""
    reason = {
        ShrinkageSVC: "The solver stops at a tolerance, as SVC's does.",
        CalibratedModel: "Copies of a row fall into different folds.",
        RotationScaler: "It is computed in single precision.",
        SplitScaler: "Each tree samples rows, and so separates copies.",
        RelevanceSelector: "Copies of a row are evidence of zero noise.",
        relief: "The nearest hit of a row is its copy.",
    }.get(getattr(estimator, "score_func", type(estimator)))
    names = [
        f"check_sample_weight_equivalence_on_{form}_data"
        for form in ("dense", "sparse")
    ]
    return {} if reason is None else dict.fromkeys(names, reason)


@pytest.mark.filterwarnings("ignore:No candidate beats", "ignore:The classes")
@pytest.mark.filterwarnings("ignore:The least populated class")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=get_expected_failures)
def test_common_checks(estimator, check):
    check(estimator)
