"""Scalers and a table encoder that complement scikit-learn's.

The SAMOMS paper also uses :class:`~sklearn.preprocessing.StandardScaler` and
:class:`~sklearn.decomposition.PCA` with ``whiten=True``.
"""

from skdominance.preprocessing._derived import CodeDropper as CodeDropper
from skdominance.preprocessing._derived import DerivedFeatures as DerivedFeatures
from skdominance.preprocessing._levels import MAX_LEVELS as MAX_LEVELS
from skdominance.preprocessing._levels import LevelScaler
from skdominance.preprocessing._levels import count_levels as count_levels
from skdominance.preprocessing._nonlinear_scalers import (
    EffectScaler,
    SoftScaler,
    SplitScaler,
)
from skdominance.preprocessing._nonlinear_scalers import (
    SupervisedScaler as SupervisedScaler,
)
from skdominance.preprocessing._rotation import RotationScaler
from skdominance.preprocessing._scalers import ArrayScaler as ArrayScaler
from skdominance.preprocessing._scalers import DenseColumnScaler as DenseColumnScaler
from skdominance.preprocessing._scalers import (
    RowNormalizer,
    ShiftScaler,
    TotalVarianceScaler,
)
from skdominance.preprocessing._table._encoder import TableEncoder

__all__ = [
    "EffectScaler",
    "LevelScaler",
    "RotationScaler",
    "RowNormalizer",
    "ShiftScaler",
    "SoftScaler",
    "SplitScaler",
    "TableEncoder",
    "TotalVarianceScaler",
]
