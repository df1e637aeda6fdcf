"""``ds.longstab.methods()``: a paragraph for a paper, in the past tense and without the names of options."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from longstab.engine.settings import Settings
from longstab.parameters import CONVERGED, FAILED, UNCONVERGED
from longstab.reporting import model, sample, trust
from longstab.reporting.findings import Findings
from longstab.reporting.findings.stability import Stability
from longstab.results.evidence import Evidence
from longstab.results.kinds import ControlsResult, ExternalResult, PredictorsResult, SelectKResult
from longstab.results.names import is_named
from longstab.results.partition import CHOSEN, NAMED, each_clusterer
from longstab.results.text import Text, counted, listed, unquoted
from longstab.results.variables import TERMS

CRITERIA = {
    "bic": "the Bayesian information criterion (BIC, with n the number of subjects)",
    "icl": "the integrated completed likelihood (ICL)",
    "lrt": "a parametric bootstrap likelihood-ratio test against one class fewer",
    "relative_stability": "stability beyond that of populations without classes",
}
_SHORT = {"bic": "BIC", "icl": "ICL", "lrt": "the test", "relative_stability": "stability"}
_RULE = (
    "was chosen by a fixed rule, which prefers one whose curves fit the data, without a nearly empty cluster, with a "
    "likelihood, that repeats well and that agrees with the others"
)
_ENDINGS = {CONVERGED: "The fit converged.", UNCONVERGED: "The fit did not converge.", FAILED: "The fit failed."}


def methods(found: Findings) -> Text:
    """The sample, the model, the choice of k, the checks, and the software and seed that reproduce the result."""
    sentences = [*_sample(found), *_model(found), *choice_of_k(found), *_alternatives(found)]
    if found.stability:
        sentences += _replicates(found, found.stability)
    elif found.settings.k > 1:
        sentences.append("The stability of the clusters was not assessed.")
    if "controls" in found.evidence:
        sentences.append(_controls(found.settings, ControlsResult.of(found.evidence["controls"])))
    if "replicate" in found.evidence:
        n = counted(found.evidence["replicate"]["n_subjects"].values[1], "subject")
        sentences.append(
            f"The same model was fitted afresh in a second cohort of {n}, and its classes were matched to ours. We "
            "compared the matched curves over the times that the cohorts share, allowing for the error of both fits."
        )
    return Text(" ".join([*sentences, *outside(found.evidence), software(found)]))


def _sample(found: Findings) -> Iterator[str]:
    settings, schema, visits = found.settings, found.settings.schema, found.visits
    assert visits is not None
    span = f"{visits.min()} to {visits.max()}" if visits.min() < visits.max() else visits.min()
    who = f"{sample.subjects_phrase(found)} ({span} visit{'s' * int(visits.max() > 1)} each)"
    if schema.time_kind != "position":
        who = f"the trajectories of {listed(schema.y, most=100)} over {schema.time_label} for {who}"
    names = f" ({listed(found.clusters.names, most=100)})" if is_named(found.reported.fit) else ""
    clusters = f"{counted(settings.k, 'cluster')}{names}"
    if found.is_given:
        yield f"We examined a partition, made by other means, of {who} into {clusters}."
    else:
        yield f"We clustered {who} into {clusters}." if settings.k > 1 else f"We modelled {who} as one population."
    if settings.outcome_weights:
        yield f"The outcomes had the weights {listed(f'{weight:g}' for weight in settings.outcome_weights)}."
    if schema.weights:
        yield f"All fits used the survey weights {schema.weights}, scaled to mean 1, and so a pseudo-likelihood."
    yield from sample.exclusions(found.omitted)


def _model(found: Findings) -> Iterator[str]:
    settings = found.settings
    if found.is_given:
        yield "To measure its support, we fitted a method of our own to the same data."
    yield from model.describe_model(settings, found.representation)
    if found.is_given:
        return
    yield _ENDINGS[found.status]
    if found.likelihood and settings.k > 1:
        yield "Each subject was assigned to its most probable cluster."
    yield from model.standard_errors(found.reported.fit, settings)
    if found.event:
        yield from trust.event_check(found.event, settings.k)


def choice_of_k(found: Findings) -> Iterator[str]:
    ours, best = found.settings, found.preferred_k
    if "select_k" not in found.evidence:
        if not found.is_given:
            yield "We fixed the number of clusters, and did not select it by a criterion."
        return
    selection = SelectKResult.of(found.evidence["select_k"])
    tried = selection.ds["k"].values.ravel().tolist()
    by = f", by {listed(CRITERIA[name] for name in best)}" if best else ""
    yield f"We compared {listed(tried, most=100)} clusters{_other_representations(ours, selection.settings)}{by}."
    for k in sorted(set(best.values())):
        named = listed(_SHORT[name] for name in best if best[name] == k)
        yield f"{named[0].upper()}{named[1:]} chose {k}{', which we report' if k == ours.k else ''}."
    if ours.k not in best.values():
        yield f"No criterion chose the {counted(ours.k, 'cluster')} that we report."
    if (p_value := float(selection.ds.get("p_value", np.nan))) <= 1 and selection.ds.attrs["recommended_k"] > 1:
        yield (
            "A Monte Carlo test of classes against unimodal continua, which allowed for the choice of their number, "
            f"gave p = {p_value:.3g}."
        )
    at: dict[str, list[int]] = {}
    for k, structure in zip(tried, selection.ds["structure"].values.ravel().tolist(), strict=True):
        at.setdefault(structure, []).append(k)
    if set(at) != {ours.clusterer.description}:
        yield f"That comparison used {'; '.join(f'{each} at k = {listed(ks, most=100)}' for each, ks in at.items())}."
        if ours.k not in at.get(ours.clusterer.description, []):
            yield "The model that we report was not among them."


def _forms(settings: Settings) -> list[str]:
    return list(dict.fromkeys(model.form(settings, name) for name in settings.representations))


def _other_representations(ours: Settings, theirs: Settings) -> str:
    """A clause on the evidence's representations, if they are not the result's."""
    return "" if ours.representations == theirs.representations else f" with {listed(_forms(theirs))}"


def _alternatives(found: Findings) -> Iterator[str]:
    """The other methods that were fitted, and why one is reported."""
    own, settings = found.reported, found.settings
    if forms := [form for form in _forms(settings) if form != model.form(settings, found.representation)]:
        yield f"We repeated the analysis with other descriptions of the curves ({'; '.join(forms)})."
    others = [each for name, _, each in each_clusterer(own.whole) if name != own.partition.clusterer]
    if others:
        described = "; ".join(each.clusterer.description for each in others)
        yield f"We also clustered the subjects by {counted(len(others), 'other method')}: {described}."
    if found.n_partitions > 1 and not found.is_given:
        yield f"The reported partition {'was our own choice' if own.partition.reason in (CHOSEN, NAMED) else _RULE}."
    if found.rivals:
        titles = listed(model.rival_title(rival.name) for rival in found.rivals)
        yield f"For comparison, we also applied {titles} to all subjects."


def _replicates(found: Findings, stability: Stability) -> Iterator[str]:
    ds, settings = found.reported.whole, found.reported.whole_settings
    yield f"{'Support' if found.is_given else 'Stability'} was assessed with {model.protocol_phrase(ds, settings)}."
    yield "In each, the whole analysis was repeated from fresh starts, and every cluster was compared with its closest"
    yield "counterpart by the Jaccard index."
    if len(stability.terms) > 1 and not found.is_given:
        parts = listed(name for name in TERMS if name in [term.name for term in stability.terms])
        yield "The uncertainty in whether two subjects share a cluster, averaged over pairs, was split into"
        yield f"{parts} variance."
        if settings.weights_given:
            weights = zip(ds["representation"].values, ds["representation_weight"].values, strict=True)
            each = listed(f"{weight:.3g} ({model.form(found.settings, name)})" for name, weight in weights)
            yield f"The representations had the weights {each}."
    unconverged, failed = (np.sum(ds["fit_status"].values == status) for status in (UNCONVERGED, FAILED))
    refits = counted(ds["fit_status"].size, "refit")
    if unconverged or failed:
        yield f"Of {refits}, {unconverged:,} did not converge and {failed:,} failed; none was discarded."
    else:
        yield f"All {refits} converged." if ds["fit_status"].size > 1 else "The one refit converged."


def _controls(ours: Settings, controls: ControlsResult) -> str:
    theirs, ds = controls.settings, controls.ds
    other = theirs.clusterer.description + model.own_options(theirs.clusterer)
    differences = "" if theirs.clusterer == ours.clusterer else f" with {other}"
    differences += _other_representations(ours, theirs)
    pipeline = f"Another pipeline,{differences}, was" if differences else "The pipeline was also"
    if "continuum" in ds.dims:
        return (
            f"{pipeline} run on simulated panels without classes. We compared the log-likelihood of {theirs.k} classes "
            f"with those of {ds.sizes['continuum']} fitted unimodal continua, and calibrated each difference on up to "
            f"{controls.options.n_controls:,} panels drawn from that continuum, stopping by Besag and Clifford's rule. "
            f"The least favourable gave a Monte Carlo p = {ds['p_value'].item():.3g}."
        )
    up_to, rule = ("up to ", ", stopping by Besag and Clifford's rule") if "n_drawn" in ds else ("", "")
    corrected = " and corrected for trying several representations" if ds["representation"].size > 1 else ""
    return (
        f"{pipeline} run on {up_to}{controls.options.n_controls:,} simulated panels from each of several unimodal "
        f"continuous populations with the same visit times{rule}. The test for a gap in density, against the least "
        f"favourable of these controls{corrected}, gave a Monte Carlo p = {ds['p_value'].item():.3g}."
    )


def outside(evidence: Evidence) -> Iterator[str]:
    """The analyses that relate the clusters to other variables."""
    if "predictors" in evidence:
        formula = unquoted(PredictorsResult.of(evidence["predictors"]).options.covariates)
        yield (
            f"With the classes held as fitted, membership was regressed on {formula} by a multinomial logit that "
            "allows for misclassification (Bakk and Kuha's two-step estimator, with Firth's penalty)."
        )
        if "overall_p_value" in evidence["predictors"]:
            yield ("Each predictor was tested over all classes at once, by a robust score test.")
    if "external" in evidence:
        own = ExternalResult.of(evidence["external"]).options
        landmark = "" if own.landmark is None else f" from the landmark {own.landmark:g}"
        adjusted = f", adjusted for {unquoted(own.covariates)}," if own.covariates else ""
        yield (
            f"Cluster labels and smooth functions of continuous scores were compared as predictors of {own.name} "
            f"(a {own.kind} outcome{landmark}){adjusted} by {own.n_folds}-fold cross-validation"
            f"{' over whole groups' if own.grouped else ''}."
        )


def software(found: Findings) -> str:
    versions, seed = dict(found.settings.versions), found.settings.rng
    ours, python = versions.pop("longstab"), versions.pop("python")
    libraries = ", ".join(f"{name} {number}" for name, number in versions.items())
    seeds = {step: rng for step, rng in _seeds(found.evidence) if rng != seed}
    others = f" ({'; '.join(f'{rng} for {step}' for step, rng in seeds.items())})" if seeds else ""
    return f"The analysis used longstab {ours} in Python {python} ({libraries}), with the random seed {seed}{others}."


def _seeds(evidence: Evidence) -> Iterator[tuple[str, object]]:
    if "select_k" in evidence:
        yield "the number of clusters", SelectKResult.of(evidence["select_k"]).settings.rng
    if "controls" in evidence:
        yield "the controls", ControlsResult.of(evidence["controls"]).settings.rng
    if "external" in evidence:
        yield "the cross-validation", ExternalResult.of(evidence["external"]).options.rng
