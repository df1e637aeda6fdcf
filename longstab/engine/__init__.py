"""Replicates × representations → labels."""

from longstab.engine.analysis import Analysis, specify
from longstab.engine.fitting import fit_references, refit

__all__ = ["Analysis", "fit_references", "refit", "specify"]
