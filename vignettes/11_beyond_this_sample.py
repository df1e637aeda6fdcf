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
# # Discover, replicate, plan
#
# The two arms of the Mayo trial in primary biliary cholangitis stand in here for two centres that cannot exchange
# patients. The first finds classes in the course of bilirubin, and sends the second its model without the data.

# %%
import tempfile
from pathlib import Path

import longstab

visits = longstab.datasets.pbcseq()
first, second = (arm for _, arm in visits.groupby("trt"))
options = {"k": 2, "clusterer": "growth", "family": "normal", "rng": 0}
model = longstab.fit(first, id="id", time="years", y="log_bili", representation="ols", **options)
axes = model.longstab.plot_classes()

# %% [markdown]
# Before it travels, see where the model misses. High values scatter more than it expects, even on the log scale,
# and successive visits are more alike. A paper would mend that first. We keep the plain model, which is quick.

# %%
axes = model.longstab.plot_fit()

# %% [markdown]
# ## Replication

# %%
with tempfile.TemporaryDirectory() as folder:
    model.longstab.save(Path(folder) / "model.nc", data=False)
    received = longstab.load(Path(folder) / "model.nc")
again = longstab.replicate(received, second, rng=0)
again.longstab.summary()

# %%
axes = again.longstab.plot_classes()

# %% [markdown]
# Both arms have a low class and a high one, but they are not cut at the same place: the curves differ by more than
# chance, and the labels agree less than in a true replication. The interval is wide, from a trifle to over two SDs.
# Randomised arms are one population at entry, so this is chance or the treatment, and a reason not to take either
# arm's boundary for a fact about the disease. `longstab.controls` would ask whether there is a boundary at all.
#
# The same file gives the second centre a forecast for one of its patients.

# %%
patient = second[(second["id"] == 2) & (second["years"] < 3)]
axes = received.longstab.plot_forecast(patient)

# %% [markdown]
# ## Planning
#
# How many patients would a third centre need? `simulate` draws them from the model, at visits like the first centre's.

# %%
plan = longstab.study(
    model.longstab.simulate, {"n": [40, 160, 640]}, representations="ols", seeds=10, n_boot=10, **options
)
plan.longstab.table(["recovery", "ari"])

# %% [markdown]
# The agreement with the true classes levels off below 0.9: more patients sharpen the curves, but no sample size
# places a patient who lies between them. And a fitted model flatters its own separation, so these are upper bounds.

# %% tags=["hide-cell"]
assert "misses the spread" in model.longstab.summary()
assert again.p_value < 0.05
assert again.ari < again.ari_low
assert again.difference_low.max() < 0.3
assert again.difference_high.max() > 2
assert plan.recovery.squeeze()[0] < plan.recovery.squeeze()[-1] < 0.9
