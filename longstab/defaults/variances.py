"""The noise model, and whether the classes share the covariance of their random effects, compared by BIC."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from longstab.defaults.comparison import NOISE_MODELS, RANDOM_LINE, Comparison, Score
from longstab.families import Family
from longstab.growth import GrowthMixture
from longstab.representations import Scale
from longstab.representations.bspline import residual_sd

MOST_CLASSES = 6  # One class with a wide covariance can stand in for several, so those that share one get more.
LEAST_NOISE = 1e-3  # Its SD, over the outcome's.

REASONS = {
    "time": "the noise differs between times",
    "subject": "some subjects are noisier than others",
    "class": "the classes differ in how their members vary",
}


class VarianceChoice(NamedTuple):
    model: GrowthMixture  # An option that is still "auto" stands for "shared".
    reasons: list[str]  # For each departure from shared variances.
    runners_up: list[str]  # Options that came close, as a user would type them.


def _noise_scores(
    comparison: Comparison, families: Sequence[Family], model: GrowthMixture
) -> dict[GrowthMixture, Score]:
    """From plain to rich. Subjects' own bends can pass for uneven noise, so models with random bends compete too."""
    randoms = ("line", "all") if model.random == "all" else (model.random,)
    scores: dict[GrowthMixture, Score] = {}
    for base in (replace(RANDOM_LINE, random=random) for random in randoms):
        is_open = model.residual == "auto"
        scores |= comparison.noise_scores(families, base) if is_open else {base: comparison.score(families, base)}
    allowed = [noise for noise in NOISE_MODELS if not (model.serial and noise == "time")]
    return {each: score for noise in allowed for each, score in scores.items() if each.residual == noise}


def choose_variances(comparison: Comparison, families: Sequence[Family], model: GrowthMixture) -> VarianceChoice:
    """Fill in those of the model's `residual` and `covariance` that are "auto"."""
    # Values that lie exactly on their subjects' curves make every likelihood unbounded, so there is nothing to compare.
    if any(residual_sd(visits) < LEAST_NOISE * Scale.of(visits).sd for visits in comparison.data(families)):
        return VarianceChoice(model, [], [])
    scores, runners_up = _noise_scores(comparison, families, model), []
    best, close = comparison.plainest({each: score.bic for each, score in scores.items()})
    chosen = {"residual": best.residual} if model.residual == "auto" else {}
    if close and close.residual != best.residual:
        runners_up.append(f"residual={close.residual!r}")
    if model.covariance == "auto":
        bics = {"shared": comparison.score(families, best, comparison.class_counts(MOST_CLASSES)).bic}
        if several := comparison.class_counts()[1:]:
            bics["class"] = comparison.score(families, replace(best, covariance="class"), several).bic
        chosen["covariance"], other = comparison.plainest(bics)
        runners_up += [f"covariance={other!r}"] if other else []
    reasons = [REASONS[option] for option in chosen.values() if option != "shared"]
    return VarianceChoice(replace(model, **chosen), reasons, runners_up)  # type: ignore[arg-type]
