"""Any pipeline in R as a clusterer."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from longstab.r.process import LARGEST_INTEGER, OWN_CODE, call


def _encoded(column: pd.Series) -> dict[str, Any]:
    """As ``clustered_by`` reads it. Text travels as data, and is never part of the code."""
    if types.is_datetime64_any_dtype(column):
        since = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
        return {"kind": "time", "values": since.dt.total_seconds().to_numpy()}
    if types.is_numeric_dtype(column):
        values = column.to_numpy(float, na_value=np.nan)
        is_integer = types.is_integer_dtype(column) and not (np.abs(values) > LARGEST_INTEGER).any()
        kind = "logical" if types.is_bool_dtype(column) else "integer" if is_integer else "double"
        return {"kind": kind, "values": values}
    if isinstance(column.dtype, pd.CategoricalDtype):
        kind = "ordered" if column.cat.ordered else "factor"
        codes, levels = column.cat.codes.to_numpy(), column.cat.categories
    else:
        kind = "character"
        codes, levels = pd.factorize(column.map(str, na_action="ignore"))
    return {"kind": kind, "values": np.where(codes < 0, np.nan, codes + 1.0), "levels": np.array(levels, str)}


def _decoded(texts: list[str]) -> pd.Series:
    """Numbers if all are, with an empty text for a missing value."""
    values = pd.Series([text or None for text in texts])
    numbers = pd.to_numeric(values, errors="coerce")
    return numbers if numbers.count() == values.count() else values


@dataclass(frozen=True)
class Function:
    """Any pipeline in R, such as lcmm, kml or flexmix. It needs R and rpy2.

    It is run as `longstab.Function` describes, after ``set.seed(seed)``, in your working folder. R runs in child
    processes, so any ``n_jobs`` is safe. What the code prints is not shown. To try it, call it on a frame.

    Parameters
    ----------
    code : str
        R code whose value is a ``function(frame, k, seed)``. That returns labels named by the frame's ids, or in their
        order, or a data frame whose first two columns are the ids and the labels, as lcmm's ``pprob`` is. The code may
        also compute them directly, from the variables ``frame``, ``k`` and ``seed``.

    Examples
    --------
    >>> import longstab
    >>> by_level = longstab.r.Function("function(frame, k, seed) kmeans(tapply(frame$y, frame$id, mean), k)$cluster")
    >>> panel = longstab.simulate.classes(separation=12, differ="level", rng=0)
    >>> call = {"id": "id", "time": "time", "y": "y", "k": 2, "truth": "group", "n_boot": 5, "rng": 0}
    >>> longstab.stability(panel, **call, representations="ols", clusterer=by_level).recovery.item()
    1.0
    """

    code: str

    __name__ = "r_function"
    threadsafe = True

    def __post_init__(self) -> None:
        if not isinstance(self.code, str) or not self.code.strip():
            raise ValueError(f"Give R code as text, such as 'function(frame, k, seed) ...', not {self.code!r:.200}.")

    def __call__(self, frame: pd.DataFrame, k: int, seed: int) -> object:
        columns = {str(name): _encoded(column) for name, column in frame.items()}
        answer = call("stats", OWN_CODE, code=self.code, columns=columns, k=k, seed=seed, folder=os.getcwd())
        if "error" in answer:
            raise ValueError(f"R stopped: {answer['error'][0]}")
        labels = _decoded(answer["labels"]).to_numpy()
        return labels if answer["ids"] is None else pd.Series(labels, _decoded(answer["ids"]))
