"""The time that `controls` and `select_k` take with their defaults, in processor seconds on one thread.

    python benchmarks/evidence_speed.py typical [--only REGEX]    on pbcseq, and on 2,000 ragged subjects
    python benchmarks/evidence_speed.py large [--only REGEX]      at 5,000 subjects
    python benchmarks/evidence_speed.py scaling [--only REGEX]    ten times the subjects, visits, outcomes

Run it on an idle machine. `--only` picks lines by their first words, such as 'pbcseq controls'.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

import longstab
from longstab.simulate import classes, continuum

HERE = Path(__file__).parents[1]
FUNCTIONS = {"controls": {"k": 3}, "select_k": {}}
RAGGED = {"jitter": 0.3, "keep": (3, 8)}

# The first, short call loads or compiles the code that the second needs.
CALL = """
import json, sys, time, pandas, longstab
frame, function, options = pandas.read_csv(sys.argv[1]), getattr(longstab, sys.argv[2]), json.loads(sys.argv[3])
options |= {"id": "id", "time": "time", "y": [name for name in frame if name[0] == "y"], "rng": 0, "n_jobs": 1}
short = {"controls": {"n_controls": 19, "separations": 4, "shares": 0.5}, "select_k": {"n_lrt": 19}}[sys.argv[2]]
function(frame[frame["id"].isin(frame["id"].unique()[:320])], **options | short | {"k": 2, "n_boot": 2, "n_panels": 1})
start = time.process_time()
function(frame, **options)
print(time.process_time() - start)
"""


def seconds(frame, function, **options):
    environment = os.environ | {"PYTHONPATH": str(HERE), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        frame.filter(regex=r"^(id|time|y\d*)$").to_csv(path := Path(folder) / "panel.csv", index=False)
        command = [sys.executable, "-c", CALL, path, function, json.dumps(FUNCTIONS[function] | options)]
        return float(subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def three_classes(n, **design):
    return classes(n=n, separation=5, shares=(1, 1, 1), **design, rng=0)


def lines(args, panels):
    for (name, frame), function in product(panels.items(), FUNCTIONS):
        if re.search(args.only, title := f"{name} {function}"):
            yield title, frame, function


def typical(args):
    panels = {
        "pbcseq": longstab.datasets.pbcseq().rename(columns={"years": "time", "log_bili": "y"}),
        "ragged continuum": continuum(n=2000, **RAGGED, rng=0),
        "ragged classes": three_classes(2000, **RAGGED),
    }
    for title, frame, function in lines(args, panels):
        # The default gives pbcseq a noise level for each subject.
        for family in ("auto", "normal") if title.startswith("pbcseq") else ("auto",):
            print(f"{title}, family={family!r}: {seconds(frame, function, family=family):.1f} s", flush=True)


def large(args):
    panels = {"balanced": three_classes(5000), "ragged": three_classes(5000, **RAGGED)}
    for title, frame, function in lines(args, panels):
        print(f"{title}: {seconds(frame, function):.1f} s", flush=True)


def panel(ragged, n=300, visits=10, outcomes=1):
    """Three classes. Further outcomes follow the first, each with noise and a level of its own for each subject."""
    design = {"jitter": 0.3, "keep": (visits // 2, visits)} if ragged else {}
    frame, rng = three_classes(n, visits=visits, **design), np.random.default_rng(1)
    others = (rng.normal(frame["y"] + rng.normal(0, 0.3, n)[frame["id"]], 0.3) for _ in range(outcomes - 1))
    return frame.assign(**{f"y{number}": values for number, values in enumerate(others, 2)})


def scaling(args):
    steps = {"subjects": {"n": 3000}, "visits": {"visits": 100}, "outcomes": {"outcomes": 10}}
    for (design, ragged), function in product({"balanced": False, "ragged": True}.items(), FUNCTIONS):
        wanted = {
            title: step for name, step in steps.items() if re.search(args.only, title := f"{design} {function} {name}")
        }
        unit = seconds(panel(ragged), function) if wanted else None
        for title, step in wanted.items():
            more = seconds(panel(ragged, **step), function)
            print(f"{title}: {more:.1f} s against {unit:.1f} s, {more / unit:.1f} ×", flush=True)


def main():
    parts = {part.__name__: part for part in (typical, large, scaling)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--only", default="")
    args = parser.parse_args()
    parts[args.part](args)


if __name__ == "__main__":
    main()
