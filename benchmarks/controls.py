"""The level, power and cost of `controls`, and `select_k` beside mclust.

    python benchmarks/controls.py rates [--out controls.csv] [--seed 0] [--panels 200] [--n-controls 199] [--only REGEX]
    python benchmarks/controls.py families [the same options]
    python benchmarks/controls.py article | mclust | cost

`rates` and `families` add a line to their file for each panel, and go on from there when run again. Ragged cases of
`rates` get half as many panels. `mclust` needs Rscript with that package. `cost` is in processor time, on one thread.
"""

import argparse
import io
import re
import subprocess
import time
import zlib
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import longstab
from longstab.simulate import classes, continuum, stability_is_not_truth
from longstab.simulate.design import EFFECT_SD, TREND, lines
from longstab.simulate.outcomes import outcomes

COLUMNS = {"id": "id", "time": "time", "y": "y"}
DESIGNS = {"balanced": {}, "ragged": {"jitter": 0.3, "keep": (3, 8)}}
FIRST_LOOK = 25  # Control panels that a longer run with the same seed begins with.

CONTINUA = {
    "Gaussian": continuum,
    "log-normal": partial(continuum, "lognormal"),
    "log-normal, along level and slope": partial(continuum, "lognormal", along="mix"),
    "t(4)": partial(continuum, "heavy_tailed"),
    "uniform": partial(continuum, "uniform"),
    "30 % at a floor": partial(continuum, floor=0.3),
    "0–10 score": partial(continuum, max_score=10),
    "onset time": partial(continuum, "onset"),
    "onset time, half the rise": partial(continuum, "onset", spread=0.5),
    "onset time, 500 subjects": partial(continuum, "onset", n=500),
}
CLASSES = {
    ("balanced", "equal, in level"): (classes, (2, 3, 4, 5, 6)),
    ("balanced", "equal, in shape"): (partial(classes, "shape"), (2, 3, 4, 5, 6)),
    ("balanced", "20/80, in level"): (partial(classes, shares=(0.2, 0.8)), (3, 4, 5, 6)),
    ("ragged", "equal, in level"): (classes, (3, 4, 5, 6)),
}
CASES = {(design, name, 0): make for name, make in CONTINUA.items() for design in DESIGNS}
CASES |= {(*key, at): partial(make, separation=at) for key, (make, grid) in CLASSES.items() for at in grid}

KINDS = {
    "binary": partial(outcomes, "binomial"),
    "coin flips": lambda curves, noise, rng: rng.integers(0, 2, curves.shape),
    "count": partial(outcomes, "poisson"),
    "ordinal": partial(outcomes, "ordinal"),
    "floored": partial(outcomes, "censored"),
    "skewed": partial(outcomes, "skewed"),
    "heavy tails": partial(outcomes, "t"),
    "unequally noisy": lambda curves, noise, rng: rng.normal(curves, noise * rng.lognormal(0, 0.7, (len(curves), 1))),
}
POPULATIONS = "intercepts", "slopes", "three classes"
PANELS_PER_CLASSES = 3  # Of one class, for each with three.


def of_kind(kind, population, seed, n=200, visits=10):
    """Random intercepts, with random slopes or flat, rising and falling classes. A fifth of visits is missed."""
    rng, times = np.random.default_rng(seed), np.tile(np.linspace(0, 1, visits), (n, 1))
    effects = rng.normal(0, EFFECT_SD * [1, population == "slopes"], (n, 2))
    means = [[-0.75, 0], [-0.75, 2.5], [1.75, -2.5]] if population == "three classes" else [[0, TREND]]
    y = KINDS[kind](lines(effects + rng.choice(means, n), times), 0.25, rng)
    frame = pd.DataFrame({"id": np.repeat(np.arange(n), visits), "time": times.ravel(), "y": y.ravel()})
    return frame[rng.random(len(frame)) >= 0.2]


