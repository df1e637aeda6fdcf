"""The level and power of the gap in `controls`, and `select_k` beside mclust. `continuum.py` has the likelihood test.

    python benchmarks/controls.py rates [--out rates.csv] [--seed 0] [--panels 200] [--n-controls 199] [--only REGEX]
    python benchmarks/controls.py article | mclust

`rates` adds a line to its file for each panel, and goes on from there when run again. Ragged cases get half as many
panels. `mclust` needs Rscript with that package.
"""

import argparse
import io
import re
import subprocess
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import longstab
from longstab.engine import Options, specify
from longstab.engine.repeatability import Budget
from longstab.null_models.panels import ControlSimulator, gaps_of
from longstab.null_models.significance import against
from longstab.resampling.scheduler import Scheduler
from longstab.simulate import classes, continuum, stability_is_not_truth

COLUMNS = {"id": "id", "time": "time", "y": "y"}
DESIGNS = {"balanced": {}, "ragged": {"jitter": 0.3, "keep": (3, 8)}}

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


class Case(NamedTuple):
    label: str  # It seeds the panels.
    make: Callable
    share: float  # Of `--panels`.


def normal_case(design, name, separation, make):
    label = f'{design},"{name}",{separation}'
    return Case(label, partial(make, **DESIGNS[design]), 0.5 if design == "ragged" else 1)


# By the row and column of a table.
LEVEL_CASES = {
    (name, design): normal_case(design, name, 0, make) for name, make in CONTINUA.items() for design in DESIGNS
}
POWER_CASES = {
    (f"{name}, {design}", f"separation {at}"): normal_case(design, name, at, partial(make, separation=at))
    for (design, name), (make, grid) in CLASSES.items()
    for at in grid
}


def rejects(panel, k, seed, n_controls):
    """Whether the gap has a p-value of at most 0.05. This fits no clusters, and ends at the first larger p-value."""
    analysis = specify(panel, Options(**COLUMNS), k)
    trials, gap = ControlSimulator.of({k: analysis}, seed), np.concatenate([each.gap for each in gaps_of(analysis)])
    plans = (against(trials, name, gap, Budget(0, n_controls)) for name in reversed(trials.population.shapes))
    return all(Scheduler(seed).run(trials.perform, {0: plan})[0][0].min() <= 0.05 for plan in plans)


def percent(hits):
    error = np.sqrt(hits.mean() * (1 - hits.mean()) / len(hits))
    return f"{100 * hits.mean():.1f} ± {100 * error:.1f} ({hits.sum()} of {len(hits)})"


def rates(args):
    """Print how often the gap rejects in each case, ± the Monte Carlo standard error."""
    if not args.out.exists():
        args.out.write_text("seed,n_controls,row,column,panel,hit\n", encoding="utf-8")

    def results():
        return pd.read_csv(args.out).query(f"seed == {args.seed} and n_controls == {args.n_controls}")

    tables = LEVEL_CASES, POWER_CASES
    done = set(results()[["row", "column", "panel"]].itertuples(index=False, name=None))
    for number in range(args.panels):
        for (row, column), case in (each for cases in tables for each in cases.items()):
            is_wanted = number < case.share * args.panels and re.search(args.only, case.label)
            if is_wanted and (row, column, number) not in done:
                seed = [args.seed, zlib.crc32(case.label.encode()), number]
                hit = rejects(case.make(rng=seed), 2, seed, args.n_controls)
                with args.out.open("a", encoding="utf-8") as file:
                    print(args.seed, args.n_controls, f'"{row}"', column, number, int(hit), sep=",", file=file)
    cells = results().groupby(["row", "column"])["hit"].agg(percent)
    for cases in tables:
        print(cells[cells.index.isin(cases)].unstack(fill_value="").to_string(), end="\n\n")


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


def main():
    parts = {part.__name__: part for part in (rates, article, mclust)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--out", type=Path, help="by default the part's name, with .csv")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--panels", type=int, default=200)
    parser.add_argument("--n-controls", type=int, default=199)
    parser.add_argument("--only", default="", help="a regular expression for the labels of the cases")
    args = parser.parse_args()
    args.out = args.out or Path(f"{args.part}.csv")
    parts[args.part](args)


if __name__ == "__main__":
    main()
