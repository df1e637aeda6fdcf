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
# # Three markers, death and transplant
#
# The Mayo Clinic followed 312 patients with primary biliary cholangitis. Suppose that a protocol asks for three classes
# of bilirubin, albumin and prothrombin time together, each with its own risk of death and of a transplant, adjusted for
# age and sex. This vignette goes from the file to the paper's tables and figures.
#
# `futime` is the length of follow-up in days. `status` is 0 if it was censored, 1 at a transplant and 2 at death. A
# transplant ends the chance of dying without one, so the two causes compete, and neither may be treated as censoring.

# %%
import longstab

visits = longstab.datasets.pbcseq()  # The file data/pbcseq.csv. For your own, use longstab.read(path).
joint = longstab.GrowthMixture(event=("futime", "status"), hazard="age + sex")
markers = ["log_bili", "albumin", "protime"]
model = longstab.fit(visits, id="id", time="years", y=markers, k=3, representation="ols", clusterer=joint, rng=0)
model = model.longstab.name_clusters(["mild", "progressing", "advanced"])
model.longstab.summary()

# %% [markdown]
# The classes order the patients by severity on all three markers. The summary does not claim that they are distinct
# types: within a class, the risk still follows a patient's own markers. A paper should present them as a description.
# No patient of the mild class had a transplant, so that hazard has no estimate, which is the summary's first caution.

# %% tags=["hide-cell"]
at_one_year = model.longstab.curves([1]).groupby("outcome")["estimate"]
assert at_one_year.get_group("log_bili").is_monotonic_increasing
assert at_one_year.get_group("albumin").is_monotonic_decreasing
assert at_one_year.get_group("protime").is_monotonic_increasing
assert model.event_p_value < 0.05
assert not visits.query("status == 1")["id"].isin(model.subject[model.labels == 0].values).any()

# %% [markdown]
# ## Figures

# %%
axes = model.longstab.plot_classes()

# %%
axes = model.longstab.plot_survival()

# %% [markdown]
# The solid curves are for a patient of average age. Transplants went to the young, so it is the dashed curves, averaged
# over each class's patients, that should follow the observed steps. The summary's line on the fit points to this:

# %%
axes = model.longstab.plot_fit()

# %% [markdown]
# ## Who is in each class

# %%
baseline = model.longstab.table("baseline", data=visits, variables=["age", "sex", "trt", "bili", "albumin", "protime"])
baseline

# %%
model.longstab.table("classification")

# %% [markdown]
# Do the classes differ by arm of the trial? `predictors` leaves the classes as they are, and allows for the doubt in
# each patient's class.

# %%
arm = longstab.predictors(model, "trt", data=visits)
arm.longstab.summary()

# %% [markdown]
# ## Death and transplant
#
# The cumulative incidence of each cause at five and ten years, and the hazard ratios. Within a class, older patients
# are more likely to die, and less likely to get a transplant.

# %%
model.longstab.table("survival", times=[1826, 3652])

# %%
model.longstab.table("hazards")

# %% tags=["hide-cell"]
age = model.longstab.table("hazards").query("term == 'age'").set_index("cause")
assert age.loc["status = 1", "CI high"] < 1 < age.loc["status = 2", "CI low"]

# %% [markdown]
# ## Estimates, methods and supplement

# %%
model.longstab.table("parameters")

# %%
model.longstab.methods(predictors=arm)

# %% [markdown]
# The supplement holds all of this, without ids. Its checklist marks what one fit leaves missing, such as a comparison
# with other numbers of classes. [The vignette on GRoLTS](09_grolts_study.py) supplies that.

# %%
report = model.longstab.report("supplement.html", predictors=arm, baseline=baseline, subjects=False)

# %% [markdown]
# One command makes the same tables and supplement from the file:
#
# ```sh
# longstab fit data/pbcseq.csv --id id --time years --y log_bili albumin protime -k 3 --representation ols \
#     --event futime status --hazard "age + sex" --cluster-names mild progressing advanced --predictors trt \
#     --baseline age sex trt bili albumin protime --supplement --rng 0
# ```
