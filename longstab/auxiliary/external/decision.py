"""From held-out losses, and a screen for gaps between the clusters, to a preference and its reason in words."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import ndtr, stdtrit

from longstab._typing import Floats, Ints
from longstab.auxiliary.scores import cut_axes, principal
from longstab.null_models.gap import density_gaps
from longstab.null_models.shapes import Curved, Flat, Shape, leading
from longstab.results.options import ExternalSettings
from longstab.statistics.sequential import LEVEL, SHALLOW

MODELS = ("covariates", "classes", "axis", "smooth", "both")
# Even true classes leave scores something to add, since a label misplaces a few borderline subjects. In a large
# sample that is significant, so it counts only beyond this share of what the labels explain.
MARGIN = 0.1
N_CONTROLS = 49  # Beating them all has the level 2 %: below 5 %, since every representation gets a try.
MOST_SUBJECTS, MOST_FOR_CURVE = 2000, 500

VERDICTS = {
    "no signal": "Neither the clusters nor the continuous scores clearly predict {outcome} out of sample. That is no "
    "evidence for classes, and none against them.",
    "no gap": "Continuous scores predict {outcome} at least as well as the clusters, and no gap separates all the "
    "clusters. Differences in {outcome} between them are what cutting a continuum gives, and no evidence of subtypes.",
    "threshold": "The clusters predict {outcome} better than smooth scores do, but no gap separates all the clusters. "
    "A steep change along a continuum, overlapping classes and too large a k all look like this, so it is no "
    "evidence of subtypes.",
    "scores add": "The clusters are set apart, but continuous scores predict {outcome} better, and the labels add "
    "little to them. This outcome does not support treating the clusters as subtypes.",
    "each adds": "The clusters are set apart and add to what continuous scores say about {outcome}, but the scores "
    "matter within clusters too. Labels alone would lose information.",
    "too close": "The clusters are set apart, but as predictors of {outcome} their labels and the score they cut "
    "cannot be told apart. These data do not decide between them.",
    "labels move": "The reference clusters predict {outcome} better than the score they cut, but the labels of most "
    "replicates do not. The advantage rests on one partition.",
    "classes": "The clusters are set apart and predict {outcome} better than the score they cut{repeated}, "
    "and smooth scores add little. This supports classes as a description of this outcome; it "
    "does not prove that they are distinct kinds.",
}


def has_gap(scores: Floats, labels: Ints, weights: Floats, rng: np.random.Generator) -> bool:
    """Whether every two clusters are set apart, by the gap of `longstab.controls` against its two hardest continua.

    ``scores[subject, component]`` are the curves' components, at their own sizes. The continua are drawn as scores and
    not as visits, which is quick and needs only the result. So this is a screen, and `longstab.controls` is the test.
    """
    order = rng.permutation(len(labels))
    if np.ptp(weights):  # Keeping subjects in proportion to their weights leaves a simple random sample.
        order = order[rng.random(len(order)) * np.quantile(weights, 0.95) < weights[order]]
    pairs = [order[np.isin(labels[order], two)][:MOST_SUBJECTS] for two in combinations(np.unique(labels), 2)]
    # So that the clusters' numbers do not decide which controls a pair meets.
    pairs.sort(key=lambda pair: pair.tolist())
    return bool(pairs) and all(_apart(scores[pair], 1 * (labels[pair] == labels[pair[0]]), rng) for pair in pairs)


def _apart(scores: Floats, side: Ints, rng: np.random.Generator) -> bool:
    """The gap along the clusters' own discriminant must be deeper than any that is found in a control."""
    axis = cut_axes(scores, side, 2)
    if not axis.size or (gap := density_gaps(axis[None], 2).gap.item()) < SHALLOW:
        return False
    white = principal(scores)
    sizes = np.linalg.norm(white.T @ scores, axis=1)
    controls = (shape(lambda: rng.standard_normal((N_CONTROLS, *white.shape))) for shape in _continua(white))
    return all(gap > density_gaps(sizes * drawn, 2).gap.max() for drawn in controls)


