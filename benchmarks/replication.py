"""How often `replicate` rejects, for two cohorts of one population and for two that differ.

    python benchmarks/replication.py [PAIRS]

Two classes differ in level and slope. Within a class, levels have the SD 1, slopes 0.2 and the noise 0.5.
"""

import sys

import numpy as np
import pandas as pd

import longstab

CALL = {
    "id": "id",
    "time": "time",
    "y": "y",
    "k": 2,
    "representation": "ols",
    "family": "normal",
    "clusterer": "growth",
}
CURVED = {"bend": 0.02}  # Over six visits, the mean leaves its line by up to 0.07.

# What both cohorts have, and what the second has otherwise.
DESIGNS = {
    "clear classes": ({}, {}),
    "other shares": ({}, {"share": 0.7}),
    "other visit times, curved mean": (CURVED, {"times": [0, 0.5, 2, 3.5, 5]}),
    "shorter follow-up, curved mean": (CURVED | {"times": range(11)}, {"times": range(6)}),
    "longer follow-up off the first's visits, curved mean": (CURVED, {"times": [0, 1.5, 3, 4.5, 6, 7.5, 9]}),
    "overlapping classes (2 SDs apart)": ({"apart": 2}, {}),
    "one slope differs by its SD": ({"n": 500}, {"tilt": 0.2}),
    "a class is missing": ({}, {"share": 0}),
}


def cohort(rng, n=300, share=0.4, times=range(6), apart=4, tilt=0.0, bend=0.0):
    times, group = np.array(times, float), 1 * (rng.random(n) < share)
    gap = apart / np.sqrt(2) * group  # So that the Mahalanobis distance is `apart`.
    level, slope = rng.normal(gap, 1), rng.normal(0.2 * gap + tilt * group, 0.2)
    y = level[:, None] + slope[:, None] * times + bend * times**2 + rng.normal(0, 0.5, (n, len(times)))
    return pd.DataFrame({"id": np.arange(n).repeat(len(times)), "time": np.tile(times, n), "y": y.ravel()})


def main(n_pairs):
    for number, (name, (both, second)) in enumerate(DESIGNS.items()):
        rows = []
        for seed in range(n_pairs):
            rng = np.random.default_rng([number, seed])
            model = longstab.fit(cohort(rng, **both), **CALL, rng=seed)
            found = longstab.replicate(model, cohort(rng, **both | second), rng=seed)
            rows.append(
                [found.p_value <= 0.05, found.missing.any(), found.ari < found.ari_low, found.difference_low.max() > 0]
            )
        rates = np.mean(rows, axis=0)
        each = zip(["rejects", "missing", "ARI below its range", "interval excludes 0"], rates, strict=True)
        cells = [f"{what} {100 * p:.1f} ± {100 * np.sqrt(p * (1 - p) / n_pairs):.1f}" for what, p in each]
        print(f"{name}: {'; '.join(cells)}", flush=True)


def halves(n_pairs):
    """Random halves of a real cohort are one population, but no model of it is right."""
    visits = longstab.datasets.pbcseq().rename(columns={"years": "time"})
    for outcome in "log_bili", "albumin":
        rejected = []
        for seed in range(n_pairs):
            first = visits.id.isin(np.random.default_rng(seed).permutation(visits.id.unique())[::2])
            model = longstab.fit(visits[first], **CALL | {"y": outcome}, rng=seed)
            rejected.append(longstab.replicate(model, visits[~first], rng=seed).p_value <= 0.05)
        print(f"halves of pbcseq, {outcome}: rejects {100 * np.mean(rejected):.1f} % of {n_pairs}")


if __name__ == "__main__":
    n_pairs = int(sys.argv[1]) if sys.argv[1:] else 200
    main(n_pairs)
    halves(n_pairs // 2)
