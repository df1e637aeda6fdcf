"""The options of an analysis as the user gives them. This is the one place that lists them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import pandas as pd
from numpy.typing import ArrayLike

from longstab._checks import check_names
from longstab.panel import Panel, make_panel
from longstab.panel.codes import NaValues

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

Columns = Hashable | Sequence[Hashable]
Labels = Hashable | pd.Series | Mapping[Hashable, Hashable] | ArrayLike
Numbers = float | Sequence[float] | Mapping[str, float] | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Reading:
    """How the data become a panel. `longstab.stability` describes every option."""

    id: Columns = None
    time: Columns = None
    y: Columns = None
    na_values: NaValues = None
    min_visits: int = 1
    since_first_visit: bool = False
    allow_repeats: bool = False

    def panel(self, data: object, covariates: Sequence[str] = (), traits: Sequence[str] = (), **design: Any) -> Panel:
        own = {field.name: getattr(self, field.name) for field in fields(Reading)}
        return make_panel(data, covariates=covariates, traits=traits, **design, **own)


@dataclass(frozen=True, kw_only=True, eq=False)
class Modelling(Reading):
    """And what is fitted to it."""

    clusterer: object = "auto"
    covariates: str | Sequence[str] | None = None
    family: str | Mapping[Hashable, str] = "auto"
    exposure: str | None = None
    trials: int | str | None = None
    groups: Labels = None
    strata: Labels = None
    weights: Labels = None
    outcome_weights: Numbers = None
    screen_outliers: bool = True


@dataclass(frozen=True, kw_only=True, eq=False)
class Options(Modelling):
    """And how that is repeated."""

    representations: object = None
    representation_weights: Numbers = None
    resampling: str = "bootstrap"
    evaluate: str = "all"
    fraction: float | None = None
    noise: Numbers = None
    draws: ArrayLike | None = None


def takes(options: type[Reading]) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Show these options in the signature of a function with ``**options``, and refuse any other by its nearest."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        signature = inspect.signature(function)
        first, *own, _ = signature.parameters.values()
        shared = inspect.signature(options).parameters.values()
        columns = [each for each in shared if each.name in ("id", "time", "y")]
        listed = {each.name: each for each in (first, *columns, *own)}
        listed |= {each.name: each for each in shared if each.name not in listed}

        @wraps(function)
        def checked(*arguments: Arguments.args, **given: Arguments.kwargs) -> Result:
            check_names(f"longstab.{function.__name__}", given, listed)
            return function(*arguments, **given)

        in_order = sorted(listed.values(), key=lambda each: each.kind)
        checked.__signature__ = signature.replace(parameters=in_order)  # type: ignore[attr-defined]
        return checked

    return decorate
