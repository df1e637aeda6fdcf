"""How often each subject enters a replicate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from longstab._checks import check_choice, check_number
from longstab._typing import Bools, Ints
from longstab.panel import Panel

SCHEMES = ("bootstrap", "subsample", "noise", "restarts")
EVALUATIONS = ("all", "out_of_bag", "in_bag")
DEFAULT_FRACTION = 0.8


@dataclass(frozen=True, eq=False)
class Protocol:
    """A perturbation of the sample. `noise` has a standard deviation for each outcome, and `given` fixed counts."""

    resampling: str = "bootstrap"
    evaluate: str = "all"
    fraction: float | None = None
    noise: tuple[float, ...] | None = None
    given: Ints | None = None  # replicate, subject

    def counts(self, panel: Panel, generator: np.random.Generator) -> Ints:
        """One draw of subjects, or of whole groups, within each stratum."""
        if self.resampling in ("noise", "restarts"):
            return np.ones(panel.n_subjects, np.int8)
        strata = _strata_of_units(panel)
        if panel.strata is None and self.fraction is None:
            drawn = generator.integers(0, len(strata), len(strata))
        else:
            sizes = np.bincount(strata)
            firsts, lengths = np.repeat(np.cumsum(sizes) - sizes, sizes), np.repeat(sizes, sizes)
            if self.fraction is None:
                drawn = np.argsort(strata, kind="stable")[firsts + generator.integers(0, lengths)]
            else:
                shuffled = np.argsort(strata + generator.random(len(strata)))
                drawn = shuffled[np.arange(len(strata)) - firsts < np.maximum(np.round(self.fraction * lengths), 1)]
        counts = np.bincount(drawn, minlength=len(strata)).astype(np.int8)
        return counts if panel.groups is None else counts[panel.groups]


def evaluated_subjects(counts: Ints, evaluate: str) -> Bools | None:
    """Who counts in each replicate, from how often it drew each subject. None if everyone does."""
    if evaluate == "all":
        return None
    return counts == 0 if evaluate == "out_of_bag" else counts > 0


def _strata_of_units(panel: Panel) -> Ints:
    """The stratum of each subject or, where there are groups, of each group."""
    strata = np.zeros(panel.n_subjects, int) if panel.strata is None else panel.strata
    if panel.groups is None:
        return strata
    of_groups = np.zeros(panel.groups.max() + 1, int)
    of_groups[panel.groups] = strata
    return of_groups


def _check_units(panel: Panel, fraction: float | None) -> None:
    strata, schema = _strata_of_units(panel), panel.schema
    if panel.groups is not None and panel.strata is not None and (split := strata[panel.groups] != panel.strata).any():
        raise ValueError(
            f"The group of subject {panel.ids[int(split.argmax())]} in {schema.groups!r} lies in several strata of "
            f"{schema.strata!r}. Whole groups are drawn, so give strata that each group lies within."
        )
    largest = np.bincount(strata).max()
    if largest == 1 or (fraction and round(fraction * largest) == largest):
        units = "subject" if panel.groups is None else f"group of {schema.groups!r}"
        within = "" if panel.strata is None else f" within the strata of {schema.strata!r}"
        raise ValueError(
            f"Every replicate would hold each {units} exactly once, with only {largest} to draw from{within}. "
            "Use more groups, fewer strata, or a smaller fraction."
        )


def _counts_of(draws: Any, n: int) -> Ints:
    try:
        rows = [np.asarray(row) for row in draws]
    except TypeError:
        rows = []
    if not rows or not all(
        r.ndim == 1 and r.size and r.dtype.kind in "iu" and 0 <= r.min() <= r.max() < n for r in rows
    ):
        raise ValueError(
            f"draws must hold, for each replicate, the positions (0 to {n - 1}) of the drawn subjects among the sorted "
            f"ids, as from rng.integers(0, {n}, (n_boot, {n}))."
        )
    if n > 3 and all(len(row) == row.sum() == n for row in rows):
        raise ValueError(
            "draws looks like counts, and must hold positions. Use np.repeat(np.arange(n), counts) on each."
        )
    counts = np.array([np.bincount(row.astype(int), minlength=n) for row in rows])
    return counts.astype(np.int8 if counts.max() < 128 else np.int32)


def make_protocol(
    panel: Panel, resampling: str, evaluate: str, fraction: float | None, noise: tuple[float, ...] | None, draws: Any
) -> Protocol:
    """Check the options of `longstab.stability` against each other and the panel."""
    check_choice("resampling", resampling, SCHEMES)
    check_choice("evaluate", evaluate, EVALUATIONS)
    if fraction is not None and resampling != "subsample":
        raise ValueError("fraction is the size of a subsample. Add resampling='subsample', or leave it out.")
    if draws is not None:
        if resampling != "bootstrap":
            raise ValueError(f"draws takes the place of resampling={resampling!r}. Leave one of them out.")
        return Protocol("given", evaluate, None, noise, _counts_of(draws, panel.n_subjects))
    if resampling == "subsample":
        check_number("fraction", fraction := DEFAULT_FRACTION if fraction is None else fraction, 1)
        if not 0 < fraction < 1:
            raise ValueError(f"fraction must lie strictly between 0 and 1, not {fraction!r}.")
        fraction = float(fraction)
    if resampling in ("bootstrap", "subsample"):
        _check_units(panel, fraction)
    elif evaluate == "out_of_bag":
        raise ValueError(f"With resampling={resampling!r} no subject is ever out of the bag. Use evaluate='all'.")
    return Protocol(resampling, evaluate, fraction, noise)
