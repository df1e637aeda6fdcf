"""What a result of `external` was made with."""

from __future__ import annotations

from dataclasses import dataclass

from longstab.results.kinds import ExternalQuestion


@dataclass(frozen=True, kw_only=True)
class ExternalSettings(ExternalQuestion):
    landmark_checked: bool
    at_first_visit: list[str]
    n_boot: int  # 0 for a result of `fit`.
    n_groups: int | None = None

    @property
    def effect(self) -> str:
        return {"continuous": "difference in means", "survival": "log hazard ratio"}.get(self.kind, "log odds ratio")

    @property
    def gain(self) -> str:
        return "share of variance" if self.kind == "continuous" else "log-likelihood a subject"
