"""What the default makes of outcomes that are not normal.

    python benchmarks/families.py [recovery] [one_class] [normal] [typo] [cost] [scale] [flexmix] [--panels 50]
    python benchmarks/families.py references --folder FOLDER

`cost`, `scale` and `flexmix` give CPU times, so run them on an idle machine. `flexmix` needs Rscript and that package.
"""

import argparse
import json
import subprocess
import tempfile
import time
import tracemalloc
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logsumexp
from sklearn.metrics import adjusted_rand_score

import longstab
from longstab.engine import Options, fit_references, specify
from longstab.engine.runner import NestedFits
from longstab.statistics.diagnostics import bic

COLUMNS = {"id": "id", "time": "time", "y": "y"}
TIMES, SHARES = np.linspace(0, 1, 10), np.array([0.5, 0.3, 0.2])
POINTS, WEIGHTS = np.polynomial.hermite_e.hermegauss(15)  # For noise levels.
# For intercepts. A subject's posterior is narrower than the gaps of any such rule, which would weaken the oracle.
GRID = np.linspace(-4.5, 4.5, 91)[:, None, None]


class Kind(NamedTuple):
    """Three classes on a link's scale: flat at `low`, rising by `rise`, and falling by as much."""

    low: float
    rise: float
    intercept_sd: float
    draw: object  # (η, generator) → values
    density: object  # (values, η) → each one's log-density
    noise_spread: float = 0.0  # The SD of the log of a subject's noise level.


def _from(law):
    def density(y, eta):
        return getattr(law(eta), "logpmf" if hasattr(law(eta).dist, "pmf") else "logpdf")(y)

    return lambda eta, rng: law(eta).rvs(random_state=rng), density


def _bounded(low, high):
    def density(y, eta):
        law = stats.norm(eta, 0.7)
        return np.select([y <= low, y >= high], [law.logcdf(y), law.logsf(y)], law.logpdf(y))

    return lambda eta, rng: rng.normal(eta, 0.7).clip(low, high), density


def _grade_density(y, eta):
    cuts = np.where(y > 0, y - 0.5, -np.inf), np.where(y < 3, y + 0.5, np.inf)
    below, above = (stats.norm.cdf(cut, eta, 0.7) for cut in cuts)
    return np.log(above - below + 1e-300)


def _inflated_density(y, eta):
    return np.log(0.75 * stats.poisson.pmf(y, np.exp(eta)) + 0.25 * (y == 0) + 1e-300)


KINDS = {
    "binary": Kind(-3, 6, 0.7, *_from(lambda eta: stats.bernoulli(expit(eta)))),
    "count": Kind(-1, 2.5, 0.7, *_from(lambda eta: stats.poisson(np.exp(eta)))),
    "ordinal": Kind(0, 3, 0.8, lambda eta, rng: rng.normal(eta, 0.7).round().clip(0, 3), _grade_density),
    "floored": Kind(-1, 3, 0.8, *_bounded(0, np.inf)),
    "skewed": Kind(0, 1.5, 0.8, *_from(lambda eta: stats.lognorm(0.35, scale=np.exp(eta)))),
    "heavy tails": Kind(0, 2, 0.8, *_from(lambda eta: stats.t(2.5, eta, 0.35))),
    "unequally noisy": Kind(0, 2, 0.8, None, None, noise_spread=0.7),
    "overdispersed": Kind(0, 2.5, 0.6, *_from(lambda eta: stats.nbinom(1.5, 1.5 / (1.5 + np.exp(eta))))),
    "zero-inflated": Kind(
        0, 2.2, 0.6, lambda eta, rng: rng.poisson(np.exp(eta)) * (rng.random(eta.shape) > 0.25), _inflated_density
    ),
    "ceiling": Kind(27.5, 3, 0.8, *_bounded(-np.inf, 30)),
}
FAMILIES = [
    "normal",
    "skewed",
    "bounded",
    "t",
    "censored",
    "two_part",
    "binomial",
    "ordinal",
    "poisson",
    "negative_binomial",
    "zip",
]
COIN = KINDS["binary"]._replace(low=-3, rise=0, intercept_sd=0)


def simulate(kind, seed, n=400, missed=0.2, one_class=False, slope_sd=0.0):
    """A long frame, each subject's class, and the label from the true parameters."""
    rng = np.random.default_rng(seed)
    curves = kind.low + kind.rise * np.array([0 * TIMES, TIMES, 1 - TIMES])
    group = np.ones(n, int) if one_class else rng.choice(3, n, p=SHARES)
    eta = curves[group] + rng.normal(0, kind.intercept_sd, (n, 1)) + rng.normal(0, slope_sd, (n, 1)) * TIMES
    seen = (rng.random(eta.shape) >= missed) | (TIMES == 0)
    if kind.noise_spread:
        y = rng.normal(eta, 0.45 * rng.lognormal(0, kind.noise_spread, (n, 1)))
    else:
        y = 1.0 * kind.draw(eta, rng)

    def subjects(eta):
        if not kind.noise_spread:
            return np.sum(seen * kind.density(y, eta), axis=-1)
        noises = 0.45 * np.exp(kind.noise_spread * POINTS)[:, None, None, None]
        return logsumexp(np.sum(seen * stats.norm.logpdf(y, eta, noises), axis=-1), axis=0, b=WEIGHTS[:, None, None])

    def oracle():
        each = [subjects(curve + kind.intercept_sd * GRID) for curve in curves]
        return np.argmax(logsumexp(each, axis=1, b=stats.norm.pdf(GRID[:, 0])) + np.log(SHARES)[:, None], axis=0)

    subject, visit = np.nonzero(seen)
    return pd.DataFrame({"id": subject, "time": TIMES[visit], "y": y[seen]}), group, oracle


