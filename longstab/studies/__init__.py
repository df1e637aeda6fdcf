"""Simulation studies: a generator, crossed with a grid of its parameters and with seeds."""

from longstab.studies.driver import study
from longstab.studies.measures import table

__all__ = ["study", "table"]
