"""How often `longstab.external` prefers classes, where the truth is known.

It prints the tables of docs/validation/external.md.
Usage: python benchmarks/external.py {populations,separations} [--panels 50] [--n-jobs 1] [--first-seed 0]

Panels have 8 planned visits and, unless it says otherwise, 150 subjects. "populations" analyses them by `stability`
with k = 2, 20 replicates and otherwise defaults, and "separations" by `fit`.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import expit

import longstab
from longstab import simulate

RAGGED = {"jitter": 0.3, "keep": (3, 8)}
SIGNALS = {
    "score": lambda truth: truth["score"],
    "steep": lambda truth: expit(8 * (truth["score"] - truth["score"].median())),
    "step": lambda truth: 1.0 * (truth["score"] > truth["score"].median()),
    "mean level": lambda truth: truth["y"],
    "class": lambda truth: truth["group"],
}
ALL = ("continuous", "binary", "survival")
ONE = ("continuous",)
# Population: generator, its options, and the (signal, outcome kinds) that are drawn on each of its panels.
POPULATIONS = {
    "Gaussian": (simulate.continuum, {"spread": 3}, {"score": ONE, "step": ONE}),
    "Gaussian, ragged": (simulate.continuum, {"spread": 3, **RAGGED}, {"steep": ONE}),
    "log-normal": (simulate.continuum, {"kind": "lognormal", "spread": 3}, {"steep": ONE}),
    "uniform": (simulate.continuum, {"kind": "uniform", "spread": 3}, {"step": ONE}),
    "floored": (simulate.continuum, {"floor": 0.4, "spread": 3}, {"steep": ONE}),
    "onset time": (simulate.continuum, {"kind": "onset"}, {"steep": ONE}),
    "level classes at 4": (simulate.classes, {"separation": 4}, {"class": ONE, "mean level": ONE}),
    "level classes at 5, 1,000 subjects": (simulate.classes, {"separation": 5, "n": 1000}, {"class": ONE}),
    "level classes at 6": (simulate.classes, {"separation": 6}, {"class": ALL, "mean level": ONE}),
    "level classes at 8": (simulate.classes, {"separation": 8}, {"class": ONE, "mean level": ONE}),
    "shape classes at 6": (simulate.classes, {"differ": "shape", "separation": 6}, {"class": ONE}),
    "20/80 classes at 6": (simulate.classes, {"separation": 6, "shares": (0.2, 0.8)}, {"class": ONE}),
}
SEPARATIONS = {
    f"level classes at {separation}, {n:,} subjects": (
        simulate.classes,
        {"separation": separation, "n": n},
        {"mean level": ONE},
    )
    for n, separations in {150: (5, 8, 12, 30), 1000: (5, 12)}.items()
    for separation in separations
}
TABLES = {"populations": POPULATIONS, "separations": SEPARATIONS}
# The signal's SD. Two equal classes then differ by 1.5 noise SDs, by 18 against 82 %, or by a hazard ratio of 4.5.
STRENGTH = {"continuous": 0.75, "binary": 1.5, "survival": 0.75}


def draw_outcome(signal: np.ndarray, kind: str, rng: np.random.Generator) -> dict:
    """The arguments of `external` for one outcome. About a quarter of survival times are censored."""
    eta = STRENGTH[kind] * (signal - signal.mean()) / signal.std()
    if kind == "continuous":
        return {"outcome": eta + rng.normal(size=len(eta))}
    if kind == "binary":
        return {"outcome": rng.random(len(eta)) < expit(eta)}
    death, censoring = rng.exponential(np.exp(-eta)), rng.exponential(3, len(eta))
    return {"outcome": 1.1 + np.minimum(death, censoring), "event": death <= censoring, "landmark": 1.1}


def one_panel(table: str, population: str, seed: int) -> list[dict]:
    generate, options, signals = TABLES[table][population]
    rng = np.random.default_rng([seed, list(TABLES[table]).index(population)])
    panel = generate(**options, rng=rng)
    analyse = (
        longstab.fit if table == "separations" else partial(longstab.stability, n_boot=20, n_jobs=1, progress=False)
    )
    ds = analyse(panel, id="id", time="time", y="y", k=2, rng=seed)
    # The preference does not use the corrected effects, which take a third of the time.
    ds["model_posterior"] = ds["model_posterior"] * np.nan
    truth = panel.groupby("id").mean()
    return [
        {
            "population": population,
            "outcome follows": signal,
            "kind": kind,
            "preferred": longstab.external(ds, **draw_outcome(SIGNALS[signal](truth).to_numpy(), kind, rng))[
                "preferred"
            ].item(),
        }
        for signal, kinds in signals.items()
        for kind in kinds
    ]


def main(table: str, panels: int, n_jobs: int, first_seed: int) -> None:
    answers = ["continuous", "both", "undecided", "neither"]
    print("| population | outcome follows | kind | classes, % (SE) | " + " | ".join(answers) + " |")
    print("|---" * (4 + len(answers)) + "|")
    with Parallel(n_jobs) as parallel:
        for population in TABLES[table]:
            found = parallel(delayed(one_panel)(table, population, first_seed + seed) for seed in range(panels))
            frame = pd.DataFrame([row for rows in found for row in rows])
            for case, preferred in frame.groupby(["population", "outcome follows", "kind"], sort=False)["preferred"]:
                rate = np.mean(preferred == "classes")
                cells = [*case, f"{100 * rate:.0f} ({100 * np.sqrt(rate * (1 - rate) / panels):.1f})"]
                cells += [f"{100 * np.mean(preferred == answer):.0f}" for answer in answers]
                print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--panels", type=int, default=50)
    parser.add_argument("--n-jobs", type=int, default=1)
    parser.add_argument("--first-seed", type=int, default=0)
    main(**vars(parser.parse_args()))
