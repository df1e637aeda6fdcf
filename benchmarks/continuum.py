"""The test of classes against continua, the positions on a continuum, and the recommended k.

    python benchmarks/continuum.py level | awkward | hard | power | k | position | axis CASES [--panels 40]
    python benchmarks/continuum.py table CASES

CASES is a folder with the generators `continua.py`, `scales.py` and `awkward.py`. Each panel adds lines to `--out`, and
a run goes on from there. Several parts may be given at once, and then take turns.
"""

import argparse
import re
import sys
import time
import zlib
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import special, stats

import longstab
from longstab.engine import Options, specify
from longstab.engine.curve_choice import simplest_that_fits
from longstab.null_models import likelihood
from longstab.null_models.significance import classes_test
from longstab.resampling.scheduler import Scheduler
from longstab.simulate import continuum

COLUMNS = {"id": "id", "time": "time", "y": "y"}
NORMAL = 0, 2, 0.8  # As in `scales.KINDS`. The noise has an SD of 0.5.
SQUARE = {"flat square": lambda n, rng: rng.uniform(-0.1, 1.1, (n, 2))}


def draw(kind, shape, seed, n=200, sd=None):
    """A panel of `continua.py`, which gains normal values, a square, and another SD of the random intercept."""
    import continua

    low, rise, usual = continua.KINDS.get(kind, NORMAL)
    values = (lambda _, eta, rng: eta + 0.5 * rng.normal(size=eta.shape)) if kind == "normal" else continua._draw
    kinds = {kind: (low, rise, sd or usual)}
    with patch.multiple(continua, KINDS=kinds, SHAPES=continua.SHAPES | SQUARE, _draw=values):
        return continua.panel(kind, shape, seed, n)


def surveyed(kind, shape, seed):
    """About 200 of 400 subjects. Those whose last value is above the median are three times as likely to be drawn."""
    frame = draw(kind, shape, seed, 400)
    last = frame.groupby("id")["y"].last()
    chance = 0.25 + 0.5 * (last > last.median())
    drawn = np.random.default_rng([seed, 1]).random(len(chance)) < chance
    return frame.assign(weight=frame["id"].map(1 / chance))[frame["id"].map(drawn)]


def rejects(make, seed, k=3, selects=True, curves=("ols",), n_controls=39, **options):
    """Whether the p-values of `controls` at k, and of `select_k` among 2 to 6 classes, are at most 0.05."""
    frame, options = make(seed), {**COLUMNS, "representations": list(curves), **options}
    analysis = specify(frame, Options(**options), k)
    (curve,) = simplest_that_fits(analysis, seed)[0].methods if len(curves) > 1 else curves

    def test(ks):
        return classes_test(analysis.at(ks[-1]), curve, ks, n_controls, Scheduler(seed)) <= 0.05

    found = {"by likelihood": likelihood.decides(analysis), "controls": test([k])}
    if selects:  # Its p-value is 1 where it recommends one class.
        found["select_k"] = test(range(2, 7)) and recommended_k(frame, 6, seed, **options) > 1
    return found


def recommended_k(frame, most, seed, **options):
    quick = {"n_boot": 1, "n_lrt": 0, "n_panels": 0, "n_jobs": 1}
    return longstab.select_k(frame, **options, k=most, **quick, rng=seed).attrs["recommended_k"]


def recommends_three(kind, seed):
    return {"three": recommended_k(draw(kind, "classes", seed, 400), 5, seed, **COLUMNS, representations="ols") == 3}


def ranks(kind, shape, seed):
    """How far the rank correlation of `position` with the truth falls short of that of the true posterior mean."""
    import continua
    import scales

    def place(ends):
        return ends[:, 1] - ends[:, 0]

    frame, (low, rise, sd) = draw(kind, shape, seed), scales.KINDS[kind]
    truth = place(continua.SHAPES[shape](200, np.random.default_rng(seed)))
    ends = continua.SHAPES[shape](4000, np.random.default_rng(0))
    ends = ends[np.argsort(place(ends))[50::100]]
    wide = frame.pivot(index="id", columns="time", values="y")
    y, seen, times = wide.fillna(1).to_numpy(frame["y"].dtype), wide.notna().to_numpy(), wide.columns.to_numpy()
    etas = low + rise * ends @ [1 - times, times]
    fits = [[scales._log_likelihood(kind, y, eta + sd * node, seen) for node in scales.NODES] for eta in etas]
    oracle = place(ends) @ special.softmax(special.logsumexp(fits, b=scales.WEIGHTS[:, None], axis=1), axis=0)
    ds = longstab.fit(frame, **COLUMNS, k="continuum", representation="ols", rng=seed)
    ours, best = (abs(stats.spearmanr(each, truth).statistic) for each in (ds["position"].values, oracle))
    return {"shortfall": best - ours, "is a path": ds.attrs["shape"] == "path"}


