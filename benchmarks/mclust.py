"""longstab's Gaussian mixtures against mclust's, without priors. Prints the tables of docs/validation/mclust.md.

Usage: python benchmarks/mclust.py [--panels 100] [--default | --structures VVV EEE] [--n-jobs 1] [--out fits.csv]

Each panel is fitted with the four default representations, k = 2 to 4, and each covariance structure.
"""

import argparse
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import longstab
from longstab import datasets, simulate
from longstab.engine import Options, specify
from longstab.mixture.normal import CLOSED_FORM, STRUCTURES
from longstab.r.optima import GaussianLikelihood
from longstab.resampling import streams

REACHED = 1e-3  # A log-likelihood counts as reached within this.
BUNDLED = {
    "chickweight": ("chick", "day", "weight"),
    "sleepstudy": ("subject", "days", "reaction"),
    "pbcseq": ("id", "years", "log_bili"),
    "fertility": ("country", "year", "fertility"),
}
POPULATIONS = [
    (simulate.classes, {"differ": "level"}),
    (simulate.classes, {"differ": "slope", "separation": 3, "shares": (0.7, 0.3)}),
    (simulate.classes, {"differ": "shape", "shares": (0.5, 0.3, 0.2)}),
    (simulate.hidden_curvature, {}),
    (simulate.continuum, {}),
]


def panel_of(name):
    """A bundled panel, or the simulated one of this number. Populations, sizes and designs take turns."""
    if name in BUNDLED:
        return getattr(datasets, name)(), dict(zip(("id", "time", "y"), BUNDLED[name], strict=True))
    generator, options = POPULATIONS[name % 5]
    design = {"jitter": 0.3, "keep": (4, 8)} if name % 2 else {}
    return generator(n=(80, 150, 300)[name % 3], rng=name, **options, **design), {"id": "id", "time": "time", "y": "y"}


def one_fit(problem, seeds, only_search):
    """Both searches, and then both EMs from one start: mclust's own partition."""
    mclust = longstab.r.Mclust(problem.clusterer.covariance)
    theirs = next(mclust.mixtures(problem.features, problem.weights, problem.k, seeds))
    if theirs is None or problem.degenerate(theirs):
        return {"mclust": "none" if theirs is None else "degenerate"}
    row = {"mclust": "regular"}
    for search in "reference", "replicate":
        ours = problem.search(seeds, thorough=search == "reference")[0]
        found = np.isfinite(ours.log_likelihood)
        row[f"{search}_gap"] = ours.log_likelihood - theirs.log_likelihood if found else -np.inf
        row[f"{search}_degenerate"] = found and problem.degenerate(ours)
    if only_search:
        return row
    start = np.eye(problem.k)[theirs.posterior[problem.fitted].argmax(axis=1)]
    here, there = problem.run_em(problem.start_at(start)), problem.run_em_in_r(start)
    return row | {"em_gap": (here.log_likelihood - there.log_likelihood) / abs(there.log_likelihood)}


def one_panel(name, structures, only_default):
    frame, columns = panel_of(name)
    analysis = specify(frame, Options(**columns, clusterer="gmm"), k=2)
    features, weights, native = analysis.method_set.features, analysis.everyone, longstab.GaussianMixture(prior=0)
    rows = []
    for k, representation, structure in product((2, 3, 4), features, structures):
        problem = GaussianLikelihood(replace(native, covariance=structure), features[representation], weights, k)
        default = native.resolve(list(features.values()), weights, k)[0].covariance == structure
        case = {"panel": name, "k": k, "representation": representation, "structure": structure, "default": default}
        if default or not only_default:
            rows.append(case | one_fit(problem, streams.seeds(0, streams.REFERENCE, [0]), only_default))
    return rows


def rate(hits):
    return f"{100 * hits.mean():.1f}"


def searches(fits):
    regular = fits[fits["mclust"] == "regular"]
    cells = {"fits": len(fits), **{f"mclust: {why}": (fits["mclust"] == why).sum() for why in ("none", "degenerate")}}
    for search in "reference", "replicate":
        counted = regular[~regular[f"{search}_degenerate"].astype(bool)]
        reached = counted[f"{search}_gap"] > -REACHED
        # The fits of one panel are not independent, so the standard error is that of a ratio over panels.
        error = np.linalg.norm((reached - reached.mean()).groupby(counted["panel"].astype(str)).sum()) / len(counted)
        cells[f"{search}: degenerate"] = len(regular) - len(counted)
        cells[f"{search}: reached %"] = f"{rate(reached)} ± {100 * error:.1f}"
        if search == "reference":
            cells["higher by 1 or more %"] = rate(counted["reference_gap"] >= 1)
    return cells


def arithmetic(fits):
    gap = fits["em_gap"].dropna()
    allowed = 1e-6 if fits["structure"].iloc[0] in CLOSED_FORM else 1e-4
    return {
        "starts": len(gap),
        "median difference": f"{gap.abs().median():.0e}",
        "tolerance": f"{allowed:.0e}",
        "within %": rate(gap.abs() <= allowed),
        "longstab higher": (gap > allowed).sum(),
        "mclust higher": (gap < -allowed).sum(),
    }


def print_table(groups, cells):
    rows = [{"": name} | cells(fits) for name, fits in groups.items() if len(fits)]
    for line in [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]:
        print("|", " | ".join(map(str, line)), "|")
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--panels", type=int, default=100)
    parser.add_argument("--structures", nargs="+", default=STRUCTURES, choices=STRUCTURES)
    parser.add_argument("--default", action="store_true", help="only the search, in the default structure")
    parser.add_argument("--n-jobs", type=int, default=1)
    parser.add_argument("--out", help="a CSV file for every fit")
    args = parser.parse_args()
    tasks = (delayed(one_panel)(name, args.structures, args.default) for name in [*BUNDLED, *range(args.panels)])
    fits = pd.DataFrame([row for rows in Parallel(args.n_jobs, prefer="threads")(tasks) for row in rows])
    if args.out:
        fits.to_csv(args.out, index=False)
    by_structure = dict(list(fits.groupby("structure", sort=False)))
    default, bundled = fits[fits["default"]], fits["panel"].isin(list(BUNDLED))
    parts = {f"default, k = {k}": part for k, part in default.groupby("k")}
    parts["default, bundled panels"] = fits[fits["default"] & bundled]
    others = {} if args.default else {**by_structure, "all": fits}
    print_table({"default structure": default, **parts, **others}, searches)
    if others:
        print_table(by_structure, arithmetic)


if __name__ == "__main__":
    main()
