"""Run the studies that the vignettes read: ``python vignettes/results/make.py [NAME ...]``.

An interrupted run resumes from build/studies. Delete that folder after a change to longstab itself.
"""

import sys
import time
from pathlib import Path

from sklearn.mixture import GaussianMixture

import longstab

HERE = Path(__file__).resolve().parent
SHARED = {"k": 2, "representations": {"line": "ols", "spline": longstab.BSpline(df=5)}, "n_boot": 100, "rng": 0}
GRID = {"separation": [0.125, 0.25, 0.5, 1, 3], "noise": [0.075, 0.15, 0.3], "n": [50, 150, 300], "visits": [5, 8, 16]}
STUDIES = {
    "two_cells": {"grid": {"separation": [0.5, 3]}, "seeds": 100, "clusterer": GaussianMixture(2)},
    "grid_one_start": {"grid": GRID, "seeds": 30, "clusterer": longstab.GaussianMixture("VVV", n_starts=1, tol=1e-3)},
    "grid_mixture": {"grid": GRID, "seeds": 30, "clusterer": longstab.GaussianMixture("VVV")},
    "grid_kmeans": {"grid": GRID, "seeds": 30, "clusterer": "kmeans"},
}
# To keep the files small, the measures that no vignette reads are left out, and each seed's value is rounded.
UNUSED = ["jaccard", "ambiguous", "mean_representation_variance_bias"]

for name in sys.argv[1:] or STUDIES:
    start = time.process_time()
    folder = HERE.parents[1] / "build" / "studies" / name
    ds = longstab.study(longstab.simulate.hidden_curvature, **SHARED, **STUDIES[name], checkpoint=folder)
    ds = ds.drop_vars([form.format(measure) for measure in UNUSED for form in ("{}", "{}_se", "seed_{}")])
    ds = ds.assign({each: ds[each].round(4).astype("float32") for each in ds if each.startswith("seed_")})
    ds.longstab.save(HERE / f"{name}.nc")
    print(f"{name}: {time.process_time() - start:.0f} s of CPU time", flush=True)
