"""The cache of compiled code. Decorating a function again stands for a new process, with nothing in memory."""

import errno
import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numba
import pytest

from longstab.kernels import jit
from longstab.kernels.jit import kernel
from longstab.kernels.parts import Both
from longstab.kernels.reference import _Reference


def double(x):
    return 2 * x


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def compiles(caplog, *values):
    """Whether a new process says that it is compiling, on its way to the right answers."""
    caplog.clear()
    with mock.patch.object(jit._listener, "has_announced", False):
        doubled = kernel(double)
        assert [repr(doubled(x)) for x in values] == [repr(2 * x) for x in values]
    assert [" is compiling" in message for message in caplog.messages] in ([], [True])
    return bool(caplog.messages)


def refusing(suffix):
    """A disk on which files of this kind cannot be completed."""
    replace = os.replace

    def refuse(source, target):
        if str(target).endswith(suffix):
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    return mock.patch("os.replace", refuse)


def test_compiling_is_announced_once_and_loading_never(cache, caplog):
    assert compiles(caplog, 2, 0.5)
    assert not compiles(caplog, 3, 1.5)
    assert sorted(path.suffix for path in cache.rglob("*.nb?")) == [".nbc", ".nbc", ".nbi"]


def test_other_users_of_numba_are_left_alone(cache, caplog):
    assert compiles(caplog, 2)
    assert (numba.config.CACHE_DIR, gc.isenabled()) == (str(cache), True)
    caplog.clear()
    with mock.patch.object(jit._listener, "has_announced", False):
        assert numba.njit(double)(2) == 4
    assert not caplog.messages


@pytest.mark.parametrize("home_is_writable", [True, False])
def test_a_read_only_install_works(tmp_path, monkeypatch, caplog, home_is_writable):
    """Where access lists refuse what `os.access` allows, as on Windows, `tempfile` would go on trying."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda name: str(tmp_path))
    open_file = os.open

    def refuse(path, *arguments, **options):
        assert Path(path).is_relative_to(tmp_path) or not Path(path).name.startswith("tmp"), "tempfile would hang"
        if home_is_writable and Path(path).is_relative_to(tmp_path):
            return open_file(path, *arguments, **options)
        raise PermissionError(errno.EACCES, "Access is denied")

    with mock.patch("os.open", refuse):
        assert compiles(caplog, 2)
        assert compiles(caplog, 2) != home_is_writable


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
def test_a_full_disk_does_not_stop_a_kernel(cache, caplog, suffix):
    with refusing(suffix):
        assert compiles(caplog, 2)
    assert compiles(caplog, 2)
    assert not compiles(caplog, 2)


def test_a_failed_write_never_leaves_the_index_pointing_to_other_code(cache, caplog):
    assert compiles(caplog, 2)
    next(cache.rglob("*.nbi")).unlink()  # numba will now give the name of the integer version's file to the next.
    with refusing(".nbc"):
        assert compiles(caplog, 0.25)
    assert compiles(caplog, 0.25)


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
@pytest.mark.parametrize("share", [0, 0.5, 0.99])
def test_a_truncated_file_heals(cache, caplog, suffix, share):
    assert compiles(caplog, 2)
    file = next(cache.rglob(f"*{suffix}"))
    os.truncate(file, int(share * file.stat().st_size))
    assert compiles(caplog, 2)
    assert not compiles(caplog, 2)


def test_a_truncated_file_that_cannot_be_deleted_names_the_remedy(cache):
    kernel(double)(2)
    os.truncate(next(cache.rglob("*.nbc")), 10)
    with mock.patch("shutil.rmtree"), pytest.raises(OSError, match="Delete the folder") as raised:
        kernel(double)(2)
    assert str(next(cache.iterdir())) in str(raised.value)


def python(code, **options):
    return subprocess.run([sys.executable, "-B", "-c", code], capture_output=True, text=True, **options)


@pytest.mark.slow
def test_editing_a_helper_recompiles_the_kernels_in_other_files(tmp_path):
    kernels = tmp_path / "longstab" / "kernels"
    kernels.mkdir(parents=True)
    shutil.copy(jit.__file__, kernels)
    shutil.copy(jit.KERNELS.parent / "_files.py", kernels.parent)
    (kernels.parent / "__init__.py").touch()
    header = "from longstab.kernels.jit import *\n"
    (tmp_path / "caller.py").write_text(f"{header}from longstab.kernels.callee import g\n@kernel\ndef f(): return g()")
    for answer in "12":
        (kernels / "callee.py").write_text(f"{header}@helper\ndef g(): return {answer}")
        assert python("import caller; print(caller.f())", cwd=tmp_path, check=True).stdout.strip() == answer


@pytest.mark.slow
def test_running_without_the_compiler_is_refused_by_name():
    ended = python("import longstab.kernels.jit", env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    assert ended.stderr.splitlines()[-1].startswith("ImportError: longstab cannot run with NUMBA_DISABLE_JIT")


@pytest.mark.slow
def test_a_reference_has_one_name_in_every_process_and_no_other_type_has_it():
    code = (
        "import numba; from longstab.kernels.parts import Both; from longstab.kernels.reference import _Reference; "
        "print(_Reference(numba.typeof(Both(1, Both(1, 0.5)))).mangling_args)"
    )

    class Twin(Both):
        pass

    inner = Both(1, 0.5), Both(1, True), Twin(1, 0.5)
    same, *others = (str(_Reference(numba.typeof(Both(1, each))).mangling_args) for each in inner)
    assert python(code, check=True).stdout.strip() == same
    assert same not in others
