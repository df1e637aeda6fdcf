"""The settings that some kinds of result have beside an analysis's `Settings`, or in their place."""

from __future__ import annotations

from dataclasses import dataclass, field

from longstab.panel import Schema
from longstab.resampling.streams import Entropy
from longstab.specs import Record


@dataclass(frozen=True, kw_only=True)
class Omissions:
    """Of `controls` and `select_k`, which hold only counts by reason."""

    left_out: dict[str, int]
    unused_rows: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class ControlsSettings:
    n_controls: int
    scales: list[str]  # For each outcome.


@dataclass(frozen=True, kw_only=True)
class ExternalSettings:
    k: int
    schema: Schema
    outcome: str
    kind: str  # Of the outcome.
    landmark: float | None
    covariates: str | None
    n_folds: int
    grouped: bool
    rng: Entropy
    landmark_checked: bool
    at_first_visit: list[str]
    n_boot: int  # 0 for a result of `fit`.
    n_groups: int | None = None
    event: str | None = None  # With a time to an event, the name of its status. `outcome` is that of its time.
    has_position: bool = False  # A continuum's position was among the scores.

    @property
    def name(self) -> str:
        """Of the outcome. A time to an event goes by its event."""
        return self.event or self.outcome

    @property
    def effect(self) -> str:
        return {"continuous": "difference in means", "survival": "log hazard ratio"}.get(self.kind, "log odds ratio")

    @property
    def gain(self) -> str:
        return "share of variance" if self.kind == "continuous" else "log-likelihood a subject"


@dataclass(frozen=True, kw_only=True)
class PredictorSettings:
    k: int
    schema: Schema
    covariates: str
    at_first_visit: list[str]
    n_groups: int | None
    weighted: bool


@dataclass(frozen=True, kw_only=True)
class StudySettings:
    generator: str
    grid: dict[str, list[object]]
    k: int | str  # Or the name of a parameter in the grid.
    n_boot: int
    representations: dict[str, Record]
    errors: dict[str, int]  # The commonest first.


@dataclass(frozen=True, kw_only=True)
class MclustSettings:
    """In format 1 this kind has no schema, and so no `Settings`."""

    k: int
    n_boot: int
    representations: dict[str, Record]
    clusterer: Record
    mclust: Record
    r_versions: dict[str, str]
    unfitted: dict[str, str] = field(default_factory=dict)  # Why, by representation.


@dataclass(frozen=True, kw_only=True)
class Lme4Settings:
    representation: Record
    r_versions: dict[str, str]
    lme4_notes: list[str]
