"""The assignment of new subjects, in words."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from longstab.results.event import event_used
from longstab.results.kinds import settings_of
from longstab.results.names import cluster_names, is_named
from longstab.results.summary import left_out, penalised
from longstab.results.text import Text, counted, listed, percent, sizes_of, table


def unplaced(ds: xr.Dataset) -> Iterator[str]:
    """A sentence on the new subjects who fit no class of some method."""
    if "fits_no_class" not in ds:
        return
    if count := int(ds["fits_no_class"].values.reshape(-1, ds["subject"].size).any(axis=0).sum()):
        yield (
            f"No class fits {counted(count, 'subject')} (fits_no_class). Their labels name only the nearest class, "
            "however high the posterior. Check their times and values."
        )


def predictions(ds: xr.Dataset) -> Text:
    settings = settings_of(ds)
    methods = {name: np.atleast_1d(ds[name]).tolist() for name in ("clusterer", "representation") if name in ds.coords}
    keys = pd.DataFrame(product(*methods.values()), columns=list(methods))
    rows = [ds.sel({name: key[name] for name in methods if name in ds.dims}) for key in keys.to_dict("records")]
    columns = {name: keys[name].tolist() for name in methods}
    columns["sizes"] = [sizes_of(np.bincount(np.ravel(row["labels"]), minlength=settings.k)) for row in rows]
    caveats = []
    if "ambiguous" in ds:
        columns["ambiguous"] = [percent(row["ambiguous"].mean().item()) for row in rows]
        replicates = counted(settings.n_boot, "replicate")
        caveats.append(f"Label frequencies are shares of {replicates}, not posterior probabilities.")
    if "model_posterior" in ds and ds["model_posterior"].notnull().any():
        means = [row["model_posterior"].values.max(axis=-1).mean() for row in rows]
        columns["mean posterior"] = ["" if np.isnan(mean) else f"{mean:.2f}" for mean in means]
        caveats.append("The mean posterior is that of the assigned cluster, and takes k and the model as true.")
    names = f" ({listed(cluster_names(ds))})" if is_named(ds) else ""
    lines = [
        f"{counted(ds['subject'].size, 'new subject')} assigned to k = {counted(settings.k, 'cluster')}{names}.",
        "",
    ]
    lines += [*table(columns), "", *unplaced(ds), *event_used(ds), *penalised(ds), *left_out(ds)]
    if n_rows := ds["n_unused_rows"].item():
        lines.append(f"Not used: {counted(n_rows, 'row')}.")
    return Text("\n".join([*lines, *caveats]).rstrip())
