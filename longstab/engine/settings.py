"""An analysis's options once the data have decided all that was left open. A result carries them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from longstab.clustering.base import Clusterer, UnavailableClusterer
from longstab.clustering.function import Function
from longstab.families import Family, Normal
from longstab.panel import Schema
from longstab.resampling.draws import Protocol
from longstab.resampling.streams import Entropy
from longstab.specs import Record

# The settings in which the clusterers of one run may differ.
OWN = (
    "representations",
    "clusterer",
    "covariates",
    "families",
    "family_reason",
    "runners_up",
    "poor_curves",
    "duplicates",
    "near_duplicates",
)


def _among(groups: list[list[str]], names: Sequence[str]) -> list[list[str]]:
    kept = ([name for name in group if name in names] for group in groups)
    return [group for group in kept if len(group) > 1]


@dataclass(frozen=True, kw_only=True)
class Settings:
    k: int
    representations: dict[str, Record]
    clusterer: Record
    reason: str | None = None  # Why this clusterer, if the data decided.
    covariates: str | None = None  # A formula, with those whose effects differ between classes.
    families: dict[str, Record] = field(default_factory=dict)  # Of the outcomes that are not normal.
    family_reason: str | None = None  # Why these, and the noise model, if the data decided.
    runners_up: list[str] = field(default_factory=list)  # The families and options that came close to the chosen ones.
    poor_curves: list[str] = field(default_factory=list)  # Representations whose class curves were found not to fit.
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
    given_labels: list[str] | None = None  # The user's names for the classes of a partition that was made elsewhere.
    clusterers: dict[str, Settings] = field(default_factory=dict)  # Each one's own, where there are several.

    @classmethod
    def crossing(cls, members: Mapping[str, Settings]) -> Settings:
        """Of a run with these clusterers. Beside them it has the first one's, and the duplicates common to all."""
        first, *others = members.values()
        duplicates = first.duplicates
        for other in others:
            duplicates = [group for own in other.duplicates for group in _among(duplicates, own)]
        return replace(first, duplicates=duplicates, clusterers=dict(members) if others else {})

    def of_representations(self, names: Sequence[str]) -> Settings:
        """Of one clusterer, with only these."""
        return replace(
            self,
            representations={name: self.representations[name] for name in names},
            duplicates=_among(self.duplicates, names),
            near_duplicates=_among(self.near_duplicates, names),
        )

    @property
    def model(self) -> Clusterer:
        """The clusterer, which answers questions about itself."""
        try:
            return self.clusterer.build()
        except (LookupError, ValueError):  # It holds an object of the user's own.
            return UnavailableClusterer(self.clusterer.description)

    @property
    def fitted_families(self) -> list[Family]:
        """By outcome."""
        return [self.families[name].build() if name in self.families else Normal() for name in self.schema.y]

    @property
    def sees_no_representation(self) -> bool:
        """Whether the clusterer is a function, which takes the visits themselves. No result can build one to ask."""
        return self.clusterer.type == Function.name

    @property
    def ignoring_link(self) -> list[str]:
        """The clusterers that take the values as they are, while another has a family for them."""
        if not any(own.families for own in self.clusterers.values()):
            return []
        return [name for name, own in self.clusterers.items() if not own.families or own.sees_no_representation]

    @property
    def ignoring_representation(self) -> list[str]:
        """The clusterers to which several representations are all one."""
        if len(self.representations) < 2:
            return []
        return [
            name
            for name, own in self.clusterers.items()
            if own.sees_no_representation or own.duplicates == [list(own.representations)]
        ]
