"""``longstab run``."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import xarray as xr

import longstab
from longstab.cli.analysis import Request, request
from longstab.cli.console import progress, say
from longstab.cli.derived import given_for
from longstab.cli.study import Study, prepare
from longstab.reporting.document import SHELL
from longstab.reporting.summary import summary
from longstab.results.text import counted

MAIN_ONLY = "n_boot", "truth", "labels"


def _options_of(step: str, args: Namespace, asked: Request) -> dict[str, Any]:
    """For `select_k` and `controls`, which take the first of several clusterers, and a checkpoint of their own."""
    options = {name: value for name, value in asked.options.items() if name not in MAIN_ONLY}
    if isinstance(clusterers := options.get("clusterer"), dict):
        options["clusterer"] = next(iter(clusterers.values()))
    if args.checkpoint:
        options["checkpoint"] = args.checkpoint / step
    return options | given_for(args, step)


def run(args: Namespace) -> None:
    chosen = args.k is not None and len(args.k) > 1
    k, candidates = args.k[0] if args.k and not chosen else None, args.k if chosen else args.select_k
    if chosen and (args.select_k or args.labels or args.cluster_names or args.cluster_order):
        raise ValueError(
            "With --select-k, --labels, --cluster-names or --cluster-order, -k takes one number. Give the range as "
            "--select-k."
        )
    if given_for(args, "select_k") and not candidates:
        raise ValueError("Options for the number of clusters need a range, as -k or as --select-k.")
    output, asked = prepare(args, k), request(args)

    selection, reason = None, None
    with _backend(args.scheduler), ExitStack() as writing:
        if candidates:
            progress(args, f"Comparing {len(candidates)} values of k ...")
            selection = longstab.select_k(asked.frame, k=candidates, **_options_of("select_k", args, asked))
            say(args, f"{summary(selection, {}, SHELL)}\n")
            if chosen:
                k, reason = choose_k(selection, candidates)
                say(args, f"{reason}\n")
        clusters = counted(k, "cluster") if k else "the given clusters"
        progress(args, f"Measuring the stability of {clusters} in {len(asked.frame):,} rows ...")
        ds = longstab.stability(asked.frame, k=k, **asked.options)
        study = Study(args, writing.enter_context(output.staging()), ds)
        if selection is not None:
            study.add("select_k", selection, shown=False)
        study.save()
        if args.controls:
            progress(args, "Running the controls ...")
            options = _options_of("controls", args, asked)
            study.add("controls", longstab.controls(asked.frame, k=ds.sizes["cluster"], **options))
        study.relate(asked.unselected)
        study.write_paper(asked.unselected)
    study.finish(output, k_reason=reason)


def choose_k(selection: xr.Dataset, candidates: list[int]) -> tuple[int, str]:
    """The k to go on with, and why."""
    name = "BIC" if selection["bic"].notnull().any() else "relative stability"
    k = int(selection.attrs.get("recommended_k", 1))
    if k < 2:
        k = min(candidate for candidate in candidates if candidate > 1)
        return k, (
            f"By {name}, one cluster may be enough. Since that is always stable, the analysis goes on with k = {k}, "
            "the smallest other candidate."
        )
    return k, f"The analysis goes on with k = {k}, which {name} chose. For another, give -k one number."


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
