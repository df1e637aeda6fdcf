"""longstab's growth mixtures beside lcmm's: ``python benchmarks/lcmm.py FOLDER [NAME ...]``.

The folder holds lcmm's fits as ``fits.json``, and their data, with the columns id, time and y, as CSV files. A fit has
its ``data``, ``call``, ``log_likelihood``, ``n_parameters``, ``estimates`` as ``[name, estimate, se]``, and the CPU
seconds of ``cpu_seconds_one_start`` or, with several classes, ``cpu_seconds_search``.

longstab's time is that of `fit` at its defaults, with the search and the standard errors: the least of a few runs,
once the kernels are compiled. Standard errors are compared where both are at one optimum and lcmm gives one.
"""

import argparse
import json
import re
import time
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import longstab
from longstab.api.stored import FittedModels

SAME_OPTIMUM = 0.01
RUNS = 3


def data_of(name, folder):
    if name != "pbcseq":
        return pd.read_csv(folder / f"{name}.csv")
    visits = longstab.datasets.pbcseq().rename(columns={"years": "time", "log_bili": "y"})
    return visits.assign(sex=1 * (visits.sex == "f"), death=1 * (visits.status == 2), event_time=visits.futime / 365.25)


def options_of(call):
    """The arguments of `longstab.fit` for a call of hlme or Jointlcmm whose classes differ in all terms of time."""

    def formula(pattern):
        return found[1].replace("^", "**") if (found := re.search(pattern + "([^,]+)", call)) else None

    terms = formula(r"\(y~").split("+")
    covariates = [term for term in terms if term not in ("time", "I(time**2)")]
    clusterer = longstab.GrowthMixture(
        covariance="proportional" if "nwg=TRUE" in call else "shared",
        residual="shared",
        serial="ar" if "cor=AR" in call else None,
        membership=(formula("classmb=~") or "").rstrip(")") or None,
        event=("event_time", "death") if "Jointlcmm" in call else None,
    )
    return {
        "k": int(formula("ng=") or 1),
        "representation": "quadratic" if "I(time**2)" in terms else "ols",
        "covariates": " + ".join(covariates) or None,
        "clusterer": clusterer,
    }


def as_lcmm(estimates, order):
    """Those of longstab's estimates that lcmm gives a standard error, as its own, with its classes in this order."""
    value = {(each.part, each.term, each.cluster): each.values for each in estimates}

    def terms(part):
        return list(dict.fromkeys(term for own, term, _ in value if own == part))

    def against_last(part, term, c, first):
        return value.get((part, term, c), first), value.get((part, term, order[-1]), first)

    found = [np.subtract(*against_last("membership", t, c, 0)) for t in terms("membership") for c in order[:-1]]
    for c in order if terms("event") else ():
        found += [value["event", "scale", c] ** -0.5, value["event", "shape", c] ** 0.5]
    found += [value["curve", term, c] for term in terms("curve") for c in order]
    found += [value["covariate", term, None] for term in terms("covariate")]
    if "factor" in terms("random"):
        found += [np.sqrt(np.divide(*against_last("random", "factor", c, 1))) for c in order[:-1]]
    found += [value["noise", term, None] for term in ("rate(serial)", "sd(serial)", "sd") if term in terms("noise")]
    return np.column_stack(np.broadcast_arrays(*found))


def worst_ratio(model, reference):
    """Of longstab's standard errors to lcmm's: the one furthest from 1."""
    stored = FittedModels(model)
    (name,) = stored.names
    method, fitted = stored.method(name), stored.reference(name)
    theirs, their_se = np.array([row[1:] for row in reference["estimates"] if row[2] is not None]).T

    def distance(order):
        return np.sum(((as_lcmm(method.estimates(fitted), order)[0] - theirs) / their_se) ** 2)

    order = min(permutations(range(model.sizes["cluster"])), key=distance)
    se, _ = stored.errors(name).of(lambda parameters: as_lcmm(method.estimates(parameters), order), fitted)
    return max(se / their_se, key=lambda ratio: abs(np.log(ratio)))


def compare(reference, folder):
    data, options, seconds = data_of(reference["data"], folder), options_of(reference["call"]), []
    for _ in range(1 + RUNS):
        start = time.process_time()
        model = longstab.fit(data, id="id", time="time", y="y", family="normal", rng=0, **options)
        seconds.append(time.process_time() - start)
    gain = model.log_likelihood.item() - reference["log_likelihood"]
    theirs = reference.get("cpu_seconds_search", reference["cpu_seconds_one_start"])
    return {
        "log-likelihood": f"{model.log_likelihood.item():.3f}",
        "over lcmm's": f"{gain:+.3f}",
        "parameters": f"{model.n_parameters.item():.0f} / {reference['n_parameters']}",
        "worst se ratio": f"{worst_ratio(model, reference):.3f}" if abs(gain) < SAME_OPTIMUM else "",
        "seconds": f"{min(seconds):.3f}",
        "lcmm's": f"{theirs:.1f}",
        "times as fast": f"{theirs / min(seconds):.0f}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=["hlme_", "joint_"], help="only fits whose names start so")
    args = parser.parse_args()
    fits = json.loads((args.folder / "fits.json").read_text())
    with threadpool_limits(1):
        rows = {name: compare(fit, args.folder) for name, fit in fits.items() if name.startswith(tuple(args.names))}
    print(pd.DataFrame(rows).T.to_string())


if __name__ == "__main__":
    main()
