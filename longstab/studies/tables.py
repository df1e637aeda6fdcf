"""A study as a table for a paper."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from longstab._checks import check_count
from longstab.studies.measures import MEASURES, available, by_method, estimate, parameters, picked, terms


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
