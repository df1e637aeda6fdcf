"""What all simulated panels share: who is seen when, sites, and the long frame."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd

from longstab._checks import check_count, check_number
from longstab._typing import Bools, Floats, Ints

# Subjects scatter about their class by a random intercept and slope with these SDs, over times from 0 to 1.
EFFECT_SD = np.array([0.35, 0.25])
TREND = 0.5


def lines(effects: Floats, time: Floats) -> Floats:
    """Each subject's straight line, from its intercept and slope, at its own times."""
    return effects[:, :1] + effects[:, 1:] * time


def draw_sites(n: int, sites: int, site_effect: float, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Each subject's site, with sizes as equal as they can be, and that site's intercept and slope."""
    check_count("sites", sites, 1)
    check_number("site_effect", site_effect)
    if sites > n:
        raise ValueError(f"sites={sites} is more than the {n} subjects; lower sites or raise n.")
    site = rng.permutation(n) % sites
    return site, rng.normal(0, site_effect * EFFECT_SD, (sites, 2))[site]


@dataclass(frozen=True)
class Schedule:
    """The planned times of all subjects (subjects × visits), and which of those visits took place."""

    time: Floats
    seen: Bools
    dropped_out: Bools

    def frame(self, y: Floats, truth: dict[str, np.ndarray]) -> pd.DataFrame:
        """The visits that took place, one a row, each with its subject's truth."""
        per_subject = {**truth, "dropped_out": self.dropped_out}
        n_visits = self.seen.sum(axis=1)
        observed = {"id": np.repeat(np.arange(len(y)), n_visits), "time": self.time[self.seen], "y": y[self.seen]}
        repeated = {name: np.repeat(values, n_visits) for name, values in per_subject.items()}
        return pd.DataFrame(observed | repeated, copy=False)


@dataclass(frozen=True)
class VisitDesign:
    """How a population is observed. Nothing here depends on the outcome, so visits are missing completely at random."""

    n: int
    visits: int
    noise: float
    jitter: float
    keep: tuple[int, int] | None
    dropout: float
    dropout_after: int | None

    def __post_init__(self) -> None:
        check_count("n", self.n, 1)
        check_count("visits", self.visits, 2)
        check_number("noise", self.noise)
        check_number("jitter", self.jitter, 0.5)
        check_number("dropout", self.dropout, 1)
        if self.keep is not None:
            whole = np.shape(self.keep) == (2,) and all(isinstance(end, Integral) for end in self.keep)
            if not whole or not 1 <= self.keep[0] <= self.keep[1] <= self.visits:
                raise ValueError(
                    f"keep must be (fewest, most), two whole numbers from 1 to visits={self.visits}, not {self.keep!r}."
                )
        if self.dropout_after is not None:
            check_count("dropout_after", self.dropout_after, 1)
            if self.dropout_after >= self.visits:
                raise ValueError(f"dropout_after={self.dropout_after} must be less than visits={self.visits}.")

    @property
    def grid(self) -> Floats:
        return np.linspace(0, 1, self.visits)

    def errors(self, rng: np.random.Generator) -> Floats:
        return rng.normal(0, self.noise, (self.n, self.visits))

    def schedule(self, rng: np.random.Generator) -> Schedule:
        """Draw the visits. Generators call this after drawing the subjects, so one seed gives the same subjects."""
        shape = self.n, self.visits
        time = np.broadcast_to(self.grid, shape)
        if self.jitter:
            time = time + rng.uniform(-self.jitter, self.jitter, shape) / (self.visits - 1)
        seen = np.ones(shape, dtype=bool)
        if self.keep is not None:
            kept = rng.integers(*self.keep, size=(self.n, 1), endpoint=True)
            seen = rng.permuted(np.arange(self.visits) < kept, axis=1)
        dropped_out = np.zeros(self.n, dtype=bool)
        if self.dropout:
            planned = seen.sum(axis=1)
            last = self.dropout_after or rng.integers(1, np.maximum(planned, 2))
            dropped_out = (rng.random(self.n) < self.dropout) & (last < planned)
            seen &= seen.cumsum(axis=1) <= np.where(dropped_out, last, planned)[:, None]
        return Schedule(time, seen, dropped_out)
