"""What a journal asks for: tables, and the GRoLTS checklist. See `docs/paper.md`."""

from longstab.reporting.paper.guideline import Item, grolts, grolts_text
from longstab.reporting.paper.tabulation import TABLES, table, tables

__all__ = ["TABLES", "Item", "grolts", "grolts_text", "table", "tables"]
