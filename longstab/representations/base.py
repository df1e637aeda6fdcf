"""What every representation shares: its common options, and the step from a specification to an encoder."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

from longstab._checks import check_number
from longstab.representations.encoder import Encoder
from longstab.representations.encoding import Encoding
from longstab.representations.scale import Scale
from longstab.representations.visits import Data, Visits
from longstab.specs import Spec


@dataclass(frozen=True)
class Representation(Spec):
    """The base class of representations. A subclass supplies `learn`, and may supply `resolve` and `title`.

    Parameters
    ----------
    center : bool, default False
        Take each trajectory about its own mean, so that level plays no part.
    normalize : bool, default False
        Divide each trajectory by its root mean square (after centring, its standard deviation). A flat one stays flat.
    feature_weights : sequence of float, optional
        Multiply each outcome's features, in the user's units, by these. Distance is then Euclidean, and a weight of 0
        drops a feature. A full-covariance mixture is blind to other weights.

    Examples
    --------
    >>> import longstab
    >>> longstab.BSpline(df=5, center=True, normalize=True).describe()
    'B-spline with 5 coefficients (centred, amplitude-normalised)'
    """

    has_basis: ClassVar[bool] = False

    _: KW_ONLY
    center: bool = False
    normalize: bool = False
    feature_weights: Sequence[float] | None = None

    def __post_init__(self) -> None:
        if self.feature_weights is not None:
            object.__setattr__(self, "feature_weights", tuple(self.feature_weights))
            for weight in self.feature_weights:
                check_number("Each of feature_weights", weight)
            if not any(self.feature_weights):
                raise ValueError("feature_weights are all zero. Give at least one feature a positive weight.")

    @property
    def columns(self) -> Sequence[str]:
        """The columns of the data that it needs beside id, time and outcome."""
        return ()

    @property
    def reshapes(self) -> tuple[bool, bool]:
        """Whether the values that it stands on are centred, and normalised."""
        return self.center, self.normalize

    @property
    def keeps_values(self) -> bool:
        """Whether it is a basis in time for the values as they are, on which a model of any family can stand."""
        return self.has_basis and not (self.center or self.normalize or self.feature_weights or self.columns)

    def has_level(self, visits: Visits) -> bool:
        """Whether any constant can be added to its curves, which a formula such as "0 + time" rules out."""
        return not self.center

    def learn(self, visits: Visits, scale: Scale) -> Encoder:
        """Fix, from one outcome of the full sample, whatever no draw changes."""
        raise NotImplementedError

    def resolve(self, encoders: Sequence[Encoder]) -> Self:
        """The specification with the choices filled in that its encoders made on the full sample."""
        return self

    def title(self) -> str:
        return self.name

    def describe(self) -> str:
        asked = {"centred": self.center, "amplitude-normalised": self.normalize, "weighted": self.feature_weights}
        changes = ", ".join(change for change, on in asked.items() if on)
        return f"{self.title()} ({changes})" if changes else self.title()

    def encoding(self, data: Data, shares: Sequence[float] | None = None) -> Encoding:
        """Learn from each outcome. `shares` weigh the outcomes' squared distances, and are equal by default."""
        encoders = tuple(self.learn(visits, Scale.of(visits, self.center, self.normalize)) for visits in data)
        weights = tuple(self.feature_weights or ())
        return Encoding(
            tuple(visits.name for visits in data),
            encoders,
            tuple(shares or [1.0] * len(data)),
            tuple(visits.family for visits in data),
            weights or None,
        )


def with_components(spec: Any, encoders: Sequence[Any]) -> Any:
    """`resolve` for a representation with ``n_components``, which stays open if the outcomes differ in it."""
    sizes = {encoder.d for encoder in encoders}
    return replace(spec, n_components=sizes.pop()) if len(sizes) == 1 else spec
