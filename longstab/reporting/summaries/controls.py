"""The result of `controls` in words: three claims, each answered on its own."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import xarray as xr

from longstab._typing import Floats
from longstab.null_models.dataset import are_repeatable, is_assessed, names_where, repeatability, verdict
from longstab.reporting.document import Audience, Block, Table
from longstab.reporting.sample import simulation_notes
from longstab.reporting.summaries.continuum import fit_continuum
from longstab.results.kinds import ControlsResult
from longstab.results.text import counted, listed, percent
from longstab.results.verdicts import overlap
from longstab.statistics.diagnostics import FAIRLY_STABLE
from longstab.statistics.sequential import LEVEL

ENOUGH_POWER = 0.8
LOW_AGREEMENT = 0.5


def describe(result: ControlsResult, audience: Audience) -> Iterator[Block]:
    """The verdict on each claim, with its evidence."""
    result.require_whole()
    ds = result.ds
    yield f"{counted(ds.sizes['subject'], 'subject')}, k = {result.settings.k}: {verdict(ds)}."
    controls = ", ".join(ds["control"].values)
    yield f"The controls ({controls}) have no classes, and keep the data's {listed(_kept(result))}."
    yield Table(_columns(ds))
    yield f"1. A repeatable segmentation: {' '.join(_segmentation(ds))}"
    density = _likelihood(ds, audience) if "continuum" in ds.dims else _density(ds)
    yield f"2. Density structure beyond the controls: {' '.join(density)}"
    see = "" if "external" in audience.done else f": see {audience.typed('longstab.external', '--external')}"
    yield (
        "3. Latent classes: these data alone cannot show them, since recruitment or a second instrument also makes "
        f"modes. They need outside evidence{see}."
    )
    yield from simulation_notes(result)


def _kept(result: ControlsResult) -> Iterator[str]:
    """What the controls have in common with the data."""
    settings, model = result.settings, result.model
    yield from ["visits", "mean curve", "covariance", "uneven noise" if model.noise_model == "subject" else "noise"]
    if families := dict.fromkeys(family.type for family in settings.families.values()):
        yield f"family ({listed(families)})"
    if scales := [scale for scale in dict.fromkeys(result.options.scales) if scale != "continuous"]:
        yield f"scale ({listed(scales, 3)})"
    if settings.schema.groups:
        yield f"groups ({settings.schema.groups})"
    if model.event_columns:
        yield "events, with a hazard that follows the curves"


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
    if "weight" in ds:  # The gap is that of the sample, and not of the population.
        return columns
    p = "p of the gap" if "continuum" in ds.dims else "p"
    return columns | {"gap": cells(ds["gap"], 1), p: cells(ds["representation_p_value"], 3)}


def _segmentation(ds: xr.Dataset) -> Iterator[str]:
    if not is_assessed(ds):
        yield f"not assessed ({'too few replicates' if 'jaccard' in ds else 'p_value_only=True'})."
        return
    repeatable = are_repeatable(ds)
    yield f"{repeatability(ds)} (the weakest cluster's mean Jaccard index must reach {FAIRLY_STABLE})."
    if ds["nearly_empty"].any():
        yield f"A cluster is nearly empty in {names_where(ds['nearly_empty'])}."
    yield "The table gives each control's 10th to 90th percentile of that index."
    matched = repeatable & (ds["jaccard"] <= _usual(ds["control_jaccard"])[1].max(axis=0))
    if matched.any():
        yield f"Populations without classes can be as repeatable in {names_where(matched)}."


def _likelihood(ds: xr.Dataset, audience: Audience) -> Iterator[str]:
    p_value, gains = ds["p_value"].item(), ds["continuum_gain"].to_series()
    yield (
        f"{'yes' if p_value <= LEVEL else 'no evidence'}. p = {p_value:.3g} by the likelihood of the classes, on "
        f"{ds.attrs['tested_representation']}, against the least favourable of {len(gains)} fitted continua. Over the "
        f"closest, they gain {gains.min():z.1f} in log-likelihood."
    )
    if p_value <= LEVEL:
        return
    if ds["gap_p_value"] <= LEVEL and "weight" not in ds:
        yield f"The test for a gap among the features disagrees (p = {ds['gap_p_value'].item():.3g})."
    if "power" in ds:
        yield from _power(ds)
    yield f"To describe the subjects without classes, {fit_continuum(audience)}."


def _density(ds: xr.Dataset) -> Iterator[str]:
    p_value, found = ds["p_value"].item(), ds["representation_p_value"] <= LEVEL
    corrected = f", corrected for {ds.sizes['representation']} representations" if found.size > 1 else ""
    most = f"{'up to ' if ds['control_gap'].isnull().any() else ''}{ds.sizes['draw']:,}"
    yield (
        f"{'yes' if p_value <= LEVEL else 'no evidence'}. p = {p_value:.3g} against these unimodal controls (the least "
        f"favourable of {ds.sizes['control']}, with {most} panels each{corrected})."
    )
    if found.any():
        yield f"The gap shows in {names_where(found)}."
    if (astray := found & (ds["gap_agreement"] < LOW_AGREEMENT)).any():
        yield f"Your clusters do not follow it in {names_where(astray)}: try another clusterer, metric or k."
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
