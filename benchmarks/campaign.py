"""The optimiser with known constraints, parallel workers and noisy objectives."""

from __future__ import annotations

import time
from functools import partial
from itertools import product

import moocore
import numpy as np
from scipy.optimize import LinearConstraint

from benchmarks._common import (
    Options,
    Record,
    RecordStore,
    measure_cpu_time,
    write_table,
)
from skdominance import DominanceClassifier
from skdominance.datasets import get_problem
from skdominance.optimize import SAMOEA, Integer, Real, minimize

N_SEEDS = 5
N_WORKERS = 8
TARGET = np.array([0.45, 0.3, 0.15, 0.1, 0.0])
MIXTURE = LinearConstraint(np.ones(5), 1, 1)
# Name -> (space, linear or callable constraint, minimiser of the quadratic loss).
REGIONS = {
    "Mixture of five": ([Real(0, 1)] * 5, MIXTURE, TARGET),
    "The same in steps of 0.05": ([Real(0, 1, step=0.05)] * 5, MIXTURE, TARGET),
    "Integers within a budget": (
        [Integer(0, 20)] * 5,
        LinearConstraint([5, 4, 3, 2, 1], ub=50),
        np.array([3, 2, 4, 5, 5]),
    ),
    "Five variables in rising order": (
        [Real(0, 1)] * 5,
        lambda x: -np.diff(x),
        TARGET[::-1],
    ),
    "A ball of radius 0.2": (
        [Real(0, 1)] * 5,
        lambda x: np.linalg.norm(x - 0.6) - 0.2,
        np.full(5, 0.6 + 0.2 / 5**0.5),
    ),
}
RUN_TIMES = [(0.1, 1.0), (0.5, 5.0)]
NOISY_PROBLEMS = [("zdt1", 5), ("zdt2", 5), ("zdt3", 5), ("dtlz2", 6)]
COVERAGE_PROBLEMS = ("zdt2", "zdt4", "dtlz2")
COVERAGE_SIZES = (8, 16, 48)


def _measure_constraints(name: str, seed: int) -> Record:
    space, constraint, target = REGIONS[name]

    def compute_constraints(x: np.ndarray) -> np.ndarray:
        if not isinstance(constraint, LinearConstraint):
            return np.atleast_1d(constraint(x))
        residuals = -np.concatenate(constraint.residual(x))
        return residuals[np.isfinite(residuals)]

    def compute_loss(x: np.ndarray) -> float:
        return ((x - target) ** 2).sum()

    run = partial(minimize, space=space, n_evals=60, random_state=seed)
    runs = [
        measure_cpu_time(lambda: run(compute_loss, constraints=constraint)),
        measure_cpu_time(
            lambda: run(lambda x: ([compute_loss(x)], list(compute_constraints(x))))
        ),
    ]
    violations = [
        [compute_constraints(x).max() > 1e-9 for x in result.X] for result, _ in runs
    ]
    return {"broken": np.sum(violations, axis=1), "seconds": [s for _, s in runs]}


def _measure_utilization(
    shortest: float, longest: float, asynchronous: bool, seed: int
) -> Record:
    def evaluate_slowly(x: np.ndarray) -> tuple[float, float]:
        time.sleep(shortest * (longest / shortest) ** (x.sum() * 1e4 % 1))
        g = 1 + 9 * x[1:].mean()
        return x[0], g - (x[0] * g) ** 0.5

    start = time.monotonic()
    options = {"n_jobs": N_WORKERS, "asynchronous": asynchronous, "random_state": seed}
    X = minimize(evaluate_slowly, [(0, 1)] * 5, n_evals=240, **options).X
    durations = shortest * (longest / shortest) ** (X.sum(axis=1) * 1e4 % 1)
    return {"busy": durations.sum() / N_WORKERS / (time.monotonic() - start)}


def _measure_noise(name: str, n_var: int, seed: int) -> Record:
    problem = get_problem(name, n_var)
    rng = np.random.default_rng(seed)
    result = minimize(
        lambda x: rng.normal(problem(x), 0.1), problem.bounds, random_state=seed
    )
    ranks = DominanceClassifier(random_state=0).fit(result.X, result.F).rank(result.X)
    fronts = result.pareto_indices, result.predicted_pareto_indices, ranks == 0
    true_F = problem(result.X)
    true_front = problem.pareto_front()
    distances = np.linalg.norm(np.maximum(true_F[:, None] - true_front, 0), axis=2).min(
        axis=1
    )
    return {
        "gd": [distances[rows].mean() for rows in fronts],
        "igd": [moocore.igd_plus(true_F[rows], ref=true_front) for rows in fronts],
    }


