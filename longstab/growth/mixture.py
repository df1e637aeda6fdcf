"""A mixture of linear mixed models, on the basis that a representation supplies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from longstab._checks import check_choice, check_count, check_number
from longstab._typing import Floats
from longstab.clustering.base import Mixture, describe_search
from longstab.families import Family
from longstab.formulas import columns_in
from longstab.growth import degrees as polynomials
from longstab.growth.component import Component, Generators, Membership, Observed
from longstab.growth.event.component import SharesAndEvent
from longstab.growth.event.times import causes_to_fit, event_columns
from longstab.growth.generalised import GeneralisedOutcomes
from longstab.growth.noise import Noise
from longstab.growth.normal import NormalOutcomes, noise_ratios
from longstab.growth.shares import CommonShares, LogitShares
from longstab.growth.traits import ADVICE, INTERCEPT, Terms
from longstab.kernels import em
from longstab.mixture.estimates import PARTS, Estimate
from longstab.mixture.mixed_fit import fit_mixed
from longstab.mixture.parametrization import Parametrization, joined
from longstab.mixture.search import WIDE, Search, SearchProblem, optimise
from longstab.parameters import Parameters
from longstab.representations import Curveset, Data, Encoding, Features, Regression, Regressors, Visits
from longstab.representations.covariates import covariate_formula

DEFAULT = "default"  # Stands for "shared" or "auto", whichever the other options call for.
RANDOM = {"none": 0, "intercept": 1, "line": 2, "all": 3}


@dataclass(frozen=True)
class GrowthMixture(Mixture):
    """A mixture of linear mixed models on each representation's basis: ``"growth"``.

    It uses every visit with its own noise, so a subject seen twice counts as imprecise, not as different. Each class
    has its own mean curve.

    Parameters
    ----------
    random : {"all", "line", "intercept", "none"}
        Which part of the basis has random effects. "none" is the group-based trajectory model, ``"group_based"``. For
        principal components, "intercept" and "line" mean the first and the first two.
    covariance : {"shared", "class", "proportional", "auto"}, optional
        Whether the classes share the covariance of the random effects. With "proportional", they share it but for a
        factor for each class.
    residual : {"shared", "class", "subject", "time", "auto"}, optional
        Whether they share the residual variance. With "subject", each subject has its own, from one log-normal
        distribution for all classes. With "time", each time has its own, as in Mplus; where times are ragged, its
        logarithm is a quadratic in time.
        With "auto", the data choose `covariance` or `residual` as they do under ``clusterer="auto"``. Both are "shared"
        by default. But `membership` or `event` alone add to the default's model, so then both are "auto".
    n_starts, tol, max_iter
        As for `longstab.GaussianMixture`.
    by_class : str, optional
        A formula of covariates whose effects differ between classes, such as "drug". See `covariates` in
        `longstab.stability` for those that all classes share.
    serial : {None, "ar"}
        With "ar", a stationary process with the correlation exp(−ρ|t − s|) stands beside the independent noise.
    membership : str, optional
        A formula in columns that describe subjects, such as "age + sex". Class shares follow a multinomial logit in it.
    event : tuple of str, optional
        The columns ``(end, cause)``, or ``(entry, end, cause)`` for delayed entry. Each class gets a Weibull hazard of
        that event, fitted jointly with the trajectories. `cause` is 0 for censoring and 1 for the event, or 1, 2 and so
        on for competing events, each with its own hazard.
    hazard : str, optional
        A formula in columns that describe subjects, with proportional effects on each cause's hazard in all classes.
    degrees : tuple of int, optional
        The degree of each class's polynomial, from 0 to 3, as traj's ``order``. The search finds which class gets
        which. The default representation is then the polynomial of the highest degree.

    Examples
    --------
    >>> import longstab
    >>> chicks, groups = longstab.datasets.chickweight(), longstab.GrowthMixture(random="none", residual="class")
    >>> ds = longstab.stability(chicks, id="chick", time="day", y="weight", k=2, clusterer=groups, n_boot=20, rng=0)
    >>> ds.class_curve.dims
    ('representation', 'cluster', 'outcome', 'grid')
    """

    name = "growth"
    retraces = nests = models_visits = True
    # What `learn` takes from the data. See `LearntGrowthMixture`.
    membership_terms: ClassVar[Terms | None] = None
    hazard_terms: ClassVar[Terms | None] = None
    causes: ClassVar[tuple[int, ...]] = (1,)  # The event's codes.
    families: ClassVar[tuple[Family, ...]] = ()  # By outcome. Empty if all are plain normal.

    random: str = "all"
    covariance: str = DEFAULT
    residual: str = DEFAULT
    n_starts: int | None = None
    tol: float = 1e-5
    max_iter: int = 1000
    _: KW_ONLY
    by_class: str | None = None
    serial: str | None = None
    membership: str | None = None
    event: tuple[str, ...] | None = None
    hazard: str | None = None
    degrees: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        check_choice("random", self.random, RANDOM)
        of_trajectories = self.random, self.covariance, self.residual, self.serial, self.by_class
        only_adds = of_trajectories == ("all", DEFAULT, DEFAULT, None, None) and (self.membership or self.event)
        for name in "covariance", "residual":
            if getattr(self, name) == DEFAULT:
                object.__setattr__(self, name, "auto" if only_adds else "shared")
        check_choice("covariance", self.covariance, ("auto", "shared", "class", "proportional"))
        check_choice("residual", self.residual, ("auto", "shared", "class", "subject", "time"))
        if self.n_starts is not None:
            check_count("n_starts", self.n_starts, 1)
        check_number("tol", self.tol)
        check_count("max_iter", self.max_iter, 1)
        if self.serial is not None:
            check_choice("serial", self.serial, ("ar",))
            if self.residual == "time":
                raise ValueError("serial='ar' is stationary, so it does not combine with residual='time'. Give one.")
        object.__setattr__(self, "by_class", covariate_formula(self.by_class))
        for formula in self.membership, self.hazard:
            if not isinstance(formula, str | None):
                raise ValueError(f"{ADVICE} It was given {formula!r:.200}.")
        if self.event is not None:
            object.__setattr__(self, "event", event_columns(self.event))
        if self.degrees is not None:
            object.__setattr__(self, "degrees", polynomials.checked(self.degrees))
        if self.hazard and not self.event:
            raise ValueError("hazard gives covariates of an event. Name its columns too, as in event=('end', 'died').")
        if self.hazard and (own := set(columns_in(self.hazard, ADVICE)) & set(self.event_columns[-2:])):
            raise ValueError(f"hazard cannot use {own.pop()!r}, which is the event itself. Leave it out.")

    def describe(self) -> str:
        where = {"all": "the whole basis", "line": "the line", "intercept": "the intercept"}.get(self.random)
        where = "the line" if self.random == "all" and not self.from_sums else where
        by = {"shared": "shared", "class": "class-specific", "subject": "subject-specific"}
        by |= {"time": "time-specific", "proportional": "proportional", "auto": "shared"}
        effects = f"random effects on {where}, {by[self.covariance]} covariance" if where else "no random effects"
        noise = by[self.residual]
        phrases = [effects, f"{noise} residual variance"] if self.from_sums else [effects]
        phrases += dict.fromkeys(family.describe() for family in self.families)
        if self.degrees:
            phrases.append(f"degrees {', '.join(map(str, self.degrees))}")
        if self.serial:
            phrases.append("serial correlation")
        if self.by_class:
            phrases.append(f"class-specific effects of {self.by_class}")
        if self.membership:
            phrases.append(f"membership by {self.membership}")
        if self.event:
            entry = f" from entry at {self.event[0]}" if len(self.event) > 2 else ""
            what = "a Weibull time to" if len(self.causes) == 1 else f"{len(self.causes)} competing Weibull hazards of"
            phrases.append(f"joint with {what} {self.event[-1]}{entry}")
        if self.hazard:
            phrases.append(f"hazard by {self.hazard}")
        return f"growth mixture ({', '.join(phrases)})"

    @property
    def traits(self) -> Sequence[str]:
        covariates = (name for formula in (self.membership, self.hazard) for name in columns_in(formula or "1", ADVICE))
        return list(dict.fromkeys([*covariates, *self.event_columns]))

    @property
    def title(self) -> str:
        return "growth mixture" if self.has_random_effects else "group-based trajectory model"

    @property
    def short_name(self) -> str:
        return "growth" if self.has_random_effects else "group_based"

    @property
    def has_random_effects(self) -> bool:
        return self.random != "none"

    @property
    def random_effects(self) -> str:
        return "line" if self.random == "all" and self.fits_rows else self.random

    @property
    def covariance_model(self) -> str | None:
        return self.covariance if self.has_random_effects else None

    @property
    def noise_model(self) -> str | None:
        if self.fits_rows:
            return None
        return "shared" if self.residual == "auto" else self.residual

    @property
    def fits_rows(self) -> bool:
        return not self.from_sums

    @property
    def by_class_formula(self) -> str | None:
        return self.by_class

    @property
    def membership_formula(self) -> str | None:
        return self.membership

    @property
    def hazard_formula(self) -> str | None:
        return self.hazard

    @property
    def event_columns(self) -> tuple[str, ...]:
        return self.event or ()

    @property
    def default_representation(self) -> str | None:
        return polynomials.REPRESENTATIONS[max(self.degrees)] if self.degrees else None

    def without_event(self) -> Self:
        return replace(self, event=None, hazard=None)

    def search_description(self, k: int) -> Iterator[str]:
        costly = bool(self.serial) or (self.fits_rows and self.has_random_effects)
        return describe_search(k, self.n_starts, self.tol, self.max_iter, costly)

    def assumptions(self) -> Iterator[str]:
        if self.degrees:
            degrees = ", ".join(map(str, self.degrees))
            yield f"The classes' polynomials had the degrees {degrees}, and the likelihood decided which had which."
        for component in self.observed:
            yield from component.assumptions()
        if self.by_class:
            yield f"The effects of {self.by_class} differed between classes."
        if self.membership:
            yield f"Class membership followed a multinomial logit in {self.membership}, fitted with the curves."
        yield from self.prior.assumptions()
        if self.hazard:
            yield f"Hazards were proportional in {self.hazard}, with the same ratios in all classes."

    @property
    def needs_normal(self) -> str | None:
        plain = {"covariance": ("auto", "shared"), "residual": ("auto", "shared"), "serial": (None,)}
        given = (
            f"{name}={getattr(self, name)!r}" for name, values in plain.items() if getattr(self, name) not in values
        )
        return next(given, None)

    def learn(self, data: Data) -> Self:
        families = tuple(visits.family for visits in data)
        options = {each.name: getattr(self, each.name) for each in fields(self)}
        options |= {name: "shared" for name in ("covariance", "residual") if options[name] == "auto"}
        options["membership_terms"] = Terms.of(self.membership, data, "membership") if self.membership else None
        options["hazard_terms"] = Terms.of(self.hazard, data, "hazard") if self.hazard else None
        options["causes"] = causes_to_fit(data, self.event) if self.event else ()
        options["families"] = () if all(family.is_plain for family in families) else families
        return self.restore(options)

    @classmethod
    def restore(cls, options: dict[str, Any]) -> Any:
        """From its arguments and whatever it has learnt."""
        arguments = {each.name for each in fields(GrowthMixture)}
        learnt = {name: value for name, value in options.items() if name not in arguments and value}
        given = {name: value for name, value in options.items() if name in arguments}
        return LearntGrowthMixture(**given, **learnt) if learnt else GrowthMixture(**given)

    @property
    def prior(self) -> Membership:
        if self.event:
            return self.event_model
        return LogitShares(self.membership_terms or INTERCEPT) if self.membership else CommonShares()

    @property
    def event_model(self) -> SharesAndEvent:
        shares = LogitShares(self.membership_terms or INTERCEPT)
        return SharesAndEvent(shares, self.event_columns, self.causes, self.hazard_terms or INTERCEPT)

    @property
    def observed(self) -> list[Observed]:
        """The trajectories come first."""
        if not self.from_sums:
            return [GeneralisedOutcomes(RANDOM[self.random], self.families)]
        return [
            NormalOutcomes(RANDOM[self.random], self.covariance, Noise(self.noise_model or "shared", bool(self.serial)))
        ]

    @property
    def from_sums(self) -> bool:
        return all(family.from_sums for family in self.families)

    @property
    def components(self) -> list[Component]:
        return [self.prior, *self.observed]

    def input(self, encoding: Encoding) -> Regressors:
        if encoding.regressors is None:
            raise ValueError(
                "A growth mixture needs a basis in time, which 'raw', outside transformers and features with "
                "feature_weights do not have. Leave those representations out, or use clusterer='gmm'."
            )
        if self.serial and len(encoding.outcomes) > 1:
            raise ValueError(f"serial='ar' takes one outcome. Give one of {list(encoding.outcomes)} as y.")
        if (self.serial or self.residual == "time") and encoding.regressors.bases[0].scale.center:
            option = "serial='ar'" if self.serial else "residual='time'"
            raise ValueError(
                f"{option} needs the values with their level, which 'slope' and center=True take off. Leave those "
                "representations out."
            )
        if self.degrees:
            polynomials.check_basis(self.degrees, encoding.regressors)
        return replace(encoding.regressors, by_class=self.by_class)

    def resolve(self, features: Sequence[Features], weights: Floats, k: int) -> tuple[Self, str | None]:
        if self.degrees and len(self.degrees) != k:
            raise ValueError(
                f"degrees={self.degrees} is for {len(self.degrees)} classes, not for k={k}. Give one for each class. "
                "To choose k, leave degrees out, and use a polynomial of the highest degree as the representation."
            )
        return self, None

    def confuses(self, first: Regression, second: Regression, weights: Floats) -> bool:
        """On two bases with the same span, a fit of one class takes the same steps to the same likelihood."""
        if not np.array_equal(first.degree, second.degree):
            return False
        here, there = (
            fit_mixed(each.joined(noise_ratios(each, weights)), weights, each.n_basis, tolerance=1e-3).log_likelihood
            for each in (first, second)
        )
        return bool(np.abs(here - there) < 1e-9 * weights.sum())

    def fit(self, features: Regression, weights: Floats, k: int, search: Search) -> Parameters:
        starts = [component.start(features, weights, k, search) for component in self.components]
        if self.degrees:
            starts[1] = polynomials.restricted(starts[1], polynomials.free_columns(self.degrees, features, k))
            search = replace(search, smaller=None)  # A smaller fit is no special case of this one.
        unequal = "class_free" if k > 1 and len(set(self.degrees or ())) > 1 else None
        initial = {name: values for start in starts for name, values in start.initial.items()}
        constants = {name: values for start in starts for name, values in start.constants.items()}
        spaces = [space for start in starts for space in start.spaces]
        rough = [start.rough or start.part for start in starts] if any(start.rough for start in starts) else []
        fine = [start.fine or start.part for start in starts] if any(start.fine for start in starts) else []
        parts, costly = [start.part for start in starts], any(start.costly for start in starts)
        other = {name: values for start in starts for name, values in start.other.items()}
        if self.n_starts is None and self.from_sums and initial["class_loadings"].shape[2] > WIDE:
            # A step costs the cube of the number of random effects, and so many absorb any class that a move proposes.
            spaces = [*spaces, spaces[0]]
            search = replace(search, most_starts=search.most_starts or (10 if search.thorough else 4))
        problem = SearchProblem(parts, k, weights, initial, spaces, 3, rough, fine, costly, other, unequal)
        found = optimise(problem, search, self) | constants
        for component in self.components:
            found |= component.findings(found, features, weights)
        return found

    def evaluate(self, parameters: Parameters, features: Regression) -> em.Evaluation:
        parts = [component.part(parameters, features) for component in self.components]
        found = em.evaluate(parts, parameters, parameters["class_mean"].shape[1], features.n_subjects)
        constant = sum(component.log_constant(parameters, features) for component in self.components)
        return found._replace(log_density=found.log_density + constant + self._log_constant(features))

    def _log_constant(self, view: Regression) -> Floats | float:
        """The families' part of each subject's log-density that no parameter changes."""

        def of(family: Family, visits: Visits) -> Floats | float:
            rows = family.at_rows(visits.curves).log_constant(visits.y)
            return (
                0.0
                if rows is None
                else np.array([np.bincount(visits.curves.subject, each, view.n_subjects) for each in rows])
            )

        each = zip(self.families, view.data, strict=False)
        return sum(visits.remember(("constant", family), partial(of, family, visits)) for family, visits in each)

    def responses(
        self,
        parameters: Parameters,
        method: Any,
        curves: Curveset,
        linear: Floats,
        times: Floats,
        statistic: str | None,
    ) -> Floats:
        if all(family.is_plain for family in self.families):
            return linear
        scatter = self.observed[0].scatter(parameters, method.input, curves, times)
        each = enumerate(zip(self.families, scatter, strict=True))
        return np.stack([family.curve(statistic, linear[:, :, j], *own) for j, (family, own) in each], axis=2)

    def noise_variance(self, parameters: Parameters, input: Regressors, outcome: int, times: Floats) -> Floats:
        """``[fit, class, time]``: the variance of a normal outcome's independent noise, on the scale of its link.

        Where each subject has its own, it is the median subject's.
        """
        return self.observed[0].noise_variance(parameters, input, outcome, times)

    def incidence(self, parameters: Parameters, data: Data, start: ArrayLike, end: ArrayLike) -> Floats:
        """``[fit, subject, class, cause]``: the chance of each event by `end`, for one who has had none at `start`.

        Both times are numbers, or arrays with one for each subject. Subjects have their own `hazard` covariates.
        """
        return self.event_model.hazards(parameters, data).incidence(start, end)

    def log_survival(self, parameters: Parameters, data: Data, times: ArrayLike) -> Floats:
        """``[fit, subject, class]``: the log of the chance of no event from time zero to these times."""
        return -self.event_model.hazards(parameters, data).cumulative(times).sum(axis=3)

    def centres(self, parameters: Parameters) -> Floats:
        return parameters["class_mean"]

    def n_parameters(self, parameters: Parameters) -> int:
        learnt = sum(family.n_learnt for family in self.families)
        held = np.count_nonzero(parameters["class_free"][0] == 0) if self.degrees else 0
        return learnt + sum(component.n_parameters(parameters) for component in self.components) - int(held)

    def parametrization(self, parameters: Parameters) -> Parametrization:
        return joined(*(component.parametrization(parameters) for component in self.components))

    def estimates(self, parameters: Parameters, input: Regressors) -> Iterator[Estimate]:
        found = (each for component in self.components for each in component.estimates(parameters, input))
        rows = polynomials.marked(found, parameters["class_free"], input) if self.degrees else found
        return iter(sorted(rows, key=lambda each: PARTS.index(each.part)))

    def simulate(self, parameters: Parameters, features: Regression, generators: Generators) -> Regression:
        classes = self.prior.classes(parameters, features, generators)
        for component in self.observed:
            features = component.simulate(parameters, features, classes, generators)
        return features


@dataclass(frozen=True, kw_only=True)
class LearntGrowthMixture(GrowthMixture):
    """A growth mixture with what `learn` took from the full sample. These are fields, so a saved result keeps them."""

    name = "growth"
    membership_terms: Terms | None = field(default=None, repr=False, compare=False)  # type: ignore[misc]
    hazard_terms: Terms | None = field(default=None, repr=False, compare=False)  # type: ignore[misc]
    causes: tuple[int, ...] = field(default=(1,), repr=False)  # type: ignore[misc]
    families: tuple[Family, ...] = field(default=(), repr=False)  # type: ignore[misc]
