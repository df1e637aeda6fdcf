"""Fits as variables of a result, and back.

``fit_parameters`` and ``boot_parameters`` hold each fit's named arrays end to end. ``fit_layout`` is JSON: the arrays'
names and shapes, and what the representation has learnt from the full sample. It is empty where nothing is kept.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import xarray as xr
from numba import TypingError

from longstab._typing import Floats, Ints
from longstab.engine.records import StoredFit, side_by_side
from longstab.growth.event.findings import EventFindings, ScoreTest
from longstab.mixture.standard_errors import SamplingDistribution
from longstab.parameters import Layout, Parameters, renumbered
from longstab.representations import Encoding
from longstab.specs import from_record

FITS = ("fit_layout", "fit_parameters", "boot_parameters")
ERRORS = ("error_axes", "error_determined", "error_freedom")
EVENT_TEST = ("event_statistic", "event_freedom", "event_p_value")


def fit_arrays(fits: Sequence[StoredFit | None], former: Ints) -> dict[str, Any]:
    """Of the fits on all subjects, whose clusters had the numbers ``former[representation]``."""
    layouts, rows = [], []
    for fit, numbers in zip(fits, former, strict=True):
        layout = Layout.of(fit.parameters if fit else {})
        layouts.append(json.dumps({"shapes": layout.shapes, "encoding": fit.encoding.record()}) if fit else "")
        rows.append(layout.pack(renumbered(fit.parameters, numbers[None]) if fit else {}, 1)[0])
    return {"fit_layout": np.array(layouts, object), "fit_parameters": side_by_side(rows, 1)}


def renumber_rows(rows: Floats, fit: StoredFit | None, former: Ints) -> None:
    """Give new numbers, in place, to the clusters in ``rows[replicate]``, which are laid out like this fit."""
    layout = Layout.of(fit.parameters if fit else {})
    if 0 < layout.size <= rows.shape[1]:
        rows[:, : layout.size] = layout.pack(renumbered(layout.unpack(rows), former), len(rows))


def changed(detail: str) -> ValueError:
    return ValueError(
        f"This result's stored fits cannot be used ({detail:.200}). If fit_layout or the parameters were edited, "
        "load the result as longstab saved it."
    )


@contextmanager
def blaming_the_file(*more: type[Exception]) -> Iterator[None]:
    """Around the use of stored fits. Only their models know which arrays they need, and the kernels check sizes."""
    symptoms: tuple[type[Exception], ...]
    symptoms = (KeyError, IndexError, AttributeError, ZeroDivisionError, TypingError, *more)
    try:
        yield
    except symptoms as error:
        raise changed(repr(error)) from error


def read_fit(ds: xr.Dataset, m: int) -> StoredFit | None:
    """One representation's fit on all subjects. Raises LookupError if a class of the user's own is not defined."""
    if "fit_layout" not in ds or not (text := str(ds["fit_layout"].values[m])):
        return None
    with blaming_the_file(TypeError, json.JSONDecodeError):
        stored = json.loads(text)
        layout = Layout({name: tuple(shape) for name, shape in stored["shapes"].items()})
        encoding = from_record(stored["encoding"])
    _check_layout(layout, row := ds["fit_parameters"].values[[m]], ds.sizes["cluster"])
    # A stack of results may have padded the rows, and nothing else changes their length.
    if not layout.size <= json.loads(ds.attrs.get("sizes", "{}")).get("parameter", row.size) <= row.size:
        raise changed("fit_parameters has another length than it had")
    if not isinstance(encoding, Encoding):
        raise changed("fit_layout holds no representation")
    return StoredFit(encoding, layout.unpack(row))


def _check_layout(layout: Layout, row: Floats, k: int) -> None:
    for name, shape in layout.shapes.items():
        if not all(type(length) is int and 0 <= length <= row.size for length in shape):
            raise changed(f"{name} has the shape {shape}")
        if name.startswith("class_") and shape[:1] != (k,):
            raise changed(f"{name} has the shape {shape}, with {k} clusters")
    if layout.size > row.size or not np.isnan(row[0, layout.size :]).all():
        raise changed("fit_layout does not match fit_parameters")


def read_replicates(ds: xr.Dataset, m: int, fit: StoredFit | None) -> Parameters | None:
    """The replicates' parameters, if they were kept."""
    if fit is None or "boot_parameters" not in ds or np.isnan(rows := ds["boot_parameters"].values[m]).all():
        return None
    return Layout.of(fit.parameters).unpack(rows)


def error_arrays(
    fits: Sequence[Parameters], errors: Sequence[SamplingDistribution | None], width: int
) -> dict[str, Any]:
    """Each axis is laid out like its fit. Padding is NaN, as is the freedom of a fit that has no standard errors."""
    n_axes = max([1, *(len(each.determined) for each in errors if each)])
    axes, determined = np.full((len(fits), n_axes, width), np.nan), np.zeros((len(fits), n_axes), bool)
    for m, (parameters, own) in enumerate(zip(fits, errors, strict=True)):
        if own:
            layout, count = Layout.of(parameters), len(own.determined)
            axes[m, :count, : layout.size] = layout.pack(dict.fromkeys(parameters, np.zeros(())) | own.axes, count)
            determined[m, :count] = own.determined
    df = np.array([each.df if each else np.nan for each in errors])
    return {"error_axes": axes, "error_determined": determined, "error_freedom": df}


def read_errors(ds: xr.Dataset, m: int, parameters: Parameters) -> SamplingDistribution | None:
    if np.isnan(df := ds["error_freedom"].values[m]):
        return None
    rows = ds["error_axes"].values[m]
    used = ~np.isnan(rows[:, 0])
    axes = {name: values for name, values in Layout.of(parameters).unpack(rows[used]).items() if values.any()}
    return SamplingDistribution(axes, ds["error_determined"].values[m, used].astype(bool), float(df))


def event_arrays(findings: Sequence[EventFindings | None], former: Ints) -> dict[str, Floats]:
    """A joint model's findings, for fits on all subjects whose clusters had the numbers ``former[representation]``."""
    if not (found := [each for each in findings if each]):
        return {}
    return {
        "survival_time": found[0].times,
        "class_survival": np.stack([each.survival[old] for each, old in zip(found, former, strict=True)]),
        "bic_gain_without_event": np.array([each.gain_without for each in found]),
        **dict(zip(EVENT_TEST, np.transpose([each.test for each in found]), strict=True)),
    }


def read_event(ds: xr.Dataset, m: int) -> EventFindings | None:
    if "class_survival" not in ds:
        return None
    test, gain = ScoreTest(*(ds[name].values[m] for name in EVENT_TEST)), ds["bic_gain_without_event"].values[m]
    return EventFindings(ds["survival_time"].values, ds["class_survival"].values[m], test, gain)
