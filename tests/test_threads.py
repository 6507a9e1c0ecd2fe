import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from sklearn.exceptions import UndefinedMetricWarning

from skdominance._threads import suppress_metric_warnings


def is_suppressed():
    try:
        warnings.warn("rare class", UndefinedMetricWarning, stacklevel=1)
    except UndefinedMetricWarning:
        return False
    return True


def test_overlapping_threads_are_suppressed_and_then_restored():
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:

        def call_in_both_threads(function):
            return [pool.submit(function).result() for pool in (first, second)]

        call_in_both_threads(lambda: warnings.simplefilter("error"))
        call_in_both_threads(lambda: suppress_metric_warnings.__enter__())
        assert call_in_both_threads(is_suppressed) == [True, True]
        call_in_both_threads(lambda: suppress_metric_warnings.__exit__())
        assert call_in_both_threads(is_suppressed) == [False, False]


@pytest.mark.skipif(sys.version_info < (3, 14), reason="needs context-aware warnings")
def test_context_aware_warnings_are_restored():
    command = [sys.executable, "-X", "context_aware_warnings=1", __file__]
    subprocess.run(command, check=True)


if __name__ == "__main__":
    test_overlapping_threads_are_suppressed_and_then_restored()
