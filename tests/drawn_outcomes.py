"""Panels of each family, and SciPy's densities for them."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

DRAWS = {
    "binomial": lambda eta, rng: 1.0 * (rng.random(eta.shape) < expit(eta)),
    "poisson": lambda eta, rng: rng.poisson(np.exp(eta)),
    "negative_binomial": lambda eta, rng: rng.negative_binomial(1.5, 1.5 / (1.5 + np.exp(eta))),
    "zip": lambda eta, rng: rng.poisson(np.exp(eta)) * (rng.random(eta.shape) > 0.3),
    "ordinal": lambda eta, rng: rng.normal(eta, 0.8).round().clip(0, 3),
    "censored": lambda eta, rng: rng.normal(eta, 0.6).clip(0, 2.5),
    "t": lambda eta, rng: eta + 0.3 * rng.standard_t(2.5, eta.shape),
    "skewed": lambda eta, rng: rng.lognormal(eta, 0.3),
    "bounded": lambda eta, rng: expit(rng.normal(eta - 1, 0.4)),
    "two_part": lambda eta, rng: rng.lognormal(eta, 0.4) * (rng.random(eta.shape) < expit(0.5 + eta)),
}
ON_ROWS = [name for name in DRAWS if name not in ("skewed", "bounded")]


def panel(family, n=150, sd=(0.7, 0.0), apart=0.0, visits=8, seed=0):
    """Ragged visits. Classes, if they are `apart`, cross."""
    rng, time = np.random.default_rng(seed), np.linspace(0, 1, visits)
    group = np.arange(n) % 2
    eta = 0.3 + time + rng.normal(0, sd[0], (n, 1)) + rng.normal(0, sd[1], (n, 1)) * time
    y = DRAWS[family](eta + apart * np.outer(group - 0.5, 2 * time - 1), rng)
    subject, visit = np.nonzero((rng.random(y.shape) > 0.2) | (time == 0))
    return pd.DataFrame({"id": subject, "time": time[visit], "y": y[subject, visit], "group": group[subject]})


def log_density(family, y, eta, found):
    if family == "ordinal":
        cuts = np.array([-np.inf, 0, found["threshold above 1"], found["threshold above 2"], np.inf])
        return np.log(
            stats.norm.cdf(cuts[y.astype(int) + 1] - eta) - stats.norm.cdf(cuts[y.astype(int)] - eta) + 1e-300
        )
    if family == "censored":
        law = stats.norm(eta, found["sd"])
        return np.select([y <= 0, y >= 2.5], [law.logcdf(y), law.logsf(y)], law.logpdf(y))
    if family == "zip":
        extra = expit(found["zero: Intercept"])
        return np.log(extra * (y == 0) + (1 - extra) * stats.poisson.pmf(y, np.exp(eta)) + 1e-300)
    if family == "negative_binomial":
        return stats.nbinom.logpmf(y, found["size"], found["size"] / (found["size"] + np.exp(eta)))
    if family == "two_part":
        zero = expit(found["zero: Intercept"] + found["zero: curve"] * (eta - found["centre"]))
        return np.log(np.where(y > 0, (1 - zero) * stats.lognorm.pdf(y, found["sd"], scale=np.exp(eta)), zero) + 1e-300)
    if family == "t":
        return stats.t.logpdf(y, found["df"], eta, found["scale"])
    return stats.bernoulli.logpmf(y, expit(eta)) if family == "binomial" else stats.poisson.logpmf(y, np.exp(eta))
