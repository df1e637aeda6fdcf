"""``longstab fit`` and ``longstab share``."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import longstab
from longstab.cli import files
from longstab.cli.console import finish, progress, say
from longstab.cli.files import RESULT, SUBJECTS, given
from longstab.cli.output import Output
from longstab.cli.run import refuse_folder_of, shared_options

PARAMETERS, CURVES, FIGURE = "parameters.csv", "curves.csv", "classes.png"
OUTPUTS = RESULT, PARAMETERS, CURVES, SUBJECTS, FIGURE


def fit(args: Namespace) -> None:
    output = Output(args, [args.out / name for name in OUTPUTS], [args.file])
    refuse_folder_of("stability", args.out)
    frame, options = shared_options(args)
    from longstab.cli.facts import facts
    from longstab.results import write_subjects

    progress(args, f"Fitting k = {args.k} to {len(frame):,} rows ...")
    model = longstab.fit(frame, k=args.k, **options, **given(args, "representation"))
    say(args, f"{model.longstab.summary()}\n")
    with output.staging() as folder:
        model.longstab.save(folder / RESULT)
        _write_table(model.longstab.parameters(), folder / PARAMETERS)
        _write_table(model.longstab.curves(), folder / CURVES)
        write_subjects(model, folder / SUBJECTS)
        _write_figure(model, folder / FIGURE)
    written = {name: output.folder / name for name in OUTPUTS}
    found = facts(model) if args.json else {}
    finish(args, f"Wrote {', '.join(written)} in {output.folder}", {**found, "files": written})


def _write_table(frame: pd.DataFrame, path: Path) -> None:
    from longstab.results.frames import write_csv

    write_csv(frame.set_index(frame.columns[0]), path)


def _write_figure(model: xr.Dataset, path: Path) -> None:
    from longstab.plotting.canvas import offscreen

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
