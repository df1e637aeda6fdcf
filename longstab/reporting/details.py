"""What ``summary(details=True)`` and the report add to the short summary."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd
import xarray as xr

from longstab.engine.settings import Settings
from longstab.parameters import FAILED, UNCONVERGED
from longstab.reporting import model, sample, trust
from longstab.reporting.document import Audience, Block, Table
from longstab.reporting.findings import EventCheck, Findings, Likelihood
from longstab.reporting.findings.stability import FOLLOW_UP, MANY
from longstab.results import sources
from longstab.results.frames import SURE, subject_status
from longstab.results.partition import each_clusterer
from longstab.results.text import counted, listed, percent, sizes_of, unquoted
from longstab.results.variables import DOMINANT
from longstab.results.verdicts import FEWEST_REPLICATES, is_given, overlap, verdicts, weakest_jaccard
from longstab.statistics.diagnostics import is_high

MOST_ROWS = 60
SUPPORT = (
    "The figures below say how often a built-in method finds your clusters in other samples. They are support for "
    "your labels, and not the stability of the method that made them."
)
_DOMINATES = {
    "sampling": "Sampling",
    "representation": "The choice of representation",
    "clusterer": "The choice of clusterer",
    "interaction": "The pairing of clusterer and representation",
}


def details(found: Findings, audience: Audience) -> Iterator[Block]:
    """The model and why it was chosen, its estimates, each source of uncertainty, and each method's figures."""
    whole, settings = found.reported.whole, found.settings
    yield from _for_each(whole, lambda _, each: _clusterer(each, audience))
    yield from _representations(found)
    if found.likelihood and not found.is_part:
        yield _criteria(found.likelihood, settings)
    elif not (found.likelihood or found.is_given):
        yield "This method has no likelihood, and so no BIC, posteriors or standard errors."
    yield from _estimates(found, audience)
    if found.stability:
        yield from _refits(found, audience)
    elif found.event and not found.event.withholds and not np.isnan(found.event.p_value):
        yield from trust.event_check(found.event, settings.k)
    yield from sample.weighting(settings)
    if settings.covariates:
        yield f"Trajectories are adjusted for {unquoted(settings.covariates)}, and curves are at the covariates' means."
    if "clusterer" in whole.dims or not settings.model.models_visits:  # A growth mixture takes no features.
        yield from sample.penalised(whole)
    if found.visits is None:
        yield "This model was saved without its data. It gives parameters, curves and predictions."


def _for_each(ds: xr.Dataset, sentences: Callable[[xr.Dataset, Settings], Iterable[str]]) -> Iterator[str]:
    """Where there are several clusterers, each sentence begins with those of which it is true."""
    said: dict[str, list[str | None]] = {}
    for name, member, settings in each_clusterer(ds):
        for sentence in sentences(member, settings):
            said.setdefault(sentence, []).append(name)
    for sentence, names in said.items():
        yield sentence if len(names) == ds.sizes.get("clusterer", 1) else f"[{listed(names)}] {sentence}"


def _clusterer(settings: Settings, audience: Audience) -> Iterator[str]:
    yield f"Clusterer: {settings.clusterer.description}."
    yield from model.choice_of_family(settings, audience)
    if settings.reason:
        yield f"This clusterer was chosen because {settings.reason}."


def _representations(found: Findings) -> Iterator[str]:
    settings, partition = found.reported.whole_settings, found.reported.partition
    if names := settings.ignoring_link:
        yield f"Without the family or link, taking the values as they are: {listed(names)}."
    if names := settings.ignoring_representation:
        yield f"Ignoring the representation, which lowers its term: {listed(names)}."
    if found.stability:
        each = (f"{name} for {model.shape(found.settings, name)}" for name in found.settings.representations)
        yield f"Representations are named {'; '.join(each)}."
    yield from model.passed_over(found.settings, found.representation)
    if found.n_partitions > 1 and not found.is_given:
        yield f"The partition of {partition.name} is recommended because {partition.reason}."


def _criteria(likelihood: Likelihood, settings: Settings) -> str:
    name = "Log pseudo-likelihood" if settings.schema.weights else "Log-likelihood"
    entropy = "" if np.isnan(likelihood.entropy) else f"; entropy {likelihood.entropy:.2f}"
    return (
        f"{name} {likelihood.log_likelihood:.2f} with {counted(likelihood.n_parameters, 'parameter')}; "
        f"BIC {likelihood.bic:.2f} (lower is better){entropy}."
    )


