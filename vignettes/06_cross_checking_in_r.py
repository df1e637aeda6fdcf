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
# # Cross-checking in R
#
# <!-- needs: longstab.r, Rscript -->
#
# A reviewer asks whether mclust finds the same clusters. This vignette answers for bilirubin trajectories in primary
# biliary cirrhosis, and finds out why where it does not. It needs [R, mclust, lme4 and rpy2](../r.md).
#
# ## The features
#
# Start with what is clustered. Our `"mixed"` features should be lme4's predicted random effects.

# %%
import matplotlib.pyplot as plt
import numpy as np

import longstab

visits = longstab.datasets.pbcseq()
panel = {"id": "id", "time": "years", "y": "log_bili", "min_visits": 4}

effects = longstab.r.compare_lme4(visits, **panel)
assert effects.difference.max() < 0.01
effects.longstab.summary()

# %% [markdown]
# ## The clusters
#
# `compare_mclust` gives both programs the same features, the same covariance structure and the same bootstrap draws.
# What is left to differ is the arithmetic, the prior and the search.

# %%
options = {"representations": ["ols", "mixed"], "n_boot": 20, "rng": 0}
two = longstab.r.compare_mclust(visits, **panel, k=2, **options)
assert list(two.disagreement) == ["none", "prior"]
assert abs(two.arithmetic_difference).max() < 1e-6
two.longstab.summary()

# %% [markdown]
# The arithmetic agrees, and on each patient's own line the partitions are the same. On the random effects both programs
# found one optimum, but longstab has a weak prior by default, and mclust has none. Without ours, the likelihoods should
# meet:

# %%
plain = longstab.r.compare_mclust(visits, **panel, k=2, clusterer=longstab.GaussianMixture(prior=0), **options)
assert (plain.higher == "equal").all()
assert plain.ari.sel(representation="mixed") > two.ari.sel(representation="mixed")
plain.loglik.to_pandas().assign(ari=plain.ari).round(2)

# %% [markdown]
# With three clusters there is another kind of disagreement. On the random effects, mclust's one start and our many end
# on different peaks of the likelihood, and ours is the higher.

# %%
three = longstab.r.compare_mclust(visits, **panel, k=3, **options)
mixed = three.sel(representation="mixed")
assert mixed.disagreement == "optimum"
assert mixed.optimum_difference > 0
three.longstab.summary()

# %% [markdown]
# The plot shows those two partitions. A ring marks a patient whom they place differently.

# %%
intercept, slope = longstab.represent(visits, **panel, representation="mixed").to_numpy().T
disputed = np.not_equal(*mixed.labels.values)

figure, axes = plt.subplots(1, 2, figsize=(9, 3.8), sharex=True, sharey=True, layout="constrained")
for ax, engine in zip(axes, mixed.engine.values, strict=True):
    fit = mixed.sel(engine=engine)
    ax.scatter(intercept, slope, s=12, c=[f"C{label}" for label in fit.labels.values])
    ax.scatter(intercept[disputed], slope[disputed], s=50, facecolors="none", edgecolors="0.3", linewidths=0.5)
    ax.set(title=f"{engine}: log L = {fit.loglik.item():.1f}", xlabel="random intercept (log bilirubin)")
axes[0].set_ylabel("random slope (per year)")
figure.suptitle(f"{disputed.sum()} of {disputed.size} patients are placed differently")
# %% [markdown]
# Quite different partitions are nearly as likely, so neither deserves much trust. The two programs agree on the source
# of that uncertainty: sampling moves these clusters more than the representation does.

# %%
assert (three.mean_sampling_variance > three.mean_representation_variance).all()
three[["mean_sampling_variance", "mean_representation_variance"]].to_pandas().round(3)

# %% [markdown]
# ## Hand it over
#
# A colleague without Python can repeat the check. `to_r` writes the features, draws and labels as CSV files, with a
# script that needs only mclust. Its column `from_labels` checks our decomposition, and its column `mclust` refits.

# %%
import subprocess

ds = longstab.stability(visits, **panel, k=3, clusterer="gmm", **options)
script = ds.longstab.to_r("for-r")
print(subprocess.run(["Rscript", script], capture_output=True, text=True, check=True).stdout)
