"""Noise that differs between outcomes and times, against nlme and a likelihood written out with dense matrices."""

import shlex

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax

import longstab
from longstab import GrowthMixture
from longstab.api.stored import FittedModels
from longstab.cli import main
from longstab.mixture.search import Search

pytestmark = pytest.mark.slow
BY_TIME = GrowthMixture(residual="time")


def panel(n=150, jitter=0.0, seed=0):
    """Two classes of lines in y and z, with a fifth of the values missing. The SD of y's noise triples over time."""
    rng = np.random.default_rng(seed)
    subject, wave = np.repeat(np.arange(n), 5), np.tile(np.arange(5.0), n)
    time, group = wave + jitter * rng.random(5 * n), (np.arange(n) % 3 == 0)[subject]
    effects = (rng.normal(size=(4, n)) * [[1], [0.3], [2], [0.6]])[:, subject]
    y = effects[0] + (effects[1] + 1.5 * group) * time + rng.normal(size=5 * n) * 0.5 * 3 ** (time / 4)
    z = effects[0] + effects[2] + (effects[3] - 2 * group) * time + 3 * rng.normal(size=5 * n)
    y, z = np.where((rng.random((2, 5 * n)) < 0.2) & (wave > 0), np.nan, [y, z])
    return pd.DataFrame({"id": subject, "time": time, "y": y, "z": z})


def fit(frame, clusterer, y="y", k=2, **options):
    options = {"representation": "ols", "family": "normal", "screen_outliers": False, "rng": 0} | options
    return longstab.fit(frame, id="id", time="time", y=y, k=k, clusterer=clusterer, **options)


def noise_sd(rows, times):
    """At these times, from one outcome's rows of `parameters`."""
    if len(rows) == 1:
        return np.full(len(times), rows.estimate.item())
    at = rows.term.str.extract(r"=(.*)\)")[0].astype(float)
    return np.exp(np.polynomial.Polynomial.fit(at, np.log(rows.estimate), len(at) - 1)(times))


def dense_log_likelihood(frame, table, outcomes):
    long = frame.melt(["id", "time"], outcomes).dropna()
    k, times, q = table.cluster.max() + 1, long.time.to_numpy(), 2 * len(outcomes)
    design = np.column_stack([(long.variable == name) * times**power for name in outcomes for power in (0, 1)])
    nodes, weights = np.polynomial.hermite_e.hermegauss(7)
    levels = np.exp(2 * table.estimate[table.term == "sd(log(sd))"].sum() * nodes)[:, None, None]
    subjects = list(long.groupby("id").indices.values())
    densities = np.zeros((len(subjects), k, 7))
    for c in range(k):
        own = table[table.cluster.fillna(c) == c]
        residuals = long.value.to_numpy() - design @ own.estimate[own.part == "curve"]
        covariance, sd = np.zeros((q, q)), np.zeros(len(long))
        if (own.part == "random").any():
            covariance[np.tril_indices(q)] = own.estimate[own.part == "random"]
            covariance += np.tril(covariance, -1).T
        for name in outcomes:
            rows = own[(own.part == "noise") & (own.outcome == name) & (own.term != "sd(log(sd))")]
            sd[long.variable == name] = noise_sd(rows, times[long.variable == name])
        for i, rows in enumerate(subjects):
            whole = design[rows] @ covariance @ design[rows].T + levels * np.diag(sd[rows] ** 2)
            squares = np.linalg.inv(whole) @ residuals[rows] @ residuals[rows]
            densities[i, c] = -(np.linalg.slogdet(2 * np.pi * whole)[1] + squares) / 2
    shares = softmax([0, *table.estimate[table.part == "membership"]])
    return logsumexp(densities, b=np.outer(shares, weights / weights.sum()), axis=(1, 2)).sum()


@pytest.mark.parametrize(
    ("clusterer", "outcomes", "jitter"),
    [
        (GrowthMixture(), ["y", "z"], 0),
        (GrowthMixture("none"), ["y", "z"], 0),
        (GrowthMixture(residual="subject"), ["y", "z"], 0),
        (BY_TIME, ["y"], 0),
        (BY_TIME, ["y", "z"], 0),
        (GrowthMixture(covariance="class", residual="time"), ["y"], 1),
    ],
)
def test_the_fit_is_a_maximum_of_the_dense_likelihood(clusterer, outcomes, jitter):
    frame = panel(jitter=jitter)
    model = fit(frame, clusterer, outcomes)
    table = model.longstab.parameters()
    best = dense_log_likelihood(frame, table, outcomes)
    assert model.log_likelihood.item() == pytest.approx(best, abs=1e-4)
    assert model.n_parameters == len(table)
    noise = (table.part == "noise") & (table.term != "sd(log(sd))")
    assert (table.flag[noise] == "").all()
    for step in np.diag(0.1 * table.se.fillna(0))[noise]:
        for sign in 1, -1:
            assert dense_log_likelihood(frame, table.assign(estimate=table.estimate + sign * step), outcomes) < best


