"""The test of what every correction assumes: that within a class, a variable is independent of the trajectory.

If it is, its mean given the trajectory is Σ posterior × class mean, whatever its distribution. So what a regression on
the posteriors leaves must be uncorrelated with the subjects' scores.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from longstab._typing import Floats
from longstab.auxiliary.logit import given_covariates
from longstab.auxiliary.posterior import Posterior
from longstab.auxiliary.regression import hotelling
from longstab.auxiliary.scores import principal, tamed

# Keyed by variable; each has the dimension ``representation``.
MEANINGS = {
    "carries_fit_error": "whether the corrected standard errors include the uncertainty of the mixture's parameters",
    "dependence_p_value": "of the test that within classes the variables ignore the trajectory, as corrections assume",
    "dependence_variable": "the variable that speaks most against that",
}


class Dependence(NamedTuple):
    p_value: float  # With Bonferroni's factor.
    variable: str


def dependence(likelihood: Posterior, scores: Floats, variables: pd.DataFrame, sees_more: bool) -> Dependence:
    """A score test for each variable that varies, with the first step's uncertainty.

    With `sees_more` the posteriors rest on more than the trajectory, so their log odds join the scores.
    """
    posterior = given_covariates(likelihood, scores[:, :0])
    chances, root = posterior.probabilities, np.sqrt(posterior.weights)[:, None]
    if sees_more:
        scores = np.hstack([np.clip(posterior.logs[:, 1:] - posterior.logs[:, :1], -10, 10), scores])
    scores = principal(tamed(scores[:, : max(posterior.n_units // 3, 1)]))
    scores = scores - chances @ np.linalg.lstsq(root * chances, root * scores)[0]
    p_values = {}
    for name, column in variables.items():
        if column.nunique() < 2:
            continue
        values = column.to_numpy(float) - column.mean()
        means = np.linalg.lstsq(root * chances, root[:, 0] * values)[0]
        expected = chances @ means
        change = np.einsum("anc,nc->an", posterior.slopes, chances * (means - expected[:, None]))
        # Where the classes determine a variable, what is left of it is rounding.
        residual = np.where(np.abs(values - expected) > 1e-6 * values.std(), values - expected, 0)
        # In this order, no product has a row and a column for each subject.
        carried = posterior.influence @ ((change * posterior.weights) @ scores)
        totals = posterior.totals(scores * residual[:, None]) - carried
        p_values[str(name)] = hotelling(totals, posterior.n_units) if residual.any() else 1.0
    least = min(p_values, key=p_values.__getitem__, default="")
    return Dependence(min(len(p_values) * p_values[least], 1.0) if p_values else 1.0, least)
