"""The detail of one fit, or of a model that was saved without its data, in words."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import xarray as xr

from longstab.engine.settings import Settings
from longstab.mixture.standard_errors import MAX_PARAMETERS
from longstab.results import summary
from longstab.results.event import event_notes
from longstab.results.names import in_prose
from longstab.results.partition import Reported, reported
from longstab.results.slicing import kind
from longstab.results.text import SEE_SELECT_K, counted, listed, table
from longstab.results.totals import with_totals

MOST_ROWS = 60


def fit_detail(ds: xr.Dataset, parameters: Callable[[], pd.DataFrame], ids: bool = True) -> list[str]:
    """What follows the headline. ``parameters`` gives the table of the recommended partition."""
    own = reported(with_totals(ds))
    fit, settings = own.fit, own.settings
    return [
        *table(summary.cluster_columns(own)),
        "",
        f"Clusterer: {settings.clusterer.description}. Representation: {own.partition.representation}.",
        *summary.explanations(settings),
        _criteria(fit, settings),
        "",
        *_parameters(parameters, in_prose(fit)[0]),
        *scales(settings),
        *error_notes(fit, settings),
        *_cautions(fit),
        *(summary.data_notes(own.whole, settings, ids) if kind(ds) == "fit" else _without_data(fit)),
        *_stability(own),
    ]


def _criteria(fit: xr.Dataset, settings: Settings) -> str:
    if fit["log_likelihood"].isnull():
        return "This method has no likelihood, and so no BIC, posteriors or standard errors."
    entropy = "" if fit["entropy"].isnull() else f"; entropy {fit['entropy'].item():.2f}"
    name = "Log pseudo-likelihood" if settings.schema.weights else "Log-likelihood"
    return (
        f"{name} {fit['log_likelihood'].item():.2f} with {counted(int(fit['n_parameters']), 'parameter')}; "
        f"BIC {fit['bic'].item():.2f} (lower is better){entropy}."
    )


def _cell(value: object) -> str:
    return "" if pd.isna([value])[0] else f"{value:z.4g}" if isinstance(value, float) else str(value)


def _parameters(parameters: Callable[[], pd.DataFrame], first: str) -> Iterator[str]:
    try:
        frame = parameters()
    except ValueError as error:  # An object of the user's own, which a result cannot build again.
        yield f"For the parameters, call ds.longstab.parameters(). {error}"
        return
    if frame["outcome"].nunique() < 2:
        frame = frame.drop(columns="outcome")
    frame = frame.rename(columns={"low": "95% from", "high": "to"})
    columns = {str(name): list(map(_cell, values[:MOST_ROWS])) for name, values in frame.items()}
    if shown := {name: cells for name, cells in columns.items() if any(cells)}:
        yield from [*table(shown), ""]
    if len(frame) > MOST_ROWS:
        yield f"These are the first {MOST_ROWS} of {len(frame):,} rows of ds.longstab.parameters()."
        if flags := frame["flag"][frame["flag"] != ""].value_counts().to_dict():
            yield f"Flags in all rows: {summary.by_reason(flags)}."
    if (frame["part"] == "membership").any():
        yield f"Membership is the log odds against {first}. A row without a cluster is shared by all."


def scales(settings: Settings) -> Iterator[str]:
    families = {name: record.build() for name, record in settings.families.items()}
    if linked := [name for name, family in families.items() if family.has_link]:
        yield f"The parameters of {listed(linked)} are on the link's scale, and class curves in the outcome's units."
    if bounded := [name for name, family in families.items() if family.is_censored]:
        yield f"The parameters of {listed(bounded)} are of the value without its bounds, and class curves with them."


def error_notes(fit: xr.Dataset, settings: Settings) -> Iterator[str]:
    """Where one representation's standard errors come from, if it has any."""
    schema = settings.schema
    groups, strata = schema.groups, schema.strata
    if "error_freedom" in fit:
        df = fit["error_freedom"].item()
    elif fit["n_parameters"] <= MAX_PARAMETERS:  # A run computes them when they are asked for.
        n_units = np.unique(fit["group"]).size if groups else fit.sizes["subject"]
        df = n_units - 1 if groups or strata or schema.weights else np.inf
    else:
        df = np.nan
    if np.isnan(df):
        return
    if np.isinf(df):
        yield "Standard errors come from the observed information, and take k and the model as true."
    else:
        units = f"groups ({groups})" if groups else "subjects"
        units = f"{units} within strata ({strata})" if strata else f"{int(df) + 1:,} {units}"
        yield f"Standard errors come from a sandwich over {units}, with t intervals, and take k and the model as true."


def _cautions(fit: xr.Dataset) -> Iterator[str]:
    yield from event_notes(fit)
    if fit["reference_status"]:
        yield "The fit did not converge, so its numbers may be short of the optimum. Raise the clusterer's max_iter."
    if fit.sizes["cluster"] > 1 and (tiny := np.array(in_prose(fit))[fit["nearly_empty"]]).size:
        yield f"Nearly empty: {listed(tiny)}. The data may hold fewer clusters{SEE_SELECT_K}."


def _without_data(fit: xr.Dataset) -> Iterator[str]:
    counts = {
        "Kept out of all fitting, and still assigned": ("n_outliers", "outlier"),
        "With a penalised fit, for want of visits": ("n_penalised", "subject"),
        "Left out": ("n_left_out", "subject"),
        "Not used": ("n_unused_rows", "row"),
    }
    for title, (name, noun) in counts.items():
        if count := fit[name].item():
            yield f"{title}: {counted(count, noun)}."
    yield "This model was saved without its data. It gives parameters, curves and predictions."


def _stability(own: Reported) -> Iterator[str]:
    """What a model that was saved without its data still knows of it."""
    if own.verdict is None:
        yield from ["A fit gives k clusters whether or not the data hold any."] * (own.settings.k > 1)
        return
    yield from [f"Over {summary.protocol_phrase(own.whole, own.settings)}:", ""]
    yield from [*table(summary.table_columns(own.whole)), ""]
    yield from summary.unfinished(own.member)
    if own.whole["reference_status"].size > 1:
        yield f"The parameters are of {own.partition.name}. For another partition, summarise a slice of the result."
