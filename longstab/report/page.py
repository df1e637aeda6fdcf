"""A result and its evidence fill the template."""

from __future__ import annotations

import base64
import hashlib
import os
from importlib.resources import files
from itertools import groupby
from pathlib import Path
from typing import Any

import jinja2
import xarray as xr

from longstab._files import replacing
from longstab.plotting.style import cluster_colour
from longstab.report.figures import pictures
from longstab.report.finding import finding
from longstab.report.table import PAGE, table
from longstab.results import current, settings_of, summary
from longstab.results.reporting import Evidence, checklist_sections, given_evidence, methods
from longstab.results.text import listed

MOST_LEFT_OUT = 200


def write_report(
    ds: xr.Dataset, path: str | os.PathLike[str], title: str | None = None, **evidence: xr.Dataset | None
) -> Path:
    """Write the report on a stability result. ``evidence`` holds other results, each under the name of its kind."""
    ds = current(ds)
    given = given_evidence(ds, **evidence)
    for name, result in given.items():
        if not ds.indexes["subject"].isin(result.indexes["subject"]).all():
            raise ValueError(f"{name}= is about other subjects than this result. Run longstab.{name} on the same data.")
    with replacing(path) as temporary:
        temporary.write_text(_render(ds, given, title), encoding="utf-8")
    return Path(path).expanduser()


def _render(ds: xr.Dataset, evidence: Evidence, title: str | None) -> str:
    template, style, script = (
        files("longstab.report").joinpath(f"report.{ending}").read_text("utf-8") for ending in ("html", "css", "js")
    )
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    settings, subjects = settings_of(ds), table(ds)
    verdicts = {name: str(result.longstab.summary()) for name, result in evidence.items()}
    return environment.from_string(template).render(
        title=title or f"Clusters of {listed(settings.schema.y, 3)} over {settings.schema.time}",
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        colours=[cluster_colour(cluster) for cluster in range(ds.sizes["cluster"])],
        finding=finding(ds, settings, evidence),
        remarks=[*summary.cautions(ds, settings), *summary.twins(settings)],
        outcome_model=summary.outcome_model(settings),
        protocol=summary.protocol_phrase(ds, settings),
        overview=summary.table_columns(ds),
        pictures=pictures(ds, evidence),
        n_subjects=ds.sizes["subject"],
        table=subjects,
        groups=[(name, len(list(run))) for name, run in groupby(column.group for column in subjects.columns)],
        page=min(PAGE, subjects.n_rows),
        checklist=checklist_sections(ds, verdicts),
        data_notes=list(summary.data_notes(ds, settings)),
        left_out=_left_out(ds),
        methods=str(methods(ds, evidence)),
        version=settings.versions["longstab"],
    )


def _left_out(ds: xr.Dataset) -> dict[Any, str]:
    ids, reasons = ds.indexes["left_out"], ds["left_out_reason"].values
    return {reason: listed(ids[reasons == reason], MOST_LEFT_OUT) for reason in dict.fromkeys(reasons.tolist())}
