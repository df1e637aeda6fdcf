"""From what users type to named representations."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from longstab.representations.base import Representation
from longstab.representations.basis import POLYNOMIALS, Basis
from longstab.representations.bspline import BSpline
from longstab.representations.dtw import DTW
from longstab.representations.fpca import FPCA
from longstab.representations.mixed import Mixed
from longstab.representations.ols import OLS, Slope
from longstab.representations.raw import Raw
from longstab.representations.transformer import Transformer

SHORT: dict[str, Representation] = {spec.name: spec for spec in (OLS(), BSpline(), FPCA(), Mixed(), Raw(), Slope())}
SHORT |= {"quadratic": Basis(POLYNOMIALS[1]), "cubic": Basis(POLYNOMIALS[2]), "dtw": DTW()}
DEFAULT = ("ols", "bspline", "fpca", "mixed")


def as_representation(given: Any) -> Representation:
    if isinstance(given, Representation):
        return given
    if not isinstance(given, str):
        return Transformer(given)
    if given.strip().lower() in SHORT:
        return SHORT[given.strip().lower()]
    if given.strip().isidentifier() and given.strip() != "time":
        raise ValueError(
            f"There is no representation {given!r}. Use one of {', '.join(map(repr, SHORT))}, a formula such as "
            "'cr(time, df=4)', or an object such as longstab.BSpline(df=6)."
        )
    return Basis(given)


def as_representations(given: Any) -> dict[str, Representation]:
    """One representation, a list, or a mapping from names. In a list, a repeated name gets a number."""
    if isinstance(given, Mapping):
        named = {str(name): as_representation(item) for name, item in given.items()}
    else:
        named = {}
        for item in given if isinstance(given, list | tuple) else [given]:
            spec = as_representation(item)
            stem = type(spec.estimator).__name__ if isinstance(spec, Transformer) else spec.name
            if isinstance(item, str) and isinstance(spec, Basis):
                stem = item.strip().lower() if item.strip().lower() in SHORT else item
            candidates = (stem, *(f"{stem}_{number}" for number in range(2, len(named) + 2)))
            named[next(name for name in candidates if name not in named)] = spec
    if not named:
        raise ValueError(f"representations is empty. Give at least one, or leave it out for {list(DEFAULT)}.")
    return named
