"""What every clusterer takes and gives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from longstab._typing import Floats, Ints
from longstab.clustering.geometry import same_features
from longstab.clustering.terms import curve_estimates
from longstab.kernels.em import Evaluation
from longstab.mixture.estimates import Estimate
from longstab.mixture.parametrization import Parametrization
from longstab.mixture.search import Search
from longstab.panel import Panel
from longstab.parameters import Parameters
from longstab.representations import Curveset, Data, Encoding, Features, Regressors
from longstab.specs import Spec

MAX_K = 100
LONGEST_MESSAGE = 500

Input = Encoding | Regressors
View = Any  # What a clusterer's input shows of the subjects: `Features`, or for a growth mixture a `Regression`.


def by_size(labels: Ints, k: int) -> Ints:
    """The clusters from the largest down. Equal ones go by their first member, not by the number that a fit gave."""
    return np.lexsort((np.argmax(labels == np.arange(k)[:, None], axis=1), -np.bincount(labels, minlength=k)))


def indicators(labels: Ints, k: int) -> Floats:
    """Hard labels as memberships."""
    return np.eye(k)[labels]


def failure_of(error: Exception) -> str:
    """An outside method's error, on one line."""
    kind = "" if type(error) is ValueError and str(error) else f"{type(error).__name__}: "
    return f"{kind}{' '.join(str(error).split())}"[:LONGEST_MESSAGE]


@dataclass(frozen=True)
class Clusterer(Spec):
    """The base class of clusterers. A subclass supplies `fit` and `classify`.

    To use an ordinary estimator, pass it as ``clusterer=`` instead: see `longstab.Estimator`.

    Examples
    --------
    >>> import longstab
    >>> isinstance(longstab.KMeans(), longstab.Clusterer)
    True
    """

    retraces: ClassVar[bool] = False  # Whether `fit` can find the parameters behind ``search.labels``.
    nests: ClassVar[bool] = False  # Whether it starts from ``search.smaller``.
    models_visits: ClassVar[bool] = False  # Whether it models each visit, in any family, and not subjects' features.

    def fit(self, features: View, weights: Floats, k: int, search: Search) -> Parameters:
        """Fit k clusters to each row of ``weights[fit, subject]``. A fit depends on its own row and seed alone.

        It returns named arrays that lead with the fit. Those with a row for each cluster have names that begin with
        ``class_``. It may add a ``status``, the message of each ``failure``, and the ``membership`` if `classify`
        would give another.
        """
        raise NotImplementedError

    def classify(self, parameters: Parameters, features: View) -> Floats:
        """Any subjects' ``[fit, subject, cluster]``: indicators, or probabilities."""
        raise NotImplementedError

    @property
    def columns(self) -> Sequence[str]:
        """The columns of the data that it needs beside id, time and outcome."""
        return ()

    @property
    def traits(self) -> Sequence[str]:
        """More such columns, which hold one value for each subject."""
        return ()

    @property
    def threadsafe(self) -> bool:
        """Whether `fit` may run on any thread, beside other calls of it."""
        return True

    @property
    def title(self) -> str:
        """Its name in prose, without its options."""
        return self.describe().partition(" (")[0]

    @property
    def short_name(self) -> str:
        """Its label among the clusterers of a run."""
        return self.name

    @property
    def has_random_effects(self) -> bool:
        return False

    @property
    def covariance_model(self) -> str | None:
        """How the classes share the covariance of their random effects, if they have any."""
        return None

    @property
    def noise_model(self) -> str | None:
        """What the residual variance differs by, as in `GrowthMixture`'s `residual`. None if it has none."""
        return None

    @property
    def fits_rows(self) -> bool:
        """Whether its likelihood goes through every row, and not through each subject's sufficient statistics."""
        return False

    @property
    def needs_normal(self) -> str | None:
        """An option of its own, as typed, that only outcomes which are normal on some scale can have."""
        return None

    @property
    def by_class_formula(self) -> str | None:
        """The covariates whose effects on the curves differ between classes."""
        return None

    @property
    def membership_formula(self) -> str | None:
        """The covariates of the class shares."""
        return None

    @property
    def hazard_formula(self) -> str | None:
        """The covariates of the event's hazard."""
        return None

    @property
    def event_columns(self) -> tuple[str, ...]:
        """``(end, status)`` or ``(entry, end, status)`` of the event that it models. Empty if there is none."""
        return ()

    def without_event(self) -> Self:
        """The same model of the trajectories alone."""
        return self

    def assumptions(self) -> Iterator[str]:
        """Sentences for a methods paragraph, on all that it models beside the class curves and random effects."""
        return iter(())

    def reading(self, data: object, panel: Panel) -> Self:
        """With whatever it needs of the user's data that their panel does not hold."""
        return self

    def columns_digest(self) -> str | None:
        """A fingerprint of what `reading` took, by which a checkpoint notices a change in it."""
        return None

    def learn(self, data: Data) -> Self:
        """Fix, from the full sample, whatever neither a draw nor k changes."""
        return self

    def resolve(self, features: Sequence[Features], weights: Floats, k: int) -> tuple[Self, str | None]:
        """Make the choices that hold for all representations and replicates, on the full sample. Also gives why."""
        return self, None

    def confuses(self, first: View, second: View, weights: Floats) -> bool:
        """Whether two representations, fitted on the full sample, are one to this clusterer."""
        return same_features(first.coefficients, second.coefficients, weights)

    def input(self, encoding: Encoding) -> Input:
        """What it reads of a representation."""
        return encoding

    def shown(self, view: View, data: Data) -> View:
        """What `fit` gets: by default, that view of the subjects alone."""
        return view

    def centres(self, parameters: Parameters) -> Floats:
        """``[fit, cluster, coordinate]``: by default, the members' means."""
        return parameters["class_members"]

    def responses(self, parameters: Parameters, method: Any, curves: Curveset, linear: Floats, times: Floats) -> Floats:
        """The clusters' curves in the outcomes' units, from ``linear[fit, cluster, outcome, time]`` at `times`."""
        return np.stack([family.inverse(linear[:, :, j]) for j, family in enumerate(method.encoding.families)], axis=2)

    def estimates(self, parameters: Parameters, input: Any) -> Iterator[Estimate]:
        """What a paper would report."""
        return curve_estimates(input.axes(parameters), self.centres(parameters))


@dataclass(frozen=True)
class UnavailableClusterer(Clusterer):
    """Stands for a saved clusterer that cannot be built again, such as a user's function. It fits nothing."""

    description: str

    def describe(self) -> str:
        return self.description


@dataclass(frozen=True)
class Mixture(Clusterer):
    """A clusterer with a likelihood."""

    def evaluate(self, parameters: Parameters, features: View) -> Evaluation:
        """Any subjects' log-densities, in the user's units, and their posterior probabilities."""
        raise NotImplementedError

    def classify(self, parameters: Parameters, features: View) -> Floats:
        return self.evaluate(parameters, features).posterior

    def n_parameters(self, parameters: Parameters) -> int:
        """Of the first fit."""
        raise NotImplementedError

    def parametrization(self, parameters: Parameters) -> Parametrization:
        """Coordinates for the first fit's free parameters."""
        raise NotImplementedError

    def simulate(self, parameters: Parameters, features: View, generators: Sequence[np.random.Generator]) -> View:
        """The same subjects drawn anew from the first fit, once for each generator."""
        raise NotImplementedError
