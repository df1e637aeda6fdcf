"""longstab beside the R and Python pipelines in peers/, and how it scales. Run it on an idle machine.

    python benchmarks/speed.py [r] [python] [threads] [bundled] [growth] [model] [ragged] [startup] [scaling] [tenfold]
    python benchmarks/speed.py real --folder FOLDER

Times are wall-clock seconds of whole calls, on one thread unless stated. `r` needs Rscript, mclust and lme4, and
`growth` needs flexmix and mvtnorm. FOLDER holds panels with the columns id, time and y, and their names in index.csv.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from evidence_speed import panel

import longstab

HERE = Path(__file__).parent
COLUMNS = {"id": "id", "time": "time", "y": "y"}
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
FLEXMIX = """
suppressMessages(library(flexmix)); d <- read.csv(commandArgs(TRUE)); set.seed(1)
seconds <- system.time(fit <- flexmix(log_bili ~ years | id, data = d, k = 2, model = FLXMRlmm(random = ~years)))
cat(seconds[["elapsed"]], fit@logLik)
"""


def seconds(call, repeats=3):
    """The median of some runs, after one that compiles and imports."""
    call()
    return float(np.median(timeit.repeat(call, number=1, repeat=repeats)))


def stability(frame, **options):
    return partial(longstab.stability, frame, **{**COLUMNS, "k": 2, "rng": 0, "n_jobs": 1} | options)


def output(*command, env=ONE_THREAD):
    return subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True, check=True).stdout


def in_own_process(function, *arguments):
    """The function's result, from a process whose peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def markdown(table):
    def shown(value):
        return str(value) if not isinstance(value, float) else f"{value:,.0f}" if abs(value) > 999 else f"{value:.3g}"

    lines = [table.columns, ["---"] * table.shape[1], *table.astype(object).fillna("").itertuples(index=False)]
    return "\n".join(f"| {' | '.join(map(shown, line))} |" for line in lines)


def peer(frame, k, n_boot, *program):
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        frame.to_csv(file.name, index=False)
        return float(output(*program, file.name, k, n_boot))


