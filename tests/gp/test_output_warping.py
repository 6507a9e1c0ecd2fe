import numpy as np
import pytest
from numpy.testing import assert_allclose

from skdominance._gp.output_warping import list_candidate_warps, list_tail_warps

Y = np.sort(np.random.default_rng(0).lognormal(size=30))


@pytest.mark.parametrize("warp", list_candidate_warps(Y) + list_tail_warps(Y))
def test_warp_derivative_and_inverse(warp):
    assert_allclose(
        np.exp(warp.compute_log_slope(Y)), (warp(Y + 1e-7) - warp(Y)) / 1e-7, 1e-4
    )
    assert_allclose(warp.invert_values(warp(Y), warp(Y)), Y)
