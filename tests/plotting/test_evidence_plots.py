import html
import re

import numpy as np
import pytest
from drawn import artists, clashes, points

import longstab
from longstab.report import FIGURES, write_figures

PIPELINE = {"id": "id", "time": "time", "y": "y", "representations": ["ols", "bspline"], "rng": 0, "n_jobs": 1}


@pytest.fixture(scope="module")
def panel():
    return longstab.simulate.classes(n=60, separation=6, rng=0)


@pytest.fixture(scope="module")
def ds(panel):
    return longstab.stability(panel, k=2, n_boot=20, **PIPELINE)


@pytest.fixture(scope="module")
def controls(panel):
    return longstab.controls(panel, k=2, n_controls=19, n_boot=20, n_panels=4, separations=(6, 2), **PIPELINE)


@pytest.fixture(scope="module")
def selection(panel):
    return longstab.select_k(panel, k=3, n_boot=20, n_lrt=0, n_panels=2, **PIPELINE)


@pytest.fixture(scope="module")
def external(ds):
    return longstab.external(ds, ds["features"].values[0, :, 0] + np.random.default_rng(0).normal(size=60))


def test_curves_of_centred_and_normalised_representations_are_on_the_original_scale(panel):
    shaped = {"plain": "ols", "slope": "slope", "shape": longstab.OLS(center=True, normalize=True)}
    shifted = panel.assign(y=panel["y"] + 100)
    ds = longstab.stability(shifted, k=2, n_boot=2, **PIPELINE | {"representations": shaped})
    own = shifted[shifted["id"] == 7]
    for ax in ds.longstab.plot_subject(7)[0]:
        time, fitted = points(ax, "fit").T
        np.testing.assert_allclose(fitted, np.polyval(np.polyfit(own["time"], own["y"], 1), time))
    members = shifted[ds["labels"].sel(representation="slope").values[shifted["id"]] == 0]
    mean = points(ds.longstab.plot_trajectories("slope", clusters=0), "mean curve")
    np.testing.assert_allclose(mean, members.groupby("time")["y"].mean().reset_index())


def test_agreement_sets_the_controls_beside_the_data(ds, controls):
    axes = ds.longstab.plot_agreement(controls)
    means = points(axes[0], "mean")[:, 0].reshape(2, -1)
    np.testing.assert_allclose(means[:, 0], ds["ari"].mean("replicate"))
    np.testing.assert_allclose(means[:, 1:], controls["control_ari"].mean("panel").transpose("representation", ...))
    assert clashes(axes) == []


def test_the_gap_stands_beside_the_controls_gaps(controls):
    axes = controls.longstab.plot_gap()
    upper, lower = axes[:, 1]
    own = controls.sel(representation="bspline")
    counts, edges, _ = upper.patches[0].get_data()
    np.testing.assert_array_equal(counts, np.histogram(own["position"], edges)[0])
    assert counts.sum() == 60
    assert points(lower, "gap")[0, 0] == own["gap"]
    np.testing.assert_allclose(points(lower, "mean")[:, 0], own["control_gap"].mean("draw"))
    assert clashes(axes) == []


def test_power_runs_over_rising_separation(controls):
    axes = controls.longstab.plot_power()
    own = controls.sel(share=0.2, separation=[2, 6])
    np.testing.assert_array_equal(points(axes[1], "power").T, [[2, 6], own["power"]])
    np.testing.assert_array_equal(points(axes[1], "recovery")[:, 1], own["recovery"].values.T.ravel())
    assert clashes(axes) == []
    assert len(artists(controls.sel(representation=["ols"]).longstab.plot_power()[1], "recovery")) == 1
    with pytest.raises(ValueError, match="Select with a list"):
        controls.sel(representation="ols").longstab.plot_power()


def test_the_choice_of_k_is_ringed(selection):
    axes = selection.longstab.plot_select_k()
    upper, lower = axes[:, 0]
    own = selection.sel(representation="ols")
    np.testing.assert_allclose(points(upper, "bic")[:, 1], own["bic"] - own["bic"].min())
    assert points(upper, "choice")[0].tolist() == [own["bic"].idxmin(), 0]
    np.testing.assert_array_equal(points(lower, "ari")[:, 1], own["ari"])
    bar, controlled = lower.containers[0][1], own["control_ari"].sel(k=2).values
    assert [bar.get_y(), bar.get_y() + bar.get_height()] == pytest.approx([controlled.min(), controlled.max()])
    assert clashes(axes) == []


