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
# # A binary outcome
#
# Spider naevi are a sign of liver disease that is present at a visit or not. Do patients with primary biliary
# cholangitis fall into groups by how their chance of it develops?
#
# The usual analysis is a group-based trajectory model: each group has one curve in the log odds, which all its members
# share. For counts, use `family="poisson"` or `"negative_binomial"`, and the rest stays the same.

# %%
import longstab

visits = longstab.datasets.pbcseq()
columns = {"id": "id", "time": "years", "y": "spiders", "family": "binomial", "rng": 0}
groups = {"clusterer": "group_based", "representations": "ols"}
choice = longstab.select_k(visits, **columns, **groups, k=4, n_boot=20, n_lrt=0, n_panels=0)
choice.longstab.table("k")

# %% [markdown]
# BIC asks for ever more groups, and only two repeat well.

# %%
ds = longstab.stability(visits, **columns, **groups, k=2, n_boot=50).longstab.name_clusters(["rarely", "mostly"])
ds.longstab.summary(select_k=choice)

# %% tags=["hide-cell"]
assert choice.best_k.sel(criterion="bic") == 4
assert (choice.jaccard.min("cluster").squeeze() > 0.85).values.tolist() == [False, True, False, False]
assert "stable, under this method only" in ds.longstab.summary()
assert ds.class_curve.sel(cluster=0).max() < 0.2 < 0.5 < ds.class_curve.sel(cluster=1).min()

# %% [markdown]
# Curves are probabilities, and parameters are log odds.

# %%
axes = ds.longstab.plot_classes()

# %%
ds.longstab.table("parameters")

# %% [markdown]
# ## Are there groups at all?
#
# The summary calls the partition stable *under this method only*. A group-based model can explain differences
# between patients only by adding groups. So we set it against one class in which each patient has a line of their own.
# Both likelihoods are of the same visits, so their BICs compare.

# %%
one = longstab.fit(visits, **columns, k=1, clusterer="growth")
one.longstab.table("k")

# %% [markdown]
# That one class fits better than any number of groups up to four, with no more parameters than two groups have.
# "Rarely" and "mostly" are a repeatable way to describe these patients, and no evidence of two kinds of disease.

# %% tags=["hide-cell"]
assert one.bic < choice.bic.min()
assert one.n_parameters <= choice.n_parameters.sel(k=2)
