"""The clusters' curves in words and in tables."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from longstab.panel import Schema
from longstab.reporting.document import Table
from longstab.reporting.findings import Findings
from longstab.reporting.findings.curves import OutcomeCurves
from longstab.results.text import figure, listed, percent
from longstab.results.verdicts import overlap

MOST_CLUSTERS = 4  # In a sentence. The table has them all.
_TRENDS = {
    "rises": "rises from {} to {}",
    "falls": "falls from {} to {}",
    "flat": "stays between {} and {}",
    "peak": "rises from {} to {}, then falls to {}",
    "dip": "falls from {} to {}, then rises to {}",
}
_DIFFERENCES = {"level": "starting level", "slope": "rate of change", "shape": "shape"}


def _number(value: float, curves: OutcomeCurves, cluster: int) -> str:
    """To the digits that tell this cluster's curve from the others."""
    decimals = 2 - int(np.floor(np.log10(3 * curves.scale(cluster))))
    return f"{round(float(value), decimals):z,.{max(decimals, 0)}f}" if abs(decimals) < 9 else f"{value:.3g}"


def _moment(time: float, curves: OutcomeCurves, schema: Schema) -> str:
    """A time as the user would write it."""
    if schema.time_categories and not schema.since_first_visit and time == round(time):
        return schema.time_categories[round(time)]
    return f"{round(float(time), 2 - int(np.floor(np.log10(np.ptp(curves.times) or 1)))):z.10g}"


def _time_label(schema: Schema) -> str:
    return schema.time if schema.time_categories and not schema.since_first_visit else schema.time_label


def _span(curves: OutcomeCurves, schema: Schema, ends: tuple[float, float] | None = None) -> str:
    return " to ".join(_moment(time, curves, schema) for time in ends or curves.times[[0, -1]])


def _trend(curves: OutcomeCurves, cluster: int, schema: Schema, in_cell: bool = False) -> str:
    if not (trend := curves.trend(cluster)):
        return "" if in_cell else "is not known"
    numbers = [_number(value, curves, cluster) for value in trend.values]
    if trend.shape == "flat" and in_cell:
        text = " to ".join(_number(value, curves, cluster) for value in curves.ends(cluster))
    elif in_cell:
        text = " to ".join(numbers)
    else:
        text = f"stays near {numbers[0]}" if len(set(numbers)) == 1 else _TRENDS[trend.shape].format(*numbers)
    return f"{text} (followed from {_span(curves, schema, trend.followed)})" if trend.followed else text


def describe_outcome(found: Findings, curves: OutcomeCurves) -> str:
    """A sentence on what one outcome does in the largest clusters."""
    names, sizes, schema = found.clusters.in_prose, found.clusters.sizes, found.settings.schema
    shown = sorted(np.argsort(-sizes, kind="stable")[: min(MOST_CLUSTERS, np.count_nonzero(sizes))])
    each = [_trend(curves, c, schema) + f" in {names[c]}" * (len(names) > 1) for c in shown]
    span = f"{_time_label(schema)} = {_span(curves, schema)}"
    if schema.time_kind == "position":
        span = "the first column to the last, taken as a sequence"
    rest = " The table has the other clusters." if np.count_nonzero(sizes) > MOST_CLUSTERS else ""
    return f"From {span}, {curves.what} {'; it '.join(each)}.{rest}"


def describe_clusters(found: Findings) -> Iterator[str]:
    """What the curves do, and what sets them apart. Several outcomes have a table for the first."""
    if not found.curves:
        yield "The features stand for no curve."
        return
    if len(found.curves) == 1:
        yield describe_outcome(found, found.curves[0])
    if np.count_nonzero(found.clusters.sizes) < 2:
        yield "There is only one cluster."
    elif len(found.curves) == 1:
        yield f"The clusters {_difference(found.curves[0], found.clusters.in_prose)}."
    else:
        yield from _differences_by_outcome(found.curves)


def _difference(curves: OutcomeCurves, names: list[str]) -> str:
    if curves.are_close and curves.differ_in_noise:
        extremes = np.nanargmax(curves.scatter), np.nanargmin(curves.scatter)
        sds = listed(f"{figure(curves.scatter[c])} in {names[c]}" for c in extremes)
        return f"differ in noise, hardly in their curves: the SD around the curve is {sds}"
    if curves.are_close:
        return f"hardly differ: their curves lie within {curves.separation:.1f} SDs of the values around them"
    if not curves.differences:
        return "differ in when they were observed, so their curves cannot be compared over all that time"
    main, *others = (_DIFFERENCES[way] for way in curves.differences)
    aside = "" if curves.is_whole.all() else f", leaving aside {listed(np.array(names)[~curves.is_whole])}"
    return f"differ mainly in {main}{f', and also in {listed(others)}' if others else ''}{aside}"


def _differences_by_outcome(every: list[OutcomeCurves]) -> Iterator[str]:
    outcomes: dict[str, list[str]] = {}
    for curves in every:
        if curves.differences and not curves.are_close:
            outcomes.setdefault(_DIFFERENCES[next(iter(curves.differences))], []).append(curves.outcome)
    if outcomes:
        ways = (f"in the {way} of {listed(names, 5)}" for way, names in outcomes.items())
        yield f"The clusters differ mainly {', and '.join(ways)}."
    if close := [curves.outcome for curves in every if curves.are_close]:
        yield f"Their curves hardly differ in {listed(close, 5)}."


def beyond_values(found: Findings) -> Iterator[str]:
    names = np.array(found.clusters.in_prose)
    for curves in found.curves:
        for side, beyond in curves.beyond_values.items():
            if beyond.any():
                whose = f" in {listed(names[beyond])}" if len(names) > 1 else ""
                yield (
                    f"The curve of {curves.outcome}{whose} runs {side} every observed value, so that part rests on the "
                    "model alone."
                )


def cluster_tables(found: Findings) -> Iterator[Table]:
    """A row for each cluster. With several outcomes, a second table has a row for each of those."""
    clusters, schema = found.clusters, found.settings.schema
    each_cluster = range(len(clusters.names))
    columns = {
        "cluster": clusters.names,
        "subjects": [f"{size:,} ({percent(size / clusters.sizes.sum())})" for size in clusters.sizes],
    }
    if schema.weights:
        columns["weighted share"] = [percent(share) for share in clusters.shares]
    for curves in found.curves if len(found.curves) == 1 else ():
        for end in 0, -1:
            values = curves.curves[:, end]
            cells = ["" if np.isnan(values[c]) else _number(values[c], curves, c) for c in each_cluster]
            columns[f"{curves.outcome} at {_moment(curves.times[end], curves, schema)}"] = cells
    for cause, counts in clusters.events.items():
        columns[f"with {cause}"] = [f"{count:,}" for count in counts]
    if clusters.mean_posterior is not None:
        columns["mean posterior"] = ["" if np.isnan(mean) else f"{mean:.2f}" for mean in clusters.mean_posterior]
    if found.stability:
        cells = ["" if np.isnan(value) else percent(overlap(value)) for value in found.stability.overlap]
        columns["support" if found.is_given else "overlap"] = cells
    yield Table(columns)
    if len(found.curves) > 1:
        columns = {
            "outcome": [curves.outcome + " (median)" * curves.is_median for curves in found.curves],
            f"over {_time_label(schema)}": [_span(curves, schema) for curves in found.curves],
        }
        for c, name in enumerate(clusters.in_prose):
            columns[name] = [_trend(curves, c, schema, in_cell=True) for curves in found.curves]
        yield Table(columns, "Each curve from its start, through any turn, to its end:")
