"""The sentences that a result of `external` keeps in ``attrs["verdict"]``, by the reason for its preference."""

from __future__ import annotations

from longstab.results.options import ExternalSettings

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


def verdict(reason: str, settings: ExternalSettings) -> str:
    name = settings.event or settings.outcome
    outcome = f"the {name}" if name in ("outcome", "event") else name  # Those of values that came without a name.
    repeated = ", under the labels of most replicates too" if settings.n_boot else ""
    return VERDICTS[reason].format(outcome=outcome, repeated=repeated)
