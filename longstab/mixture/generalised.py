"""A generalised linear mixed model on the rows, as a part of a mixture. `kernels.generalised` has the formulas."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.families.base import Coded, Extra
from longstab.kernels import em, generalised
from longstab.kernels.families import STUDENT
from longstab.kernels.quadrature import DESIGN, LEVEL, OFFSET, PLACES, PRESENT, VALUE
from longstab.mixture.mixed_parametrization import NO_VARIANCE, loading_directions
from longstab.mixture.parametrization import Parametrization
from longstab.mixture.rules import Rule
from longstab.parameters import Parameters, Shapes

COLLAPSED = 0.04  # A random effect's SD, over the largest one's or the working values', that EM is slow to leave.
UNIT_NOISE = 3.0  # What stands for the noise's variance when that of a random effect is judged.


class OutcomeRows(NamedTuple):
    """One outcome's rows. The first axes are the fit, or 1."""

    factors: Sequence[Coded]
    offset: Floats  # fit, row
    design: Floats  # fit, row, column: the classes' own columns, and then the shared ones
    offsets: Ints  # subject and one more: the first row
    extras: Sequence[Extra]

    def values(self, factor: Coded, first_level: int, places: Ints, n_fits: int) -> Floats:
        """One factor's ``[fit, row, variable]``. A row without that factor has nothing but a level."""
        values = np.zeros((n_fits, self.offsets[-1], DESIGN + self.design.shape[2]))
        values[..., VALUE] = factor.y
        values[..., OFFSET] = self.offset - factor.origin
        values[..., PLACES : PLACES + 2] = places[factor.level]
        values[..., PRESENT] = 1
        values[..., DESIGN:] = self.design
        values[~np.broadcast_to(factor.present, values.shape[:2])] = 0
        values[..., LEVEL] = first_level + factor.level
        return values


@dataclass(frozen=True, eq=False)
class RowTable:
    """The rows and levels of all outcomes' factors, and the families' parameters, each one after another."""

    values: Floats  # fit, row, variable
    offsets: Ints  # factor, subject and one more
    families: Ints  # factor: the code of its log-density
    levels: generalised.ValueLevels
    extras: list[Extra]  # The first stands in for an a or b that a family does not have.
    own_extras: Ints  # factor, 2: where those of its family begin and end
    has_unit_noise: bool  # Of all families.
    kinds: Ints  # fit or 1, subject: equal for subjects who have the same rows

    @classmethod
    def of(cls, outcomes: Sequence[OutcomeRows], has_unit_noise: bool, kinds: Ints) -> RowTable:
        n_fits = max(len(array) for each in outcomes for array in (each.factors[0].y, each.offset, each.design))
        values, offsets, codes, levels, own_extras, extras = [], [], [], [], [], [Extra.fixed(0)]
        n_rows = n_levels = 0
        for outcome in outcomes:
            for factor in outcome.factors:
                offsets.append(n_rows + outcome.offsets)
                codes.append(factor.code)
                places = np.broadcast_to(factor.extras, (len(factor.values), 2))
                places = np.where(places < len(outcome.extras), len(extras) + places, 0)
                values.append(outcome.values(factor, n_levels, places, n_fits))
                own_extras.append((len(extras), len(extras) + len(outcome.extras)))
                levels.append((np.full(len(places), factor.code), factor.values, places))
                n_rows += outcome.offsets[-1]
                n_levels += len(places)
            extras += outcome.extras
        joined = generalised.ValueLevels(*(np.concatenate(each) for each in zip(*levels, strict=True)))
        joined = joined._replace(extras=np.ascontiguousarray(joined.extras))
        rows, bounds = np.concatenate(values, axis=1), np.array(own_extras)
        return cls(rows, np.array(offsets), np.array(codes), joined, extras, bounds, has_unit_noise, kinds)


