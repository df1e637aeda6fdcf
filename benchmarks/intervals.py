"""How often the 95 % intervals of `longstab.fit` hold the true slopes and class curves.

python benchmarks/intervals.py [--panels 500]
"""

import argparse

import numpy as np
import pandas as pd

import longstab

TIMES = np.array([0, 0.5, 1])
DESIGN = {"n": 300, "separation": 4, "keep": (2, 8), "jitter": 0.3}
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
    model = longstab.fit(frame, id="id", time="time", y="y", k=2, clusterer="growth", groups=groups, rng=seed)
    curves, slopes = model.longstab.curves(TIMES), model.longstab.parameters().query("term == 'time'")
    truth = truth[curves.query("time == 1")["estimate"].rank().to_numpy(int) - 1]
    return {
        name: np.mean((frame["low"] <= true) & (true <= frame["high"]))
        for name, frame, true in [("slopes", slopes, truth[:, -1] - truth[:, 0]), ("curves", curves, truth.ravel())]
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--panels", type=int, default=500)
    count = parser.parse_args().panels
    for differ in "level", "slope":
        for name, *case in ("no sites", {}, None), ("sites, groups=", SITES, "site"), ("sites, ignored", SITES, None):
            found = 100 * pd.DataFrame([covered(differ, seed, *case) for seed in range(count)])
            rates = (f"{column} {found[column].mean():.1f} ± {found[column].sem():.1f}" for column in found)
            print(differ, name, *rates, sep="; ", flush=True)
