"""`replicate` against a Wald test made by hand, and on cohorts that differ in known ways."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

import longstab

CALL = {"id": "id", "time": "time", "y": "y", "k": 2, "representation": "ols", "family": "normal", "rng": 0}


def cohort(seed, n=200, share=0.4, times=range(6), tilt=0.0, bend=0.0):
    rng, times = np.random.default_rng(seed), np.array(times, float)
    group = 1 * (rng.random(n) < share)
    level, slope = rng.normal(4 * group, 1), rng.normal((0.8 + tilt) * group, 0.2)
    y = level[:, None] + slope[:, None] * times + bend * times**2 + rng.normal(0, 0.5, (n, len(times)))
    return pd.DataFrame({"id": np.arange(n).repeat(len(times)), "time": np.tile(times, n), "y": y.ravel()})


def shared(model, folder):
    model.longstab.save(folder / "model.nc", data=False)
    return longstab.load(folder / "model.nc")


@pytest.fixture(scope="module")
def model():
    return longstab.fit(cohort(0), **CALL, clusterer="growth")


def test_one_class_is_the_wald_test_of_two_mixed_models():
    MixedLM = pytest.importorskip("statsmodels.api").MixedLM
    frames = cohort(0, share=0), cohort(1, share=0)
    fits = [MixedLM.from_formula("y ~ time", each, groups="id", re_formula="~time").fit(reml=False) for each in frames]
    difference, covariance = fits[0].fe_params - fits[1].fe_params, sum(fit.cov_params().values[:2, :2] for fit in fits)
    found = longstab.replicate(longstab.fit(frames[0], **CALL | {"k": 1}, clusterer="growth"), frames[1], rng=0)
    assert found.p_value == pytest.approx(chi2.sf(difference @ np.linalg.solve(covariance, difference), 2), rel=0.01)


def test_the_same_cohort_gives_no_difference(model):
    found = longstab.replicate(model, cohort(0), rng=0)
    assert found.ari == 1
    assert found.difference.max() < 1e-3


def test_classes_are_matched_whatever_their_shares_and_a_shared_model_does_as_well(model, tmp_path):
    other = cohort(1, share=0.75)
    found = longstab.replicate(model, other, rng=0)
    np.testing.assert_allclose(found.class_share.sel(cohort="second"), [0.25, 0.75], atol=0.08)
    assert found.difference.max() < 0.5
    assert not found.missing.any()
    assert longstab.replicate(shared(model, tmp_path), other, rng=0).p_value == pytest.approx(found.p_value.item())


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{"clusterer": "growth"}, {"clusterer": "kmeans"}, {"clusterer": "gmm", "representation": "fpca"}],
    ids=str,
)
def test_a_tilted_class_is_found_out(options, tmp_path):
    model = longstab.fit(cohort(0), **CALL | options)
    for first in model, shared(model, tmp_path):
        found = longstab.replicate(first, cohort(1, tilt=0.4), rng=0)
        assert found.p_value < 1e-4
        # The curves end 2 apart, and the values scatter by about 1.3 within a class.
        assert found.difference_low[1] < 2 / 1.27 < found.difference_high[1]


def test_a_missing_class_and_other_units_are_findings(model):
    assert "follows cluster 1" in longstab.replicate(model, cohort(1, share=0), rng=0).longstab.summary()
    summary = longstab.replicate(model, cohort(1).eval("y = y + 100"), rng=0).longstab.summary()
    assert "does not describe the second cohort: column 'y'" in summary


def test_both_cohorts_are_cut_to_the_shared_times(tmp_path):
    model = longstab.fit(cohort(0, times=range(11), bend=0.05), **CALL, clusterer="growth")
    short = cohort(0, times=range(11), bend=0.05).query("time <= 4")
    found = longstab.replicate(model, short, rng=0)
    assert found.difference.max() < 1e-2
    assert not found.confounded
    assert "confounds the test" in longstab.replicate(shared(model, tmp_path), short, rng=0).longstab.summary()
    with pytest.raises(ValueError, match="share no times"):
        longstab.replicate(model, short.eval("time = time + 50"))


def test_a_covariate_with_another_mean_makes_no_difference():
    def aged(shift):
        return cohort(0).assign(age=lambda f: f.id % 9 + shift).eval("y = y + age")

    model = longstab.fit(aged(0), **CALL, clusterer="growth", covariates="age")
    found = longstab.replicate(model, aged(5), rng=0)
    # All that is left is the error of the first cohort's effect of age, over the five years between their means.
    effect = model.longstab.parameters().query("term == 'age'").estimate.item()
    gap = found.class_curve.diff("cohort")
    np.testing.assert_allclose(gap, 5 * (1 - effect), atol=1e-3)


def test_it_is_saved_tabulated_and_plotted(model, tmp_path):
    found = longstab.replicate(model.longstab.name_clusters(["low", "high"]), cohort(1), rng=0)
    found.longstab.save(tmp_path / "again.nc")
    loaded = longstab.load(tmp_path / "again.nc")
    assert loaded.longstab.summary() == found.longstab.summary()
    assert "replicates" not in found.longstab.summary().splitlines()[0]
    assert loaded.longstab.table()["cluster"].tolist() == ["low", "high"]
    np.testing.assert_allclose(loaded.longstab.plot_classes().lines[3].get_ydata(), found.class_curve[1, 1, 0])
