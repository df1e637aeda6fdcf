"""The base classes of clusterers: `Clusterer`, and `Mixture` for those with a likelihood."""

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
View = Any  # The subjects as a clusterer gets them: `Features`, or for a growth mixture a `Regression`.


def by_size(labels: Ints, k: int) -> Ints:
    """The numbers of the k clusters, largest first. Ties go by the first member, so no fit's numbering matters."""
    return np.lexsort((np.argmax(labels == np.arange(k)[:, None], axis=1), -np.bincount(labels, minlength=k)))


def indicators(labels: Ints, k: int) -> Floats:
    """``labels[...]`` as one-hot memberships ``[..., cluster]``."""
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

    retraces: ClassVar[bool] = False  # Whether `fit` can recover its parameters from a partition, ``search.labels``.
    nests: ClassVar[bool] = False  # Whether `fit` also starts from the fit with one cluster fewer, ``search.smaller``.
    models_visits: ClassVar[bool] = False  # Whether it models each visit, in any family, and not subjects' features.

    def fit(self, features: View, weights: Floats, k: int, search: Search) -> Parameters:
        """Fit k clusters to each row of ``weights[fit, subject]``. A fit depends on its own row and seed alone.

        It returns named arrays whose first axis is the fit. In those whose names begin with ``class_``, the second
        axis is the cluster. It may add each fit's ``status``, the message of each ``failure``, and
        ``membership[fit, subject, cluster]`` if that is not what `classify` would give.
        """
        raise NotImplementedError

    def classify(self, parameters: Parameters, features: View) -> Floats:
        """Assign any subjects under each fit. Returns ``[fit, subject, cluster]``: indicators, or probabilities."""
        raise NotImplementedError

    @property
    def columns(self) -> Sequence[str]:
        """The columns of the data that it needs beside id, time and outcome."""
        return ()

    @property
    def traits(self) -> Sequence[str]:
        """The columns that it needs which hold one value for each subject, apart from `columns`."""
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
    def random_effects(self) -> str:
        """Which part of the basis has them, as in `GrowthMixture`'s `random`."""
        return "none"

    @property
    def covariance_model(self) -> str | None:
        """How the classes share the covariance of their random effects or features, if they have one."""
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

    @property
    def default_representation(self) -> str | None:
        """The one that its options call for, if they do. It serves unless the user names another."""
        return None

    def without_event(self) -> Self:
        """The same model of the trajectories alone."""
        return self

    def assumptions(self) -> Iterator[str]:
        """Sentences for a methods paragraph, on all that it models beside the class curves and random effects."""
        return iter(())

    def reading(self, data: object, panel: Panel) -> Self:
        """A copy that has read what it needs from the user's `data`, beyond what the `panel` holds."""
        return self

    def search_description(self, k: int) -> Iterator[str]:
        """Sentences for a methods paragraph, on how the fit of k clusters to all subjects was sought."""
        return iter(())

    def columns_digest(self) -> str | None:
        """A fingerprint of what `reading` took, by which a checkpoint notices a change in it."""
        return None

    def learn(self, data: Data) -> Self:
        """A copy that has learnt from the full sample whatever stays fixed over all draws and all k."""
        return self

    def resolve(self, features: Sequence[Features], weights: Floats, k: int) -> tuple[Self, str | None]:
        """Choose the options that were left open, once for all representations and replicates.

        It gets each representation's features on the full sample. Returns a copy with those choices, and the reason
        for them in words, or None.
        """
        return self, None

    def confuses(self, first: View, second: View, weights: Floats) -> bool:
        """Whether it would partition two representations alike, so that one fit can serve for both."""
        return same_features(first.coefficients, second.coefficients, weights)

    def input(self, encoding: Encoding) -> Input:
        """What it uses of a representation: the encoding into features, or for a growth mixture the regressors."""
        return encoding

    def shown(self, view: View, data: Data) -> View:
        """The first argument of `fit`. By default that is the view, but a clusterer may add the raw visits."""
        return view

    def centres(self, parameters: Parameters) -> Floats:
        """The clusters' centres ``[fit, cluster, coordinate]``. By default they are the members' means."""
        return parameters["class_members"]

    def responses(
        self,
        parameters: Parameters,
        method: Any,
        curves: Curveset,
        linear: Floats,
        times: Floats,
        statistic: str | None,
    ) -> Floats:
        """The clusters' curves in the outcomes' units, from ``linear[fit, cluster, outcome, time]`` at `times`.

        The `statistic` is "mean", "median", or None for each family's own. Only a model of the visits has a choice.
        """
        families = method.encoding.families
        if other := [family for family in families if family.has_link and statistic not in (None, family.statistic)]:
            raise ValueError(
                f"The {self.title} has no model of how the values scatter, so under family={other[0].name!r} it cannot "
                f"give their {statistic}. Leave statistic out, or use clusterer='growth'."
            )
        return np.stack([family.inverse(linear[:, :, j]) for j, family in enumerate(families)], axis=2)

    def estimates(self, parameters: Parameters, input: Any) -> Iterator[Estimate]:
        """The fits' parameters one by one, with the names and in the units of a paper's table."""
        return curve_estimates(input.axes(parameters), self.centres(parameters))


@dataclass(frozen=True)
class UnavailableClusterer(Clusterer):
    """Stands for a saved clusterer that cannot be built again, such as a user's function. It fits nothing."""

    description: str

    def describe(self) -> str:
        return self.description


def describe_search(k: int, n_starts: int | None, tol: float, max_iter: int, costly: bool) -> Iterator[str]:
    """The `search_description` of a mixture that is fitted by EM."""
    search = Search(np.zeros(1, int), thorough=True)
    if k > 1:
        most, tolerance = search.budget(n_starts, k, costly).most, search.last_tolerance(tol)
        yield (
            f"To avoid local maxima, the EM algorithm was run briefly from up to {most:,} starts (k-means solutions, "
            "and changes to the best fit so far). The best runs were continued until the mean log-likelihood changed "
            f"by less than {tolerance:g}, for at most {max_iter:,} iterations."
        )


@dataclass(frozen=True)
class Mixture(Clusterer):
    """A clusterer with a likelihood."""

    def evaluate(self, parameters: Parameters, features: View) -> Evaluation:
        """Any subjects' log-densities, in the user's units, and their posterior probabilities."""
        raise NotImplementedError

    def classify(self, parameters: Parameters, features: View) -> Floats:
        return self.evaluate(parameters, features).posterior

    def n_parameters(self, parameters: Parameters) -> int:
        """The number of free parameters in the first fit."""
        raise NotImplementedError

    def parametrization(self, parameters: Parameters) -> Parametrization:
        """The first fit's free parameters as an unconstrained vector, for standard errors."""
        raise NotImplementedError

    def simulate(self, parameters: Parameters, features: View, generators: Sequence[np.random.Generator]) -> View:
        """Simulate the same subjects from the first fit. Returns a view with one sample for each generator."""
        raise NotImplementedError
