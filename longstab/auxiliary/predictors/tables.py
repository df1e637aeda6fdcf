"""The result of `predictors` as a frame."""

from __future__ import annotations

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtr, stdtrit

from longstab._checks import check_level
from longstab._typing import Floats
from longstab.auxiliary.dataset import shown
from longstab.results.kinds import PredictorsResult
from longstab.results.names import named_columns
from longstab.statistics.sequential import LEVEL

DEPENDENT, FIT_KNOWN = "assumption fails", "mixture taken as known"


def without_reference(result: xr.Dataset) -> xr.Dataset:
    """Undo scalar selections, and leave out cluster 0."""
    dims = "representation", "cluster", "term"
    result = result.drop_vars("used").expand_dims([name for name in dims if name not in result.dims])
    return result.transpose(*dims, ...).drop_sel(cluster=0, errors="ignore")


def _df(result: xr.Dataset) -> float:
    n_groups = PredictorsResult.of(result).options.n_groups
    return np.inf if n_groups is None else n_groups - 1


def intervals(result: xr.Dataset, estimate: str, se: str, level: float) -> tuple[Floats, Floats, Floats, Floats]:
    """The estimates, their errors and their limits, by cluster and then by term."""
    centre, error = result[estimate].values.ravel(), result[se].values.ravel()
    reach = stdtrit(_df(result), (1 + level) / 2) * error
    return centre, error, centre - reach, centre + reach


def rows_of(result: xr.Dataset) -> pd.DataFrame:
    return pd.MultiIndex.from_product([result.indexes["cluster"], result.indexes["term"]]).to_frame(index=False)


def parameters(result: xr.Dataset, representation: str | None = None, level: float = 0.95) -> pd.DataFrame:
    """The corrected log odds, with the columns of a fit's ``parameters()``."""
    check_level(level)
    name = shown(result, representation)
    own = without_reference(result).sel(representation=name)
    keys, numbers = rows_of(own), intervals(own, "log_odds", "log_odds_se", level)
    fails, carried = own["dependence_p_value"].min() <= LEVEL, own["carries_fit_error"].all()
    frame = pd.DataFrame(
        {
            "part": "membership",
            "outcome": None,
            "cluster": keys["cluster"].astype("Int64"),
            "term": keys["term"],
            **dict(zip(("estimate", "se", "low", "high"), numbers, strict=True)),
            "p_value": 2 * stdtr(_df(own), -np.abs(numbers[0] / numbers[1])),
            "flag": DEPENDENT if fails else "" if carried else FIT_KNOWN,
        }
    )
    frame.attrs["representation"] = name
    return named_columns(frame, result)
