"""Populations with classes, and the classifier that knows their parameters."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from longstab._checks import check_choice, check_count, check_number
from longstab._typing import Bools, Floats, Ints, Seed
from longstab.families import FAMILIES
from longstab.simulate.design import EFFECT_SD, TREND, VisitDesign, draw_sites, lines

Curve = Callable[[Floats], Floats]


def classes(
    differ: str = "level",
    *,
    n: int = 150,
    separation: float = 4.0,
    shares: Sequence[float] = (0.5, 0.5),
    visits: int = 8,
    noise: float = 0.15,
    jitter: float = 0.0,
    keep: tuple[int, int] | None = None,
    dropout: float = 0.0,
    dropout_after: int | None = None,
    sites: int | None = None,
    site_effect: float = 0.5,
    follow_site: float = 1.0,
    family: str = "normal",
    rng: Seed = None,
) -> pd.DataFrame:
    """Simulate a panel with latent classes.

    About their class's mean curve, subjects have a random intercept (SD 0.35), a random slope (SD 0.25) and noise.
    The class means are equally spaced about the line ``0.5 * time``.

    Parameters
    ----------
    differ : {"level", "slope", "shape"}
        How the mean curves differ: by a constant, by a slope from a common start, or by a curvature that is
        orthogonal to both on the grid.
    n : int
        Subjects.
    separation : float
        The Mahalanobis distance between neighbouring classes' mean curves on the full grid, under the covariance
        within a class (and site). Missed visits make the classes harder to tell apart than this says.
    shares : sequence of float
        Each class's chance, or numbers in proportion to it. Their count is the number of classes.
    visits : int
        Planned visits, equally spaced from time 0 to time 1.
    noise : float
        The SD of the measurement error.
    jitter : float
        Each visit moves, uniformly, by up to this share of the gap between visits. At most 0.5.
    keep : (int, int), optional
        Each subject attends a random subset of the visits, whose size is uniform from the first number to the second.
    dropout : float
        The chance that a subject stops early.
    dropout_after : int, optional
        How many visits a dropout attends. By default it is uniform from one to all but one.
    sites : int, optional
        Divide the subjects at random among this many sites of equal size.
    site_effect : float
        The SDs of the sites' intercepts and slopes, as a multiple of the subjects'.
    follow_site : float
        Each site draws a class. This is the chance that a subject takes it, in place of a draw of its own.
    family : str
        Any family of `longstab.stability` but "auto". The curves are those of the normal panel with the same other
        arguments, and `separation` is that panel's. Only the values about them differ: see `docs/datasets.md`.
    rng : int or numpy.random.Generator, optional
        The seed. Under one seed, `jitter`, `keep` and `dropout` change the visits but not the subjects.

    Returns
    -------
    pandas.DataFrame
        One row a visit: ``id``, ``time``, ``y``, the subject's true ``group``, ``site`` if there are sites, ``oracle``
        and ``dropped_out``. ``oracle`` is the most probable class given the subject's own visits and the true
        parameters (the sites' intercepts and slopes, but not their classes): the ceiling for a clustering of subjects.
        Only the normal family has it.

    Examples
    --------
    >>> panel = classes("shape", separation=6, shares=(0.2, 0.8), jitter=0.3, keep=(3, 8), rng=0)
    >>> list(panel.columns)
    ['id', 'time', 'y', 'group', 'oracle', 'dropped_out']
    >>> halves = classes(dropout=0.5, dropout_after=2, rng=0)
    >>> sorted(set(halves.groupby("id").size()))
    [2, 8]
    >>> sorted(set(classes(family="binomial", rng=0)["y"]))
    [0.0, 1.0]
    """
    design = VisitDesign(n, visits, noise, jitter, keep, dropout, dropout_after)
    check_number("separation", separation)
    check_number("follow_site", follow_site, 1)
    if noise == 0:
        raise ValueError("noise must be above 0, since separation is measured against the spread within a class.")
    chances = np.asarray(shares, dtype=float)
    if chances.ndim != 1 or not len(chances) or not np.all(np.isfinite(chances) & (chances > 0)):
        raise ValueError(f"shares must hold one positive number for each class, such as (0.2, 0.8), not {shares!r}.")
    chances = chances / chances.sum()
    contrast = _contrast(differ, design.grid)
    grid, on_grid = design.grid[None], contrast(design.grid[None])
    step = separation * noise / np.sqrt(_precision_product(on_grid, on_grid, grid, np.isfinite(grid), noise)[0])

    generator = np.random.default_rng(rng)
    truth: dict[str, np.ndarray] = {"group": generator.choice(len(chances), n, p=chances)}
    known = np.tile([0, TREND], (n, 1))
    if sites is not None:
        truth["site"], shifts = draw_sites(n, sites, site_effect, generator)
        known += shifts
        of_site = generator.choice(len(chances), sites, p=chances)[truth["site"]]
        truth["group"] = np.where(generator.random(n) < follow_site, of_site, truth["group"])
    return _observe(design, truth, chances, lambda time: step * contrast(time), known, generator, family)


def hidden_curvature(
    n: int = 150,
    k: int = 2,
    separation: float = 0.5,
    visits: int = 8,
    noise: float = 0.15,
    *,
    jitter: float = 0.0,
    keep: tuple[int, int] | None = None,
    dropout: float = 0.0,
    dropout_after: int | None = None,
    rng: Seed = None,
) -> pd.DataFrame:
    """Simulate classes that differ by a curvature which a straight line cannot see.

    This is the design of "Sampling Uncertainty Can Dominate Representation Uncertainty". The article does not give
    its generator; this one was calibrated to its table. With q the square of time, made orthogonal to intercept and
    slope on the grid and scaled to a root mean square of 1, a subject of class g has::

        y = N(0, 0.35²) + N(0, 0.25²) t + (g − (k − 1) / 2) 0.9 separation q(t) + N(0, noise²)

    Parameters
    ----------
    n, k : int
        Subjects, and equally likely classes.
    separation : float
        On the article's scale, where 0.5 is weak and 3 is strong. It is not the Mahalanobis distance of `classes`.
    visits, noise, jitter, keep, dropout, dropout_after, rng
        As in `classes`.

    Returns
    -------
    pandas.DataFrame
        With the columns that `classes` gives.

    Examples
    --------
    >>> hidden_curvature(separation=3, rng=0).shape
    (1200, 6)
    """
    design = VisitDesign(n, visits, noise, jitter, keep, dropout, dropout_after)
    check_count("k", k, 1)
    check_number("separation", separation)
    if noise == 0:
        raise ValueError("noise must be above 0, since the oracle column needs a likelihood.")
    curvature = _contrast("shape", design.grid)
    generator = np.random.default_rng(rng)
    truth: dict[str, Ints] = {"group": generator.integers(0, k, n)}
    return _observe(
        design, truth, np.full(k, 1 / k), lambda time: 0.9 * separation * curvature(time), np.zeros((n, 2)), generator
    )


def _contrast(differ: str, grid: Floats) -> Curve:
    """The shape of the difference between two classes, as a function of time."""
    check_choice("differ", differ, ["level", "slope", "shape"])
    if differ != "shape":
        return np.ones_like if differ == "level" else np.asarray
    if len(grid) < 3:
        raise ValueError("Classes that differ in shape need visits of at least 3: two visits show only a line.")
    # The grid is symmetric about 1/2, so centring this square also makes it orthogonal to time.
    square = (grid - 0.5) ** 2
    return lambda time: ((time - 0.5) ** 2 - square.mean()) / square.std()


def _observe(
    design: VisitDesign,
    truth: dict[str, Ints],
    shares: Floats,
    step: Curve,
    known: Floats,
    rng: np.random.Generator,
    family: str = "normal",
) -> pd.DataFrame:
    """Draw the curves of classes one ``step`` apart, about each subject's ``known`` line, and classify them."""
    effects = rng.normal(0, EFFECT_SD, (design.n, 2))
    y = design.errors(rng)
    schedule = design.schedule(rng)
    time, seen = schedule.time, schedule.seen
    place = np.arange(len(shares)) - (len(shares) - 1) / 2
    gap = step(time)
    curves = lines(effects, time) + place[truth["group"], None] * gap
    if family != "normal":
        check_choice("family", family, list(FAMILIES))
        model, eta, extras = FAMILIES[family].example(curves + lines(known, time), TREND / 2, design.noise)
        return schedule.frame(model.sample(eta, np.array(extras), rng), truth)
    y += curves

    # Class g has the mean c_g d, so its log posterior is log π_g + c_g d'V⁻¹y − c_g² d'V⁻¹d / 2 and a constant.
    signal, size = (_precision_product(gap, other, time, seen, design.noise)[:, None] for other in (y, gap))
    oracle = np.argmax(design.noise**2 * np.log(shares) + place * signal - place**2 * size / 2, axis=1)
    return schedule.frame(y + lines(known, time), {**truth, "oracle": oracle})


def _precision_product(a: Floats, b: Floats, time: Floats, seen: Bools, noise: float) -> Floats:
    """σ² a'V⁻¹b over each subject's visits, with V = Z G Z' + σ² I and Z = [1, time].

    By Woodbury's identity it is a'b − (Z'a)' (Z'Z + σ² G⁻¹)⁻¹ (Z'b), and the 2 × 2 inverse is written out.
    """

    def dot(u: Floats, v: Floats | Bools) -> Floats:
        return np.einsum("ij,ij->i", u, v)

    a, time = a * seen, time * seen
    ridge = (noise / EFFECT_SD) ** 2
    m00, m01, m11 = seen.sum(axis=1) + ridge[0], dot(time, seen), dot(time, time) + ridge[1]
    a0, a1, b0, b1 = dot(a, seen), dot(a, time), dot(b, seen), dot(b, time)
    return dot(a, b) - (m11 * a0 * b0 - m01 * (a0 * b1 + a1 * b0) + m00 * a1 * b1) / (m00 * m11 - m01**2)
