"""What a result of `external` was made with."""

from __future__ import annotations

from dataclasses import dataclass, fields

import xarray as xr

from longstab import results
from longstab.engine.streams import Entropy


@dataclass(frozen=True, kw_only=True)
class ExternalSettings:
    outcome: str
    kind: str
    landmark: float | None
    landmark_checked: bool
    covariates: str | None
    at_first_visit: list[str]
    k: int
    n_folds: int
    grouped: bool
    n_boot: int  # 0 for a result of `fit`.
    rng: Entropy

    @classmethod
    def of(cls, ds: xr.Dataset) -> ExternalSettings:
        values = results.settings(ds)
        return cls(**{field.name: values[field.name] for field in fields(cls) if field.name in values})

    @property
    def effect(self) -> str:
        return {"continuous": "difference in means", "survival": "log hazard ratio"}.get(self.kind, "log odds ratio")

    @property
    def gain(self) -> str:
        return "share of variance" if self.kind == "continuous" else "log-likelihood a subject"
