"""Predicted random effects of a linear mixed model, refitted on every draw."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels.sums import reduce
from longstab.models.mixed_fit import MixedFit, fit_mixed
from longstab.panel.columns import as_names
from longstab.parameters import Parameters
from longstab.representations.adjusters import Adjusters
from longstab.representations.base import Representation
from longstab.representations.basis import formula_span
from longstab.representations.encoder import Encoder, Regressor
from longstab.representations.features import Axes, Named
from longstab.representations.scale import Scale
from longstab.representations.span import Span
from longstab.representations.visits import Visits


@dataclass(frozen=True, eq=False)
class RandomEffects(Encoder):
    """A fit is a `MixedFit` on the span's axes, followed by the adjusters' columns."""

    span: Span
    adjusters: Adjusters

    @property
    def basis(self) -> Regressor:
        return Adjusted(self.span.scale, self) if self.adjusters.size else self.span

    def sums(self, visits: Visits) -> Floats:
        def compute() -> Floats:
            design = np.column_stack([span.table(visits)[visits.index], self.adjusters.design(visits)])
            rows, offsets = np.arange(len(design)), visits.curves.offsets
            return reduce(design[None], rows, span.standard(visits), offsets, span.scale.center)

        span = self.span
        return visits.remember(self.key, compute) if self.adjusters.names else span.sums_of(visits)

    def fit(self, visits: Visits, weights: Floats) -> Parameters:
        model = fit_mixed(self.sums(visits), weights, len(self.span.names), reml=True, tolerance=1e-11)
        return model.parameters | {"status": np.asarray(model.status)}

    def transform(self, parameters: Parameters, visits: Visits) -> Floats:
        return MixedFit.of(parameters).effects(self.sums(visits))

    def axes(self, parameters: Parameters) -> Axes:
        """A subject's features leave out the fixed effects, and a class's terms include them."""
        q = len(self.span.names)
        axes = self.span.axes_about(parameters["mean"][:, :q])
        return replace(axes, coefficients=replace(axes.coefficients, offset=np.zeros((1, 1, q))))


@dataclass(frozen=True, eq=False)
class Adjusted(Regressor):
    """The span, for values from which the covariates' effects in one class have been taken off."""

    model: RandomEffects

    @property
    def degree(self) -> Ints:
        return self.model.span.degree

    def fit(self, visits: Visits, weights: Floats) -> Parameters:
        return {"effects": self.model.fit(visits, weights)["mean"][:, len(self.degree) :]}

    def sums(self, parameters: Parameters, visits: Visits) -> Floats:
        span, explained = self.model.span, self.model.adjusters.design(visits) @ parameters["effects"][..., None]
        return self.scale.sums(visits, span.table(visits)[None], span.standard(visits) - explained[..., 0])

    def axes(self, parameters: Parameters) -> Axes:
        return self.model.span.axes(parameters)

    def leading(self, parameters: Parameters, count: int) -> Named:
        return self.model.span.leading(parameters, count)


@dataclass(frozen=True)
class Mixed(Representation):
    """Predicted random effects by REML: ``"mixed"``. By default, lme4's ``ranef`` of ``y ~ time + (time | id)``.

    Parameters
    ----------
    formula : str, default "time"
        The terms that are both fixed and random, as for `longstab.Basis`.
    covariates : str or list of str, optional
        Columns to adjust for, as fixed effects. Numbers enter as they are, so convert codes to categories first.
    center, normalize, feature_weights
        See `longstab.Representation`.

    Examples
    --------
    >>> import longstab
    >>> sleep = longstab.datasets.sleepstudy()
    >>> effects = longstab.represent(sleep, id="subject", time="days", y="reaction", representation=longstab.Mixed())
    >>> effects.loc[308].round(2).to_dict()
    {'intercept': 2.26, 'slope': 9.2}
    """

    name = "mixed"
    formula: str = "time"
    covariates: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "covariates", tuple(map(str, as_names(self.covariates))))

    @property
    def columns(self) -> Sequence[str]:
        return self.covariates

    def title(self) -> str:
        terms = "intercept and slope" if self.formula == "time" else f"effects of {self.formula}"
        return f"predicted random {terms}" + (f", adjusted for {', '.join(self.covariates)}" if self.covariates else "")

    def learn(self, visits: Visits, scale: Scale) -> RandomEffects:
        return RandomEffects(formula_span(visits, scale, self.formula), Adjusters.of(visits, self.covariates))
