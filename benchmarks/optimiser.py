"""SAMOEA against baseline optimisers: solution quality and CPU time.

``--sets`` takes the names of problems, and ``--partitions`` the seeds.
"""

from __future__ import annotations

import importlib.util
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.stats import gmean

from benchmarks._common import (
    Options,
    Record,
    RecordStore,
    measure_cpu_time,
    write_table,
)
from benchmarks.optimiser_held_out import HELD_OUT
from benchmarks.optimiser_methods import (
    BASELINES,
    LIBRARY_METHODS,
    SEQUENTIAL,
    SURROGATES,
)
from benchmarks.optimiser_multimodal import MULTIMODAL_PROBLEMS
from benchmarks.optimiser_problems import (
    DEVELOPMENT,
    SYNTHETIC,
    Case,
    approximate_front,
    compute_igd_plus,
)
from benchmarks.optimiser_small import SMALL
from skdominance.datasets import get_problem
from skdominance.optimize import SAMOEA

MAX_SECONDS = 600
PROBLEMS = SYNTHETIC | DEVELOPMENT | HELD_OUT | SMALL
STORE = RecordStore("optimiser")
METHODS = LIBRARY_METHODS | SEQUENTIAL | BASELINES | SURROGATES
LABELS = {
    "minimize": "``minimize``",
    "sampler": "``SAMOEASampler``",
    "sequential": "``batch_size=1``",
    "tpe": "TPE",
    "nsga2": "NSGA-II",
    "gp": "GPSampler",
    "ssa": "SSA-NSGA-II",
    "qlognehvi": "qLogNEHVI",
    "direct": "DIRECT",
}
FRONT_BASELINES = ("tpe", "nsga2", "gp", "ssa", "qlognehvi")
#: The records whose times are comparable, because one idle machine measured them all.
#: Remove the prefix after recording every method again on one machine.
TIMED_METHODS = ("previous minimize", "previous sampler", "tpe", "nsga2", "gp", "ssa")
MULTIMODAL_METHODS = ("minimize", "direct", "tpe", "gp")
#: The synthetic problems of a default run; the others are run by name.
REPORTED_PROBLEMS = (
    *("zdt1", "zdt3", "zdt1-interior", "zdt1-30-variables", "dtlz2", "dtlz7"),
    *("kursawe", "rotated-ellipsoids", "mixed", "osy-constrained", "welded-beam"),
)
SCREENING_PROBLEMS = ("zdt1", "zdt1-interior", "dtlz2")
#: The numbers of variables and objectives at which a late suggestion is timed.
LATENCY_SIZES = ((10, 2), (30, 5))


class _BudgetExhausted(BaseException):
    """Ends a run at the budget or the time limit, whatever the method catches."""


def _run_with_budget(
    method: str, case: Case, n_evals: int, seed: int
) -> tuple[Any, Any, float]:
    """Return the objectives F and constraints G of a run, and its CPU seconds."""
    F = []
    G = []
    deadline = time.process_time() + MAX_SECONDS

    def evaluate(x: Any) -> tuple[Any, Any]:
        if len(F) == n_evals or time.process_time() > deadline:
            raise _BudgetExhausted
        objectives, constraints = case.evaluate(x)
        F.append(list(objectives))
        G.append(list(constraints))
        return objectives, constraints

    def run_method() -> None:
        with suppress(_BudgetExhausted):
            METHODS[method][0](case, evaluate, n_evals, seed)

    return F, G, measure_cpu_time(run_method)[1]


@cache
def _get_reference_front(problem: str) -> np.ndarray:
    case = PROBLEMS[problem]()
    if case.front:
        return case.front()
    STORE.ensure_record(lambda: {"F": approximate_front(case)}, front=problem)
    return np.array(
        STORE.load_records(front=problem)[0]["F"]
    )  # rounded, as it is stored


def _get_budget(problem: str) -> int:
    if problem in SMALL:
        return 40
    return (
        200 if problem in MULTIMODAL_PROBLEMS else 150 if problem in SYNTHETIC else 100
    )


