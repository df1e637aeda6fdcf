"""The result of `predictors` in words."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import xarray as xr

from longstab.auxiliary.dataset import shown
from longstab.auxiliary.predictors.tables import intervals, rows_of, without_reference
from longstab.reporting.document import Audience, Block, Table
from longstab.results.kinds import PredictorsResult
from longstab.results.names import named_columns, reference_name
from longstab.results.options import PredictorSettings
from longstab.results.text import counted, figure, listed, p_phrase, unquoted
from longstab.statistics.sequential import LEVEL

_LEFT_OUT = {
    "n_missing_covariates": "with a missing covariate",
    "n_outliers": "set aside as outliers",
}


def describe(result: PredictorsResult, audience: Audience) -> Iterator[Block]:
    """Who was used, and the odds ratios."""
    name, whole = shown(result.ds), without_reference(result.ds)
    own = whole.sel(representation=name).drop_sel(term="Intercept", errors="ignore")
    yield _who(whole, result.options, reference_name(result.ds))
    if "overall_p_value" in own:
        tests = zip(np.ravel(own["predictor"]), np.ravel(own["overall_p_value"]), strict=True)
        each = "; ".join(f"{unquoted(predictor)}, {p_phrase(p_value)}" for predictor, p_value in tests)
        yield f"Do the classes differ by each predictor, given the others? By a score test over all classes: {each}."
    if not audience.has_tables:
        whose = f"The clusters of {name}. " if whole.sizes["representation"] > 1 else ""
        yield Table(_odds(own, bool(own["dependence_p_value"].min() <= LEVEL)), whose + assumption(own))


def assumption(own: xr.Dataset) -> str:
    """What the correction for misclassification assumes, and what its test found, in one representation."""
    p_value, variable = (own[name].values.flat[0] for name in ("dependence_p_value", "dependence_variable"))
    if p_value <= LEVEL:
        text = (
            f"Within clusters, {variable} follows the trajectory ({p_phrase(p_value)}), and the correction assumes "
            "that it does not. Both figures are given, and neither is unbiased."
        )
    else:
        finding = f"A test finds nothing against the second ({p_phrase(p_value)})"
        text = (
            "The correction assumes that the classes are real, and that within them these variables ignore the "
            f"trajectory. {'The second could not be tested' if np.isnan(p_value) else finding}."
        )
    if not own["carries_fit_error"].all():
        text += " The corrected errors take the mixture as known, since this result cannot give its uncertainty."
    return text


def _who(result: xr.Dataset, settings: PredictorSettings, reference: str) -> str:
    count = {name: int(result[name].max()) for name in ("n_used", *_LEFT_OUT)}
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


def _odds(result: xr.Dataset, fails: bool) -> dict[str, list[str]]:
    cells = {str(name): list(map(str, values)) for name, values in named_columns(rows_of(result), result).items()}
    columns = [("corrected", "log_odds", "log_odds_se"), ("uncorrected", "uncorrected_log_odds", "uncorrected_se")]
    for heading, estimate, se in reversed(columns) if fails else columns:
        with np.errstate(over="ignore"):
            odds, _, lows, highs = np.exp(intervals(result, estimate, se, 0.95))
        cells[heading] = ["{} ({} to {})".format(*map(figure, row)) for row in zip(odds, lows, highs, strict=True)]
    return cells
