"""The pipeline on populations with and without classes. See `docs/controls.md`."""

from longstab.null_models.comparison import controls

__all__ = ["controls", "describe"]
