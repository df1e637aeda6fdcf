"""How an outcome's values scatter about a curve, and on which scale that curve is linear."""

from longstab.families.base import Extra, Family
from longstab.families.continuous import Censored, Normal, Skewed, Student
from longstab.families.discrete import Binomial, NegativeBinomial, Ordinal, Poisson, ZeroInflated

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (Normal, Student, Skewed, Censored, Binomial, Ordinal, Poisson, NegativeBinomial, ZeroInflated)
}

__all__ = [
    "FAMILIES",
    "Binomial",
    "Censored",
    "Extra",
    "Family",
    "NegativeBinomial",
    "Normal",
    "Ordinal",
    "Poisson",
    "Skewed",
    "Student",
    "ZeroInflated",
]
