"""What a study measures, and its means over seeds with their Monte Carlo errors, as a table for a paper."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtrit

from longstab._checks import check_count
from longstab.panel.columns import as_names
from longstab.results.kinds import StudyResult


class Measure(NamedTuple):
    heading: str
    meaning: str
    per_representation: bool = False


MEASURES = {
    "recovery": Measure("recovery", "adjusted Rand index of the reference partition against the truth", True),
    "oracle_recovery": Measure("oracle recovery", "recovery of the classifier that knows the true parameters"),
    "ari": Measure("stability", "mean adjusted Rand index of the replicates against the reference partition", True),
    "jaccard": Measure("min Jaccard", "mean Jaccard index of the weakest cluster", True),
    "ambiguous": Measure("ambiguous", "share of subjects with no label at a frequency of 0.9 or more", True),
    "sampling_instability": Measure("instability", "mean over pairs of C (1 - C)", True),
    "restart_instability": Measure("restarts", "mean over pairs of C (1 - C) from restarts alone", True),
    "mean_sampling_variance": Measure("sampling", "sampling term, mean over pairs"),
    "mean_representation_variance": Measure("representation", "representation term, mean over pairs"),
    "mean_representation_variance_bias": Measure("bias", "upward Monte Carlo bias of the representation term"),
    "representation_excess": Measure(
        "representation excess", "representation term less its bias and the sampling term"
    ),
    "dominant_fraction": Measure(
        "dominant pairs", "share of pairs whose representation term exceeds their sampling term"
    ),
    "mean_clusterer_variance": Measure("clusterer", "clusterer term, mean over pairs"),
    "mean_interaction_variance": Measure("interaction", "interaction term, mean over pairs"),
    "mean_clusterer_variance_bias": Measure("clusterer bias", "upward Monte Carlo bias of the clusterer term"),
    "mean_interaction_variance_bias": Measure("interaction bias", "upward Monte Carlo bias of the interaction term"),
    "clusterer_excess": Measure("clusterer excess", "clusterer term less its bias and the sampling term"),
    "clusterer_dominant_fraction": Measure(
        "clusterer-dominant pairs", "share of pairs whose clusterer term exceeds their sampling term"
    ),
}
EXCESS = "representation_excess"


def parameters(ds: xr.Dataset) -> list[str]:
    """The grid's parameters that are still dimensions of this study, or of this slice of one."""
    return [name for name in StudyResult.of(ds).options.grid if name in ds.dims]


def picked(option: str, wanted: Any, choices: Sequence[str]) -> list[str]:
    """One name or several, as a list."""
    names = list(map(str, as_names(wanted)))
    if not set(names) <= set(choices) or len(set(names)) < len(names):
        raise ValueError(f"{option}={wanted!r} must be taken from {list(choices)}, each once.")
    return names


def available(ds: xr.Dataset) -> list[str]:
    return [name for name in MEASURES if f"seed_{name}" in ds]


def terms(ds: xr.Dataset) -> list[str]:
    """Two, or four if the study ran several clusterers."""
    return [name for name in available(ds) if name.endswith("_variance")]


def by_method(ds: xr.Dataset) -> dict[str, xr.Dataset]:
    """The study at each representation, or at each clusterer on each."""
    factors = ["clusterer"] * ("seed_clusterer_excess" in ds) + ["representation"]
    methods = {}
    for levels in product(*(np.ravel(ds[name]).tolist() for name in factors)):
        at = {name: level for name, level in zip(factors, levels, strict=True) if name in ds.dims}
        methods[" on ".join(levels)] = ds.sel(at)
    return methods


def _by_seed(ds: xr.Dataset, measure: str) -> xr.DataArray:
    values = ds[f"seed_{measure}"].astype(float)
    return values if "seed" in values.dims else values.expand_dims("seed")


