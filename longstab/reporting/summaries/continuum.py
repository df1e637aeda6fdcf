"""A fitted continuum in words."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from longstab.api import continuum
from longstab.reporting import model, sample
from longstab.reporting.document import Audience, Block, Entry, Table
from longstab.reporting.findings import omitted
from longstab.results.kinds import ContinuumResult
from longstab.results.text import Text, counted, figure, percent, unquoted


def fit_continuum(audience: Audience) -> str:
    """The advice to fit one."""
    return audience.typed('run longstab.fit(..., k="continuum")', "use longstab fit -k continuum")


def _model(result: ContinuumResult) -> str:
    settings = result.settings
    curves = model.method_phrase(settings, result.ds["representation"].item()).removeprefix(result.model.title)
    adjusted = f", adjusted for {unquoted(settings.covariates)}" if settings.covariates else ""
    weighted = f", with the survey weights {settings.schema.weights}" if settings.schema.weights else ""
    return f"a continuum{curves}{adjusted}{weighted}"


def _finding(result: ContinuumResult) -> str:
    share = percent(result.ds["variance_share"].item())
    if result.ds.attrs["shape"] == "path":
        return f"Subjects lie along a path, which holds {share} of the variance between their curves."
    return (
        "No path fits clearly better than one normal cloud. So a subject's position is on the first principal "
        f"component of the curves, which holds {share} of their variance."
    )


def _cell(value: str | float) -> str:
    return value if isinstance(value, str) else "-" if np.isnan(value) else figure(value)


def describe(result: ContinuumResult, audience: Audience) -> Iterator[Block]:
    ds, table = result.ds, continuum.table(result)
    lead = f"{counted(ds.sizes['subject'], 'subject')}; {_model(result)}."
    one_class = f", against {ds['one_class_bic'].item():.1f} for one normal class" * (ds.attrs["shape"] == "path")
    yield " ".join([lead, *model.families(result.settings), f"BIC {ds['bic'].item():.1f}{one_class}."])
    yield Entry("Finding", _finding(result))
    cells = {name: list(map(_cell, table[name])) for name in table}
    yield Table({str(name): column for name, column in cells.items()}, table.attrs["note"])
    width = np.median(ds["position_high"] - ds["position_low"])
    yield Entry(
        "Trust",
        f"The 95% interval of a typical subject's position spans {width:.0f} percentiles, if the model is right. A "
        "continuum can be fitted whether or not the data hold classes.",
    )
    yield from sample.omissions(omitted(result), audience.ids)
    select_k = audience.typed("run longstab.select_k", "use longstab run --select-k 1-6")
    yield Entry("Next", f"On the same data and options, {select_k} to see whether classes beat it.")


def methods(result: ContinuumResult) -> Text:
    """A paragraph for a paper."""
    settings = result.settings
    sentences = [
        f"We described the trajectories of {counted(result.ds.sizes['subject'], 'subject')} as {_model(result)}.",
        *model.families(settings),
        "Subjects scattered, with normal random effects, about a path of two straight segments that turned by at most "
        "a right angle, and along which their density had one mode. We fitted it by the EM algorithm.",
        _finding(result),
        "Each subject's position is the posterior mean of its percentile.",
        *sample.exclusions(omitted(result)),
        f"We used longstab {settings.versions['longstab']} with the seed {settings.rng}.",
    ]
    return Text(" ".join(sentences))
