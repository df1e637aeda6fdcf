import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from longstab import simulate
from longstab.engine import Options, specify
from longstab.null_models.panels import gaps_of
from longstab.null_models.population import Population
from longstab.null_models.rows import Measurement, PanelRows
from longstab.null_models.shapes import Margin
from longstab.panel import make_panel
from longstab.representations import visits_of

RAGGED = {"jitter": 0.3, "keep": (3, 8)}
TIME = np.linspace(0, 1, 8)
COVARIANCE = 0.35**2 + 0.25**2 * np.outer(TIME, TIME) + 0.15**2 * np.eye(8)


def fitted(data, y="y", kept=None, **options):
    names = {"id": "id", "time": "time", "y": y} if isinstance(data, pd.DataFrame) else {}
    panel = make_panel(data, **names, **options)
    return Population.fit(PanelRows.of(visits_of(panel, kept)), panel.groups, np.random.default_rng(0))


def draw(population, shape="gaussian", size=50, seed=1):
    return population.continuous(shape, np.random.default_rng(seed).spawn(size))


@pytest.mark.parametrize("shape", ["gaussian", "skewed", "flat"])
def test_controls_keep_the_mean_curve_and_covariance(shape):
    frame = simulate.classes("shape", rng=0)
    wide = frame["y"].to_numpy().reshape(-1, 8)
    controls = draw(fitted(frame), shape, 400)[0].reshape(-1, 8)
    np.testing.assert_allclose(controls.mean(axis=0), wide.mean(axis=0), atol=0.01)
    np.testing.assert_allclose(np.cov(controls.T), np.cov(wide.T), atol=0.006)


@pytest.mark.slow
@pytest.mark.parametrize("decimals", [0, 9], ids=["score", "continuous"])
def test_hundreds_of_visits_keep_their_variance_and_serial_correlation_in_few_axes(decimals):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(130, 300)).cumsum(axis=1) / 5 + rng.normal(0, 2, (130, 300))).round(decimals)
    population = fitted(x)
    controls = draw(population, size=20)[0].reshape(-1, 300)
    assert population.latent.axes.shape[1] <= 100
    for lag in 1, 10, 100:
        assert np.var(controls[:, lag:] - controls[:, :-lag]) == pytest.approx(
            np.var(x[:, lag:] - x[:, :-lag]), rel=0.05
        )
    assert controls.mean(axis=1).var() == pytest.approx(x.mean(axis=1).var(), rel=0.1)


@pytest.mark.slow
def test_a_ragged_panel_gives_its_mean_curve_noise_and_variance():
    frame = simulate.continuum(n=1500, **RAGGED, rng=0)
    time = frame["time"].to_numpy()
    frame["y"] += np.sin(9 * time)
    population = fitted(frame)
    assert np.abs(population.latent.mean - 0.5 * time - np.sin(9 * time)).mean() < 0.02
    # With fewer visits than coefficients, only the sum of noise and the curves' own roughness is determined.
    within = np.diff(frame["id"]) == 0
    steps = np.diff(draw(population)[0] - population.latent.mean), np.diff(frame["y"] - population.latent.mean)
    assert steps[0][:, within].std() == pytest.approx(steps[1][within].std(), rel=0.03)
    expected = 0.35**2 + 0.25**2 * time**2 + 0.15**2
    assert np.abs(draw(population, size=400)[0].var(axis=0) / expected - 1).mean() < 0.1


def test_dense_visits_give_the_noise():
    assert fitted(simulate.continuum(visits=30, jitter=0.3, rng=0)).latent.noise[0] == pytest.approx(0.15, abs=0.012)


def test_the_skew_of_a_mix_of_level_and_slope_is_kept():
    frame = simulate.continuum("lognormal", along="mix", spread=3, n=1000, rng=0)
    observed = stats.skew(frame.groupby("id")["y"].mean())
    skews = {
        shape: stats.skew(draw(fitted(frame), shape)[0].reshape(-1, 8).mean(1)) for shape in ("skewed", "gaussian")
    }
    assert skews["skewed"] == pytest.approx(observed, rel=0.25)
    assert abs(skews["gaussian"]) < 0.1


