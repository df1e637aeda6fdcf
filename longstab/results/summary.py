"""The detail of a stability result, in words."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from longstab._typing import Bools
from longstab.engine.settings import Settings
from longstab.results.courses import courses, moment
from longstab.results.event import event_notes
from longstab.results.frames import SURE, subject_status
from longstab.results.models import is_growth, method_phrase
from longstab.results.names import cluster_names
from longstab.results.partition import Reported, each_clusterer, reported
from longstab.results.rivals import rival_lines
from longstab.results.sources import from_optimiser, sources
from longstab.results.text import (
    SEE_SELECT_K,
    WHAT_CONTROLS_DO,
    counted,
    figure,
    listed,
    percent,
    sizes_of,
    table,
    unquoted,
)
from longstab.results.verdicts import FEWEST_REPLICATES, is_given, overlap, verdicts, weakest_jaccard
from longstab.statistics.diagnostics import is_high

SUPPORT = (
    "The figures below say how often a built-in method finds your clusters in other samples. They are support for "
    "your labels, and not the stability of the method that made them."
)
CAVEAT = (
    "High stability does not prove classes (a continuum can be cut in the same place every time), and low stability "
    f"does not prove a continuum.{WHAT_CONTROLS_DO}"
)


def detail(ds: xr.Dataset, ids: bool = True) -> list[str]:
    """What follows the headline: the model, each source of uncertainty, each method's figures, and the notes."""
    own = reported(ds)
    ds, settings = own.whole, own.whole_settings
    against = "your labels" if is_given(ds) else f"the partition of {own.partition.name}"
    lines = [
        *table(cluster_columns(own)),
        "",
        *_for_each(ds, lambda _, each: [f"Clusterer: {each.clusterer.description}.", *explanations(each)]),
        *_ignored(settings),
        *_recommendation(own),
        f"Refitted on {protocol_phrase(ds, settings)}.",
        SUPPORT if is_given(ds) else sources(ds, settings),
        "",
        *table(table_columns(ds)),
        "",
        *rival_lines(own.fit, against),
        individuals(ds),
        *_for_each(ds, lambda _, each: twins(each)),
        *cautions(ds, settings),
        *data_notes(ds, settings, ids),
    ]
    return lines if is_given(ds) else [*lines, CAVEAT]


def _for_each(ds: xr.Dataset, sentences: Callable[[xr.Dataset, Settings], Iterable[str]]) -> Iterator[str]:
    """Where there are several clusterers, each sentence begins with those of which it is true."""
    said: dict[str, list[str | None]] = {}
    for name, member, settings in each_clusterer(ds):
        for sentence in sentences(member, settings):
            said.setdefault(sentence, []).append(name)
    for sentence, names in said.items():
        yield sentence if len(names) == ds.sizes.get("clusterer", 1) else f"[{listed(names)}] {sentence}"


def _ignored(settings: Settings) -> Iterator[str]:
    """Among several clusterers."""
    if names := settings.ignoring_link:
        yield f"Without the family or link, taking the values as they are: {listed(names)}."
    if names := settings.ignoring_representation:
        yield f"Ignoring the representation, which lowers its term: {listed(names)}."


def _recommendation(own: Reported) -> Iterator[str]:
    if own.whole["reference_status"].size > 1 and not is_given(own.whole):
        method = method_phrase(own.settings, own.partition.representation)
        yield f"The partition of {own.partition.name} ({method}) is recommended because {own.partition.reason}."