def measure_quality(method: str, problem: str, seed: int) -> Record:
    if problem in MULTIMODAL_PROBLEMS:
        F, _, seconds = _run_with_budget(
            method,
            MULTIMODAL_PROBLEMS[problem].make_case(seed),
            _get_budget(problem),
            seed,
        )
        return {"seconds": seconds, "n_evals": len(F), "best": np.min(F)}
    front = _get_reference_front(problem)
    F, G, seconds = _run_with_budget(
        method, PROBLEMS[problem](), _get_budget(problem), seed
    )
    return {"seconds": seconds, "n_evals": len(F), "igd": compute_igd_plus(front, F, G)}


def measure_latency(interface: str, n_var: int, n_obj: int) -> Record:
    """Time the first suggestion after 2,000 evaluations, when nothing is fitted yet."""
    problem = get_problem("dtlz2", n_var, n_obj)
    X = np.random.default_rng(0).random((2000, n_var))
    if interface == "minimize":
        optimizer = SAMOEA(problem.bounds, random_state=0)
        optimizer.tell(X, problem(X))
        return {"seconds": measure_cpu_time(optimizer.ask)[1]}

    import optuna

    from skdominance.optuna import SAMOEASampler

    unit = optuna.distributions.FloatDistribution(0, 1)
    space = {f"x{i}": unit for i in range(n_var)}
    sampler = SAMOEASampler(seed=0)
    study = optuna.create_study(directions=["minimize"] * n_obj, sampler=sampler)
    for x, values in zip(X, problem(X).tolist(), strict=True):
        params = dict(zip(space, x, strict=True))
        study.add_trial(
            optuna.create_trial(params=params, distributions=space, values=values)
        )
    return {"seconds": measure_cpu_time(lambda: study.ask(space))[1]}


def _get_default_seeds(method: str, problem: str) -> range:
    """Return fewer seeds for slow baselines, and none if `method` does not apply."""
    is_slow = method in ("gp", "ssa", "qlognehvi")
    if problem in MULTIMODAL_PROBLEMS:
        return range((5 if is_slow else 20) if method in MULTIMODAL_METHODS else 0)
    if method in SURROGATES:
        return range(2 if problem in SCREENING_PROBLEMS else 0)
    if method == "direct" or (method in SEQUENTIAL and problem not in SMALL):
        return range(0)
    return range(1 if is_slow else 3)


