"""Where a plot is drawn: the user's axes, a pyplot figure, or one that no window or notebook sees."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from longstab._typing import Floats
from longstab.panel.columns import as_names
from longstab.results.kinds import KINDS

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

LETTER = 0.064  # Inches, on average, in a legend.
LINE = 0.14  # Inches for a line of a title or a label.
NARROW_NOTE = 45  # Letters in a line of a note within a panel.
ROW_NAME = 26  # Letters in a line of a row's name.
_OFFSCREEN = ContextVar("offscreen", default=False)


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


@contextmanager
def offscreen() -> Iterator[None]:
    """Make figures without pyplot, which would keep them open and might start a window system."""
    token = _OFFSCREEN.set(True)
    try:
        yield
    finally:
        _OFFSCREEN.reset(token)


class Canvas:
    """A grid of panels: the user's axes, or new ones in a figure of ``size`` inches."""

    def __init__(self, ax: Any, shape: tuple[int, int], size: tuple[float, float], **grid: Any) -> None:
        self.own = ax is None
        if self.own:
            ax = _new_figure(size).subplots(*shape, **grid)
        given = np.array(ax, object)
        if given.size != shape[0] * shape[1] or not all(isinstance(each, Axes) for each in given.flat):
            raise ValueError(
                f"This plot has {shape[0]} × {shape[1]} panels, so ax= takes as many matplotlib Axes, as from "
                f"plt.subplots{shape}. Leave it out for a new figure."
            )
        self.axes = given.reshape(shape)
        for each in given.flat:
            each.spines[["top", "right"]].set_visible(False)
            each.tick_params(labelsize=SMALL, length=2.5)
            each.locator_params("x", nbins=4)
            each.locator_params("y", nbins=5)
            for axis in each.xaxis, each.yaxis:
                axis.label.set_fontsize(NORMAL)
                axis.offsetText.set_fontsize(SMALL)

    @classmethod
    def wrapped(cls, ax: Any, count: int, columns: int, row: tuple[float, float]) -> Canvas:
        """`count` panels in sequence. In a new figure they wrap after so many columns, into rows of `row` inches."""
        if ax is not None:
            return cls(ax, (1, count), row)
        rows = -(-count // columns)
        figure = _new_figure((row[0], 0.8 + rows * row[1]))
        canvas = cls([figure.add_subplot(rows, columns, place + 1) for place in range(count)], (1, count), row)
        canvas.own = True
        figure.set_layout_engine("constrained", hspace=0.06)
        return canvas

    def legend(self, handles: Sequence[Any], *notes: str) -> None:
        """One legend below a figure of our own, or else in the last panel, where it cannot cover the user's others."""
        last, note = self.axes.flat[-1], " ".join(filter(None, notes))
        figure, style = last.figure, {"handles": handles, "fontsize": SMALL, "title_fontsize": SMALL}
        if not self.own:
            last.legend(**style, title=textwrap.fill(note, NARROW_NOTE) or None)
            return
        # Inches for an entry: its handle, the gaps, and the letters. Entries fill one column after another.
        texts = [handle.get_label().splitlines() for handle in handles]
        widths = np.array([0.48 + LETTER * max(map(len, lines), default=0) for lines in texts])
        for rows in range(1, len(handles) + 1):
            columns = np.array_split(widths, -(-len(handles) // rows))
            if sum(column.max() for column in columns) < figure.get_figwidth():
                break
        lines = textwrap.wrap(note, int(figure.get_figwidth() / LETTER))
        # Sizes allow for titles of two lines and a legend of two. Further lines must not come out of the panels.
        titles = {(each.get_subplotspec().rowspan.start, each.get_title().count("\n") - 1) for each in self.axes.flat}
        further = sum(max(count, 0) for count in dict(sorted(titles)).values())
        figure.set_figheight(figure.get_figheight() + 0.17 * (rows - 1 + len(lines[1:])) + LINE * further)
        style |= {"title": "\n".join(lines) or None, "ncols": len(columns), "frameon": False, "columnspacing": 1.2}
        figure.legend(**style, loc="outside lower center")

    def result(self) -> Any:
        """What a plot returns: its Axes, or an array of them without dimensions of length one."""
        return self.axes.item() if self.axes.size == 1 else self.axes.squeeze()


def _new_figure(size: tuple[float, float]) -> Figure:
    if _OFFSCREEN.get():
        return Figure(figsize=size, layout="constrained")
    import matplotlib.pyplot as plt

    return plt.figure(figsize=size, layout="constrained")


def letters(ax: Axes, size: float = NORMAL) -> int:
    """About how many letters fit across a panel, once the layout has widened it."""
    return max(int(1.1 * ax.bbox.width / ax.figure.dpi / LETTER * SMALL / size), 12)


def across(ax: Axes, *lines: object, size: float = NORMAL) -> str:
    """The user's text as `plain` lines, wrapped to the width of a panel."""
    return "\n".join(plain(line, 100, letters(ax, size)) for line in lines if line != "")


def title(ax: Axes, *lines: object, size: float = NORMAL) -> None:
    # A given height spares matplotlib from measuring the whole panel to find one.
    ax.set_title(across(ax, *lines, size=size), fontsize=size, y=1, pad=4)


def name_rows(ax: Axes, names: Any, most: int = 72) -> None:
    """Label the heights 0, 1, ... from the top down."""
    ax.set_yticks(range(len(names)), [plain(name, most, ROW_NAME) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0, pad=5)


def row_heights(ax: Axes, row: int, count: int) -> Floats:
    """Evenly spaced heights within one of the rows of `name_rows`, which is ruled off from the one above."""
    if row:
        ax.axhline(row - 0.5, color=PALE, linewidth=0.6)
    return row + np.linspace(-0.5, 0.5, count + 2)[1:-1]


def expect(ds: xr.Dataset, function: str, *variables: str) -> xr.Dataset:
    """A result of ``longstab.<function>`` that has these variables and all its dimensions."""
    KINDS[function].of(ds, "This plot")
    if missing := [name for name in variables if name not in ds or not ds[name].size]:
        raise ValueError(
            f"This result has no {missing[0]!r} to plot. Run longstab.{function} without p_value_only, and with "
            "n_panels above 0."
        )
    if lost := [name for name in ds.coords if not ds[name].ndim]:
        raise ValueError(
            f"This plot needs the dimension {lost[0]!r}. Select with a list, as in ds.sel({lost[0]}=[...])."
        )
    return ds


def among(name: str, wanted: Any, choices: Iterable[str]) -> list[str]:
    """The argument ``name`` as a list of some of these choices; all if it is None."""
    known = list(choices)
    picked = known if wanted is None else list(map(str, as_names(wanted)))
    if not picked or not set(picked) <= set(known):
        raise ValueError(f"{name}={wanted!r} must be taken from {known}.")
    return picked


def chosen(ds: xr.Dataset, dimension: str, wanted: Any) -> list[int]:
    """The positions of one label or a list of them along a dimension; of all if ``wanted`` is None."""
    index = ds.indexes[dimension]
    if wanted is None:
        return list(range(len(index)))
    one = isinstance(wanted, tuple) and isinstance(index[0], tuple) and not isinstance(wanted[0], tuple)
    labels = [wanted] if one or np.ndim(np.array(wanted, object)) == 0 else list(wanted)
    if not labels or any(label not in index for label in labels):
        unknown = [label for label in labels if label not in index]
        raise ValueError(
            f"The result has no {dimension} {unknown}. Choose from ds.{dimension}, which begins {index[:5].tolist()}."
        )
    return index.get_indexer(pd.Index(labels, tupleize_cols=False)).tolist()
