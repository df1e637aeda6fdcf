"""Text that prints as itself, and numbers and lists as a sentence has them."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from longstab._typing import Ints


class Text(str):
    """A string that shows without quotes at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{html.escape(self)}</pre>'


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def listed(items: Iterable[Any], most: int = 8) -> str:
    """Items as in "a, b and c", with those past ``most`` only counted."""
    words = [str(item) for item in items]
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def percent(share: float) -> str:
    """A percentage that is never rounded to none or all."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def figure(value: float, digits: int = 3) -> str:
    """To so many significant digits, or a whole number in full. Only the vast and the minute get an exponent."""
    text = f"{value:.{digits}g}"
    if "e" not in text or not 1e-6 <= abs(value) < 1e9:
        return text
    return f"{value:,.0f}" if abs(value) > 1 else np.format_float_positional(float(text))


def p_phrase(p_value: float) -> str:
    if np.isnan(p_value):
        return "p undefined"
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def unquoted(formula: str) -> str:
    """A formula or a term for a reader, with Q('a name') as a name."""
    return re.sub(r"""\bQ\((['"])(.*?)\1\)""", r"\2", formula)


def sizes_of(sizes: Ints) -> str:
    return "/".join(map(str, sizes)) if len(sizes) <= 6 else f"{sizes.min()} to {sizes.max()}"


def by_reason(counts: Mapping[Any, int]) -> str:
    return "; ".join(f"{reason}: {count:,}" for reason, count in counts.items() if count)