def default(frame, k, seed, representations=("ols", "bspline")):
    """What `stability` would choose, and its reference labels."""
    analysis = specify(frame, Options(**COLUMNS, representations=representations), k)
    return analysis, [fit.labels for fit in fit_references(analysis, seed).values()]


def model_of(analysis):
    own = getattr(analysis.clusterer, "residual", "") == "subject"
    return analysis.data[0].family.name + " + subject" * own


def mean(values):
    return f"{np.mean(values):.3f} ± {stats.sem(values):.3f}"


def counted(names):
    return ", ".join(f"{name} {count}" for name, count in pd.Series(names).value_counts().items())


def recovery(panels):
    """The oracle's ARI, and how far the default's line and spline fall short of it."""
    for name, kind in KINDS.items():
        for missed in 0.2, 0:
            rows, models = [], []
            for seed in range(panels):
                frame, group, oracle = simulate(kind, seed, missed=missed)
                analysis, labels = default(frame, 3, seed)
                best, *ours = (adjusted_rand_score(group, each) for each in (oracle(), *labels))
                rows.append([best, *np.subtract(best, ours)])
                models.append(model_of(analysis))
            best, line, spline = np.transpose(rows)
            yield (
                name,
                missed,
                f"oracle {best.mean():.2f}",
                f"line {mean(line)}",
                f"spline {mean(spline)}",
                counted(models),
            )


def one_class(panels):
    """How often BIC prefers one class to two and to three, on the line."""
    for name, kind in (KINDS | {"coin flips": COIN}).items():
        for slope_sd in (0, 0.8) if kind.rise else (0,):
            hits = 0
            for seed in range(panels):
                frame = simulate(kind, seed, n=300, one_class=True, slope_sd=slope_sd)[0]
                analysis = specify(frame, Options(**COLUMNS, representations="ols"), 3)
                nested_fits = NestedFits(analysis, "ols", seed)
                fits = [nested_fits.fit(analysis.methods["ols"], k) for k in (1, 2, 3)]
                hits += np.argmin([bic(fit.log_likelihood[0], fit.n_parameters, 300) for fit in fits]) == 0
            yield name, f"slopes {slope_sd}", f"{hits} of {panels}"


def normal(panels):
    """How often "auto" keeps the normal model on normal panels."""
    classes = longstab.simulate.classes
    designs = {
        "one class": lambda rng: longstab.simulate.continuum(rng=rng),
        "20/80 at separation 8": lambda rng: classes(separation=8, shares=(0.2, 0.8), rng=rng),
        "the same in shape, ragged": lambda rng: classes(
            "shape", separation=8, shares=(0.2, 0.8), keep=(2, 8), jitter=0.3, rng=rng
        ),
        "rounded to a third of the noise": lambda rng: classes(rng=rng).pipe(
            lambda d: d.assign(y=(d.y / 0.05).round())
        ),
        "2,000 subjects": lambda rng: longstab.simulate.hidden_curvature(2000, 3, 3, rng=rng),
    }
    for name, design in designs.items():
        options = Options(**COLUMNS, representations="ols")
        yield name, counted([model_of(specify(design(seed), options, 2)) for seed in range(panels)])


def typo(panels):
    """The ARI that one value, mistyped by 20 noise SDs, costs on a ragged panel."""
    losses = []
    for seed in range(panels):
        clean = longstab.simulate.classes(keep=(2, 8), jitter=0.3, rng=seed)
        wrong = clean.assign(y=clean.y + 3 * (clean.index == np.random.default_rng(seed).integers(len(clean))))
        truth = clean.groupby("id")["group"].first()
        before, after = ([adjusted_rand_score(truth, x) for x in default(each, 2, seed)[1]] for each in (clean, wrong))
        losses.append(np.subtract(before, after))
    yield tuple(f"{name} {mean(each)}" for name, each in zip(("line", "spline"), np.transpose(losses), strict=True))


def seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


def cost(_):
    """A default `stability` run over one of a normal growth mixture on the same panel."""
    for name, kind in KINDS.items():
        run = partial(longstab.stability, simulate(kind, 0)[0], **COLUMNS, k=3, rng=0, n_jobs=1)
        runs = run, partial(run, clusterer="growth", family="normal")
        for each in runs:
            each(n_boot=1, representations="ols")  # Compiles.
        ours, plain = map(seconds, runs)
        yield name, f"{ours:.1f} s", f"{ours / plain:.1f} times"


