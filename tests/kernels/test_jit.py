import errno
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numba
from numba.core.caching import IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary

from longstab.kernels.jit import _announce, _Code, _Piece, kernel
from longstab.kernels.parts import Both
from longstab.kernels.reference import _Reference


def double(x):
    return 2 * x


def test_a_kernel_is_cached_in_the_first_folder_that_can_be_written(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    first, second = kernel(double), kernel(double)
    assert (first(2), second(3)) == (4, 6)
    assert (len(first.stats.cache_hits), len(second.stats.cache_hits)) == (0, 1)
    assert sorted(path.suffix for path in tmp_path.glob("*/*")) == [".nbc", ".nbi"]


def test_each_folder_that_refuses_is_tried_once(tmp_path, monkeypatch):
    """On Windows, where access lists refuse what `os.access` allows, `tempfile` would go on trying."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    with (
        mock.patch("tempfile.TemporaryFile", side_effect=AssertionError),
        mock.patch.object(Path, "mkdir"),
        mock.patch("os.open", side_effect=PermissionError(errno.EACCES, "Access is denied")) as opened,
    ):
        uncached = kernel(double)
    assert opened.call_count == 3
    assert (uncached(2), uncached.stats.cache_path) == (4, None)


def test_a_full_disk_does_not_stop_a_kernel(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    with mock.patch.object(IndexDataCacheFile, "save", side_effect=OSError(errno.ENOSPC, "No space")) as save:
        assert kernel(double)(2) == 4
    save.assert_called_once()


def test_running_without_the_compiler_is_refused_by_name():
    command = [sys.executable, "-c", "import longstab; longstab.stability"]
    ended = subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True, text=True)
    assert ended.stderr.splitlines()[-1].startswith("ImportError: longstab cannot run with NUMBA_DISABLE_JIT")


def test_compiling_is_announced_once_and_loading_never(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    _announce.cache_clear()
    assert (kernel(double)(2), kernel(double)(0.5)) == (4, 1)
    _announce.cache_clear()
    assert kernel(double)(2) == 4
    assert [" is compiling" in message for message in caplog.messages] == [True]


def test_numba_still_has_the_methods_that_are_overridden():
    overridden = {name for kind in (_Code, _Piece) for name, value in vars(kind).items() if callable(value)}
    assert overridden <= set(dir(JITCodeLibrary))


def test_a_reference_has_one_name_in_every_process_and_no_other_type_has_it():
    code = (
        "import numba; from longstab.kernels.parts import Both; from longstab.kernels.reference import _Reference; "
        "print(_Reference(numba.typeof(Both(1, Both(1, 0.5)))).mangling_args)"
    )
    elsewhere = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    same, other = (str(_Reference(numba.typeof(Both(1, Both(1, last)))).mangling_args) for last in (0.5, True))
    assert elsewhere.strip() == same != other
