"""Distances that let time warp, embedded by landmarks (de Silva and Tenenbaum's landmark scaling)."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from longstab._checks import check_count, check_number
from longstab._typing import Bools, Floats
from longstab.parameters import Parameters, prefixed, within
from longstab.representations.base import Representation, with_components
from longstab.representations.bspline import spline
from longstab.representations.encoder import Encoder
from longstab.representations.features import Axes, Features, weighted_covariance, weighted_mean
from longstab.representations.projection import Projection
from longstab.representations.scale import Scale
from longstab.representations.visits import Visits

SOURCE = "source_"
MOST_POINTS, MOST_LANDMARKS = 1000, 1000
DEFAULT_POINTS = 100  # At most.
NEIGHBOURS = 5  # A landmark is the mean of so many subjects. It is stored, and must be no one's own trajectory.
EXPLAINED, FEWEST_COMPONENTS, MOST_COMPONENTS = 0.9, 2, 8


def series_of(visits: Visits, scale: Scale, grid: Floats) -> Floats:
    """``[fit, subject, point]``: standard values joined by lines, and level before the first visit and after the last.

    Values at one time count as their mean. A subject without visits lies at the mean of all.
    """
    y, width, subjects = scale.standard(visits), len(visits.times), np.arange(visits.n_subjects)[:, None]
    if not y.size:
        return np.zeros((len(y), visits.n_subjects, len(grid)))
    keys, starts, repeats = np.unique(
        visits.curves.subject * width + visits.index, return_index=True, return_counts=True
    )
    values, times = np.add.reduceat(y, starts, axis=1) / repeats, visits.times[keys % width]
    first, last = keys.searchsorted(subjects * width), keys.searchsorted((subjects + 1) * width) - 1
    after = keys.searchsorted(subjects * width + visits.times.searchsorted(grid, "right"))
    left, right = np.clip(after - 1, first, last), np.clip(after, first, last)
    share = (grid - times[left]) / np.where(right > left, times[right] - times[left], np.inf)
    return np.where(first <= last, values[:, left] + share * (values[:, right] - values[:, left]), 0)


def squared_distances(series: Floats, landmarks: Floats, window: float) -> Floats:
    """``[subject, landmark]``, per point. `window` is the largest shift, as a share of the points."""
    try:
        from dtaidistance import dtw
    except ImportError as error:
        raise ImportError("'dtw' needs dtaidistance. Install it with: pip install 'longstab[dtw]'") from error

    (m, points), n = landmarks.shape, len(series)
    block, band = ((m, m + n), (0, m), False), 1 + round(window * (points - 1))
    found = dtw.distance_matrix(np.concatenate([landmarks, series]), block, compact=True, use_c=True, window=band)
    return np.reshape(found, (n, m)) ** 2 / points


def _landmarks(series: Floats, count: int) -> Floats:
    """Means of close neighbours, whose peaks lie at nearly the same times and so survive the averaging."""
    picked = np.random.default_rng(0).choice(len(series), count, replace=False)
    size = int(np.clip(len(series) // 2, 1, NEIGHBOURS))
    # Rounded, so that ties fall alike in any units.
    gaps = (np.round(((series - series[i]) ** 2).mean(axis=1), 9) for i in picked)
    return np.array([series[np.argsort(each, kind="stable")[:size]].mean(axis=0) for each in gaps])


def _leading(matrices: Floats, count: int) -> tuple[Floats, Floats]:
    """The largest eigenvalues, and their eigenvectors with the largest entry positive."""
    values, vectors = (each[..., ::-1][..., :count] for each in np.linalg.eigh(matrices))
    return values, vectors * np.sign(np.take_along_axis(vectors, np.abs(vectors).argmax(-2)[..., None, :], -2))


@dataclass(frozen=True, eq=False)
class Warped(Encoder):
    """The landmarks, and so the distances to them, are fixed. Each draw finds its own principal axes among them."""

    curves: Projection  # For the clusters' mean curves, since the features stand for none.
    grid: Floats
    window: float
    landmarks: Floats  # landmark, point
    placing: Floats  # landmark, axis: from squared distances to coordinates
    d: int

    def __post_init__(self) -> None:
        # They may come from a file, and go to compiled code.
        check_number("window", self.window, 1)
        check_count("The number of points", len(self.grid), 1, MOST_POINTS)
        check_count("The number of landmarks", len(self.landmarks), 1, MOST_LANDMARKS)

    def coordinates(self, visits: Visits) -> Floats:
        def compute() -> Floats:
            batch = series_of(visits, self.curves.span.scale, self.grid)
            return np.array([squared_distances(each, self.landmarks, self.window) @ self.placing for each in batch])

        return visits.remember(self.key, compute)

    def fit(self, visits: Visits, weights: Floats) -> Parameters:
        source, x = self.curves.fit(visits, weights), self.coordinates(visits)
        mean = weighted_mean(x, weights)
        variances, axes = _leading(weighted_covariance(x - mean, weights), self.d)
        status = {"status": source.pop("status")} if "status" in source else {}
        return prefixed(SOURCE, source) | status | {"mean": mean, "axes": axes, "variances": variances}

    def transform(self, parameters: Parameters, visits: Visits) -> Floats:
        return (self.coordinates(visits) - parameters["mean"]) @ parameters["axes"]

    def source(self, parameters: Parameters, visits: Visits) -> Features:
        own = within(SOURCE, parameters)
        return Features(self.curves.transform(own, visits), self.curves.axes(own))

    def axes(self, parameters: Parameters) -> Axes:
        source = self.curves.axes(within(SOURCE, parameters))
        return Axes.without_curves([f"dtw_{j + 1}" for j in range(self.d)], source, self.curves.span.scale.sd)

    def penalised(self, visits: Visits) -> Bools:
        return visits.curves.n_visits < 2


@dataclass(frozen=True)
class DTW(Representation):
    """Dynamic time warping: ``"dtw"``. Subjects are alike if the same things happen to them, at whatever times.

    Each subject's visits are joined by straight lines, and compared with some landmark curves by dtaidistance. The
    features are coordinates whose distances come close to the warped ones, in the outcome's units. They stand for no
    curve, so a cluster's curve is its members' mean, in which peaks at different times are blurred. It needs the extra
    ``longstab[dtw]``.

    Parameters
    ----------
    window : float, default 1
        The largest shift, as a share of the follow-up. 0 gives the Euclidean distance.
    n_components : int, optional
        The number of features. The default keeps 90 % of the variance, with 2 to 8.
    n_landmarks : int, default 50
        At most half as many as there are subjects are used.
    n_points : int, optional
        The number of evenly spaced times at which curves are compared. The default is the visits themselves in a
        balanced panel, and else twice as many as a well-followed subject has, but at most 100.
    center, normalize, feature_weights
        See `longstab.Representation`.

    Examples
    --------
    >>> import longstab
    >>> chicks, warped = longstab.datasets.chickweight(), longstab.DTW(window=0.2, n_components=3)
    >>> longstab.represent(chicks, id="chick", time="day", y="weight", representation=warped).shape
    (50, 3)
    """

    name = "dtw"
    window: float = 1.0
    n_components: int | None = None
    n_landmarks: int = 50
    n_points: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("window", self.window, 1)
        check_count("n_landmarks", self.n_landmarks, 2, MOST_LANDMARKS)
        check_count("n_components", 1 if self.n_components is None else self.n_components, 1, self.n_landmarks - 1)
        check_count("n_points", 2 if self.n_points is None else self.n_points, 2, MOST_POINTS)

    def title(self) -> str:
        window = f" by up to {self.window:.0%} of the follow-up" if self.window < 1 else ""
        return f"dynamic time warping{window}" + (f", in {self.n_components} dimensions" if self.n_components else "")

    def _grid(self, visits: Visits, scale: Scale) -> Floats:
        if not self.n_points and visits.balanced and len(visits.seen) <= DEFAULT_POINTS:
            return visits.seen
        counts = visits.curves.n_visits[visits.fitted]
        points = self.n_points or min(2 * int(np.quantile(counts[counts > 0], 0.75)), DEFAULT_POINTS)
        return np.linspace(scale.first, scale.last, points)

    def learn(self, visits: Visits, scale: Scale) -> Warped:
        grid = self._grid(visits, scale)
        series = series_of(visits, scale, grid)[0, visits.fitted & (visits.curves.n_visits > 0)]
        landmarks = _landmarks(series, min(self.n_landmarks, max(len(series) // 2, 3), len(series)))
        centring = np.eye(len(landmarks)) - 1 / len(landmarks)
        products = -centring @ squared_distances(landmarks, landmarks, self.window) @ centring / 2
        values, vectors = _leading(products, max(self.n_components or 0, MOST_COMPONENTS))
        # Warped distances are not Euclidean. An axis no larger than the most negative one would show only that.
        real = values > max(-np.linalg.eigvalsh(products)[0], 1e-9 * values[0], 0)
        placing = -vectors / np.sqrt(np.where(real, values, np.inf)) / 2
        encoder = Warped(Projection(spline(visits, scale)), grid, float(self.window), landmarks, placing, len(values))
        variances = np.cumsum(encoder.fit(visits, visits.weights[None])["variances"][0])
        enough = max(int(np.argmax(variances >= EXPLAINED * variances[-1])) + 1, FEWEST_COMPONENTS)
        return replace(encoder, d=min(self.n_components or enough, len(values)))

    resolve = with_components
