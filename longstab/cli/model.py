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
from longstab.cli.output import Output
from longstab.cli.study import Study, prepare
from longstab.plotting.canvas import offscreen
from longstab.results.frames import write_csv

PARAMETERS, CURVES, FIGURE = "parameters.csv", "curves.csv", "classes.png"


def fit(args: Namespace) -> None:
    output, asked = prepare(args, args.k, PARAMETERS, CURVES, FIGURE), request(args)
    progress(args, f"Fitting k = {args.k} to {len(asked.frame):,} rows ...")
    model = longstab.fit(asked.frame, k=args.k, **asked.options)
    with output.staging() as folder:
        study = Study(args, folder, model)
        study.save()
        write_csv(study.ds.longstab.parameters(), folder / PARAMETERS, index=False)
        write_csv(study.ds.longstab.curves(), folder / CURVES, index=False)
        _write_figure(study.ds, folder / FIGURE)
        study.relate(asked.unselected)
        study.write_paper(asked.unselected)
    study.finish(output)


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
