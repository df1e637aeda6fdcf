"""An analysis: the data, and every choice that stays fixed over replicates."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from longstab._checks import check_count, check_number
from longstab._typing import Bools, Floats
from longstab.clustering import Clusterer, choose
from longstab.clustering.base import MAX_K
from longstab.engine.follow_up import FollowUp
from longstab.engine.outliers import find_outliers
from longstab.engine.weighting import Kinship, kinship, shared_weights
from longstab.models.mixed_fit import fit_mixed
from longstab.panel import Panel, make_panel
from longstab.representations import Encoder, Features, Representation, Visits, as_representations, visits_of
from longstab.representations.bspline import spline
from longstab.representations.names import DEFAULT
from longstab.resampling import Protocol, make_protocol


@dataclass(frozen=True, eq=False)
class Analysis:
    panel: Panel
    outlier: Bools  # subject: kept out of all fitting, and still assigned
    k: int
    encoders: dict[str, Encoder]
    clusterer: Clusterer
    protocol: Protocol
    grid: Floats  # outcome, grid
    reason: str | None = None  # Why this clusterer, if the data decided.
    representation_weights: list[float] | None = None
    outcome_weights: list[float] | None = None
    screen_outliers: bool = True

    @property
    def representations(self) -> dict[str, Representation]:
        return {name: encoder.spec for name, encoder in self.encoders.items()}

    @property
    def everyone(self) -> Floats:
        """The weights of the fit on all subjects, as a batch of one."""
        return 1.0 * ~self.outlier[None]

    def full_features(self) -> dict[str, Features]:
        return {name: encoder.features(self.everyone) for name, encoder in self.encoders.items()}

    @cached_property
    def follow_up(self) -> list[FollowUp]:
        return [FollowUp.of(curves, grid) for curves, grid in zip(self.panel.outcomes, self.grid, strict=True)]

    @cached_property
    def kinship(self) -> Kinship:
        return kinship(self.full_features(), self.clusterer, self.everyone)

    @property
    def weights(self) -> Floats:
        """The representations' weights, which sum to 1."""
        given = self.representation_weights
        return np.divide(given, sum(given)) if given else shared_weights(self.encoders, self.kinship.families)

    def settings(self) -> dict[str, Any]:
        """The choices as JSON values."""
        return {
            "k": self.k,
            "representations": {name: spec.record() for name, spec in self.representations.items()},
            "clusterer": {**self.clusterer.record(), "reason": self.reason},
            "protocol": self.protocol.record(),
            "duplicates": [family for family in self.kinship.families if len(family) > 1],
            "near_duplicates": self.kinship.near,
            "weights_given": self.representation_weights is not None,
            "outcome_weights": self.outcome_weights,
            "screen_outliers": self.screen_outliers,
        }

    def digest(self) -> str:
        """A fingerprint of the data, and of any draws that were given."""
        parts = [*_subject_hashes(self.panel), self.panel.groups, self.panel.strata, self.protocol.given]
        parts += [
            pd.util.hash_pandas_object(c.covariates).values for c in self.panel.outcomes if c.covariates is not None
        ]
        return hashlib.sha256(b"|".join(b"" if part is None else part.tobytes() for part in parts)).hexdigest()


def _subject_hashes(panel: Panel) -> list[Any]:
    """For each outcome, a number per subject that is equal where trajectories are."""
    hashes = []
    for curves in panel.outcomes:
        rows = pd.util.hash_array(pd.util.hash_array(curves.time + 0.0) ^ (curves.y + 0.0).view(np.uint64))
        hashes.append(np.diff(np.append(np.uint64(0), np.cumsum(rows))[curves.offsets]))
    return hashes


def check_k(k: Any, panel: Panel, outlier: Bools, least: int = 2) -> int:
    """k as an int, if the fitted subjects have that many distinct trajectories."""
    check_count("k, the number of clusters,", k, least, MAX_K)
    hashes = sum((2 * number + 1) * part for number, part in enumerate(_subject_hashes(panel)))
    if k > (distinct := len(pd.unique(np.asarray(hashes)[~outlier]))):
        screened = f", leaving aside {outlier.sum()} with gross outliers" if outlier.any() else ""
        raise ValueError(
            f"k={k} is more than the {distinct} distinct trajectories among the {panel.n_subjects} subjects{screened}. "
            "Lower k, or check that id names the subject."
        )
    return int(k)


def one_for_each(given: Any, names: Sequence[str], option: str, positive: bool = False) -> list[float] | None:
    """A mapping or a sequence of numbers, as a list in the order of `names`."""
    if given is None:
        return None
    values = [given] * len(names) if isinstance(given, Real | str) else list(given)
    if isinstance(given, Mapping | pd.Series):
        by_name = {str(name): value for name, value in given.items()}
        values = [by_name[name] for name in names] if set(by_name) == set(names) else []
    if len(values) != len(names):
        raise ValueError(f"{option} needs one number for each of {list(names)}, not {given!r}.")
    for value in values:
        check_number(f"Each of {option}", value)
    if not (all(values) if positive else any(values)):
        raise ValueError(f"{option} must be above zero, not {given!r}.")
    return [float(value) for value in values]


def _residual_sd(visits: Visits) -> float:
    """The measurement noise about smooth curves."""
    fit = fit_mixed(spline(visits).sums(), 1.0 * visits.fitted[None])
    return float(f"{visits.scale * np.sqrt(fit.noise[0]):.10g}")


def columns_of(specs: Mapping[str, Representation]) -> list[str]:
    return list(dict.fromkeys(column for spec in specs.values() for column in spec.columns))


def specify(
    data: Any,
    *,
    k: int,
    representations: Any = None,
    clusterer: Any = "auto",
    resampling: str = "bootstrap",
    evaluate: str = "all",
    fraction: float | None = None,
    noise: Any = None,
    draws: Any = None,
    representation_weights: Any = None,
    outcome_weights: Any = None,
    screen_outliers: bool = True,
    least_k: int = 2,
    **layout: Any,
) -> Analysis:
    """Check the options of `longstab.stability`, and make the choices that the full sample decides.

    `layout` goes to `make_panel`: id, time, y, groups, strata, min_visits, since_first_visit and na_values.
    """
    specs = {} if representations is None else as_representations(representations)
    panel = make_panel(data, covariates=columns_of(specs), **layout)
    specs = specs or as_representations("raw" if panel.schema.layout == "array" else DEFAULT)
    outlier = find_outliers(panel) if screen_outliers else np.zeros(panel.n_subjects, bool)
    k, everyone = check_k(k, panel, outlier, least_k), 1.0 * ~outlier[None]

    outcomes = visits_of(panel, ~outlier)
    sds = one_for_each(noise, panel.schema.y, "noise")
    if sds is None and resampling == "noise":
        sds = [_residual_sd(visits) for visits in outcomes]
    protocol = make_protocol(panel, resampling, evaluate, fraction, tuple(sds) if sds else None, draws)
    given = one_for_each(representation_weights, list(specs), "representation_weights")
    shares = one_for_each(outcome_weights, panel.schema.y, "outcome_weights", positive=True)

    encoders = {name: spec.prepare(outcomes, shares) for name, spec in specs.items()}
    chosen, reason = choose(clusterer, [encoder.features(everyone) for encoder in encoders.values()], everyone, k)
    grid = np.array([visits.grid for visits in outcomes])
    return Analysis(panel, outlier, k, encoders, chosen, protocol, grid, reason, given, shares, bool(screen_outliers))
