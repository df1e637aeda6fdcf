"""The curves behind the recorded values: a mixed model for interval-censored rows, fitted by stochastic EM.

The mixed model of `longstab.mixture` does not serve here, even where nothing is censored. Subjects have more
coefficients than visits, so the likelihood can peak where there is no noise and some rows have a huge variance. Plain
EM from a diagonal start stops well short of that.

Rows whose noise is not normal with one variance enter as the weighted normal values that their `Scatter` gives.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri

from longstab._typing import Floats
from longstab.mixture.curve import ScoreLikelihood
from longstab.null_models.rows import PanelRows
from longstab.null_models.scatter import FamilyScatter, Known

STEPS = 80
CENSORED_STEPS = 160  # Estimates are averaged over the second half.
SLIDING_AXES = 2
ROUGHNESS = 0.1  # Of the variance, at the start, for a measure with a scatter.
MOST_AXES, POWER_STEPS = 100, 2  # On a complete grid. What further axes would hold becomes independent noise.
LIKELIHOOD_AXES = 24
PIECE = 2**22  # Numbers in one call, which Ctrl-C cannot stop.
MAX_PRODUCTS = 250_000_000
RANK_TOLERANCE = 1e-10
LEAST_NOISE = 1e-8  # Of the outcome's variance.


@dataclass(frozen=True, eq=False)
class Latent:
    """A row's latent value is ``mean + basis @ axes @ score + noise * error``, on the scale of its link.

    ``scores`` are those of the fitted subjects, drawn given their data where these leave them open. They have mean
    zero and unit covariance, and their axes come in order of variance.
    """

    mean: Floats  # row
    axes: Floats  # coefficient, axis: in SDs of the outcome
    noise: Floats  # row
    scores: Floats  # fitted subject, axis
    likelihood: ScoreLikelihood | None  # Of the fitted subjects. None on a complete grid, which leaves little open.


def fit_latent(rows: PanelRows, generator: np.random.Generator) -> Latent:
    """Fit the model to the fitted subjects."""
    is_fitted, design = rows.is_fitted, rows.design
    used = is_fitted[rows.subject]
    centre = np.concatenate([np.full(len(y), np.median(y)) for y in np.split(rows.linked, rows.ends[:-1])])
    y, low, high = ((values - centre) / rows.unit for values in (rows.linked, *rows.intervals()))

    weight = np.ones(len(y))
    if rows.exact:  # The values are the coefficients, and their covariance includes the noise.
        coefficients = (design.T @ y).reshape(len(is_fitted), -1)[is_fitted]
        mean = rows.basis @ coefficients.mean(axis=0)
        span, coefficients, left = _leading_part(coefficients - coefficients.mean(axis=0))
        axes, inverse = _principal_axes(np.atleast_2d(np.cov(coefficients.T)), np.ones(span.shape[1]))
        axes, noise = span @ axes, rows.basis @ left
    else:
        mean, covariance, noise, coefficients = _stochastic_em(rows, y, weight, centre, low, high, generator)
        axes, inverse = _principal_axes(covariance, rows.basis.T @ used.astype(float))

    scores = (coefficients - coefficients.mean(axis=0)) @ inverse.T
    # Signs follow the skew, so that they do not hang on rounding.
    signs = np.where((scores**3).sum(axis=0) < 0, -1, 1)
    variances, rotation = np.linalg.eigh(np.atleast_2d(np.cov(scores.T)))
    scores = scores @ (rotation / np.sqrt(np.maximum(variances, RANK_TOLERANCE))) @ rotation.T
    axes, likelihood = axes * signs, None
    if not rows.complete:
        weighted = design.T @ sparse.diags_array(weight / np.where(noise > 0, noise, np.inf))
        information = (weighted @ rows.basis).toarray().reshape(len(is_fitted), len(axes), -1)[is_fitted]
        evidence = (weighted @ (y - mean)).reshape(len(is_fitted), -1)[is_fitted]
        likelihood = _of_leading(ScoreLikelihood(evidence @ axes, axes.T @ information @ axes))
    return Latent(centre + rows.unit * mean, axes, rows.unit * np.sqrt(noise), scores * signs, likelihood)


def _covariances(information: Floats) -> Floats:
    """Of standard normal scores, given this information on each subject's."""
    pieces = np.array_split(information, 1 + information.size // PIECE)
    return np.concatenate([np.linalg.inv(np.eye(piece.shape[1]) + piece) for piece in pieces])


def _of_leading(likelihood: ScoreLikelihood) -> ScoreLikelihood:
    """With the scores past LIKELIHOOD_AXES integrated out: every control takes them for standard normals."""
    (evidence, information), d = likelihood, LIKELIHOOD_AXES
    shared = information[:, :d, d:] @ _covariances(information[:, d:, d:])
    return ScoreLikelihood(
        evidence[:, :d] - np.vecdot(shared, evidence[:, None, d:]),
        information[:, :d, :d] - shared @ information[:, d:, :d],
    )


def _leading_part(centred: Floats) -> tuple[Floats, Floats, Floats]:
    """An orthonormal span of at most MOST_AXES, the subjects' coordinates in it, and each column's variance left over.

    Subspace iteration is linear in the values. It need not converge, since every column keeps its variance anyway.
    """
    n, q = centred.shape
    if q <= MOST_AXES:
        return np.eye(q), centred, np.zeros(q)
    loadings = centred[np.linspace(0, n - 1, min(n, MOST_AXES)).astype(int)].T
    for _ in range(POWER_STEPS):
        scores = np.linalg.qr(centred @ loadings)[0]
        loadings = centred.T @ scores
    span, triangle = np.linalg.qr(loadings)
    left = np.sum(centred**2, axis=0) - np.sum(loadings**2, axis=1)
    return span, scores @ triangle.T, np.maximum(left, 0) / (n - 1)


def _principal_axes(covariance: Floats, mass: Floats) -> tuple[Floats, Floats]:
    """Axes A with AA′ = covariance, and their left inverse. A coefficient counts by the rows that it carries."""
    root = np.sqrt(mass)
    variances, vectors = np.linalg.eigh(covariance * np.outer(root, root))
    real = np.flatnonzero(variances > RANK_TOLERANCE * max(variances[-1], 0))[::-1]
    if not len(real):
        raise ValueError("All subjects have the same values, so there is no population to imitate. Check `y`.")
    vectors, sds = vectors[:, real], np.sqrt(variances[real])
    vectors *= np.sign(np.sqrt(np.arange(1, len(root) + 1)) @ vectors)
    return vectors * sds / np.where(root > 0, root, np.inf)[:, None], (vectors / sds).T * root


def _stochastic_em(
    rows: PanelRows,
    y: Floats,
    weight: Floats,
    centre: Floats,
    low: Floats,
    high: Floats,
    generator: np.random.Generator,
) -> tuple[Floats, Floats, Floats, Floats]:
    """The rows' means, the coefficients' covariance, the rows' noise variances and a draw of the coefficients.

    Each step is an exact EM step on the completed values `y`, which a Gibbs sweep then draws anew, in place. Any
    scatter then renews its rows' `y` and `weight`, likewise.
    """
    is_fitted, design = rows.is_fitted, rows.design
    n, q = len(is_fitted), rows.basis.shape[1]
    used = is_fitted[rows.subject]
    censored = np.flatnonzero(low < high)
    measures = [own[used[own]] for own in rows.measures]
    grams = _grams(rows, weight)
    owner = np.zeros(q, int)  # Each coefficient's measure.
    for number, own in enumerate(rows.measures):
        owner[rows.basis[own].indices] = number
    mass = rows.basis.T @ used.astype(float)
    mean_basis = rows.mean_basis[np.flatnonzero(used)]
    smoother = _smoother(mean_basis, weight[used])

    spread = np.zeros(len(y))
    for own, fitted_rows in zip(rows.measures, measures, strict=True):
        spread[own] = max(y[fitted_rows].var(), LEAST_NOISE)
    covariance = np.diag(rows.basis.T @ (spread * used) / np.maximum(mass, 1e-300) + LEAST_NOISE)
    variances = np.array([spread[own[0]] / 10 for own in measures])
    mean, noise, precision = sum(rows.effects, rows.offset) / rows.unit, np.zeros(len(y)), np.zeros(len(y))
    for number, own, scatter in rows.scattered:
        # Curves start nearly level, and the noise as it was fitted, lest the curves take it for their own roughness.
        level = np.sqrt(np.diag(covariance)) * (rows.basis[own].sum(axis=0) > 0)
        covariance += (1 - ROUGHNESS) * (np.outer(level, level) - np.diag(level**2))
        variances[number] = max((scatter.sd / rows.unit[own[0]]) ** 2, LEAST_NOISE)
    is_count = np.array([isinstance(scatter, FamilyScatter) for scatter in rows.scatters])
    has_scatter = np.array([scatter is not None for scatter in rows.scatters])
    most = np.where(has_scatter, variances, np.inf)  # That noise was fitted about stiffer curves than these.
    if rows.scattered:
        start = mean.copy()
        for _, own, scatter in rows.scattered:
            start[own] = y[own] if isinstance(scatter, FamilyScatter) else start[own]
        _reweigh(rows, y, weight, centre, variances, start, np.zeros(len(y)), pace=1)
    # The subjects for whom each Gram matrix stands.
    counts = is_fitted.sum(keepdims=True) if rows.complete else 1.0 * is_fitted
    n_steps, n_averaged = (CENSORED_STEPS, CENSORED_STEPS // 2) if len(censored) else (STEPS, 1)
    mean_sum, covariance_sum = np.zeros(len(y)), np.zeros((q, q))

    for step in range(n_steps):
        if rows.scattered:
            grams = _grams(rows, weight)
            smoother = _smoother(mean_basis, weight[used])
        for own, variance in zip(rows.measures, variances, strict=True):
            noise[own], precision[own] = variance, weight[own] / variance
        axes, _ = _principal_axes(covariance, np.maximum(mass, 1))
        # Given its rows, a subject's scores are normal with covariance (I + A′Z′WZA)⁻¹.
        information = axes.T @ grams @ (axes / variances[owner, None])
        uncertainty = _covariances(information)
        evidence = (design.T @ (precision * (y - mean))).reshape(n, q) @ axes
        scores = (uncertainty @ evidence[:, :, None])[:, :, 0]
        expected, uncertain = scores @ axes.T, axes @ uncertainty @ axes.T

        residual = y - mean - design @ expected.ravel()
        extra = np.bincount(owner, counts @ np.einsum("ijk,ijk->ij", grams, uncertain), len(measures))
        squares = np.array([(weight * residual)[own] @ residual[own] for own in measures]) + extra
        held = has_scatter if step < STEPS // 2 else is_count
        variances = np.where(held, variances, np.clip(squares / [len(own) for own in measures], LEAST_NOISE, most))
        covariance = np.atleast_2d(np.cov(expected[is_fitted].T, ddof=0))
        covariance = covariance + np.tensordot(counts, uncertain, 1) / is_fitted.sum()
        shift = rows.basis @ expected[is_fitted].mean(axis=0)
        shift += rows.mean_basis @ (smoother @ (mean_basis.T @ (weight * residual)[used]))
        for effect in rows.effects:
            # Its size on the latent scale, by generalised least squares: an EM step would leave it to the curves.
            weighted = precision * used * effect
            shared = ((design.T @ weighted).reshape(n, q) @ axes)[:, None]
            size = weighted @ effect - np.sum(shared @ uncertainty @ shared.mT)
            shift += effect * (weighted @ residual) / (size + LEAST_NOISE * (weighted @ effect) + 1e-300)
        if rows.scattered:
            spreads = design @ uncertain.reshape(n * q, q)
            doubt = rows.basis.multiply(spreads).sum(axis=1)
            _reweigh(rows, y, weight, centre, variances, y - residual, doubt, pace=0.5)

        if len(censored):
            scores = _drawn(scores, uncertainty, generator)
            curve, sd = (mean + design @ (scores @ axes.T).ravel())[censored], np.sqrt((noise / weight)[censored])
            bounds = (low[censored] - curve) / sd, (high[censored] - curve) / sd
            y[censored] = curve + sd * _truncated_normal(*bounds, generator)
            for axis in range(min(SLIDING_AXES, axes.shape[1])):
                _slide(rows, y, low, high, scores[:, axis], rows.basis @ axes[:, axis], generator)
        mean = mean + shift
        if step >= n_steps - n_averaged:
            mean_sum += mean
            covariance_sum += covariance

    if not len(censored):
        scores = _drawn(scores, uncertainty, generator)
    return mean_sum / n_averaged, covariance_sum / n_averaged, noise, scores[is_fitted] @ axes.T


def _weighted(basis: sparse.csr_array, weight: Floats) -> sparse.csr_array:
    """Each row times its weight. `multiply` would convert the matrix twice."""
    values = basis.data * np.repeat(weight, np.diff(basis.indptr))
    return sparse.csr_array((values, basis.indices, basis.indptr), shape=basis.shape)


def _smoother(basis: sparse.csr_array, weight: Floats) -> Floats:
    return np.linalg.pinv((basis.T @ _weighted(basis, weight)).toarray(), hermitian=True)


def _reweigh(
    rows: PanelRows,
    y: Floats,
    weight: Floats,
    centre: Floats,
    variances: Floats,
    curve: Floats,
    doubt: Floats,
    pace: float,
) -> None:
    """Move `y` and `weight`, in place, towards what each scatter makes of curves with this mean and variance.

    At full pace, the rates of subjects with hardly a count would swing to and fro.
    """
    for number, own, scatter in rows.scattered:
        origin, unit = centre[own], rows.unit[own[0]]
        value, fitted = origin + unit * y[own], origin + unit * curve[own]
        known = Known(value, rows.y[own], rows.subject[own], fitted, unit**2 * doubt[own])
        target, new = scatter.weighted(known, unit**2 * variances[number])
        weight[own] = (1 - pace) * weight[own] + pace * new
        y[own] += pace * new / weight[own] * (target - value) / unit


def _grams(rows: PanelRows, weight: Floats) -> Floats:
    """Z′WZ for each subject, with a block for each measure. On a complete panel the first one stands for all."""
    n, q = len(rows.is_fitted), rows.basis.shape[1]
    subjects = 1 if rows.complete else n
    if (size := subjects * q * q) > MAX_PRODUCTS:
        raise ValueError(
            f"The controls' model of {n:,} subjects with {q:,} coefficients each would take {8e-9 * size:,.0f} GB an "
            f"array, and the limit is {8e-9 * MAX_PRODUCTS:.0f} GB. Use fewer subjects, outcomes or columns."
        )
    design = rows.design[:, :q] if rows.complete else rows.design
    return (design.T @ _weighted(rows.basis, weight)).toarray().reshape(subjects, q, q)


def _drawn(means: Floats, covariances: Floats, generator: np.random.Generator) -> Floats:
    """A normal vector for each of the means."""
    # With next to no noise, an inverse's asymmetry from rounding can exceed its least eigenvalue.
    roots = np.linalg.cholesky((covariances + covariances.mT) / 2)
    return means + (roots @ generator.standard_normal((*means.shape, 1)))[:, :, 0]


def _slide(
    rows: PanelRows, y: Floats, low: Floats, high: Floats, score: Floats, path: Floats, generator: np.random.Generator
) -> None:
    """Redraw one score together with the latent values that follow it, in place.

    Drawn in turn, the two move by no more than the noise, and subjects far below a floor would never get there.
    """
    moving = np.flatnonzero(path)
    room = (low - y)[moving] / path[moving], (high - y)[moving] / path[moving]
    least, most = np.full(len(score), -np.inf), np.full(len(score), np.inf)
    np.maximum.at(least, rows.subject[moving], np.minimum(*room))
    np.minimum.at(most, rows.subject[moving], np.maximum(*room))
    move = np.where(least < most, _truncated_normal(score + least, score + most, generator) - score, 0)
    score += move
    np.clip(y + move[rows.subject] * path, low, high, out=y)


def _truncated_normal(low: Floats, high: Floats, generator: np.random.Generator) -> Floats:
    """Standard normal draws between bounds, by inversion in the lower tail, where it is accurate."""
    sign = np.where(low > -high, -1.0, 1.0)
    start, stop = ndtr(np.minimum(sign * low, sign * high)), ndtr(np.maximum(sign * low, sign * high))
    draws = ndtri(np.clip(start + (stop - start) * generator.random(len(low)), 1e-300, 1 - 1e-16))
    return np.clip(sign * draws, low, high)
