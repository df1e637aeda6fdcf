"""Time `make_panel` beside pandas' own sort by id and time.

    python benchmarks/preparation.py [--rows 10000000] [--repeats 3]

Each figure is the fastest of the repeats, in seconds of processor time.
"""

import argparse
import time
from functools import partial

import numpy as np
import pandas as pd

from longstab.panel import make_panel

VISITS = 10


def frames(rows):
    """Panels of ten visits a subject, with each type of id, kind of time and order of rows."""
    rng = np.random.default_rng(0)
    subjects = rows // VISITS
    subject = np.repeat(np.arange(subjects), VISITS)
    grid = np.tile(np.arange(VISITS, dtype=float), subjects)
    y, shuffle = rng.normal(size=len(subject)), rng.permutation(len(subject))
    names = pd.Series([f"P{i:08}" for i in range(subjects)])
    for id_type, ids in [("integer", subject), ("text", names.take(subject).array)]:
        kinds = {"shared": grid, "own": grid + rng.uniform(0, 0.9, len(grid)), "each twice": grid // 2}
        for time_kind, times in kinds.items():
            frame = pd.DataFrame({"id": ids, "time": times, "y": y})
            yield id_type, time_kind, "sorted", frame
            yield id_type, time_kind, "shuffled", frame.take(shuffle).reset_index(drop=True)


def fastest(call, repeats):
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        seconds.append(time.process_time() - start)
    return min(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print(f"{args.rows:,} rows, pandas {pd.__version__}\n")
    print("| ids | times | rows | make_panel (s) | sort_values (s) | ratio |\n|---|---|---|---|---|---|")
    for id_type, time_kind, order, frame in frames(args.rows):
        ours = fastest(partial(make_panel, frame, id="id", time="time", y="y"), args.repeats)
        theirs = fastest(partial(frame.sort_values, ["id", "time"]), args.repeats)
        print(f"| {id_type} | {time_kind} | {order} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
