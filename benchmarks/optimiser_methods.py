"""One function for each optimiser: it calls `evaluate` `n_evals` times."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from scipy.optimize import direct

from benchmarks.optimiser_problems import Case
from skdominance.dominance import DominanceClassifier, make_paper_classifiers
from skdominance.optimize import SAMOEA, Categorical, Integer, Space, minimize

Evaluate = Callable[[Any], tuple[Any, Any]]


def _suggest_value(trial: Any, name: str, dimension: Any) -> Any:
    if isinstance(dimension, Categorical):
        return trial.suggest_categorical(name, dimension.values)
    suggest = (
        trial.suggest_int if isinstance(dimension, Integer) else trial.suggest_float
    )
    return suggest(name, dimension.low, dimension.high, log=dimension.log)


def run_optuna(
    sampler: str, case: Case, evaluate: Evaluate, n_evals: int, seed: int
) -> None:
    """Run a sampler with its defaults; NSGA-II gets a population of 20."""
    import optuna

    def evaluate_trial(trial: Any) -> list[float]:
        F, G = evaluate(
            [_suggest_value(trial, f"x{i}", d) for i, d in enumerate(case.dimensions)]
        )
        for number, value in enumerate(G):
            trial.set_constraint(str(number), value)
        return list(F)

    if sampler == "SAMOEASampler":
        from skdominance.optuna import SAMOEASampler as sampler_class
    else:
        sampler_class = getattr(optuna.samplers, sampler)
    options = {"population_size": 20} if sampler == "NSGAIISampler" else {}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        directions=["minimize"] * case.n_obj,
        sampler=sampler_class(seed=seed, **options),
    )
    study.optimize(evaluate_trial, n_trials=n_evals)


def run_pysamoo(case: Case, evaluate: Evaluate, n_evals: int, seed: int) -> None:
    """Run SSA-NSGA-II with its defaults, on the unit cube: it needs real variables."""
    from pymoo.core.problem import Problem
    from pymoo.optimize import minimize
    from pysamoo.algorithms.ssansga2 import SSANSGA2

    space = Space(dict(enumerate(case.dimensions)))

    class UnitCubeProblem(Problem):
        def _evaluate(self, X: Any, out: Any, *args: Any, **kwargs: Any) -> None:
            outputs = [evaluate(list(space.decode(x).values())) for x in X]
            out["F"], G = map(np.array, zip(*outputs, strict=True))
            if G.size:
                out["G"] = G

    problem = UnitCubeProblem(
        n_var=space.n_genes,
        n_obj=case.n_obj,
        n_ieq_constr=case.n_constraints,
        xl=np.zeros(space.n_genes),
        xu=np.ones(space.n_genes),
    )
    with suppress(ValueError):  # it raises if none of its models fits
        minimize(problem, SSANSGA2(), ("n_evals", n_evals), seed=seed)


def run_qlognehvi(case: Case, evaluate: Evaluate, n_evals: int, seed: int) -> None:
    """Run BoTorch's qLogNEHVI on the unit cube, one point at a time.

    It starts from 2 (d + 1) Sobol points, and has BoTorch's default model and sampler.
    The reference point is inferred from the feasible front at each step.
    """
    import torch
    from botorch.acquisition.multi_objective import logei, objective
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf
    from botorch.utils.multi_objective import infer_reference_point, is_non_dominated
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(seed)
    space = Space(dict(enumerate(case.dimensions)))
    n_obj = case.n_obj

    def evaluate_rows(X: Any) -> Any:
        """Return the negated objectives, which BoTorch maximises, and constraints."""
        outputs = [evaluate(list(space.decode(x).values())) for x in X.numpy()]
        return torch.tensor(
            np.array([np.append(np.negative(f), g) for f, g in outputs])
        )

    sobol = torch.quasirandom.SobolEngine(space.n_genes, scramble=True, seed=seed)
    X = sobol.draw(2 * space.n_genes + 2, dtype=torch.float64)
    Y = evaluate_rows(X)
    bounds = torch.tensor([[0.0], [1.0]]).expand(2, space.n_genes).double()
    constraints = [itemgetter((..., i)) for i in range(n_obj, Y.shape[1])]
    while len(X) < n_evals:
        model = SingleTaskGP(X, Y)
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        is_feasible = (Y[:, n_obj:] <= 0).all(dim=1)
        F = Y[is_feasible, :n_obj] if is_feasible.any() else Y[:, :n_obj]
        acquisition = logei.qLogNoisyExpectedHypervolumeImprovement(
            model,
            infer_reference_point(F[is_non_dominated(F)]),
            X,
            objective=objective.IdentityMCMultiOutputObjective(list(range(n_obj))),
            constraints=constraints or None,
            prune_baseline=True,
        )
        x = optimize_acqf(acquisition, bounds, 1, num_restarts=10, raw_samples=512)[0]
        X = torch.cat([X, x])
        Y = torch.cat([Y, evaluate_rows(x)])


def run_direct(case: Case, evaluate: Evaluate, n_evals: int, seed: int) -> None:
    bounds = [(d.low, d.high) for d in case.dimensions]
    direct(lambda x: evaluate(x)[0][0], bounds, maxfun=n_evals)


def run_minimize(
    case: Case, evaluate: Evaluate, n_evals: int, seed: int, **options: Any
) -> None:
    minimize(evaluate, case.dimensions, n_evals=n_evals, random_state=seed, **options)


def run_screened(
    classifier: str, case: Case, evaluate: Evaluate, n_evals: int, seed: int
) -> None:
    """Screen with one of the paper's classifiers, or else with the default model."""
    estimator = make_paper_classifiers(len(case.dimensions)).get(classifier)
    surrogate = DominanceClassifier(estimator, max_pairs=500)
    run_minimize(case, evaluate, n_evals, seed, surrogate=surrogate, batch_size=10)


def run_paper(case: Case, evaluate: Evaluate, n_evals: int, seed: int) -> None:
    optimizer = SAMOEA.from_paper(case.dimensions, random_state=seed)
    while n_evals > 0:
        X = optimizer.ask()[:n_evals]
        optimizer.tell(X, *zip(*map(evaluate, X), strict=True))
        n_evals -= len(X)


#: Each method, with the module that it needs.
BASELINES = {
    "tpe": (partial(run_optuna, "TPESampler"), "optuna"),
    "nsga2": (partial(run_optuna, "NSGAIISampler"), "optuna"),
    "gp": (partial(run_optuna, "GPSampler"), "torch"),
    "ssa": (run_pysamoo, "pysamoo.algorithms.ssansga2"),
    "qlognehvi": (run_qlognehvi, "botorch.acquisition.multi_objective.logei"),
    "direct": (run_direct, "scipy.optimize"),
}
LIBRARY_METHODS = {
    "minimize": (run_minimize, "skdominance.optimize"),
    "sampler": (partial(run_optuna, "SAMOEASampler"), "skdominance.optuna"),
}
#: The model is refitted after each evaluation, as GPSampler's and qLogNEHVI's are.
SEQUENTIAL = {
    "sequential": (partial(run_minimize, batch_size=1), "skdominance.optimize")
}
SURROGATES = {
    **{
        name: (partial(run_screened, name), "skdominance.optimize")
        for name in [*make_paper_classifiers(1), "Default DominanceClassifier"]
    },
    "SVR ensemble": (run_paper, "skdominance.optimize"),
}
