"""The calls that users make."""

from longstab.api.estimates import curves, parameters, survival
from longstab.api.main import extend, stability
from longstab.api.model import fit, represent
from longstab.api.prediction import as_fit, predict
from longstab.api.replication import replicate
from longstab.api.sharing import without_data

__all__ = [
    "as_fit",
    "curves",
    "extend",
    "fit",
    "parameters",
    "predict",
    "replicate",
    "represent",
    "stability",
    "survival",
    "without_data",
]
