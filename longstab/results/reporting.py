"""For a paper: what the evidence covers, and how the analysis was done."""

from __future__ import annotations

from collections.abc import Iterator
from textwrap import indent
from typing import Any

import numpy as np
import xarray as xr

from longstab.results import summary
from longstab.results.selection import current, kind, settings
from longstab.results.text import Text, counted, listed

Evidence = dict[str, xr.Dataset]


def given_evidence(ds: xr.Dataset, **evidence: xr.Dataset | None) -> Evidence:
    """The evidence that was passed, each of the kind that its name says, and about this result."""
    given = {name: result for name, result in evidence.items() if result is not None}
    for name, result in given.items():
        if kind(result) != name:
            raise ValueError(f"{name}= takes the result of longstab.{name}, but this one is from {kind(result)}.")
        ours, theirs = (_question(settings(each), name) for each in (ds, result))
        if ours != theirs:
            raise ValueError(f"{name}= was run with {theirs}, and this result with {ours}. Run it again with those.")
    return given


def _question(options: dict[str, Any], name: str) -> str:
    """What evidence must share with a result to bear on it."""
    outcomes = f"y={options['schema']['y']}"
    return outcomes if name == "select_k" else f"{outcomes} and k={options['k']}"


def checklist_sections(ds: xr.Dataset, verdicts: dict[str, str]) -> dict[str, list[tuple[bool, str]]]:
    """Five headings, each with items that are done or missing. ``verdicts`` describe the evidence, by its kind."""
    ds = current(ds)
    options = settings(ds)

    def evidence(name: str, missing: str) -> tuple[bool, str]:
        return name in verdicts, verdicts.get(name, f"{missing} Run longstab.{name} and pass its result as {name}=.")

    each = zip(ds["representation"].values, summary.verdicts(ds), strict=True)
    if compared := summary.n_distinct(ds, options) > 1:
        representations = f"Compared {listed(ds['representation'].values)}."
    else:
        representations = "Only one distinct representation was used. Add one that describes the curves differently."
    return {
        "Claim": [
            (True, f"A repeatable segmentation? {'; '.join(f'{name}: {word}' for name, word in each)}."),
            ("controls" in verdicts, "Density structure beyond a continuum? See the controls (3)."),
            ("external" in verdicts, "Latent classes? They always need outside evidence (5) as well."),
            evidence("select_k", f"k = {options['k']} was taken as given, and not compared with k = 1."),
        ],
        "Perturbation protocol": [
            (summary.resamples(options), f"{summary.protocol_phrase(ds, options)}, each refitted from fresh starts."),
            (True, " ".join([summary.sources(ds, options), *summary.cautions(ds, options)])),
        ],
        "Controls": [evidence("controls", "The pipeline has not been run on populations without classes.")],
        "Representations and individuals": [
            (compared, " ".join([representations, *summary.twins(options)])),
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
    return ", ".join(f"{name}={text}" for name, text in shown.items() if text not in ("None", "[]"))


def _with_options(component: dict[str, Any]) -> str:
    chosen = _options(component["options"])
    return f"{component['description']} [{chosen}]" if chosen else str(component["description"])


def _data(ds: xr.Dataset, options: dict[str, Any]) -> Iterator[str]:
    schema, visits = options["schema"], ds["n_visits"].values
    span = f"{visits.min()} to {visits.max()}" if visits.min() < visits.max() else visits.min()
    who = f"{summary.subjects_phrase(ds, options)} ({span} observations each)"
    if schema["time_kind"] != "position":
        since = " since the first visit" if schema["since_first_visit"] else ""
        who = f"the trajectories of {listed(schema['y'])} over {schema['time']}{since} for {who}"
    yield f"We clustered {who} into k = {options['k']} clusters."
    if options["outcome_weights"]:
        yield f"The outcomes had the weights {listed(f'{weight:g}' for weight in options['outcome_weights'])}."
    yield from summary.data_notes(ds, options)


def _pipeline(ds: xr.Dataset, options: dict[str, Any]) -> Iterator[str]:
    described = "; ".join(f"{name}, {_with_options(each)}" for name, each in options["representations"].items())
    yield f"We used {counted(ds.sizes['representation'], 'representation')}: {described}."
    yield f"Clusters were fitted by {_with_options(options['clusterer'])}."
    yield summary.choice(options) or ""
    yield f"Stability was assessed with {summary.protocol_phrase(ds, options)}."
    yield "In each, every representation and the clusterer were refitted from fresh starts."
    yield "With C the share of replicates that place a pair of subjects together, we report, averaged over pairs,"
    if ds.sizes["representation"] == 1:
        yield "C(1 - C) (sampling variance)."
    else:
        weights = zip(ds["representation"].values, ds["representation_weight"].values, strict=True)
        yield "the mean over representations of C(1 - C) (sampling variance) and the variance of C over them"
        yield f"(representation variance), with the weights {listed(f'{w:.3g} ({name})' for name, w in weights)}."
        yield from summary.twins(options)
    unconverged, failed = (np.sum(ds["fit_status"].values == code) for code in (1, 2))
    refits = counted(ds["fit_status"].size, "refit")
    if unconverged or failed:
        yield f"Of {refits}, {unconverged:,} did not converge and {failed:,} failed; none was discarded."
    else:
        yield f"All {refits} converged."


def _evidence(evidence: Evidence) -> Iterator[str]:
    if "select_k" in evidence:
        tried = evidence["select_k"]["k"].values.ravel()
        yield f"We compared k = {listed(tried, most=100)} (rng={settings(evidence['select_k'])['rng']})."
    if "controls" in evidence:
        own = settings(evidence["controls"])
        yield (
            f"The pipeline was also run on {own['n_controls']:,} simulated panels from each of several unimodal "
            f"continuous populations with the same visit times (rng={own['rng']}). The test for a gap in density, "
            "against the least favourable of these controls and corrected for trying several representations, gave "
            f"a Monte Carlo p = {evidence['controls']['p_value'].item():.3g}."
        )
    if "external" in evidence:
        own = settings(evidence["external"])
        landmark = "" if own["landmark"] is None else f" from the landmark {own['landmark']:g}"
        adjusted = f", adjusted for {own['covariates']}," if own["covariates"] else ""
        yield (
            f"Cluster labels and smooth functions of continuous scores were compared as predictors of {own['outcome']} "
            f"(a {own['kind']} outcome{landmark}){adjusted} by {own['n_folds']}-fold cross-validation"
            f"{' over whole groups' if own['grouped'] else ''} (rng={own['rng']})."
        )


def methods(ds: xr.Dataset, evidence: Evidence) -> Text:
    """A methods paragraph, with the settings, versions and seed that reproduce the result."""
    ds = current(ds)
    options = settings(ds)
    versions = dict(options["versions"])
    software = (
        f"The analysis used longstab {versions.pop('longstab')} "
        f"({', '.join(f'{name} {number}' for name, number in versions.items())}) with the seed rng={options['rng']}."
    )
    return Text(" ".join(filter(None, [*_data(ds, options), *_pipeline(ds, options), *_evidence(evidence), software])))
