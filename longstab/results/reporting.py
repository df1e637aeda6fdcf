"""For a paper: what the evidence covers, and how the analysis was done."""

from __future__ import annotations

from collections.abc import Iterator
from textwrap import indent
from typing import Any

import numpy as np
import xarray as xr

from longstab.engine.settings import Settings
from longstab.results import fit_summary, summary
from longstab.results.kinds import ControlsSettings, ExternalQuestion
from longstab.results.selection import current, kind, own_settings, settings_of, with_subjects
from longstab.results.text import Text, counted, listed
from longstab.specs import Record

Evidence = dict[str, xr.Dataset]
LEARNT = "membership_terms", "families"  # A clusterer records these, and nobody sets them.


def given_evidence(ds: xr.Dataset, **evidence: xr.Dataset | None) -> Evidence:
    """The evidence that was passed, each of the kind that its name says, and about this result."""
    given = {name: result for name, result in evidence.items() if result is not None}
    for name, result in given.items():
        if kind(result) != name:
            raise ValueError(f"{name}= takes the result of longstab.{name}, but this one is from {kind(result)}.")
        ours, theirs = (_question(each, name) for each in (ds, result))
        if ours != theirs:
            raise ValueError(f"{name}= was run with {theirs}, and this result with {ours}. Run it again with those.")
    return given


def _question(ds: xr.Dataset, name: str) -> str:
    """What evidence must share with a result to bear on it."""
    settings = own_settings(ds, ExternalQuestion) if kind(ds) == "external" else settings_of(ds)
    outcomes = f"y={list(settings.schema.y)}"
    return outcomes if name == "select_k" else f"{outcomes} and k={settings.k}"


def checklist_sections(ds: xr.Dataset, verdicts: dict[str, str]) -> dict[str, list[tuple[bool, str]]]:
    """Five headings, each with items that are done or missing. ``verdicts`` describe the evidence, by its kind."""
    ds = current(ds)
    settings = settings_of(ds)

    def evidence(name: str, missing: str) -> tuple[bool, str]:
        return name in verdicts, verdicts.get(name, f"{missing} Run longstab.{name} and pass its result as {name}=.")

    each = zip(ds["representation"].values, summary.verdicts(ds), strict=True)
    if compared := summary.n_distinct(ds, settings) > 1:
        representations = f"Compared {listed(ds['representation'].values)}."
    else:
        representations = "Only one distinct representation was used. Add one that describes the curves differently."
    return {
        "Claim": [
            (True, f"A repeatable segmentation? {'; '.join(f'{name}: {word}' for name, word in each)}."),
            ("controls" in verdicts, "Density structure beyond a continuum? See the controls (3)."),
            ("external" in verdicts, "Latent classes? They always need outside evidence (5) as well."),
            evidence("select_k", f"k = {settings.k} was taken as given, and not compared with k = 1."),
        ],
        "Perturbation protocol": [
            (summary.resamples(settings), f"{summary.protocol_phrase(ds, settings)}, each refitted from fresh starts."),
            (True, " ".join([summary.sources(ds, settings), *summary.cautions(ds, settings)])),
        ],
        "Controls": [evidence("controls", "The pipeline has not been run on populations without classes.")],
        "Representations and individuals": [
            (compared, " ".join([representations, *summary.twins(settings)])),
            (True, f"{summary.individuals(ds)} ds.longstab.subjects() names them."),
        ],
        "Outside evidence": [evidence("external", "No outside variable has been tested against a continuous score.")],
    }


def checklist(ds: xr.Dataset, verdicts: dict[str, str]) -> Text:
    """`checklist_sections` as text."""
    lines = []
    for number, (title, items) in enumerate(checklist_sections(ds, verdicts).items(), 1):
        lines.append(f"{number}. {title}")
        lines += [f"   {'done' if done else 'MISSING':9}{indent(text, ' ' * 12).lstrip()}" for done, text in items]
    return Text("\n".join([*lines, "Done means examined, not passed."]))


def _shown(value: Any) -> str:
    """An option from its JSON record, as it would be typed."""
    match value:
        case {"type": name, "options": options} | {"class": name, "parameters": options}:
            return f"{name.rpartition('.')[2]}({_options(options)})"
        case {"class": name}:
            return str(name)
        case {"dict": items}:
            return "{" + ", ".join(f"{key}: {_shown(item)}" for key, item in items) + "}"
        case {"tuple": items} | [*items]:
            return f"[{', '.join(map(_shown, items))}]"
    return str(value)


def _options(options: dict[str, Any]) -> str:
    """The options that are set. The description says whether curves were centred or normalised."""
    shown = {name: _shown(value) for name, value in options.items() if name not in ("center", "normalize") or value}
    return ", ".join(
        f"{name}={text}" for name, text in shown.items() if name not in LEARNT and text not in ("None", "[]")
    )


def _with_options(component: Record) -> str:
    chosen = _options(component.options)
    return f"{component.description} [{chosen}]" if chosen else component.description


def _data(ds: xr.Dataset, settings: Settings) -> Iterator[str]:
    schema, visits = settings.schema, ds["n_visits"].values
    span = f"{visits.min()} to {visits.max()}" if visits.min() < visits.max() else visits.min()
    who = f"{summary.subjects_phrase(ds, settings)} ({span} observations each)"
    if schema.time_kind != "position":
        since = " since the first visit" if schema.since_first_visit else ""
        who = f"the trajectories of {listed(schema.y)} over {schema.time}{since} for {who}"
    yield f"We clustered {who} into k = {counted(settings.k, 'cluster')}."
    if settings.outcome_weights:
        yield f"The outcomes had the weights {listed(f'{weight:g}' for weight in settings.outcome_weights)}."
    yield from summary.data_notes(ds, settings)


