"""The short commands, and the table of all."""

from __future__ import annotations

import inspect
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import longstab
from longstab._files import replacing
from longstab.cli import files
from longstab.cli.console import finish, progress
from longstab.cli.files import EVIDENCE, REPORT, given
from longstab.cli.model import fit, share
from longstab.cli.output import Output
from longstab.cli.run import pipeline, run
from longstab.panel import Schema

NOT_DESIGN = "command", "generator", "out", "overwrite", "json", "quiet"


def report(args: Namespace) -> None:
    source = files.result_file(args.result)
    beside = {kind: path for kind, name in EVIDENCE.items() if (path := args.result / name).is_file()}
    evidence, target = beside | given(args, *EVIDENCE), args.out or source.with_name(REPORT)
    output = Output(args, [target], [source, *evidence.values()])
    ds, loaded = longstab.load(source), {kind: longstab.load(path) for kind, path in evidence.items()}
    target = output.write(lambda path: ds.longstab.report(path, **loaded, title=args.title))
    finish(args, f"Wrote {target}", {"file": target, "evidence": list(evidence)})


def predict(args: Namespace) -> None:
    source = files.result_file(args.result)
    output = Output(args, [args.out], [source, args.file])
    from longstab.results import settings_of, with_fits
    from longstab.results.event import event_used
    from longstab.results.frames import write_csv
    from longstab.results.text import counted
    from longstab.specs import from_record

    ds, named = with_fits(longstab.load(source)), files.columns(args)
    schema = settings_of(ds).schema
    if args.na_values is None:
        args.na_values = schema.na_values
    sought = _fitted_columns(schema) | named
    visits = [sought.pop("time")] if schema.time_categories and isinstance(sought.get("time"), str) else []
    event = from_record(settings_of(ds).clusterer.options.get("event")) or ()  # New subjects need not have one.
    frame = files.read(args, sought, [*(name for name in schema.covariates if name not in event), *visits])
    predicted = ds.longstab.predict(frame, **named, progress=False if args.quiet else None)
    table = _predictions(predicted, replace(schema, id=tuple(args.id or schema.id)))
    target = output.write(lambda path: write_csv(table, path))
    reasons = predicted["left_out_reason"].to_series()
    lines = [f"Left out {counted(n, 'subject')}: {reason}." for reason, n in reasons.value_counts().items()]
    lines += event_used(predicted)
    lines.append(f"Wrote the labels of {counted(len(table), 'subject')} to {target}")
    finish(args, "\n".join(lines), {"file": target, "n_subjects": len(table), "left_out": reasons.to_dict()})


def _fitted_columns(schema: Schema) -> dict[str, Any]:
    """The columns that a file of new subjects must have."""
    if schema.layout == "long":
        return {"id": schema.id, "time": schema.time, "y": schema.y}
    timed = {"time": schema.wide_times, "y": schema.wide_columns} if schema.wide_times else {}
    return timed if schema.id_is_row else {"id": schema.id, **timed}


def _predictions(predicted: Any, schema: Schema) -> Any:
    import pandas as pd

    from longstab.results.frames import posterior_columns
    from longstab.results.observations import subject_index

    columns: dict[str, Any] = {}
    for m, name in enumerate(predicted["representation"].values):
        own = predicted.isel(representation=m)
        if "label_frequency" not in own:  # A single fit.
            columns |= {"label": own["labels"].values, **posterior_columns(own["model_posterior"].values)}
            continue
        columns |= {f"label_{name}": own["labels"].values, f"ambiguous_{name}": own["ambiguous"].values}
        columns |= {f"frequency_{name}_{c}": shares for c, shares in enumerate(own["label_frequency"].values.T)}
    return pd.DataFrame(columns, subject_index(predicted, schema))


def simulate(args: Namespace) -> None:
    generator = getattr(longstab.simulate, args.generator)
    design = given(args, *(name for name in vars(args) if name not in NOT_DESIGN))
    if unknown := [name for name in design if name not in inspect.signature(generator).parameters]:
        option = unknown[0].replace("_", "-")
        raise ValueError(f"--{option} does not apply to {args.generator}. See longstab simulate --help.")
    if args.out is None:
        if args.json:
            raise ValueError("--json needs --out, since the panel would go to standard output too.")
        generator(**design).to_csv(sys.stdout, index=False, lineterminator="\n")
        return
    output = Output(args, [args.out])
    panel = generator(**design)

    def write(path: Path) -> None:
        with replacing(path) as temporary:
            panel.to_csv(temporary, index=False)

    target = output.write(write)
    facts = {"file": target, "n_subjects": panel["id"].nunique(), "n_rows": len(panel), "columns": list(panel)}
    finish(args, f"Wrote {len(panel):,} visits of {facts['n_subjects']:,} subjects to {target}", facts)


def compare_r(args: Namespace) -> None:
    if len(args.k) > 1:
        raise ValueError("compare-r takes one k, not a range.")
    output = Output(args, [args.out], [args.file]) if args.out else None
    frame, options = pipeline(args)
    from longstab.cli.facts import facts

    progress(args, "Fitting with longstab and with mclust ...")
    comparison = longstab.r.compare_mclust(frame, k=args.k[0], **options, **given(args, "n_boot"))
    target = output.write(comparison.longstab.save) if output else None
    found = facts(comparison)
    finish(args, found["summary"] + (f"\n\nWrote {target}" if target else ""), {**found, "file": target})


COMMANDS = {
    "run": run,
    "fit": fit,
    "share": share,
    "report": report,
    "predict": predict,
    "simulate": simulate,
    "compare-r": compare_r,
}
