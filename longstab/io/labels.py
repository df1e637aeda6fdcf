"""A partition that another program has saved."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from longstab.io.reader import read
from longstab.io.sheet import fold
from longstab.panel.columns import as_names, listed

# As lcmm, flexmix, kml, Mplus, and traj in Stata and SAS call it, and longstab's own subjects.csv.
LABELS = {"class", "cluster", "clusters", "c", "traj group", "group", "label", "labels"}


def _unclear(path: Path, what: str, header: Sequence[str]) -> ValueError:
    return ValueError(
        f"It is not clear which column of {path.name} holds {what}: it has {listed(header)}. Keep only the id and the "
        "labels in it, or read it yourself and pass a Series of labels indexed by id."
    )


def read_labels(path: str | os.PathLike[str], id: str | Sequence[str] = ()) -> pd.Series:
    """Each subject's label, by id, from any file that `longstab.read` takes.

    The ids are in the columns `id`, or else in one named "id", or else in the only one before the labels. The labels
    are in the only other column, or in the only one with a usual name such as "class" or "cluster".
    """
    path, header = Path(path), list(read(path).columns)
    # R and pandas write row names without a heading. They are the ids only if nothing else is.
    named = [name for name in header if not name.startswith("Unnamed: ")]
    header = named if len(named) > 1 else header
    by_fold = {fold(name): name for name in header}
    choices = [fold(name) for name in as_names(id)], ["id"]
    ids = next(([by_fold[name] for name in own] for own in choices if own and set(own) <= set(by_fold)), [])

    others = [name for name in header if name not in ids]
    only = others[-1:] if len(others) == (1 if ids else 2) else []
    labels = [name for name in others if fold(name) in LABELS] or only
    if len(labels) != 1:
        raise _unclear(path, "the labels", header)
    if not ids and len(ids := header[: header.index(labels[0])]) != 1:
        raise _unclear(path, "the ids", header)
    return read(path, id=ids, columns=labels).set_index(ids)[labels[0]]
