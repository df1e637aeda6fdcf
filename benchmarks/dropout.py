"""What `GrowthMixture(event=)` gains where dropout follows the class, and what it invents where it follows the slope.

Usage: python benchmarks/dropout.py [--panels 100] [--first-seed 0]

It prints the tables of docs/validation/joint.md, each figure with its Monte Carlo standard error.
"""

import argparse

import numpy as np
import pandas as pd

import longstab
from longstab.statistics import adjusted_rand

TIMES = np.arange(8)
COLUMNS = {"id": "id", "time": "time", "y": "y", "family": "normal"}
JOINT = longstab.GrowthMixture(event=("end", "died"))
WITHHELD = "not claimed"


def panel(seed, n, apart=0.0, link=0.0):
    """Yearly visits until a Weibull event. Levels have SD 1, slopes 0.25, and the noise 0.7.

    A class of 40 % lies `apart` SDs higher in both, and leaves twice as fast. `link` is the log hazard ratio for one SD
    of a subject's own slope.
    """
    rng = np.random.default_rng(seed)
    group, (level, slope) = (rng.random(n) < 0.4) & (apart > 0), rng.normal(size=(2, n))
    life = np.where(group, 4, 8) * (rng.exponential(size=n) / np.exp(link * slope)) ** (1 / 1.5)
    who, time = np.nonzero(life[:, None] >= TIMES)
    y = (level + apart * group)[who] + (slope + apart * group)[who] * time / 4 + 0.7 * rng.normal(size=len(who))
    subjects = pd.DataFrame({"group": 1 * group, "end": np.minimum(life, 8), "died": life < 8})
    return subjects.iloc[who].assign(id=who, time=time, y=y), subjects["group"].to_numpy()


def curve_error(model, apart):
    """The root mean square over both classes and all planned times, under the better matching of classes."""
    lines = model.longstab.parameters().query("part == 'curve'")["estimate"].to_numpy().reshape(2, 2)
    fitted, true = lines @ [np.ones(len(TIMES)), TIMES], np.outer([0, apart], 1 + TIMES / 4)
    return min(np.sqrt(np.mean((each - true) ** 2)) for each in (fitted, fitted[::-1]))


def two_classes(seed, n, apart):
    frame, group = panel(seed, n, apart=apart)
    options = {"k": 2, "representation": "ols", "rng": seed, **COLUMNS}
    plain, joint = (longstab.fit(frame, clusterer=each, **options) for each in ("growth", JOINT))
    errors = [curve_error(each, apart) for each in (plain, joint)]
    aris = [float(adjusted_rand(each["labels"].values[None], group)[0]) for each in (plain, joint)]
    return {
        "curve error without": errors[0],
        "curve error with": errors[1],
        "curve error, change": errors[1] - errors[0],
        "ARI without": aris[0],
        "ARI with": aris[1],
        "ARI, change": aris[1] - aris[0],
        "test rejects": joint["event_p_value"].item() <= 0.05,
        "fit claims classes": WITHHELD not in joint.longstab.summary(),
    }


def one_class(seed, n, link):
    frame, _ = panel(seed, n, link=link)
    options = {"clusterer": JOINT, "rng": seed, **COLUMNS}
    choice = longstab.select_k(frame, k=3, representations="ols", n_boot=1, n_lrt=0, n_panels=0, n_jobs=1, **options)
    k = int(choice["best_k"].sel(criterion="bic").item())
    model = longstab.fit(frame, k=2, representation="ols", **options)
    said = "".join(line for line in choice.longstab.summary().splitlines() if line.startswith(f"At k = {k}:"))
    return {
        "BIC chooses classes": k > 1,
        "and the test passes them": k > 1 and choice["event_p_value"].sel(k=k).item() > 0.05,
        "select_k claims classes": k > 1 and WITHHELD not in said,
        "fit claims classes": WITHHELD not in model.longstab.summary(),
    }


def gap(seed, n, link):
    options = {"representations": "ols", "n_controls": 19, "p_value_only": True, "n_jobs": 1}
    found = longstab.controls(panel(seed, n, link=link)[0], k=2, clusterer=JOINT, rng=seed, **options, **COLUMNS)
    return {"controls find a gap": found["p_value"].item() <= 0.05}


def report(trial, settings, seeds):
    for setting in settings:
        found = pd.DataFrame([trial(seed, **setting) for seed in seeds]).astype(float)
        print(f"{trial.__name__} {setting}, {len(found)} panels")
        for name, values in found.items():
            print(f"  {name}: {values.mean(skipna=False):.3f} ± {values.sem():.3f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--panels", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.panels)
    report(two_classes, [{"n": 300, "apart": apart} for apart in (1.5, 2, 3)], seeds)
    report(one_class, [{"n": n, "link": link} for n, link in [(300, 0.5), (300, 1), (300, 2), (1000, 1)]], seeds)
    report(gap, [{"n": 300, "link": 2}], seeds)


if __name__ == "__main__":
    main()
