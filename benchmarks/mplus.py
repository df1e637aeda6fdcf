"""longstab beside published Mplus fits: ``python benchmarks/mplus.py FILE [--seeds 20]``.

The file is the example data of the R package MplusLGM, without a header: an id, then months 0, 6, 12, 18 and 24. The
log-likelihoods are from the Mplus outputs in that package, of three classes without random effects. It prints a table
of docs/validation/joint.md.
"""

import argparse

import numpy as np
import pandas as pd

import longstab

MONTHS = [0, 6, 12, 18, 24]
MPLUS = [  # residual, degrees, log-likelihood, parameters
    ("shared", (3, 3, 3), -4810.933, 15),
    ("time", (3, 3, 3), -4806.842, 19),
    ("class", (3, 3, 3), -4779.307, 17),
    ("class", (3, 3, 2), -4779.533, 16),
    ("class", (3, 2, 2), -4781.777, 15),
    ("class", (2, 2, 1), -4794.113, 13),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file")
    parser.add_argument("--seeds", type=int, default=20)
    args = parser.parse_args()
    wide = pd.read_csv(args.file, sep=r"\s+", names=["id", *MONTHS], na_values=".")
    long = wide.melt("id", var_name="month", value_name="y").astype(float)
    call = {"id": "id", "time": "month", "y": "y", "k": 3, "family": "normal", "screen_outliers": False}
    print("| `residual` | `degrees` | Mplus | longstab, worst seed | best seed | parameters |\n" + "|---" * 6 + "|")
    for residual, degrees, theirs, n_parameters in MPLUS:
        model = longstab.GrowthMixture("none", residual=residual, degrees=degrees)
        fits = [longstab.fit(long, **call, clusterer=model, rng=seed) for seed in range(args.seeds)]
        ours = np.array([fit["log_likelihood"].item() for fit in fits])
        assert all(fit["n_parameters"] == n_parameters for fit in fits)
        print(f"| {residual} | {degrees} | {theirs:.3f} | {ours.min():.3f} | {ours.max():.3f} | {n_parameters} |")


if __name__ == "__main__":
    main()