def test_no_control_inherits_the_gap_between_classes():
    frame = simulate.classes(separation=12, rng=0).assign(y=lambda frame: (10 * frame["y"]).round())
    population = fitted(frame)
    for shape in population.shapes:
        levels = draw(population, shape)[0].reshape(-1, 8).mean(axis=1)
        counts = np.histogram(levels, np.linspace(*np.quantile(levels, [0.2, 0.8]), 6))[0]
        assert counts[1:-1].min() > 0.8 * min(counts[0], counts[-1])


def test_the_curves_below_a_floor_are_recovered():
    frame = simulate.continuum(n=1500, floor=0.4, rng=0)
    population = fitted(frame)
    latent, (controls,) = population.latent, draw(population)
    assert controls.min() == frame["y"].min()
    assert np.mean(controls == controls.min()) == pytest.approx(0.4, abs=0.015)
    covariance = latent.axes @ latent.axes.T * frame["y"].var(ddof=0) + np.diag(latent.noise[:8] ** 2)
    np.testing.assert_allclose(covariance, COVARIANCE, atol=0.025)


@pytest.mark.slow
@pytest.mark.parametrize("design", [{}, RAGGED])
def test_a_score_keeps_its_levels_and_their_frequencies(design):
    frame = simulate.continuum(n=600, max_score=10, **design, rng=0)
    (controls,) = draw(fitted(frame))
    assert set(controls.ravel()) == set(range(11))
    shares = [np.bincount(np.ravel(y).astype(int)) / np.size(y) for y in (controls, frame["y"])]
    np.testing.assert_allclose(*shares, atol=0.025)


@pytest.mark.parametrize("design", [{}, {"keep": (5, 8)}])
def test_a_change_from_baseline_stays_zero_at_baseline(design):
    frame = simulate.continuum(**design, rng=0)
    frame["y"] -= frame.groupby("id")["y"].transform("first")
    (controls,) = draw(fitted(frame))
    assert np.array_equal((controls == 0).all(axis=0), frame["time"] == 0)


def test_each_column_of_an_array_has_its_own_scale():
    x = np.random.default_rng(0).normal(size=(300, 3))
    x[:, 0], x[:, 1] = x[:, 0] > 0, np.maximum(1000 * x[:, 1], 0)
    controls = draw(fitted(x))[0].reshape(-1, 3)
    assert set(controls[:, 0]) == {0, 1}
    np.testing.assert_allclose(controls.std(axis=0), x.std(axis=0), rtol=0.1)
    np.testing.assert_allclose((controls == 0).mean(axis=0), (x == 0).mean(axis=0), atol=0.04)


def test_outcomes_stay_correlated_each_at_its_own_visits():
    frame = simulate.continuum(n=400, **RAGGED, rng=0)
    rng = np.random.default_rng(0)
    frame["z"] = (-1000 * (frame["y"] + rng.normal(0, 0.2, len(frame)))).where(rng.random(len(frame)) < 0.7)
    y, z = draw(fitted(frame, y=["y", "z"]))
    seen = frame["z"].notna().to_numpy()
    assert z.std() == pytest.approx(frame["z"].std(), rel=0.05)
    assert np.corrcoef(y[:, seen].ravel(), z.ravel())[0, 1] < -0.75


def test_groups_keep_their_share_of_the_variance():
    frame = simulate.continuum(n=600, sites=30, site_effect=1, rng=0)
    site = frame["site"].to_numpy()

    def between(y):
        return pd.Series(y).groupby(site).mean().var()

    observed = between(frame["y"].to_numpy())
    for shape in ("gaussian", "skewed", "flat"):
        assert np.mean([*map(between, draw(fitted(frame, groups="site"), shape)[0])]) == pytest.approx(
            observed, rel=0.2
        )
    assert np.mean([*map(between, draw(fitted(frame))[0])]) < observed / 4


