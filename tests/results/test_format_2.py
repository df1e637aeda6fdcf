"""Every kind of result that longstab 0.2.0 could save. format_2/make.py says how each was made."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import longstab
from longstab.results.migrations import FORMAT_VERSION, with_spec_options

pytestmark = pytest.mark.slow

FOLDER = Path(__file__).parent / "format_2"
NEW = pd.read_csv(FOLDER / "new.csv").drop(columns=["end", "died"])
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
NAMES = sorted(path.name.removesuffix(".nc.gz") for path in FOLDER.glob("*.nc.gz"))


@pytest.fixture
def path(name, tmp_path):
    path = tmp_path / "result.nc"
    path.write_bytes(gzip.decompress((FOLDER / f"{name}.nc.gz").read_bytes()))
    return path


@pytest.mark.parametrize("name", NAMES)
def test_it_opens_whole_is_summarised_and_is_saved_again(path):
    ds, raw = longstab.load(path), xr.load_dataset(path, engine="h5netcdf", decode_times=False, decode_timedelta=False)
    for name, variable in raw.variables.items():
        if not name.endswith("__json") and variable.dtype.kind in "biuf":
            np.testing.assert_array_equal(ds[name].values.ravel(), variable.values.ravel(), err_msg=name)
    assert ds.attrs["format_version"] == FORMAT_VERSION

    ds.longstab.save(path.with_name("again.nc"))
    again = longstab.load(path.with_name("again.nc"))
    xr.testing.assert_identical(again, ds)
    assert again.longstab.summary()


@pytest.mark.parametrize("name", EXPECTED)
def test_it_predicts_and_estimates_what_its_own_release_did(name, path):
    ds, expected = longstab.load(path), EXPECTED[name]
    predicted = ds.longstab.predict(NEW, n_jobs=1)
    np.testing.assert_array_equal(predicted.labels, expected["labels"])
    np.testing.assert_allclose(predicted.model_posterior, expected["model_posterior"], atol=0.01)
    estimates = ds.longstab.parameters().estimate.to_numpy()
    for estimate in np.array(expected["estimate"])[np.isfinite(expected["estimate"])]:
        assert np.isclose(estimates, estimate).any()


@pytest.mark.parametrize("name", ["stability"])
def test_a_step_can_rewrite_a_specification_wherever_it_is_stored(path):
    ds = with_spec_options(longstab.load(path), "ols", lambda options: options | {"added": 1})
    assert json.loads(ds.attrs["settings"])["representations"]["ols"]["options"]["added"] == 1
