"""A result as one HTML file that needs no network, and its figures as files."""

from longstab.report.figures import FIGURES
from longstab.report.images import write_figures
from longstab.report.page import write_report

__all__ = ["FIGURES", "write_figures", "write_report"]
