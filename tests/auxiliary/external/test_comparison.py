import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xarray as xr
from scipy.special import expit
from scipy.stats import ttest_1samp

import longstab
from longstab import external, simulate
from longstab.plotting.canvas import offscreen


def analysed(panel, **options):
    """A result, and a row for each of its subjects."""
    options = {"k": 2, "representations": ["ols", "bspline"], "n_boot": 10, "rng": 0, "n_jobs": 1} | options
    ds = longstab.stability(panel, id="id", time="time", y="y", **options)
    people = panel.groupby("id").mean().drop(columns="time")
    rng = np.random.default_rng(1)
    return ds, people.assign(
        age=rng.normal(50, 10, len(people)),
        sex=rng.choice(["f", "m"], len(people)),
        noise=rng.normal(size=len(people)),
        label=ds.labels.values[0],
    )


@pytest.fixture(scope="module")
def classes():
    return analysed(simulate.classes(separation=8, rng=0))


@pytest.fixture(scope="module")
def continuum():
    return analysed(simulate.continuum(spread=3, rng=0))


def drawn(signal, kind):
    """The arguments for an outcome that follows a signal closely."""
    rng = np.random.default_rng(2)
    eta = 1.5 * ((signal - signal.mean()) / signal.std()).to_numpy()
    if kind == "continuous":
        return {"outcome": eta + rng.normal(size=len(eta))}
    if kind == "binary":
        return {"outcome": rng.random(len(eta)) < expit(eta)}
    if kind == "categorical":
        return {"outcome": np.array(list("abc"))[np.argmax(np.outer(eta, [-1, 0, 1]) + rng.gumbel(size=(150, 3)), 1)]}
    death, censoring = rng.exponential(np.exp(-eta)), rng.exponential(3, len(eta))
    return {"outcome": 1 + np.minimum(death, censoring), "event": death <= censoring, "landmark": 1}


