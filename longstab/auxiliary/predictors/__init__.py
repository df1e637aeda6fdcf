"""Which variables predict the classes of a fit. See `docs/predictors.md`."""

from longstab.auxiliary.predictors.odds import predictors
from longstab.auxiliary.predictors.tables import parameters

__all__ = ["parameters", "predictors"]