@dataclass(frozen=True, eq=False)
class GeneralisedPart:
    """Its parameters are ``class_mean``, ``class_zero``, and the shared ``loadings`` and ``extra``."""

    table: RowTable
    n_own: int  # The leading columns whose coefficients differ between classes,
    q: int  # those that have random effects,
    n_zero: int  # and those on which the chance of an extra zero has a curve.
    rule: Rule
    masked: bool = False  # It adds the constant parameter ``class_free``: 0 where a class's mean is held at zero.

    @property
    def lengths(self) -> Floats:
        """What subjects are sorted by: their numbers of rows, and then how far their values jump about.

        A block is refined for as long as any of its subjects needs it, so like subjects should share one.
        """
        offsets = self.table.offsets
        counts = np.diff(offsets).sum(axis=0)
        if not self.rule.agreement:
            return counts
        travelled = np.append(0, np.cumsum(np.abs(np.diff(self.table.values[0, :, VALUE], append=0))))
        jumps = np.sum(travelled[np.maximum(offsets[:, 1:] - 1, offsets[:, :-1])] - travelled[offsets[:, :-1]], axis=0)
        return counts + jumps / (2 * jumps.max() or 1)

    @property
    def kinds(self) -> Ints:
        return self.table.kinds

    def shapes(self, k: int) -> Shapes:
        shapes: Shapes = {
            "class_mean": (k, self.table.values.shape[2] - DESIGN),
            "loadings": (min(self.q, 2), self.q),
            "extra": (len(self.table.extras),),
            "class_zero": (k, self.n_zero),
        }
        return shapes | ({"class_free": shapes["class_mean"]} if self.masked else {})

    def restarts(self, parameters: Parameters) -> Iterator[Parameters]:
        """Ways out of two traps for EM.

        It never leaves a variance of zero, to which a coarser rule may have led. And a class's many zeros may be extra
        ones or those of a low rate, with a valley between the two, so each class tries its curve of them upside down.
        """
        if self.q:
            turn, sds, axes = np.linalg.svd(np.nan_to_num(parameters["loadings"]), full_matrices=False)
            least = COLLAPSED * np.maximum(sds[:, :1], 1)
            added = (turn * np.where(sds < least, 5 * least - sds, 0)[:, None]) @ axes
            yield {"loadings": parameters["loadings"] + added}
        if self.n_zero:
            for signs in 1 - 2 * np.eye(parameters["class_zero"].shape[1]):
                yield {"class_zero": parameters["class_zero"] * signs[:, None]}

    def compiled(self, parameters: Parameters, gather: em.BlockLayout) -> generalised.GeneralisedKernel:
        table, rule = self.table, self.rule
        low, high, rises = np.array([(each.low, each.high, each.rises) for each in table.extras], float).T.copy()
        nodes, stages = rule.nodes(min(self.q, 2), has_heavy_tails=STUDENT in table.families)
        return generalised.generalised_mixed(
            *generalised.lay_out(table.values, table.offsets, gather),
            table.families,
            *(parameters[name] for name in ("class_mean", "loadings", "extra", "class_zero")),
            free=parameters.get("class_free"),
            n_own=self.n_own,
            levels=table.levels,
            extras=generalised.Extras(low, high, rises, table.own_extras),
            nodes=nodes,
            stages=stages,
            agreement=rule.agreement,
            wants_derivatives=rule.is_for_fitting,
            precision=rule.precision,
            runs=gather.runs,
            has_unit_noise=table.has_unit_noise,
        )


def singular(parameters: Parameters) -> Bools:
    """``[fit]``: whether a dimension of the random effects has no variance."""
    return np.any(np.linalg.svd(parameters["loadings"], compute_uv=False) ** 2 < NO_VARIANCE * UNIT_NOISE, axis=1)


def loadings_parametrization(parameters: Parameters) -> Parametrization:
    (d, q), loadings = parameters["loadings"].shape[1:], parameters["loadings"]
    directions = loading_directions(np.pad(loadings[0], [(0, q - d), (0, 0)]), UNIT_NOISE)[:, :d]
    return Parametrization(len(directions), lambda steps: {"loadings": loadings + np.tensordot(steps, directions, 1)})
