"""Results of real fits, read as a user reads them."""

import brute_force
import numpy as np
import pytest
import xarray as xr
from sklearn.decomposition import PCA

import longstab

PANEL = longstab.simulate.classes(n=40, separation=6, sites=8, follow_site=0, rng=0).eval("z = y ** 2")


def run(data=PANEL, **options):
    defaults = {"id": "id", "time": "time", "y": "y", "k": 2, "representations": ["ols", "bspline"]}
    return longstab.stability(data, n_boot=12, rng=0, n_jobs=1, **defaults | options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({}, "because subjects are measured about equally well"),
        ({"resampling": "subsample", "evaluate": "in_bag"}, "12 subsamples (80%, without replacement), evaluated on"),
        ({"groups": "site"}, "of whole groups (site)"),
        ({"y": ["y", "z"], "noise": [0.1, 0.2]}, "measurement noise (SD 0.1 and 0.2)"),
    ],
)
def test_the_protocol_is_described_and_the_result_is_saved(tmp_path, options, phrase):
    ds = run(**options)
    seen = ds.boot_counts.values > 0 if "evaluate" in options else None
    np.testing.assert_allclose(ds.coclustering, brute_force.coclustering(ds.boot_labels.values, seen))
    assert phrase in ds.longstab.summary(details=True)
    assert phrase in ds.longstab.methods()
    ds.longstab.save(tmp_path / "r.nc")
    xr.testing.assert_identical(longstab.load(tmp_path / "r.nc"), ds)


def test_methods_show_options_as_they_are_typed():
    text = run(
        representations={"pca": PCA(2), "shape": longstab.BSpline(df=4, degree=2, center=True)}
    ).longstab.methods()
    assert "estimator=PCA(copy=True" in text
    assert "B-spline with 4 coefficients (centred) (degree=2)" in text
    assert "{" not in text


def test_an_array_is_not_called_trajectories():
    array = PANEL.pivot(index="id", columns="time", values="y").to_numpy()
    text = longstab.stability(array, k=2, n_boot=4, rng=0).longstab.methods()
    assert text.startswith("We clustered 40 subjects (8 visits each)")


def test_predictions_are_summarised_and_saved(tmp_path):
    ds = run()
    predicted = ds.longstab.predict(PANEL.assign(y=PANEL.y.mask(PANEL.id >= 10)))
    predicted.longstab.save(tmp_path / "p.nc")
    text = longstab.load(tmp_path / "p.nc").longstab.summary(details=True)
    for phrase in "10 new subjects", "/".join(map(str, np.bincount(ds.labels[0, :10]))), "Left out: 30 subjects":
        assert phrase in text
    assert "bspline" not in predicted.sel(representation="ols").longstab.summary(details=True)


@pytest.mark.slow
def test_checklist_and_methods_take_in_the_evidence():
    ds, options = run(), {"id": "id", "time": "time", "y": "y", "k": 2, "representations": ["ols"], "rng": 3}
    evidence = {
        "controls": PANEL.longstab.controls(n_controls=19, p_value_only=True, n_jobs=1, **options),
        "select_k": PANEL.longstab.select_k(n_boot=4, n_lrt=0, n_panels=0, n_jobs=1, **options),
        "external": longstab.external(ds, "group", data=PANEL, n_boot=2),
    }
    checklist, methods = ds.longstab.checklist(**evidence), ds.longstab.methods(**evidence)
    assert "MISSING" not in checklist
    assert all(result.longstab.summary(details=True).splitlines()[0] in checklist for result in evidence.values())
    p_value = f"p = {evidence['controls'].p_value.item():.3g}"
    for phrase in "1 and 2 clusters", p_value, "group (a binary outcome)", f"numpy {np.__version__}", "seed 0 (3 for":
        assert phrase in methods
    with pytest.raises(ValueError, match="external= needs"):
        ds.longstab.checklist(external=evidence["controls"])
    for other in {"k": 3}, {"y": "z"}:
        with pytest.raises(ValueError, match=r"controls= was run with y=\['y'\] and k=2"):
            run(**other).longstab.methods(**evidence)


def test_a_frame_passes_itself_on():
    columns = {"id": "id", "time": "time", "y": "y"}
    assert PANEL.longstab.stability(k=2, representations=["ols", "bspline"], n_boot=12, rng=0, **columns).equals(run())
    assert PANEL.longstab.represent(**columns).equals(longstab.represent(PANEL, **columns))


@pytest.mark.slow
def test_a_replication_is_evidence_for_its_first_cohort_alone(tmp_path):
    ds, other = run(clusterer="growth", representations="ols"), longstab.simulate.classes(n=50, separation=6, rng=1)
    again = longstab.replicate(ds, other.assign(id=other.id + 1000), rng=0)
    own, page = ds.longstab, tmp_path / "report.html"
    report = own.report(page, replicate=again).read_text("utf-8")
    texts = own.summary(replicate=again), own.checklist(replicate=again), report
    assert all("In another cohort of 50 subjects" in text for text in texts)
    assert "second cohort of 50 subjects" in own.methods(replicate=again)
    assert len(own.table("replication", replicate=again)) == 2
    with pytest.raises(ValueError, match="replicate= was run on other data"):
        run(other, clusterer="growth", representations="ols").longstab.summary(replicate=again)
