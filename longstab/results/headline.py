"""The six lines that open a summary: what was found, how far to trust it, and what to do next."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from longstab import parameters
from longstab.results import rivals, sources, summary
from longstab.results.courses import MOST_CLUSTERS, courses, describe_clusters, describe_difference
from longstab.results.event import LEVEL, is_doubted
from longstab.results.frames import SURE, own_frequency
from longstab.results.measures import SETTLED
from longstab.results.models import method_phrase, model_name
from longstab.results.names import in_prose
from longstab.results.partition import Reported, each_clusterer, reported
from longstab.results.reporting import preferred_k
from longstab.results.text import counted, listed, percent
from longstab.results.verdicts import FAILED, NEARLY_EMPTY, REPEATABLE, TOO_FEW, VERDICTS, is_given, overlap, verdicts
from longstab.statistics.pairs import TIE

Evidence = Mapping[str, xr.Dataset]
ALIKE = 0.5  # The least ARI of two partitions that tell the same story.
_SEARCHERS = {"growth": "GrowthMixture", "gmm": "GaussianMixture", "kmeans": "KMeans"}
_OUTSIDE = {
    "classes": "The labels predict the outside variable better than a continuous score does.",
    "continuous": "A continuous score predicts the outside variable at least as well as the labels do.",
    "both": "The labels and a continuous score each help to predict the outside variable.",
}


def headline(ds: xr.Dataset, evidence: Evidence | None = None) -> dict[str, str]:
    """Six entries by their headings, on the recommended partition of `stability` or `fit`. None has an id."""
    own, evidence = reported(ds), evidence or {}
    found = courses(own.fit, own.settings)
    sentences = {
        "Data": _data(own),
        "Clusters": describe_clusters(own.fit, own.settings, found),
        "Difference": describe_difference(own.fit, found),
        "Trust": [*_trust(own), *_classes(own, evidence)],
        "Doubt": [*_doubt(own), *_other_k(own, evidence)],
        "Next": [_next(own, evidence)],
    }
    return {heading: " ".join(each) for heading, each in sentences.items()}


def opening(ds: xr.Dataset, evidence: Evidence | None = None) -> list[str]:
    first, *rest = headline(ds, evidence).items()
    return [first[1], *(f"{heading}: {text}" for heading, text in rest)]


def _data(own: Reported) -> Iterator[str]:
    sizes, names = own.fit["cluster_size"].values, in_prose(own.fit)
    each = [f"{size:,} ({percent(size / sizes.sum())}) in {name}" for size, name in zip(sizes, names, strict=True)]
    split = listed(each) if len(each) <= MOST_CLUSTERS else f"clusters of {sizes.min():,} to {sizes.max():,}"
    yield f"{summary.subjects_phrase(own.fit, own.settings)}, k = {len(sizes)}{f'; {split}' * (len(sizes) > 1)}."
    if is_given(own.whole):
        yield "These are the labels that you gave."
    elif own.whole["reference_status"].size > 1:
        yield f"This is the partition to report: {own.partition.name} ({model_name(own.settings)})."
    else:
        yield f"Method: {method_phrase(own.settings, own.partition.representation)}."


def _trust(own: Reported) -> Iterator[str]:
    fit = own.fit
    if is_doubted(fit):
        yield "The classes may be manufactured by the event, and are not claimed."
    if is_given(own.whole):
        yield from _support(own)
    elif own.verdict is None:
        several = own.settings.k > 1
        yield "Whether the clusters repeat is not known from one fit." if several else "There is no partition to judge."
        yield from _small(own)
        yield from _posteriors(fit)
    else:
        yield from _repeatability(own)
    if fit["reference_status"] == parameters.UNCONVERGED:
        yield "The fit did not converge."


def _small(own: Reported) -> Iterator[str]:
    sizes = own.fit["cluster_size"].values
    tiny = np.array(in_prose(own.fit))[own.fit["nearly_empty"].values]
    if rivals.peels(own.fit):
        yield f"The method only sets {counted(sizes.sum() - sizes.max(), 'subject')} apart from the rest."
    elif tiny.size and len(sizes) > 1:
        yield f"There are too few subjects in {listed(tiny)} to speak of a group."


def _posteriors(fit: xr.Dataset) -> Iterator[str]:
    if "model_posterior" in fit and fit.sizes["cluster"] > 1 and fit["model_posterior"].notnull().all():
        sure = (fit["model_posterior"].values.max(axis=1) >= SURE).mean()
        yield f"If the model is right, it places {percent(sure)} of the subjects with a probability of {SURE} or more."


def _weakest(jaccard: xr.DataArray, fit: xr.Dataset) -> tuple[str, str]:
    means = pd.DataFrame(jaccard.values).mean()
    return in_prose(fit)[int(means.fillna(1).argmin())], percent(overlap(means.min()))


def _repeatability(own: Reported) -> Iterator[str]:
    refits = counted(own.fit.sizes["replicate"], "refit")
    if own.verdict == FAILED:
        yield "None, since the fit failed."
        return
    if own.verdict == NEARLY_EMPTY:
        yield from ["Low.", *_small(own)]
    elif own.verdict == TOO_FEW:
        yield f"Not known from only {refits}."
    else:
        limits = ["at best"] * _is_exceptional(own) + ["in this one sample"] * (not summary.resamples(own.settings))
        limits += ["under this clusterer only"] * (own.verdict in REPEATABLE and bool(rivals.disputing(own.fit)))
        name, share = _weakest(own.fit["jaccard"], own.fit)
        yield f"The partition is {', '.join([str(own.verdict), *limits])}:"
        yield f"over {refits}, its weakest cluster ({name}) comes back with {share} overlap."
        yield from [*_small(own), *_firm(own.fit)]
    if failed := int(np.sum(own.fit["fit_status"] == parameters.FAILED)):
        yield f"Of the refits, {failed:,} failed, and count{'s' * (failed == 1)} against it."


def _is_exceptional(own: Reported) -> bool:
    """Whether most methods get a worse verdict. The best of several is partly the luckiest."""
    words = [word for _, word in VERDICTS]
    as_good = words[: words.index(str(own.verdict)) + 1]
    weights = own.whole["representation_weight"].values
    return bool(np.mean([weights @ np.isin(verdicts(each), as_good) for _, each, _ in each_clusterer(own.whole)]) < 0.5)


def _firm(fit: xr.Dataset) -> Iterator[str]:
    if "subject" not in fit.dims:
        return
    keeps = own_frequency(fit) >= SETTLED - TIE
    unsure = np.sum(keeps & (fit["model_posterior"].values.max(axis=1) < SURE))
    though = f", but the posterior is below {SURE} for {unsure:,} of those" if unsure else ""
    yield f"{percent(keeps.mean())} of the subjects keep their cluster in nearly all refits{though}."


def _alone(own: Reported) -> Iterator[str]:
    """A good verdict that no other representation shares, or on a partition that no other finds."""
    member, name = own.member, own.partition.representation
    names = member["representation"].values
    others = [group for group in sources.distinct(member, own.settings) if name not in names[group]]
    if own.verdict not in REPEATABLE or not others:
        return
    rest = np.any(others, axis=0)
    if (member["between_ari"].sel(representation_i=name, representation_j=names[rest]) < ALIKE).all():
        yield f"The verdict rests on one representation, {name}: quite other clusters come from {listed(names[rest])}."
    elif not np.isin(np.array(verdicts(member))[rest], REPEATABLE).any():
        yield f"The verdict rests on one representation, {name}: it repeats less well with {listed(names[rest])}."


def _support(own: Reported) -> Iterator[str]:
    yield "How well your own method repeats is not known, since it was not run again."
    yield from rivals.closest(own.fit)
    if own.fit["jaccard"].notnull().any():
        name, share = _weakest(own.fit["jaccard"], own.fit)
        refits = counted(own.fit.sizes["replicate"], "refit")
        method = method_phrase(own.settings, own.partition.representation)
        yield f"In {refits} ({method}), the cluster with the least support ({name}) comes back with {share} overlap."


def _classes(own: Reported, evidence: Evidence) -> Iterator[str]:
    if "controls" in evidence:
        p = evidence["controls"]["p_value"].item()
        if p <= LEVEL:
            yield f"A gap parts the clusters more clearly than in populations without classes (p = {p:.2g})."
        else:
            yield f"No gap parts the clusters more clearly than in populations without classes (p = {p:.2g})."
    elif own.verdict in REPEATABLE:
        yield "Repeating does not prove distinct types."
    if "external" in evidence and (preferred := evidence["external"]["preferred"].item()) in _OUTSIDE:
        yield _OUTSIDE[preferred]


def _doubt(own: Reported) -> Iterator[str]:
    fit = own.fit
    if own.verdict is None:
        what = "clusters" if own.settings.k > 1 else "curves"
        yield f"Another sample, form of the curves or clusterer may give other {what}."
        return
    if is_given(own.whole):
        yield "Low support may mean only that your method looks for something else."
        if "subject" in own.whole.dims:
            yield summary.individuals(own.whole)
        return
    yield sources.in_plain_words(own.whole, own.whole_settings)
    if own.member is own.whole:
        yield from sources.odd_representation(own.whole, own.settings)
    yield from _alone(own)
    if sources.from_optimiser(fit, own.settings):
        yield "Much of it is the optimiser's: refits of the very same subjects disagree."
    yield from rivals.dispute(fit, own.settings)
    yield from rivals.peeling(fit)
    if summary.follows_visits(fit):
        yield "The clusters also differ in how long or how often subjects were seen."


def _other_k(own: Reported, evidence: Evidence) -> Iterator[str]:
    if "select_k" in evidence:
        best = preferred_k(evidence["select_k"], own.partition.representation)
        others = sorted(set(best) - {own.settings.k})
        if others:
            which = "Some criteria" if own.settings.k in set(best) else "The criteria"
            yield f"{which} prefer k = {' or '.join(map(str, others))}."


def _call(function: str, own: Reported, **options: object) -> str:
    """The dots stand for the data and the options of the run."""
    if own.partition.clusterer and function != "stability":
        options = {"clusterer": f'"{own.partition.clusterer}"'} | options
    given = ["...", *(f"{name}={value}" for name, value in options.items())]
    return f"On the same data and options, run longstab.{function}({', '.join(given)})"


def _next(own: Reported, evidence: Evidence) -> str:
    fit, settings = own.fit, own.settings
    weighted = settings.schema.weights is not None
    compare = _call("select_k", own, **({"n_lrt": 0, "n_panels": 0} if weighted else {}))
    small = bool(fit["nearly_empty"].any()) or rivals.peels(fit)
    if settings.k == 1:
        return f"{compare} to see whether more clusters fit better."
    if is_given(own.whole):
        return "Pass your method as a function, in longstab.stability(..., clusterer=f), to learn how well it repeats."
    if own.verdict is None:
        return f"{_call('stability', own, k=settings.k)} to see whether the clusters repeat."
    if own.verdict == TOO_FEW:
        return "Add replicates with ds.longstab.extend(200)."
    weak = small or own.verdict not in REPEATABLE
    if "select_k" in evidence:
        best = preferred_k(evidence["select_k"], own.partition.representation)
        if len(best) and settings.k not in set(best) and (weak or best.max() == 1):
            k = int(best.mode().min())
            return f"{_call('stability' if k > 1 else 'fit', own, k=k)} to follow the criteria for k."
    if sources.from_optimiser(fit, settings) and (kind := _SEARCHERS.get(settings.clusterer.type)):
        more = 5 * (settings.clusterer.options.get("n_starts") or 20)
        return f"Search harder: run it again with n_starts={more} in clusterer=longstab.{kind}(...)."
    if rivals.disputing(fit) and (small or own.verdict in REPEATABLE):
        call = _call("stability", own, clusterer=rivals.beside_all(settings))
        return f"{call} to measure how much the clusterer matters."
    if weak and "select_k" not in evidence:
        return f"{compare} to see whether another number of clusters, or one, does better."
    if "controls" not in evidence and not weighted:
        return f"{_call('controls', own, k=settings.k)} to see whether a population without classes looks the same."
    if "select_k" not in evidence:
        return f"{compare} to compare other numbers of clusters."
    if "external" not in evidence and not weighted and not settings.clusterer.options.get("event"):
        return "Test the clusters on a variable that they never saw, with longstab.external(ds, outcome, data=...)."
    return 'Write it up, with ds.longstab.checklist(standard="grolts") and ds.longstab.report(path).'