def _estimates(found: Findings, audience: Audience) -> Iterator[Block]:
    if (frame := found.parameters) is None:
        return
    if not audience.has_tables:
        # Their p-values hold only if the classes are real, and so are no findings.
        unshown = ["p_value", *(["outcome"] if frame["outcome"].nunique() < 2 else [])]
        frame = frame.drop(columns=unshown, errors="ignore").rename(columns={"low": "95% from", "high": "to"})
        columns = {str(name): list(map(_cell, values[:MOST_ROWS])) for name, values in frame.items()}
        if shown := {name: cells for name, cells in columns.items() if any(cells)}:
            yield Table(shown)
        if len(frame) > MOST_ROWS:
            where = audience.typed("ds.longstab.parameters()", "parameters.csv")
            yield f"These are the first {MOST_ROWS} of {len(frame):,} rows of {where}."
        if (frame["part"] == "membership").any():
            reference = found.clusters.in_prose[0]
            yield f"Membership is the log odds against {reference}. A row without a cluster is shared by all."
        yield from model.scales(found.settings)
    yield from model.standard_errors(found.reported.fit, found.settings)


def _cell(value: object) -> str:
    return "" if pd.isna([value])[0] else f"{value:z.4g}" if isinstance(value, float) else str(value)


def _refits(found: Findings, audience: Audience) -> Iterator[Block]:
    ds, settings = found.reported.whole, found.reported.whole_settings
    yield f"Refitted on {model.protocol_phrase(ds, settings)}."
    yield SUPPORT if found.is_given else uncertainty(found)
    if "clusterer" not in ds.dims and not found.is_given and (odd := sources.odd_representation(ds, settings)):
        names, term, fall = odd
        falls = f"the doubt from {trust.source_in_words(term, found)} falls by {percent(fall)}"
        yield f"That rests on one odd representation: without {listed(names)}, {falls}."
    yield Table(_method_columns(ds))
    yield from _rivals(found)
    if found.visits is not None:
        yield individuals(ds)
    yield from _for_each(ds, lambda _, each: twins(each))
    yield from cautions(found, audience)
    if not found.is_given:
        controls = audience.typed("longstab.controls", "--controls")
        yield (
            "High stability does not prove classes (a continuum can be cut in the same place every time), and low "
            "stability does not prove a continuum."
            + f" {controls} runs this pipeline on populations without classes."
            * ("controls" not in audience.done)
        )


def uncertainty(found: Findings) -> str:
    """Which term is the largest, with the figures behind that."""
    ds = found.reported.whole
    terms = sources.terms(ds, found.reported.whole_settings)
    if np.isnan(terms[0].mean):
        return "No pair of subjects was evaluated, so no source was assessed. Raise n_boot, or use evaluate='all'."
    scale = "out of at most 0.25" + ("; ± is a Monte Carlo standard error" if np.isfinite(terms[0].error) else "")
    sampling = f"mean sampling variance is {_with_error(terms[0])}"
    if len(terms) < 2:
        return (
            f"The {sampling} ({scale}). Representation uncertainty was not assessed, since there is only one distinct "
            "representation."
        )
    figures = [sampling, *(f"the mean {term.name} variance {_with_error(term)}" for term in terms[1:])]
    pairs = "sampled pairs" if ds["dominant_fraction_pair_se"] > 0 else "pairs"
    outweighs = (
        f"The {term.name} outweighs sampling for {percent(ds[DOMINANT[term.name]].item())} of {pairs}."
        for term in terms
        if term.name in DOMINANT
    )
    return f"{_dominance(found, terms)}: the {listed(figures)}, {scale}. {' '.join(outweighs)}"


def _dominance(found: Findings, terms: list[sources.Term]) -> str:
    if found.reported.whole.sizes["replicate"] < FEWEST_REPLICATES:
        return "There are too few replicates to say which source dominates"
    if max(term.mean for term in terms) < sources.NEGLIGIBLE:
        return f"{'Both' if len(terms) == 2 else 'All'} sources of uncertainty are small"
    if not (largest := sources.dominant(terms)):
        return f"{'Neither' if len(terms) == 2 else 'No'} source clearly dominates"
    if largest.name == "sampling" and not model.resamples(found.settings):
        return f"{trust.source_in_words('sampling', found).capitalize()} dominates"
    return f"{_DOMINATES[largest.name]} dominates"


def _with_error(term: sources.Term) -> str:
    error = f" ± {term.error:.4f}" if np.isfinite(term.error) else ""
    bias = f" (of which {term.bias:.4f} is Monte Carlo bias)" if round(term.bias, 4) else ""
    return f"{term.mean:.4f}{error}{bias}"


