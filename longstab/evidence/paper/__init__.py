"""What a journal asks for: tables, and the GRoLTS checklist. See `docs/paper.md`."""

from longstab.evidence.paper.guideline import Item, grolts, grolts_text
from longstab.evidence.paper.tabulation import TABLES, table, tables

__all__ = ["TABLES", "Item", "grolts", "grolts_text", "table", "tables"]
