"""Which variables predict the classes of a fit. See `docs/predictors.md`."""

from longstab.evidence.predictors.odds import predictors
from longstab.evidence.predictors.tables import describe, parameters

__all__ = ["describe", "parameters", "predictors"]
