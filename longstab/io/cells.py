"""Columns of text, as ids, numbers and dates. Each distinct cell is converted once."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from longstab._typing import Bools
from longstab.panel.codes import as_codes, blanked, is_declared
from longstab.panel.columns import parse_numbers, shown
from longstab.panel.dates import written_times

_MISSING = {"", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "#null!"}
_MARKS = {".": "point", ",": "comma"}
_OTHER = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{other}'’\s]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?"
        r"|[-+]?inf(?:inity)?",
        re.IGNORECASE,
    )
    for mark, other in _OTHER.items()
}
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPING = {mark: str.maketrans(mark, ".", other + "'’ \xa0\u202f\u2009") for mark, other in _OTHER.items()}
_FULL_WIDTH = str.maketrans("．，－＋", ".,-+")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]|##+")
_NEGATIVE = re.compile(r"[−–](.+)|\((.+)\)|(.+)-")


def is_missing(cell: str) -> bool:
    """Whether this is one of the usual spellings of a missing value."""
    return cell.lower() in _MISSING


@dataclass(frozen=True)
class Spelling:
    """What is known about the way that a file writes its values."""

    sep: str | None
    decimal: str | None
    dayfirst: bool | None
    na_values: tuple[str, ...]


def _holds_text(cells: pd.Series) -> bool:
    values = cells.cat.categories if isinstance(cells.dtype, pd.CategoricalDtype) else cells
    return pd.api.types.infer_dtype(values) == "string"


def _blank(cells: pd.Series) -> Bools:
    """Stata, SPSS and SAS have no missing text but the empty one."""
    return np.asarray(cells.str.strip().isin([""])) if _holds_text(cells) else np.zeros(len(cells), bool)


def _declared(cells: pd.Series, role: str | None, spelling: Spelling) -> Bools:
    """Which cells are a declared code. Subject 99 and week 9 are none, where the other ids or times run up to them."""
    if not (cells.dtype.kind in "iuf" or _holds_text(cells)):
        return np.zeros(len(cells), bool)
    found = is_declared(cells, as_codes(spelling.na_values) or ())
    if role in ("id", "time") and found.any():
        numbers = parse_numbers(cells)[0]
        others = np.unique(numbers[~found & np.isfinite(numbers)])
        if len(others):
            found = found & ~((numbers >= 0) & (numbers <= others[-1] + np.diff(others).max(initial=1)))
    return found


class _Column:
    """The distinct cells of a column that are not missing, and each row's position among them (or -1)."""

    def __init__(self, cells: pd.Series, role: str | None, spelling: Spelling) -> None:
        self.name, self.rows, self.role, self.spelling = cells.name, cells.index, role, spelling
        codes, found = pd.factorize(cells)
        distinct = found.to_numpy(dtype=object)
        # An accent or a space that was typed another way must not split a subject in two.
        text = [unicodedata.normalize("NFC", str(cell)).replace("\xa0", " ").strip() for cell in distinct]
        # Among country codes or initials, NA is one more.
        codes_only = role in (None, "id", "a further column") and len(text) > 2
        codes_only = codes_only and all(len(cell) == 2 and cell.isalpha() and cell.isupper() for cell in text)
        keep = np.array([codes_only or not is_missing(cell) for cell in text], bool)
        if spelling.na_values:
            # Whether 99.000 is 99 shows only once the decimal mark is known.
            plain = np.array([cell in spelling.na_values or not _EITHER.fullmatch(cell) for cell in text], bool)
            keep &= ~(plain & _declared(pd.Series(text, dtype=object), role, spelling))
        self.codes = np.append(np.where(keep, np.cumsum(keep) - 1, -1), -1)[codes]
        self.text = [cell for cell, kept in zip(text, keep, strict=True) if kept]
        # A workbook's number cells are numbers already, whatever mark its text cells use.
        self.stored = [isinstance(cell, float) for cell in distinct[keep]]

    def spread(self, values: Any) -> Any:
        """One value per distinct cell, as one per row."""
        return pd.Series(values).reindex(self.codes).array if len(values) else np.nan

    def where(self, cell: int) -> str:
        return f"{shown(self.text[cell])} (row {self.rows[int(np.argmax(self.codes == cell))]})"

    def error(self, cell: int, problem: str) -> ValueError:
        return ValueError(f"Column {shown(self.name)} has the value {self.where(cell)}, {problem}")

    @cached_property
    def signed(self) -> list[str]:
        """The cells, with a hyphen in front of negative numbers however they were written."""
        return [
            "-" + match[match.lastindex or 0]
            if (cell[0] in "−–(" or cell[-1] == "-") and (match := _NEGATIVE.fullmatch(cell))
            else cell
            if cell.isascii()
            else cell.translate(_FULL_WIDTH)
            for cell in self.text
        ]

    @cached_property
    def needs(self) -> list[str]:
        """Per cell: the decimal mark that it proves, "?" if its value depends on the mark, "" if not, "x" if text."""

        def need(cell: str) -> str:
            point, comma = _NUMBER["."].fullmatch(cell), _NUMBER[","].fullmatch(cell) if "." not in cell[-3:] else None
            if point and comma:
                return "?" if _EITHER.fullmatch(cell) else ""
            return "." if point else "," if comma else "x"

        return ["" if stored else need(cell) for cell, stored in zip(self.signed, self.stored, strict=True)]

    @cached_property
    def tally(self) -> Counter[str]:
        return Counter(self.needs)

    def decimal_mark(self, proofs: Counter[str]) -> str:
        """The mark given as an option, else the one that this column proves, else the one that the file proves.

        `proofs` counts, for each mark, the file's cells that are numbers only with that mark.
        """
        proven = [mark for mark in _MARKS if self.tally[mark]]
        if given := self.spelling.decimal:
            for other in set(proven) - {given}:
                raise self.error(self.needs.index(other), f"which is no number with a decimal {_MARKS[given]}.")
            return given
        if len(proven) == 2:
            rare, usual = sorted(proven, key=self.tally.__getitem__)
            raise self.error(
                self.needs.index(rare),
                f"with a decimal {_MARKS[rare]}, and {self.where(self.needs.index(usual))}, with a decimal "
                f"{_MARKS[usual]}. Write all its numbers the same way.",
            )
        if not self.tally["?"]:
            return proven[0] if proven else "."
        unsure = [cell for cell, need in zip(self.signed, self.needs, strict=True) if need == "?"]
        commas = sum("," in cell for cell in unsure)
        marks = proven or list(proofs)
        if len(marks) == 1:
            # One mistyped 2,5 must not turn a whole column of 1.234 into thousands.
            as_thousands = commas if marks == ["."] else len(unsure) - commas
            if as_thousands <= 20 * proofs[marks[0]]:
                return marks[0]
        elif not commas and (self.spelling.sep in (",", None) or (self.spelling.sep != ";" and not self.tally[""])):
            return "."
        first = unsure[0]
        raise self.error(
            self.needs.index("?"),
            f"which may be {first.replace(',', '.')} or {re.sub('[.,]', '', first)}, and the rest of the file does not "
            "settle it. Give the decimal mark, '.' or ',', with the option `decimal`.",
        )

    def numbers(self, mark: str) -> Any:
        grouping = _GROUPING[mark]
        plain = [c if stored else c.translate(grouping) for c, stored in zip(self.signed, self.stored, strict=True)]
        try:
            if all(cell.lstrip("+-").isdigit() for cell in plain):
                return _integers([int(cell) for cell in plain], complete=bool(np.all(self.codes >= 0)))
            return np.array(plain, dtype=object).astype(np.float64)
        except ValueError as error:
            raise ValueError(f"Column {shown(self.name)} has a malformed number ({error}). Correct it.") from None

    def labels(self) -> Any:
        """Ids as integers if all are plainly whole numbers, else as the text that they are."""
        whole = []
        for i, cell in enumerate(self.text):
            if _SPREADSHEET_ERROR.fullmatch(cell):
                raise self.error(i, "which is a spreadsheet's error and not an id. Correct it.")
            if re.fullmatch(r"\d(?:[.,]\d+)?[eE]\+\d\d?", cell):
                number = Decimal(cell.replace(",", "."))
                if number.adjusted() >= 11 and int(number.as_tuple().exponent) > 0:
                    raise self.error(
                        i,
                        "an id that a spreadsheet has rounded, so different subjects may have merged. Export it again "
                        "with the column formatted as text.",
                    )
                if number % 1 == 0:
                    whole.append(int(number))
            elif match := re.fullmatch(r"(-?(?:0|(?!0)\d{1,30}))(?:[.,]00?)?", cell):
                whole.append(int(match[1]))
        if len(whole) < len(self.text):
            return self.text
        return _integers(whole, complete=bool(np.all(self.codes >= 0)))

    def values(self, proofs: Counter[str]) -> Any:
        """One value per distinct cell."""
        if self.role == "id" or not self.text:
            return self.labels()
        measured = self.role in ("time", "y")
        if not measured and any(cell[0] == "0" and cell[1:].isdigit() for cell in self.text):
            return self.text
        if not self.tally["x"]:
            return self.numbers(self.decimal_mark(proofs))
        what = f"Column {shown(self.name)} has the value"
        if (
            self.role != "y"
            and (dates := written_times(self.text, self.spelling.dayfirst, what, self.where)) is not None
        ):
            return dates
        if self.role == "y" and self.tally["x"] == len(self.text) > 1:
            raise self.error(
                0,
                "which is text like all its values. Code the states or grades as numbers, such as 0 and 1, in a new "
                "column, and give that as `y`.",
            )
        if self.role == "y" or (measured and self.tally["x"] < len(self.text)):
            raise self.error(
                self.needs.index("x"),
                "which is text and not a number. Correct it or, if it stands for a missing value, name it with the "
                "option `na_values`.",
            )
        return self.text


