"""How an outcome's values scatter about a curve, and on which scale that curve is linear."""

from longstab.families.base import FAMILIES, Extra, Family
from longstab.families.continuous import Censored, Normal, Student, TwoPart
from longstab.families.discrete import Binomial, NegativeBinomial, Ordinal, Poisson, Successes, ZeroInflated
from longstab.families.links import Bounded, Skewed

__all__ = [
    "FAMILIES",
    "Binomial",
    "Bounded",
    "Censored",
    "Extra",
    "Family",
    "NegativeBinomial",
    "Normal",
    "Ordinal",
    "Poisson",
    "Skewed",
    "Student",
    "Successes",
    "TwoPart",
    "ZeroInflated",
]
