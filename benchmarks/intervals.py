"""How often the 95 % intervals of `longstab.fit` hold the true slopes, class curves, contrasts and shares.

python benchmarks/intervals.py [--panels 500]
"""

import argparse

import numpy as np
import pandas as pd

import longstab

TIMES = np.array([0, 0.5, 1])
DESIGN = {"n": 300, "separation": 4, "keep": (2, 8), "jitter": 0.3}
PLAIN = {"id": "id", "time": "time", "y": "y", "k": 2, "representation": "ols", "family": "normal"}
SITES = {"sites": 40, "follow_site": 0.5}


def true_curves(differ):
    """Of the two classes at `TIMES`. They are 4 apart under the covariance within a class, on the full grid."""
    grid = np.linspace(0, 1, 8)
    covariance = 0.35**2 + 0.25**2 * np.outer(grid, grid) + 0.15**2 * np.eye(8)
    contrast = np.ones_like if differ == "level" else np.asarray
    step = 4 / np.sqrt(contrast(grid) @ np.linalg.solve(covariance, contrast(grid)))
    return 0.5 * TIMES + np.array([[-0.5], [0.5]]) * step * contrast(TIMES)


def covered(differ, seed, sites, groups):
    frame, truth = longstab.simulate.classes(differ, **DESIGN, **sites, rng=seed), true_curves(differ)
    model = longstab.fit(frame, **PLAIN, clusterer="growth", groups=groups, rng=seed)
    curves, slopes = model.longstab.curves(TIMES), model.longstab.parameters().query("term == 'time'")
    truth = truth[curves.query("time == 1")["estimate"].rank().to_numpy(int) - 1]
    return {"slopes": holds(slopes, truth[:, -1] - truth[:, 0]), "curves": holds(curves, truth.ravel())}


def clear_classes(differ, seed, membership=None):
    """Classes with shares of 0.7 and 0.3. The covariate `x` differs between them by 1.5 SDs."""
    truth = true_curves(differ)
    rng, n = np.random.default_rng([seed, 1]), DESIGN["n"]
    frame = longstab.simulate.classes(differ, **DESIGN | {"n": 2 * n}, rng=seed)
    subjects = frame.groupby("id")["group"].first()
    # The size of each class varies from sample to sample, as it does in a cohort.
    n_second = rng.binomial(n, 0.3)
    drawn = [*subjects.index[subjects == 0][: n - n_second], *subjects.index[subjects == 1][:n_second]]
    frame = frame[frame["id"].isin(drawn)].join((1.5 * subjects + rng.normal(size=2 * n)).rename("x"), on="id")
    model = longstab.fit(frame, **PLAIN, clusterer=longstab.GrowthMixture(membership=membership), rng=seed)
    model = model.longstab.order_clusters(np.argsort(model.longstab.curves([1])["estimate"]))
    return {
        "contrasts": holds(model.longstab.contrasts(TIMES), truth[1] - truth[0]),
        "shares": holds(model.longstab.shares()[1:], 0.3),
    }


def one_class(seed):
    """One class with a flat curve, cut in two. Every true contrast and slope is 0, and the true shares are 1 and 0."""
    frame = longstab.simulate.classes(**DESIGN | {"separation": 0}, rng=seed).eval("y = y - 0.5 * time")
    model = longstab.fit(frame, **PLAIN, clusterer="growth", rng=seed).longstab
    contrasts, slopes, smaller = model.contrasts(TIMES), model.parameters().query("term == 'time'"), model.shares()[1:]
    return {
        "a contrast excludes 0": np.mean((contrasts["low"] > 0) | (contrasts["high"] < 0)),
        "a slope has p < 0.05": np.any(slopes["p_value"] < 0.05),
        "the smaller share is above 0.01": smaller["low"].item() > 0.01,
    }


def holds(frame, truth):
    """The share of the intervals that hold the truth. A missing one does not."""
    return np.mean((frame["low"] <= truth) & (truth <= frame["high"]))


def report(heading, rows):
    found = 100.0 * pd.DataFrame(rows)
    rates = (f"{column} {found[column].mean():.1f} ± {found[column].sem():.1f}" for column in found)
    print(heading, *rates, sep="; ", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--panels", type=int, default=500)
    count = parser.parse_args().panels
    for differ in "level", "slope":
        for name, *case in ("no sites", {}, None), ("sites, groups=", SITES, "site"), ("sites, ignored", SITES, None):
            report(f"{differ}, {name}", [covered(differ, seed, *case) for seed in range(count)])
    for differ, membership in ("level", None), ("slope", None), ("level", "x"):
        report(f"{differ}, membership={membership}", [clear_classes(differ, seed, membership) for seed in range(count)])
    report("one class", [one_class(seed) for seed in range(count)])
