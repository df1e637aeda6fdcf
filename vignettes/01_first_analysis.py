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
# # A first analysis
#
# Do countries fall into a few types of fertility decline? This vignette goes from a pandas frame to a report.
#
# longstab takes a long frame, with a row for each visit. Here a subject is a country, and a visit is a year. Subjects
# need not share their visits.

# %%
import longstab

fertility = longstab.datasets.fertility()
fertility.groupby("country").size().describe().round()

# %% [markdown]
# ## Run it
#
# One call turns each trajectory into features in four ways, clusters each set of features, and repeats all of that on
# bootstrap samples of the countries. We ask for three clusters; the
# [vignette on a ragged cohort](05_ragged_cohort.py) shows how to choose k.

# %%
columns = {"id": "country", "time": "year", "y": "fertility"}
ds = longstab.stability(fertility, **columns, k=3, rng=0)
ds.longstab.summary()

# %% [markdown]
# That is the finding: which partition to report, what its clusters do, whether the model fits, how far to trust the
# clusters, and what to run next. `summary(details=True)` adds the rest:
#
# 1. **The model.** Some countries follow their curves far more closely than others, so each gets a noise level of its
#    own. That was chosen from the data, once, and the details say why.
# 2. **Which source dominates.** The sampling variance is how much a pair's being together moves with the sample. The
#    representation variance is how much it moves with the choice of features. Here sampling is the larger.
# 3. **The tables.** One has a row for each representation, whose verdict follows its weakest cluster. The next shows
#    what other clusterers make of the same countries.
# 4. **The notes.** They name duplicates among the representations, and any subject that was treated specially.

# %% tags=["hide-cell"]
assert ds.sizes["representation"] == 4
assert "a noise level for each subject" in ds.longstab.summary()
assert ds.mean_sampling_variance > ds.mean_representation_variance

# %% [markdown]
# ## Name the clusters, and look at them
#
# The names then appear in every table and plot.

# %%
ds = ds.longstab.name_clusters(["steep fall", "low throughout", "still high"])
axes = ds.longstab.plot_classes()

# %% tags=["hide-cell"]
first, last = (ds.longstab.curves([year]).set_index("cluster").estimate for year in (1960, 2011))
assert ((first - last).idxmax(), first.idxmin(), last.idxmax()) == ("steep fall", "low throughout", "still high")

# %%
axes = ds.longstab.plot_trajectories(["ols", "bspline"])

# %% [markdown]
# The heat maps show every pair of countries. A block in the first is a cluster that holds together. The other two show
# which pairs move, and why.

# %%
axes = ds.longstab.plot_heatmaps()

# %% [markdown]
# ## Find the countries whose label cannot be trusted
#
# `subjects()` puts the least stable first. A *sampling-limited* country changes cluster from one sample to the next. A
# *flipping* one is placed firmly by each representation, but not in the same cluster.

# %%
countries = ds.longstab.subjects()
countries[["status", "label", "sampling_variance", "representation_variance", "n_visits"]].head(8).round(3)

# %%
axes = ds.longstab.plot_subject(countries.index[0])

# %% [markdown]
# The result is a plain xarray Dataset, labelled with your own ids. This is the share of replicates that put two
# countries together:

# %%
ds.coclustering.sel(subject_i="Brazil", subject_j=["Mexico", "Sweden", "Niger"]).to_pandas()

# %% [markdown]
# ## Keep it and share it
#
# The saved result holds arrays and settings, and no code. It can still assign new subjects, such as this made-up one.

# %%
ds.longstab.save("fertility.nc")

new = fertility[fertility.country == "Brazil"].assign(country="Brazil, ten years later", year=lambda df: df.year + 10)
assigned = longstab.load("fertility.nc").longstab.predict(new[new.year <= fertility.year.max()])
assigned.longstab.subjects().round(2)

# %% [markdown]
# The report is one HTML file that opens without a network. It has the finding, the figures, the table of subjects and a
# methods paragraph.

# %%
report = ds.longstab.report("fertility.html", title="Types of fertility decline")
ds.longstab.methods()

# %% [markdown]
# ## What this has not shown
#
# A repeatable partition is useful for describing data, but it does not show that there are types of country. The
# [next vignette](02_stability_is_not_truth.py) shows why, and what to run next.
