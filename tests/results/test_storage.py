import subprocess
from pathlib import Path

import brute_force
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from made_up import made_up_run
from optional import missing, require_program

import longstab
from longstab import results
from longstab.results import build, load

IDS = {
    "text": {"a": ["007", "=1+1", "NA", "é"]},
    "nullable": {"a": pd.array([1, 2, 3, 4], "Int64")},
    "huge": {"a": np.arange(4, dtype=np.uint64) + 2**63},
    "float": {"a": [0.5, 1, 2, 3]},
    "category": {"a": pd.Categorical(list("abcd"), list("abcdz"))},
    "columns": {"a": list("xxyy"), "b": [1, 2, 1, 2]},
    "zoned": {"a": pd.date_range("2020-01-01", periods=4, tz="Europe/Paris")},
    "period": {"a": pd.period_range("2020-01", periods=4, freq="M")},
}


def with_ids(kind):
    visits = pd.DataFrame(IDS[kind]).merge(pd.DataFrame({"t": [0, 1]}), how="cross").assign(y=[0, 1, 0, 2, 5, 5, 6, 5])
    options = {"representations": ["ols", "slope"], "clusterer": "kmeans", "n_boot": 4, "rng": 0, "n_jobs": 1}
    return longstab.stability(visits, id=list(IDS[kind]), time="t", y="y", k=2, **options)


@pytest.mark.slow
@pytest.mark.parametrize("kind", IDS)
def test_ids_of_every_type_come_back(tmp_path, kind):
    ds = with_ids(kind)
    ds.longstab.save(tmp_path / "r.nc")
    loaded, ids = load(tmp_path / "r.nc"), ds.indexes["subject"]
    xr.testing.assert_identical(loaded, ds)
    assert list(results.panel_of(loaded).ids) == list(ids)
    assert loaded.labels.sel(subject=ids[2]).equals(ds.labels.isel(subject=2))
    frame = loaded.longstab.subjects()
    assert (set(frame.index), frame.index.name) == (set(ids), "/".join(IDS[kind]))
    assert loaded.longstab.select(subjects=ids[1:3]).sizes["subject"] == 2


def test_a_slice_is_saved_with_its_own_statistics(tmp_path):
    ds = build(made_up_run(evaluate="in_bag"), np.arange(40) % 2)
    ds.sel(representation="ols").longstab.save(tmp_path / "r.nc")
    xr.testing.assert_identical(load(tmp_path / "r.nc"), ds.longstab.select("ols"))


def test_other_kinds_come_back(tmp_path):
    ds = xr.Dataset(
        {"p_value": 0.03, "found": ("case", [True, False]), "lag": ("case", [1, 2], {"units": "days"})},
        {"case": np.array([None, 2.5]), "word": ("case", ["a", "b"])},
        results.provenance("controls", {"k": 2}),
    )
    ds.longstab.save(tmp_path / "r.nc")
    xr.testing.assert_identical(load(tmp_path / "r.nc"), ds)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    ds = build(made_up_run(n=4))
    ds.longstab.save(tmp_path / "r.nc")
    with pytest.raises(TypeError):
        ds.assign_attrs(note=object()).longstab.save(tmp_path / "r.nc")
    assert [path.name for path in tmp_path.iterdir()] == ["r.nc"]
    xr.testing.assert_identical(load(tmp_path / "r.nc"), ds)
    with pytest.raises(FileNotFoundError, match="no folder"):
        ds.longstab.save(tmp_path / "absent" / "r.nc")


def test_files_that_are_no_results_are_refused(tmp_path):
    path = tmp_path / "r.nc"
    with pytest.raises(FileNotFoundError, match="no file"):
        load(path)
    for content in b"id,time\n", (Path(__file__).parent / "format_1.nc").read_bytes()[:9000]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged, or is not"):
            load(path)
    for attrs, message in ({}, "not a result"), ({"kind": "stability", "format_version": 9}, "format 9.*Upgrade"):
        xr.Dataset(attrs=attrs).to_netcdf(path, engine="h5netcdf")
        with pytest.raises(ValueError, match=message):
            load(path)


def test_a_file_in_format_1_always_loads():
    # Saved by version 0.1.0 from the chicks on diet 1, with k=2, n_boot=10 and rng=0. It must never be written again.
    ds = load(Path(__file__).parent / "format_1.nc")
    assert ds.coclustering.values == pytest.approx(brute_force.coclustering(ds.boot_labels.values))
    assert ds.longstab.summary().startswith("20 subjects, k = 2")
    assert "longstab 0.1.0" in ds.longstab.methods()
    assert results.build(results.run_of(ds)).ari.values == pytest.approx(ds.ari.values)
    assert ds.longstab.select("ols").longstab.subjects().shape[0] == 20


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["text", "nullable", "huge", "columns"])
def test_r_reads_ids_and_pairs(tmp_path, kind):
    rscript = require_program("Rscript")
    if subprocess.run([rscript, "-e", "library(ncdf4)"], capture_output=True).returncode:
        missing("R has no ncdf4")
    ds = with_ids(kind)
    ds.longstab.save(tmp_path / "r.nc")
    script = 'f <- ncdf4::nc_open("r.nc"); cat(f$dim$subject$vals[1:3], ncdf4::ncvar_get(f, "coclustering")[1, 3, 2])'
    *ids, share = subprocess.check_output([rscript, "-e", script], cwd=tmp_path, text=True).split()
    assert ids == [str(each) for each in ds.subject.values[:3]]
    assert float(share) == pytest.approx(ds.coclustering[1, 2, 0].item(), abs=1e-6)
