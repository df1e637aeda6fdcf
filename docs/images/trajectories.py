"""Draw the README's figure: python docs/images/trajectories.py"""

from pathlib import Path

import longstab

visits = longstab.datasets.pbcseq().rename(columns={"log_bili": "log bilirubin"})
ds = longstab.stability(visits, id="id", time="years", y="log bilirubin", k=3, rng=0)
axes = ds.longstab.plot_trajectories(["ols", "fpca"], max_subjects=30)
axes[0, 0].figure.savefig(Path(__file__).with_suffix(".png"), dpi=100)
