"""How well the default fits recover known classes, and how the rule behind clusterer="auto" fares.

    python benchmarks/recovery.py [--seeds 100] [TABLE ...]

Each figure is a mean adjusted Rand index (ARI) over simulated panels, ± its Monte Carlo standard error.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd

import longstab
from longstab.engine import Options, fit_references, specify
from longstab.engine.outliers import find_outliers
from longstab.panel import make_panel
from longstab.simulate import classes, continuum, hidden_curvature
from longstab.statistics import adjusted_rand

COLUMNS = {"id": "id", "time": "time", "y": "y"}


def agreement(panel, seed, against="group", among=slice(None), **options):
    """The ARI of each representation's reference partition against a column."""
    truth = panel.groupby("id")[against].first().to_numpy(int)[among]
    fits = fit_references(specify(panel, Options(**COLUMNS, family="normal", **options), k=2), seed)
    return {name: adjusted_rand(fit.labels[None, among], truth)[0] for name, fit in fits.items()}


def oracle(panel):
    subjects = panel.groupby("id").first()
    return {"oracle": adjusted_rand(subjects.oracle.to_numpy()[None], subjects.group.to_numpy())[0]}


def defaults():
    def recovered(generate, seed):
        return agreement(generate(rng=seed), seed)

    def small(rng):
        panel = classes(n=18, separation=0, rng=rng)
        return panel.assign(y=panel.y + 8 * 0.35 * panel.group)

    yield "weak cell", partial(recovered, hidden_curvature)
    yield "18 subjects, 8 intercept SDs apart", partial(recovered, small)


def ragged():
    def recovered(differ, separation, clusterer, seed):
        panel = classes(differ, n=500, separation=separation, visits=12, keep=(2, 12), jitter=0.3, rng=seed)
        return oracle(panel) | agreement(panel, seed, clusterer=clusterer)

    for case in [("level", 2.8), ("level", 4), ("slope", 3.2), ("slope", 4.5), ("shape", 4), ("shape", 6)]:
        for clusterer in "auto", "gmm":
            yield f"{case[0]}, separation {case[1]}, {clusterer}", partial(recovered, *case, clusterer)


def dropout():
    """No classes: the ARI is against having dropped out, and should be near zero."""

    def followed(share, after, clusterer, seed):
        panel = continuum(dropout=share, dropout_after=after, rng=seed)
        choice = {"auto is growth": specify(panel, Options(**COLUMNS, family="normal"), k=2).clusterer.name == "growth"}
        return choice | agreement(panel, seed, "dropped_out", clusterer=clusterer)

    for case in [(0.5, 2), (0.2, 2), (0.1, 2), (0.05, 2), (0.02, 2), (0.5, 5), (0.5, 7)]:
        for clusterer in "auto", "gmm":
            yield f"{case[0]:.0%} leave after {case[1]} visits, {clusterer}", partial(followed, *case, clusterer)


def typos():
    """The other subjects' recovery, less what it is without the typo."""

    def change(size, design, seed):
        panel = classes(separation=6, rng=seed, **design)
        row = np.random.default_rng(seed).integers(len(panel))
        others = np.unique(panel.id) != panel.id[row]
        wild = panel.assign(y=panel.y + size * (panel.index == row))
        return pd.Series(agreement(wild, seed, among=others)) - pd.Series(agreement(panel, seed, among=others))

    for size in 100, 10, 5, 3:
        yield f"{size} added, balanced", partial(change, size, {})
        yield f"{size} added, ragged", partial(change, size, {"keep": (2, 8), "jitter": 0.3})


def screening():
    """No typos: the share of panels with any subject screened out, and the share of subjects."""

    def screened(generate, seed):
        outlier = find_outliers(make_panel(generate(rng=seed), **COLUMNS))
        return {"panels": outlier.any(), "subjects": outlier.mean()}

    for kind in "gaussian", "lognormal", "heavy_tailed", "onset":
        yield kind, partial(screened, partial(continuum, kind, spread=3))
    for differ in "level", "slope", "shape":
        rare = partial(classes, differ, separation=40, shares=(0.95, 0.05))
        yield f"5 % class, {differ}", partial(screened, rare)
        yield f"5 % class, {differ}, ragged", partial(screened, partial(rare, keep=(2, 8), jitter=0.3))


def sites():
    """Classes follow 12 sites: the mean sampling variance."""

    def variance(groups, seed):
        panel = classes(n=240, separation=6, sites=12, site_effect=1.5, rng=seed)
        ds = longstab.stability(panel, k=2, groups=groups, n_boot=30, rng=seed, n_jobs=1, **COLUMNS)
        return {"sampling": ds.mean_sampling_variance.item()}

    yield "subjects drawn", partial(variance, None)
    yield "sites drawn", partial(variance, "site")


TABLES = {table.__name__: table for table in (defaults, ragged, dropout, typos, screening, sites)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--seeds", type=int, default=100)
    args = parser.parse_args()
    for name in args.tables:
        rows = {}
        for label, measure in TABLES[name]():
            runs = pd.DataFrame([measure(seed) for seed in range(args.seeds)], dtype=float)
            rows[label] = runs.mean().map("{:.3f}".format) + " ± " + runs.sem().map("{:.3f}".format)
        print(name, pd.DataFrame(rows).T.to_string(), sep="\n", end="\n\n", flush=True)
