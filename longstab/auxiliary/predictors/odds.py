"""`longstab.predictors`, from its arguments to its Dataset."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr
from scipy.linalg import null_space
from threadpoolctl import threadpool_limits

from longstab._checks import checks_names
from longstab._typing import Bools, Floats
from longstab.auxiliary import dependence, scores
from longstab.auxiliary.dataset import assemble
from longstab.auxiliary.logit import class_logit
from longstab.auxiliary.posterior import Posterior, first_step, has_posterior
from longstab.auxiliary.variables import Variables, count_used, covariate_design, with_clusters
from longstab.panel.codes import NaValues
from longstab.results import needs_model
from longstab.results.options import PredictorSettings
from longstab.results.text import unquoted

_MEANINGS = {
    "": {
        "n_used": "subjects in the regression",
        "n_missing_covariates": "subjects left out for a missing covariate",
        "n_outliers": "subjects left out as outliers of the fit",
    },
    "subject": {"used": "whether the subject is in the regression"},
    "representation": dependence.MEANINGS,
    "representation predictor": {
        "overall_p_value": "of the score test that the classes do not differ by the predictor, given the others",
        "overall_df": "its degrees of freedom",
    },
    "representation cluster": {"cluster_size": "subjects in the regression who have this label"},
    "representation cluster term": {
        "log_odds": "log odds ratio against cluster 0, corrected for misclassification",
        "log_odds_se": "its standard error",
        "uncorrected_log_odds": "the same with the labels taken as true",
        "uncorrected_se": "its standard error",
    },
}


@checks_names
def predictors(
    ds: xr.Dataset,
    covariates: str | list[str],
    *,
    data: pd.DataFrame,
    na_values: NaValues = None,
    representation: str | None = None,
    clusterer: str | None = None,
) -> xr.Dataset:
    """Log odds of each class against cluster 0, by covariates that the fit never saw, corrected for misclassification.

    The classes stay as they were fitted. Standard errors carry the uncertainty of that fit, and respect its `groups`.

    Parameters
    ----------
    ds : xarray.Dataset
        A result of `longstab.fit` or `longstab.stability`, by a clusterer with posterior probabilities.
    covariates : str or list of str
        A patsy formula such as ``"age + C(sex)"``, or the names of columns.
    data : pandas.DataFrame
        Holds the id and those columns, in one row a subject or one row a visit. A column that varies within a subject
        is read at the first visit. Subjects with a missing value are counted and left out.
    na_values : list of float or str, optional
        Codes for a missing covariate, as `longstab.stability` takes them for the outcome.
    representation, clusterer : str, optional
        The partition that the summary and tables show. The default is ``ds.longstab.recommended()``. The result has
        figures for every representation of that clusterer.

    Returns
    -------
    xarray.Dataset
        With ``log_odds``, ``uncorrected_log_odds``, and ``dependence_p_value`` for the correction's assumption.
        ``overall_p_value`` has one test for each predictor, over all classes and all the terms that hold it.
        ``.longstab.parameters()`` gives the table, and ``.longstab.summary()`` the odds ratios.

    Examples
    --------
    >>> import longstab
    >>> visits = longstab.datasets.pbcseq()
    >>> lines = {"clusterer": "growth", "representation": "ols", "family": "normal"}
    >>> model = longstab.fit(visits, id="id", time="years", y="log_bili", k=2, **lines, rng=0)
    >>> table = longstab.predictors(model, "age + sex", data=visits).longstab.parameters()
    >>> table[["cluster", "term", "estimate", "se"]].round(2)
       cluster       term  estimate    se
    0        1  Intercept     -1.01  0.69
    1        1   sex[T.m]      0.88  0.51
    2        1        age      0.00  0.01
    """
    ds, shown = with_clusters(ds, "predictors", representation, clusterer)
    needs_model(ds, "longstab.predictors")
    k, names = ds.sizes["cluster"], ds["representation"].values
    if not all(has_posterior(ds, m) for m in range(len(names))):
        raise ValueError(
            "longstab.predictors needs posterior probabilities, and this result has only labels. Fit it with "
            "clusterer='growth' or 'gmm', or tabulate the clusters with baseline= in longstab.external."
        )
    variables = Variables(ds, data)
    formula, values = variables.covariates(covariates)
    if formula is None:
        raise ValueError("longstab.predictors needs covariates, as in 'age + C(sex)'.")
    for name in values.select_dtypes("number"):
        values[name] = variables.decoded(values[name], na_values)
    reasons = {
        "n_missing_covariates": values.isna().any(axis=1).to_numpy(),
        "n_outliers": ds["outlier"].values,
    }
    used, counts = count_used(reasons)
    design, entered = covariate_design(formula, values, used)
    if design.empty:
        raise ValueError(f"The formula {formula!r} has no terms. Name columns, as in 'age + C(sex)'.")

    hypotheses = [_no_difference(design.to_numpy(), own) for own in entered.values()]
    rows = []
    with threadpool_limits(1):
        for m, labels in enumerate(ds["labels"].values):
            likelihood = first_step(ds, m).take(used)
            components = scores.components(ds["features"].values[m, used], ds["feature_curve"].values[m])
            test = dependence.dependence(likelihood, components, design, bool(variables.seen))
            corrected, p_values = _log_odds(likelihood, design.to_numpy(), hypotheses)
            plain, _ = _log_odds(Posterior.known(ds, np.eye(k)[labels]).take(used), design.to_numpy())
            rows.append(
                {
                    "carries_fit_error": len(likelihood.slopes) > 0,
                    "dependence_p_value": test.p_value,
                    "dependence_variable": test.variable,
                    "overall_p_value": p_values,
                    "overall_df": [(k - 1) * len(each) for each in hypotheses],
                    "cluster_size": np.bincount(labels[used], minlength=k),
                    **dict(zip(("log_odds", "log_odds_se"), corrected, strict=True)),
                    **dict(zip(("uncorrected_log_odds", "uncorrected_se"), plain, strict=True)),
                }
            )
    settings = PredictorSettings(
        k=k,
        schema=variables.schema,
        covariates=formula,
        at_first_visit=sorted(set(variables.at_first_visit)),
        n_groups=likelihood.n_units if "group" in ds else None,
        weighted="weight" in ds,
    )
    arrays = {"used": used, **counts, **{name: [row[name] for row in rows] for name in rows[0]}}
    terms = design.columns if isinstance(covariates, str) else design.columns.map(unquoted)
    coordinates = {"term": np.array(terms, str), "predictor": np.array(list(entered), str)}
    return assemble(ds, shown, "predictors", settings, _MEANINGS, arrays, coordinates)


def _no_difference(design: Floats, tested: Bools) -> Floats:
    """``[combination, column]``: what is zero of a class's coefficients if the `tested` columns do not matter."""
    combinations = np.eye(len(tested))[tested]
    # Without an intercept, a category's columns add up to one, and their coefficients need only be equal.
    constant = np.linalg.lstsq(design[:, tested], np.ones(len(design)))[0]
    if np.allclose(design[:, tested] @ constant, 1, rtol=1e-9):
        return null_space(constant[None]).T @ combinations
    return combinations


def _log_odds(likelihood: Posterior, design: Floats, hypotheses: Iterable[Floats] = ()) -> tuple[Floats, list[float]]:
    """(estimate, standard error) × cluster × column, and the p-value of each hypothesis about all classes at once."""
    k = likelihood.logs.shape[1]
    # The fit is made on orthogonal columns of variance 1.
    white, triangle = np.linalg.qr(design)
    scale = np.sqrt(len(design))
    to_columns = np.linalg.inv(triangle) * scale
    model = class_logit(white * scale, k)
    estimates = model.fit(likelihood).of(np.kron(np.eye(k)[:, 1:], to_columns)).reshape(2, k, -1)
    return estimates, [model.score_test(likelihood, np.kron(np.eye(k - 1), each @ to_columns)) for each in hypotheses]
