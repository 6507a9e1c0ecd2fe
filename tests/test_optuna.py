import pickle

import moocore
import numpy as np
import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.testing import pytest_samplers

from skdominance.datasets import get_problem
from skdominance.optuna import SAMOEASampler

ZDT1 = get_problem("zdt1", 4)


class TestConformance(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        return lambda: SAMOEASampler(seed=0, n_startup_trials=2)


def evaluate_zdt1(trial):
    return (
        ZDT1([trial.suggest_float(f"x{i}", 0, 1) for i in range(4)]) * [1, -1]
    ).tolist()


def make_study(directions=("minimize", "maximize"), **options):
    options.setdefault("sampler", SAMOEASampler(seed=0))
    return optuna.create_study(directions=list(directions), **options)


def compute_igd_plus(study):
    F = np.array([trial.values for trial in study.best_trials]) * [1, -1]
    return moocore.igd_plus(F, ZDT1.pareto_front(100))


def test_seeded_study_is_reproducible_with_reused_pickled_sampler():
    first = make_study(study_name="same")
    first.optimize(evaluate_zdt1, n_trials=20)
    second = make_study(
        study_name="same", sampler=pickle.loads(pickle.dumps(first.sampler))
    )
    second.optimize(evaluate_zdt1, n_trials=20)
    assert [t.params for t in first.trials] == [t.params for t in second.trials]


def test_reloaded_study_resumes_without_duplicates(tmp_path):
    for _ in range(5):
        storage = JournalStorage(JournalFileBackend(str(tmp_path / "study.log")))
        study = make_study(storage=storage, study_name="s", load_if_exists=True)
        study.optimize(evaluate_zdt1, n_trials=10)
    assert len({tuple(t.params.values()) for t in study.trials}) == 50
    assert compute_igd_plus(study) < 0.03


def test_running_trials_of_another_worker_are_not_repeated():
    def ask(study):
        trial = study.ask()
        return trial, trial.suggest_int("n", 1, 16)

    storage = optuna.storages.InMemoryStorage()
    options = {"storage": storage, "study_name": "s", "load_if_exists": True}
    workers = [make_study(["minimize"], **options) for _ in range(2)]
    asked = []
    for _ in range(8):
        trial, n = ask(workers[0])
        workers[0].tell(trial, n)
        asked.append(n)
    asked += [ask(workers[i % 2])[1] for i in range(8)]
    assert sorted(asked) == list(range(1, 17))
    assert (
        1 <= ask(workers[0])[1] <= 16
    )  # the space is exhausted, but Optuna needs a value


def test_constraints_failures_and_pruning_are_avoided():
    def evaluate_or_fail(trial):
        x, y, z = (trial.suggest_float(name, 0, 1) for name in "xyz")
        if x > 0.7:
            raise ZeroDivisionError
        if y > 0.7:
            raise optuna.TrialPruned
        trial.set_constraint("z", z - 0.5)
        return z - (x - 0.5) ** 2 - (y - 0.5) ** 2

    study = make_study(["maximize"])
    study.optimize(evaluate_or_fail, n_trials=60, catch=ZeroDivisionError)
    assert study.best_value == pytest.approx(0.5, abs=0.01)
    assert np.mean([t.state.name == "COMPLETE" for t in study.trials[20:]]) > 0.8


def test_conditional_space_converges_in_best_branch():
    def evaluate_conditional(trial):
        kind = trial.suggest_categorical("kind", ["a", "b", "c"])
        if kind == "c":
            return 0.5
        n_terms = trial.suggest_int("n", 1, 2) if kind == "b" else 1
        terms = [trial.suggest_float(f"{kind}{i}", 0, 1) for i in range(n_terms)]
        return sum((x - 0.3) ** 2 for x in terms) + 0.2 * (2 - n_terms)

    study = make_study(["minimize"])
    study.optimize(evaluate_conditional, n_trials=60)
    assert study.best_value < 1e-3
    assert sum(t.params["kind"] == "c" for t in study.trials) <= 3


def test_ranges_may_depend_on_other_parameters_or_change():
    def evaluate_nested_range(trial, high):
        x = trial.suggest_float("x", 0, high)
        return (x - 0.6) ** 2 + (trial.suggest_float("y", 0, x) - 0.2) ** 2

    study = make_study(["minimize"])
    study.optimize(lambda trial: evaluate_nested_range(trial, 3.0), n_trials=10)
    study.optimize(lambda trial: evaluate_nested_range(trial, 1.0), n_trials=35)
    assert study.best_value < 1e-3


def test_sampler_supports_threads_and_hyperband():
    def evaluate_with_pruning(trial):
        loss = (trial.suggest_float("x", 0, 1) - 0.3) ** 2
        for step in range(9):
            trial.report(loss + 1 / (step + 1), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return loss

    pruner = optuna.pruners.HyperbandPruner(max_resource=9)
    study = make_study(["minimize"], pruner=pruner, study_name="bands")
    study.optimize(evaluate_with_pruning, n_trials=40, n_jobs=2)
    assert len({trial.params["x"] for trial in study.trials}) > 35
    assert study.best_value < 0.01


def test_narrowed_bounds_give_no_duplicates():
    study = make_study(["minimize"])
    for low, high in [(0, 100), (50, 70)]:
        study.optimize(
            lambda t, bounds=(low, high): (t.suggest_float("x", *bounds) - 49) ** 2, 16
        )
    later = [trial.params["x"] for trial in study.trials[16:]]
    assert len(set(later)) == 16
    assert 50 <= min(later) < 50.1


def test_enqueued_trial_optimises_unfixed_parameters():
    def evaluate_by_category(trial):
        kind = trial.suggest_categorical("kind", ["a", "b"])
        best = {"a": 0.2, "b": 0.8}[kind]
        return (trial.suggest_float("x", 0, 1) - best) ** 2 + (kind == "b")

    study = make_study(["minimize"])
    study.optimize(evaluate_by_category, 8)
    for _ in range(10):
        study.enqueue_trial({"kind": "b"})
    study.optimize(evaluate_by_category, 10)
    assert min(trial.value for trial in study.trials[8:]) < 1 + 1e-4


def test_stick_breaking_fractions_are_optimised():
    def evaluate_fractions(trial):
        remaining = 1.0
        loss = 0.0
        for name, best in zip("abcd", (0.4, 0.3, 0.15, 0.1), strict=True):
            remaining -= (fraction := trial.suggest_float(name, 0, max(remaining, 0)))
            loss += (fraction - best) ** 2
        return loss

    study = make_study(["minimize"])
    study.optimize(evaluate_fractions, 50)
    assert study.best_value < 2e-3  # random search reaches about 0.02


def test_64_bit_integer_range_is_optimised():
    study = make_study(["maximize"])
    study.optimize(lambda trial: trial.suggest_int("s", 0, 2**63 - 1) / 2**63, 16)
    assert study.best_value > 0.99
