"""The calls that users make."""

from longstab.api.features import represent
from longstab.api.main import stability
from longstab.api.rerun import extend, predict

__all__ = ["extend", "predict", "represent", "stability"]
