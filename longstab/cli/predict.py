"""``longstab predict``."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace
from itertools import product
from typing import Any

import pandas as pd
import xarray as xr

import longstab
from longstab.cli import files
from longstab.cli.console import finish
from longstab.cli.output import Output
from longstab.panel import Schema
from longstab.reporting.document import SHELL
from longstab.reporting.summaries.predict import cautions
from longstab.results import settings_of, with_fits
from longstab.results.frames import posterior_columns, write_csv
from longstab.results.observations import subject_index
from longstab.results.text import counted


def predict(args: Namespace) -> None:
    source = files.result_file(args.result)
    output = Output(args, [args.out], [source, *files.inputs(args)])

    ds, named = with_fits(longstab.load(source)), files.columns(args)
    schema = settings_of(ds).schema
    if args.na_values is None:
        args.na_values = schema.na_values
    sought = _fitted_columns(schema) | named
    visits = [sought.pop("time")] if schema.time_categories and isinstance(sought.get("time"), str) else []
    members = list(settings_of(ds).clusterers.values()) or [settings_of(ds)]
    event = [] if args.use_event else [name for own in members for name in own.model.event_columns]
    frame = files.read(args, sought, [*(name for name in schema.covariates if name not in event), *visits])
    options = {"use_event": args.use_event, "check": not args.no_check, "progress": False if args.quiet else None}
    predicted = ds.longstab.predict(files.selected(args, frame), allow_repeats=args.allow_repeats, **named, **options)
    table = _predictions(predicted, replace(schema, id=tuple(args.id or schema.id)))
    target = output.write(lambda path: write_csv(table, path))
    reasons = predicted["left_out_reason"].to_series()
    lines = [f"Left out {counted(n, 'subject')}: {reason}." for reason, n in reasons.value_counts().items()]
    lines += cautions(predicted, SHELL)
    lines.append(f"Wrote the labels of {counted(len(table), 'subject')} to {target}")
    finish(args, "\n".join(lines), {"file": target, "n_subjects": len(table), "left_out": reasons.to_dict()})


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
