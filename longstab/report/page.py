"""A result and its evidence fill the template."""

from __future__ import annotations

import base64
import hashlib
import os
from importlib.resources import files
from pathlib import Path

import jinja2
import pandas as pd
import xarray as xr

from longstab._files import replacing
from longstab.plotting.canvas import cluster_colour
from longstab.report.contents import finding, sections
from longstab.report.material import ReportInputs, gather
from longstab.report.subjects import subject_table
from longstab.reporting.methods import methods
from longstab.reporting.paper import grolts
from longstab.results.partition import judged_once
from longstab.results.text import counted, listed

MOST_LEFT_OUT = 200


@judged_once()
def write_report(
    ds: xr.Dataset,
    path: str | os.PathLike[str],
    title: str | None = None,
    *,
    subjects: bool = True,
    baseline: pd.DataFrame | None = None,
    **evidence: xr.Dataset | None,
) -> Path:
    """See ``ds.longstab.report``."""
    if not isinstance(baseline, pd.DataFrame | None) or (baseline is not None and "title" not in baseline.attrs):
        raise ValueError('baseline= takes the frame that ds.longstab.table("baseline", data=, variables=) returns.')
    material = gather(ds, subjects, evidence)
    with replacing(path) as temporary:
        temporary.write_text(_render(material, title, baseline), encoding="utf-8")
    return Path(path).expanduser()


def _render(material: ReportInputs, title: str | None, baseline: pd.DataFrame | None) -> str:
    template, style, script = (
        files("longstab.report").joinpath(f"report.{ending}").read_text("utf-8") for ending in ("html", "css", "js")
    )
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    ds, settings = material.ds, material.found.settings
    return environment.from_string(template).render(
        title=title or f"Clusters of {listed(settings.schema.y, 3)} over {settings.schema.time}",
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        colours=[cluster_colour(cluster) for cluster in range(ds.sizes["cluster"])],
        finding=finding(material),
        sections=sections(material, baseline),
        subjects=subject_table(material) if material.subjects else None,
        checklist=grolts(material.found, material.audience),
        left_out=_left_out(material),
        methods=str(methods(material.found)),
        version=settings.versions["longstab"],
    )


def _left_out(material: ReportInputs) -> dict[str, str]:
    """Who, or only how many, for each reason."""
    ids, reasons = material.ds.indexes["left_out"], material.ds["left_out_reason"].values
    each = {reason: ids[reasons == reason] for reason in dict.fromkeys(reasons.tolist())}
    if material.subjects:
        return {reason: listed(who, MOST_LEFT_OUT) for reason, who in each.items()}
    return {reason: counted(len(who), "subject") for reason, who in each.items()}
