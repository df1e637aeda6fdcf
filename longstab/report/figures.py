"""The report's figures: which there are, and their captions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from longstab.plotting.heatmaps import MOST_NAMED
from longstab.report.material import ReportInputs
from longstab.reporting.paper.outside_tables import FEWEST_PUBLISHED
from longstab.results import terms_of

# Every name that a figure may have.
FIGURES = (
    *("classes", "survival", "trajectories", "fit", "each_k"),
    *("agreement", "budget", "heatmaps", "flow_representations", "flow_clusterers", "subject"),
    *("select_k", "gap", "power", "external", "replication"),
)
MOST_OUTCOMES = 6


class Plot(NamedTuple):
    name: str  # Of its file.
    heading: str
    caption: str
    draw: Callable[[], Any]


def plots(material: ReportInputs) -> list[Plot]:
    replicates = _of_replicates(material) if material.found.stability else ()
    return [*_of_classes(material), *replicates, *_of_evidence(material)]


def _outcomes(ds: xr.Dataset) -> tuple[list[str], str]:
    """Those to draw, and a sentence if they are not all."""
    names = ds["outcome"].values.tolist()
    cut = f" The first {MOST_OUTCOMES} of {len(names)} outcomes are shown." if len(names) > MOST_OUTCOMES else ""
    return names[:MOST_OUTCOMES], cut


def _of_classes(material: ReportInputs) -> Iterator[Plot]:
    ds, choice = material.ds, material.evidence.get("select_k")
    outcomes, cut = _outcomes(ds)
    classes = {"outcome": outcomes, "min_subjects": 1 if material.subjects else FEWEST_PUBLISHED}
    yield Plot(
        "classes",
        "Class curves",
        "Lines are the clusters' means, or medians for a skewed or bounded outcome, and points the same of those who "
        "were seen. Where they part, the curve is too stiff, or those who stayed differ from those who left. A "
        f"percentage is the class's estimated share, and n the number assigned to it.{cut}",
        partial(ds.longstab.plot_classes, **classes),
    )
    if "survival_time" in ds and ds["class_survival"].sel(material.partition.index).notnull().any():
        yield Plot(
            "survival",
            "Time to the event",
            "Thick lines are each class's Weibull model, fitted together with the trajectories, and steps are "
            "observed. The event helped to form the classes, so a difference between them is no outside evidence.",
            ds.longstab.plot_survival,
        )
    if material.subjects:
        doubt = " A subject is ambiguous unless 90% of the replicates give it the same label."
        doubt = doubt if material.found.stability else ""
        yield Plot(
            "trajectories",
            "Individual trajectories",
            f"Each cluster's members about its curve, or for a binary outcome their proportions.{doubt}{cut}",
            partial(ds.longstab.plot_trajectories, outcome=outcomes),
        )
    if material.subjects and material.found.residuals:  # Its extreme scores are single visits.
        yield Plot(
            "fit",
            "Does the model fit?",
            "Under a right model the scores have mean 0 and SD 1 in every class and at every time, follow the normal "
            f"distribution, and are not correlated from one visit to the next.{cut}",
            partial(ds.longstab.plot_fit, outcome=outcomes),
        )
    if choice is not None and "class_curve" in choice:
        ours = material.partition.representation
        yield Plot(
            "each_k",
            "The classes at each k",
            f"Above each panel are the classes' shares. A further class that only splits a band adds little.{cut}",
            partial(choice.longstab.plot_classes, ours if ours in choice["representation"] else None, **classes),
        )


def _of_replicates(material: ReportInputs) -> Iterator[Plot]:
    ds, controls, given = material.ds, material.evidence.get("controls"), material.found.is_given
    whose = " These are the replicates of the built-in method, not of the one that made the labels." * given
    yield Plot(
        "agreement",
        "How well the replicates support the labels" if given else "How well the replicates agree",
        "An index of 1 means that a replicate gave the same partition (left) or the same cluster (right) as "
        f"{'the labels' if given else 'the fit on all subjects'}. A population without classes can score high too."
        + whose,
        partial(ds.longstab.plot_agreement, controls if _has(controls, "control_ari") else None),
    )
    if not any(ds[f"mean_{term}_variance"] > 0 for term in terms_of(ds)):
        yield from _flows(material)  # Every refit of every method finds one partition, so the rest would be blank.
        return
    yield Plot(
        "budget",
        "Where the uncertainty comes from",
        "Each term is how much a pair's being together changes with one thing: the sample, or a choice of method. "
        f"Together they are at most 0.25.{whose}",
        partial(ds.longstab.plot_budget, None if material.subjects else ["overall", "subjects"]),
    )
    if material.subjects or ds.sizes["subject"] > MOST_NAMED:
        yield Plot(
            "heatmaps",
            "Pair by pair",
            "Rows and columns are subjects, in one order. The first panel is the share of replicates that put a pair "
            f"together, so that crisp blocks are stable clusters. The others show whom each source unsettles.{whose}",
            ds.longstab.plot_heatmaps,
        )
    yield from _flows(material)
    if material.subjects:
        outcomes, cut = _outcomes(ds)
        yield Plot(
            "subject",
            "The subject that the replicates place least firmly" if given else "The least stable subject",
            "The same visits in every column, with the curve that each representation fits to them. A label frequency "
            f"is a share of replicates, not a posterior probability.{cut}",
            partial(ds.longstab.plot_subject, outcome=outcomes),
        )


def _flows(material: ReportInputs) -> Iterator[Plot]:
    """Only where some subject moves."""
    ds, found = material.ds, material.found
    between_clusterers = ds.get("between_clusterer_ari", 1)
    moves = {
        "representation": not found.is_given and bool((found.reported.member["between_ari"] < 1).any()),
        "clusterer": any(rival.n_moved for rival in found.rivals) or bool(np.any(between_clusterers < 1)),
    }
    for across in filter(moves.get, moves):
        yield Plot(
            f"flow_{across}s",
            f"From one {across} to the next",
            "Blocks are clusters, with their sizes. Darker ribbons are subjects whose cluster changes.",
            partial(ds.longstab.plot_flow, across=across),
        )


def _has(result: xr.Dataset | None, name: str) -> bool:
    return result is not None and name in result and result[name].size > 0


def _of_evidence(material: ReportInputs) -> Iterator[Plot]:
    evidence = material.evidence
    if "select_k" in evidence:
        yield Plot(
            "select_k",
            "Criteria for k",
            "Lower BIC and ICL are better, but they count a mixture's components, not classes. Stability speaks for a "
            "k only where it exceeds that of panels without classes.",
            evidence["select_k"].longstab.plot_select_k,
        )
    if "controls" in evidence:
        yield Plot(
            "gap",
            "Is there a gap?",
            "Above: the subjects along the direction with the deepest valley. Such a search finds valleys by chance "
            "too, so below, the valley is set beside those of simulated populations without classes.",
            evidence["controls"].longstab.plot_gap,
        )
    if _has(evidence.get("controls"), "power"):
        yield Plot(
            "power",
            "What would have been found",
            "Simulated panels with these visits and two real classes. Power is the share with p ≤ 0.05; recovery "
            "is how well the clusters match the true classes.",
            evidence["controls"].longstab.plot_power,
        )
    if "external" in evidence:
        yield Plot(
            "external",
            "Labels or scores?",
            "Clusters cut from a continuum differ in whatever follows it (right), so the question is whether their "
            "labels predict better than continuous scores do (left).",
            evidence["external"].longstab.plot_external,
        )
    if replication := evidence.get("replicate"):
        sizes = replication["class_share"] * replication["n_subjects"]
        if material.subjects or sizes.min() >= FEWEST_PUBLISHED:
            yield Plot(
                "replication",
                "Both cohorts' classes",
                "The classes of this cohort beside those found afresh in the other, over the times that they share.",
                replication.longstab.plot_classes,
            )
