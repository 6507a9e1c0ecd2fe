"""Worker processes and joblib backends of `minimize`."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest
import sklearn
from joblib import parallel_config

from skdominance.optimize import minimize

OPTIONS = {"space": [(0, 3)], "initial_points": [[0], [1], [2], [3]], "n_evals": 4}


def test_exit_and_crash_each_fail_one_trial_without_retry(tmp_path):
    def exit_or_crash(x):
        print("noise on stdout")
        if x[0] == 1:
            sys.exit(3)
        return os._exit(7) if x[0] == 2 else x[0]

    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="2 of 4"):
            result = minimize(
                exit_or_crash, n_jobs=2, storage=tmp_path / "run.log", **OPTIONS
            )
        assert result.errors[1] == "SystemExit: 3"
        assert "exit code 7" in result.errors[2]


def test_system_exit_fails_one_trial_unless_raised_by_signal_handler():
    with pytest.warns(RuntimeWarning, match="1 of 4.*SystemExit"):
        minimize(lambda x: sys.exit(3) if x[0] == 1 else x[0], **OPTIONS)
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(15))
    try:
        with pytest.raises(SystemExit):
            minimize(lambda x: signal.raise_signal(signal.SIGTERM), **OPTIONS)
    finally:
        signal.signal(signal.SIGTERM, previous)


def test_workers_inherit_thread_limits_and_sklearn_config(monkeypatch):
    def get_worker_settings(x):
        limits = [int(os.environ[name]) for name in names]
        return sklearn.get_config()["working_memory"], *limits

    names = ["MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"]
    for name in names:
        monkeypatch.delenv(name, raising=False)
    with sklearn.config_context(working_memory=77):
        result = minimize(
            get_worker_settings, [(0, 1)], n_evals=1, n_jobs=10 * os.cpu_count()
        )
    assert result.F.tolist() == [[77, 1, 1]]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_terminated_parent_leaves_no_orphan_process():
    script = """
import os, subprocess, sys
from skdominance.optimize import minimize
def func(x):
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    print(os.getpid(), child.pid)
    child.wait()
minimize(func, [(0, 1)], timeout=600)
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stderr=subprocess.PIPE
    ) as run:
        descendants = [
            psutil.Process(int(pid)) for pid in run.stderr.readline().split()
        ]
        run.terminate()
        run.stderr.read()  # returns when every process that holds the pipe has exited
    assert len(descendants) == 2
    alive = psutil.wait_procs(descendants, timeout=1)[1]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("exit_code", [0, 7])
def test_crash_after_fork_fails_one_trial_and_kills_the_child(tmp_path, exit_code):
    def fork_and_crash(x):
        if x[0] != 1:
            return x[0]
        if not (pid := os.fork()):
            time.sleep(30)
            (tmp_path / "survived").touch()
            os._exit(0)
        (tmp_path / "pid").write_text(str(pid))
        os._exit(exit_code)

    with pytest.warns(RuntimeWarning, match=f"1 of 4.*exit code {exit_code}"):
        minimize(fork_and_crash, timeout=20, **OPTIONS)
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(int((tmp_path / "pid").read_text()))
        alive = psutil.wait_procs([child], timeout=1)[1]
        assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
    assert not (tmp_path / "survived").exists()


def test_workers_get_a_new_process_group_on_windows(monkeypatch):
    popen = Mock(side_effect=OSError("not started"))
    windows = SimpleNamespace(Popen=popen, PIPE=-1, CREATE_NEW_PROCESS_GROUP=0x200)
    monkeypatch.setattr("skdominance.optimize._executor.subprocess", windows)
    with pytest.raises(OSError, match="not started"):
        minimize(sum, timeout=60, **OPTIONS)
    assert popen.call_args.kwargs["creationflags"] == 0x200


def test_unpickling_error_in_worker_is_reported():
    class Unloadable:
        def __call__(self, x):
            return 1

        def __reduce__(self):
            return int, ("no number",)

    with pytest.raises(RuntimeError, match=r"could not load func.*no number"):
        minimize(Unloadable(), [(0, 1)], timeout=60)


def test_other_joblib_backends_run_batches_only():
    with parallel_config("multiprocessing", n_jobs=2):
        assert minimize(sum, **OPTIONS).F.ravel().tolist() == [0, 1, 2, 3]
        with pytest.raises(ValueError, match="use ask and tell"):
            minimize(sum, asynchronous=True, **OPTIONS)
