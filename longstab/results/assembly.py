"""A run becomes a Dataset."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import longstab
from longstab._typing import Bools, Floats, Ints
from longstab.engine import Analysis
from longstab.engine.records import Reference, Rival, Run, side_by_side
from longstab.engine.settings import Settings
from longstab.mixture.standard_errors import SamplingDistribution
from longstab.panel import Panel
from longstab.results import recorded, stored_fits
from longstab.results.kinds import FORMAT_VERSION, FitResult, StabilityResult, stamp
from longstab.results.measures import measures
from longstab.results.names import NAMES
from longstab.results.observations import covariate_variables, data_fingerprint, panel_arrays
from longstab.results.stored_fits import event_arrays
from longstab.results.values import plain_index
from longstab.results.variables import is_by_method, labelled
from longstab.statistics import align, align_references
from longstab.statistics.diagnostics import bic, nearly_empty


def identity(analysis: Analysis | Mapping[str, Analysis]) -> dict[str, Any]:
    """All that decides the fits of an analysis, or of one for each of several clusterers, but for the seed."""
    analyses = {"": analysis} if isinstance(analysis, Analysis) else analysis
    settings = Settings.crossing({name: own.settings() for name, own in analyses.items()})
    release = {"version": longstab.__version__, "format": FORMAT_VERSION}
    columns = [own.clusterer.columns_digest() for own in analyses.values()]
    data = {"data": next(iter(analyses.values())).digest(), "columns": list(filter(None, columns))}
    return {**data, **release, "clusterers": None, **recorded.as_json(settings)}


def pair_coordinates(subjects: pd.Index, settings: Settings) -> dict[str, Any]:
    names = {"representation": list(settings.representations), "clusterer": list(settings.clusterers)}
    return {f"subject_{side}": subjects.rename(f"subject_{side}") for side in "ij"} | {
        f"{factor}_{side}": np.array(levels, str) for factor, levels in names.items() if levels for side in "ij"
    }


def build(run: Run | Mapping[str, Run], truth: Ints | None = None) -> xr.Dataset:
    """The result of a run, or of one for each of several clusterers. Their replicates are renumbered in place.

    ``truth`` holds each subject's known class as a code from 0, or -1 where it is unknown.
    """
    runs = {"": run} if isinstance(run, Run) else run
    first, settings = next(iter(runs.values())), Settings.crossing({name: own.settings for name, own in runs.items()})
    arrays: dict[str, Any] = crossed([_run_arrays(own) for own in runs.values()]) | {
        "representation_weight": np.mean([own.weights for own in runs.values()], axis=0),
        "clusterer_weight": np.full(len(runs), 1 / len(runs)) if settings.clusterers else None,
        "boot_counts": first.replicates.counts,
        "grid_time": first.grid,
        "outlier": first.outlier,
        "truth": None if truth is None else np.asarray(truth),
        **_rival_arrays(first.rivals),
        **panel_arrays(first.panel),
    }
    if not any(arrays["first_failure"].flat):
        del arrays["first_failure"]
    coordinates: dict[str, Any] = _coordinates(first.panel, settings) | padded_coordinates(arrays)
    coordinates |= {"replicate": np.arange(len(first.replicates.counts))}
    coordinates |= pair_coordinates(coordinates["subject"], settings)
    coordinates |= {"rival": np.array(list(first.rivals), str)} if first.rivals else {}
    figures = measures(arrays, settings)
    variables = labelled(figures | {name: arrays[name] for name in arrays if name not in figures})
    variables |= covariate_variables(first.panel)
    return StabilityResult.write(variables, coordinates, recorded.as_json(settings), data_fingerprint(first.panel))


def _run_arrays(run: Run) -> dict[str, Any]:
    """What one clusterer has of its own."""
    boot, k = run.replicates, run.settings.k
    references = _reference_arrays(list(run.references.values()), k)
    for m, (reference, fit) in enumerate(zip(references["labels"], run.references.values(), strict=True)):
        order = np.arange(boot.labels.shape[1])[:, None], align(boot.labels[m], reference, k)
        stored_fits.renumber_rows(boot.parameters[m], fit.kept, order[1])
        boot.class_curves[m], boot.class_shares[m] = boot.class_curves[m][order], boot.class_shares[m][order]
        if run.restarts.labels.size:
            align(run.restarts.labels[m], reference, k)
    width = references["fit_parameters"].shape[1]
    return references | {
        "boot_labels": boot.labels,
        "fit_status": boot.status,
        "first_failure": boot.failures,
        "boot_class_curve": boot.class_curves,
        "boot_class_share": boot.class_shares,
        "boot_parameters": side_by_side(list(boot.parameters[..., :width]), width),
        "restart_labels": run.restarts.labels,
        "restart_status": run.restarts.status,
    }


def _rival_arrays(rivals: Mapping[str, Rival]) -> dict[str, Any]:
    if not rivals:
        return {}
    labels, status, representations = zip(*rivals.values(), strict=True)
    return {
        "rival_labels": np.array(labels, np.int8),
        "rival_status": np.array(status, np.int8),
        "rival_representation": np.array(representations, str),
    }


def crossed(members: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The arrays of several clusterers, stacked. One that a clusterer lacks is NaN for it."""
    if len(members) == 1:
        return members[0]
    known = {name: values for own in members for name, values in own.items()}
    each = {name: values for name, values in known.items() if is_by_method(name)}
    return known | {
        name: _padded([own[name] if name in own else values * np.nan for own in members])
        for name, values in each.items()
    }


