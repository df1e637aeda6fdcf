"""The growth mixture: a subject's log-density in a class is the sum of a few components."""

from longstab.growth.mixture import GrowthMixture

__all__ = ["GrowthMixture"]