def cluster_columns(own: Reported) -> dict[str, list[str]]:
    """The figures for each cluster of the recommended partition, as text under their headings."""
    fit, schema = own.fit, own.settings.schema
    columns = {
        "cluster": cluster_names(fit),
        "subjects": [f"{size:,}" for size in fit["cluster_size"].values],
        "fitted share": [percent(share) for share in fit["class_share"].values],
    }
    for course in courses(fit, own.settings):
        for time, values in zip(course.times[[0, -1]], course.curves[:, [0, -1]].T, strict=True):
            cells = ["" if np.isnan(value) else course.number(value) for value in values]
            columns[f"{course.outcome} at {moment(time, course, schema)}"] = cells
    if "model_posterior" in fit and fit.sizes["cluster"] > 1 and fit["model_posterior"].notnull().all():
        mean = pd.Series(fit["model_posterior"].values.max(axis=1)).groupby(fit["labels"].values).mean()
        columns["mean posterior"] = [f"{mean[c]:.2f}" if c in mean else "" for c in fit["cluster"].values]
    if "jaccard" in fit:
        heading = "support (Jaccard)" if is_given(own.whole) else "Jaccard"
        columns[heading] = [f"{overlap(value):.2f}" for value in pd.DataFrame(fit["jaccard"].values).mean()]
    return columns


def families(settings: Settings) -> Iterator[str]:
    """Each outcome's family, and why if the data decided. Plain normal outcomes need no word."""
    if not (settings.families or settings.family_reason):
        return
    outcomes: dict[str, list[str]] = {}
    for name in settings.schema.y:
        record = settings.families.get(name)
        outcomes.setdefault(record.description if record else "normal", []).append(name)
    each = (f"{listed(names)} as {family}" for family, names in outcomes.items())
    own_noise = settings.clusterer.options.get("residual") == "subject"
    yield f"The model takes {'; '.join(each)}{', with a noise level for each subject' if own_noise else ''}."
    if settings.family_reason:
        yield f"It was chosen because {settings.family_reason}."


def outcome_model(settings: Settings) -> str | None:
    """`families`, with the way to overrule a choice."""
    remedy = ['With family="normal", the values are taken as they are.'] if settings.family_reason else []
    return " ".join([*families(settings), *remedy]) or None


def choice(settings: Settings) -> str | None:
    """Why the clusterer or its structure was chosen, if the user left that open."""
    return settings.reason and f"This clusterer was chosen because {settings.reason}."


def explanations(settings: Settings) -> list[str]:
    return [line for line in (outcome_model(settings), choice(settings)) if line]


def subjects_phrase(ds: xr.Dataset, settings: Settings) -> str:
    n = ds.sizes.get("subject") or int(ds["n_subjects"].item())
    n_fitted = settings.selected_from or n
    return counted(n, "subject") + (f" (selected from the {n_fitted:,} fitted)" if n_fitted > n else "")


def protocol_phrase(ds: xr.Dataset, settings: Settings) -> str:
    protocol, n = settings.protocol, ds.sizes["replicate"]
    scheme, groups, strata = protocol.resampling, settings.schema.groups, settings.schema.strata
    phrase = {
        "bootstrap": counted(n, "bootstrap replicate"),
        "subsample": counted(n, "subsample"),
        "noise": f"{counted(n, 'replicate')} of all subjects",
        "restarts": f"{counted(n, 'restart')} on all subjects",
        "given": counted(n, "given draw"),
    }[scheme]
    if scheme == "subsample" and protocol.fraction:
        phrase += f" ({protocol.fraction:.0%}, without replacement)"
    if scheme in ("bootstrap", "subsample"):
        phrase += f" of whole groups ({groups})" if groups else ""
        phrase += f" within strata ({strata})" if strata else ""
    if protocol.noise:
        sds = listed(map(figure, protocol.noise))
        phrase += f" with added measurement noise (SD {sds})"
    ways = {"all": "", "out_of_bag": ", evaluated on the subjects not drawn", "in_bag": ", evaluated on those drawn"}
    return phrase + ways[protocol.evaluate]


def resamples(settings: Settings) -> bool:
    return settings.protocol.resampling not in ("noise", "restarts")


def table_columns(ds: xr.Dataset) -> dict[str, list[str]]:
    """The figures for each method, as text under their headings."""
    if "clusterer" not in ds.dims:
        return _method_columns(ds)
    each = {name: _method_columns(member) for name, member, _ in each_clusterer(ds)}
    frame = pd.concat({name: pd.DataFrame(columns) for name, columns in each.items()}, names=["clusterer"])
    return {str(heading): cells.tolist() for heading, cells in frame.reset_index("clusterer").items()}


