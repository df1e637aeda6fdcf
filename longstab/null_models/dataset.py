"""What the results of `controls` and `select_k` share: described variables, settings, and the check for a slice."""

from __future__ import annotations

from typing import Any

import xarray as xr

from longstab.engine import Analysis
from longstab.results import recorded, settings_of
from longstab.results.fingerprints import data_fingerprint
from longstab.results.kinds import KINDS, Simulated
from longstab.results.summary import weighting
from longstab.results.text import counted
from longstab.results.values import plain_index
from longstab.results.variables import MEANINGS

Meanings = dict[str, dict[str, str]]  # By dimensions, then by variable.


def assemble(
    kind: str, analysis: Analysis, meanings: Meanings, arrays: dict[str, Any], coordinates: dict[str, Any], **own: Any
) -> xr.Dataset:
    """A result from those of the described variables that are in ``arrays``. ``own`` adds to its settings."""
    panel = analysis.panel
    meanings = {**meanings, "subject": {"outlier": "kept out of all fitting, and still assigned"}}
    arrays = {**arrays, "outlier": analysis.outlier}
    if panel.weights is not None:
        meanings["subject"]["weight"], arrays["weight"] = MEANINGS["weight"], panel.weights
    variables = {
        name: xr.Variable(dims.split(), arrays[name], {"long_name": meaning})
        for dims, names in meanings.items()
        for name, meaning in names.items()
        if name in arrays
    }
    coordinates = {"representation": list(analysis.methods), "subject": plain_index(panel.ids), **coordinates}
    settings = recorded.as_json(analysis.settings()) | own
    settings["left_out"] = {reason: int(count) for reason, count in panel.left_out.value_counts().items()}
    settings["unused_rows"] = {reason: int(count) for reason, count in panel.unused_rows.items() if count}
    return KINDS[kind].write(variables, coordinates, settings, data_fingerprint(panel))


def require_whole(ds: xr.Dataset) -> None:
    """Refuse a slice, since the conclusions that it still holds are about the whole."""
    Simulated.of(ds).require_whole()


def notes(ds: xr.Dataset) -> list[str]:
    """Sentences on the fits, subjects and rows that did not count."""
    lines = [*weighting(settings_of(ds))]
    if (
        "n_replicates" in ds
        and (fewest := ds["n_replicates"].where(lambda n: n > 0).min().item()) < settings_of(ds).n_boot
    ):
        lines.append(f"Stability rests on {fewest:g} replicates where those settle it. For more, give n_boot.")
    if failed := int(ds["n_failed"].sum()):
        lines.append(f"{failed:,} of {counted(int(ds['n_fits'].sum()), 'fit')} failed, and count as one cluster.")
    if n_outliers := int(ds["outlier"].sum()):  # Without their ids, since this text goes into reports to publish.
        lines.append(f"Kept out of all fitting: {counted(n_outliers, 'outlier')}, marked in ds.outlier.")
    omitted = Simulated.of(ds).omissions
    for reasons, title, noun in (omitted.left_out, "Left out", "subject"), (omitted.unused_rows, "Not used", "row"):
        if reasons:
            each = "; ".join(f"{reason}: {count:,}" for reason, count in reasons.items())
            lines.append(f"{title}: {counted(sum(reasons.values()), noun)} ({each}).")
    return lines
