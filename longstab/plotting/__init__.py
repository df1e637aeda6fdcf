"""Plots of results, in matplotlib. They are methods of ``ds.longstab``, and `docs/plots.md` describes them."""
