"""``ds.longstab.summary()``: the short summary of a fit, and the way to that of every other kind of result."""

from __future__ import annotations

from dataclasses import replace
from importlib import import_module

import numpy as np
import xarray as xr

from longstab.reporting import advice, curves, misfit, model, sample, trust
from longstab.reporting.details import details
from longstab.reporting.document import Audience, Block, Entry, as_text
from longstab.reporting.findings import Findings, find
from longstab.results import kinds
from longstab.results.evidence import Evidence
from longstab.results.partition import judged_once
from longstab.results.text import Text, unquoted


@judged_once()
def summary(ds: xr.Dataset, evidence: Evidence, audience: Audience, with_details: bool = False) -> Text:
    """Of a result of any kind."""
    audience = replace(audience, done=audience.done | set(evidence))
    if not isinstance(kinds.read(ds), kinds.WithFits):
        return as_text(describe(ds, audience))
    found = find(ds, evidence)
    entries = headline(found, audience)
    blocks: list[Block] = [entries.pop("Model"), Entry("Finding", entries.pop("Finding"))]
    blocks += curves.cluster_tables(found)
    blocks += [text if heading == "Data" else Entry(heading, text) for heading, text in entries.items()]
    return as_text([*blocks, "", *details(found, audience)] if with_details else blocks)


def describe(ds: xr.Dataset, audience: Audience) -> list[Block]:
    """A result that holds no fits. Each such kind has a module of its name in `summaries`."""
    result = kinds.read(ds)
    return list(import_module(f"longstab.reporting.summaries.{result.kind}").describe(result, audience))


def headline(found: Findings, audience: Audience) -> dict[str, str]:
    """The lines of the short summary by their headings, without those that have nothing to say."""
    sentences = {
        "Model": _model(found),
        "Finding": list(curves.describe_clusters(found)) or ["See the table."],
        "Fit": [misfit.sentence(found.residuals, audience, len(found.curves) > 1)] if found.residuals else [],
        "Trust": trust.trust(found),
        "Doubt": trust.doubt(found),
        "Caution": trust.caution(found, audience),
        "Data": [*sample.omissions(found.omitted, audience.ids), *found.settings.schema.notes],
        "Next": [advice.advice(found, advice.next_step(found), audience)],
    }
    return {heading: text for heading, each in sentences.items() if (text := " ".join(each))}


def _model(found: Findings) -> list[str]:
    settings, likelihood = found.settings, found.likelihood
    lead = f"{sample.subjects_phrase(found)}, k = {settings.k}"
    if found.is_given:
        return [f"{lead}; the labels that you gave."]
    method = model.method_phrase(settings, found.representation)
    method += f", adjusted for {unquoted(settings.covariates)}" if settings.covariates else ""
    method += f", with the survey weights {settings.schema.weights}" if settings.schema.weights else ""
    sentences = [f"{lead}; {method}.", *model.families(settings), *model.runners_up(settings)]
    if found.n_partitions > 1:
        sentences.append(f"Of {found.n_partitions} partitions that were fitted, this is the one to report.")
    if likelihood and not found.is_part:
        entropy = "" if np.isnan(likelihood.entropy) else f", entropy {likelihood.entropy:.2f}"
        sentences.append(f"BIC {likelihood.bic:.1f}{entropy}.")
    return sentences
