"""Checkpoints, Ctrl-C, and a real local cluster."""

import os
import signal
import subprocess
import sys
import threading
import time

import joblib
import pytest
import xarray as xr
from optional import require
from panels import run

from longstab.simulate import classes

pytestmark = pytest.mark.slow

FRAME = classes(n=1500, separation=2, rng=0)
SCRIPT = """
import signal, sys, longstab
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs inherit an ignored SIGINT.
frame = longstab.simulate.classes(n=1500, separation=2, rng=0)
longstab.stability(frame, id="id", time="time", y="y", k=2, n_boot=int(sys.argv[2]), rng=0, checkpoint=sys.argv[1])
"""


@pytest.fixture(scope="module")
def serial():
    return run(FRAME, n_boot=200)


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def stopped_midway(folder, n_boot, how):
    with subprocess.Popen([sys.executable, "-c", SCRIPT, folder, str(n_boot)], stderr=subprocess.PIPE) as process:
        wait_for(lambda: len(list(folder.glob("*.npz"))) >= 2 or process.poll() is not None)
        process.send_signal(how)
        return process.communicate()[1].decode()


def test_a_killed_run_resumes_to_the_same_result(serial, tmp_path):
    stopped_midway(tmp_path, 200, signal.SIGKILL)
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*.npz")}
    xr.testing.assert_identical(run(FRAME, n_boot=200, rng=None, checkpoint=tmp_path), serial)
    assert 2 <= len(written) < len(list(tmp_path.glob("*.npz")))
    assert written == {path: path.stat().st_mtime_ns for path in written}


def test_ctrl_c_stops_a_run(tmp_path):
    assert "KeyboardInterrupt" in stopped_midway(tmp_path, 10_000, signal.SIGINT)
    assert len(list(tmp_path.glob("*.npz"))) < 100


def test_a_checkpoint_refuses_other_data_or_settings(tmp_path):
    frame = classes(rng=0)
    run(frame, checkpoint=tmp_path)
    for change, named in ({"k": 3}, "k"), ({"rng": 1}, "rng"), ({"clusterer": "kmeans"}, "clusterer"):
        with pytest.raises(ValueError, match=f"a run with other {named}"):
            run(frame, checkpoint=tmp_path, **change)
    with pytest.raises(ValueError, match="other data"):
        run(frame.assign(y=frame.y + 1e-9 * (frame.index == 5)), checkpoint=tmp_path)
    xr.testing.assert_identical(run(frame, n_boot=70, checkpoint=tmp_path), run(frame, n_boot=70))


def test_progress_goes_to_stderr(capsys):
    run(classes(rng=0), progress=True)
    assert "%|" in capsys.readouterr().err


def test_a_cluster_gives_the_serial_result_even_if_a_worker_is_killed(serial, tmp_path):
    distributed = require("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        xr.testing.assert_identical(run(FRAME, n_boot=200, n_jobs=None), serial)
        several = {"clusterer": "all", "representations": ["ols", "mixed"], "n_boot": 4}
        xr.testing.assert_identical(run(FRAME, **several, n_jobs=None), run(FRAME, **several, n_jobs=1))
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
        assert min(done.values()) > 0
        victim, finished_at_kill = min(client.run(os.getpid).values()), []

        def kill():
            wait_for(lambda: any(tmp_path.glob("*.npz")))
            os.kill(victim, signal.SIGKILL)
            finished_at_kill.append(len(list(tmp_path.glob("*.npz"))))

        killer = threading.Thread(target=kill)
        killer.start()
        survived = run(FRAME, n_boot=200, n_jobs=None, checkpoint=tmp_path)
        killer.join()
    assert finished_at_kill[0] < len(list(tmp_path.glob("*.npz")))
    xr.testing.assert_identical(survived, serial)
