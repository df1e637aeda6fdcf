"""The normal outcome's options, against lcmm and against a likelihood that is written out with dense matrices."""

import numpy as np
import pandas as pd
import pytest
from panels import COLUMNS, bundled, run, search, specified
from scipy.special import logsumexp, softmax
from sklearn.metrics import adjusted_rand_score

import longstab
from longstab import GrowthMixture
from longstab.engine import fit_references

SUBJECT, SERIAL = GrowthMixture(residual="subject"), GrowthMixture(serial="ar")
PROPORTIONAL = GrowthMixture(covariance="proportional")
EVERYTHING = GrowthMixture(covariance="proportional", residual="subject", serial="ar", by_class="dose")
TRUTH = {"spread": 0.5, "process": 1.5, "factor": 2, "effect": 1}


def panel(n=120, spread=0.0, process=0.0, factor=1.0, effect=0.0, seed=0):
    """Two classes of lines, at one to nine uneven times. An age is constant within subjects, and a dose is not."""
    rng = np.random.default_rng(seed)
    subject = np.repeat(np.arange(n), rng.integers(1, 10, n))
    time, group = rng.uniform(2, 8, len(subject)), (np.arange(n) % 3 == 0)[subject]
    level, slope, log_sd, age = (rng.normal(size=(4, n)) * [[1], [0.2], [spread], [1]])[:, subject]
    noise, dose = rng.normal(size=(2, len(time)))
    for rows in np.split(np.arange(len(time)), np.flatnonzero(np.diff(subject)) + 1):
        correlation = np.exp(-np.abs(time[rows] - time[rows, None]))
        noise[rows] += process * np.linalg.cholesky(correlation) @ rng.normal(size=len(rows))
    y = 10 + np.where(group, factor, 1) * (level + slope * time) + 1.5 * group * time + 0.5 * np.exp(log_sd) * noise
    y += effect * (age + (1 + group) * dose)
    return pd.DataFrame({"id": subject, "time": time, "y": y, "group": group, "age": 50 + age, "dose": dose})


def fit(frame, clusterer, k=2, **options):
    return longstab.fit(
        frame, k=k, clusterer=clusterer, family="normal", screen_outliers=False, rng=0, **COLUMNS | options
    )


def dense_log_likelihood(frame, table):
    """Of a line in each class, at the estimates of `parameters`."""

    def value(part, term, c, default=None):
        rows = table[(table.part == part) & (table.term == term) & (table.cluster.fillna(c) == c)]
        return rows.estimate.item() if len(rows) else default

    nodes, weights = np.polynomial.hermite_e.hermegauss(7)
    k, proportional = table.cluster.max() + 1, "factor" in table.term.values
    shares = softmax([value("membership", "Intercept", c, 0) for c in range(k)])
    subjects, times = list(frame.groupby("id").indices.values()), frame.time.to_numpy()
    densities = np.zeros((len(subjects), k, 7))
    for c in range(k):
        mean = value("curve", "Intercept", c) + value("curve", "time", c) * times
        residuals = frame.y - mean - sum(value("covariate", name, c, 0) * frame[name] for name in ("age", "dose"))
        terms = "var(Intercept)", "cov(Intercept, time)", "var(time)"
        a, b, d = (value("random", "factor", c, 1) * value("random", term, 0 if proportional else c) for term in terms)
        levels = np.exp(2 * value("noise", "sd(log(sd))", c, 0) * nodes)[:, None, None]
        sd, process, rate = (value("noise", term, c, 0) for term in ("sd", "sd(serial)", "rate(serial)"))
        for i, rows in enumerate(subjects):
            time, residual = times[rows], residuals.values[rows]
            line = np.vander(time, 2, increasing=True)
            noise = sd**2 * np.eye(len(rows)) + process**2 * np.exp(-rate * np.abs(time - time[:, None]))
            covariance = line @ [[a, b], [b, d]] @ line.T + levels * noise
            squares = np.linalg.inv(covariance) @ residual @ residual
            densities[i, c] = -(np.linalg.slogdet(2 * np.pi * covariance)[1] + squares) / 2
    return logsumexp(densities, b=np.outer(shares, weights / weights.sum()), axis=(1, 2)).sum()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("clusterer", "truth", "covariates"),
    [
        (GrowthMixture(covariance="class", residual="subject"), {"spread": 0.6}, None),
        (GrowthMixture(residual="class", serial="ar"), {"process": 1.5}, None),
        (GrowthMixture(residual="class", by_class="dose"), {"effect": 1}, "age"),
        (PROPORTIONAL, {"factor": 2}, None),
        (EVERYTHING, TRUTH, "age"),
    ],
)
def test_the_fit_is_a_maximum_of_the_dense_likelihood(clusterer, truth, covariates):
    frame = panel(**truth)
    model = fit(frame, clusterer, covariates=covariates)
    table = model.longstab.parameters()
    if clusterer.covariance == "proportional":  # The second class's covariance follows from its factor.
        table = table[(table.part != "random") | (table.cluster == 0) | (table.term == "factor")]
    best = dense_log_likelihood(frame, table)
    assert model.log_likelihood.item() == pytest.approx(best, abs=1e-6)
    free = (table.flag == "") & ~((table.term == "sd(serial)") & (table.cluster.fillna(0) == 1))
    assert model.n_parameters == len(table) - (clusterer.residual == "class" and clusterer.serial is not None)
    if clusterer.residual == "class" and clusterer.serial:  # The classes share the ratio of their two SDs.
        free &= ~table.term.isin(["sd", "sd(serial)"])
    for step in np.diag(0.05 * table.se.fillna(0))[free]:
        for sign in 1, -1:
            assert dense_log_likelihood(frame, table.assign(estimate=table.estimate + sign * step)) < best


