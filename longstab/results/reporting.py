"""For a paper: what the evidence covers, and how the analysis was done."""

from __future__ import annotations

from collections.abc import Iterator
from textwrap import indent

import numpy as np
import pandas as pd
import xarray as xr

from longstab.engine.settings import Settings
from longstab.results import fit_summary, models, summary
from longstab.results.event import event_notes
from longstab.results.fingerprints import partition_fingerprints
from longstab.results.kinds import (
    KINDS,
    ControlsResult,
    ExternalResult,
    OfPartition,
    Result,
    read,
    settings,
    settings_of,
)
from longstab.results.names import cluster_names, is_named, named_like
from longstab.results.observations import visit_counts
from longstab.results.partition import CHOSEN, NAMED, Reported, each_clusterer, judged_once, reported
from longstab.results.slicing import current, kind, with_subjects
from longstab.results.sources import n_distinct, sources, terms
from longstab.results.text import Text, counted, listed, unquoted, without_advice
from longstab.results.verdicts import is_given, verdicts

Evidence = dict[str, xr.Dataset]
CRITERIA = {
    "bic": "BIC",
    "icl": "the integrated completed likelihood (ICL)",
    "lrt": "a parametric bootstrap likelihood-ratio test against one class fewer",
    "relative_stability": "stability beyond that of populations without classes",
}
_RULE = (
    "by a fixed rule that prefers a partition without a nearly empty cluster, with a likelihood, that repeats well and "
    "that agrees with the others"
)
_SHORT = CRITERIA | {"icl": "ICL", "lrt": "the test", "relative_stability": "stability"}


def given_evidence(ds: xr.Dataset, **evidence: xr.Dataset | None) -> Evidence:
    """The evidence that was passed, each of the kind that its name says, and about this result."""
    given = {name: result for name, result in evidence.items() if result is not None}
    for name, result in given.items():
        reader = KINDS[name].of(result, f"{name}=")
        ours, theirs = (_question(each, name) for each in (ds, result))
        if ours != theirs:
            raise ValueError(f"{name}= was run with {theirs}, and this result with {ours}. Run it again with those.")
        _check_belongs(name, reader, read(ds))
    return {name: _with_names(result, ds) for name, result in given.items()}


def _check_belongs(name: str, evidence: Result, result: Result) -> None:
    """Refuse evidence from other data or, where it rests on labels, from other clusters."""
    ours, theirs = result.ds, evidence.ds
    fingerprints = set(filter(None, [result.fingerprint, evidence.fingerprint]))  # An older file shows only its ids.
    has_our_subjects = "subject" not in ours.dims or ours.indexes["subject"].isin(theirs.indexes["subject"]).all()
    if len(fingerprints) > 1 or not has_our_subjects:
        raise ValueError(
            f"{name}= was run on other data than this result: other subjects, times or values. Run longstab.{name} on "
            "the same data, with the same options for reading them."
        )
    used = evidence.partition_fingerprints if isinstance(evidence, OfPartition) else None
    is_whole = "subject" in ours.dims and ours.indexes["subject"].equals(theirs.indexes["subject"])
    if used and is_whole and not set(used) & set(partition_fingerprints(ours)):
        raise ValueError(f"{name}= is about other clusters than this result's. Run longstab.{name} on this result.")


def _with_names(result: xr.Dataset, ds: xr.Dataset) -> xr.Dataset:
    """Outside evidence that was gathered before the clusters were named, if its clusters are those."""
    if kind(result) not in ("external", "predictors") or not is_named(ds) or "subject" not in ds.dims:
        return result
    fit = reported(ds).fit
    name = fit["representation"].item()
    if name not in result["representation"].values or not result.indexes["subject"].equals(fit.indexes["subject"]):
        return result
    used = result["used"].values if "used" in result else result["fold"].values >= 0
    sizes = np.bincount(fit["labels"].values[used], minlength=fit.sizes["cluster"])
    theirs = result.sel(representation=name) if "representation" in result.dims else result
    return named_like(result, fit) if np.array_equal(sizes, theirs["cluster_size"]) else result


