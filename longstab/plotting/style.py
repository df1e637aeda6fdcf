"""Colours and wording that all plots share."""

from __future__ import annotations

import re
from typing import Any

import matplotlib as mpl
from matplotlib.lines import Line2D

# Okabe and Ito's palette for colour-blind readers, less its yellow and black, then four of Paul Tol's muted colours.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999933", "#882255", "#44AA99", "#DDCC77")
# Whatever is not a cluster differs in lightness, and so survives a grey print too.
INK, GREY, PALE = "#222222", "#777777", "#DDDDDD"
SAMPLING, REPRESENTATION = "#C9CDD6", "#62549F"
TERM_COLOURS = {
    "sampling": SAMPLING,
    "representation": REPRESENTATION,
    "clusterer": "#C2A065",
    "interaction": "#2B2B2B",
}
MARKERS = "osv^DPX<>"
SMALL, NORMAL = 8, 9


def cluster_colour(cluster: int) -> str:
    """The colour of a cluster in every plot. Colours repeat after ten clusters.

    Examples
    --------
    >>> cluster_colour(0)
    '#0072B2'
    """
    return PALETTE[cluster % len(PALETTE)]


def cluster_marker(cluster: int) -> str:
    """The marker of a cluster's observed means, which tells the clusters apart in a grey print."""
    return MARKERS[cluster % len(MARKERS)]


def plain(value: Any, most: int = 60, width: int | None = None) -> str:
    """The user's text as a label: never read as a formula, cut in the middle if long, and wrapped at ``width``."""
    text = "/".join(map(str, value)) if isinstance(value, tuple) else str(value)
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    if len(text) > most:
        # Long ids tend to share their start and differ at the end.
        head = most // 3
        text = f"{text[:head]}…{text[head + 1 - most :]}"
    if width:  # Lines end at a space, or after the mark that joins a column's words, or else where they are full.
        text = "\n".join(re.findall(rf"\S.{{0,{width - 1}}}(?:(?= |$)|(?<=\w[_-]))|\S{{{width}}}", text))
    return text.replace("$", r"\$") if mpl.rcParams["text.parse_math"] else text


def line(label: str, color: str = INK, **style: Any) -> Line2D:
    """A line for a legend."""
    return Line2D([], [], color=color, label=label, **style)


def dot(label: str, colour: str = INK, marker: str = "o", **style: Any) -> Line2D:
    """A marker for a legend."""
    return line(label, colour, marker=marker, **{"linestyle": "", "markersize": 5, **style})