# lcmm 2.2.1's hlme(log_bili ~ years, random = ~ years) on pbcseq, with mixture = ~ years for two classes. Its classes
# are given here by size. Of `nwg` it reports the root of the factor, 0.365612 with the standard error 0.05232.
LCMM = [
    (1, "growth", "age", -1525.925, 7, {"Intercept": (0.473607, 0.2748), "age": (0.000443621, 0.005377)}),
    (2, "growth", "age", -1498.2341, 10, {"Intercept": (0.0258489, 0.2269), "age": (-0.00211123, 0.004393)}),
    (1, SERIAL, None, -1442.9046, 8, {"rate(serial)": (0.0803485, 0.0242), "sd(serial)": (0.718689, 0.08243)}),
    (2, SERIAL, None, -1417.8163, 11, {"rate(serial)": (0.12996, 0.02983), "sd": (0.257017, 0.009784)}),
    (2, PROPORTIONAL, None, -1467.3072, 10, {"time": (0.265223, 0.02287), "factor": (0.133672, 0.038258)}),
]


@pytest.mark.slow
@pytest.mark.parametrize(("k", "clusterer", "covariates", "log_likelihood", "n_parameters", "estimates"), LCMM)
def test_it_equals_lcmm_on_pbcseq(k, clusterer, covariates, log_likelihood, n_parameters, estimates):
    model = fit(bundled("pbcseq"), clusterer, k, covariates=covariates, representation="ols")
    assert model.log_likelihood.item() == pytest.approx(log_likelihood, abs=0.01)
    assert model.n_parameters == n_parameters
    table = model.longstab.parameters().drop_duplicates("term").set_index("term")
    for term, (estimate, se) in estimates.items():
        assert table.estimate[term] == pytest.approx(estimate, abs=0.05 * se)
        assert table.se[term] == pytest.approx(se, rel=0.02)


def test_noisy_subjects_are_no_class():
    frame = panel(300, spread=0.9)
    model = fit(frame, SUBJECT, representation="bspline")
    assert adjusted_rand_score(frame.groupby("id").group.first(), model.labels) > 0.8
    spread = model.longstab.parameters().set_index("term").loc["sd(log(sd))"]
    assert abs(spread.estimate - 0.9) < 3 * spread.se


