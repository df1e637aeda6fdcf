"""What the results of `controls` and `select_k` share: described variables, and settings."""

from __future__ import annotations

from typing import Any

import xarray as xr

from longstab.engine import Analysis
from longstab.results import recorded
from longstab.results.fingerprints import data_fingerprint
from longstab.results.kinds import KINDS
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
