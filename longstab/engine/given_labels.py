"""Classes that the user brings: a known truth, or a partition that was made elsewhere."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from longstab._typing import Bools, Ints
from longstab.clustering.base import MAX_K
from longstab.clustering.given import Given
from longstab.panel import Panel
from longstab.panel.columns import column, labels, listed
from longstab.panel.subjects import by_id, encode_ids

NO_LABEL, NO_SUBJECT = "no label", "a label for an id that is not in the data"


def _keyed(given: Any, data: object, panel: Panel, role: str) -> Any:
    """A column, or a Series that runs beside the frame's rows, under the subjects' ids. Anything else as it is."""
    if hasattr(given, "coords") and np.ndim(given) == 1:  # Such as the labels of another result.
        return given.to_series()
    if not isinstance(data, pd.DataFrame):
        return given
    if not pd.api.types.is_list_like(given):
        given = column(data, given, role)
    has_ids = panel.schema.id and set(panel.schema.id) <= set(map(str, labels(data)))
    if isinstance(given, pd.Series) and given.index.equals(data.index) and has_ids:
        codes, ids = encode_ids(data, list(panel.schema.id))
        return given[codes >= 0].set_axis(ids[codes[codes >= 0]])
    return given


def _codes(keyed: Any, panel: Panel, role: str) -> tuple[Ints, pd.Index]:
    if isinstance(keyed, pd.Series | dict):
        keyed = by_id(keyed, panel.ids, role)
    if np.shape(keyed) != (panel.n_subjects,):
        raise ValueError(
            f"{role} must name a column, be indexed by id, or hold a class for each of the {panel.n_subjects} subjects."
        )
    return pd.factorize(pd.Series(keyed), sort=True)  # type: ignore[return-value]


def known_classes(truth: object, data: object, panel: Panel) -> Ints | None:
    """Each subject's known class as a code, or −1."""
    return None if truth is None else _codes(_keyed(truth, data, panel, "truth"), panel, "truth")[0]


def _is_file(given: object, data: object) -> bool:
    if not isinstance(given, str):
        return isinstance(given, os.PathLike)
    is_column = isinstance(data, pd.DataFrame) and given in map(str, labels(data))
    return not is_column and bool(Path(given).suffix or Path(given).expanduser().is_file())


def _name(value: object) -> str:
    """A column with gaps holds its whole numbers as floats."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _with_labels(panel: Panel, labelled: Bools, n_strays: int) -> Panel:
    """Without the subjects that have no label. They are counted, as are labels that have no subject."""
    rows = np.max([curves.n_visits for curves in panel.outcomes], axis=0)
    unused = {NO_LABEL: int(rows[~labelled].sum()), NO_SUBJECT: n_strays}
    panel = replace(panel, unused_rows=panel.unused_rows | {reason: n for reason, n in unused.items() if n})
    if labelled.all():
        return panel
    gone, kept = pd.Series(NO_LABEL, panel.ids[~labelled], object), panel.take(np.flatnonzero(labelled))
    groups, strata = (None if c is None else np.unique(c, return_inverse=True)[1] for c in (kept.groups, kept.strata))
    return replace(
        kept,
        groups=groups,
        strata=strata,
        weights=None if kept.weights is None else kept.weights / kept.weights.mean(),
        left_out=pd.concat([panel.left_out, gone]) if len(panel.left_out) else gone,
    )


def given_partition(given: object, data: object, panel: Panel, k: int | None) -> tuple[Panel, Given]:
    """The subjects that have a label, and their classes, numbered in sorted order."""
    if _is_file(given, data):
        from longstab.io import read_labels

        given = read_labels(given, panel.schema.id)  # type: ignore[arg-type]
    else:
        given = _keyed(given, data, panel, "labels")
    codes, names = _codes(given, panel, "labels")
    keys = pd.Series(given).dropna().index.unique() if isinstance(given, pd.Series | dict) else pd.Index([])
    if not len(names):
        raise ValueError(
            f"labels has a class for none of the subjects, whose ids begin {listed(panel.ids[:3])}."
            + (f" Its own begin {listed(keys[:3])}. Index it by the same ids." if len(keys) else "")
        )
    if not 2 <= len(names) <= MAX_K:
        raise ValueError(
            f"labels must hold from 2 to {MAX_K} classes, and holds {len(names):,}: {listed(names, 5)}. Give each "
            "subject's most likely class, and not its probability."
        )
    if k is not None and k != len(names):
        raise ValueError(f"k={k!r}, but labels holds {len(names)} classes: {listed(names, 8)}. Leave k out.")
    n_known = np.sum(codes >= 0) + (by_id(given, panel.left_out.index, "labels").count() if len(keys) else 0)
    partition = Given(codes[codes >= 0].astype(np.int8), tuple(map(_name, names)))
    return _with_labels(panel, codes >= 0, max(len(keys) - int(n_known), 0)), partition
