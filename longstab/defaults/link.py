"""Estimate the link of a skewed or bounded outcome by maximum likelihood, under a small growth mixture.

A link is log(y − lower) − log(upper − y), without the term of an origin that is infinitely far away. The nearer an
origin lies to the values, the more the link stretches that end of the scale.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from longstab._typing import Floats
from longstab.defaults.comparison import RANDOM_LINE, SPLINE, Comparison, rough_fit
from longstab.families import Bounded, Family, Normal, Skewed
from longstab.families.support import Support
from longstab.growth import GrowthMixture
from longstab.representations import with_values

FIRST_GAPS = (-6.0, -4.5, -3.0, -1.5, 0.0, 1.5)
STEPS, MOST_MOVES = (1.0, 0.5, 0.25), 4  # Of the search from there, and the moves at each step.
LEAST_GAIN = 0.5  # In BIC. Rough fits differ by that much.


class LinkGaps(NamedTuple):
    """Each origin's log distance from the nearest value, in units of that value's distance from the median."""

    lower: float = math.inf
    upper: float = math.inf

    @property
    def n_origins(self) -> int:
        return int(np.isfinite(self).sum())

    def origins(self, support: Support) -> tuple[float, float]:
        """The lower and the upper one."""
        return _origin(support, support.least, self.lower), _origin(support, support.greatest, self.upper)

    def neighbours(self, step: float) -> list[LinkGaps]:
        """Itself, and the links with one finite gap changed by a step."""
        finite = [name for name, gap in self._asdict().items() if np.isfinite(gap)]
        moved = [self._replace(**{name: getattr(self, name) + move}) for name in finite for move in (-step, step)]
        return [self, *(link for link in moved if min(link) >= FIRST_GAPS[0] - 1)]


def _origin(support: Support, extreme: float, gap: float) -> float:
    """It lies beyond the interval that the extreme value stands for.

    It is moved outward to a grid about the mean, since a shared model must not give any subject's value away.
    """
    side = math.copysign(1, extreme - support.mean)
    if math.isinf(gap):
        return side * gap
    distance = support.step / 2 + (abs(extreme - support.median) or support.sd) * math.exp(gap)
    spacing = support.sd * 2 ** math.floor(math.log2(distance / 8 / support.sd))
    return support.mean + side * spacing * math.ceil((abs(extreme - support.mean) + distance) / spacing)


def _linked(y: Floats, lower: float, upper: float) -> tuple[Floats, Floats]:
    """The values after a link, and its slope at each."""
    if np.isinf(lower) and np.isinf(upper):
        return y, np.ones(len(y))
    linked = np.log(y - lower) if np.isfinite(lower) else np.zeros(len(y))
    linked -= np.log(upper - y) if np.isfinite(upper) else 0
    return linked, 1 / (y - lower) + 1 / (upper - y)


@dataclass(frozen=True, eq=False)
class LinkSearch:
    """For a comparison of one outcome."""

    whole: Comparison
    support: Support

    @cached_property
    def _comparison(self) -> Comparison:
        """Without the piles at the bounds, which have no density."""
        piles = [bound for bound in (self.support.floor, self.support.ceiling) if bound is not None]
        return self.whole.of_rows(~np.isin(self.whole.panel.outcomes[0].y, piles)) if piles else self.whole

    def _bics(self, links: Sequence[LinkGaps], model: GrowthMixture, k: int) -> dict[LinkGaps, float]:
        """All links are fitted in one batch, as normal outcomes at the same visits."""
        comparison = self._comparison
        data = comparison.data([Normal()])
        y, n_subjects = data[0].curves.y, data[0].n_subjects
        linked, slopes = np.stack([_linked(y, *link.origins(self.support)) for link in links], axis=1)
        # The kernels expect values of the outcome's own mean and SD.
        factors = y.std() / linked.std(axis=1, keepdims=True)
        values = y.mean() + factors * (linked - linked.mean(axis=1, keepdims=True))
        method = comparison.method([Normal()], SPLINE, model)
        fits = rough_fit(method.bind(with_values(data, [values]), np.ones((len(links), n_subjects))), k)
        log_jacobians = np.log(factors * slopes).sum(axis=1)
        penalties = np.array([link.n_origins for link in links]) * math.log(n_subjects)
        return dict(zip(links, (comparison.bic(fits) - 2 * log_jacobians + penalties).tolist(), strict=True))

    @cached_property
    def _coarse(self) -> dict[LinkGaps, float]:
        """The BIC of no link, and of links on a grid, each with the number of classes that suits it best.

        Given a class to spare, an origin would move up to the extreme values, and make that class of them.
        """
        links = [LinkGaps()]
        for gap in FIRST_GAPS:
            links += [LinkGaps(lower=gap), LinkGaps(upper=gap), LinkGaps(gap, gap)]
        by_count = [self._bics(links, RANDOM_LINE, k) for k in self._comparison.class_counts()]
        return {link: min(bics[link] for bics in by_count) for link in links}

    @property
    def is_promising(self) -> bool:
        """Whether any link on the grid does better than none."""
        return min(self._coarse, key=self._coarse.__getitem__) != LinkGaps()

    def _family(self, link: LinkGaps) -> Family:
        lower, upper = link.origins(self.support)
        values = np.append(self.whole.panel.outcomes[0].y, [self.support.least, self.support.greatest])
        if link.n_origins == 2:
            return Bounded.around(values, lower, upper)
        return Skewed.around(values, lower if np.isfinite(lower) else upper, power=0)

    def _starts(self) -> tuple[LinkGaps, LinkGaps]:
        """The best links on the grid with one origin, and with two."""
        ranked = sorted(self._coarse, key=self._coarse.__getitem__)
        one, two = (next(link for link in ranked if link.n_origins == count) for count in (1, 2))
        return one, two

    def plain(self) -> list[Family]:
        """The likeliest skewed link and bounded link, for values that are all taken as they are."""
        one, two = self._starts()
        # Too many classes would take over part of the link's work, so it is refined with no more than it needs.
        start = self._family(min(one, two, key=self._coarse.__getitem__))
        model, score = self._comparison.best_noise([start], RANDOM_LINE)
        bics = partial(self._bics, model=model, k=score.k)
        one = _pattern_search([one], bics)
        beside = [LinkGaps(*np.where(np.isinf(one), gap, one).tolist()) for gap in FIRST_GAPS]
        return [self._family(one), self._family(_pattern_search([two, *beside], bics))]

    def censored(self) -> list[Family]:
        """The same with the piles censored. Leaving them out would draw the origins in, so each fit has all rows."""

        def family(link: LinkGaps) -> Family:
            return self.support.censor(self._family(link))

        one, two = self._starts()
        start = min((self.whole.score([family(link)], RANDOM_LINE) for link in (one, two)), key=attrgetter("bic"))

        @cache
        def bic(link: LinkGaps) -> float:
            fit = rough_fit(self.whole.bound([family(link)], RANDOM_LINE), start.k, start.labels)
            return float(self.whole.bic(fit)[0])

        return [
            family(_pattern_search([link], lambda links: {each: bic(each) for each in links})) for link in (one, two)
        ]


def _pattern_search(
    starts: Sequence[LinkGaps], bics_of: Callable[[Sequence[LinkGaps]], dict[LinkGaps, float]]
) -> LinkGaps:
    """From the best of the `starts`, move to a neighbour while one is better, with ever shorter steps."""
    bics = bics_of(starts)
    best = min(bics, key=bics.__getitem__)
    for step in STEPS:
        for _ in range(MOST_MOVES):
            bics = bics_of(best.neighbours(step))
            if (better := min(bics, key=bics.__getitem__)) == best or bics[better] > bics[best] - LEAST_GAIN:
                break
            best = better
    return best
