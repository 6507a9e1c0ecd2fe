"""The SAMOMS paper's feature scores, and a selector that can weight by score."""

from skdominance.feature_selection._capped_encoder import CappedEncoder
from skdominance.feature_selection._relevance import RelevanceSelector
from skdominance.feature_selection._relief import relief
from skdominance.feature_selection._selector import Ranking as Ranking
from skdominance.feature_selection._selector import ScoreSelector
from skdominance.feature_selection._selector import check_selector as check_selector
from skdominance.feature_selection._selector import choose_columns as choose_columns
from skdominance.feature_selection._selector import score_columns as score_columns
from skdominance.feature_selection._univariate import (
    nonzero_count,
    rank_sum,
    signal_to_noise,
)

__all__ = [
    "CappedEncoder",
    "RelevanceSelector",
    "ScoreSelector",
    "nonzero_count",
    "rank_sum",
    "relief",
    "signal_to_noise",
]
