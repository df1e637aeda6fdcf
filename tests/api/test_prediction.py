"""Parts of a result, and a result without its data, still assign new subjects."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from panels import COLUMNS, RAGGED, run
from sklearn.cluster import KMeans

import longstab
from longstab.clustering.method import BoundMethod

NEW = longstab.simulate.classes(n=25, separation=2, keep=(1, 8), jitter=0.3, rng=1)
FRAME = longstab.simulate.classes(n=60, separation=2, rng=0, **RAGGED)


@pytest.fixture(scope="module", params=[{"clusterer": "gmm"}, {"clusterer": "kmeans", "resampling": "noise"}], ids=str)
def ds(request):
    return run(FRAME, k=3, representations=["bspline", "ols"], **request.param)


def test_predicting_fits_nothing(ds, monkeypatch):
    monkeypatch.delattr(BoundMethod, "fit")
    np.testing.assert_array_equal(ds.longstab.predict(FRAME).labels, ds.labels)


@pytest.mark.parametrize("chosen", ["ols", ["ols"], ["ols", "bspline"]], ids=str)
def test_a_slice_of_representations_predicts_as_in_the_whole(ds, chosen):
    whole, part = ds.longstab.predict(NEW), ds.sel(representation=chosen).longstab.predict(NEW)
    for name in "labels", "model_posterior", "label_frequency", "ambiguous", "penalised":
        xr.testing.assert_equal(part[name], whole[name].sel(representation=chosen))


def test_a_slice_of_subjects_keeps_the_fits_to_all(ds):
    for part in ds.isel(subject=slice(5, 20)), ds.longstab.select(subjects=[3, 9, 4]):
        xr.testing.assert_equal(*(each.longstab.predict(NEW).drop_vars("settings_key") for each in (part, ds)))


@pytest.mark.parametrize("chosen", [[0, 1, 2], [9, 2, 5], 7], ids=str)
def test_a_slice_of_replicates_counts_only_those(ds, chosen):
    predicted = ds.isel(replicate=chosen).longstab.predict(FRAME)
    labels = ds.boot_labels.isel(replicate=np.atleast_1d(chosen))
    np.testing.assert_allclose(predicted.label_frequency, (labels.values[..., None] == np.arange(3)).mean(axis=1))
    np.testing.assert_array_equal(predicted.labels, ds.labels)


def private_frame(design):
    """With an outlier and a subject that is left out, whose ids a result keeps as well."""
    frame = longstab.simulate.classes(n=60, separation=4, rng=0, **design)
    frame.loc[3, "y"] = 777.125
    frame.loc[frame.id == 59, "y"] = np.nan
    return frame.assign(id="patient-" + frame.id.astype(str), site="clinic-" + (frame.id % 12).astype(str))


MAKERS = {
    "stability": (lambda frame: run(frame, groups="site", truth="group"), RAGGED),
    "raw": (lambda frame: run(frame, representations=["raw", "fpca"], clusterer="kmeans"), {}),
    "fit": (lambda frame: longstab.fit(frame, **COLUMNS, k=2, clusterer="growth", groups="site", rng=0), RAGGED),
}


@pytest.mark.slow
@pytest.mark.parametrize(("make", "design"), MAKERS.values(), ids=MAKERS)
def test_a_model_without_its_data_holds_no_subject_and_gives_the_same_answers(make, design, tmp_path):
    full = make(frame := private_frame(design))
    assert full.outlier.sum() == full.sizes["left_out"] == 1
    full.longstab.save(path := tmp_path / "model.nc", data=False)

    raw = xr.load_dataset(path, engine="h5netcdf")
    lengths = {length for name, length in raw.sizes.items() if name not in ("parameter", "axis")}
    assert not lengths & {frame.y.count(), 59, 60}
    texts = [str(each.attrs) for each in (raw, *raw.variables.values())]
    texts += [str(each.values.tolist()) for each in raw.variables.values() if each.dtype.kind in "OUS"]
    text = " ".join(texts)
    assert "patient-" not in text
    assert "clinic-" not in text
    numbers = [each.values.ravel() for each in raw.variables.values() if each.dtype.kind == "f"]
    numbers = np.concatenate([*numbers, np.array(re.findall(r"-?\d+\.\d+(?:e-?\d+)?", text), float)])
    private = np.concatenate([frame.y.dropna(), full.features.values.ravel()])
    assert not np.isclose(private[:, None], np.unique(numbers), rtol=1e-11, atol=0).any()

    model, new = longstab.load(path), NEW if design else longstab.simulate.classes(n=9, rng=1)
    ours, theirs = (each.longstab.predict(new).drop_vars("settings_key").drop_dims("grid") for each in (model, full))
    xr.testing.assert_allclose(ours, theirs, atol=1e-3)  # Knots at one subject's time have moved a little.
    for name in np.ravel(full.representation):
        pd.testing.assert_frame_equal(model.longstab.parameters(name), full.longstab.parameters(name), rtol=0.03)
        pd.testing.assert_frame_equal(*(each.longstab.curves([0.1, 0.5], name) for each in (model, full)), atol=1e-3)


def test_an_outside_estimator_is_not_saved_without_its_data(tmp_path):
    with pytest.raises(ValueError, match="outside estimator"):
        run(FRAME, representations="ols", clusterer=KMeans(n_init=1)).longstab.save(tmp_path / "model.nc", data=False)
    assert not list(tmp_path.iterdir())


def test_a_prediction_is_plotted_and_tabulated_as_its_fit_is():
    frame = FRAME.assign(x=FRAME.id % 5)
    model = longstab.fit(frame, **COLUMNS, k=2, representation="ols", clusterer="growth", rng=0)
    predicted = model.longstab.predict(frame)
    for name, options in ("classification", {}), ("baseline", {"data": frame, "variables": ["x"]}):
        ours, theirs = (each.longstab.table(name, **options) for each in (predicted, model))
        assert all("CI" in column for column in theirs.columns.difference(ours.columns))  # Of the fitted shares.
        pd.testing.assert_frame_equal(ours, theirs[ours.columns])
    for ours, theirs in zip(*(each.longstab.plot_classes().lines for each in (predicted, model)), strict=True):
        np.testing.assert_allclose(ours.get_ydata(), theirs.get_ydata())


def test_a_prediction_from_a_run_shows_the_new_subjects(ds):
    predicted = ds.longstab.predict(NEW)
    table = predicted.longstab.table("classification", representation="ols")
    assert table["subjects"].tolist() == np.bincount(predicted.labels.sel(representation="ols"), minlength=3).tolist()


def test_a_prediction_is_related_to_outside_variables_as_its_fit_is():
    frame = FRAME.assign(x=FRAME.id % 5 + FRAME.group)
    model = longstab.fit(frame, **COLUMNS, k=2, representation="ols", clusterer="growth", rng=0)
    both = model.longstab.predict(frame), model
    ours, theirs = (longstab.external(each, "x", data=frame, n_boot=1, rng=0) for each in both)
    np.testing.assert_allclose(ours.outcome_mean, theirs.outcome_mean)
    ours, theirs = (longstab.predictors(each, "x", data=frame).longstab.parameters() for each in both)
    np.testing.assert_allclose(ours.estimate, theirs.estimate)