def _method_columns(ds: xr.Dataset) -> dict[str, list[str]]:
    low, median, high = pd.DataFrame(ds["ari"].values.T).quantile([0.1, 0.5, 0.9]).to_numpy()
    columns = {
        "representation": [str(name) for name in ds["representation"].values],
        "sizes": [sizes_of(row) for row in ds["cluster_size"].values],
        "median ARI (10-90%)": [f"{b:z.2f} ({a:z.2f}, {c:z.2f})" for a, b, c in zip(low, median, high, strict=True)],
        "min Jaccard": [f"{overlap(value):.2f}" for value in weakest_jaccard(ds)],
    }
    if "ambiguous" in ds:
        columns["ambiguous"] = [percent(share) for share in ds["ambiguous"].values.mean(axis=1)]
    columns["sampling"] = [f"{value:.3f}" for value in ds["sampling_instability"].values]
    if ds.sizes["restart"] > 1:
        columns["restarts"] = [f"{value:.3f}" for value in ds["restart_instability"].values]
    if "recovery" in ds:
        columns["recovery"] = [f"{value:z.2f}" for value in ds["recovery"].values]
    if is_given(ds):
        return {heading: columns[heading] for heading in ("representation", "median ARI (10-90%)", "min Jaccard")}
    return {**columns, "verdict": verdicts(ds)}


def individuals(ds: xr.Dataset) -> str:
    wording = {
        "flipping": "flipping between representations",
        "nearly empty cluster": "affected by a nearly empty cluster",
        "borderline": f"borderline (the refits agree, but the posterior is below {SURE})",
    }
    counts, firm = subject_status(ds).value_counts(), ("stable", "supported")
    parts = [f"{n:,} {wording.get(str(status), status)}" for status, n in counts.items() if n or status in firm]
    tentative = ", on too few replicates to rely on" if ds.sizes["replicate"] < FEWEST_REPLICATES else ""
    meaning = "" if is_given(ds) else " Each is judged by its partners as well as its label, under every method."
    return f"Subjects: {listed(parts)}{tentative}.{meaning}"


def twins(settings: Settings) -> Iterator[str]:
    weight = "your weights stand as given" if settings.weights_given else "they share one weight"
    for group in settings.duplicates:
        yield f"{listed(group)} are duplicates, the same to this clusterer: {weight}."
    if settings.near_duplicates:
        couples = "; ".join(listed(couple) for couple in settings.near_duplicates)
        yield f"Near-duplicates, whose agreement says little: {couples}."


def cautions(ds: xr.Dataset, settings: Settings) -> Iterator[str]:
    """Whatever should temper the reading of the figures."""
    yield from _for_each(ds, _cautions)
    if "first_failure" in ds:
        yield from (f"The first failure was: {text}" for text in np.unique(ds["first_failure"].values) if text)
    if not resamples(settings):
        yield "No subjects were resampled, so this says nothing of how the clusters would move in another sample."
    if (unevaluated := ds["unevaluated_fraction"].item()) > 0:
        yield f"{percent(unevaluated)} of pairs were never evaluated and are left out of the means. Raise n_boot."


def _follows(ds: xr.Dataset, variable: str) -> Bools:
    n = ds.sizes.get("subject") or int(ds["n_subjects"].item())
    return is_high(ds[variable].values, n, ds.sizes["cluster"])


def follows_visits(fit: xr.Dataset) -> bool:
    return any(_follows(fit, variable) for variable in ("visits_association", "follow_up_association"))


