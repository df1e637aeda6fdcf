"""One model, or one representation, fitted on all subjects."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from longstab import results
from longstab._checks import check_choice
from longstab._typing import Seed
from longstab.api import continuum
from longstab.engine import Options, specify
from longstab.engine.curve_choice import simplest_that_fits
from longstab.engine.options import Modelling, Reading, takes
from longstab.engine.outliers import find_outliers
from longstab.parameters import FAILED
from longstab.representations import as_representation, visits_of
from longstab.resampling.streams import entropy_of

CURVES = ("ols", "bspline", "fpca")  # From simple to flexible.


@takes(Modelling)
def fit(data: object, *, k: int | str, representation: object = None, rng: Seed = None, **options: Any) -> xr.Dataset:
    """Fit one model to all subjects, with standard errors where it has a likelihood.

    It is the reference fit that `longstab.stability` makes with the same options and `rng`.

    Parameters
    ----------
    data, id, time, y, covariates, na_values, min_visits, since_first_visit, outcome_weights, screen_outliers, rng
        As for `longstab.stability`.
    allow_repeats
        As for `longstab.stability`.
    k : int or "continuum"
        The number of clusters, from 1 to 100. With "continuum", subjects lie along one path and form no classes. The
        result then has ``position``, each subject's percentile along that path, and `curves` by percentile.
    representation : str or object, optional
        One of the `representations` of `longstab.stability`. By default it is the line, "ols", unless the classes
        clearly bend or their lines miss the members. Then it is "bspline", and failing that "fpca". For an array it is
        "raw".
    clusterer : str or object, default "auto"
        As for `longstab.stability`. "growth" is the model of lcmm's ``hlme``, and "group_based" has no random effects.
    family : str or dict, default "auto"
        As for `longstab.stability`. Parameters are on the link's scale, and curves in the outcome's units. "normal"
        takes the values as they are.
    exposure : str, optional
        For counts, the column of each visit's time at risk.
    trials : int or str, optional
        For a binomial outcome, the number of trials of which it counts the successes, or the column that has it.
    groups : str, Series or array, optional
        Units such as schools or sites, whose subjects may be alike. Standard errors then come from a sandwich.
    weights, strata : str, Series or array, optional
        Survey weights, which make the likelihood a pseudo-likelihood, and the strata within which subjects or `groups`
        were sampled. Either also gives a sandwich.

    Returns
    -------
    xarray.Dataset
        With ``log_likelihood``, ``n_parameters``, ``bic``, ``labels`` and ``model_posterior``. Its ``.longstab`` has
        ``summary()``, ``parameters()``, ``curves()`` and ``predict()``.

    Examples
    --------
    >>> import longstab
    >>> visits = longstab.datasets.pbcseq()
    >>> lines = {"representation": "ols", "clusterer": "growth", "family": "normal"}
    >>> model = longstab.fit(visits, id="id", time="years", y="log_bili", k=2, **lines, rng=0)
    >>> round(model.log_likelihood.item(), 2), model.n_parameters.item()
    (-1498.35, 9.0)
    >>> model.longstab.parameters().query("term == 'time'")[["cluster", "estimate", "se"]].round(3)
       cluster  estimate     se
    1        0     0.113  0.021
    3        1     0.305  0.034
    """
    if isinstance(representation, list | tuple | dict) and len(representation) != 1:
        raise ValueError(f"fit takes one representation, not {representation!r}. longstab.stability compares several.")
    if isinstance(k, str):
        check_choice("k, unless it is a number,", k, ("continuum",))
        return continuum.fit(data, Options(representations=representation, **options), CURVES, entropy_of(rng))
    analysis = specify(data, Options(representations=representation, **options), k, least_k=1, default=CURVES)
    seed = entropy_of(rng)
    analysis, reference, poor_curves = simplest_that_fits(analysis, seed)
    (name,) = analysis.methods
    errors = analysis.errors(name, reference.kept.parameters) if reference.kept else None
    return results.build_fit(
        analysis.panel, analysis.outlier, analysis.grid, reference, errors, analysis.settings(0, seed, poor_curves)
    )


@takes(Reading)
def represent(
    data: object, *, representation: object = None, screen_outliers: bool = False, **options: Any
) -> pd.DataFrame:
    """Each subject's features under one representation, fitted on all subjects, in the user's units.

    Parameters
    ----------
    data, id, time, y, min_visits, since_first_visit, na_values, allow_repeats
        As for `longstab.stability`.
    representation : str or object, optional
        The default is "ols", or "raw" for an array.
    screen_outliers : bool, default False
        Keep subjects with gross outliers out of the fit, as `longstab.stability` does.

    Returns
    -------
    pandas.DataFrame
        Subjects × features. Its ``attrs`` list the ids that are ``penalised``, ``outliers``, and ``left_out``.

    Examples
    --------
    >>> import longstab
    >>> chicks = longstab.datasets.chickweight()
    >>> lines = longstab.represent(chicks, id="chick", time="day", y="weight", representation="ols")
    >>> lines.loc[1].round(2).to_dict()
    {'intercept': 24.47, 'slope': 7.99}
    """
    spec = None if representation is None else as_representation(representation)
    panel = Reading(**options).panel(data, spec.columns if spec else ())
    spec = spec or as_representation("raw" if panel.schema.layout == "array" else "ols")
    outlier = find_outliers(panel) if screen_outliers else np.zeros(panel.n_subjects, bool)
    outcomes = visits_of(panel, ~outlier)
    encoding = spec.encoding(outcomes)
    parameters = encoding.fit(outcomes, 1.0 * ~outlier[None])
    if np.any(parameters["status"] == FAILED):
        raise ValueError(f"The {spec.describe()} could not be fitted. Use a representation with fewer features.")
    features = encoding.view(parameters, outcomes)
    frame = pd.DataFrame(features.coefficients[0], panel.ids, list(features.names))
    frame.attrs = {
        "penalised": panel.ids[encoding.penalised(outcomes)].tolist(),
        "outliers": panel.ids[outlier].tolist(),
        "left_out": panel.left_out.to_dict(),
    }
    return frame
