"""The result of `select_k` in words: one answer, and then each criterion's own."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from longstab.reporting import model, trust
from longstab.reporting.document import Audience, Block, Items, Table
from longstab.reporting.findings import EventCheck
from longstab.reporting.sample import simulation_notes
from longstab.reporting.summaries.continuum import fit_continuum
from longstab.results.kinds import SelectKResult
from longstab.results.text import counted, figure, listed, p_phrase
from longstab.results.verdicts import overlap
from longstab.selection.criteria import CRITERIA, likelihood_choices
from longstab.statistics.sequential import LEVEL

NAMES = {"bic": "BIC", "icl": "ICL", "lrt": "the likelihood-ratio test", "relative_stability": "relative stability"}
COLUMNS = {
    "BIC": ("bic", ".1f"),
    "ICL": ("icl", ".1f"),
    "LRT p": ("lrt_p_value", ".2f"),
    "entropy": ("entropy", ".2f"),
    "min APPA": ("appa", ".2f"),
    "min OCC": ("occ", ""),
    "smallest": ("smallest_class", ".0%"),
    "min Jaccard": ("jaccard", ".2f"),
    "PAC": ("pac", ".2f"),
    "rel. stability": ("relative_stability", "+.2f"),
    "event p": ("event_p_value", ".3f"),
}


def describe(result: SelectKResult, audience: Audience) -> Iterator[Block]:
    """The answer, each criterion's choice, whether they agree, and the figures."""
    result.require_whole()
    ds, at = result.ds, dict[str, list[int]]()
    for k, structure in zip(ds["k"].values.tolist(), ds["structure"].values.tolist(), strict=True):
        at.setdefault(structure, []).append(k)
    structure = "the model changes with k" if len(at) > 1 else result.settings.clusterer.description
    yield from _answer(ds, audience)
    yield f"{counted(ds.sizes['subject'], 'subject')}, k = {listed(ds['k'].values)}; {structure}."
    yield from model.choice_of_family(result.settings, audience)
    if len(at) > 1:
        yield Items([f"k = {listed(ks)}: {structure}" for structure, ks in at.items()])
        yield (
            "These are the models that the stability analysis takes. So BIC and ICL compare models that differ in more "
            "than k. A likelihood-ratio test gives both of its models the larger k's structure."
        )
    yield from _choices(ds)
    yield from _doubts(ds)
    yield Table(_columns(ds))
    yield from _without_event(ds)
    yield (
        "* marks a criterion's choice. Relative stability is the mean ARI less that of the most stable control without "
        "classes."
    )
    run = audience.typed("Run longstab.controls", "Use --controls")
    advice = (
        "" if "controls" in audience.done or _is_tested(ds) else f" {run} at the chosen k before speaking of classes."
    )
    yield f"Likelihood criteria count normal components, and a skewed continuum needs several.{advice}"
    yield from simulation_notes(result)


def _is_tested(ds: xr.Dataset) -> bool:
    return "p_value" in ds and bool(ds["p_value"].notnull())


def _answer(ds: xr.Dataset, audience: Audience) -> Iterator[str]:
    """A file of format 2 has none, and nor has a result in which no criterion was computed."""
    if "recommended_k" not in ds.attrs:
        return
    k, name, p_value = ds.attrs["recommended_k"], ds.attrs["recommended_representation"], ds["p_value"].item()
    otherwise = f"To describe the subjects without classes, {fit_continuum(audience)}."
    if k == 1:
        yield f"Report k = 1 on {name}: no split into groups describes the data better. {otherwise}"
        return
    lead = f"As groups, report k = {k} on {name}."
    if not _is_tested(ds):
        yield f"{lead} Whether they are more than cuts of a continuum was not tested."
    elif p_value <= LEVEL:
        yield f"{lead} They are more than cuts of a continuum ({p_phrase(p_value)})."
    else:
        doubt = f"There is no evidence that they are more than cuts of a continuum ({p_phrase(p_value)})."
        yield f"{lead} {doubt} {otherwise}"


