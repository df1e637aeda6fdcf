"""Time and peak memory of every feature, on small and large, balanced and ragged, separated and structureless panels.

    python benchmarks/features.py [--large 5000] [FEATURE ...]

Each cell is "seconds / GB": one call on one thread, and the peak memory of the process that made it. Small panels
have 150 subjects and 200 replicates, large ones 20 replicates. Cells of a row share a process, small ones first.
"""

import argparse
import contextlib
import io
import tempfile
import timeit
from functools import partial
from pathlib import Path

from speed import COLUMNS, in_own_process, peak_gb, stability

import longstab

RAGGED = {"keep": (3, 8), "jitter": 0.3}
PANELS = {
    "balanced, classes": {"separation": 6},
    "balanced, none": {"separation": 0},
    "ragged, classes": {"separation": 6, **RAGGED},
    "ragged, none": {"separation": 0, **RAGGED},
}


def fitting(**options):
    return lambda frame, n_boot, folder: stability(frame, n_boot=n_boot, **options)


def evidence(name, **options):
    return lambda frame, n_boot, folder: partial(getattr(longstab, name), frame, **COLUMNS, rng=0, n_jobs=1, **options)


def on_result(use):
    return lambda frame, n_boot, folder: partial(use, stability(frame, n_boot=n_boot)(), frame, folder)


def save_and_load(ds, frame, folder):
    ds.longstab.save(folder / "result.nc")
    longstab.load(folder / "result.nc")


def plots(ds, frame, folder):
    import matplotlib.pyplot as plt

    for name in "trajectories", "heatmaps", "budget", "agreement", "flow":
        getattr(ds.longstab, f"plot_{name}")()
        plt.savefig(folder / "plot.png")
        plt.close()


def command(frame, n_boot, folder):
    from longstab.cli import main

    frame.to_csv(folder / "panel.csv", index=False)
    options = f"--id id --time time --y y -k 2 --n-boot {n_boot} --seed 0 --n-jobs 1 --quiet --overwrite".split()
    return partial(main, ["run", str(folder / "panel.csv"), "--out", str(folder / "out"), *options])


FEATURES = {
    "stability": fitting(),
    "df.longstab.stability": lambda frame, n_boot, folder: partial(
        frame.longstab.stability, **stability(frame, n_boot=n_boot).keywords
    ),
    **{name: fitting(representations=name) for name in ("ols", "bspline", "fpca", "mixed", "slope", "cr(time, df=4)")},
    **{name: fitting(clusterer=name) for name in ("gmm", "growth", "kmeans")},
    "gmm, VEV": fitting(clusterer=longstab.GaussianMixture("VEV")),
    **{name: fitting(resampling=name) for name in ("subsample", "noise", "restarts")},
    "out_of_bag": fitting(evaluate="out_of_bag"),
    "groups": fitting(groups="site"),
    "controls": evidence("controls", k=2),
    "select_k": evidence("select_k"),
    "external": on_result(lambda ds, frame, folder: longstab.external(ds, "outcome", data=frame, rng=0)),
    "predict": on_result(lambda ds, frame, folder: ds.longstab.predict(frame[frame.id < 100], n_jobs=1)),
    "summary, frames": on_result(lambda ds, *_: (ds.longstab.summary(), ds.longstab.subjects(), ds.longstab.pairs())),
    "save, load": on_result(save_and_load),
    "five plots": on_result(plots),
    "report": on_result(lambda ds, frame, folder: ds.longstab.report(folder / "report.html")),
    "longstab run": command,
}


def row(feature, large):
    def cell(n, n_boot, design):
        frame = longstab.simulate.classes(n=n, rng=1, **design).eval("site = id % 30").eval("outcome = sin(id) + group")
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
            return f"{timeit.timeit(FEATURES[feature](frame, n_boot, Path(folder)), number=1):.2f} / {peak_gb():.1f}"

    for name in "balanced, classes", "ragged, classes":  # Imports and compiled code.
        cell(60, 2, PANELS[name])
    # These two run the pipeline thousands of times, at their own default numbers of replicates.
    n = large // 10 if feature in ("controls", "select_k") else large
    return [cell(*size, design) for size in ((150, 200), (n, 20)) for design in PANELS.values()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", default=list(FEATURES))
    parser.add_argument("--large", type=int, default=5000)
    args = parser.parse_args()
    print("| feature |", " | ".join(f"{size}: {name}" for size in ("small", "large") for name in PANELS), "|")
    for name in args.features:
        print(f"| {name} |", " | ".join(in_own_process(row, name, args.large)), "|", flush=True)