def estimate(ds: xr.Dataset, measure: str, over: Collection[str] = ()) -> tuple[xr.DataArray, xr.DataArray]:
    """The mean over seeds and its standard error, then averaged `over` parameters with equal weight for each cell.

    It reads the values of each seed, so it is right for any slice. Cells have independent streams: variances add.
    """
    values = _by_seed(ds, measure)
    count = values.count("seed")
    mean = values.sum("seed") / count.where(count > 0)
    variance = ((values - mean) ** 2).sum("seed") / (count * (count - 1)).where(count > 1)
    n_cells = np.prod([ds.sizes[name] for name in over])
    return mean.sum(list(over), skipna=False) / n_cells, variance.sum(list(over), skipna=False) ** 0.5 / n_cells


def leader(ds: xr.Dataset, excess: str = EXCESS) -> xr.DataArray:
    """+1 in cells where a term outweighs sampling, −1 where it falls short, by a t test over seeds at 5 %; else 0."""
    mean, error = estimate(ds, excess)
    margin = error * stdtrit(_by_seed(ds, excess).count("seed") - 1, 0.975)
    return 1 * (mean > margin) - 1 * (mean < -margin)


def table(ds: xr.Dataset, measures: Any = None, *, by: Any = None, digits: int | None = 3) -> pd.DataFrame:
    """A study's means over seeds, with a row for each cell, ready for ``to_latex(escape=True)``.

    Parameters
    ----------
    measures : str or list of str, optional
        The default is recovery (or stability, where there is no truth), the terms and the dominant fraction.
    by : str or list of str, optional
        The parameters of the rows. The others are averaged over, with equal weight for each cell.
    digits : int or None, default 3
        Entries are text such as "0.582 (0.090)", with the Monte Carlo standard error in brackets. With None they are
        numbers, and the errors have columns of their own.

    Examples
    --------
    >>> import longstab
    >>> ds = longstab.study(longstab.simulate.classes, {"separation": [20]}, k=2, seeds=2, n_boot=5, rng=0)
    >>> table(ds, "recovery", digits=2).loc["20", "recovery: ols"]
    '1.00 (0.00)'
    """
    varied, offered = parameters(ds), available(ds)
    rows = varied if by is None else picked("by", by, varied)
    default = ["recovery" if "recovery" in offered else "ari", *terms(ds), "dominant_fraction"]
    if digits is not None:
        check_count("digits", digits, 0, 15)

    columns: dict[str, Any] = {}
    for name in picked("measures", default if measures is None else measures, offered):
        heading, _, each = MEASURES[name]
        parts = {f"{heading}: {method}": part for method, part in by_method(ds).items()} if each else {heading: ds}
        for label, part in parts.items():
            found = estimate(part, name, [parameter for parameter in varied if parameter not in rows])
            means, errors = (values.transpose(*rows).values.ravel() for values in found)
            if digits is None:
                columns |= {label: means, f"{label} SE": errors}
            else:
                columns[label] = [_entry(*pair, digits) for pair in zip(means, errors, strict=True)]
    return pd.DataFrame(columns, index=_index(ds, rows, as_text=digits is not None))


def _entry(mean: float, error: float, digits: int) -> str:
    if np.isnan(mean):
        return "-"
    return f"{mean:z.{digits}f}" + ("" if np.isnan(error) else f" ({error:.{digits}f})")


def level_labels(ds: xr.Dataset, parameter: str) -> list[str]:
    """A parameter's values as text, without the trailing zeros that ``to_latex`` would add."""
    return [f"{value:.12g}" if isinstance(value, float) else str(value) for value in ds[parameter].values.tolist()]


def _index(ds: xr.Dataset, rows: list[str], as_text: bool) -> pd.Index:
    if not rows:
        return pd.Index(["all"])
    levels = [level_labels(ds, name) if as_text else ds[name].values for name in rows]
    # Before pandas 3, to_latex does not escape the names of an index.
    index = pd.MultiIndex.from_product(levels, names=[name.replace("_", " ") if as_text else name for name in rows])
    return index if len(rows) > 1 else index.get_level_values(0)
