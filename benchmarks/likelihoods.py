"""Whether default fits of real panels report their true likelihood, are at a maximum, and have standard errors.

    python benchmarks/likelihoods.py FOLDER [--only NAME ...] [--family t]

FOLDER holds CSV files with the columns id, time and y. Each is fitted with one to three classes. For each fit:

- `error` is the reported log-likelihood less one that is worked out here, at the fit's parameters and without the
  kernels: from SciPy's normal density, or by a midpoint rule that is refined until it settles.
- `gain` is what SciPy's BFGS adds from there. A parameter that is on a bound stays on it.
- `blank` counts the parameters that have neither a standard error nor the flag "on a boundary", and `lost` those of
  them in fits that the data determine, in that the subjects' scores vary in every direction.
- `warnings` counts what NumPy and SciPy warned of during the fit.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, stats
from scipy.special import logsumexp, roots_hermitenorm

import longstab
from longstab.api.stored import FittedModels
from longstab.mixture.noise import N_LEVELS

LIMIT = 0.1
REACH, FIRST_WIDTH = 9.0, 1.0  # Of the cells that cover the random effects, in their prior SDs.
SETTLED, NEGLIGIBLE = 1e-3, 14.0  # A change in a subject's log-density; and a cell's mass below it, in logs.
SPIKE = 100.0  # How far the log of the integrand may rise within a cell, for each prior SD of its width.
SUBJECTS_AT_ONCE = 10


def _log_sums(owner, logs, count):
    top = np.full(count, -1e300)
    np.maximum.at(top, owner, logs)
    return top + np.log(np.bincount(owner, np.exp(logs - top[owner]), count) + 1e-300)


def integrate(log_density, curves, subjects, n_dimensions, in_all):
    """These subjects' log-densities, over standard normal effects. `log_density` takes rows, and effects for each.

    Each cell that may hold any mass is split, until the midpoint rule gives the same twice. A subject's mass in a class
    that is not its own need not be known well, so cells are judged against about what it has ``in_all[subject]``.
    """
    corners = np.stack(np.meshgrid(*[[-1.0, 1.0]] * n_dimensions), axis=-1).reshape(-1, n_dimensions)
    axis = np.arange(-REACH, REACH, 2 * FIRST_WIDTH) + FIRST_WIDTH
    cells = np.stack(np.meshgrid(*[axis] * n_dimensions), axis=-1).reshape(-1, n_dimensions)
    count, width = len(subjects), FIRST_WIDTH
    owner, cells = np.arange(count).repeat(len(cells)), np.tile(cells, (count, 1))
    done, last, last_change = np.full(count, -np.inf), np.full(count, np.inf), np.full(count, np.inf)
    while len(owner):
        owner, cells = owner.repeat(len(corners)), (cells[:, None] + width / 2 * corners).reshape(-1, n_dimensions)
        cell = np.arange(len(owner)).repeat(curves.n_visits[subjects[owner]])
        masses = np.bincount(cell, log_density(curves.rows(subjects[owner]), cells[cell]), len(owner))
        masses += stats.norm.logpdf(cells).sum(axis=1) + n_dimensions * np.log(width)
        total = np.logaddexp(done, _log_sums(owner, masses, count))
        change = np.abs(total - last)
        is_open = (change > SETTLED) | (last_change > 50 * SETTLED)
        # Within a cell, the integrand may rise above its centre about as much as it differs between neighbours.
        # Under t noise it may also hold a spike of which they show little.
        siblings = masses.reshape(-1, len(corners))
        most = (siblings.max(axis=1) + np.ptp(siblings, axis=1) + SPIKE * width).repeat(len(corners))
        split = is_open[owner] & (most > np.maximum(total, in_all[subjects])[owner] - NEGLIGIBLE)
        done = np.logaddexp(done, _log_sums(owner[~split], masses[~split], count))
        owner, cells, width, last, last_change = owner[split], cells[split], width / 2, total, change
    return done


def by_cubature(bound, parameters, c):
    """``[subject]``: the log-density in class c, for any family."""
    (visits,), scale = bound.data, bound.view.input.bases[0].scale
    family, curves = visits.family, visits.curves
    design, standard = (each[0] for each in bound.view.rows(0))
    eta = family.working(curves.y) + scale.sd * (design @ parameters["class_mean"][0, c] - standard)
    loadings, extras = parameters["loadings"][0], parameters["extra"][0, 1:]
    loads = scale.sd * design[:, : loadings.shape[1]] @ loadings.T

    def log_density(rows, effects):
        return family.log_density(curves.y[rows], eta[rows] + np.vecdot(loads[rows], effects), extras)

    in_all = bound.method.clusterer.evaluate(parameters, bound.view).log_density[0]
    batches = np.array_split(np.arange(curves.n_subjects), 1 + curves.n_subjects // SUBJECTS_AT_ONCE)
    return np.concatenate([integrate(log_density, curves, subjects, len(loadings), in_all) for subjects in batches])


def by_formula(bound, parameters, c):
    """``[subject]``: the log-density in class c, where the outcome is normal on its link's scale."""
    (visits,), scale = bound.data, bound.view.input.bases[0].scale
    family, curves = visits.family, visits.curves
    design, standard = (scale.sd * each[0] for each in bound.view.rows(0))
    residuals, loadings = standard - design @ parameters["class_mean"][0, c], parameters["class_loadings"][0, c]
    loads = design[:, : loadings.shape[1]] @ loadings.T
    noise = bound.method.clusterer.noise_variance(parameters, bound.view.input, 0, curves.time)[0]
    noise = np.broadcast_to(noise[c % len(noise)], curves.y.shape)
    nodes, weights = roots_hermitenorm(N_LEVELS if "noise_spread" in parameters else 1)
    levels = np.exp(2 * nodes * parameters.get("noise_spread", np.zeros(1)).item())
    found = []
    for rows in np.split(np.arange(len(curves.y)), curves.offsets[1:-1]):
        # On the principal axes of the effects' covariance over the noise's, the values are independent.
        sds = np.sqrt(noise[rows])
        variances, axes = np.linalg.eigh(loads[rows] @ loads[rows].T / np.outer(sds, sds))
        each = stats.norm.logpdf(residuals[rows] / sds @ axes, scale=np.sqrt(np.abs(variances) + levels[:, None]))
        found.append(logsumexp(each.sum(axis=1), b=weights / weights.sum()) - np.log(sds).sum())
    jacobian = family.log_constant(curves.y)
    return np.array(found) + (0 if jacobian is None else np.bincount(curves.subject, jacobian))


