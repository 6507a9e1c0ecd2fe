"""NSGA-II compared with pymoo's, and the dominance models on large inputs."""

from __future__ import annotations

import tracemalloc
from collections.abc import Callable
from functools import partial

import moocore
import numpy as np

from benchmarks._common import Record, RecordStore, measure_cpu_time, write_table
from skdominance.datasets import get_problem
from skdominance.dominance import (
    DominanceClassifier,
    LatentDominanceClassifier,
    make_pairs,
)
from skdominance.optimize import nsga2

NSGA2_PROBLEMS = [("zdt1", 5), ("zdt1", 30), ("zdt3", 30), ("zdt4", 10), ("dtlz2", 12)]
N_SEEDS = 5


def _make_pymoo_run(
    name: str, n_var: int, seed: int, tournament: str
) -> Callable[[], np.ndarray]:
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.operators.crossover.sbx import SBX
    from pymoo.operators.mutation.pm import PM
    from pymoo.optimize import minimize
    from pymoo.problems import get_problem as get_pymoo_problem

    mutation = PM(prob=1.0, prob_var=1 / n_var, eta=20)
    algorithm = NSGA2(pop_size=100, crossover=SBX(prob=0.9, eta=15), mutation=mutation)
    algorithm.tournament_type = f"comp_by_{tournament}_and_crowding"
    problem = get_pymoo_problem(name, n_var=n_var)
    return lambda: minimize(problem, algorithm, ("n_gen", 100), seed=seed).F


def _measure_nsga2(name: str, n_var: int, seed: int) -> Record:
    problem = get_problem(name, n_var)
    run = partial(nsga2, problem, problem.bounds, vectorized=True, random_state=seed)
    final_generation, seconds = measure_cpu_time(run)
    pymoo_runs = [
        measure_cpu_time(_make_pymoo_run(name, n_var, seed, tournament))
        for tournament in ("rank", "dom")
    ]
    fronts = [
        final_generation.F[final_generation.pareto_indices],
        *(front for front, _ in pymoo_runs),
    ]
    distance = partial(moocore.igd_plus, ref=problem.pareto_front())
    return {
        "seconds": [seconds, min(time for _, time in pymoo_runs)],
        "igd": [distance(front) for front in fronts],
    }


def run_nsga2(store: RecordStore, quick: bool) -> None:
    for name, n_var in NSGA2_PROBLEMS:
        for seed in range(1 if quick else N_SEEDS):
            key = {"name": name, "n_var": n_var, "seed": seed}
            store.ensure_record(partial(_measure_nsga2, **key), method="nsga2", **key)


def _measure_time_and_memory(task: Callable[[], object]) -> Record:
    seconds = measure_cpu_time(task)[1]
    tracemalloc.start()  # tracing slows the task, so it gets a run of its own
    measure_cpu_time(task)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"seconds": seconds, "megabytes": peak / 1e6}


def run_scale(store: RecordStore) -> None:
    rng = np.random.default_rng(0)
    problem = get_problem("zdt1", 30)
    X = rng.random((10_000, 30))
    X_new = rng.random((2000, 30))
    F = problem(X)
    A, B = X_new[rng.integers(2000, size=(2, 1_000_000))]
    P, y, _ = make_pairs(X, F)
    small, large = (DominanceClassifier().fit(X[:n], F[:n]) for n in (200, 10_000))
    latent = LatentDominanceClassifier().fit(*make_pairs(X[:200], F[:200])[:2])
    tasks = {
        "``fit``, 10,000 solutions": lambda: DominanceClassifier().fit(X, F),
        "``compare``, a million pairs, fitted to 200": lambda: small.compare(A, B),
        "``compare``, a million pairs, fitted to 10,000": lambda: large.compare(A, B),
        "``predict``, 2,000 solutions, fitted to 10,000": lambda: large.predict(X_new),
        "``rank``, 2,000 solutions, fitted to 10,000": lambda: large.rank(X_new),
        "``make_pairs``, 100,000 pairs of 10,000 solutions": lambda: make_pairs(X, F),
        "Latent ``fit`` to those pairs": lambda: LatentDominanceClassifier().fit(P, y),
        "Latent ``predict`` of those pairs": lambda: latent.predict(P),
    }
    for name, task in tasks.items():
        store.ensure_record(
            partial(_measure_time_and_memory, task), method="scale", task=name
        )


def write_report(store: RecordStore) -> None:
    rows = []
    for name, n_var in NSGA2_PROBLEMS:
        if runs := store.load_records(method="nsga2", name=name, n_var=n_var):
            seconds, pymoo_seconds = np.median([run["seconds"] for run in runs], axis=0)
            quartiles = np.percentile(
                [run["igd"] for run in runs], [50, 25, 75], axis=0
            )
            distances = ["{:.4f} ({:.4f} to {:.4f})".format(*q) for q in quartiles.T]
            times = [
                f"{1e3 * seconds:.0f}",
                f"{1e3 * pymoo_seconds:.0f}",
                f"{pymoo_seconds / seconds:.0f}x",
            ]
            rows.append([f"{name.upper()}, n = {n_var}", *times, *distances])
    if rows:
        header = ["Problem", "ms", "pymoo, ms", "Speed-up", "IGD+"]
        header += ["pymoo, by rank", "pymoo, by dominance"]
        write_table("dominance_nsga2", header, rows)
    if runs := store.load_records(method="scale"):
        rows = [[r["task"], f"{r['seconds']:.2f}", round(r["megabytes"])] for r in runs]
        write_table("dominance_scale", ["Task", "CPU s", "Peak MB"], rows)
