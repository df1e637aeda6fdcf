"""The data beside their controls."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from longstab._checks import check_count, check_number
from longstab._typing import Floats, Ints, Seed
from longstab.engine import Options, fit_references, refit, specify
from longstab.engine.options import takes
from longstab.engine.streams import entropy_of
from longstab.evidence.controls import trials as stages
from longstab.evidence.controls.calibration import LEVEL, p_values
from longstab.evidence.controls.dataset import assemble
from longstab.evidence.controls.trials import MAX_PANELS, N_BOOT, Trials, gaps_of
from longstab.evidence.controls.wording import verdict
from longstab.parameters import FAILED
from longstab.results.pairwise import evaluated_subjects
from longstab.statistics import adjusted_rand
from longstab.statistics.diagnostics import nearly_empty
from longstab.statistics.scores import score

LEAST_CONTROLS = 19  # With fewer, no p-value reaches 0.05.
MAX_SEPARATION = 100
POWER_PANELS = 3  # Times n_panels: a gap costs far less than a clustering.
POWER_PIECE = 10

MEANINGS = {
    "": {"p_value": "against the least favourable unimodal control, corrected for trying several representations"},
    "control": {"control_p_value": "against this control, corrected for trying several representations"},
    "representation": {
        "representation_p_value": "against the least favourable control, corrected for trying several representations",
        "gap": "depth of the valley in density, as a log-likelihood ratio",
        "gap_agreement": "adjusted Rand index of the partition against the components beside the gap",
        "ari": "mean adjusted Rand index over replicates",
        "jaccard": "mean Jaccard index of the weakest cluster",
        "nearly_empty": "a cluster is too small to be called repeatable",
        "n_fits": "fits of the clusterer",
        "n_failed": "fits of the clusterer that failed",
    },
    "representation subject": {
        "position": "place along the direction of the gap, in within-component standard deviations",
        "labels": "the clusterer's partition",
    },
    "control representation draw": {"control_gap": "gap in a panel without classes"},
    "control representation panel": {
        "control_ari": "mean adjusted Rand index in a panel without classes",
        "control_jaccard": "mean Jaccard index of the weakest cluster in a panel without classes",
    },
    "share separation": {
        "power": "share of panels with two classes whose p-value is at most 0.05",
        "power_se": "Monte Carlo standard error of the power",
    },
    "share separation representation": {
        "recovery": "mean adjusted Rand index of the partition against the true classes",
        "discrete_ari": "mean adjusted Rand index over replicates in panels with two classes",
    },
}


@takes(Options)
def controls(
    data: object,
    *,
    k: int,
    n_controls: int = 199,
    n_boot: int | None = None,
    n_panels: int = 20,
    separations: Sequence[float] = (2, 3, 4, 5, 6),
    shares: Sequence[float] = (0.5, 0.2),
    p_value_only: bool = False,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> xr.Dataset:
    """Run the pipeline on simulated panels with and without classes, and test for a gap in density.

    The panels keep the data's visits, mean curve, covariance, family, noise, bounds, ties and groups.

    Parameters
    ----------
    data, id, time, y, k, representations, clusterer, rng, n_jobs, progress
        As for `longstab.stability`.
    n_controls : int, default 199
        Panels of each continuous control behind ``p_value``, which is at least 1 / (n_controls + 1).
    n_boot : int, default 100
        Replicates for the data's stability.
    n_panels : int, default 20
        Panels of each control that are clustered. Power rests on three times as many.
    separations : sequence of float
        Distances between the two classes of the discrete controls, in within-class standard deviations.
    shares : sequence of float
        Shares of their smaller class, up to 0.5.
    p_value_only : bool, default False
        Leave out stability and the discrete controls. ``p_value`` is the same.
    **options
        The other options of `longstab.stability`, such as `groups` and `na_values`, but not `checkpoint` or `truth`.

    Returns
    -------
    xarray.Dataset
        With ``p_value`` against the unimodal continuous controls. Start with ``ds.longstab.summary()``.

    Examples
    --------
    >>> import longstab
    >>> cloud = longstab.simulate.stability_is_not_truth().continuous
    >>> longstab.controls(cloud, k=2, clusterer="kmeans", n_controls=39, n_panels=5, rng=0).attrs["verdict"]
    'repeatable, no evidence of classes'
    """
    check_count("n_controls", n_controls, LEAST_CONTROLS, MAX_PANELS)
    check_count("n_panels", n_panels, 1, MAX_PANELS)
    grid = {"share": _grid("shares", shares, 0.5), "separation": _grid("separations", separations, MAX_SEPARATION)}
    analysis = specify(data, Options(**options), k)
    remedy = "Its simulated panels are simple random samples. Without weights, it tests the sample as it was drawn."
    analysis.panel.schema.refuse_weights("longstab.controls", remedy)
    n_boot, seed = analysis.n_replicates(n_boot, N_BOOT), entropy_of(rng)
    trials = Trials.of(analysis, seed, n_jobs, progress)
    names = list(trials.population.shapes)
    labels = np.array([fit.labels for fit in fit_references(analysis, seed, n_jobs).values()])

    gap, position, component = map(np.concatenate, zip(*gaps_of(analysis), strict=True))
    control_gaps = trials.gaps(stages.GAPS, names, n_controls)
    adjusted = np.array([p_values(gap, each) for each in control_gaps])
    arrays = {
        "p_value": adjusted.min(axis=1).max(),
        "control_p_value": adjusted.min(axis=1),
        "representation_p_value": adjusted.max(axis=0),
        "gap": gap,
        "control_gap": control_gaps.mT,
        "position": np.full(labels.shape, np.nan),
        "labels": labels,
        "gap_agreement": adjusted_rand(labels[:, ~analysis.outlier], component),
        "n_fits": np.ones(len(labels), int),
        "n_failed": np.zeros(len(labels), int),
    }
    arrays["position"][:, ~analysis.outlier] = position

    coordinates = {"control": names}
    if not p_value_only:
        coordinates |= grid
        for part in _stability(trials, labels, n_boot, n_panels), _discrete(trials, control_gaps, n_panels, **grid):
            arrays |= part | {count: arrays[count] + part[count] for count in ("n_fits", "n_failed")}
    scales = [str(instrument) for instrument in trials.population.rows.instruments]
    sizes = {"n_controls": int(n_controls), "n_boot": n_boot, "n_panels": int(n_panels)}
    ds = assemble("controls", analysis, MEANINGS, arrays, coordinates, **sizes, scales=scales, rng=seed)
    return ds.assign_attrs(verdict=verdict(ds))


def _grid(name: str, given: Any, most: float) -> Any:
    values = list(given) if np.ndim(given) else [given]
    for value in values:
        check_number(f"Each of {name}", value, most)
    if not values or not all(values):
        raise ValueError(f"{name} needs one or more numbers above 0, not {given!r}. For none, use p_value_only=True.")
    return [float(value) for value in dict.fromkeys(values)]


def _stability(trials: Trials, labels: Ints, n_boot: int, n_panels: int) -> dict[str, Any]:
    """The data's stability, and that of panels without classes."""
    analysis, k = trials.analysis, trials.analysis.k
    boot = refit(analysis, trials.seed, n_boot, n_jobs=trials.n_jobs, progress=trials.progress)
    evaluated = evaluated_subjects(boot.counts, analysis.protocol.evaluate)
    own = [score(*fits, evaluated, k).mean() for fits in zip(boot.labels, boot.status, labels, strict=True)]
    fits = trials.fits(stages.STABILITY, list(trials.population.shapes), n_panels, [analysis])
    return {
        "ari": np.array([each.ari for each in own]),
        "jaccard": np.fmin.reduce([each.jaccard for each in own], axis=1),
        "nearly_empty": nearly_empty(np.array([np.bincount(each, minlength=k) for each in labels])).any(axis=1),
        "control_ari": fits["ari"][..., 0].mT,
        "control_jaccard": fits["jaccard"][..., 0].mT,
        "n_fits": n_boot + fits["n_fits"].sum(axis=(0, 1, 3)),
        "n_failed": np.sum(boot.status == FAILED, axis=1) + fits["n_failed"].sum(axis=(0, 1, 3)),
    }


def _discrete(trials: Trials, control_gaps: Floats, n_panels: int, share: Any, separation: Any) -> dict[str, Any]:
    """What the test and the clusterer make of panels with two classes."""
    cells, shape = [cell[::-1] for cell in product(share, separation)], (len(share), len(separation), -1)
    gaps = trials.gaps(stages.POWER, cells, POWER_PANELS * n_panels)
    # In pieces, since each compares all its panels with all controls.
    pieces = np.array_split(gaps, -(-gaps.shape[1] // POWER_PIECE), axis=1)
    p = np.hstack([np.max([p_values(piece, each).min(axis=-1) for each in control_gaps], axis=0) for piece in pieces])
    power = np.mean(p.reshape(shape) <= LEVEL, axis=-1)
    fits = trials.fits(stages.RECOVERY, cells, n_panels, [trials.analysis], n_boot=1)
    return {
        "power": power,
        "power_se": np.sqrt(power * (1 - power) / gaps.shape[1]),
        "recovery": fits["recovery"].mean(axis=1).reshape(shape),
        "discrete_ari": fits["ari"].mean(axis=1).reshape(shape),
        **{count: fits[count].sum(axis=(0, 1, 3)) for count in ("n_fits", "n_failed")},
    }
