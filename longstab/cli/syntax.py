"""How values are typed at a shell."""

from __future__ import annotations

import re
from argparse import ArgumentTypeError
from collections.abc import Callable, Collection
from pathlib import Path


def whole(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise ArgumentTypeError(f"must be a whole number of at least {least}, not {text!r}")
        return int(text)

    return parse


def classes(text: str) -> int | str:
    """A number of classes, or "continuum"."""
    return text if text == "continuum" else whole(1)(text)


def candidates(text: str) -> list[int]:
    """3, 1-6, 1:6, 1..6 or 2,4,8. A range includes both ends."""
    found: set[int] = set()
    for part in text.split(","):
        if not (match := re.fullmatch(r"\s*(\d{1,3})(?:(?:-|:|\.\.)(\d{1,3}))?\s*", part)):
            raise ArgumentTypeError(f"must be a number such as 3, or a range such as 1-6, not {text!r}")
        if not (numbers := range(int(match[1]), int(match[2] or match[1]) + 1)) or numbers[0] == 0:
            raise ArgumentTypeError(f"must run upward from 1 or more, as in 1-6, not {text!r}")
        found.update(numbers)
    if max(found) < 2:
        raise ArgumentTypeError("one cluster is always stable. Give 2 or more, or a range such as 1-6")
    return sorted(found)


def names(known: Collection[str], stands_alone: Callable[[str], bool]) -> Callable[[str], list[str]]:
    """Short names with commas between them, or one text that is no name, such as a formula."""

    def parse(text: str) -> list[str]:
        if stands_alone(text):
            return [text]
        given = [name.strip() for name in text.split(",") if name.strip()]
        if unknown := [name for name in given or [text] if name not in known]:
            raise ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
        return given

    return parse


def is_formula(text: str) -> bool:
    return text.strip() == "time" or not re.fullmatch(r"[\w\s,]*", text)


def is_r_file(text: str) -> bool:
    return text.lower().endswith(".r")


def family(known: Collection[str]) -> Callable[[str], tuple[str, str]]:
    """FAMILY or OUTCOME=FAMILY, as the outcome (which may be empty) and the family."""

    def parse(text: str) -> tuple[str, str]:
        outcome, _, name = text.rpartition("=")
        if (name := name.strip().lower()) not in known:
            raise ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return outcome.strip(), name

    return parse


def definition(text: str) -> tuple[str, str]:
    """NAME=EXPRESSION."""
    if not (match := re.fullmatch(r"\s*(\w+)\s*=(?!=)\s*(\S.*)", text)):
        raise ArgumentTypeError(f"must be a name and its value, such as 'died = status == 2', not {text!r}")
    return match[1], match[2]


def path(text: str) -> Path:
    return Path(text).expanduser()