def _question(ds: xr.Dataset, name: str) -> str:
    """What evidence must share with a result to bear on it."""
    asked = settings(ds)
    outcomes = f"y={asked['schema']['y']}"
    return outcomes if name == "select_k" else f"{outcomes} and k={asked['k']}"


def _sections(ds: xr.Dataset, findings: dict[str, str]) -> dict[str, list[tuple[bool, str]]]:
    """Five headings, each with items that are done or missing. ``findings`` describe the evidence, by its kind."""
    ds = current(ds)
    settings = settings_of(ds)

    def evidence(name: str, missing: str) -> tuple[bool, str]:
        return name in findings, findings.get(name, f"{missing} Run longstab.{name} and pass its result as {name}=.")

    each = [
        (f"{clusterer} on {name}" if clusterer else name, word)
        for clusterer, member, _ in each_clusterer(ds)
        for name, word in zip(ds["representation"].values, verdicts(member), strict=True)
    ]
    uncertainty = summary.SUPPORT if is_given(ds) else sources(ds, settings)
    if compared := n_distinct(ds, settings) > 1:
        representations = f"Compared {listed(ds['representation'].values)}."
    else:
        representations = "Only one distinct representation was used. Add one that describes the curves differently."
    return {
        "Claim": [
            (not is_given(ds), f"A repeatable segmentation? {'; '.join(f'{name}: {word}' for name, word in each)}."),
            ("controls" in findings, "Density structure beyond a continuum? See the controls (3)."),
            ("external" in findings, "Latent classes? They always need outside evidence (5) as well."),
            evidence("select_k", f"k = {settings.k} was taken as given, and not compared with k = 1."),
        ],
        "Perturbation protocol": [
            (summary.resamples(settings), f"{summary.protocol_phrase(ds, settings)}, each refitted from fresh starts."),
            (True, " ".join([uncertainty, *summary.cautions(ds, settings)])),
        ],
        "Controls": [evidence("controls", "The pipeline has not been run on populations without classes.")],
        "Representations and individuals": [
            (compared, " ".join([representations, *summary.twins(settings)])),
            (True, f"{summary.individuals(ds)} ds.longstab.subjects() names them."),
        ],
        "Outside evidence": [evidence("external", "No outside variable has been tested against a continuous score.")],
    }


def checklist(ds: xr.Dataset, findings: dict[str, str]) -> Text:
    """`_sections` as text."""
    lines = []
    for number, (title, items) in enumerate(_sections(ds, findings).items(), 1):
        lines.append(f"{number}. {title}")
        lines += [f"   {'done' if done else 'MISSING':9}{indent(text, ' ' * 12).lstrip()}" for done, text in items]
    return Text(without_advice("\n".join([*lines, "Done means examined, not passed."]), findings))


def sample(ds: xr.Dataset, settings: Settings) -> Iterator[str]:
    schema, visits = settings.schema, visit_counts(ds, ds.sizes["subject"])
    span = f"{visits.min()} to {visits.max()}" if visits.min() < visits.max() else visits.min()
    who = f"{summary.subjects_phrase(ds, settings)} ({span} visit{'s' * int(visits.max() > 1)} each)"
    if schema.time_kind != "position":
        who = f"the trajectories of {listed(schema.y)} over {schema.time_label} for {who}"
    names = f" ({listed(cluster_names(ds), most=100)})" if is_named(ds) else ""
    clusters = f"k = {counted(settings.k, 'cluster')}{names}"
    if is_given(ds):
        yield f"We examined a partition, made by other means, of {who} into {clusters}."
    else:
        yield f"We clustered {who} into {clusters}."
    if settings.outcome_weights:
        yield f"The outcomes had the weights {listed(f'{weight:g}' for weight in settings.outcome_weights)}."
    yield from [*schema.notes, *summary.weighting(settings), *summary.set_aside(ds, settings, ids=False)]


def _integration(settings: Settings) -> Iterator[str]:
    if not models.is_growth(settings) or models.is_group_based(settings) or models.on_sums(settings):
        return
    yield "The random effects were integrated out by adaptive Gauss-Hermite quadrature."
    if (n := len(settings.schema.y) * (1 if settings.clusterer.options["random"] == "intercept" else 2)) > 2:
        yield f"The {n} random effects of the outcomes shared two dimensions, so their covariance matrix is singular."


