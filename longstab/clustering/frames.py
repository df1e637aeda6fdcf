"""Rebuilds a long frame from a resampled panel, for a clusterer that is the user's own function."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from longstab._typing import Ints
from longstab.panel import Curves, Panel, make_panel
from longstab.representations import Data

ROW = "longstab row"


def _visits(curves: Curves) -> pd.MultiIndex:
    """A unique key for each row: its subject, its time, and its place among the subject's rows at that time."""
    keys = pd.DataFrame({"subject": curves.subject, "time": curves.time})
    return pd.MultiIndex.from_frame(keys.assign(repeat=keys.groupby(["subject", "time"]).cumcount()))


def other_columns(data: object, panel: Panel) -> pd.DataFrame | None:
    """The columns of a long frame that the panel does not hold, indexed as by `_visits`. None if there are none."""
    schema = panel.schema
    if not isinstance(data, pd.DataFrame) or schema.layout != "long":
        return None
    held = {schema.id[-1], schema.time, *schema.y, *schema.covariates}
    others = data.loc[:, [str(name) not in held for name in data.columns]]
    if others.columns.empty:
        return None
    # Reading the frame again with its rows numbered shows where each one went.
    like = replace(schema, covariates=(*schema.covariates, ROW))
    numbered = make_panel(data.assign(**{ROW: np.arange(len(data))}), like=like)
    outcomes = numbered.take(numbered.ids.get_indexer(panel.ids)).outcomes
    rows = pd.concat([own.covariates[ROW].set_axis(_visits(own)) for own in outcomes if own.covariates is not None])
    rows = rows[~rows.index.duplicated()]
    return others.iloc[rows.to_numpy(int)].set_axis(rows.index)


@dataclass(frozen=True, eq=False)
class Frames:
    """A table of the visits at which any outcome was observed, sorted by subject and time, to draw frames from."""

    table: pd.DataFrame  # All but the id and the outcomes.
    places: list[Ints]  # For each outcome, the table's row for each of its values.
    layout: Curves  # Each subject's rows in the table, and their times.

    @classmethod
    def of(cls, data: Data, others: pd.DataFrame | None) -> Frames:
        keys = [_visits(visits.curves) for visits in data]
        parts = [pd.DataFrame(v.curves.covariates, range(len(k))).set_axis(k) for v, k in zip(data, keys, strict=True)]
        table = pd.concat(parts)
        table = table[~table.index.duplicated()].sort_index()
        if others is not None:
            table = pd.concat([table, others.reindex(table.index)], axis=1)
        subject, time = (table.index.get_level_values(level).to_numpy() for level in ("subject", "time"))
        layout = Curves(np.searchsorted(subject, np.arange(data[0].n_subjects + 1)), time, time)
        return cls(table.reset_index(drop=True), [table.index.get_indexer(own) for own in keys], layout)

    def drawn(self, data: Data, fit: int, subjects: Ints) -> pd.DataFrame:
        """A long frame of these subjects, who may repeat, under the ids 1, 2, ... and with this fit's outcomes."""
        schema, rows = data[0].schema, self.layout.rows(subjects)
        ids = np.repeat(np.arange(1, len(subjects) + 1), self.layout.n_visits[subjects])
        own = {schema.id[-1]: ids, schema.time: self.layout.time[rows]}
        for visits, places in zip(data, self.places, strict=True):
            values = np.full(len(self.table), np.nan)
            values[places] = visits.y[fit % len(visits.y)]
            own[visits.name] = values[rows]
        rest = self.table.iloc[rows].reset_index(drop=True).drop(columns=list(own), errors="ignore")
        return pd.concat([pd.DataFrame(own), rest], axis=1)