def _method_columns(ds: xr.Dataset) -> dict[str, list[str]]:
    """The figures for each method, as text under their headings."""
    if "clusterer" in ds.dims:
        each = {name: pd.DataFrame(_method_columns(member)) for name, member, _ in each_clusterer(ds)}
        frame = pd.concat(each, names=["clusterer"]).reset_index("clusterer")
        return {str(heading): cells.tolist() for heading, cells in frame.items()}
    low, median, high = pd.DataFrame(ds["ari"].values.T).quantile([0.1, 0.5, 0.9]).to_numpy()
    columns = {
        "representation": [str(name) for name in ds["representation"].values],
        "sizes": [sizes_of(row) for row in ds["cluster_size"].values],
        "median ARI (10-90%)": [f"{b:z.2f} ({a:z.2f}, {c:z.2f})" for a, b, c in zip(low, median, high, strict=True)],
        "min Jaccard": [f"{overlap(value):.2f}" for value in weakest_jaccard(ds)],
    }
    if is_given(ds):
        return {heading: cells for heading, cells in columns.items() if heading != "sizes"}
    if "ambiguous" in ds:
        columns["ambiguous"] = [percent(share) for share in ds["ambiguous"].values.mean(axis=1)]
    columns["sampling"] = [f"{value:.3f}" for value in ds["sampling_instability"].values]
    if ds.sizes["restart"] > 1:
        columns["restarts"] = [f"{value:.3f}" for value in ds["restart_instability"].values]
    if "recovery" in ds:
        columns["recovery"] = [f"{value:z.2f}" for value in ds["recovery"].values]
    return {**columns, "verdict": verdicts(ds)}


def _rivals(found: Findings) -> Iterator[Block]:
    fit = found.reported.fit
    if rivals := found.rivals:
        columns = {
            "clusterer": [rival.name for rival in rivals],
            "representation": [rival.representation for rival in rivals],
            "sizes": [sizes_of(rival.sizes) for rival in rivals],
            "subjects moved": [f"{rival.n_moved:,} ({percent(rival.share_moved)})" for rival in rivals],
            "ARI": [f"{rival.ari:z.2f}" for rival in rivals],
        }
        against = "your labels" if found.is_given else f"the partition of {found.reported.partition.name}"
        yield Table(columns, f"Fitted once on all subjects, against {against}:")
    if peeling := [rival.name for rival in rivals if rival.share_moved >= MANY and rival.has_nearly_empty]:
        yield f"A cluster is nearly empty for {listed(peeling)}, which does not count as disagreement."
    if "rival_status" in fit and (failed := fit["rival"].values[fit["rival_status"].values == FAILED]).size:
        yield f"For comparison, {listed(failed)} could not be fitted."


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


def cautions(found: Findings, audience: Audience) -> Iterator[str]:
    """Whatever should temper the reading of each method's figures."""
    ds = found.reported.whole
    yield from _for_each(ds, lambda member, settings: _cautions(member, settings, found.n_subjects, audience))
    if not model.resamples(found.settings):
        yield "No subjects were resampled, so this says nothing of how the clusters would move in another sample."
    if (unevaluated := ds["unevaluated_fraction"].item()) > 0:
        yield f"{percent(unevaluated)} of pairs were never evaluated and are left out of the means. Raise n_boot."


def _cautions(ds: xr.Dataset, settings: Settings, n_subjects: int, audience: Audience) -> Iterator[str]:
    names = ds["representation"].values
    if settings.model.event_columns:
        checks = map(EventCheck, ds["event_p_value"].values, ds["bic_gain_without_event"].values)
        for name, check in zip(names, checks, strict=True):
            yield f"{name}: {' '.join(trust.event_check(check, settings.k))}"
    if (tiny := names[ds["nearly_empty"].values.any(axis=1)]).size:
        yield f"A cluster is nearly empty in {listed(tiny)}, so high agreement there means little."
    followed = []
    for variable, what in FOLLOW_UP.items():
        association = ds[variable].values
        if (high := is_high(association, n_subjects, settings.k)).any():
            named = listed(f"{name} ({value:.2f})" for name, value in zip(names[high], association[high], strict=True))
            followed.append(f"the {what} in {named}")
    if followed:
        option = audience.typed("GrowthMixture(event=)", "--event")
        yield (
            f"Clusters follow {', and '.join(followed)}; these are adjusted R² of ranks. Either dropout is "
            "informative, or the clusters reflect how precisely subjects were measured."
            + ("" if settings.model.event_columns else f" {option} models dropout that depends on the class.")
        )
    if (noisy := names[sources.from_optimiser(ds, settings)]).size:
        yield f"Restarts alone give over half of the instability in {listed(noisy)}: give the clusterer more starts."
    yield from _unfinished(ds)


def _unfinished(ds: xr.Dataset) -> Iterator[str]:
    """The fits that failed or did not converge."""
    names = ds["representation"].values
    endings = (FAILED, "failed", " and count as one cluster"), (UNCONVERGED, "did not converge", " and are kept")
    for status, outcome, effect in endings:
        if (which := names[ds["reference_status"].values == status]).size:
            yield f"The reference fit {outcome} for {listed(which)}."
        for variable, noun in ("fit_status", "refit"), ("restart_status", "restart"):
            counts = np.sum(ds[variable].values == status, axis=1)
            if counts.any():
                each = ", ".join(f"{name} {count}" for name, count in zip(names, counts, strict=True) if count)
                yield f"{counts.sum():,} of {counted(ds[variable].size, noun)} {outcome}{effect} ({each})."
