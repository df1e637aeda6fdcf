"""Replicates × methods → fits."""

from longstab.engine.analysis import Analysis
from longstab.engine.options import Options
from longstab.engine.preparation import specify
from longstab.engine.runner import fit_references, refit

__all__ = ["Analysis", "Options", "fit_references", "refit", "specify"]
