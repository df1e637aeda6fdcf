"""Each outcome's family, and the noise model, chosen once and without reference to k.

The support is decided first. Within it, counts compare the probabilities that models of one class give them, and
measurements compare the densities of what is left about each subject's own curve.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from longstab._checks import check_choice
from longstab._typing import Floats
from longstab.clustering.method import Method
from longstab.families import (
    FAMILIES,
    Binomial,
    Censored,
    Family,
    NegativeBinomial,
    Normal,
    Ordinal,
    Poisson,
    Skewed,
    Student,
    ZeroInflated,
)
from longstab.families.links import GAPS
from longstab.families.support import LEAST_PILE, piles
from longstab.families.within import Residuals, scatter_likelihood, some_subjects
from longstab.growth import GrowthMixture
from longstab.mixture.search import Search
from longstab.panel import Curves, Panel
from longstab.panel.columns import listed, shown
from longstab.representations import BSpline, visits_of
from longstab.representations.covariates import covariates_of

FamilyOption = str | Mapping[Hashable, str | Family]

MOST_GRADES = 8  # With more values than this, an outcome is a count or a measurement.
FEWEST_SUBJECTS = 10

# A richer model must gain twice what BIC asks for, and must matter: a link by a hundredth of a unit of log-likelihood
# for each degree of freedom, and subjects' own noise levels by an SD of a fifth in their logarithm.
PENALTY, LEAST_LINK_GAIN, LEAST_SPREAD = 1.0, 0.01, 0.2
LEAST_SD = 0.7  # From here on, a normal density at whole numbers sums to 1 within 1e-4, so it is a probability.


class FamilyChoice(NamedTuple):
    family: Family
    reason: str | None = None
    own_noise: str | None = None  # The reason, if subjects differ in how noisy they are.


def _counts(panel: Panel, exposure: str | None) -> FamilyChoice:
    """By BIC among one-class models with a random line. A score that merely stops at zero competes too."""
    (curves,), (name,) = panel.outcomes, panel.schema.y
    panel = panel.take(some_subjects(curves, 10_000))
    candidates: list[Family] = [kind(exposure) for kind in (Poisson, NegativeBinomial, ZeroInflated)]
    candidates += [] if exposure else [Censored(0.0, float(curves.y.max()) if piles(curves)[1] else None)]
    scores = []
    for family in candidates:
        data = visits_of(panel, None, [family])
        model = GrowthMixture("line").learn(data)
        fit = (
            Method(BSpline().encoding(data), model)
            .bind(data, np.ones((1, panel.n_subjects)))
            .fit(1, Search(np.zeros(1, int)))
        )
        is_probability = not family.has_noise or fit.parameters["extra"][0, 1] > np.log(LEAST_SD)
        score = fit.log_likelihood[0] - PENALTY * fit.n_parameters * np.log(panel.n_subjects)
        scores.append(score if is_probability and np.isfinite(score) else -np.inf)
    best = candidates[int(np.argmax(scores))]
    return FamilyChoice(
        best, f"{name} takes whole numbers from 0, and of {len(candidates)} models for those this fits best"
    )


def _measurements(curves: Curves, name: str, covariates: Floats | None, may_be_heavy: bool) -> FamilyChoice:
    """A link, a noise level for each subject, or heavy tails, by the likelihood of the residuals within subjects."""
    residuals, found = Residuals.of(curves, covariates), FamilyChoice(Normal())
    df = residuals.df
    squares = residuals.squares(found.family)
    if np.count_nonzero(df) < FEWEST_SUBJECTS or squares.sum() <= 1e-12 * np.var(curves.y) * df.sum():
        return found
    price = PENALTY * np.log(np.count_nonzero(df))

    def judged(family: Family) -> tuple[float, bool]:
        heights, spread = scatter_likelihood(residuals.squares(family), df)
        uneven = bool(spread >= LEAST_SPREAD and heights.max() - heights[0] > price)
        return residuals.log_jacobian(family) + (heights.max() - price if uneven else heights[0]), uneven

    height, uneven = judged(found.family)
    needed = max(Skewed.n_learnt * price, LEAST_LINK_GAIN * df.sum())
    hints = Skewed.candidates(curves.y, (0.0,), GAPS[[10, 15, 20]])
    if max(map(residuals.likelihood, hints)) > residuals.likelihood(found.family) + needed / 2:
        link = Skewed.of(curves, name, covariates).uncensored()
        linked, still_uneven = judged(link)
        if linked > height + needed:
            found, uneven = FamilyChoice(link, f"the noise of {name} changes with its level"), still_uneven
    if not uneven:
        return found
    if may_be_heavy and not found.family.has_link:
        squares, subject = residuals.triples(found.family)
        apart, together = (scatter_likelihood(squares, 0 * squares + 1, owner)[0].max() for owner in (None, subject))
        if apart > together + price:
            return FamilyChoice(Student(), f"single values of {name} stray farther than normal noise does")
    return found._replace(own_noise=f"{name} is noisier in some subjects than in others")


def _automatic(
    panel: Panel, covariates: Floats | None, exposure: str | None, on_rows: bool, alone: bool
) -> FamilyChoice:
    """For a panel of one outcome."""
    (curves,), (name,) = panel.outcomes, panel.schema.y
    if not on_rows:
        return _measurements(curves, name, covariates, may_be_heavy=False)
    y = curves.y
    # A few rows tell most measurements from the rest, without sorting them all.
    few = len(np.unique(y[:: 1 + len(y) // 1000])) <= MOST_GRADES
    values, counts = np.unique(y, return_counts=True) if few else (np.arange(MOST_GRADES + 1), np.zeros(1))
    is_count = y.min() >= 0 and bool(Poisson().allows(y).all())
    if exposure and is_count:
        return _counts(panel, exposure)
    if len(values) == 2:
        return FamilyChoice(Binomial.of(curves, name), f"{name} takes two values")
    has_zeros = is_count and np.mean(y == 0) >= LEAST_PILE
    tails_off = has_zeros and counts[-1] < LEAST_PILE / 4 * len(y)
    if 2 < len(values) <= MOST_GRADES and not tails_off:
        return FamilyChoice(Ordinal.of(curves, name), f"{name} takes {len(values)} values")
    floor, ceiling = piles(curves)
    if has_zeros and (floor or y[np.diff(curves.subject, prepend=-1) > 0].any()):
        return _counts(panel, None)
    if floor or ceiling:
        return FamilyChoice(Censored.of(curves, name), f"values of {name} pile up at a bound")
    return _measurements(curves, name, covariates, may_be_heavy=alone)


def _names(given: FamilyOption, outcomes: tuple[str, ...]) -> list[str | Family]:
    by_outcome = {str(name): each for name, each in given.items()} if isinstance(given, Mapping) else {}
    if unknown := [name for name in by_outcome if name not in outcomes]:
        raise ValueError(f"family names {shown(unknown[0])}, which is not among the outcomes {listed(outcomes)}.")
    names = [by_outcome.get(name, "auto") if isinstance(given, Mapping) else given for name in outcomes]
    names = [name.strip().lower() if isinstance(name, str) else name for name in names]
    for name in names:
        check_choice("family", "auto" if isinstance(name, Family) else name, ("auto", *FAMILIES))
    return names


def choose_families(
    panel: Panel, given: FamilyOption, formula: str | None, exposure: str | None, automatic: bool, on_rows: bool
) -> list[FamilyChoice]:
    """For each outcome of the fitted subjects.

    "auto" means the normal family unless the choice is `automatic`, and keeps to what sums can fit unless a model
    `on_rows` is possible.
    """
    found = []
    for curves, outcome, name in zip(panel.outcomes, panel.schema.y, _names(given, panel.schema.y), strict=True):
        single, covariates = replace(panel, outcomes=(curves,), schema=replace(panel.schema, y=(outcome,))), None
        if formula:
            (visits,) = visits_of(single)
            covariates = covariates_of(visits, formula).of_rows(visits)
        if name == "auto" and automatic:
            found.append(_automatic(single, covariates, exposure, on_rows, alone=len(panel.outcomes) == 1))
            continue
        name = Normal() if name == "auto" else name
        family = name if isinstance(name, Family) else FAMILIES[name].of(curves, outcome, covariates)
        family = family.uncensored() if family.has_link and not on_rows else family
        family.at_rows(curves).check(curves.y, outcome)
        found.append(FamilyChoice(replace(family, exposure=exposure) if isinstance(family, Poisson) else family))
    if exposure and not any(isinstance(each.family, Poisson) for each in found):
        raise ValueError(
            f"exposure={exposure!r} is the time at risk for a count, and no outcome is modelled as one. Give counts "
            "from 0 and family='poisson', 'negative_binomial' or 'zip', or leave it out."
        )
    return found