def _cautions(ds: xr.Dataset, settings: Settings) -> Iterator[str]:
    names = ds["representation"].values
    yield from event_notes(ds)
    if (tiny := names[ds["nearly_empty"].values.any(axis=1)]).size:
        yield (
            f"A cluster is nearly empty in {listed(tiny)}, so high agreement there means little. The data may hold "
            f"fewer clusters{SEE_SELECT_K}."
        )
    followed = []
    for what, variable in ("number of visits", "visits_association"), ("length of follow-up", "follow_up_association"):
        association = ds[variable].values
        if (high := _follows(ds, variable)).any():
            named = listed(f"{name} ({value:.2f})" for name, value in zip(names[high], association[high], strict=True))
            followed.append(f"the {what} in {named}")
    if followed:
        yield (
            f"Clusters follow {', and '.join(followed)}; these are adjusted R² of ranks. Either dropout is "
            "informative, or the clusters reflect how precisely subjects were measured."
            + ("" if "event_p_value" in ds else " GrowthMixture(event=) models dropout that depends on the class.")
        )
    if (noisy := names[from_optimiser(ds, settings)]).size:
        yield f"Restarts alone give over half of the instability in {listed(noisy)}: give the clusterer more starts."
    yield from unfinished(ds)


def unfinished(ds: xr.Dataset) -> Iterator[str]:
    """The fits that failed or did not converge."""
    names = ds["representation"].values
    for code, outcome, effect in (2, "failed", " and count as one cluster"), (1, "did not converge", " and are kept"):
        if (which := names[ds["reference_status"].values == code]).size:
            yield f"The reference fit {outcome} for {listed(which)}."
        for variable, noun in ("fit_status", "refit"), ("restart_status", "restart"):
            counts = np.sum(ds[variable].values == code, axis=1)
            if counts.any():
                each = ", ".join(f"{name} {count}" for name, count in zip(names, counts, strict=True) if count)
                yield f"{counts.sum():,} of {counted(ds[variable].size, noun)} {outcome}{effect} ({each})."


def weighting(settings: Settings) -> Iterator[str]:
    if name := settings.schema.weights:
        yield (
            f"Every fit has the survey weights {name}, scaled to mean 1. So a likelihood is a pseudo-likelihood, and "
            "BIC tends to too many classes. Cluster sizes, entropy and agreement count the subjects of the sample."
        )


def data_notes(ds: xr.Dataset, settings: Settings, ids: bool = True) -> Iterator[str]:
    yield from settings.schema.notes
    yield from weighting(settings)
    if settings.covariates:
        covariates = unquoted(settings.covariates)
        yield f"Trajectories are adjusted for {covariates}, and class curves are at the covariates' means."
    if settings.clusterers or not is_growth(settings):  # A growth mixture takes the visits, and no features.
        yield from penalised(ds)
    yield from set_aside(ds, settings, ids)


def set_aside(ds: xr.Dataset, settings: Settings, ids: bool) -> Iterator[str]:
    if (outliers := ds.indexes["subject"][ds["outlier"].values]).size:
        who = counted(len(outliers), "outlier") + (f" (id {listed(outliers, 5)})" if ids else "")
        yield f"Kept out of all fitting, and still assigned: {who}."
    yield from left_out(ds)
    if n_rows := ds["n_unused_rows"].item():
        yield f"Not used: {counted(n_rows, 'row')} ({by_reason(settings.unused_rows)})."


def penalised(ds: xr.Dataset) -> Iterator[str]:
    if (penalised := np.atleast_1d(ds["penalised"].isel(clusterer=0, missing_dims="ignore").sum("subject"))).any():
        each = zip(np.atleast_1d(ds["representation"]), penalised, strict=True)
        who = listed(f"{n:,} in {name}" for name, n in each if n)
        yield f"Subjects with a penalised fit, for want of visits: {who}."


def left_out(ds: xr.Dataset) -> Iterator[str]:
    if ds.sizes["left_out"]:
        reasons = by_reason(pd.Series(ds["left_out_reason"].values).value_counts())
        yield f"Left out: {counted(ds.sizes['left_out'], 'subject')} ({reasons})."


def by_reason(counts: Any) -> str:
    return "; ".join(f"{reason}: {count:,}" for reason, count in counts.items() if count)