def log_likelihood(bound, parameters):
    in_class = by_formula if "class_loadings" in parameters else by_cubature
    shares = parameters["class_share"][0]
    each = [in_class(bound, parameters, c) + np.log(share) for c, share in enumerate(shares)]
    return logsumexp(each, axis=0) @ bound.weights[0]


def of_features(model, table, weights):
    """The log-likelihood of a Gaussian mixture whose classes share a covariance, from its table of parameters."""
    size = model.sizes["feature"]
    covariance = np.zeros((size, size))  # SciPy reads only its lower triangle, which the table has row by row.
    covariance[np.tril_indices(size)] = table.query("part == 'random'").estimate
    means = table.query("part == 'curve'").estimate.to_numpy().reshape(-1, size)
    each = [stats.multivariate_normal.logpdf(model.features, mean, covariance) for mean in means]
    return logsumexp(each, b=model.class_share.values[:, None], axis=0) @ weights


def optimiser_gain(likelihood, scores):
    """What BFGS adds to the log-likelihood. Its coordinates are scaled by the scores, so that it needs few steps."""
    values, vectors = np.linalg.eigh(scores.T @ scores)
    axes = (vectors / np.sqrt(np.maximum(values, 0) + 0.1)).T
    best = []

    def heights(points):
        found = likelihood.evaluate(likelihood.parameters | likelihood.parametrization.move(points @ axes))
        return np.nan_to_num(found.log_density @ likelihood.weights + found.log_prior, nan=-1e12)

    def loss(x):
        own, *moved = heights(np.vstack([x, x + 0.01 * np.eye(len(x))]))
        best.append(own)
        return -own, (own - np.array(moved)) / 0.01

    optimize.minimize(loss, np.zeros(len(axes)), jac=True, method="L-BFGS-B", options={"maxfun": 25, "gtol": 0.02})
    return max(best) - best[0]


def check(frame, k, family):
    began = time.process_time()
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", RuntimeWarning)
        model = longstab.fit(frame, id="id", time="time", y="y", k=k, family=family, rng=0)
        seconds = time.process_time() - began
        table = model.longstab.parameters()
        model.longstab.curves()
        model.longstab.summary()
    stored = FittedModels(model)
    (name,) = stored.names
    parameters = stored.reference(name)
    bound = stored.analysis.methods[name].bind(stored.analysis.data, stored.analysis.everyone)
    row = {"k": k, "family": stored.families[0].name, "curve": name, "noise": stored.clusterer.noise_model}
    reported, likelihood = model.log_likelihood.item(), bound.likelihood(parameters)
    scores = np.nan_to_num(likelihood.scores())[bound.weights[0] > 0]
    blank = int(np.sum(table.se.isna() & table.flag.ne("on a boundary")))
    sizes = np.linalg.norm(scores, axis=0)
    is_determined = sizes.min() > 0.1 and np.linalg.svd(scores / sizes, compute_uv=False).min() > 0.03
    is_growth = stored.clusterer.models_visits
    true = log_likelihood(bound, parameters) if is_growth else of_features(model, table, bound.weights[0])
    return row | {
        "seconds": seconds,
        "error": reported - true,
        "gain": optimiser_gain(likelihood, scores),
        "blank": blank,
        "lost": blank * is_determined,
        "warnings": sum(issubclass(each.category, RuntimeWarning) for each in warned),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", help="the panels' names")
    parser.add_argument("--family", default="auto")
    args = parser.parse_args()
    rows = []
    for path in sorted(args.folder.glob("*.csv")):
        frame = pd.read_csv(path)
        if {"id", "time", "y"} <= set(frame) and path.stem in (args.only or [path.stem]):
            for k in 1, 2, 3:
                rows.append({"panel": path.stem} | check(frame.dropna(subset="y"), k, args.family))
                print(*(f"{each:.3f}" if isinstance(each, float) else each for each in rows[-1].values()), flush=True)
    table = pd.DataFrame(rows)
    missed = (table.error.abs() > LIMIT) | (table.gain > LIMIT) | (table.lost > 0) | (table.warnings > 0)
    print(f"\n{missed.sum()} of {len(table)} fits miss.", table[missed].round(3).to_string(index=False), sep="\n")
    worst = {"fits": ("k", "size"), "error": ("error", lambda each: each.abs().max()), "gain": ("gain", "max")}
    print(table.groupby("family").agg(**worst, with_blanks=("blank", np.count_nonzero)).round(3).to_string())


if __name__ == "__main__":
    main()
