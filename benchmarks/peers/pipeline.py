"""The stability protocol assembled from scikit-learn and statsmodels, as a yardstick for longstab's speed.

Usage: python pipeline.py PANEL.csv K N_BOOT

The panel is balanced, with columns id, time and y. Prints seconds per replicate on one thread. Start-up, the
per-subject fits that no draw changes, and one warm-up replicate are off the clock.
"""

import argparse
import warnings
from time import perf_counter

import numpy as np
import pandas as pd
from patsy import bs
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from statsmodels.regression.mixed_linear_model import MixedLM
from threadpoolctl import threadpool_limits


class Pipeline:
    def __init__(self, panel: pd.DataFrame, k: int) -> None:
        table = panel.pivot(index="id", columns="time", values="y")
        grid = table.columns.to_numpy(float)
        self.k, self.curves = k, table.to_numpy()
        self.line = np.vander(grid, 2, increasing=True)
        spline = np.asarray(bs(grid, df=5, include_intercept=True))
        self.coefficients = [np.linalg.lstsq(basis, self.curves.T)[0].T for basis in (self.line, spline)]

    def random_effects(self, drawn: np.ndarray) -> np.ndarray:
        """Every subject's predicted intercept and slope, under the REML fit to the drawn subjects."""
        n, visits = self.curves.shape
        stacked = np.tile(self.line, (n, 1))
        model = MixedLM(self.curves[drawn].ravel(), stacked, groups=np.arange(n).repeat(visits), exog_re=stacked).fit()
        cross = self.line @ model.cov_re
        gain = np.linalg.solve(cross @ self.line.T + model.scale * np.eye(visits), cross)
        return (self.curves - self.line @ model.fe_params) @ gain

    def labels(self, rng: np.random.Generator) -> np.ndarray:
        """One replicate: representations × subjects."""
        drawn = rng.integers(len(self.curves), size=len(self.curves))
        scores = PCA(n_components=3).fit(self.curves[drawn]).transform(self.curves)
        mixture = GaussianMixture(self.k, n_init=5, random_state=0)
        representations = [*self.coefficients, scores, self.random_effects(drawn)]
        return np.array([mixture.fit(features[drawn]).predict(features) for features in representations])

    def coclustering(self, labels: np.ndarray) -> np.ndarray:
        """The share of replicates (rows of labels) in which each pair is together."""
        member = np.concatenate([labels == cluster for cluster in range(self.k)], dtype=np.float32)
        return member.T @ member / len(labels)


def seconds_per_replicate(pipeline: Pipeline, n_boot: int) -> float:
    rng = np.random.default_rng(1)
    pipeline.labels(rng)
    began = perf_counter()
    for labels in np.stack([pipeline.labels(rng) for _ in range(n_boot)], axis=1):
        pipeline.coclustering(labels)
    return (perf_counter() - began) / n_boot


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panel")
    parser.add_argument("k", type=int)
    parser.add_argument("n_boot", type=int)
    given = parser.parse_args()
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        print(seconds_per_replicate(Pipeline(pd.read_csv(given.panel), given.k), given.n_boot))
