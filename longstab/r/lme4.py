"""The mixed representation, beside lme4's fit of the same model."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from longstab import results
from longstab.kernels.em import FAILED
from longstab.panel import make_panel
from longstab.panel.codes import NaValues
from longstab.r.process import call, versions
from longstab.representations import Mixed, as_representation, visits_of
from longstab.results.values import plain_index


def compare_lme4(
    data: Any,
    *,
    id: Any = None,
    time: Any = None,
    y: Any = None,
    representation: Any = "mixed",
    min_visits: int = 1,
    since_first_visit: bool = False,
    na_values: NaValues = None,
) -> xr.Dataset:
    """Fit the mixed representation on all subjects, with longstab and with ``lme4::lmer`` at its defaults.

    Parameters
    ----------
    data, id, time, y, min_visits, since_first_visit, na_values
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
    layout = {"id": id, "time": time, "y": y, "min_visits": min_visits, "since_first_visit": since_first_visit}
    panel = make_panel(data, covariates=spec.columns, na_values=na_values, **layout)
    if len(panel.outcomes) > 1:
        raise ValueError(f"Each outcome has a model of its own. Give one of {list(panel.schema.y)} as y.")
    everyone = np.ones((1, panel.n_subjects))
    visits = visits_of(panel, everyone[0] > 0)[0].shaped(False, spec.normalize)
    encoder = spec.bind(visits)
    span, features = encoder.span, encoder.features(everyone)
    q, units = len(span.names), features.units[0]
    ours = encoder.fit(everyone)[0]
    if np.any(features.status == FAILED):
        raise ValueError(f"The {spec.describe()} could not be fitted. Use a formula with fewer terms.")
    loadings, residual_sd = ours.loadings[0] @ units, visits.scale * np.sqrt(ours.noise[0])

    theirs = call(
        "lme4",
        "lme4_model",
        y=visits.values()[0],
        X=np.column_stack([np.linalg.solve(span.units, span.table.T).T[visits.index], encoder.adjusters]),
        n_random=q,
        subject=visits.curves.subject,
        # lme4's parameters are the columns of a lower Cholesky factor of G / σ². QR gives one even if G is singular.
        theta=np.linalg.qr(loadings / residual_sd).R[np.triu_indices(q)],
    )
    effects = np.array([features.coefficients[0], theirs["effects"]])
    spread = effects.std(axis=1).max(axis=0)
    fixed = ours.mean[0, :q] @ units + visits.spread[0] * span.level @ span.units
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
    return results.sign(xr.Dataset(variables, coordinates, results.provenance("compare_lme4", settings)))
