"""A study in plain words."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import xarray as xr

from longstab.reporting.document import Audience, Block, Table
from longstab.results.kinds import StudyResult
from longstab.results.options import StudySettings
from longstab.results.text import counted, listed
from longstab.studies.dataset import COUNTS
from longstab.studies.measures import EXCESS, estimate, leader, parameters, table

MOST_ROWS = 24


def describe(result: StudyResult, audience: Audience) -> list[Block]:
    """The design, where each source of uncertainty is the larger, a table, and whatever went wrong."""
    ds, settings = result.ds, result.options
    varied = parameters(ds)
    n_cells = int(np.prod([ds.sizes[name] for name in varied]))
    crossed = f" ({' × '.join(f'{ds.sizes[name]} {name}' for name in varied)})" if varied else ""
    shown = varied if n_cells <= MOST_ROWS else varied[:1]
    frame = table(ds, by=shown)
    averaged = f", averaged over {listed(varied[1:])}" if shown != varied else ""
    return [
        f"A study of {settings.generator}: {counted(n_cells, 'cell')}{crossed}, {counted(ds['seed'].size, 'seed')} "
        f"each, {counted(settings.n_boot, 'replicate')} a panel, k = {settings.k}.",
        _sources(ds, n_cells),
        *_clusterer_term(ds, n_cells),
        Table((frame.reset_index() if shown else frame).to_dict("list")),  # type: ignore[arg-type]
        f"Entries are means over seeds{averaged}, with Monte Carlo standard errors in brackets.",
        *_notes(ds, settings),
    ]


def _sources(ds: xr.Dataset, n_cells: int) -> str:
    mean, error = estimate(ds, EXCESS)
    if mean.isnull().all():
        return "Representation uncertainty was not assessed: that needs two distinct representations and replicates."
    if error.isnull().all():
        return "One seed gives no Monte Carlo error, so it cannot say which source dominates."
    representation, sampling = (int((leader(ds) == sign).sum()) for sign in (1, -1))
    rest = n_cells - representation - sampling
    # With a third source, neither of these two need be the largest.
    lead = "Of sampling and representation, sampling" if "seed_clusterer_excess" in ds else "Sampling"
    return (
        f"{lead} dominates in {counted(sampling, 'cell')} and representation in {representation:,}, by a t test "
        "over seeds at 5%" + (f"; {rest:,} undecided." if rest else ".")
    )


def _clusterer_term(ds: xr.Dataset, n_cells: int) -> Iterator[str]:
    if "seed_clusterer_excess" in ds and ds["seed"].size > 1:
        above, below = (int((leader(ds, "clusterer_excess") == sign).sum()) for sign in (1, -1))
        rest = n_cells - above - below
        yield (
            f"The clusterer outweighs sampling in {counted(above, 'cell')}, and falls short of it in {below:,}"
            + (f"; {rest:,} undecided." if rest else ".")
        )


def _clusterers(used: xr.DataArray, along: str, name: str) -> Iterator[str]:
    counts = used.sum([dimension for dimension in used.dims if dimension != along])
    uses = {text: count for text, count in zip(used[along].values.flat, counts.values.flat, strict=True) if count}
    if len(uses) == 1:
        yield f"Clusterer{name}: {next(iter(uses))}."
    elif uses:
        each = listed(f"{text} in {counted(count, 'run')}" for text, count in uses.items())
        yield f"The data chose the clusterer{name}: {each}. To hold it fixed, give clusterer= with its options."


def _notes(ds: xr.Dataset, settings: StudySettings) -> Iterator[str]:
    if "description" not in ds.coords:
        yield from _clusterers(ds["used"], "clusterer", "")
    else:
        used = ds["used"] if "clusterer" in ds.dims else ds["used"].expand_dims("clusterer")
        for name in used["clusterer"].values.tolist():
            yield from _clusterers(used.sel(clusterer=name), "description", f" {name}")
    if settings.generator == "simulate":
        yield "A fitted model flatters its own separation, so take these figures as upper bounds."
    if n_failed := int(ds["failed"].sum()):
        yield (
            f"{n_failed:,} of {counted(ds['failed'].size, 'panel')} could not be analysed, and are left out of the "
            f"means. The study's commonest error: {next(iter(settings.errors))}"
        )
    if ds["representation"].size < len(settings.representations):
        yield "The terms and the dominant pairs still describe all the representations that the study ran."
    for name, meaning in COUNTS.items():
        if total := int(ds[name].sum()):
            yield f"Over all runs, {meaning}: {total:,}."
