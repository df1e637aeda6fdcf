"""Survival curves, the score test, and what summaries make of them."""

import numpy as np
import pytest
from panels import COLUMNS, bundled, dying, run
from scipy import stats

import longstab
from longstab.cli import main

JOINT = longstab.GrowthMixture(event=("end", "died"))
PBC = bundled("pbcseq").eval("end = futime / 365.25").eval("died = status == 2")


def fit(frame, k=2, clusterer=JOINT, **options):
    return longstab.fit(frame, k=k, clusterer=clusterer, rng=0, **COLUMNS | options)


@pytest.mark.slow
def test_survival_is_the_weibull_of_the_parameters_from_the_first_entry():
    frame = PBC.eval("end = age + end")
    model = fit(frame, clusterer=longstab.GrowthMixture(event=("age", "end", "died")))
    scale, shape = model.longstab.parameters().query("part == 'event'").estimate.to_numpy().reshape(2, 2).T[..., None]
    life, times = stats.weibull_min(shape, scale=scale), model.survival_time.values
    assert (times[0], times[-1]) == (frame.age.min(), frame.end.max())
    np.testing.assert_allclose(model.class_survival, life.sf(times) / life.sf(times[0]))
    np.testing.assert_allclose(model.longstab.survival().estimate, model.class_survival.values.ravel())
    assert model.longstab.survival([1, 200]).estimate.isna().all()


@pytest.mark.slow
def test_at_the_scale_the_band_follows_from_the_scales_error():
    """There the cumulative hazard is 1, and its log has the error shape × se(log scale)."""
    model = fit(PBC, k=1)
    scale, shape = (row for _, row in model.longstab.parameters().query("part == 'event'").iterrows())
    band = model.longstab.survival([scale.estimate]).iloc[0]
    reach = 1.959964 * shape.estimate * scale.se / scale.estimate
    np.testing.assert_allclose(band[["low", "estimate", "high"]], np.exp(-np.exp([reach, 0, -reach])), rtol=1e-5)


def test_the_score_test_equals_its_closed_form_for_one_class():
    frame = dying(0, link=0.3)
    model = fit(frame, k=1)
    numbers = model.longstab.parameters().estimate.to_numpy()

    def each(numbers):
        """A subject's log-density, and its martingale residual times its predicted effects."""
        mean, (a, b, c, sd, scale, shape) = numbers[:2], numbers[2:]
        covariance, life = np.array([[a, b], [b, c]]), stats.weibull_min(shape, scale=scale)
        end, died = frame.groupby("id")[["end", "died"]].first().to_numpy(float).T
        rows = []
        for _, own in frame.groupby("id"):
            z = np.vander(own.time, 2, increasing=True)
            v, residual = z @ covariance @ z.T + sd**2 * np.eye(len(z)), own.y.to_numpy() - z @ mean
            solved = np.linalg.solve(v, residual)
            rows.append([-(np.linalg.slogdet(v)[1] + residual @ solved) / 2, *covariance @ z.T @ solved])
        rows = np.array(rows)
        log_density = rows[:, 0] + np.where(died, life.logpdf(end), life.logsf(end))
        return log_density, (died + life.logsf(end))[:, None] * rows[:, 1:]

    steps = 1e-6 * np.eye(len(numbers))
    scores = np.column_stack([each(numbers)[1], *(each(numbers + h)[0] - each(numbers - h)[0] for h in steps)])
    statistic = scores.sum(axis=0) @ np.linalg.solve(scores.T @ scores, scores.sum(axis=0))
    assert model.event_statistic.item() == pytest.approx(statistic, rel=1e-3)
    assert model.event_p_value.item() == pytest.approx(stats.chi2.sf(statistic, 2), rel=1e-2)


def test_copies_of_a_subject_in_one_group_are_no_more_evidence():
    frame = dying(0, link=0.3).eval("family = id")
    twice = frame.loc[frame.index.repeat(2)].assign(id=lambda d: 2 * d.id + np.arange(len(d)) % 2)
    np.testing.assert_allclose(fit(twice, 1, groups="family").event_statistic, fit(frame, 1).event_statistic, rtol=1e-3)


@pytest.mark.slow
def test_classes_that_the_event_made_are_not_claimed():
    frame, options = dying(0, n=600, link=1.5), {"clusterer": JOINT, "representations": "ols"}
    choice = longstab.select_k(frame, k=2, n_boot=2, n_lrt=19, n_panels=1, rng=0, n_jobs=1, **COLUMNS, **options)
    assert choice.best_k.sel(criterion="bic") == 2
    model, alone = fit(frame), [fit(frame, k, "growth").bic.item() for k in (1, 2)]
    np.testing.assert_allclose(choice.bic_without_event[0], alone)
    assert model.bic_gain_without_event == pytest.approx(alone[0] - alone[1])
    assert choice.event_p_value.sel(k=2) == model.event_p_value
    for ds in choice, model, run(frame, n_boot=2, **options):
        assert "may be manufactured by the event, and are not claimed" in ds.longstab.summary()
    assert f"{alone[0]:.1f}*" in choice.longstab.summary().partition("Without the event:")[2]


def test_real_classes_are_not_doubted():
    assert "not claimed" not in fit(dying(0, apart=4)).longstab.summary()


@pytest.mark.slow
def test_the_findings_survive_extending_saving_and_sharing(tmp_path):
    options = {"clusterer": JOINT, "representations": ["ols", "fpca"]}
    ds = run(PBC, n_boot=2, **options)
    assert ds.longstab.extend(1).identical(run(PBC, n_boot=3, **options))
    ds.longstab.save(tmp_path / "model.nc", data=False)
    shared = longstab.load(tmp_path / "model.nc").longstab.survival(ds.survival_time.values, "fpca")
    np.testing.assert_allclose(shared.estimate, ds.class_survival.sel(representation="fpca").values.ravel())
    assert "The event was not used" in ds.longstab.predict(PBC[["id", "time", "y"]]).longstab.summary()
    with pytest.raises(ValueError, match="models no event"):
        fit(PBC, clusterer="growth").longstab.survival()


@pytest.mark.slow
def test_the_command_line_predicts_with_or_without_the_event(tmp_path, capsys):
    fit(PBC).longstab.save(tmp_path / "result.nc")
    command = ["predict", str(tmp_path), str(tmp_path / "new.csv"), "--out", str(tmp_path / "out.csv"), "--overwrite"]
    for flags, columns, said in (
        (["--use-event"], PBC.columns, "at risk were used"),
        ([], list(COLUMNS), "was not used"),
    ):
        PBC[columns].to_csv(tmp_path / "new.csv", index=False)
        assert not main([*command, *flags])
        assert said in capsys.readouterr().out


@pytest.mark.slow
def test_it_combines_with_covariates_of_the_trajectory():
    """A shift of the outcome that a covariate takes up changes neither the likelihood nor the test."""
    clusterer = longstab.GrowthMixture(event=("end", "died"), membership="sex", by_class="trt")
    options = {"covariates": "age", "family": "normal", "representation": "ols"}
    model, shifted = (fit(each, 2, clusterer, **options) for each in (PBC, PBC.eval("y = y + age / 50")))
    np.testing.assert_allclose(shifted.log_likelihood, model.log_likelihood, atol=1e-3)
    np.testing.assert_allclose(shifted.event_statistic, model.event_statistic, rtol=1e-2)
    assert model.event_freedom == 2
    assert not model.longstab.predict(PBC.drop(columns=["end", "died"])).event_used
