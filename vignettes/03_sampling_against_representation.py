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
# # Sampling against representation
#
# The article "Sampling Uncertainty Can Dominate Representation Uncertainty" simulates two classes that differ by a
# curvature. A straight line cannot see it, and a spline can. The article reports two cells, with weakly and strongly
# separated classes: 150 subjects, 8 visits, 30 seeds and 100 replicates.
#
# It does not give its generator. `longstab.simulate.hidden_curvature` was calibrated to its table, so agreement below
# checks our pipeline, and is no independent replication.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.mixture import GaussianMixture

import longstab

generator, cells = longstab.simulate.hidden_curvature, {"separation": [0.5, 3]}
design = {"k": 2, "representations": {"line": "ols", "spline": longstab.BSpline(df=5)}, "n_boot": 100, "rng": 0}

# %% [markdown]
# ## The two cells
#
# We use scikit-learn's mixture at its defaults. That takes minutes for 100 seeds, so we read the result of
# `python vignettes/results/make.py two_cells`, and run only the first seed again.

# %%
plain = longstab.load("results/two_cells.nc")
again = longstab.study(generator, cells, **design, clusterer=GaussianMixture(2), seeds=1)
np.testing.assert_allclose(again.mean_sampling_variance, plain.seed_mean_sampling_variance.sel(seed=0), atol=0.02)

published = pd.DataFrame(
    [[-0.002, 0.582, 0.160, 0.041, 0.090], [-0.002, 1.000, 0.067, 0.092, 0.388]],
    index=plain.longstab.table().index,
    columns=plain.longstab.table().columns,
)
pd.concat({"published": published.map("{:.3f}".format), "longstab": plain.longstab.table()}).swaplevel().sort_index()

# %% [markdown]
# The brackets hold our Monte Carlo standard errors. The verdicts are the article's: sampling dominates in the weak
# cell, and representation in the strong one. Allowing also for the article's error, from 30 seeds, all figures but one
# agree within three standard errors. The weak cell's sampling term is lower here, by about 0.02: the generators do
# differ.

# %% tags=["hide-cell"]
numbers = plain.longstab.table(digits=None)
errors = numbers[published.columns + " SE"].to_numpy() * np.sqrt(1 + plain.sizes["seed"] / 30)
differences = published - numbers[published.columns].to_numpy()
assert (differences.abs() > 3 * errors).sum().sum() == 1
assert round(differences.loc["0.5", "sampling"], 2) == 0.02
excess = plain.representation_excess / plain.representation_excess_se
assert excess.sel(separation=0.5) < -2
assert excess.sel(separation=3) > 2

# %% [markdown]
# ## How much of that "sampling" is the optimiser's?
#
# In the weak cell the spline's recovery is not a middling figure. It is an average of fits that find the classes and
# fits that miss them altogether.

# %%
weak = {"separation": 0.5, "representation": "spline"}
recovery = plain.seed_recovery.sel(weak)
figure, ax = plt.subplots(figsize=(5, 2.2), layout="constrained")
ax.hist(recovery, np.linspace(-0.025, 1.025, 22), color="#3B2F7F")
labels = ax.set(xlabel="ARI of the spline's partition against the truth", ylabel="seeds")

# %% tags=["hide-cell"]
assert ((recovery < 0.2) | (recovery > 0.9)).mean() > 0.85

# %% [markdown]
# scikit-learn starts once, from k-means on the coefficients. That start follows the subjects' levels, and EM often
# stays there. longstab's mixture fits the same model from several starts, some of them on whitened features. With the
# same `rng`, a study sees the same panels and the same draws, so the comparison is paired.

# %%
careful = longstab.study(generator, cells, **design, clusterer=longstab.GaussianMixture("VVV"), seeds=30)
paired = {"scikit-learn": plain.sel(seed=careful.seed), "longstab": careful}
measures = ["recovery", "sampling_instability", "restart_instability", "mean_sampling_variance"]
pd.concat({name: ds.sel(separation=0.5).longstab.table(measures) for name, ds in paired.items()}).droplevel(1).T

# %% [markdown]
# *Instability* is a representation's own mean of C (1 − C), and the sampling term is the average of the two. *Restarts*
# is the same figure when the sample stays fixed and only the starts change.

# %%
before, after = (ds.seed_sampling_instability.sel(weak).mean().item() for ds in paired.values())
term_before, term_after = (ds.seed_mean_sampling_variance.sel(separation=0.5).mean().item() for ds in paired.values())
restarts = paired["scikit-learn"].seed_restart_instability.sel(weak).mean().item()
print(f"Better starts remove {1 - after / before:.0%} of the spline's instability,")
print(f"and {1 - term_after / term_before:.0%} of the weak cell's sampling term.")
print(f"Restarts on the fixed sample show {restarts / before:.0%} of the spline's instability.")

# %% [markdown]
# Over four fifths of the spline's instability was the optimiser's, and with it a quarter to a half of the sampling
# term. What remains is almost all the line's, which has no classes to find. Restarts alone show only a part of the
# problem: a start that fails in the same way every time looks stable. So `restart_instability` can expose a poor
# optimiser, but a low value does not clear it.

# %% tags=["hide-cell"]
assert (paired["scikit-learn"].rng == careful.rng).all()
assert after < before / 5
assert 0.25 < 1 - term_after / term_before < 0.5
assert after < 0.15 * careful.sampling_instability.sel(separation=0.5, representation="line")
assert restarts < before - after

# %% [markdown]
# ## The strong cell's verdict is the optimiser's too
#
# In the strong cell, the spline finds the classes in every replicate. Its co-clustering is 0 or 1, and unrelated to the
# line's. If *I* is the line's instability, and the classes are equally large, the two terms are then
#
# $$\text{sampling} = \frac{I}{2}, \qquad \text{representation} \approx \frac{1}{4}\left(\frac{1}{2} - I\right),$$
#
# so representation dominates just when *I* < 1/6. The verdict depends only on how repeatably the clusterer cuts the
# line's single cloud.

# %%
figure, ax = plt.subplots(figsize=(5.5, 3.2), layout="constrained")
line = np.array([0, 0.25])
ax.plot(line, (0.5 - line) / 4 - line / 2, color="0.6", linewidth=1, label="the formula")
ax.axhline(0, color="0.85", zorder=0)
strong = {name: ds.sel(separation=3, representation="line") for name, ds in paired.items()}
for (name, ds), marker in zip(strong.items(), "o+", strict=True):
    difference = ds.seed_mean_representation_variance - ds.seed_mean_sampling_variance
    ax.plot(ds.seed_sampling_instability, difference, marker, markersize=5, label=name)
    assert abs(difference - (1 / 8 - 3 / 4 * ds.seed_sampling_instability)).max() < 0.015
ax.set(xlabel="the line's instability, I", ylabel="representation − sampling")
legend = ax.legend(frameon=False)

# %%
pd.concat({name: ds.sel(separation=3).longstab.table() for name, ds in paired.items()}).droplevel(1)

# %% [markdown]
# scikit-learn stops early, near its k-means start, and so cuts the cloud in much the same place each time. A mixture
# that is optimised well follows each sample's accidents, and its *I* lies above 1/6. The article's reversal is real for
# a pipeline like scikit-learn's, but it is a property of that pipeline. The [full grid](04_full_grid.py) maps it.

# %% tags=["hide-cell"]
assert plain.sampling_instability.sel(separation=3, representation="line") < 1 / 6
assert strong["longstab"].sampling_instability > 1 / 6