KINDS = ["continuous", "binary", "categorical", "survival"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_classes_that_drive_an_outcome_are_preferred(classes, kind):
    ds, people = classes
    found = external(ds, **drawn(people.group, kind))
    assert found.preferred == "classes"
    assert f"with a {kind} outcome" in " ".join(found.longstab.summary().split())


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_severity_score_cut_in_two_is_not_subtypes(continuum, kind):
    ds, people = continuum
    found = external(ds, **drawn(people.score, kind))
    assert found.preferred == "continuous"
    assert "no evidence of subtypes" in found.attrs["verdict"]


def test_an_outcome_that_steps_where_a_continuum_is_cut_is_not_subtypes():
    ds, people = analysed(simulate.continuum(spread=3, rng=0), clusterer="kmeans")
    assert external(ds, **drawn(people.label, "continuous")).preferred == "undecided"


def test_the_two_arms_of_a_curved_continuum_are_not_set_apart():
    ds, people = analysed(simulate.continuum("onset", rng=0))
    found = external(ds, **drawn(expit(8 * people.score), "continuous"))
    assert not found.gap.any()
    assert found.preferred != "classes"


def test_classes_with_unequal_covariances_are_set_apart():
    panel = simulate.classes("slope", separation=10, rng=0)
    panel["y"] += panel.group * np.random.default_rng(1).normal(0, 0.5, 150)[panel.id] * (1 - panel.time / 2)
    ds, people = analysed(panel)
    assert external(ds, **drawn(people.group, "continuous")).preferred == "classes"


@pytest.mark.slow
def test_labels_that_cannot_be_told_from_their_own_axis_decide_nothing():
    ds, people = analysed(simulate.classes(separation=40, rng=0), representations="ols")
    found = [external(ds, 1.5 * people.group + each) for each in np.random.default_rng(3).normal(size=(10, 150))]
    # One in twenty is significant by chance, and scores win clearly, by chance, in about one of ten.
    assert sum("cannot be told apart" in each.attrs["verdict"] for each in found) >= 7


def test_the_test_of_the_labels_is_a_robust_score_test(classes):
    ds, people = classes
    z = people.y + 0.3 * people.noise
    features = pd.DataFrame(ds.features.values[0, :, :2], people.index, ["level", "slope"])
    data = features.assign(z=z, label=people.label, age=people.age)
    products = np.prod([smf.ols(f"{name} ~ level + slope + age", data).fit().resid for name in ("z", "label")], axis=0)
    found = external(ds, "z", data=data, covariates="age")
    # The fit has a weak ridge.
    assert found.labels_p_value[0] == pytest.approx(ttest_1samp(products, 0).pvalue, abs=0.01)


def test_a_score_that_matters_within_classes_is_noticed(classes):
    ds, people = classes
    within = people.y - people.groupby("group").y.transform("mean")
    assert external(ds, people.group + 2 * within + 0.2 * people.noise).preferred in ("both", "continuous")


def test_covariates_explain_away_what_they_carry(classes):
    ds, people = classes
    data = people.assign(ill=3 * people.group + people.noise, **{"known group": people.group})
    adjusted = external(ds, "ill", data=data, covariates="C(Q('known group'))")
    assert external(ds, "ill", data=data).gain.sel(model="classes").min() > 0.5
    assert adjusted.gain.max() < 0.02


@pytest.mark.slow
def test_effects_match_statsmodels_formulas(continuum):
    ds, people = continuum
    survival = drawn(people.score, "survival")
    data = people.assign(z=people.score + people.noise, t=survival["outcome"], e=survival["event"])
    data["b"] = 1 * (data.z > 0)
    cases = {
        "z": (smf.ols("z ~ label + age + sex", data).fit(cov_type="HC1"), {}),
        "b": (smf.logit("b ~ label + age + sex", data).fit(disp=False), {}),
        "t": (smf.phreg("t ~ label + age + sex", data, status="e", ties="efron").fit(), {"event": "e", "landmark": 1}),
    }
    for name, (fit, options) in cases.items():
        found = external(ds, name, data=data, covariates="age + sex", **options).isel(representation=0, contrast=0)
        at = fit.model.exog_names.index("label")
        assert found.uncorrected_effect.values == pytest.approx([0, np.asarray(fit.params)[at]], rel=1e-5)
        assert found.uncorrected_se[1] == pytest.approx(np.asarray(fit.bse)[at], rel=1e-5)


def test_label_uncertainty_is_the_spread_over_replicates(continuum):
    ds, people = continuum
    found = external(ds, "score", data=people, baseline=["age", "sex"]).isel(representation=0)
    boot = ds.boot_labels.values[0]
    differences = [people.score[row == 1].mean() - people.score[row == 0].mean() for row in boot]
    # The replicates' effects come from the fits with a weak ridge.
    assert found.effect_label_sd[1, 0] == pytest.approx(np.nanstd(differences, ddof=1), rel=0.1)
    ages = found.sel(baseline="age")
    assert ages.baseline_label_sd.values == pytest.approx(
        pd.DataFrame(people.age.groupby(row).mean() for row in boot).std()
    )
    by_cluster = people.groupby("label")
    assert ages.baseline_mean.values == pytest.approx(by_cluster.age.mean())
    assert ages.baseline_sd.values == pytest.approx(by_cluster.age.std())
    assert found.baseline_mean.sel(baseline="sex = f").values == pytest.approx(
        by_cluster.sex.agg(lambda s: np.mean(s == "f"))
    )
    assert "sex = m" in found.longstab.summary()


def test_labels_that_the_replicates_do_not_repeat_decide_nothing(classes):
    ds, people = classes
    shuffled = np.random.default_rng(0).permuted(ds.boot_labels.values, axis=2)
    found = external(ds.assign(boot_labels=ds.boot_labels.copy(data=shuffled)), **drawn(people.group, "continuous"))
    assert (found.preferred, found.label_support.max()) == ("undecided", 0)


def test_failed_replicates_are_counted_and_not_used(classes):
    ds, people = classes
    found = external(ds.assign(fit_status=ds.fit_status.where(ds.replicate > 2, 2)), people.noise)
    assert found.n_failed_replicates.values.tolist() == [3, 3]
    assert found.boot_gain.isnull().sum() == 6


def test_folds_keep_groups_whole():
    panel = simulate.classes(separation=8, sites=15, site_effect=0.1, rng=0)
    ds, people = analysed(panel, groups="site")
    # An outcome of the site alone, which the classes follow: 15 observations, not 150.
    of_site = np.random.default_rng(0).normal(size=15)[people.site.astype(int)] + people.group
    found = external(ds, of_site)
    assert people.assign(fold=found.fold).groupby("site").fold.nunique().max() == 1
    assert len(set(found.fold.values)) == 10
    expected = smf.ols("z ~ label", people.assign(z=of_site)).fit(cov_type="cluster", cov_kwds={"groups": people.site})
    assert found.uncorrected_se[0, 1, 0] == pytest.approx(expected.bse["label"])
    naive = external(analysed(panel)[0], of_site)
    assert (found.gain_se > 2 * naive.gain_se).sel(model="classes").all()
    with pytest.raises(ValueError, match="4 groups"):
        external(ds, of_site.where(people.site < 4))


@pytest.mark.slow
def test_the_landmark_rule():
    visits = longstab.datasets.pbcseq().assign(end=lambda d: d.futime / 365.25, died=lambda d: d.status == 2)
    options = {"id": "id", "time": "years", "y": "log_bili", "k": 2, "representations": ["ols"], "n_boot": 4, "rng": 0}
    survival = {"data": visits, "event": "died", "landmark": 2}
    with pytest.raises(ValueError, match="after the landmark 2"):
        external(longstab.stability(visits, **options), "end", **survival)
    ds, people = longstab.stability(visits[visits.years <= 2], **options), visits.groupby("id").first()
    found = external(ds, "end", **survival, baseline="albumin")
    assert found.n_event_before_landmark == np.sum((people.end <= 2) & people.died) == 33
    assert found.n_censored_before_landmark == np.sum((people.end <= 2) & ~people.died)
    assert np.array_equal(found.fold >= 0, (people.end > 2) & ~ds.outlier.values)
    assert found.baseline_mean.values[0, 0] == pytest.approx(people.albumin.groupby(ds.labels.values[0]).mean())
    assert "Read at each subject's first visit: albumin" in " ".join(found.longstab.summary().split())
    with pytest.warns(UserWarning, match="unit"):
        external(ds, "futime", **survival)


@pytest.mark.slow
def test_every_way_to_give_an_outcome_agrees(classes):
    ds, people = classes
    z = (people.group + people.noise).rename("z")
    expected = external(ds, z).gain
    long = pd.concat([z.reset_index()] * 2).sample(frac=1, random_state=0)
    for given in z[::-1], z.to_dict(), z.to_numpy(), z.to_xarray().rename(id="subject"), 1e6 * z - 3, z.astype(str):
        xr.testing.assert_allclose(external(ds, given).gain, expected)
    xr.testing.assert_allclose(external(ds, "z", data=long).gain, expected)


def test_missing_values_are_counted_and_the_result_is_saved(classes, tmp_path):
    ds, people = classes
    data = people.assign(age=people.age.mask(people.index < 12)).iloc[5:]
    found = external(ds, "noise", data=data, covariates=["age"])
    assert (found.n_missing_outcome, found.n_missing_covariates, found.n_used) == (5, 7, 138)
    found.longstab.save(tmp_path / "e.nc")
    xr.testing.assert_identical(longstab.load(tmp_path / "e.nc"), found)
    assert "7 with a missing covariate" in " ".join(ds.longstab.checklist(external=found).split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"outcome": "height"}, "height"),
        ({"outcome": "age", "data": None}, "as data="),
        ({"outcome": np.zeros(7)}, "150 subjects"),
        ({"outcome": np.ones(150)}, "same for every subject|constant"),
        ({"outcome": np.arange(150) < 3}, "all but 3"),
        ({"outcome": np.r_[np.inf, np.arange(149)]}, "infinite"),
        ({"outcome": ["?", *range(149)]}, "mixes numbers with text"),
        ({"outcome": {"a": 1, "b": 2}}, "No id"),
        ({"outcome": pd.Series(np.arange(300.0))}, "row numbers"),
        ({"outcome": {i: i for i in range(9)}}, "Only 9 subjects"),
        ({"outcome": pd.Series([1, 2], pd.Index([0, 0], name="id"))}, "one value a subject"),
        ({"outcome": "age", "kind": "count"}, "kind must be"),
        ({"outcome": "age", "kind": "categorical"}, "150 categories"),
        ({"outcome": "age", "event": "group"}, "needs landmark="),
        ({"outcome": "age", "landmark": 1}, "needs event="),
        ({"outcome": "age", "event": "noise", "landmark": 1}, "1 or True where it happened"),
        ({"outcome": "age", "covariates": "height"}, "no column 'height'"),
        ({"outcome": "age", "covariates": "age ~ sex"}, "right side"),
        ({"outcome": "age", "covariates": "np.log(noise)"}, "not finite"),
        ({"outcome": "age", "covariates": "noise + I(-noise)"}, "collinear with 'noise'"),
        ({"outcome": "age", "n_boot": 0}, "n_boot"),
    ],
)
def test_bad_input_is_named(classes, arguments, message):
    ds, people = classes
    with pytest.raises(ValueError, match=message):
        external(ds, **{"data": people} | arguments)


