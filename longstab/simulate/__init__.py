"""Panels whose truth is known: continua, classes, and the generators of two published experiments."""

from longstab.simulate.continua import continuum
from longstab.simulate.mixtures import classes, hidden_curvature
from longstab.simulate.published import Clouds, stability_is_not_truth

__all__ = ["Clouds", "classes", "continuum", "hidden_curvature", "stability_is_not_truth"]
