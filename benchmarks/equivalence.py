"""Check that two versions of the package give bit-identical results.

The script uses only the public API and imports nothing from `benchmarks`, so it runs
unchanged against any checkout::

    PYTHONPATH=OLD_CHECKOUT python benchmarks/equivalence.py --record FILE [SECTION...]
    python -m benchmarks.equivalence --compare FILE [SECTION...]

FILE holds the SHA-256 digest of each output and the CPU seconds of each case. Digests
are comparable only on one machine, with the same dependencies and BLAS thread count.
"""

import argparse
import hashlib
import json
import sys
import time
import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
from scipy import sparse, stats
from scipy.optimize import LinearConstraint
from sklearn.datasets import load_wine, make_classification, make_friedman1
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import skdominance
from skdominance import SAMOMSSearchCV, datasets, dominance, optimize
from skdominance.optuna import SAMOEASampler


def serialize_value(value):
    """Return nested lists whose repr identifies `value`, with floats bit-exact."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("list")
    if isinstance(value, np.ndarray):
        # tolist() maps masked elements to None.
        return [str(value.dtype), value.shape, serialize_value(value.tolist())]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):
        return [[key, serialize_value(item)] for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [serialize_value(item) for item in value]
    return repr(value)


def compute_digest(value):
    return hashlib.sha256(repr(serialize_value(value)).encode()).hexdigest()


def make_classes(n_samples=150, n_features=8, **options):
    return make_classification(
        n_samples, n_features, n_informative=4, random_state=0, **options
    )


def make_regression():
    return make_friedman1(120, 6, noise=0.5, random_state=0)


def make_raw_frame():
    """Return a frame with text, dates, categories and missing values, and labels."""
    X, y = make_classes(160)
    rng = np.random.default_rng(0)
    tokens = np.array(
        ["red", "green", "blue", "fast", "slow", "heavy", "light", "round", "flat"]
    )
    frame = pd.DataFrame(
        {
            "number": np.where(rng.random(len(y)) < 0.1, np.nan, X[:, 0]),
            "skewed": np.exp(2 * X[:, 1]),
            "numeric_text": [f"{value:.2f}" for value in X[:, 2]],
            "category": pd.cut(X[:, 3], 4, labels=list("abcd")),
            "string": np.where(X[:, 4] > 1, None, np.where(X[:, 4] > 0, "hi", "lo")),
            "date": pd.to_datetime(np.round(19_000 + 200 * X[:, 5]), unit="D"),
            "text": [" ".join(rng.choice(tokens[label:], 6)) for label in y],
            "flag": X[:, 6] > 0,
            "constant": 1.0,
        }
    )
    return frame, np.array(["no", "yes"])[y]


def make_sparse_classes():
    X, y = make_classes(150, 60)
    return sparse.csr_matrix(np.where(X > 1, X, 0)), y


def run_search(make_data, make_search=SAMOMSSearchCV, fit_params=None, **options):
    """Fit a search, and return its predictions and fitted attributes by name."""
    X, y = make_data()
    search = make_search(**({"n_iter": 14, "random_state": 0} | options))
    search.fit(X, y, **(fit_params or {}))
    outputs = {
        f"cv_results_[{key}]": column
        for key, column in search.cv_results_.items()
        if not key.endswith("_time")
    }
    outputs["cv_results_ keys"] = list(search.cv_results_)
    for method in ("predict", "predict_proba", "decision_function"):
        if hasattr(search, method):
            outputs[method] = getattr(search, method)(X[:300])
    for attribute in (
        "best_score_",
        "best_index_",
        "best_params_",
        "ensemble_weights_",
        "pareto_indices_",
        "n_samples_fit_",
        "feature_importances_",
        "selected_features_",
    ):
        outputs[attribute] = getattr(search, attribute, None)
    return outputs


def evaluate_spheres(x):
    return np.sum(x**2), np.sum((x - 1) ** 2)


def evaluate_constrained(x):
    """Return objectives and one measured constraint; NaN where x[0] > 1.5."""
    return evaluate_spheres(x) if x[0] <= 1.5 else [np.nan] * 2, [0.5 - x[1]]


def evaluate_mixed(point):
    cost = point.get("fans", 6) + point["size"] / 8
    return {"loss": np.log10(point["rate"]) ** 2 + 4 / cost, "gain": -cost}


def get_result_outputs(result):
    return {
        "X": result.X,
        "F": result.F,
        "G": result.G,
        "pareto_indices": result.pareto_indices,
        "predicted_pareto_indices": result.predicted_pareto_indices,
        "predict": result.predict(result.X[:5], return_std=True),
        "recommend": result.recommend(),
        "status": list(result.to_frame()["status"]),
    }


def run_minimize(func=evaluate_spheres, space=((-2, 2),) * 3, n_evals=28, **options):
    space = list(space) if isinstance(space, tuple) else space
    result = optimize.minimize(func, space, n_evals=n_evals, random_state=0, **options)
    return get_result_outputs(result)


def run_mixed_space():
    space = optimize.Space(
        {
            "rate": optimize.Real(1e-3, 10, log=True),
            "size": optimize.Ordinal([2, 4, 8, 16]),
            "cooling": ["air", "water"],
            "fans": optimize.Integer(1, 5),
        },
        conditions={"fans": ("cooling", ["air"])},
    )
    directions = {"loss": "minimize", "gain": "maximize"}
    return run_minimize(evaluate_mixed, space, directions=directions)


def run_paper_optimizer():
    optimizer = optimize.SAMOEA.from_paper([(-2, 2)] * 3, random_state=0)
    for _ in range(5):
        X = optimizer.ask()
        optimizer.tell(X, [evaluate_spheres(x) for x in X])
    return get_result_outputs(optimizer.result())


def run_ask_tell_frames():
    """Tell a growing table with out-of-bounds, incomplete and corrected rows."""
    optimizer = optimize.SAMOEA(
        {"heat": optimize.Real(20, 90, step=0.5), "solvent": ["water", "ethanol"]},
        directions={"purity": "maximize", "cost": "minimize"},
        thresholds={"purity": 30},
        random_state=0,
    )
    table = pd.DataFrame(
        [[40, "water", 31, 2.0], [95, "water", 80, 6.5], [60, "ethanol", None, 4.0]],
        columns=["heat", "solvent", "purity", "cost"],
    )
    report = optimizer.tell(table)
    if report is not None:  # from 0.3.0, only a row with an id can be corrected
        table["trial_id"] = report.trial_ids
    table.loc[0, "purity"] = 35
    for _ in range(5):
        batch = pd.DataFrame(optimizer.ask(4)).iloc[:0:-1]  # one point stays pending
        batch["purity"] = 90 - (batch["heat"] - 70) ** 2 / 30
        batch["cost"] = batch["heat"] / 20 + (batch["solvent"] == "ethanol")
        table = pd.concat([table, batch], ignore_index=True)
        optimizer.tell(table)
    return get_result_outputs(optimizer.result()) | {"pending": optimizer.pending}


def run_nsga2():
    final = optimize.nsga2(
        evaluate_spheres, [(-2, 2)] * 3, n_generations=10, random_state=0
    )
    return {"X": final.X, "F": final.F, "pareto_indices": final.pareto_indices}


def evaluate_trial(trial):
    x = trial.suggest_float("x", -2, 2)
    y = trial.suggest_float("y", 0.01, 10, log=True)
    if trial.suggest_categorical("mode", ["plain", "shifted"]) == "shifted":
        y += trial.suggest_int("shift", 1, 4)
    if trial.number == 9:
        raise optuna.TrialPruned
    trial.set_constraint("limit", x - 1.5)
    return x**2 + y, -((x - 1) ** 2) - 1 / y


def run_sampler(n_objectives):
    study = optuna.create_study(
        directions=["minimize", "maximize"][:n_objectives],
        sampler=SAMOEASampler(seed=0),
    )
    study.enqueue_trial({"x": 0.5})
    study.optimize(lambda trial: evaluate_trial(trial)[:n_objectives], n_trials=32)
    return {
        "params": [trial.params for trial in study.trials],
        "values": [trial.values for trial in study.trials],
    }


def make_population():
    return datasets.make_zdt_population("zdt3", n_var=4, generation=2, random_state=0)


def run_dominance_classifier(estimator=None, **options):
    X, F = make_population()
    if options.get("n_constraints"):
        F = np.column_stack([F, X[:, 1] - 0.7])
    model = dominance.DominanceClassifier(estimator, random_state=0, **options)
    model.fit(X[::2], F[::2])
    X_test = X[1::2]
    return {
        "compare": model.compare(X_test, X_test[::-1]),
        "compare_proba": model.compare_proba(X_test, X_test[::-1]),
        "predict": model.predict(X_test),
        "transform": model.transform(X_test),
        "rank": model.rank(X_test),
        "score": model.score(X_test, F[1::2]),
        "front_indices_": model.front_indices_,
    }


def run_latent_classifier():
    pairs, y, _ = dominance.make_pairs(*make_population(), max_pairs=600)
    model = dominance.LatentDominanceClassifier().fit(pairs[::2], y[::2])
    return {
        "predict": model.predict(pairs[1::2]),
        "predict_proba": model.predict_proba(pairs[1::2]),
        "latent_scores": model.latent_scores(pairs[:, :4]),
    }


def run_pairs():
    X, F = make_population()
    pairs, y = datasets.make_dominance_pairs(n_var=3, generation=2, random_state=0)
    splitter = dominance.PairKFold(3, shuffle=True, random_state=0)
    return {
        "population": [X, F],
        "make_pairs": dominance.make_pairs(X, F, max_pairs=500),
        "make_dominance_pairs": [pairs, y],
        "PairKFold": list(splitter.split(pairs, y)),
    }


SVC_PIPELINE = make_pipeline(StandardScaler(), SVC())
SVC_SPACE = {
    "svc__C": stats.loguniform(0.1, 100),
    "svc__gamma": stats.loguniform(1e-3, 1),
    "svc__kernel": ["rbf", "linear"],
}
TREE = DecisionTreeClassifier(random_state=0)
TREE_SPACE = {"max_depth": [1, 2, 4, 8], "min_samples_leaf": stats.randint(1, 20)}
SAMPLE_WEIGHT = 1.0 + np.arange(150) % 3
GROUPS = np.arange(150) // 5

load_multiclass = partial(load_wine, return_X_y=True)
make_imbalanced = partial(make_classes, weights=[0.8])
search_classes = partial(run_search, make_classes)
search_regression = partial(run_search, make_regression, task="regression")

# Section name -> case name -> function that returns the outputs by name.
SECTIONS = {
    "search": {
        "binary": partial(search_classes, n_iter=30),
        "multiclass": partial(run_search, load_multiclass),
        "regression": partial(search_regression, n_iter=24),
        "regression_mae": partial(search_regression, scoring="neg_mean_absolute_error"),
        "raw_frame": partial(run_search, make_raw_frame),
        "sparse": partial(run_search, make_sparse_classes),
        "weights_groups": partial(
            search_classes,
            fit_params={"sample_weight": SAMPLE_WEIGHT, "groups": GROUPS},
        ),
        "f1": partial(run_search, make_imbalanced, scoring="f1"),
        "multimetric": partial(
            search_classes,
            scoring=["roc_auc", "neg_log_loss"],
            refit="roc_auc",
            return_train_score=True,
        ),
        "no_probability": partial(search_classes, probability=False),
        "best": partial(search_classes, selection="best", racing=False),
        "parsimonious": partial(search_classes, selection="parsimonious"),
        "holdout": partial(search_classes, selection="holdout"),
        "large": partial(run_search, partial(make_classes, 3200, 6), n_iter=4),
        "subsampling": partial(
            run_search, partial(make_classes, 7000, 6), n_iter=8, max_samples=4500
        ),
        "wide": partial(run_search, partial(make_classes, 60, 2100), n_iter=10),
    },
    "paper": {
        "binary": partial(
            search_classes, SAMOMSSearchCV.from_paper, n_iter=30, n_repeats=2
        ),
    },
    "user": {
        "svc_pipeline": partial(
            search_classes, estimator=SVC_PIPELINE, param_distributions=SVC_SPACE
        ),
        "calibrated_svc": partial(
            run_search,
            load_multiclass,
            estimator=SVC_PIPELINE,
            param_distributions=SVC_SPACE,
            probability=True,
            selection="parsimonious",
        ),
        "tree": partial(
            search_classes, estimator=TREE, param_distributions=TREE_SPACE, racing=True
        ),
        "tree_subsampling": partial(
            run_search,
            partial(make_classes, 6000, 6),
            estimator=TREE,
            param_distributions=TREE_SPACE,
            max_samples=5000,
        ),
        "param_grid": partial(
            run_search,
            make_regression,
            estimator=Ridge(),
            param_grid={"alpha": [0.1, 1, 10], "fit_intercept": [True, False]},
            cv=3,
        ),
    },
    "optimize": {
        "two_objectives": run_minimize,
        "one_objective": partial(
            run_minimize, lambda x: np.sum(x**2 - np.cos(6 * x)), n_evals=48
        ),
        "three_objectives": partial(
            run_minimize, lambda x: (*evaluate_spheres(x), abs(x[0] + 1))
        ),
        "known_constraints": partial(
            run_minimize,
            constraints=[LinearConstraint([[1, 1, 1]], 1, 1), lambda x: [x[1] - x[0]]],
        ),
        "measured_constraints": partial(run_minimize, evaluate_constrained),
        "mixed_space": run_mixed_space,
        "svr_surrogate": partial(run_minimize, surrogate=optimize.SVREnsemble()),
        "dominance_surrogate": partial(
            run_minimize, surrogate=dominance.DominanceClassifier()
        ),
        "from_paper": run_paper_optimizer,
        "ask_tell_frames": run_ask_tell_frames,
        "nsga2": run_nsga2,
    },
    "sampler": {
        "one_objective": partial(run_sampler, 1),
        "two_objectives": partial(run_sampler, 2),
    },
    "dominance": {
        "gaussian_process": run_dominance_classifier,
        "constraints": partial(run_dominance_classifier, n_constraints=1),
        "regressor": partial(run_dominance_classifier, Ridge()),
        "pair_classifier": partial(run_dominance_classifier, TREE),
        "latent": run_latent_classifier,
        "pairs": run_pairs,
    },
}
# Run once untimed, for lazy imports and JIT compilation. Default: the first case.
WARM_UP_CASES = {"search": ["multiclass", "no_probability", "regression_mae"]}


def run_cases(sections):
    """Yield ("section/case", {"digests": ..., "cpu_seconds": ...}) for each case."""
    for section in sections:
        cases = SECTIONS[section]
        for name in WARM_UP_CASES.get(section, list(cases)[:1]):
            cases[name]()
        for name, run_case in cases.items():
            start_time = time.process_time()
            outputs = run_case()
            cpu_seconds = time.process_time() - start_time
            digests = {key: compute_digest(value) for key, value in outputs.items()}
            yield f"{section}/{name}", {"digests": digests, "cpu_seconds": cpu_seconds}


def record_cases(path, sections):
    """Store the cases of `sections` in `path`, keeping those of other sections."""
    records = json.loads(path.read_text()) if path.exists() else {}
    for name, record in run_cases(sections):
        records[name] = record
        print(f"{name:32} {record['cpu_seconds']:6.2f} s", flush=True)
        path.write_text(json.dumps(records, indent=1))


def compare_cases(path, sections):
    """Print each case's CPU time and differing outputs; return how many differ."""
    records = json.loads(path.read_text())
    difference_count = 0
    actual_seconds = 0.0
    expected_seconds = 0.0
    for name, actual in run_cases(sections):
        expected = records[name]
        mismatches = actual["digests"].items() ^ expected["digests"].items()
        keys = sorted({key for key, _ in mismatches})
        difference_count += len(keys)
        actual_seconds += actual["cpu_seconds"]
        expected_seconds += expected["cpu_seconds"]
        status = f"DIFFERS in {', '.join(keys)}" if keys else "identical"
        print(
            f"{name:32} {actual['cpu_seconds']:6.2f} s "
            f"(recorded {expected['cpu_seconds']:6.2f} s) {status}",
            flush=True,
        )
    print(
        f"{difference_count} outputs differ. CPU time {actual_seconds:.1f} s, recorded "
        f"{expected_seconds:.1f} s, ratio {actual_seconds / expected_seconds:.3f}."
    )
    return difference_count


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--record", type=Path, metavar="FILE")
    mode.add_argument("--compare", type=Path, metavar="FILE")
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}")
    arguments = parser.parse_args()
    sections = arguments.sections or list(SECTIONS)
    if unknown := set(sections) - set(SECTIONS):
        parser.error(f"unknown sections {sorted(unknown)}; use {list(SECTIONS)}")
    print(f"Imported {Path(skdominance.__file__).parent}", flush=True)
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    if arguments.record:
        record_cases(arguments.record, sections)
    elif compare_cases(arguments.compare, sections):
        sys.exit(1)


if __name__ == "__main__":
    main()
