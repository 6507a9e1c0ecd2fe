"""Strategies on histories with missing values, old bounds, noise and thresholds."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skdominance._evolution.proposer import CandidateProposer
from skdominance._evolution.records import History
from skdominance._search_space.region import FeasibleRegion
from skdominance.dominance import DominanceClassifier
from skdominance.optimize import GaussianProcessSurrogate, Real, Space, SVREnsemble
from skdominance.optimize._frames import PointFormat
from skdominance.optimize._prediction import Predictor
from skdominance.optimize._strategies._resolve import resolve_strategy

X, X_TEST = np.random.default_rng(0).random((2, 60, 2))


def compute_objectives(X):
    return np.column_stack([5e6 + 1e4 * X.sum(axis=1), np.exp(3 * (X[:, 1] - X[:, 0]))])


def make_history(X, F, **fields):
    return History(X.clip(0, 1), X, F, X[:, :0], X[:0], n_design=4, **fields)


def fit_surrogate(history, memory=None):
    rows = np.arange(len(history.F))
    rng = np.random.default_rng(0)
    return GaussianProcessSurrogate().fit(history, rows, memory or {}, rng)


def predict_objectives(history, X):
    space = Space({"a": Real(0, 1), "b": Real(0, 1)})
    return Predictor(history, PointFormat(space, False), None).predict(X)


def propose_batch(history, surrogate=None):
    space = Space({"a": Real(0, 1), "b": Real(0, 1)})
    proposer = CandidateProposer(
        space,
        FeasibleRegion(space, None, list),
        resolve_strategy(surrogate),
        0,
        4,
        X[:0],
    )
    return proposer.propose(history, history.genes, 8)


def test_rows_with_one_missing_objective_train_the_other():
    F = compute_objectives(X)
    F[3:30, 0] = F[30:, 1] = np.nan
    model = fit_surrogate(history := make_history(X, F))
    error = (
        predict_objectives(history, X_TEST)[0] - compute_objectives(X_TEST)
    ) / compute_objectives(X_TEST).std(0)
    assert np.abs(error).mean(axis=0).max() < 0.02
    assert model.predict(X_TEST)[2].min() == 1


def test_region_with_a_repeatedly_missing_objective_is_infeasible():
    F = compute_objectives(X)
    F[X[:, 0] > 0.6, 1] = np.nan
    model = fit_surrogate(make_history(X, F), {"first_fit_at": 4})
    feasibility = model.predict(np.array([[0.2, 0.5], [0.9, 0.5]]))[2]
    assert feasibility.round(1).tolist() == [1, 0]


def test_rows_outside_the_bounds_are_used_for_training():
    def evaluate_objectives(X):
        return np.sin(2 * X[:, :1]) + X[:, 1:]

    wide = np.vstack([4 * X - 1.5, [1e9, 0]])
    wide = wide[(np.abs(wide - 0.5) > 0.5).any(axis=1)]
    history = make_history(wide, evaluate_objectives(wide), inside=False)
    assert_allclose(
        predict_objectives(history, X_TEST)[0], evaluate_objectives(X_TEST), atol=0.1
    )


def test_predictions_are_denoised_and_std_is_calibrated():
    F_true = np.column_stack([100 * X[:, 0], np.sin(4 * X[:, 1])])
    noise = np.random.default_rng(1).normal(size=F_true.shape) * [10, 0.1]
    mean, std = predict_objectives(make_history(X, F_true + noise), X)
    assert ((mean - F_true).std(axis=0) < 0.5 * noise.std(axis=0)).all()
    z = ((mean - F_true) / std).std(axis=0)
    assert (z > 0.3).all()
    assert (z < 2).all()


def test_thresholds_focus_the_proposals():
    def evaluate_objectives(X):
        return np.column_stack([X[:, 0], 1 - X[:, 0]]) + X[:, 1:]

    history = make_history(X, evaluate_objectives(X))
    limits = np.array([0.3, np.inf])
    assert evaluate_objectives(propose_batch(history))[:, 0].max() > 0.6
    focused = evaluate_objectives(propose_batch(replace(history, thresholds=limits)))[
        :, 0
    ]
    assert (focused < 0.31).sum() >= 7  # the eighth may be a probe
    beyond = replace(history, thresholds=np.array([-1.0, np.inf]))
    assert np.median(evaluate_objectives(propose_batch(beyond))[:, 0]) < 0.1


@pytest.mark.parametrize("surrogate", [None, SVREnsemble(), DominanceClassifier()])
@pytest.mark.parametrize("n_inside", [0, 10])
def test_every_strategy_proposes_from_an_incomplete_history(surrogate, n_inside):
    inside = np.arange(30) < n_inside
    genes = X[:30] + 2.0 * ~inside[:, None]
    F = compute_objectives(genes)
    F[::4, 0] = F[::6, 1] = np.nan
    batch = propose_batch(make_history(genes, F, inside=inside), surrogate)
    assert len(np.unique(batch, axis=0)) == 8
    assert ((batch >= 0) & (batch <= 1)).all()


def test_svr_ensemble_checkpoint_keys_are_stable():
    memory = {}
    history = make_history(X, compute_objectives(X))
    SVREnsemble().fit(history, np.arange(len(X)), memory, np.random.default_rng(0))
    assert list(memory) == ["ensembles", "n_seen"]
    assert list(memory["ensembles"][0][0]) == [
        "log_gamma",
        "log_c",
        "support",
        "coefficients",
        "intercept",
        "error_sum",
        "n_errors",
    ]
