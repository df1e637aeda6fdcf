"""The short commands, and the table of all."""

from __future__ import annotations

import inspect
import sys
from argparse import Namespace
from pathlib import Path

import longstab
from longstab._files import replacing
from longstab.cli import files
from longstab.cli.analysis import request
from longstab.cli.console import finish, progress
from longstab.cli.files import EVIDENCE, REPORT, SUPPLEMENT, given
from longstab.cli.model import fit, share
from longstab.cli.output import Output, facts
from longstab.cli.predict import forecast, predict, replicate
from longstab.cli.run import run
from longstab.results.names import named_like
from longstab.results.partition import focus
from longstab.results.text import counted

NOT_DESIGN = "command", "generator", "out", "overwrite", "json", "quiet"


def report(args: Namespace) -> None:
    source = files.result_file(args.result)
    beside = {kind: path for kind, name in EVIDENCE.items() if (path := args.result / name).is_file()}
    evidence = beside | given(args, *EVIDENCE)
    target = args.out or source.with_name(SUPPLEMENT if args.supplement else REPORT)
    output = Output(args, [target], [source, *evidence.values()])
    ds, loaded = longstab.load(source), {kind: longstab.load(path) for kind, path in evidence.items()}
    if args.cluster_names:
        ds = ds.longstab.name_clusters(args.cluster_names)
        loaded |= {kind: named_like(loaded[kind], focus(ds)[0]) for kind in loaded.keys() & {"predictors", "external"}}
    options = {"title": args.title, "subjects": not args.supplement}
    target = output.write(lambda path: ds.longstab.report(path, **loaded, **options))
    finish(args, f"Wrote {target}", {"file": target, "evidence": list(evidence)})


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
    subjects = counted(panel["id"].nunique(), "subject")
    finish(args, f"Wrote {counted(len(panel), 'visit')} of {subjects} to {target}", facts)


def compare_r(args: Namespace) -> None:
    if len(args.k) > 1:
        raise ValueError("compare-r takes one k, not a range.")
    output = Output(args, [args.out], files.inputs(args)) if args.out else None
    frame, options, _ = request(args)

    progress(args, "Fitting with longstab and with mclust ...")
    comparison = longstab.r.compare_mclust(frame, k=args.k[0], **options)
    target = output.write(comparison.longstab.save) if output else None
    found = facts(comparison)
    finish(args, found["summary"] + (f"\n\nWrote {target}" if target else ""), {**found, "file": target})


COMMANDS = {
    "run": run,
    "fit": fit,
    "share": share,
    "report": report,
    "predict": predict,
    "forecast": forecast,
    "replicate": replicate,
    "simulate": simulate,
    "compare-r": compare_r,
}
