"""Missing-value codes such as −99: blank those that are declared, and refuse those that are not."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from numbers import Real

import numpy as np
import pandas as pd

from longstab._typing import Bools, Floats
from longstab.panel.columns import parse_numbers, shown

# What `na_values=` takes, and the same once it is checked. None: nothing is declared. Empty: every value is real.
NaValues = float | str | Iterable[float | str] | None
Codes = tuple[float | str, ...]

# With either sign: 9, 99, 998, 99.9, 77, 888 and their like.
_CONVENTIONAL = re.compile(r"9+[4-8]?|9+\.9+|([678])\1+")
# The values next to a code that show how the tail thins out, and how unlikely the gap must be under that tail.
N_TAIL, LEVEL = 20, 1e-3
# Repeats of a value are not independent, since one subject may give them all. Only so many count as evidence.
MOST_REPEATS = 5
# A scale may skip a level, and a ceiling may stand a little above the rest, as 99 above 95.
LEAST_STEPS, LEAST_GAP = 3, 0.1
# So many widths of the others' range away, a code is one however few or skewed they are.
FAR = 10


def as_codes(na_values: NaValues) -> Codes | None:
    """The declared codes, as numbers where they spell one."""
    if na_values is None:
        return None
    given = list(na_values) if isinstance(na_values, Iterable) and not isinstance(na_values, str) else [na_values]
    if isinstance(na_values, dict) or not all(isinstance(c, Real | str) and not isinstance(c, bool) for c in given):
        raise ValueError(f"na_values must be a list of numbers or text, such as [-99], not {na_values!r}.")
    pointed = [re.sub(r"^(-?\d+),(\d\d?)$", r"\1.\2", code) if isinstance(code, str) else code for code in given]
    numbers, _ = parse_numbers(pd.Series(pointed, dtype=object))
    codes = (float(x) if np.isfinite(x) else str(code).strip() for x, code in zip(numbers, given, strict=True))
    return tuple(dict.fromkeys(codes))


def declared_by(data: object) -> Codes | None:
    """The codes that `longstab.read` was given for this frame, and has blanked already."""
    return as_codes(data.attrs.get("na_values")) if isinstance(data, pd.DataFrame) else None


def is_declared(values: pd.Series, codes: Codes) -> Bools:
    """Which values are one of the codes, as a number of any type or spelling, or as text."""
    numbers = [code for code in codes if isinstance(code, float)]
    # A column that was once in single precision holds 99.9 as 99.90000153.
    numbers += [float(np.float32(code)) for code in numbers if abs(code) < 2**24]
    numbers += [float(code) for code in codes if str(code).lower() in ("inf", "-inf")]
    if values.dtype.kind in "mM":
        return np.zeros(len(values), dtype=bool)
    found = np.isin(parse_numbers(values)[0], numbers)
    if values.dtype.kind == "O" and (words := [code for code in codes if isinstance(code, str)]):
        found |= values.astype(str).str.strip().isin(words).to_numpy()
    return found


def blanked(values: pd.Series, missing: Bools) -> pd.Series:
    """The values, missing in these places. A category that is left empty goes too."""
    if not missing.any():
        return values
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.cat.remove_categories(values[missing].dropna().unique().tolist())
    return values.mask(missing)


def without_codes(values: pd.Series, codes: Codes | None) -> pd.Series:
    """The values, missing where they are a declared code."""
    return blanked(values, is_declared(values, codes)) if codes else values


def _spelt(value: float) -> str:
    return f"{value:.7g}" if abs(value) < 1e7 else f"{value:.15g}"


def _is_conventional(value: float) -> bool:
    return value in range(-8, 0) or value in (7, 8) or bool(_CONVENTIONAL.fullmatch(_spelt(abs(value))))


def _beyond_tail(code: float, repeats: int, rest: Floats) -> bool:
    """Whether a value lies too far above the rest to belong to their tail, even if that is as heavy as Pareto's.

    Log distances from the median then have an exponential tail, whose spacings, each times its rank, are independent
    exponentials (Rényi). So the first exceeds r times the sum of the next n with probability (1 + r)^−n.
    """
    top, n = rest.max(), min(N_TAIL, len(rest) // 3)
    step = top - rest.max(where=rest < top, initial=-np.inf)
    if n == 0 or code - top < LEAST_STEPS * step:
        return False
    middle = len(rest) // 2
    ranked = np.partition(rest, [middle, len(rest) - n - 1])
    # Ties hide up to half a step of each value's excess.
    origin = ranked[middle] - step
    excess = np.log((ranked[-n:] - origin) / (ranked[-n - 1] - step / 2 - origin)).sum()
    gap = min(repeats, MOST_REPEATS) * np.log((code - origin) / (top - origin))
    return bool((1 + gap / excess) ** -n < LEVEL)


def _stands_apart(codes: list[float], repeats: int, rest: Floats) -> bool:
    """Whether these values, the outermost first, cannot be taken for more of the rest."""
    outer, inner, low, high = codes[0], codes[-1], rest.min(), rest.max()
    if low == high:
        return False
    if -7 < outer < 0:
        # Small negative numbers are often real, as on a log scale or one that is symmetric about zero.
        return repeats > 1 and low >= 1 and high > -2 * outer
    if inner <= -7 and low >= 0 and (repeats > 1 or inner < -10):
        return True
    gap = max(low - inner, inner - high) / (high - low)
    if 0 < outer < 9 or gap < LEAST_GAP:
        return False
    side = 1 if inner > high else -1
    return (gap > FAR and abs(inner) > 10) or _beyond_tail(side * inner, repeats, side * rest)


def likely_codes(values: Floats) -> list[float]:
    """The conventional codes at either end of these finite values that stand apart from all the others."""
    found: list[float] = []
    for end in np.min, np.max:
        rest, peeled = values, []
        # For nearly all real data this one pass ends the search.
        while len(rest) and _is_conventional(extreme := float(end(rest))):
            peeled.append(extreme)
            rest = rest[rest != extreme]
            if len(rest) and _stands_apart(peeled, len(values) - len(rest), rest):
                found += peeled
                values, peeled = rest, []
    return found


def refuse_codes(values: Floats, name: Hashable, declared: Codes | None, known: tuple[float, ...] = ()) -> None:
    """Refuse likely codes, unless all values are declared real. `known` is the range of values analysed earlier."""
    if declared == ():
        return
    values = values[~np.isnan(values)] if np.isnan(values.sum()) else values
    # New data may be one subject's, too few to show what is usual.
    found = likely_codes(np.append(values, np.linspace(min(known), max(known), 10 * N_TAIL)) if known else values)
    found = [code for code in found if not (known and min(known) <= code <= max(known))]
    if not found:
        return
    counts = " and ".join(f"{_spelt(code)} in {np.count_nonzero(values == code):,}" for code in found)
    others = np.append(values[~np.isin(values, found)], known)
    codes = [*(shown(c) if isinstance(c, str) else _spelt(c) for c in declared or ()), *map(_spelt, found)]
    raise ValueError(
        f"The outcome {shown(name)} is {counts} of its {len(values):,} values, while all "
        f"others lie from {others.min():.4g} to {others.max():.4g}. That looks like a code for a missing "
        f"value. If it is, give na_values=[{', '.join(codes)}]. If it is real, "
        f"{'blank the other codes in the data and ' if declared else ''}give na_values=[]."
    )