def test_a_fit_gives_what_the_reference_of_a_run_gives(classes, tmp_path):
    ds, people = classes
    model = longstab.fit(simulate.classes(separation=8, rng=0), id="id", time="time", y="y", k=2, rng=0)
    options = {"data": people.assign(z=2 * people.group + people.noise), "covariates": "age", "baseline": "sex"}
    found, expected = external(model, "z", **options), external(ds.longstab.select("ols"), "z", **options)
    for name in "gain", "effect", "effect_se", "baseline_mean":
        xr.testing.assert_allclose(found[name], expected[name], rtol=1e-4)
    assert (found.preferred, found.sizes["replicate"]) == ("classes", 0)
    assert "no replicates" in " ".join(found.longstab.summary().split())
    found.longstab.save(tmp_path / "e.nc")
    xr.testing.assert_identical(longstab.load(tmp_path / "e.nc"), found)


def test_results_without_clusters_or_subjects_are_refused(classes, tmp_path):
    ds, people = classes
    with pytest.raises(ValueError, match="k=1"):
        external(longstab.fit(simulate.classes(rng=0), id="id", time="time", y="y", k=1), people.noise)
    ds.longstab.save(tmp_path / "model.nc", data=False)
    with pytest.raises(ValueError, match="without its data"):
        external(longstab.load(tmp_path / "model.nc"), people.noise)
    with pytest.raises(TypeError, match="Did you mean 'covariates'"):
        external(ds, people.noise, covariate="age")


def test_a_result_in_format_1_is_described_and_drawn(tmp_path):
    packed = Path(__file__).parents[2] / "results" / "format_1" / "external.nc.gz"
    (tmp_path / "old.nc").write_bytes(gzip.decompress(packed.read_bytes()))
    found = longstab.load(tmp_path / "old.nc")
    own = found.sel(representation=found.attrs["representation"]).isel(cluster=1, contrast=0)
    assert f"cluster uncorrected 1 {own.effect:.3g} ({own.effect_total_se:.2g})" in " ".join(
        found.longstab.summary().split()
    )
    with offscreen():
        assert (
            " ".join(found.longstab.plot_external()[1].get_xlabel().split()) == "difference in means, against cluster 0"
        )
