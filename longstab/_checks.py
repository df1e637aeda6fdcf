"""Checks of options, with errors that name the option and what it may be."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from functools import wraps
from numbers import Integral, Real
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def check_count(name: str, value: object, least: int, most: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        allowed = f"of at least {least}" if math.isinf(most) else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be a whole number {allowed}, not {value!r}.")


def check_number(name: str, value: object, most: float = math.inf) -> None:
    if not isinstance(value, Real) or not math.isfinite(value) or not 0 <= float(value) <= most:
        allowed = "of 0 or more" if math.isinf(most) else f"from 0 to {most:g}"
        raise ValueError(f"{name} must be a number {allowed}, not {value!r}.")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_names(function: str, given: Iterable[str], known: Collection[str]) -> None:
    """Refuse an option that the function does not have, and name the nearest one that it does."""
    for name in given:
        if name not in known:
            nearest = get_close_matches(name.lower(), list(known), 1)
            remedy = f"Did you mean {nearest[0]!r}?" if nearest else f"Its options are {', '.join(known)}."
            raise TypeError(f"{function} has no option {name!r}. {remedy}")


def checks_names(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """`check_names` for a public function, or an ``__init__``, whose signature lists all its options."""
    name = f"longstab.{function.__qualname__.removesuffix('.__init__')}"
    known = [each for each in inspect.signature(function).parameters if each != "self"]

    @wraps(function)
    def checked(*arguments: Arguments.args, **given: Arguments.kwargs) -> Result:
        check_names(name, given, known)
        return function(*arguments, **given)

    return checked


def check_level(level: float) -> None:
    check_number("level", level, 1)
    if not 0 < level < 1:
        raise ValueError(f"level must lie strictly between 0 and 1, as 0.95 does, not {level!r}.")
