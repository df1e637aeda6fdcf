import numpy as np
import pytest
from matplotlib.figure import Figure
from panels import dying
from sklearn.decomposition import PCA
from statsmodels.duration.survfunc import CumIncidenceRight

import longstab
from longstab.plotting.classes import _keep_to_the_data

PANEL = longstab.simulate.classes(n=60, separation=3, rng=0)
COLUMNS = {"id": "id", "time": "time", "y": "y", "k": 2, "rng": 0}


@pytest.fixture(scope="module")
def fit():
    return longstab.fit(PANEL, **COLUMNS)


def lines(ax, label):
    return [each.get_xydata() for each in ax.lines if each.get_label() == label]


def band(ax, cluster):
    """Its lower and upper ends, in the order of time."""
    points = ax.collections[cluster].get_paths()[0].vertices
    heights = [points[points[:, 0] == time, 1] for time in np.unique(points[:, 0])]
    return [each.min() for each in heights], [each.max() for each in heights]


def legend(ax):
    return " ".join(" ".join(text.get_text() for text in ax.figure.legends[0].get_texts()).split())


def test_the_classes_show_the_curves_with_their_bands_and_shares(fit, tmp_path):
    fit.longstab.save(tmp_path / "model.nc", data=False)
    model = longstab.load(tmp_path / "model.nc")
    for result in fit, model:
        ax = result.longstab.plot_classes(level=0.8)
        for cluster, curve in fit.longstab.curves(level=0.8).groupby("cluster"):
            np.testing.assert_allclose(lines(ax, f"cluster {cluster}")[0], curve[["time", "estimate"]])
            np.testing.assert_allclose(band(ax, cluster), curve[["low", "high"]].T)
            share, size = fit.class_share[cluster].item(), np.sum(fit.labels.values == cluster)
            assert f"cluster {cluster} ({share:.0%}, n = {size})" in legend(ax)
        assert "80% confidence band, taking k and the model as true" in legend(ax)
        assert bool(lines(ax, "observed")) == (result is fit)


def test_observed_means_are_weighted_by_the_posterior(fit):
    wide = PANEL.pivot(index="id", columns="time", values="y")
    for cluster, points in enumerate(lines(fit.longstab.plot_classes(), "observed")):
        means = np.average(wide, axis=0, weights=fit.model_posterior[:, cluster])
        np.testing.assert_allclose(points, np.column_stack([wide.columns, means]))
    assert not lines(fit.longstab.plot_classes(observed=False), "observed")


def test_without_a_likelihood_the_band_is_the_spread_of_the_replicates():
    ds = longstab.stability(PANEL, representations=["slope", "ols"], clusterer="kmeans", n_boot=9, n_jobs=1, **COLUMNS)
    ax = ds.longstab.plot_classes("ols")
    np.testing.assert_allclose(band(ax, 1), np.quantile(ds.boot_class_curve[1, :, 1, 0], [0.025, 0.975], axis=0))
    assert "not a confidence band" in legend(ax)
    assert "band" not in legend(longstab.fit(PANEL, clusterer="kmeans", **COLUMNS).longstab.plot_classes())


def test_a_slice_of_subjects_cannot_give_errors_and_shows_the_replicates_instead():
    ds = longstab.stability(PANEL, representations="ols", n_boot=5, n_jobs=1, **COLUMNS)
    assert "not a confidence band" in legend(ds.longstab.select(subjects=range(20)).longstab.plot_classes())


@pytest.mark.slow
def test_a_curve_that_rests_on_few_subjects_stretches_neither_end_of_the_axis():
    ax = Figure().subplots()
    ax.plot([0, 1], [0, 10])
    ax.plot([0, 1], [0, 1e6], linestyle="--")
    _keep_to_the_data(ax)
    assert ax.get_ylim() == pytest.approx((-0.75, 15.75))


def test_each_outcome_has_a_panel():
    both = PANEL.assign(z=100 - PANEL.y + np.random.default_rng(0).normal(size=len(PANEL)))
    model = longstab.fit(both, **COLUMNS | {"y": ["y", "z"]})
    axes, curves = model.longstab.plot_classes(), model.longstab.curves().query("outcome == 'z' and cluster == 1")
    assert [ax.get_ylabel() for ax in axes] == ["y", "z"]
    np.testing.assert_allclose(band(axes[1], 1), curves[["low", "high"]].T)
    assert model.longstab.plot_classes(outcome="z").get_ylabel() == "z"
    assert [ax.get_ylabel() for ax in model.longstab.plot_trajectories()[:, 0]] == ["y", "z"]
    for ax, outcome in zip(model.longstab.plot_subject(7), "yz", strict=False):
        np.testing.assert_allclose(lines(ax, "visits")[0], both.loc[both.id == 7, ["time", outcome]])


