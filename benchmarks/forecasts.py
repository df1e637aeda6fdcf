"""`forecast`, `risk` and `simulate` against held-out visits, simulated events and the model's own parameters.

python benchmarks/forecasts.py coverage [PANELS]    of held-out last visits, in each family
python benchmarks/forecasts.py real FOLDER          the same on CSV files with the columns id, time and y
python benchmarks/forecasts.py risk [COHORTS]       the calibration slope
python benchmarks/forecasts.py recovery [SUBJECTS]  a fit to `simulate`; and the CPU time of `forecast` over a fit's
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import expit, logit

import longstab
from longstab import GrowthMixture

CALL = {"id": "id", "time": "time", "y": "y", "k": 2, "representation": "ols", "rng": 0, "na_values": []}
TIMES = np.arange(6.0)
DRAWS = {
    "normal": lambda eta, rng: rng.normal(eta, 0.5),
    "skewed": lambda eta, rng: np.exp(rng.normal(eta, 0.5) / 2),
    "bounded": lambda eta, rng: expit(rng.normal(eta, 0.5)),
    "t": lambda eta, rng: eta + 0.4 * rng.standard_t(4, eta.shape),
    "censored": lambda eta, rng: np.maximum(rng.normal(eta, 0.5), -1),
    "two_part": lambda eta, rng: np.exp(rng.normal(eta, 0.5)) * (rng.random(eta.shape) < expit(1.5 + eta)),
    "binomial": lambda eta, rng: rng.binomial(1, expit(eta)),
    "ordinal": lambda eta, rng: np.digitize(rng.normal(eta), [-1.5, 0, 1.5]),
    "poisson": lambda eta, rng: rng.poisson(np.exp(1.5 + eta / 2)),
    "negative_binomial": lambda eta, rng: rng.poisson(np.exp(1.5 + eta / 2) * rng.gamma(5, 1 / 5, eta.shape)),
    "zip": lambda eta, rng: rng.poisson(np.exp(1.5 + eta / 2)) * (rng.random(eta.shape) < 0.8),
}
OPTIONS = {
    "no random effects": {"clusterer": "group_based"},
    "class covariance and noise": {"clusterer": GrowthMixture(covariance="class", residual="class")},
    "subject noise": {"clusterer": GrowthMixture(residual="subject")},
    "noise by time": {"clusterer": GrowthMixture(residual="time")},
    "serial": {"clusterer": GrowthMixture(random="intercept", serial="ar")},
    "covariates and membership": {"clusterer": GrowthMixture(membership="x", by_class="x")},
    "event": {"clusterer": GrowthMixture(event=("end", "cause"), hazard="x")},
    "two outcomes": {"clusterer": "growth", "y": ["y", "z"]},
}


def cohort(family, n, rng):
    """Two classes that differ in slope, with two competing events whose hazards follow the class and `x`."""
    group, x = rng.random((n, 1)) < 0.4, rng.normal(size=(n, 1))
    eta = rng.normal(size=(n, 1)) + rng.normal(0.7 * (group - 0.4), 0.15) * (TIMES - 2)
    ends = np.hstack([rng.weibull(1.5, (n, 1)) * 14 * np.exp(-x / 3 - group), rng.exponential(25, (n, 1))])
    columns = {"id": np.arange(n)[:, None], "time": TIMES, "y": DRAWS[family](eta, rng), "x": x}
    columns |= {
        "z": rng.normal(size=(n, 1)) + rng.normal(group * TIMES / 4, 1),
        "end": ends.min(axis=1).clip(0, 9)[:, None],
    }
    columns["cause"] = ((1 + ends.argmin(axis=1)) * (ends.min(axis=1) < 9))[:, None]
    return pd.DataFrame(dict(zip(columns, map(np.ravel, np.broadcast_arrays(*columns.values())), strict=True)))


def held_out(model, frame):
    """Each subject's last visit, with its forecast from the earlier ones and the value before it."""
    frame = frame[["id", "time", "y"]].dropna().drop_duplicates(["id", "time"]).sort_values(["id", "time"])
    frame = frame.assign(before=frame.groupby("id").y.shift())
    is_last = ~frame.id.duplicated(keep="last") & frame.before.notna()
    return model.longstab.forecast(frame.assign(y=frame.y.mask(is_last))).merge(frame[is_last], on=["id", "time"])


