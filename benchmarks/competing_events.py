"""Bias and coverage of the hazard ratios and incidences of a joint model with two classes and two competing events.

Usage: python benchmarks/competing_events.py [--panels 300] [--subjects 600]

It prints a table of docs/validation/joint.md, each figure with its Monte Carlo standard error.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.integrate import quad

import longstab

TIMES, HORIZON, APART = np.arange(8), 5, 2.5
SCALE = np.array([[14.0, 12.0], [6.0, 9.0]])  # class, cause
SHAPE = np.array([[1.5, 1.0], [1.2, 1.8]])
EFFECTS = pd.DataFrame({"x": [0.5, -0.3], "arm": [-0.5, 0.4]}, index=["cause = 1", "cause = 2"])
MODEL = longstab.GrowthMixture(event=("end", "cause"), hazard="x + arm")


def panel(seed, n):
    """Yearly visits until an event or censoring, which is uniform from 4 to 10 years.

    Levels have SD 1, slopes 0.25, and the noise 0.7. A class of 40 % lies `APART` SDs higher in both.
    """
    rng = np.random.default_rng(seed)
    group, (level, slope) = 1 * (rng.random(n) < 0.4), rng.normal(size=(2, n))
    subjects = pd.DataFrame({"x": rng.normal(size=n), "arm": rng.integers(2, size=n)})
    risk = np.exp(subjects.to_numpy() @ EFFECTS.to_numpy().T)
    lives = SCALE[group] * (rng.exponential(size=(n, 2)) / risk) ** (1 / SHAPE[group])
    ends = np.column_stack([rng.uniform(4, 10, n), lives])
    subjects = subjects.assign(end=ends.min(axis=1), cause=ends.argmin(axis=1))
    who, time = np.nonzero(ends.min(axis=1)[:, None] >= TIMES)
    y = (level + APART * group)[who] + (slope + APART * group)[who] * time / 4 + 0.7 * rng.normal(size=len(who))
    return subjects.iloc[who].assign(id=who, time=time, y=y)


def true_incidence(group, cause):
    """At the horizon, for covariates of zero."""

    def density(time):
        cumulative = (time / SCALE[group]) ** SHAPE[group]
        return SHAPE[group, cause] * cumulative[cause] / time * np.exp(-cumulative.sum())

    return quad(density, 0, HORIZON)[0]


def trial(seed, n):
    """A row for each quantity, with its estimate, its interval and the truth."""
    options = {"representation": "ols", "family": "normal", "screen_outliers": False, "rng": seed}
    model = longstab.fit(panel(seed, n), id="id", time="time", y="y", k=2, clusterer=MODEL, **options)
    table, ends = model.longstab.parameters(), ["estimate", "low", "high"]
    is_higher = table.query("part == 'curve' and term == 'Intercept'")["estimate"].to_numpy().argsort()
    rows = {}
    for row in table.query("part == 'hazard'").to_dict("records"):
        values = [*(row[end] for end in ends), EFFECTS.loc[row["outcome"], row["term"]]]
        rows[f"hazard ratio of {row['term']}, {row['outcome']}"] = np.exp(values)
    for row in model.longstab.survival([HORIZON], covariates={"x": 0, "arm": 0}).to_dict("records"):
        group, cause = is_higher[row["cluster"]], row["cause"]
        rows[f"incidence in class {group}, cause = {cause}"] = [*map(row.get, ends), true_incidence(group, cause - 1)]
    return pd.DataFrame.from_dict(rows, orient="index", columns=[*ends, "truth"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--panels", type=int, default=300)
    parser.add_argument("--subjects", type=int, default=600)
    args = parser.parse_args()
    found = pd.concat(trial(seed, args.subjects) for seed in range(args.panels))
    found = found.eval("bias = 100 * (estimate / truth - 1)").eval("covered = 100 * (low <= truth <= high)")
    print("| quantity | truth | bias | coverage |\n|---|---|---|---|")
    for name, own in found.groupby(level=0):
        bias, covered = own["bias"], own["covered"]
        print(
            f"| {name} | {own['truth'].iloc[0]:.3f} | {bias.mean(skipna=False):+.1f} ± {bias.sem():.1f} % "
            f"| {covered.mean():.1f} ± {covered.sem():.1f} % |"
        )


if __name__ == "__main__":
    main()
