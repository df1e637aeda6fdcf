"""How often BIC finds one class in panels of one class with serial noise: ``python benchmarks/serial_noise.py``.

Each panel has 300 subjects at ten times, a fifth of whose visits are missed. Beside independent noise with SD 0.5, a
stationary process with SD 1 has the correlation 0.8 between neighbouring times. BIC compares k = 1, 2 and 3, on a line.
"""

import argparse

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import longstab

N, TIMES, MISSED, CORRELATION = 300, np.arange(10), 0.2, 0.8
RANDOM = {"line": (1, 0.1), "intercept": (1, 0), "none": (0, 0)}  # The SDs of the levels and of the slopes.


def panel(sds, rng):
    covariance = CORRELATION ** np.abs(TIMES - TIMES[:, None]) + 0.5**2 * np.eye(len(TIMES))
    lines = rng.normal([0, 0.2], sds, (N, 2)) @ [np.ones(len(TIMES)), TIMES]
    values = lines + rng.multivariate_normal(np.zeros(len(TIMES)), covariance, N)
    frame = pd.DataFrame({"id": np.arange(N).repeat(len(TIMES)), "time": np.tile(TIMES, N), "y": values.ravel()})
    return frame[rng.random(len(frame)) >= MISSED]


def chooses_one(frame, clusterer):
    options = {"id": "id", "time": "time", "y": "y", "family": "normal", "clusterer": clusterer, "rng": 0}
    bics = [longstab.fit(frame, k=k, **options).bic for k in (1, 2, 3)]
    return np.argmin(bics) == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--panels", type=int, default=50)
    n_panels = parser.parse_args().panels
    for random, sds in RANDOM.items():
        for serial in None, "ar":
            clusterer = longstab.GrowthMixture(random, residual="shared", serial=serial)
            count = sum(chooses_one(panel(sds, np.random.default_rng(seed)), clusterer) for seed in range(n_panels))
            print(f"random={random!r}, serial={serial!r}: k = 1 in {count} of {n_panels}", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