def _integers(values: list[int], complete: bool) -> Any:
    """Whole numbers in a type that keeps every digit."""
    low, high = min(values, default=0), max(values, default=0)
    if not complete and max(-low, high) < 2**53:
        return np.array(values, dtype=np.float64)
    if low >= -(2**63) and high < 2**63:
        return np.array(values, dtype=np.int64) if complete else pd.array(values, dtype="Int64")
    return pd.array(values, dtype="UInt64") if low >= 0 and high < 2**64 else [str(value) for value in values]


def convert(table: pd.DataFrame, roles: dict[str, str], spelling: Spelling, typed: bool) -> pd.DataFrame:
    """Convert each column of cells. Of `typed` columns, only missing values, and times and outcomes in text, change."""
    result: dict[int, Any] = {}
    columns = {}
    for i, (name, cells) in enumerate(table.items()):
        role = roles.get(str(name))
        if not typed or (role in ("time", "y") and pd.api.types.infer_dtype(cells) == "string"):
            columns[i] = _Column(cells, role, spelling)
        else:
            result[i] = blanked(cells, _blank(cells)).array
    proofs: Counter[str] = Counter()
    for column in columns.values():
        if column.role != "id" and not column.tally["x"]:
            needs = np.array([*column.needs, ""])[column.codes]
            proofs += Counter({mark: int(np.sum(needs == mark)) for mark in _MARKS})
    for i, column in columns.items():
        try:
            result[i] = column.spread(column.values(proofs))
        except ValueError:
            # Until the outcome is named, any column may be one.
            if column.role or "y" not in roles.values():
                raise
            result[i] = column.spread(column.text)
    frame = pd.DataFrame({i: result[i] for i in sorted(result)}, index=pd.RangeIndex(len(table)))
    if spelling.na_values:
        for i, name in enumerate(table.columns):
            frame[i] = blanked(frame[i], _declared(frame[i], roles.get(str(name)), spelling))
    frame.columns = table.columns
    frame.attrs = {key: value for key, value in table.attrs.items() if key == "unused_rows"}
    return frame
