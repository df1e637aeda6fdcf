"""The automatic choice of family, variances and curve. docs/validation/defaults.md has the figures.

    python benchmarks/defaults.py habits [--panels 50] [--cases FOLDER]
    python benchmarks/defaults.py bands | plain [--panels 100]
    python benchmarks/defaults.py halves | cost | terms --folder FOLDER

`--cases` names a folder with an `awkward.py` that has more kinds of panel. `--folder` holds real panels as `id,time,y`,
listed under `name` in its `index.csv`.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.metrics import adjusted_rand_score

import longstab
from longstab.engine import Options, specify

COLUMNS = {"id": "id", "time": "time", "y": "y"}
N_SUBJECTS = 300


def _rounded_percent(curves, noise, rng):
    return np.round(100 * expit(1 + curves + 0.5 * noise))


def _visits_to_a_doctor(curves, noise, rng):
    return rng.negative_binomial(8, 8 / (8 + np.exp(2.5 + 0.7 * curves)))


def _assay_with_an_upper_limit(curves, noise, rng):
    values = np.exp(3 + 0.8 * curves + 0.35 * noise)
    return np.minimum(values, np.quantile(values, 0.92))


def _memory_test(curves, noise, rng):
    return np.clip(np.round(31 - np.exp(1.3 + 0.5 * curves + 0.25 * noise)), 0, 30)


def _reaction_time(curves, noise, rng):
    return 180 + np.exp(4.5 + 0.5 * curves + 0.22 * noise * np.exp(0.4 * rng.normal(size=(len(curves), 1))))


def _season(curves, noise, rng):
    return 12 + curves + 0.5 * noise - 2.5 * np.cos(np.linspace(0, 5, curves.shape[1]))


# From the subjects' own curves and standard normal noise: the values, and the transform and curve of a careful analyst.
HABITS = {
    "whole percentages": (_rounded_percent, lambda y: logit((y + 0.5) / 101), "ols"),
    "overdispersed counts": (_visits_to_a_doctor, lambda y: np.log(y + 0.5), "ols"),
    "an upper limit": (_assay_with_an_upper_limit, np.log, "ols"),
    "a test with a ceiling": (_memory_test, lambda y: np.log(31 - y), "ols"),
    "reaction times": (_reaction_time, lambda y: np.log(y - 180), "ols"),
    "a season": (_season, lambda y: y, "bspline"),
}


def habit(kind, seed, n_classes):
    """A long frame with a tenth of its later visits missed, and each subject's class. A third of them fall."""
    rng, times = np.random.default_rng(seed), np.linspace(-3, 3, 7)
    group = (rng.random(N_SUBJECTS) < 1 / 3) * (n_classes - 1)
    slopes = rng.normal(0.1, 0.07, N_SUBJECTS) - 0.45 * group
    curves = rng.normal(0, 0.9, (N_SUBJECTS, 1)) + np.outer(slopes, times)
    y = HABITS[kind][0](curves, rng.normal(size=curves.shape), rng)
    frame = pd.DataFrame(
        {"id": np.arange(N_SUBJECTS).repeat(7), "time": np.tile(times, N_SUBJECTS), "y": 1.0 * y.ravel()}
    )
    return frame[(rng.random(len(frame)) > 0.1) | (frame.time == -3)], group


def _ari(model, group):
    return adjusted_rand_score(group[model.subject.values], model.labels.values)


def _recovery(kind, seed):
    frame, group = habit(kind, seed, 2)
    _, transform, curve = HABITS[kind]
    by_hand = {"family": "normal", "clusterer": "growth", "representation": curve, "na_values": []}
    default = longstab.fit(frame, **COLUMNS, k=2, rng=0)
    yardstick = longstab.fit(frame.assign(y=transform(frame.y)), **COLUMNS, k=2, rng=0, **by_hand)
    return _ari(default, group), _ari(yardstick, group)


def _finds_classes(kind, seed):
    frame, _ = habit(kind, seed, 1)
    one, two = (longstab.fit(frame, **COLUMNS, k=k, rng=0).bic.item() for k in (1, 2))
    return two < one


def _mean(values, digits=2):
    """With its Monte Carlo standard error."""
    return f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=1) / np.sqrt(len(values)):.{digits}f}"


def habits(arguments):
    kinds, seeds = [(kind, _recovery, _finds_classes) for kind in HABITS], range(arguments.panels)
    if arguments.cases:
        sys.path.insert(0, arguments.cases)
        import awkward

        kinds += [(kind, awkward.recovery, awkward.finds_classes) for kind in awkward.KINDS]
        unequal = [awkward.unequal(seed) for seed in seeds]
        found = [_ari(longstab.fit(frame, **COLUMNS, k=2, rng=0), group) for frame, group in unequal]
        before = [_ari(longstab.fit(frame, **COLUMNS, k=2, clusterer="gmm", rng=0), group) for frame, group in unequal]
        print(f"unequal covariances: default {_mean(found, 3)}, gmm {_mean(before, 3)}")
    print("| panel | default | by hand | difference | BIC prefers one class |")
    for kind, recovery, finds_classes in kinds:
        default, by_hand = np.transpose([recovery(kind, seed) for seed in seeds])
        one = [100 * (not finds_classes(kind, seed)) for seed in seeds]
        cells = f"{default.mean():.2f}", f"{by_hand.mean():.2f}", _mean(default - by_hand, 3), f"{_mean(one, 0)} %"
        print(f"| {kind} | {' | '.join(cells)} |", flush=True)


