"""Estimate how much selection on the same splits has raised the final model's score."""

import math
from contextlib import suppress

import numpy as np

from skdominance._scoring.bias_variance import compute_sample_losses
from skdominance.model_selection._history import RungHistory
from skdominance.model_selection._inspection._out_of_fold import OutOfFold
from skdominance.model_selection._scoring import Scoring

_HALVING_COUNT = 8  # random halvings of the units; each costs four scorer calls


def estimate_selection_bias(
    history: RungHistory,
    scoring: Scoring,
    out_of_fold: OutOfFold | None,
    n_members: int,
) -> float:
    """Return the amount to subtract from the primary score, or NaN.

    With stored predictions, selection is repeated on half of the units and scored on
    both halves. Otherwise this is the estimate of Tibshirani and Tibshirani (2009): the
    mean gain from selecting on each split alone.
    """
    results = [evaluation.result for evaluation in history.ranked_evaluations]
    if (
        out_of_fold is not None
        and all(result.predictions for result in results)
        and not scoring.has_response_method("model")
        and (out_of_fold.rule or scoring.primary.response_methods == {"predict"})
    ):
        values = np.array(
            [np.concatenate(r.predictions)[out_of_fold.positions] for r in results]
        )
        with suppress(Exception):  # a scorer may reject rows that are no split's
            return _compare_halves(history, scoring, out_of_fold, values, n_members)
    scores = history.scores[history.ranking][:, history.valid_split_mask]
    if scores.shape[1] < 2:
        return math.nan
    return float(scores.max(axis=0).mean() - scores.mean(axis=1).max())


def _compare_halves(
    history: RungHistory,
    scoring: Scoring,
    out_of_fold: OutOfFold,
    values: np.ndarray,
    n_members: int,
) -> float:
    """Average the `n_members` of lowest loss on one half; return its gain there.

    `values` holds each candidate's predictions. The gain is divided by the root of 2,
    since noise is that much smaller on all rows than on a half.
    """
    losses = np.array([compute_sample_losses(v, out_of_fold.target) for v in values])
    units = out_of_fold.units
    rng = np.random.default_rng(0)

    def score_rows(predictions: np.ndarray, mask: np.ndarray) -> float:
        scores, _ = scoring.score_predictions(
            out_of_fold.apply_rule(predictions[mask]),
            history.objective.data,
            out_of_fold.rows[mask],
        )
        return scoring.get_primary_score(scores)

    gains = []
    for _ in range(_HALVING_COUNT):
        is_first = rng.permutation(units.max() + 1)[units] % 2 == 0
        for mask in (is_first, ~is_first):
            best = np.argsort(losses @ (out_of_fold.weights * mask))[:n_members]
            selected = values[best].mean(axis=0) if n_members > 1 else values[best[0]]
            gains.append(score_rows(selected, mask) - score_rows(selected, ~mask))
    return float(np.maximum(np.mean(gains), 0)) / math.sqrt(2)