def _measure_coverage(name: str, noise: float, seed: int) -> Record:
    """Return the coverage of 95 % intervals near the front, by COVERAGE_SIZES.

    `noise` is a fraction of each objective's standard deviation over the space.
    """
    problem = get_problem(name, 4)
    low, high = np.transpose(problem.bounds)
    rng = np.random.default_rng([seed, *name.encode()])
    noise_std = noise * problem(rng.uniform(low, high, (200, 4))).std(axis=0)
    optimizer = SAMOEA(problem.bounds, random_state=seed)
    coverage = []
    for n_evals in range(4, COVERAGE_SIZES[-1] + 1, 4):
        X = optimizer.ask(4)
        optimizer.tell(X, rng.normal(problem(X), noise_std))
        if n_evals in COVERAGE_SIZES:
            result = optimizer.result()
            centres = result.X[rng.choice(result.pareto_indices, 100)]
            X_test = rng.normal(centres, 0.05 * (high - low)).clip(low, high)
            mean, std = result.predict(X_test, return_std=True)
            coverage.append((np.abs(mean - problem(X_test)) <= 1.96 * std).mean())
    return {"coverage": coverage}


def run(options: Options) -> None:
    store = RecordStore("campaign")
    methods = options.methods or ["constraints", "noise", "coverage", "workers"]
    for seed in options.partitions or range(1 if options.quick else N_SEEDS):
        for name in REGIONS if "constraints" in methods else ():
            key = {"name": name, "seed": seed}
            store.ensure_record(
                partial(_measure_constraints, **key), method="constraints", **key
            )
        for name, n_var in NOISY_PROBLEMS if "noise" in methods else ():
            key = {"name": name, "n_var": n_var, "seed": seed}
            store.ensure_record(partial(_measure_noise, **key), method="noise", **key)
        for name in COVERAGE_PROBLEMS if "coverage" in methods else ():
            for noise in (0.0, 0.1):
                key = {"name": name, "noise": noise, "seed": seed}
                measure = partial(_measure_coverage, **key)
                store.ensure_record(measure, method="coverage", **key)
    for low, high in RUN_TIMES[: 1 if options.quick else None]:
        for asynchronous in (True, False) if "workers" in methods else ():
            key = {"shortest": low, "longest": high, "asynchronous": asynchronous}
            store.ensure_record(
                partial(_measure_utilization, **key, seed=0), method="workers", **key
            )


def report() -> None:
    store = RecordStore("campaign")
    rows = []
    for name in REGIONS:
        if runs := store.load_records(method="constraints", name=name):
            violations = np.mean([run["broken"] for run in runs], axis=0)
            seconds = np.mean([run["seconds"] for run in runs], axis=0)
            rows.append(
                [
                    name,
                    *map("{:.0f}".format, violations),
                    *map("{:.1f}".format, seconds),
                ]
            )
    header = [
        "Region",
        "Broken, known",
        "Broken, measured",
        "CPU s, known",
        "CPU s, measured",
    ]
    write_table("campaign_constraints", header, rows)

    rows = []
    for low, high in RUN_TIMES:
        runs = store.load_records(method="workers", shortest=low)
        if len(utilization := {run["asynchronous"]: run["busy"] for run in runs}) == 2:
            columns = (f"{100 * utilization[mode]:.0f} %" for mode in (False, True))
            rows.append([f"{low} to {high} s", *columns])
    write_table("campaign_workers", ["Run times", "In batches", "Asynchronous"], rows)

    rows = []
    for name, _ in NOISY_PROBLEMS:
        if runs := store.load_records(method="noise", name=name):
            gd, igd = (np.mean([run[k] for run in runs], axis=0) for k in ("gd", "igd"))
            columns = (f"{a:.3f} / {b:.3f}" for a, b in zip(gd, igd, strict=True))
            rows.append([name.upper(), *columns])
    header = ["Problem", "As measured", "Predicted", "DominanceClassifier"]
    write_table("campaign_noise", header, rows)

    rows = []
    for name, noise in product(COVERAGE_PROBLEMS, (0.0, 0.1)):
        if runs := store.load_records(method="coverage", name=name, noise=noise):
            coverage = np.mean([run["coverage"] for run in runs], axis=0)
            rows.append([name.upper(), noise, *map("{:.2f}".format, coverage)])
    header = ["Problem", "Noise", *(f"{n} evaluations" for n in COVERAGE_SIZES)]
    write_table("campaign_coverage", header, rows)
