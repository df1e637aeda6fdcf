import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import xarray as xr
from hypothesis import example, given, settings
from hypothesis import strategies as st
from made_up import made_up_run

from longstab.results import build, load
from longstab.results.netcdf import DIGEST_SIZE, PROMISE


@pytest.fixture(scope="module")
def ds():
    return build(made_up_run())


@pytest.fixture(scope="module")
def saved(ds, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "result.nc"
    ds.longstab.save(path)
    return path


def assert_refused_unparsed(content, folder):
    (folder / "damaged.nc").write_bytes(content)
    with mock.patch("xarray.load_dataset") as parse, pytest.raises(ValueError, match=r"damaged\.nc is damaged"):
        load(folder / "damaged.nc")
    parse.assert_not_called()


def flipped(content, start, length):
    start %= len(content)
    return content[:start] + bytes(byte ^ 0xFF for byte in content[start : start + length]) + content[start + length :]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(start=st.integers(-(10**6), 10**6), length=st.sampled_from([1, 64, 4096]))
@example(start=8, length=1)
@example(start=-1, length=1)
@example(start=-DIGEST_SIZE, length=64)
def test_damage_anywhere_is_refused(saved, start, length):
    assert_refused_unparsed(flipped(saved.read_bytes(), start, length), saved.parent)


@pytest.mark.parametrize("end", [0, 8, 9, 40, 5000, -DIGEST_SIZE - 1, -DIGEST_SIZE, -1])
def test_a_file_that_is_cut_or_ends_in_zeros_is_refused(saved, end):
    content = saved.read_bytes()
    assert_refused_unparsed(content[:end], saved.parent)
    assert_refused_unparsed(content[:end].ljust(len(content) + 1, b"\0"), saved.parent)


def test_damage_does_not_pass_a_new_file_off_as_an_old_one(saved):
    content = saved.read_bytes()
    unpromised = flipped(content, content.index(PROMISE), len(PROMISE))
    assert_refused_unparsed(flipped(unpromised, -DIGEST_SIZE, DIGEST_SIZE), saved.parent)
    assert_refused_unparsed(unpromised[:-1], saved.parent)
    assert_refused_unparsed(flipped(content[:-DIGEST_SIZE], len(content) // 2, 64), saved.parent)


@pytest.mark.slow
def test_xarray_opens_the_file_and_its_copy_loads(ds, saved, tmp_path):
    opened = xr.load_dataset(saved)
    xr.testing.assert_equal(opened.boot_labels, ds.boot_labels)
    opened.assign_attrs(note="checked").to_netcdf(tmp_path / "copy.nc", engine="h5netcdf")
    xr.testing.assert_identical(load(tmp_path / "copy.nc"), ds.assign_attrs(note="checked"))


def test_a_file_without_a_checksum_gains_one(tmp_path):
    old = load(Path(__file__).parent / "format_1.nc")
    old.longstab.save(tmp_path / "new.nc")
    xr.testing.assert_equal(load(tmp_path / "new.nc"), old)
    assert_refused_unparsed(flipped((tmp_path / "new.nc").read_bytes(), 20_000, 1), tmp_path)


FULL_DISK = """
import resource, sys, longstab
ds = longstab.load(sys.argv[1])
_, most = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, most))
try:
    ds.longstab.save("result.nc")
except OSError as error:
    print(error)
resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
ds.longstab.save("elsewhere.nc")
"""


@pytest.mark.slow
def test_a_write_that_fails_loses_nothing(ds, saved, tmp_path):
    pytest.importorskip("resource")
    (tmp_path / "result.nc").write_text("earlier")
    ended = subprocess.run([sys.executable, "-c", FULL_DISK, saved], cwd=tmp_path, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert ended.stdout.endswith("File too large: 'result.nc'\n")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["elsewhere.nc", "result.nc"]
    assert (tmp_path / "result.nc").read_text() == "earlier"
    xr.testing.assert_identical(load(tmp_path / "elsewhere.nc"), ds)
