"""Draw the figure of the README's first command: python docs/images/classes.py"""

from pathlib import Path

import longstab

columns = {"id": "country", "time": "year", "y": "fertility"}
method = {"clusterer": "kmeans", "representations": ["bspline", "ols"]}
ds = longstab.stability(longstab.datasets.fertility(), **columns, **method, k=3, rng=0)
ds.longstab.plot_classes().figure.savefig(Path(__file__).with_suffix(".png"), dpi=100)
