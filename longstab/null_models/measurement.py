"""The bounds and ties of a measurement: what an instrument does to a continuous value."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from longstab._typing import Floats
from longstab.families import Family, Normal

TIE_TOLERANCE = 1e-9  # Of the range.
LEAST_PILE = 3  # Equal values at an extreme that make it a bound.
TIES_PER_LEVEL = 4  # Values per distinct value that make a score.
MAX_LEVELS = 200  # Finer rounding does not shape a density.
NEIGHBOURS = 4


@dataclass(frozen=True, eq=False)
class Measurement:
    """A floor and a ceiling (infinite where there is none) and, for a score, the values that it can take.

    These are in the outcome's units. Latent values are on the scale of the family's link.
    """

    floor: float
    ceiling: float
    levels: Floats | None
    family: Family = field(default_factory=Normal)

    @classmethod
    def under(cls, family: Family, values: Floats) -> Measurement:
        """The family's own levels or bounds. The values add only what it does not model, such as rounding."""
        if family.levels is not None:
            return cls(*family.bounds, family.levels, family)
        if not family.has_noise:  # The family itself scatters and records the values.
            return cls(-np.inf, np.inf, None, family)
        found = replace(cls.of(values), family=family)
        if family.is_censored and found.levels is None:
            floor, ceiling = np.where(family.is_atom(np.array(family.bounds)), family.bounds, [-np.inf, np.inf])
            return cls(floor, ceiling, None, family)
        return found

    @classmethod
    def of(cls, values: Floats) -> Measurement:
        """Read the instrument off observed values."""
        ordered = np.sort(values)
        starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf) > TIE_TOLERANCE * np.ptp(ordered))
        levels, counts = ordered[starts], np.diff(starts, append=len(ordered))
        # Piles at the bounds do not make a score of the values between them.
        inner = counts[1:-1]
        is_score = 1 < len(levels) <= MAX_LEVELS and inner.sum() >= TIES_PER_LEVEL * len(inner)
        if is_score:
            return cls(levels[0], levels[-1], _with_unused(levels))
        # On a fine grid ties are everywhere, and an extreme is a bound only if it stands out among them.
        pile = LEAST_PILE * np.median(counts)
        return cls(levels[0] if counts[0] >= pile else -np.inf, levels[-1] if counts[-1] >= pile else np.inf, None)

    @property
    def is_bounded(self) -> bool:
        """As every score is."""
        return bool(np.isfinite([self.floor, self.ceiling]).any())

    def _cuts(self, levels: Floats) -> Floats:
        """The latent values at which one level gives way to the next."""
        return self.family.working(_midpoints(levels)) if self.family.cuts is None else self.family.cuts

    def record(self, latent: Floats) -> Floats:
        """The values that the instrument shows."""
        if self.levels is None:
            return np.clip(self.family.inverse(latent), self.floor, self.ceiling)
        return self.levels[np.searchsorted(self._cuts(self.levels), latent)]

    def intervals(self, values: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest latent value behind each recorded one."""
        if self.levels is None:
            margin = TIE_TOLERANCE * np.ptp(values)
            at_floor, at_ceiling = values <= self.floor + margin, values >= self.ceiling - margin
            linked = self.family.working(values)
            return np.where(at_floor, -np.inf, linked), np.where(at_ceiling, np.inf, linked)
        cuts = np.concatenate([[-np.inf], self._cuts(self.levels), [np.inf]])
        level = np.searchsorted(_midpoints(self.levels), values)
        return cuts[level], cuts[level + 1]

    def __str__(self) -> str:
        if self.levels is not None:
            return f"a score with {len(self.levels)} levels from {self.floor:g} to {self.ceiling:g}"
        bounds = {"floor": self.floor, "ceiling": self.ceiling}
        return " and ".join(f"a {name} at {at:g}" for name, at in bounds.items() if np.isfinite(at)) or "continuous"


def _midpoints(levels: Floats) -> Floats:
    return (levels[1:] + levels[:-1]) / 2


def _with_unused(levels: Floats) -> Floats:
    """Add the levels that nobody scored. Without them a control would inherit the gap between two classes."""
    steps = np.diff(levels)
    multiples = steps / steps.min()
    if not np.allclose(multiples, np.rint(multiples), atol=0.01) or multiples.sum() > MAX_LEVELS**2:
        # An uneven score, such as the logarithm of a count: a step is compared with those around it.
        around = sliding_window_view(np.pad(steps, NEIGHBOURS, mode="edge"), 2 * NEIGHBOURS + 1)
        multiples = np.clip(np.floor(steps / np.median(around, axis=1) + 0.1), 1, MAX_LEVELS)
    ranks = np.append(0, np.cumsum(np.rint(multiples)))
    return np.interp(np.arange(ranks[-1] + 1), ranks, levels)
