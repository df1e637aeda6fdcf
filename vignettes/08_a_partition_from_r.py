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
# # A partition made in R
#
# <!-- needs: longstab.r -->
#
# A colleague has split 50 chicks into two growth classes with R's flexmix, and sends you the labels. How far can they
# be trusted? We start from the labels alone, then use the code, then compare methods. This needs
# [R, flexmix and rpy2](../r.md).

# %%
import tempfile
from pathlib import Path

import pandas as pd

import longstab

chicks = longstab.datasets.chickweight()
flexmix = longstab.r.Function("""
    library(flexmix)
    function(frame, k, seed) {
      model <- stepFlexmix(weight ~ day + I(day^2) | chick, data = frame, k = k, nrep = 3)
      tapply(clusters(model), frame$chick, unique)
    }
""")
folder = tempfile.TemporaryDirectory()
sent = Path(folder.name, "classes.csv")
flexmix(chicks, k=2, seed=0).rename_axis("chick").rename("class").to_csv(sent)
print(*sent.read_text().splitlines()[:3], sep="\n")

# %% [markdown]
# ## With the labels alone: do other methods support them?

# %%
call = {
    "id": "chick",
    "time": "day",
    "y": "weight",
    "representations": ["quadratic", "bspline"],
    "n_boot": 30,
    "rng": 0,
}
given = longstab.stability(chicks, **call, labels=sent)
folder.cleanup()
given.longstab.summary()

# %%
axes = given.longstab.plot_trajectories()

# %% [markdown]
# The classes are the lighter and the heavier half. k-means comes closest to them, and its replicates find each class
# again with a Jaccard index above 0.75. That is support from another method. It says nothing yet of what flexmix would
# do with another 50 chicks.

# %% tags=["hide-cell"]
assert given.cluster_size.min() >= 20
assert given.rival_ari.idxmax() == "kmeans"
assert given.jaccard.mean("replicate").min() > 0.75

# %% [markdown]
# ## With the code: would flexmix find them again?
#
# Given as a clusterer, the R function is run on every draw. Beside it we put `"all"`: a growth mixture, a group-based
# model and k-means, on the same draws.

# %%
ds = longstab.stability(chicks, **call, k=2, clusterer=[longstab.Function(flexmix, label="flexmix"), "all"])
ds.longstab.summary()

# %%
quadratic = ds.sel(representation="quadratic")
pd.DataFrame(
    {
        "smaller cluster": quadratic.cluster_size.min("cluster").to_series(),
        "median ARI over draws": quadratic.ari.median("replicate").to_series(),
        "ARI with flexmix": quadratic.between_clusterer_ari.sel(clusterer_i="flexmix").to_series(),
    }
).round(2)

# %% [markdown]
# flexmix repeats itself fairly well, with a median ARI above 0.6. But the growth mixture tells another story. Its
# random effects absorb the spread from light to heavy, and it sets apart only a few chicks. So the two halves may be no
# more than a cut through that spread. The [controls](../controls.md) test that.

# %% tags=["hide-cell"]
assert quadratic.ari.sel(clusterer="flexmix").median() > 0.6
assert quadratic.cluster_size.sel(clusterer="growth").min() <= 5
assert abs(quadratic.between_clusterer_ari.sel(clusterer_i="flexmix", clusterer_j="growth")) < 0.1

# %% [markdown]
# ## Which choice matters most?
#
# Whether two subjects share a cluster varies with the sample, the representation, the clusterer, and the last two
# together. These [four terms](../statistics.md) add up to the whole variance. Here they are for each bundled panel, as
# means over pairs.

# %%
PANELS = {
    "chickweight": {"id": "chick", "time": "day", "y": "weight"},
    "pbcseq": {"id": "id", "time": "years", "y": "log_bili"},
    "fertility": {"id": "country", "time": "year", "y": "fertility"},
    "sleepstudy": {"id": "subject", "time": "days", "y": "reaction"},
}
TERMS = ["sampling", "representation", "clusterer", "interaction"]
grid = {"k": 2, "clusterer": "all", "representations": ["ols", "bspline", "fpca"], "n_boot": 100, "rng": 0}

runs = {name: longstab.stability(getattr(longstab.datasets, name)(), **own, **grid) for name, own in PANELS.items()}
terms = pd.DataFrame({t: {name: run[f"mean_{t}_variance"].item() for name, run in runs.items()} for t in TERMS})
errors = pd.DataFrame({t: {name: run[f"mean_{t}_variance_se"].item() for name, run in runs.items()} for t in TERMS})
terms.map("{:.3f}".format) + errors.map(" ± {:.3f}".format)

# %% [markdown]
# The ± is the Monte Carlo standard error. In every panel the sample and the clusterer matter most, well
# ahead of the representation. So if you can afford one check beyond the bootstrap, try another clusterer.

# %% tags=["hide-cell"]
assert (terms[["sampling", "clusterer"]].min(axis=1) > terms.interaction).all()
assert (terms.sampling > 2 * terms.representation).all()
assert (terms.clusterer > 2 * terms.representation).all()
