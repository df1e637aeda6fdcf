"""A summary before it is laid out: paragraphs and tables, which become text here and HTML in `longstab.report`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from longstab.results.text import Text


@dataclass(frozen=True)
class Audience:
    """Who reads a text. That decides how advice is spelt, and what may be shown."""

    shell: bool = False  # They typed a command, and not Python.
    ids: bool = True  # They may see ids, and messages that could quote the data.
    has_tables: bool = False  # The paper's tables stand beside the text, which need not repeat them.
    done: frozenset[str] = frozenset()  # The evidence that they have already, by name.

    @property
    def is_public(self) -> bool:
        """Whether this is a supplement, whose readers need no advice on options."""
        return self.has_tables and not self.ids

    def typed(self, python: str, shell: str) -> str:
        return shell if self.shell else python


SHELL = Audience(shell=True)


class Entry(NamedTuple):
    """A paragraph under a short heading, such as "Trust"."""

    heading: str
    text: str


class Table(NamedTuple):
    columns: Mapping[str, Sequence[str]]  # Cells by heading.
    caption: str = ""


class Items(NamedTuple):
    lines: Sequence[str]


Block = str | Entry | Table | Items


def as_text(blocks: Iterable[Block]) -> Text:
    """A line for each paragraph, and blank lines around a table. An empty paragraph is a blank line too."""
    lines: list[str] = []
    for block in blocks:
        for line in _lines(block):
            if line or (lines and lines[-1]):
                lines.append(line)
    return Text("\n".join(lines).rstrip())


def _lines(block: Block) -> list[str]:
    match block:
        case Entry(heading, text):
            return [f"{heading}: {text}"]
        case Items(lines):
            return [f"  {line}" for line in lines]
        case Table(columns, caption):
            cells = [[heading, *values] for heading, values in columns.items()]
            padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in cells]
            rows = ["  " + "  ".join(row).rstrip() for row in zip(*padded, strict=True)]
            return ["", caption, *rows, ""]
    return [block]
