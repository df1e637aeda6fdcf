"""The summary's lines Trust, Doubt and Caution: how far the clusters hold, why not further, and what went wrong."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from longstab.parameters import FAILED, UNCONVERGED
from longstab.reporting import curves, model
from longstab.reporting.document import Audience
from longstab.reporting.findings import EventCheck, Findings
from longstab.reporting.findings.stability import Stability
from longstab.reporting.summaries import replicate
from longstab.results import sources, verdicts
from longstab.results.frames import SURE
from longstab.results.measures import SETTLED
from longstab.results.text import by_reason, counted, listed, p_phrase, percent, sizes_of
from longstab.statistics.sequential import LEVEL

NOT_CLAIMED = "The classes may be manufactured by the event, and are not claimed"
_SOURCES = {
    "sampling": "who was sampled",
    "representation": "how the curves are described",
    "clusterer": "the choice of method",
    "interaction": "the pairing of method and description",
}
_PERTURBATIONS = {"noise": "measurement noise", "restarts": "the optimiser"}
_OUTSIDE = {
    "classes": "The labels predict the outside variable better than a continuous score does.",
    "continuous": "A continuous score predicts the outside variable at least as well as the labels do.",
    "both": "The labels and a continuous score each help to predict the outside variable.",
}


def trust(found: Findings) -> Iterator[str]:
    """Whether the clusters repeat, and whether they are more than cuts of a continuum."""
    stability = found.stability
    if found.event and found.settings.k > 1 and found.event.withholds:
        yield f"{NOT_CLAIMED}."
    if stability is None:
        yield from _one_fit(found)
    elif found.is_given:
        yield from _support(found, stability)
    else:
        yield from _repeatability(found, stability)
    if (test := found.classes_test) and test.is_of_gap:
        gap = "A gap" if test.p_value <= LEVEL else "No gap"
        yield f"{gap} parts the clusters more clearly than in populations without classes ({p_phrase(test.p_value)})."
    elif test:
        verdict = "The data show" if test.p_value <= LEVEL else "There is no evidence"
        yield f"{verdict} that groups are more than cuts of a continuum ({p_phrase(test.p_value)})."
    elif stability and stability.repeats:
        yield "That does not prove distinct types."
    if found.outside_preference in _OUTSIDE:
        yield _OUTSIDE[found.outside_preference]
    if "replicate" in found.evidence:
        yield replicate.finding(found.evidence["replicate"])


def _one_fit(found: Findings) -> Iterator[str]:
    if found.settings.k == 1:
        return
    yield "A fit gives k clusters whether or not the data hold any, and one fit cannot show that they repeat."
    yield from _small(found)
    if found.likelihood and not np.isnan(share := found.likelihood.share_sure):
        yield f"If the model is right, it places {percent(share)} of the subjects with a probability of {SURE} or more."


def _small(found: Findings) -> Iterator[str]:
    clusters = found.clusters
    if clusters.peels:
        apart = counted(clusters.sizes.sum() - clusters.sizes.max(), "subject")
        yield f"The method only sets {apart} apart from the rest."
    elif clusters.too_small:
        yield f"There are too few subjects in {listed(clusters.too_small)} to speak of a group."


def _weakest(found: Findings, stability: Stability) -> str:
    share = percent(verdicts.overlap(stability.overlap[stability.weakest]))
    return f"({found.clusters.in_prose[stability.weakest]}) comes back with {share} overlap"


def _repeatability(found: Findings, stability: Stability) -> Iterator[str]:
    refits = counted(stability.n_refits, "refit")
    if stability.verdict == verdicts.FAILED:
        yield "None, since the fit failed."
    elif stability.verdict == verdicts.NEARLY_EMPTY:
        yield from ["Low.", *_small(found)]
    elif stability.verdict == verdicts.TOO_FEW:
        yield f"Not known from only {refits}."
    else:
        limits = {
            "at best": stability.is_best_case,
            "in this one sample": not model.resamples(found.settings),
            "under this method only": stability.repeats and bool(found.disputing),
        }
        yield f"The partition is {', '.join([stability.verdict, *filter(limits.get, limits)])}:"
        yield f"over {refits}, its weakest cluster {_weakest(found, stability)}."
        yield from _small(found)
        if not np.isnan(stability.share_firm):
            firm, n_unsure = percent(stability.share_firm), stability.n_unsure
            unsure = f", though the posterior is below {SURE} for {n_unsure:,} of those" if n_unsure else ""
            yield f"Of the subjects, {firm} keep their cluster in at least {SETTLED:.0%} of the refits{unsure}."


def _support(found: Findings, stability: Stability) -> Iterator[str]:
    yield "How well your own method repeats is not known, since it was not run again."
    if found.rivals:
        rival = max(found.rivals, key=lambda each: each.ari)
        yield (
            f"The built-in method that comes closest is {model.rival_title(rival.name)}, which places "
            f"{percent(1 - rival.share_moved)} of the subjects as you do (ARI {rival.ari:z.2f})."
        )
    if not np.isnan(stability.overlap).all():
        refits, method = counted(stability.n_refits, "refit"), model.method_phrase(found.settings, found.representation)
        yield f"In {refits} ({method}), the cluster with the least support {_weakest(found, stability)}."


def doubt(found: Findings) -> Iterator[str]:
    """What could give other clusters."""
    stability = found.stability
    if found.is_given:
        yield "Low support may mean only that your method looks for something else."
    elif stability:
        yield _largest_source(found, stability)
        if stability.others_differ:
            yield "Other descriptions of the curves give quite other clusters."
        elif stability.others_repeat_worse:
            yield "Other descriptions of the curves give clusters that repeat less well."
        if stability.from_optimiser:
            yield "Much of it is the optimiser's: refits of the very same subjects disagree."
        yield from _dispute(found)
        if stability.follows_visits:
            yield "The clusters also differ in how long or how often subjects were seen."
    chosen = set(found.preferred_k.values())
    if others := sorted(chosen - {found.settings.k}):
        which = "Some criteria" if found.settings.k in chosen else "The criteria"
        yield f"{which} prefer k = {' or '.join(map(str, others))}."


def source_in_words(term: str, found: Findings) -> str:
    perturbation = _PERTURBATIONS.get(found.settings.protocol.resampling) if term == "sampling" else None
    return perturbation or _SOURCES[term]


def _largest_source(found: Findings, stability: Stability) -> str:
    terms = stability.terms
    words = [source_in_words(term.name, found) for term in terms]
    if any(np.isnan(term.mean) for term in terms) or stability.n_refits < verdicts.FEWEST_REPLICATES:
        return "There are too few refits to say where it comes from."
    if len(terms) < 2:
        return f"Only one source was measured, {words[0]}. Other forms of the curves may give other clusters."
    if max(term.mean for term in terms) < sources.NEGLIGIBLE:
        return f"Next to none comes from {' or from '.join(words)}."
    total = sum(term.size for term in terms) or 1
    first, *rest = (f"{word} ({percent(term.size / total)})" for word, term in zip(words, terms, strict=True))
    if sources.dominant(terms):
        return f"The largest source is {first}, ahead of {listed(rest)}."
    return f"No source is clearly the largest: {listed([first, *rest])}."


def _dispute(found: Findings) -> Iterator[str]:
    """How many subjects the rivals would move, if they are many, and what they find where the fit only peels."""
    if rivals := found.disputing:
        each = listed(f"{model.rival_title(rival.name)} would move {rival.n_moved:,}" for rival in rivals)
        yield f"Other methods disagree: of {counted(int(rivals[0].sizes.sum()), 'subject')}, {each}."
        if found.clusters.peels or found.clusters.too_small:
            yield f"They split them {listed(sizes_of(rival.sizes) for rival in rivals)}."


def caution(found: Findings, audience: Audience) -> Iterator[str]:
    """Whatever went wrong."""
    if found.status == UNCONVERGED:
        yield "The fit did not converge, so its numbers may be short of the optimum. Raise the number of iterations."
    elif found.status == FAILED:
        yield "The fit failed."
    if found.parameters is not None and found.likelihood:
        flags = found.parameters["flag"]
        if counts := flags[flags != ""].value_counts().to_dict():
            n_flagged = f"{sum(counts.values()):,} of {counted(len(flags), 'estimate')}"
            yield f"No standard error for {n_flagged} ({by_reason(counts)})."
    if found.event and (found.event.withholds or np.isnan(found.event.p_value)):
        yield from event_check(found.event, found.settings.k)
    yield from curves.beyond_values(found)
    if "replicate" in found.evidence:
        yield from replicate.cautions(found.evidence["replicate"])
    if stability := found.stability:
        if stability.n_failed:
            yield f"Of the refits, {stability.n_failed:,} failed, which counts against the partition."
        if stability.n_failed_elsewhere:
            yield f"For the other partitions, {counted(stability.n_failed_elsewhere, 'refit')} failed."
        if stability.first_failure and audience.ids:  # The message may quote the data.
            yield f"The first failure was: {stability.first_failure.rstrip('.')}."
        if stability.n_unconverged:
            yield f"In all, {counted(stability.n_unconverged, 'refit')} did not converge."


def event_check(check: EventCheck, k: int) -> Iterator[str]:
    """What the two checks of a joint model found."""
    link = "link between the event and a subject's own trajectory"
    if k == 1:
        if check.finds_link:
            yield (
                f"The hazard follows a subject's own trajectory (score test, {p_phrase(check.p_value)}), which one "
                "class cannot describe. More classes will fit better even if there are none."
            )
        return
    if check.finds_link:
        yield f"Within classes, the hazard follows a subject's own trajectory (score test, {p_phrase(check.p_value)})."
    elif np.isnan(check.p_value):
        yield f"The score test of a {link} is undefined for this fit, so such a link is not ruled out."
    else:
        yield f"A score test finds no {link} within classes ({p_phrase(check.p_value)})."
    if np.isnan(check.gain_without):
        yield "Without the event, the classes could not be compared with one class."
    elif check.gain_without <= 0:
        yield "Without the event, BIC prefers one class."
