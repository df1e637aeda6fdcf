"""The result of `controls` in words: three claims, each answered on its own."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import xarray as xr

from longstab._typing import Floats
from longstab.null_models.dataset import notes, require_whole
from longstab.results import own_settings, settings_of
from longstab.results.kinds import ControlsSettings
from longstab.results.text import SEE_EXTERNAL, counted, listed, percent, table
from longstab.results.verdicts import FEWEST_REPLICATES, overlap
from longstab.statistics.diagnostics import FAIRLY_STABLE
from longstab.statistics.sequential import LEVEL

ENOUGH_POWER = 0.8
LOW_AGREEMENT = 0.5


def verdict(ds: xr.Dataset) -> str:
    """A few words, such as "repeatable, no evidence of classes"."""
    density = "density structure beyond the controls" if ds["p_value"] <= LEVEL else "no evidence of classes"
    return f"{_repeatability(ds)}, {density}" if _assessed(ds) else density


def describe(ds: xr.Dataset) -> str:
    """The verdict on each claim, with its evidence."""
    require_whole(ds)
    settings = settings_of(ds)
    scales = [scale for scale in dict.fromkeys(own_settings(ds, ControlsSettings).scales) if scale != "continuous"]
    noise = "uneven noise" if settings.clusterer.options.get("residual") == "subject" else "noise"
    kept = ["visits", "mean curve", "covariance", noise]
    families = dict.fromkeys(family.type for family in settings.families.values())
    kept += [f"family ({listed(families)})"] if families else []
    kept += [f"scale ({listed(scales, 3)})"] if scales else []
    kept += [f"groups ({settings.schema.groups})"] if settings.schema.groups else []
    kept += ["events, with a hazard that follows the curves"] if settings.clusterer.options.get("event") else []
    lines = [
        f"{counted(ds.sizes['subject'], 'subject')}, k = {settings.k}: {verdict(ds)}.",
        f"The controls ({', '.join(ds['control'].values)}) have no classes, and keep the data's {listed(kept)}.",
        "",
        *table(_columns(ds)),
        "",
        f"1. A repeatable segmentation: {' '.join(_segmentation(ds))}",
        f"2. Density structure beyond the controls: {' '.join(_density(ds))}",
        "3. Latent classes: these data alone cannot show them, since recruitment or a second instrument also makes "
        f"modes. They need outside evidence{SEE_EXTERNAL}.",
        *notes(ds),
    ]
    return "\n".join(lines)


def _assessed(ds: xr.Dataset) -> bool:
    return "jaccard" in ds and settings_of(ds).n_boot >= FEWEST_REPLICATES


def _repeatable(ds: xr.Dataset) -> xr.DataArray:
    return (ds["jaccard"] >= FAIRLY_STABLE) & ~ds["nearly_empty"]


def _names(chosen: xr.DataArray) -> str:
    return listed(chosen["representation"].values[chosen.values])


def _repeatability(ds: xr.Dataset) -> str:
    repeatable = _repeatable(ds)
    if repeatable.all():
        return "repeatable"
    return f"repeatable only in {_names(repeatable)}" if repeatable.any() else "not repeatable"


def _usual(values: xr.DataArray) -> Floats:
    """The 10th and 90th percentile over panels, by the rule that does not narrow them when panels are few."""
    return np.quantile(values, [0.1, 0.9], axis=-1, method="weibull")


def _columns(ds: xr.Dataset) -> dict[str, list[str]]:
    def cells(values: xr.DataArray, digits: int = 2) -> list[str]:
        return [f"{value:.{digits}f}" for value in values.values]

    columns = {"representation": list(ds["representation"].values)}
    if "jaccard" in ds:
        columns |= {
            "mean ARI": cells(ds["ari"]),
            "min Jaccard": [f"{overlap(each):.2f}" for each in ds["jaccard"].values],
        }
        for control in ds["control"].values:
            low, high = _usual(ds["control_jaccard"].sel(control=control))
            columns[control] = [f"{a:.2f}-{b:.2f}" for a, b in zip(low, high, strict=True)]
    return columns | {"gap": cells(ds["gap"], 1), "p": cells(ds["representation_p_value"], 3)}


def _segmentation(ds: xr.Dataset) -> Iterator[str]:
    if not _assessed(ds):
        yield f"not assessed ({'too few replicates' if 'jaccard' in ds else 'p_value_only=True'})."
        return
    repeatable = _repeatable(ds)
    yield f"{_repeatability(ds)} (the weakest cluster's mean Jaccard index must reach {FAIRLY_STABLE})."
    if ds["nearly_empty"].any():
        yield f"A cluster is nearly empty in {_names(ds['nearly_empty'])}."
    yield "The table gives each control's 10th to 90th percentile of that index."
    matched = repeatable & (ds["jaccard"] <= _usual(ds["control_jaccard"])[1].max(axis=0))
    if matched.any():
        yield f"Populations without classes can be as repeatable in {_names(matched)}."


def _density(ds: xr.Dataset) -> Iterator[str]:
    p_value, found = ds["p_value"].item(), ds["representation_p_value"] <= LEVEL
    corrected = f", corrected for {ds.sizes['representation']} representations" if found.size > 1 else ""
    most = f"{'up to ' if ds['control_gap'].isnull().any() else ''}{ds.sizes['draw']:,}"
    yield (
        f"{'yes' if p_value <= LEVEL else 'no evidence'}. p = {p_value:.3g} against these unimodal controls (the least "
        f"favourable of {ds.sizes['control']}, with {most} panels each{corrected})."
    )
    if found.any():
        yield f"The gap shows in {_names(found)}."
    if (astray := found & (ds["gap_agreement"] < LOW_AGREEMENT)).any():
        yield f"Your clusters do not follow it in {_names(astray)}: try another clusterer, metric or k."
    if p_value > LEVEL and "power" in ds:
        yield from _power(ds)


def _power(ds: xr.Dataset) -> Iterator[str]:
    for share in ds["share"].values:
        power = ds["power"].sel(share=share).sortby("separation")
        weak = np.flatnonzero(power.values < ENOUGH_POWER)
        least = weak[-1] + 1 if weak.size else 0
        at = power[min(least, power.size - 1)]
        classes = f"classes split {100 * share:g}/{100 * (1 - share):g} and {at['separation'].item():g} SDs apart"
        if least < power.size:
            yield f"Two {classes} would have been found ({percent(at.item())} of simulated panels)."
        else:
            yield f"Even two {classes} could have been missed (found in {percent(at.item())} of simulated panels)."
