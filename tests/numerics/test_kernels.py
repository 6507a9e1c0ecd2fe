import numpy as np
import pytest
from numpy.testing import assert_allclose

from skdominance._numerics.kernels import KERNELS


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("name", "slope"), [("rbf", 0), ("matern", 1)])
def test_profiles_are_exact_to_rounding_and_never_subnormal(name, slope, dtype):
    x = np.r_[0, np.geomspace(1e-9, 1, 500), np.linspace(1, 25, 5000)].astype(dtype)
    profile = KERNELS[name].profile
    exact = x.astype(np.float64)
    actual = profile(x[None].copy())[0]
    assert actual.dtype == dtype
    assert actual[0] == 1
    assert_allclose(actual, (1 + slope * exact) * np.exp(-exact), rtol=5e-7)
    assert_allclose(profile(np.array([26, 1e3, 3e38], dtype)), actual[-1], rtol=5e-7)
