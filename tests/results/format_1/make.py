"""Made the files in this folder, with longstab 0.1.0 (commit cf5e47e), R, mclust and lme4. Never write them again.

Each result is as that release saved it, and then gzipped. predictions.json holds what its `predict` gave the subjects
of new.csv.
"""

import gzip
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

import longstab

HERE = Path(__file__).parent
COLUMNS = {"id": "id", "time": "time", "y": "y"}
RUN = COLUMNS | {"k": 2, "rng": 0, "n_jobs": 1}
N = 36


def panel(n, rng, **design):
    frame = longstab.simulate.classes(n=n, separation=3, visits=6, rng=rng, **design)[[*COLUMNS, "group"]]
    frame["z"] = 50 * np.sin(frame.id + 3 * frame.time) + 40 * frame.group
    frame["arm"], frame["site"] = np.array(["a", "b", "c"])[frame.id % 3], frame.id % 9
    frame["score"] = frame.groupby("id").y.transform("mean") + np.cos(frame.id)
    frame["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta((1000 * frame.time).round(), "D")
    return frame.round({"time": 4, "y": 4, "z": 4, "score": 4})


def save(name, ds):
    assert ds.attrs["format_version"] == 1
    with tempfile.TemporaryDirectory() as folder:
        ds.longstab.save(path := Path(folder) / "result.nc")
        (HERE / f"{name}.nc.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))


def main():
    balanced, ragged, new = panel(N, 0), panel(N, 1, keep=(3, 6), jitter=0.3), panel(20, 2)
    draws = np.random.default_rng(0).integers(0, N, (6, N))
    runs = {
        "gmm": (balanced, {"representations": None}),
        "growth": (ragged, {"clusterer": "growth", "representations": ["ols", "fpca"], "truth": "group"}),
        "kmeans": (ragged, {"clusterer": "kmeans", "k": 3, "representations": ["bspline", "fpca", "slope"]}),
        "outside": (balanced, {"clusterer": KMeans(n_init=2), "representations": ["raw", PCA(2)]}),
        "transformer": (balanced, {"representations": longstab.Transformer(PCA(2), of=longstab.BSpline(4))}),
        "formula": (ragged, {"representations": "cr(time, df=3)"}),
        "covariates": (ragged, {"representations": longstab.Mixed(covariates="arm")}),
        "outcomes": (ragged, {"y": ["y", "z"], "outcome_weights": [2, 1], "clusterer": "kmeans"}),
        "growth_outcomes": (ragged, {"y": ["y", "z"], "clusterer": "growth"}),
        "noise": (balanced, {"resampling": "noise"}),
        "draws": (balanced, {"draws": draws, "evaluate": "out_of_bag"}),
        "dates": (ragged.assign(id="p" + ragged.id.astype(str)), {"time": "date"}),
        "groups": (balanced, {"groups": "site", "strata": "arm", "resampling": "subsample"}),
    }
    results, expected = {}, {}
    for name, (frame, options) in runs.items():
        results[name] = ds = longstab.stability(frame, **RUN | {"n_boot": 6, "representations": "ols"} | options)
        predicted = ds.longstab.predict(new, n_jobs=1)
        expected[name] = {each: predicted[each].values.tolist() for each in ("labels", "label_frequency")}

    small = RUN | {"representations": "ols", "n_boot": 4}
    results |= {
        "predict": results["gmm"].longstab.predict(new, n_jobs=1),
        "select_k": longstab.select_k(balanced, **small | {"k": 3}, n_lrt=19, n_panels=2),
        "controls": longstab.controls(balanced, **small, n_controls=39, n_panels=2, separations=[2, 6], shares=[0.5]),
        "external": longstab.external(results["gmm"], "score", data=balanced, n_boot=4),
        "study": longstab.study(longstab.simulate.classes, {"n": N, "separation": [2, 6]}, **small, seeds=2),
        "compare_mclust": longstab.r.compare_mclust(balanced, **small),
        "compare_lme4": longstab.r.compare_lme4(ragged, **COLUMNS),
    }
    for name, ds in results.items():
        save(name, ds)
    new.to_csv(HERE / "new.csv", index=False)
    (HERE / "predictions.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