@pytest.mark.slow
@pytest.mark.parametrize(("clusterer", "more"), [(SUBJECT, 1), (SERIAL, 2)])
def test_noise_that_alternates_with_one_size_leaves_the_plain_model(clusterer, more):
    lines = np.random.default_rng(0).normal(size=(40, 2))
    values = lines @ [np.ones(4), np.arange(4)] + np.outer((-1) ** np.arange(40), [1, -3, 3, -1]) / 10
    frame = pd.DataFrame({"id": np.repeat(np.arange(40), 4), "time": np.tile(np.arange(4), 40), "y": values.ravel()})
    model, plain = fit(frame, clusterer, k=1), fit(frame, "growth", k=1)
    assert model.longstab.parameters().flag.iloc[-1] in ("on a boundary", "not determined")
    assert model.log_likelihood.item() == pytest.approx(plain.log_likelihood.item(), abs=0.01)
    assert model.n_parameters == plain.n_parameters + more


@pytest.mark.slow
@pytest.mark.parametrize("clusterer", [SUBJECT, SERIAL, PROPORTIONAL])
def test_subjects_without_any_noise_leave_the_fit_finite(clusterer):
    frame = panel(spread=0.5)
    model = fit(frame.assign(y=frame.y.where(frame.id % 2 == 0, 10.0)), clusterer)
    assert np.isfinite(model.log_likelihood)
    assert np.isfinite(model.model_posterior).all()


@pytest.mark.slow
def test_a_long_series_beside_short_ones_and_visits_at_one_time():
    frame = panel(process=1.5)
    frame = frame.assign(id=frame.id.clip(lower=20), time=frame.time.round(1))
    model = fit(frame, SERIAL, k=1)
    assert model.log_likelihood.item() == pytest.approx(dense_log_likelihood(frame, model.longstab.parameters()))


@pytest.mark.slow
def test_samples_from_a_fit_give_that_fit_back():
    frame = panel(600, **TRUTH)
    analysis = specified(
        frame, clusterer=EVERYTHING, covariates="age", family="normal", representations="ols", **COLUMNS
    )
    method, fitted = analysis.methods["ols"], fit_references(analysis, 0)["ols"].kept.parameters
    generators = [np.random.default_rng(seed) for seed in range(16)]
    again = method.bind(analysis.data, analysis.everyone).simulated(fitted, generators).fit(2, search(*range(16)))
    again = again.renumbered(np.argsort(-again.shares, axis=1))
    for ours, theirs in zip(method.estimates(fitted), method.estimates(again.parameters), strict=True):
        assert abs(theirs.values.mean() - ours.values[0]) < theirs.values.std(), ours.term


@pytest.mark.slow
def test_the_units_of_time_and_of_the_outcome_change_nothing():
    frame = panel(**TRUTH)
    ours = fit(frame, EVERYTHING, covariates="age")
    theirs = fit(frame.assign(time=1e9 + 3600 * frame.time, y=frame.y * 1000), EVERYTHING, covariates="age")
    assert theirs.log_likelihood.item() + len(frame) * np.log(1000) == pytest.approx(
        ours.log_likelihood.item(), abs=1e-3
    )
    np.testing.assert_array_equal(ours.labels, theirs.labels)


@pytest.mark.slow
def test_every_option_works_through_a_saved_run(tmp_path):
    frame, options = panel(**TRUTH), {"clusterer": EVERYTHING, "covariates": "age", "representations": ["ols", "fpca"]}
    run(frame, n_boot=2, **options).longstab.save(tmp_path / "run.nc")
    ds = longstab.load(tmp_path / "run.nc")
    np.testing.assert_array_equal(ds.longstab.predict(frame).labels, ds.labels)
    np.testing.assert_array_equal(ds.longstab.extend(2).boot_labels, run(frame, n_boot=4, **options).boot_labels)
    assert ds.longstab.parameters().replicate_sd.notna().all()
    for phrase in "proportional", "subject-specific", "serial correlation", "effects of dose", "adjusted for age":
        assert phrase in ds.longstab.summary(details=True)


@pytest.mark.parametrize(
    ("options", "message"), [({"representation": "slope"}, "'slope'"), ({"y": ["y", "dose"]}, "one outcome")]
)
def test_what_serial_correlation_does_not_combine_with(options, message):
    with pytest.raises(ValueError, match=f"serial='ar'.*{message}"):
        fit(panel(), SERIAL, **options)
