from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from skdominance._tabular.missing import has_nulls, is_missing, is_null, normalize_text

NULLS = [None, np.nan, np.float32("nan"), Decimal("NaN"), pd.NA, pd.NaT]
NULLS += [np.datetime64("NaT", "s"), np.timedelta64("NaT", "s")]


@pytest.mark.parametrize("value", NULLS, ids=repr)
def test_scalar_and_array_checks_agree_on_nulls(value):
    assert is_null(value)
    assert is_missing(value)
    assert has_nulls(np.array(["a", value], dtype=object))


@pytest.mark.parametrize("value", [0, False, np.inf, "nan", "None", (None,)], ids=repr)
def test_non_null_values_are_not_missing(value):
    assert not is_missing(value)
    assert not has_nulls(np.fromiter([value], dtype=object))


def test_blank_string_is_missing_but_not_null():
    assert is_missing(" \t")
    assert not is_null(" \t")


def test_has_nulls_detects_nan_in_typed_arrays():
    assert has_nulls(np.array([1.0, np.nan]))
    assert has_nulls(np.array(["a", np.nan]))
    assert not has_nulls(np.arange(3))


def test_normalize_text_folds_case_width_and_outer_whitespace():
    assert normalize_text(" \uff21b C ") == "ab c"
