"""``fit(k="continuum")``, and the frames of its result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from longstab._typing import Bools, Floats
from longstab.defaults.clusterer import as_clusterer, is_auto
from longstab.engine import Analysis, Options, specify
from longstab.engine.analysis import fit_continuum, with_basis
from longstab.engine.curve_choice import share_followed, simplest_that_fits
from longstab.growth import GrowthMixture
from longstab.growth.continuum import START_KS, Continuum, continuum_model
from longstab.panel.times import scaled_times
from longstab.resampling.streams import Entropy
from longstab.results import recorded
from longstab.results.kinds import ContinuumResult
from longstab.results.observations import covariate_variables, data_fingerprint, panel_arrays, subject_index
from longstab.results.text import listed
from longstab.results.values import plain_index
from longstab.results.variables import labelled
from longstab.statistics.diagnostics import bic

PERCENTILES = 10, 50, 90
NEAR, LEAST_FOLLOWED = 10, 0.1  # In percentiles, and as a share of those subjects. Beyond them a curve can run wild.
LEVEL = 0.95
N_TIMES = 401  # Curves are kept at so many times, and are straight between them.
TABLE_TIMES = 5

MEANINGS = {
    "": {
        "log_likelihood": "log-likelihood of the continuum",
        "n_parameters": "its free parameters",
        "bic": "Bayesian information criterion; lower is better",
        "one_class_bic": "the same, of one normal class",
        "variance_share": "share of the variance between subjects' curves that lies along the path",
    },
    "subject": {
        "position": "percentile along the path: its posterior mean",
        "position_low": "lower end of its 95% posterior interval",
        "position_high": "upper end of its 95% posterior interval",
    },
    "percentile outcome grid": {"percentile_curve": "curve of the subjects at this percentile of the path"},
    "parameter": {
        "part": "part of the model",
        "parameter_outcome": "outcome that the parameter belongs to",
        "term": "name of the parameter",
        "estimate": "its estimate",
    },
}


def _check_clusterer(given: object) -> None:
    if is_auto(given):
        return
    model = None if isinstance(given, list | tuple | dict) else as_clusterer(given)
    if not isinstance(model, GrowthMixture) or not model.has_random_effects:
        raise ValueError(
            "A continuum is a growth mixture whose subjects scatter about one path. Leave clusterer out, or give a "
            "GrowthMixture with random effects."
        )
    of_classes = {name: getattr(model, name) for name in ("membership", "event", "degrees")}
    of_classes |= {name: getattr(model, name) in ("class", "proportional") for name in ("covariance", "residual")}
    if option := next(filter(of_classes.get, of_classes), None):
        raise ValueError(f"A continuum has no classes, so it cannot take {option}={getattr(model, option)!r}. Drop it.")


def fit(data: object, options: Options, curves: Sequence[str], seed: Entropy) -> xr.Dataset:
    """On the first of the `curves` that classes can follow, unless the options name one."""
    _check_clusterer(options.clusterer)
    analysis = specify(data, options, max(START_KS), default=curves)
    if not with_basis(analysis):
        raise ValueError(
            "A continuum needs a basis in time, which 'raw', outside transformers and features with feature_weights do "
            "not have. Give representation='ols' or 'bspline'."
        )
    analysis, poor_curves = analysis.using(continuum_model(analysis.clusterer, analysis.data)), list[str]()
    if len(analysis.methods) > 1:
        analysis, _, poor_curves = simplest_that_fits(analysis, seed)
    (name,) = analysis.methods
    settings = replace(analysis.settings(0, seed, poor_curves), k=1)
    found, panel = fit_continuum(analysis, name, seed), analysis.panel
    coordinates = {
        "representation": name,
        "subject": plain_index(panel.ids),
        "percentile": list(PERCENTILES),
        "outcome": np.array(panel.schema.y, str),
        "left_out": plain_index(panel.left_out.index if len(panel.left_out) else panel.ids[:0]),
    }
    shape = "axis" if found.vertices is None else "path"
    return ContinuumResult.write(
        _variables(analysis, found), coordinates, recorded.as_json(settings), data_fingerprint(panel), shape=shape
    )


def _followed(analysis: Analysis, found: Continuum, grid: Floats) -> Bools:
    """``[percentile, outcome, time]``: whether enough of the subjects near a percentile were followed at that time."""
    outcomes = list(zip(analysis.panel.outcomes, grid, strict=True))
    near = (found.chance_between(each - NEAR, each + NEAR) * analysis.everyone[0] for each in PERCENTILES)
    return np.array([[share_followed(rows, own, times) for rows, times in outcomes] for own in near]) >= LEAST_FOLLOWED


def _variables(analysis: Analysis, found: Continuum) -> dict[str, xr.Variable]:
    grid, n = np.linspace(analysis.grid[:, 0], analysis.grid[:, -1], N_TIMES).T, int(np.sum(~analysis.outlier))
    estimates = found.bound.method.estimates(found.parameters)
    shared = [each for each in estimates if each.cluster is None and each.part != "random"]
    positions = found.positions(LEVEL)
    arrays = {
        "log_likelihood": found.log_likelihood,
        "n_parameters": float(found.n_parameters),
        "bic": bic(found.log_likelihood, found.n_parameters, n),
        "one_class_bic": bic(*found.one_class, n),
        "variance_share": found.variance_share,
        **dict(zip(MEANINGS["subject"], positions, strict=True)),
        "percentile_curve": np.where(_followed(analysis, found, grid), found.curves(PERCENTILES, grid), np.nan),
        "part": np.array([each.part for each in shared], str),
        "parameter_outcome": np.array([each.outcome or "" for each in shared], str),
        "term": np.array([each.term for each in shared], str),
        "estimate": np.array([each.values[0] for each in shared], float),
    }
    own = {
        name: xr.Variable(dims.split(), arrays[name], {"long_name": meaning})
        for dims, names in MEANINGS.items()
        for name, meaning in names.items()
    }
    data = panel_arrays(analysis.panel) | {"grid_time": grid, "outlier": analysis.outlier}
    return own | labelled(data) | covariate_variables(analysis.panel)


def curves(result: ContinuumResult, times: ArrayLike | None = None, n_times: int = 41) -> pd.DataFrame:
    """A row for each outcome, percentile and time. A curve is NaN beyond its subjects' follow-up."""
    result.require_whole()
    ds, frames = result.ds, []
    for j, (outcome, grid) in enumerate(zip(ds["outcome"].values, ds["grid_time"].values, strict=True)):
        known = grid[ds["percentile_curve"][:, j].notnull().any("percentile").values]
        at = np.linspace(known[0], known[-1], n_times) if times is None else scaled_times(times, result.settings.schema)
        shown = at if times is None else pd.Index(np.ravel(times))
        for percentile, curve in zip(ds["percentile"].values, ds["percentile_curve"].values[:, j], strict=True):
            estimate = np.interp(at, grid, curve, np.nan, np.nan)
            frames.append(
                pd.DataFrame({"outcome": outcome, "percentile": percentile, "time": shown, "estimate": estimate})
            )
    frame = pd.concat(frames, ignore_index=True)
    return frame if ds.sizes["outcome"] > 1 else frame.drop(columns="outcome")