def padded_coordinates(arrays: Mapping[str, Any]) -> dict[str, Ints]:
    """With an index, `xr.concat` can pad the results that have fewer parameters."""
    axes = {"axis": np.arange(arrays["error_axes"].shape[-2])} if "error_axes" in arrays else {}
    return axes | {"parameter": np.arange(arrays["fit_parameters"].shape[-1])}


def build_fit(
    panel: Panel, outlier: Bools, grid: Floats, fit: Reference, errors: SamplingDistribution | None, settings: Settings
) -> xr.Dataset:
    """The result of one fit. It has the variables of a run's reference, without the dimension ``representation``."""
    arrays: dict[str, Any] = (
        _reference_arrays([fit], settings.k) | {"grid_time": grid, "outlier": outlier} | panel_arrays(panel)
    )
    arrays["bic"] = bic(arrays["log_likelihood"], arrays["n_parameters"], int(np.sum(~outlier)))
    arrays["cluster_size"] = np.bincount(fit.labels, minlength=settings.k)[None]
    arrays["nearly_empty"] = nearly_empty(arrays["cluster_size"])
    if fit.kept:
        arrays |= stored_fits.error_arrays([fit.kept.parameters], [errors], arrays["fit_parameters"].shape[1])
    variables = labelled(arrays) | covariate_variables(panel)
    coordinates = _coordinates(panel, settings) | padded_coordinates(arrays)
    ds = FitResult.write(variables, coordinates, recorded.as_json(settings), data_fingerprint(panel))
    return stamp(ds.isel(representation=0))


def _coordinates(panel: Panel, settings: Settings) -> dict[str, Any]:
    names = settings.given_labels
    return {
        **({"clusterer": np.array(list(settings.clusterers), str)} if settings.clusterers else {}),
        **({NAMES: ("cluster", names, {"long_name": "name of the cluster"})} if names else {}),
        "representation": np.array(list(settings.representations), str),
        "subject": plain_index(panel.ids),
        "cluster": np.arange(settings.k),
        "outcome": np.array(panel.schema.y, str),
        "left_out": plain_index(panel.left_out.index if len(panel.left_out) else panel.ids[:0]),
    }


def _padded(blocks: Sequence[Any]) -> Any:
    """Stack arrays that differ in their lengths, such as their numbers of features."""
    if len({block.shape for block in blocks}) == 1:
        return np.stack(blocks)
    kind, shape = np.result_type(*blocks), np.max([block.shape for block in blocks], axis=0)
    stacked = np.full((len(blocks), *shape), np.nan if kind.kind == "f" else kind.type(), kind)
    for target, block in zip(stacked, blocks, strict=True):
        target[tuple(map(slice, block.shape))] = block
    return stacked


def _reference_arrays(fits: list[Reference], k: int) -> dict[str, Any]:
    labels = np.array([fit.labels for fit in fits], np.int8)
    former = align_references(labels, k)
    ordered, portraits = list(zip(fits, former, strict=True)), [fit.portrait for fit in fits]
    posterior = np.full((*labels.shape, k), np.nan)
    for target, (fit, old) in zip(posterior, ordered, strict=True):
        if fit.posterior is not None:
            target[:] = fit.posterior[:, old]
    return {
        "labels": labels,
        "reference_status": np.array([fit.status for fit in fits], np.int8),
        "log_likelihood": np.array([fit.log_likelihood for fit in fits], float),
        "n_parameters": np.array([fit.n_parameters for fit in fits], float),
        "model_posterior": posterior,
        "class_share": np.stack([fit.class_shares[old] for fit, old in ordered]),
        "class_curve": np.stack([fit.class_curves[old] for fit, old in ordered]),
        "features": _padded([each.features for each in portraits]),
        "feature_name": _padded([np.array(each.feature_names, str) for each in portraits]),
        "penalised": np.stack([each.penalised for each in portraits]),
        "mean_curve": np.stack([each.mean_curve for each in portraits]),
        "feature_curve": _padded([each.feature_curves for each in portraits]),
        **stored_fits.fit_arrays([fit.kept for fit in fits], former),
        **event_arrays([fit.event for fit in fits], former),
    }
