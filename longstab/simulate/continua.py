"""Populations with no classes: subjects vary along a continuous score."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from longstab._checks import check_choice, check_count, check_number
from longstab._typing import Floats, Seed
from longstab.simulate.design import EFFECT_SD, TREND, VisitDesign, draw_sites, lines

LOG_SD = 0.75  # skewness 3.3
ONSET_SD, ONSET_WIDTH, ONSET_RISE = 0.2, 0.06, 2.0


def _uniform(rng: np.random.Generator, n: int) -> Floats:
    return rng.uniform(-np.sqrt(3), np.sqrt(3), n)


# Each has mean 0 and variance 1, so the kinds differ in nothing that a covariance matrix can see.
SCORES: dict[str, Callable[[np.random.Generator, int], Floats]] = {
    "gaussian": lambda rng, n: rng.normal(size=n),
    "lognormal": lambda rng, n: (rng.lognormal(-(LOG_SD**2) / 2, LOG_SD, n) - 1) / np.sqrt(np.expm1(LOG_SD**2)),
    "heavy_tailed": lambda rng, n: rng.standard_t(4, n) / np.sqrt(2),
    "uniform": _uniform,
    "onset": _uniform,
}
ANGLES = {"level": 0.0, "mix": np.pi / 4, "slope": np.pi / 2}


def continuum(
    kind: str = "gaussian",
    *,
    n: int = 150,
    along: str = "level",
    spread: float = 1.0,
    floor: float = 0.0,
    max_score: int | None = None,
    visits: int = 8,
    noise: float = 0.15,
    jitter: float = 0.0,
    keep: tuple[int, int] | None = None,
    dropout: float = 0.0,
    dropout_after: int | None = None,
    sites: int | None = None,
    site_effect: float = 0.5,
    rng: Seed = None,
) -> pd.DataFrame:
    """Simulate a panel with no classes.

    Subjects follow straight lines about the mean ``0.5 * time``, with uncorrelated intercepts (SD 0.35) and slopes
    (SD 0.25). One direction in that plane is the score; the other is Gaussian.

    Parameters
    ----------
    kind : {"gaussian", "lognormal", "heavy_tailed", "uniform", "onset"}
        The score's distribution. The log-normal has a log SD of 0.75, and the heavy tails are Student's t(4).
        With "onset" the lines are Gaussian, and each subject adds a logistic rise of height 2 at a time that is
        uniform on 0.15 to 0.85: a curved continuum, whose score is that time.
    n : int
        Subjects.
    along : {"level", "slope", "mix"}
        The direction of the score. "mix" gives it equal parts of the standardised intercept and slope.
    spread : float
        Multiplies the score's effect (for "onset", the height of the rise). Above 1 it elongates the cloud.
    floor : float
        The share of values that lie at the lowest value, as under a limit of detection.
    max_score : int, optional
        Round the outcome to the whole numbers 0 to `max_score`. The scale runs from the floor, or else from two
        SDs below the mean, to two SDs above it; values beyond go to its ends.
    visits, noise, jitter, keep, dropout, dropout_after, sites, site_effect, rng
        As in `classes`.

    Returns
    -------
    pandas.DataFrame
        One row a visit: ``id``, ``time``, ``y``, the subject's ``score`` (mean 0 and variance 1 in the population),
        ``site`` if there are sites, and ``dropped_out``.

    Examples
    --------
    >>> panel = continuum("lognormal", along="mix", max_score=10, rng=0)
    >>> list(panel.columns), int(panel["y"].max())
    (['id', 'time', 'y', 'score', 'dropped_out'], 10)
    """
    design = VisitDesign(n, visits, noise, jitter, keep, dropout, dropout_after)
    check_choice("kind", kind, SCORES)
    check_choice("along", along, ["level"] if kind == "onset" else ANGLES)
    check_number("spread", spread)
    check_number("floor", floor, 0.95)
    if max_score is not None:
        check_count("max_score", max_score, 1)
    generator = np.random.default_rng(rng)

    score = SCORES[kind](generator, n)
    effects = generator.normal(size=(n, 2))
    if kind != "onset":
        effects[:, 0] = spread * score
        cos, sin = np.cos(ANGLES[along]), np.sin(ANGLES[along])
        effects = effects @ np.array([[cos, sin], [-sin, cos]])
    effects = effects * EFFECT_SD + [0, TREND]
    y = design.errors(generator)
    truth: dict[str, np.ndarray] = {"score": score}
    if sites is not None:
        truth["site"], shifts = draw_sites(n, sites, site_effect, generator)
        effects += shifts

    schedule = design.schedule(generator)
    y += lines(effects, schedule.time)
    if kind == "onset":
        onset = 0.5 + ONSET_SD * score
        y += spread * ONSET_RISE / (1 + np.exp((onset[:, None] - schedule.time) / ONSET_WIDTH))
    return schedule.frame(_measure(y, floor, max_score), truth)


def _measure(y: Floats, floor: float, max_score: int | None) -> Floats:
    """What an instrument with a floor, or with whole-number steps between two bounds, records."""
    if max_score is None:
        return np.maximum(y, np.quantile(y, floor)) if floor else y
    low = np.quantile(y, floor) if floor else y.mean() - 2 * y.std()
    steps = np.rint((y - low) / (y.mean() + 2 * y.std() - low) * max_score)
    return np.abs(np.clip(steps, 0, max_score))  # abs, since rint leaves -0.0
