import numpy as np
import pandas as pd
import pytest

from skdominance._numerics.target import read_target

INDICES = np.arange(2000)


@pytest.mark.parametrize(
    ("y", "is_continuous"),
    [
        (INDICES % 400, False),
        (INDICES % 3 * 10.0, False),
        (INDICES % 2 + 0.5, False),
        (INDICES.astype(str), False),
        (INDICES % 3 / 2, True),
        (INDICES % 50 * 100, True),
        (INDICES % 50 * 1.0, True),
        (INDICES.astype(object), True),
    ],
)
def test_auto_infers_target_type(y, is_continuous):
    assert read_target(y, 2000)[1] == is_continuous


@pytest.mark.parametrize(
    "y",
    [
        [1, np.nan],
        ["a", None],
        pd.Series(["a", None]),
        pd.array([True, None]),
        np.array([1, -np.inf], object),
        np.array([1, pd.NaT], object),
        np.array(["2020", "NaT"], "datetime64[Y]"),
    ],
)
def test_missing_targets_raise(y):
    with pytest.raises(ValueError, match="y contains NaN"):
        read_target(y, 2)


def test_invalid_shape_or_target_type_raises():
    with pytest.raises(ValueError, match="one value for each row"):
        read_target([1, 2], 3)
    with pytest.raises(ValueError, match="target_type must be"):
        read_target([1, 2], 2, "regression")