def _model(own: Reported) -> Iterator[str]:
    fit, settings = own.fit, own.settings
    if is_given(own.whole):
        yield "To measure its support, we fitted a method of our own to the same data."
    yield from models.describe_model(settings, own.partition.representation)
    yield from filter(None, [summary.choice(settings), *summary.families(settings)])
    yield from _integration(settings)
    if is_given(own.whole):
        return
    if fit["log_likelihood"].notnull() and settings.k > 1:
        yield "Each subject was assigned to its most probable cluster."
    yield from fit_summary.error_notes(fit, settings)
    yield ("The fit converged.", "The fit did not converge.", "The fit failed.")[fit["reference_status"].item()]
    yield from event_notes(fit)


def alternatives(own: Reported) -> Iterator[str]:
    """The other methods that were fitted, and why one is reported."""
    ds, settings = own.whole, own.settings
    reporting = own.partition.representation
    if names := [name for name in settings.representations if name != reporting]:
        forms = (models.shape(settings, name) + models.own_options(settings.representations[name]) for name in names)
        others = (f"{name}: {form}" for name, form in zip(names, forms, strict=True))
        yield f"Besides this representation ({reporting}) we used {len(names)} more ({'; '.join(others)})."
        yield from summary.twins(settings)
    rest = [
        f"{name}: {each.clusterer.description}"
        for name, _, each in each_clusterer(ds)
        if name != own.partition.clusterer
    ]
    if rest:
        yield f"Each was also clustered by {counted(len(rest), 'other method')} ({'; '.join(rest)})."
    if ds["reference_status"].size > 1 and not is_given(ds):
        how = "by our own choice" if own.partition.reason in (CHOSEN, NAMED) else _RULE
        yield f"We report {own.partition.name}, {how}."
    if "rival" in ds.dims:
        yield f"For comparison we also fitted {listed(ds['rival'].values)}, once each, to all subjects."


def _replicates(own: Reported) -> Iterator[str]:
    ds, settings = own.whole, own.whole_settings
    yield f"{'Support' if is_given(ds) else 'Stability'} was assessed with {summary.protocol_phrase(ds, settings)}."
    yield "In each, every representation and clusterer was refitted from fresh starts, and each cluster was compared"
    yield "with its closest counterpart by the Jaccard index."
    if not is_given(ds):
        yield "With C the share of replicates that place a pair of subjects together, the uncertainty C(1 - C)"
        if len(found := terms(ds, settings)) == 1:
            yield "was averaged over pairs (sampling variance)."
        else:
            weights = zip(ds["representation"].values, ds["representation_weight"].values, strict=True)
            yield f"was averaged over pairs and split into {listed(term.name for term in found)} variance,"
            yield f"with the weights {listed(f'{weight:.3g} ({name})' for name, weight in weights)}."
    unconverged, failed = (np.sum(ds["fit_status"].values == code) for code in (1, 2))
    refits = counted(ds["fit_status"].size, "refit")
    if unconverged or failed:
        yield f"Of {refits}, {unconverged:,} did not converge and {failed:,} failed; none was discarded."
    else:
        yield f"All {refits} converged." if ds["fit_status"].size > 1 else "The one refit converged."


def _other_representations(ours: Settings, theirs: Settings) -> str:
    """A clause on the evidence's representations, if they are not the result's."""
    if ours.representations == theirs.representations:
        return ""
    return f" on {listed(f'{name} ({models.shape(theirs, name)})' for name in theirs.representations)}"


def preferred_k(selection: xr.Dataset, representation: str) -> pd.Series:
    """By criterion, in this representation if it was among those compared, and else in the first."""
    names = selection["representation"].values.tolist()
    best = selection["best_k"].sel(representation=representation if representation in names else names[0])
    return best.to_series().dropna().astype(int)


