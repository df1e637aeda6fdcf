"""Simulation studies: a generator, crossed with a grid of its parameters and with seeds."""

from longstab.evidence.study.driver import study
from longstab.evidence.study.tables import table
from longstab.evidence.study.wording import describe

__all__ = ["describe", "study", "table"]
