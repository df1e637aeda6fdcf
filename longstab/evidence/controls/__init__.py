"""The pipeline on populations with and without classes. See `docs/controls.md`."""

from longstab.evidence.controls.comparison import controls
from longstab.evidence.controls.wording import describe

__all__ = ["controls", "describe"]
