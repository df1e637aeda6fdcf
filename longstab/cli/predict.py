"""The commands that take a model to new subjects: ``predict``, ``forecast`` and ``replicate``."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace
from itertools import product
from typing import Any

import pandas as pd
import xarray as xr

import longstab
from longstab.api.prediction import without_event
from longstab.cli import files
from longstab.cli.console import finish
from longstab.cli.output import Output
from longstab.panel import Schema
from longstab.reporting.document import SHELL
from longstab.reporting.summaries.predict import cautions
from longstab.reporting.summary import summary
from longstab.results import settings_of, with_fits
from longstab.results.frames import posterior_columns, write_csv
from longstab.results.observations import subject_index
from longstab.results.text import counted


def _inputs(args: Namespace, use_event: bool) -> tuple[Output, xr.Dataset, pd.DataFrame, dict[str, Any]]:
    """Where to write; the model; the new subjects; and the options that say how to read them."""
    source = files.result_file(args.result)
    output = Output(args, [args.out], [source, *files.inputs(args)])
    ds, named = with_fits(longstab.load(source)), files.columns(args)
    schema = settings_of(ds).schema
    if args.na_values is None:
        args.na_values = schema.na_values
    sought = _fitted_columns(schema) | named
    visits = [sought.pop("time")] if schema.time_categories and isinstance(sought.get("time"), str) else []
    members = list(settings_of(ds).clusterers.values()) or [settings_of(ds)]
    needed = schema if use_event else without_event(schema, [own.model for own in members])
    frame = files.selected(args, files.read(args, sought, [*needed.covariates, *visits]))
    return output, ds, frame, named | {"allow_repeats": args.allow_repeats}


def _left_out(reasons: pd.Series) -> list[str]:
    return [f"Left out {counted(n, 'subject')}: {reason}." for reason, n in reasons.value_counts().items()]


def predict(args: Namespace) -> None:
    output, ds, frame, reading = _inputs(args, args.use_event)
    options = {"use_event": args.use_event, "check": not args.no_check, "progress": False if args.quiet else None}
    predicted, schema = ds.longstab.predict(frame, **reading, **options), settings_of(ds).schema
    table = _predictions(predicted, replace(schema, id=tuple(args.id or schema.id)))
    target = output.write(lambda path: write_csv(table, path))
    reasons = predicted["left_out_reason"].to_series()
    lines = [*_left_out(reasons), *cautions(predicted, SHELL)]
    lines.append(f"Wrote the labels of {counted(len(table), 'subject')} to {target}")
    finish(args, "\n".join(lines), {"file": target, "n_subjects": len(table), "left_out": reasons.to_dict()})


def forecast(args: Namespace) -> None:
    output, ds, frame, reading = _inputs(args, args.use_event)
    options = {"level": args.level, "use_event": args.use_event, "check": not args.no_check}
    table = ds.longstab.forecast(frame, args.times, **reading, **options)
    target = output.write(lambda path: write_csv(table.set_index("id"), path))
    n_subjects, reasons = table["id"].nunique(), table.attrs["left_out"]
    lines = [*_left_out(pd.Series(reasons)), f"Wrote the forecasts of {counted(n_subjects, 'subject')} to {target}"]
    finish(args, "\n".join(lines), {"file": target, "n_subjects": n_subjects, "left_out": reasons})


def replicate(args: Namespace) -> None:
    output, ds, frame, reading = _inputs(args, use_event=True)
    found = longstab.replicate(ds, frame, rng=args.rng, **reading)
    target, text = output.write(found.longstab.save), summary(found, {}, SHELL)
    figures = {name: found[name].values.tolist() for name in ("ari", "p_value", "difference", "missing")}
    finish(args, f"{text}\n\nWrote {target}", {"file": target, "summary": text, **figures})


def _fitted_columns(schema: Schema) -> dict[str, Any]:
    """The columns that a file of new subjects must have."""
    if schema.layout == "long":
        return {"id": schema.id, "time": schema.time, "y": schema.y}
    timed = {"time": schema.wide_times, "y": schema.wide_columns} if schema.wide_times else {}
    return timed if schema.id_is_row else {"id": schema.id, **timed}


def _predictions(predicted: xr.Dataset, schema: Schema) -> pd.DataFrame:
    """Columns for each method, under the clusters' names if they have any."""
    dimensions = [name for name in ("clusterer", "representation") if name in predicted.dims]
    columns: dict[str, Any] = {}
    for method in product(*(predicted[name].values for name in dimensions)):
        own, name = predicted.sel(dict(zip(dimensions, method, strict=True))), "_".join(method)
        clusters = own.coords.get("cluster_name", own["cluster"]).values
        labels = clusters[own["labels"].values]
        if "label_frequency" not in own:  # A single fit.
            columns |= {"label": labels, **posterior_columns(own["model_posterior"].values, list(clusters))}
            continue
        columns |= {f"label_{name}": labels, f"ambiguous_{name}": own["ambiguous"].values}
        each = zip(clusters, own["label_frequency"].values.T, strict=True)
        columns |= {f"frequency_{name}_{cluster}": shares for cluster, shares in each}
    columns["fits_no_class"] = predicted["fits_no_class"].any(dimensions).values
    return pd.DataFrame(columns, subject_index(predicted, schema))
