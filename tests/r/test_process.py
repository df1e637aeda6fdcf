"""The child process that holds R."""

import errno
import subprocess
from collections import defaultdict
from unittest.mock import MagicMock, Mock

import pytest

from longstab.r import process


@pytest.fixture(autouse=True)
def _no_idle_worker(bridge, monkeypatch):
    monkeypatch.setattr(process, "_idle", defaultdict(list))
    yield
    process.close()


def test_r_reads_no_start_up_file_of_the_working_folder(rscript, tmp_path, monkeypatch):
    """Each of the three would break the call: by masking a function, by stopping R, or by naming the profile."""
    rscript("-e", 'packageVersion <- function(...) stop("masked"); save.image()', cwd=tmp_path)
    (tmp_path / ".Rprofile").write_text(f'file.create("{tmp_path.as_posix()}/ran"); quit("no")\n')
    (tmp_path / ".Renviron").write_text(f"R_PROFILE={tmp_path.as_posix()}/.Rprofile\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("R_PROFILE_USER", str(tmp_path / ".Rprofile"))
    assert list(process.versions("mclust")) == ["R", "mclust"]
    assert not (tmp_path / "ran").exists()


def test_on_windows_ctrl_c_does_not_reach_an_idle_worker(monkeypatch):
    monkeypatch.setattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0x200, raising=False)
    monkeypatch.setattr(subprocess, "Popen", started := Mock())
    process._borrow()
    assert started.call_args.kwargs["creationflags"] == 0x200


def test_on_windows_a_dead_worker_s_pipe_is_an_invalid_argument(monkeypatch):
    worker = MagicMock(returncode=3)
    worker.stdin.flush.side_effect = worker.__exit__.side_effect = OSError(errno.EINVAL, "Invalid argument")
    monkeypatch.setattr(process, "_borrow", lambda own_code: worker)
    with pytest.raises(RuntimeError, match="exit code 3"):
        process.call("mclust", "versions")