@pytest.mark.parametrize("design", [{}, RAGGED])
def test_an_outlier_does_not_shape_the_controls(design):
    frame = simulate.continuum(**design, rng=0)
    clean = frame["y"].std()
    frame.loc[0, "y"] += 100
    assert draw(fitted(frame, kept=np.arange(150) > 0))[0].std() == pytest.approx(clean, rel=0.05)


def test_only_a_bent_population_gets_a_curved_control():
    assert "curved" in fitted(simulate.continuum("onset", rng=0)).shapes
    assert "curved" not in fitted(simulate.continuum("uniform", rng=0)).shapes
    assert "curved" not in fitted(simulate.classes("shape", rng=0)).shapes


def test_on_ragged_visits_the_curved_control_keeps_a_steep_rise():
    frame = simulate.continuum("onset", n=400, **RAGGED, rng=0)
    midway, population = frame["time"].between(0.35, 0.65), fitted(frame)
    gaussian, curved = (stats.kurtosis(draw(population, s)[0][:, midway].ravel()) for s in ("gaussian", "curved"))
    observed = stats.kurtosis(frame["y"][midway])
    assert abs(curved - observed) < abs(gaussian - observed) / 4


@pytest.mark.slow
def test_on_ragged_visits_the_curved_control_has_gaps_as_deep_as_the_true_continuums():
    """A control that is smoother than the data would let a continuous onset time pass for classes."""
    truth, imitated = [], []
    for seed in range(12):
        frame = simulate.continuum("onset", n=400, **RAGGED, rng=seed)
        analysis = specify(
            frame, Options(id="id", time="time", y="y", representations="bspline", screen_outliers=False), 2
        )
        truth.append(gaps_of(analysis)[0].gap.item())
        # The standard error takes the panels as independent, so each needs its own draws.
        imitated.append(gaps_of(analysis, draw(fitted(frame), "curved", 10, seed))[0].gap.mean())
    assert abs(np.mean(imitated) - np.mean(truth)) < 3 * stats.sem(np.subtract(imitated, truth))


@pytest.mark.parametrize("seed", range(3))
def test_rows_entered_twice_leave_no_noise_and_are_still_imitated(seed):
    frame = simulate.classes(n=300, visits=5, keep=(2, 5), jitter=0.4, noise=5, rng=seed)
    values = draw(fitted(pd.concat([frame, frame]), allow_repeats=True))[0]
    np.testing.assert_allclose(values[:, ::2], values[:, 1::2], atol=0.01 * values.std())
    assert np.median(np.abs(values)) == pytest.approx(frame["y"].abs().median(), rel=0.5)


def test_discrete_controls_have_the_stated_separation_and_share():
    (values,), classes = fitted(simulate.continuum(rng=0)).discrete(4, 0.2, np.random.default_rng(0).spawn(200))
    small, large = values.reshape(-1, 8)[classes.ravel()], values.reshape(-1, 8)[~classes.ravel()]
    difference = small.mean(axis=0) - large.mean(axis=0)
    assert np.sqrt(difference @ np.linalg.solve(np.cov(large.T), difference)) == pytest.approx(4, rel=0.02)
    assert classes.mean() == pytest.approx(0.2, abs=0.01)


@given(st.lists(st.floats(-100, 100), min_size=3, max_size=60))
def test_a_fitted_margin_has_one_mode(values):
    margin = Margin.unimodal(np.array(values))
    change = np.diff(np.diff(margin.quantiles) / np.diff(margin.probabilities))
    change = change[np.abs(change) > 1e-8]
    assert np.all(np.diff(np.sign(change)) >= 0)


def test_instruments():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    assert str(Measurement.of(x)) == str(Measurement.of(x.round(3))) == "continuous"
    assert str(Measurement.of(np.clip(x, -1, 2))) == "a floor at -1 and a ceiling at 2"
    np.testing.assert_allclose(Measurement.of(rng.choice([0, 0.1, 0.2, 0.7], 100)).levels, np.arange(8) / 10)
    counts = np.log1p(rng.integers(0, 12, 500))
    np.testing.assert_allclose(Measurement.of(counts).levels, np.unique(counts))
