"""Predicted random effects of a linear mixed model, refitted on every draw."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from longstab._typing import Floats, Ints
from longstab.mixture.mixed_fit import MixedFit, fit_mixed
from longstab.panel.columns import as_names
from longstab.parameters import Parameters
from longstab.representations.adjustment import Adjustment
from longstab.representations.base import Representation
from longstab.representations.basis import formula_span
from longstab.representations.covariates import plain_covariates
from longstab.representations.encoder import Encoder, Regressor
from longstab.representations.features import Axes, Named
from longstab.representations.scale import Scale
from longstab.representations.span import Span
from longstab.representations.visits import Visits


@dataclass(frozen=True, eq=False)
class RandomEffects(Encoder):
    """The encoder of `Mixed`. Its parameters are a `MixedFit` on the span's axes, and then on any covariates."""

    span: Span
    adjustment: Adjustment | None = None

    @property
    def basis(self) -> Regressor:
        return TakenOff(self.span.scale, self, self.adjustment) if self.adjustment else self.span

    def sums(self, visits: Visits) -> Floats:
        return self.adjustment.sums(self.span, {}, visits) if self.adjustment else self.span.sums_of(visits)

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
class TakenOff(Regressor):
    """The basis of a `Mixed` with covariates: its span, for values less the covariates' effects in one class."""

    model: RandomEffects
    adjustment: Adjustment

    @property
    def degree(self) -> Ints:
        return self.model.span.degree

    def fit(self, visits: Visits, weights: Floats) -> Parameters:
        return {"effects": self.model.fit(visits, weights)["mean"][:, len(self.degree) :]}

    def tabled(self, parameters: Parameters, visits: Visits) -> tuple[Floats, Floats]:
        return self.model.span.tabled({}, visits.less(self.adjustment.explained(parameters["effects"], visits)))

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
        Their effects are not reported: for that, use ``covariates=`` of `longstab.stability`.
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
    has_basis = True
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
        span = formula_span(visits, scale, self.formula)
        if not self.covariates:
            return RandomEffects(span)
        return RandomEffects(span, Adjustment.of(visits, plain_covariates(visits, self.covariates), span))
