"""This checkout's time over another's, on a new install and in warm runs. Run it on an idle machine.

    python benchmarks/compare_checkouts.py OTHER [new_install] [warm]

OTHER is a folder that holds another version of the package `longstab`. Each version compiles into an empty folder.
A new install is timed once, from starting Python to the written files. Warm runs take turns between two processes, so
that both meet the same machine, and the fastest of each counts. The whole takes about two minutes.
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd
from speed import ONE_THREAD, markdown

import longstab

ROOT = Path(__file__).resolve().parents[1]
REPEATS = 9


def warm_cases():
    """Calls that name their model, so that a change of the defaults does not count as a change of speed."""
    run = partial(longstab.stability, id="id", rng=0, n_jobs=1)
    small, large = (longstab.simulate.hidden_curvature(n, k, rng=0) for n, k in [(150, 2), (2000, 3)])
    simulated = partial(run, time="time", y="y", family="normal")
    visits = longstab.datasets.pbcseq().assign(high=lambda frame: 1 * (frame["bili"] > 2))
    pbcseq = partial(run, visits, time="years", k=2, clusterer="growth")
    return {
        "kmeans, 2000 subjects": partial(simulated, large, k=3, clusterer="kmeans", n_boot=60),
        "gmm, 150 subjects": partial(simulated, small, k=2, clusterer="gmm", n_boot=200),
        "gmm, 2000 subjects": partial(simulated, large, k=3, clusterer="gmm", n_boot=40),
        "growth, 150 subjects": partial(simulated, small, k=2, clusterer="growth", n_boot=200),
        "growth, pbcseq": partial(pbcseq, y="log_bili", family="normal", n_boot=60),
        "binomial, pbcseq": partial(pbcseq, y="high", family="binomial", representations="ols", n_boot=10),
    }


def serve():
    """Run each case that is named on a line of the input, and answer with its seconds."""
    cases = warm_cases()
    for name in sys.stdin:
        start = time.process_time()
        cases[name.strip()]()
        print(time.process_time() - start, flush=True)


def warm(environments, folder):
    command = [sys.executable, "-c", "import compare_checkouts; compare_checkouts.serve()"]
    start = partial(subprocess.Popen, command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with start(env=environments["this"]) as this, start(env=environments["other"]) as other:

        def seconds(process, name):
            print(name, file=process.stdin, flush=True)
            return float(process.stdout.readline())

        for name in warm_cases():
            turns = [{"this": seconds(this, name), "other": seconds(other, name)} for _ in range(REPEATS)]
            yield {"case": name, **pd.DataFrame(turns).min()}


def new_install(environments, folder):
    binary = Path(folder, "binary.csv")
    longstab.simulate.classes(family="binomial", rng=0).to_csv(binary, index=False)
    readme = "--id country --time year --y fertility -k 3 --clusterer kmeans --representations bspline ols"
    binomial = "--id id --time time --y y -k 2 --family binomial"
    commands = {
        "the README's command": ["run", ROOT / "data/fertility.csv", *readme.split()],
        "a binomial fit": ["fit", binary, *binomial.split()],
    }
    for name, words in commands.items():
        row = {"case": name}
        for version, environment in environments.items():
            with tempfile.TemporaryDirectory() as empty:
                fresh = environment | {"NUMBA_CACHE_DIR": empty, "MPLCONFIGDIR": empty}
                start = time.perf_counter()
                command = [sys.executable, "-m", "longstab", *words, "-o", "out"]
                subprocess.run(command, cwd=empty, env=fresh, check=True, capture_output=True)
                row[version] = time.perf_counter() - start
        yield row


if __name__ == "__main__":
    tables = {"new_install": new_install, "warm": warm}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("tables", nargs="*", default=list(tables))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        environments = {}
        for version, checkout in {"this": ROOT, "other": arguments.other.resolve()}.items():
            paths = os.pathsep.join(map(str, [checkout, ROOT / "benchmarks"]))
            environments[version] = ONE_THREAD | {"PYTHONPATH": paths, "NUMBA_CACHE_DIR": f"{scratch}/{version}"}
            compileall.compile_dir(checkout / "longstab", quiet=2)  # As pip does, before any first run.
        for name in arguments.tables:
            table = pd.DataFrame(tables[name](environments, scratch))
            print(name, markdown(table.assign(ratio=table["this"] / table["other"])), sep="\n", end="\n\n", flush=True)