def table(result: ContinuumResult, times: ArrayLike | None = None) -> pd.DataFrame:
    """The curves at a few times, with a column for each percentile."""
    long = curves(result, times, TABLE_TIMES).drop_duplicates()
    rows = [name for name in ("outcome", "time") if name in long]
    frame = long.pivot(index=rows, columns="percentile", values="estimate")
    frame = frame.rename(columns="{}th percentile".format).rename_axis(columns=None).reset_index()
    each = zip(result.settings.fitted_families, result.settings.schema.y, strict=True)
    quantities = (family.quantity(name) for family, name in each)
    note = f"The {listed(quantities)} among subjects at these percentiles of the path, while they were followed."
    frame.attrs = {"title": "Curves along the continuum", "note": note}
    return frame


def subjects(result: ContinuumResult) -> pd.DataFrame:
    """A row for each subject, in order along the path."""
    ds = result.ds
    columns = {name: ds[name].values for name in (*MEANINGS["subject"], "n_visits", "outlier")}
    return pd.DataFrame(columns, subject_index(ds, result.settings.schema)).sort_values("position", kind="stable")


def parameters(result: ContinuumResult) -> pd.DataFrame:
    """Those that all subjects share: the covariates' effects, the noise and the family's own."""
    names = {"part": "part", "outcome": "parameter_outcome", "term": "term", "estimate": "estimate"}
    return pd.DataFrame({column: result.ds[name].values for column, name in names.items()})