def _beside(name, seeds, fewer, *program):
    """Milliseconds per replicate. Ours include preparation, the reference, the restarts and all statistics."""
    for (n, k, n_boot), seed in product([(150, 2, 60), (2000, 3, 10)], seeds):
        frame = longstab.simulate.hidden_curvature(n, k, rng=seed)
        row = {"subjects": n, "k": k, "panel": seed, name: 1e3 * peer(frame, k, n_boot // fewer, *program)}
        for title, options in {"default": {}, "gmm": {"clusterer": "gmm"}}.items():
            ours = 1e3 * seconds(stability(frame, k=k, **options), 2) / 200
            row |= {title: ours, f"{name}/{title}": row[name] / ours}
        yield row


def r():
    return _beside("R", range(3), 1, "Rscript", HERE / "peers/pipeline.R")


def python():
    return _beside("Python", [0], 10, sys.executable, HERE / "peers/pipeline.py")


def threads():
    frame = longstab.simulate.hidden_curvature(2000, 3, rng=0)
    one, two = (seconds(stability(frame, k=3, n_jobs=n_jobs)) for n_jobs in (1, 2))
    yield {"one thread": one, "two threads": two, "ratio": one / two}


def growth():
    """One growth mixture with a replicate's search on pbcseq, from the frame, beside one start of flexmix."""
    from longstab.engine import Options, specify
    from longstab.mixture.search import Search

    frame, columns = longstab.datasets.pbcseq(), {"id": "id", "time": "years", "y": "log_bili"}

    def fit():
        spec = longstab.GrowthMixture(covariance="class", residual="class")
        analysis = specify(frame, Options(representations="ols", clusterer=spec, family="normal", **columns), k=2)
        return analysis.methods["ols"].bind(analysis.data, analysis.everyone).fit(2, Search(np.zeros(1, np.uint64)))

    theirs, log_likelihood = map(
        float, output("Rscript", "-e", "; ".join(FLEXMIX.strip().splitlines()), HERE.parent / "data/pbcseq.csv").split()
    )
    ours = seconds(fit)
    yield {"what": "one fit", "longstab": ours, "other": theirs, "other/longstab": theirs / ours}
    yield {"what": "its log-likelihood", "longstab": fit().log_likelihood.item(), "other": log_likelihood}


def bundled():
    """A run on pbcseq, by default and with two plainer models."""
    frame, columns = longstab.datasets.pbcseq(), {"id": "id", "time": "years", "y": "log_bili"}
    for name, options in {"default": {}, "shared noise": {"family": "normal"}, "gmm": {"clusterer": "gmm"}}.items():
        yield {"model": name, "seconds": seconds(stability(frame, **columns, **options))}


def model():
    """One fit with its standard errors, and the prediction of ten new subjects beside the run that it rests on."""
    pbcseq, columns = longstab.datasets.pbcseq(), {"id": "id", "time": "years", "y": "log_bili"}
    one = seconds(lambda: longstab.fit(pbcseq, **columns, k=2, clusterer="growth", rng=0).longstab.parameters())
    yield {"what": "fit, pbcseq", "seconds": one}
    for frame, own in (pbcseq, columns), (longstab.simulate.classes(n=20_000, rng=0), COLUMNS):
        call, new = stability(frame, **own), frame[frame["id"].isin(frame["id"].unique()[:10])]
        call(n_boot=1)
        start, ds = time.perf_counter(), call()
        run, quick = time.perf_counter() - start, seconds(partial(ds.longstab.predict, new))
        yield {"what": f"predict, {ds.sizes['subject']} subjects", "seconds": quick, "run/predict": run / quick}


def _ragged_panels():
    for n in 150, 2000:
        yield f"{n}, missed visits", longstab.simulate.classes(n=n, visits=14, keep=(2, 14), jitter=0.3, rng=0)
        yield f"{n}, dropout", longstab.simulate.classes(n=n, visits=11, dropout=0.55, jitter=0.3, rng=0)
    yield "pbcseq", longstab.datasets.pbcseq().rename(columns={"years": "time", "log_bili": "y"})[list(COLUMNS)]


def ragged():
    """The time for a ragged panel over that for a balanced one with as many rows, and as many subjects or nearly."""
    for name, uneven in _ragged_panels():
        visits = round(len(uneven) / uneven["id"].nunique())
        even = longstab.simulate.classes(n=len(uneven) // visits, visits=visits, rng=0)
        for representations in None, "fpca":
            row = {"panel": name, "representations": representations or "all four"}
            for clusterer in "growth", "gmm", "kmeans":
                call = partial(stability, clusterer=clusterer, representations=representations, n_boot=100)
                row[clusterer] = seconds(call(uneven), 5) / seconds(call(even), 5)
            yield row


def _first_calls(folder):
    data = HERE.parent / "data"
    method = "-k 3 --clusterer kmeans --representations bspline ols"
    yield "the README's", "run", data / "fertility.csv", f"--id country --time year --y fertility {method}"
    yield "ChickWeight", "run", data / "chickweight.csv", "--id chick --time day --y weight -k 2"
    yield "sleepstudy", "run", data / "sleepstudy.csv", "--id subject --time days --y reaction -k 2"
    for family in "t", "censored", "binomial", "ordinal", "poisson", "negative_binomial", "zip":
        longstab.simulate.classes(family=family, rng=0).to_csv(file := Path(folder) / "panel.csv", index=False)
        yield family, "fit", file, f"--id id --time time --y y -k 2 --family {family}"


def startup():
    """A command in a new process: with no compiled kernels and no list of fonts, as on a new install, and again."""
    with tempfile.TemporaryDirectory() as panels:
        for name, verb, file, options in _first_calls(panels):
            with tempfile.TemporaryDirectory() as folder:
                words = "-m", "longstab", verb, file, *options.split(), "-o", f"{folder}/out", "--overwrite"
                caches = dict.fromkeys(["NUMBA_CACHE_DIR", "MPLCONFIGDIR"], folder)
                first, later = timeit.repeat(
                    partial(output, sys.executable, *words, env=ONE_THREAD | caches), number=1, repeat=2
                )
                yield {"panel": name, "command": verb, "first": first, "later": later}


def _at_scale(n):
    stability(longstab.simulate.hidden_curvature(rng=0), n_boot=2)()
    frame = longstab.simulate.hidden_curvature(n, rng=0)[list(COLUMNS)]
    start = time.perf_counter()
    stability(frame, n_boot=100)().longstab.summary()
    return {"subjects": n, "seconds": time.perf_counter() - start, "peak GB": peak_gb()}


def scaling():
    """100 replicates of four representations, summary included. Memory is that of the whole process."""
    for n in 10**4, 10**5, 10**6:
        yield in_own_process(_at_scale, n)


def tenfold():
    """The time for ten times the subjects, visits or outcomes, over that for 300 subjects with 10 visits of one."""
    functions = {"fit": {"representation": "bspline"}, "stability": {"n_boot": 20, "n_jobs": 1}}
    steps = {"subjects": {"n": 3000}, "visits": {"visits": 100}, "outcomes": {"outcomes": 10}}
    for is_ragged, (name, options) in product((False, True), functions.items()):
        calls = [
            partial(
                getattr(longstab, name), frame, **COLUMNS | {"y": list(frame.filter(regex="^y"))}, k=3, rng=0, **options
            )
            for frame in (panel(is_ragged, **step) for step in ({}, *steps.values()))
        ]
        unit = seconds(calls[0])
        ratios = {step: timeit.timeit(call, number=1) / unit for step, call in zip(steps, calls[1:], strict=True)}
        yield {"panel": "ragged" if is_ragged else "balanced", "function": name, "seconds": unit, **ratios}


def real(folder):
    """Each function with its defaults, at k = 3 if it takes one. The first row is a replicate of the R pipeline."""
    pipeline = "Rscript", HERE / "peers/pipeline.R"
    yield {"panel": "R", "stability": peer(longstab.simulate.hidden_curvature(2000, 3, rng=1), 3, 8, *pipeline)}
    for name in pd.read_csv(folder / "index.csv")["name"]:
        frame = pd.read_csv(folder / f"{name}.csv")
        row = {"panel": name, "subjects": frame["id"].nunique(), "rows": len(frame)}
        calls = {"stability": stability(frame, k=3), "two threads": stability(frame, k=3, n_jobs=2)}
        calls["select_k"] = partial(longstab.select_k, frame, **COLUMNS, rng=0, n_jobs=1)
        calls["controls"] = partial(longstab.controls, frame, **COLUMNS, k=3, rng=0, n_jobs=1)
        # These compile.
        calls["stability"](n_boot=1)
        calls["controls"](representations="ols", n_controls=19, p_value_only=True)
        yield row | {title: timeit.timeit(call, number=1) for title, call in calls.items()}


TABLES = {
    table.__name__: table
    for table in (r, python, threads, bundled, growth, model, ragged, startup, scaling, tenfold, real)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES)[:-1])
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    for name in arguments.tables:
        rows = real(arguments.folder) if name == "real" else TABLES[name]()
        print(name, markdown(pd.DataFrame(rows)), sep="\n", end="\n\n", flush=True)
