"""How often the summary's line on the fit objects to right models, and to the models that 0.2.0 chose wrongly.

    python benchmarks/fit_line.py right [PANELS]
    python benchmarks/fit_line.py wrong FOLDER [PANELS]

FOLDER holds awkward.py, whose ``panel(kind, seed, classes)`` gives panels with the habits of real data.
"""

import sys
from collections import Counter

import numpy as np
import pandas as pd
from scipy.special import expit

import longstab
from longstab.api.misfit import fit_check

CALL = {"id": "id", "time": "time", "y": "y", "k": 2, "representation": "ols", "na_values": []}
TIMES = np.arange(6.0)
DRAWS = {
    "normal": lambda eta, rng: eta + rng.normal(0, 0.5, eta.shape),
    "censored": lambda eta, rng: np.maximum(eta + rng.normal(0, 0.5, eta.shape), -0.5),
    "binomial": lambda eta, rng: 1.0 * (rng.random(eta.shape) < expit(eta)),
    "poisson": lambda eta, rng: 1.0 * rng.poisson(np.exp(0.5 + 0.6 * eta)),
}
# The family, the clusterer, the number of subjects, whether high values lead to dropout, and a share of the panels.
RIGHT = [
    ("normal", "growth", 60, False, 1),
    ("normal", "growth", 300, False, 1),
    ("normal", "growth", 300, True, 1),
    ("normal", "growth", 5000, False, 0.25),
    ("normal", "growth", 5000, True, 0.25),
    ("normal", "gmm", 300, False, 1),
    ("normal", "gmm", 5000, False, 0.25),
    ("normal", "kmeans", 300, False, 1),
    ("censored", "growth", 300, True, 0.15),
    ("binomial", "growth", 300, False, 0.15),
    ("poisson", "growth", 300, False, 0.15),
]
VVV = {"family": "normal", "clusterer": longstab.GaussianMixture("VVV")}
WRONG = {
    "detection limit": {"family": "censored", "clusterer": "growth"},
    "cost": {"family": "censored", "clusterer": "growth"},
    "two visits": VVV,
    "cohorts": VVV,
    "early leavers": {"family": "normal", "clusterer": "growth"},
    "symptom score": {"family": "negative_binomial", "clusterer": "growth"},
    "proportion": VVV,
    "large counts": {"family": "normal", "clusterer": "growth"},  # After the square root, which was its link.
}


def right_panel(family, n, dropout, rng):
    group = rng.random((n, 1)) < 0.4
    y = DRAWS[family](rng.normal(size=(n, 1)) + rng.normal(0.55 * (group - 0.4), 0.08) * (TIMES - 2.5), rng)
    if dropout:
        stays = np.cumprod(rng.random(y.shape) > expit(1.5 * y - 2.5), axis=1)
        y[:, 1:][stays[:, :-1] == 0] = np.nan
    return pd.DataFrame({"id": np.arange(n).repeat(len(TIMES)), "time": np.tile(TIMES, n), "y": y.ravel()})


def tally(name, frames, options):
    checks = [fit_check(longstab.fit(frame, **CALL, **options, rng=0), "ols") for frame in frames]
    rate = np.mean([bool(each.misfits) for each in checks])
    aspects = Counter(misfit.aspect for each in checks for misfit in each.misfits)
    error = np.sqrt(rate * (1 - rate) / len(checks))
    print(f"{name}: {100 * rate:.1f} ± {100 * error:.1f} % of {len(checks)}; {dict(aspects)}", flush=True)


def right(n_panels=200):
    for number, (family, clusterer, n, dropout, share) in enumerate(RIGHT):
        seeds = range(round(share * int(n_panels)))
        frames = (right_panel(family, n, dropout, np.random.default_rng([number, seed])) for seed in seeds)
        tally(
            f"{family}, {clusterer}, n = {n}{', dropout' * dropout}", frames, {"family": family, "clusterer": clusterer}
        )


def wrong(folder, n_panels=30, first_seed=0):
    sys.path.insert(0, folder)
    from awkward import panel

    for kind, options in WRONG.items():
        frames = (panel(kind, int(first_seed) + seed, classes=2)[0] for seed in range(int(n_panels)))
        tally(kind, (frame.eval("y = sqrt(y + 3)") if kind == "large counts" else frame for frame in frames), options)


if __name__ == "__main__":
    {"right": right, "wrong": wrong}[sys.argv[1]](*sys.argv[2:])
