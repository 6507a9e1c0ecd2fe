import numpy as np
import pandas as pd
import pytest

from skdominance._tabular.leaks import warn_identifier_leakage
from skdominance._tabular.reading import read_table

RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=300)
ROWS = np.arange(300)
CLASSES = ROWS // 100


@pytest.mark.parametrize("name", ["ticket", "id"])
@pytest.mark.parametrize("y", [CLASSES, np.sort(NOISE), CLASSES.astype(str)])
def test_target_sorted_by_identifier_warns_once(name, y):
    sample = np.random.default_rng(0).permutation(300)[:200]
    X = pd.DataFrame({name: 5000 + 3 * ROWS, "x": NOISE}).iloc[sample]
    with pytest.warns(UserWarning, match=f"Column '{name}' looks like") as caught:
        warn_identifier_leakage(read_table(X), y[sample])
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.c_[ROWS, NOISE], RNG.permutation(CLASSES)),
        (np.c_[np.sort(NOISE), NOISE], CLASSES),
        (np.c_[np.sort(RNG.integers(10**7, size=300)), NOISE], CLASSES),
        (np.c_[ROWS, NOISE], ROWS + 10 * NOISE),
        (np.c_[ROWS, NOISE], np.zeros(300)),
        (np.arange(600).reshape(300, 2), CLASSES),
        (np.c_[ROWS, NOISE][95:105], CLASSES[95:105]),
        ([[f"K{k}", x] for k, x in enumerate(NOISE)], CLASSES),
    ],
)
def test_no_warning_without_leakage(X, y, recwarn):
    warn_identifier_leakage(read_table(X), y)
    assert not recwarn