def test_without_a_likelihood_or_controls_only_stability_is_drawn(panel):
    selection = longstab.select_k(panel, k=3, n_boot=10, n_panels=0, clusterer="kmeans", **PIPELINE)
    assert [ax.get_ylabel() for ax in selection.longstab.plot_select_k()] == ["mean ARI", ""]


def test_outside_gains_and_effects(external):
    gains, effects = axes = external.longstab.plot_external()
    np.testing.assert_allclose(points(gains, "estimate")[:, 0], external["gain"].values[:, 1:].ravel())
    # This outcome follows the level, so where that is noticed the uncorrected effect comes first.
    both = external.isel(cluster=1, contrast=0)[["effect", "uncorrected_effect"]].to_array().values.T
    expected = np.where(external["dependence_p_value"].values[:, None] <= 0.05, both[:, ::-1], both)
    np.testing.assert_allclose(points(effects, "estimate")[:, 0], expected.ravel())
    errors = external.isel(representation=0, cluster=1, contrast=0)[["effect_total_se", "uncorrected_total_se"]]
    lengths = np.diff(points(effects, "error")[:4, 0])[::2]
    np.testing.assert_allclose(np.sort(lengths), 2 * np.sort(errors.to_array()))
    assert clashes(axes) == []


def test_the_time_to_an_event_is_not_called_the_outcome(panel, ds):
    data = panel.assign(end=20 + panel["id"], died=panel["id"] % 3 > 0)
    _, effects = longstab.external(ds, "end", event="died", landmark=20, data=data).longstab.plot_external()
    assert effects.get_title() == "effect on died"


def test_each_k_has_the_classes_of_its_fit(panel, selection):
    axes = selection.longstab.plot_classes("bspline")
    assert [len(artists(ax, "observed")) for ax in axes] == [1, 2, 3]
    model = longstab.fit(panel, id="id", time="time", y="y", k=2, representation="bspline", rng=0)
    for label in "cluster 0", "cluster 1", "observed":
        np.testing.assert_allclose(points(axes[1], label), points(model.longstab.plot_classes(), label), atol=1e-3)
    assert axes[1].get_title().endswith(", ".join(f"{share:.0%}" for share in model.class_share.values))
    assert len({ax.get_ylim() for ax in axes}) == 1
    assert clashes(axes) == []
    assert selection.longstab.plot_classes(k=3).get_title().startswith("k = 3, BIC")


@pytest.mark.slow
def test_the_report_takes_in_all_evidence(ds, controls, selection, external, tmp_path):
    evidence = {"controls": controls, "select_k": selection, "external": external}
    text = html.unescape(ds.longstab.report(tmp_path / "report.html", **evidence).read_text("utf-8"))
    files = write_figures(ds, tmp_path / "figures", "svg", **evidence)
    assert [path.stem for path in files] == [name for name in FIGURES if name in {path.stem for path in files}]
    assert {"each_k", "select_k", "gap", "power", "external"} <= {path.stem for path in files}
    assert text.count("<figure>") == len(files)
    words = " ".join(re.sub("</?t[dh].*?>", " ", text).split())
    for result in evidence.values():
        assert " ".join(result.longstab.summary().splitlines()[0].split()) in words
    for frame in selection.longstab.table("k"), external.longstab.table("effects"):
        assert all(f">{heading}</th>" in text for heading in frame)


def test_the_report_refuses_evidence_on_other_data(ds, controls, tmp_path):
    renamed = controls.assign_attrs(settings=controls.attrs["settings"].replace('"y": ["y"]', '"y": ["z"]'))
    with pytest.raises(ValueError, match=r"was run with y=\['z'\]"):
        ds.longstab.report(tmp_path / "report.html", renamed)
    with pytest.raises(ValueError, match="other subjects"):
        ds.longstab.report(tmp_path / "report.html", controls.assign_coords(subject=np.arange(60) + 100))
    assert not list(tmp_path.iterdir())
