"""The numbers of a fit that a paper reports."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from longstab._typing import Bools, Floats

PARTS = ("curve", "covariate", "membership", "random", "noise", "family", "event", "hazard")


class Estimate(NamedTuple):
    """One parameter in the user's units, under each fit of a batch."""

    part: str
    outcome: str | None
    cluster: int | None  # None if all share it.
    term: str
    values: Floats  # fit
    positive: bool = False  # Its interval is made on the log scale.
    at_bound: Bools | bool = False  # fit
    comparable: bool = True  # It means the same under every draw.
    fixed: Bools | bool = False  # fit: the model holds it at zero, so it is not reported


def owners(k: int, shared: bool) -> Iterator[tuple[int, int | None]]:
    """For a parameter that is held once for each class, where to read it and whose it is."""
    return iter([(0, None)]) if shared else zip(range(k), range(k), strict=True)
