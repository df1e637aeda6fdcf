"""Where each visit lies in its prediction, and which subjects no class describes."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import chdtri, ndtr, ndtri

from longstab import results
from longstab._typing import Bools, Floats, Ints, Seed
from longstab.api.stored import FittedModels
from longstab.clustering import Mixture
from longstab.clustering.method import Method
from longstab.growth import GrowthMixture
from longstab.growth.predictive import Filter
from longstab.parameters import Parameters
from longstab.representations import Data, Features, Regressors, Scale, Visits, visits_of
from longstab.representations.adjustment import adjusted

SMALLEST = 1e-12  # Of a tail's probability, which keeps normal scores finite.
UNLIKELY = 1e-4  # A subject fits no class if its visits have a smaller p-value in every one.


class Residuals(NamedTuple):
    """Of one outcome. A *score* is a quantile on the standard normal scale."""

    visits: Visits
    overall: Floats  # row: the score given the earlier visits
    by_class: Floats  # class, row: the same given the class too
    membership: Floats  # class, row: the subject's final posterior, times its survey weight; 0 for an outlier
    predicted: Floats | None  # row, on the link's scale. None where the method has only curves, and no model of visits.


def visit_filter(method: Method, parameters: Parameters, data: Data) -> Filter | None:
    """These subjects before their first visit. None unless the method models the visits' values as they are."""
    if not (isinstance(method.clusterer, GrowthMixture) and isinstance(method.input, Regressors)):
        return None
    if any(basis.scale.center or basis.scale.normalize for basis in method.input.bases):
        return None
    model, view = method.clusterer, method.input.view(parameters, data)
    return Filter(model.observed[0].state_space(parameters, view), model.prior.log_odds(parameters, view))


def _score(quantile: Floats) -> Floats:
    return ndtri(np.clip(quantile, SMALLEST, 1 - SMALLEST))


def _from_curves(stored: FittedModels, name: str, data: Data) -> list[Floats]:
    """For each outcome, ``[class, row]``: the values less each class's curve, on the scale that was clustered."""
    method, parameters = stored.method(name), stored.reference(name)
    axes = replace(method.input, adjustments=()).axes(parameters)
    centres = parameters["class_source"] if axes.source else method.clusterer.centres(parameters)
    center, normalize = stored.reshapes(name)
    found: list[Floats] = []
    for j, visits in enumerate(adjusted(method.encoding.adjustments, parameters, data)):
        basis = (axes.source or axes).curves(np.tile(visits.times, (len(data), 1)))
        curves = basis.at(centres[..., : basis.axes.shape[1]])[0, :, j][:, visits.index]
        differences = Scale(center, normalize, 0, 1, family=visits.family).values(visits) - curves
        found.append(differences - visits.subject_means(differences) if center else differences)
    return found


def residuals_of(stored: FittedModels, name: str, subjects: Ints | None = None, rng: Seed = 0) -> list[Residuals]:
    """Of a result's own subjects, or those at some positions, by outcome."""
    ds, m = stored.ds, stored.names.index(name)
    subjects = np.arange(ds.sizes["subject"]) if subjects is None else subjects
    data = visits_of(stored.panel.take(subjects), ~ds["outlier"].values[subjects], stored.families)
    labels, posterior = ds["labels"].values[m, subjects], ds["model_posterior"].values[m, subjects]
    posterior = np.where(np.isnan(posterior), np.eye(stored.settings.k)[labels], posterior)
    memberships = [(posterior.T * visits.weights)[:, visits.curves.subject] for visits in data]
    found, generator = [], np.random.default_rng(rng)
    if start := visit_filter(stored.method(name), stored.reference(name), data):
        for visits, membership, placed in zip(data, memberships, start.place_all(), strict=True):
            by_class = placed.below + generator.random(len(visits.index)) * (placed.up_to - placed.below)
            overall, predicted = (np.sum(placed.weight * each, axis=0) for each in (by_class, placed.predicted))
            found.append(Residuals(visits, _score(overall), _score(by_class), membership, predicted))
        return found
    for visits, membership, differences in zip(data, memberships, _from_curves(stored, name, data), strict=True):
        variances = np.vecdot(membership, np.nan_to_num(differences) ** 2) / (membership.sum(axis=1) + 1e-300)
        by_class = differences / np.sqrt(variances + 1e-300)[:, None]
        own = by_class[labels[visits.curves.subject], np.arange(len(visits.index))]
        found.append(Residuals(visits, own, np.nan_to_num(by_class), membership, None))
    return found


def residuals(ds: xr.Dataset, representation: str, rng: Seed = 0, **own: object) -> pd.DataFrame:
    """See ``ds.longstab.residuals``."""
    stored = FittedModels(results.with_subjects(ds), **own)
    frames = [
        pd.DataFrame(
            {
                "id": each.visits.ids[each.visits.curves.subject],
                "time": each.visits.curves.time,
                "outcome": each.visits.name,
                "quantile": ndtr(each.overall),
            }
        )
        for each in residuals_of(stored, representation, rng=rng)
    ]
    frame = pd.concat(frames, ignore_index=True)
    frame.attrs["representation"] = representation
    return frame


def fits_no_class(method: Method, parameters: Parameters, data: Data) -> Bools:
    """``[subject]``: whether a subject is very unlikely in every class. Without a likelihood, none is."""
    n_subjects = data[0].n_subjects
    if start := visit_filter(method, parameters, data):
        squares, counts = np.zeros((start.k, n_subjects)), np.zeros(n_subjects)
        for visits, placed in zip(data, start.place_all(), strict=True):
            scores = _score(np.clip(0.5, placed.below, placed.up_to))  # Within a tie, the least extreme place.
            squares += [np.bincount(visits.curves.subject, each**2, n_subjects) for each in scores]
            counts += visits.curves.n_visits
        return squares.min(axis=0) > chdtri(counts, UNLIKELY)
    model, view = method.clusterer, method.input.view(parameters, data)
    if not (isinstance(model, Mixture) and isinstance(view, Features)):
        return np.zeros(n_subjects, bool)
    # Twice the fall in log-density from a class's centre is a squared Mahalanobis distance.
    own, peaks = (
        model.evaluate(parameters, view),
        model.evaluate(parameters, replace(view, values=model.centres(parameters))),
    )
    fall = peaks.log_density[0, own.posterior[0].argmax(axis=1)] - own.log_density[0]
    return 2 * fall > chdtri(view.values.shape[2], UNLIKELY)
