"""Criteria for the number of clusters, side by side. See `docs/choosing-k.md`."""

from longstab.selection.comparison import select_k

__all__ = ["select_k"]
