"""New subjects from a fitted model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from longstab._checks import check_count
from longstab._typing import Seed
from longstab.api.forecasting import filter_of
from longstab.api.stored import FittedModels
from longstab.clustering.base import View
from longstab.growth import GrowthMixture
from longstab.panel import Panel
from longstab.panel.model import Curves
from longstab.panel.times import scaled_times
from longstab.representations import visits_of

MOST_SUBJECTS = 10_000_000


def _templates(stored: FittedModels, n: int, times: ArrayLike | None, generator: np.random.Generator) -> Panel:
    """The new subjects' visits and covariates: those of fitted subjects, drawn at random, or else the given times."""
    schema = stored.settings.schema
    if "observed_value" in stored.ds:
        chances = visits_of(stored.panel, ~stored.ds["outlier"].values)[0].weights
        panel = stored.panel.take(generator.choice(len(chances), n, p=chances / chances.sum()))
        panel = replace(panel, ids=pd.RangeIndex(n), weights=None)
    elif times is None or schema.covariates:
        raise ValueError(
            "This model was saved without its data, so it knows no visits or covariates to simulate at. Give times=, "
            "which is enough for a model without covariates."
        )
    else:
        panel = Panel(pd.RangeIndex(n), (), schema)
    if times is None:
        return panel
    at, covariates = np.sort(scaled_times(times, schema)), None
    if schema.covariates:
        rows = pd.concat(pd.DataFrame(each.covariates).set_index(each.subject) for each in panel.outcomes)
        if changing := [name for name, most in rows.groupby(level=0).nunique().max().items() if most > 1]:
            raise ValueError(
                f"The column {changing[0]!r} changes over time, so it is not known at other times. Leave out times=."
            )
        covariates = rows.groupby(level=0).first().iloc[np.arange(n).repeat(len(at))].reset_index(drop=True)
    curves = Curves(len(at) * np.arange(n + 1), np.tile(at, n), np.zeros(n * len(at)), covariates)
    return replace(panel, outcomes=(curves,) * len(schema.y))


def simulate(ds: xr.Dataset, representation: str, n: int | None, times: ArrayLike | None, rng: Seed) -> pd.DataFrame:
    """See ``ds.longstab.simulate``."""
    stored, generator = FittedModels(ds), np.random.default_rng(rng)
    n = int(stored.ds["cluster_size"].values[0].sum()) if n is None else n
    check_count("n", n, 1, MOST_SUBJECTS)
    panel, schema = _templates(stored, n, times, generator), stored.settings.schema
    if "group" in (*schema.id, schema.time, *schema.y, *schema.covariates):
        raise ValueError("The true classes go in a column 'group', and the model has one of that name. Rename it.")
    filter_of(stored, representation, panel.take(np.arange(1)), "simulate")
    model, fitted = stored.clusterer, stored.reference(representation)
    assert isinstance(model, GrowthMixture)
    view: View = stored.method(representation).input.view(fitted, visits_of(panel, None, stored.families))
    (classes,) = model.prior.classes(fitted, view, [generator])
    values = model.observed[0].values(fitted, view, classes, generator)

    id, frames = "/".join(schema.id) or "id", []
    for name, curves, y in zip(schema.y, panel.outcomes, values, strict=True):
        frame = pd.DataFrame({id: curves.subject, schema.time: curves.time, name: y})
        repeat = frame.groupby([id, schema.time]).cumcount()
        frame = pd.concat([frame, curves.covariates], axis=1).set_index([id, schema.time])
        frames.append(frame.set_index(repeat, append=True))
    # Outcomes that were seen at one visit share a row.
    frame = pd.concat(frames).groupby(level=[0, 1, 2]).first() if len(frames) > 1 else frames[0]
    frame = frame.droplevel(2).reset_index()
    frame["group"] = classes[frame[id]]
    frame.attrs["columns"] = {"id": id, "time": schema.time, "y": list(schema.y) if len(values) > 1 else schema.y[0]}
    return frame
