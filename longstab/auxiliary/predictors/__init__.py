"""Which variables predict the classes of a fit. See `docs/predictors.md`."""

from longstab.auxiliary.predictors.odds import predictors
from longstab.auxiliary.predictors.tables import describe, parameters

__all__ = ["describe", "parameters", "predictors"]
