"""``longstab fit`` and ``longstab share``."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

import numpy as np
import xarray as xr

import longstab
from longstab.cli import files
from longstab.cli.analysis import request
from longstab.cli.console import finish, progress
from longstab.cli.output import Output, facts
from longstab.cli.study import METHODS, Study, prepare
from longstab.plotting.canvas import offscreen
from longstab.reporting.document import SHELL
from longstab.reporting.summary import summary
from longstab.results.frames import write_csv
from longstab.results.kinds import settings_of

FRAMES = "parameters.csv", "shares.csv", "curves.csv", "contrasts.csv", "grades.csv"
FIGURE = "classes.png"
OF_CONTINUUM = "table-continuum.csv", "continuum.png"
NEED_CLUSTERS = "baseline", "predictors", "external", "cluster_names", "cluster_order", "figures", "supplement"


def fit(args: Namespace) -> None:
    if args.k == "continuum":
        _fit_continuum(args)
        return
    output, asked = prepare(args, args.k, *FRAMES, FIGURE, *OF_CONTINUUM), request(args)
    progress(args, f"Fitting k = {args.k} to {len(asked.frame):,} rows ...")
    model = longstab.fit(asked.frame, k=args.k, **asked.options)
    with output.staging() as folder:
        study = Study(args, folder, model)
        study.save()
        _write_frames(study.ds, folder)
        _write_figure(study.ds, folder / FIGURE)
        study.relate(asked.unselected)
        study.write_paper(asked.unselected)
    study.finish(output)


def _fit_continuum(args: Namespace) -> None:
    if option := next((name for name in NEED_CLUSTERS if getattr(args, name)), None):
        raise ValueError(f"--{option.replace('_', '-')} is about clusters, and a continuum has none. Leave it out.")
    output, asked = prepare(args, None, *FRAMES, FIGURE, *OF_CONTINUUM), request(args)
    progress(args, f"Fitting a continuum to {len(asked.frame):,} rows ...")
    model = longstab.fit(asked.frame, k="continuum", **asked.options)
    own, (table, figure) = model.longstab, OF_CONTINUUM
    with output.staging() as folder, offscreen():
        own.save(folder / files.RESULT)
        write_csv(own.subjects(), folder / files.SUBJECTS)
        for name, frame in {"parameters.csv": own.parameters(), "curves.csv": own.curves(), table: own.table()}.items():
            write_csv(frame, folder / name, index=False)
        (folder / METHODS).write_text(f"{own.methods()}\n", "utf-8")
        own.plot_continuum()[0].figure.savefig(folder / figure, dpi=200)
    written = {each.name: output.folder / each.name for each in output.targets if (output.folder / each.name).exists()}
    text = f"{summary(model, {}, SHELL)}\n\nWrote {', '.join(written)} in {output.folder}."
    finish(args, text, facts(model) | {"files": written})


def _write_frames(model: xr.Dataset, folder: Path) -> None:
    """Those of `FRAMES` that this model has."""
    estimates, settings = model.longstab, settings_of(model)
    frames = {"parameters": estimates.parameters(), "shares": estimates.shares(), "curves": estimates.curves()}
    if settings.k > 1:
        frames["contrasts"] = estimates.contrasts()
    if any(family.indicators() for family in settings.fitted_families):
        frames["grades"] = estimates.curves(statistic="grades")
    for name, frame in frames.items():
        write_csv(frame, folder / f"{name}.csv", index=False)


def _write_figure(model: xr.Dataset, path: Path) -> None:
    with offscreen():
        np.ravel(model.longstab.plot_classes())[0].figure.savefig(path, dpi=200)


def share(args: Namespace) -> None:
    source = files.result_file(args.result)
    output, ds = Output(args, [args.out], [source]), longstab.load(source)
    target = output.write(lambda path: ds.longstab.save(path, data=False))
    text = (
        f"Wrote {target}, which holds no subject's id, values or label. The mean curve of a very small cluster still "
        "describes its members."
    )
    finish(args, text, {"file": target})
