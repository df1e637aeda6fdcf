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
# # Stability is not truth
#
# The article "Stability Is Not Truth" runs k-means on three clouds of points. One has two classes. One is a single
# stretched Gaussian. The third is that same Gaussian with its axes rescaled. We reproduce its table from its own seeds
# and bootstrap draws, and then ask the controls which cloud is which.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import longstab

article = longstab.simulate.stability_is_not_truth()
clouds = {name: getattr(article, name) for name in ("continuous", "discrete", "reweighted")}
pipeline = {"k": 2, "clusterer": longstab.KMeans(n_starts=20)}
results = {name: longstab.stability(x, **pipeline, draws=article.draws, rng=0) for name, x in clouds.items()}
labels = {name: ds.labels.values[0] for name, ds in results.items()}

figure, axes = plt.subplots(1, 3, figsize=(9, 3), layout="constrained")
for ax, (name, x) in zip(axes, clouds.items(), strict=True):
    colours = np.where(results[name].ambiguous.values[0], "black", np.array(["#0072B2", "#E69F00"])[labels[name]])
    ax.scatter(*x.T, c=colours, s=4)
    ax.set(title=name, xlim=(-11, 11), ylim=(-11, 11), aspect="equal")
note = figure.supxlabel("Reference partitions. Black points have no label in 90 % of the replicates.", size=9)

# %% [markdown]
# ## The published table


# %%
def figures(ds):
    """Quantiles of the replicates' ARI against the reference partition, and the share of ambiguous points."""
    values = [*np.quantile(ds.ari, [0.1, 0.5, 0.9]), ds.ambiguous.mean().item()]
    return pd.Series(values, ["ARI 10 %", "ARI 50 %", "ARI 90 %", "ambiguous"])


ours = pd.DataFrame({name: figures(ds) for name, ds in results.items()}).T
published = pd.DataFrame(
    [[0.879, 0.937, 0.980, 0.054], [1, 1, 1, 0], [0.824, 0.906, 0.996, 0.080]], ours.index, ours.columns
)
pd.concat({"published": published, "longstab": ours}, axis=1).round(3)

# %% [markdown]
# The cloud without classes has a median ARI above 0.9, and so has its rescaled copy. Yet those two partitions of the
# same points have nothing in common: their ARI is within 0.01 of zero. Each is stable, and neither is true.

# %% tags=["hide-cell"]
assert (ours["ARI 50 %"] > 0.9).all()
assert abs(adjusted_rand_score(labels["continuous"], labels["reweighted"])) < 0.01
assert adjusted_rand_score(article.group, labels["discrete"]) == 1

# %% [markdown]
# The two tables agree, but not for every seed. A continuum has several almost equally good cuts, and each ARI is
# measured against the one that the reference fit happens to find. Here is the first row under ten seeds:

# %%
points, rows = pd.DataFrame(article.continuous), []
for rng in range(10):
    ds = longstab.stability(article.continuous, **pipeline, draws=article.draws, rng=rng)
    squares = (points - points.groupby(ds.labels.values[0]).transform("mean")) ** 2
    sizes = "{}/{}".format(*ds.cluster_size.values[0])
    rows.append({"sizes": sizes, **figures(ds), "sum of squares": squares.sum().sum()})
by_cut = pd.DataFrame(rows).groupby("sizes")
by_cut.mean().assign(seeds=by_cut.size()).round(3)

# %% [markdown]
# The article's row is that of the cut into 505 and 495 points. The cut into halves is better by under 0.01 % of the sum
# of squares, and moves the quantiles by up to 0.02.

# %% tags=["hide-cell"]
tolerance = [0.015, 0.015, 0.015, 0.005]
assert ((ours - published).abs() <= tolerance).all(axis=None)
theirs, halves = by_cut.mean().loc["505/495"], by_cut.mean().loc["500/500"]
assert ((theirs[ours.columns] - published.loc["continuous"]).abs() <= tolerance).all()
assert (halves[ours.columns] - published.loc["continuous"]).abs().max() <= 0.02
assert 0 < 1 - halves["sum of squares"] / theirs["sum of squares"] < 1e-4

# %% [markdown]
# ## What the controls say
#
# `longstab.controls` runs the same pipeline on simulated clouds that have the data's covariance and no classes. It also
# looks for a gap in density, and asks how often those controls show one as deep.

# %%
controls = {name: longstab.controls(x, **pipeline, rng=0) for name, x in clouds.items()}
pd.DataFrame({name: {"p": ds.p_value.item(), "verdict": ds.attrs["verdict"]} for name, ds in controls.items()}).T

# %% tags=["hide-cell"]
assert [ds.p_value.item() <= 0.05 for ds in controls.values()] == [False, True, False]
assert abs(controls["continuous"].control_jaccard.median() - controls["continuous"].jaccard) < 0.03

# %% [markdown]
# Only the discrete cloud has a gap. The continuous cloud is about as stable as its controls:

# %%
controls["continuous"].longstab.summary()

# %%
axes = results["continuous"].longstab.plot_agreement(controls["continuous"])

# %% [markdown]
# "No evidence" is worth little unless classes would have been found. The discrete controls show how far apart they
# would have to be:

# %%
axes = controls["continuous"].longstab.plot_power()

# %% [markdown]
# For the discrete cloud, the gap is far deeper than in any control:

# %%
axes = controls["discrete"].longstab.plot_gap()

# %% tags=["hide-cell"]
assert controls["discrete"].gap.item() > 10 * controls["discrete"].control_gap.max()

# %% [markdown]
# Even that is evidence of two modes, and not yet of two kinds of subject: pooling two instruments would make the same
# picture. The [vignette on a ragged cohort](05_ragged_cohort.py) goes on to outside evidence.
