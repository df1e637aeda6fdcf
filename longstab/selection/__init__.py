"""Criteria for the number of clusters, side by side. See `docs/choosing-k.md`."""

from longstab.selection.comparison import select_k
from longstab.selection.wording import describe

__all__ = ["describe", "select_k"]
