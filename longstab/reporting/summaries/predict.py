"""The assignment of new subjects, in words."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

import numpy as np
import xarray as xr

from longstab.reporting import sample
from longstab.reporting.document import Audience, Block, Table
from longstab.reporting.findings import omitted
from longstab.results.kinds import Prediction
from longstab.results.names import cluster_names, is_named
from longstab.results.text import counted, listed, percent, sizes_of


def describe(result: Prediction, audience: Audience) -> Iterator[Block]:
    ds, k = result.ds, result.settings.k
    names = f" ({listed(cluster_names(ds))})" if is_named(ds) else ""
    yield f"{counted(ds['subject'].size, 'new subject')} assigned to k = {counted(k, 'cluster')}{names}."
    columns = _columns(ds, k)
    yield Table(columns)
    yield from cautions(ds, audience)
    yield from sample.penalised(ds)
    yield from sample.omissions(omitted(result))
    if "ambiguous" in columns:
        replicates = counted(result.settings.n_boot, "replicate")
        yield f"Label frequencies are shares of {replicates}, not posterior probabilities."
    if "mean posterior" in columns:
        yield "The mean posterior is that of the assigned cluster, and takes k and the model as true."


def _columns(ds: xr.Dataset, k: int) -> dict[str, list[str]]:
    """A row for each method."""
    methods = {name: ds[name].values.tolist() for name in ("clusterer", "representation") if name in ds.dims}
    keys = [dict(zip(methods, each, strict=True)) for each in product(*methods.values())]
    rows = [ds.sel(key) for key in keys]
    columns = {name: [key[name] for key in keys] for name in methods}
    columns["sizes"] = [sizes_of(np.bincount(np.ravel(row["labels"]), minlength=k)) for row in rows]
    if "ambiguous" in ds:
        columns["ambiguous"] = [percent(row["ambiguous"].mean().item()) for row in rows]
    if "model_posterior" in ds and ds["model_posterior"].notnull().any():
        means = [row["model_posterior"].values.max(axis=-1).mean() for row in rows]
        columns["mean posterior"] = ["" if np.isnan(mean) else f"{mean:.2f}" for mean in means]
    return columns


def cautions(ds: xr.Dataset, audience: Audience) -> Iterator[str]:
    """The new subjects who fit no class of some method, and whether their events counted."""
    if "fits_no_class" in ds and (n := ds["fits_no_class"].values.reshape(-1, ds["subject"].size).any(axis=0).sum()):
        yield (
            f"No class fits {counted(n, 'subject')} (fits_no_class). Their labels name only the nearest class, "
            "however high the posterior. Check their times and values."
        )
    if ds.get("event_used"):
        yield "Their events and times at risk were used, together with their visits."
    elif "event_used" in ds:
        option = audience.typed("use_event=True", "--use-event")
        yield f"The event was not used. With {option}, events and times at risk count towards the classes."
