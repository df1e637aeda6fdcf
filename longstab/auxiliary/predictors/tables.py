"""The result of `predictors` as a frame, and in words."""

from __future__ import annotations

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtrit

from longstab._checks import check_level
from longstab._typing import Floats
from longstab.auxiliary.dataset import shown
from longstab.auxiliary.dependence import LEVEL, caveat
from longstab.results import own_settings
from longstab.results.names import named_columns, reference_name
from longstab.results.options import PredictorSettings
from longstab.results.text import counted, figure, listed, table, unquoted

DEPENDENT, FIT_KNOWN = "assumption fails", "mixture taken as known"
_LEFT_OUT = {
    "n_missing_covariates": "with a missing covariate",
    "n_outliers": "set aside as outliers",
}


def _in_shape(result: xr.Dataset) -> xr.Dataset:
    """Undo scalar selections, and leave out cluster 0."""
    dims = "representation", "cluster", "term"
    result = result.drop_vars("used").expand_dims([name for name in dims if name not in result.dims])
    return result.transpose(*dims, ...).drop_sel(cluster=0, errors="ignore")


def _interval(result: xr.Dataset, estimate: str, se: str, level: float) -> tuple[Floats, Floats, Floats, Floats]:
    """The estimates, their errors and their limits, by cluster and then by term."""
    n_groups = own_settings(result, PredictorSettings).n_groups
    centre, error = result[estimate].values.ravel(), result[se].values.ravel()
    reach = stdtrit(np.inf if n_groups is None else n_groups - 1, (1 + level) / 2) * error
    return centre, error, centre - reach, centre + reach


def _keys(result: xr.Dataset) -> pd.DataFrame:
    return pd.MultiIndex.from_product([result.indexes["cluster"], result.indexes["term"]]).to_frame(index=False)


def parameters(result: xr.Dataset, representation: str | None = None, level: float = 0.95) -> pd.DataFrame:
    """The corrected log odds, with the columns of a fit's ``parameters()``."""
    check_level(level)
    name = shown(result, representation)
    own = _in_shape(result).sel(representation=name)
    keys, numbers = _keys(own), _interval(own, "log_odds", "log_odds_se", level)
    fails, carried = own["dependence_p_value"].min() <= LEVEL, own["carries_fit_error"].all()
    frame = pd.DataFrame(
        {
            "part": "membership",
            "outcome": None,
            "cluster": keys["cluster"].astype("Int64"),
            "term": keys["term"],
            **dict(zip(("estimate", "se", "low", "high"), numbers, strict=True)),
            "flag": DEPENDENT if fails else "" if carried else FIT_KNOWN,
        }
    )
    frame.attrs["representation"] = name
    return named_columns(frame, result)


def describe(result: xr.Dataset) -> str:
    """Put a result of `longstab.predictors` into words: who was used, and the odds ratios."""
    name, whole = shown(result), _in_shape(result)
    own = whole.sel(representation=name).drop_sel(term="Intercept", errors="ignore")
    lines = [_who(whole, reference_name(result)), "", f"The clusters of {name}. {assumption(own)}"]
    return "\n".join([*lines, *_odds(own, bool(own["dependence_p_value"].min() <= LEVEL))])


def assumption(own: xr.Dataset) -> str:
    return caveat(
        *(own[name].values.flat[0] for name in ("dependence_p_value", "dependence_variable", "carries_fit_error"))
    )


def _who(result: xr.Dataset, reference: str) -> str:
    settings, count = (
        own_settings(result, PredictorSettings),
        {name: int(result[name].max()) for name in ("n_used", *_LEFT_OUT)},
    )
    groups = "" if settings.n_groups is None else f" in {counted(settings.n_groups, 'group')}"
    text = (
        f"Odds ratios against {reference} by {unquoted(settings.covariates)}, with 95% intervals, from "
        f"{counted(count['n_used'], 'subject')}{groups}{' with survey weights' if settings.weighted else ''}. "
        "Corrected ones allow for misclassification, and uncorrected ones take the labels as true."
    )
    if lost := [f"{count[name]:,} {words}" for name, words in _LEFT_OUT.items() if count[name]]:
        text += f" Left out: {listed(lost)}."
    if settings.at_first_visit:
        text += f" Read at each subject's first visit: {listed(settings.at_first_visit)}."
    return text


def _odds(result: xr.Dataset, fails: bool) -> list[str]:
    cells = {str(name): list(map(str, values)) for name, values in named_columns(_keys(result), result).items()}
    columns = [("corrected", "log_odds", "log_odds_se"), ("uncorrected", "uncorrected_log_odds", "uncorrected_se")]
    for heading, estimate, se in reversed(columns) if fails else columns:
        with np.errstate(over="ignore"):
            odds, _, lows, highs = np.exp(_interval(result, estimate, se, 0.95))
        cells[heading] = ["{} ({} to {})".format(*map(figure, row)) for row in zip(odds, lows, highs, strict=True)]
    return table(cells)
