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
# # A whole study, reported to GRoLTS
#
# The Mayo Clinic measured serum bilirubin in 312 patients with primary biliary cholangitis, until they died, had a
# transplant or reached the end of the study. This vignette goes from those visits to the tables, figures, methods
# paragraph and checklist of a paper.
#
# The sickest patients leave first, so we model dropout: each class has its own curve and its own time to leaving.

# %%
import longstab

visits = longstab.datasets.pbcseq()
visits["end"] = visits["futime"] / 365.25
visits["dropped"] = visits["status"] > 0
joint = longstab.GrowthMixture(event=("end", "dropped"))
model = {"id": "id", "time": "years", "y": "log_bili", "rng": 0}
model |= {"clusterer": joint, "representations": ["ols", "quadratic"]}

# %% [markdown]
# ## How many classes?
#
# We use few replicates and simulated panels throughout, to keep this page quick. For a paper, leave them at their
# defaults.

# %%
choice = longstab.select_k(visits, **model, k=4, n_boot=20, n_lrt=19, n_panels=0)
choice.longstab.table("k")

# %%
axes = choice.longstab.plot_classes()

# %% [markdown]
# BIC falls with every class that we add, as it does when classes only approximate a continuum. Most of the fall comes
# with the second class, and only two classes repeat well in other samples. We report two.

# %% tags=["hide-cell"]
lines = choice.sel(representation="ols")
bic, jaccard = lines.bic.values, lines.jaccard.min("cluster").values
assert bic[0] > bic[1] > bic[2] > bic[3]
assert bic[0] - bic[1] > bic[1] - bic[3]
assert jaccard[1] > 0.85 > max(jaccard[2:])

# %% [markdown]
# ## The classes, and how far to trust them

# %%
ds = longstab.stability(visits, **model, k=2, n_boot=50)
ds = ds.longstab.name_clusters(["low", "high and rising"])
controls = longstab.controls(visits, **model, k=2, n_controls=19, p_value_only=True)
odds = longstab.predictors(ds, "age + sex + trt", data=visits)
evidence = {"select_k": choice, "controls": controls, "predictors": odds}
ds.longstab.summary(**evidence)

# %% [markdown]
# The split repeats, yet the summary does not claim that the classes exist. Within each class, the risk of leaving still
# follows a patient's own bilirubin, and no gap parts the classes. They are a fair way to describe a continuum of
# severity, and the paper should call them that.

# %% tags=["hide-cell"]
assert "not claimed. The partition is stable" in ds.longstab.summary()
assert controls.p_value > 0.05
assert ds.longstab.curves([3]).set_index("cluster").estimate.idxmax() == "high and rising"

# %%
axes = ds.longstab.plot_classes()

# %%
axes = ds.longstab.plot_survival()

# %%
axes = ds.longstab.plot_trajectories("ols")

# %% [markdown]
# ## Tables

# %%
baseline = ds.longstab.table("baseline", data=visits, variables=["age", "sex", "bili", "albumin", "stage"])
baseline

# %%
ds.longstab.table("parameters")

# %%
ds.longstab.table("classification")

# %%
ds.longstab.table("predictors", **evidence)

# %% [markdown]
# ## Methods, checklist and supplement
#
# Four items are left to the authors, since no program can know them.

# %%
ds.longstab.methods(**evidence)

# %%
ds.longstab.checklist(**evidence, standard="grolts")

# %% tags=["hide-cell"]
checklist = ds.longstab.checklist(**evidence, standard="grolts")
assert (checklist.count("[yours to write]"), checklist.count("[missing]")) == (4, 0)

# %% [markdown]
# The report holds all of this. Without the subjects' ids and trajectories, it can be published.
# [One command](../command-line.md#a-whole-study) makes it from a CSV file.

# %%
report = ds.longstab.report("supplement.html", **evidence, baseline=baseline, subjects=False)
