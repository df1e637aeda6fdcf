"""Time and peak memory of every feature, through the function and the command line. Run it on an idle machine.

    python benchmarks/features.py [--full] [--large 2000] [FEATURE ...]

Each cell is the seconds of one call on one thread. Small panels have 150 subjects and 50 replicates, large ones 10
replicates. A row has a process of its own, whose peak memory ends it. `--full` adds panels without classes.
Kernels are compiled off the clock, so a first run of this script takes minutes longer.
"""

import argparse
import contextlib
import io
import tempfile
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from speed import COLUMNS, peak_gb

import longstab
from longstab import GrowthMixture
from longstab.cli import main

DESIGNS = {"balanced": {}, "ragged": {"keep": (3, 8), "jitter": 0.3}}
SMALL, SMALL_BOOT, LARGE_BOOT = 150, 50, 10
COMMON = {**COLUMNS, "k": 2, "rng": 0}


class Cell(NamedTuple):
    frame: pd.DataFrame
    n_boot: int
    folder: Path


class Feature(NamedTuple):
    """`call` and `command` get ready for a cell, and give what is to be timed."""

    call: Callable
    command: Callable | None = None
    family: str = "normal"


def panel(n, design, separation, family):
    frame = longstab.simulate.classes(n=n, separation=separation, family=family, rng=1, **DESIGNS[design])
    rng, subject = np.random.default_rng(2), frame["id"]
    end = rng.weibull(1.5, n)[subject] * (1 + frame["group"]) + frame["time"].max()
    traits = {"age": rng.normal(size=n)[subject], "weight": rng.uniform(0.5, 2, n)[subject], "site": subject % 30}
    cause = rng.integers(3, size=n)[subject]
    return frame.assign(**traits, end=end, cause=cause, died=cause > 0, y2=rng.normal(frame["y"], 0.3))


def stability(cell, **options):
    return longstab.stability(cell.frame, **COMMON | {"n_boot": cell.n_boot, "n_jobs": 1} | options)


def run(words):
    if main(words):
        raise RuntimeError(f"longstab {' '.join(words)} failed.")


def command(verb, options, cell):
    """It reads a CSV file, and writes all that the command writes by default."""
    cell.frame.to_csv(file := cell.folder / "panel.csv", index=False)
    given = COMMON | ({"n_boot": cell.n_boot, "n_jobs": 1} if verb == "run" else {}) | options
    words = [verb, str(file), "--out", str(cell.folder / "out"), "--quiet", "--overwrite"]
    for name, value in given.items():
        words += [f"--{name.replace('_', '-')}", *(map(str, np.atleast_1d(value)) if value is not True else ())]
    return partial(run, words)


def typed_run(**options):
    return partial(command, "run", options)


def fitting(**options):
    """A `stability` run. The command line has no words for objects."""
    in_words = all(isinstance(value, str | list) for value in options.values())
    typed = typed_run(**options) if in_words else None
    return Feature(lambda cell: partial(stability, cell, **options), typed, options.get("family", "normal"))


def analysis(name, typed, **options):
    return Feature(lambda cell: partial(getattr(longstab, name), cell.frame, **COMMON | options), typed)


def on_result(use, typed=None):
    return Feature(lambda cell: partial(use, stability(cell), cell), typed)


def by_mean(frame, k, seed):
    return pd.qcut(frame.groupby("id")["y"].mean().rank(method="first"), k, labels=False)


def with_labels(cell):
    return partial(stability, cell, labels=by_mean(cell.frame, 2, 0), representations="ols")


def tables(ds, cell):
    for name in "parameters", "classification":
        ds.longstab.table(name)
    ds.longstab.table("baseline", variables=["age"], data=cell.frame)


def save_and_load(ds, cell):
    ds.longstab.save(cell.folder / "result.nc")
    longstab.load(cell.folder / "result.nc")


def line(**options):
    """Where one model is the point, one representation shows its cost."""
    return fitting(representations="ols", **options)


def growth(**options):
    typed = typed_run(representations="ols", clusterer="growth", **options)
    return line(clusterer=GrowthMixture(**options))._replace(command=typed)


def on_model(use, typed=None, **options):
    def prepare(cell):
        return partial(use, longstab.fit(cell.frame, **COMMON, clusterer=GrowthMixture(**options)), cell.frame)

    return Feature(prepare, typed)


def typed_on_result(verb, out, *words):
    """A command that takes a saved result to the same panel again."""

    def prepare(cell):
        command("run", {} if verb == "predict" else {"clusterer": "growth", "representations": "ols"}, cell)()
        files = cell.folder / "out/result.nc", cell.folder / "panel.csv"
        return partial(run, [verb, *map(str, files), *words, "--out", str(cell.folder / out), "--quiet"])

    return prepare


def successes(cell):
    counts = np.random.default_rng(3).binomial(20, expit(cell.frame["y"] - cell.frame["y"].mean()))
    return cell._replace(frame=cell.frame.assign(y=counts))


def out_of_twenty(way):
    return lambda cell: way(successes(cell))


