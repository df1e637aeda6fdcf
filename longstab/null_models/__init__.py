"""The pipeline on populations with and without classes. See `docs/controls.md`."""

from longstab.null_models.comparison import controls
from longstab.null_models.wording import describe

__all__ = ["controls", "describe"]
