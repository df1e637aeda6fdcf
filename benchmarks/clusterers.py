"""What several clusterers cost, and what they show: ``python benchmarks/clusterers.py [cost|rivals|memory|terms]``.

Each call has one thread and 200 replicates. ``memory`` takes some minutes, and runs only when it is named.
"""

import sys
import time
from functools import partial
from unittest.mock import patch

import pandas as pd
from speed import COLUMNS, in_own_process, peak_gb, seconds, stability

import longstab
from longstab import datasets
from longstab.api import main
from longstab.results import terms_of

BUNDLED = {
    "ChickWeight": (datasets.chickweight, {"id": "chick", "time": "day", "y": "weight"}),
    "sleepstudy": (datasets.sleepstudy, {"id": "subject", "time": "days", "y": "reaction"}),
    "pbcseq": (datasets.pbcseq, {"id": "id", "time": "years", "y": "log_bili"}),
    "fertility": (datasets.fertility, {"id": "country", "time": "year", "y": "fertility"}),
}
PANELS = {
    "ChickWeight": BUNDLED["ChickWeight"],
    "pbcseq": BUNDLED["pbcseq"],
    "150 balanced": (partial(longstab.simulate.classes, n=150, rng=0), COLUMNS),
    "2,000 balanced": (partial(longstab.simulate.classes, n=2000, rng=0), COLUMNS),
}


def cost():
    """Seconds for "all", and for its members one after another."""
    for name, (load, columns) in PANELS.items():
        frame, each = load(), {}
        for clusterer in "all", "growth", "group_based", "kmeans":
            stability(frame, **columns, clusterer=clusterer, n_boot=4)()
            start = time.perf_counter()
            stability(frame, **columns, clusterer=clusterer)()
            each[clusterer] = time.perf_counter() - start
        together = each.pop("all")
        yield {"panel": name, "all": together, "apart": sum(each.values()), "ratio": together / sum(each.values())}


def rivals():
    """Seconds for a default run, and for the rivals within it."""
    for name, (load, columns) in PANELS.items():
        with patch.object(main, "fit_rivals", wraps=main.fit_rivals) as spy:
            whole = seconds(stability(load(), **columns), repeats=1)
        own = seconds(partial(main.fit_rivals, *spy.call_args.args))
        yield {"panel": name, "run": whole, "rivals": own, "added": own / (whole - own)}


def _large(n):
    frame, start = longstab.simulate.classes(n=n, separation=6, rng=0), time.process_time()
    stability(frame, clusterer="all")()
    return {"subjects": n, "CPU seconds": time.process_time() - start, "peak GB": peak_gb()}


def memory():
    """Of "all" on 100,000 subjects with 8 visits."""
    yield in_own_process(_large, 100_000)


def terms():
    """The four terms of "all" at k = 2, with their Monte Carlo errors."""
    for name, (load, columns) in BUNDLED.items():
        ds = stability(load(), **columns, clusterer="all")()
        means = {term: f"mean_{term}_variance" for term in terms_of(ds)}
        yield {"panel": name} | {t: f"{ds[v].item():.3f} ± {ds[f'{v}_se'].item():.3f}" for t, v in means.items()}


if __name__ == "__main__":
    tables = {table.__name__: table for table in (cost, rivals, memory, terms)}
    for name in sys.argv[1:] or ["cost", "rivals"]:
        print(tables[name].__doc__, pd.DataFrame(tables[name]()).round(3).to_string(index=False), "", sep="\n")
