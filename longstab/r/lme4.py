"""The mixed representation, beside lme4's fit of the same model."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from longstab.engine.options import Reading, takes
from longstab.mixture.mixed_fit import MixedFit
from longstab.parameters import FAILED
from longstab.r.process import call, versions
from longstab.representations import Mixed, Scale, as_representation, visits_of
from longstab.results.kinds import Lme4Comparison
from longstab.results.values import plain_index


@takes(Reading)
def compare_lme4(data: object, *, representation: object = "mixed", **options: Any) -> xr.Dataset:
    """Fit the mixed representation on all subjects, with longstab and with ``lme4::lmer`` at its defaults.

    Parameters
    ----------
    data, id, time, y, min_visits, since_first_visit, na_values, allow_repeats
        As for `longstab.stability`, with one outcome.
    representation : "mixed" or longstab.Mixed
        lme4 gets the columns of its formula and its covariates.

    Returns
    -------
    xarray.Dataset
        By ``engine``: ``random_effects``, ``fixed_effects`` (at the covariates' means), ``covariance``,
        ``residual_sd`` and the restricted ``loglik``, which lme4 evaluates for both. ``difference`` is each feature's
        largest difference between the engines, in standard deviations of that feature.

    Examples
    --------
    >>> import longstab
    >>> both = longstab.r.compare_lme4(longstab.datasets.sleepstudy(), id="subject", time="days", y="reaction")
    >>> both.loglik.round(2).values
    array([-871.81, -871.81])
    """
    spec = as_representation(representation)
    if not isinstance(spec, Mixed) or spec.center or spec.feature_weights:
        raise ValueError(
            "representation must be 'mixed', or a longstab.Mixed without center and feature_weights, which lme4 does "
            f"not have. It is {representation!r}."
        )
    software = versions("lme4")
    panel = Reading(**options).panel(data, spec.columns)
    if len(panel.outcomes) > 1:
        raise ValueError(f"Each outcome has a model of its own. Give one of {list(panel.schema.y)} as y.")
    (visits,) = visits_of(panel)
    scale = Scale.of(visits, normalize=spec.normalize)
    encoder = spec.learn(visits, scale)
    parameters, span = encoder.fit(visits, np.ones((1, panel.n_subjects))), encoder.span
    ours, axes, q = MixedFit.of(parameters), encoder.axes(parameters), len(span.names)
    units = axes.coefficients.units[0]
    if np.any(parameters["status"] == FAILED):
        raise ValueError(f"The {spec.describe()} could not be fitted. Use a formula with fewer terms.")
    loadings, residual_sd = ours.loadings[0] @ units, scale.sd * np.sqrt(ours.noise[0])

    covariates = [encoder.adjustment.columns(visits)] if encoder.adjustment else []
    theirs = call(
        "lme4",
        "lme4_model",
        y=scale.values(visits)[0],
        X=np.column_stack([np.linalg.solve(span.units, span.table(visits).T).T[visits.index], *covariates]),
        n_random=q,
        subject=visits.curves.subject,
        # lme4's parameters are the columns of a lower Cholesky factor of G / σ². QR gives one even if G is singular.
        theta=np.linalg.qr(loadings / residual_sd).R[np.triu_indices(q)],
    )
    effects = np.array([encoder.transform(parameters, visits)[0] @ units, theirs["effects"]])
    spread = effects.std(axis=1).max(axis=0)
    fixed = axes.terms.offset[0, 0]
    variables = {
        "difference": ("feature", np.ptp(effects, axis=0).max(axis=0) / np.where(spread > 0, spread, 1)),
        "loglik": ("engine", theirs["loglik"]),
        "random_effects": (("engine", "subject", "feature"), effects),
        "fixed_effects": (("engine", "feature"), [fixed, theirs["fixed"][:q]]),
        "covariance": (("engine", "feature", "feature_j"), [loadings.T @ loadings, theirs["covariance"]]),
        "residual_sd": ("engine", [residual_sd, theirs["sigma"].item()]),
        "n_left_out": len(panel.left_out),
    }
    coordinates = {
        "engine": ["longstab", "lme4"],
        "subject": plain_index(panel.ids).rename("subject"),
        **dict.fromkeys(["feature", "feature_j"], np.array(span.names)),
    }
    settings = {"representation": spec.record(), "r_versions": software, "lme4_notes": theirs["notes"]}
    return Lme4Comparison.write(variables, coordinates, settings)
