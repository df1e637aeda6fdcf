"""For a paper: what the evidence covers, and how the analysis was done."""

from __future__ import annotations

from typing import Any

import xarray as xr

from longstab.results import summary
from longstab.results.selection import current, kind, settings
from longstab.results.text import Text, counted, listed

Evidence = dict[str, xr.Dataset]


def given_evidence(ds: xr.Dataset, **evidence: xr.Dataset | None) -> Evidence:
    """The evidence that was passed, each of the kind that its name says."""
    given = {name: result for name, result in evidence.items() if result is not None}
    for name, result in given.items():
        if kind(result) != name:
            raise ValueError(f"{name}= takes the result of longstab.{name}, but this one is from {kind(result)}.")
    k = settings(ds)["k"]
    if "controls" in given and (other := settings(given["controls"]).get("k", k)) != k:
        raise ValueError(f"The controls were run with k={other}, and this result with k={k}. Run them with k={k}.")
    return given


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
            (True, f"A repeatable segmentation: {', '.join(f'{name} {word}' for name, word in each)}."),
            ("controls" in verdicts, "Density structure beyond a continuum: this rests on the controls (3)."),
            ("external" in verdicts, "Latent classes: these always need outside evidence (5) as well."),
            evidence("select_k", f"k = {options['k']} was taken as given, and not compared with k = 1."),
        ],
        "Perturbation protocol": [
            (True, f"{summary.protocol_phrase(ds, options)}; everything learnt from the data was refitted each time."),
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
        lines += [
            f"   {'done   ' if done else 'MISSING'}  " + text.replace("\n", "\n" + " " * 12) for done, text in items
        ]
    return Text("\n".join([*lines, "Done means examined, not passed."]))


def _with_options(component: dict[str, Any]) -> str:
    chosen = ", ".join(f"{name}={value}" for name, value in component["options"].items() if value is not None)
    return f"{component['description']} [{chosen}]" if chosen else str(component["description"])


def methods(ds: xr.Dataset, evidence: Evidence) -> Text:
    """A methods paragraph, with the settings, versions and seed that reproduce the result."""
    ds = current(ds)
    options = settings(ds)
    schema, visits, versions = options["schema"], ds["n_visits"].values, dict(options["versions"])
    weights = zip(ds["representation"].values, ds["representation_weight"].values, strict=True)
    described = "; ".join(f"{name}, {_with_options(each)}" for name, each in options["representations"].items())
    span = f"{visits.min()} to {visits.max()}" if visits.min() < visits.max() else visits.min()
    time = schema["time"] + (" since the first visit" if schema["since_first_visit"] else "")
    status = ds["fit_status"].values
    sentences = [
        f"We clustered the trajectories of {listed(schema['y'])} over {time} for "
        f"{summary.subjects_phrase(ds, options)} ({span} observations each) into k = {options['k']} clusters.",
        f"The outcomes were weighted as {options['outcome_weights']}." if options["outcome_weights"] else None,
        *summary.data_notes(ds, options),
        f"We used {counted(ds.sizes['representation'], 'representation')} of the trajectories ({described}).",
        f"The clusterer was: {_with_options(options['clusterer'])}.",
        options["clusterer"]["reason"],
        f"Stability was assessed with {summary.protocol_phrase(ds, options)}, shared by all representations. In each, "
        "the representation and the clusterer were refitted from fresh starts, and every subject was assigned.",
        "With C the share of replicates that place a pair of subjects together, we report the mean over "
        "representations of C(1 − C) (sampling variance) and the variance of C over representations (representation "
        "variance), each averaged over pairs.",
        f"The representations had the weights {listed(f'{w:.3g} ({name})' for name, w in weights)}.",
        *summary.twins(options),
        f"Of {counted(status.size, 'refit')}, {(status == 1).sum():,} did not converge and {(status == 2).sum():,} "
        "failed; none was discarded.",
    ]
    if "select_k" in evidence:
        tried = evidence["select_k"]["k"].values.ravel()
        sentences.append(f"We compared k = {listed(tried, most=100)} by information criteria and stability.")
    if "controls" in evidence:
        sentences.append(
            "The same pipeline was run on simulated panels from unimodal continuous populations with the same visit "
            f"times (Monte Carlo p = {evidence['controls']['p_value'].item():.3g} against these controls)."
        )
    if "external" in evidence:
        sentences.append("Cluster labels and continuous scores were compared, out of sample, on an outside variable.")
    sentences.append(
        f"The analysis used longstab {versions.pop('longstab')} "
        f"({', '.join(f'{name} {number}' for name, number in versions.items())}) with the seed rng={options['rng']}."
    )
    return Text(" ".join(filter(None, sentences)))
