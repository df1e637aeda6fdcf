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
# # The full grid
#
# The article behind the [last vignette](03_sampling_against_representation.py) reports two cells. Here is the whole
# study: 5 separations × 3 noise levels × 3 sample sizes × 3 numbers of visits, with 30 seeds in each cell and 100
# replicates for each panel. A line and a spline with 5 coefficients are the representations.
#
# Since the verdict in two cells turned on the clusterer, we run the grid with three, on the same panels and draws:
#
# | name | clusterer |
# |---|---|
# | one start | a full-covariance mixture with one start in each replicate and a loose stop, much as in scikit-learn |
# | mixture | the same model with longstab's default search |
# | k-means | k-means on the distance between curves |
#
# `python vignettes/results/make.py` makes the result files, with one call of `longstab.study` for each. It can be
# interrupted and started again.

# %%
import numpy as np
import pandas as pd

import longstab

files = {"one start": "grid_one_start", "mixture": "grid_mixture", "k-means": "grid_kmeans"}
studies = {name: longstab.load(f"results/{file}.nc") for name, file in files.items()}
studies["mixture"].longstab.summary()

# %% [markdown]
# A cell's numbers do not depend on the rest of the grid. So a small study gives some of the same runs again:

# %%
cells = {"separation": [0.125, 3], "noise": 0.15, "n": 150, "visits": 8}
small = longstab.study(
    longstab.simulate.hidden_curvature,
    cells,
    k=2,
    representations={"line": "ols", "spline": longstab.BSpline(df=5)},
    clusterer=longstab.GaussianMixture("VVV"),
    seeds=2,
    n_boot=100,
    rng=0,
)
stored = studies["mixture"].sel(cells).sel(seed=small.seed)
terms = {"stored": stored.seed_mean_sampling_variance, "run again": small.seed_mean_sampling_variance}
pd.DataFrame({name: values.to_series().astype(float) for name, values in terms.items()}).round(4)

# %% tags=["hide-cell"]
np.testing.assert_allclose(*terms.values(), atol=0.01)
for ds in studies.values():
    assert ds.rng.shape == (5, 3, 3, 3, 30)
    assert (ds.rng == studies["mixture"].rng).all()
    assert "100 replicates" in ds.longstab.summary()
    assert not ds.failed.any()

# %% [markdown]
# ## Where representation overtakes sampling
#
# Each square is the representation term, less its Monte Carlo bias, less the sampling term. It is positive where the
# choice of representation matters more.
#
# With one start, the map follows the separation and hardly the noise: replicates keep to the classes only once those
# are the widest direction in the features. The terms then about tie. Representation is narrowly ahead in 3 cells, all
# at the largest separation.

# %%
axes = studies["one start"].longstab.plot_study()

# %% [markdown]
# A good search finds the classes much sooner, so less noise, more subjects and more visits all close the gap. But
# representation overtakes only with 300 subjects, in 30 cells, and never by as much as 0.02: even where the spline is
# perfect, the mixture cuts the line's one cloud too erratically.

# %%
axes = studies["mixture"].longstab.plot_study()

# %% [markdown]
# k-means is the opposite. At small separations both representations split the subjects by level, and agree. From a
# separation of 1, the spline splits them by class, while the line keeps its repeatable cut. Representation then
# dominates in every cell.

# %%
axes = studies["k-means"].longstab.plot_study()

# %%
T_QUANTILE = 2.045  # Two-sided 5 %, with 29 degrees of freedom, as in the maps.
t = {name: ds.representation_excess / ds.representation_excess_se for name, ds in studies.items()}
ahead = pd.DataFrame({name: (each > T_QUANTILE).sum(["noise", "n", "visits"]).to_series() for name, each in t.items()})
ahead.rename_axis(columns="cells of 27 where representation dominates")

# %% tags=["hide-cell"]
assert ahead.T.to_numpy().tolist() == [[0, 0, 0, 0, 3], [1, 4, 7, 9, 9], [0, 0, 0, 27, 27]]
excess = {name: ds.representation_excess for name, ds in studies.items()}
assert not (t["mixture"].sel(n=[50, 150]) > T_QUANTILE).any()
assert excess["mixture"].max() < 0.02
assert abs(excess["one start"].sel(separation=3)).max() < 0.02
assert np.ptp(excess["one start"].mean(["separation", "n", "visits"]).values) < 0.01
for parameter, sign in {"noise": -1, "n": 1, "visits": 1}.items():
    assert (sign * excess["mixture"].to_series().groupby(parameter).mean().diff().dropna() > 0).all()

# %% [markdown]
# ## Which term dominates says nothing of which partition is right
#
# The line never recovers the classes: its mean ARI against the truth is below 0.02 in every cell. The table gives the
# spline's recovery, averaged over noise, sample size and visits, beside that of a classifier that knows the true
# parameters. Recovery is that of the reference fit, which searches harder than the replicates do, also under "one
# start".

# %%
recovery = {
    name: ds.sel(representation="spline").longstab.table("recovery", by="separation", digits=2).squeeze()
    for name, ds in studies.items()
}
recovery["oracle"] = studies["mixture"].longstab.table("oracle_recovery", by="separation", digits=2).squeeze()
pd.DataFrame(recovery)

# %%
axes = studies["mixture"].sel(visits=8, representation=["spline"]).longstab.plot_study(["recovery", "oracle_recovery"])

# %% [markdown]
# At separations up to 0.5, k-means is far more stable than the mixture, its representations agree, and it is wrong: its
# mean recovery is below 0.1. The mixture, with much more sampling variance, is often right. Small terms are no sign of
# truth.

# %%
weak = {name: ds.sel(separation=[0.125, 0.25, 0.5]) for name, ds in studies.items()}
pd.concat({name: ds.longstab.table(by=[]) for name, ds in weak.items()}).droplevel(1)

# %% tags=["hide-cell"]
assert all(ds.recovery.sel(representation="line").max() < 0.02 for ds in studies.values())
kmeans, mixture = (weak[name].sel(representation="spline") for name in ("k-means", "mixture"))
assert kmeans.recovery.mean() < 0.1
assert mixture.recovery.mean() > 0.5
assert kmeans.mean_sampling_variance.mean() < mixture.mean_sampling_variance.mean() / 2
assert kmeans.mean_representation_variance.mean() < 0.01

# %% [markdown]
# ## A table for a paper
#
# Any slice gives a frame for `to_latex`. These are the cells with the article's noise, sample size and visits.

# %%
print(studies["mixture"].sel(noise=0.15, n=150, visits=8).longstab.table().to_latex(escape=True))
