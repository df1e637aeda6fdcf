"""One peak against two, at random times, under each representation: ``python benchmarks/dtw.py``.

A subject's peaks have height 1 and SD 0.05, and lie anywhere from 0.15 to 0.85, at least 0.25 apart. Noise has SD 0.1.
A balanced panel has 30 visits from 0 to 1. In a ragged one each visit moves by up to half a gap, and a subject keeps a
random 20 to 30 of them. In a sparse one a subject has 15 to 25 visits at uniform times, which can miss a peak.
Two peaks have twice the area of one, which the mean level shows. With equal areas, a lone peak is twice as wide.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import longstab

N, VISITS, WIDTH, NOISE, APART = 120, 30, 0.05, 0.1, 0.25
REPRESENTATIONS = "dtw", "ols", "bspline", "fpca", "mixed"


def visit_times(design, rng):
    if design == "sparse":
        return np.sort(rng.random(rng.integers(15, 26)))
    times = np.linspace(0, 1, VISITS)
    if design == "ragged":
        times += rng.uniform(-0.5, 0.5, VISITS) / (VISITS - 1)
        return np.sort(rng.choice(times, rng.integers(20, VISITS + 1), replace=False))
    return times


def panel(design, equal_areas, rng):
    subjects = []
    for subject, peaks in enumerate(rng.integers(1, 3, N)):
        places = np.sort(rng.uniform(0.15, 0.85 - APART * (peaks - 1), peaks)) + APART * np.arange(peaks)
        times, width = visit_times(design, rng), WIDTH * (2 / peaks if equal_areas else 1)
        y = np.exp(-0.5 * ((times[:, None] - places) / width) ** 2).sum(axis=1) + rng.normal(0, NOISE, len(times))
        subjects.append(pd.DataFrame({"id": subject, "time": times, "y": y, "peaks": peaks}))
    return pd.concat(subjects)


def recovery(frame, representation, clusterer):
    options = {"id": "id", "time": "time", "y": "y", "family": "normal", "k": 2, "rng": 0}
    model = longstab.fit(frame, representation=representation, clusterer=clusterer, **options)
    return adjusted_rand_score(frame.groupby("id")["peaks"].first(), model.labels.values.ravel())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--panels", type=int, default=10)
    n_panels = parser.parse_args().panels
    print(f"| peaks | visits | clusterer | {' | '.join(REPRESENTATIONS)} |\n{'|---' * (3 + len(REPRESENTATIONS))}|")
    for equal_areas, design in product([False, True], ["balanced", "ragged", "sparse"]):
        frames = [panel(design, equal_areas, np.random.default_rng(seed)) for seed in range(n_panels)]
        for clusterer in "auto", "kmeans":
            scores = np.array([[recovery(frame, name, clusterer) for frame in frames] for name in REPRESENTATIONS])
            cells = [f"{row.mean():.2f} ± {row.std(ddof=1) / np.sqrt(n_panels):.2f}" for row in scores]
            peaks = "equal areas" if equal_areas else "equal widths"
            print(f"| {' | '.join([peaks, design, clusterer, *cells])} |", flush=True)


if __name__ == "__main__":
    main()
