"""A result of `longstab.replicate`, in words and as a table."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from longstab.reporting.document import Audience, Block
from longstab.results.kinds import Replication
from longstab.results.names import cluster_names, in_prose
from longstab.results.text import counted, listed, p_phrase, percent
from longstab.statistics.sequential import LEVEL


def finding(ds: xr.Dataset) -> str:
    """The largest difference, and the test. A large p-value is no finding that the classes replicate."""
    Replication.of(ds).require_whole()
    worst = int(ds["difference"].values.argmax())
    size, low, high = (ds[f"difference{end}"].values.max() for end in ("", "_low", "_high"))
    test = "more than chance" if ds["p_value"] <= LEVEL else "which chance could give"
    return (
        f"In another cohort of {counted(ds['n_subjects'].values[1], 'subject')}, the matched curves differ by up to "
        f"{size:.2f} within-class SDs (95% interval {low:.2f} to {high:.2f}; most in {in_prose(ds)[worst]}), "
        f"{test} ({p_phrase(ds['p_value'].item())})."
    )


def cautions(ds: xr.Dataset) -> Iterator[str]:
    if missing := np.array(in_prose(ds))[ds["missing"].values].tolist():
        yield (
            f"Missing: next to none of the second cohort follows {listed(missing)}. The fresh fit had to find "
            f"{ds.sizes['cluster']} classes all the same, so its match is another group."
        )
    if ds.attrs["mismatch"]:
        yield f"The first model does not describe the second cohort: {ds.attrs['mismatch']}. Check the units."
    if ds["confounded"]:
        yield (
            "The second cohort covers fewer times, and the first model came without its data, so it could not be "
            "refitted to those. That confounds the test: lines through a slight curve differ by their window alone."
        )


def describe(result: Replication, audience: Audience) -> list[Block]:
    ds = result.ds
    lines: list[Block] = [] if audience.has_tables else [finding(ds), *cautions(ds)]  # The table's note has these.
    if ds.sizes["cluster"] > 1:
        ari, low, high = (ds[name].item() for name in ("ari", "ari_low", "ari_high"))
        first, second = (" / ".join(map(percent, shares)) for shares in ds["class_share"].values)
        lines += [
            f"Its fresh labels agree with the first model's with an ARI of {ari:.2f}. A true replication with the same "
            f"shares would give about {low:.2f} to {high:.2f}.",
            f"The shares are {first} in the first cohort, and {second} in the second. The test lets them differ.",
        ]
    times = ds["grid_time"].values
    lines.append(f"The curves are compared from time {times.min():.4g} to {times.max():.4g}, which the cohorts share.")
    counts = {"Left out": ("n_left_out", "subject"), "Kept out of the fit": ("n_outliers", "outlier")}
    counts["Not used"] = ("n_unused_rows", "row")
    lines += [f"{title}: {counted(ds[name].item(), noun)}." for title, (name, noun) in counts.items() if ds[name]]
    controls = f": {audience.typed('longstab.controls', '--controls')} tells them apart"
    lines.append(
        "A small cohort hides any difference, so judge by the interval. A continuum replicates as well as classes do"
        f"{'' if 'controls' in audience.done else controls}."
    )
    return lines


def table(ds: xr.Dataset) -> pd.DataFrame:
    """A row for each class."""
    note = " ".join([finding(ds), *cautions(ds), "The intervals hold for all classes and times together."])
    frame = pd.DataFrame(
        {
            "cluster": cluster_names(ds),
            "first cohort's share": ds["class_share"].values[0],
            "second cohort's share": ds["class_share"].values[1],
            "largest difference (SDs)": ds["difference"].values,
            "CI low": ds["difference_low"].values,
            "CI high": ds["difference_high"].values,
        }
    )
    frame.attrs = {
        "title": "Replication in another cohort",
        "note": note,
        "representation": ds["representation"].item(),
    }
    return frame
