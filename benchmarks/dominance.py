"""The study of Bandaru, Ng and Deb (2014), with this library's two models added.

Methods: ``paper`` (its ten classifiers and baseline), ``default``, ``latent``,
``nsga2`` and ``scale``. ``--sets`` takes the names of problems.
"""

from __future__ import annotations

from functools import partial
from itertools import product

from benchmarks import dominance_report, dominance_speed
from benchmarks._common import Options, Record, RecordStore, measure_cpu_time
from benchmarks.dominance_problems import PROBLEMS, get_problem_shape, make_population
from benchmarks.dominance_report import DEFAULT, GENERATIONS, LATENT, SIZES, ZDT
from skdominance.dominance import (
    DominanceClassifier,
    LatentDominanceClassifier,
    compare_classifiers,
    make_paper_classifiers,
)

PROTOCOLS = {
    "solution": {"n_splits": 5, "comparisons": "all"},
    "pair": {"n_splits": 10, "comparisons": "sort"},
}
FIELDS = ("split", "problem", "n_var", "n_obj", "generation")
SETTINGS = [
    *product(PROTOCOLS, ZDT, SIZES, [2], GENERATIONS),
    *[("solution", "dtlz2", m + 9, m, g) for m in (3, 5, 10) for g in (2, 20, 100)],
    *[
        ("solution", name, *get_problem_shape(name), g)
        for name in PROBLEMS
        for g in (2, 20)
    ],
]
QUICK = [(split, "zdt1", 5, 2, 20) for split in PROTOCOLS]


def _measure_method(
    method: str, split: str, problem: str, n_var: int, n_obj: int, generation: int
) -> Record:
    classifiers = {
        "paper": make_paper_classifiers(n_var, random_state=0),
        "default": {DEFAULT: DominanceClassifier(random_state=0)},
        "latent": {LATENT: LatentDominanceClassifier()},
    }[method]
    X, F = make_population(problem, n_var, n_obj, generation)
    protocol = PROTOCOLS[split] | {"split": split}
    return measure_cpu_time(lambda: compare_classifiers(classifiers, X, F, **protocol))[
        0
    ]


def run(options: Options) -> None:
    store = RecordStore("dominance")
    methods = options.methods or ("paper", "default", "latent", "nsga2", "scale")
    for setting in QUICK if options.quick else SETTINGS:
        key = dict(zip(FIELDS, setting, strict=True))
        if options.sets and key["problem"] not in options.sets:
            continue
        for method in ("paper", "default", "latent"):
            # Splitting by pair would leak the test labels to the default model.
            if method in methods and (method, key["split"]) != ("default", "pair"):
                store.ensure_record(
                    partial(_measure_method, method, **key), method=method, **key
                )
    if "nsga2" in methods:
        dominance_speed.run_nsga2(store, options.quick)
    if "scale" in methods and not options.quick:
        dominance_speed.run_scale(store)


def report() -> None:
    store = RecordStore("dominance")
    dominance_report.write_report(store)
    dominance_speed.write_report(store)
