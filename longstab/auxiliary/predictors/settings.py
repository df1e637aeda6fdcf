"""What a result of `predictors` was made with."""

from __future__ import annotations

from dataclasses import dataclass

from longstab.panel import Schema


@dataclass(frozen=True, kw_only=True)
class PredictorSettings:
    k: int
    schema: Schema
    covariates: str
    at_first_visit: list[str]
    n_groups: int | None
    weighted: bool
