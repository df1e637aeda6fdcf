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
# # A ragged cohort, from k to outside evidence
#
# The Mayo Clinic followed 312 patients with primary biliary cholangitis, and measured serum bilirubin at each visit.
# Are there subtypes of bilirubin trajectory?
#
# We will test the clusters against survival, so they must not see how long a patient lived. We therefore cluster only
# the first two years, and count deaths from then on.
#
# We put the usual analysis to the test: a normal model of log bilirubin. So we ask for `family="normal"`. The default
# would also give each patient a noise level of their own.

# %%
import numpy as np

import longstab

LANDMARK = 2
visits = longstab.datasets.pbcseq()
early = visits[visits.years <= LANDMARK]
columns = {"id": "id", "time": "years", "y": "log_bili", "family": "normal"}
n_visits = early.groupby("id").size()
n_visits.value_counts().sort_index().rename_axis("visits").to_frame("patients").T

# %% [markdown]
# It is tempting to drop the 27 patients with one visit. They are sicker than the rest, and longstab keeps them.

# %%
first = early.groupby("id").first().assign(died=lambda df: df.status == 2)
sickness = first.groupby((n_visits == 1).rename("one visit")).agg({"bili": "median", "died": "mean"})
sickness.round(2)

# %% tags=["hide-cell"]
assert (len(n_visits), (n_visits == 1).sum()) == (312, 27)
assert (sickness.loc[True] > sickness.loc[False]).all()

# %% [markdown]
# ## How many clusters?

# %%
choice = longstab.select_k(early, **columns, k=range(1, 5), representations=["ols", "fpca"], rng=0)
choice.longstab.summary()

# %%
axes = choice.longstab.plot_select_k()

# %% [markdown]
# BIC prefers two clusters to one by a wide margin, and a usual analysis would stop here and name the subtypes. But BIC
# counts normal components, and a skewed continuum needs several. We go on with k = 2, where the partition is the most
# repeatable, and treat it as a claim to be tested.

# %% tags=["hide-cell"]
assert (choice.bic.sel(k=1) - choice.bic.sel(k=2) > 10).all()
assert (choice.ari.idxmax("k") == 2).all()

# %% [markdown]
# ## Is the partition repeatable?
#
# Patients differ so much in their number of visits that `clusterer="auto"` takes the growth mixture, which weighs each
# patient by what was observed.

# %%
ds = longstab.stability(early, **columns, k=2, rng=0)
ds.longstab.summary()

# %%
axes = ds.longstab.plot_trajectories(["ols", "fpca"])

# %% [markdown]
# It is: every cluster's mean Jaccard index is above 0.75, and the representations agree with an ARI above 0.7. The
# smaller cluster has the higher bilirubin.

# %% tags=["hide-cell"]
assert "growth mixture" in ds.longstab.summary()
assert ds.jaccard.mean("replicate").min() > 0.75
assert ds.between_ari.min() > 0.7
assert (ds.cluster_size.argmin("cluster") == ds.class_curve.mean(["outcome", "grid"]).argmax("cluster")).all()

# %% [markdown]
# ## Would a continuum look the same?

# %%
controls = longstab.controls(early, **columns, k=2, n_boot=100, n_panels=20, rng=0)
controls.longstab.summary()

# %%
axes = ds.longstab.plot_agreement(controls)

# %% [markdown]
# It would. A normal population is cut less repeatably than these patients, but a skewed one without classes is cut
# about as repeatably. The data have no gap in density beyond those of the controls.

# %% tags=["hide-cell"]
typical = controls.control_jaccard.median("panel")
assert (typical.sel(control="gaussian") < controls.jaccard).all()
assert (typical.sel(control="skewed") > controls.jaccard - 0.05).all()
assert controls.p_value > 0.05

# %% [markdown]
# ## Do the clusters predict death better than a score?
#
# A transplant is treated as censoring.

# %%
follow_up = visits.assign(survival=visits.futime / 365.25, died=visits.status == 2)
death = longstab.external(
    ds, "survival", event="died", landmark=LANDMARK, data=follow_up, covariates="age + sex", rng=0
)
death.longstab.summary()

# %%
axes = death.longstab.plot_external()

# %% [markdown]
# The hazard of death differs more than fourfold between the clusters. That sounds like validation, but a cut through
# any prognostic score would give it. On held-out patients, the continuous score that the partition cuts predicts death
# better than the labels do, in every representation.

# %% tags=["hide-cell"]
assert (abs(death.effect.sel(cluster=1)) > np.log(4)).all()
assert (death.gain.sel(model="axis") > death.gain.sel(model="classes")).all()
assert death.preferred == "continuous"

# %% [markdown]
# ## The conclusion that the data support
#
# Early bilirubin is strongly prognostic, and it splits repeatably into a high and a low group. Nothing here shows that
# those groups are subtypes: a skewed continuum reproduces the split, and the split loses information about survival.
# Report the score, and use the groups only to describe it. This does not prove a continuum either: the controls'
# summary says how far apart classes would have to be for these data to show them.

# %%
evidence = {"select_k": choice, "controls": controls, "external": death}
report = ds.longstab.report("bilirubin.html", **evidence)
ds.longstab.checklist(**evidence)
