"""Digests of data and of partitions, by which results that do not belong together are told apart."""

from __future__ import annotations

import hashlib

import numpy as np
import xarray as xr

from longstab.panel import Panel

LENGTH = 16  # Hexadecimal digits. This guards against mistakes, and not against forgery.


def data_fingerprint(panel: Panel) -> str:
    """Of the analysed subjects' ids, times and values. The order of the rows does not change it."""
    digest = hashlib.sha256("\0".join(map(str, panel.ids)).encode(errors="backslashreplace"))
    for curves in panel.outcomes:
        for values in curves.offsets, curves.time, curves.y:
            digest.update((values + 0.0).astype("<f8").tobytes())  # Adding zero turns -0.0 into 0.0.
    return digest.hexdigest()[:LENGTH]


def partition_fingerprints(ds: xr.Dataset) -> list[str]:
    """Of each reference partition in a result that has its subjects. Other numbers for the clusters change it."""
    partitions = ds["labels"].transpose(..., "subject").values.reshape(-1, ds.sizes["subject"]).astype(np.int8)
    return [hashlib.sha256(labels.tobytes()).hexdigest()[:LENGTH] for labels in partitions]
