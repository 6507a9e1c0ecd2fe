import logging
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from skdominance._checkpoint.fingerprint import compute_fingerprint


class ValueHolder:
    def __init__(self, value):
        self.value = value

    def get_value(self):
        return self.value


def make_multiplier(factor):
    return lambda x: factor * x


def make_frozen_tree(split):
    return FrozenEstimator(DecisionTreeClassifier().fit([[0], [split]], [0, 1]))


def make_examples():
    loop = []
    loop.append(loop)
    return [
        *(1, 1.0, True, "1", None, (1,), [1], {1}, {1: 2}, {1: 3}, loop, SVC, np),
        *(np.arange(2000), np.arange(2000) % 1999, np.array([{}, None]), np.log),
        *(pd.Series([1.5]), sparse.eye(3), sparse.eye(4)),
        *(pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [1]})),
        *(np.random.RandomState(0), np.random.RandomState(1)),
        *(np.random.default_rng(0), np.random.default_rng(1)),
        *(make_pipeline(SVC()), make_pipeline(SVC(C=2)), KFold(3), KFold(4)),
        *(stats.uniform(0, 1), stats.uniform(0, 2), stats.norm(0, 1)),
        *(stats.rv_discrete(values=([1, k], [0.5, 0.5])) for k in (2, 3)),
        *(partial(max, 1), partial(max, 2), make_multiplier(2), make_multiplier(3)),
        *(
            make_multiplier(np.ones(2)),
            make_multiplier([1]),
            make_multiplier([2]),
            "a".join,
            "b".join,
        ),
        *(
            ValueHolder(1),
            ValueHolder(2),
            ValueHolder(1).get_value,
            make_scorer(f1_score),
            f1_score,
        ),
        *(lambda x: x + 1, lambda x: x - 1, make_frozen_tree(1), make_frozen_tree(2)),
        *(StandardScaler(), StandardScaler().set_output(transform="pandas")),
        *(make_column_selector("a"), make_column_selector("b"), np.mean, np.median),
    ]


def test_fingerprints_are_equal_only_for_equal_objects():
    texts = [compute_fingerprint(value) for value in make_examples()]
    assert texts == [compute_fingerprint(value) for value in make_examples()]
    assert len(set(texts)) == len(texts)
    assert not any(" at 0x" in text for text in texts)


def test_fingerprints_are_stable_across_processes():
    code = f"exec(open({__file__!r}).read())\n"
    code += "print(compute_fingerprint(make_examples()))"
    text = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert text.strip() == compute_fingerprint(make_examples())


def test_cache_keys_are_equal_only_for_equal_steps():
    values = [
        *make_examples(),
        ValueHolder(threading.Lock()),
        ValueHolder(threading.Lock()),
    ]
    assert len(
        {compute_fingerprint(value, in_process=True) for value in values}
    ) == len(values)
    step = make_column_transformer(
        (FunctionTransformer(make_multiplier(2)), make_column_selector("a")),
        (make_frozen_tree(1), slice(2)),
    )
    assert compute_fingerprint(step, in_process=True) == compute_fingerprint(
        clone(step), in_process=True
    )


def test_numpy_scalars_and_key_order_do_not_matter():
    assert compute_fingerprint(
        {"a": np.int64(1), "b": np.str_("x")}
    ) == compute_fingerprint({"b": "x", "a": 1})


def test_ufunc_fingerprint_is_independent_of_the_numpy_version():
    assert compute_fingerprint(np.log1p) == "numpy.log1p"


def test_a_new_default_parameter_changes_nothing(monkeypatch):
    before = compute_fingerprint(make_pipeline(StandardScaler(copy=False)))
    init = StandardScaler.__init__

    def init_with_clip(self, *, copy=True, with_mean=True, with_std=True, clip=None):
        init(self, copy=copy, with_mean=with_mean, with_std=with_std)
        self.clip = clip

    monkeypatch.setattr(StandardScaler, "__init__", init_with_clip)
    assert "clip" in StandardScaler().get_params()
    assert compute_fingerprint(make_pipeline(StandardScaler(copy=False))) == before


SOURCE = """
import argparse
args = argparse.Namespace(shift=0, n_evals=50)
TABLE, calls, count, n = {"steel": 7.8}, [], [0], 0
def helper(x, power=2):
    return [v**power for v in x]
def func(x):
    "Doc."
    global n
    n += 1
    count[0] += 1
    calls.append(x)
    log.debug(rng.random())
    return sum(helper(x), args.shift) * TABLE["steel"] + 1
class Simulator:
    def __init__(self):
        self.gain, self.n_calls, self.seen = 3, 0, []
    def __call__(self, x):
        self.n_calls += 1
        self.seen.append(x)
        return self.gain * func(x)
"""


def execute_source(source):
    names = {"log": logging.getLogger("test"), "rng": np.random.default_rng()}
    exec(source, names := names | {"__name__": "script"})
    return names


@pytest.mark.parametrize("wrap", [lambda f: f, make_scorer, FunctionTransformer])
@pytest.mark.parametrize(
    "edit",
    [
        ("] + 1", "] + 2"),
        ("7.8", "7.9"),
        ("shift=0", "shift=1"),
        ("v**", "v*"),
        ("power=2", "power=3"),
    ],
)
def test_editing_a_function_or_its_inputs_changes_the_fingerprint(wrap, edit):
    old, new = (
        execute_source(source)["func"] for source in (SOURCE, SOURCE.replace(*edit))
    )
    assert compute_fingerprint(wrap(old)) != compute_fingerprint(wrap(new))


def test_comments_and_written_variables_are_ignored():
    used = execute_source(SOURCE)["Simulator"]()
    used([1.0])
    same = execute_source(
        SOURCE.replace("=50", "=99").replace('"Doc."', "# moved\n\n")
    )["Simulator"]()
    assert compute_fingerprint(used) == compute_fingerprint(same)
    same.gain = 4
    assert compute_fingerprint(used) != compute_fingerprint(same)
    assert compute_fingerprint(used) != compute_fingerprint(
        execute_source(SOURCE.replace("gain *", "gain +"))["Simulator"]()
    )