TRIALS = {"representations": "ols", "family": "binomial", "trials": 20}
FAMILIES = (
    "skewed",
    "bounded",
    "two_part",
    "t",
    "censored",
    "binomial",
    "ordinal",
    "poisson",
    "negative_binomial",
    "zip",
)
FEATURES = {
    "default": fitting(),
    "fit": analysis("fit", partial(command, "fit", {})),
    "continuum": analysis("fit", partial(command, "fit", {"k": "continuum"}), k="continuum"),
    "select_k": analysis("select_k", typed_run(select_k="1-3"), k=range(1, 4), n_jobs=1),
    "controls": analysis("controls", typed_run(controls=True), n_jobs=1),
    "controls, by likelihood": analysis("controls", typed_run(controls=True), n_jobs=1)._replace(family="poisson"),
    **{name: fitting(representations=name) for name in ("cubic", "dtw")},
    **{name: line(clusterer=name) for name in ("gmm", "growth", "group_based", "kmeans", "all")},
    "gmm, VEV": line(clusterer=longstab.GaussianMixture("VEV")),
    "a function": line(clusterer=by_mean),
    "labels=": Feature(with_labels, typed_run(labels="group", representations="ols")),
    **{name: line(family=name) for name in FAMILIES},
    "trials": Feature(out_of_twenty(fitting(**TRIALS).call), out_of_twenty(typed_run(**TRIALS))),
    "degrees": fitting(clusterer=GrowthMixture(degrees=(2, 1)))._replace(command=typed_run(degrees=(2, 1))),
    "two outcomes": line(y=["y", "y2"]),
    "covariates": line(covariates="age"),
    "membership": growth(membership="age"),
    "event": growth(event=("end", "died")),
    "competing events, hazard": growth(event=("end", "cause"), hazard="age"),
    "noise by time": growth(residual="time"),
    "noise by subject": growth(residual="subject"),
    "serial": growth(serial="ar"),
    "weights": line(weights="weight"),
    "groups": line(groups="site"),
    "resampling by noise": line(resampling="noise"),
    "external": on_result(
        lambda ds, cell: longstab.external(ds, "age", data=cell.frame, rng=0), typed_run(external="age")
    ),
    "predictors": on_result(
        lambda ds, cell: longstab.predictors(ds, "age", data=cell.frame), typed_run(predictors="age")
    ),
    "predict": on_result(
        lambda ds, cell: ds.longstab.predict(cell.frame, n_jobs=1), typed_on_result("predict", "a.csv")
    ),
    "forecast": on_model(
        lambda ds, frame: ds.longstab.forecast(frame, [1.1]), typed_on_result("forecast", "a.csv", "--times", "1.1")
    ),
    "replicate": on_model(lambda ds, frame: longstab.replicate(ds, frame, rng=0), typed_on_result("replicate", "a")),
    "risk": on_model(lambda ds, frame: ds.longstab.risk(frame, 0.5, 1), event=("end", "died")),
    "simulate": on_model(lambda ds, frame: ds.longstab.simulate(rng=0)),
    "residuals": on_model(lambda ds, frame: ds.longstab.residuals()),
    "contrasts": on_model(lambda ds, frame: ds.longstab.contrasts()),
    "tables": on_result(tables),
    "save, load": on_result(save_and_load),
    "report": on_result(lambda ds, cell: ds.longstab.report(cell.folder / "report.html")),
}


def columns(large, full):
    """Each column's title, and what `seconds` needs for it."""
    sizes = {"small": (SMALL, SMALL_BOOT), "large": (large, LARGE_BOOT)}
    for size, numbers in sizes.items():
        for design in DESIGNS:
            yield f"{size}, {design}", ("call", *numbers, design, 6)
        if full:
            yield f"{size}, no classes", ("call", *numbers, "ragged", 0)
    for size in sizes:
        yield f"command line, {size}", ("command", *sizes[size], "ragged", 6)


def seconds(feature, way, n, n_boot, design, separation):
    if not (prepare := getattr(feature, way)):
        return ""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        call = prepare(Cell(panel(n, design, separation, feature.family), n_boot, Path(folder)))
        return f"{timeit.timeit(call, number=1):.2f}"


def warm(name, way="call"):
    for design in DESIGNS:
        seconds(FEATURES[name], way, 40, 2, design, 6)


def row(name, cells):
    warm(name)
    return [*(seconds(FEATURES[name], *cell) for cell in cells), f"{peak_gb():.1f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("features", nargs="*", default=list(FEATURES))
    parser.add_argument("--large", type=int, default=2000)
    parser.add_argument("--full", action="store_true")
    args = parser.parse_args()
    wanted = dict(columns(args.large, args.full))
    warm("default", "command")  # Each row inherits the imports.
    print("| feature |", " | ".join(wanted), "| GB |")
    print("|---" * (len(wanted) + 2) + "|")
    for name in args.features:
        with ProcessPoolExecutor(1, get_context("fork")) as pool:
            print(f"| {name} |", " | ".join(pool.submit(row, name, list(wanted.values())).result()), "|", flush=True)
