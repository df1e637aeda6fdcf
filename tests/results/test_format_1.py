"""Every kind of result that longstab 0.1.0 could save. format_1/make.py says how each was made."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import longstab
from longstab.mixture.search import Search

pytestmark = pytest.mark.slow

FOLDER = Path(__file__).parent / "format_1"
NEW = pd.read_csv(FOLDER / "new.csv", parse_dates=["date"])
PREDICTIONS = json.loads((FOLDER / "predictions.json").read_text())
OTHER_KINDS = ["predict", "select_k", "controls", "external", "study", "compare_mclust", "compare_lme4"]
BUILT_IN = [name for name in PREDICTIONS if name != "outside"]


@pytest.fixture
def path(name, tmp_path):
    path = tmp_path / "result.nc"
    path.write_bytes(gzip.decompress((FOLDER / f"{name}.nc.gz").read_bytes()))
    return path


def saved_again(ds, path, **options):
    ds.longstab.save(path.with_name("again.nc"), **options)
    return longstab.load(path.with_name("again.nc"))


def check_predictions(ds, name):
    predicted = ds.longstab.predict(NEW, n_jobs=1)
    np.testing.assert_array_equal(predicted.labels, PREDICTIONS[name]["labels"])
    # With "noise" the frequencies hang on which random numbers a new subject gets. With "growth", half of the draws
    # give the second principal component no variance, and the release left its direction to rounding.
    alike = slice({"noise": 0, "growth": 1}.get(name))
    np.testing.assert_allclose(predicted.label_frequency[alike], np.array(PREDICTIONS[name]["label_frequency"])[alike])


@pytest.mark.parametrize("name", [*PREDICTIONS, *OTHER_KINDS])
def test_it_opens_whole_is_summarised_and_is_saved_again(name, path):
    ds, raw = longstab.load(path), xr.load_dataset(path, engine="h5netcdf", decode_times=False, decode_timedelta=False)
    assert (raw.attrs["format_version"], ds.attrs["kind"]) == (1, name if name in OTHER_KINDS else "stability")
    raw = raw.drop_vars("left_out__json", errors="ignore")  # It restores the type of an empty list of ids.
    for variable in raw.variables:
        xr.testing.assert_equal(ds[variable].variable, raw[variable].variable)

    again = saved_again(ds, path)
    xr.testing.assert_identical(again, ds)
    assert again.longstab.summary() == ds.longstab.summary()
    assert all(each in ds.longstab.summary(details=True) for each in np.ravel(raw.get("representation", [])))


@pytest.mark.parametrize("name", PREDICTIONS)
def test_it_predicts_what_its_own_release_did(name, path):
    check_predictions(saved_again(longstab.load(path), path), name)


@pytest.mark.parametrize("name", BUILT_IN)
def test_its_fits_come_from_its_labels_and_counts_without_a_search(name, path, monkeypatch):
    def refuse(*arguments):
        raise AssertionError("a search began")

    monkeypatch.setattr(Search, "picks", refuse)
    check_predictions(longstab.load(path), name)
    with pytest.raises(AssertionError, match="a search began"):
        longstab.fit(NEW, id="id", time="time", y="y", k=2, clusterer="kmeans")


@pytest.mark.parametrize("name", ["noise"])
def test_its_noisy_replicates_give_their_own_subjects_their_labels(path):
    ds = longstab.load(path)
    own = pd.DataFrame({"id": ds.observed_subject, "time": ds.observed_time, "y": ds.observed_value})
    np.testing.assert_allclose(ds.longstab.predict(own).label_frequency, ds.label_frequency)


@pytest.mark.parametrize("name", PREDICTIONS)
def test_its_parameters_give_its_curves(name, path):
    ds = longstab.load(path)
    for m, representation in enumerate(ds.representation.values):
        table = ds.longstab.parameters(representation)
        assert set(table.query("part == 'curve'").cluster) == set(ds.cluster.values)
        assert table.query("part == 'curve'").estimate.notna().all()
        stored = ds.class_curve.values[m].ravel()
        found = ds.longstab.curves(representation=representation).estimate.to_numpy()
        known = ~np.isnan(stored)
        np.testing.assert_allclose(found[known], stored[known], atol=0.01 * np.ptp(stored[known]))


@pytest.mark.parametrize("name", [name for name in PREDICTIONS if name != "draws"])
def test_it_is_extended(name, path):
    ds = longstab.load(path)
    longer = saved_again(ds.longstab.extend(2, n_jobs=1), path)
    assert longer.sizes["replicate"] == 8
    for variable in "labels", "boot_labels", "boot_counts", "ari", "jaccard":
        xr.testing.assert_allclose(longer.isel(replicate=slice(6))[variable], ds[variable])
    check_predictions(longer.isel(replicate=slice(6)), name)


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name != "transformer"])
def test_it_is_shared_without_its_data(name, path):
    check_predictions(saved_again(longstab.load(path), path, data=False), name)