def _pipeline(ds: xr.Dataset, settings: Settings) -> Iterator[str]:
    described = "; ".join(f"{name}, {_with_options(each)}" for name, each in settings.representations.items())
    yield f"We used {counted(ds.sizes['representation'], 'representation')}: {described}."
    yield f"Clusters were fitted by {_with_options(settings.clusterer)}."
    yield summary.choice(settings) or ""
    yield from summary.families(settings)
    yield from _one_fit(ds.isel(representation=0), settings) if kind(ds) == "fit" else _replicates(ds, settings)


def _one_fit(fit: xr.Dataset, settings: Settings) -> Iterator[str]:
    if fit["log_likelihood"].notnull():
        yield "Each subject was assigned to its most probable cluster. BIC takes n as the number of fitted subjects."
    yield from fit_summary.error_notes(fit, settings)
    yield "The fit did not converge." if fit["reference_status"] else "The fit converged."
    if settings.k > 1:
        yield "The stability of the clusters was not assessed."


def _replicates(ds: xr.Dataset, settings: Settings) -> Iterator[str]:
    yield f"Stability was assessed with {summary.protocol_phrase(ds, settings)}."
    yield "In each, every representation and the clusterer were refitted from fresh starts."
    yield "With C the share of replicates that place a pair of subjects together, we report, averaged over pairs,"
    if ds.sizes["representation"] == 1:
        yield "C(1 - C) (sampling variance)."
    else:
        weights = zip(ds["representation"].values, ds["representation_weight"].values, strict=True)
        yield "the mean over representations of C(1 - C) (sampling variance) and the variance of C over them"
        yield f"(representation variance), with the weights {listed(f'{w:.3g} ({name})' for name, w in weights)}."
        yield from summary.twins(settings)
    unconverged, failed = (np.sum(ds["fit_status"].values == code) for code in (1, 2))
    refits = counted(ds["fit_status"].size, "refit")
    if unconverged or failed:
        yield f"Of {refits}, {unconverged:,} did not converge and {failed:,} failed; none was discarded."
    else:
        yield f"All {refits} converged."


def _other_representations(ours: Settings, theirs: Settings) -> str:
    """A clause on the evidence's representations, if they are not the result's."""
    if ours.representations == theirs.representations:
        return ""
    return f" on {listed(f'{name} ({_with_options(each)})' for name, each in theirs.representations.items())}"


def _choice_of_k(settings: Settings, selection: xr.Dataset) -> Iterator[str]:
    theirs, tried = settings_of(selection), selection["k"].values.ravel().tolist()
    yield f"We compared k = {listed(tried, most=100)} (rng={theirs.rng}){_other_representations(settings, theirs)}."
    # Format 1 has one structure for all k.
    structures = np.broadcast_to(selection.get("structure", theirs.clusterer.description), len(tried)).tolist()
    if set(structures) == {settings.clusterer.description}:
        return
    at: dict[str, list[int]] = {}
    for k, structure in zip(tried, structures, strict=True):
        at.setdefault(structure, []).append(k)
    yield f"That comparison used {'; '.join(f'{each} at k = {listed(ks, most=100)}' for each, ks in at.items())}."
    if settings.k not in at.get(settings.clusterer.description, []):
        yield "The model that we report was not among them."


def _controls(settings: Settings, controls: xr.Dataset) -> Iterator[str]:
    theirs, n_panels = settings_of(controls), own_settings(controls, ControlsSettings).n_controls
    clusterer = "" if theirs.clusterer == settings.clusterer else f" with {_with_options(theirs.clusterer)}"
    differences = clusterer + _other_representations(settings, theirs)
    pipeline = f"Another pipeline,{differences}, was" if differences else "The pipeline was also"
    yield (
        f"{pipeline} run on {n_panels:,} simulated panels from each of several unimodal "
        f"continuous populations with the same visit times (rng={theirs.rng}). The test for a gap in density, "
        "against the least favourable of these controls and corrected for trying several representations, gave "
        f"a Monte Carlo p = {controls['p_value'].item():.3g}."
    )


def _evidence(settings: Settings, evidence: Evidence) -> Iterator[str]:
    if "select_k" in evidence:
        yield from _choice_of_k(settings, evidence["select_k"])
    if "controls" in evidence:
        yield from _controls(settings, evidence["controls"])
    if "external" in evidence:
        own = own_settings(evidence["external"], ExternalQuestion)
        landmark = "" if own.landmark is None else f" from the landmark {own.landmark:g}"
        adjusted = f", adjusted for {own.covariates}," if own.covariates else ""
        yield (
            f"Cluster labels and smooth functions of continuous scores were compared as predictors of {own.outcome} "
            f"(a {own.kind} outcome{landmark}){adjusted} by {own.n_folds}-fold cross-validation"
            f"{' over whole groups' if own.grouped else ''} (rng={own.rng})."
        )


def methods(ds: xr.Dataset, evidence: Evidence) -> Text:
    """A methods paragraph, with the settings, versions and seed that reproduce the result."""
    ds = with_subjects(ds)
    settings = settings_of(ds)
    versions = dict(settings.versions)
    software = (
        f"The analysis used longstab {versions.pop('longstab')} "
        f"({', '.join(f'{name} {number}' for name, number in versions.items())}) with the seed rng={settings.rng}."
    )
    sentences = [*_data(ds, settings), *_pipeline(ds, settings), *_evidence(settings, evidence), software]
    return Text(" ".join(filter(None, sentences)))