def _continua(white: Floats) -> Iterator[Shape]:
    yield Flat(np.eye(white.shape[1], 1))
    if curved := Curved.fit(leading(white[:MOST_FOR_CURVE]), None):
        yield curved


@dataclass(frozen=True, eq=False)
class Evidence:
    """One representation's held-out losses."""

    loss: dict[str, Floats]  # by model: subject
    boot_loss: Floats  # replicate: the mean loss of its labels, NaN if it is not used
    has_gap: bool
    labels_p_value: float  # of the test that they add nothing to linear scores

    def mean(self, model: str) -> float:
        return float(self.loss[model].mean())

    def support(self, rival: float) -> float:
        """The share of replicates whose labels have a lower loss than this and than the covariates alone."""
        known = self.boot_loss[~np.isnan(self.boot_loss)]
        return float(np.mean(known < min(rival, self.mean("covariates")))) if len(known) else np.nan

    def repeats(self, rival: float) -> bool:
        """Whether most replicates support the labels. A single fit has none that could object."""
        return not len(self.boot_loss) or self.support(rival) > 0.5


def standard_error(differences: Floats, units: Ints) -> float:
    """The standard error of a mean over subjects, where the subjects of one unit are not independent."""
    totals = np.bincount(units, differences - differences.mean())
    return float(np.sqrt(totals @ totals * len(totals) / (len(totals) - 1)) / len(differences))


def champion(candidates: list[Evidence]) -> int:
    """Which representation speaks for classes: the one with the best labels, among those with a gap if any has one."""
    useful = [each.has_gap and each.mean("classes") < each.mean("covariates") for each in candidates]
    return min(range(len(candidates)), key=lambda m: (not useful[m], candidates[m].mean("classes")))


def decide(candidates: list[Evidence], units: Ints) -> tuple[str, str]:
    """The preference and the name of its reason. The best labels face the best scores of any representation."""
    own = candidates[champion(candidates)]
    best = {model: min((each.loss[model] for each in candidates), key=np.mean) for model in MODELS}
    nothing, classes = own.loss["covariates"], own.loss["classes"]
    continuous = min(best["axis"], best["smooth"], key=np.mean)
    # The one-standard-error rule, widened by Student's t where the units are few.
    multiple = stdtrit(units.max(), ndtr(1))

    def beats(winner: Floats, loser: Floats, margin: float = 0.0) -> bool:
        return bool(np.mean(loser - winner) > max(multiple * standard_error(loser - winner, units), margin, 1e-9))

    if not any(beats(loss, nothing) for loss in (classes, continuous, best["both"])):
        return "neither", "no signal"
    if not own.has_gap:
        return ("continuous", "no gap") if continuous.mean() <= classes.mean() else ("undecided", "threshold")
    margin = MARGIN * np.mean(nothing - classes)
    if beats(continuous, classes, margin) or beats(best["both"], classes, margin):
        return ("both", "each adds") if beats(own.loss["both"], continuous, margin) else ("continuous", "scores add")
    if not beats(classes, nothing):
        return ("continuous", "scores add") if beats(continuous, nothing) else ("undecided", "too close")
    # The further apart the clusters, the more their axis is the labels over again, and either may win by chance.
    if own.labels_p_value > LEVEL or classes.mean() >= best["axis"].mean():
        return "undecided", "too close"
    return ("classes", "classes") if own.repeats(best["axis"].mean()) else ("undecided", "labels move")


def verdict(reason: str, settings: ExternalSettings) -> str:
    name = settings.event or settings.outcome
    outcome = f"the {name}" if name in ("outcome", "event") else name  # Those of values that came without a name.
    repeated = ", under the labels of most replicates too" if settings.n_boot else ""
    return VERDICTS[reason].format(outcome=outcome, repeated=repeated)
