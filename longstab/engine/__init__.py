"""From the user's options to an analysis, and its fits on all subjects and on each replicate."""

from longstab.engine.analysis import Analysis
from longstab.engine.options import Options
from longstab.engine.preparation import specify
from longstab.engine.runner import Draws, fit_references, refit

__all__ = ["Analysis", "Draws", "Options", "fit_references", "refit", "specify"]
