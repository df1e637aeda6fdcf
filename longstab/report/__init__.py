"""A result as one HTML file that needs no network."""

from longstab.report.page import write_report

__all__ = ["write_report"]
