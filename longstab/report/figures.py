"""The report's figures: which there are, their captions, and each as an SVG image."""

from __future__ import annotations

import base64
import io
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import matplotlib.style
import numpy as np
import xarray as xr

from longstab.plotting.canvas import offscreen
from longstab.results.reporting import Evidence

MOST_OUTCOMES = 4
# Text stays text, which is quick to write and leaves other scripts to the browser's fonts. The salt fixes the ids.
SVG = {"svg.fonttype": "none", "svg.hashsalt": "longstab"}
# matplotlib's settings are global. Of two reports that overlapped, the later would restore the other's as the user's.
_DRAWING = threading.Lock()


@dataclass(frozen=True)
class Picture:
    heading: str
    caption: str
    source: str
    inches: float


def pictures(ds: xr.Dataset, evidence: Evidence) -> list[Picture]:
    """Every figure, in matplotlib's default style whatever the user's is."""
    with _DRAWING, offscreen(), mpl.style.context(["default", SVG]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        return [_picture(*plot) for plot in (*_of_stability(ds, evidence), *_of_evidence(evidence))]


def _picture(heading: str, caption: str, axes: Any) -> Picture:
    figure, svg = np.ravel(axes)[0].figure, io.BytesIO()
    # Laid out beforehand, a figure is drawn once and not twice.
    figure.get_layout_engine().execute(figure)
    figure.set_layout_engine(None)
    figure.savefig(svg, format="svg", dpi=120, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return Picture(heading, caption, source, figure.get_figwidth())


def _of_stability(ds: xr.Dataset, evidence: Evidence) -> Iterator[tuple[str, str, Any]]:
    outcomes, controls = ds["outcome"].values.tolist(), evidence.get("controls")
    cut = f" The first {MOST_OUTCOMES} of {len(outcomes)} outcomes are shown." if len(outcomes) > MOST_OUTCOMES else ""
    for outcome in outcomes[:MOST_OUTCOMES]:
        yield (
            f"The clusters in {outcome}",
            "Each row is one representation, and each column one cluster. An ambiguous subject has no "
            "label in 90% or more of the replicates. The band holds the mean curve in 95% of the replicates, and is no "
            f"confidence interval.{cut}",
            ds.longstab.plot_trajectories(outcome=outcome),
        )
    yield (
        "Where the uncertainty comes from",
        "Sampling variance is how much a pair's being together changes from one replicate to the next; representation "
        "variance is how much it changes between representations. Together they are at most 0.25.",
        ds.longstab.plot_budget(),
    )
    yield (
        "How well the replicates agree",
        "An index of 1 means that a replicate gave the same partition (left) or the same cluster (right) as the fit "
        "on all subjects. A population without classes can score high too.",
        ds.longstab.plot_agreement(controls if controls is not None and _has(controls, "control_ari") else None),
    )
    yield (
        "Pair by pair",
        "Rows and columns are subjects, in one order. Left: the share of replicates that put a pair together, so "
        "that crisp blocks are stable clusters. Middle and right: the pairs that each source unsettles.",
        ds.longstab.plot_heatmaps(),
    )
    if ds.sizes["representation"] > 1:
        yield (
            "From one representation to the next",
            "Blocks are clusters, with their sizes. Darker ribbons are subjects whose cluster changes.",
            ds.longstab.plot_flow(),
        )
    yield (
        "The least stable subject",
        "The same visits in every panel, with the curve that each representation fits to them. A label frequency is "
        "a share of replicates, not a posterior probability.",
        ds.longstab.plot_subject(),
    )


def _has(result: xr.Dataset, name: str) -> bool:
    return name in result and result[name].size > 0


def _of_evidence(evidence: Evidence) -> Iterator[tuple[str, str, Any]]:
    if "select_k" in evidence:
        yield (
            "The number of clusters",
            "Lower BIC and ICL are better, but they count normal components, not classes. Stability speaks for a k "
            "only where it exceeds that of panels without classes.",
            evidence["select_k"].longstab.plot_select_k(),
        )
    if "controls" in evidence:
        yield (
            "Is there a gap?",
            "Above: the subjects along the direction with the deepest valley. Such a search finds valleys by chance "
            "too, so below, the valley is set beside those of simulated populations without classes.",
            evidence["controls"].longstab.plot_gap(),
        )
        if _has(evidence["controls"], "power"):
            yield (
                "What would have been found",
                "Simulated panels with these visits and two real classes. Power is the share with p ≤ 0.05; recovery "
                "is how well the clusters match the true classes.",
                evidence["controls"].longstab.plot_power(),
            )
    if "external" in evidence:
        yield (
            "Outside evidence",
            "Clusters cut from a continuum differ in whatever follows it (right), so the question is whether their "
            "labels predict better than continuous scores do (left).",
            evidence["external"].longstab.plot_external(),
        )
