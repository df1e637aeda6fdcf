"""Tables that set the clusters against other variables: at baseline, as predictors and as outcomes."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtr, stdtrit

from longstab._typing import Bools, Floats
from longstab.auxiliary.dataset import shown
from longstab.auxiliary.external.comparison import in_shape
from longstab.auxiliary.external.effects import baseline_table
from longstab.auxiliary.predictors.tables import DEPENDENT
from longstab.auxiliary.variables import Variables
from longstab.panel.columns import as_names
from longstab.reporting.paper.model_tables import captioned, interval_note
from longstab.reporting.summaries.predictors import assumption
from longstab.results import with_subjects
from longstab.results.kinds import ExternalResult, PredictorsResult
from longstab.results.names import cluster_names, reference_name
from longstab.results.partition import Reported
from longstab.results.text import listed, p_phrase, unquoted
from longstab.statistics.sequential import LEVEL

# The mean of one subject is its value, and in a mean of two each can work out the other's.
FEWEST_PUBLISHED = 3
UNWEIGHTED = "The figures are of the sample, without its survey weights."
_RATIOS = {"continuous": "difference", "survival": "hazard ratio"}


def baseline_of_fit(own: Reported, data: pd.DataFrame | None, names: Any, digits: int | None) -> pd.DataFrame:
    if data is None or not as_names(names):
        raise ValueError(
            "The table 'baseline' needs the variables to tabulate and the frame that holds them, as in "
            "table('baseline', data=df, variables=['age', 'sex']), or a result of longstab.external with baseline=."
        )
    reader, labels = Variables(with_subjects(own.whole), data), own.fit["labels"].values
    values = [reader.read(name, "variables", may_vary=True) for name in as_names(names)]
    rows, figures = baseline_table(values, labels[None], [labels[None][:0]], own.settings.k, reader.owner)
    figures = {name: each[0] for name, each in figures.items()}
    remarks = [f"Read at each subject's first visit: {listed(reader.at_first_visit)}."] * bool(reader.at_first_visit)
    remarks += [UNWEIGHTED] * ("weight" in own.whole)
    return _baseline(own.fit, rows, figures, remarks, digits)


def baseline_of_external(result: xr.Dataset, representation: str | None, digits: int | None) -> pd.DataFrame:
    if not result.sizes["baseline"]:
        raise ValueError("This result has no baseline table. Run longstab.external with baseline=['age', 'sex'].")
    own = in_shape(result).sel(representation=shown(result, representation))
    figures = {str(name): values.values for name, values in own.items() if "baseline" in values.dims}
    return _baseline(own, own["baseline"].values.tolist(), figures, [UNWEIGHTED] * ("weight" in own), digits)


def _baseline(
    own: xr.Dataset, rows: list[str], figures: Mapping[str, Floats], remarks: list[str], digits: int | None
) -> pd.DataFrame:
    counts, means, sds = (figures[f"baseline_{name}"] for name in ("count", "mean", "sd"))
    is_level = _is_zero_or_one(counts, means, sds)
    if digits is not None:
        rows = [f"{row} = 1" if flag and " = " not in row else row for row, flag in zip(rows, is_level, strict=True)]
    spread = np.fmax.reduce(np.where(sds > 0, sds, np.nan), axis=1)
    decimals = np.maximum((digits or 0) - 1 - np.floor(np.log10(np.nan_to_num(spread, nan=1))), 0).astype(int)
    columns: dict[str, Any] = {"variable": rows}
    is_private, private_cells = (counts > 0) & (counts < FEWEST_PUBLISHED), list[tuple[int, str]]()
    for c, name in enumerate(cluster_names(own, "cluster {}")):
        if digits is None:
            columns[f"{name}: n"] = counts[:, c]
            cells: dict[str, Any] = {f"{name}: mean": means[:, c], f"{name}: SD": sds[:, c]}
        else:
            each = zip(is_level, counts[:, c], means[:, c], sds[:, c], decimals, strict=True)
            cells = {f"{name} (n = {counts[:, c].max():,})": [_cell(*cell) for cell in each]}
        columns |= cells
        private_cells += product(np.flatnonzero(is_private[:, c]).tolist(), [*cells, "standardised difference"])
    columns["missing"] = own.sizes["subject"] - counts.sum(axis=1)
    columns["standardised difference"] = figures["baseline_difference"]
    note = (
        "Mean (SD), or for a category the count (percent), among those with a value; n is the most who have one. The "
        "standardised difference is the largest between two clusters. The labels are taken as true."
    )
    frame = captioned(columns, "The clusters at baseline", " ".join([note, *remarks]), own["representation"].item())
    frame.attrs["private_cells"] = [(row, heading) for row, heading in private_cells if heading in frame]
    return frame


def publishable(baseline: pd.DataFrame) -> pd.DataFrame:
    """The baseline table without the cells that rest on so few subjects that they give their values away."""
    private = [(row, heading) for row, heading in baseline.attrs.get("private_cells", ()) if row in baseline.index]
    frame = baseline.copy()
    for row, heading in private:
        if heading not in frame:
            raise ValueError(
                f"The baseline table has lost its column {heading!r}, in which a cell must be withheld. Pass the table "
                "with the columns that it came with."
            )
        frame.loc[row, heading] = np.nan
    if private:
        frame.attrs["note"] += f" Figures of fewer than {FEWEST_PUBLISHED} subjects are withheld."
    return frame


def _is_zero_or_one(counts: Floats, means: Floats, sds: Floats) -> Bools:
    """By row. A result keeps only moments, but zeros and ones are their own squares."""
    sums, squares = counts * means, counts * means**2 + (counts - 1) * np.nan_to_num(sds) ** 2
    return np.all(np.isclose(sums, squares, rtol=1e-9, atol=0) | (counts == 0), axis=1) & (np.nansum(sums, axis=1) > 0)


def _cell(is_level: bool, count: int, mean: float, sd: float, decimals: int) -> str:
    if not count:
        return ""
    if is_level:
        return f"{mean * count:,.0f} ({100 * mean:.1f})"
    return f"{mean:z,.{decimals}f}" + (f" ({sd:,.{decimals}f})" if count > 1 else "")


def _inference(heading: str, estimate: Floats, se: Floats, n_groups: int | None, level: float) -> dict[str, Floats]:
    """An estimate with its interval and p, as a ratio unless it is a difference."""
    df = np.inf if n_groups is None else n_groups - 1
    reach = stdtrit(df, (1 + level) / 2) * se
    values = np.array([estimate, estimate - reach, estimate + reach])
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        values = values if heading.endswith("difference") else np.exp(values)
        p_value = 2 * stdtr(df, -np.abs(estimate / se))
    prefix = "uncorrected " * heading.startswith("uncorrected")
    return dict(zip([heading, f"{prefix}CI low", f"{prefix}CI high", f"{prefix}p"], [*values, p_value], strict=True))


def predictors(result: xr.Dataset, representation: str | None, level: float) -> pd.DataFrame:
    name, settings = shown(result, representation), PredictorsResult.of(result).options
    own = result.sel(representation=name) if "representation" in result.dims else result
    rows = own.drop_sel(cluster=0, term="Intercept", errors="ignore").stack(row=["cluster", "term"])
    pairs = {
        "odds ratio": (rows["log_odds"].values, rows["log_odds_se"].values),
        "uncorrected odds ratio": (rows["uncorrected_log_odds"].values, rows["uncorrected_se"].values),
    }
    columns = {"cluster": cluster_names(rows), "term": rows["term"].values}
    columns |= dict(zip(("log odds", "SE"), pairs["odds ratio"], strict=True))
    for heading, pair in pairs.items():
        columns |= _inference(heading, *pair, settings.n_groups, level)
    columns["flag"] = DEPENDENT if own["dependence_p_value"] <= LEVEL else ""
    tests = ""
    if "overall_p_value" in own:
        each = zip(np.ravel(own["predictor"]), np.ravel(own["overall_p_value"]), strict=True)
        tests = f" Over all classes: {'; '.join(f'{unquoted(name)}, {p_phrase(p)}' for name, p in each)}."
    note = (
        f"Against {reference_name(own)}, from {own['n_used'].item():,} subjects, corrected for misclassification. "
        f"Uncorrected figures take the labels as true. {interval_note(level)} {assumption(own)}{tests}"
    )
    return captioned(columns, "Predictors of the classes", note, name)


def effects(result: xr.Dataset, representation: str | None, level: float) -> pd.DataFrame:
    name, settings = shown(result, representation), ExternalResult.of(result).options
    own = in_shape(result).sel(representation=name)
    rows = own.drop_dims(["subject", "baseline", "replicate"], errors="ignore").stack(row=["cluster", "contrast"])
    # The first level of a category is the one that the others are set against.
    observed = own["outcome_mean"].values[:, -own.sizes["contrast"] :].ravel()
    columns = {
        "cluster": cluster_names(rows),
        "contrast": rows["contrast"].values if own.sizes["level"] > 1 else "",
        "subjects": rows["cluster_size"].values,
        {"continuous": "mean", "survival": "event rate"}.get(settings.kind, "share"): observed,
    }
    heading = _RATIOS.get(settings.kind, "odds ratio")
    pairs = {heading: ("effect", "effect_total_se")}
    adjusted = f", adjusted for {unquoted(settings.covariates)}" if settings.covariates else ""
    note = f"Against {reference_name(own)}{adjusted}"
    if own["corrected"]:
        pairs[f"uncorrected {heading}"] = "uncorrected_effect", "uncorrected_total_se"
        note += f", corrected for misclassification. Uncorrected figures take the labels as true. {assumption(own)}"
    else:
        note += ", with the labels taken as true."
    for each, (effect, error) in pairs.items():
        se = np.where(rows["cluster"].values == 0, np.nan, rows[error].values)
        columns |= _inference(each, rows[effect].values, se, settings.n_groups, level)
    columns["flag"] = DEPENDENT if own["corrected"] and own["dependence_p_value"] <= LEVEL else ""
    if "overall_p_value" in own:
        note += f" Over all classes, {p_phrase(own['overall_p_value'].item())}."
    note += f" {interval_note(level)} A cut through a continuum gives such differences too."
    return captioned(columns, f"The clusters and {settings.name}", note, name)
