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
# # Classes or a continuum
#
# A mixture finds groups in almost any panel. Here two real panels are asked whether their groups are more than cuts
# of a continuum.
#
# ## Bilirubin: a continuum

# %%
import longstab

visits = longstab.datasets.pbcseq()
columns = {"id": "id", "time": "years", "y": "log_bili", "rng": 0}
quick = {"k": 4, "n_boot": 10, "n_lrt": 0, "n_panels": 1}  # For a paper, keep the defaults.
choice = longstab.select_k(visits, **columns, **quick, representations=["ols", "bspline"])
choice.longstab.summary()

# %%
axes = choice.longstab.plot_select_k()

# %% [markdown]
# Among groups, BIC prefers three on splines. But one path through the patients' curves fits better than any number of
# them, so there are no types to report. The continuum gives each patient a position instead.

# %%
model = longstab.fit(visits, **columns, k="continuum", representation="bspline")
model.longstab.summary()

# %%
axes = model.longstab.plot_continuum()

# %%
model.longstab.table()

# %% tags=["hide-cell"]
assert (choice.attrs["recommended_k"], choice.attrs["recommended_representation"]) == (3, "bspline")
assert choice.p_value > 0.05
assert model.bic < choice.bic.min()

# %% [markdown]
# ## Fertility: groups with a gap between them
#
# Over half a century, some countries had few births throughout and others many. We describe each by its level and
# its trend.

# %%
countries = longstab.datasets.fertility()
lines = {"id": "country", "time": "year", "y": "fertility", "representations": "ols", "clusterer": "kmeans", "rng": 0}
found = longstab.controls(countries, **lines, k=2, p_value_only=True)
found.longstab.summary()

# %%
axes = found.longstab.plot_gap()

# %% [markdown]
# Countries thin out between the groups more than in any of the populations without classes. That is a finding about
# levels and trends. A country's whole curve also says *when* its births fell, and on that the countries can lie along
# one arc: with `representations="bspline"`, the test finds no gap. So name the description with the verdict.

# %% tags=["hide-cell"]
assert found.p_value <= 0.05
assert longstab.controls(countries, **lines | {"representations": "bspline"}, k=2, p_value_only=True).p_value > 0.05
