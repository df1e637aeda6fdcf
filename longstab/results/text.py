"""Text that prints as itself, and the small change of wording."""

from __future__ import annotations

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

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


def sizes_of(sizes: Ints) -> str:
    return "/".join(map(str, sizes)) if len(sizes) <= 6 else f"{sizes.min()} to {sizes.max()}"


def table(columns: Mapping[str, Sequence[str]]) -> list[str]:
    """Indented lines with the columns aligned."""
    cells = [[heading, *values] for heading, values in columns.items()]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in cells]
    return ["  " + "  ".join(row).rstrip() for row in zip(*padded, strict=True)]
