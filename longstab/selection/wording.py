"""The result of `select_k` in words. Where criteria disagree it says so, and takes no vote."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from longstab.null_models.dataset import notes, require_whole
from longstab.results import settings_of
from longstab.results.event import doubts
from longstab.results.summary import outcome_model
from longstab.results.text import RUN_CONTROLS, counted, figure, listed, table
from longstab.results.verdicts import overlap
from longstab.selection.criteria import CRITERIA, likelihood_choices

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


def describe(ds: xr.Dataset) -> str:
    """Each criterion's choice, whether they agree, and the figures."""
    require_whole(ds)
    structures, settings = _structures(ds), settings_of(ds)
    model = "the model changes with k" if structures else settings.clusterer.description
    lines = [
        f"{counted(ds.sizes['subject'], 'subject')}, k = {listed(ds['k'].values)}; {model}.",
        *filter(None, [outcome_model(settings)]),
        *_models(structures),
        *_choices(ds),
        *_doubts(ds),
        "",
        *table(_columns(ds)),
        "",
        *_without_event(ds),
        "* marks a criterion's choice. Relative stability is the mean ARI less that of the most stable control "
        "without classes.",
        f"Likelihood criteria count normal components, and a skewed continuum needs several.{RUN_CONTROLS}",
        *notes(ds),
    ]
    return "\n".join(lines)


def _structures(ds: xr.Dataset) -> dict[int, str]:
    """Each k's model, or nothing if they are all the same, as they are in format 1."""
    models = ds["structure"].values.tolist() if "structure" in ds else []
    return dict(zip(ds["k"].values.tolist(), models, strict=True)) if len(set(models)) > 1 else {}


def _models(structures: dict[int, str]) -> Iterator[str]:
    for model in dict.fromkeys(structures.values()):
        yield f"  k = {listed(k for k, own in structures.items() if own == model)}: {model}"
    if structures:
        yield (
            "These are the models that longstab.stability takes. So BIC and ICL compare models that differ in more "
            "than k. A likelihood-ratio test gives both of its models the larger k's structure."
        )


def _choices(ds: xr.Dataset) -> Iterator[str]:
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
            yield f"  {NAMES[str(criterion)]}: {'; '.join(each)}"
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
        chosen = (ds["best_k"] == k).any("criterion").values
        gains = alone.sel(k=1) - alone.sel(k=slice(2, k)).min("k")
        found = ds["representation"].values[chosen].tolist(), ds["event_p_value"].sel(k=k).values[chosen]
        yield f"At k = {k}: {' '.join(doubts(*found, gains.values[chosen]))}"


def _without_event(ds: xr.Dataset) -> Iterator[str]:
    names = {str(name): str(name).removesuffix("_without_event") for name in ds if str(name).endswith("_without_event")}
    if names:
        alone = ds[list(names)].rename(names)
        choices = likelihood_choices(alone)
        alone["best_k"] = xr.DataArray(
            choices, {"criterion": list(CRITERIA[:3]), "representation": ds["representation"]}
        )
        yield from ["Without the event:", *table(_columns(alone)), ""]


def _columns(ds: xr.Dataset) -> dict[str, list[str]]:
    rows = [(name, k) for name in ds["representation"].values for k in ds["k"].values]
    columns = {"representation": [name if k == 1 else "" for name, k in rows], "k": [str(k) for _, k in rows]}
    if structures := _structures(ds):
        columns["structure"] = [structures[k].rpartition("(")[2].removesuffix(")") for _, k in rows]
    for heading, (name, form) in COLUMNS.items():
        if name not in ds:
            continue
        values = ds[name].min("cluster") if "cluster" in ds[name].dims else ds[name]
        criterion = name.removesuffix("_p_value")
        best = ds["best_k"].reindex(criterion=[criterion]).values[0]
        if values.notnull().any():
            cells = zip(values.values.flat, (best[:, None] == ds["k"].values).flat, strict=True)
            columns[heading] = [_cell(name, value, form) + "*" * int(m) for value, m in cells]
    return columns


def _cell(name: str, value: float, form: str) -> str:
    if np.isnan(value):
        return "-"
    return figure(value) if name == "occ" else format(overlap(value) if name == "jaccard" else value, form)
