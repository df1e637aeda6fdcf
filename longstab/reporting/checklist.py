"""``ds.longstab.checklist()``: five headings on the strength of the evidence. `paper.guideline` has GRoLTS."""

from __future__ import annotations

from textwrap import indent
from typing import NamedTuple

import xarray as xr

from longstab.reporting import details, model
from longstab.reporting.document import Audience, as_text
from longstab.reporting.findings import Findings, find
from longstab.reporting.summary import describe
from longstab.results.evidence import Evidence
from longstab.results.partition import each_clusterer
from longstab.results.slicing import current
from longstab.results.sources import n_distinct
from longstab.results.text import Text, listed
from longstab.results.verdicts import verdicts


class Check(NamedTuple):
    is_done: bool
    text: str


def checklist(ds: xr.Dataset, evidence: Evidence) -> Text:
    lines = []
    for number, (title, checks) in enumerate(sections(find(current(ds), evidence)).items(), 1):
        lines.append(f"{number}. {title}")
        lines += [f"   {'done' if done else 'MISSING':9}{indent(text, ' ' * 12).lstrip()}" for done, text in checks]
    return Text("\n".join([*lines, "Done means examined, not passed."]))


def sections(found: Findings) -> dict[str, list[Check]]:
    ds, settings = found.reported.whole, found.reported.whole_settings
    audience = Audience(done=frozenset(found.evidence))

    def evidence(name: str, missing: str) -> Check:
        if name in found.evidence:
            return Check(True, as_text(describe(found.evidence[name], audience)))
        return Check(False, f"{missing} Run longstab.{name} and pass its result as {name}=.")

    each = "; ".join(
        f"{clusterer} on {name}: {word}" if clusterer else f"{name}: {word}"
        for clusterer, member, _ in each_clusterer(ds)
        for name, word in zip(ds["representation"].values, verdicts(member), strict=True)
    )
    protocol = model.protocol_phrase(ds, settings)
    uncertainty = details.SUPPORT if found.is_given else details.uncertainty(found)
    if are_compared := n_distinct(ds, settings) > 1:
        representations = f"Compared {listed(ds['representation'].values)}."
    else:
        representations = "Only one distinct representation was used. Add one that describes the curves differently."
    return {
        "Claim": [
            Check(not found.is_given, f"A repeatable segmentation? {each}."),
            Check("controls" in found.evidence, "Density structure beyond a continuum? See the controls (3)."),
            Check("external" in found.evidence, "Latent classes? They always need outside evidence (5) as well."),
            evidence("select_k", f"k = {settings.k} was taken as given, and not compared with k = 1."),
        ],
        "Perturbation protocol": [
            Check(model.resamples(settings), f"{protocol}, each refitted from fresh starts."),
            Check(True, " ".join([uncertainty, *details.cautions(found, audience)])),
        ],
        "Controls": [evidence("controls", "The pipeline has not been run on populations without classes.")],
        "Representations and individuals": [
            Check(are_compared, " ".join([representations, *details.twins(settings)])),
            Check(True, f"{details.individuals(ds)} ds.longstab.subjects() names them."),
        ],
        "Outside evidence": [
            evidence("external", "No outside variable has been tested against a continuous score."),
            *([evidence("replicate", "")] if "replicate" in found.evidence else []),
        ],
    }
