"""What every representation shares: its common options, and the step from a specification to an encoder."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Protocol, Self

from longstab._checks import check_number
from longstab._typing import Floats
from longstab.representations.features import Features
from longstab.representations.outcomes import join
from longstab.representations.visits import Visits
from longstab.specs import Spec


class OutcomeEncoder(Protocol):
    """A representation bound to one outcome's visits. It holds whatever no draw changes."""

    def features(self, weights: Floats, y: Floats | None = None) -> Features:
        """Refit on each row of ``weights[fit, subject]``, and transform every subject.

        ``y[fit, row]`` takes the place of the observed values.
        """


@dataclass(frozen=True)
class Representation(Spec):
    """The base class of representations. A subclass supplies `bind`, and may supply `resolve` and `title`.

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

    def bind(self, visits: Visits) -> OutcomeEncoder:
        raise NotImplementedError

    def resolve(self, encoders: Sequence[OutcomeEncoder]) -> Self:
        """The specification with the choices filled in that its encoders made on the full sample."""
        return self

    def title(self) -> str:
        return self.name

    def describe(self) -> str:
        asked = {"centred": self.center, "amplitude-normalised": self.normalize, "weighted": self.feature_weights}
        changes = ", ".join(change for change, on in asked.items() if on)
        return f"{self.title()} ({changes})" if changes else self.title()

    def prepare(self, outcomes: Sequence[Visits], shares: Sequence[float] | None = None) -> Encoder:
        """Bind each outcome. `shares` weigh the outcomes' squared distances, and are equal by default."""
        parts = {visits.name: self.bind(visits.shaped(self.center, self.normalize)) for visits in outcomes}
        return Encoder(self.resolve(list(parts.values())), parts, shares or [1.0] * len(parts))


@dataclass(frozen=True, eq=False)
class Encoder:
    """A representation bound to a panel."""

    spec: Representation
    parts: dict[str, OutcomeEncoder]
    shares: Sequence[float]

    def features(self, weights: Floats, values: Sequence[Floats] | None = None) -> Features:
        """Refit on each row of ``weights[fit, subject]``, and transform every subject, whatever its weight.

        `values` holds an array ``[fit, row]`` for each outcome, to take the place of the observed values.
        """
        parts = {}
        for outcome, (name, part) in enumerate(self.parts.items()):
            parts[name] = part.features(weights, None if values is None else values[outcome])
            if self.spec.feature_weights:
                parts[name] = parts[name].weighted(self.spec.feature_weights)
        return join(parts, self.shares, weights) if len(parts) > 1 else parts[name]