def choice_of_k(own: Reported, selection: xr.Dataset) -> Iterator[str]:
    ours, theirs, tried = own.settings, settings_of(selection), selection["k"].values.ravel().tolist()
    best = preferred_k(selection, own.partition.representation)
    by = f", by {listed(CRITERIA[name] for name in best.index)}" if len(best) else ""
    yield f"We compared k = {listed(tried, most=100)} (rng={theirs.rng}){_other_representations(ours, theirs)}{by}."
    if "bic" in best:
        yield "BIC takes n as the number of fitted subjects."
    for k, criteria in best.groupby(best):
        named = listed(_SHORT[name] for name in criteria.index)
        yield f"{named[0].upper()}{named[1:]} chose k = {k}{', which we report' if k == ours.k else ''}."
    if ours.k not in set(best):
        yield f"No criterion chose the k = {ours.k} that we report."
    # Format 1 has one structure for all k.
    structures = np.broadcast_to(selection.get("structure", theirs.clusterer.description), len(tried)).tolist()
    if set(structures) == {ours.clusterer.description}:
        return
    at: dict[str, list[int]] = {}
    for k, structure in zip(tried, structures, strict=True):
        at.setdefault(structure, []).append(k)
    yield f"That comparison used {'; '.join(f'{each} at k = {listed(ks, most=100)}' for each, ks in at.items())}."
    if ours.k not in at.get(ours.clusterer.description, []):
        yield "The model that we report was not among them."


def _controls(ours: Settings, controls: xr.Dataset) -> Iterator[str]:
    theirs, n_panels = settings_of(controls), ControlsResult.of(controls).options.n_controls
    other = theirs.clusterer.description + models.own_options(theirs.clusterer)
    differences = "" if theirs.clusterer == ours.clusterer else f" with {other}"
    differences += _other_representations(ours, theirs)
    pipeline = f"Another pipeline,{differences}, was" if differences else "The pipeline was also"
    panels, rule = ("up to ", ", stopping by Besag and Clifford's rule") if "n_drawn" in controls else ("", "")
    yield (
        f"{pipeline} run on {panels}{n_panels:,} simulated panels from each of several unimodal "
        f"continuous populations with the same visit times{rule} (rng={theirs.rng}). The test for a gap in density, "
        "against the least favourable of these controls and corrected for trying several representations, gave "
        f"a Monte Carlo p = {controls['p_value'].item():.3g}."
    )


def outside(evidence: Evidence) -> Iterator[str]:
    """The analyses that relate the clusters to other variables."""
    if "predictors" in evidence:
        formula = unquoted(settings(evidence["predictors"])["covariates"])
        yield (
            f"With the classes held as fitted, membership was regressed on {formula} by a multinomial logit that "
            "allows for misclassification (Bakk and Kuha's two-step estimator, with Firth's penalty)."
        )
    if "external" in evidence:
        own = ExternalResult.of(evidence["external"]).options
        landmark = "" if own.landmark is None else f" from the landmark {own.landmark:g}"
        adjusted = f", adjusted for {unquoted(own.covariates)}," if own.covariates else ""
        yield (
            f"Cluster labels and smooth functions of continuous scores were compared as predictors of {own.outcome} "
            f"(a {own.kind} outcome{landmark}){adjusted} by {own.n_folds}-fold cross-validation"
            f"{' over whole groups' if own.grouped else ''} (rng={own.rng})."
        )


def software(settings: Settings) -> str:
    versions = dict(settings.versions)
    return (
        f"The analysis used longstab {versions.pop('longstab')} "
        f"({', '.join(f'{name} {number}' for name, number in versions.items())}) with the seed rng={settings.rng}."
    )


@judged_once()
def methods(ds: xr.Dataset, evidence: Evidence) -> Text:
    """A methods paragraph, with the settings, versions and seed that reproduce the result."""
    own = reported(with_subjects(ds))
    sentences = [*sample(own.fit, own.settings), *_model(own)]
    if "select_k" in evidence:
        sentences += choice_of_k(own, evidence["select_k"])
    elif not is_given(own.whole):
        sentences.append("The number of clusters was set by us, and not by a criterion.")
    sentences += alternatives(own)
    if own.verdict:
        sentences += _replicates(own)
    elif own.settings.k > 1:
        sentences.append("The stability of the clusters was not assessed.")
    if "controls" in evidence:
        sentences += _controls(own.settings, evidence["controls"])
    return Text(" ".join([*sentences, *outside(evidence), software(own.settings)]))
