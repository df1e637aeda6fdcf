"""``longstab run``."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import longstab
from longstab.cli import files
from longstab.cli.console import finish, progress, say
from longstab.cli.files import EVIDENCE, READING, REPORT, RESULT, SUBJECTS, given
from longstab.cli.output import Output

# All belong to one run: a later one must not leave an earlier one's controls beside its result.
OUTPUTS = RESULT, SUBJECTS, REPORT, *EVIDENCE.values()


def shared_options(args: Namespace) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The data, and the seed and `Options` that were given. Those about reading have been applied to the data."""
    from longstab.engine import Options
    from longstab.representations.covariates import covariate_columns

    named = files.columns(args)
    options = given(args, "rng", *(field.name for field in fields(Options) if field.name not in READING)) | named
    if "representations" in options:
        options["representations"] = list(dict.fromkeys(name for names in args.representations for name in names))
    if "family" in options:
        options["family"] = _family(args.family)
    others = given(args, "groups", "strata", "weights", "exposure").values()
    covariates = covariate_columns(options.get("covariates"), named.get("time"))
    return files.read(args, named, [*others, *covariates]), options


def _family(pairs: list[tuple[str, str]]) -> str | dict[str, str]:
    """One name for all outcomes, or one for each outcome that is named."""
    by_outcome = dict(pairs)
    if len(by_outcome) < len(pairs) or ("" in by_outcome and len(pairs) > 1):
        raise ValueError("--family takes one name, or OUTCOME=NAME once for each outcome, as in visits=poisson pain=t.")
    return by_outcome.get("", by_outcome)


def pipeline(args: Namespace) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The same for an analysis with replicates."""
    frame, options = shared_options(args)
    return frame, options | given(args, "n_jobs") | {"progress": False if args.quiet else None}


def refuse_folder_of(other: str, folder: Path) -> None:
    """``run`` and ``fit`` write different files, so replacing one's result would leave its others beside the new."""
    try:
        found = longstab.load(folder / RESULT).attrs["kind"]
    except (ValueError, OSError):
        return
    if found == other:
        command = "run" if other == "stability" else other
        raise FileExistsError(f"{folder} holds the output of longstab {command}. Give another --out, or empty it.")


def run(args: Namespace) -> None:
    output = Output(args, [args.out / name for name in OUTPUTS], [args.file])
    refuse_folder_of("fit", args.out)
    frame, options = pipeline(args)
    from longstab.cli.facts import facts
    from longstab.results import write_subjects

    evidence, k, reason = {}, args.k[0], None
    with _backend(args.scheduler), ExitStack() as writing:
        if len(args.k) > 1:
            progress(args, f"Comparing {len(args.k)} values of k ...")
            simulations = {"n_lrt": 0, "n_panels": 0} if args.weights else {}  # They cannot take weights.
            evidence["select_k"] = selection = longstab.select_k(frame, k=args.k, **simulations, **options)
            k, reason = choose_k(selection, args.k)
            say(args, f"{selection.longstab.summary()}\n\n{reason}\n")
        progress(args, f"Measuring the stability of {k} clusters in {len(frame):,} rows ...")
        ds = longstab.stability(frame, k=k, **options, **given(args, "n_boot", "checkpoint"))
        say(args, f"{ds.longstab.summary()}\n")
        # Each result is saved before the next is begun, so that a later failure loses none.
        folder = writing.enter_context(output.staging())
        ds.longstab.save(folder / RESULT)
        write_subjects(ds, folder / SUBJECTS)
        if reason:
            selection.longstab.save(folder / EVIDENCE["select_k"])
        if args.controls:
            progress(args, "Running the controls ...")
            evidence["controls"] = controls = longstab.controls(frame, k=k, **options)
            say(args, f"{controls.longstab.summary()}\n")
            controls.longstab.save(folder / EVIDENCE["controls"])
        progress(args, "Writing the report ...")
        ds.longstab.report(folder / REPORT, **evidence)

    folder = output.folder
    written = {name: folder / name for name in OUTPUTS if (folder / name).exists()}
    found = {**facts(ds), **{kind: facts(each) for kind, each in evidence.items()}} if args.json else {}
    text = f"Wrote {', '.join(written)} in {folder}. Open {folder / REPORT}"
    finish(args, text, {**found, "k_reason": reason, "files": written})


def choose_k(selection: xr.Dataset, candidates: list[int]) -> tuple[int, str]:
    """The k to go on with, and why: the commonest choice of BIC or, without a likelihood, of stability."""
    name, criterion = (
        ("BIC", "bic") if selection["bic"].notnull().any() else ("relative stability", "relative_stability")
    )
    best = selection["best_k"].sel(criterion=criterion).values
    votes = np.bincount(best[~np.isnan(best)].astype(int), minlength=2)
    k = int(votes.argmax())
    if k < 2:
        k = min(candidate for candidate in candidates if candidate > 1)
        return k, (
            f"By {name}, one cluster may be enough. Since that is always stable, the analysis goes on with k = {k}, "
            "the smallest other candidate."
        )
    return k, (
        f"The analysis goes on with k = {k}, which {name} chose in {votes[k]} of {len(best)} representations. "
        "For another, give -k one number."
    )


@contextmanager
def _backend(scheduler: str | None) -> Iterator[None]:
    if scheduler is None:
        yield
        return
    import joblib

    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError("--scheduler needs Dask. Install it with: pip install 'longstab[dask]'") from error
    with Client(scheduler), joblib.parallel_config(backend="dask"):
        yield