def _time_and_memory(call):
    tracemalloc.start()
    took, peak = seconds(call), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([took, peak])


SHORT_CALLS = {
    "fit": {"representation": "ols"},
    "stability": {"n_boot": 10},
    "select_k": {"n_boot": 5, "n_lrt": 0, "n_panels": 0},
    "controls": {"n_controls": 19, "p_value_only": True},
}


def scale(_):
    """The time and the peak of memory for ten times the subjects or visits, over those for 2,000 or 300 subjects.

    The classes are clear, since a test that stops early at one size and not at another would upset the ratios.
    """
    for family, (name, options) in product(FAMILIES, SHORT_CALLS.items()):
        options = {**COLUMNS, "k": 2, "family": family, "clusterer": "growth", "rng": 0, **options}
        options |= {} if name == "fit" else {"representations": "ols", "n_jobs": 1}
        sizes = (100, 8), (2000, 8), (20_000, 8), (300, 8), (300, 80)  # The first compiles.
        frames = (
            longstab.simulate.classes(n=n, visits=visits, separation=6, family=family, rng=0) for n, visits in sizes
        )
        _, some, many, short, long = (_time_and_memory(partial(getattr(longstab, name), f, **options)) for f in frames)
        ratios = (f"{ratio:.1f}" for ratio in (*(many / some), *(long / short)))
        yield family, name, f"{many[0]:.1f} s", f"{many[1] / 1e6:.0f} MB", *ratios


FLEXMIX = """suppressMessages(library(flexmix)); a <- commandArgs(TRUE); d <- read.csv(a[1]); set.seed(1)
f <- if (a[2] == "binomial") cbind(y, 1 - y) ~ time | id else y ~ time | id
s <- system.time(m <- stepFlexmix(f, data = d, k = 3, nrep = 10, model = FLXMRglm(family = a[2]), verbose = FALSE))
cat(s[["user.self"]], m@logLik)"""


def flexmix(_):
    """A group-based `fit` of three classes, standard errors included, beside ten starts of flexmix."""
    for name, family in ("binary", "binomial"), ("count", "poisson"):
        for n in 300, 3000:
            frame = simulate(KINDS[name], 0, n)[0]
            with tempfile.TemporaryDirectory() as folder:
                frame.to_csv(path := f"{folder}/panel.csv")
                command = ["Rscript", "-e", FLEXMIX.replace("\n", "; "), path, family]
                theirs, height = map(float, subprocess.check_output(command).split())
            call = {**COLUMNS, "k": 3, "clusterer": "group_based", "family": family, "rng": 0}
            for curve in {"representation": "ols"}, {}:  # The line that flexmix is given, and a curve that is chosen.
                fit = partial(longstab.fit, frame, **call, **curve)
                gain, ours = fit().log_likelihood.item() - height, min(seconds(fit) for _ in range(3))
                times = f"{ours:.3f} s", f"flexmix {theirs:.1f} s", f"{theirs / ours:.0f} times"
                yield name, n, "line" if curve else "chosen", *times, f"gain {gain:.2f}"


# By the beginning of a recorded fit's name: the family, the random effects and the representation.
PEERS = {
    "crimcv_ZIP": ("zip", "none", "quadratic"),
    "flexmix_epil": ("poisson", "none", "ols"),
    "flexmix_ohio": ("binomial", "none", "ols"),
    "glmer_epil": ("poisson", "intercept", "ols"),
    "glmer_ohio": ("binomial", "intercept", "ols"),
    "lcmm_hier_thr": ("ordinal", "intercept", "ols"),
}


def references(folder):
    """How far the log-likelihood lies above that of each fit from R. `lcmm.py` describes the folder."""
    for name, theirs in json.loads((folder / "fits.json").read_text()).items():
        peer, _, k = name.partition("_g")
        if peer in PEERS:
            family, random, representation = PEERS[peer]
            call = {"family": family, "clusterer": longstab.GrowthMixture(random), "representation": representation}
            frame = pd.read_csv(folder / f"{theirs['data']}.csv")
            fits = [
                longstab.fit(frame, **COLUMNS, k=int(k or 1), **call, screen_outliers=False, rng=seed)
                for seed in range(3)
            ]
            gains = " ".join(f"{fit.log_likelihood.item() - theirs['log_likelihood']:+.3f}" for fit in fits)
            yield name, f"gains {gains}", f"parameters {fits[0].n_parameters.item():g} and {theirs['n_parameters']}"


TABLES = {table.__name__: table for table in (recovery, one_class, normal, typo, cost, scale, flexmix, references)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES)[:-1])
    parser.add_argument("--panels", type=int, default=50)
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    for table in arguments.tables:
        for row in TABLES[table](arguments.folder if table == "references" else arguments.panels):
            print(table, *row, sep=" | ", flush=True)
