"""The report's figures as images: for the page, or as files."""

from __future__ import annotations

import base64
import io
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import matplotlib as mpl
import matplotlib.style
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from longstab._checks import check_choice
from longstab._files import replacing
from longstab.plotting.canvas import offscreen
from longstab.report.figures import Plot, plots
from longstab.report.material import gather
from longstab.results.partition import judged_once

# Text stays text, which is quick to write and leaves other scripts to the browser's fonts. The salt fixes the ids.
# Journals refuse the Type 3 fonts that a PDF would otherwise get.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "longstab", "pdf.fonttype": 42}
# What each format would say of when and how it was made. Without it, one result gives one file.
UNSAID = {"pdf": ["CreationDate"], "png": ["Software"], "svg": ["Creator", "Date", "Format", "Type"]}
# matplotlib's settings are global. Of two reports that overlapped, the later would restore the other's as the user's.
_DRAWING = threading.Lock()


class Picture(NamedTuple):
    heading: str
    caption: str
    source: str
    inches: float


def pictures(every: list[Plot]) -> dict[str, Picture]:
    """Each as SVG in a data URL, by name."""
    with _default_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        return {plot.name: _picture(plot) for plot in every}


@judged_once()
def write_figures(
    ds: xr.Dataset,
    folder: str | os.PathLike[str],
    format: str = "pdf",
    *,
    subjects: bool = True,
    **evidence: xr.Dataset | None,
) -> list[Path]:
    """Write each figure of the report to a file of its own, such as ``classes.pdf``.

    Parameters
    ----------
    ds : xarray.Dataset
        A result of `longstab.stability` or `longstab.fit`.
    folder : str or path
        It is made if need be. Files of the same names are replaced.
    format : {"pdf", "png", "svg"}
        Pixels are at 300 to the inch.
    subjects, **evidence
        As for ``ds.longstab.report``.

    Examples
    --------
    >>> import tempfile, longstab
    >>> model = longstab.fit(longstab.datasets.chickweight(), id="chick", time="day", y="weight", k=2, rng=0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     print([path.name for path in write_figures(model, folder, "svg")])
    ['classes.svg', 'trajectories.svg', 'fit.svg']
    """
    check_choice("format", format, list(UNSAID))
    every, target = plots(gather(ds, subjects, evidence)), Path(folder).expanduser()
    target.mkdir(parents=True, exist_ok=True)
    paths = [target / f"{plot.name}.{format}" for plot in every]
    with _default_style():
        for plot, path in zip(every, paths, strict=True):
            with replacing(path) as temporary:
                temporary.write_bytes(_saved(_figure(plot), format, dpi=300))
    return paths


@contextmanager
def _default_style() -> Iterator[None]:
    with _DRAWING, offscreen(), mpl.style.context(["default", STYLE]):
        yield


def _figure(plot: Plot) -> Figure:
    figure = np.ravel(plot.draw())[0].figure
    # Laid out beforehand, a figure is drawn once and not twice.
    figure.get_layout_engine().execute(figure)
    figure.set_layout_engine(None)
    return figure


def _saved(figure: Figure, format: str, dpi: int) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=format, dpi=dpi, metadata=dict.fromkeys(UNSAID[format]))
    return file.getvalue()


def _picture(plot: Plot) -> Picture:
    figure = _figure(plot)
    source = f"data:image/svg+xml;base64,{base64.b64encode(_saved(figure, 'svg', dpi=120)).decode()}"
    return Picture(plot.heading, plot.caption, source, figure.get_figwidth())