def bands(arguments):
    """Two overlapping classes that differ in level and share their covariance."""
    times = np.arange(6.0)
    for separation in 2, 2.5:
        rows = []
        for seed in range(arguments.panels):
            rng = np.random.default_rng(seed)
            group = 1 * (rng.random(500) < 0.3)
            truth = np.array([[0], [separation]]) + 0.2 * times
            y = truth[group] + rng.normal(size=(500, 1)) + rng.normal(0, 0.1, (500, 1)) * (times - 2.5)
            y += rng.normal(0, 0.5, y.shape)
            frame = pd.DataFrame({"id": np.arange(500).repeat(6), "time": np.tile(times, 500), "y": y.ravel()})
            for clusterer in "auto", "growth":
                model = longstab.fit(frame, **COLUMNS, k=2, clusterer=clusterer, rng=0)
                band = model.longstab.curves(times)[["estimate", "low", "high"]].to_numpy().T.reshape(3, 2, -1)
                _, low, high = band[:, np.argsort(band[0].mean(axis=1))]
                rows.append((clusterer, 100 * np.mean((low <= truth) & (truth <= high)), _ari(model, group)))
        for clusterer, own in pd.DataFrame(rows, columns=["clusterer", "cover", "ari"]).groupby("clusterer"):
            print(f"{separation} SD, {clusterer}: bands cover {_mean(own.cover, 1)} %, ARI {_mean(own.ari, 3)}")


def plain(arguments):
    """Normal panels should keep the normal family and shared variances."""
    ragged = {"n": 500, "keep": (2, 8), "jitter": 0.3}
    designs = {
        "level": lambda seed: longstab.simulate.classes("level", rng=seed),
        "slope": lambda seed: longstab.simulate.classes("slope", rng=seed),
        "shape": lambda seed: longstab.simulate.classes("shape", rng=seed),
        "a small, distant class": lambda seed: longstab.simulate.classes(separation=8, shares=(0.2, 0.8), rng=seed),
        "ragged": lambda seed: longstab.simulate.classes(**ragged, rng=seed),
    }
    for name, design in designs.items():
        options = Options(**COLUMNS, representations="ols")
        kept = [100 * (specify(design(seed), options, 2).family_reason is None) for seed in range(arguments.panels)]
        print(f"{name}: {_mean(kept, 0)} %")


def _real_panels(folder):
    for name in pd.read_csv(Path(folder) / "index.csv").name:
        yield name, pd.read_csv(Path(folder) / f"{name}.csv").dropna(subset="y")


def _family(frame):
    return specify(frame, Options(**COLUMNS, representations="ols"), 2).data[0].family.name


def halves(arguments):
    """Whether random halves of the panels with 200 subjects or more get the same family."""
    agree, rng = [], np.random.default_rng(0)
    for name, frame in _real_panels(arguments.folder):
        if len(ids := frame.id.unique()) >= 200:
            splits = [frame.id.isin(rng.choice(ids, len(ids) // 2, replace=False)) for _ in range(5)]
            pairs = [(_family(frame[first]), _family(frame[~first])) for first in splits]
            agree += [100 * (one == other) for one, other in pairs]
            print(name, *("/".join(pair) for pair in pairs), flush=True)
    print(f"{_mean(agree, 0)} % of {len(agree)} splits agree")


def cost(arguments):
    """CPU seconds for all that a default `stability` decides before it fits."""
    seconds = {}
    for name, frame in _real_panels(arguments.folder):
        for _ in range(2):  # The first call may compile.
            start = time.process_time()
            specify(frame, Options(**COLUMNS), 3)
            seconds[name] = time.process_time() - start
    print(pd.Series(seconds).describe().round(2).to_string())


def terms(arguments):
    """The default's sampling and representation variances at k = 2."""
    for name, frame in _real_panels(arguments.folder):
        ds = longstab.stability(frame, **COLUMNS, k=2, n_boot=20, rng=0, n_jobs=1)
        print(
            name, *(f"{ds[f'mean_{term}_variance'].item():.4f}" for term in ("sampling", "representation")), flush=True
        )


if __name__ == "__main__":
    studies = {study.__name__: study for study in (habits, bands, plain, halves, cost, terms)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--panels", type=int, default=50)
    parser.add_argument("--cases")
    parser.add_argument("--folder")
    parsed = parser.parse_args()
    studies[parsed.study](parsed)