def covered(rows):
    return rows.y.between(rows.low - 1e-9, rows.high + 1e-9)


def coverage(n_panels=5):
    for family in DRAWS:
        rates = []
        for seed in range(int(n_panels)):
            rng = np.random.default_rng(seed)
            model = longstab.fit(cohort(family, 300, rng), **CALL, clusterer="growth", family=family)
            rates.append(100 * covered(held_out(model, cohort(family, 1000, rng))).mean())
        print(f"{family}: {np.mean(rates):.1f} ± {np.std(rates, ddof=1) / np.sqrt(len(rates)):.1f}", flush=True)


def real(folder):
    rows = {}
    for path in sorted(set(Path(folder).glob("*.csv")) - {Path(folder) / "index.csv"}):
        frame = pd.read_csv(path).dropna(subset="y")
        first = frame.id.isin(np.random.default_rng(0).permutation(frame.id.unique())[::2])
        model = longstab.fit(frame[first], id="id", time="time", y="y", k=2, clusterer="growth", rng=0)
        found = held_out(model, frame[~first])
        errors = np.abs(found.y - found.estimate).mean(), np.abs(found.y - found.before).mean()
        rows[path.stem] = len(found), 100 * covered(found).mean(), *errors, errors[0] / errors[1]
    table = pd.DataFrame(rows, ["subjects", "coverage", "error", "carried forward", "ratio"]).T
    print(table.to_string(float_format="{:.3g}".format))
    print("Pooled coverage:", np.average(table.coverage, weights=table.subjects), "of", table.subjects.sum())
    print(table.median())


def risk(n_cohorts=20):
    slopes = []
    for seed in range(int(n_cohorts)):
        rng = np.random.default_rng(seed)
        old, new = (cohort("normal", n, rng).query("time < end") for n in (1000, 4000))
        model = longstab.fit(old, **CALL, family="normal", **OPTIONS["event"])
        found = model.longstab.risk(new[new.end > 2], landmark=2, horizon=5).query("cause == 1")
        ends = new.groupby("id")[["end", "cause"]].first().loc[found.id]
        happened = ((ends.end <= 7) & (ends.cause == 1)).to_numpy(float)
        slopes.append(sm.Logit(happened, sm.add_constant(logit(found.risk.to_numpy()))).fit(disp=False).params)
    print("Intercept and slope:", np.mean(slopes, axis=0), "±", np.std(slopes, axis=0, ddof=1) / np.sqrt(len(slopes)))


def recovery(n=20_000, *only):
    models = {family: {"family": family, "clusterer": "growth"} for family in DRAWS}
    for name, options in (models | {name: {"family": "normal"} | each for name, each in OPTIONS.items()}).items():
        if only and name not in only:
            continue
        model = longstab.fit(cohort(options["family"], 1000, np.random.default_rng(0)), **CALL | options)
        drawn, start = model.longstab.simulate(int(n), rng=0), time.process_time()
        again, fitted = longstab.fit(drawn, **CALL | options), time.process_time()
        model.longstab.forecast(drawn, [6])
        cost = (time.process_time() - fitted) / (fitted - start)
        ours, theirs = again.longstab.parameters(), model.longstab.parameters()
        z = ((ours.estimate - theirs.estimate) / ours.se).abs()
        gap = np.abs(again.class_curve - model.class_curve).max() / drawn.y.std()
        print(
            f"{name}: largest |z| {z.max():.1f} of {z.count()}; curves {gap:.3f} SD; forecast/fit {cost:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    {"coverage": coverage, "real": real, "risk": risk, "recovery": recovery}[sys.argv[1]](*sys.argv[2:])
