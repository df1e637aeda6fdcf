"""Delimited text, as a grid of cells."""

from __future__ import annotations

import csv
import gzip
import io
import re
from collections import Counter
from pathlib import Path

import pandas as pd

from longstab.io.sheet import HEAD, count_names

# In order of preference, since a comma may also be a decimal mark, and a space may be anywhere.
_SEPARATORS = "\t;|, "


def wrong_encoding(path: Path, encoding: str | None) -> ValueError:
    usual = [name for name in ("utf-8", "cp1252", "utf-16") if name != (encoding or "utf-8").lower()]
    advice = "Try another encoding" if encoding else "Give its encoding with the option `encoding`"
    return ValueError(f"{path.name} is not {encoding or 'utf-8'} text. {advice}, such as {' or '.join(usual)}.")


def _text(path: Path, encoding: str | None) -> str:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding or "utf-8") as file:
            text = file.read()
    except LookupError:
        raise ValueError(f"There is no encoding {encoding!r}. Usual ones are utf-8, cp1252 and utf-16.") from None
    except (gzip.BadGzipFile, EOFError) as error:
        raise ValueError(f"{path.name} cannot be unpacked ({error}). Check that the file is whole.") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError(
            f'{wrong_encoding(path, encoding)} Or save it as "CSV UTF-8". A file that is not text needs its usual '
            "extension: .xlsx, .xls, .parquet, .feather, .dta, .sav, .sas7bdat, .xpt, .rds or .RData."
        )
    return str(text).removeprefix("\ufeff")


def _split(lines: list[str], sep: str) -> list[list[str]]:
    try:
        return list(csv.reader(lines, delimiter=sep, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"The file is not a table ({error}). Check for a quote that is never closed.") from None


def _separator(lines: list[str], roles: dict[str, str]) -> str:
    """The separator that shows most of the named columns and, after that, gives most lines the same width."""

    def merit(sep: str) -> tuple[int, float]:
        rows = _split(lines, sep)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        alike = max(widths.values(), default=0)
        return count_names(rows, roles), alike / 4 if sep == " " else alike

    return max(_SEPARATORS, key=merit)


def read_grid(path: Path, roles: dict[str, str], sep: str | None, encoding: str | None) -> tuple[pd.DataFrame, str]:
    """Every cell of a text file as text, and the separator."""
    sep = "\t" if sep in ("\\t", "tab") else sep
    if sep is not None and (len(sep) != 1 or sep in '"\r\n'):
        raise ValueError(f"sep must be one character, such as ';', or 'tab', not {sep!r}.")
    text = _text(path, encoding)
    if not text or text.isspace():
        raise ValueError(f"{path.name} is empty. Check the export that made it.")
    lines = text.split("\n", 2 * HEAD)[: 2 * HEAD]
    sep = sep or _separator(lines, roles)
    # pandas takes the width from the first line, which may be a title. A spare column serves a trailing separator.
    ruler = sep.join("x" * (max(map(len, _split(lines, sep))) + 1))
    try:
        grid = pd.read_csv(
            io.BytesIO(f"{ruler}\n{text}".encode()),
            sep=sep,
            header=0,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        line = re.search(r"(line|row) (\d+)", str(error))
        where = f"Row {int(line[2]) - (line[1] == 'line')}" if line else "A row"
        fault = "opens a quote that is never closed" if "EOF" in str(error) else "has more cells than the header"
        raise ValueError(f"{where} of {path.name} {fault}. Correct that row.") from None
    return grid, sep