def test_what_rests_on_few_subjects_can_be_withheld(fit):
    late = PANEL[(PANEL.time < 1) | (PANEL.id < 4)]
    model = longstab.fit(late, **COLUMNS)
    ax = model.longstab.plot_classes(min_subjects=5)
    assert [len(each) for each in lines(ax, "observed")] == [7, 7]
    assert "fewer than 5 subjects are withheld" in " ".join(ax.figure.legends[0].get_title().get_text().split())
    ax = fit.longstab.plot_classes(min_subjects=fit.cluster_size.max().item())
    small = fit.cluster_size.argmin("cluster").item()
    assert [np.isnan(lines(ax, f"cluster {c}")[0][:, 1]).all() for c in (small, 1 - small)] == [True, False]
    assert not ax.collections[small].get_paths()


def test_survival_is_drawn_with_its_band():
    joint = longstab.GrowthMixture(event=("end", "died"))
    model = longstab.fit(dying(0, n=100, apart=3), clusterer=joint, **COLUMNS)
    ax = model.longstab.plot_survival(level=0.8)
    for cluster, curve in model.longstab.survival(level=0.8).groupby("cluster"):
        np.testing.assert_allclose(lines(ax, f"cluster {cluster}")[0], curve[["time", "estimate"]])
        np.testing.assert_allclose(band(ax, cluster), curve[["low", "high"]].T)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("end", "chance of no event (died)")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning:statsmodels")  # Its variances, where nobody is left.
def test_competing_events_get_a_panel_each_with_the_observed_curves_and_numbers_at_risk():
    patients, call = longstab.datasets.pbcseq(), {"id": "id", "time": "years", "y": "log_bili", "k": 2, "rng": 0}
    patients["end"] = patients["futime"] / 365.25
    joint = longstab.GrowthMixture(event=("end", "status"))
    both = longstab.stability(patients, **call, clusterer=[joint, "group_based"], representations="ols", n_boot=3)
    early = longstab.fit(patients[patients.years <= 2], **call, clusterer="growth")
    outside = longstab.external(early, data=patients, outcome="end", event="status", landmark=2, rng=0)
    for result, landmark in (both.sel(clusterer="growth"), 0), (outside, 2):
        people = patients.groupby("id").first().loc[result.subject].assign(label=result.labels.values.ravel())
        classes = [own for _, own in people[(people.end > landmark) & (people.label >= 0)].groupby("label")]
        for cause, ax in enumerate(result.longstab.plot_survival()):
            assert ax.get_title() == f"status = {cause + 1}"
            for own, steps in zip(classes, lines(ax, "observed"), strict=True):
                expected = CumIncidenceRight(own.end, own.status)
                np.testing.assert_allclose(
                    steps[1:], np.column_stack([expected.times, expected.cinc[cause]]), atol=1e-12
                )
            at_risk = [str((own.end >= tick).sum()) for own in classes for tick in ax.get_xticks()]
            assert [text.get_text() for text in ax.texts[1:]] == at_risk


def test_curves_on_another_scale_are_not_set_beside_the_observed_values():
    ax = longstab.fit(PANEL, representation=longstab.OLS(center=True), **COLUMNS).longstab.plot_classes()
    assert (ax.get_ylabel(), lines(ax, "observed")) == ("y (centred)", [])


def test_a_transformers_classes_are_drawn():
    model = longstab.fit(PANEL, representation=PCA(2), **COLUMNS)
    assert len(lines(model.longstab.plot_classes(), "observed")) == 2


def test_the_plots_of_subjects_speak_of_no_replicates(fit):
    axes = fit.longstab.plot_trajectories()
    assert [ax.get_title() for ax in axes] == [f"cluster {c}\nn = {n}" for c, n in enumerate(np.bincount(fit.labels))]
    assert legend(axes[0]) == "subject mean curve"
    _, lower = fit.longstab.plot_subject()
    least_certain = fit.longstab.subjects().iloc[0]
    np.testing.assert_allclose([bar.get_width() for bar in lower.patches], [*least_certain.filter(like="posterior")])
    assert lower.get_xlabel().startswith("posterior")
    assert fit.longstab.plot_subject(0, 1)[0].get_title().endswith("{} and {}".format(*fit.labels.values[:2]))
