"""A polynomial degree for each class.

The axes of a polynomial basis are nested, so a class of a lower degree has a mean of zero on the last ones. A fit keeps
``class_free[fit, class, column]``, which is 0 there and 1 elsewhere. It is renumbered with the classes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from longstab._typing import Floats
from longstab.growth.component import Start
from longstab.mixture.estimates import Estimate
from longstab.representations import Regression, Regressors
from longstab.representations.span import POWERS, Span

REPRESENTATIONS = ("ols", "ols", "quadratic", "cubic")  # The least that holds each degree.


def checked(given: Any) -> tuple[int, ...]:
    """The option `degrees`."""
    degrees = tuple(given) if isinstance(given, list | tuple | np.ndarray) else ()
    if not degrees or not all(isinstance(each, Integral) and 0 <= int(each) < len(POWERS) for each in degrees):
        raise ValueError(f"degrees takes a number from 0 to 3 for each class, as in (3, 2, 1), not {given!r:.200}.")
    return tuple(map(int, degrees))


def check_basis(degrees: tuple[int, ...], regressors: Regressors) -> None:
    """Each outcome needs a polynomial of the highest degree, or of a higher one."""
    highest = max(degrees)
    for outcome, basis in zip(regressors.outcomes, regressors.bases, strict=True):
        if not isinstance(basis, Span) or basis.terms != POWERS[: max(len(basis.terms), highest + 1)]:
            raise ValueError(
                f"degrees={degrees} needs a polynomial in time of degree {highest} with its level, and {outcome!r} "
                f"seen at {highest + 1} times or more. Use the representation {REPRESENTATIONS[highest]!r}, or lower "
                "degrees."
            )


def free_columns(degrees: tuple[int, ...], view: Regression, k: int) -> Floats:
    """``class_free``. A fit with fewer classes, which serves only for comparison, takes the highest degrees."""
    power = np.zeros(len(view.degree), int)
    for columns, basis in zip(view.columns, view.input.bases, strict=True):
        power[columns[: len(basis.degree)]] = np.arange(len(basis.degree))
    highest = np.sort(degrees)[::-1][:k]
    return 1.0 * (power <= highest[:, None])[None]


def restricted(start: Start, free: Floats) -> Start:
    """The start of the trajectories, with parts that hold the other columns at zero."""
    parts: Any = start.part, start.rough, start.fine
    part, rough, fine = (each and replace(each, masked=True) for each in parts)
    return replace(start, part=part, rough=rough, fine=fine, initial=start.initial | {"class_free": free})


def marked(estimates: Iterable[Estimate], free: Floats, regressors: Regressors) -> Iterator[Estimate]:
    """The estimates, with the curves' terms that a class lacks marked as `fixed`."""
    for each in estimates:
        if each.part == "curve":
            column = regressors.numbers[regressors.outcomes.index(str(each.outcome))][POWERS.index(each.term)]
            yield each._replace(fixed=free[:, each.cluster, column] == 0)
        else:
            yield each
