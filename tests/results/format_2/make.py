"""Made the files in this folder, with longstab 0.2.0, R, mclust and lme4. Never write them again.

Each result is as that release saved it, and then gzipped. expected.json holds what its `predict` gave the subjects of
new.csv, and what its `parameters` gave.
"""

import gzip
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import longstab
from longstab import GrowthMixture

HERE = Path(__file__).parent
COLUMNS = {"id": "id", "time": "time", "y": "y"}
RUN = COLUMNS | {"k": 2, "rng": 0}
SMALL = RUN | {"representations": "ols", "n_boot": 4, "n_jobs": 1}
N = 48


def panel(n, rng, **design):
    frame = longstab.simulate.classes(n=n, separation=3, visits=6, rng=rng, **design)[[*COLUMNS, "group"]]
    random, subject = np.random.default_rng(rng), pd.factorize(frame.id)[0]
    level = (frame.y - frame.y.mean()) / frame.y.std()
    return frame.assign(
        z=50 * np.sin(frame.id + 3 * frame.time) + 40 * frame.group,
        arm=np.array(["a", "b", "c"])[frame.id % 3],
        site=frame.id % 9,
        survey=1 + frame.id % 4,
        score=frame.groupby("id").y.transform("mean") + np.cos(frame.id),
        cost=np.exp(level),
        yes=(level + random.normal(size=len(frame)) > 0).astype(int),
        count=random.poisson(np.exp(1 + level / 2)),
        weeks=1 + frame.id % 2,
        grade=np.digitize(level + random.normal(size=len(frame)) / 2, [-0.7, 0, 0.7]),
        floored=level.clip(lower=-0.5),
        end=frame.time.max() + random.exponential(size=n)[subject] * (1 + frame.group),
        died=(random.random(n) < 0.7)[subject].astype(int),
    ).round(4)


def saved(name, ds, **options):
    with tempfile.TemporaryDirectory() as folder:
        ds.longstab.save(path := Path(folder) / "result.nc", **options)
        (HERE / f"{name}.nc.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
        ds = longstab.load(path)
    assert ds.attrs["format_version"] == 2
    return ds


def expected(ds, new):
    predicted = ds.longstab.predict(new.drop(columns=["end", "died"]), n_jobs=1)
    found = {name: predicted[name].values.tolist() for name in ("labels", "model_posterior")}
    return found | {"estimate": ds.longstab.parameters().estimate.tolist()}


def main():
    balanced, ragged, new = panel(N, 0), panel(N, 1, keep=(3, 6), jitter=0.3), panel(12, 2)
    fits = {
        "fit": {"clusterer": "growth"},
        "fit_gmm": {"clusterer": "gmm", "representation": "bspline"},
        "fit_fpca": {"clusterer": "growth", "representation": "fpca", "weights": "survey", "groups": "site"},
        "fit_noise": {"clusterer": GrowthMixture(residual="subject", covariance="proportional")},
        "fit_serial": {"clusterer": GrowthMixture(serial="ar", random="intercept", residual="class")},
        "fit_covariates": {"clusterer": GrowthMixture(membership="score"), "covariates": "arm"},
        "fit_event": {"clusterer": GrowthMixture(event=("end", "died"))},
        "fit_outcomes": {"clusterer": "growth", "y": ["y", "z"]},
        "fit_skewed": {"y": "cost", "family": "skewed"},
        "fit_t": {"family": "t"},
        "fit_binary": {"y": "yes", "family": "binomial"},
        "fit_count": {"y": "count", "family": "poisson", "exposure": "weeks"},
        "fit_negative_binomial": {"y": "count", "family": "negative_binomial"},
        "fit_ordinal": {"y": "grade", "family": "ordinal"},
        "fit_censored": {"y": "floored", "family": "censored"},
    }
    results = {name: longstab.fit(ragged, **RUN | options) for name, options in fits.items()}
    results |= {
        "stability": longstab.stability(balanced, **SMALL | {"representations": None}).longstab.name_clusters(
            ["a", "b"]
        ),
        "clusterers": longstab.stability(balanced, **SMALL, clusterer=["growth", "kmeans"]),
        "dtw": longstab.stability(ragged, **SMALL | {"representations": "dtw"}, clusterer="kmeans"),
    }
    results = {name: saved(name, ds) for name, ds in results.items()}
    for name in "stability", "fit_skewed", "fit_event":
        results[f"model_{name}"] = saved(f"model_{name}", results[name], data=False)
    (HERE / "expected.json").write_text(json.dumps({name: expected(ds, new) for name, ds in results.items()}) + "\n")
    new.to_csv(HERE / "new.csv", index=False)

    ds, quick = results["stability"], {"n_panels": 2}
    saved("labels", longstab.stability(balanced, **COLUMNS, labels="group", n_boot=4, rng=0, n_jobs=1))
    saved("predict", ds.longstab.predict(new, n_jobs=1))
    saved("select_k", longstab.select_k(balanced, **SMALL | {"k": 3}, n_lrt=19, **quick))
    saved("controls", longstab.controls(balanced, **SMALL, n_controls=39, separations=[2, 6], shares=[0.5], **quick))
    saved("external", longstab.external(ds, "score", data=balanced, n_boot=4))
    saved(
        "external_event",
        longstab.external(results["fit"], "end", event="died", landmark=ragged.time.max(), data=ragged),
    )
    saved("predictors", longstab.predictors(ds, "arm", data=balanced))
    saved("study", longstab.study(longstab.simulate.classes, {"n": N, "separation": [2, 6]}, **SMALL, seeds=2))
    saved("compare_mclust", longstab.r.compare_mclust(balanced, **SMALL))
    saved("compare_lme4", longstab.r.compare_lme4(ragged, **COLUMNS))


if __name__ == "__main__":
    main()
