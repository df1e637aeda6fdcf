"""One fit, or a model that was saved without its data, in plain words."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import xarray as xr

from longstab.engine.settings import Settings
from longstab.families import Censored
from longstab.results import summary
from longstab.results.event import event_notes
from longstab.results.partition import recommended
from longstab.results.selection import kind, settings_of, with_fits
from longstab.results.text import Text, counted, listed, percent, table
from longstab.results.totals import with_totals

MOST_ROWS = 60
NEXT_STEP = (
    "A fit gives k clusters whether or not the data hold any. Next, longstab.stability shows whether another sample "
    "or representation would give the same ones."
)


def fit_summary(ds: xr.Dataset, parameters: Callable[[], pd.DataFrame]) -> Text:
    """``parameters`` gives the table of the recommended partition, which is the one described."""
    whole, settings = with_fits(with_totals(ds)), settings_of(ds)
    name = recommended(whole).representation
    fit = whole.sel(representation=name)
    lines = [
        f"{counted(fit['n_subjects'].item(), 'subject')}, k = {settings.k}; {settings.clusterer.description}; "
        f"{name}: {settings.representations[name].description}.",
        summary.outcome_model(settings),
        summary.choice(settings),
        _criteria(fit, settings),
        "",
        *table(_clusters(fit)),
        "",
        *_parameters(parameters),
        *_scales(settings),
        *error_notes(fit, settings),
        *_cautions(fit),
        *(summary.data_notes(whole, settings) if kind(ds) == "fit" else _without_data(fit)),
        *_stability(whole, settings),
    ]
    return Text("\n".join(line for line in lines if line is not None))


def _criteria(fit: xr.Dataset, settings: Settings) -> str:
    if fit["log_likelihood"].isnull():
        return "This method has no likelihood, and so no BIC, posteriors or standard errors."
    entropy = "" if fit["entropy"].isnull() else f"; entropy {fit['entropy'].item():.2f}"
    name = "Log pseudo-likelihood" if settings.schema.weights else "Log-likelihood"
    return (
        f"{name} {fit['log_likelihood'].item():.2f} with {counted(int(fit['n_parameters']), 'parameter')}; "
        f"BIC {fit['bic'].item():.2f} (lower is better){entropy}."
    )


def _clusters(fit: xr.Dataset) -> dict[str, list[str]]:
    return {
        "cluster": [str(cluster) for cluster in fit["cluster"].values],
        "assigned": [f"{size:,}" for size in fit["cluster_size"].values],
        "fitted share": [percent(share) for share in fit["class_share"].values],
    }


def _cell(value: object) -> str:
    return "" if pd.isna([value])[0] else f"{value:z.4g}" if isinstance(value, float) else str(value)


def _parameters(parameters: Callable[[], pd.DataFrame]) -> Iterator[str]:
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
        yield "Membership is the log odds against cluster 0. A row without a cluster is shared by all."


def _scales(settings: Settings) -> Iterator[str]:
    families = {name: record.build() for name, record in settings.families.items()}
    if linked := [name for name, family in families.items() if family.has_link]:
        yield f"The parameters of {listed(linked)} are on the link's scale, and class curves in the outcome's units."
    if bounded := [name for name, family in families.items() if isinstance(family, Censored)]:
        yield f"The parameters of {listed(bounded)} are of the value without its bounds, and class curves with them."


def error_notes(fit: xr.Dataset, settings: Settings) -> Iterator[str]:
    """Where one representation's standard errors come from, if it has any."""
    if np.isnan(freedom := fit["error_freedom"].item() if "error_freedom" in fit else np.nan):
        return
    if np.isinf(freedom):
        yield "Standard errors come from the observed information, and take k and the model as true."
    else:
        groups, strata = settings.schema.groups, settings.schema.strata
        units = f"groups ({groups})" if groups else "subjects"
        units = f"{units} within strata ({strata})" if strata else f"{int(freedom) + 1:,} {units}"
        yield f"Standard errors come from a sandwich over {units}, with t intervals, and take k and the model as true."


def _cautions(fit: xr.Dataset) -> Iterator[str]:
    yield from event_notes(fit)
    if fit["reference_status"]:
        yield "The fit did not converge, so its numbers may be short of the optimum. Raise the clusterer's max_iter."
    if fit.sizes["cluster"] > 1 and (tiny := np.flatnonzero(fit["nearly_empty"])).size:
        yield f"Nearly empty: cluster {listed(tiny)}. The data may hold fewer clusters: see longstab.select_k."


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


def _stability(whole: xr.Dataset, settings: Settings) -> Iterator[str]:
    """What is known of it, or else how to find out."""
    if "replicate" not in whole.dims:
        yield NEXT_STEP if settings.k > 1 else "Next, longstab.select_k compares this with more clusters."
        return
    names = whole["representation"].values
    verdicts = "; ".join(f"{name}: {word}" for name, word in zip(names, summary.verdicts(whole), strict=True))
    yield f"Over {summary.protocol_phrase(whole, settings)}: {verdicts}."
    yield from summary.unfinished(whole)
    if len(names) > 1:
        name = recommended(whole).representation
        other = next(str(each) for each in names if each != name)
        yield f"The tables are of {name}. For another, summarise ds.sel(representation={other!r})."
