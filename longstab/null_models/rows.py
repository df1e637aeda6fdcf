"""A panel's rows as the controls see them: value = mean curve + the subject's own curve + noise, then recorded."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from longstab._typing import Bools, Floats, Ints
from longstab.families import Family, Normal
from longstab.null_models.scatter import FamilyScatter, Scatter, TimeScatter, scatter_of
from longstab.representations import Data, Visits
from longstab.representations.adjusted import without_covariates
from longstab.representations.bspline import b_splines, breaks_of

TIE_TOLERANCE = 1e-9  # Of the range.
LEAST_PILE = 3  # Equal values at an extreme that make it a bound.
TIES_PER_LEVEL = 4  # Values per distinct value that make a score.
MAX_LEVELS = 200  # Finer rounding does not shape a density.
NEIGHBOURS = 4

SUBJECT_DF = 10  # With fewer, a steep rise is taken for noise, and the curved control comes out too smooth.
MEAN_DF = 12
MOST_TIMES = 40  # With a coefficient each, where EM is needed. Its steps are cubic in the coefficients.
LEAST_FIXED = 10  # Equal values at one time that make it a constant, such as a change from baseline at baseline.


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


@dataclass(frozen=True, eq=False)
class PanelRows:
    """The rows of all outcomes, one outcome after another.

    A *measure* has one `Measurement` and one noise variance: an outcome, or a column of a narrow array. Rows at which
    every subject has the same value are ``fixed``; they belong to no measure and their rows of the bases are zero.
    """

    y: Floats  # Less what is `added`.
    linked: Floats  # row: `y` on its link's scale
    added: Floats  # row: what covariates add to a normal outcome, once it is recorded
    effects: tuple[Floats, ...]  # For each other outcome, about what they add to its latent values. Centred.
    offset: Floats  # row: the log of a count's exposure. Centred.
    subject: Ints
    ends: Ints  # outcome: one past its last row
    is_fitted: Bools  # subject: those that the controls imitate
    unit: Floats  # row: the SD of its outcome, on the link's scale
    fixed: Bools
    measures: tuple[Ints, ...]  # the rows of each
    measurements: tuple[Measurement, ...]  # measure
    scatters: tuple[Scatter | None, ...]  # measure: None for normal noise with one variance
    basis: sparse.csr_array  # row, coefficient
    mean_basis: sparse.csr_array  # row, coefficient
    complete: bool  # Everyone was seen at each time, with the same noise.
    exact: bool  # And the values are the latent ones. The basis then has one indicator per time.

    @classmethod
    def of(cls, data: Data, covariates: str | None = None, noise_model: str | None = None) -> PanelRows:
        """Lay out the outcomes. Only the fitted subjects show how values are rounded and bounded.

        The noise differs between subjects, or between times, if it does under this `Clusterer.noise_model`.
        """
        is_fitted = data[0].fitted
        columns = data[0].schema.time_kind == "position" and len(data[0].times) <= MOST_TIMES
        on_grid = all(visits.curves.grid is not None for visits in data)
        if on_grid and noise_model == "time":  # The covariance between times holds that already.
            noise_model = None
        by_outcome = [scatter_of(visits, covariates, noise_model) for visits in data]
        complete = on_grid and not any(by_outcome)
        left, explained = without_covariates(tuple(map(_on_link, data)), covariates)
        data = tuple(less if whole.family.is_plain else whole for whole, less in zip(data, left, strict=True))
        y = np.concatenate([visits.curves.y for visits in data])
        linked = np.concatenate([visits.family.at_rows(visits.curves).working(visits.curves.y) for visits in data])
        subject = np.concatenate([visits.curves.subject for visits in data])
        ends = np.cumsum([len(visits.index) for visits in data])
        used, fixed = is_fitted[subject], np.concatenate([_constant(visits) for visits in data])
        unit, added, offset = np.zeros((3, len(y)))
        measures, measurements, scatters, effects = [], [], [], []
        for j, (visits, rows) in enumerate(zip(data, np.split(np.arange(len(y)), ends[:-1]), strict=True)):
            unit[rows] = linked[rows[used[rows]]].std() or 1.0
            offset[rows] = visits.family.offset(visits.curves)
            offset[rows] -= offset[rows].mean()
            if explained and visits.family.is_plain:
                added[rows] = explained[j]
            elif explained:
                effects.append(np.zeros(len(y)))
                effects[-1][rows] = explained[j] - explained[j][used[rows]].mean()
            measure = np.where(fixed[rows], -1, visits.index if columns else 0)
            for code in np.unique(measure[used[rows] & (measure >= 0)]):
                own = rows[measure == code]
                measures.append(own)
                family, scatter = visits.family.at_rows(visits.curves, own - rows[0]), by_outcome[j]
                measurements.append(Measurement.under(family, y[own[used[own]]]))
                if isinstance(scatter, TimeScatter):
                    scatter = replace(scatter, ratio=scatter.ratio[own - rows[0]])
                scatters.append(replace(scatter, family=family) if isinstance(scatter, FamilyScatter) else scatter)
        exact = complete and not effects and not any(measurement.is_bounded for measurement in measurements)
        sizes = (len(y), 1) if exact else (MOST_TIMES, 1) if complete or columns else (SUBJECT_DF, MEAN_DF)
        varying = sparse.diags_array((~fixed).astype(float))
        basis, mean_basis = (
            sparse.csr_array(varying @ sparse.block_diag([_basis(visits, df) for visits in data])) for df in sizes
        )
        values, layout = (y, linked, added, tuple(effects), offset), (subject, ends, is_fitted, unit, fixed)
        by_measure = tuple(measures), tuple(measurements), tuple(scatters)
        return cls(*values, *layout, *by_measure, basis, mean_basis, complete, exact)

    @cached_property
    def scattered(self) -> list[tuple[int, Ints, Scatter]]:
        """The measures that have a scatter: the number of each, its rows, and that scatter."""
        each = enumerate(zip(self.measures, self.scatters, strict=True))
        return [(number, rows, scatter) for number, (rows, scatter) in each if scatter]

    @cached_property
    def design(self) -> sparse.csr_array:
        """The matrix that takes all subjects' coefficients, one subject after another, to their rows."""
        basis = self.basis
        rows, q = basis.shape
        columns = basis.indices + q * np.repeat(self.subject.astype(np.int64), np.diff(basis.indptr))
        return sparse.csr_array((basis.data, columns, basis.indptr), shape=(rows, len(self.is_fitted) * q))

    def intervals(self) -> tuple[Floats, Floats]:
        """The least and the greatest latent value of each row."""
        low, high = self.linked.copy(), self.linked.copy()
        for rows, measurement in zip(self.measures, self.measurements, strict=True):
            low[rows], high[rows] = measurement.intervals(self.y[rows])
        return low, high

    def record(self, curves: Floats, sd: Floats, generators: Sequence[np.random.Generator]) -> tuple[Floats, ...]:
        """Turn ``curves[panel, row]``, in place, into recorded values with this noise, and split them by outcome."""
        normal = sd.copy()
        for _, rows, _ in self.scattered:
            normal[rows] = 0
        for panel, generator in zip(curves, generators, strict=True):
            if normal.any():
                panel += normal * generator.standard_normal(len(panel))
            if self.scattered:
                level = generator.standard_normal(len(self.is_fitted))[self.subject]
                for _, rows, own in self.scattered:
                    panel[rows] = own.draw(panel[rows], sd[rows], level[rows], generator)
        for rows, measurement, scatter in zip(self.measures, self.measurements, self.scatters, strict=True):
            if (measurement.is_bounded or measurement.family.has_link) and not isinstance(scatter, FamilyScatter):
                curves[:, rows] = measurement.record(curves[:, rows])
        curves[:, self.fixed] = self.y[self.fixed]
        curves += self.added
        return tuple(np.ascontiguousarray(part) for part in np.split(curves, self.ends[:-1], axis=1))