def same_axis(seed):
    """Two samples of one elongated cloud share 50 of their 200 subjects, and each fit ranks those."""
    frame = continuum(n=350, spread=3, rng=seed)
    ids = frame["id"].unique()
    fits = (
        longstab.fit(frame[frame["id"].isin(own)], **COLUMNS, k="continuum", rng=0) for own in (ids[:200], ids[150:])
    )
    return {"correlation": stats.spearmanr(*(each["position"].sel(subject=ids[150:200]) for each in fits)).statistic}


def cases():
    """By part, and then by name: a function of the seed."""
    import awkward
    import continua

    def one_class(kind, seed):
        return awkward.panel(kind, seed, classes=1)[0]

    def on(kind, shape, n=200, sd=None, **options):
        return partial(rejects, partial(draw, kind, shape, n=n, sd=sd), **options)

    def todays(seed, kind="gaussian", **options):
        return continuum(kind, **options, rng=seed)

    shapes, kinds = list(continua.SHAPES)[1:], ["binary", "count", "floored", "normal"]
    level = {f"{kind}, {shape}": on(kind, shape) for kind in kinds for shape in shapes}
    for kind, shape in ("normal", "bent line"), ("normal", "flat triangle"), ("binary", "bent line"):
        level[f"weighted {kind}, {shape}"] = partial(rejects, partial(surveyed, kind, shape), weights="weight")
    both = {"k": 2, "curves": ("ols", "bspline")}
    odd = {kind: partial(rejects, partial(one_class, kind), **both) for kind in awkward.KINDS}
    others = {"30 % at a floor": {"floor": 0.3}, "0-10 score": {"max_score": 10}, "log-normal": {"kind": "lognormal"}}
    others["onset time, at a floor"] = {"kind": "onset", "floor": 0.3}
    odd |= {name: partial(rejects, partial(todays, **options), **both) for name, options in others.items()}
    hard = {}
    for kind in "floored", "normal":
        hard[f"{kind}, bent line, 1,000 subjects"] = on(kind, "bent line", n=1000)
        hard[f"{kind}, flat triangle, SD 0.1"] = on(kind, "flat triangle", sd=0.1)
        hard[f"{kind}, flat square, 2,000 subjects"] = on(kind, "flat square", n=2000, k=4)
    few = dict.fromkeys(continua.KINDS, 39) | {"binary": 199, "count": 199}  # Fewer controls cost a little power.
    paths = "skewed", "flat line", "bent line"
    return {
        "level": level,
        "awkward": odd,
        "hard": hard,
        "power": {kind: on(kind, "classes", selects=False, n_controls=few[kind]) for kind in continua.KINDS},
        "k": {kind: partial(recommends_three, kind) for kind in continua.KINDS},
        "position": {f"{kind}, {shape}": partial(ranks, kind, shape) for kind in kinds[:3] for shape in paths},
        "axis": {"one normal cloud": same_axis},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+")
    parser.add_argument("cases")
    parser.add_argument("--out", type=Path, default=Path("continuum.csv"))
    parser.add_argument("--panels", type=int, default=40)
    parser.add_argument("--only", default="", help="a regular expression for the names of the cases")
    args = parser.parse_args()
    sys.path.insert(0, args.cases)
    if not args.out.exists():
        args.out.write_text("part,case,panel,measure,value\n", encoding="utf-8")
    done = set(pd.read_csv(args.out)[["part", "case", "panel"]].itertuples(index=False, name=None))
    wanted = [(part, *case) for part in args.parts if part != "table" for case in cases()[part].items()]
    for number in range(args.panels):
        for part, name, trial in wanted:
            if re.search(args.only, name) and (part, name, number) not in done:
                began = time.process_time()
                found = trial(zlib.crc32(f"{name} {number}".encode())) | {"seconds": time.process_time() - began}
                lines = "".join(f'{part},"{name}",{number},{key},{float(value)}\n' for key, value in found.items())
                with args.out.open("a", encoding="utf-8") as file:
                    file.write(lines)
    for part, rows in pd.read_csv(args.out).groupby("part"):
        cells = rows.groupby(["case", "measure"])["value"].agg(lambda x: f"{x.mean():.3f} ± {x.sem():.3f} ({len(x)})")
        print(part, cells.unstack().to_string(), sep="\n", end="\n\n")


if __name__ == "__main__":
    main()
