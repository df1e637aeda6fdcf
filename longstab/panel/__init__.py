"""From the user's data to validated arrays."""

from longstab.panel.build import make_panel
from longstab.panel.model import Curves, Panel, Schema
from longstab.panel.subjects import subject_ids

__all__ = ["Curves", "Panel", "Schema", "make_panel", "subject_ids"]