def _iter_installed(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        module = METHODS[name][1]
        if importlib.util.find_spec(package := module.partition(".")[0]):
            importlib.import_module(module)  # excluded from the timing
            yield name
        else:
            print(f"optimiser: skipping {name}, as {package} is not installed")


def run(options: Options) -> None:
    names = options.methods or (
        [*LIBRARY_METHODS, "tpe", "nsga2"] if options.quick else METHODS
    )
    problems = (
        SCREENING_PROBLEMS
        if options.quick
        else [*DEVELOPMENT, *HELD_OUT, *SMALL, *MULTIMODAL_PROBLEMS, *REPORTED_PROBLEMS]
    )
    for name in _iter_installed(names):
        for problem in options.sets or problems:
            seeds = _get_default_seeds(name, problem)[: 1 if options.quick else None]
            for seed in seeds and (options.partitions or seeds):
                key = {"method": name, "problem": problem, "seed": seed}
                STORE.ensure_record(partial(measure_quality, **key), **key)
        for n_var, n_obj in LATENCY_SIZES if name in LIBRARY_METHODS else ():
            job = partial(measure_latency, name, n_var, n_obj)
            STORE.ensure_record(job, method=name, n_var=n_var, n_obj=n_obj)


def _compute_geometric_mean(method: str, problems: Iterable[str], field: str) -> float:
    """Return the geometric mean over seeds, then problems; NaN if one has no run."""
    runs = [STORE.load_records(method=method, problem=problem) for problem in problems]
    if not all(runs):
        return np.nan
    return float(gmean([gmean([run[field] for run in seeds]) for seeds in runs]))


def _format_number(value: float) -> str:
    return "" if np.isnan(value) else f"{value:#.3g}".rstrip(".")


def _format_truncation(method: str, problem: str) -> str:
    sizes = [
        run["n_evals"] for run in STORE.load_records(method=method, problem=problem)
    ]
    is_truncated = sizes and min(sizes) < _get_budget(problem)
    return f" ({min(sizes)} evaluations)" if is_truncated else ""


def _write_quality_table(name: str, problems: Sequence[str]) -> None:
    """Write the IGD+ of each method that has a record on one of the `problems`."""
    recorded = {
        r.get("method") for r in STORE.load_records() if r.get("problem") in problems
    }
    ours = [method for method in LIBRARY_METHODS | SEQUENTIAL if method in recorded]
    methods = ours + [method for method in FRONT_BASELINES if method in recorded]
    rows = []
    ratios = []
    for problem in problems:
        scores = [_compute_geometric_mean(m, [problem], "igd") for m in methods]
        best_peer = np.fmin.reduce(scores[len(ours) :], initial=np.nan)
        ratios.append(np.divide(scores[: len(ours)], best_peer))
        values = [
            _format_number(score) + _format_truncation(method, problem)
            for method, score in zip(methods, scores, strict=True)
        ]
        rows.append([problem, *values, " / ".join(map(_format_number, ratios[-1]))])
    overall = " / ".join(map(_format_number, gmean(ratios)))
    rows.append(["**Mean**", *[""] * len(methods), overall])
    write_table(name, ["Problem", *map(LABELS.get, methods), "Ours ÷ best peer"], rows)


def _format_success_count(method: str, problem: str) -> str:
    runs = STORE.load_records(method=method, problem=problem)
    threshold = MULTIMODAL_PROBLEMS[problem].second_minimum
    return f"{sum(run['best'] < threshold for run in runs)} of {len(runs)}"


def report() -> None:
    groups = {
        "Engineering": list(DEVELOPMENT),
        "Held out": list(HELD_OUT),
        "Small": list(SMALL),
        "Synthetic": REPORTED_PROBLEMS,
    }
    for label, problems in groups.items():
        name = "optimiser_" + label.lower().replace(" ", "_")
        _write_quality_table(name, problems)
    write_table(
        "optimiser_wells",
        ["Function", "Variables", *map(LABELS.get, MULTIMODAL_METHODS)],
        (
            [
                name,
                problem.n_var,
                *(_format_success_count(m, name) for m in MULTIMODAL_METHODS),
            ]
            for name, problem in MULTIMODAL_PROBLEMS.items()
        ),
    )
    rows = []
    for label, problems in {
        "Engineering": list(DEVELOPMENT),
        "Synthetic": REPORTED_PROBLEMS,
        "Wells": list(MULTIMODAL_PROBLEMS),
    }.items():
        seconds = {
            method: _compute_geometric_mean(method, problems, "seconds")
            for method in TIMED_METHODS
        }
        ratio = seconds["gp"] / seconds[TIMED_METHODS[0]]
        rows.append([label, *map(_format_number, [*seconds.values(), ratio])])
    labels = [LABELS[method.removeprefix("previous ")] for method in TIMED_METHODS]
    header = ["Problems", *labels, "GPSampler ÷ ``minimize``"]
    write_table("optimiser_seconds", header, rows)
    write_table(
        "optimiser_latency",
        ["Interface", "Variables", "Objectives", "CPU seconds"],
        (
            [LABELS[r["method"]], r["n_var"], r["n_obj"], _format_number(r["seconds"])]
            for r in STORE.load_records()
            if "n_var" in r
        ),
    )
    write_table(
        "optimiser_surrogates",
        ["Surrogate", *SCREENING_PROBLEMS, "CPU seconds"],
        (
            [
                "Gaussian processes (default)"
                if method == TIMED_METHODS[0]
                else method,
                *(
                    _format_number(_compute_geometric_mean(method, [problem], "igd"))
                    for problem in SCREENING_PROBLEMS
                ),
                _format_number(
                    _compute_geometric_mean(method, SCREENING_PROBLEMS, "seconds")
                ),
            ]
            for method in [*SURROGATES, TIMED_METHODS[0]]
        ),
    )
