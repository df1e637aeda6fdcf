"""Criteria for the number of clusters, side by side. See `docs/choosing-k.md`."""

from longstab.evidence.select_k.comparison import select_k
from longstab.evidence.select_k.wording import describe

__all__ = ["describe", "select_k"]
