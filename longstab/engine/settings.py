"""An analysis's options once the data have decided all that was left open. A result carries them."""

from __future__ import annotations

from dataclasses import dataclass, field

from longstab.engine.streams import Entropy
from longstab.panel import Schema
from longstab.resampling import Protocol
from longstab.specs import Record


@dataclass(frozen=True, kw_only=True)
class Settings:
    k: int
    representations: dict[str, Record]
    clusterer: Record
    reason: str | None = None  # Why this clusterer, if the data decided.
    covariates: str | None = None  # A formula, with those whose effects differ between classes.
    families: dict[str, Record] = field(default_factory=dict)  # Of the outcomes that are not normal.
    family_reason: str | None = None  # Why these, and the noise model, if the data decided.
    protocol: Protocol = field(default_factory=Protocol)
    duplicates: list[list[str]] = field(default_factory=list)  # Representations that are one to the clusterer.
    near_duplicates: list[list[str]] = field(default_factory=list)
    weights_given: bool = False  # For the representations.
    outcome_weights: list[float] | None = None
    screen_outliers: bool = True
    schema: Schema
    unused_rows: dict[str, int] = field(default_factory=dict)  # By reason.
    n_boot: int = 0
    rng: Entropy = 0
    versions: dict[str, str] = field(default_factory=dict)  # Of the software that made the result.
    selected_from: int | None = None  # The number of fitted subjects, in a slice of them.