def rejects(panel, n_controls, seed, look_first, k=2, **options):
    """Whether p_value ≤ 0.05. A first look at a few controls stops only where the full run could not reject."""
    run = partial(longstab.controls, panel, **COLUMNS, k=k, p_value_only=True, rng=seed, n_jobs=1, **options)
    if look_first and n_controls > FIRST_LOOK:
        ds = run(n_controls=FIRST_LOOK)
        # A corrected p-value is never below the plain one, and further panels only add to this count.
        reached = (ds["control_gap"] >= ds["gap"]).sum("draw").min("representation").max()
        if (reached + 1) / (n_controls + 1) > 0.05:
            return False
    return run(n_controls=n_controls)["p_value"].item() <= 0.05


def bic_finds_classes(panel):
    ds = longstab.select_k(panel, **COLUMNS, k=2, n_boot=1, n_lrt=0, n_panels=0, rng=0, n_jobs=1)
    return bool((ds["best_k"].sel(criterion="bic") > 1).any())


def percent(hits):
    return f"{100 * hits.mean():.1f} ± {100 * np.sqrt(hits.mean() * (1 - hits.mean()) / len(hits)):.1f}"


def rates(args):
    if not args.out.exists():
        args.out.write_text("seed,n_controls,design,case,separation,panel,rejected,bic\n", encoding="utf-8")

    def results():
        return pd.read_csv(args.out).query(f"seed == {args.seed} and n_controls == {args.n_controls}")

    done = set(results()[["design", "case", "separation", "panel"]].itertuples(index=False, name=None))
    for number in range(args.panels):
        for (design, name, separation), make in CASES.items():
            case = f'{design},"{name}",{separation}'
            skipped = not re.search(args.only, case) or (design == "ragged" and number >= args.panels // 2)
            if skipped or (design, name, separation, number) in done:
                continue
            seed = [args.seed, zlib.crc32(case.encode()), number]
            panel = make(**DESIGNS[design], rng=seed)
            rejected = rejects(panel, args.n_controls, seed, look_first=separation < 3)
            bic = "" if separation else int(bic_finds_classes(panel))
            with args.out.open("a", encoding="utf-8") as file:
                print(args.seed, args.n_controls, case, number, int(rejected), bic, sep=",", file=file)

    table = results()
    print("Per cent of panels ± its Monte Carlo standard error; panels a case:")
    print(table.groupby(["design", "case", "separation"]).size().groupby("design").agg(["min", "max"]), end="\n\n")
    level = table.query("separation == 0").groupby(["case", "design"], sort=False)[["rejected", "bic"]].agg(percent)
    power = table.query("separation > 0").groupby(["design", "case", "separation"])["rejected"].agg(percent)
    print(level.unstack(sort=False).to_string(), power.unstack(fill_value="").to_string(), sep="\n\n")


def families(args):
    if not args.out.exists():
        args.out.write_text("seed,n_controls,kind,population,panel,rejected\n", encoding="utf-8")

    def results():
        return pd.read_csv(args.out).query(f"seed == {args.seed} and n_controls == {args.n_controls}")

    done = set(results()[["kind", "population", "panel"]].itertuples(index=False, name=None))
    for number, kind, population in product(range(args.panels), KINDS, POPULATIONS):
        case, k = f"{kind},{population}", 3 if population == "three classes" else 2
        skipped = (kind == "coin flips" and population != "intercepts") or (k == 3 and number % PANELS_PER_CLASSES)
        if skipped or not re.search(args.only, case) or (kind, population, number) in done:
            continue
        seed = [args.seed, zlib.crc32(case.encode()), number]
        panel = of_kind(kind, population, seed)
        rejected = rejects(panel, args.n_controls, seed, False, k, representations=["ols", "bspline"])
        with args.out.open("a", encoding="utf-8") as file:
            print(args.seed, args.n_controls, case, number, int(rejected), sep=",", file=file)

    table = results()
    cells = table.groupby(["kind", "population"], sort=False)["rejected"].agg(
        lambda hits: f"{hits.sum()} of {len(hits)}"
    )
    print(cells.unstack(sort=False, fill_value="").to_string())
    print("All with one class, in per cent:", percent(table.query("population != 'three classes'")["rejected"]))


def article(_):
    clouds = stability_is_not_truth()
    for cloud in clouds.continuous, clouds.discrete:
        print(longstab.controls(cloud, k=2, clusterer=longstab.KMeans(n_starts=20), rng=0).longstab.summary(), "\n")


# mclust's EM starts from longstab's partitions, so that both describe the same optimum.
MCLUST = """
suppressMessages(library(mclust))
model <- commandArgs(TRUE)[1]
table <- read.csv(file("stdin"))
x <- table[, !startsWith(names(table), "k")]
set.seed(0)
p <- mclustBootstrapLRT(x, model, nboot = 999, maxG = 1, verbose = FALSE)$p.value
fits <- lapply(1:2, function(k) me(x, model, unmap(table[[paste0("k", k)]]), control = emControl(tol = 1e-12)))
z <- fits[[2]]$z
write.csv(row.names = FALSE, data.frame(
  bic = -bic(model, fits[[2]]$loglik, nrow(x), ncol(x), 2), entropy = 1 + sum(z * log(z + 1e-300)) / nrow(x) / log(2),
  lrt = 2 * (fits[[2]]$loglik - fits[[1]]$loglik), lrt_p_value = p
))
"""


def mclust(_):
    rows = {}
    for model in "EEE", "VVV":
        for separation in 2, 3, 4:
            panel, mixture = classes(separation=separation, rng=0), longstab.GaussianMixture(model, prior=0)
            pipeline = {"representations": "ols", "clusterer": mixture}
            ds = longstab.select_k(panel, **COLUMNS, k=2, **pipeline, n_lrt=999, n_panels=0, rng=0).squeeze()
            features = longstab.represent(panel, **COLUMNS, representation="ols")
            text = features.assign(k1=0, k2=ds["labels"].sel(k=2).values).to_csv(index=False)
            done = subprocess.run(
                ["Rscript", "-e", MCLUST, model], input=text, capture_output=True, text=True, check=True
            )
            theirs = pd.read_csv(io.StringIO(done.stdout)).iloc[0]
            rows[model, separation, "longstab"] = pd.Series({name: ds[name].sel(k=2).item() for name in theirs.index})
            rows[model, separation, "mclust"] = theirs
    print(pd.DataFrame(rows).T.round(4).to_string())


def cost(_):
    def seconds(function, panel, **options):
        start = time.process_time()
        function(panel, **COLUMNS, **options, rng=0, n_jobs=1)
        return time.process_time() - start

    seconds(longstab.controls, continuum(), k=2, p_value_only=True)  # Load the compiled code.

    print("| panel | stability (s) | controls | select_k |\n|---|---|---|---|")
    for name, make in (
        ("Gaussian", continuum),
        ("classes", partial(classes, separation=6)),
        ("onset", CONTINUA["onset time"]),
    ):
        for design, visits in DESIGNS.items():
            panel = make(**visits, rng=0)
            unit = min(seconds(longstab.stability, panel, k=2) for _ in range(3))
            ratios = seconds(longstab.controls, panel, k=2) / unit, seconds(longstab.select_k, panel) / unit
            print(f"| {name}, {design} | {unit:.2f} | {ratios[0]:.1f} × | {ratios[1]:.1f} × |", flush=True)


def main():
    parts = {part.__name__: part for part in (rates, families, article, mclust, cost)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--out", type=Path, help="by default controls.csv, or families.csv")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--panels", type=int, default=200)
    parser.add_argument("--n-controls", type=int, default=199)
    parser.add_argument(
        "--only", default="", help="a regular expression for 'design,\"case\",separation' or 'kind,population'"
    )
    args = parser.parse_args()
    args.out = args.out or Path("families.csv" if args.part == "families" else "controls.csv")
    parts[args.part](args)


if __name__ == "__main__":
    main()