def _choices(ds: xr.Dataset) -> Iterator[Block]:
    best = pd.DataFrame(ds["best_k"].values, ds["criterion"].values, ds["representation"].values)
    given = best.dropna(how="all")
    chosen = np.unique(given.to_numpy()[given.notna()])
    if len(chosen) == 1:
        every = " in every representation" if given.shape[1] > 1 and given.notna().to_numpy().all() else ""
        yield f"k = {chosen[0]:g} is the choice of {listed(NAMES[name] for name in given.index)}{every}."
    elif len(chosen):
        spread = {"criteria": given.nunique().max(), "representations": given.nunique(axis=1).max()}
        yield f"The {listed(what for what, most in spread.items() if most > 1) or 'criteria'} disagree:"
        for criterion, row in given.iterrows():
            each = (f"k = {k:g} ({', '.join(row.index[row == k])})" for k in np.sort(row.dropna().unique()))
            yield Items([f"{NAMES[str(criterion)]}: {'; '.join(each)}"])
    if missing := [NAMES[name] for name in best.index if name not in given.index]:
        yield f"Not computed, for want of a likelihood or because it was switched off: {listed(missing)}."
    if (largest := ds["k"].values.max()) in chosen:
        yield f"k = {largest} is the largest candidate, so a larger one may do better."


def _doubts(ds: xr.Dataset) -> Iterator[str]:
    """For each k above 1 that a criterion chose, whether it could be the event's work."""
    if "event_p_value" not in ds:
        return
    alone = ds["bic_without_event"]
    for k in np.intersect1d(ds["k"].values[1:], ds["best_k"].values).astype(int):
        gains = alone.sel(k=1) - alone.sel(k=slice(2, k)).min("k")
        for name in ds["representation"].values[(ds["best_k"] == k).any("criterion").values]:
            p_value = ds["event_p_value"].sel(k=k, representation=name).item()
            check = EventCheck(p_value, gains.sel(representation=name).item())
            where = f"At k = {k}" + f" in {name}" * (ds.sizes["representation"] > 1)
            yield " ".join([f"{where}:", *[f"{trust.NOT_CLAIMED}."] * check.withholds, *trust.event_check(check, k)])


def _without_event(ds: xr.Dataset) -> Iterator[Block]:
    names = {str(name): str(name).removesuffix("_without_event") for name in ds if str(name).endswith("_without_event")}
    if names:
        alone = ds[list(names)].rename(names)
        choices = likelihood_choices(alone)
        alone["best_k"] = xr.DataArray(
            choices, {"criterion": list(CRITERIA[:3]), "representation": ds["representation"]}
        )
        yield Table(_columns(alone), "Without the event:")


def _columns(ds: xr.Dataset) -> dict[str, list[str]]:
    rows = [(name, k) for name in ds["representation"].values for k in ds["k"].values]
    columns = {"representation": [name if k == 1 else "" for name, k in rows], "k": [str(k) for _, k in rows]}
    for heading, (name, form) in COLUMNS.items():
        if name not in ds:
            continue
        values = ds[name].min("cluster") if "cluster" in ds[name].dims else ds[name]
        criterion = name.removesuffix("_p_value")
        best = ds["best_k"].reindex(criterion=[criterion]).values[0]
        if values.notnull().any():
            cells = zip(values.values.flat, (best[:, None] == ds["k"].values).flat, strict=True)
            columns[heading] = [_cell(name, value, form) + "*" * int(m) for value, m in cells]
    for m in np.flatnonzero(ds["continuum_bic"].notnull())[::-1] if "continuum_bic" in ds else ():
        row = {"representation": "", "k": "continuum", "BIC": f"{ds['continuum_bic'].values[m]:.1f}"}
        for heading, column in columns.items():
            column.insert((m + 1) * ds.sizes["k"], row.get(heading, "-"))
    return columns


def _cell(name: str, value: float, form: str) -> str:
    if np.isnan(value):
        return "-"
    return figure(value) if name == "occ" else format(overlap(value) if name == "jaccard" else value, form)