@pytest.mark.parametrize(("k", "maximum"), [(1, -4327.1), (2, -3468.5), (3, -3044.3)])
def test_two_markers_reach_the_maximum_of_plain_em(k, maximum):
    pbc = longstab.datasets.pbcseq().rename(columns={"years": "time"})
    assert fit(pbc, "group_based", ["log_bili", "albumin"], k).log_likelihood == pytest.approx(maximum, abs=0.1)


def test_it_equals_nlme_on_chickweight():
    """lme(weight ~ Time + I(Time^2), random = ~ Time + I(Time^2) | Chick, weights = varIdent(form = ~ 1 | Time))."""
    chicks = longstab.datasets.chickweight().rename(columns={"chick": "id", "day": "time"})
    model = fit(chicks, BY_TIME, "weight", 1, representation="quadratic")
    assert model.log_likelihood.item() == pytest.approx(-2033.009, abs=0.01)
    assert model.n_parameters == 21


def test_a_time_without_any_spread_is_on_its_floor_and_spoils_no_other():
    frame = panel().dropna()
    frame["y"] -= frame.groupby("id").y.transform("first")
    table = fit(frame, GrowthMixture("none", residual="time"), k=1).longstab.parameters().set_index("term")
    assert table.flag["sd(time=0)"] == "on a boundary"
    last = frame.y[frame.time == 4] - table.estimate["Intercept"] - 4 * table.estimate["time"]
    assert table.estimate["sd(time=4)"] == pytest.approx(np.sqrt(np.mean(last**2)), rel=1e-3)


@pytest.mark.parametrize("jitter", [0, 1])
def test_units_change_nothing_and_a_saved_model_predicts_at_any_time(jitter, tmp_path):
    frame = panel(jitter=jitter)
    model, other = fit(frame, BY_TIME), fit(frame.assign(time=12 * frame.time + 2000), BY_TIME)
    assert other.log_likelihood.item() == pytest.approx(model.log_likelihood.item(), abs=1e-4)
    model.longstab.save(tmp_path / "model.nc", data=False)
    later = frame.assign(time=frame.time + 1e-4)
    predicted = longstab.load(tmp_path / "model.nc").longstab.predict(later)
    np.testing.assert_allclose(predicted.model_posterior.squeeze(), model.model_posterior.squeeze(), atol=0.02)


def test_simulated_panels_have_the_fitted_noise():
    stored = FittedModels(fit(panel(), BY_TIME, ["y", "z"]))
    method, fitted = stored.method("ols"), stored.reference("ols")
    bound = method.bind(stored.analysis.data, stored.analysis.everyone)
    generators = np.random.default_rng(0).spawn(60)
    refits = bound.simulated(fitted, generators).fit(2, Search(np.arange(60))).parameters
    for outcome in 0, 1:
        truth, found = (
            method.clusterer.noise_variance(each, method.input, outcome, np.arange(5.0))[:, 0]
            for each in (fitted, refits)
        )
        assert (np.abs(found.mean(axis=0) - truth[0]) < 4 * found.std(axis=0) / np.sqrt(60)).all()


def test_replicates_do_not_depend_on_their_batch():
    options = {"id": "id", "time": "time", "y": ["y", "z"], "k": 2, "representations": ["ols", "fpca"], "rng": 0}
    few, many = (longstab.stability(panel(), **options, clusterer=BY_TIME, n_boot=n) for n in (3, 8))
    np.testing.assert_array_equal(few.boot_labels, many.boot_labels.isel(replicate=slice(3)))


def test_what_it_does_not_combine_with_is_refused():
    with pytest.raises(ValueError, match="does not combine"):
        GrowthMixture(residual="time", serial="ar")
    with pytest.raises(ValueError, match="residual='time' needs the values with their level"):
        fit(panel(), BY_TIME, representation="slope")


def test_the_command_line_takes_it(tmp_path):
    panel().to_csv(file := tmp_path / "panel.csv", index=False)
    main(shlex.split(f"fit {file} --id id --time time --y y -k 2 --residual time --out {tmp_path}/out"))
    assert pd.read_csv(tmp_path / "out/parameters.csv").term.str.startswith("sd(time=").sum() == 5


def test_errors_hold_where_one_time_has_next_to_no_noise():
    """All curves are pinned at baseline, so each slope's error is that of a regression through the origin."""
    frame = panel(300).dropna()
    frame["y"] += 20 * frame.time * (frame.id % 3 == 0) - frame.groupby("id").y.transform("first")
    table = fit(frame, GrowthMixture("none", residual="time")).longstab.parameters()
    sds = table.estimate[table.part == "noise"].to_numpy()
    information = (frame.time / sds[frame.time.astype(int)]).pow(2).groupby(frame.id % 3 == 0).sum()
    np.testing.assert_allclose(table.se[table.term == "time"], information**-0.5, rtol=0.02)
