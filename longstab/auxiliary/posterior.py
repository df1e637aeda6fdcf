"""What a fit says of each subject's class, and how another sample would have changed that."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from scipy.special import softmax

from longstab._typing import Bools, Floats, Ints
from longstab.api.stored import FittedModels
from longstab.mixture.standard_errors import TANGENT


@dataclass(frozen=True, eq=False)
class Posterior:
    """Each class's log weight for each subject, as a function of estimated parameters.

    The parameters' error is the sum of `influence` over independent units, which are subjects or else groups.
    """

    logs: Floats  # subject, cluster: a constant for each subject does not matter
    slopes: Floats  # parameter, subject, cluster: the derivatives of `logs`
    influence: Floats  # unit, parameter
    units: Ints  # subject
    weights: Floats  # subject

    @classmethod
    def known(cls, ds: xr.Dataset, odds: Floats) -> Posterior:
        """Of a result's subjects, with nothing estimated."""
        n = len(odds)
        units = np.unique(ds["group"].values, return_inverse=True)[1] if "group" in ds else np.arange(n)
        weights = np.where(ds["outlier"].values, 0.0, ds["weight"].values if "weight" in ds else 1.0)
        weights *= np.count_nonzero(weights) / weights.sum()
        return cls(_log(odds), np.empty((0, *odds.shape)), np.empty((units.max() + 1, 0)), units, weights)

    @property
    def probabilities(self) -> Floats:
        return softmax(self.logs, axis=1)

    @property
    def n_units(self) -> int:
        return len(np.unique(self.units))

    def totals(self, values: Floats) -> Floats:
        """The weighted sums of ``values[subject, column]`` in each unit."""
        return np.column_stack([np.bincount(self.units, self.weights * each, len(self.influence)) for each in values.T])

    def take(self, subjects: Bools, clusters: Ints | slice = slice(None)) -> Posterior:
        """Those who are left out keep their influence."""
        logs, slopes = self.logs[subjects][:, clusters], self.slopes[:, subjects][..., clusters]
        return Posterior(logs, slopes, self.influence, self.units[subjects], self.weights[subjects])

    def depending_on(self, slopes: Floats, influence: Floats) -> Posterior:
        """The same with more estimated parameters."""
        slopes = np.broadcast_to(slopes, (len(slopes), *self.logs.shape))
        return replace(
            self, slopes=np.concatenate([self.slopes, slopes]), influence=np.hstack([self.influence, influence])
        )


def _log(values: Floats) -> Floats:
    return np.log(np.maximum(values, 1e-300))


def has_posterior(ds: xr.Dataset, m: int) -> bool:
    return not np.isnan(ds["model_posterior"].values[m]).any()


def first_step(ds: xr.Dataset, m: int) -> Posterior:
    """The likelihood of each subject's trajectory in each class: by Bayes' rule, its posterior over the class's share.

    It has no slopes where the fit's sampling distribution is out of reach.
    """
    posterior, shares = ds["model_posterior"].values[m], np.maximum(ds["class_share"].values[m], 1e-300)
    known = Posterior.known(ds, posterior / shares)
    if (derivatives := _derivatives(ds, m)) is None:
        return known
    slopes, scores = derivatives
    # A share is the mean posterior, so it moves with the fit, and with who was sampled.
    total, influence = known.weights.sum(), known.totals(scores)
    moved = np.einsum("anc,nc->ac", slopes, known.weights[:, None] * posterior)
    of_log_shares = (influence @ moved + known.totals(posterior - shares)) / (total * shares)
    return known.depending_on(slopes, influence).depending_on(-np.eye(len(shares))[:, None], of_log_shares)


def _derivatives(ds: xr.Dataset, m: int) -> tuple[Floats, Floats] | None:
    """Of the log posteriors and the log-densities, along axes in which the fit's information is the identity."""
    if np.isnan(ds["n_parameters"].values[m]):
        return None
    stored = FittedModels(ds)
    try:
        analysis, fitted = stored.analysis, stored.reference(stored.names[m])
    except ValueError:  # A slice of the subjects, or an object that the result cannot build again.
        return None
    method = analysis.methods[stored.names[m]]
    likelihood = method.bind(analysis.data, analysis.everyone).likelihood(fitted) if method.has_errors(fitted) else None
    if likelihood is None:
        return None
    errors, (n, k) = likelihood.errors(), ds["model_posterior"].shape[1:]
    axes = np.flatnonzero(errors.determined)
    slopes, scores = np.empty((len(axes), n, k)), np.empty((len(axes), n))
    for row, axis in enumerate(axes):
        steps = {name: np.multiply.outer([TANGENT, -TANGENT], each[axis]) for name, each in errors.axes.items()}
        found = likelihood.evaluate(fitted | {name: fitted[name] + step for name, step in steps.items()})
        slopes[row], scores[row] = np.subtract(*_log(found.posterior)), np.subtract(*found.log_density)
    return np.nan_to_num(slopes) / (2 * TANGENT), np.nan_to_num(scores).T / (2 * TANGENT)
