"""Find a column by its name, and read it as numbers."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from longstab._typing import Bools, Floats

# Says which subject a row belongs to, for error messages: "subject 12".
Owner = Callable[[int], str]

# Variances of larger values overflow when they are multiplied.
LARGEST_VALUE = 1e60


def as_names(names: Any) -> tuple[Hashable, ...]:
    """No name, one name or several, as a tuple."""
    if names is None:
        return ()
    if isinstance(names, pd.Series):
        raise ValueError(f"Give a column by its name, such as {shown(names.name or 'weight')}, not by its values.")
    return tuple(names) if pd.api.types.is_list_like(names) else (names,)


def shown(value: Any) -> str:
    """A value as users would write it: 3 and 'a', not np.int64(3)."""
    return repr(str(value)) if isinstance(value, str) else str(value)


def listed(values: Iterable[Any], limit: int = 12) -> str:
    """The first few values, for a message."""
    items = list(values)
    return ", ".join(map(shown, items[:limit])) + (f" and {len(items) - limit} more" if len(items) > limit else "")


def labels(frame: pd.DataFrame) -> list[Hashable]:
    """The names of a frame's columns and index levels."""
    return [*frame.columns, *(name for name in frame.index.names if name is not None and name not in frame.columns)]


def run_ends(name: Hashable, is_column: Callable[[str], bool]) -> tuple[str, str] | None:
    """The first and last column of a run such as "1960:2016", "y1-y5" or "pre..post", unless that is itself a name."""
    if not isinstance(name, str) or is_column(name):
        return None
    halves = ((name[: mark.start()], name[mark.end() :]) for mark in re.finditer(r":|\.\.|--?", name))
    return next((ends for ends in halves if all(map(is_column, ends))), None)


def with_runs(names: Iterable[Hashable], header: Iterable[Hashable]) -> tuple[Hashable, ...]:
    """The names, with each run replaced by the columns from its first to its last."""
    columns = list(header)
    places = {str(label): i for i, label in enumerate(columns)}
    found: list[Hashable] = []
    for name in names:
        if not (ends := run_ends(name, places.__contains__)):
            found.append(name)
        elif places[ends[0]] < places[ends[1]]:
            found += columns[places[ends[0]] : places[ends[1]] + 1]
        else:
            raise ValueError(f"In the run {shown(name)}, {shown(ends[0])} is not left of {shown(ends[1])}. Swap them.")
    return tuple(found)


def no_such_column(name: Hashable, role: str, available: Iterable[Hashable]) -> ValueError:
    """The error for a name that is not among the columns, with the nearest one that is."""
    names = list(available)
    folded = {str(label).strip().casefold(): label for label in names}
    close = get_close_matches(str(name).strip().casefold(), folded, n=1)
    hint = f" Did you mean {shown(folded[close[0]])}?" if close else ""
    return ValueError(f"There is no column {shown(name)} (given as {role}).{hint} The columns are {listed(names)}.")


def column(frame: pd.DataFrame, name: Hashable, role: str) -> pd.Series:
    """The column or index level of this name. A saved schema holds names as text, so "1" also finds 1."""
    if not isinstance(name, Hashable):
        raise ValueError(f"{role}= takes the name of a column, not a {type(name).__name__}.")
    if name in frame.columns:
        found = frame[name]
        if isinstance(found, pd.DataFrame):
            raise ValueError(f"{found.shape[1]} columns are named {shown(name)}. Rename or drop all but one.")
        return found
    if name is not None and name in frame.index.names:
        return pd.Series(frame.index.get_level_values(frame.index.names.index(name)), name=name)
    for label in labels(frame):
        if str(label) == name:
            return column(frame, label, role)
    raise no_such_column(name, role, labels(frame))


def parse_numbers(values: pd.Series) -> tuple[Floats, Bools]:
    """Values of any type as floats, and which of them are neither a number nor missing."""
    if values.dtype.kind in "biuf":
        return values.to_numpy(dtype=np.float64, na_value=np.nan), np.zeros(len(values), dtype=bool)
    try:
        codes, distinct = pd.factorize(values)
    except (TypeError, NotImplementedError):
        raise ValueError(f"Column {shown(values.name)} has lists in its cells. Use .explode() first.") from None
    # The extra last entry serves the code -1 of missing values.
    numbers, bad = np.full(len(distinct) + 1, np.nan), np.zeros(len(distinct) + 1, dtype=bool)
    for i, value in enumerate(distinct.astype(object)):
        try:
            numbers[i] = float(value)
            bad[i] = isinstance(value, str) and "_" in value  # Python reads "1_2" as 12.
        except (TypeError, ValueError, OverflowError):
            bad[i] = bool(str(value).strip())
    return numbers[codes], bad[codes]


def finite(numbers: Floats, name: Hashable, owner: Owner) -> Floats:
    """The numbers, if none is infinite or too large to compute with."""
    wild = np.abs(numbers) > LARGEST_VALUE
    if not wild.any():
        return numbers
    row = int(wild.argmax())
    if np.isinf(numbers[row]):
        raise ValueError(
            f"Column {shown(name)} has an infinite value for {owner(row)} ({wild.sum()} in all), as from log(0) or a "
            "division by zero. Correct it, or set it to NaN to treat it as missing."
        )
    raise ValueError(
        f"Column {shown(name)} has the value {numbers[row]:g} for {owner(row)}, beyond the limit of "
        f"{LARGEST_VALUE:g}. Set it to NaN if it stands for a missing value, or rescale the column."
    )


def outcome(values: pd.Series, owner: Owner) -> Floats:
    """An outcome as floats, NaN where it is missing."""
    numbers, bad = parse_numbers(values)
    if bad.any():
        row = int(bad.argmax())
        value = values.iloc[row]
        remedy = "Correct such values, or set them to NaN to treat them as missing."
        if isinstance(value, str) and np.isnan(numbers).all():
            remedy = "Code the states or grades as numbers, such as 0 and 1."
        raise ValueError(
            f"The outcome {shown(values.name)} must be numeric, but has the "
            f"{'text' if isinstance(value, str) else type(value).__name__} {shown(value)} for {owner(row)} "
            f"({bad.sum()} of {len(bad)} values are not numbers). {remedy}"
        )
    return finite(numbers, values.name, owner)


def covariate(values: pd.Series, owner: Owner) -> pd.Series:
    """A covariate as a formula needs it: floats, or categories."""
    values = values.reset_index(drop=True).infer_objects()
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values
    if values.dtype.kind in "mM":
        raise ValueError(f"The covariate {shown(values.name)} holds dates or durations. Convert it to a number.")
    if values.dtype.kind in "biuf" or pd.api.types.infer_dtype(values) in ("decimal", "boolean"):
        return pd.Series(finite(parse_numbers(values)[0], values.name, owner))
    return values.astype(object).map(str, na_action="ignore").astype(object)