def _on_link(visits: Visits) -> Visits:
    """The outcome as a normal one, on the scale on which covariates add to it."""
    if not visits.family.has_link:
        return visits
    y = visits.family.at_rows(visits.curves).working(visits.curves.y) - visits.family.offset(visits.curves)
    return replace(visits, curves=replace(visits.curves, y=y), y=y[None], family=Normal(), _memory={})


def _constant(visits: Visits) -> Bools:
    """For each row, whether everyone has one value at its time."""
    y, used = visits.curves.y, visits.fitted[visits.curves.subject]
    low, high = np.full(len(visits.times), np.inf), np.full(len(visits.times), -np.inf)
    np.minimum.at(low, visits.index[used], y[used])
    np.maximum.at(high, visits.index[used], y[used])
    return ((visits.mass >= LEAST_FIXED) & (high - low <= TIE_TOLERANCE * np.ptp(y)))[visits.index]


def _basis(visits: Visits, df: int) -> sparse.csr_array:
    """An indicator for each distinct time if ``df`` columns allow it, or else B-splines."""
    times = visits.times
    if len(times) <= df:
        return sparse.eye_array(len(times), format="csr")[visits.index]
    share, degree = (times - times[0]) / np.ptp(times), min(3, df - 1)
    return sparse.csr_array(b_splines(breaks_of(share, df, degree), degree, share))[visits.index]
