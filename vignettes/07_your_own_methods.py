# ---
# jupyter:
#   jupytext:
#     text_representation:
#       format_name: percent
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Your own representation and clusterer
#
# Anything that follows scikit-learn's conventions can be a representation or a clusterer. longstab copies it and refits
# it inside every replicate, so whatever it learns from the data is resampled too.
#
# Our panel has two classes that differ in curvature, seen at irregular times.

# %%
import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin, TransformerMixin, clone
from sklearn.cluster import AgglomerativeClustering
from sklearn.decomposition import PCA

import longstab

panel = longstab.simulate.classes("shape", n=100, separation=7, jitter=0.3, rng=0)
columns = {"id": "id", "time": "time", "y": "y"}
options = {**columns, "k": 2, "truth": "group", "n_boot": 50, "rng": 0}

# %% [markdown]
# ## A representation without code
#
# A patsy formula in `time` is a basis. A transformer can work on the features of another representation.

# %%
representations = {
    "quadratic": "time + I(time ** 2)",
    "broken stick": "time + np.maximum(time - 0.5, 0)",
    "first component": longstab.Transformer(PCA(1), of=longstab.BSpline()),
}
ds = longstab.stability(panel, **options, representations=representations)
ds.recovery.to_series().round(2)

# %% [markdown]
# Both bases can bend, and recover the classes with an ARI above 0.9. The first principal component follows the
# subjects' levels, and misses them.

# %% tags=["hide-cell"]
assert (ds.recovery.values[:2] > 0.9).all()
assert ds.recovery.values[2] < 0.2

# %% [markdown]
# ## A representation as a transformer
#
# A transformer needs `fit` and `transform`. `fit` sees the drawn subjects, with a row for each time that one was drawn.
# `transform` sees everyone. This one measures how far the middle of a spline lies below its ends, in units of the
# sample's spread.


# %%
class Sag(TransformerMixin, BaseEstimator):
    def _sag(self, coefficients):
        return coefficients[:, [0, -1]].mean(axis=1) - coefficients[:, 1:-1].mean(axis=1)

    def fit(self, coefficients, y=None):
        self.scale_ = self._sag(coefficients).std()
        return self

    def transform(self, coefficients):
        return self._sag(coefficients)[:, None] / self.scale_


sag = longstab.Transformer(Sag(), of=longstab.BSpline(df=5))
longstab.represent(panel, **columns, representation=sag).head(3)

# %% [markdown]
# ## A clusterer as an estimator
#
# A clusterer needs `fit` and `predict`. longstab sets its `n_clusters` to k, and seeds its `random_state`. This is
# k-medians, which a few far-off subjects cannot drag about.


# %%
class KMedians(ClusterMixin, BaseEstimator):
    def __init__(self, n_clusters=2, n_starts=5, random_state=None):
        self.n_clusters, self.n_starts, self.random_state = n_clusters, n_starts, random_state

    def _distances(self, x, centres):
        return np.abs(x[:, None] - centres).sum(axis=2)

    def _descend(self, x, centres):
        for _ in range(10):
            nearest = self._distances(x, centres).argmin(axis=1)
            centres = np.array([np.median(x[nearest == c], axis=0) for c in np.unique(nearest)])
        return centres

    def fit(self, x, y=None):
        rng, distinct = np.random.default_rng(self.random_state), np.unique(x, axis=0)
        ends = [self._descend(x, rng.choice(distinct, self.n_clusters, replace=False)) for _ in range(self.n_starts)]
        self.centres_ = min(ends, key=lambda centres: self._distances(x, centres).min(axis=1).sum())
        return self

    def predict(self, x):
        return self._distances(x, self.centres_).argmin(axis=1)


ours = {"line": "ols", "sag": sag}
ds = longstab.stability(panel, **options, representations=ours, clusterer=KMedians())
ds.longstab.summary()

# %%
axes = ds.longstab.plot_trajectories("all")

# %% [markdown]
# The sag recovers the classes, and the line splits the subjects by level. The `restarts` column shows how much of each
# row's instability comes from our five random starts, and not from the sample.

# %% tags=["hide-cell"]
assert ds.recovery.sel(representation="sag") > 0.8
assert ds.recovery.sel(representation="line") < 0.2

# %% [markdown]
# Outside clusterers get the features of `longstab.represent`, in your own units. Nothing is standardised for them: put
# a scaler before the clusterer in a pipeline if you want one.
#
# A method without `predict`, such as Ward's, needs a rule for the subjects that a replicate did not draw:

# %%
ward = longstab.Estimator(AgglomerativeClustering(linkage="ward"), assign="centroid")
longstab.stability(panel, **options, representations=ours, clusterer=ward).recovery.to_series().round(2)

# %% [markdown]
# ## New subjects
#
# A result holds no code, so hand your own objects back when you predict.

# %%
new = longstab.simulate.classes("shape", n=5, separation=7, rng=1)
assigned = ds.longstab.predict(new, representations=ours, clusterer=KMedians())
assigned.label_frequency.sel(representation="sag").to_pandas()

# %% [markdown]
# `longstab.StabilityClustering` keeps them for you. It is a scikit-learn estimator, so it can be cloned, pickled and
# put in a pipeline. It gives one label for each row.

# %%
model = longstab.StabilityClustering(2, **columns, representations=sag, clusterer=KMedians(), n_boot=20, rng=0)
model = clone(model).set_params(clusterer__n_starts=3).fit(panel)
new.assign(cluster=model.predict(new)).groupby("id")[["group", "cluster"]].first()

# %% [markdown]
# Estimators are fitted one replicate at a time, on repeated rows. For the speed of the built-in methods, subclass
# `longstab.Representation` or `longstab.Clusterer`, which take a batch of replicates as weights: see
# [the architecture](../architecture.md).
